"""The base class of the simulated processors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from pgo_tool.config.simulation import SimulatorTable
from pgo_tool.isa.base import Boot, InstructionSet
from pgo_tool.model import Activity, Span
from pgo_tool.profile.recorder import Recorder
from pgo_tool.simulate.cpus.handlers import Handlers
from pgo_tool.simulate.cpus.timed_calls import TimedCalls
from pgo_tool.simulate.devices.bus import Bus
from pgo_tool.simulate.engine.core import Engine
from pgo_tool.simulate.engine.ends import Fault
from pgo_tool.simulate.engine.memory import WORD, AddressSpace
from pgo_tool.simulate.fast_memory.outages import Outages
from pgo_tool.simulate.host.console import Console
from pgo_tool.simulate.host.semihosting import Host
from pgo_tool.simulate.idle.waits import Waits


class Parts(NamedTuple):
    """The memory, settings and services that a processor is connected to."""

    isa: InstructionSet
    boot: Boot
    table: SimulatorTable
    memory: AddressSpace
    recorder: Recorder
    untimed: Sequence[Span]
    """Code whose path depends on the layout, and which therefore takes no simulated time."""
    fast: Sequence[Span]
    """The memory that holds moved code, or that might."""
    host: Host
    console: Console


class Processor(ABC):
    """A simulated core with its interrupts. Peripherals see it as a `devices.cpu.Cpu`."""

    engine: Engine
    bus: Bus
    waits: Waits
    outages: Outages
    handlers: Handlers
    calls: TimedCalls
    call_registers: Sequence[int]
    """Unicorn's numbers for the first four arguments, the stack pointer and the return address."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._lines: dict[int, list[Callable[[], object]]] = {}
        self.on_still_asserted: Callable[[int], None] = lambda irq: None
        """Told of an IRQ whose handler has returned without clearing it."""
        self._began = 0, 0
        self.passes_over: Callable[[int], bool] = lambda instruction: False
        self.enabled: dict[int, int] = {}
        """As in `MemoryUse`, like `taken`."""
        self.taken: dict[int, int] = {}
        self.raises_enabled = False
        """Each interrupt is raised once, as soon as it is enabled."""

    @abstractmethod
    def interrupt(self, irq: int) -> None: ...

    @property
    @abstractmethod
    def return_address(self) -> int: ...

    @property
    @abstractmethod
    def masks_interrupts(self) -> bool: ...

    @abstractmethod
    def run(self) -> NoReturn:
        """Runs from reset, until something raises `Stop` or `Fault`."""

    @abstractmethod
    def _pend(self, number: int) -> None:
        """Makes an interrupt pending, by its number in `enabled`."""

    def connect(self, irq: int, is_asserted: Callable[[], object]) -> None:
        if irq not in self._parts.table.pulsed:
            self._lines.setdefault(irq, []).append(is_asserted)

    def restart_activity(self) -> None:
        self._began = self.engine.time.clock, self.engine.time.skipped
        self.handlers.restart()
        self.bus.polls.restart()

    def activity(self) -> Activity:
        time = self.engine.time
        ticks, skipped = time.clock - self._began[0], time.skipped - self._began[1]
        return Activity(ticks, ticks - skipped, self.handlers.totals(), self.bus.polls.longest())

    def _note_enabled(self, number: int) -> None:
        if number not in self.enabled:
            self.enabled[number] = self.engine.trace.moment
            if self.raises_enabled:
                self._pend(number)

    def _note_taken(self, number: int, resume: int) -> None:
        if number not in self.taken:
            # A block is counted just before it first runs, and an interrupt may come in between.
            trace = self.engine.trace
            newest = trace.moment - 1
            is_early = trace.block(newest).start == resume and trace.last_id != newest
            self.taken[number] = trace.moment - is_early

    def _is_asserted(self, irq: int) -> bool:
        return irq in self._lines and any(test() for test in self._lines[irq])

    def _semihost(self, operation: int, parameter: int, pc: int) -> int:
        self.engine.activity += 1
        try:
            return self._parts.host.call(operation, parameter) & WORD
        except Fault as fault:
            fault.address = pc
            raise
