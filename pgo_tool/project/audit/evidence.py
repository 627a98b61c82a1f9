"""What the parts of an audit read: the baseline's relocations, its flow graph and its data flow."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pgo_tool.elf.file import STT_OBJECT, Symbol
from pgo_tool.isa.operands import Use
from pgo_tool.isa.relocations import Form
from pgo_tool.model import Flags, Ints, Span
from pgo_tool.program.address_flow import BlockRoutine
from pgo_tool.program.dataflow import DataFlow
from pgo_tool.program.dataflow_values import IRREGULAR, VARIES, Kind, kind_of, number_of, origin_of
from pgo_tool.program.flow import NOWHERE, Flow, positions
from pgo_tool.program.relocations import SymbolKind
from pgo_tool.project.program import Project
from pgo_tool.toolchain.linkmap import InputSection

_BLOCK_ROUTINES = {
    re.compile(r"(?:__aeabi_|__wrap_|__)?mem(?:cpy|move)(?:[48]|_chk)?"): BlockRoutine(2, source=1),
    re.compile(r"(?:__wrap_|__)?memset(?:_chk)?"): BlockRoutine(2, fill=1),
    re.compile(r"__aeabi_memset[48]?"): BlockRoutine(1, fill=2),
    re.compile(r"__aeabi_memclr[48]?|(?:explicit_)?bzero"): BlockRoutine(1),
}


class Evidence:
    """The analyses of one baseline."""

    def __init__(self, project: Project, watched: Sequence[Span]) -> None:
        self.project, self.image, self.elf = project, project.image, project.elf
        table = self.relocations = project.pointers.relocations
        self.is_pointer = np.isin(table.form, (Form.WORD, Form.PART, Form.RELATIVE))
        self.is_pointer &= table.symbol_kind != SymbolKind.NONE
        self.is_pointer &= ~np.isin(table.section, self._unwind_sections())
        labels = table.target[self.is_pointer | (table.form == Form.DIFFERENCE)]
        self.flow = Flow(project.elf, project.isa, project.image, labels)

        fast = [memory for memory in project.machine.memories if memory.room or memory.data_room]
        self.fast = [memory.span for memory in fast]
        self.fast += [Span(m.alias, m.alias + m.span.size) for m in fast if m.alias is not None]
        self.watched = [*self.fast, *watched]
        self.is_script = table.symbol_kind == SymbolKind.SCRIPT
        self.unit_named = self._units_named()
        """For each relocation that takes a function's address, its unit. NOWHERE for the rest."""

    @cached_property
    def data(self) -> DataFlow:
        table = self.relocations
        is_near = np.zeros(len(table), np.bool_)
        for start, end in (*self.watched, self.code_memory):
            is_near |= (table.target >= start) & (table.target <= end)
        is_notable = (self.unit_named >= 0) | self.is_symbol & is_near
        return DataFlow(self.flow, table, is_notable, self.watched, self.block_routines)

    @cached_property
    def is_symbol(self) -> Flags:
        """Whether each relocation names an address that no input section accounts for."""
        found: Flags = self.is_script | (self.relocations.symbol_kind == SymbolKind.ABSOLUTE)
        return found

    @cached_property
    def movable(self) -> Span:
        """From the first unit that may move to the end of the last."""
        units = [unit for unit in self.image.units if not unit.fixed and not unit.is_veneer]
        return Span(units[0].address, units[-1].end) if units else Span(0, 0)

    @cached_property
    def code_memory(self) -> Span:
        """The memory that holds the movable code."""
        project = self.project
        spans = (*(project.regions or {}).values(), *(m.span for m in project.machine.memories))
        holding = [span for span in spans if span.holds(self.movable.start)] or [self.movable]
        return Span(min(span.start for span in holding), max(span.end for span in holding))

    @cached_property
    def block_routines(self) -> dict[int, BlockRoutine]:
        """memcpy, memset and their kin, by their functions in the flow graph."""
        isa, flow, found = self.project.isa, self.flow, {}
        for symbol in self.elf.functions:
            if "mem" in symbol.name or "bzero" in symbol.name:
                index = positions(flow.address, np.array([isa.code_address(symbol.value)]))[0]
                for pattern, routine in _BLOCK_ROUTINES.items():
                    if index >= 0 and pattern.fullmatch(symbol.name):
                        found[int(flow.function[index])] = routine
        return found

    def symbol_name(self, relocation: int) -> str:
        return self.relocations.name(int(self.relocations.symbol[relocation]))

    def holder_name(self, site: int) -> str:
        """The function, the object or else the section that an address is in."""
        holder = self.project.pointers.holder_at(site)
        if symbol := self.object_at(site):
            return symbol.name
        if isinstance(holder, int):
            unit = self.image.units[holder]
            return unit.function_at(site - unit.address)
        return (
            holder.name if holder else next(s.name for s in self.elf.loaded if s.span.holds(site))
        )

    def table_at(self, site: int) -> Span:
        """The object that holds a word, or else its input section, or else its output section."""
        if symbol := self.object_at(site):
            return Span(symbol.value, symbol.value + symbol.size)
        holder = self.project.pointers.holder_at(site)
        if isinstance(holder, InputSection):
            return Span(holder.address, holder.address + holder.size)
        if holder is None:
            return next(s.span for s in self.elf.loaded if s.span.holds(site))
        return Span(site, site + 4)

    def indexed_bytes(self, table: Span) -> int:
        """How many bytes of an entry the code reads, if each load that is seen to read the table
        has an index and takes less than a word. Otherwise 0."""
        data = self.data
        is_inside = (kind_of(data.result) >= Kind.SMALL) & table.holds_each(number_of(data.result))
        rows = np.flatnonzero(is_inside & (data.use == Use.LOAD))
        addresses, sizes = data.result[rows], self.flow["size"][data.index[rows]]
        if not ((sizes < 4) & (addresses & VARIES != 0)).all():
            return 0
        return sum(dict(zip(number_of(addresses).tolist(), sizes.tolist(), strict=True)).values())

    def object_at(self, site: int) -> Symbol | None:
        index = bisect_right(self.objects, site, key=lambda symbol: symbol.value) - 1
        symbol = self.objects[index] if index >= 0 else None
        return symbol if symbol and site < symbol.value + symbol.size else None

    @cached_property
    def objects(self) -> list[Symbol]:
        """The data objects, by address."""
        found = (s for s in self.elf.symbols if s.kind == STT_OBJECT and s.size)
        return sorted(found, key=lambda symbol: symbol.value)

    def alternatives(self, value: int) -> list[int]:
        """The origins that a constant may have: its own first, then those of other paths and of
        the further entries of its table."""
        data, found = self.data, [origin_of(value)]
        for origin in found:
            found += (rival for rival in self._rivals.get(origin, ()) if rival not in found)
        for origin in list(found):
            stride, site = (
                int(data.strides[origin]),
                int(data.sites[min(origin, len(data.sites) - 1)]),
            )
            if stride:
                stride = 4 if stride == IRREGULAR or stride % 4 else stride
                table = self.table_at(site)
                sites = range(site, table.end - 3 if stride > 0 else table.start - 1, stride)
                found += (origin + (other - site) // 4 for other in sites[1:])
        return found

    @cached_property
    def _rivals(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for origin in np.flatnonzero(self.data.rivals >= 0).tolist():
            found.setdefault(int(self.data.rivals[origin]), []).append(origin)
        return found

    def _unwind_sections(self) -> list[int]:
        names = (".ARM.exidx", ".eh_frame")
        sections = self.relocations.elf.sections
        return [index for index, s in enumerate(sections) if s.name.startswith(names)]

    def _units_named(self) -> Ints:
        table, flow = self.relocations, self.flow
        is_function = table.symbol_kind == SymbolKind.FUNCTION
        address = np.where(is_function, table.symbol_value, table.target) & ~1
        is_entry = positions(flow.address[flow.starts[:-1]], address) >= 0
        is_plain = np.isin(table.symbol_kind, (SymbolKind.SECTION, SymbolKind.LABEL))
        unit = flow.image.units_at(address)
        # An empty function that marks an end may lie just past the last instruction.
        unit = np.where((unit < 0) & is_function, flow.image.units_at(address - 2), unit)
        is_address = self.is_pointer | (table.form == Form.DIFFERENCE) & is_function
        return np.where(is_address & (is_function | is_plain & is_entry), unit, NOWHERE)
