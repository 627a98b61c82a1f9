"""Turns runs, which count by address, into a profile, which counts by unit and offset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgo_tool.model import (
    BlockIds,
    Blocks,
    DataObject,
    Flags,
    Image,
    Ints,
    Profile,
    Recording,
    Run,
    WorkloadProfile,
)
from pgo_tool.profile.attribute_data import data_profile
from pgo_tool.profile.joining import joined
from pgo_tool.support.arrays import thinned

_OFFSET_BITS, _SIZE_BITS = 26, 14
_MOST_STEPS = 9 << 20  # In all, so that hundreds of workloads take the search no longer than one.


def attribute(
    image: Image, runs: Sequence[Run], weights: Sequence[float], objects: Sequence[DataObject] = ()
) -> Profile:
    """Makes a profile of the runs.

    It leaves out veneers, since each layout has its own, code that only waits, and the runs that
    have no weight.
    """
    runs = [
        replace(run, recording=joined(run.recording, image))
        for run, weight in zip(runs, weights, strict=True)
        if weight
    ]
    weights = [weight for weight in weights if weight]
    starts = np.array([*(unit.address for unit in image.units), 0], np.int64)
    counted = np.array([*(not unit.is_veneer for unit in image.units), False])
    keys = []
    for run in runs:
        blocks = run.recording.blocks
        units = image.units_at(blocks.start)
        place = units << _OFFSET_BITS | blocks.start - starts[units]
        kept = counted[units] & ~_only_waits(run.recording, units)
        keys.append(np.where(kept, place << _SIZE_BITS | blocks.size, -1))
    merged = np.unique(np.concatenate([[-1], *keys]))[1:]

    instructions = np.zeros(len(merged), np.int64)
    workloads = []
    for run, weight, run_keys in zip(runs, weights, keys, strict=True):
        kept = run_keys >= 0
        ids = np.where(kept, np.searchsorted(merged, run_keys), -1).astype(np.int32)
        counts = np.zeros(len(merged), np.int64)
        np.add.at(counts, ids[kept], (run.recording.counts - _waits(run.recording))[kept])
        instructions[ids[kept]] = run.recording.blocks.instructions[kept]
        trace = ids[thinned(run.recording.trace, _MOST_STEPS // len(runs))]
        data = None
        if run.recording.data and objects:
            steps = _steps(len(run.recording.trace), trace >= 0, _MOST_STEPS // len(runs))
            data = data_profile(objects, run.recording.data, steps)
        executed = (run.recording.counts * run.recording.blocks.instructions)[kept].sum()
        pace = round(float(run.recording.core_cycles[kept].sum() / max(executed, 1)), 6)
        workloads.append(
            WorkloadProfile(run.workload, weight, counts, trace[trace >= 0], data, pace=pace)
        )
    offsets = merged >> _SIZE_BITS & (1 << _OFFSET_BITS) - 1
    blocks = Blocks(offsets, merged & (1 << _SIZE_BITS) - 1, instructions)
    return Profile(merged >> _SIZE_BITS + _OFFSET_BITS, blocks, tuple(workloads))


def _steps(length: int, is_kept: Flags, most: int) -> BlockIds:
    """Gives each step of a recording's trace its place in the profile's, or -1."""
    kept = thinned(np.arange(length, dtype=np.int32), most)[is_kept]
    steps = np.full(length, -1, np.int32)
    steps[kept] = np.arange(len(kept), dtype=np.int32)
    return steps


def _waits(recording: Recording) -> Ints:
    waits = np.zeros(len(recording.counts), np.int64)
    waits[list(recording.waits)] = list(recording.waits.values())
    return waits


def _only_waits(recording: Recording, units: Ints) -> Flags:
    """Marks the blocks that mostly wait, and every block of a unit that does little else."""
    waits, instructions = _waits(recording), recording.blocks.instructions
    waiting = 2 * waits >= recording.counts
    idle = np.bincount(units + 1, waits * instructions * waiting)
    busy = np.bincount(units + 1, recording.counts * instructions * ~waiting)
    result: Flags = waiting | (8 * busy <= idle)[units + 1]
    return result
