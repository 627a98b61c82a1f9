"""Follows the addresses that code and data hold, from a link that kept its relocations."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TypeAlias

import numpy as np

from pgo_tool.elf.file import Elf
from pgo_tool.elf.unwind import unwind_index
from pgo_tool.isa import instruction_set_of
from pgo_tool.isa.relocations import Form
from pgo_tool.model import Image, Ints, Span
from pgo_tool.program.relocations import SymbolKind, read_relocations
from pgo_tool.toolchain.linkmap import InputSection, LinkMap

# Data that only a pointer to it leads to. Start-up may walk any other section from end to end.
_PLAIN_DATA = re.compile(r"\.s?(?:rodata|data|bss)\b|COMMON")
_PADDING = 8
_RUN_TIME_TABLES = re.compile(
    r"\.(?:(?:preinit|init|fini)_array|[cd]tors|ARM\.ex|eh_frame|got|gcc_except)"
)

Holder: TypeAlias = int | InputSection | None
"""What holds an address: a unit of the baseline, a section of data, or the linker script."""


class Pointers:
    """The addresses that each unit and each section of data holds."""

    def __init__(self, elf: Elf, link_map: LinkMap, image: Image) -> None:
        self._image = image
        outputs = {section.name for section in elf.sections if section.allocated}
        self._data = sorted(
            (
                s
                for s in link_map.sections
                if s.size and s.output in outputs and image.unit_at(s.address) is None
            ),
            key=lambda section: section.address,
        )
        self._data_starts = [section.address for section in self._data]
        self._data_ends = [section.address + section.size for section in self._data]
        self._unwind_index = unwind_index(elf).start
        self.relocations = read_relocations(elf, instruction_set_of(elf), link_map.assigned)
        self._sites, self._targets = self._taken_addresses()

    @cached_property
    def start_up_tables(self) -> list[Holder]:
        """The tables that start-up finds without a pointer to each entry: vectors, constructors
        and the like."""
        targets = set(self._targets.tolist())
        pointed_at = {node for target in targets for node in self._nodes_near(target, 0)}
        return [
            None,
            *(s for s in self._data if not _PLAIN_DATA.match(s.name) or s not in pointed_at),
        ]

    @property
    def unwind_index_is_read(self) -> bool:
        return bool(self.holders(self._unwind_index))

    def holders(self, pointer: int) -> list[Holder]:
        return list(
            dict.fromkeys(map(self.holder_at, self._sites[self._targets == pointer].tolist()))
        )

    def sites_of(self, pointer: int) -> list[int]:
        """The places that hold a pointer."""
        return list(self._sites[self._targets == pointer].tolist())

    def function_pointers(self) -> list[int]:
        """Every function whose address is taken, as a pointer."""
        starts = [function.value for function in self.relocations.elf.functions]
        return list(np.intersect1d(self._targets, starts).tolist())

    def named_tables(
        self, ignored: Collection[InputSection]
    ) -> Iterator[tuple[InputSection, bool]]:
        """The tables of functions that have a section attribute, each with whether anything here
        points into it or into the like tables that it adjoins."""
        runs: list[list[InputSection]] = []
        for section in self._data:
            if not _PLAIN_DATA.match(section.name) and section not in ignored:
                last = runs[-1][-1] if runs else None
                if not last or not 0 <= section.address - last.address - last.size < _PADDING:
                    runs.append([])
                runs[-1].append(section)
        sites = self._sites[np.isin(self._targets, self.function_pointers())]
        for run in runs:
            whole = Span(run[0].address, run[-1].address + run[-1].size)
            is_read = bool(whole.holds_each(self._targets).any())
            for section in run:
                is_table = (
                    Span(section.address, section.address + section.size).holds_each(sites).any()
                )
                if is_table and not _RUN_TIME_TABLES.match(section.name):
                    yield section, is_read

    def holder_at(self, site: int) -> Holder:
        return next(self._nodes_near(site, 0), None)

    def targets(
        self, holder: Holder, slack: int, parts: Iterable[Span] | None = None
    ) -> tuple[list[int], list[InputSection]]:
        """The addresses of the code that a holder points to, and the data that is within `slack`
        of its other pointers. Only the `parts` of the holder count, if any are given."""
        code, data = [], []
        held = self._held.get(holder, [])
        if parts is not None:
            spans = list(parts)
            held = [pair for pair in held if any(span.holds(pair[0]) for span in spans)]
        for _, target in held:
            for node in self._nodes_near(target, slack):
                if isinstance(node, InputSection):
                    data.append(node)
                else:
                    code.append(target)
        return code, list(dict.fromkeys(data))

    @cached_property
    def _held(self) -> dict[Holder, list[tuple[int, int]]]:
        """The site and the target of each pointer, by its holder."""
        held: dict[Holder, list[tuple[int, int]]] = defaultdict(list)
        for site, target in zip(self._sites.tolist(), self._targets.tolist(), strict=True):
            held[self.holder_at(site)].append((site, target))
        return held

    def _taken_addresses(self) -> tuple[Ints, Ints]:
        """The site and the target of each relocation, but for the calls that the image lists."""
        table, units = self.relocations, self._image.units
        is_jump = table.form == Form.JUMP
        # A jump's bytes may lead to a veneer, and its symbol leads to the function itself.
        is_named = is_jump & (table.symbol_kind == SymbolKind.FUNCTION)
        target = np.where(is_named, table.stated, table.target)
        is_taken = (table.form != Form.MARKER) & (table.symbol_kind != SymbolKind.NONE)
        calls = [unit.address + call.site for unit in units for call in unit.calls]
        is_taken &= ~(is_jump & np.isin(table.site + table.width, calls))
        index = [s for s in self._data if s.name.startswith(".ARM.exidx")]
        edges = sorted(edge for s in index for edge in (s.address, s.address + s.size))
        is_taken &= np.searchsorted(edges, table.site, side="right") % 2 == 0
        return table.site[is_taken], target[is_taken]

    def _nodes_near(self, address: int, slack: int) -> Iterator[int | InputSection]:
        index = self._image.unit_at(address)
        if index is not None:
            yield index
            return
        first = bisect_right(self._data_ends, address - slack)
        yield from self._data[first : bisect_right(self._data_starts, address + slack)]
