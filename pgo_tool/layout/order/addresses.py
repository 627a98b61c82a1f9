"""Turns wanted cache positions into one run of addresses, with colder code in the gaps."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pgo_tool.layout.pieces import Piece
from pgo_tool.model import Span, align_up

Placed = list[tuple[Piece, int]]
"""Pieces with their addresses, rising."""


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
    each pair in `precedence`, the first comes earlier.

    Only the distances between the targets matter to a cache, so the run is built backwards from
    the last one and then shifted by whole lines to `start`. If something else has its place in the
    cache, the run `is_anchored`, and is shifted by whole periods.
    """
    *others, (last, cursor) = targets
    waiting = sorted(
        others, key=lambda target: ((target.offset + target.piece.size) % period, target.piece.size)
    )
    ends = [(target.offset + target.piece.size) % period for target in waiting]
    placed, gaps = [(last, cursor)], []
    targeted = {target.piece for target in waiting}
    earlier, blocked = defaultdict(list), Counter[Piece]()
    for first, second in precedence:
        earlier[second].append(first)
        blocked[first] += second in targeted
    while waiting:
        index = bisect_right(ends, cursor % period) - 1
        while blocked[waiting[index].piece]:
            index -= 1
        end = cursor - (cursor - ends.pop(index)) % period
        piece = waiting.pop(index).piece
        blocked.subtract(earlier[piece])
        gaps.append(Span(end, cursor))
        cursor = end - piece.size
        placed.append((piece, cursor))

    placed += _fill(gaps, [piece for piece in (*loose, *spacers) if piece.align <= line])
    used = {piece.units for piece, _ in placed}
    ahead = pack([piece for piece in loose if piece.units not in used], start)
    end = ahead[-1][1] + ahead[-1][0].size if ahead else start
    shift = align_up(end - cursor, period if is_anchored else line)
    if is_anchored:
        unused = [piece for piece in spacers if piece.units not in used and piece.align <= line]
        placed += _fill([Span(end - shift, cursor)], unused)
    return ahead + sorted(
        ((piece, address + shift) for piece, address in placed), key=lambda entry: entry[1]
    )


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


def _fill(gaps: Sequence[Span], pieces: Sequence[Piece]) -> Placed:
    """Fills the gaps, the smallest first, each with the largest pieces that fit."""
    spare = sorted(pieces, key=lambda piece: piece.size)
    sizes = [piece.size for piece in spare]
    placed = []
    for position, end in sorted(gaps, key=lambda gap: gap.size):
        index = len(spare)
        while (index := bisect_right(sizes, end - position, hi=index) - 1) >= 0:
            address = align_up(position, spare[index].align)
            if address + sizes[index] <= end:
                position = address + sizes.pop(index)
                placed.append((spare.pop(index), address))
    return placed
