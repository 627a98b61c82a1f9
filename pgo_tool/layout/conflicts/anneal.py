"""Gives each item the cache set in which it starts, by annealing against sampled reuse.

One visit takes an item out, prices all of its positions at once, and draws one. What it finds
depends on the samples and the positions alone, so a later link can look that up.
"""

import hashlib
import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from pgo_tool.layout.conflicts.reuse import SAMPLES, Masks, Reuse
from pgo_tool.layout.settings import ConflictSettings, Settings
from pgo_tool.model import BlockIds, Cache, Flags, Floats, Ints, Worked
from pgo_tool.support.native import native, native_part

OUT = -1
"""The position of an item that is not in the cache."""
AT_RANDOM = 1e30
"""The temperature at which every position is equally likely."""

_Result = TypeVar("_Result")
_intrinsic: Callable[..., Any] = intrinsic


class _State(NamedTuple):
    """Where everything is. Lines and rows are those of `Reuse`."""

    position: Ints
    """Each item's first set, or OUT."""
    line_set: BlockIds
    """Each line's set, or one past the last set while the line is out."""
    row_set: BlockIds
    conflicts: NDArray[np.uint16]
    """For each row and sample, how many lines of the row's own set it holds."""
    exceeds: Masks
    """For each row and count, the samples with more conflicts than that."""
    occupancy: Ints
    """How many lines of items, used or not, lie on each set."""


