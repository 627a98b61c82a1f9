"""A Cortex-M processor: Unicorn's core, with its interrupts, timers and sleep."""

from functools import partial
from typing import NamedTuple, NoReturn

import unicorn
from unicorn import arm_const as arm

from pgo_tool.isa.thumb import ITCMCR
from pgo_tool.isa.thumb.decode import instructions
from pgo_tool.model import Span
from pgo_tool.simulate.cpus.base import Parts, Processor
from pgo_tool.simulate.cpus.cortex_m.armv81m import Armv81m, vector_fault
from pgo_tool.simulate.cpus.cortex_m.bit_bands import map_bit_bands
from pgo_tool.simulate.cpus.cortex_m.exceptions import MASKS, STATUS, THUMB_STATE, Exceptions
from pgo_tool.simulate.cpus.cortex_m.mpu import MpuWatch, is_v8
from pgo_tool.simulate.cpus.cortex_m.nvic import FIRST_IRQ, SCR, SVCALL, SYSTICK, VTOR, Nvic
from pgo_tool.simulate.cpus.cortex_m.timers import CycleCounter, SysTick
from pgo_tool.simulate.cpus.handlers import Handlers
from pgo_tool.simulate.cpus.timed_calls import TimedCalls
from pgo_tool.simulate.devices.bus import Bus
from pgo_tool.simulate.engine.bindings import RegisterFile
from pgo_tool.simulate.engine.core import Engine
from pgo_tool.simulate.engine.ends import Fault, UndefinedInstruction, breakpoint_at
from pgo_tool.simulate.engine.memory import PAGE
from pgo_tool.simulate.fast_memory.outages import Outages
from pgo_tool.simulate.idle.waits import Waits

_PRIVATE = Span(0xE0000000, 0xE0100000)
_FACTORY_DATA = Span(0x1FF00000, 0x20000000)  # Where ST keeps unique IDs and calibration.
_DEVICES = (_FACTORY_DATA, Span(0x40000000, 0x60000000), _PRIVATE)
_ITM_PORT = 0xE0000000

_SEMIHOSTING_CALL = b"\xab\xbe"  # bkpt 0xab
_YIELD, _WFE, _SEV = (0xBF10, 0xF3AF8001), (0xBF20, 0xF3AF8002), {0xBF40, 0xF3AF8004}
_MSR_CONTROL, _MSR_SOURCE = 0xF3808814, 0xF0000
_SYST_CSR, _TICKS_AND_INTERRUPTS = 0xE000E010, 3
_IT_STATE = 0x0600FC00  # In xPSR.
_SLEEP_ON_EXIT, _EVENT_ON_PENDING = 2, 16  # In SCR.

# QEMU's exception numbers.
_SUPERVISOR_CALL, _BREAKPOINT, _EXCEPTION_EXIT = 2, 7, 8
_NO_COPROCESSOR = 17
_FAULTS = {
    3: "it jumped to an address that cannot hold code",
    19: "it overflowed its stack limit",
    22: "it made an unaligned access",
}


class _Core(NamedTuple):
    """The ways in which one Cortex-M core differs from the others."""

    model: int
    cpuid: int
    fpu_features: int = 0
    """The value of the MVFR0 register."""
    has_bit_bands: bool = False
    most_priority_bits: int = 8
    is_armv81m: bool = False


_CORES = {
    "cortex-m0": _Core(arm.UC_CPU_ARM_CORTEX_M0, 0x410CC200, most_priority_bits=2),
    "cortex-m0plus": _Core(arm.UC_CPU_ARM_CORTEX_M0, 0x410CC601, most_priority_bits=2),
    "cortex-m3": _Core(arm.UC_CPU_ARM_CORTEX_M3, 0x412FC231, has_bit_bands=True),
    "cortex-m4": _Core(arm.UC_CPU_ARM_CORTEX_M4, 0x410FC241, 0x10110021, has_bit_bands=True),
    "cortex-m7": _Core(arm.UC_CPU_ARM_CORTEX_M7, 0x411FC272, 0x10110221),
    "cortex-m23": _Core(arm.UC_CPU_ARM_CORTEX_M33, 0x411CD200, most_priority_bits=2),
    "cortex-m33": _Core(arm.UC_CPU_ARM_CORTEX_M33, 0x410FD214, 0x10110021),
    "cortex-m55": _Core(arm.UC_CPU_ARM_CORTEX_M7, 0x410FD221, 0x10110221, is_armv81m=True),
    "cortex-m85": _Core(arm.UC_CPU_ARM_CORTEX_M7, 0x410FD230, 0x10110221, is_armv81m=True),
}
_CPUID, _MVFR0 = 0xE000ED00, 0xE000EF40
_RESET_VALUES = {
    0xE000E004: 7,  # ICTR: 256 interrupts
    0xE000ED14: 0x200,  # CCR: the stack is aligned on entry
    0xE000ED90: 8 << 8,  # MPU_TYPE: 8 regions
    0xE000EF34: 0xC0000000,  # FPCCR: FPU state is stacked
}
_CACHE_VALUES = {
    0xE000ED78: 0x09000003,  # CLIDR: both caches
    0xE000ED7C: 0x8303C003,  # CTR: lines of 32 bytes
    0xE000ED80: 0xF00FE019,  # CCSIDR: 128 sets of 4 ways
}
_ITCM_64K, _DTCM_128K = 0x39, 0x41  # Enabled, in ITCMCR and in DTCMCR, which follows it.


