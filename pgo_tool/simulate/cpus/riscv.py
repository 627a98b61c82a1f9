"""An RV32 hart in machine mode, with a CLINT's timer. Traps follow the privileged manual, 3.1."""

from functools import partial
from typing import NoReturn

import unicorn
from unicorn import riscv_const as rv

from pgo_tool.isa.effects import PC, Op
from pgo_tool.isa.riscv import DISPLACED_BYTES, SYSTEM
from pgo_tool.model import Span
from pgo_tool.simulate.cpus.base import Parts, Processor
from pgo_tool.simulate.cpus.handlers import Handlers
from pgo_tool.simulate.cpus.riscv_pmp import PMP_REGISTERS, PmpWatch
from pgo_tool.simulate.cpus.timed_calls import TimedCalls
from pgo_tool.simulate.devices.bus import Bus
from pgo_tool.simulate.engine.bindings import RegisterFile
from pgo_tool.simulate.engine.core import Engine
from pgo_tool.simulate.engine.ends import Fault, UndefinedInstruction, breakpoint_at
from pgo_tool.simulate.engine.held import Count
from pgo_tool.simulate.engine.timeline import NEVER
from pgo_tool.simulate.fast_memory.outages import Outages
from pgo_tool.simulate.idle.waits import Waits

_CLINT = Span(0x02000000, 0x02010000)
_MSIP, _MTIMECMP, _MTIME = 0x02000000, 0x02004000, 0x0200BFF8
_TICKS_PER_MTIME = 10
_DEVICES = (
    _CLINT,
    Span(0x0C000000, 0x10100000),  # The PLIC, and SiFive's peripherals.
    Span(0x40000000, 0x60100000),
)

# slli x0, x0, 31; ebreak; srai x0, x0, 7
_SEMIHOSTING_CALL = bytes.fromhex("1310f001 73001000 13507040")
_SOFTWARE, _TIMER, _EXTERNAL = 3, 7, 11  # The interrupts that mie masks.
_IS_INTERRUPT, _CALL_FROM_USER = 1 << 31, 8
_MIE, _MPIE, _MPP = 8, 0x80, 0x1800  # In mstatus.
_MACHINE_MODE = 3
_COUNTERS = {0xB00: 1, 0xB02: 1, 0xC00: 1, 0xC02: 1, 0xC01: _TICKS_PER_MTIME}
_HIGH_HALF = 0x80
_MIE_REGISTER, _MRET = 0x304, 0x30200073
_ILLEGAL = 2
_FAULTS = {
    0: "it jumped to a misaligned address",
    **dict.fromkeys((4, 6), "it made an unaligned access"),
}


