"""Checks the linked image against the plan and the baseline, without running it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from pgo_tool.elf.file import STT_NOTYPE, Elf, Symbol
from pgo_tool.elf.unwind import CANNOT_UNWIND, points_to_table, unwound_functions
from pgo_tool.project.program import Project
from pgo_tool.relink.link import Linked, LinkFailed
from pgo_tool.relink.script import REST_SECTION, area_section, fast_section
from pgo_tool.verify.shape import departures

_LOAD_SYMBOL = re.compile(r"sidata|load|lma|etext|rom|source|textdata|init_?data|data_?init", re.I)


def read_back(project: Project, linked: Linked) -> None:
    """Raises LinkFailed if the image is not as planned, or not in the plain link's shape."""
    for check in (
        _misplaced_units,
        _misplaced_data,
        _shifted_variables,
        _moved_start,
        _changed_shift,
        _bad_load_spans,
        _stale_load_symbols,
        _changed_unwinding,
        departures,
    ):
        for problem in check(project, linked):
            raise LinkFailed(problem)


def _misplaced_units(project: Project, linked: Linked) -> Iterator[str]:
    code = project.code_section.output.name
    wanted = {slot.unit: code for slot in linked.plan.ordered}
    wanted |= {key: fast_section(name) for name, keys in linked.plan.fast.items() for key in keys}
    remedy = "Keep it in place with exclude under [layout]."
    for unit in project.image.units:
        if unit.is_veneer or not unit.functions or (not unit.key.file and unit.fixed):
            continue
        if unit.key not in linked.image.index:
            yield f"{unit.name} is missing from the new image. {remedy}"
            continue
        found = linked.image.units[linked.image.index[unit.key]].output
        expected = wanted.get(unit.key, unit.output)
        if found != expected and (expected, found) != (code, REST_SECTION):
            yield f"{unit.name} is in {found}, not in {expected} as planned. {remedy}"
    for name, span in linked.fast.items():
        room = project.machine.fast[name]
        if span.start < room.start or span.end > room.end:
            yield f"code at 0x{span.start:08x} is outside its room in {name}. Lower the budget."


def _misplaced_data(project: Project, linked: Linked) -> Iterator[str]:
    """Each area holds what was planned, at the planned addresses, and nothing else."""
    areas, sections = linked.plan.data.areas, linked.link_map.sections
    objects = {each.key: each for each in project.objects} if areas else {}
    for area in areas:
        name, room = area_section(area), project.machine.rooms[area.memory]
        section = linked.elf.section(name)
        if section is None or (section.span, section.loaded) != (area.span, area.is_loaded):
            yield f"{name} is not at 0x{area.span.start:08x}, with the size that was planned"
        if area.span.start < room.start or area.span.end > room.end:
            yield f"data at 0x{area.span.start:08x} is outside its room in {area.memory}"
        found = {s.address: s for s in sections if s.size and s.output == name}
        for key, address in area.members:
            each, listed = objects[key], found.pop(address, None)
            is_same = listed and (listed.name, listed.size) == (key.section, each.size)
            if not is_same or (listed and key.file and listed[1:3] != key[1:3]):
                yield f"{each.name} is not in {name} as planned"
        for extra in found.values():
            yield f"{extra.name} is in {name}, where it was not planned"


def _shifted_variables(project: Project, linked: Linked) -> Iterator[str]:
    """Each symbol among the anchored variables that stay is where it was in its section."""
    moved = {key for area in linked.plan.data.areas for key, _ in area.members}
    anchored = project.data_limits.anchored.keys() - moved if moved else set()
    starts = {each.address for each in project.objects if each.key in anchored}

    def places(elf: Elf, symbols: Iterable[Symbol]) -> set[tuple[str, int]]:
        inside = (s for s in symbols if s.section < len(elf.sections) and s.name[:1] not in "$.")
        return {(s.name, s.value - elf.sections[s.section].address) for s in inside}

    if starts:
        own = (s for s in project.elf.symbols if s.value in starts)
        for name, _ in sorted(places(project.elf, own) - places(linked.elf, linked.elf.symbols)):
            yield f"{name} would shift among variables whose cache lines the firmware maintains"


