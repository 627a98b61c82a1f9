"""Links a project again, with a plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pgo_tool.elf.file import Elf, parse_elf, read_elf
from pgo_tool.elf.unwind import with_sorted_index
from pgo_tool.elf.writer import Unwritable
from pgo_tool.isa.base import Boot, OutOfReach
from pgo_tool.layout.order.held import around_held
from pgo_tool.model import Image, Plan, Span, UnitKey
from pgo_tool.program.image import read_image
from pgo_tool.project.machine import find_boot
from pgo_tool.project.movable_data import ends_to_keep
from pgo_tool.project.program import Project
from pgo_tool.relink import twins
from pgo_tool.relink.boot import call_through_copy, copy_symbols, data_copies, enter_through_copy
from pgo_tool.relink.debug_data import debug_sections
from pgo_tool.relink.fold import fold
from pgo_tool.relink.fold_map import fold_map
from pgo_tool.relink.script import (
    EMPTY_DATA,
    area_section,
    fast_section,
    first_half,
    patched_scripts,
)
from pgo_tool.relink.stack import with_moved_stack
from pgo_tool.relink.veneers import with_low_jumps
from pgo_tool.split.rewrite import Unexpected, placeholder_source, rewrite
from pgo_tool.split.routing import Routed
from pgo_tool.toolchain.assembler import assemble
from pgo_tool.toolchain.linker import link_again, map_of, side_files_of
from pgo_tool.toolchain.linkmap import LinkMap, read_map

_TRIAL_SLACK = 1 << 20


class LinkFailed(Exception):
    """A plan gives no image that can be published. The message says why."""


@dataclass(frozen=True)
class Linked:
    """An image that a plan has been linked to."""

    elf: Elf
    """As the linker made it, with our patches and its relocations. Analysis reads this one."""
    image: Image
    boot: Boot
    plan: Plan
    link_map: LinkMap
    printed: str = ""
    """What the linker printed."""
    predicted_misses: float | None = None
    """What the search expects of it, summed over the workloads by their weights."""
    is_kept: bool = False
    """Its plan is that of `start-from`."""
    routed: Routed | None = None
    unsplit: Elf | None = None
    """A split image as the linker left it: its copies are blank, and nothing leads to them."""
    files: Mapping[Path, bytes] = field(default_factory=dict)
    """What the link left in our folder. A later link writes over them."""
    twins: Mapping[UnitKey, int] = field(default_factory=dict)
    """The address of the twin in flash, for each unit that has one."""
    stack_words: Mapping[int, int] = field(default_factory=dict)
    """What the linker had put in each word that now gives the top of the moved stack."""
    project: Project | None = field(default=None, repr=False)
    """What it was linked from. None if it is the baseline itself."""

    def program(self, project: Project) -> Project:
        """The project with this image in place of the baseline."""
        return replace(
            project, elf=self.elf, image=self.image, boot=self.boot, link_map=self.link_map
        )

    @cached_property
    def published(self) -> Elf:
        """The image in the plain link's shape. Raises LinkFailed if it cannot have that."""
        if self.project is None:
            return self.elf
        debug = debug_sections(self.elf, self.image, self.routed, self.twins)
        of_data = {area_section(area) for area in self.plan.data.areas}
        try:
            data = fold(
                self.project.elf, self.elf, self.project.isa.is_loaded_in_place, debug, of_data
            )
        except Unwritable as problem:
            raise LinkFailed(str(problem)) from None
        return parse_elf(data, self.project.folder / "optimized.elf")

    def restore_files(self) -> None:
        """Fills our folder with the files of this link, and with those to publish."""
        for path, contents in self.files.items():
            path.write_bytes(contents)
        if self.project:
            elf, command = self.published, self.project.command
            elf.path.write_bytes(elf.data)
            half = first_half(self.elf)
            code = next(s for s in elf.loaded if (s.name, s.address) == (half.name, half.address))
            text = self.files[map_of(self.elf.path)]
            map_of(elf.path).write_bytes(fold_map(text, self.link_map.linker, elf, code))
            sides = (side_files_of(command, path) for path in (self.elf.path, elf.path))
            for made, wanted in zip(*sides, strict=True):
                if made in self.files:
                    made.replace(wanted)

    @property
    def fast(self) -> dict[str, Span]:
        """What the code takes of each fast memory that has any."""
        sections = {name: self.elf.section(fast_section(name)) for name in self.plan.fast}
        return {name: section.span for name, section in sections.items() if section}

    @property
    def filled(self) -> tuple[Span, ...]:
        """The data that the boot copy fills or zeroes."""
        return tuple(area.span for area in self.plan.data.areas if area.kind != "stack")


def as_linked(project: Project) -> Linked:
    """The baseline, as a linked image with an empty plan."""
    return Linked(project.elf, project.image, project.boot, Plan(), project.link_map)


