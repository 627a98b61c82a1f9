"""Boots an image on Unicorn as it would be flashed, and runs one workload on it."""

import os
import re
import threading
from functools import partial

import numpy as np

from pgo_tool.config.simulation import SimulatorTable, WorkloadTable, seconds
from pgo_tool.elf.file import Elf
from pgo_tool.isa import CPUS, instruction_set
from pgo_tool.isa.base import InstructionSet
from pgo_tool.model import Evidence, MemoryUse, Recording, Run, Span
from pgo_tool.profile.data_recorder import DataRecorder
from pgo_tool.profile.recorder import Recorder
from pgo_tool.program.allocators import allocator_code
from pgo_tool.program.named import functions_named
from pgo_tool.simulate.board import Board
from pgo_tool.simulate.cache_switches import follow_switches
from pgo_tool.simulate.conditions import Conditions
from pgo_tool.simulate.cpus import PROCESSORS
from pgo_tool.simulate.cpus.base import Parts, Processor
from pgo_tool.simulate.devices.rp_chips import attach_chip
from pgo_tool.simulate.devices.stm32.kinds import attach_peripherals
from pgo_tool.simulate.devices.uart import Uart
from pgo_tool.simulate.devices.user_model import attach_model
from pgo_tool.simulate.devices.wiring import Wiring
from pgo_tool.simulate.diagnosis import Diagnosis, Spinning, guard_against_spins
from pgo_tool.simulate.engine.ends import Fault, MovedCodeFault, Stop, Unfinished
from pgo_tool.simulate.engine.memory import AddressSpace, gaps, memory_map, overlaps, whole_pages
from pgo_tool.simulate.fast_memory.accesses import Accesses
from pgo_tool.simulate.fast_memory.controls import Control, memory_controls
from pgo_tool.simulate.fast_memory.guards import Guards
from pgo_tool.simulate.folder import Folder
from pgo_tool.simulate.host.console import (
    Console,
    WorkloadError,
    bad_status,
    compared_output,
    failure,
)
from pgo_tool.simulate.host.semihosting import Host
from pgo_tool.simulate.host.typist import Typist
from pgo_tool.simulate.time_spent import cycles_in, where_time_went
from pgo_tool.support.errors import UsageError

_FIRST_RAM = 0x10000000  # Below it, a memory's addresses look like any small number.
# These branch on how their data is aligned, or on the order of the code: both may change.
_ADDRESS_DEPENDENT = re.compile(
    r"(__aeabi_)?(mem(cpy|move|chr|cmp)[48]?|str(n?len|n?cmp|n?cpy|r?chr|cat)|stpcpy"
    r"|search_EIT_table|selfrel_offset31)(\..*)?"
)


class MovedCodeError(WorkloadError):
    """A run failed because moved code could not be kept or run. Its message has the remedy."""


