"""Finds the data that our script can take, and gives a project its plan for data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from pgo_tool.config.priorities import read_priorities
from pgo_tool.elf.file import Section
from pgo_tool.elf.objects import Objects
from pgo_tool.model import AreaKind, DataObject, DataPlan, Machine, Memory, Movable, Span, UnitKey
from pgo_tool.model.data_limits import DataLimits
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.program.image import alignment_of
from pgo_tool.project.patterns import names_file, names_object
from pgo_tool.project.program import Project
from pgo_tool.toolchain.linkmap import InputSection
from pgo_tool.toolchain.script import Rule

_KEPT_ALIGNMENT = 8  # A buffer of bytes may be used as words, where chance has aligned it.
_LONGEST_LINE = 32


class KeptEnd(NamedTuple):
    """What a rule that variables leave spans in the plain link."""

    rule: Rule
    output: Section
    align: int
    size: int
    anchored: list[tuple[int, str]]
    """The offset and the pattern of each variable that keeps its address."""
    others_from: int
    """The offset from which the other variables follow, so that none of them fills a hole."""


def ends_to_keep(project: Project) -> Iterator[KeptEnd]:
    """Padding to these ends keeps the heap at its address, from which programs seed hashes and
    random numbers. Start-up's copy and clear then also take the same path and time."""
    areas = (area for area in project.data.areas if area.kind in ("data", "bss"))
    moved = {key for area in areas for key, _ in area.members}
    for rule, sections in _by_rule(project).items() if moved else ():
        first, last = (pick(sections.values(), key=lambda s: s.address) for pick in (min, max))
        if not moved.isdisjoint(sections) and (output := project.elf.section(last.output)):
            size = last.address + last.size - first.address
            held = {key: s for key, s in sections.items() if key in project.data_limits.anchored}
            anchored = sorted(
                (section.address - first.address, pattern)
                for key, section in held.items()
                if key not in moved and (pattern := project.selectors.rule(key))
            )
            past = max((s.address + s.size - first.address for s in held.values()), default=0)
            yield KeptEnd(rule, output, _alignment(Objects(), first), size, anchored, past)


def _by_rule(project: Project) -> dict[Rule, dict[UnitKey, InputSection]]:
    """What each rule for data takes, in address order."""
    taken: dict[Rule, dict[UnitKey, InputSection]] = {}
    for key, (section, _, rule) in project.data_sections.items():
        if rule:
            taken.setdefault(rule, {})[key] = section
    return taken


def orderable_data(project: Project) -> tuple[list[list[UnitKey]], set[UnitKey]]:
    """What each rule for data takes, in address order, and the objects that may change places."""
    limits = project.data_limits
    runs = [[*run] for run in _by_rule(project).values() if limits.anchored.keys().isdisjoint(run)]
    held = {kind for memory in project.machine.for_data for kind in memory.holds}
    wanted = {
        o.key for o in project.objects if o.kind in held and not limits.against_ordering(o.key)
    }
    free = {key for run in runs for key in run} & wanted
    return [run for run in runs if free.intersection(run)], free


def movable_data(project: Project) -> list[Movable]:
    """Every input section of data. The project's limits say which of them must stay."""
    files, found = Objects(), []
    outputs = {section.name: section for section in project.elf.sections if section.allocated}
    for each in project.objects:
        if each.key in project.data_sections:
            section = project.data_sections[each.key].listed
            output = outputs[section.output]
            kind: AreaKind = "bss" if not output.loaded else "data" if output.writable else "rodata"
            found.append(Movable(each, kind, _alignment(files, section)))
    return found


def _alignment(files: Objects, section: InputSection) -> int:
    asked = section.align or files.alignment(section.file, section.member, section.name)
    fitting = 1 << section.size.bit_length() - 1
    # Where the object file is gone, only the address shows what it may have asked for.
    asked = asked or alignment_of(section.address, max(fitting, 256))
    return max(asked, alignment_of(section.address, min(fitting, _KEPT_ALIGNMENT)))