def coarsened(cache: Cache, settings: ConflictSettings, most_sets: int | None = None) -> Cache:
    """Gives the cache with short lines joined. One by one, each would get too few samples."""
    way = cache.sets * cache.line
    shortest = min(settings.shortest_line, way // settings.fewest_sets)
    return replace(cache, line=max(cache.line, shortest, way // (most_sets or way)))


def cooling(hottest: float, coldest: float, sweeps: int) -> list[float]:
    """Gives a temperature for each sweep, falling by a constant ratio."""
    # The ratio is rounded, since the last bit of a power differs between systems.
    ratio = round((coldest / hottest) ** (1 / max(sweeps - 1, 1)), 6)
    return list(accumulate([hottest] + [ratio] * (sweeps - 1), operator.mul))


def for_each_seed(attempt: Callable[[int], _Result], settings: Settings) -> list[_Result]:
    """Makes the attempts on all cores. The results are in the order of their seeds."""
    count = settings.effort.starts
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(attempt, range(settings.seed * count, (settings.seed + 1) * count)))


def _miss_steps(cache: Cache, sets: int, settings: ConflictSettings) -> tuple[float, ...]:
    """Says what each further line in its set adds to the chance that a reuse misses.

    Under LRU only one of the steps is real. The others keep the search from fitting the samples
    and the training input too tightly.
    """
    ways = cache.ways * cache.sets // sets
    if ways == 1:
        return settings.direct_mapped_steps
    last = settings.lru_steps if cache.replacement == "lru" else settings.other_steps
    if cache.replacement == "unknown":
        last = tuple((a + b) / 2 for a, b in zip(settings.lru_steps, last, strict=True))
    return (0.0,) * (ways - 2) + last


class Annealer:
    """Holds the first set of each item, and the conflicts that follow. All items start out."""

    def __init__(
        self,
        reuse: Reuse,
        lengths: Ints,
        cache: Cache,
        settings: ConflictSettings,
        seed: int,
        worked: Worked | None = None,
    ) -> None:
        """`lengths` has the length of each item, in lines."""
        # Lines that fit a cache of fewer ways and more sets also fit the real one.
        self.sets = cache.sets * -(-cache.ways // settings.most_ways)
        self._reuse, self._lengths = reuse, lengths
        self._steps = _miss_steps(cache, self.sets, settings)
        self._longest_rest = settings.longest_rest
        self._random = np.random.default_rng(seed)
        rows = len(reuse.row_weight)
        self._state = _State(
            np.full(len(lengths), OUT, np.int64),
            np.full(len(reuse.line_position), self.sets, np.int32),
            np.full(rows, self.sets, np.int32),
            np.zeros((rows, SAMPLES), np.uint16),
            np.zeros((rows, len(self._steps)), np.uint64),
            np.zeros(self.sets, np.int64),
        )
        self.position = self._state.position.copy()
        """The state follows these positions only when something has to be worked out."""
        self._worked = worked
        self._problem = b"" if worked is None else _digest(self.sets, self._steps, lengths, *reuse)
        self._stays, self._rest = np.zeros((2, len(lengths)), np.int64)
        self.price = np.zeros(len(lengths))
        """The misses that each item adds by being in the cache, as of its last visit."""
        self.sensitivity = np.zeros(len(lengths))
        """How many misses its best position then saved over an average one."""

    def visit(
        self,
        items: Ints,
        cached: Flags,
        temperature: float,
        most_per_set: int = 0,
        overflow_cost: float = 0.0,
    ) -> None:
        """Prices each item in turn, and draws a new position for it if it is `cached`.

        Each line that lies on a set which already has `most_per_set` lines costs `overflow_cost`.
        An item that has stayed where it was sits out as many calls as it has stayed in a row, up
        to a few.
        """
        due = self._rest[items] <= 0
        self._rest[items] -= 1
        items = items[due | (self.position[items] == OUT)]
        before = self.position[items]
        draws = self._random.random(len(items))
        schedule = float(temperature), float(most_per_set), float(overflow_cost)

        def work() -> Floats:
            found = np.empty((3, len(items)))
            state, steps = self._current(), self._steps
            _visit(self._reuse, state, self._lengths, steps, items, cached, draws, schedule, found)
            return found

        found = self._recalled(work, items, cached[items], draws, schedule).reshape(3, -1)
        self.position[items], self.price[items], self.sensitivity[items] = found
        stayed = (self.position[items] == before) & (before != OUT)
        self._stays[items] = (self._stays[items] + 1) * stayed
        self._rest[items] = np.minimum(self._stays[items], self._longest_rest)

    def prices(self, item: int) -> Floats:
        """Gives the misses that the item would add, for each set in which it could start."""
        position, prices = self.position[item], np.empty(self.sets)
        scratch = np.empty((len(self._steps), self.sets + 1), np.uint64)
        self.position[item] = OUT
        _price(self._reuse, self._current(), self._steps, item, prices, scratch)
        self.position[item] = position
        return prices

    def shuffled(self, items: Ints) -> Ints:
        return self._random.permutation(items)

    def move(self, item: int, position: int) -> None:
        """Starts the item in another set, or takes it OUT."""
        self.position[item] = position

    def misses_per_set(self) -> float:
        """Gives the mean misses of a set. Under a random order, it is the unit of temperature."""
        return max(self.misses(), 1.0) / self.sets

    def misses(self) -> float:
        """Estimates the misses of the items that are in the cache."""
        return float(self._recalled(self._count_misses)[0])

    def _count_misses(self) -> Floats:
        state = self._current()
        per_row = np.bitwise_count(state.exceeds) @ np.array(self._steps) * self._reuse.row_weight
        certain = self._reuse.line_misses[state.line_set < self.sets].sum()
        return np.array([per_row[state.row_set < self.sets].sum() + certain])

    def _current(self) -> _State:
        for item in np.flatnonzero(self.position != self._state.position).tolist():
            _move(self._reuse, self._state, self._lengths, item, self.position[item])
        return self._state

    def _recalled(self, work: Callable[[], Floats], *inputs: ArrayLike) -> Floats:
        """What `work` gives. It may read only the problem, the positions and the `inputs`."""
        if self._worked is None:
            return work()
        key = _digest(self._problem, self.position, *inputs)
        self._worked[key] = found = self._worked.get(key) or work().tobytes()
        return np.frombuffer(found)


def _digest(*values: ArrayLike) -> bytes:
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, values):
        digest.update(str(array.shape).encode())
        digest.update(array.data)
    return digest.digest()


@_intrinsic
def _count_bits(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@native_part
def _count(
    conflicts: NDArray[np.uint16], exceeds: Masks, row: int, mask: np.uint64, change: int
) -> None:
    """Counts one conflict more or fewer in each of the row's samples that `mask` has."""
    while mask:
        bit = mask & ~(mask - np.uint64(1))
        mask ^= bit
        sample = _count_bits(bit - np.uint64(1))
        level = conflicts[row, sample] - (change < 0)
        conflicts[row, sample] += change
        if level < exceeds.shape[1]:
            exceeds[row, level] ^= bit


@native
def _move(reuse: Reuse, state: _State, lengths: Ints, item: int, position: int) -> None:
    """Updates the rows that mention the item's lines, and then counts its own rows anew."""
    sets, row_set, line_set = len(state.occupancy), state.row_set, state.line_set
    first, last = reuse.item_lines[item], reuse.item_lines[item + 1]
    for change, start in ((-1, state.position[item]), (1, position)):
        if start == OUT:
            continue
        for line in range(lengths[item]):
            state.occupancy[(start + line) % sets] += change
        row_set[reuse.line_rows[first] : reuse.line_rows[last]] = sets
        for line in range(first, last):
            own = (start + reuse.line_position[line]) % sets
            line_set[line] = own if change > 0 else sets
            mentions = slice(reuse.line_mentions[line], reuse.line_mentions[line + 1])
            rows, masks = reuse.mention_row[mentions], reuse.mention_mask[mentions]
            for mention in range(len(rows)):
                if row_set[np.uint32(rows[mention])] == own:
                    _count(state.conflicts, state.exceeds, rows[mention], masks[mention], change)
    state.position[item] = position
    for line in range(first, last if position != OUT else first):
        own = line_set[line]
        for row in range(reuse.line_rows[line], reuse.line_rows[line + 1]):
            row_set[row], state.conflicts[row], state.exceeds[row] = own, 0, 0
            entries = slice(reuse.row_entries[row], reuse.row_entries[row + 1])
            others, masks = reuse.entry_line[entries], reuse.entry_mask[entries]
            for entry in range(len(others)):
                if line_set[np.uint32(others[entry])] == own:
                    _count(state.conflicts, state.exceeds, row, masks[entry], 1)


@native
def _price(
    reuse: Reuse, state: _State, steps: tuple[float, ...], item: int, costs: Floats, scratch: Masks
) -> None:
    """Fills `costs` with the misses that an item which is out would suffer and cause, by set."""
    sets, levels = len(costs), len(steps)
    first, last = reuse.item_lines[item], reuse.item_lines[item + 1]
    by_set = np.empty(sets + 1)
    costs[:] = 0
    exceeds, row_set, line_set, row_weight = (
        state.exceeds,
        state.row_set,
        state.line_set,
        reuse.row_weight,
    )
    for line in range(first, last):
        by_set[:] = reuse.line_misses[line]
        mentions = slice(reuse.line_mentions[line], reuse.line_mentions[line + 1])
        rows, masks = reuse.mention_row[mentions], reuse.mention_mask[mentions]
        for mention in range(len(rows)):
            other, mask, harm = np.uint32(rows[mention]), masks[mention], 0.0
            for level in range(levels):
                harm += steps[level] * _count_bits(mask & ~exceeds[other, level])
                mask &= exceeds[other, level]
            by_set[np.uint32(row_set[other])] += harm * row_weight[other]

        own = reuse.line_position[line] % sets
        for row in range(reuse.line_rows[line], reuse.line_rows[line + 1]):
            scratch[:] = 0
            entries = slice(reuse.row_entries[row], reuse.row_entries[row + 1])
            others, masks = reuse.entry_line[entries], reuse.entry_mask[entries]
            for entry in range(len(others)):
                other = np.uint32(others[entry])
                its_set, mask = np.uint32(line_set[other]), masks[entry]
                for level in range(levels - 1, 0, -1):
                    scratch[level, its_set] |= scratch[level - 1, its_set] & mask
                scratch[0, its_set] |= mask
            if reuse.line_position[last - 1] - reuse.line_position[first] >= sets:
                for entry in range(len(others)):  # An item this long conflicts with itself.
                    if (
                        first <= others[entry] < last
                        and reuse.line_position[others[entry]] % sets == own
                    ):
                        for level in range(levels - 1, 0, -1):
                            for where in range(sets):
                                scratch[level, where] |= scratch[level - 1, where] & masks[entry]
                        for where in range(sets):
                            scratch[0, where] |= masks[entry]
            for level in range(levels):
                weight = steps[level] * row_weight[row]
                for where in range(sets):
                    by_set[where] += weight * _count_bits(scratch[level, where])
        for start in range(sets - own):
            costs[start] += by_set[start + own]
        for start in range(sets - own, sets):
            costs[start] += by_set[start + own - sets]


@native_part
def _least(costs: Floats) -> float:
    """Finds the least cost. The array's own `min()` takes half a second to compile."""
    least = np.inf
    for cost in costs:
        least = min(least, cost)
    return least


@native
def _visit(
    reuse: Reuse,
    state: _State,
    lengths: Ints,
    steps: tuple[float, ...],
    items: Ints,
    cached: Flags,
    draws: Floats,
    schedule: tuple[float, float, float],
    found: Floats,
) -> None:
    """Fills a column of `found` for each turn: the item's position, price and sensitivity."""
    temperature, most_per_set, overflow_cost = schedule
    sets = len(state.occupancy)
    costs, odds = np.empty(sets), np.empty(sets)
    scratch = np.empty((len(steps), sets + 1), np.uint64)
    out: Any = np.int64(OUT)  # For a constant, `_move` would be compiled again.
    for turn in range(len(items)):
        item = items[turn]
        _move(reuse, state, lengths, item, out)
        _price(reuse, state, steps, item, costs, scratch)
        total = 0.0
        for cost in costs:
            total += cost
        found[2, turn] = total / sets - _least(costs)
        if overflow_cost:
            span, over = lengths[item] % sets, 0.0
            for start in range(-span, sets):
                if start >= 0:
                    costs[start] += overflow_cost * over
                    over -= max(state.occupancy[start] + 1 - most_per_set, 0)
                over += max(state.occupancy[(start + span) % sets] + 1 - most_per_set, 0)
        least, total = _least(costs), 0.0
        for start in range(sets):
            # (1 - x/16)^16 stands in for exp(-x), whose last bit differs between systems.
            chance = max(1 - (costs[start] - least) / (16 * temperature), 0.0)
            for _ in range(4):
                chance *= chance
            total += chance
            odds[start] = total
        found[1, turn] = least + temperature * np.rint(np.log(sets / total) * 1024) / 1024
        if cached[item]:
            start = 0
            while odds[start] <= draws[turn] * total and start < sets - 1:
                start += 1
            _move(reuse, state, lengths, item, start)
        found[0, turn] = state.position[item]
