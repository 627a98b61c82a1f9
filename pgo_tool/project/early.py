"""Finds the code that can run while fast memory does not hold ours.

That is start-up before a late copy, the handlers of faults, and whatever another image calls. Such
code need not be slow: where a function goes to fast memory, a twin of it stays in flash, and the
early callers call the twin. Only what is entered through a pointer, or cannot be twinned, stays.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pgo_tool.isa.effects import PC, Effect, Op, Trait
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.program.pointers import Holder
from pgo_tool.program.reach import Reached, Walker
from pgo_tool.project.program import EarlyCode, Program, Project
from pgo_tool.project.twinning import Twinning
from pgo_tool.toolchain.linkmap import InputSection

_POINTER_SLACK = 64
_VECTOR_NAMES = ("vect", "isr", "irq", "interrupt")
_CONSTRUCTORS = (".preinit_array", ".init_array", ".ctors")
_MOST_VECTOR_BYTES = 2048


def fault_code(program: Program) -> dict[int, Reason]:
    """The units that a fault or an NMI can run, in an ELF file alone."""
    walker = Walker(program.elf, program.image, program.isa)
    reached = walker.walk(filter(None, program.boot.unmaskable))
    return dict.fromkeys(reached.units, Reason(Cause.FAULT_BEFORE_COPY))


def start_up_code(program: Program) -> dict[int, Reason]:
    """The units that can run before the project's own start-up code has made the copy."""
    elf, image = program.elf, program.image
    last = program.config.target.late_copy or "main"
    stop = next((index for index, unit in enumerate(image.units) if unit.name == last), None)
    starts = [elf.entry, program.boot.reset]
    if slot := elf.addresses.get("__pgo_reset_next"):  # The image has been laid out before.
        starts.append(elf.word(slot))
    reached = Walker(elf, image, program.isa).walk(starts, stop=stop)
    return dict.fromkeys(reached.units, Reason(Cause.BEFORE_START_UP_COPY))


