"""Decides whether the main stack can move, and how much room it needs."""

import re
from collections.abc import Sequence

import numpy as np

from pgo_tool.elf.file import Elf
from pgo_tool.isa.base import Boot
from pgo_tool.isa.relocations import Form
from pgo_tool.isa.riscv import RiscV
from pgo_tool.isa.riscv.stack_pointer import setters
from pgo_tool.isa.thumb.stack_pointer import only_sets_it
from pgo_tool.model import Image, Memory, Run, UnitKey, align_up
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.profile.attribute_data import stack_depth
from pgo_tool.program.relocations import SymbolKind
from pgo_tool.project.kinds import overlap
from pgo_tool.project.program import Project
from pgo_tool.project.stack_bound import stack_bound

STACK = UnitKey("stack")
_HEAP_EXTENDER = re.compile(r"_*s?brk(?:_r)?")
_STATED_SIZE = re.compile(r"stack_?size", re.IGNORECASE)
_FOR_INTERRUPTS = 1024


def words_to_top(project: Project) -> list[int]:
    """The words that start-up sets the stack pointer from: vectors and literals, or code."""
    boot, image, table = project.boot, project.image, project.pointers.relocations
    if boot.vectors is None:
        return setters_of_top(project, project.elf, image, boot)
    words = [boot.vectors]
    for site in table.site[(table.target == boot.stack) & (table.form == Form.WORD)].tolist():
        if (index := image.unit_at(site)) is not None and site != boot.vectors:
            unit = image.units[index]
            if only_sets_it(project.elf.read(unit.address, unit.size), unit.address, site):
                words.append(site)
    return words


def setters_of_top(project: Project, elf: Elf, image: Image, boot: Boot) -> list[int]:
    """The pairs of words with which RISC-V code sets the stack pointer to its top, in one of the
    project's images."""
    table = project.pointers.relocations
    if not isinstance(project.isa, RiscV) or boot.stack is None:
        return []
    users = project.image.units_at(table.site[table.target == project.boot.stack])
    keys = (project.image.units[index].key for index in np.unique(users[users >= 0]).tolist())
    found = []
    for unit in (image.units[image.index[key]] for key in keys):
        found += setters(project.isa, elf.read(unit.address, unit.size), unit.address, boot.stack)
    return [start + offset for start in found for offset in (0, 4)]


def against_moving_stack(project: Project, memory: Memory) -> Reason | None:
    """Why the stack cannot go to a memory, besides what the project's limits say."""
    boot, table = project.boot, project.pointers.relocations
    if boot.stack is None or not (own := words_to_top(project)):
        return Reason(Cause.TOP_NOT_SET)
    if any(overlap(span, memory.span) for span in project.unready):
        return Reason(Cause.STACK_NEEDED_FIRST, memory.name)
    scripted = np.unique(table.symbol[table.symbol_kind == SymbolKind.SCRIPT]).tolist()
    bounds = [symbol for symbol in scripted if "stack" in table.name(symbol).lower()]
    sites = table.site[(table.target == boot.stack) | np.isin(table.symbol, bounds)]
    for user in map(project.name_at, np.setdiff1d(sites, own).tolist()):
        # A heap that ends below the old stack may still end there.
        if not (_HEAP_EXTENDER.fullmatch(user) or project.releases(user)):
            return Reason(Cause.KNOWS_STACK, user)
    return None


def stack_size(project: Project, memory: Memory, runs: Sequence[Run]) -> tuple[int, bool]:
    """The bytes that the stack gets at least, and whether they are only a guess."""
    stated = next((m.stack for m in project.config.memories if m.name == memory.name), None)
    if stated:
        return align_up(int(stated), 8), False
    pointers = project.pointers
    bound = stack_bound(
        project.config, project.elf, project.boot, lambda at: bool(pointers.holders(at))
    )
    if isinstance(bound, int):
        return align_up(bound, 8), False
    recordings = filter(None, (run.recording.data for run in runs))
    deepest = max((stack_depth(project.objects, data) for data in recordings), default=0)
    top = project.boot.stack or 0
    reserves = [s.size for s in project.elf.sections if s.allocated and s.span.end == top]
    reserves += [
        value
        for name, value in project.elf.addresses.items()
        if _STATED_SIZE.search(name) and name in project.link_map.assigned
    ]
    return align_up(max([2 * deepest + _FOR_INTERRUPTS, *reserves]), 8), True
