"""Chooses the least code whose place in fast memory brings some worst cases within their limits.

A call starts with cold caches, so what it waits for one function hardly depends on the others.
That makes it a covering problem: take pieces by the excess that they remove for each byte, then
give back each that is not needed after all.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.pieces import locate, movable_pieces
from pgo_tool.layout.select.far_calls import FarCalls
from pgo_tool.layout.select.packing import Packing, out_of_reach
from pgo_tool.model import CallPath, Flags, Floats, Image, Ints, Machine, Rules, Timed
from pgo_tool.timing.cycles import Timing

_LARGE_STARTS = 3  # One large piece can do better than the many small ones that come first.
_WEIGHED = 12  # Of the densest pieces, so many are weighed with their veneers.


Locate = Callable[[Ints], Ints]
"""Gives the unit that holds the code which the baseline has at each address, or -1."""


class Cover(NamedTuple):
    units: Mapping[int, Timed]
    """The most needed first, each with the goal that it does most for."""
    predicted: Mapping[Timed, int]


def cover(image: Image, machine: Machine, rules: Rules, find: Locate | None = None) -> Cover:
    """Meets the goals of the `rules`, or gets as close as the room allows."""
    goals = rules.goals
    if not machine.fast:
        return Cover({}, {goal.subject: goal.limit for goal in goals})
    model = _Paths(image, machine, rules, find or image.units_at)
    packing = Packing(image, model.pieces, model.room)
    packing.capacity += sum(room.size for room in list(machine.fast.values())[1:])
    packing.become(piece for piece in model.owners[list(rules.pinned)].tolist() if piece >= 0)
    binding = np.array([goal.is_binding for goal in goals])
    for wanted in (binding, np.ones_like(binding)):
        packing.kept = list(packing.members)
        packing = min(
            (model.pruned(model.filled(start, wanted)) for start in model.starts(packing, wanted)),
            key=lambda each: (*model.lateness(each, binding, wanted), each.used),
        )
    units = {
        unit: goals[model.goal_of[model.saved[:, column].argmax()]].subject
        for piece in packing.members
        for column in np.flatnonzero(model.candidates == piece)
        for unit in model.pieces[piece].units
    }
    worst = model.worst(packing).tolist()
    return Cover(units, {goal.subject: round(n) for goal, n in zip(goals, worst, strict=True)})


def code_on(image: Image, paths: Sequence[CallPath]) -> list[int]:
    """The units that some calls run."""
    units = image.units_at(np.concatenate([path.code[:, 0] for path in paths]))
    return list(np.unique(units[units >= 0]).tolist())


def waits_by_unit(image: Image, path: CallPath, find: Locate | None = None) -> Floats:
    """What a call waits for the code of each unit, and for the literals among that code."""
    addresses, waits = np.concatenate([path.code, path.data]).T
    units = find(addresses) if find else image.units_at(addresses)
    totals = np.bincount(units + 1, waits, len(image.units) + 1)
    return totals[1:].astype(np.float64)


class _Paths:
    """The time of each path, as it depends on which of the `candidates` are in fast memory."""

    def __init__(self, image: Image, machine: Machine, rules: Rules, find: Locate) -> None:
        self._image, self._machine, self._find, goals = image, machine, find, rules.goals
        self.room = next(iter(machine.fast.values()))
        self.pieces = movable_pieces(image)
        self.owners = locate(self.pieces, len(image.units))[0]
        paths = [path for goal in goals for path in goal.paths]
        self.goal_of = np.repeat(np.arange(len(goals)), [len(goal.paths) for goal in goals])
        self._firsts = np.searchsorted(self.goal_of, np.arange(len(goals)))
        self._limits = np.array([goal.limit for goal in goals])
        self._cycles = np.array([path.cycles for path in paths], np.float64)
        self._scales = np.maximum.reduceat(self._cycles, self._firsts)

        barred = [-1, *self.owners[list(rules.excluded)]]
        ran = find(np.concatenate([path.code[:, 0] for path in paths]))
        self.candidates = np.setdiff1d(self.owners[ran[ran >= 0]], barred)
        self._sizes = np.array([self.pieces[piece].size for piece in self.candidates], np.int64)
        columns = np.full(len(self.pieces) + 1, -1)
        columns[self.candidates] = np.arange(count := len(self.candidates))
        self._columns = columns[self.owners]
        self.saved = np.array(
            [
                np.bincount(self._columns + 1, waits_by_unit(image, p, find), count + 1)[1:]
                for p in paths
            ]
        )
        # Each path has a range of piece numbers to itself, so that one table prices them all.
        rows = [row for number, path in enumerate(paths) for row in self._far_calls(number, path)]
        table = np.array(rows, np.int64).reshape(-1, 6).T
        self._path_of, callers, callees = table[:3]
        self._far = FarCalls(callers, callees, *table[3:].astype(np.float64))

    def starts(self, packing: Packing, wanted: Flags) -> Iterator[Packing]:
        yield packing.copy()
        relief = self._relief(packing, wanted)
        for column in np.argsort(-relief, kind="stable")[:_LARGE_STARTS]:
            piece = int(self.candidates[column])
            if relief[column] > 0 and packing.used + packing.growth(piece) <= packing.capacity:
                start = packing.copy()
                start.add(piece)
                yield start

    def filled(self, packing: Packing, wanted: Flags) -> Packing:
        while True:
            relief, free = self._relief(packing, wanted), packing.capacity - packing.used
            options: list[tuple[float, int]] = []
            for column in np.argsort(-relief / self._sizes, kind="stable").tolist():
                if relief[column] <= 0 or len(options) == _WEIGHED:
                    break
                if (growth := packing.growth(piece := int(self.candidates[column]))) <= free:
                    options.append((relief[column] / max(growth, 1), piece))
            if not options:
                return packing
            packing.add(max(options)[1])

    def pruned(self, packing: Packing) -> Packing:
        allowed, members = np.maximum(self.worst(packing), self._limits), list(packing.members)
        for piece in sorted(set(members) - set(packing.kept), key=lambda p: -self.pieces[p].size):
            used = packing.used
            packing.remove(piece)
            if packing.used > used or (self.worst(packing) > allowed).any():
                packing.add(piece)
        packing.members = {piece: None for piece in members if piece in packing.members}
        return packing

    def worst(self, packing: Packing) -> Floats:
        return np.maximum.reduceat(self._times(self._flags(packing)), self._firsts)

    def lateness(self, packing: Packing, *groups: Flags) -> list[float]:
        excess = np.maximum(self.worst(packing) - self._limits, 0) / self._scales
        return [float(excess[group].sum()) for group in groups]

    def _flags(self, packing: Packing) -> Flags:
        return packing.flags()[self.candidates]

    def _times(self, fast: Flags) -> Floats:
        veneers = self._far.cycles_of_each(np.tile(fast, len(self._cycles)))
        added = np.bincount(self._path_of, veneers, len(self._cycles))
        times: Floats = self._cycles - self.saved[:, fast].sum(axis=1) + added
        return times

    def _relief(self, packing: Packing, wanted: Flags) -> Floats:
        """How much each candidate takes off the excess. A goal's longest paths count most."""
        fast, goal = self._flags(packing), self.goal_of
        excess = np.maximum(self._times(fast) - self._limits[goal], 0) * wanted[goal]
        weights = (excess / np.maximum(np.maximum.reduceat(excess, self._firsts), 1)[goal]) ** 2
        weights /= (np.maximum(np.add.reduceat(weights, self._firsts), 1) * self._scales)[goal]
        gains = self.saved + self._far.saved(np.tile(fast, len(goal))).reshape(self.saved.shape)
        relief: Floats = (np.minimum(gains, excess[:, None]) * weights[:, None]).sum(axis=0)
        return relief * ~fast

    def _far_calls(self, number: int, path: CallPath) -> Iterator[tuple[int, ...]]:
        """The path's number and a row of `FarCalls`, for each call that may need a veneer."""
        image, machine, timing = self._image, self._machine, Timing(self._machine)
        ends, starts, counts = path.jumps.T
        callers, callees = self._find(ends - 1), self._find(starts)
        leaves: Ints = np.flatnonzero((callers != callees) & (callers >= 0) & (callees >= 0))
        for jump in leaves.tolist():
            caller, callee = image.units[callers[jump]], image.units[callees[jump]]
            is_direct = any(call.callee == callees[jump] for call in caller.calls)
            pair = self._columns[[callers[jump], callees[jump]]]
            if is_direct and pair[0] != pair[1] and out_of_reach(image, self.room, callee.address):
                memory = machine.memory_at(caller.address)
                inward = counts[jump] * timing.veneer_price(image.veneers, memory, False)
                if memory and memory.cache:  # Its first use misses, as may the load of its target.
                    inward += memory.miss_cycles * (1 + bool(machine.data_cache))
                pair = np.where(pair < 0, -1, pair + number * len(self.candidates))
                yield number, *pair, counts[jump], inward, counts[jump] * image.veneers.cycles
