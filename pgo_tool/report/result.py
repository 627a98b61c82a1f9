"""report.json. docs/formats.md describes it."""

from typing import Literal

import msgspec
from msgspec import Struct

from pgo_tool.model import Cache, Cost, ObjectKind, Partition, SweepRow
from pgo_tool.model.findings import Finding, StackUse

VERSION = 1


class Amount(Struct, frozen=True):
    """Of code."""

    bytes: int = 0
    functions: int = 0


class Coverage(Struct, frozen=True):
    code: Amount = Amount()
    reached: Amount = Amount()
    trained: Amount = Amount()
    """What the workloads that are not held out reached."""


class Load(Struct, frozen=True):
    """The modelled cycles of work, as a share of the clock's cycles in the simulated time."""

    baseline: float
    optimized: float


class HandlerResult(Struct):
    """The worst call of an interrupt's handler, in modelled cycles."""

    interrupt: str
    function: str
    calls: int
    baseline: int
    optimized: int
    is_cut: bool = False
    """A call was too long to be timed to its end."""


class DeadlineResult(Struct):
    function: str
    limit: int
    baseline: int
    optimized: int
    calls: int = 0
    obstacles: list[str] = []
    """If it is missed, what stands in the way."""

    def __post_init__(self) -> None:
        self.obstacles = [_valid(obstacle) for obstacle in self.obstacles]


class WorkloadResult(Struct):
    name: str
    weight: float
    baseline: Cost
    optimized: Cost
    held_out: bool = False
    reached: Amount = Amount()
    untrained: int = 0
    """Its baseline instructions in functions that the profile does not have."""
    load: Load | None = None
    """None without [layout] idle."""


class MemoryResult(Struct):
    name: str
    start: int
    size: int
    miss_cycles: int
    cache: Cache | None
    baseline_sets: list[int]
    """The misses of each set of the cache."""
    optimized_sets: list[int]


class FastUse(Struct):
    name: str
    start: int
    room: int
    used: int
    functions: int
    data: int = 0
    """The bytes of `used` that constants and variables take."""
    objects: int = 0
    stack: int = 0
    """Those that the stack takes."""


class Flash(Struct):
    baseline: int
    optimized: int


class Proof(Struct):
    """What the static proof has covered: every loaded byte is one of these."""

    equal_bytes: int
    relocations: int
    our_bytes: int


class Placed(Struct):
    memory: str
    address: int
    instructions: int
    misses: int
    cycles: int = 0
    data_misses: int = 0
    core_cycles: int = 0
    code_stall_cycles: int = 0
    data_stall_cycles: int = 0

    def __post_init__(self) -> None:
        if self.cycles and not self.core_cycles:  # As in `Cost`.
            self.core_cycles = self.instructions
            self.code_stall_cycles = self.cycles - self.instructions


class Caller(Struct):
    name: str
    memory: str
    calls: int


class CopyPlace(Struct):
    memory: str
    address: int
    size: int


class SharedSection(Struct):
    """An input section that holds several functions, and is placed as a whole."""

    name: str
    size: int
    functions: int

    def __post_init__(self) -> None:
        self.name = _valid(self.name)


class FunctionResult(Struct):
    name: str
    source: str
    size: int
    why: str
    baseline: Placed
    optimized: Placed
    """Its counts include those of the copies."""
    copies: list[CopyPlace] = []
    others: list[str] = []
    """Its aliases. Earlier releases had one entry for a section, with its other functions here."""
    trained: int = 0
    """Its instructions in the profile, by the workloads' weights."""
    callers: list[Caller] = []
    workload_instructions: list[int] = []
    """In the published image, for each workload. Empty if none runs it."""
    workload_cycles: list[int] = []
    section: SharedSection | None = None

    def __post_init__(self) -> None:
        self.name, self.source = _valid(self.name), _valid(self.source)
        self.why, self.others = _valid(self.why), [_valid(name) for name in self.others]
        for caller in self.callers:
            caller.name = _valid(caller.name)


class Accessed(Struct):
    memory: str
    address: int
    loads: int
    stores: int
    misses: int
    stall_cycles: int


class ObjectResult(Struct):
    name: str
    source: str
    section: str
    kind: ObjectKind
    size: int
    others: list[str]
    """Its further symbols."""
    baseline: Accessed | None
    """None if that image lacks the object, or never uses it."""
    optimized: Accessed | None
    why: str = ""
    """Empty unless a memory holds its kind."""
    held_gain: int = 0
    """The estimated cycles that it would save, if it stays for want of proof."""

    def __post_init__(self) -> None:
        self.name, self.source, self.section = map(_valid, (self.name, self.source, self.section))
        self.why, self.others = _valid(self.why), [_valid(name) for name in self.others]


class AllocationSite(Struct):
    """A call of an allocator, and the waits for the blocks that it got."""

    function: str
    file: str | None
    line: int | None
    calls: int
    bytes: int
    misses: int
    stall_cycles: int

    def __post_init__(self) -> None:
        self.function = _valid(self.function)


class Result(Struct, kw_only=True):
    version: int = VERSION
    cycle_model: int = 1
    image: str
    cpu: str
    algorithm: str
    published: Literal["optimized", "baseline"]
    compared: list[str]
    """What verification held against the baseline. Empty if nothing ran."""
    proved: Proof | None = None
    """None if the baseline is published."""
    workloads: list[WorkloadResult]
    deadlines: list[DeadlineResult] = []
    handlers: list[HandlerResult] = []
    clock: int = 0
    fast: list[FastUse]
    flash: Flash
    memories: list[MemoryResult] = []
    coverage: Coverage = Coverage()
    notes: list[str]
    held_back: list[str] = []
    """Those of the notes that tell what was left as it was, for want of evidence."""
    caches_off: list[str] = []
    """A sentence for each cache that the firmware never enables."""
    functions: list[FunctionResult]
    objects: list[ObjectResult] = []
    allocations: list[AllocationSite] = []
    data_cache: Cache | None = None
    findings: tuple[Finding, ...] = ()
    waived: tuple[Finding, ...] = ()
    stacks: tuple[StackUse, ...] = ()
    sweep: tuple[SweepRow, ...] = ()
    splits: tuple[Partition, ...] = ()

    def __post_init__(self) -> None:
        self.image, self.notes = _valid(self.image), [_valid(note) for note in self.notes]
        self.held_back = [_valid(note) for note in self.held_back]


def encode_result(result: Result) -> bytes:
    return msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n"


def _valid(text: str) -> str:
    """A path can hold bytes that are not UTF-8, and JSON cannot."""
    return text.encode(errors="replace").decode()
