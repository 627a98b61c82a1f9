"""Counts what the runs of a linked image did, unit by unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgo_tool.model import Image, Ints, Run
from pgo_tool.report.result import Amount


class Tally(NamedTuple):
    """What each unit cost in each run. An array has a row a run, and a column a unit.

    The fields are those of `Cost`.
    """

    instructions: Ints
    misses: Ints
    cycles: Ints
    data_misses: Ints
    core_cycles: Ints
    code_stall_cycles: Ints
    data_stall_cycles: Ints


def tally(image: Image, runs: Sequence[Run]) -> Tally:
    counts = np.zeros((len(Tally._fields), len(runs), len(image.units) + 1), np.int64)
    for row, run in enumerate(runs):
        blocks, misses = run.recording.blocks, run.recording.misses
        executed = run.recording.counts * blocks.instructions
        core, code_stalls = run.recording.core_cycles, run.recording.code_stall_cycles
        data_misses = data_stalls = np.zeros_like(misses)
        if data := run.recording.data:
            data_misses, data_stalls = data.block_misses, data.block_stall_cycles
        cycles = core + code_stalls + data_stalls
        by_block = Tally(executed, misses, cycles, data_misses, core, code_stalls, data_stalls)
        units = image.units_at(blocks.start)
        for table, amounts in zip(counts, by_block, strict=True):
            np.add.at(table[row], units, amounts)
    return Tally(*counts[:, :, :-1])


def by_unit(functions: Tally, owners: Sequence[int]) -> Tally:
    """Adds up the columns of the functions that share a unit. `owners` has the unit of each."""
    firsts = np.unique(owners, return_index=True)[1]
    return Tally(*(np.add.reduceat(table, firsts, axis=1) for table in functions))


def reached(image: Image, runs: Sequence[Run]) -> Amount:
    """The code that any of the runs executed, without veneers."""
    spans = [np.zeros((2, 0), np.int64)]
    for run in runs:
        blocks = run.recording.blocks
        spans.append(np.array([blocks.start, blocks.size])[:, run.recording.counts > 0])
    starts, sizes = np.concatenate(spans, axis=1)
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate((starts + sizes)[order])
    fresh = ends - np.maximum(starts, np.r_[0, ends[:-1]])
    units = image.units_at(starts)
    is_code = np.array([*(not unit.is_veneer for unit in image.units), False])[units]
    return Amount(int(fresh[is_code].sum()), len(np.unique(units[is_code])))
