"""Writes the patched copy of a linker script.

The output section of ordinary code is cut in two before its run of catch-all rules, so that our
rules match first and the veneers of the ordered code stay beside it. Flash then holds:

    the project's section   its own head, the ordered code, the anchor and the veneers
    .pgo.<MEMORY>           the load image of each fast memory's code
    .pgo.<MEMORY>.rodata    that of its constants, and in .pgo.<MEMORY>.data of its variables
    .pgo.boot               the boot copy, only if the code runs elsewhere than it is loaded
    .pgo.rest               otherwise the boot copy; early code; the script's remaining rules

So every symbol and load address that the script works out after its code comes after all of it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from pgo_tool.elf.file import Elf, Section
from pgo_tool.isa.base import Copy
from pgo_tool.model import Area, Plan, Span, UnitKey, align_up
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.project.held import line_bytes
from pgo_tool.project.movable_data import KeptEnd, ends_to_keep
from pgo_tool.project.program import Project
from pgo_tool.relink.boot import copy_symbols, data_copies
from pgo_tool.relink.commands import (
    AddedSection,
    Assign,
    Cut,
    Inputs,
    Statement,
    Trailer,
    cut_text,
    section_text,
    statement_text,
    trailer_text,
)
from pgo_tool.toolchain.code_section import RELEASED
from pgo_tool.toolchain.scanner import Extent, ScriptFile

REST_SECTION = ".pgo.rest"
BOOT_SECTION = ".pgo.boot"
EMPTY_DATA = ".pgo.empty"
"""An input section without bytes. With it, .data is still loaded when only padding is left."""
_BOOT_COPY = Inputs(f"*({BOOT_SECTION})", keep=True)
_EARLY_CODE = Inputs("*(.pgo.early)", keep=True)
_SMALLEST_LINE = 8
_POOL_ALIGNMENT = 8
_MOST_PADDING = 256
_COPY_ALIGNMENT = 8


def fast_section(memory: str) -> str:
    return ".pgo." + re.sub(r"\W", "_", memory, flags=re.ASCII)


def area_section(area: Area) -> str:
    return f"{fast_section(area.memory)}.{area.kind}"


def plain_code_section(project: Project) -> Section | None:
    """The section that is cut, as the plain link has it. Several may have its name."""
    code = project.code_section
    end = code.end_of_run(project.link_map) or 0
    named = (s for s in project.elf.loaded if s.name == code.output.name)
    return next((s for s in named if s.span.holds(end - 1)), project.elf.section(code.output.name))


def first_half(elf: Elf) -> Section:
    """The part of the code section before the cut, which ends with the ordered code's veneers."""
    return elf.sections[next(s.section for s in reversed(elf.symbols) if s.name == "__pgo_anchor")]


class Edit(NamedTuple):
    extent: Extent
    text: str


def patched_scripts(project: Project, plan: Plan, rooms: Mapping[str, Span]) -> dict[str, bytes]:
    """The new text of each script that changes, by the name that the linker was given."""
    return _edited(project, list(_Patcher(project, plan, rooms).edits()))


def releasing_scripts(project: Project) -> dict[str, bytes]:
    """The scripts with a rule for released code. It comes last, so that no other code shifts."""
    rule = statement_text(Inputs(f"*({RELEASED}*)", keep=True))
    last = project.code_section.run_rules[-1]
    return _edited(project, [Edit(_behind(last.extent), f" {rule}"), *_keep_holes(project)])


def _edited(project: Project, edits: Sequence[Edit]) -> dict[str, bytes]:
    texts = {name: _apply(file, edits) for name, file in project.code_section.script.roots.items()}
    return {name: text.encode("latin-1") for name, text in texts.items() if text is not None}


