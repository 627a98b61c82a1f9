"""The code and the data of a linked program."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pgo_tool.model.addresses import Ints
from pgo_tool.model.reasons import Reason


class UnitKey(NamedTuple):
    """Names a unit in every link of the same objects."""

    section: str
    file: str = ""
    """The object or archive as the linker spells it. Empty where it has no lasting name."""
    member: str = ""
    """Without a file, the end of a temporary object's name, where that tells data apart."""
    twin: int = 0
    """Counts the earlier units that agree in all of the above."""


class Function(NamedTuple):
    name: str
    offset: int
    size: int


class Call(NamedTuple):
    """A direct call or jump out of a unit, seen through any veneer."""

    site: int
    """The offset just past the instruction."""
    callee: int
    entry: int
    """The target's offset in the callee."""
    veneer: int | None = None
    """The unit that carries the call in this image, if it is out of direct reach."""


@dataclass(frozen=True)
class Unit:
    """What is placed as a whole: an input section, or a function where there is no link map."""

    key: UnitKey
    address: int
    size: int
    align: int
    output: str
    functions: tuple[Function, ...] = ()
    source: str = ""
    calls: tuple[Call, ...] = ()
    is_veneer: bool = False
    is_copy: bool = False
    """Splitting made it: a copy of hot blocks, or a stub that jumps between memories."""
    tied: tuple[int, ...] = ()
    """The units that it reaches in a way that no veneer can extend. They move with it."""
    fixed: Reason | None = None
    """Why the unit must stay where the project put it."""
    defined_in: tuple[str, ...] = ()
    """The files of its functions, by the debug data, where link-time optimisation hides them."""

    @property
    def name(self) -> str:
        return self.functions[0].name if self.functions else self.key.section

    @property
    def end(self) -> int:
        return self.address + self.size

    def function_at(self, offset: int) -> str:
        earlier = [function for function in self.functions if function.offset <= offset]
        return max(earlier, key=lambda function: function.offset).name if earlier else self.name


@dataclass(frozen=True)
class Veneers:
    """What the linker adds to a call that is out of reach."""

    size: int
    instructions: int
    reach: int
    pooled: bool = True
    """True if they gather at the end of the output section, false if they follow a caller."""
    align: int = 4
    cycles: int = 1
    """What the core takes for one."""
    low_reach: int = 0
    """They read a literal. Behind a data cache, we rewrite those to addresses below this."""
    low_cycles: int = 0
    """What the core takes for one of those."""


@dataclass(frozen=True)
class Image:
    """The code of one linked program. Units are in address order and referred to by index."""

    units: tuple[Unit, ...]
    veneers: Veneers
    flash_bytes: int

    @cached_property
    def index(self) -> dict[UnitKey, int]:
        return {unit.key: index for index, unit in enumerate(self.units)}

    @cached_property
    def addresses(self) -> list[int]:
        return [unit.address for unit in self.units]

    def unit_at(self, address: int) -> int | None:
        index = bisect_right(self.addresses, address) - 1
        return index if index >= 0 and address < self.units[index].end else None

    def units_at(self, addresses: Ints) -> Ints:
        """The index of the unit that holds each address, or -1."""
        starts, ends = self._bounds
        before = starts.searchsorted(addresses, side="right") - 1
        before[addresses >= ends[before]] = -1
        return before

    @cached_property
    def _bounds(self) -> tuple[Ints, Ints]:
        import numpy as np

        ends = [*(unit.end for unit in self.units), 0]
        return np.array([unit.address for unit in self.units], np.int64), np.array(ends, np.int64)


@dataclass(frozen=True)
class Blocks:
    """Straight runs of instructions, as columns. Blocks may overlap."""

    start: Ints
    size: Ints
    instructions: Ints


ObjectKind = Literal["code", "constants", "variables", "stack", "heap"]
"""The loads from "code" read its literal pools and jump tables."""


class DataObject(NamedTuple):
    """What loads and stores are counted by: an input section, or a symbol where there is no map."""

    key: UnitKey
    kind: ObjectKind
    address: int
    size: int
    """0 for the stack, whose address is its top and whose offsets are negative."""
    symbols: tuple[Function, ...] = ()
    """Its variables, the largest first, or its functions."""
    source: str = ""

    @property
    def name(self) -> str:
        return self.symbols[0].name if self.symbols else self.key.section
