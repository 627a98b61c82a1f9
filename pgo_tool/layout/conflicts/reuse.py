"""Reduces a trace to samples of what is fetched between two uses of a cache line.

A line misses when, since its last use, as many other lines of its set were fetched as the cache
has ways. So a sample of such intervals prices any assignment of lines to sets. Each line has up
to three rows of samples, for short, middling and long intervals: the short ones are too many to
leave room for the others, and the long ones are where most misses are. A row has up to 64
samples, and for each other line a mask of the samples in which it was fetched.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgo_tool.layout.settings import Settings
from pgo_tool.layout.traffic import Traffic
from pgo_tool.model import BlockIds, Cache, Floats, Ints
from pgo_tool.support.arrays import runs_from
from pgo_tool.support.native import native

Masks = NDArray[np.uint64]

SAMPLES = 64
_STRATA = 3
_BISECTIONS = 40


class Reuse(NamedTuple):
    """The sampled reuse intervals of every line, as columns.

    Lines are numbered item by item. Where `x_y` has one more entry than there are x, it gives each
    x's range of y.
    """

    item_lines: Ints
    line_position: Ints
    """How many lines after its item's start each line is."""
    line_misses: Floats
    """The misses that no position avoids."""
    line_rows: Ints
    row_weight: Floats
    """The reuses that one sample stands for."""
    row_entries: Ints
    entry_line: BlockIds
    entry_mask: Masks
    line_mentions: Ints
    """The same entries, by the line that they name."""
    mention_row: BlockIds
    mention_mask: Masks


class Grouping(NamedTuple):
    """Groups units into items, each of which starts on a cache line."""

    item: Ints
    """The item that each unit is in. -1 leaves the unit out."""
    offset: Ints
    item_count: int


