"""Gives each piece of the baseline a region, and follows the addresses of them all."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from pgo_tool.isa.effects import PC_WORD
from pgo_tool.isa.relocations import Form
from pgo_tool.model import Span
from pgo_tool.program.address_flow import Addresses, AddressFlow
from pgo_tool.program.address_steps import constant
from pgo_tool.program.flow import positions
from pgo_tool.program.points_to import (
    FIRST_REGION,
    MIXED,
    NUMBER,
    UNKNOWN,
    Escape,
    PointsTo,
    Region,
    Value,
)
from pgo_tool.program.relocations import SymbolKind
from pgo_tool.project.audit.evidence import Evidence
from pgo_tool.project.data.referents import Referents
from pgo_tool.project.program import Project
from pgo_tool.toolchain.linkmap import InputSection

_SLACK = 64
"""How far outside its object a pointer is taken to be, where nothing says what it means."""
_AREA = 1 << 24
_NO_POINTERS = (".ARM.exidx", ".eh_frame")


class Bound(NamedTuple):
    """A symbol that marks a place, and is part of no input section."""

    name: str
    address: int
    output: int
    """The index of its output section."""


class Followed:
    """Where the baseline's addresses go. The regions are its input sections in address order,
    then its functions, their frames, and its bounds."""

    def __init__(self, project: Project) -> None:
        self.project, self._evidence = project, (evidence := Evidence(project, ()))
        self.flow = flow = evidence.flow
        self._outputs = {s.name: s for s in project.elf.sections if s.allocated}
        self.sections = sorted(
            (s for s in project.link_map.sections if s.size and self._is_in_image(s)),
            key=lambda section: section.address,
        )
        self._starts = [section.address for section in self.sections]
        self.region_of = {s: region for region, s in enumerate(self.sections, FIRST_REGION)}
        self.referents = Referents(self.sections, project.elf.path)
        functions = len(flow.starts) - 1
        self.first_function = FIRST_REGION + len(self.sections)
        self.frames = range(self.first_function + functions, self.first_function + 2 * functions)
        self._entries = dict(
            zip(flow.address[flow.starts[:-1]].tolist(), range(functions), strict=True)
        )
        units = {unit.address for unit in project.image.units}
        self._code = {region for s, region in self.region_of.items() if s.address in units}
        self._bounds: dict[Bound, int] = {}
        self.names: dict[int, set[int]] = defaultdict(set)
        """The regions whose addresses each region holds from the start. UNKNOWN is the script."""
        self.holders: dict[int, set[int]] = defaultdict(set)
        """The same, the other way round."""
        self._words: dict[int, Value] = {}
        self._relocated: dict[int, Value] = {}
        self._lost: list[tuple[int, int, int]] = []
        """Each region that a relocation may mean which is not followed, its holder and its site."""
        self._read_relocations()
        self.bounds = {region: bound for bound, region in self._bounds.items()}

        others = [Region()] * (2 * functions + len(self.bounds))
        self.sets = PointsTo([Region()] * FIRST_REGION + list(self._regions()) + others)
        addresses = Addresses(
            self._relocated,
            cache(self._word_at),
            self._pointer_to,
            self.first_function,
            self.frames.start,
            self._code.__contains__,
        )
        self._code_flow = AddressFlow(
            flow, self.sets, addresses, evidence.block_routines, self._handlers()
        )
        self.seen = self._code_flow.seen
        for region, holder, site in self._lost:
            self.sets.escape(region, Escape("held", holder))
            if holder in self._code:
                function = flow.function[np.searchsorted(flow.address, site, side="right") - 1]
                self.seen.mentions.add((int(flow.starts[function]), region))

    def solve(self, shared: Iterable[int]) -> None:
        """Completes the sets, given more regions that others may read and write."""
        for region in shared:
            self.sets.escape(region, Escape("held", UNKNOWN))
        self._code_flow.solve()

    def lose_unread(self) -> None:
        """An address that is kept where no code loads it is there for the hardware."""
        for region in set(self.region_of.values()) - self._code:
            for value in self.sets.unread(region):
                self.sets.lose(value, Escape("held", region))
        self._code_flow.solve()

    @property
    def calls(self) -> set[tuple[int, int]]:
        return self._code_flow.calls

    @property
    def call_targets(self) -> set[tuple[int, Value]]:
        return self._code_flow.call_targets

    def functions_at(self, pointers: Iterable[int]) -> set[int]:
        starts = map(self.project.isa.code_address, pointers)
        return {self._entries[start] for start in starts if start in self._entries}

    def memory_around(self, address: int) -> Span:
        """The script's region that holds an address or ends at it, or else the area around it."""
        spans = (self.project.regions or {}).values()
        holding = [s for s in spans if s.holds(address)] or [s for s in spans if s.end == address]
        area = Span(address - address % _AREA, address - address % _AREA + _AREA)
        return max(holding, key=lambda span: span.size, default=area)

    def is_data(self, region: int) -> bool:
        return FIRST_REGION <= region < self.first_function and region not in self._code

    def section(self, region: int) -> InputSection:
        return self.sections[region - FIRST_REGION]

    def between(self, start: int, end: int) -> range:
        """The regions of the input sections that overlap these addresses."""
        first = bisect_right(self._starts, start) - 1
        first += first < 0 or self._starts[first] + self.sections[first].size <= start
        return range(FIRST_REGION + first, FIRST_REGION + bisect_left(self._starts, end))

    def name(self, region: int) -> str:
        """The variable, the table or the function that a region is or belongs to."""
        if region in self.bounds:
            return self.bounds[region].name
        if region >= self.first_function:
            function = (region - self.first_function) % len(self.frames)
            return self.flow.name(int(self.flow.starts[function]))
        if region < FIRST_REGION:
            return "the linker script"
        section = self.section(region)
        symbol = self._evidence.object_at(section.address)
        return symbol.name if symbol else self.project.name_at(section.address)

    def _is_in_image(self, section: InputSection) -> bool:
        output = self._outputs.get(section.output)
        return output is not None and output.span.holds(section.address)

    def _handlers(self) -> set[int]:
        project = self.project
        found = project.isa.interrupts(project.elf, project.boot.vectors)
        return self.functions_at((found.reset, *found.handlers) if found else ())

    def _regions(self) -> Iterator[Region]:
        elf, sites, flow = self.project.elf, sorted(self._words), self.flow
        loaded = set(((flow.address & ~3) + flow["number"])[flow["left"] == PC_WORD].tolist())
        for section in self.sections:
            start, end = section.address, section.address + section.size
            own = sites[bisect_left(sites, start) : bisect_left(sites, end)]
            numbers = bytearray(elf.read(start, section.size))
            for site in own:
                numbers[site - start : site - start + 4] = bytes(4)
            pointers = {site - start: self._words[site] for site in own if site not in loaded}
            literals = {site - start: self._words[site] for site in own if site in loaded}
            yield Region(self._outputs[section.output].writable, bytes(numbers), pointers, literals)

    def _word_at(self, address: int) -> Value:
        return self._words.get(address) or constant(self.project.elf.word(address))

    def _pointer_to(self, address: int) -> Value:
        """What an address is that the code works out from its own."""
        if address & ~1 in self._entries:
            return self.first_function + self._entries[address & ~1], 0
        regions = self.between(address, address + 1)
        return (regions[0], address - self.section(regions[0]).address) if regions else NUMBER

    def _read_relocations(self) -> None:
        table, flow = self._evidence.relocations, self.flow
        is_address = (table.form != Form.MARKER) & (table.form != Form.JUMP)
        rows = np.flatnonzero(is_address & (table.symbol_kind != SymbolKind.NONE))
        instructions = positions(flow.address, table.site[rows])
        columns = table.site[rows], table.form[rows], instructions
        for row, site, form, instruction in np.c_[rows, *columns].tolist():
            holder = next(iter(self.between(site, site + 1)), UNKNOWN)
            if holder and self.section(holder).name.startswith(_NO_POINTERS):
                continue
            values = self._meanings(row, holder)
            for region, _ in values:
                self.names[holder].add(region)
                self.holders[region].add(holder)
            is_whole = form == Form.WORD and holder != UNKNOWN and instruction < 0
            is_part = form == Form.PART and instruction >= 0
            is_label = all(region in self._code for region, _ in values)
            if len(values) == 1 and (is_whole or is_part or is_label):
                value = values[0]
            else:
                value = NUMBER
                self._lost += [(region, holder, site) for region, _ in values]
            if instruction >= 0:
                self._relocated[instruction] = value
            else:
                self._words[site] = value

    def _meanings(self, row: int, holder: int) -> list[Value]:
        """What a relocation may point to."""
        table = self._evidence.relocations
        kind, target = int(table.symbol_kind[row]), int(table.target[row])
        value = int(table.symbol_value[row])
        if kind in (SymbolKind.SCRIPT, SymbolKind.ABSOLUTE):
            return [self._bound(row)]
        if kind == SymbolKind.FUNCTION:
            return [self._pointer_to(value)]
        meant = set()
        if kind != SymbolKind.OBJECT and holder:
            site, stated = int(table.site[row]), int(table.stated[row])
            meant = self.referents.meant(self.section(holder), site, stated)
        regions = sorted(self.region_of[section] for section in meant)
        if kind == SymbolKind.SECTION:
            regions = regions or list(self.between(target - _SLACK, target + _SLACK))
        elif len(regions) != 1:
            regions = list(self.between(value, value + 1))
            if not table.symbols[table.symbol[row], 2] and not self._code.issuperset(
                regions or [0]
            ):
                name = table.name(int(table.symbol[row]))
                near = self.between(value - 1, value + 1)
                regions = [r for r in near if self.referents.defines(self.section(r), name)]
            if not regions:
                return [self._bound(row)]
        if self._code.issuperset(regions) and target & ~1 in self._entries:
            return [self._pointer_to(target)]
        return [(region, _offset(target, self.section(region))) for region in regions]

    def _bound(self, row: int) -> Value:
        table = self._evidence.relocations
        name, address = table.name(int(table.symbol[row])), int(table.symbol_value[row])
        bound = Bound(name, address, int(table.symbol_section[row]))
        return self._bounds.setdefault(bound, self.frames.stop + len(self._bounds)), MIXED


def _offset(target: int, section: InputSection) -> int:
    """A compiler may fold the step to an alias of the memory into the relocation."""
    offset = constant(target - section.address)[1]
    return offset if abs(offset) < _AREA else MIXED
