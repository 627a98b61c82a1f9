"""Gathers the claims that a link shows on its fast memories, and narrows their room by them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from pgo_tool.elf.file import Elf
from pgo_tool.model import Span
from pgo_tool.model.claims import Claim, ClaimCause
from pgo_tool.project.machine import with_rooms
from pgo_tool.project.program import Project
from pgo_tool.project.room import room_in, withheld_in
from pgo_tool.project.script_symbols import script_symbols
from pgo_tool.project.site import Site
from pgo_tool.project.stack_bound import Unbounded, stack_bound
from pgo_tool.project.symbol_claims import SymbolClaims

_BY_SYMBOL = (ClaimCause.SYMBOL, ClaimCause.STACK_RESERVE)
_ALLOCATOR = re.compile(r"_*(?:s?brk|malloc)(?:_r)?")


def with_claims(
    project: Project, claims: Iterable[Claim], disregarded: Collection[str] = ()
) -> Project:
    """The project with more claims on its memory, and without those of the `disregarded` symbols.

    Its rooms, its displaced data and what is withheld are worked out afresh. A TOUCHED claim may
    cover the project's own data, heap and stack: that does not keep the data from moving up.
    """

    def stands(claim: Claim) -> bool:
        return claim.cause not in _BY_SYMBOL or not (
            claim.name in disregarded or project.releases(claim.name)
        )

    released = project.config.layout.release
    standing = tuple(filter(stands, dict.fromkeys([*project.claims, *claims])))
    rooms = {site.name: room_in(site, standing) for site in project.sites}
    return replace(
        project,
        claims=standing,
        machine=with_rooms(project.machine, rooms),
        displaced={name: room.displaced for name, room in rooms.items() if room.displaced},
        withheld=tuple(w for site in project.sites for w in withheld_in(site, standing, released)),
    )


def with_own_claims(project: Project) -> Project:
    """The project with the claims of its script's symbols, its heap and its stack."""
    if not project.sites:
        return with_claims(project, ())
    script, regions = project.code_section.script, project.regions or {}
    symbols = script_symbols(script, regions, project.pointers.relocations, project.image)

    @cache
    def bound() -> int | Unbounded:
        pointers = project.pointers
        return stack_bound(
            project.config, project.elf, project.boot, lambda at: bool(pointers.holders(at))
        )

    sites, claims = [], list[Claim]()
    for site in project.sites:
        by_symbols = SymbolClaims(site, symbols)
        sites.append(replace(site, ceilings=(*site.ceilings, *by_symbols.ceilings())))
        claims += by_symbols.claims()
        signs = [*by_symbols.heap_signs(), *by_symbols.outside_heap_signs(project.boot.stack)]
        claims += _growth(project, site, signs, bound)
    # Until now, the heap and the stack claimed all that they could reach.
    kept = (c for c in project.claims if c.cause not in (ClaimCause.HEAP, ClaimCause.STACK))
    return with_claims(replace(project, sites=tuple(sites), claims=tuple(kept)), claims)


def allocators(elf: Elf) -> list[str]:
    return [function.name for function in elf.functions if _ALLOCATOR.fullmatch(function.name)]


def _growth(
    project: Project, site: Site, heap_signs: Sequence[str], bound: Callable[[], int | Unbounded]
) -> Iterator[Claim]:
    """What the heap and the stack can grow into, less what is shown to be spare."""
    heap, stack, has_heap = site.heap_area, site.stack_area, False
    if heap:
        signs = allocators(project.elf)
        signs += [name for name in heap_signs if not project.releases(name)]
        signs += [site.data.stretched_heap] if site.data and site.data.stretched_heap else []
        has_heap = bool(signs)
        if has_heap:
            yield Claim(heap, ClaimCause.HEAP, signs[0])
        if project.boot.stack is None and not has_heap:
            yield Claim(heap, ClaimCause.STACK, "", "unknown-stack")
    is_lost = has_heap and heap and stack and heap.start <= stack.start
    if stack and site.budget is None and not is_lost:
        if isinstance(found := bound(), int):
            yield Claim(Span(stack.end - found, stack.end), ClaimCause.STACK, "")
        else:
            yield Claim(stack, ClaimCause.STACK, found[1], found[0])