class RiscVHart(Processor):
    """An RV32 hardware thread with its traps, counters and timer."""

    def __init__(self, parts: Parts) -> None:
        self._isa = parts.isa
        super().__init__(parts)
        self._uc = uc = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        # With a layout, the first instructions run inside the boot copy, which takes no time.
        untimed = [*parts.untimed, Span(parts.boot.reset, parts.boot.reset + DISPLACED_BYTES)]
        self.engine = engine = Engine(
            uc, rv.UC_RISCV_REG_PC, parts.isa, parts.memory, parts.recorder, untimed
        )
        engine.on_due = self._on_due
        engine.on_new_block.append(self._watch_block)
        uc.hook_add(unicorn.UC_HOOK_INTR, engine.guarded(self._on_exception, None))
        self._pending: set[int] = set()
        self._vendor_csrs: dict[int, int] = {}
        self._counter_read: tuple[int, int] | None = None

        self._call = RegisterFile(uc, (rv.UC_RISCV_REG_A0, rv.UC_RISCV_REG_A1, rv.UC_RISCV_REG_PC))
        self._result = RegisterFile(uc, (rv.UC_RISCV_REG_A0,))
        mode = (rv.UC_RISCV_REG_PRIV, rv.UC_RISCV_REG_MSTATUS)
        self._status = RegisterFile(uc, (*mode, rv.UC_RISCV_REG_MIE, rv.UC_RISCV_REG_MTVEC))
        self._trap = RegisterFile(uc, (*mode, rv.UC_RISCV_REG_MEPC, rv.UC_RISCV_REG_MCAUSE))
        self._privilege = RegisterFile(uc, (rv.UC_RISCV_REG_PRIV,))
        general = (*range(rv.UC_RISCV_REG_X1, rv.UC_RISCV_REG_X31 + 1), *mode)
        floats = range(rv.UC_RISCV_REG_F0, rv.UC_RISCV_REG_F31 + 1)
        self.waits = Waits(engine, RegisterFile(uc, general, floats))

        self.bus = bus = Bus(engine, parts.table, _CLINT)
        for half in (0, 1):
            bus.readers[_MTIME + 4 * half] = partial(self._read_counter, _TICKS_PER_MTIME, half)
            bus.writers[_MTIMECMP + 4 * half] = self._set_timer
        bus.writers[_MSIP] = lambda value: self._set_pending(_SOFTWARE, bool(value & 1))
        self.outages = Outages(engine.trace, parts.fast)
        self.handlers = Handlers(engine.time)
        arguments = range(rv.UC_RISCV_REG_A0, rv.UC_RISCV_REG_A4)
        self.call_registers = *arguments, rv.UC_RISCV_REG_SP, rv.UC_RISCV_REG_RA
        self._linkage = RegisterFile(uc, self.call_registers[4:])
        self.calls = TimedCalls(engine, parts.recorder.calls, self._linkage.read)
        self._is_returning = False
        self._pmp = PmpWatch(self.outages)
        self._uses_pmp = False
        self._returns: list[int] = []
        """The blocks that end in `mret`."""

    def _pend(self, number: int) -> None:
        self._set_pending(number, True)

    def interrupt(self, irq: int) -> None:
        self._set_pending(irq, True)

    @property
    def masks_interrupts(self) -> bool:
        return bool(self.enabled) and not self._read_status()[1] & _MIE

    @property
    def return_address(self) -> int:
        return int(self._uc.reg_read(rv.UC_RISCV_REG_RA))

    def run(self) -> NoReturn:
        engine = self.engine
        self.bus.map(_DEVICES)
        pc = self._parts.boot.reset
        while True:
            halted = engine.run(pc)
            operation, parameter, pc = self._call.read()
            if halted:
                self.waits.sleep(lambda: self._most_urgent(self._read_status()[2]) is not None)
            elif (
                engine.memory.holds(pc - 4) and engine.memory.read(pc - 4, 12) == _SEMIHOSTING_CALL
            ):
                self._result.write(self._semihost(operation, parameter, pc))
                pc += 4
            else:  # Unicorn refuses no other instruction in this way.
                raise breakpoint_at(pc)

    def _set_pending(self, irq: int, pending: bool) -> None:
        if pending and irq not in self._pending:
            self._pending.add(irq)
            self.engine.activity += 1
            self.engine.time.attend()
        elif not pending:
            self._pending.discard(irq)

    def _set_timer(self, value: int) -> None:
        compare = self.bus.stored(_MTIMECMP) | self.bus.stored(_MTIMECMP + 4) << 32
        self._set_pending(_TIMER, False)
        self.engine.time.at(min(compare * _TICKS_PER_MTIME, NEVER), self._expire)

    def _expire(self) -> None:
        self._set_pending(_TIMER, True)

    def _read_status(self) -> tuple[int, ...]:
        """The privilege mode, mstatus, mie and mtvec.

        It passes through machine mode, since no other mode can read those registers.
        """
        status = self._status.read()
        if status[0] == _MACHINE_MODE:
            return status
        self._privilege.write(_MACHINE_MODE)
        registers = self._status.read()[1:]
        self._privilege.write(status[0])
        return (status[0], *registers)

    def _most_urgent(self, enabled: int) -> int | None:
        standard = (_EXTERNAL, _SOFTWARE, _TIMER)
        ranked = [*sorted(self._pending.difference(standard)), *standard]
        ready = (
            n for n in ranked if n in self._pending and (n not in standard or enabled >> n & 1)
        )
        return next(ready, None)

    def _on_due(self, address: int) -> bool:
        if self._is_returning:
            self._is_returning = False
            self.calls.resume(self._linkage.read()[0])
        if self._counter_read:
            instruction, end = self._counter_read
            self._counter_read = None
            if address == end:
                self._run_csr(instruction)
        for irq in self._lines:
            self._set_pending(irq, self._is_asserted(irq))
        taken = False
        if self._pending:
            privilege, status, enabled, _ = self._read_status()
            cause = self._most_urgent(enabled)
            if cause is not None and (status & _MIE or privilege != _MACHINE_MODE):
                if cause not in (_SOFTWARE, _TIMER) and cause not in self._lines:
                    self._pending.discard(cause)
                self._enter(_IS_INTERRUPT | cause, address)
                taken = True
        self.engine.time.attend_when_unmasked(bool(self._pending))
        return taken

    def _enter(self, cause: int, resume: int) -> None:
        privilege, status, _, vector = self._read_status()
        if not vector:
            raise Fault(f"it took the trap 0x{cause:x}, and mtvec names no handler", resume)
        self._note_taken(cause ^ _IS_INTERRUPT if cause & _IS_INTERRUPT else ~cause, resume)
        status = status & ~(_MIE | _MPIE | _MPP) | (status & _MIE) << 4 | privilege << 11
        self._trap.write(_MACHINE_MODE, status, resume, cause)
        self.engine.activity += 1
        vectored = vector & 1 and cause & _IS_INTERRUPT
        handler = (vector & ~3) + (4 * (cause ^ _IS_INTERRUPT) if vectored else 0)
        kind = "interrupt" if cause & _IS_INTERRUPT else "trap"
        name, function = f"{kind} {cause & ~_IS_INTERRUPT}", self._past_jump(handler)
        self.handlers.enter(name, function)
        self.calls.enter_handler(name, function, self._linkage.read()[0])
        self.engine.jump(handler)

    def _past_jump(self, vector: int) -> int:
        """A table of vectors holds a jump to each handler."""
        if not self.engine.memory.holds(vector):
            return vector
        first = self._isa.decode(self._isa.instructions(self.engine.memory.read(vector, 4))[0])
        is_jump = first.op is Op.JUMP and first.base == PC and not first.conditional
        return vector + first.number * is_jump

    def _leave(self) -> None:
        """Comes before the block that ends in `mret`. Only after it is the stack the thread's."""
        self.handlers.leave()
        self.calls.leave_handler(blocks_to_go=1)
        if self.calls.suspended:
            self._is_returning = True
            self.engine.time.attend()

    def _on_exception(self, uc: object, number: int, user_data: object) -> None:
        pc = self.engine.pc - 4  # Unicorn has stepped past it.
        if number == _CALL_FROM_USER:  # As Unicorn calls every ecall.
            self._enter(_CALL_FROM_USER + self._read_status()[0], pc)
        elif number == _ILLEGAL and _is_csr(instruction := self.engine.memory.word(pc)):
            self._run_csr(instruction)
        elif number == _ILLEGAL:
            raise UndefinedInstruction("it ran an undefined instruction", pc)
        else:
            raise Fault(_FAULTS.get(number, f"it raised exception {number}"), pc)

    def _watch_block(self, address: int, code: bytes) -> None:
        """Arranges to follow the instructions that Unicorn gets wrong, or does not tell us of.

        A CSR access ends its block, so only the last instruction can be one.
        """
        engine, block = self.engine, Span(address, address + len(code))
        last = [0, *self._isa.instructions(code)][-1]
        if last == _MRET:
            self._returns.append(address)
            engine.watch(address, self._leave)
            if self._uses_pmp:
                engine.watch(address, self._check_privilege)
        elif not _is_csr(last):
            return
        elif last >> 20 & ~_HIGH_HALF in _COUNTERS:  # Unicorn gives the host's clock.
            engine.watch(address, partial(self._expect, last, block.end))
        elif last >> 20 == _MIE_REGISTER:
            engine.after_block(block, self._note_mie)
        elif last >> 20 in PMP_REGISTERS and self.outages.memories:
            engine.after_block(block, partial(self._write_pmp, last))

    def _note_mie(self) -> None:
        enabled = self._read_status()[2]
        for cause in (_SOFTWARE, _TIMER, _EXTERNAL):
            if enabled >> cause & 1:
                self._note_enabled(cause)

    def _write_pmp(self, instruction: int) -> None:
        register = instruction >> 20
        self._pmp.write(register, self._written(instruction, self._pmp.read(register)))
        if not self._uses_pmp:  # Until then, the chip may well have none.
            self._uses_pmp = True
            for address in self._returns:
                self.engine.watch(address, self._check_privilege)

    def _check_privilege(self) -> None:
        if not self._pmp.has_user_code and self._read_status()[1] & _MPP != _MPP:
            self._pmp.note_user_code()

    def _written(self, instruction: int, old: int) -> int:
        """What a CSR instruction leaves in a register that held `old`."""
        source, is_immediate = instruction >> 15 & 31, instruction >> 14 & 1
        bits = source if is_immediate else int(self._uc.reg_read(rv.UC_RISCV_REG_X0 + source))
        return (0, bits, old | bits, old & ~bits)[instruction >> 12 & 3]

    def _expect(self, instruction: int, end: int) -> None:
        self._counter_read = instruction, end
        self.engine.time.attend()

    def _read_counter(self, divider: int, half: int, held: int = 0) -> int:
        if half:
            return self.engine.time.clock // divider >> 32
        return self.engine.held.read(Count(0, ticks=divider))

    def _run_csr(self, instruction: int) -> None:
        """Carries out an access to a counter, or to a vendor's CSR, which reads back its value."""
        number, target = instruction >> 20, instruction >> 7 & 31
        if divider := _COUNTERS.get(number & ~_HIGH_HALF):
            old = self._read_counter(divider, bool(number & _HIGH_HALF))
        else:
            old = self._vendor_csrs.get(number, 0)
            self._vendor_csrs[number] = self._written(instruction, old)
        if target:
            self._uc.reg_write(rv.UC_RISCV_REG_X0 + target, old)


def _is_csr(instruction: int) -> bool:
    return instruction & 0x7F == SYSTEM and bool(instruction >> 12 & 3)
