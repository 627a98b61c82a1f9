"""Reads the map files of GNU ld and lld."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pgo_tool.model import Span
from pgo_tool.support.encoding import from_tool
from pgo_tool.support.errors import UsageError
from pgo_tool.support.limits import read_at_most

MAX_MAP_BYTES = 1 << 30

_HEX = "[0-9a-f]{1,16}"
_GNU_REGION = re.compile(rf"^(\S+)\s+0x({_HEX}) +0x({_HEX})", re.MULTILINE)
# A long name pushes the numbers to the next line.
_GNU_ENTRY = re.compile(
    rf"^(?:(?P<output>\S+)(?=\s+0x)| (?P<name>[^\s*]\S*)\s+0x({_HEX}) +0x({_HEX}) (\S.*))",
    re.MULTILINE,
)
_LLD_ENTRY = re.compile(
    rf"^ *({_HEX}) +{_HEX} +({_HEX}) +(\d{{1,10}}) (?:(\S+)$| {{8}}(\S.*):\((.*)\)$)", re.MULTILINE
)
_ASSIGNMENT = re.compile(
    r'^ *(?:0x[0-9a-f]+ +|(?:[0-9a-f]+ +){4})(?:\w+ \( ?)?"?([\w.$]+)"? [-+*/&|]?= ', re.MULTILINE
)
_DATA_COMMAND = re.compile(" (?:BYTE|SHORT|LONG|S?QUAD)")
_GNU_DATA = re.compile(
    rf"^(?:(\S+)(?=\s+0x)| +0x({_HEX}) +0x(\d){_DATA_COMMAND.pattern} 0x({_HEX}) ?(.*))",
    re.MULTILINE,
)
_LLD_DATA = re.compile(
    rf"^(?= *{_HEX} +{_HEX} +{_HEX} +\d+ (\S+)$|) *({_HEX}) +{_HEX} +({_HEX}) +\d+"
    rf"(?: \S+$| +{_DATA_COMMAND.pattern} ?\(() ?(.*?) ?\)$)",
    re.MULTILINE,
)
_MEMBER = re.compile(r"(.+)\(([^()]+)\)")


class InputSection(NamedTuple):
    """An input section, with the place that the linker gave it."""

    name: str
    file: str
    member: str
    output: str
    address: int
    size: int
    align: int | None
    """The alignment, or None with GNU ld, whose map does not give it."""


class ScriptData(NamedTuple):
    """Bytes that the linker script itself puts in a section, as with LONG()."""

    output: str
    address: int
    size: int
    value: int | None
    """The value, or None with lld, whose map does not give it."""
    expression: str
    """It is empty where GNU ld has found it to be a constant."""


@dataclass(frozen=True)
class LinkMap:
    """The contents of a linker's map file."""

    linker: str
    """The linker that wrote it, which is "ld" or "lld"."""
    sections: tuple[InputSection, ...]
    regions: dict[str, Span]
    """The MEMORY regions. It is empty with lld, whose map does not list them."""
    text: str = field(default="", repr=False, compare=False)
    """The part of the map that lists the output sections."""

    @cached_property
    def assigned(self) -> frozenset[str]:
        """The names of the symbols that the script sets."""
        return frozenset(_ASSIGNMENT.findall(self.text)) - {"."}

    @cached_property
    def data(self) -> tuple[ScriptData, ...]:
        """The script's data statements, in order."""
        return tuple(self._data()) if _DATA_COMMAND.search(self.text) else ()

    def _data(self) -> Iterator[ScriptData]:
        output, pattern = "", _GNU_DATA if self.linker == "ld" else _LLD_DATA
        for heading, address, size, value, expression in pattern.findall(self.text):
            if heading:
                output = heading
            else:
                number = int(value, 16) if value else None
                yield ScriptData(output, int(address, 16), int(size), number, expression)


def read_map(path: Path) -> LinkMap:
    data = read_at_most(path, MAX_MAP_BYTES, "a link map", "Link without --cref.")
    return parse_map(from_tool(data), path)


def parse_map(text: str, path: Path) -> LinkMap:
    text = text.replace("\r\n", "\n")
    head, found, body = text.partition("\nLinker script and memory map\n")
    if found:
        return _parse_gnu(head.rpartition("Memory Configuration\n")[2], body)
    if text.split(maxsplit=2)[:2] == ["VMA", "LMA"]:
        return _parse_lld(text)
    raise UsageError(f"{path}: this link map is not GNU ld's or lld's. Link with one of them.")


def _parse_gnu(memories: str, body: str) -> LinkMap:
    regions = {
        name: Span(int(origin, 16), int(origin, 16) + int(length, 16))
        for name, origin, length in _GNU_REGION.findall(memories)
        if name != "*default*"
    }
    sections, output = [], ""
    for heading, name, address, size, origin in _GNU_ENTRY.findall(body):
        if heading:
            output = heading
        else:
            file, member = _file_and_member(origin)
            where = int(address, 16), int(size, 16)
            sections.append(InputSection(name, file, member, output, *where, None))
    return LinkMap("ld", tuple(sections), regions, body)


def _parse_lld(text: str) -> LinkMap:
    sections, output = [], ""
    for address, size, align, heading, origin, name in _LLD_ENTRY.findall(text):
        if heading:
            output = heading
        else:
            file, member = _file_and_member(origin)
            where = int(address, 16), int(size, 16), int(align)
            sections.append(InputSection(name, file, member, output, *where))
    return LinkMap("lld", tuple(sections), {}, text)


def _file_and_member(origin: str) -> tuple[str, str]:
    match = _MEMBER.fullmatch(origin)
    return (match[1], match[2]) if match else (origin, "")
