"""The keys of pgo.toml. docs/configuration.md describes each."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from pgo_tool.config.checks import ChecksTable
from pgo_tool.config.fields import DiskSize, Name, Positive, Size, Table
from pgo_tool.config.simulation import SimulatorTable, WorkloadTable, seconds
from pgo_tool.model import Content, MemoryKind, Replacement, Span


class EnableTable(Table, frozen=True):
    """The bits of a register that turn a cache on."""

    address: Annotated[int, Meta(ge=0, le=0xFFFFFFFC, multiple_of=4)]
    bits: Annotated[int, Meta(gt=0, le=0xFFFFFFFF)]
    at_reset: bool = False


class CacheTable(Table, frozen=True):
    """The geometry and replacement policy of a memory's cache."""

    size: Size
    ways: Annotated[int, Meta(gt=0, le=64)]
    line: Size
    replacement: Replacement = "lru"
    seed: Positive = 1
    name: Name | None = None
    jump_cycles: Annotated[int, Meta(ge=0, le=1000)] = 0
    unified: bool = False
    enable: EnableTable | None = None


class TargetTable(Table, frozen=True):
    """The [target] table: the processor, and how it boots."""

    cpu: str = ""
    preset: Name | None = None
    svd: Path | None = None
    vectors: str | None = None
    copy_before: Name | None = None
    data_cache: CacheTable | None = None

    @property
    def late_copy(self) -> str | None:
        """The function before which fast memory is filled, or None if that is done at reset."""
        return None if self.copy_before == "reset" else self.copy_before


class PartitionTable(Table, frozen=True):
    """One way in which a chip can divide its fast memory between SRAM and cache."""

    sram: Size
    cache: Size


class MemoryTable(Table, frozen=True):
    """A [[memory]]. What it leaves out comes from the preset's memory at the same address."""

    name: Name
    holds: tuple[Content, ...] | None = None
    kind: MemoryKind | None = None
    budget: Size | None = None
    guard: Size | None = None
    stack: Size | None = None
    origin: Size | None = None
    length: Size | None = None
    alias: Size | None = None
    miss_cycles: Annotated[int, Meta(ge=0, le=100_000)] | None = None
    sequential_cycles: Annotated[int, Meta(ge=0, le=100_000)] | None = None
    line_buffer: Literal[4, 8, 16, 32, 64] | None = None
    prefetch: bool | None = None
    dma: bool | None = None
    cache: CacheTable | None = None
    splits: tuple[PartitionTable, ...] | None = None

    @property
    def holds_code(self) -> bool:
        return "code" in (self.holds or ())

    @property
    def span(self) -> Span:
        origin = int(self.origin or 0)
        return Span(origin, origin + (self.length or 0))


class LayoutTable(Table, frozen=True):
    """The [layout] table: how the layout is searched for, and what it must obey."""

    algorithm: Literal["O1", "O2"] = "O2"
    effort: Annotated[int, Meta(ge=1, le=5)] = 2
    pin: tuple[Name, ...] = ()
    pin_with_callees: tuple[Name, ...] = ()
    exclude: tuple[Name, ...] = ()
    release: tuple[Name, ...] = ()
    reconsider: tuple[Name, ...] = ()
    idle: tuple[Name, ...] = ()
    priorities: Path | None = None
    plan: Path | None = None
    start_from: Path | None = None
    min_gain: Annotated[float, Meta(ge=0, le=100)] = 1.0
    split: bool = False
    compiler_profile: bool = False

    @property
    def patterns(self) -> tuple[str, ...]:
        """All the patterns that name functions or files."""
        return (*self.pin, *self.pin_with_callees, *self.exclude, *self.idle)


class DeadlineTable(Table, frozen=True):
    """A [[deadline]]: the most that one call of a function may take."""

    function: Name
    cycles: Positive | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if (self.cycles is None) == (self.time is None):
            raise ValueError('give one limit, such as cycles = 3000 or time = "5us"')
        if self.time is not None:
            seconds(self.time)

    def limit(self, clock: int) -> int:
        """In whole cycles. The rounding only takes out the error of a float."""
        return self.cycles or int(round(seconds(self.time or "") * clock, 3))


class StoreTable(Table, frozen=True):
    """The [cache] table: where results are kept on disk, and how many bytes of them."""

    folder: Path | None = None
    size: DiskSize | None = None


class Config(Table, frozen=True):
    """The whole of pgo.toml. Once it is loaded, the paths in its tables are absolute."""

    path: Path
    target: TargetTable
    memories: tuple[MemoryTable, ...] = field(name="memory", default=())
    workloads: tuple[WorkloadTable, ...] = field(name="workload", default=())
    deadlines: tuple[DeadlineTable, ...] = field(name="deadline", default=())
    simulator: SimulatorTable = SimulatorTable()
    layout: LayoutTable = LayoutTable()
    cache: StoreTable = StoreTable()
    checks: ChecksTable | None = None
    preset_memories: tuple[MemoryTable, ...] = ()
    preset_resizable: tuple[Span, ...] = ()
    """The preset's memories that start-up may shrink or switch off."""
    imported: tuple[WorkloadTable, ...] = ()
    """The workloads that bring their profile. `workloads` keeps those that we run."""
    held_out_profiles: tuple[WorkloadTable, ...] = ()
    """Those of them that are held out. They are not among the `imported`."""

    def weighted(self, figures: Iterable[int]) -> float:
        """The weighted sum of one figure for each workload, without those that are held out."""
        return sum(w.training_weight * n for w, n in zip(self.workloads, figures, strict=True))
