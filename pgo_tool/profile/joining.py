"""Joins the blocks that the simulator cut in two, since the place of a cut depends on addresses."""

from dataclasses import replace

import numpy as np

from pgo_tool.model import Blocks, Image, Recording

_LONGEST = 4096  # A profile has few bits for the size of a block.


def joined(recording: Recording, image: Image) -> Recording:
    """Each head of a cut block takes in its tail. A tail that never runs alone becomes its head."""
    tails, old = _tails(recording, image), recording.blocks
    if not tails:
        return recording
    columns, counts = np.array([old.start, old.size, old.instructions]), recording.counts.copy()
    following = np.full(len(counts), -1, np.int32)
    for head, tail in reversed(tails):
        if columns[1, head] + columns[1, tail] <= _LONGEST:
            following[head] = tail
            columns[1:, head] += columns[1:, tail]
            counts[tail] -= recording.counts[head]
    for head, tail in tails:
        if following[head] == tail and counts[tail] <= 0:
            columns[:, tail] = columns[:, head]

    trace = recording.trace
    stays = np.ones(len(trace), np.bool_)
    stays[1:] = trace[1:] != following[trace[:-1]]
    if data := recording.data:
        data = replace(data, steps=stays.cumsum(dtype=np.int32)[data.steps] - 1)
    return replace(
        recording, blocks=Blocks(*columns), counts=counts.clip(0), trace=trace[stays], data=data
    )


def _tails(recording: Recording, image: Image) -> list[tuple[int, int]]:
    """Each cut block by address, with the one that goes on from it. Code that waits is left out."""
    blocks, waits = recording.blocks, recording.waits
    starts, ends = blocks.start.tolist(), (blocks.start + blocks.size).tolist()
    block_at = {start: block for block, start in enumerate(starts) if block not in waits}
    return [
        (head, block_at[ends[head]])
        for head in sorted(recording.cuts, key=starts.__getitem__)
        if ends[head] in block_at and head not in waits
        if image.unit_at(starts[head]) == image.unit_at(ends[head])
    ]
