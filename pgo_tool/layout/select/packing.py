"""Fills one fast memory. A call out of it may need a veneer, which takes its room too."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from pgo_tool.layout.pieces import Piece, locate
from pgo_tool.layout.select.knapsack import knapsack
from pgo_tool.model import Flags, Floats, Image, Span, align_up

_COPY_WIDTH = 8  # The boot copy moves this much at a time, so the code is padded to it.

_Target = tuple[int, int, bool]
"""A unit and an entry in it. The stubs of copies are apart from the linker's veneers."""


def out_of_reach(image: Image, room: Span, address: int) -> bool:
    """Says whether a direct call between `address` and some part of `room` would fall short."""
    return max(abs(address - room.start), abs(address - room.end)) >= image.veneers.reach


class Packing:
    """A set of pieces, and the bytes that it takes at most."""

    def __init__(self, image: Image, pieces: Sequence[Piece], room: Span) -> None:
        self._low_bytes = max(image.veneers.low_reach - room.start, 0)
        self._has_two_parts = 0 < self._low_bytes < room.size  # A gap may lie between them.
        self.capacity = (room.size // _COPY_WIDTH - self._has_two_parts) * _COPY_WIDTH
        self.members: dict[int, None] = {}
        self.kept: list[int] = []
        """The members that the rules ask for."""
        self.used = 0
        self._image, self._pieces, self._room = image, pieces, room
        self._sizes = [
            align_up(piece.size, piece.align) + -room.start % piece.align for piece in pieces
        ]
        self._veneer = align_up(image.veneers.size, image.veneers.align)
        self._owners = locate(pieces, len(image.units))[0].tolist()
        self._targets: dict[int, list[tuple[int, _Target]]] = {}
        self._callers: Counter[_Target] = Counter()
        """How many members call each entry point."""
        self._entries: Counter[int] = Counter()
        """How many entry points of each piece the members call."""

    def copy(self) -> "Packing":
        twin = copy.copy(self)
        twin.members, twin._callers, twin._entries = (
            self.members.copy(),
            self._callers.copy(),
            self._entries.copy(),
        )
        return twin

    def flags(self) -> Flags:
        flags = np.zeros(len(self._pieces), np.bool_)
        flags[list(self.members)] = True
        return flags

    def growth(self, piece: int) -> int:
        """Gives the bytes that adding the piece takes, with the veneers that it adds and saves."""
        new = sum(
            not self._callers[target] and owner not in self.members
            for owner, target in self._targets_of(piece)
        )
        return self._sizes[piece] + self._veneer * (new - self._entries[piece])

    def add(self, piece: int) -> None:
        self.used += self.growth(piece)
        self.members[piece] = None
        for owner, target in self._targets_of(piece):
            self._entries[owner] += not self._callers[target]
            self._callers[target] += 1

    def remove(self, piece: int) -> None:
        del self.members[piece]
        for owner, target in self._targets_of(piece):
            self._callers[target] -= 1
            self._entries[owner] -= not self._callers[target]
        self.used -= self.growth(piece)

    def become(self, pieces: Iterable[int]) -> None:
        """Makes these pieces the members, whether or not they fit."""
        wanted = dict.fromkeys(pieces)
        for piece in [piece for piece in self.members if piece not in wanted]:
            self.remove(piece)
        for piece in [piece for piece in wanted if piece not in self.members]:
            self.add(piece)

    def fill_in_order(self, pieces: Iterable[int]) -> None:
        """Takes the longest run from the start that fits, then each later piece that does.

        A run can fit where a shorter one does not, since a callee makes its veneer needless.
        """
        waiting = [piece for piece in dict.fromkeys(pieces) if piece not in self.members]
        before, fitting, size = list(self.members), 0, 0
        for count, piece in enumerate(waiting, 1):
            size += self._sizes[piece]
            if size > self.capacity:
                break
            self.add(piece)
            if self.used <= self.capacity:
                fitting = count
        self.become(before + waiting[:fitting])
        self._top_up(waiting[fitting:])

    def fill_by_value(self, values: Floats, step: int, share_veneers: bool = True) -> None:
        """Replaces all but the `kept` members with the pieces of most value.

        The knapsack needs a weight for each piece alone. With `share_veneers` that includes its
        share of the veneers as things stand, rounded to `step` bytes. Without, the present veneers
        come off the capacity.
        """
        wanted = values > 0
        wanted[self.kept] = False
        candidates = np.flatnonzero(wanted)
        weigh = partial(self._shared_size, step) if share_veneers else self._sizes.__getitem__
        weights = np.array([weigh(piece) for piece in candidates.tolist()], np.int64)
        is_member = np.isin(candidates, list(self.members))
        capacity = self.capacity - self.used + int(weights[is_member].sum())
        chosen = knapsack(values[candidates], weights, max(capacity, 0))

        by_density = np.argsort(-values[candidates] / weights, kind="stable")
        ranked = candidates[by_density[chosen[by_density]]].tolist()
        self.become([*self.kept, *ranked])
        while self.used > self.capacity and ranked:
            self.remove(self._cheapest_to_drop(ranked, values))
        self._top_up(candidates[by_density].tolist())

    def in_address_order(self) -> list[int]:
        """Sorts the members with the most aligned first, which leaves no gaps between them."""
        low = self._low_members() if self._has_two_parts else self.members
        return sorted(self.members, key=lambda p: (p not in low, -self._pieces[p].align, p))

    def _low_members(self) -> set[int]:
        """Chooses those that a veneer reaches without a literal, by calls from outside a byte."""
        calls = Counter(
            self._owners[call.callee]
            for unit, owner in zip(self._image.units, self._owners, strict=True)
            if owner not in self.members
            for call in unit.calls
        )
        ranked = sorted(self.members, key=lambda piece: (-calls[piece] / self._sizes[piece], piece))
        ends = accumulate(self._sizes[piece] for piece in ranked)
        return {piece for piece, end in zip(ranked, ends, strict=True) if end <= self._low_bytes}

    def _cheapest_to_drop(self, ranked: list[int], values: Floats) -> int:
        excess = self.used - self.capacity
        piece = min(ranked, key=lambda piece: values[piece] / min(self._sizes[piece], excess))
        ranked.remove(piece)
        return piece

    def _top_up(self, pieces: Iterable[int]) -> None:
        for piece in pieces:
            least = self._sizes[piece] - self._veneer * self._entries[piece]
            free = self.capacity - self.used
            if piece not in self.members and least <= free and self.growth(piece) <= free:
                self.add(piece)

    def _shared_size(self, step: int, piece: int) -> int:
        outside = piece not in self.members
        share = sum(
            1 / (self._callers[target] + outside)
            for owner, target in self._targets_of(piece)
            if owner not in self.members
        )
        veneers = step * round(self._veneer * (share - self._entries[piece]) / step)
        return max(self._sizes[piece] + veneers, step)

    def _targets_of(self, piece: int) -> list[tuple[int, _Target]]:
        """Lists the entry points that the piece needs a veneer for, unless they move with it."""
        if piece not in self._targets:
            units = self._image.units
            self._targets[piece] = sorted(
                {
                    (self._owners[call.callee], (call.callee, call.entry, is_stub))
                    for unit in self._pieces[piece].units
                    for call in units[unit].calls
                    if self._owners[call.callee] != piece
                    for is_stub in [units[unit].is_copy or units[call.callee].is_copy]
                    if is_stub or out_of_reach(self._image, self._room, units[call.callee].address)
                }
            )
        return self._targets[piece]
