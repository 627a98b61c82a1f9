"""Spans of addresses, and the types of the columns that NumPy holds."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:  # An unchanged link never loads NumPy.
    import numpy as np
    from numpy.typing import NDArray

Ints: TypeAlias = "NDArray[np.int64]"
Floats: TypeAlias = "NDArray[np.float64]"
Flags: TypeAlias = "NDArray[np.bool_]"
BlockIds: TypeAlias = "NDArray[np.int32]"


def align_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment


class Span(NamedTuple):
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end

    def holds_each(self, addresses: Ints) -> Flags:
        return (addresses >= self.start) & (addresses < self.end)
