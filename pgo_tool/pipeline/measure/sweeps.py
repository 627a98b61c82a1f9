"""Sweeps the size of fast memory, and the chip's partitions of it between SRAM and cache."""

from collections.abc import Sequence
from typing import NamedTuple

from pgo_tool.config.schema import Config
from pgo_tool.layout.select.sweep import Sweep
from pgo_tool.model import Partition, SweepRow
from pgo_tool.project.program import Job, Program

DEFAULT_SIZES = range(4 << 10, (80 << 10) + 1, 4 << 10)
"""What Analog Devices' PGO Linker sweeps by default."""


class Swept(NamedTuple):
    sweep: Sweep | None
    rows: tuple[SweepRow, ...]
    partitions: tuple[Partition, ...]


def sweep_of(job: Job[Program], sizes: Sequence[int]) -> Sweep:
    assert job.profile
    return Sweep(job.program.image, job.profile, job.program.machine, job.rules, sizes)


def sweep_for_report(job: Job[Program]) -> Swept:
    """The sweep, with figures for no fast memory, each default size and each partition."""
    if job.profile is None:
        return Swept(None, (), ())
    sweep = sweep_of(job, DEFAULT_SIZES)
    partitions = sweep.splits(partitions_of(job.program.config))
    return Swept(sweep, tuple(sweep.rows([0, *DEFAULT_SIZES])), tuple(partitions))


def partitions_of(config: Config) -> list[tuple[int, int]]:
    """The bytes of SRAM and of cache in each partition that the chip offers."""
    tables = (memory.splits for memory in (*config.memories, *config.preset_memories))
    partitions = next((table for table in tables if table is not None), ())
    return [(int(partition.sram), int(partition.cache)) for partition in partitions]
