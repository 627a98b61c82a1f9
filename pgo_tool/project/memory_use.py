"""Sorts out what the firmware does to the memory that we might take.

Start-up may wipe or test all of it, or set it up: the boot copy must then come afterwards. Any
other use claims the part that it touches. The evidence is what runs of the baseline did, and what
its code can do at constant addresses.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from pgo_tool.model import Access, Blocks, DisturbedRun, MemoryUse, Run, Span
from pgo_tool.model.audit import Audit, ConstantAccess
from pgo_tool.model.claims import Claim, ClaimCause
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.project.kinds import overlap
from pgo_tool.project.program import Project
from pgo_tool.project.protection import unseen_protection
from pgo_tool.project.site import Site
from pgo_tool.simulate.cpus.cortex_m import mpu
from pgo_tool.simulate.fast_memory.controls import memory_controls

_MOST = 0.75
"""A write of this share of a memory's free part is a wipe or a test, and not a use."""


class Observation(NamedTuple):
    """One run of the baseline."""

    blocks: Blocks
    use: MemoryUse
    is_workload: bool
    """False for a disturbed boot, which may have ended anywhere."""


class Hurdle(NamedTuple):
    """Something that must be over before the boot copy."""

    reason: Reason
    otherwise: tuple[Claim, ...]
    """What it claims if no moment for the copy comes after it."""
    run: int | None = None
    moment: int = 0
    """When it was over in that observation."""
    site: int | None = None
    """Where the code is, if it was found without a run."""
    symbols: tuple[str, ...] = ()
    """The script's symbols that only this code needs."""


@dataclass
class Uses:
    hurdles: list[Hurdle] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)


def observations_of(runs: Sequence[Run], disturbed: Sequence[DisturbedRun]) -> list[Observation]:
    found = [Observation(run.recording.blocks, run.memory_use, True) for run in runs]
    return found + [Observation(run.blocks, run.memory_use, False) for run in disturbed]


def watched_registers(project: Project) -> list[Span]:
    """The registers that set fast memory up, protect it or enable interrupts. Where data may move,
    also the first byte of each RAM with variables, from which a scan of them would start."""
    controls = memory_controls(project.machine.cpu, project.config.simulator)
    interrupts = project.isa.interrupt_switches
    variables = [s.address for s in project.elf.sections if s.allocated and s.writable]
    regions = (project.regions or {}).values() if project.machine.for_data else ()
    origins = [Span(r.start, r.start + 1) for r in regions if any(map(r.holds, variables))]
    return [*(control.registers for control in controls), *interrupts, mpu.REGISTERS, *origins]


def free_parts(project: Project) -> dict[str, Span]:
    """The largest stretch of each fast memory that holds neither a section nor the stack."""
    parts = {}
    for site in project.sites:
        if site.heap_area or site.stack_area:
            parts[site.name] = project.machine.rooms.get(site.name)
        else:
            edges = (site.span.start, *(span.end for span in site.taken))
            gaps = (site.gap_around(edge) for edge in edges if site.span.holds(edge))
            parts[site.name] = max(gaps, key=lambda gap: gap.size, default=None)
    return {name: part for name, part in parts.items() if part and part.size}


def within_watched(project: Project) -> Project:
    """The project, in which no later claim can push code to a place that no run was watched at."""
    free = free_parts(project)
    sites = (replace(site, watched=free.get(site.name, Span(0, 0))) for site in project.sites)
    return replace(project, sites=tuple(sites))


def growth_seen(project: Project, runs: Sequence[Run]) -> Iterator[Claim]:
    """Claims what the workloads' heap and stack were seen to use."""
    shared = [site for site in project.sites if site.heap_area or site.stack_area]
    for run in runs:
        for span in run.written:
            if any(site.parts_of(span) for site in shared):
                yield Claim(span, ClaimCause.TOUCHED, f"workload '{run.workload}'")


def sort_uses(project: Project, observations: Sequence[Observation], facts: Audit) -> Uses:
    uses, free = Uses(), free_parts(project)
    for site in project.sites:
        if part := free.get(site.name):
            # The data that moves up to make room for code takes its accesses with it.
            is_vacated = site.name in project.displaced
            wipers = set[str]()
            for number, observation in enumerate(observations):
                _add_outages(uses, project, site, part, number, observation)
                if not is_vacated:
                    wipers |= _add_accesses(uses, project, part, number, observation.use)
            for access in facts.accesses:
                _add_constant(uses, project, site, part, access, access.user in wipers)
    has_run = partial(_has_run, observations)
    uses.claims += _unseen_switches(project, facts.accesses, has_run)
    uses.claims += unseen_protection(project, facts, has_run)
    return uses


