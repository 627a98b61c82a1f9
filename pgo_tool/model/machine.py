"""A chip's memories and caches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pgo_tool.model.addresses import Flags, Ints, Span

Replacement = Literal["lru", "random", "round-robin", "fifo", "unknown"]
"""Fifo is round-robin. An "unknown" one is counted as LRU, and searched as LRU and random."""
MemoryKind = Literal["ram", "data-ram", "flash"]
"""Code cannot run from "data-ram", and a plain store cannot change "flash"."""
Content = Literal["code", "constants", "variables", "stack"]


@dataclass(frozen=True)
class Switch:
    """The bits of a register that turn a cache on."""

    address: int
    bits: int
    is_on_at_reset: bool = False
    is_followed: bool = True
    """False where the cache counts as on throughout, and the bits are only watched."""


@dataclass(frozen=True)
class Cache:
    """The shape of a cache. `Machine.caches` says which memories it serves."""

    size: int
    ways: int
    line: int
    replacement: Replacement = "lru"
    seed: int = 1
    unified: bool = False
    """Loads and stores share it with code."""
    switch: Switch | None = None
    jump_cycles: int = 0
    """What even a hit waits, unless its line follows the last one."""

    @property
    def sets(self) -> int:
        return self.size // (self.ways * self.line)


@dataclass(frozen=True)
class Memory:
    name: str
    span: Span
    miss_cycles: int = 0
    cache: Cache | None = None
    room: Span | None = None
    """The part that a layout may fill with code. Only a fast memory has one."""
    alias: int | None = None
    """A second address of its first byte."""
    kind: MemoryKind | None = None
    """None where nothing says what it is."""
    sequential_cycles: int | None = None
    """The wait for the line that follows the last one read, where it is not `miss_cycles`."""
    line_buffer: int = 8
    """The bytes that one read brings, if there is no cache."""
    prefetch: bool = False
    """It reads the next line while the core runs one."""
    dma: bool | None = None
    """Whether every DMA controller reaches it. None where nothing says so."""
    holds: tuple[Content, ...] = ()
    data_room: Span | None = None
    """The part that a layout may fill with data. If it holds code too, the two compete."""

    @property
    def next_line_cycles(self) -> int:
        return self.miss_cycles if self.sequential_cycles is None else self.sequential_cycles

    @property
    def has_wait_states(self) -> bool:
        return self.miss_cycles > 0

    @property
    def is_unified(self) -> bool:
        """True if loads and stores come here through the cache for code."""
        return self.has_wait_states and self.cache is not None and self.cache.unified

    @property
    def is_slow(self) -> bool:
        """True if code waits here, and the layout has no room here to move code into."""
        return self.has_wait_states and self.room is None


class MachineCache(NamedTuple):
    """One cache of a machine, with the memories whose lines compete for it."""

    shape: Cache
    memories: tuple[Memory, ...]

    def serves_each(self, addresses: Ints) -> Flags:
        served = self.memories[0].span.holds_each(addresses)
        for memory in self.memories[1:]:
            served |= memory.span.holds_each(addresses)
        return served


@dataclass(frozen=True)
class Machine:
    cpu: str
    memories: tuple[Memory, ...]
    shared_caches: tuple[tuple[str, ...], ...] = ()
    """Groups of memories, by name, that are behind one cache. Any other has its cache to itself."""
    data_cache: Cache | None = None
    """It is before every memory with wait states, but those that have a unified cache."""

    @property
    def prices_data(self) -> bool:
        """Whether loads and stores wait. A flash with a cache for code does not say so."""
        slow = [memory for memory in self.memories if memory.has_wait_states]
        return any(
            self.data_cache or (m.cache.unified if m.cache else m.kind in ("ram", "data-ram"))
            for m in slow
        )

    @property
    def caches(self) -> tuple[MachineCache, ...]:
        """The caches, each in the place of the first memory that it serves."""
        leaders = {name: group[0] for group in self.shared_caches for name in group}
        caches: dict[str, MachineCache] = {}
        for memory in self.memories:
            if memory.cache and memory.has_wait_states:
                leader = leaders.get(memory.name, memory.name)
                shape, others = caches.get(leader, (memory.cache, ()))
                if shape != memory.cache:
                    raise ValueError(f"{memory.name} shares a cache, but describes another one")
                caches[leader] = MachineCache(shape, (*others, memory))
        return tuple(caches.values())

    @property
    def switches(self) -> tuple[Switch, ...]:
        shapes = [*(memory.cache for memory in self.memories), self.data_cache]
        return tuple(dict.fromkeys(shape.switch for shape in shapes if shape and shape.switch))

    def cache_of(self, memory: Memory | None) -> MachineCache | None:
        return next((cache for cache in self.caches if memory in cache.memories), None)

    @property
    def fast(self) -> dict[str, Span]:
        """The room in each fast memory, the fastest first."""
        ranked = sorted(self.memories, key=lambda memory: memory.miss_cycles)
        return {memory.name: memory.room for memory in ranked if memory.room}

    @property
    def for_data(self) -> list[Memory]:
        """The memories that take data, the fastest first."""
        takers = (memory for memory in self.memories if memory.data_room)
        return sorted(takers, key=lambda memory: memory.miss_cycles)

    @property
    def rooms(self) -> dict[str, Span]:
        """All that a layout may fill in each memory, with code or with data."""
        return self.fast | {m.name: m.data_room for m in self.memories if m.data_room}

    def is_slow(self, address: int) -> bool:
        memory = self.memory_at(address)
        return memory is not None and memory.is_slow

    def memory_at(self, address: int) -> Memory | None:
        return next((memory for memory in self.memories if memory.span.holds(address)), None)