def relink(
    project: Project, plan: Plan, trial: bool = False, routed: Routed | None = None
) -> Linked:
    """Links the project with a plan.

    A `trial` may overflow fast memory, so that we can read by how much. A plan with chains comes
    with its `routed` program.
    """
    output = project.folder / ("trial.elf" if trial else "unfolded.elf")
    plan = replace(plan, data=project.data)
    names = twins.twinned(project, plan)
    printed, inputs = _run_linker(project, plan, trial, routed, names, output)
    elf, link_map = with_sorted_index(read_elf(output)), read_map(map_of(output))
    image, boot = (
        read_image(elf, project.isa, link_map),
        find_boot(elf, project.isa, project.config),
    )
    linked = Linked(elf, image, boot, plan, link_map, printed, routed=routed, project=project)
    written = [map_of(output), *filter(Path.is_file, side_files_of(project.command, output))]
    if trial:
        for path in (output, *written):
            path.unlink()
        return linked
    if plan.data.stack:
        elf, boot, words = with_moved_stack(project, elf, image, boot)
        linked = replace(linked, elf=elf, boot=boot, stack_words=words)
    if (any(plan.fast.values()) or linked.filled) and not project.isa.is_loaded_in_place:
        linked = _through_boot_copy(project, _with_twins(project, names, linked))
    fast = linked.fast.values()
    linked = replace(linked, elf=with_low_jumps(linked.elf, image, project.machine, fast))
    if routed:
        linked = replace(linked, elf=_with_copies(routed, linked), unsplit=linked.elf)
    output.write_bytes(linked.elf.data)
    files = {path: path.read_bytes() for path in (*inputs, *written)}
    return replace(linked, files=files | {output: linked.elf.data})


def _run_linker(
    project: Project,
    plan: Plan,
    trial: bool,
    routed: Routed | None,
    twin_names: Mapping[int, str],
    output: Path,
) -> tuple[str, list[Path]]:
    """Runs the linker. Returns what it printed, and the files that were written for it."""
    rooms = project.machine.fast
    copies = [copy_symbols(i) for i, name in enumerate(rooms) if plan.fast.get(name)]
    copies += data_copies(project).values()
    source = project.isa.boot_source(copies)
    if any(kept.output.loaded for kept in ends_to_keep(project)):
        source += f'    .section {EMPTY_DATA}, "aw", %progbits\n'
    objects = [_assemble(project, "boot", source)]
    if routed:
        objects.append(_assemble(project, "copies", placeholder_source(routed)))
    if twin_names:
        objects.append(_assemble(project, "twins", twins.placeholder_source(project, twin_names)))
    plan = _around_held_code(project, plan, routed.image if routed else project.image)
    extra = list(map(str, objects))
    if trial:
        rooms = {name: Span(room.start, room.end + _TRIAL_SLACK) for name, room in rooms.items()}
        extra += project.command.to_linker("--no-check-sections", "--strip-debug")
    else:
        extra += project.command.to_linker("--emit-relocs")
    scripts = {}
    for number, (name, text) in enumerate(patched_scripts(project, plan, rooms).items()):
        scripts[name] = project.folder / f"patched{number or ''}.ld"
        scripts[name].write_bytes(text)
    outcome = link_again(project.command, output, scripts, extra)
    if not outcome.ok:
        raise LinkFailed(outcome.printed.strip())
    return outcome.printed, [*scripts.values(), *objects, *(o.with_suffix(".s") for o in objects)]


def _around_held_code(project: Project, plan: Plan, image: Image) -> Plan:
    """The plan as the script must say it, so that held code keeps its addresses."""
    origin = project.code_section.cut_address(project.link_map, project.leading)
    if origin is None or not project.held_steps:
        return plan
    memory = project.machine.memory_at(origin)
    way = memory.cache.size // memory.cache.ways if memory and memory.cache else 1
    return around_held(image, plan, project.held_steps, origin, way)


def _with_twins(project: Project, names: Mapping[int, str], linked: Linked) -> Linked:
    if not names:
        return linked
    try:
        elf, addresses = twins.with_twins(project, names, linked.elf, linked.image)
    except twins.CannotTwin as problem:
        raise LinkFailed(str(problem)) from None
    return replace(linked, elf=elf, twins=addresses)


def _through_boot_copy(project: Project, linked: Linked) -> Linked:
    elf, isa = linked.elf, project.isa
    try:
        if project.late_copy:
            return replace(linked, elf=elf.patched(call_through_copy(project, elf, linked.image)))
        elf = elf.patched(enter_through_copy(elf, isa, linked.boot))
    except OutOfReach as problem:
        raise LinkFailed(str(problem)) from None
    return replace(linked, elf=elf, boot=isa.with_current_reset(elf, linked.boot))


def _with_copies(routed: Routed, linked: Linked) -> Elf:
    try:
        return linked.elf.patched(rewrite(routed, linked.elf, linked.link_map, linked.image))
    except OutOfReach:
        raise LinkFailed("a copy is more than 1M from its original") from None
    except Unexpected as problem:
        raise LinkFailed(str(problem)) from None


def _assemble(project: Project, name: str, text: str) -> Path:
    return assemble(project.command, project.isa, text, project.folder / f"{name}.s")