class _Patcher:
    def __init__(self, project: Project, plan: Plan, rooms: Mapping[str, Span]) -> None:
        self._project, self._plan, self._rooms = project, plan, rooms
        self._code = project.code_section
        self._script, self._output = self._code.script, self._code.output
        self._name = _quoted(self._output.name)
        self._used = [name for name, units in plan.fast.items() if units]
        self._areas = project.data.areas
        self._whole = whole = plain_code_section(project)
        # Only an old GNU ld joins the descriptions of one name into one section.
        is_joined = sum(s.name == self._output.name for s in project.elf.sections) == 1
        self._parts = self._code.parts if is_joined else [self._output]
        # Code that runs at another address than it is loaded at must all keep that distance.
        self._is_shifted = whole is not None and whole.load != whole.address
        self._trailer = self._full_trailer()
        self._flash = self._trailer.load_region or (
            None if self._is_shifted else self._trailer.region
        )

    def _full_trailer(self) -> Trailer:
        """The code section's trailer, with the regions that the linker chose by itself."""
        output, whole = self._output, self._whole
        region, load_region = output.region, output.load_region
        if whole and not region and not output.address:
            spans = self._project.regions or {}
            named = [name for name in self._script.regions if name in spans]
            holders = [name for name in named if spans[name].holds(whole.address)]
            region = next((name for name in holders if self._script.regions[name].attributes), None)
        if self._is_shifted and self._project.link_map.linker == "ld":
            load_region = self._script.inherited_load_region(output)
        return Trailer(region, load_region, [name.text for name in output.segments], output.fill)

    def edits(self) -> Iterator[Edit]:
        yield from self._keep_start()
        yield Edit(_before(self._code.run_rules[0].extent), cut_text(self._cut()))
        yield from self._pad_end()
        yield from _keep_holes(self._project)
        yield from self._mend_second_half()
        yield from self._keep_orphans_behind()
        if (self._used or self._areas) and self._script.regions:
            yield self._add_regions()
        if self._script.segments:
            yield from self._add_segments()
        filled = dict.fromkeys([*self._used, *(area.memory for area in self._areas)])
        yield from (self._displace(name) for name in filled if name in self._project.displaced)
        for number, kept in enumerate(ends_to_keep(self._project)):
            yield from _keep_end(kept, f"__pgo_kept_{number}")
        yield from self._order_data()

    def _cut(self) -> Cut:
        project = self._project
        ending: list[Statement] = [self._inputs(key)._replace(keep=True) for key in project.leading]
        between: list[AddedSection | Assign] = []
        if project.drops_unwind_index and self._used:
            between.append(AddedSection("/DISCARD/", [Inputs("*(.ARM.exidx*)")]))
        last_in_flash = self._name
        for memory in self._used:
            copy = copy_symbols(list(self._rooms).index(memory))
            between += [self._fast(memory, last_in_flash), *_bounds(fast_section(memory), copy)]
            if not project.isa.is_loaded_in_place:
                last_in_flash = fast_section(memory)
        copies = data_copies(project)
        for area in self._areas:
            between.append(self._area(area, last_in_flash))
            between += _bounds(area_section(area), copies[area]) if area in copies else ()
            last_in_flash = area_section(area) if area.is_loaded else last_in_flash
        beside = (u.key for u in project.image.units if u.fixed == Reason(Cause.BESIDE_BOOT_COPY))
        body = [*map(self._inputs, beside), _EARLY_CODE, *map(self._inputs, project.orphans)]
        rest = AddedSection(REST_SECTION, body, subalign=self._output.subalign)
        if self._is_shifted:
            between.append(self._unshifted_boot(last_in_flash))
            rest = self._shifted(rest)
        else:
            rest = self._following(last_in_flash, replace(rest, body=[_BOOT_COPY, *body]))
        trailer = self._trailer
        if not self._is_shifted and trailer.load_region == trailer.region:
            # With AT>, GNU ld would leave the load address behind where the section is aligned.
            trailer = trailer._replace(load_region=None)
        return Cut([*ending, *self._ordered()], trailer, between, rest)

    def _fast(self, memory: str, last_in_flash: str) -> AddedSection:
        start = f"{self._rooms[memory].start:#x}"
        region = _region(memory) if self._script.regions else None
        is_in_place = self._project.isa.is_loaded_in_place
        load_region = None if is_in_place else self._flash
        load = start if is_in_place else _after(last_in_flash, _COPY_ALIGNMENT)
        return AddedSection(
            fast_section(memory),
            [*map(self._inputs, self._plan.fast[memory]), _align(_COPY_ALIGNMENT)],
            address=None if region else start,
            load=None if load_region else load,
            align=_COPY_ALIGNMENT,
            trailer=Trailer(region, load_region, self._segments(_region(memory))),
        )

    def _area(self, area: Area, last_in_flash: str) -> AddedSection:
        body, start = list[Statement](), f"{area.span.start:#x}"
        sizes = {each.key: each.size for each in self._project.objects}
        end = area.span.start
        for key, address in area.members:
            body += [*_skip(address - end), self._inputs(key)]
            end = address + sizes[key]
        region = _area_region(area) if self._script.regions else None
        load_region = self._flash if area.is_loaded else None
        load = _after(last_in_flash, _COPY_ALIGNMENT) if area.is_loaded else start
        segments = self._segments(_area_region(area) if area.is_loaded else "NONE")
        return AddedSection(
            area_section(area),
            [*body, *_skip(area.span.end - end)],
            address=None if region else start,
            load=None if load_region else load,
            align=_COPY_ALIGNMENT,
            trailer=Trailer(region, load_region, segments),
            is_loaded=area.is_loaded,
        )

    def _order_data(self) -> Iterator[Edit]:
        """Each object goes just ahead of its rule, so it stays between the same symbols."""
        for key in self._project.data.ordered:
            rule = self._project.data_sections[key].rule
            assert rule
            yield Edit(_before(rule.extent), f"{statement_text(self._inputs(key))}\n    ")

    def _ordered(self) -> Iterator[Statement]:
        plan, memories = self._plan, self._project.machine.memories
        yield Assign("__pgo_cut", ".")
        if plan.origin is not None:
            yield Assign("__pgo_ordered", f". + {_distance_to(plan.origin)}")
        else:
            if plan.ordered:
                lines = (m.cache.line if m.cache else m.line_buffer for m in memories)
                yield _align(max([_SMALLEST_LINE, *lines]))
            yield Assign("__pgo_ordered", ".")
        for key, offset in plan.ordered:
            yield from _advance(plan.origin, offset)
            yield self._inputs(key)
        yield from (*_advance(plan.origin, plan.veneer_offset), _align(_POOL_ALIGNMENT))
        yield Inputs("*(.pgo.anchor)", keep=True)

    def _pad_end(self) -> Iterator[Edit]:
        """Where constants share a cache with code, the search must know how far they shift."""
        is_shared = any(memory.is_unified for memory in self._project.machine.memories)
        statements = [Assign("__pgo_end", ".")] * is_shared
        if self._plan.end_offset is not None:
            statements.append(_up_to(f"__pgo_ordered + {self._plan.end_offset:#x}"))
        text = "".join(f" {statement_text(each)}" for each in statements)
        yield Edit(_behind(self._code.run_rules[-1].extent), text)

    def _following(self, previous: str, section: AddedSection) -> AddedSection:
        """The section, put after `previous` in flash. In a region the linker does that."""
        if self._flash:
            return section
        start = _after(previous, f"ALIGNOF({section.name})")
        return replace(section, address=start, load=start)

    def _unshifted_boot(self, previous: str) -> AddedSection:
        """The boot copy in a section that runs where it is loaded. Its padding aligns the code
        that follows."""
        assert self._whole
        alignment = max(self._whole.align, _COPY_ALIGNMENT)
        padding = Assign(".", f". + ((0 - {self._shift}) & {alignment - 1})")
        section = AddedSection(
            BOOT_SECTION,
            [_BOOT_COPY, _align(alignment), padding],
            trailer=Trailer(self._flash, self._flash, self._segments("PGO_BOOT")),
        )
        return self._following(previous, section)

    def _shifted(self, section: AddedSection) -> AddedSection:
        """The section, loaded after the boot copy, at the code's distance from where it runs."""
        load = f"LOADADDR({BOOT_SECTION}) + SIZEOF({BOOT_SECTION})"
        address = f"0xffffffff & ({load} + {self._shift})"
        return replace(section, address=address, load=None if self._flash else load)

    @property
    def _shift(self) -> str:
        return f"(ABSOLUTE(ADDR({self._name})) - ABSOLUTE(LOADADDR({self._name})))"

    def _inputs(self, key: UnitKey) -> Inputs:
        if key.section.startswith(".pgo."):
            return Inputs(f"*({key.section})", keep=True)
        pattern = self._project.selectors.rule(key)
        assert pattern, "a unit that no pattern selects is fixed"
        return Inputs(pattern)

    def _segments(self, name: str) -> list[str]:
        return [name] if self._script.segments else []

    def _mend_second_half(self) -> Iterator[Edit]:
        """Whatever the script says of the whole section must hold after the cut too."""
        script, output, name = self._script, self._output, self._name
        is_named = self._parts[0] is self._code.parts[0]  # A name means the first of that name.
        for use in script.size_uses if is_named else ():
            if use.name == output.name:
                whole = f"(ADDR({REST_SECTION}) + SIZEOF({REST_SECTION}) - ADDR({name}))"
                yield Edit(use.extent, whole)
        later = self._parts[self._parts.index(output) + 1 :]
        yield from (Edit(part.start, REST_SECTION) for part in later)
        inserts = (use for use in script.inserted_after if use.text.strip('"') == output.name)
        last = [REST_SECTION, *self._orphans_behind()][-1]
        yield from (Edit(use, last) for use in inserts if is_named)
        assert output.trailer
        trailer = self._trailer
        if script.segments:
            own = script.segment_of(output)
            others = [segment for segment in trailer.segments if segment != own]
            trailer = trailer._replace(segments=["PGO_REST", *others])
        yield Edit(output.trailer, trailer_text(trailer))
        cut = self._code.run_rules[0].extent
        moves = [a for a in output.assignments if a.start.file is cut.file]
        moves = [a for a in moves if a.start.start > cut.start]
        start = f"ADDR({name})" if is_named or not self._whole else f"{self._whole.address:#x}"
        for symbol, value, _ in [*moves, *(a for part in later for a in part.assignments)]:
            if symbol == "." and self._project.link_map.linker == "ld" and script.is_number(value):
                # GNU ld counts a plain number from the start of the section.
                yield Edit(_before(value.extent), f"ABSOLUTE({start}) + (")
                yield Edit(_behind(value.extent), ")")

    def _keep_start(self) -> Iterator[Edit]:
        """The first half may have another alignment than the whole, so it gets an address."""
        whole, first = self._whole, self._parts[0]
        if whole is None or any(part.address for part in self._parts):
            return
        start = f"{whole.address:#x}"
        names = {output.name for output in self._script.sections} - {whole.name}
        for other in self._project.elf.sections:
            is_next = align_up(other.span.end, max(whole.align, 1)) == whole.address
            if other.allocated and is_next and other.name in names:  # A veneer may lengthen it.
                name = _quoted(other.name)
                start = f"ALIGN(ADDR({name}) + SIZEOF({name}), {max(whole.align, 1)})"
        yield Edit(_behind(first.start), f" {start} ")
        if self._is_shifted and not self._flash and not first.load and first.colon:
            yield Edit(first.colon, f"AT(0xffffffff & ({start} + {_load_offset(whole):#x})) ")

    def _orphans_behind(self) -> list[str]:
        """The code that no rule takes, and that GNU ld has put right after the code section."""
        project = self._project
        if project.link_map.linker != "ld" or self._whole is None:
            return []
        named = {output.name for output in self._script.sections}
        later = project.elf.sections[project.elf.sections.index(self._whole) + 1 :]
        orphans = takewhile(lambda s: s.name not in named and s.executable, later)
        taken = {key.section for key in project.orphans}
        return [_quoted(section.name) for section in orphans if section.name not in taken]

    def _keep_orphans_behind(self) -> Iterator[Edit]:
        """Left to the linker, they would lie between the halves."""
        script, last = self._script, self._parts[-1]
        trailer = self._trailer._replace(segments=(), fill="")
        sections = (
            AddedSection(name, [Inputs(f"*({name})")], trailer=trailer)
            for name in self._orphans_behind()
        )
        text = "".join(f"\n  {section_text(section)}\n  " for section in sections)
        assert last.trailer
        place = _behind(last.trailer)
        for following in script.sections[script.sections.index(last) + 1 :][:1]:
            # The linker lets symbols stay with the section before them, up to a move of `.`.
            moves = (label.start for label in following.preamble if label.name == ".")
            if following.preamble and not following.in_overlay:
                place = _before(next(moves, following.start))
        yield Edit(place, text)

    def _add_regions(self) -> Edit:
        spans = {_region(name): room for name, room in self._rooms.items() if name in self._used}
        spans |= {_area_region(area): area.span for area in self._areas}
        regions = "".join(
            f"  {name} : ORIGIN = {span.start:#x}, LENGTH = {span.size:#x}\n"
            for name, span in spans.items()
        )
        return Edit(
            self._script.sections_commands[self._output.name], f"MEMORY\n{{\n{regions}}}\n\n"
        )

    def _add_segments(self) -> Iterator[Edit]:
        """A segment is one run of addresses, and the fast code interrupts the code's."""
        script, output = self._script, self._output
        segment = script.segment_of(output)
        entry = script.segments.get(segment or "") or next(iter(script.segments.values()))
        names = [*map(_region, self._used), *(_area_region(a) for a in self._areas if a.is_loaded)]
        names += [*["PGO_BOOT"] * self._is_shifted, "PGO_REST"]
        added = "".join(f"\n  {name} PT_LOAD;" for name in names)
        yield Edit(_behind(entry), added)
        for section in script.sections[script.sections.index(output) + 1 :]:
            yield from (Edit(name, "PGO_REST") for name in section.segments if name.text == segment)

    def _displace(self, memory: str) -> Edit:
        """Moves the data of a shared memory up, past what we put there."""
        displaced, name = self._project.displaced[memory], fast_section(memory)
        data = next(s for s in self._script.sections if s.name == displaced.section)
        if memory in self._used:
            start = self._rooms[memory].start + displaced.alias
            ours = f"ALIGN({start:#x}, ALIGNOF({name})) + SIZEOF({name})"
        else:
            last = max(area.span.end for area in self._areas if area.memory == memory)
            ours = f"{last + displaced.alias:#x}"
        end = f"ALIGN({ours}, {displaced.align})"
        if data.address:
            return Edit(data.address.extent, f"{end} + {displaced.offset}")
        # The linker goes on from the last section of a region, and drops an empty one.
        marker = AddedSection(
            f"{name}.end",
            [Assign(".", f". + {displaced.offset or displaced.align}")],
            address=end,
            trailer=Trailer(data.region, None, self._segments("NONE")),
            is_loaded=False,
        )
        labels = (label.start for label in data.preamble if label.name in displaced.labels)
        return Edit(_before(next(labels, data.start)), f"{section_text(marker)}\n  ")


