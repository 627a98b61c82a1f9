"""Lays annealed items end to end, for a program with too little cold code to fill the gaps.

At each address it takes the item that loses least by starting there. Then it reorders a few
neighbours at a time, which moves nothing else.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pgo_tool.layout.conflicts.anneal import OUT, Annealer
from pgo_tool.layout.order.addresses import Placed, pack
from pgo_tool.layout.order.window import ANY_PHASE, Window, first_set, reorder
from pgo_tool.layout.pieces import Piece
from pgo_tool.layout.settings import OrderSettings
from pgo_tool.model import Floats, Image, Ints, Span, align_up


@dataclass(frozen=True)
class Compaction:
    """The annealed items, and the other code that can go between them."""

    image: Image
    annealer: Annealer
    items: Ints
    """Their numbers in the annealer. The last one stays last."""
    pieces: Sequence[Piece]
    phases: Ints
    wastes: Floats
    """The share by which each phase enlarges its footprint. All three go with `items`."""
    loose: Sequence[Piece]
    spacers: Sequence[Piece]
    precedence: Collection[tuple[Piece, Piece]]
    start: int
    line: int
    end_to_end: bool
    """True if the linker aligns each unit only for itself, and knows nothing of pieces."""
    settings: OrderSettings

    def lay(self, padding: int) -> Placed:
        """Lays the items greedily, with up to `padding` bytes to start some at their best phase."""
        annealer, line, count = self.annealer, self.line, len(self.items) - 1
        urgency = self.settings.urgency
        regrets = np.array([annealer.prices(item) for item in self.items[:count].tolist()])
        regrets = regrets.reshape(count, annealer.sets)
        regrets -= regrets.min(axis=1, keepdims=True)
        sensitivity = regrets.mean(axis=1)
        sizes = np.array([piece.size for piece in self.pieces[:count]])
        is_exact = np.argsort(np.argsort(-sensitivity / sizes, kind="stable")) < 2 * padding // line
        slack = np.where(is_exact, line - 1, line // 2) - self.phases[:count]
        numbers = {piece: number for number, piece in enumerate(self.pieces)}
        pairs = [(numbers[first], numbers[second]) for first, second in self.precedence]
        earlier, later = np.array(pairs, np.int64).reshape(-1, 2).T
        fillers = sorted((*self.loose, *self.spacers), key=lambda piece: -piece.size)
        aligns = np.array([piece.align for piece in self.pieces[:count]], np.int64)
        linker_aligns = np.array([self._linker_align(p) for p in self.pieces[:count]], np.int64)

        placed, cursor, waiting = [], self.start, np.ones(count, np.bool_)
        while waiting.any():
            ready = waiting.copy()
            ready[later[waiting[earlier]]] = False
            if self.end_to_end and (aligned := ready & (-cursor % aligns < linker_aligns)).any():
                ready = aligned
            candidates = np.flatnonzero(ready)
            sets = (cursor + slack[candidates]) // line % annealer.sets
            losses = regrets[candidates, sets] - urgency * sensitivity[candidates]
            fresh: list[int] = []
            while (best := int(losses.argmin())) not in fresh and len(
                fresh
            ) < self.settings.fresh_prices:
                prices = annealer.prices(self.items[candidates[best]])
                regrets[candidates[best]] = prices - prices.min()
                losses[best] = (
                    prices[sets[best]] - prices.min() - urgency * sensitivity[candidates[best]]
                )
                fresh.append(best)
            best = min(fresh, key=lambda index: losses[index])
            piece = self._take_filler(fillers, cursor) if losses[best] > 0 else None
            if piece is None:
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

    def improve(self, placed: Placed, turns: int) -> Placed:
        """Gives each window of neighbours its cheapest order, with other windows in each turn."""
        numbers = {piece: number for number, piece in enumerate(self.pieces)}
        bound = {piece for pair in self.precedence for piece in pair}
        placed, width = list(placed), self.settings.window
        for turn in range(turns):
            for start in range(-(turn * self.settings.stride % width), len(placed) - 2, width):
                first, last = max(start, 0), min(start + width, len(placed) - 1)
                pieces = [piece for piece, _ in placed[first:last]]
                live = {k: numbers[piece] for k, piece in enumerate(pieces) if piece in numbers}
                if live and len(bound.intersection(pieces)) < 2:
                    room = self._room(placed, first, last)
                    placed[first:last] = self._reorder(placed[first:last], room, live)
        return placed

    def _linker_align(self, piece: Piece) -> int:
        return self.image.units[piece.units[0]].align if self.end_to_end else piece.align

    def _take_filler(self, fillers: list[Piece], cursor: int) -> Piece | None:
        """Takes the smallest filler that the linker would align as we do."""
        for index in reversed(range(len(fillers))):
            if -cursor % fillers[index].align < self._linker_align(fillers[index]):
                return fillers.pop(index)
        return None

    def _room(self, placed: Placed, first: int, last: int) -> Span:
        """Gives the span in which `placed[first:last]` can move without moving anything else."""
        if not self.end_to_end:
            return Span(placed[first][1], placed[last][1])
        start = placed[first - 1][1] + placed[first - 1][0].size if first else self.start
        return Span(start, placed[last - 1][1] + placed[last - 1][0].size)

    def _reorder(self, placed: Placed, room: Span, live: dict[int, int]) -> Placed:
        """Finds the cheapest order of one window. `live` numbers the pieces that have prices."""
        annealer, count = self.annealer, len(placed)
        rows, numbers = list(live), list(live.values())
        sizes, aligns, addresses = np.array([(p.size, p.align, at) for p, at in placed]).T.copy()
        window = Window(
            sizes,
            aligns,
            np.array([self._linker_align(piece) for piece, _ in placed], np.int64),
            np.full(count, ANY_PHASE),
            np.zeros((count, annealer.sets)),
            np.zeros((count, self.wastes.shape[1])),
            self.settings.waste_weight,
            self.line,
            room.start,
            room.end,
            self.end_to_end,
        )
        items = self.items[numbers].tolist()
        for item in items:
            annealer.move(item, OUT)
        window.prices[rows] = [annealer.prices(item) for item in items]
        window.wastes[rows], window.phases[rows] = self.wastes[numbers], self.phases[numbers]
        reorder(window, addresses)
        for item, k in zip(items, rows, strict=True):
            annealer.move(item, first_set(window, k, addresses[k]))
        order = np.argsort(addresses, kind="stable").tolist()
        return [(placed[k][0], int(addresses[k])) for k in order]
