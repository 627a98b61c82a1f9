"""Divides a program's memory into the objects that its loads and stores are counted by."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from pgo_tool.elf.file import OUR_PREFIX, RUN_SUFFIX, STT_OBJECT, Elf, Section, Symbol
from pgo_tool.model import DataObject, Function, Image, ObjectKind, Span, UnitKey
from pgo_tool.program.image import Origins
from pgo_tool.toolchain.linkmap import LinkMap
from pgo_tool.toolchain.lto import GCC_PARTITION

_RESERVE = re.compile("heap|stack", re.IGNORECASE)
_STACK_STEP, _DEEPEST_STACK = 256, 1 << 20
_UNKNOWN_RAM = 16 << 20


def data_objects(
    elf: Elf, image: Image, link_map: LinkMap | None, memories: Iterable[Span], stack: int | None
) -> tuple[DataObject, ...]:
    """Lists the objects. Where two overlap, the bytes belong to the later one.

    First is the RAM that no section takes, which counts as heap. Then come whole output sections,
    for the bytes that nothing names, and then their parts. The stack is last.
    """
    sections = [s for s in elf.sections if s.allocated and not _is_reserve(s)]
    symbols = sorted((s for s in elf.symbols if s.kind == STT_OBJECT and s.size), key=_address)
    found = sorted(_heaps(sections, memories, stack), key=lambda heap: -heap.size)
    found += _whole_sections(sections)
    code = {unit.address for unit in image.units}
    parts = _input_sections(elf, link_map, symbols) if link_map else _symbols(elf, symbols)
    found += (part for part in parts if part.address not in code)
    for unit in image.units:
        found.append(
            DataObject(unit.key, "code", unit.address, unit.size, unit.functions, unit.source)
        )
    if stack:
        found.append(DataObject(UnitKey("stack"), "stack", stack, 0))
    return tuple(_numbered(found))


def edges_of(objects: Sequence[DataObject]) -> tuple[int, ...]:
    """The ends of all objects, and small steps down the stack, whose depth only a run shows."""
    edges = {edge for each in objects for edge in (each.address, each.address + each.size)}
    for top in (each.address for each in objects if each.kind == "stack"):
        edges.update(range(top, max(top - _DEEPEST_STACK, 0), -_STACK_STEP))
    return tuple(sorted(edges))


def _address(symbol: Symbol) -> int:
    return symbol.value


def _is_reserve(section: Section) -> bool:
    return not section.loaded and bool(_RESERVE.search(section.name))


def _kind(section: Section) -> ObjectKind:
    return "variables" if section.writable else "constants"


def _heaps(
    sections: Sequence[Section], memories: Iterable[Span], stack: int | None
) -> Iterator[DataObject]:
    """The gaps between the sections, in each memory that the image is not flashed to."""
    flashed = [s.load for s in sections if s.loaded]
    data = [s.span for s in sections if s.writable]
    data += [Span(stack - 1, stack)] if stack else []
    rams = [
        memory
        for memory in memories
        if any(memory.holds(span.start) for span in data) or not any(map(memory.holds, flashed))
    ]
    for start, end in data:  # A bare ELF file does not show where its RAM ends.
        if not any(ram.holds(start) for ram in rams):
            rams.append(Span(start - start % _UNKNOWN_RAM, end + _UNKNOWN_RAM))
    taken = [span for s in sections for span in (s.span, s.load_span)[: 1 + s.loaded]]
    edges = {edge for span in (*rams, *taken) for edge in span} | ({stack} if stack else set())
    for start, end in pairwise(sorted(edges)):
        if any(ram.holds(start) for ram in rams) and not any(s.holds(start) for s in taken):
            yield DataObject(UnitKey("heap"), "heap", start, end - start)


def _whole_sections(sections: Sequence[Section]) -> Iterator[DataObject]:
    for section in sections:
        yield DataObject(UnitKey(section.name), _kind(section), section.address, section.size)
        if section.loaded and section.load != section.address:
            key = UnitKey(f"load image of {section.name}")
            yield DataObject(key, "constants", section.load, section.size)


def _input_sections(elf: Elf, link_map: LinkMap, symbols: Sequence[Symbol]) -> Iterator[DataObject]:
    origins = Origins(elf)
    outputs = {s.name: s for s in elf.sections if s.allocated and not _is_reserve(s)}
    namesakes = Counter(section.name for section in link_map.sections if section.size)
    for name, file, member, output, address, size, _ in link_map.sections:
        section = outputs.get(output)
        if size and section and section.span.holds(address):
            first, last = (
                bisect_left(symbols, at, key=_address) for at in (address, address + size)
            )
            inside = sorted(symbols[first:last], key=lambda symbol: (-symbol.size, symbol.name))
            names = tuple(Function(s.name, s.value - address, s.size) for s in inside)
            key = origins.key(name, file, member)
            source = origins.source(key.file, key.member)
            if not key.file and namesakes[name] > 1 and (part := re.search(GCC_PARTITION, file)):
                key = key._replace(member=part[0])
            yield DataObject(key, _kind(section), address, size, names, source)


def _symbols(elf: Elf, symbols: Sequence[Symbol]) -> Iterator[DataObject]:
    for name, address, size, _, _, index, file in symbols:
        section = elf.sections[index] if index < len(elf.sections) else None
        if section and section.name.startswith(OUR_PREFIX):  # Moved data has two sections.
            section = elf.section(section.name.removesuffix(RUN_SUFFIX))
        if section and section.allocated:
            key = UnitKey(f"{section.name}.{name}")
            yield DataObject(key, _kind(section), address, size, (Function(name, 0, size),), file)


def _numbered(objects: Iterable[DataObject]) -> Iterator[DataObject]:
    """Tells objects of one key apart. Code is numbered already."""
    seen: Counter[UnitKey] = Counter()
    for each in objects:
        if each.kind == "code":
            yield each
        else:
            yield each._replace(key=each.key._replace(twin=seen[each.key]))
            seen[each.key] += 1
