"""The program that a job works on, whether it comes from a link or from an ELF file alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from pgo_tool.config.schema import Config
from pgo_tool.elf.file import Elf
from pgo_tool.elf.names import is_named
from pgo_tool.isa.base import Boot, InstructionSet
from pgo_tool.model import (
    DataObject,
    DataPlan,
    DisturbedRun,
    Image,
    Machine,
    Profile,
    Rules,
    Run,
    Span,
    UnitKey,
)
from pgo_tool.model.audit import NumericAddress
from pgo_tool.model.claims import Claim, Withheld
from pgo_tool.model.data_limits import DataLimits
from pgo_tool.model.notes import Notes
from pgo_tool.model.reasons import Reason
from pgo_tool.program.objects import data_objects, edges_of
from pgo_tool.program.pointers import Pointers
from pgo_tool.project.patterns import matching_code
from pgo_tool.project.site import DisplacedData, Site
from pgo_tool.simulate.board import Board
from pgo_tool.toolchain.code_section import CodeSection
from pgo_tool.toolchain.command import LinkCommand
from pgo_tool.toolchain.linkmap import InputSection, LinkMap
from pgo_tool.toolchain.script import OutputSection, Rule
from pgo_tool.toolchain.selectors import Selectors


@dataclass(frozen=True)
class Program:
    """A linked program, and the chip that pgo.toml describes for it."""

    config: Config
    isa: InstructionSet
    elf: Elf
    image: Image
    boot: Boot
    machine: Machine
    regions: Mapping[str, Span] | None
    """The linker script's memories. None where neither a script nor a map shows them."""
    flash: tuple[Span, ...] = field(default=(), kw_only=True)
    """Those of them that are flash."""
    link_map: LinkMap | None = field(default=None, kw_only=True)

    @cached_property
    def objects(self) -> tuple[DataObject, ...]:
        """What loads and stores are counted by. None, unless data is priced or placed."""
        if not (self.machine.prices_data or self.machine.for_data):
            return ()
        spans = [*(self.regions or {}).values(), *(m.span for m in self.machine.memories)]
        return data_objects(self.elf, self.image, self.link_map, spans, self.boot.stack)

    @cached_property
    def idle(self) -> tuple[Span, ...]:
        """The code that [layout] idle names."""
        return matching_code(self.image, self.config.layout.idle)

    @property
    def board(self) -> Board:
        """The program as the simulator takes it."""
        glue = tuple(
            Span(unit.address, unit.end)
            for unit in self.image.units
            if unit.is_veneer or unit.key.section == ".pgo.boot"
        )
        regions = tuple((self.regions or {}).values())
        described = [memory.span for memory in self.machine.memories if memory.kind == "flash"]
        flash = tuple(dict.fromkeys([*described, *self.flash]))
        simulator = self.config.simulator
        board = Board(self.elf, self.boot, self.machine, simulator, regions, glue, read_only=flash)
        timed = tuple(deadline.function for deadline in self.config.deadlines)
        return replace(board, data_edges=edges_of(self.objects), timed=timed, idle=self.idle)


class LateCopy(NamedTuple):
    """The boot copy is made on the way into a function."""

    unit: int
    calls: tuple[tuple[UnitKey, int], ...]
    """Start-up's calls of it, each as a unit and an index into that unit's calls."""
    words: tuple[tuple[UnitKey, int], ...]
    """Start-up's words that hold its address, each as a unit and an offset."""
    why: Reason | None
    """None if pgo.toml names the function."""
    may_repeat: bool = True
    """Whether start-up may pass through the copy a second time."""


class DataSection(NamedTuple):
    """A constant or a variable, as the link map and the script have it."""

    listed: InputSection
    output: OutputSection | None
    rule: Rule | None
    """Both are None for an orphan."""