def _keep_holes(project: Project) -> Iterator[Edit]:
    """Pads the code, so that all that follows moves by a multiple of its alignment."""
    whole, end = plain_code_section(project), project.code_section.end_of_run(project.link_map)
    if whole and end:
        later = (s.align for s in project.elf.loaded if s.load > whole.load)
        lines = [line_bytes(project, project.image.units[index]) for index in project.held]
        mask = max([4, *lines, *(align for align in later if align <= _MOST_PADDING)]) - 1
        padding = Assign(".", f". + ({_distance_to(end)} & {mask})")
        yield Edit(
            _behind(project.code_section.run_rules[-1].extent), f" {statement_text(padding)}"
        )


def _keep_end(kept: KeptEnd, label: str) -> Iterator[Edit]:
    before: list[Statement] = [_align(kept.align), Assign(label, ".")]
    before += [Inputs(f"*({EMPTY_DATA})", keep=True)] * kept.output.loaded
    for offset, pattern in kept.anchored:
        before += [_pad_to(label, offset), Inputs(pattern)]
    before += [_pad_to(label, kept.others_from)] * bool(kept.others_from)
    padding = _pad_to(label, kept.size)
    yield Edit(_before(kept.rule.extent), "".join(f"{statement_text(s)}\n    " for s in before))
    yield Edit(_behind(kept.rule.extent), f" {statement_text(padding)}")