@dataclass
class EarlyWalks:
    """Walks a project from each place where it can be entered early."""

    project: Project
    walker: Walker = field(init=False)
    vector_table: list[InputSection] = field(init=False)
    _twinning: Twinning = field(init=False)

    def __post_init__(self) -> None:
        project = self.project
        self.walker = Walker(project.elf, project.image, project.isa, project.pointers)
        self.vector_table, self._twinning = _vector_table(project), Twinning(project)

    def start_up(self, stop: int, handlers: Iterable[int] = ()) -> Reached:
        """What can run before the first call of the unit `stop`, with these interrupt handlers."""
        project = self.project
        tables = [t for t in project.pointers.start_up_tables if t not in self.vector_table]
        return self._walk([project.elf.entry, project.boot.reset, *handlers], stop, tables)

    def handlers(self) -> dict[int, int]:
        """The functions that the vector table names, by their index in it, other than reset."""
        project, start = self.project, self.project.boot.vectors or 0
        places = (s.address + offset for s in self.vector_table for offset in range(0, s.size, 4))
        words = {(place - start) // 4: project.elf.word(place) for place in places}
        return {
            number: word
            for number, word in words.items()
            if 1 < number < _MOST_VECTOR_BYTES // 4
            and word
            and project.image.unit_at(word) is not None
        }

    def calls_kernel(self, reached: Reached) -> bool:
        return self.walker.any_effect(reached, _is_kernel_call)

    def runs_only_before(self, site: int, start_up: Reached, stop: int) -> bool:
        """Whether an instruction is part of `start_up`, and cannot run once `stop` is called."""
        project, function = self.project, self.walker.function_at(site)
        if function not in start_up.functions:
            return False
        instructions, targets = self.walker.after(start_up, stop)
        starts = {project.boot.reset, project.elf.entry}
        pointers = (p for p in project.pointers.function_pointers() if p not in starts)
        early = start_up.units
        pointed_at = [pointer for pointer in pointers if not self._is_hook(pointer, early)]
        entries = [project.image.units[stop].address, *targets, *pointed_at]
        later = self.walker.walk(entries, follows_pointers=False)
        return site not in instructions and function not in later.functions

    def _is_hook(self, pointer: int, early: Collection[int]) -> bool:
        """Whether start-up takes a function's address only to call it: as a constructor, or as a
        weak function that may be missing."""
        pointers, image = self.project.pointers, self.project.image
        own = image.unit_at(self.project.isa.code_address(pointer))
        if own is None or own not in early:
            return False
        return all(
            holder in early and any(c.callee == own for c in image.units[holder].calls)
            if isinstance(holder, int)
            else holder is not None and holder.name.startswith(_CONSTRUCTORS)
            for holder in pointers.holders(pointer)
        )

    def early_code(self, start_up: Reached | None, stop: int | None) -> EarlyCode:
        """All the early code. `start_up` is what runs before a late copy at the unit `stop`."""
        project, image = self.project, self.project.image
        # Only an NMI can come before a copy at reset. Before a later one, so can any fault.
        unmaskable = [*self._unmaskable, self._any_fault] if start_up else self._unmaskable
        walks = [(reached, Reason(Cause.FAULT_BEFORE_COPY)) for reached in unmaskable]
        redirected = start_up.calls if start_up else set()
        for table in self._exported_tables:
            if not project.releases(table.name):
                entries = project.pointers.targets(table, 0)[0]
                reached = self._walk(entries, stop)
                # Only start-up's own calls of `stop` lead through the copy.
                if any(
                    image.units[i].calls[n].callee == stop for i, n in reached.calls - redirected
                ):
                    reached = self._walk(entries, None)
                walks.append((reached, Reason(Cause.EXPORTED, table.name)))
        if start_up and stop is not None:
            walks.append((start_up, Reason(Cause.BEFORE_LATE_COPY, image.units[stop].name)))

        reasons = {unit: reason for reached, reason in walks for unit in reached.units}
        calls = frozenset(call for reached, _ in walks for call in reached.calls)
        staying = {unit for reached, _ in walks for unit in reached.entries}
        if stop is not None:
            staying |= {stop, *(index for index, _ in self.walker.calls_towards(calls, stop))}
        return EarlyCode(reasons, calls, self._twinning.among(reasons.keys() - staying, calls))

    # These do not depend on the moment of the copy, of which many are tried.

    @cached_property
    def _unmaskable(self) -> list[Reached]:
        """What the handlers of faults call directly, and all that an NMI can run."""
        nmi, *faults = self.project.boot.unmaskable or (0,)
        direct = self.walker.walk(filter(None, faults), follows_pointers=False)
        return [direct, self._walk([nmi] * (nmi not in (0, *faults)), None)]

    @cached_property
    def _any_fault(self) -> Reached:
        """All that the handlers of faults can run."""
        return self._walk([*filter(None, self.project.boot.unmaskable[1:])], None)

    def _walk(
        self, entries: Sequence[int], stop: int | None, tables: Sequence[Holder] = ()
    ) -> Reached:
        """Follows pointers only if the code that direct calls reach can run one."""
        reached = self.walker.walk(entries, stop=stop, follows_pointers=False)
        if not self.walker.any_effect(reached, self._can_run_pointer):
            return reached
        return self.walker.walk(entries, tables, stop, self.vector_table, _POINTER_SLACK)

    def _can_run_pointer(self, effect: Effect) -> bool:
        if effect.op in (Op.CALL, Op.JUMP, Op.LOAD_JUMP):
            return effect.base != PC
        # With no vector table, a trap goes to an address that the code has put in a register.
        may_trap = Trait.MASKS in effect.traits or _is_kernel_call(effect)
        return may_trap and self.project.boot.vectors is None

    @cached_property
    def _exported_tables(self) -> list[InputSection]:
        """The tables of functions that seem to be there for another image or a boot ROM: nothing
        here reads them, the script gives them a fixed place, or a chip can start from them."""
        project = self.project
        fixed = {
            s.name for s in project.code_section.script.sections if s.address and not s.in_overlay
        }
        fixed -= {project.code_section.output.name, *(s.output for s in self.vector_table)}
        in_flash = {s.name for s in project.elf.loaded if s.load == s.address}
        return [
            table
            for table, is_read in project.pointers.named_tables(self.vector_table)
            if not is_read
            or (table.output in fixed & in_flash and _is_alone(project, table))
            or _starts_elsewhere(project, table)
        ]


def _is_kernel_call(effect: Effect) -> bool:
    return effect.op is Op.TRAP and effect.conditional and Trait.BREAKPOINT not in effect.traits


def _starts_elsewhere(project: Project, table: InputSection) -> bool:
    """Whether it is a second vector table, with a reset handler of its own."""
    stack, reset = (project.elf.word(table.address + offset) for offset in (0, 4))
    return stack == project.boot.stack and reset != project.boot.reset and table.size >= 8


def _is_alone(project: Project, table: InputSection) -> bool:
    section = project.elf.section(table.output)
    return section is not None and section.address == table.address and not section.executable


def _vector_table(project: Project) -> list[InputSection]:
    """The input sections of the vector table. Some projects keep the chip's part apart."""
    start, parts = project.boot.vectors, list[InputSection]()
    if start is None:
        return parts
    loaded = {section.name for section in project.elf.loaded}
    near = (
        section
        for section in project.link_map.sections
        if section.size
        and section.output in loaded
        and start < section.address + section.size
        and section.address < start + _MOST_VECTOR_BYTES
    )
    for section in sorted(near, key=lambda section: section.address):
        is_named = any(word in section.name.lower() for word in _VECTOR_NAMES)
        follows = bool(parts) and section.address - parts[-1].address - parts[-1].size < 4
        first = project.elf.word(section.address)  # A table of its own starts with a stack.
        if not parts or (is_named and follows and not (first and first % 2 == 0)):
            parts.append(section)
    return parts