@dataclass(frozen=True)
class EarlyCode:
    """The code that can run while fast memory does not hold ours."""

    reasons: Mapping[int, Reason] = field(default_factory=dict)
    """Why each unit is early."""
    calls: frozenset[tuple[int, int]] = frozenset()
    """The calls that can be made that early, each as a unit and an index into its calls."""
    twinnable: frozenset[int] = frozenset()
    """The units that may go to fast memory all the same, and leave a twin in flash."""


@dataclass(frozen=True)
class Project(Program):
    """A program together with the link that made it, so that it can be linked again."""

    command: LinkCommand
    folder: Path
    """Where our files go."""
    link_map: LinkMap = field(kw_only=True)
    code_section: CodeSection
    selectors: Selectors
    leading: Sequence[UnitKey]
    """What a catch-all rule takes, and must stay at the very start: the vector table."""
    orphans: Sequence[UnitKey]
    """Code that no rule of the script takes."""
    sites: tuple[Site, ...]
    """What the baseline keeps in each fast memory."""
    claims: tuple[Claim, ...]
    """What else code must leave alone. `with_claims` adds to them."""
    relocated: Elf
    """The baseline once more, with its relocations. It may lack the debug data."""
    pointers: Pointers
    displaced: Mapping[str, DisplacedData] = field(default_factory=dict)
    """For each fast memory whose code goes below the data, what moves up to make room."""
    withheld: tuple[Withheld, ...] = ()
    """The room that the claims cost, and what releases it."""
    late_copy: LateCopy | None = None
    early: EarlyCode = EarlyCode()
    held: Mapping[int, Reason] = field(default_factory=dict)
    """The units that must stay where the plain link has them."""
    held_steps: Mapping[int, int] = field(default_factory=dict)
    """Those of them that our script must place, each with the step by which it may shift, or 0.
    The project's script places the others."""
    numeric_addresses: tuple[NumericAddress, ...] = ()
    drops_unwind_index: bool = False
    unready: tuple[Span, ...] = ()
    """The memory that start-up must set up or wipe before we may use it."""
    data_limits: DataLimits = field(default_factory=lambda: DataLimits({}, {}, {}))
    data: DataPlan = field(default_factory=DataPlan)
    """Where every link of the project puts its data. `with_data` sets it."""

    @cached_property
    def data_sections(self) -> dict[UnitKey, DataSection]:
        """The objects that are input sections, in address order."""
        listed = {(s.name, s.address, s.size): s for s in self.link_map.sections if s.size}

        def taken(section: InputSection) -> DataSection:
            outputs = (o for o in self.code_section.script.sections if o.name == section.output)
            rules = ((o, rule) for o in outputs for rule in o.rules if rule.match(*section[:3]))
            return DataSection(section, *next(rules, (None, None)))

        return {
            each.key: taken(section)
            for each in self.objects
            if each.kind in ("constants", "variables")
            and (section := listed.get((each.key.section, each.address, each.size)))
        }

    def releases(self, *names: str) -> bool:
        """Whether [layout] release vouches for one of these functions, tables or symbols."""
        return any(is_named(names, pattern) for pattern in self.config.layout.release)

    def name_at(self, address: int) -> str:
        """The function or the input section that an address is in."""
        holder = self.pointers.holder_at(address)
        if isinstance(holder, int):
            unit = self.image.units[holder]
            return unit.function_at(address - unit.address)
        return holder.name if holder else f"0x{address:08x}"


Subject = TypeVar("Subject", bound=Program, covariant=True)


@dataclass(frozen=True)
class Job(Generic[Subject]):
    """All that a layout is made from: a program, what the user asks of it, and its profile."""

    program: Subject
    rules: Rules
    profile: Profile | None
    runs: tuple[Run, ...] = ()
    """The program's own runs in our simulator."""
    notes: Notes = field(default=())
    disturbed: tuple[DisturbedRun, ...] = ()
    """Its short boots under conditions that no workload sets."""

    def cycles(self, runs: Sequence[Run]) -> float:
        """The modelled cycles of work in one run of each workload, by the workloads' weights."""
        return self.program.config.weighted(run.work_cycles for run in runs)