def _reset_values(cpu: str) -> dict[int, int]:
    """The values of a core's system registers at reset, by address."""
    identity = {_CPUID: _CORES[cpu].cpuid, _MVFR0: _CORES[cpu].fpu_features}
    if itcmcr := ITCMCR.get(cpu):
        identity |= _CACHE_VALUES | {itcmcr: _ITCM_64K, itcmcr + 4: _DTCM_128K}
    return identity | _RESET_VALUES


class CortexM(Processor):
    """A Cortex-M core with its NVIC, timers and MPU."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._core = core = _CORES[parts.isa.cpu]
        # UC_MODE_MCLASS would force a Cortex-M33.
        self._uc = uc = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        uc.ctl_set_cpu_model(core.model)
        uc.ctl_set_page_size(PAGE)
        self.engine = engine = Engine(
            uc, arm.UC_ARM_REG_PC, parts.isa, parts.memory, parts.recorder, parts.untimed
        )
        engine.clear_on_page_fault(arm.UC_ARM_REG_EPSR, THUMB_STATE)
        engine.on_due = self._take_interrupt
        engine.on_new_block += self._watch_for_event, self._watch_for_privilege
        uc.hook_add(unicorn.UC_HOOK_INTR, engine.guarded(self._on_exception, None))
        self._event = False

        self._call = RegisterFile(uc, (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_PC))
        self._result = RegisterFile(uc, (arm.UC_ARM_REG_R0,))
        general = (*range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R12 + 1), arm.UC_ARM_REG_LR)
        doubles = range(arm.UC_ARM_REG_D0, arm.UC_ARM_REG_D16)
        self.waits = Waits(engine, RegisterFile(uc, (*general, *STATUS, *MASKS), doubles))
        self.bus = bus = Bus(engine, parts.table, _PRIVATE)
        self._nvic = Nvic(engine, bus, min(parts.table.priority_bits, core.most_priority_bits))
        SysTick(engine, bus, self._nvic, parts.table.clock)
        CycleCounter(engine, bus)
        vectors = parts.boot.vectors or 0
        self.handlers = Handlers(engine.time)
        self.call_registers = *general[:4], arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR
        linkage = RegisterFile(uc, self.call_registers[4:])
        self.calls = TimedCalls(engine, parts.recorder.calls, linkage.read)
        self._exceptions = Exceptions(engine, bus, self._nvic, self.handlers, self.calls, vectors)
        for address, value in (_reset_values(parts.isa.cpu) | {VTOR: vectors}).items():
            bus.store(address, bus.stored(address) or value)
        bus.readers[_ITM_PORT] = lambda held: 1
        bus.writers[_ITM_PORT] = lambda value: parts.console.print(bytes([value & 0xFF]))
        self.outages = Outages(engine.trace, parts.fast)
        self._mpu = MpuWatch(bus, self.outages, is_v8(parts.isa.cpu))
        self._newer = Armv81m(engine, bus) if core.is_armv81m else None
        self._nvic.on_enable = self._note_enabled
        bus.after_write[_SYST_CSR].append(self._note_systick)

    def _pend(self, number: int) -> None:
        self._nvic.pend(number)

    def _note_systick(self) -> None:
        if self.bus.stored(_SYST_CSR) & _TICKS_AND_INTERRUPTS == _TICKS_AND_INTERRUPTS:
            self._note_enabled(SYSTICK)

    def interrupt(self, irq: int) -> None:
        if FIRST_IRQ + irq not in self._nvic.active or irq not in self._lines:
            self._nvic.pend(FIRST_IRQ + irq)

    @property
    def return_address(self) -> int:
        return int(self._uc.reg_read(arm.UC_ARM_REG_LR)) & ~1

    @property
    def masks_interrupts(self) -> bool:
        return any(self._exceptions.masks()) or bool(self._nvic.active)

    def run(self) -> NoReturn:
        engine, boot = self.engine, self._parts.boot
        self.bus.map(_DEVICES, map_bit_bands(engine, self.bus) if self._core.has_bit_bands else ())
        self._uc.reg_write(arm.UC_ARM_REG_SP, boot.stack or 0)
        start = boot.reset
        try:
            while True:
                start = self._run_from(start) | 1
        finally:
            if self._newer:
                self._newer.reveal_all()

    def _run_from(self, start: int) -> int:
        """Runs until Unicorn stops, deals with the cause, and returns where to go on."""
        if self.engine.run(start):
            self.waits.sleep(self._wakes)
        elif self._newer and (target := self._newer.run_refused()) is not None:
            return target
        else:
            self._run_refused_instruction()
        return self._call.read()[2]  # The PC, read quickly.

    def _run_refused_instruction(self) -> None:
        """Carries out a `yield` or a `wfe`, or reports why Unicorn stopped.

        Unicorn takes those two for undefined instructions, though it steps past them.
        """
        engine = self.engine
        pc, block = engine.pc, engine.trace.last_block
        if not self._uc.reg_read(arm.UC_ARM_REG_EPSR) & THUMB_STATE:
            raise Fault(
                f"it jumped to 0x{pc:08x} without the Thumb bit", engine.trace.caller.end - 2
            )
        last = instructions(engine.memory.read(block.start, block.size))[-1:]
        if pc != block.end or not last or last[0] not in (*_YIELD, *_WFE):
            raise UndefinedInstruction("it ran an undefined instruction", pc)
        if last[0] in _WFE:
            if not self._event:
                self.waits.sleep(self._has_event)
            self._event = False

    def _watch_for_privilege(self, address: int, code: bytes) -> None:
        if code.endswith(b"\x14\x88") and self.outages.memories:  # An `msr` ends its block.
            last = instructions(code)[-1]
            if last & ~_MSR_SOURCE == _MSR_CONTROL:
                check = partial(self._check_privilege, last >> 16 & 15)
                self.engine.after_block(Span(address, address + len(code)), check)

    def _check_privilege(self, source: int) -> None:
        """Looks at what was written to CONTROL, since Unicorn's Armv6-M is always privileged."""
        register = arm.UC_ARM_REG_LR if source == 14 else arm.UC_ARM_REG_R0 + source
        if not self._mpu.has_unprivileged_code and self._uc.reg_read(register) & 1:
            self._mpu.note_unprivileged_code()

    def _watch_for_event(self, address: int, code: bytes) -> None:
        """Makes a block with a `sev` set the event flag, since Unicorn takes it for a `nop`."""
        if (b"\x40\xbf" in code or b"\x04\x80" in code) and _SEV & {*instructions(code)}:
            self.engine.watches[address].append(self._send_event)

    def _send_event(self) -> None:
        self._event = True

    def _has_event(self) -> bool:
        pending = self._nvic.pending and self.bus.stored(SCR) & _EVENT_ON_PENDING
        return bool(pending) or self._wakes(heeds_primask=True)

    def _wakes(self, heeds_primask: bool = False) -> bool:
        exception = self._nvic.most_urgent()
        if not exception:
            return False
        primask, basepri, faultmask = self._exceptions.masks()
        return self._nvic.preempts(exception, primask & heeds_primask, basepri, faultmask)

    def _on_exception(self, uc: object, number: int, user_data: object) -> None:
        operation, parameter, pc = self._call.read()
        if number == _EXCEPTION_EXIT:
            self._leave(pc)
        elif number == _SUPERVISOR_CALL:
            if not self._exceptions.take(SVCALL, pc):
                raise Fault("it made a supervisor call while that was masked", pc - 2)
            self._note_taken(SVCALL, pc)
        elif number == _BREAKPOINT and self.engine.memory.read(pc, 2) == _SEMIHOSTING_CALL:
            self._result.write(self._semihost(operation, parameter, pc))
            self.engine.jump(pc + 2 | 1)
        elif (
            number == _NO_COPROCESSOR
            and self.passes_over(instructions(self.engine.memory.read(pc, 4))[0])
            and not self._uc.reg_read(arm.UC_ARM_REG_EPSR) & _IT_STATE
        ):
            self.engine.jump(pc + 4 | 1)
        elif number == _NO_COPROCESSOR and self._newer:
            raise vector_fault(pc)
        elif number == _NO_COPROCESSOR:
            problem = "it ran a floating-point instruction that the processor lacks"
            raise UndefinedInstruction(problem, pc)
        elif number == _BREAKPOINT:
            raise breakpoint_at(pc)
        else:
            raise Fault(_FAULTS.get(number, f"it raised exception {number}"), pc)

    def _take_interrupt(self, address: int) -> bool:
        exception = self._nvic.most_urgent()
        taken = bool(exception) and self._exceptions.take(exception, address)
        self.engine.time.attend_when_unmasked(bool(exception) and not taken)
        if taken:
            self._note_taken(exception, address)
        return taken

    def _leave(self, exc_return: int) -> None:
        nvic, exception = self._nvic, self._exceptions.leave(exc_return)
        self._event = True
        if self._is_asserted(exception - FIRST_IRQ):
            nvic.pend(exception)
            self.on_still_asserted(exception - FIRST_IRQ)
        if not nvic.active and self.bus.stored(SCR) & _SLEEP_ON_EXIT:
            self.waits.sleep(self._wakes)
        elif nvic.pending:
            self.engine.time.attend()
