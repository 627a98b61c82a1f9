"""Logs every load and store. Only a machine that prices data pays for this."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from unicorn import unicorn_const as uc_const

from pgo_tool.isa.base import InstructionSet
from pgo_tool.model import Ints, MachineCache, Span
from pgo_tool.simulate.engine import bindings, hooks
from pgo_tool.simulate.engine.memory import WORD, AddressSpace
from pgo_tool.timing.accesses import SIZE_SHIFT, STEP_SHIFT, STORE_SHIFT, Accesses

_LOADS_AND_STORES = uc_const.UC_HOOK_MEM_READ | uc_const.UC_HOOK_MEM_WRITE


class AccessLog:
    """The loads and stores of the blocks in the present window."""

    def __init__(
        self,
        uc: Any,
        pc_register: int,
        state: Ints,
        isa: InstructionSet,
        memory: AddressSpace,
        unified: Sequence[MachineCache],
    ) -> None:
        self._state, self._fields = state, state.data
        self._end_of = cache(lambda pc: pc + isa.instruction_size(memory.read(pc, 4)))
        pointer = state.ctypes.data
        state[hooks.STATE_POINTER], state[hooks.PC_POINTER] = pointer, state[hooks.PC :].ctypes.data
        state[hooks.READ_REGISTER], state[hooks.PC_REGISTER] = (
            bindings.register_reader(),
            pc_register,
        )
        self.marks: Callable[[int], int] = lambda address: 0
        """Gives the bits that the entry of the block at an address needs."""
        state[hooks.SKIP_SYNC] = flag = bindings.skip_sync_flag(uc)
        self._skips_sync = ctypes.c_bool.from_address(flag)
        bindings.add_compiled_hook(
            uc, _LOADS_AND_STORES, hooks.compiled(hooks.on_access).address, pointer
        )
        if spans := [memory.span for cache in unified for memory in cache.memories]:
            span = Span(min(span.start for span in spans), max(span.end for span in spans))
            state[hooks.UNIFIED_START], state[hooks.UNIFIED_END] = span
            state[hooks.WAY_MASK] = min(shape.size // shape.ways for shape, _ in unified) - 1
            state[hooks.UNIFIED_LINE] = max(shape.line for shape, _ in unified)
            on_clash = hooks.compiled(hooks.on_clash).address
            bindings.add_compiled_hook(uc, _LOADS_AND_STORES, on_clash, pointer, span)

    def follow_allocators(
        self, code: Mapping[Span, Sequence[int]], functions: set[int], registers: Sequence[int]
    ) -> None:
        """`code` has the arguments that give each one's size, and `functions` where all start.
        `registers` are as in `hooks.CALL_REGISTERS`."""
        factors = {
            address: sum(1 << hooks.FACTORS_SHIFT + place for place in places)
            for span, places in code.items()
            for address in range(*span, 2)
        }
        self.marks = lambda at: factors.get(at, 0) | hooks.STARTS_FUNCTION * (at in functions)
        self._state[hooks.CALL_REGISTERS : hooks.ALLOCATIONS] = registers
        self._state[hooks.ON_ALLOCATION] = hooks.compiled(hooks.on_allocation).address

    def add(self, address: int, size: int, is_store: bool) -> None:
        fields = self._fields
        step = max(fields[hooks.FILLED] - 1, 0)
        row = address | size << SIZE_SHIFT | is_store << STORE_SHIFT | step << STEP_SHIFT
        fields[hooks.ACCESSES + fields[hooks.ACCESS_COUNT]] = row
        fields[hooks.ACCESS_COUNT] += 1

    def take(self) -> Accesses:
        """Empties the log. The rows are good until the processor runs on."""
        state = self._state
        rows = state[hooks.ACCESSES : hooks.ACCESSES + state[hooks.ACCESS_COUNT]]
        clashes = state[hooks.CLASHES : hooks.CLASHES + state[hooks.CLASH_COUNT]]
        words = hooks.ALLOCATION_COLUMNS * state[hooks.ALLOCATION_COUNT]
        allocations = state[hooks.ALLOCATIONS :][:words].reshape(-1, hooks.ALLOCATION_COLUMNS)
        state[hooks.ACCESS_COUNT] = state[hooks.CLASH_COUNT] = state[hooks.ALLOCATION_COUNT] = 0
        state[hooks.CALL_STEP] = state[hooks.ACCESSES_SEEN] = 0  # Of a call that is under way.
        pcs, which = np.unique(clashes >> 32 & WORD, return_inverse=True)
        ends = np.array([self._end_of(pc) for pc in pcs.tolist()], np.int64)
        return Accesses(rows, clashes & WORD, ends[which], allocations)

    def sync_pc_on_exit(self) -> None:
        """Has Unicorn leave the exact PC if it stops in the middle of a block."""
        self._skips_sync.value = False
