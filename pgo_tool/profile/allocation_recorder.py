"""Charges each wait for allocated memory to the call that last allocated it."""

import numpy as np

from pgo_tool.model import AllocationSites, BlockIds, Ints
from pgo_tool.support.native import native
from pgo_tool.timing.accesses import ADDRESS_MASK, STEP_SHIFT
from pgo_tool.timing.data import Missed

_GRAIN_BITS = 3  # Blocks are aligned to 8 bytes, or nearly all.
_SLOT_BITS = 22
_TAG_SHIFT = _GRAIN_BITS + _SLOT_BITS
_TAG_BITS = 32 - _TAG_SHIFT
_SPREAD = 0x278DDF  # Keeps the starts of different memories apart in the table.
_CALLS, _BYTES, _MISSES, _CYCLES = range(4)


class AllocationRecorder:
    """The part of a `DataRecorder` that knows whose each byte of a heap is."""

    def __init__(self) -> None:
        self._owners = np.zeros(1 << _SLOT_BITS, np.int32)
        """For each grain, the number of its site, and then the top bits of its address."""
        self._numbers: dict[int, int] = {}
        self._totals = np.zeros((1, 4), np.int64)
        """A row for each site. The first is for memory that has none."""

    def consume(self, allocations: Ints, missed: Missed) -> None:
        """Takes a window's allocations, as in `Accesses`, and its accesses that waited."""
        sites, which = np.unique(allocations[:, 3], return_inverse=True)
        known = self._numbers
        numbers = np.array([known.setdefault(s, len(known) + 1) for s in sites.tolist()], np.int64)
        if known:
            self._totals = np.pad(self._totals, ((0, len(known) + 1 - len(self._totals)), (0, 0)))
            _charge(allocations, numbers[which], *missed, self._owners, self._totals)

    def restart(self) -> None:
        """The blocks from before stay in use, so their sites keep their calls and bytes."""
        self._totals[:, _MISSES:] = 0

    def finish(self) -> AllocationSites:
        return AllocationSites(np.array(list(self._numbers), np.int64), *self._totals[1:].T.copy())


@native
def _charge(
    allocations: Ints,
    numbers: Ints,
    rows: Ints,
    misses: Ints,
    cycles: Ints,
    owners: BlockIds,
    totals: Ints,
) -> None:
    made, mask = 0, len(owners) - 1
    for index in range(len(rows) + 1):
        step = 1 << 62
        if index < len(rows):
            step = rows[index] >> STEP_SHIFT
        while made < len(numbers) and allocations[made, 0] <= step:
            start, size, site = allocations[made, 1], allocations[made, 2], numbers[made]
            totals[site, _CALLS] += 1
            totals[site, _BYTES] += size
            tag, first = start >> _TAG_SHIFT, start >> _GRAIN_BITS
            for grain in range(first, min(start + size - 1 >> _GRAIN_BITS, first + mask) + 1):
                owners[grain + tag * _SPREAD & mask] = site << _TAG_BITS | tag
            made += 1
        if index < len(rows) and cycles[index]:
            address = rows[index] & ADDRESS_MASK
            tag = address >> _TAG_SHIFT
            owner = owners[(address >> _GRAIN_BITS) + tag * _SPREAD & mask]
            if owner & (1 << _TAG_BITS) - 1 == tag:
                totals[owner >> _TAG_BITS, _MISSES] += misses[index]
                totals[owner >> _TAG_BITS, _CYCLES] += cycles[index]
