"""The frozen values that the steps hand to one another."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from pgo_tool.model.reasons import Reason

if TYPE_CHECKING:  # An unchanged link never loads NumPy.
    import numpy as np
    from numpy.typing import NDArray

Ints: TypeAlias = "NDArray[np.int64]"
Floats: TypeAlias = "NDArray[np.float64]"
Flags: TypeAlias = "NDArray[np.bool_]"
BlockIds: TypeAlias = "NDArray[np.int32]"
Worked: TypeAlias = MutableMapping[bytes, bytes]
"""What steps of a search gave, by a digest of all that they read. It changes no result."""
Replacement = Literal["lru", "random", "round-robin", "fifo", "unknown"]
"""Fifo is round-robin. An "unknown" one is counted as LRU, and searched as LRU and random."""
CYCLE_MODEL = 2
"""Goes up when the same run gets other cycles, so that nobody compares the two."""
MemoryKind = Literal["ram", "data-ram", "flash"]
"""Code cannot run from "data-ram", and a plain store cannot change "flash"."""
Content = Literal["code", "constants", "variables", "stack"]


def align_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment


class Span(NamedTuple):
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end

    def holds_each(self, addresses: Ints) -> Flags:
        return (addresses >= self.start) & (addresses < self.end)


@dataclass(frozen=True)
class Switch:
    """The bits of a register that turn a cache on."""

    address: int
    bits: int
    is_on_at_reset: bool = False
    is_followed: bool = True
    """False where the cache counts as on throughout, and the bits are only watched."""


@dataclass(frozen=True)
class Cache:
    """The shape of a cache. `Machine.caches` says which memories it serves."""

    size: int
    ways: int
    line: int
    replacement: Replacement = "lru"
    seed: int = 1
    unified: bool = False
    """Loads and stores share it with code."""
    switch: Switch | None = None
    jump_cycles: int = 0
    """What even a hit waits, unless its line follows the last one."""

    @property
    def sets(self) -> int:
        return self.size // (self.ways * self.line)


@dataclass(frozen=True)
class Memory:
    name: str
    span: Span
    miss_cycles: int = 0
    cache: Cache | None = None
    room: Span | None = None
    """The part that a layout may fill with code. Only a fast memory has one."""
    alias: int | None = None
    """A second address of its first byte."""
    kind: MemoryKind | None = None
    """None where nothing says what it is."""
    sequential_cycles: int | None = None
    """The wait for the line that follows the last one read, where it is not `miss_cycles`."""
    line_buffer: int = 8
    """The bytes that one read brings, if there is no cache."""
    prefetch: bool = False
    """It reads the next line while the core runs one."""
    dma: bool | None = None
    """Whether every DMA controller reaches it. None where nothing says so."""
    holds: tuple[Content, ...] = ()
    data_room: Span | None = None
    """The part that a layout may fill with data. If it holds code too, the two compete."""

    @property
    def next_line_cycles(self) -> int:
        return self.miss_cycles if self.sequential_cycles is None else self.sequential_cycles

    @property
    def has_wait_states(self) -> bool:
        return self.miss_cycles > 0

    @property
    def is_unified(self) -> bool:
        """True if loads and stores come here through the cache for code."""
        return self.has_wait_states and self.cache is not None and self.cache.unified

    @property
    def is_slow(self) -> bool:
        """True if code waits here, and the layout has no room here to move code into."""
        return self.has_wait_states and self.room is None


class MachineCache(NamedTuple):
    """One cache of a machine, with the memories whose lines compete for it."""

    shape: Cache
    memories: tuple[Memory, ...]

    def serves_each(self, addresses: Ints) -> Flags:
        served = self.memories[0].span.holds_each(addresses)
        for memory in self.memories[1:]:
            served |= memory.span.holds_each(addresses)
        return served


@dataclass(frozen=True)
class Machine:
    cpu: str
    memories: tuple[Memory, ...]
    shared_caches: tuple[tuple[str, ...], ...] = ()
    """Groups of memories, by name, that are behind one cache. Any other has its cache to itself."""
    data_cache: Cache | None = None
    """It is before every memory with wait states, but those that have a unified cache."""

    @property
    def prices_data(self) -> bool:
        """Whether loads and stores wait. A flash with a cache for code does not say so."""
        slow = [memory for memory in self.memories if memory.has_wait_states]
        return any(
            self.data_cache or (m.cache.unified if m.cache else m.kind in ("ram", "data-ram"))
            for m in slow
        )

    @property
    def caches(self) -> tuple[MachineCache, ...]:
        """The caches, each in the place of the first memory that it serves."""
        leaders = {name: group[0] for group in self.shared_caches for name in group}
        caches: dict[str, MachineCache] = {}
        for memory in self.memories:
            if memory.cache and memory.has_wait_states:
                leader = leaders.get(memory.name, memory.name)
                shape, others = caches.get(leader, (memory.cache, ()))
                if shape != memory.cache:
                    raise ValueError(f"{memory.name} shares a cache, but describes another one")
                caches[leader] = MachineCache(shape, (*others, memory))
        return tuple(caches.values())

    @property
    def switches(self) -> tuple[Switch, ...]:
        shapes = [*(memory.cache for memory in self.memories), self.data_cache]
        return tuple(dict.fromkeys(shape.switch for shape in shapes if shape and shape.switch))

    def cache_of(self, memory: Memory | None) -> MachineCache | None:
        return next((cache for cache in self.caches if memory in cache.memories), None)

    @property
    def fast(self) -> dict[str, Span]:
        """The room in each fast memory, the fastest first."""
        ranked = sorted(self.memories, key=lambda memory: memory.miss_cycles)
        return {memory.name: memory.room for memory in ranked if memory.room}

    @property
    def for_data(self) -> list[Memory]:
        """The memories that take data, the fastest first."""
        takers = (memory for memory in self.memories if memory.data_room)
        return sorted(takers, key=lambda memory: memory.miss_cycles)

    @property
    def rooms(self) -> dict[str, Span]:
        """All that a layout may fill in each memory, with code or with data."""
        return self.fast | {m.name: m.data_room for m in self.memories if m.data_room}

    def is_slow(self, address: int) -> bool:
        memory = self.memory_at(address)
        return memory is not None and memory.is_slow

    def memory_at(self, address: int) -> Memory | None:
        return next((memory for memory in self.memories if memory.span.holds(address)), None)


class UnitKey(NamedTuple):
    """Names a unit in every link of the same objects."""

    section: str
    file: str = ""
    """The object or archive as the linker spells it. Empty where it has no lasting name."""
    member: str = ""
    """Without a file, the end of a temporary object's name, where that tells data apart."""
    twin: int = 0
    """Counts the earlier units that agree in all of the above."""


