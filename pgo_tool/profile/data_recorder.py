"""Counts a stream of loads and stores exactly, and keeps a bounded sample of their order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgo_tool.model import BlockIds, DataCounts, DataRecording, Ints, Machine
from pgo_tool.profile.allocation_recorder import AllocationRecorder
from pgo_tool.support.native import native
from pgo_tool.timing.accesses import ADDRESS_MASK, STEP_SHIFT, STORE_SHIFT, Accesses
from pgo_tool.timing.data import DataCache, Missed

_SAMPLED_PER_WINDOW = 1 << 15  # On average. A short run has few windows, so each keeps more.
_MOST_RECENT = 128  # So many addresses hold most of those that a loop uses.
_HASH_MASK = (1 << 14) - 1


class _Sample(NamedTuple):
    """The first accesses of one window."""

    rows: Ints
    runs_per_row: float


class DataRecorder:
    """The data side of a `Recorder`."""

    def __init__(self, machine: Machine, edges: Sequence[int], most_windows: int) -> None:
        """Accesses are counted for each stretch of memory between two `edges`."""
        self.cache = DataCache(machine)
        self.unified = [cache for cache in machine.caches if cache.shape.unified]
        self.samples: list[_Sample] = []
        """One for each window that the recorder keeps."""
        memories = (edge for memory in machine.memories for edge in memory.span)
        self._edges = np.unique(np.array([0, *edges, *memories], np.int64))
        self._found = np.zeros(_HASH_MASK + 1, np.int64)
        self._most_sampled = most_windows * _SAMPLED_PER_WINDOW
        shapes = [machine.data_cache, *(cache.shape for cache in self.unified)]
        # What fills a quarter of the lines hardly ever misses when it is used again.
        self._recent = min([_MOST_RECENT, *(c.size // c.line // 4 for c in shapes if c)])
        self._counts = np.zeros((len(self._edges), len(DataCounts._fields)), np.int64)
        self._by_block = np.zeros((0, 2), np.int64)
        self._allocations = AllocationRecorder()

    def consume(
        self, window: BlockIds, accesses: Accesses, unified: Missed | None, block_count: int
    ) -> None:
        """Counts the accesses of a window and their misses. `unified` has those in such a cache."""
        if more := block_count - len(self._by_block):
            self._by_block = np.pad(self._by_block, ((0, more), (0, 0)))
        rows = accesses.rows
        _count(rows, _stretches(rows, self._edges, self._found), self._counts)
        missed = self.cache.access(rows)
        if unified:
            waited = unified.misses + unified.cycles > 0
            both = [np.r_[a, b[waited]] for a, b in zip(missed, unified, strict=True)]
            order = np.argsort(both[0] >> STEP_SHIFT, kind="stable")
            missed = Missed(*(column[order] for column in both))
        stretches = _stretches(missed.rows, self._edges, self._found)
        _charge(window, *missed, stretches, self._counts, self._by_block)
        self._allocations.consume(accesses.allocations, missed)

    def sample(self, rows: Ints) -> None:
        most = self._most_sampled // (len(self.samples) + 1)
        kept, seen = _without_repeats(rows, most, self._recent)
        self.samples.append(_Sample(kept, seen / max(len(kept), 1)))

    def restart(self) -> None:
        self._counts[:], self._by_block[:], self.samples = 0, 0, []
        self._allocations.restart()

    def finish(self, windows: Sequence[BlockIds], ran: Ints, counted: Ints) -> DataRecording:
        """Each block `ran` so often, and is `counted` less often if it mostly waits."""
        by_block = np.pad(self._by_block, ((0, len(ran) - len(self._by_block)), (0, 0)))
        waits_each_time = (counted < ran) & (by_block[:, 0] >= ran)
        by_block[waits_each_time] //= ran[waits_each_time, None]

        most = self._most_sampled // max(len(windows), 1)
        addresses, steps, sampled, first = [np.zeros(0, np.uint32)], [np.zeros(0, np.int32)], 0.0, 0
        for window, (rows, runs_per_row) in zip(windows, self.samples, strict=True):
            addresses.append(rows[:most].astype(np.uint32))
            steps.append((rows[:most] >> STEP_SHIFT).astype(np.int32) + first)
            sampled += len(steps[-1]) * runs_per_row
            first += len(window)
        used = self._counts.any(axis=1)
        return DataRecording(
            self._edges[used],
            DataCounts(*self._counts[used].T.copy()),
            by_block[:, 0].copy(),
            by_block[:, 1].copy(),
            np.concatenate(addresses),
            np.concatenate(steps),
            round(sampled),
            self._allocations.finish(),
        )


@native
def _stretches(rows: Ints, edges: Ints, found: Ints) -> BlockIds:
    """Finds the stretch of each row. `found` remembers some, as the stretch << 32 and address."""
    stretches = np.empty(len(rows), np.int32)
    for index in range(len(rows)):
        address = rows[index] & ADDRESS_MASK
        slot = np.uint32((address >> 2 ^ address << 12 ^ address >> 20) & _HASH_MASK)
        if found[slot] & ADDRESS_MASK != address:
            found[slot] = np.searchsorted(edges, address, "right") - 1 << 32 | address
        stretches[index] = found[slot] >> 32
    return stretches


@native
def _count(rows: Ints, stretches: BlockIds, counts: Ints) -> None:
    for index in range(len(rows)):
        counts[np.uint32(stretches[index]), np.uint32(rows[index] >> STORE_SHIFT & 1)] += 1


@native
def _charge(
    window: BlockIds,
    rows: Ints,
    misses: Ints,
    cycles: Ints,
    stretches: BlockIds,
    counts: Ints,
    by_block: Ints,
) -> None:
    for index in range(len(rows)):
        if misses[index] or cycles[index]:
            stretch, block = stretches[index], window[rows[index] >> STEP_SHIFT]
            counts[stretch, 2] += misses[index]
            counts[stretch, 3] += cycles[index]
            by_block[block, 0] += misses[index]
            by_block[block, 1] += cycles[index]


@native
def _without_repeats(rows: Ints, most: int, recent: int) -> tuple[Ints, int]:
    """Keeps up to `most` rows, each unless its address is among the `recent` ones that were kept.

    Also says how many rows it has looked at.
    """
    kept, older = np.empty(min(most, len(rows)), np.int64), np.empty(min(most, len(rows)), np.int32)
    newest = np.full(_HASH_MASK + 1, -1, np.int32)
    count = seen = 0
    while seen < len(rows) and count < most:
        address = rows[seen] & ADDRESS_MASK
        slot = np.uint32(address >> 2 & _HASH_MASK)
        other, oldest = newest[slot], max(count - recent, 0)
        while other >= oldest and kept[other] & ADDRESS_MASK != address:
            other = older[other]
        if other < oldest:
            kept[count], older[count], newest[slot] = rows[seen], newest[slot], count
            count += 1
        seen += 1
    return kept[:count].copy(), seen