def with_limits(project: Project, limits: DataLimits) -> Project:
    """The project with these limits, and with those that our script and pgo.toml add."""
    fixed = dict(_beyond_the_script(project)) | dict(limits.fixed)
    anchored = dict(_up_to_anchors(project, limits))
    fixed = dict(_of_variables(project)) | dict(_without_holes(project, anchored)) | fixed
    fixed |= dict.fromkeys(prioritized_data(project)[1], Reason(Cause.BELOW_CUTOFF))
    for each in project.objects:
        patterns = project.config.layout.exclude
        if any(names_object(each, p) or names_file([each.source], p) for p in patterns):
            fixed[each.key] = Reason(Cause.EXCLUDED)
    return replace(project, data_limits=replace(limits, fixed=fixed, anchored=anchored))


def prioritized_data(project: Project) -> tuple[list[UnitKey], list[UnitKey]]:
    """The objects at or above the priority file's cutoff, the highest first, and those below."""
    above, below = list[UnitKey](), list[UnitKey]()
    if path := project.config.layout.priorities:
        file, by_name = read_priorities(path), dict[str, list[DataObject]]()
        for each in project.objects:
            if each.kind in ("constants", "variables"):
                by_name.setdefault(each.name, []).append(each)
        for entry in file.entries:
            named = by_name.get(entry.name, [])
            found = [each for each in named if each.source == entry.source] or named
            is_above = file.cutoff is None or entry.priority >= file.cutoff
            (above if is_above else below).extend(each.key for each in found)
    return above, [key for key in below if key not in above]


def _beyond_the_script(project: Project) -> Iterator[tuple[UnitKey, Reason]]:
    code = project.code_section
    later = code.script.sections[code.script.sections.index(code.output) + 1 :]
    for key, (section, output, _) in project.data_sections.items():
        if output is None or output.subalign or project.isa.is_loaded_in_place:
            yield key, Reason(Cause.PLACED_BY_SCRIPT)
        elif not (output in later or code.is_after_cut(section)):
            yield key, Reason(Cause.TAKEN_BEFORE_CODE)
        elif not project.selectors.rule(key):
            yield key, Reason(Cause.NO_PATTERN)


def _of_variables(project: Project) -> Iterator[tuple[UnitKey, Reason]]:
    variables = [each for each in project.objects if each.kind == "variables"]
    if project.late_copy and project.late_copy.may_repeat:
        reason = Reason(Cause.COPY_MAY_REPEAT, project.image.units[project.late_copy.unit].name)
        yield from ((each.key, reason) for each in variables)
    for each in variables:
        if each.address < (project.boot.stack or 0) <= each.address + each.size:
            yield each.key, Reason(Cause.HOLDS_THE_STACK)


def _up_to_anchors(project: Project, limits: DataLimits) -> Iterator[tuple[UnitKey, Reason]]:
    """The variables of each memory, up to the line of the last one that is anchored."""
    sections = {key: each.listed for key, each in project.data_sections.items()}
    anchors = sorted(limits.anchored, key=lambda key: sections[key].address)
    last = {project.machine.memory_at(sections[key].address): key for key in anchors}
    variables = [o for o in project.objects if o.kind == "variables" and o.key in sections]
    for memory, key in last.items():
        end = sections[key].address + sections[key].size + _LONGEST_LINE
        before = Span(memory.span.start if memory else 0, end)
        yield from ((o.key, limits.anchored[key]) for o in variables if before.holds(o.address))


def _without_holes(
    project: Project, anchored: Mapping[UnitKey, Reason]
) -> Iterator[tuple[UnitKey, Reason]]:
    """To leave holes in what a rule takes, our script must be able to name all the rest."""
    for sections in _by_rule(project).values() if anchored else ():
        keys = [key for key in sections if key in anchored]
        if not all(map(project.selectors.rule, keys)):
            yield from ((key, anchored[key]) for key in keys)


def with_data(project: Project, plan: DataPlan) -> Project:
    """The project whose links place data thus."""
    return replace(project, machine=beside_data(project.machine, plan), data=plan)


def beside_data(machine: Machine, plan: DataPlan) -> Machine:
    """The machine in which code has the room that the data leaves."""

    def narrowed(memory: Memory) -> Memory:
        if not (memory.room and memory.data_room):
            return memory
        ends = (area.span.end for area in plan.areas if area.memory == memory.name)
        start = max(ends, default=memory.data_room.start)
        return replace(memory, room=Span(start, memory.data_room.end))

    return replace(machine, memories=tuple(map(narrowed, machine.memories)))