class Function(NamedTuple):
    name: str
    offset: int
    size: int


class Call(NamedTuple):
    """A direct call or jump out of a unit, seen through any veneer."""

    site: int
    """The offset just past the instruction."""
    callee: int
    entry: int
    """The target's offset in the callee."""
    veneer: int | None = None
    """The unit that carries the call in this image, if it is out of direct reach."""


@dataclass(frozen=True)
class Unit:
    """What is placed as a whole: an input section, or a function where there is no link map."""

    key: UnitKey
    address: int
    size: int
    align: int
    output: str
    functions: tuple[Function, ...] = ()
    source: str = ""
    calls: tuple[Call, ...] = ()
    is_veneer: bool = False
    is_copy: bool = False
    """Splitting made it: a copy of hot blocks, or a stub that jumps between memories."""
    tied: tuple[int, ...] = ()
    """The units that it reaches in a way that no veneer can extend. They move with it."""
    fixed: Reason | None = None
    """Why the unit must stay where the project put it."""
    defined_in: tuple[str, ...] = ()
    """The files of its functions, by the debug data, where link-time optimisation hides them."""

    @property
    def name(self) -> str:
        return self.functions[0].name if self.functions else self.key.section

    @property
    def end(self) -> int:
        return self.address + self.size

    def function_at(self, offset: int) -> str:
        earlier = [function for function in self.functions if function.offset <= offset]
        return max(earlier, key=lambda function: function.offset).name if earlier else self.name


@dataclass(frozen=True)
class Veneers:
    """What the linker adds to a call that is out of reach."""

    size: int
    instructions: int
    reach: int
    pooled: bool = True
    """True if they gather at the end of the output section, false if they follow a caller."""
    align: int = 4
    cycles: int = 1
    """What the core takes for one."""
    low_reach: int = 0
    """They read a literal. Behind a data cache, we rewrite those to addresses below this."""
    low_cycles: int = 0
    """What the core takes for one of those."""


