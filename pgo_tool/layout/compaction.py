"""Lays annealed items end to end, for a program with too little cold code to fill the gaps.

At each address it takes the item that loses least by starting there. Then it reorders a few
neighbours at a time, which moves nothing else.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.addresses import Placed, pack
from pgo_tool.layout.conflicts import OUT, Annealer
from pgo_tool.layout.pieces import Piece
from pgo_tool.model import Floats, Ints, Span, align_up
from pgo_tool.native import native, native_part

_URGENCY = 0.15  # An item with much at stake goes early, while there are still good places.
_FRESH_PRICES = 3
_WINDOW = 6
_WASTE_WEIGHT = 6  # Lines that a piece need not have touched crowd its neighbours too.
_ANY_PHASE = -1

_Way = tuple[float, int, int, int]
"""Its cost, its end, its last piece, and the way before that."""


@dataclass(frozen=True)
class Compaction:
    annealer: Annealer
    items: Ints
    """The last one stays last."""
    pieces: Sequence[Piece]
    phases: Ints
    wastes: Floats
    """The share by which each phase enlarges its footprint. All three go with `items`."""
    loose: Sequence[Piece]
    spacers: Sequence[Piece]
    precedence: Collection[tuple[Piece, Piece]]
    start: int
    line: int

    def lay(self, padding: int) -> Placed:
        """Spends up to `padding` bytes on starting items at their best place in a line."""
        annealer, line, count = self.annealer, self.line, len(self.items) - 1
        regrets = np.array([annealer.prices(item) for item in self.items[:count].tolist()])
        regrets = regrets.reshape(count, annealer.sets)
        regrets -= regrets.min(axis=1, keepdims=True)
        stakes = regrets.mean(axis=1)
        sizes = np.array([piece.size for piece in self.pieces[:count]])
        is_exact = np.argsort(np.argsort(-stakes / sizes, kind="stable")) < 2 * padding // line
        slack = np.where(is_exact, line - 1, line // 2) - self.phases[:count]
        numbers = {piece: number for number, piece in enumerate(self.pieces)}
        pairs = [
            (numbers[a], numbers[b]) for a, b in self.precedence if a in numbers and b in numbers
        ]
        earlier, later = np.array(pairs, np.int64).reshape(-1, 2).T
        fillers = sorted((*self.loose, *self.spacers), key=lambda piece: -piece.size)

        placed, cursor, waiting = [], self.start, np.ones(count, np.bool_)
        while waiting.any():
            ready = waiting.copy()
            ready[later[waiting[earlier]]] = False
            candidates = np.flatnonzero(ready)
            sets = (cursor + slack[candidates]) // line % annealer.sets
            losses = regrets[candidates, sets] - _URGENCY * stakes[candidates]
            fresh: list[int] = []
            while (best := int(losses.argmin())) not in fresh and len(fresh) < _FRESH_PRICES:
                prices = annealer.prices(self.items[candidates[best]])
                regrets[candidates[best]] = prices - prices.min()
                losses[best] = (
                    prices[sets[best]] - prices.min() - _URGENCY * stakes[candidates[best]]
                )
                fresh.append(best)
            best = min(fresh, key=lambda index: losses[index])
            if losses[best] > 0 and fillers:
                piece = fillers.pop()
            else:
                number = candidates[best]
                piece, waiting[number] = self.pieces[number], False
                annealer.move(self.items[number], sets[best])
                gap = int(self.phases[number] - cursor) % line * is_exact[number]
                if gap <= padding:
                    cursor, padding = cursor + int(gap), padding - int(gap)
            placed.append((piece, align_up(cursor, piece.align)))
            cursor = placed[-1][1] + piece.size

        left = set(fillers)
        placed += pack([*(piece for piece in self.loose if piece in left), self.pieces[-1]], cursor)
        annealer.move(self.items[-1], placed[-1][1] // line % annealer.sets)
        return placed

    def improve(self, placed: Placed, turn: int) -> Placed:
        """Gives each window of neighbours its cheapest order. Each turn has other windows."""
        numbers = {piece: number for number, piece in enumerate(self.pieces)}
        bound = {piece for pair in self.precedence for piece in pair}
        placed = list(placed)
        for first in range(turn * (_WINDOW // 2 + 2) % _WINDOW, len(placed) - 2, _WINDOW):
            last = min(first + _WINDOW, len(placed) - 1)
            window = [piece for piece, _ in placed[first:last]]
            items = [numbers.get(piece) for piece in window]
            if len(bound.intersection(window)) < 2 and items.count(None) < len(items):
                span = Span(placed[first][1], placed[last][1])
                placed[first:last] = self._reorder(placed[first:last], items, span)
        return placed

    def _reorder(self, window: Placed, numbers: Sequence[int | None], span: Span) -> Placed:
        annealer, count = self.annealer, len(window)
        live = {k: n for k, n in enumerate(numbers) if n is not None}
        costs = _Costs(
            np.zeros((count, annealer.sets)),
            np.zeros((count, self.wastes.shape[1])),
            np.full(count, _ANY_PHASE),
            self.line,
        )
        for number in live.values():
            annealer.move(self.items[number], OUT)
        for k, number in live.items():
            costs.prices[k] = annealer.prices(self.items[number])
            costs.wastes[k], costs.phases[k] = self.wastes[number], self.phases[number]
        sizes, aligns, addresses = np.array([(p.size, p.align, at) for p, at in window]).T.copy()
        _cheapest_order(costs, sizes, aligns, addresses, span.end)
        order = np.argsort(addresses, kind="stable").tolist()
        for k in order:
            if k in live:
                annealer.move(self.items[live[k]], _first_set(costs, k, addresses[k]))
        return [(window[k][0], int(addresses[k])) for k in order]


class _Costs(NamedTuple):
    """A row for each piece of a window."""

    prices: Floats
    wastes: Floats
    phases: Ints
    line: int


@native
def _first_set(costs: _Costs, k: int, address: int) -> int:
    return int((address - costs.phases[k] + costs.line // 2) // costs.line % costs.prices.shape[1])


@native_part
def _cost(costs: _Costs, k: int, address: int) -> float:
    waste = costs.wastes[k, address % costs.line * costs.wastes.shape[1] // costs.line]
    return float(costs.prices[k, _first_set(costs, k, address)] * (1 + _WASTE_WEIGHT * waste))


@native
def _cheapest_order(costs: _Costs, sizes: Ints, aligns: Ints, addresses: Ints, end: int) -> None:
    """Changes `addresses`, if the pieces cost less in another order between the first and `end`.

    A way lays a subset of them from the start. Of the ways that end alike, the cheapest is kept.
    """
    count, everything = len(sizes), (1 << len(sizes)) - 1
    ways = [(0.0, addresses[0], 0, 0)]
    by_subset = [[0][:0] for _ in range(everything + 1)]
    by_subset[0].append(0)
    for subset in range(everything):
        left = 0
        for k in range(count):
            left += 0 if subset >> k & 1 else sizes[k]
        for way in by_subset[subset]:
            cost, cursor = ways[way][:2]
            for k in range(count):
                near = -(-cursor // aligns[k]) * aligns[k]
                in_phase = near + (costs.phases[k] - near) % costs.line
                for address in (near, near if costs.phases[k] == _ANY_PHASE else in_phase):
                    if not subset >> k & 1 and address + left <= end:
                        longer = cost + _cost(costs, k, address), address + sizes[k], k, way
                        _keep_cheapest(ways, by_subset[subset | 1 << k], longer)

    best, least = 0, 0.0
    for k in range(count):
        least += _cost(costs, k, addresses[k])
    for way in by_subset[everything]:
        if ways[way][0] < least:
            best, least = way, ways[way][0]
    while best:
        _, way_end, k, best = ways[best]
        addresses[k] = way_end - sizes[k]


@native_part
def _keep_cheapest(ways: list[_Way], rivals: list[int], way: _Way) -> None:
    for rival in rivals:
        if ways[rival][1] == way[1]:
            if way[0] < ways[rival][0]:
                ways[rival] = way
            return
    rivals.append(len(ways))
    ways.append(way)
