"""Reads 32-bit little-endian ELF files: executables and objects.

The tables are read as arrays, since pyelftools needs a second for a large symbol table.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgo_tool.model import Ints, Span
from pgo_tool.support.encoding import from_tool
from pgo_tool.support.errors import UsageError
from pgo_tool.support.limits import read_at_most

MAX_ELF_BYTES = 2 << 30
ENTRY_OFFSET = 24
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE = range(5)
SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL = 2, 4, 8, 9
SHF_WRITE, SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4
PT_LOAD = 1
OUR_PREFIX = ".pgo."
RUN_SUFFIX = ".run"
"""Ends the name of the empty section that reserves the addresses of a folded image's fast code."""

_MAGIC = b"\x7fELF\x01\x01"
_HEADER = struct.Struct("<16xHH4xIIII2xHHHHH")
_SHN_XINDEX = 0xFFFF
_SYMBOL = struct.Struct("<IIIBxH")


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    align: int
    load: int
    """Where its bytes are flashed."""
    entry_size: int = 0

    @property
    def allocated(self) -> bool:
        return bool(self.flags & SHF_ALLOC) and self.size > 0

    @property
    def loaded(self) -> bool:
        return self.allocated and self.kind != SHT_NOBITS

    @property
    def writable(self) -> bool:
        return bool(self.flags & SHF_WRITE)

    @property
    def executable(self) -> bool:
        return bool(self.flags & _SHF_EXECINSTR)

    @property
    def span(self) -> Span:
        return Span(self.address, self.address + self.size)

    @property
    def load_span(self) -> Span:
        return Span(self.load, self.load + self.size)


class Segment(NamedTuple):
    offset: int
    address: int
    load: int
    file_size: int


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    kind: int
    is_local: bool
    section: int
    file: str
    """The source file's name, for a local symbol."""


class Relocations(NamedTuple):
    target: int
    """The index of the section that they apply to."""
    rows: Ints
    """The place, the symbol and type, and the addend if the table has that."""
    symbols: Ints
    """The four words of each entry of the symbol table."""