@dataclass(frozen=True)
class Image:
    """The code of one linked program. Units are in address order and referred to by index."""

    units: tuple[Unit, ...]
    veneers: Veneers
    flash_bytes: int

    @cached_property
    def index(self) -> dict[UnitKey, int]:
        return {unit.key: index for index, unit in enumerate(self.units)}

    @cached_property
    def addresses(self) -> list[int]:
        return [unit.address for unit in self.units]

    def unit_at(self, address: int) -> int | None:
        index = bisect_right(self.addresses, address) - 1
        return index if index >= 0 and address < self.units[index].end else None

    def units_at(self, addresses: Ints) -> Ints:
        """The index of the unit that holds each address, or -1."""
        starts, ends = self._bounds
        before = starts.searchsorted(addresses, side="right") - 1
        before[addresses >= ends[before]] = -1
        return before

    @cached_property
    def _bounds(self) -> tuple[Ints, Ints]:
        import numpy as np

        ends = [*(unit.end for unit in self.units), 0]
        return np.array([unit.address for unit in self.units], np.int64), np.array(ends, np.int64)


@dataclass(frozen=True)
class Blocks:
    """Straight runs of instructions, as columns. Blocks may overlap."""

    start: Ints
    size: Ints
    instructions: Ints


ObjectKind = Literal["code", "constants", "variables", "stack", "heap"]
"""The loads from "code" read its literal pools and jump tables."""


class DataObject(NamedTuple):
    """What loads and stores are counted by: an input section, or a symbol where there is no map."""

    key: UnitKey
    kind: ObjectKind
    address: int
    size: int
    """0 for the stack, whose address is its top and whose offsets are negative."""
    symbols: tuple[Function, ...] = ()
    """Its variables, the largest first, or its functions."""
    source: str = ""

    @property
    def name(self) -> str:
        return self.symbols[0].name if self.symbols else self.key.section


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


class Access(NamedTuple):
    """The loads or the stores of one block, to bytes of watched memory that lie close together."""

    kind: Literal["load", "store"]
    span: Span
    pc: int
    """The start of the block."""
    first: int
    last: int
    """The moments of the first and the last of them."""
    is_fill: bool = False
    """They are stores of one and the same value, which together cover 64 bytes or more."""


OutageCause = Literal["off", "not-executable", "not-writable"]


class Ban(NamedTuple):
    """Memory that cannot take code at present, or not run it. The fields are as in `Outage`."""

    span: Span
    cause: OutageCause
    by: str


class Outage(NamedTuple):
    """A stretch of time in which some watched memory could not take code, or not run it."""

    span: Span
    cause: OutageCause
    """Memory that is "off" is disabled or cut short, and its contents do not count afterwards."""
    by: str
    """What says so, as a message names it: "ITCMCR", "MPU", "PMP", "FlexRAM" and so on."""
    pc: int | None
    """The code that began it. None if it is so from reset."""
    first: int
    last: int | None
    """The moment at which it ended. None if it lasted to the end of the run."""


class SetUp(NamedTuple):
    """The writes of one piece of code to a register that sets watched memory up."""

    span: Span
    by: str
    """As in `Outage`, or a name such as "PWR" or "FMC" from the chip's preset."""
    pc: int
    first: int
    last: int
    is_heeded: bool = True
    """False if it is for all RAM, and start-up had filled its own variables before."""


@dataclass(frozen=True)
class MemoryUse:
    """What a run did to the fast memory that we might take, and when.

    A moment is the number of distinct blocks that had begun to run. So an event came before the
    first run of the block with index `i` if its moment is at most `i`. An address in an alias is
    given as the memory's own address.
    """

    accesses: tuple[Access, ...] = ()
    changed: tuple[Span, ...] = ()
    """The bytes whose last store was not part of a fill."""
    outages: tuple[Outage, ...] = ()
    set_ups: tuple[SetUp, ...] = ()
    enabled: Mapping[int, int] = field(default_factory=dict)
    """The moment at which each interrupt was first enabled: by its index in the vector table on a
    Cortex-M, and by its cause on RISC-V."""
    taken: Mapping[int, int] = field(default_factory=dict)
    """Likewise, when each was first taken. On RISC-V, a trap that is no interrupt is `~cause`."""
    regions: tuple[tuple[Span, int], ...] = ()
    """The regions that an MPU was given, each with the code that gave it."""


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
    memory_use: MemoryUse = MemoryUse()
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


