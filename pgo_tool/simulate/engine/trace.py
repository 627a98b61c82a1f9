"""The blocks of code that have run, from the hooks' buffer to the recorder."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from pgo_tool.isa.base import Ending, InstructionSet
from pgo_tool.model import Ints, Span
from pgo_tool.profile.recorder import Recorder
from pgo_tool.simulate.engine import hooks
from pgo_tool.simulate.engine.access_log import AccessLog
from pgo_tool.simulate.engine.ends import Fault

MAX_BLOCKS = hooks.BLOCK_SLOTS // 2

_ID = (1 << hooks.TICKS_SHIFT) - 1


class Trace:
    """The sequence of executed blocks, which the hooks buffer and the recorder consumes."""

    def __init__(
        self, state: Ints, isa: InstructionSet, recorder: Recorder, untimed: Sequence[Span]
    ) -> None:
        """`untimed` is code whose path depends on the layout. It takes no time and no interrupt."""
        self._state, self._fields = state, state.data
        self._isa = isa
        self._recorder = recorder
        self._untimed = sorted(untimed)
        self._blocks: list[Span] = []
        self.added: tuple[int, ...] = ()
        """As in `Board`."""
        self._last_flushed_id = 0
        self._flushed = 0
        self._marked = 0
        self.accesses: AccessLog | None = None

    @property
    def blocks_run(self) -> int:
        return self._flushed + self._fields[hooks.FILLED]

    @property
    def moment(self) -> int:
        """The number of distinct blocks so far, as `MemoryUse` counts time."""
        return len(self._blocks)

    def block(self, block_id: int) -> Span:
        return self._blocks[block_id]

    @property
    def last_block(self) -> Span:
        return self._blocks[self.last_id] if self._blocks else Span(0, 0)

    @property
    def caller(self) -> Span:
        """The block before the last one."""
        filled = self._fields[hooks.FILLED]
        if filled < 2:
            return self.last_block
        return self._blocks[self._fields[hooks.TRACE + filled - 2] & _ID]

    @property
    def in_untimed_code(self) -> bool:
        return self.is_untimed(self.last_block.start)

    def add_block(self, address: int, code: bytes) -> int:
        """Registers a new block, and returns its entry for the hooks' table."""
        if len(self._blocks) == MAX_BLOCKS:
            raise Fault(f"it ran more than {MAX_BLOCKS:,} different blocks of code", address)
        instructions, ticks, ending = self._isa.block_facts(code)
        block = self._recorder.add_block(address, code, instructions)
        if ending is Ending.CUT:
            self._recorder.cuts.append(block)
        ticks -= bisect_left(self.added, address + len(code)) - bisect_left(self.added, address)
        if self.is_untimed(address):
            ticks, ending = 0, Ending.CUT
        self._blocks.append(Span(address, address + len(code)))
        self._fields[hooks.BLOCK_COUNT] = len(self._blocks)
        return block | ticks << hooks.TICKS_SHIFT | ending << hooks.ENDING_SHIFT

    def mark_waiting(self, period: int, fewest_repeats: int = 1) -> None:
        """Tells the recorder that the last `period` blocks, and their repeats, only waited."""
        end = hooks.TRACE + self._fields[hooks.FILLED]
        first = hooks.TRACE + max(0, self._marked - self._flushed)
        self._marked = self.blocks_run
        if not 0 < period <= end - first:
            return
        repeats = 1
        if end - first >= 2 * period:
            same = self._state[first : end - period] == self._state[first + period : end]
            repeats += (len(same) if same.all() else int(same[::-1].argmin())) // period
        for entry in self._fields[end - period : end]:
            self._recorder.waits[entry & _ID] += max(repeats, fewest_repeats)

    def flush(self) -> None:
        """Hands the recorder the blocks that it has not yet seen."""
        filled = self._fields[hooks.FILLED]
        self._last_flushed_id = self.last_id
        self._flushed += filled
        self._fields[hooks.FILLED] = 0
        window = self._state[hooks.TRACE : hooks.TRACE + filled].astype(np.int32)
        self._recorder.consume(window, self.accesses.take() if self.accesses and filled else None)

    @property
    def last_id(self) -> int:
        filled = self._fields[hooks.FILLED]
        return self._fields[hooks.TRACE + filled - 1] & _ID if filled else self._last_flushed_id

    def is_untimed(self, address: int) -> bool:
        nearest = bisect_right(self._untimed, (address, 1 << 32)) - 1
        return nearest >= 0 and self._untimed[nearest].holds(address)
