"""Proposes a memory for constants and variables, where the chip or the script has one."""

import json
import re
from typing import NamedTuple

from pgo_tool.config.preset import Preset
from pgo_tool.project.clues import Clues
from pgo_tool.project.first_memory import OTHERS_RAM, WITH_TCM, WITHOUT_TCM
from pgo_tool.project.kinds import MemoryMap, overlap

_COUPLED = ("DTCM", "CCM")
_COUPLED_NAME = re.compile(r"dtc|(?<!i)ccm|dtim|(?<![a-z])dlm", re.IGNORECASE)
_LEAST_RAM = 2 << 10


class DataTable(NamedTuple):
    lines: tuple[str, ...] = ()
    name: str = ""
    """The memory that gets hot data. It is empty if the lines are all comments."""


def of_preset(chip: Preset, clues: Clues | None, is_sure: bool) -> DataTable:
    memory = next((m for m in chip.memories if m.name in _COUPLED and not m.holds), None)
    if memory is None:
        return DataTable()
    memory_map = clues.memory_map(chip.cpu) if clues else None
    regions = memory_map.regions if memory_map else {}
    there = {name: span for name, span in regions.items() if overlap(span, memory.span)}
    inside = [name for name, span in there.items() if overlap(span, memory.span) == span]
    name = max(inside, key=lambda name: there[name].size, default=memory.name)
    if memory_map and there.keys() & memory_map.data:
        return _beside_own_data(name)
    if regions and not (inside or (is_sure and not there and not chip.resizable)):
        heading = f"# If the chip has {name}, and nothing else uses it, hot data can go there:"
        return DataTable((heading, *(f"# {line}" for line in _table(name))))
    return _for_hot_data(name)


def of_regions(memory_map: MemoryMap, for_code: str | None) -> DataTable:
    """Goes by the regions' names. Nothing then says that DMA reaches the memory."""
    regions = memory_map.regions
    found = [
        name
        for name, span in regions.items()
        if _COUPLED_NAME.search(name) and not OTHERS_RAM.search(name) and name != for_code
        if memory_map.verdict(name, span).kind in ("ram", "data-ram") and span.size >= _LEAST_RAM
        if not ("dtc" in name.lower() and WITHOUT_TCM.fullmatch(memory_map.cpu))
    ]
    if not found:
        return DataTable()
    name = max(found, key=lambda name: regions[name].size)
    if any(overlap(regions[name], regions[own]) for own in memory_map.data):
        return _beside_own_data(name)
    return _for_hot_data(name)


def guessed_costs(memory_map: MemoryMap, named: str | None) -> tuple[str, list[str]]:
    """The key for [target] and the tables that say what a load costs outside fast memory.
    The region `named` has a table already."""
    if not WITH_TCM.fullmatch(memory_map.cpu):  # Its RAM has no wait states.
        return "data-cache = { size = 128, ways = 8, line = 16 }    # a guess", []
    rams = [name for name in memory_map.data if name != named]
    tables = [("", "[[memory]]", f"name = {json.dumps(name)}", "miss-cycles = 8") for name in rams]
    cache = 'data-cache = { size = "4K", ways = 4, line = 32 }    # a guess'
    return cache, [line for table in tables for line in table]


def _table(name: str) -> tuple[str, ...]:
    return "[[memory]]", f"name = {json.dumps(name)}", 'holds = ["constants", "variables"]'


def _for_hot_data(name: str) -> DataTable:
    heading = f'# Hot data goes to {name}. Add "stack" to move the main stack too.'
    return DataTable((heading, *_table(name)), name)


def _beside_own_data(name: str) -> DataTable:
    heading = f"# The project's data is in {name} already. Hot constants can join it there, in"
    lines = heading, "# a budget that the stack and the heap can spare:"
    return DataTable((*lines, *(f"# {line}" for line in (*_table(name), 'budget = "8K"'))))
