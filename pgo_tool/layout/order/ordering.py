"""Completes a plan with the order of slow memory, in two steps around a trial link."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from pgo_tool.layout.constants import Constants, cached_reads, with_constants
from pgo_tool.layout.heat import busiest_cached_memory, busiest_memory
from pgo_tool.layout.literals import with_literals
from pgo_tool.layout.order.addresses import Placed, unit_addresses
from pgo_tool.layout.order.arrangement import OrderProblem, arrange
from pgo_tool.layout.order.phases import in_phase
from pgo_tool.layout.pieces import Piece, movable_pieces
from pgo_tool.layout.ranking import densest_first
from pgo_tool.layout.score import Score, score
from pgo_tool.layout.settings import Settings, settings_for
from pgo_tool.layout.traffic import moved_profile, traffic_of
from pgo_tool.model import Image, Machine, Memory, Plan, Profile, Rules, Slot, Span, align_up

_POOL_ALIGN = 8
_END_STEP = 256  # What follows the code shifts by a multiple of this, so it keeps its own gaps.
_END_SLACK = 128  # In another order, the cold code has other gaps.


def gather_hot(image: Image, profile: Profile, machine: Machine, plan: Plan) -> Plan:
    """Lists the code to order: all that ran and stays in the busiest slow memory, cached if any is.

    A link of this plan has the same veneers as any order of it.
    """
    memory = busiest_cached_memory(image, profile, machine)
    if memory is None and profile.has_order:
        memory = busiest_memory(image, profile, machine)
    if memory is None:
        return plan
    ran = set(np.unique(profile.units).tolist())
    hot = [piece for piece in _staying(image, plan, memory) if not ran.isdisjoint(piece.units)]
    if not profile.has_order:
        hot = densest_first(image, profile, hot)
    elif not image.veneers.pooled:  # Each follows its first caller, so this gathers them.
        fast = {image.index[key] for keys in plan.fast.values() for key in keys}
        hot.sort(
            key=lambda p: -len(fast & {c.callee for u in p.units for c in image.units[u].calls})
        )
    return replace(plan, ordered=tuple(Slot(image.units[u].key) for p in hot for u in p.units))


def order_hot(
    image: Image,
    profile: Profile,
    machine: Machine,
    rules: Rules,
    plan: Plan,
    trial: Image,
    start: int,
    pool: Span,
    most_padding: int,
    *,
    with_offsets: bool = True,
    settings: Settings | None = None,
    constants: Constants | None = None,
) -> tuple[Plan, Score]:
    """Orders the gathered code for the cache of the memory at `start`, and predicts the cost.

    `trial` is the link of `plan`. Its ordered code is at `start`, and ends with the veneers in
    `pool`. Without offsets, the result is a plain sequence that needs no padding. It keeps clear
    of the `constants`, if those share its cache.
    """
    settings = settings or settings_for(rules)
    moved = moved_profile(profile, image, trial)
    traffic = with_literals(traffic_of(trial, moved), trial, moved, machine)
    memory = machine.memory_at(start)
    cache = machine.cache_of(memory)
    assert memory
    roomy = _with_room_for_veneers(trial)
    veneers = _pool_piece(trial, pool)
    hot, spacers = _hot_and_cold(image, _staying(image, plan, memory), plan, roomy, veneers)
    most_padding = min(int(image.flash_bytes * settings.order.padding_share), most_padding)
    if not cache:
        placed = in_phase(roomy, traffic, machine, [*hot, veneers], start, most_padding)
        return _with_offsets(plan, trial, placed, start), score(
            traffic, unit_addresses(trial, placed), machine
        )
    reads = constants and cached_reads(moved, constants, cache)
    if constants and reads and len(reads.steps) and most_padding >= _END_STEP:
        is_behind = Span(constants.code.end, memory.span.end).holds_each(reads.addresses)
        if is_behind.any():
            shift = most_padding // _END_STEP * _END_STEP
            reads = reads._replace(addresses=reads.addresses + shift * is_behind)
            plan = replace(plan, end_offset=constants.code.end + shift - start)
            most_padding = shift - _END_SLACK
        roomy, traffic = with_constants(roomy, traffic, moved, reads, cache)
    problem = OrderProblem(
        image=roomy,
        traffic=traffic,
        machine=machine,
        cache=cache,
        start=start,
        hot=hot,
        spacers=spacers,
        pool=veneers,
        most_padding=most_padding if with_offsets else 0,
        end_to_end=not with_offsets,
        constants=len(trial.units) if len(roomy.units) > len(trial.units) else None,
    )
    predicted, placed = arrange(problem, settings)
    plan = _with_offsets(plan, trial, placed, start)
    if not with_offsets:
        slots = tuple(Slot(slot.unit) for slot in plan.ordered)
        plan = replace(plan, ordered=slots, veneer_offset=None)
    return plan, predicted


def _staying(image: Image, plan: Plan, memory: Memory) -> list[Piece]:
    """Lists the movable pieces that the plan leaves in `memory`."""
    fast = {key for keys in plan.fast.values() for key in keys}
    return [
        piece
        for piece in movable_pieces(image)
        for first in [image.units[piece.units[0]]]
        if first.key not in fast and memory.span.holds(first.address)
    ]


def _pool_piece(trial: Image, pool: Span) -> Piece:
    veneers = [i for i, u in enumerate(trial.units) if u.is_veneer and pool.holds(u.address)]
    offsets = tuple(trial.units[index].address - pool.start for index in veneers)
    return Piece(tuple(veneers), offsets, pool.size, _POOL_ALIGN)


def _hot_and_cold(
    image: Image, pieces: Sequence[Piece], plan: Plan, trial: Image, pool: Piece
) -> tuple[list[Piece], list[Piece]]:
    """Finds the pieces in the trial link: those to order, and those that can fill the gaps."""
    ordered = {slot.unit for slot in plan.ordered}
    hot, cold = [], []
    for piece in pieces:
        keys = [image.units[unit].key for unit in piece.units]
        if any(key not in trial.index for key in keys):
            continue
        moved = Piece.of(trial, [trial.index[key] for key in keys])
        if keys[0] in ordered:
            hot.append(moved if trial.veneers.pooled else _with_own_veneers(trial, moved))
        else:
            cold.append(moved)

    held = {unit for piece in (*hot, pool) for unit in piece.units}
    reached = {(c.callee, c.entry) for u in trial.units for c in u.calls if c.veneer in held}

    def adds_veneer(piece: Piece) -> bool:  # That would shift what follows it.
        calls = (call for unit in piece.units for call in trial.units[unit].calls)
        return any(c.veneer is not None and (c.callee, c.entry) not in reached for c in calls)

    return hot, [piece for piece in cold if not adds_veneer(piece)]


def _with_offsets(plan: Plan, trial: Image, placed: Placed, start: int) -> Plan:
    slots = tuple(
        Slot(trial.units[unit].key, address + offset - start)
        for piece, address in placed[:-1]
        for unit, offset in zip(piece.units, piece.offsets, strict=True)
        if not trial.units[unit].is_veneer
    )
    return replace(plan, ordered=slots, veneer_offset=placed[-1][1] - start)


def _with_own_veneers(trial: Image, piece: Piece) -> Piece:
    """Adds to a piece the veneers that a linker such as lld puts behind their first caller."""
    units, offsets, end, align = [], [], 0, trial.veneers.align
    for first in piece.units:
        following = takewhile(
            lambda i: trial.units[i].is_veneer, range(first + 1, len(trial.units))
        )
        veneers = [i for i in following if any(c.veneer == i for c in trial.units[first].calls)]
        units += [first, *veneers]
        offsets.append(align_up(end, trial.units[first].align))
        end = offsets[-1] + trial.units[first].size
        if veneers:
            shift = align_up(end, align) - trial.units[veneers[0]].address
            offsets += [trial.units[index].address + shift for index in veneers]
            end = align_up(trial.units[veneers[-1]].end + shift, align)
    return Piece(
        tuple(units), tuple(offsets), end, max(piece.align, align * (len(units) > len(piece.units)))
    )


def _with_room_for_veneers(image: Image) -> Image:
    """Enlarges the callers of our stubs. Each call still gets lld's veneer, which nothing runs."""
    units, align = [], image.veneers.align
    for unit in image.units:
        stubs = {
            c.veneer for c in unit.calls if c.veneer is not None and image.units[c.veneer].is_copy
        }
        if stubs and not unit.is_copy and not image.veneers.pooled:
            room = align_up(unit.size, align) + len(stubs) * align_up(image.veneers.size, align)
            unit = replace(unit, size=room, align=max(unit.align, align))
        units.append(unit)
    return replace(image, units=tuple(units))
