"""Turns wanted cache positions into one run of addresses, with colder code in the gaps."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.pieces import Piece
from pgo_tool.model import Image, Ints, Span, align_up

Placed = list[tuple[Piece, int]]
"""Pieces with their addresses, rising."""
_HASTES = 0, 16, 32, 64, 128, 256


class CacheTarget(NamedTuple):
    """Where in the cache a piece should start."""

    piece: Piece
    offset: int
    """Its address, modulo the period of the cache."""


def sequence(
    targets: Sequence[CacheTarget],
    loose: Sequence[Piece],
    spacers: Sequence[Piece],
    start: int,
    period: int,
    line: int,
    precedence: Collection[tuple[Piece, Piece]] = (),
    is_anchored: bool = False,
) -> Placed:
    """Gives addresses at which the pieces fall into the cache as their targets say.

    The last target comes last. The `loose` pieces go anywhere, and `spacers` only into gaps. Of
    each pair in `precedence`, the first is a target, and comes earlier.

    Only the distances between the targets matter to a cache, so the run is built backwards from
    the last one and then shifted by whole lines to `start`. If something else has its place in the
    cache, the run `is_anchored`, and is shifted by whole periods.
    """
    earlier = defaultdict[Piece, list[Piece]](list)
    for first, second in precedence:
        earlier[second].append(first)
    runs = (
        _backwards(targets, period, earlier, haste) for haste in _HASTES[: None if earlier else 1]
    )
    placed = min(runs, key=lambda run: run[0][1] - run[-1][1])
    gaps = [Span(address + piece.size, end) for (_, end), (piece, address) in pairwise(placed)]
    cursor, addresses = placed[-1][1], dict(placed)
    lowest = {piece: max(addresses[first] for first in earlier[piece]) for piece in earlier}
    placed += _fill(gaps, [piece for piece in (*loose, *spacers) if piece.align <= line], lowest)
    used = {piece.units for piece, _ in placed}
    ahead = pack([piece for piece in loose if piece.units not in used], start)
    end = ahead[-1][1] + ahead[-1][0].size if ahead else start
    shift = align_up(end - cursor, period if is_anchored else line)
    if is_anchored:
        unused = [piece for piece in spacers if piece.units not in used and piece.align <= line]
        placed += _fill([Span(end - shift, cursor)], unused, lowest)
    return ahead + sorted(
        ((piece, address + shift) for piece, address in placed), key=lambda entry: entry[1]
    )


def _backwards(
    targets: Sequence[CacheTarget],
    period: int,
    earlier: Mapping[Piece, Sequence[Piece]],
    haste: int,
) -> Placed:
    """Goes down from the last target, each time to the one that leaves the smallest gap.

    Pieces that wait for one another would be left to the end, with wide gaps between them. So a
    target may leave `haste` more bytes for each in the longest line of those that wait for it.
    """
    *others, (last, cursor) = targets
    others = sorted(others, key=lambda target: target.piece.size)[::-1]
    numbers = {target.piece: number for number, target in enumerate(others)}
    before = [[numbers[first] for first in earlier.get(piece, ())] for piece in numbers]
    depths, blocked = np.zeros((2, len(others)), np.int64)
    for number in TopologicalSorter(dict(enumerate(before))).static_order():
        depths[number] = max((depths[first] + 1 for first in before[number]), default=0)
        blocked[before[number]] += 1
    ends = np.array([target.offset + target.piece.size for target in others], np.int64)
    placed = [(last, cursor)]
    for _ in others:
        ready = np.flatnonzero(blocked == 0)
        number = ready[np.argmin((cursor - ends[ready]) % period - haste * depths[ready])]
        piece = others[number].piece
        blocked[[number, *before[number]]] -= 1
        cursor -= int(cursor - ends[number]) % period + piece.size
        placed.append((piece, cursor))
    return placed


def pack(pieces: Sequence[Piece], start: int) -> Placed:
    """Lays the pieces one after another."""
    placed = []
    for piece in pieces:
        placed.append((piece, align_up(start, piece.align)))
        start = placed[-1][1] + piece.size
    return placed


def padding(placed: Placed, start: int) -> int:
    """Counts the bytes of all the gaps."""
    return placed[-1][1] - start - sum(piece.size for piece, _ in placed[:-1])


def unit_addresses(image: Image, placed: Placed) -> Ints:
    """Gives each unit's address. Those of no piece are where the image has them."""
    addresses = np.array([unit.address for unit in image.units], np.int64)
    for piece, address in placed:
        addresses[list(piece.units)] = address + np.array(piece.offsets, np.int64)
    return addresses


def _fill(gaps: Sequence[Span], pieces: Sequence[Piece], lowest: Mapping[Piece, int]) -> Placed:
    """Fills the gaps, the smallest first, each with the largest pieces that fit.

    Some pieces have a `lowest` address.
    """
    spare = sorted(pieces, key=lambda piece: piece.size)
    sizes = [piece.size for piece in spare]
    placed = []
    for position, end in sorted(gaps, key=lambda gap: gap.size):
        index = len(spare)
        while (index := bisect_right(sizes, end - position, hi=index) - 1) >= 0:
            address = align_up(position, spare[index].align)
            if lowest.get(spare[index], address) <= address <= end - sizes[index]:
                position = address + sizes.pop(index)
                placed.append((spare.pop(index), address))
    return placed
