"""The chips that [target] preset can name: a family's table, completed from the part's data."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import msgspec
from msgspec import field
from msgspec.structs import replace

from pgo_tool.config.families import Raw, family_of, family_table, listed_chips, peripheral_kinds
from pgo_tool.config.fields import Name, Table
from pgo_tool.config.parts import Bank, Part, common_start, part_numbers, plain, read_part
from pgo_tool.config.schema import CacheTable, MemoryTable
from pgo_tool.config.simulation import SimulatorTable
from pgo_tool.config.tables import decode, nearest, parse_size
from pgo_tool.model import Span

LINE = re.compile(r"stm32w[bl]\w\w|stm32\w{4}|nrf5\d{3,4}|sam[a-z]\w\d")
"""The start of a part number that tells the chip, without its package or its size of flash."""
SECOND_CORE = ("m4", "net")
"""How the number of a second core ends. Only the whole number names such a core."""
_FLASH_WINDOW = 2 << 20
_SRAM = 0x20000000
_INFERRED_WAIT_STATES = 2


class Preset(Table, frozen=True):
    """A chip's processor, memories and peripherals."""

    cpu: Name
    resizable: tuple[Name, ...] = ()
    """The memories whose size the firmware sets. Code gets only what the script gives them."""
    copy_before: Name | None = None
    data_cache: CacheTable | None = None
    memories: tuple[MemoryTable, ...] = field(name="memory", default=())
    simulator: SimulatorTable = SimulatorTable()
    interrupts: dict[str, int] = {}  # noqa: RUF012 - msgspec copies it.

    @property
    def fast(self) -> MemoryTable | None:
        return next((memory for memory in self.memories if memory.holds), None)


def preset_names() -> list[str]:
    """Every whole part number."""
    return [*listed_chips(), *part_numbers()]


def find_preset(written: str) -> str | None:
    """The preset that a name means: as much of it as is the start of a known part's number."""
    name = re.sub("^(m(?=imx)|at(?=sam))", "", plain(written))
    if listed := [chip for chip in listed_chips() if name.startswith(chip)]:
        return max(listed, key=len)
    line = LINE.match(name)
    numbers = [number for number in part_numbers() if line and number.startswith(line[0])]
    return max((common_start([name, n]) for n in numbers), key=len, default=None)


def no_such_preset(written: str) -> str:
    lines = {line[0] for number in part_numbers() if (line := LINE.match(number))}
    close = nearest(plain(written)[:9], sorted({*listed_chips(), *lines}))
    return (
        f"there is no preset '{written}'. "
        + (f"{close} " if close.endswith("?") else "")
        + "Give the part number of an STM32, nRF5, SAM or i.MX RT, or one of: "
        + ", ".join(chip for chip in listed_chips() if not chip.startswith("imxrt"))
        + "."
    )


@cache
def load_preset(name: str) -> Preset:
    """`name` is from find_preset. It stands for the largest of the parts that it covers.

    If they differ in their fast memory, code gets only what the script gives it.
    """
    if name in listed_chips():
        return _built(family_table(listed_chips()[name]), None)
    numbers = [number for number in part_numbers() if number.startswith(name)]
    numbers = [number for number in numbers if not number.endswith(SECOND_CORE)] or numbers
    chips = [part_preset(number) for number in numbers]
    largest = max(chips, key=lambda chip: sum(memory.span.size for memory in chip.memories))
    fast = largest.fast
    if fast is None or all(chip.fast and chip.fast.span == fast.span for chip in chips):
        return largest
    if any(chip.fast and chip.fast.alias != fast.alias for chip in chips):
        memories = (replace(m, holds=(), alias=None) if m is fast else m for m in largest.memories)
        return replace(largest, memories=tuple(memories))
    return replace(largest, resizable=(*largest.resizable, fast.name))


_BUILT: dict[tuple[str, int], Preset] = {}


def part_preset(number: str) -> Preset:
    """The preset of one whole part number. Parts that differ only in their package share one."""
    if number in listed_chips():
        return load_preset(number)
    family, part = family_of(number), read_part(number)
    if (family, id(part)) not in _BUILT:
        _BUILT[family, id(part)] = _built(family_table(family), part)
    return _BUILT[family, id(part)]


