"""The keys of pgo.toml that say how the firmware is run. docs/configuration.md describes each."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, field
from msgspec.structs import replace

from pgo_tool.config.fields import REGISTER, Name, Positive, Size, Table
from pgo_tool.model import Span

IRQS = 496
"""The number of external interrupts that an Armv7-M core can have."""

Word = Annotated[int, Meta(ge=0, le=0xFFFFFFFF)]
Address = Annotated[int, Meta(ge=0, le=0xFFFFFFFF, title=REGISTER)]
Irq = Annotated[int, Meta(ge=0, lt=IRQS)]
Hertz = Annotated[int, Meta(gt=0, le=10_000_000_000)]
ProfileFormat = Literal["pgo", "qemu", "gnu-sim", "tarmac", "renode", "gmon", "orbuculum", "csv"]

_DURATION = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([mun\u00b5\u03bc]?)s\s*", re.IGNORECASE)


def seconds(duration: str) -> float:
    match = _DURATION.fullmatch(duration)
    if not match or not float(match[1]):
        raise ValueError(f'{duration!r} is not a length of time. Write "2s", "10ms" or "50us"')
    return float(match[1]) * {"": 1, "m": 1e-3, "n": 1e-9}.get(match[2].lower(), 1e-6)


class StopTable(Table, frozen=True):
    """The conditions that end a run. The first one that is met does so."""

    at: Name | None = None
    calls: Positive = 1
    text: Name | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if self.calls > 1 and not self.at:
            raise ValueError('calls needs the function to count. Add at = "its name"')
        if self.time is not None:
            seconds(self.time)


class PauseTable(Table, frozen=True):
    """A break in typing: until the console shows the text `wait`, and then for `pause`."""

    wait: Name | None = None
    pause: str | None = None

    def __post_init__(self) -> None:
        if self.pause is not None:
            seconds(self.pause)


class WorkloadTable(Table, frozen=True):
    """A [[workload]]: one run of the firmware, or a profile that was recorded elsewhere."""

    name: Name
    args: tuple[str, ...] = ()
    weight: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    held_out: bool = False
    folder: Path = Path()
    inputs: tuple[Path, ...] = ()
    stdin: Path | None = None
    typed: tuple[PauseTable | str, ...] = field(name="type", default=())
    """What arrives on the console after the bytes of `stdin`."""
    instruction_limit: Positive = 5_000_000_000
    start: Name | None = None
    stop: StopTable = StopTable()
    ignore_lines: tuple[Name, ...] = ()
    profile: Path | None = None
    """The file of a profile to import. With this or `command`, our simulator is not used."""
    command: tuple[Name, ...] = ()
    timeout: Annotated[float, Meta(gt=0, le=1e6)] = 3600
    format: ProfileFormat | None = None
    image: Path | None = None
    """The ELF file that the profile's addresses are of, if it is not the plain build."""

    def __post_init__(self) -> None:
        if not self.is_imported and (self.format or self.image):
            raise ValueError("format and image describe a profile. Add profile or command")
        is_steered = self.args or self.stdin or self.typed or self.start
        if self.is_imported and (is_steered or self.stop != StopTable()):
            raise ValueError("args, stdin, type, start and stop are for our simulator. Remove them")

    @property
    def is_imported(self) -> bool:
        return bool(self.profile or self.command)

    @property
    def training_weight(self) -> float:
        return 0.0 if self.held_out else self.weight

    def anchored(self, folder: Path) -> "WorkloadTable":
        return replace(
            self,
            folder=folder / self.folder,
            inputs=tuple(folder / file for file in self.inputs),
            stdin=self.stdin and folder / self.stdin,
            profile=self.profile and folder / self.profile,
            image=self.image and folder / self.image,
        )

    @property
    def files(self) -> tuple[Path | None, ...]:
        return (*self.inputs, self.stdin, self.image, None if self.command else self.profile)


class FollowTable(Table, frozen=True):
    """Ready bits that read as the enable bits `bits`, moved left by `shift`."""

    bits: Word
    shift: Annotated[int, Meta(ge=-31, le=31)] = 0
    address: Address | None = None
    """The register that has the enable bits, if it is another one."""
    inverted: bool = False


class RegisterTable(Table, frozen=True):
    """A [[simulator.register]]: how one peripheral register reads."""

    address: Address
    value: Word | None = None
    """The value at reset."""
    set: Word = 0
    clear: Word = 0
    flips: Word = 0
    """The bits that change at each read, for firmware that waits for both of their states."""
    follows: tuple[FollowTable, ...] = ()
    counts: Hertz | None = None
    """The rate at which the register counts, if it is a free-running counter."""


class DeviceTable(Table, frozen=True):
    """A [[simulator.device]]: a range of addresses that holds registers.

    An alias is the offset at which a write sets, clears or toggles a register's bits.
    """

    origin: Size
    length: Size
    set_alias: Word = 0
    clear_alias: Word = 0
    toggle_alias: Word = 0


class UartTable(Table, frozen=True):
    """A [[simulator.uart]]: the addresses of its registers, their bits, an IRQ and a speed."""

    transmit: Address
    receive: Address | None = None
    status: Address | None = None
    control: Address | None = None
    ready: Word = 0
    received: Word = 0
    empty: Word = 0
    receive_interrupt: Word = 0
    transmit_interrupt: Word = 0
    sent: Word = 0
    """The status bits that each byte sent sets, and that the firmware can clear, like ST's TC."""
    sent_interrupt: Word = 0
    clear: Address | None = None
    """The register in which a 1 clears `sent`. Without it, a 0 in `status` does."""
    irq: Irq | None = None
    baud: Hertz = 115_200

    def __post_init__(self) -> None:
        if self.status is None and self.ready | self.received | self.empty | self.sent:
            raise ValueError("ready, received, empty and sent are bits of a register. Add status")
        enables = self.receive_interrupt | self.transmit_interrupt | self.sent_interrupt
        if None in (self.control, self.irq) and enables:
            raise ValueError("interrupt bits need their register and number. Add control and irq")