@dataclass(frozen=True)
class Elf:
    path: Path
    data: bytes
    machine: int
    flags: int
    entry: int
    sections: tuple[Section, ...]
    segments: tuple[Segment, ...]

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        table = next((s for s in self.sections if s.kind == SHT_SYMTAB), None)
        if table is None or table.link >= len(self.sections):
            return ()
        names = self.contents(self.sections[table.link])
        entries = self.contents(table)[: table.size - table.size % _SYMBOL.size]
        symbols, file = [], ""
        for name_offset, value, size, info, section in _SYMBOL.iter_unpack(entries):
            name, is_local = _string(names, name_offset), info < 16
            if info & 15 == STT_FILE:
                file = name
            elif name and section:
                symbols.append(
                    Symbol(name, value, size, info & 15, is_local, section, file * is_local)
                )
        return tuple(symbols)

    @cached_property
    def functions(self) -> tuple[Symbol, ...]:
        return tuple(symbol for symbol in self.symbols if symbol.kind == STT_FUNC)

    @cached_property
    def addresses(self) -> dict[str, int]:
        """The value of each symbol. A global one hides local ones of its name."""
        return {symbol.name: symbol.value for symbol in self.symbols}

    @cached_property
    def loaded(self) -> tuple[Section, ...]:
        """The sections that are flashed, in the order in which they are."""
        return tuple(sorted((s for s in self.sections if s.loaded), key=lambda s: s.load))

    def patched(self, data: bytes) -> "Elf":
        """The file `data`, which differs only in its entry and in what its sections hold."""
        elf = parse_elf(data, self.path)
        vars(elf)["symbols"] = self.symbols  # They take longest to read.
        return elf

    def with_bytes(self, patches: Mapping[int, bytes]) -> "Elf":
        """The file with other bytes at some addresses."""
        data = bytearray(self.data)
        for address, patch in patches.items():
            offset = self.file_offset(address)
            assert offset is not None
            data[offset : offset + len(patch)] = patch
        return self.patched(bytes(data))

    def with_moved_marks(self, name: str, moves: Mapping[int, int]) -> "Elf":
        """The file with the symbols of that name at other addresses."""
        table = next(section for section in self.sections if section.kind == SHT_SYMTAB)
        names, data = self.contents(self.sections[table.link]), bytearray(self.data)
        entries = np.frombuffer(data, "<u4", table.size // 4, table.offset).reshape(-1, 4)
        for row in np.flatnonzero(np.isin(entries[:, 1], list(moves))).tolist():
            name_offset, address = entries[row, :2].tolist()
            if _string(names, name_offset) == name:
                entries[row, 1] = moves[address]
        return parse_elf(bytes(data), self.path)

    def section(self, name: str) -> Section | None:
        """The section of that name, or the largest if the script opens several."""
        named = (s for s in self.sections if s.name == name and s.allocated)
        return max(named, key=lambda section: section.size, default=None)

    def mirrored(self, *starts: int | None) -> list[Section]:
        """The sections that appear where they run without any copy by the firmware.

        No firmware runs before its `starts`. If one is not where it is loaded, the chip shows
        that memory at both addresses.
        """
        shifts = {s.address - s.load for s in self.loaded for a in starts if a and s.span.holds(a)}
        return [s for s in self.loaded if s.address - s.load in shifts - {0}]

    def contents(self, section: Section) -> bytes:
        return self.data[section.offset : section.offset + section.size]

    def words(self, section: Section) -> "np.ndarray[tuple[int], np.dtype[np.uint32]]":
        """The aligned words of a section, the first at `align_up(section.address, 4)`."""
        skip = min(-section.address % 4, section.size)
        return np.frombuffer(self.data, "<u4", (section.size - skip) // 4, section.offset + skip)

    def relocations(self) -> Iterator[Relocations]:
        """The relocations of the loaded sections."""

        @cache
        def rows(table: Section, width: int) -> Ints:
            return np.frombuffer(self.contents(table), "<u4").reshape(-1, width).astype(np.int64)

        for table in self.sections:
            if table.kind in (SHT_REL, SHT_RELA) and self.sections[table.info].loaded:
                width = 3 if table.kind == SHT_RELA else 2
                yield Relocations(
                    table.info, rows(table, width), rows(self.sections[table.link], 4)
                )

    def file_offset(self, address: int) -> int | None:
        """Where the byte that runs at `address` is in the file."""
        starts, sections = self._by_address
        section = sections[bisect_right(starts, address) - 1]
        return section.offset + address - section.address if section else None

    @cached_property
    def _by_address(self) -> tuple[list[int], list[Section | None]]:
        """Runs of addresses, each with its section. Of overlays, the first that is loaded."""
        starts = sorted({0, *(edge for section in self.loaded for edge in section.span)})
        sections: list[Section | None] = [None] * len(starts)
        for section in reversed(self.loaded):
            first, last = (bisect_left(starts, edge) for edge in section.span)
            sections[first:last] = [section] * (last - first)
        return starts, sections

    def read(self, address: int, size: int) -> bytes:
        offset = self.file_offset(address)
        return b"" if offset is None else self.data[offset : offset + size]

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little")


def read_elf(path: Path) -> Elf:
    try:
        return parse_elf(read_binary(path), path)
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None


def read_binary(path: Path) -> bytes:
    return read_at_most(path, MAX_ELF_BYTES, "an ELF file", "Strip its debug data.")


def is_elf(data: bytes) -> bool:
    return data.startswith(_MAGIC)


def parse_elf(data: bytes, path: Path) -> Elf:
    if not is_elf(data):
        raise UsageError(
            f"{path}: not a 32-bit little-endian ELF file. Give the linker's output for the target."
        )
    try:
        _, machine, entry, phoff, shoff, flags, *counts = _HEADER.unpack_from(data)
        _, segment_count, _, section_count, names_index = counts
        segments = tuple(
            Segment(*row[1:5])
            for row in _rows(data, phoff, segment_count, 8)
            if row[0] == PT_LOAD and row[4]
        )
        # Counts that do not fit the header are in the first section's entry.
        first = _rows(data, shoff, 1, 10)[0]
        rows = _rows(data, shoff, section_count or first[5], 10)
        names_row = rows[first[6] if names_index == _SHN_XINDEX else names_index]
        names = data[names_row[4] : names_row[4] + names_row[5]]
        sections = tuple(_section(row, names, segments) for row in rows)
        if any(s.kind != SHT_NOBITS and s.offset + s.size > len(data) for s in sections[1:]):
            raise ValueError
    except (struct.error, ValueError, IndexError):
        raise UsageError(f"{path}: the ELF file is cut short or damaged. Build it again.") from None
    return Elf(path, data, machine, flags, entry, _unfolded(data, sections), segments)


def _unfolded(data: bytes, sections: tuple[Section, ...]) -> tuple[Section, ...]:
    """Gives the fast code of a published image a load address again.

    In the file it is not allocated, and its bytes are flashed as part of the code section.
    """

    def unfolded(section: Section) -> Section:
        if section.name.startswith(OUR_PREFIX) and section.name.endswith(RUN_SUFFIX):
            return section._replace(flags=0)
        if not section.name.startswith(OUR_PREFIX) or section.flags & SHF_ALLOC:
            return section
        contents = data[section.offset : section.offset + section.size]
        for code in (s for s in sections if s.loaded and s.executable):
            if (offset := data.find(contents, code.offset, code.offset + code.size)) >= 0:
                load = code.load + offset - code.offset
                return section._replace(flags=section.flags | SHF_ALLOC, offset=offset, load=load)
        return section

    return tuple(map(unfolded, sections))


def _rows(data: bytes, offset: int, count: int, width: int) -> list[list[int]]:
    rows: list[list[int]] = (
        np.frombuffer(data, "<u4", count * width, offset).reshape(count, width).tolist()
    )
    return rows


def _section(row: list[int], names: bytes, segments: tuple[Segment, ...]) -> Section:
    name, kind, flags, address, offset, size, link, info, align, entry_size = row
    load = address
    for segment in segments:
        inside = offset - segment.offset
        if 0 <= inside < segment.file_size and kind != SHT_NOBITS:
            load = segment.load + inside
    return Section(
        _string(names, name),
        kind,
        flags,
        address,
        offset,
        size,
        link,
        info,
        align,
        load,
        entry_size,
    )


def _string(table: bytes, offset: int) -> str:
    return from_tool(table[offset : table.find(b"\0", offset)])
