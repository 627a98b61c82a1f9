"""How loads and stores are handed to the model."""

from typing import NamedTuple

from pgo_tool.model import Ints

# A row holds an address, then its size, a bit for a store, and its block's step in the trace.
SIZE_SHIFT, STORE_SHIFT, STEP_SHIFT = 32, 40, 41
ADDRESS_MASK, SIZE_MASK = (1 << SIZE_SHIFT) - 1, (1 << STORE_SHIFT - SIZE_SHIFT) - 1


class Accesses(NamedTuple):
    """The loads and stores that go with one part of a trace of blocks, in order."""

    rows: Ints
    clashes: Ints
    """The rows, in rising order, that may share a set of a unified cache with their own block."""
    fetched_to: Ints
    """For each of those, the end of the instruction that made it."""
    allocations: Ints
    """A row for each block that an allocator gave: the call's step, the block's address and size,
    and the site."""
