"""Finds the data that code reaches without naming it: through bounds, or from a neighbour."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from itertools import product

from pgo_tool.model import Span
from pgo_tool.model.audit import Audit
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.program.dataflow_values import LEAST_ADDRESS
from pgo_tool.program.points_to import UNKNOWN, VARYING, Value
from pgo_tool.project.data.addresses import Bound, Followed
from pgo_tool.project.data.start_up import StartUp
from pgo_tool.project.site import holds_data

_OF_HEAP = re.compile(r"^_*end_*$|heap|sbrk", re.IGNORECASE)
_OF_STACK = re.compile(r"stack|^_*(?:initial_)?[mp]?sp(?:_|$)", re.IGNORECASE)
_OF_START_UP = re.compile(r"copy|zero|section_table", re.IGNORECASE)
"""The tables from which start-up learns what to copy and to clear."""
_IS_END = re.compile(r"end|stop|limit|^_+e", re.IGNORECASE)
_OUTSIDE_SECTIONS = 0xFF00
_FEW, _LONGEST_ROW = 8, 256


class Bounds:
    """What the code does with the symbols that mark places."""

    def __init__(self, followed: Followed, start_up: StartUp, ordinary: Collection[int]) -> None:
        """`ordinary` are the regions that the project leaves to the script's general rules."""
        self._followed, self._start_up, self._ordinary = followed, start_up, sorted(ordinary)
        self._addresses = [followed.section(region).address for region in self._ordinary]
        self._users: dict[int, set[str]] = defaultdict(set)
        """The functions and tables that use each bound for more than start-up's copy and clear."""
        self.preparing: set[int] = set()
        """The instructions that copy and clear."""
        self._namers = cache(self._find_namers)
        flow, bounds = followed.flow, followed.bounds
        for site, region in followed.seen.mentions:
            if region in bounds and start_up.function_of[site] not in start_up.once:
                self._users[region].add(flow.name(site))
        self._sort_accesses()
        for region in bounds.keys() & followed.sets.escaped.keys():
            self._users[region] |= self._tables(region)
        for site, _, value in followed.seen.stores:  # Start-up hands a bound on.
            if start_up.function_of[site] in start_up.functions:
                for region in bounds.keys() & followed.sets.regions_of(value):
                    if not _OF_HEAP.search(flow.name(site)):
                        self._users[region] |= self._namers(region)

    def covered(self) -> Iterator[tuple[int, Reason]]:
        followed, project = self._followed, self._followed.project
        for region, users in sorted(self._users.items()):
            bound = followed.bounds[region]
            if self.is_of_stack(bound) or _OF_HEAP.search(bound.name) or "global_p" in bound.name:
                continue
            for user in sorted(users):
                is_released = project.releases(user) or project.releases(bound.name)
                if not (is_released or _OF_HEAP.search(user) or self._is_of_table(region, user)):
                    reason = Reason(Cause.REACHED_THROUGH_BOUNDS, user)
                    yield from ((covered, reason) for covered in self._around(bound))
                    break

    def stack_users(self) -> Iterator[str]:
        """What knows the stack's bounds. A heap only ends there, and still may."""
        followed, project = self._followed, self._followed.project
        for region, users in sorted(self._users.items()):
            bound = followed.bounds[region]
            if (
                self.is_of_stack(bound)
                and self._is_place(bound)
                and not project.releases(bound.name)
            ):
                yield from sorted(user for user in users if not _OF_HEAP.search(user))

    def is_of_stack(self, bound: Bound) -> bool:
        return (
            bool(_OF_STACK.search(bound.name)) or bound.address == self._followed.project.boot.stack
        )

    def _is_place(self, bound: Bound) -> bool:
        """A small symbol in no section is a size."""
        return bound.output < _OUTSIDE_SECTIONS or bound.address >= LEAST_ADDRESS

    def _sort_accesses(self) -> None:
        followed, start_up = self._followed, self._start_up
        writable = (s for s in followed.project.elf.sections if s.allocated and s.writable)
        data = [s.span for s in writable if holds_data(s) or not s.loaded or s.load != s.address]
        for site, address, _, is_store in followed.seen.accesses:
            for region in followed.bounds.keys() & followed.sets.regions_of(address):
                bound = followed.bounds[region]
                is_in_ram = any(start <= bound.address <= end for start, end in data)
                is_scan = is_in_ram and not is_store
                if is_scan or start_up.function_of[site] not in start_up.functions:
                    self._users[region] |= self._namers(region)
                elif not (_OF_HEAP.search(bound.name) or self.is_of_stack(bound)):
                    is_preparing = is_in_ram or _OF_START_UP.search(bound.name)
                    self.preparing.update([site] if is_preparing else ())

    def _find_namers(self, region: int) -> set[str]:
        """The functions and the tables that take a bound from the linker."""
        followed = self._followed
        holders = followed.holders.get(region, ())
        return {followed.name(holder) for holder in holders if holder != UNKNOWN}

    def _tables(self, region: int) -> set[str]:
        """The tables that hold a bound, other than the vectors and start-up's own."""
        followed, vectors = self._followed, self._followed.project.boot.vectors
        return {
            followed.name(holder)
            for holder in filter(followed.is_data, followed.holders.get(region, ()))
            if followed.section(holder).address != vectors
            and not _OF_START_UP.search(followed.section(holder).name)
        }

    def _is_of_table(self, region: int, user: str) -> bool:
        """Whether a bound delimits only sections that the project places."""
        followed, bound = self._followed, self._followed.bounds[region]
        if not self._is_place(bound):
            return True
        here = followed.between(bound.address, bound.address + 1)
        if here and not self._shares_section(followed.section(here[0]).output):
            sections = followed.project.relocated.sections
            home = sections[bound.output].name if bound.output < len(sections) else None
            if home in (None, followed.section(here[0]).output):
                return True
        for partner, users in self._users.items():
            other = followed.bounds[partner]
            if user in users and partner != region and other.output == bound.output:
                start, end = sorted((bound.address, other.address))
                is_pair = bool(_IS_END.search(bound.name)) != bool(_IS_END.search(other.name))
                if (start < end or is_pair) and not self._within(Span(start, end)):
                    return True
        return False

    def _shares_section(self, output: str) -> bool:
        return any(self._followed.section(region).output == output for region in self._ordinary)

    def _around(self, bound: Bound) -> list[int]:
        """The data from a start upwards, and all the data of an end's memory."""
        memory = self._followed.memory_around(bound.address)
        later = self._within(Span(bound.address, memory.end))
        return later if later and not _IS_END.search(bound.name) else self._within(memory)

    def _within(self, span: Span) -> list[int]:
        return self._ordinary[slice(*(bisect_left(self._addresses, edge) for edge in span))]


