"""What the workloads ran, by unit and offset."""

from __future__ import annotations

from dataclasses import dataclass, field

from pgo_tool.model.addresses import BlockIds, Ints
from pgo_tool.model.image import Blocks, DataObject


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
