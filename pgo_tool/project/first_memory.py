"""Proposes fast memory for a chip that no preset fits."""

import re
from typing import NamedTuple

from pgo_tool.model import Span
from pgo_tool.project.aliases import known_alias, suspected_alias
from pgo_tool.project.kinds import STM32_FLASH, MemoryMap, is_named_ram

_FAST_NAME = re.compile(
    r"itc|(?<![a-z])iram|itim|ilm|sramx|code_?ram|ram_?code|fast", re.IGNORECASE
)
OTHERS_RAM = re.compile(r"boot|share|noinit|ba?c?kup|bkp|ret|usb|dma|core\d|stack|heap", re.I)
_SERIAL_FLASH = re.compile(r"xip|spi|ext", re.IGNORECASE)
WITHOUT_TCM = re.compile(r"cortex-m(?:0|0plus|3|4|23|33)")
WITH_TCM = re.compile(r"cortex-m(?:7|55|85)")
_ONE_BUS = re.compile(r"cortex-m(?:0|0plus|23)|rv32\w+")
_SRAM, _EXTERNAL = 0x20000000, 0x60000000
_NXP_ITCM = "m_qacode"  # For "quick access code".
_LARGEST_ITCM = 1 << 20
_LEAST_RAM = 2 << 10


class Slowness(NamedTuple):
    """A guess at what a fetch from flash costs."""

    miss_cycles: int
    cache: str


def can_run_code(memory_map: MemoryMap, name: str) -> bool:
    """Whether a region is RAM that code could have, unless the script marks it read-only."""
    span = memory_map.regions[name]
    kind = memory_map.verdict(name, span).kind
    is_absent = "itc" in name.lower() and WITHOUT_TCM.fullmatch(memory_map.cpu)
    is_doubted = known_alias(memory_map, span) is None and suspected_alias(memory_map, name, span)
    is_ram = kind == "ram" or (kind is None and (is_named_ram(name) or name == _NXP_ITCM))
    return is_ram and not (is_absent or is_doubted or OTHERS_RAM.search(name))


def fast_region(memory_map: MemoryMap, code: str, is_cpu_known: bool) -> tuple[str | None, bool]:
    """The likeliest region for hot code, and whether it is likely enough to be used."""
    regions = memory_map.regions
    usable = [name for name in regions if name != code and can_run_code(memory_map, name)]
    likely = [name for name in usable if _FAST_NAME.search(name)]
    writable = [name for name in usable if not memory_map.verdict(name, regions[name]).objection]
    # Where a script says DRAM, the instruction bus usually sees that RAM elsewhere, or not at all.
    plain = [name for name in memory_map.data if name in usable and "dram" not in name.lower()]
    sure = [name for name in likely if name in writable]
    if is_cpu_known and code in regions and not is_named_ram(code):
        sure += [name for name in usable if _is_itcm(memory_map, name, name in writable)]
        on_code_bus = [name for name in writable if _is_on_code_bus(memory_map, name)]
        sure += sorted(on_code_bus, key=lambda n: (n in memory_map.data, -regions[n].size))
        if _ONE_BUS.fullmatch(memory_map.cpu) or _is_serial(memory_map, code):
            sure += [name for name in plain if name in writable and _executes(memory_map, name)]
    return next(iter([*sure, *likely, *plain]), None), bool(sure)


def slowness(memory_map: MemoryMap, code: str, is_cpu_known: bool) -> Slowness:
    if is_cpu_known and code in memory_map.regions and _is_serial(memory_map, code):
        return Slowness(100, '{ size = "16K", ways = 2, line = 32 }')
    if is_cpu_known and not WITH_TCM.fullmatch(memory_map.cpu):
        is_plain = _ONE_BUS.fullmatch(memory_map.cpu)
        return Slowness(2, "{ size = 16, ways = 2, line = 8 }") if is_plain else _ACCELERATED
    return Slowness(20, '{ size = "4K", ways = 2, line = 32 }')


_ACCELERATED = Slowness(5, '{ size = "1K", ways = 2, line = 16 }')


def _is_itcm(memory_map: MemoryMap, name: str, is_writable: bool) -> bool:
    """These cores have their ITCM at address 0, whatever a script calls it or marks it."""
    span = memory_map.regions[name]
    is_there = bool(WITH_TCM.fullmatch(memory_map.cpu)) and span.end <= _LARGEST_ITCM
    return is_there and (is_writable or "itc" in name.lower() or name == _NXP_ITCM)


def _is_on_code_bus(memory_map: MemoryMap, name: str) -> bool:
    """These cores fetch from below 0x20000000 on a bus of its own.

    The STM32F4 and the chips that copy its map have RAM there that only data can use.
    """
    span = memory_map.regions[name]
    is_low = span.start < _SRAM and span.size >= _LEAST_RAM
    may_be_ccm = memory_map.has_flash_in(STM32_FLASH) and Span(0x10000000, 0x11000000).holds(
        span.start
    )
    has_bus = memory_map.cpu in ("cortex-m3", "cortex-m4", "cortex-m33")
    is_ram = is_named_ram(name) or name in memory_map.data
    return has_bus and is_low and is_ram and not may_be_ccm and not re.search("(?i)dtc|dram", name)


def _is_serial(memory_map: MemoryMap, code: str) -> bool:
    is_external = memory_map.regions[code].start >= _EXTERNAL and "cortex" in memory_map.cpu
    return is_external or bool(_SERIAL_FLASH.search(code.lower().replace("text", "")))


def _executes(memory_map: MemoryMap, name: str) -> bool:
    """RISC-V has no fixed memory map, so only the script can say that code runs from its RAM."""
    if memory_map.cpu.startswith("rv32"):
        return "x" in memory_map.letters(name) and not re.search("(?i)dlm|dtim|dccm", name)
    # On these cores it is the DTCM, which serves code slowly or not at all.
    is_dtcm = WITH_TCM.fullmatch(memory_map.cpu) and memory_map.regions[name].holds(_SRAM)
    return not is_dtcm and "dtc" not in name.lower()
