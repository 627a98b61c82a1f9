"""Starts each function where its paths take the fewest reads of a memory that has no cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgo_tool.layout.order.addresses import Placed, pack, padding
from pgo_tool.layout.pieces import Piece, locate
from pgo_tool.layout.traffic import Traffic
from pgo_tool.model import Floats, Image, Machine
from pgo_tool.timing.cycles import Timing

_FINEST_PHASE = 2
_PRICES = [2.0**power for power in range(-24, 1)]
"""For a byte of padding, as shares of all the stalls."""


def in_phase(
    image: Image,
    traffic: Traffic,
    machine: Machine,
    pieces: Sequence[Piece],
    start: int,
    most_padding: int,
) -> Placed:
    """Lays the pieces in their order, with the padding that saves the most stalls."""
    memory = machine.memory_at(start)
    assert memory
    stalls = _stalls_by_phase(image, traffic, Timing(machine), pieces, memory.line_buffer)
    total = stalls.min(axis=1).sum()
    attempts = (_padded(pieces, stalls, start, total * price) for price in _PRICES)
    return next((a for a in attempts if padding(a, start) <= most_padding), pack(pieces, start))


def _stalls_by_phase(
    image: Image, traffic: Traffic, timing: Timing, pieces: Sequence[Piece], line: int
) -> Floats:
    """Replays the trace with all pieces at one phase, since each jump reads a line anyway."""
    owners, offsets = locate(pieces, len(image.units))
    addresses = np.array([unit.address for unit in image.units], np.int64)
    lines = (addresses - offsets) // line * line + offsets
    stalls = np.zeros((line // _FINEST_PHASE, len(pieces) + 1))
    for number, row in enumerate(stalls):
        starts = np.where(owners >= 0, lines + number * _FINEST_PHASE, addresses)
        blocks = replace(traffic.blocks, start=starts[traffic.units] + traffic.blocks.start)
        for trace, weight in traffic.parts:
            np.add.at(row, owners[traffic.units], weight * timing.replay(blocks, trace).cycles)
    return stalls.T[:-1]


def _padded(pieces: Sequence[Piece], stalls: Floats, address: int, byte_price: float) -> Placed:
    placed, line = [], stalls.shape[1] * _FINEST_PHASE
    for piece, row in zip(pieces, stalls.tolist(), strict=True):
        gaps = range(
            -address % piece.align, max(line, piece.align), max(piece.align, _FINEST_PHASE)
        )
        costs = {
            gap: row[(address + gap) % line // _FINEST_PHASE] + byte_price * gap for gap in gaps
        }
        address += min(costs, key=costs.__getitem__)
        placed.append((piece, address))
        address += piece.size
    return placed