def _add_outages(
    uses: Uses, project: Project, site: Site, part: Span, run: int, seen: Observation
) -> None:
    memory = next(memory for memory in project.machine.memories if memory.name == site.name)
    harmless = {"not-writable": not memory.data_room, "not-executable": not memory.room}
    for set_up in seen.use.set_ups:
        if set_up.by != "ITCMCR" and overlap(set_up.span, part):  # Its outages say enough.
            claim = Claim(set_up.span, ClaimCause.SET_UP, project.name_at(set_up.pc))
            reason = Reason(Cause.SETS_MEMORY_UP, claim.name)
            # Where the firmware itself does not wait, an early copy is no worse than its own.
            uses.hurdles.append(Hurdle(reason, (claim,) * set_up.is_heeded, run, set_up.last))
    for outage in seen.use.outages:
        is_ours_to_end = outage.by == "ITCMCR" and outage.pc is None  # The boot copy enables it.
        if harmless.get(outage.cause) or is_ours_to_end or not overlap(outage.span, part):
            continue
        cause = ClaimCause.SWITCHED_OFF if outage.cause == "off" else ClaimCause.PROTECTED
        claim = Claim(outage.span, cause, outage.by)
        if outage.cause == "not-writable":  # Whenever that is, data may be in use by then.
            uses.claims.append(claim)
        elif outage.last is not None:
            reason = Reason(Cause.MEMORY_UNUSABLE, outage.by)
            uses.hurdles.append(Hurdle(reason, (claim,), run, outage.last))
        elif outage.by == "ITCMCR" and project.releases(outage.by):  # A later copy enables it.
            last = max(set_up.last for set_up in seen.use.set_ups if set_up.by == outage.by)
            uses.hurdles.append(
                Hurdle(Reason(Cause.MEMORY_UNUSABLE, outage.by), (claim,), run, last)
            )
        elif seen.is_workload or outage.pc is not None:
            uses.claims.append(claim)


def _add_accesses(uses: Uses, project: Project, part: Span, run: int, use: MemoryUse) -> set[str]:
    """Returns the functions that wipe or test the memory."""
    inside = [access for access in use.accesses if overlap(access.span, part)]
    claims = {a: Claim(a.span, ClaimCause.TOUCHED, project.name_at(a.pc)) for a in inside}
    by_function: dict[str, list[Access]] = {}
    for access in inside:
        if access.kind == "store":
            by_function.setdefault(claims[access].name, []).append(access)
    wipes = {name: own for name, own in by_function.items() if _covers((a.span for a in own), part)}
    end = max((access.last for own in wipes.values() for access in own), default=-1)
    uses.claims += [claim for access, claim in claims.items() if access.last > end]
    if wipes:
        # What start-up leaves there after a wipe, such as a vector table, is in use.
        left = [span for span in use.changed if overlap(span, part)]
        if not _covers(left, part):
            uses.claims += [
                c for c in claims.values() if c.name not in wipes and _meets(c.span, left)
            ]
        otherwise = tuple(claim for access, claim in claims.items() if access.last <= end)
        uses.hurdles.append(Hurdle(Reason(Cause.WIPES_MEMORY, min(wipes)), otherwise, run, end))
    return set(wipes)


def _add_constant(
    uses: Uses, project: Project, site: Site, part: Span, access: ConstantAccess, wipes: bool
) -> None:
    start = site.own(access.start)
    moves_away = site.name in project.displaced and site.data and access.symbol in site.data.symbols
    if start is None or moves_away or project.releases(access.user):
        return
    end = site.gap_around(start).end if access.end is None else start + access.end - access.start
    span = Span(start, max(end, start + 1))
    claim = Claim(span, ClaimCause.CONSTANT_ADDRESS, access.user)
    if (access.fills or wipes) and _covers([span], part):
        reason, symbols = Reason(Cause.WIPES_MEMORY, access.user), _own_symbols(project, access)
        uses.hurdles.append(Hurdle(reason, (claim,), site=access.site, symbols=symbols))
    elif not access.symbol:  # A symbol has made its own claim.
        uses.claims.append(claim)


def _own_symbols(project: Project, access: ConstantAccess) -> tuple[str, ...]:
    """The symbols that nothing uses but the unit that makes the access."""
    table, image = project.pointers.relocations, project.image
    if access.unit is None:
        return ()
    is_own = Span(image.units[access.unit].address, image.units[access.unit].end).holds_each(
        table.site
    )
    return tuple(
        map(table.name, set(table.symbol[is_own].tolist()) - set(table.symbol[~is_own].tolist()))
    )


def _covers(spans: Iterable[Span], part: Span) -> bool:
    covered, end = 0, part.start
    for span in sorted(spans):
        covered += max(min(span.end, part.end) - max(span.start, end), 0)
        end = max(end, span.end)
    return covered >= _MOST * part.size


def _meets(span: Span, others: Iterable[Span]) -> bool:
    return any(overlap(span, other) for other in others)


def _unseen_switches(
    project: Project, accesses: Sequence[ConstantAccess], has_run: Callable[[int], bool]
) -> Iterator[Claim]:
    """Claims the memory that code which no run has reached can resize or switch off."""
    for control in memory_controls(project.machine.cpu, project.config.simulator):
        can_resize = control.size_field or control.banks
        for access in accesses if control.enable or can_resize else ():
            only_enables = not can_resize and access.ones & control.enable == control.enable
            if (
                access.is_store
                and control.registers.holds(access.start)
                and not only_enables
                and not project.releases(access.user)
                and not has_run(access.site)
            ):
                yield Claim(control.governs, ClaimCause.CONSTANT_ADDRESS, access.user)


def _has_run(observations: Iterable[Observation], address: int) -> bool:
    runs = (seen.blocks for seen in observations)
    return any(((b.start <= address) & (address < b.start + b.size)).any() for b in runs)