class Session:
    """One chip, fresh from reset, for one run."""

    def __init__(
        self,
        board: Board,
        workload: WorkloadTable,
        windows: int,
        cancelled: threading.Event,
        folder: Folder,
        counts_data: bool = True,
    ) -> None:
        self._board, self._workload, self._folder = board, workload, folder
        isa, table = instruction_set(board.machine.cpu), board.simulator
        _check_console(table)
        memory = _flash(board, isa)
        self.console = console = Console(folder.stdin())
        host = Host(memory, folder, self._command_line(), console)
        counts_data &= board.machine.prices_data
        data = DataRecorder(board.machine, board.data_edges, windows) if counts_data else None
        recorder = Recorder(board.machine, windows, data)
        untimed = [*board.glue, *_address_dependent_code(board.elf, isa)]
        fast = board.copied or board.watched
        self._parts = Parts(isa, board.boot, table, memory, recorder, untimed, fast, host, console)
        self.cpu = cpu = PROCESSORS[CPUS[isa.cpu]](self._parts)
        cpu.engine.instruction_limit, cpu.engine.cancelled = workload.instruction_limit, cancelled

        self.wiring = wiring = Wiring(board.check_dma)
        self.uarts = [
            Uart(
                uart, cpu, console if table.is_console(uart) else Console(b""), wiring, table.clock
            )
            for uart in table.uarts
        ]
        self._typist = Typist(workload, console, cpu.engine.time, table)
        for timer in table.interrupts:
            cpu.engine.time.every(
                table.ticks(seconds(timer.period)), partial(cpu.interrupt, timer.irq)
            )
        if table.chip:
            attach_chip(table.chip, cpu, table.clock)
        self._conditions = Conditions(workload, board.elf, self._parts, cpu)
        for name in board.timed:
            entries = {function.start for function in functions_named(board.elf, isa, name)}
            cpu.calls.time_function(name, sorted(entries))
        if (log := cpu.engine.trace.accesses) and (allocators := allocator_code(board.elf, isa)):
            starts = {isa.code_address(function.value) for function in board.elf.functions}
            log.follow_allocators(allocators, starts, cpu.call_registers)
        attach_model(table, workload.name, cpu, console, wiring)
        attach_peripherals(table, cpu, wiring)
        guard_against_spins(cpu, table.clock)
        follow_switches(board.machine.switches, cpu.bus, cpu.engine.trace, recorder)

        flash = [section.span for section in board.elf.loaded if section.address == section.load]
        steady = [part for span in flash for part in overlaps(span, board.read_only)]
        cpu.engine.glue, cpu.engine.steady_code = board.glue, [*steady, *board.copied]
        cpu.engine.trace.added = board.added
        self._guards = Guards(board, cpu.engine, cpu.bus, cpu.outages)
        # Only a baseline gives evidence.
        watched = () if board.copied else board.watched
        self._accesses = Accesses(cpu.engine, watched, board.own_addresses)
        for control in memory_controls(isa.cpu, table):
            Control(control, cpu.bus, cpu.outages, self._has_data)

    def _has_data(self) -> bool:
        """Whether most of the variables that start with a value have it."""
        elf, memory = self._board.elf, self.cpu.engine.memory
        matches = [
            held == wanted
            for s in elf.loaded
            if s.writable and s.load != s.address
            for held, wanted in zip(memory.read(s.address, s.size), elf.contents(s), strict=False)
            if wanted
        ]
        return 2 * sum(matches) > len(matches)

    def run(self) -> Run:
        diagnosis = Diagnosis(self._board, self.cpu, self._fresh_processor)
        try:
            status = self.run_to_end()
            if self._conditions.ran_out_of_time and diagnosis.mostly_spun():
                raise Spinning
            self._conditions.check_met()
            if not status:
                self._guards.check_intact(only_filled=False)
        except Fault as fault:
            spent = ""
            if isinstance(fault, Unfinished):
                spent = where_time_went(self._board.elf, self.recording(), self.cpu.activity())
            problem = diagnosis.explain(fault, spent)
            kind = MovedCodeError if isinstance(fault, MovedCodeFault) else WorkloadError
            raise self._failure(problem, kind) from None
        if status:
            raise self._failure(bad_status(status) + diagnosis.poll_hint())
        if not self._conditions.started:
            problem = f"it ended without calling '{self._workload.start}'. Correct its start."
            raise self._failure(problem)
        if self._is_deaf:
            raise self._failure("it ended without its input.")
        return self._result(has_exited=status is not None)

    def run_to_end(self) -> int | None:
        """Runs the firmware, and returns its exit status, or None if a stop condition ended it."""
        try:
            self.cpu.run()
        except Stop as end:
            self.cpu.engine.finish()
            if end.status:
                self._guards.check_intact(only_filled=True)
            return end.status
        except MovedCodeFault:
            raise
        except Fault:
            self._guards.check_intact(only_filled=True)  # That would be the cause.
            raise

    def recording(self) -> Recording:
        """The code that has run so far, even if the run has failed."""
        self.cpu.engine.trace.flush()
        return self._parts.recorder.finish()[1]

    def whereabouts(self) -> tuple[float, int]:
        """The simulated seconds so far, and the address of the code. Any thread may ask."""
        engine = self.cpu.engine
        return engine.time.clock / self._board.simulator.clock, engine.trace.last_block.start

    def memory_use(self) -> MemoryUse:
        cpu, outages = self.cpu, self.cpu.outages
        accesses, changed = self._accesses.finish()
        regions = tuple(outages.regions.items())
        return MemoryUse(
            accesses, changed, outages.outages, outages.set_ups, cpu.enabled, cpu.taken, regions
        )

    @property
    def _is_deaf(self) -> bool:
        return bool(self._workload.typed) and self.console.has_input and not self.console.was_read

    def _fresh_processor(self) -> Processor:
        return Session(self._board, self._workload, 0, self.cpu.engine.cancelled, self._folder).cpu

    def _result(self, has_exited: bool) -> Run:
        board, parts, engine = self._board, self._parts, self.cpu.engine
        cost, recording = parts.recorder.finish()
        return Run(
            self._workload.name,
            cost,
            recording,
            compared_output(self._workload, bytes(parts.console.output)),
            parts.host.files_written,
            tuple(self._folder.files_read),
            self._evidence(),
            parts.memory.read(board.dumped.start, board.dumped.size) if board.dumped else b"",
            has_exited,
            engine.written_spans(),
            tuple(self._folder.answered.items()),
            self.memory_use(),
            self.cpu.activity(),
            bytes(parts.console.output) if self._workload.ignore_lines else None,
            parts.recorder.calls.finish(),
            cycles_in(recording, board.idle),
        )

    def _evidence(self) -> Evidence:
        bus, now = self.cpu.bus, self.cpu.engine.moment
        writes = np.array(bus.writes, np.int64).reshape(-1, 2)
        pointers = np.zeros(len(writes), np.bool_)
        for start, end in pointer_targets(self._board):
            pointers |= (writes[:, 1] >= start) & (writes[:, 1] <= end)
        return Evidence(now.ticks, now.path, bus.write_count, writes, pointers)

    def _command_line(self) -> str:
        # newlib takes the first argument for argv[0]. picolibc and bare firmware expect none.
        name = ["firmware"] * ("initialise_monitor_handles" in self._board.elf.addresses)
        args = [f'"{arg}"' if " " in arg or not arg else arg for arg in self._workload.args]
        return " ".join([*name, *args])

    def _failure(self, problem: str, kind: type[WorkloadError] = WorkloadError) -> WorkloadError:
        missing = [path for path in self._folder.files_read if not os.path.lexists(path)]
        if missing:
            problem += f"\nIt asked for {missing[-1]}, which does not exist."
        if awaited := self._typist.awaited:
            problem += f"\nIts typing still waited for {awaited!r}."
        if self._is_deaf:
            problem += (
                "\nIt read nothing of what was typed. If its console is a UART, that needs a "
                "[[simulator.uart]] with receive and status, and with irq if it uses interrupts."
            )
        return failure(self._workload, problem, self._parts.console.output, kind)