def merge_simulators(chip: SimulatorTable, own: SimulatorTable, keys: set[str]) -> SimulatorTable:
    """The chip's simulator settings, overridden by the user's.

    `keys` are the fields that the user wrote. An entry replaces the chip's at the same address.
    """
    origins = {device.origin for device in own.devices}
    addresses = {register.address for register in own.registers}
    ports = {uart.transmit for uart in own.uarts}
    bases = {peripheral.address for peripheral in own.peripherals}
    return replace(
        replace(chip, **{key: getattr(own, key) for key in keys}),
        devices=(*own.devices, *(d for d in chip.devices if d.origin not in origins)),
        registers=(*own.registers, *(r for r in chip.registers if r.address not in addresses)),
        memory_controls=(*own.memory_controls, *chip.memory_controls),
        uarts=(*own.uarts, *(uart for uart in chip.uarts if uart.transmit not in ports)),
        peripherals=(*own.peripherals, *(p for p in chip.peripherals if p.address not in bases)),
    )


def _built(family: Raw, part: Part | None) -> Preset:
    table, simulator = dict(family), dict(family.get("simulator", {}))
    if part:
        table = {"cpu": part.cpu, "interrupts": part.interrupts} | table
        table["memory"] = list(_memories(family.get("memory", []), part))
        simulator = ({"clock": part.clock} if part.clock else {}) | simulator
    if address := table.pop("flash-size-register", None):
        flash = next(memory for memory in table["memory"] if memory["name"] == "FLASH")
        size = {"address": address, "value": flash["length"] >> 10}
        simulator["register"] = [*simulator.get("register", []), size]
    for key, entry in _peripherals(table.pop("peripherals", {}), table.get("interrupts", {})):
        simulator[key] = [*simulator.get(key, []), entry]
    return msgspec.convert(table | {"simulator": simulator}, Preset, dec_hook=decode)


def _memories(listed: Sequence[Raw], part: Part) -> Iterator[Raw]:
    """The family's memories at the part's sizes, and then the part's other banks."""
    origins = [memory["origin"] for memory in listed]
    covered = []
    for memory in map(dict, listed):
        origin = memory["origin"]
        length = parse_size(memory.get("length", 0)) or _length_at(origin, part.banks, origins)
        if not length:
            continue
        if memory.pop("follows-sram", False):
            memory["alias"] = _SRAM + _length_at(_SRAM, part.banks, ())
        if "cache" in memory:
            memory.setdefault("miss-cycles", part.wait_states or _INFERRED_WAIT_STATES)
        covered += [Span(start, start + length) for start in (origin, memory.get("alias", origin))]
        yield memory | {"length": length}
    for bank in part.banks:
        if not any(span.holds(bank.span.start) for span in covered):
            covered.append(bank.span)
            kind = "flash" if bank.is_flash else "ram"
            place = {"origin": bank.span.start, "length": bank.span.size}
            yield {"name": bank.name.upper(), "kind": kind, **place}


def _length_at(origin: int, banks: Sequence[Bank], others: Sequence[int]) -> int:
    """Of the banks that follow one another from `origin`. Those of a flash may lie apart."""
    end, is_flash = origin, False
    for bank in banks:
        start = bank.span.start
        is_next = start == end or (is_flash and bank.is_flash and start < origin + _FLASH_WINDOW)
        if is_next and (start == origin or start not in others):
            end, is_flash = max(end, bank.span.end), bank.is_flash
    return end - origin


def _peripherals(listed: Raw, interrupts: Mapping[str, int]) -> Iterator[tuple[str, Raw]]:
    """The simulator's entries for the family's peripherals. A part has those that can interrupt."""
    numbers = {name: number for vector, number in interrupts.items() for name in _sharers(vector)}
    for kind_name, instances in listed.items():
        kind = peripheral_kinds()[kind_name]
        for name, instance in instances.items():
            own = dict(instance) if isinstance(instance, dict) else {"base": instance}
            base = own.pop("base")
            names = [each.replace("*", name).lower() for each in kind.get("interrupts", ["*"])]
            irqs = [numbers[each] for each in names if each in numbers]
            if irqs or not names:
                own |= {key: base + offset for key, offset in kind["offsets"].items()}
                own |= {"irq": irqs[0]} if kind["table"] == "uart" else {"irqs": irqs}
                yield kind["table"], kind["keys"] | own


@cache
def _sharers(vector: str) -> list[str]:
    """Each run of words in its name, since peripherals share vectors, as in TIM1_UP_TIM10."""
    words = vector.lower().split("_")
    return ["_".join(words[i:j]) for j in range(len(words) + 1) for i in range(j)]