_IRQ_COUNTS = {
    "stm32-gpio": (0,),
    "stm32-timer": (1, 2),  # One for all, or those of the update and of the channels.
    "stm32-exti": (16,),
    "stm32h7-exti": (16,),
    "stm32-spi": (1,),
    "stm32h7-spi": (1,),
    "stm32-stream-dma": (8,),
    "stm32-channel-dma": (5, 6, 7, 8),
}


class PeripheralTable(Table, frozen=True):
    """A [[simulator.peripheral]]: an instance of one of the built-in models."""

    kind: Literal[
        "stm32-gpio",
        "stm32-timer",
        "stm32-exti",
        "stm32h7-exti",
        "stm32-spi",
        "stm32h7-spi",
        "stm32-stream-dma",
        "stm32-channel-dma",
    ]
    address: Address
    irqs: tuple[Irq, ...] = ()
    divider: Positive = 1
    """The ticks in one period of a timer's clock."""
    bits: Literal[16, 32] = 16
    """The width of a timer's counter."""
    ports: Annotated[int, Meta(ge=1, le=16)] = 1
    """How many GPIO ports there are, from A on."""
    selector: Address | None = None
    """An EXTI's SYSCFG_EXTICR1, which chooses the port of each line."""

    def __post_init__(self) -> None:
        counts = _IRQ_COUNTS[self.kind]
        if len(self.irqs) not in counts:
            wanted = " or ".join(map(str, counts))
            raise ValueError(f"{self.kind} has {wanted} interrupts. Correct irqs")


class InterruptTable(Table, frozen=True):
    """A [[simulator.interrupt]]: an IRQ that is raised periodically."""

    irq: Irq
    period: str

    def __post_init__(self) -> None:
        seconds(self.period)


class RangeTable(Table, frozen=True):
    """A range of addresses."""

    origin: Size
    length: Size


class BitsTable(Table, frozen=True):
    """Some bits of a register."""

    address: Address
    bits: Word


class BanksTable(Table, frozen=True):
    """Banks of RAM that a register deals out with two bits each. `code` gives one to the memory."""

    size: Size
    code: Annotated[int, Meta(ge=0, le=3)]
    select_address: Address
    select: Word
    """The register counts only while one of these bits is set."""
    fused: Annotated[int, Meta(ge=0)]
    """How many banks the memory has until then."""


class MemoryControlTable(Table, frozen=True):
    """A [[simulator.memory-control]]: registers that must be set before a memory can hold code."""

    name: Name
    address: Address
    length: Annotated[int, Meta(gt=0, le=0x10000)] = 4
    memory: RangeTable | None = None
    """None stands for all memory."""
    enable: Word = 0
    """The memory is off unless these bits are set."""
    size_field: Word = 0
    """The bits that give the memory's size, as a Cortex-M7 encodes that of a TCM."""
    banks: BanksTable | None = None
    once: bool = False
    """Only the first write counts."""
    ready: Address | None = None
    """The register that start-up then reads, to wait for the setting to take effect."""

    def __post_init__(self) -> None:
        if self.address % 4:
            raise ValueError("address is that of a register. Make it a multiple of 4")

    @property
    def registers(self) -> Span:
        return Span(self.address, self.address + self.length)

    @property
    def governs(self) -> Span:
        memory = self.memory
        return (
            Span(int(memory.origin), memory.origin + memory.length) if memory else Span(0, 1 << 32)
        )


class KnownRegister(NamedTuple):
    """A register of the SVD file."""

    name: str
    address: int
    reset: int
    size: int


class SimulatorTable(Table, frozen=True):
    """The [simulator] table: the chip's clock and peripherals."""

    clock: Hertz = 100_000_000
    priority_bits: Annotated[int, Meta(ge=2, le=8)] = 4
    chip: Literal["rp2040", "rp2350"] | None = None
    model: Path | None = None
    scheduler: Name | None = None
    devices: tuple[DeviceTable, ...] = field(name="device", default=())
    registers: tuple[RegisterTable, ...] = field(name="register", default=())
    uarts: tuple[UartTable, ...] = field(name="uart", default=())
    console: Address | None = None
    """The `transmit` address of the one UART that is the console. By default, all are."""
    peripherals: tuple[PeripheralTable, ...] = field(name="peripheral", default=())
    pulsed: tuple[Irq, ...] = ()
    """The IRQs that are raised once for each event, though their flag stays set."""
    interrupts: tuple[InterruptTable, ...] = field(name="interrupt", default=())
    memory_controls: tuple[MemoryControlTable, ...] = field(name="memory-control", default=())
    flash_programming: tuple[BitsTable, ...] = ()
    """A store changes flash only while one of these bits is set."""
    known_registers: tuple[KnownRegister, ...] = ()

    def register_name(self, address: int) -> str | None:
        return next((r.name for r in self.known_registers if r.address == address), None)

    def describe(self, address: int) -> str:
        """A register's address for a message, with its name if that is known."""
        name = self.register_name(address)
        return f"0x{address:08x}" + f" ({name})" * bool(name)

    def is_console(self, uart: UartTable) -> bool:
        return self.console in (None, uart.transmit)

    def anchored(self, folder: Path) -> "SimulatorTable":
        return replace(self, model=self.model and folder / self.model)

    @property
    def files(self) -> tuple[Path | None, ...]:
        return (self.model,)

    def ticks(self, duration: float) -> int:
        return max(1, round(duration * self.clock))
