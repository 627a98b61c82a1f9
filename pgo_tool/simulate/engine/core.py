"""Unicorn with its memory mapped and the compiled hooks attached."""

import ctypes
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import unicorn
from unicorn import unicorn_const as uc_const

from pgo_tool.isa.base import InstructionSet
from pgo_tool.model import Span
from pgo_tool.profile.recorder import Recorder
from pgo_tool.simulate.engine import hooks
from pgo_tool.simulate.engine.access_log import AccessLog
from pgo_tool.simulate.engine.bindings import (
    add_compiled_hook,
    address_of,
    map_compiled_device,
    register_writer,
    write_register,
)
from pgo_tool.simulate.engine.ends import Fault, Unfinished
from pgo_tool.simulate.engine.held import HeldRegisters
from pgo_tool.simulate.engine.memory import PAGE, AddressSpace, BadAddress
from pgo_tool.simulate.engine.shadow import Shadow
from pgo_tool.simulate.engine.timeline import NEVER, Action, Moment, Timeline
from pgo_tool.simulate.engine.trace import Trace

NOWHERE = -1

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_WRITER = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint, ctypes.c_uint64, ctypes.c_void_p
)
_MANY_PAGE_FAULTS = 1000

Result = TypeVar("Result")


class _Device(NamedTuple):
    """A device's state and callbacks, kept alive here as Unicorn has only their addresses."""

    fields: memoryview
    reader: object
    writer: object