@dataclass(frozen=True)
class DataProfile:
    """The loads and stores of one workload, by object and offset."""

    objects: tuple[DataObject, ...]
    """Those that it used."""
    loads: Ints
    stores: Ints
    """Exact, for each object."""
    trace: BlockIds
    """The object of each access in the sample of `DataRecording`. Two more columns follow."""
    offsets: BlockIds
    steps: BlockIds
    """Positions in the workload's trace of blocks, which never fall."""
    runs_per_access: float
    """How many accesses, and so misses, one of the sample stands for."""

    @property
    def addresses(self) -> Ints:
        """Those of the sample, with each object where it is now."""
        import numpy as np

        return np.array([o.address for o in self.objects], np.int64)[self.trace] + self.offsets


@dataclass(frozen=True)
class WorkloadProfile:
    name: str
    weight: float
    counts: Ints
    trace: BlockIds
    """Empty where the order of execution is unknown."""
    data: DataProfile | None = None
    pace: float | None = field(default=None, kw_only=True)
    """The core's cycles for a mean instruction. None where they were not counted."""

    @property
    def runs_per_step(self) -> float:
        """How many executions one step of the trace stands for."""
        return float(self.counts.sum() / max(len(self.trace), 1))


@dataclass(frozen=True)
class Profile:
    """Counts by unit and offset, so that it holds wherever the code is."""

    units: Ints
    """The unit that each block is in."""
    blocks: Blocks
    """Their starts are offsets in the unit."""
    workloads: tuple[WorkloadProfile, ...]

    @property
    def has_order(self) -> bool:
        return any(len(workload.trace) for workload in self.workloads)


class Goal(NamedTuple):
    """A worst case for the search to aim at, with the baseline's calls."""

    subject: Timed
    limit: int
    paths: tuple[CallPath, ...]

    @property
    def is_binding(self) -> bool:
        """True for a deadline. Handlers get only the room that those leave."""
        return not self.subject.is_interrupt


@dataclass(frozen=True)
class Rules:
    """What the user asked of the layout, by unit index."""

    pinned: tuple[int, ...] = ()
    """Must be in fast memory."""
    preferred: tuple[int, ...] = ()
    """Get fast memory in this order, as far as they fit, ahead of the profile's choice."""
    excluded: Mapping[int, Reason] = field(default_factory=dict)
    """Never go to fast memory, and why."""
    algorithm: str = "O2"
    effort: int = 2
    spare: tuple[int, ...] = field(default=(), kw_only=True)
    """Never ran, and get fast memory in this order ahead of other code that never ran."""
    serves: Mapping[int, Timed] = field(default_factory=dict, kw_only=True)
    """For a preferred or spare unit, the worst case that it is there for."""
    seed: int = field(default=0, kw_only=True)
    """Only the benchmarks change it, to tell the search's skill from its luck."""
    goals: tuple[Goal, ...] = field(default=(), kw_only=True)
    """What those units were chosen by. Splitting chooses again, among its copies."""
    worked: Worked | None = field(default=None, kw_only=True)


class Slot(NamedTuple):
    unit: UnitKey
    offset: int | None = None
    """From the start of the ordered code. None follows the previous unit."""


class Chain(NamedTuple):
    """Basic blocks of one unit that are copied as one run, by their offsets."""

    unit: UnitKey
    blocks: tuple[int, ...]
    inverted: tuple[int, ...] = ()
    """The blocks whose condition mostly fails."""
    immediates: bool = False
    """The copy builds its constants with instructions, and does not load them from literals."""


Ground = Literal[
    # A unit is in fast memory because:
    "pinned",  # `Rules.pinned` has it.
    "priority",  # `Rules.preferred` has it.
    "gain",  # it gains at least the going rate.
    "saves-veneers",  # it reaches the going rate only by joining its callers or callees.
    "fills-room",  # it is below the going rate, but fits the room that the others leave.
    # It is in or out because:
    "tied",  # it must stay with its `partner`.
    # It is left out because:
    "excluded",  # `Rules.excluded` has it.
    "out-of-reach",  # one of its calls would not reach, and the linker makes no veneers.
    "too-large",  # it is larger than the whole room.
    "outranked",  # it has a priority, but pins and higher priorities leave no room for it.
    "never-runs",  # the profile does not have it, or there is no profile.
    "needs-veneers",  # the veneers for its calls would cost more than it is ahead.
    "no-gain",  # the search found no layout that is faster for moving it.
    "outbid",  # it gains less than the going rate.
    "no-room",  # it gains enough, but does not fit beside a choice that gains more in all.
]


