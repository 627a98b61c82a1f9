"""Merges loads and stores into a trace of blocks, for a cache that they share with code."""

from dataclasses import fields
from typing import NamedTuple

import numpy as np

from pgo_tool.model import BlockIds, Blocks, Floats, Ints, Machine
from pgo_tool.support.native import native
from pgo_tool.timing.accesses import ADDRESS_MASK, STEP_SHIFT, Accesses
from pgo_tool.timing.cache import Caches, Stalls
from pgo_tool.timing.data import Missed, as_blocks


class Merged(NamedTuple):
    """A trace with its accesses in their true order."""

    blocks: Blocks
    """The given blocks, then the parts of those that an access divides, then the accesses."""
    trace: BlockIds
    owners: Ints
    """For each block that is code, the given block that it is, or is part of."""
    rows: Ints
    """The accesses."""

    def fetch(self, caches: Caches, cycles: Floats, stalls: Stalls) -> Missed:
        """Does as `Caches.fetch` for the given blocks, and returns what the accesses waited."""
        code, sizes = len(self.owners), self.blocks.size
        shares = cycles[self.owners] * sizes[:code] / np.maximum(sizes[self.owners], 1)
        found = Stalls(*np.zeros((2, len(sizes)), np.int64))
        caches.fetch(self.blocks, np.pad(shares, (0, len(self.rows))), self.trace, found)
        for total, column in zip(stalls, found, strict=True):
            np.add.at(total, self.owners, column[:code])
        return Missed(self.rows, found.misses[code:], found.cycles[code:])


def merged(machine: Machine, blocks: Blocks, trace: BlockIds, accesses: Accesses) -> Merged:
    """Only the order within one set matters, so most blocks stay whole, ahead of their accesses."""
    spans = np.array([memory.span for memory in machine.memories if memory.is_unified], np.int64)
    count = len(blocks.start)
    made = accesses.rows, accesses.clashes, accesses.fetched_to
    order, parts, rows = _merge(trace, blocks.start, blocks.size, spans, *made)
    owners, starts, ends = parts.T
    tables = blocks, Blocks(starts, ends - starts, 0 * starts), as_blocks(rows)
    columns = (np.concatenate([getattr(t, f.name) for t in tables]) for f in fields(Blocks))
    order = np.where(order < 0, count + len(parts) + ~order, order).astype(np.int32)
    return Merged(Blocks(*columns), order, np.r_[np.arange(count), owners], rows)


@native
def _merge(
    trace: BlockIds,
    starts: Ints,
    sizes: Ints,
    spans: Ints,
    rows: Ints,
    clashes: Ints,
    fetched_to: Ints,
) -> tuple[BlockIds, Ints, Ints]:
    """Gives the order, with ~n for access n; each part's block, start and end; and the accesses."""
    order = np.empty(len(trace) + len(rows) + len(clashes), np.int32)
    parts, kept = np.empty((2 * len(clashes), 3), np.int64), np.empty(len(rows), np.int64)
    length = part_count = kept_count = row = clash = 0
    for step in range(len(trace)):
        block = trace[step]
        position, end = starts[block], starts[block] + sizes[block]
        is_divided = False
        if clash < len(clashes) and rows[clashes[clash]] >> STEP_SHIFT == step:
            for span in range(len(spans)):
                is_divided |= spans[span, 0] <= position < spans[span, 1]
        if not is_divided:
            order[length], position = block, end
            length += 1
        while True:
            is_over = row == len(rows) or rows[row] >> STEP_SHIFT != step
            reached = end if is_over else position
            if not is_over and clash < len(clashes) and clashes[clash] == row:
                reached = min(fetched_to[clash], end)
                clash += 1
            if reached > position:
                parts[part_count, 0], parts[part_count, 1] = block, position
                parts[part_count, 2] = position = reached
                order[length] = len(starts) + part_count
                length, part_count = length + 1, part_count + 1
            if is_over:
                break
            for span in range(len(spans)):
                if spans[span, 0] <= rows[row] & ADDRESS_MASK < spans[span, 1]:
                    order[length], kept[kept_count] = ~kept_count, rows[row]
                    length, kept_count = length + 1, kept_count + 1
                    break
            row += 1
    return order[:length], parts[:part_count], kept[:kept_count]
