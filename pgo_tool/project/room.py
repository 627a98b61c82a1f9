"""Finds the part of a fast memory that code may take, and what the claims on it withhold."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pgo_tool.model import Span, align_up
from pgo_tool.model.claims import Claim, ClaimCause, Withheld
from pgo_tool.project.kinds import overlap
from pgo_tool.project.site import ALIGNMENT, DisplacedData, Site

_GROWTH = (ClaimCause.STACK, ClaimCause.HEAP)
_RELEASED_BY_NAME = (
    *(ClaimCause.SYMBOL, ClaimCause.STACK_RESERVE),
    *(ClaimCause.CONSTANT_ADDRESS, ClaimCause.MAY_PROTECT),
)
_RELEASED_BY_MOMENT = (ClaimCause.SET_UP, ClaimCause.EXTERNAL, ClaimCause.NO_MOMENT)
_MOST_SUGGESTED = 64 << 10


class Room(NamedTuple):
    """Where code may go. The span is empty if it may go nowhere."""

    span: Span
    displaced: DisplacedData | None = None


def room_in(site: Site, claims: Iterable[Claim]) -> Room:
    """The largest room that the claims leave.

    A budget takes from where the stack and the heap can grow, and overrides no other claim.
    """
    own = _own(site, claims)
    guard = Span(site.span.start, site.span.start + site.guard)
    standing = [c.span for c in own if site.budget is None or c.cause is not ClaimCause.STACK]
    if site.stack_area:  # However small the stack is, code must not lie across its top.
        standing.append(Span(site.stack_area.end - ALIGNMENT, site.stack_area.end))
    standing += _rest_of_stack(site, own)
    below = None if site.budget is None else _below_data(site, own)
    if below and site.heap_area:  # Below the data, code is safe even from a heap that we missed.
        standing.append(site.heap_area)
    within = site.watched or site.span
    rooms = [Room(_largest_gap(within, [guard, *site.taken, *standing]))]
    if below and within.holds(align_up(below.span.start, ALIGNMENT)):
        rooms.append(below._replace(span=Span(below.span.start, min(below.span.end, within.end))))
    return max((_trimmed(room, site.budget) for room in rooms), key=lambda room: room.span.size)


def withheld_in(site: Site, claims: Iterable[Claim], released: Sequence[str]) -> Iterator[Withheld]:
    """One for each cause that costs room. `released` is the list that pgo.toml has already."""
    own = _own(site, claims)
    watched = site.watched
    size, site = room_in(site, own).span.size, replace(site, watched=None)
    whole = room_in(site, ()).span.size
    growth = [claim for claim in own if claim.cause in _GROWTH]
    # Then the other claims matter only if they would also keep a budget from giving room.
    needs_budget = site.budget is None and bool(growth) and not room_in(site, growth).span.size
    budget = _suggested_budget(site, own)
    # A budget may fit elsewhere in the memory, but code can go only where runs were watched.
    in_the_way = {c.cause for c in own if watched and overlap(c.span, watched) == watched}
    for cause in dict.fromkeys(claim.cause for claim in own):
        these = [claim for claim in own if claim.cause is cause]
        names = tuple(dict.fromkeys(claim.name for claim in these if claim.name))
        if cause in _GROWTH:
            if site.budget is None and (budget > size or needs_budget):
                room = room_in(replace(site, budget=budget), own).span
                line = f'budget = "{budget >> 10}K"' if budget >> 10 else f"budget = {budget}"
                yield Withheld(site.name, cause, names, room, line, doubt=these[0].doubt)
            continue
        room = room_in(site, (claim for claim in own if claim.cause is not cause)).span
        if in_the_way > {cause}:
            room = Span(room.start, room.start)
        if needs_budget:
            is_in_the_way = not _suggested_budget(site, [*growth, *these])
        else:
            is_in_the_way = cause in in_the_way or room_in(site, these).span.size < whole
        if room.size > max(size, room_in(site, own).span.size) or (size == 0 and is_in_the_way):
            can_switch_on = names == ("ITCMCR",) and "ITCMCR" not in released
            if cause in _RELEASED_BY_NAME or can_switch_on:
                line = f"release = {json.dumps([*released, *names])}"
                yield Withheld(site.name, cause, names, room, line, "layout")
            elif cause in _RELEASED_BY_MOMENT:
                yield Withheld(site.name, cause, names, room, 'copy-before = "FUNCTION"', "target")
            else:
                yield Withheld(site.name, cause, names, room, _memory_line(site, cause))


def _rest_of_stack(site: Site, claims: Sequence[Claim]) -> list[Span]:
    """What a budget does not give away of a stack that has no stated limit: all but its far end."""
    stack = site.stack_area
    if site.budget is None or stack is None:
        return []
    has_limit = any(span.holds(stack.end - 1) for span in site.taken)
    if has_limit or any(claim.cause is ClaimCause.STACK_RESERVE for claim in claims):
        return []
    floor = align_up(max(stack.start, site.span.start + site.guard), ALIGNMENT)
    return [Span(min(floor + site.budget, stack.end), stack.end)]


def _own(site: Site, claims: Iterable[Claim]) -> list[Claim]:
    return [claim._replace(span=part) for claim in claims for part in site.parts_of(claim.span)]


def _below_data(site: Site, claims: Sequence[Claim]) -> Room | None:
    """The room that opens when the data moves up, so that the heap still starts at its end."""
    if site.data is None or site.data.span.start < site.span.start + site.guard:
        return None
    (start, end), displaced = site.data.span, site.data.displaced
    fixed = [span for span in site.taken if span.start >= end]
    touched = [claim.span for claim in claims if claim.cause is ClaimCause.TOUCHED]
    for claim in claims:
        if claim.moves:
            end = max(end, claim.span.end)
        elif claim.cause not in (*_GROWTH, ClaimCause.TOUCHED) and claim.span.end > start:
            fixed.append(claim.span)
    ceiling = min([site.span.end, *site.ceilings, *(span.start for span in fixed)])
    slack = _largest_gap(Span(end, ceiling), touched).size - 2 * displaced.align
    return Room(Span(start, start + slack), displaced) if slack > 0 else None


def _largest_gap(within: Span, taken: Iterable[Span]) -> Span:
    gaps, start = [], within.start
    for span in sorted(span for span in taken if overlap(span, within)):
        gaps.append(Span(start, max(start, span.start)))
        start = max(start, span.end)
    return max([*gaps, Span(start, max(start, within.end))], key=lambda gap: gap.size)


def _trimmed(room: Room, budget: int | None) -> Room:
    start = align_up(room.span.start, ALIGNMENT)
    size = max(room.span.end - start, 0)
    return room._replace(span=Span(start, start + min(size, size if budget is None else budget)))


def _suggested_budget(site: Site, claims: Sequence[Claim]) -> int:
    """A budget that leaves the stack and the heap at least as much as it takes."""
    most = room_in(replace(site, budget=site.span.size), claims).span.size
    budget = min(most // 2, _MOST_SUGGESTED)
    return budget >> 10 << 10 or budget


def _memory_line(site: Site, cause: ClaimCause) -> str | None:
    if cause is ClaimCause.SUSPECTED_ALIAS:
        return f"alias = {site.span.start:#010x}"
    return 'holds = ["code"]' if cause is ClaimCause.NOT_IN_SCRIPT else None
