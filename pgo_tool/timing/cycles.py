"""Says what code costs on one machine: exactly for a trace, and roughly for the search."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pgo_tool.model import (
    BlockIds,
    Blocks,
    Flags,
    Floats,
    Ints,
    Machine,
    Memory,
    Profile,
    Span,
    Switch,
    Veneers,
)
from pgo_tool.timing.cache import Caches, Stalls
from pgo_tool.timing.cores import core_of
from pgo_tool.timing.sampling import cycles_per_instruction

_TYPICAL_MISS_RATE = 0.02  # For each instruction behind a cache, where no trace says better.
_LITERAL_MISS_RATE = 0.08  # For each use of a veneer, as the benchmarks show on a Cortex-M7.
_TYPICAL_BLOCK = Blocks(*np.array([[0], [20], [7]], np.int64))  # From one jump to the next.


class Timing:
    """The cycle model of a machine. It holds no state, so threads may share it."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.core = machine, core_of(machine.cpu)
        self._slow = [memory for memory in machine.memories if memory.has_wait_states]

    def under_each_policy(self) -> list["Timing"]:
        """Gives this model, and another with random replacement where the policy is unknown."""
        memories = tuple(
            replace(m, cache=replace(m.cache, replacement="random"))
            if m.cache and m.cache.replacement == "unknown"
            else m
            for m in self.machine.memories
        )
        other = replace(self.machine, memories=memories)
        return [self] if other == self.machine else [self, Timing(other)]

    # Figures from a profile.

    def replay(
        self,
        blocks: Blocks,
        trace: BlockIds,
        off: Collection[Switch] = (),
        pace: float | None = None,
    ) -> Stalls:
        """Fetches the blocks in the order of `trace`, starting with cold caches, some `off`."""
        stalls = Stalls(*np.zeros((2, len(blocks.start)), np.int64))
        cycles = blocks.instructions.astype(np.float64) * (pace or self.core.typical)
        caches = Caches(self.machine)
        caches.switch_off(off)
        caches.fetch(blocks, cycles, trace, stalls)
        return stalls

    def core_cycles(self, profile: Profile) -> float:
        """Gives the core's time for all the workloads, by their weights."""
        return sum(
            w.weight * (w.pace or self.core.typical) * int(w.counts @ profile.blocks.instructions)
            for w in profile.workloads
        )

    def is_uncached(self, addresses: Ints) -> Flags:
        """Finds the addresses at which code waits however often it has run before."""
        flags = np.zeros(len(addresses), np.bool_)
        for memory in self._slow:
            flags[memory.span.holds_each(addresses)] = not memory.cache
        return flags

    # Prices for the search, in cycles. Code outside every known memory (None) never waits.

    def fetch_price(self, memory: Memory | None) -> float:
        """Estimates the stall of one instruction, where no trace says better."""
        if memory is None or not memory.has_wait_states:
            return 0.0
        if memory.cache:
            return memory.miss_cycles * _TYPICAL_MISS_RATE
        block = replace(_TYPICAL_BLOCK, start=_TYPICAL_BLOCK.start + memory.span.start)
        return float(self.replay(block, np.zeros(1, np.int32)).cycles[0] / block.instructions[0])

    def fetch_prices(self, addresses: Ints) -> Floats:
        """Gives the same for an instruction at each address."""
        prices = np.zeros(len(addresses))
        for memory in self._slow:
            prices[memory.span.holds_each(addresses)] = self.fetch_price(memory)
        return prices

    def miss_price(self, memory: Memory | None, line: int) -> int:
        """Gives the stall for filling `line` bytes of the cache, which may be several lines."""
        return memory.miss_cycles * line // memory.cache.line if memory and memory.cache else 0

    def veneer_price(self, veneers: Veneers, memory: Memory | None, with_misses: bool) -> float:
        """Gives the time that a veneer in `memory` adds to a call.

        A caller that models the cache itself asks for the price without its misses.
        """
        if memory and not memory.cache:  # The jump to it reads a line.
            return veneers.cycles + memory.miss_cycles
        return veneers.cycles + with_misses * veneers.instructions * self.fetch_price(memory)

    def inward_price(self, veneers: Veneers, memory: Memory | None, room: Span) -> float:
        """Gives the same for a veneer that leads into `room`, with its literal's misses."""
        price = self.veneer_price(veneers, memory, False)
        if not (memory and memory.is_slow and self.machine.data_cache and veneers.low_reach):
            return price
        if room.start < veneers.low_reach:
            return price - veneers.cycles + veneers.low_cycles
        return price + memory.miss_cycles * _LITERAL_MISS_RATE

    def as_misses(self, cycles: Floats, memory: Memory) -> Floats:
        """Says how many misses in a slow memory would stall for as long as `cycles`."""
        return cycles / memory.miss_cycles

    # Estimates, from samples.

    def without_stalls(self, starts: Ints, sizes: Ints, samples: Floats) -> Floats:
        """Takes the waiting out of samples, which measure time and so overrate slow memory.

        The total stays, and is shared among the memories as the instructions were. Within one
        memory the shares stay too: what waits longest there gains most by moving.
        """
        cycles = self.slowdowns(starts, sizes, samples)[0]
        if len(np.unique(cycles)) < 2:
            return samples
        executed: Floats = samples / cycles
        return executed * float(samples.sum() / executed.sum())

    def slowdowns(self, starts: Ints, sizes: Ints, samples: Floats) -> tuple[Floats, Floats]:
        """Estimates how many times as long as without waiting each sample's code takes: as the
        mean of its memory, and by itself."""
        mean, own = np.ones((2, len(samples)))
        for memory in self._slow:
            inside = memory.span.holds_each(starts)
            if not memory.cache and samples[inside].any():
                mean[inside] = own[inside] = 1 + self.fetch_price(memory) / self.core.typical
        for cache in self.machine.caches:
            served = cache.serves_each(starts)
            cached = starts[served], sizes[served], samples[served], cache.shape
            for memory in cache.memories:
                inside = memory.span.holds_each(starts)
                if samples[inside].any():
                    miss = memory.miss_cycles / self.core.typical
                    mean[inside], each = cycles_per_instruction(*cached, miss)
                    own[inside] = each[inside[served]]
        return mean, own