class Engine:
    """A Unicorn instance that runs, keeps time and traces blocks until a callback raises."""

    def __init__(
        self,
        uc: Any,
        pc_register: int,
        isa: InstructionSet,
        memory: AddressSpace,
        recorder: Recorder,
        untimed: Sequence[Span],
    ) -> None:
        self._state = np.zeros(hooks.STATE_LENGTH, np.int64)
        self._fields = self._state.data  # Many times quicker for single items.
        self.time = Timeline(self._fields)
        self.trace = Trace(self._state, isa, recorder, untimed)
        self.held = HeldRegisters(self._state)
        self.uc = uc
        self.memory = memory
        self.watches: defaultdict[int, list[Action]] = defaultdict(list)
        """The actions to call before the block at each address. Add them before it first runs."""
        self.on_new_block: list[Callable[[int, bytes], None]] = []
        self.screen: Callable[[int, int], bool] = lambda address, size: False
        """Sees the address and size of a new block first. It returns True if it jumped."""
        self.on_due: Callable[[int], bool] = lambda address: False
        """The callback before a block once timers have run. It returns True if it jumped."""
        self.on_probe: Callable[[int], None] = lambda address: None
        self.on_window: Action = lambda: None
        self.glue: Sequence[Span] = ()
        """The code that a layout added, whose stores the guards of `shadow` tell apart."""
        self.steady_code: Sequence[Span] = ()
        """The code that nothing may rewrite. The pages of any other leave `shadow` once it runs."""
        self.activity = 0
        """A count of the events that a loop can cause or see outside registers and memory."""
        self.instruction_limit = NEVER
        self.cancelled = threading.Event()
        self._pc_register = pc_register
        self._target = ctypes.c_uint32()
        self._recorder = recorder
        self._waited = 0
        self._written: dict[int, memoryview] = {}
        self._devices: dict[Span, _Device] = {}
        self._slots: defaultdict[int, list[int]] = defaultdict(list)
        self._raised: BaseException | None = None
        self._callback = _CALLBACK(self.guarded(self._serve, 1))
        self._fields[hooks.CALLBACK] = address_of(self._callback)
        self.probe(NEVER)

        uc.ctl_set_tlb_mode(uc_const.UC_TLB_VIRTUAL)
        uc.ctl_exits_enabled(True)  # Otherwise the `until` address ends the run, and 0 is ITCM.
        for span, bank in memory.banks.items():
            host = np.frombuffer(bank, np.uint8).ctypes.data
            uc.mem_map_ptr(span.start, span.size, uc_const.UC_PROT_ALL, host)
            self._allow(span, hooks.READ)
        self.shadow = Shadow(uc, self._state, memory)
        state = self._state.ctypes.data
        add_compiled_hook(uc, uc_const.UC_HOOK_BLOCK, hooks.on_block.address, state)
        add_compiled_hook(uc, uc_const.UC_HOOK_TLB_FILL, hooks.on_page_fault.address, state)
        if recorder.data:
            unified = recorder.data.unified
            self.trace.accesses = AccessLog(uc, pc_register, self._state, isa, memory, unified)

    @property
    def last_change(self) -> int:
        """The time at which the firmware last did anything that shows from outside."""
        return self._fields[hooks.LAST_CHANGE]

    @last_change.setter
    def last_change(self, clock: int) -> None:
        self._fields[hooks.LAST_CHANGE] = clock

    @property
    def events(self) -> int:
        """`activity`, and the reads of counters."""
        return self.activity + self.held.counter_reads

    @property
    def pc(self) -> int:
        return int(self.uc.reg_read(self._pc_register))

    def jump(self, pointer: int) -> None:
        """Sets the program counter. Unicorn would undo a write through a `RegisterFile`."""
        self._target.value = pointer
        write_register(self.uc, self._pc_register, self._target)

    def watch(self, address: int, action: Action) -> None:
        """Adds to `watches`, even if the block at `address` has run before."""
        self.watches[address].append(action)
        for slot in self._slots.get(address, ()):
            self._fields[slot + 1] |= hooks.WATCHED

    def after_block(self, block: Span, action: Action) -> None:
        """Has `action` called each time that a block has run and goes straight on."""
        has_run = False

        def before() -> None:
            nonlocal has_run
            has_run = True

        def after() -> None:
            nonlocal has_run
            if has_run:
                has_run = False
                action()

        self.watch(block.start, before)
        self.watch(block.end, after)

    def map_device(
        self, span: Span, read: Callable[[int, int], int], write: Callable[[int, int, int], None]
    ) -> None:
        """Maps a device with the handlers `read(address, size)`, `write(address, size, value)`."""
        start = span.start
        reader = _CALLBACK(self.guarded(lambda offset, size, _: read(start + offset, size), 0))
        writer = _WRITER(
            self.guarded(lambda uc, at, size, value, _: write(start + at, size, value), None)
        )
        fields = np.array([address_of(reader), start, self._state.ctypes.data], np.int64)
        self._devices[span] = _Device(fields.data, reader, writer)
        map_compiled_device(
            self.uc,
            span,
            hooks.on_device_read.address,
            fields.ctypes.data,
            address_of(writer),
        )
        self._allow(span, hooks.READ | hooks.WRITE)

    def note_access(self, address: int, size: int, is_store: bool) -> None:
        """Counts an access that the processor makes by itself, such as for an exception's frame."""
        if self.trace.accesses:
            self.trace.accesses.add(address, size, is_store)

    def written_memory(self) -> bytes:
        return b"".join(self._written.values())

    def written_spans(self) -> tuple[Span, ...]:
        """Each page that was stored to, less the zeros at its ends if it holds anything else."""
        pages = {start: bytes(page) for start, page in self._written.items()}
        return tuple(
            Span(
                start + (PAGE - len(page.lstrip(b"\0"))) % PAGE,
                start + (len(page.rstrip(b"\0")) or PAGE),
            )
            for start, page in pages.items()
        )

    def clear_on_page_fault(self, register: int, value: int) -> None:
        """Has `register` set to `value` at each page fault, to clear Thumb's IT state.

        `hooks._clear_it_state` says why.
        """
        self._cleared = ctypes.c_uint32(value)
        self._fields[hooks.WRITE_REGISTER] = register_writer()
        self._fields[hooks.IT_REGISTER] = register
        self._fields[hooks.IT_CLEARED] = ctypes.addressof(self._cleared)

    def guarded(self, callback: Callable[..., Result], failed: Result) -> Callable[..., Result]:
        """Wraps a callback so that what it raises ends the run, and comes out of `run`."""

        def call(*arguments: object) -> Result:
            if self._raised is None:
                try:
                    return callback(*arguments)
                except BadAddress as error:
                    self._raised = Fault(f"it used {error}")
                except BaseException as error:
                    self._raised = error
            if self.trace.accesses:
                self.trace.accesses.sync_pc_on_exit()
            self.uc.emu_stop()
            return failed

        return call

    def run(self, start: int) -> bool:
        """Runs from `start`. Returns True on a halt, and False on a refused instruction."""
        halted = True
        try:
            self.uc.emu_start(start, 0)
        except unicorn.UcError as error:
            halted = False
            if error.errno == uc_const.UC_ERR_FETCH_PROT:
                problem = f"it jumped to 0x{self.pc:08x}, among the peripherals"
                self._raised = self._raised or Fault(problem, self.trace.last_block.end - 2)
            if error.errno != uc_const.UC_ERR_INSN_INVALID:
                self._raised = self._raised or Fault(f"the processor stopped: {error}", self.pc)
        if self._raised:
            raise self._raised
        return halted

    @property
    def moment(self) -> Moment:
        fields = self._fields
        return Moment(
            fields[hooks.TICKS], fields[hooks.CLOCK], fields[hooks.PATH], self.trace.blocks_run
        )

    def probe(self, ticks: int, address: int = NOWHERE, other: int = NOWHERE) -> None:
        """Has `on_probe` called before each block at either address, and all after `ticks`."""
        self._fields[hooks.PROBE_DUE] = ticks
        self._fields[hooks.PROBED], self._fields[hooks.ALSO_PROBED] = address, other

    def probe_now(self) -> None:
        self._fields[hooks.PROBE_DUE] = 0

    def charge(self, instructions: int) -> None:
        """Counts a wait towards the limit, so that a run that only waits also ends."""
        self._waited += instructions
        if self._waited > self.instruction_limit or self.cancelled.is_set():
            self._check_limit()

    def finish(self) -> None:
        self.trace.flush()
        self._check_limit()

    def _check_limit(self) -> None:
        if self.cancelled.is_set():
            raise Unfinished("it was interrupted", remedy="")
        if self._recorder.instructions + self._waited > self.instruction_limit:
            raise Unfinished(
                f"it was still running after {self.instruction_limit:,} instructions",
                remedy='Make it exit, give it stop = { time = "1s" }, '
                "or raise its instruction-limit.",
            )

    def _serve(self, reason: int, first: int, second: int) -> int:
        """Handles a call from the compiled hooks."""
        if reason == hooks.TIME_DUE:
            self.time.run_timers()
            return self.on_due(first)
        if reason == hooks.PROBE:
            self.on_probe(first)
        elif reason == hooks.WATCHED_BLOCK:
            for action in self.watches[first]:
                action()
        elif reason == hooks.NEW_BLOCK:
            if self.screen(first & 0xFFFFFFFF, first >> 32):
                return 1
            self._add_block(first & 0xFFFFFFFF, first >> 32, second)
        elif reason == hooks.WINDOW_FULL:
            self._end_window()
        elif reason == hooks.WRITTEN_PAGE:
            self._written[first] = self.memory.view(first, PAGE)
        elif reason == hooks.GUARDED_STORE:
            return not self.shadow.judge(first, second)
        elif reason == hooks.WATCHING:
            self.trace.mark_waiting(first)
        elif reason == hooks.LOG_FULL:
            self.shadow.flush()
        elif reason == hooks.BUSY_PAGE:
            self.shadow.release(first)
        else:  # Only this hook gets the exact address. It comes late, as such hooks are slow.
            self.uc.hook_add(uc_const.UC_HOOK_MEM_UNMAPPED, self.guarded(self._unmapped, False))
        return 0

    def _add_block(self, address: int, size: int, slot: int) -> None:
        code = self.memory.read(address, size)
        for action in self.on_new_block:
            action(address, code)
        entry = self.trace.add_block(address, code)
        if not any(span.holds(address) for span in self.steady_code):
            # Unicorn would not see a store through the shadow change the code.
            self.shadow.release(address)
            self.shadow.release(address + size - 1)
        if self.trace.is_untimed(address) and any(span.holds(address) for span in self.glue):
            entry |= hooks.OURS
        if self.trace.accesses:
            entry |= self.trace.accesses.marks(address)
        self._slots[address].append(slot)
        self._fields[slot] = address | size << 32
        self._fields[slot + 1] = entry | hooks.WATCHED * (address in self.watches)

    def _end_window(self) -> None:
        self.finish()
        self.on_window()
        self.probe_now()  # A loop of jumps takes no time, so no probe would fall due in it.
        if self._fields[hooks.PAGE_FAULTS] > _MANY_PAGE_FAULTS:
            # Unicorn enlarges a crowded TLB only when it is flushed.
            self.uc.ctl(uc_const.UC_CTL_TLB_FLUSH, uc_const.UC_CTL_IO_WRITE)
        self._fields[hooks.PAGE_FAULTS] = 0

    def _unmapped(self, uc: object, access: int, address: int, *rest: object) -> bool:
        remedy = "Mend the firmware, or add that [[memory]] with its origin and length."
        if access == uc_const.UC_MEM_FETCH_UNMAPPED:
            raise Fault(
                f"it jumped to {BadAddress(address)}", self.trace.last_block.end - 2, remedy
            )
        remedy += f" For a peripheral, add [[simulator.register]] with address = 0x{address:08x}."
        verb = "read" if access == uc_const.UC_MEM_READ_UNMAPPED else "wrote to"
        raise Fault(f"it {verb} {BadAddress(address)}", self.pc, remedy)

    def _allow(self, span: Span, access: int) -> None:
        self._state[hooks.PAGES + span.start // PAGE : hooks.PAGES + span.end // PAGE] = access
