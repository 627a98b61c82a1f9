"""Fills the memories that take data: with the stack, by the user's pins, and by the profile."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.data.areas import SLACK, arrange, footprint
from pgo_tool.layout.data.gains import Gains
from pgo_tool.layout.select.knapsack import knapsack
from pgo_tool.model import (
    Area,
    DataDecision,
    DataPlan,
    Flags,
    Floats,
    Ints,
    Machine,
    Memory,
    Movable,
    UnitKey,
)
from pgo_tool.model.data_limits import DataLimits

_ROUNDS = 3  # Each object that leaves the cache makes the others miss less.
_SHARES = 16

CodeCycles = Callable[[str, int], float]
"""The cycles of the workloads if code has so many bytes of a memory."""


class DataQuestion(NamedTuple):
    """What data is chosen from. The stack is among the objects, with no size."""

    objects: Sequence[Movable]
    limits: DataLimits
    pinned: Collection[UnitKey]
    stacks: Mapping[str, int]
    """The memory that takes the stack, if one does, and the bytes for it."""
    preferred: Sequence[UnitKey] = ()
    """These come after the pins, as far as they fit and the limits allow."""


def takes(memory: Memory, each: Movable) -> bool:
    return each.object.kind in memory.holds


def choose_data(
    question: DataQuestion, gains: Gains, machine: Machine, code_cycles: CodeCycles
) -> DataPlan:
    """Chooses for each memory, the fastest first. A pin that does not fit is left out."""
    objects, limits, pinned, stacks, preferred = question
    keys = [each.object.key for each in objects]
    weights = np.array([footprint(each) for each in objects], np.int64)
    is_stack = np.array([each.kind == "stack" for each in objects], np.bool_)
    numbers = {key: index for index, key in enumerate(keys) if not is_stack[index]}
    asked = {numbers[key]: DataDecision("pinned", "") for key in numbers if key in pinned}
    for key in filter(numbers.__contains__, preferred):
        asked.setdefault(numbers[key], DataDecision("priority", ""))
    moved, areas, decisions = is_stack & bool(stacks), list[Area](), dict[UnitKey, DataDecision]()
    for memory in machine.for_data:
        assert memory.data_room
        stack = stacks.get(memory.name, 0)
        room = free = max(memory.data_room.size - stack - SLACK, 0)
        is_taken = np.array([takes(memory, each) for each in objects], np.bool_) & ~moved
        against = [limits.against_moving(key, memory) for key in keys]
        chosen = np.zeros(len(keys), np.bool_)
        for index in asked:
            may_move = is_taken[index] and not against[index]
            is_there = memory.span.holds(objects[index].object.address)
            if may_move and not is_there and weights[index] <= free:
                chosen[index], free = True, free - int(weights[index])

        values = gains.of(memory, moved)
        is_free = np.array([reason is None for reason in against], np.bool_)
        allowed = is_taken & is_free & ~is_stack & ~chosen
        if memory.room:
            free = _share(values * allowed, weights, free, memory.name, code_cycles)
        chosen |= _fill(gains, memory, values, weights, allowed, moved | chosen, free)
        moved |= chosen
        members = [objects[index] for index in np.flatnonzero(chosen).tolist()]
        areas += arrange(memory.name, memory.data_room.start, members, stack)

        left = gains.of(memory, moved) - gains.for_deadlines
        values = values - gains.for_deadlines
        for index in np.flatnonzero(is_taken & (gains.is_used | chosen)).tolist():
            if chosen[index]:
                ground = asked[index].ground if index in asked else "gain"
                ground = "deadline" if ground == "gain" and gains.for_deadlines[index] else ground
                gain = max(float(values[index]), 0)
                decisions[keys[index]] = DataDecision(ground, memory.name, gain)
            elif keys[index] not in decisions:
                fits = weights[index] <= room
                decision = DataDecision("held", memory.name, max(float(left[index]), 0))
                decisions[keys[index]] = _left_out(
                    decision._replace(reason=against[index]), fits, bool(gains.for_deadlines[index])
                )
    return DataPlan(tuple(areas), decisions=decisions)


def _left_out(held: DataDecision, fits: bool, is_awaited: bool) -> DataDecision:
    if not (held.gain or is_awaited):
        return held._replace(ground="no-gain")
    if not fits:
        return held._replace(ground="too-large")
    return held if held.reason else held._replace(ground="outbid")


def _fill(
    gains: Gains,
    memory: Memory,
    values: Floats,
    weights: Ints,
    allowed: Flags,
    moved: Flags,
    free: int,
) -> Flags:
    """Each round solves the knapsack, keeps the densest part of the answer, and prices anew."""
    chosen = np.zeros_like(allowed)
    for rounds_left in range(_ROUNDS, 0, -1):
        answer = np.flatnonzero(knapsack(values * (allowed & ~chosen), weights, free))
        if not len(answer):
            break
        all_fit = weights[allowed & ~chosen & (values > 0)].sum() <= free
        share = free if all_fit else free / rounds_left
        answer = answer[np.argsort(-values[answer] / weights[answer], kind="stable")]
        kept = answer[np.cumsum(weights[answer]) - weights[answer] < share]
        chosen[kept], free = True, free - int(weights[kept].sum())
        if rounds_left > 1:
            values = gains.of(memory, moved | chosen)
    return chosen


def _share(values: Floats, weights: Ints, free: int, memory: str, code_cycles: CodeCycles) -> int:
    """The bytes that data gets of a memory for which it competes with code."""

    def cycles(size: int) -> float:
        taken = knapsack(values, weights, size)
        return code_cycles(memory, free - int(weights[taken].sum())) - float(values[taken].sum())

    wanted = min(int(weights[values > 0].sum()), free)
    sizes = {wanted * step // _SHARES for step in range(_SHARES + 1)}
    sizes |= {wanted >> halvings for halvings in range(5, 10)}
    return min(sorted(sizes), key=cycles)