def _check_console(table: SimulatorTable) -> None:
    if table.console is not None and not any(map(table.is_console, table.uarts)):
        known = ", ".join(f"0x{uart.transmit:08x}" for uart in table.uarts)
        raise UsageError(
            f"[simulator] console: no UART transmits at 0x{table.console:08x}. "
            + (f"Choose from: {known}." if known else "Add its [[simulator.uart]].")
        )


def _flash(board: Board, isa: InstructionSet) -> AddressSpace:
    known = [*board.regions, *(memory.span for memory in board.machine.memories)]
    # Some scripts list the peripherals as a region.
    uarts = whole_pages(Span(uart.transmit, uart.transmit + 1) for uart in board.simulator.uarts)
    known = [part for span in known for part in gaps(span, uarts)]
    aliases = [(m.span, m.alias) for m in board.machine.memories if m.alias is not None]
    spans = memory_map(board.elf, board.boot, known, guess=not board.regions)
    memory = AddressSpace(spans, aliases)
    for span in (*board.copied, *board.filled):
        memory.write(span.start, (isa.undefined * span.size)[: span.size])
    flashed = board.flashed or board.elf
    for section in flashed.loaded:
        memory.write(section.load, flashed.contents(section))
    for section in flashed.mirrored(isa.code_address(board.boot.reset), board.boot.vectors):
        memory.write(section.address, flashed.contents(section))
    return memory


def _address_dependent_code(elf: Elf, isa: InstructionSet) -> set[Span]:
    return {
        Span(start := isa.code_address(symbol.value), start + symbol.size)
        for symbol in elf.functions
        if _ADDRESS_DEPENDENT.fullmatch(symbol.name)
    }


def pointer_targets(board: Board) -> list[Span]:
    """Where a value must lie to be taken for an address, which another layout may change."""
    sections = [section.span for section in board.elf.sections if section.allocated]
    return [*sections, *(region for region in board.regions if region.start >= _FIRST_RAM)]
