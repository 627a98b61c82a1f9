"""What a run in the simulator recorded, by address."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from pgo_tool.model.addresses import BlockIds, Flags, Ints, Span
from pgo_tool.model.image import Blocks
from pgo_tool.model.machine import Switch
from pgo_tool.model.memory_use import MemoryUse

if TYPE_CHECKING:  # An unchanged link never loads NumPy.
    import numpy as np
    from numpy.typing import NDArray

CYCLE_MODEL = 2
"""Goes up when the same run gets other cycles, so that nobody compares the two."""


class DataCounts(NamedTuple):
    """Columns, with an entry for each object or stretch of memory."""

    loads: Ints
    stores: Ints
    misses: Ints
    stall_cycles: Ints


class AllocationSites(NamedTuple):
    """Columns, with an entry for each call of an allocator, by the address that it returns to."""

    address: Ints
    calls: Ints
    bytes: Ints
    misses: Ints
    stall_cycles: Ints
    """Those of all accesses to its blocks."""


@dataclass(frozen=True)
class DataRecording:
    """The loads and stores of one run, by address."""

    edges: Ints
    """Where each stretch of memory starts that was used. None spans two objects."""
    counts: DataCounts
    block_misses: Ints
    block_stall_cycles: Ints
    """By the block that made the access."""
    addresses: NDArray[np.uint32]
    """A sample of their order, which leaves out an address that was just used."""
    steps: BlockIds
    """For each of those, the position in `Recording.trace` of the block that made it."""
    sampled: int
    """How many accesses the sample was taken from."""
    sites: AllocationSites


@dataclass(frozen=True)
class Recording:
    """The code that one run fetched, by address."""

    blocks: Blocks
    counts: Ints
    """A block that mostly waits counts once."""
    misses: Ints
    core_cycles: Ints
    code_stall_cycles: Ints
    trace: BlockIds
    """The order of the blocks: all of a short run, evenly spread windows of a long one."""
    waits: Mapping[int, int] = field(default_factory=dict)
    """How many of a block's executions only waited for time to pass, by block."""
    set_misses: tuple[int, ...] = ()
    """The misses of each set, one cache after the other as in `Machine.caches`."""
    data: DataRecording | None = None
    """None unless the machine prices data."""
    never_on: tuple[Switch, ...] = ()
    """The switches of the caches that the firmware left off from reset to the end."""
    cuts: tuple[int, ...] = ()
    """The blocks that the simulator ended in straight code, as at the end of a page."""


@dataclass(frozen=True)
class Cost:
    """What some code took. `cycles` is the sum of the last three."""

    instructions: int
    misses: int
    """Line fills by instruction fetches."""
    cycles: int
    data_misses: int = 0
    """Line fills by loads and stores."""
    core_cycles: int = 0
    code_stall_cycles: int = 0
    data_stall_cycles: int = 0

    def __post_init__(self) -> None:
        if not self.core_cycles:  # Cycle model 1 stored no split. An instruction took one cycle.
            object.__setattr__(self, "core_cycles", self.instructions)
            object.__setattr__(self, "code_stall_cycles", self.cycles - self.instructions)


@dataclass(frozen=True)
class Evidence:
    """What a run did, besides its output, that is the same wherever its code is."""

    ticks: int
    path: int
    """A hash of the lengths of all the runs of instructions between branches and calls."""
    write_count: int
    writes: Ints
    """The first of the writes that changed a peripheral's register: address and value, in rows."""
    pointers: Flags
    """Which of those values are addresses in the image, and so may differ."""


class Question(NamedTuple):
    """What a run asked of its workload's folder."""

    kind: Literal["stdin", "name", "contents"]
    path: str = ""


class Handler(NamedTuple):
    """An interrupt that a run took, and the time that it spent in the handler."""

    name: str
    address: int
    taken: int
    ticks: int


class PollTime(NamedTuple):
    """The time that short loops spent reading one value from a register, and did not skip."""

    register: int
    block: int
    ticks: int


@dataclass(frozen=True)
class Activity:
    """What a run's simulated time went on, from its `start`."""

    ticks: int = 0
    busy_ticks: int = 0
    """Those that were not skipped as waiting."""
    handlers: tuple[Handler, ...] = ()
    poll: PollTime | None = None
    """That of the register that took longest."""


class Timed(NamedTuple):
    """What has its calls timed: an interrupt, or a function as its deadline names it."""

    name: str
    is_interrupt: bool


class CallPath(NamedTuple):
    """One call, from entry to return with cold caches."""

    cycles: int
    skipped: int
    """Of those, the ones in which it waited for time to pass."""
    code: Ints
    """Rows of the address of a block, and the cycles that the call waited for it."""
    data: Ints
    """The same for the loads and stores that waited."""
    jumps: Ints
    """Rows of the end of a block, the start of the next, and how often they follow."""


class WorstCase(NamedTuple):
    subject: Timed
    address: int
    """Where its worst call began."""
    calls: int
    paths: tuple[CallPath, ...]
    """The worst call, and then those that another layout might make the worst."""
    is_cut: bool
    """A call was too long to be timed to its end."""

    @property
    def cycles(self) -> int:
        return self.paths[0].cycles


@dataclass(frozen=True)
class Run:
    """A workload that exited with status 0, or met its stop condition."""

    workload: str
    cost: Cost
    recording: Recording
    output: bytes
    files_written: Mapping[str, bytes | None]
    files_read: tuple[str, ...]
    evidence: Evidence | None = None
    dump: bytes = b""
    exited: bool = True
    written: tuple[Span, ...] = ()
    """The memory that it stored to, roughly."""
    answered: tuple[tuple[Question, str], ...] = ()
    """Each with a digest of its answer."""
    memory_use: MemoryUse = field(default_factory=MemoryUse)
    activity: Activity = Activity()
    whole_output: bytes | None = None
    """With the lines that `output` leaves out, if there are any."""
    worst_cases: tuple[WorstCase, ...] = ()
    idle_cycles: int = 0
    """Those of `cost` that went to the code that [layout] idle names."""

    @property
    def work_cycles(self) -> int:
        return self.cost.cycles - self.idle_cycles


Disturbance = Literal["ones", "noise", "interrupts"]
"""Unknown registers read as ones, or as noise, or each enabled interrupt is raised once."""


EventKind = Literal["print", "write", "exit", "crash", "forbidden", "cut"]
"""The last four end a run. "forbidden" is a crash that moved code is the victim of."""


class Event(NamedTuple):
    """Something that a disturbed run did, which shows from outside."""

    ticks: int
    kind: EventKind
    what: str
    """The line printed, the register's address, the exit status, or the fault and its place."""
    value: int | None = None
    """What was written, unless it is an address in the image."""


@dataclass(frozen=True)
class DisturbedRun:
    """A short boot under conditions that no workload sets. It may well have crashed."""

    workload: str
    disturbance: Disturbance
    events: tuple[Event, ...]
    blocks: Blocks
    """In the order in which they first ran. The moments of `memory_use` count these."""
    memory_use: MemoryUse
    reads_wildly: bool
    """It loaded from another function's code, or from watched memory that it never stored to."""
