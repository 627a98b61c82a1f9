"""Builds the model of a linked program: its units, their names, and the calls between them."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath

from pgo_tool.elf.file import STT_FUNC, Elf, Symbol
from pgo_tool.elf.objects import Objects
from pgo_tool.isa import is_built_for
from pgo_tool.isa.base import InstructionSet
from pgo_tool.model import Function, Image, Unit, UnitKey
from pgo_tool.program.calls import connect, tie_short_jumps, veneer_targets
from pgo_tool.program.code_map import CodeMap
from pgo_tool.support.errors import UsageError
from pgo_tool.toolchain.linkmap import LinkMap
from pgo_tool.toolchain.lto import KEPT_SUFFIX


def is_lasting(file: str) -> bool:
    """Whether every link knows an object by this name."""
    return Path(file).is_file() and not file.endswith(KEPT_SUFFIX)


class Origins:
    """Names the input sections of an image's map, and their sources."""

    def __init__(self, elf: Elf) -> None:
        files = map(PurePosixPath, dict.fromkeys(symbol.file for symbol in elf.symbols))
        suffixes = {file.stem: file.suffix for file in files}
        self.source = cache(lambda file, member: _source_of(file, member, suffixes))
        self._lasts = cache(is_lasting)

    def key(self, section: str, file: str, member: str) -> UnitKey:
        lasts = self._lasts(file) and not section.startswith(".pgo.")
        return UnitKey(section, file, member) if lasts else UnitKey(section)


def check_machine(elf: Elf, isa: InstructionSet) -> None:
    if not is_built_for(elf, isa.cpu):
        raise UsageError(
            f"{elf.path}: this is not {isa.name} code, which '{isa.cpu}' runs. "
            "Correct [target] cpu."
        )


def read_image(elf: Elf, isa: InstructionSet, link_map: LinkMap | None = None) -> Image:
    """The units of an image. Without a map, each function stands for a section of its own."""
    check_machine(elf, isa)
    veneers = veneer_targets(elf, isa)
    functions, origins = _functions(elf, isa), Origins(elf)
    pieces = (
        _input_sections(elf, link_map, origins)
        if link_map
        else _function_sections(elf, isa, functions)
    )
    veneer_starts = {span.start for span in veneers}
    found = [piece for piece in pieces if piece.address not in veneer_starts]
    for span in veneers:
        output = next(s.name for s in elf.loaded if s.span.holds(span.start))
        found.append(
            Unit(UnitKey("veneer"), span.start, span.size, isa.alignment, output, is_veneer=True)
        )

    flags = CodeMap(elf, isa)
    units = list(
        _name_code(origins, sorted(found, key=lambda unit: unit.address), functions, flags)
    )
    connect(elf, isa, units, flags, {span.start: target for span, target in veneers.items()})
    if isa.short_relocations:
        units = list(tie_short_jumps(units, isa.short_relocations))
    flash_bytes = sum(section.size for section in elf.loaded)
    return Image(tuple(units), isa.veneers(link_map.linker if link_map else "ld"), flash_bytes)


def _functions(elf: Elf, isa: InstructionSet) -> list[Symbol]:
    """The function symbols by address. The best name comes first: global, sized and plain."""
    functions = [
        symbol._replace(value=isa.code_address(symbol.value))
        for symbol in elf.functions
        if symbol.section < len(elf.sections)
        and not symbol.name.startswith("$")  # TI's compiler types its labels as functions.
    ]
    return sorted(functions, key=lambda s: (s.value, s.is_local, -s.size, len(s.name), s.name))


def _input_sections(elf: Elf, link_map: LinkMap, origins: Origins) -> Iterator[Unit]:
    objects = Objects()
    code_outputs = {elf.sections[s.section].name for s in elf.symbols if _is_code(elf, s)}
    for name, file, member, output, address, size, align in link_map.sections:
        if size and output in code_outputs:
            # Where the object is gone, assume the most that a compiler asks for.
            align = align or objects.alignment(file, member, name) or alignment_of(address, 8)
            yield Unit(origins.key(name, file, member), address, size, align, output)


def _is_code(elf: Elf, symbol: Symbol) -> bool:
    return symbol.section < len(elf.sections) and (
        symbol.kind == STT_FUNC or elf.sections[symbol.section].executable
    )


def _function_sections(elf: Elf, isa: InstructionSet, functions: list[Symbol]) -> Iterator[Unit]:
    starts = [function.value for function in functions]
    covered = 0
    for function in functions:
        section, start = elf.sections[function.section], function.value
        if start >= covered and section.span.holds(start):
            following = [
                *starts[(after := bisect_right(starts, start)) : after + 1],
                section.span.end,
            ]
            covered = start + function.size if function.size else min(following)
            key = UnitKey(f".text.{function.name.removeprefix(isa.symbol_prefix)}")
            align = alignment_of(start, isa.function_alignment)
            yield Unit(key, start, covered - start, align, section.name)


def alignment_of(address: int, most: int) -> int:
    """The largest power of two that divides an address, up to `most`."""
    return (address | most) & -(address | most)


def _name_code(
    origins: Origins, pieces: list[Unit], functions: list[Symbol], flags: CodeMap
) -> Iterator[Unit]:
    """Keeps the pieces that hold code, and gives each its functions and source."""
    starts = [function.value for function in functions]
    seen: Counter[UnitKey] = Counter()
    covered = 0
    for piece in pieces:
        is_code = flags.of_unit(piece)
        if is_code is None or piece.address < covered:  # Overlays share addresses.
            continue
        inside = functions[bisect_left(starts, piece.address) : bisect_left(starts, piece.end)]
        if not inside and not (
            is_code.any() and (".text" in piece.key.section or flags.starts_code(piece))
        ):
            continue
        covered = piece.end
        local_file = next((function.file for function in inside if function.file), "")
        yield replace(
            piece,
            key=piece.key._replace(twin=seen[piece.key]),
            functions=tuple(Function(f.name, f.value - piece.address, f.size) for f in inside),
            source=origins.source(piece.key.file, piece.key.member) or local_file,
        )
        seen[piece.key] += 1


def _source_of(file: str, member: str, suffixes: dict[str, str]) -> str:
    """The path of the source, as far as the object's path shows it."""
    file = file.replace("\\", "/")
    if member:
        return f"{PurePosixPath(file).name}/{member}"
    if not file:
        return ""
    path = PurePosixPath(re.sub(r"CMakeFiles/[^/]+\.dir/", "", file))
    if PureWindowsPath(file).root:
        path = PurePosixPath(*path.parts[-2:])
    stem = path.with_suffix("")
    return f"{stem}{'' if stem.suffix else suffixes.get(stem.name, path.suffix)}"