class Decision(NamedTuple):
    """Why the search put a unit in fast memory or left it out, with the figures that it went by.

    The figures are for the unit together with those that are tied to it. They are the search's
    own estimates, which only rank code: they are not what a run would count.
    """

    ground: Ground
    memory: str = ""
    """The fast memory that it is in, or else the one that it came closest to."""
    measure: Literal["cycles", "instructions"] = "instructions"
    gain: float = 0.0
    """The cycles that it saves in that memory, or the instructions that it executes."""
    rate: float = 0.0
    """The gain for each of its bytes."""
    going_rate: float = 0.0
    """The rate at which the memory is full, if it is filled from the highest rate down."""
    rank: int = 0
    """Its place, from 1, by rate or in `Rules.preferred`. 0 if it did not compete."""
    ranked: int = 0
    """How many places there are."""
    calls: int = 0
    """The calls between it and the code on its own side that would need veneers if it changed."""
    partner: int | None = None


AreaKind = Literal["stack", "rodata", "data", "bss"]


class Movable(NamedTuple):
    """An input section of data that our script can take."""

    object: DataObject
    kind: AreaKind
    align: int


class Area(NamedTuple):
    """The stretch of a fast memory that one kind of data takes."""

    memory: str
    kind: AreaKind
    span: Span
    members: tuple[tuple[UnitKey, int], ...] = ()
    """Each object with its address."""

    @property
    def is_loaded(self) -> bool:
        return self.kind in ("rodata", "data")


class DataDecision(NamedTuple):
    """Why an object is in a fast memory or left out."""

    ground: Literal[
        "pinned", "priority", "stored", "deadline", "gain", "held", "too-large", "outbid", "no-gain"
    ]
    memory: str
    gain: float = 0.0
    """The cycles that the search reckons it to save there."""
    reason: Reason | None = None
    """What holds it."""


@dataclass(frozen=True)
class DataPlan:
    areas: tuple[Area, ...] = ()
    ordered: tuple[UnitKey, ...] = ()
    """The objects that stay in their output section, and go ahead of the others of their rule."""
    decisions: Mapping[UnitKey, DataDecision] = field(default_factory=dict, compare=False)

    def __bool__(self) -> bool:
        return bool(self.areas or self.ordered)

    @property
    def has_pins(self) -> bool:
        return any(decision.ground == "pinned" for decision in self.decisions.values())

    @property
    def stack(self) -> Area | None:
        return next((area for area in self.areas if area.kind == "stack"), None)


@dataclass(frozen=True)
class Plan:
    fast: Mapping[str, tuple[UnitKey, ...]] = field(default_factory=dict)
    """What each fast memory holds, in address order."""
    ordered: tuple[Slot, ...] = ()
    """The code that leads slow memory. The rest follows in the project's own order."""
    veneer_offset: int | None = None
    """Where the veneers of the ordered code start."""
    end_offset: int | None = None
    """What all the code is padded to, so that the constants behind it have known addresses."""
    origin: int | None = None
    """The address that the offsets count from. None is the first cache line of the ordered code."""
    chains: tuple[Chain, ...] = ()
    """The hot paths that are copied."""
    decisions: Mapping[int, Decision] = field(default_factory=dict, compare=False, repr=False)
    """Why each unit that is not fixed is in or out of fast memory, by its index in the image that
    was searched. A plan file does not store these."""
    data: DataPlan = DataPlan()

    @property
    def is_empty(self) -> bool:
        return not (self.ordered or any(self.fast.values()) or self.data)


@dataclass(frozen=True)
class SweepRow:
    """What the order of priority gives with `size` bytes of the fastest memory."""

    size: int
    share: float
    """Of the instructions, those that run from it."""
    functions: int
    cycles: int | None
    """Modelled. None if there is a cache and the order of execution is unknown."""


@dataclass(frozen=True)
class Partition:
    """One way to deal fast memory out between SRAM and cache."""

    sram: int
    cache: int
    cycles: int
    best: bool