def _bounds(section: str, copy: Copy) -> Iterator[Assign]:
    if copy.load:
        yield Assign(copy.load, f"LOADADDR({section})")
    yield Assign(copy.start, f"ADDR({section})")
    yield Assign(copy.end, f"ADDR({section}) + SIZEOF({section})")


def _skip(size: int) -> list[Assign]:
    return [Assign(".", f". + {size}")] if size else []


def _align(alignment: int) -> Assign:
    return Assign(".", f"ALIGN({alignment})")


def _after(section: str, alignment: int | str) -> str:
    return f"ALIGN(LOADADDR({section}) + SIZEOF({section}), {alignment})"


def _distance_to(address: int) -> str:
    """GNU ld takes only the difference of two absolute addresses for a plain number."""
    return f"(ABSOLUTE({address:#x}) - ABSOLUTE(.))"


def _advance(origin: int | None, offset: int | None) -> list[Assign]:
    """MAX keeps the link alive where a veneer or a larger function has taken the place."""
    if offset is None:
        return []
    if origin is None:
        return [_pad_to("__pgo_ordered", offset)]
    # Until calls are relaxed, the origin can lie before the section, which GNU ld cannot compare.
    return [_up_to(f"{origin + offset:#x}")]


def _pad_to(label: str, offset: int) -> Assign:
    return Assign(".", f"MAX(., {label} + {offset:#x})")


