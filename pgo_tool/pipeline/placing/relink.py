"""Links a project again, with a plan."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pgo_tool.arch.base import Boot
from pgo_tool.binary.elf import Elf, parse_elf, read_elf
from pgo_tool.binary.image import read_image
from pgo_tool.binary.unwind import with_sorted_index
from pgo_tool.emit.boot import call_through_copy, copy_symbols, enter_through_copy
from pgo_tool.emit.script import fast_section
from pgo_tool.errors import UsageError
from pgo_tool.model import Image, Plan, Span, UnitKey
from pgo_tool.pipeline.project.machine import find_boot
from pgo_tool.pipeline.project.read import Project
from pgo_tool.split.encode import OutOfReach
from pgo_tool.split.program import Routed
from pgo_tool.split.rewrite import Unexpected, placeholder_source, rewrite
from pgo_tool.toolchain.linker import link_again, map_of, run_tool
from pgo_tool.toolchain.linkmap import read_map

_TRIAL_SLACK = 1 << 20


class LinkFailed(Exception):
    """The linker refused a plan. Carries its words."""


@dataclass(frozen=True)
class Linked:
    elf: Elf
    image: Image
    boot: Boot
    plan: Plan
    words: str = ""
    """What the linker printed."""
    predicted_misses: float | None = None
    """What the search expects of it, summed over the workloads by their weights."""
    is_kept: bool = False
    """Its plan is that of `start-from`."""
    routed: Routed | None = None
    unsplit: Elf | None = None
    """A split image as the linker left it: its copies are blank, and nothing leads to them."""

    @property
    def fast(self) -> dict[str, Span]:
        """What the code takes of each fast memory that has any."""
        sections = {name: self.elf.section(fast_section(name)) for name in self.plan.fast}
        return {name: section.span for name, section in sections.items() if section}


def relink(
    project: Project, plan: Plan, trial: bool = False, routed: Routed | None = None
) -> Linked:
    """A `trial` may overflow fast memory, so that we can read by how much. A plan with
    chains comes with its `routed` program."""
    command, patcher = project.command, project.patcher
    output = project.folder / ("trial.elf" if trial else "optimized.elf")
    extra = [str(_assemble_boot(project, plan))]
    if routed:
        extra.append(str(_assemble(project, "copies", placeholder_source(routed))))
        patcher = replace(patcher, rule=partial(_rule_or_copy, patcher.rule))
    if trial:
        rooms = {
            name: Span(room.start, room.end + _TRIAL_SLACK) for name, room in patcher.rooms.items()
        }
        patcher = replace(patcher, rooms=rooms)
        extra += command.to_linker("--no-check-sections")
    scripts = {}
    for number, (name, text) in enumerate(patcher.patch(plan).items()):
        scripts[name] = project.folder / f"patched{number or ''}.ld"
        scripts[name].write_bytes(text)
    outcome = link_again(command, output, scripts, extra)
    if not outcome.ok:
        raise LinkFailed(outcome.words)

    elf, link_map = with_sorted_index(read_elf(output)), read_map(map_of(output))
    boot = find_boot(elf, project.isa, project.config)
    needs_copy = any(plan.fast.values()) and not project.isa.is_loaded_in_place
    if needs_copy and project.late_copy:
        image = read_image(elf, project.isa, link_map)
        elf = parse_elf(call_through_copy(elf, project.isa, image, project.late_copy), output)
    elif needs_copy:
        elf = parse_elf(enter_through_copy(elf, project.isa, boot), output)
        if boot.vectors is not None:
            boot = boot._replace(reset=elf.word(boot.vectors + 4))
    image = read_image(elf, project.isa, link_map)
    unsplit = elf
    if routed and not trial:
        try:
            elf = parse_elf(rewrite(routed, elf, link_map, image), output)
        except OutOfReach:
            raise LinkFailed("a copy is more than 1M from its original") from None
        except Unexpected as problem:
            raise LinkFailed(str(problem)) from None
    if trial:
        output.unlink()
        map_of(output).unlink()
    else:
        output.write_bytes(elf.data)
    return Linked(
        elf, image, boot, plan, outcome.words, routed=routed, unsplit=unsplit if routed else None
    )


def _assemble_boot(project: Project, plan: Plan) -> Path:
    copies = [
        copy_symbols(i) for i, name in enumerate(project.patcher.rooms) if plan.fast.get(name)
    ]
    return _assemble(project, "boot", project.isa.boot_source(copies))


def _rule_or_copy(rule: Callable[[UnitKey], str | None], key: UnitKey) -> str | None:
    return f"KEEP(*({key.section}))" if key.section.startswith(".pgo.") else rule(key)


def _assemble(project: Project, name: str, text: str) -> Path:
    source, output = project.folder / f"{name}.s", project.folder / f"{name}.o"
    source.write_bytes(os.fsencode(text))
    assembler = project.command.assembler()
    flags = (
        []
        if len(assembler) > len(project.command.program)
        else project.isa.assembler_flags(assembler[-1])
    )
    outcome = run_tool(assembler, [*flags, "-c", str(source), "-o", str(output)])
    if not outcome.ok:
        raise UsageError(
            f"{source}: cannot assemble it. Put the compiler's -mcpu and other target "
            f"options on the link command too.\n{outcome.words}"
        )
    return output