def strata(cache: Cache, deepest: int) -> tuple[int, int, int]:
    """Gives the most distinct lines that a short, a middling and a long interval may hold."""
    lines = cache.size // cache.line
    return max(lines // 16, 2), max(lines // 2, 4), deepest + 6


def sample_reuse(
    traffic: Traffic,
    grouping: Grouping,
    line: int,
    depths: tuple[int, int, int],
    settings: Settings,
    seed: int,
    certain_rates: tuple[float, ...] = (0.0,) * (_STRATA + 1),
) -> Reuse:
    """Walks the trace twice: to count the reuses in each of the strata, and to sample them.

    In each stratum, reuses also miss at its `certain_rates`, wherever the lines are.
    """
    item, start = (
        grouping.item[traffic.units],
        grouping.offset[traffic.units] + traffic.blocks.start,
    )
    spans = np.where(
        (item >= 0) & (traffic.blocks.size > 0),
        (start + traffic.blocks.size - 1) // line - start // line + 1,
        0,
    )
    first_key = item << 32 | start // line
    keys = np.unique(runs_from(first_key, spans))
    first = np.searchsorted(keys, first_key).astype(np.int32)
    last = first + spans.astype(np.int32)
    bounds = np.array(depths, np.int64)

    def walk(quota: Ints, totals: Floats, room: int) -> tuple[Floats, Ints, BlockIds]:
        return _walk(
            traffic.trace,
            traffic.ends,
            traffic.weights,
            first,
            last,
            bounds,
            quota,
            totals,
            room,
            seed,
        )

    cells = len(keys) * (_STRATA + 1)
    totals = walk(np.zeros(cells, np.int64), np.zeros(cells), 0)[0]
    quota = _quotas(
        totals.reshape(-1, _STRATA + 1), traffic.weights.min(), bounds, settings.effort.samples
    )
    room = int((quota[:, :_STRATA] * bounds).sum())
    _, slots, members = walk(quota.ravel(), totals, room)

    row_quota = quota[quota > 0]
    totals = _flattened(totals.reshape(quota.shape))
    unsampled = np.where(quota > 0, 0, totals) @ np.array(settings.conflicts.unsampled_miss_rates)
    entries = _merge(np.r_[0, np.cumsum(row_quota)], slots, members, len(keys))
    return Reuse(
        np.searchsorted(keys >> 32, np.arange(grouping.item_count + 1)),
        keys & 0xFFFFFFFF,
        unsampled + totals @ np.array(certain_rates),
        np.r_[0, np.cumsum((quota > 0).sum(axis=1))],
        totals[quota > 0] / row_quota,
        *entries,
        *_transpose(*entries, len(keys)),
    )


def _flattened(totals: Floats) -> Floats:
    """Raises the counts to the power of 3/4, since on another input the rare is often less rare.

    They are scaled to keep the typical count of long intervals. The power is made of square roots,
    which are exact on every system.
    """
    long = totals[:, _STRATA - 1]
    once = totals[totals > 0].min(initial=1e30)  # A small program has no long interval.
    typical = max((long * long).sum() / max(long.sum(), 1e-30), once)
    root = np.sqrt(np.sqrt(totals / typical))
    flattened: Floats = typical * root * root * root
    return flattened


def _quotas(totals: Floats, step_weight: float, bounds: Ints, work: int) -> Ints:
    """Shares the samples among the rows by their reuses, so that they hold `work` lines in all."""
    lengths = np.r_[(np.r_[0, bounds[:-1]] + bounds) / 2, 0]
    earned = np.minimum(totals / step_weight, SAMPLES * 1e9) * (lengths > 0)

    def at(rate: float) -> Ints:
        quota: Ints = np.floor(earned * rate + 0.75 * (1 - rate) + 1e-6).astype(np.int64)
        return np.minimum(quota, SAMPLES)

    low, high = 1e-12, 1.0
    for _ in range(_BISECTIONS if (at(high) @ lengths).sum() > work else 0):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if (at(middle) @ lengths).sum() > work else (middle, high)
    return at(high)


@native
def _walk(
    trace: BlockIds,
    ends: Ints,
    weights: Floats,
    first: BlockIds,
    last: BlockIds,
    bounds: Ints,
    quota: Ints,
    totals: Floats,
    room: int,
    seed: int,
) -> tuple[Floats, Ints, BlockIds]:
    """Keeps the lines in order of use. Counts the reuses of each line and stratum, and copies
    out `quota` of them, spread evenly over the `totals` that an earlier walk counted."""
    np.random.seed(seed)
    lines = len(quota) // (_STRATA + 1)
    head = lines + bounds[-1]  # A ring, with enough stand-ins to fill every stratum.
    newer, older = np.empty(head + 1, np.uint32), np.empty(head + 1, np.uint32)
    stratum = np.empty(head + 1, np.uint8)
    oldest = np.empty(_STRATA + 1, np.uint32)

    seen = np.zeros(len(quota))
    due = np.full(len(quota), np.inf)
    taken = np.zeros(len(quota), np.int64)
    first_slot = np.zeros(len(quota), np.int64)
    slot_count = 0
    for cell in range(len(quota)):
        first_slot[cell] = slot_count
        slot_count += quota[cell]
        if quota[cell]:
            due[cell] = np.random.random() * totals[cell] / quota[cell]
    slots = np.zeros((slot_count, 2), np.int64)
    members = np.empty(room, np.int32)
    filled = 0

    for part in range(len(ends)):  # Each workload starts with a cold cache.
        for node in range(head + 1):
            newer[node], older[node] = (node + 1) % (head + 1), (node + head) % (head + 1)
            stratum[node] = _STRATA
        for level in range(_STRATA - 1, -1, -1):
            oldest[level] = head - bounds[level]
            for node in range(head - bounds[level], head):
                stratum[node] = level
        weight = weights[part]
        for step in range(ends[part - 1] if part else 0, ends[part]):
            block = np.uint32(trace[step])
            for number in range(first[block], last[block]):
                line, newest = np.uint32(number), older[head]  # Unsigned indexes are quicker.
                if line == newest:
                    continue
                level = stratum[line]
                row = np.uint32(line * (_STRATA + 1) + level)
                seen[row] += weight
                while seen[row] > due[row]:
                    slot = first_slot[row] + taken[row]
                    slots[slot, 0] = filled
                    other = newest
                    while other != line:
                        members[filled] = other
                        filled += 1
                        other = older[other]
                    slots[slot, 1] = filled
                    taken[row] += 1
                    due[row] = (taken[row] + np.random.random()) * totals[row] / quota[row]
                    if taken[row] == quota[row]:
                        due[row] = np.inf
                if oldest[level] == line:
                    oldest[level] = newer[line]
                for lower in range(level):
                    stratum[oldest[lower]] = lower + 1
                    oldest[lower] = newer[oldest[lower]]
                older[newer[line]], newer[older[line]] = older[line], newer[line]
                older[line], newer[line] = newest, head
                newer[newest], older[head], stratum[line] = line, line, 0
    return seen, slots, members[:filled]


@native
def _merge(
    row_slots: Ints, slots: Ints, members: BlockIds, lines: int
) -> tuple[Ints, BlockIds, Masks]:
    """Turns the samples of each row into one entry, with a mask, for each line that they hold."""
    row_entries = np.zeros(len(row_slots), np.int64)
    entry_line, entry_mask = np.empty(len(members) + 1, np.int32), np.empty(len(members), np.uint64)
    masks = np.zeros(lines, np.uint64)
    count = 0
    for row in range(len(row_slots) - 1):
        for slot in range(row_slots[row], row_slots[row + 1]):
            bit = np.uint64(1) << np.uint64(slot - row_slots[row])
            for member in members[slots[slot, 0] : slots[slot, 1]]:
                line = np.uint32(member)
                entry_line[count] = line
                count += masks[line] == 0
                masks[line] |= bit
        for entry in range(row_entries[row], count):
            entry_mask[entry], masks[entry_line[entry]] = masks[entry_line[entry]], 0
        row_entries[row + 1] = count
    return row_entries, entry_line[:count], entry_mask[:count]


@native
def _transpose(
    row_entries: Ints, entry_line: BlockIds, entry_mask: Masks, lines: int
) -> tuple[Ints, BlockIds, Masks]:
    """Sorts the entries by the line that they name."""
    starts = np.zeros(lines + 2, np.int64)
    for line in entry_line:
        starts[line + 2] += 1
    for line in range(lines):
        starts[line + 2] += starts[line + 1]
    rows, masks = np.empty(len(entry_line), np.int32), np.empty(len(entry_line), np.uint64)
    for row in range(len(row_entries) - 1):
        for entry in range(row_entries[row], row_entries[row + 1]):
            cursor = entry_line[entry] + 1
            rows[starts[cursor]], masks[starts[cursor]] = row, entry_mask[entry]
            starts[cursor] += 1
    return starts[:-1], rows, masks