def _up_to(address: str) -> Assign:
    return Assign(".", f". + (ABSOLUTE(MAX(ABSOLUTE(.), ABSOLUTE({address}))) - ABSOLUTE(.))")


def _region(memory: str) -> str:
    return "PGO_" + fast_section(memory).removeprefix(".pgo.")


def _area_region(area: Area) -> str:
    return f"{area.kind.upper()}_{_region(area.memory)}"


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.$]+", name, re.ASCII) else f'"{name}"'


def _before(extent: Extent) -> Extent:
    return extent._replace(end=extent.start)


def _behind(extent: Extent) -> Extent:
    return extent._replace(start=extent.end)


def _load_offset(section: Section) -> int:
    return (section.load - section.address) % (1 << 32)


def _apply(file: ScriptFile, edits: Sequence[Edit]) -> str | None:
    """None if nothing changes. An included file that changes is written in place."""
    own = [edit for edit in edits if edit.extent.file is file]
    for directive, included in file.includes:
        if (text := _apply(included, edits)) is not None:
            own.append(Edit(directive, text.removeprefix("\xef\xbb\xbf") + "\n"))
    if not own:
        return None
    parts, position = [], 0
    for extent, text in sorted(own, key=lambda edit: edit.extent[1:]):
        parts += [file.text[position : extent.start], text]
        position = extent.end
    return "".join([*parts, file.text[position:]])