def scanned_from_origin(
    followed: Followed, start_up: StartUp, facts: Audit
) -> Iterator[tuple[int, Reason]]:
    """The variables that more than start-up reaches from the number at which their RAM starts."""
    flow = followed.flow
    for access in facts.accesses:
        memory = followed.memory_around(access.start)
        if access.unit is None or access.symbol or access.start != memory.start:
            continue
        function = start_up.function_of[int(flow.address.searchsorted(access.site))]
        if function not in start_up.once and not followed.project.releases(access.user):
            reason = Reason(Cause.REACHED_THROUGH_BOUNDS, access.user)
            for region in followed.between(access.start, access.end or memory.end):
                yield from [(region, reason)] * followed.sets.regions[region].is_writable


def neighbours(followed: Followed, merged: Collection[int]) -> Iterator[tuple[int, Reason]]:
    """The objects that an access runs across, and those between two whose addresses are compared.
    The `merged` regions have no bounds of their own."""
    for site, start, end in sorted({*_overruns(followed, merged), *_ranges(followed, merged)}):
        if not followed.project.releases(user := followed.flow.name(site)):
            reason = Reason(Cause.REACHED_THROUGH_NEIGHBOUR, user)
            yield from ((region, reason) for region in followed.between(start, end))


def _overruns(followed: Followed, merged: Collection[int]) -> Iterator[tuple[int, int, int]]:
    for site, (region, offset), size, _ in followed.seen.accesses:
        if followed.is_data(region) and offset < VARYING and region not in merged:
            start, own = followed.section(region).address, followed.section(region).size
            # A compiler may load the whole word that an object's last byte is in.
            if offset < 0 or offset + size > own + -(start + own) % 4 * (offset < own):
                yield site, start + min(offset, 0), start + max(offset + size, own)


def _ranges(followed: Followed, merged: Collection[int]) -> Iterator[tuple[int, int, int]]:
    def objects(value: Value) -> dict[int, int]:
        targets = followed.sets.targets(value).items()
        return {r: at for r, at in targets if followed.is_data(r) and r not in merged}

    for site, left, right, is_ordered in followed.seen.comparisons:
        if not (lefts := objects(left)) or not (rights := objects(right)):
            continue
        is_sure = all(UNKNOWN not in followed.sets.regions_of(side) for side in (left, right))
        for one, other in product(lefts.keys() - rights, rights.keys() - lefts):
            first, last = (followed.section(region) for region in sorted((one, other)))
            exact, varying = sorted((lefts[one], rights[other]))
            is_walk = is_ordered or (varying >= VARYING and len(lefts) == len(rights) == 1)
            # Among unknown values, a number may only seem to come from an address.
            is_row = first[1:4] == last[1:4] and last.address - first.address <= _LONGEST_ROW
            is_plausible = is_sure or (exact < VARYING and is_row and len(lefts | rights) <= _FEW)
            if (
                is_walk
                and is_plausible
                and followed.memory_around(first.address).holds(last.address)
            ):
                yield site, first.address, last.address + last.size
        for region, offset in (left, right):
            # The end of a loop over an array's members may lie up to one element past it.
            if followed.is_data(region) and 2 * followed.section(region).size <= offset < VARYING:
                start = followed.section(region).address
                yield site, start, start + offset