def _moved_start(project: Project, linked: Linked) -> Iterator[str]:
    before, after = project.boot.vectors, linked.boot.vectors
    what = "vector table"
    if before is None and any(project.boot.reset == s.address for s in project.elf.loaded):
        before, after, what = project.boot.reset, linked.boot.reset, "first instruction"
    if before != after:
        yield (
            f"{project.code_section.output.start.where}: the {what} moved from "
            f"0x{before:08x} to 0x{after:08x}. Give it its own rule ahead of the code."
        )


def _changed_shift(project: Project, linked: Linked) -> Iterator[str]:
    """Code that is mirrored, or that start-up copies in one piece, has one distance to its load.
    Other code must be loaded where it runs."""
    code = project.code_section.output
    parts = [s for s in linked.elf.loaded if s.name in (code.name, REST_SECTION)]
    shifts, whole = {part.address - part.load for part in parts}, project.elf.section(code.name)
    if whole and (shifts != {0} if whole.load == whole.address else len(shifts) > 1):
        yield (
            f"{code.start.where}: the parts of {code.name} are not loaded as they are laid out. "
            "Give the section an ALIGN() as large as that of any code in it."
        )


def _bad_load_spans(project: Project, linked: Linked) -> Iterator[str]:
    elf, where = linked.elf, project.code_section.output.start.where
    regions = (project.regions or {}).values()
    remedy = "Let the linker work out load addresses, with AT>REGION and LOADADDR()."
    for first, second in pairwise(elf.loaded):
        if first.load_span.end > second.load:
            yield f"{where}: {first.name} and {second.name} are loaded over each other. {remedy}"
    # A load address from AT() escapes the linker's own check of its region.
    for section in elf.loaded:
        ends = [region.end for region in regions if region.holds(section.load)]
        before = project.elf.section(section.name)
        was_inside = before and any(region.holds(before.load) for region in regions)
        if section.load_span.end > max(ends, default=0 if was_inside else 1 << 32):
            yield f"{where}: {section.name} no longer fits its load region. Lower the budget."
    for section in elf.loaded:  # Flashing tools go by segments.
        for segment in elf.segments:
            start = max(section.load, segment.load)
            overlaps = start < min(section.load_span.end, segment.load + segment.file_size)
            if overlaps and segment.offset - segment.load != section.offset - section.load:
                yield f"{where}: two segments load {section.name}. Take PHDRS out of the script."


def _stale_load_symbols(project: Project, linked: Linked) -> Iterator[str]:
    """Some scripts work out by hand the address that start-up code copies data from."""
    after = linked.elf
    for old in project.elf.loaded:
        new = after.section(old.name)
        if old.load == old.address or new is None:
            continue
        names = [
            s.name
            for s in project.elf.symbols
            if s.value == old.load and s.kind == STT_NOTYPE and not s.name.startswith("$")
        ]
        stale = [name for name in names if after.addresses.get(name, new.load) != new.load]
        for name in stale:
            if stale == names or (_LOAD_SYMBOL.search(name) and _is_used(after, name)):
                yield (
                    f"{project.code_section.script.files[0].path}: {name} was the load address of "
                    f"{old.name}, and no longer is. Write {name} = LOADADDR({old.name});"
                )


def _changed_unwinding(project: Project, linked: Linked) -> Iterator[str]:
    """The workloads may throw nothing, so each entry is looked up as the unwinder would."""
    entries = unwound_functions(linked.elf)
    starts = list(entries)
    for address, word in unwound_functions(project.elf).items() if entries else ():
        index = project.image.unit_at(address)
        if index is None or word == CANNOT_UNWIND:
            continue
        unit = project.image.units[index]
        if unit.key in linked.image.index:
            moved = (
                linked.image.units[linked.image.index[unit.key]].address + address - unit.address
            )
            found = entries[starts[bisect_right(starts, moved) - 1]]
            if found != word and not (points_to_table(found) and points_to_table(word)):
                yield (
                    f"{unit.name} has lost its entry in .ARM.exidx. "
                    "Keep it in place with exclude under [layout]."
                )


def _is_used(elf: Elf, symbol: str) -> bool:
    return any((elf.words(section) == elf.addresses[symbol]).any() for section in elf.loaded)
