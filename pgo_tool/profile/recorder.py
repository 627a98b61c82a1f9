"""Counts a stream of blocks exactly, and keeps a bounded sample of their order."""

from array import array
from collections import Counter
from dataclasses import replace

import numpy as np

from pgo_tool.isa import instruction_set
from pgo_tool.isa.kinds import issued_blocks
from pgo_tool.model import BlockIds, Blocks, Cost, Ints, Machine, Recording, Switch
from pgo_tool.profile.call_recorder import CallRecorder
from pgo_tool.profile.data_recorder import DataRecorder
from pgo_tool.timing.accesses import Accesses
from pgo_tool.timing.branches import Branches
from pgo_tool.timing.cache import Caches, Stalls
from pgo_tool.timing.cycles import Timing
from pgo_tool.timing.data import with_data
from pgo_tool.timing.unified import merged


class Recorder:
    """Turns the blocks that one run fetches into its cost and its recording."""

    def __init__(
        self, machine: Machine, most_windows: int, data: DataRecorder | None = None
    ) -> None:
        self.data = data
        self.off: set[Switch] = set()
        """The switches of the caches that are off now."""
        self.never_on: dict[Switch, None] = {}
        self._timing = Timing(machine)
        self._isa = instruction_set(machine.cpu)
        self._caches = Caches(machine)
        self._branches = Branches(self._timing.core)
        self.calls = CallRecorder(machine)
        self._new_code: list[bytes] = []
        self._own_cycles = np.zeros(0, np.int64)
        """Of one run of each block, without its branch."""
        self._columns = array("q"), array("q"), array("q")
        self._blocks = Blocks(*(np.zeros(0, np.int64) for _ in self._columns))
        self._counts = np.zeros(0, np.int64)
        self._branch_cycles = np.zeros(0, np.int64)
        self._stalls = Stalls(*np.zeros((2, 0), np.int64))
        self._most_windows = most_windows
        self._windows: list[BlockIds] = []
        self._stride = 1
        self._seen = 0
        self._forgotten = 0
        self._forgotten_misses = self._caches.set_misses()
        self.waits: Counter[int] = Counter()
        self.cuts: list[int] = []

    def add_block(self, address: int, code: bytes, instructions: int) -> int:
        self._new_code.append(code)
        for column, value in zip(self._columns, (address, len(code), instructions), strict=True):
            column.append(value)
        return len(self._columns[0]) - 1

    def consume(self, window: BlockIds, accesses: Accesses | None = None) -> None:
        """Counts the next part of the stream. Most parts are of one length."""
        if self._new_code:
            self._take_new_blocks()
        branches = self._branches.follow(
            window, self._counts, self._branch_cycles, self.calls.is_busy
        )
        rows = accesses.rows if accesses else np.zeros(0, np.int64)
        self.calls.consume(window, rows, branches, self._blocks, self._own_cycles, self.off)
        cycles = self._own_cycles.astype(np.float64)
        unified = None
        if self.data and accesses and self.data.unified:
            both = merged(self._timing.machine, self._blocks, window, accesses)
            unified = both.fetch(self._caches, cycles, self._stalls)
        else:
            self._caches.fetch(self._blocks, cycles, window, self._stalls)
        if self.data and accesses:
            self.data.consume(window, accesses, unified, len(self._counts))
        if self._most_windows and self._seen % self._stride == 0:
            self._windows.append(window)
            if self.data:
                self.data.sample(rows)
            if len(self._windows) > self._most_windows:
                self._windows = self._windows[::2]
                self._stride *= 2
                if self.data:
                    del self.data.samples[1::2]
        self._seen += 1

    def flip(self, switch: Switch) -> None:
        """Turns the caches of a switch off, or on again."""
        self.off ^= {switch}
        self._caches.switch_off(self.off)
        if self.data and (cache := self._timing.machine.data_cache):
            self.data.cache.is_on = cache.switch not in self.off

    def restart(self) -> None:
        """Forgets all that was counted. The caches stay warm."""
        self._forgotten = self.instructions
        self._forgotten_misses = self._caches.set_misses()
        for column in (self._counts, self._branch_cycles, *self._stalls):
            column[:] = 0
        self._windows, self._stride, self._seen = [], 1, 0
        self.waits.clear()
        self.calls.restart()
        if self.data:
            self.data.restart()

    @property
    def instructions(self) -> int:
        """The instructions since reset, the forgotten ones included."""
        return self._forgotten + int(self._counts @ self._blocks.instructions)

    def finish(self) -> tuple[Cost, Recording]:
        trace = np.concatenate([np.zeros(0, np.int32), *self._windows])
        counts, branch_cycles, (misses, stalls) = self._without_waiting()
        core = counts * self._own_cycles + branch_cycles
        cost = Cost(
            int(counts @ self._blocks.instructions),
            int(misses.sum()),
            int(core.sum() + stalls.sum()),
            core_cycles=int(core.sum()),
            code_stall_cycles=int(stalls.sum()),
        )
        by_set = tuple((self._caches.set_misses() - self._forgotten_misses).tolist())
        recording = Recording(self._blocks, counts, misses, core, stalls, trace, self.waits, by_set)
        data = self.data.finish(self._windows, self._counts, counts) if self.data else None
        return with_data(cost, data), replace(
            recording, data=data, never_on=tuple(self.never_on), cuts=tuple(self.cuts)
        )

    def _take_new_blocks(self) -> None:
        known = len(self._counts)
        self._blocks = Blocks(*(np.array(column, np.int64) for column in self._columns))
        new = Blocks(*(np.array(column[known:], np.int64) for column in self._columns))
        issued = issued_blocks(self._isa, new, self._new_code)
        self._branches.add(new, issued)
        self._own_cycles, self._new_code = np.r_[self._own_cycles, issued.cycles], []
        self._counts = self._grown(self._counts)
        self._branch_cycles = self._grown(self._branch_cycles)
        self._stalls = Stalls(*map(self._grown, self._stalls))

    def _without_waiting(self) -> tuple[Ints, Ints, Stalls]:
        """Gives the counts and the cycles, with a block that mostly waits counted once.

        How often it runs before the wait is noticed depends on the layout, and would drown a
        small gain.
        """
        counts, branch_cycles = self._counts.copy(), self._branch_cycles.copy()
        stalls = Stalls(*(column.copy() for column in self._stalls))
        waits = self.waits.items()
        waiting = np.array([b for b, turns in waits if 2 * turns >= counts[b] > 0], np.int64)
        uncached = waiting[self._timing.is_uncached(self._blocks.start[waiting])]
        for column in stalls:
            column[uncached] = np.rint(column[uncached] / counts[uncached])
        counts[waiting], branch_cycles[waiting] = 1, 0
        return counts, branch_cycles, stalls

    def _grown(self, column: Ints) -> Ints:
        return np.pad(column, (0, len(self._blocks.start) - len(column)))
