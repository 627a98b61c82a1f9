"""Tells instructions from data, by the mapping symbols."""

from functools import cache

import numpy as np

from pgo_tool.arch.base import InstructionSet
from pgo_tool.binary.elf import STT_OBJECT, Elf, Section
from pgo_tool.model import Flags, Unit


def code_flags(elf: Elf, section: Section, isa: InstructionSet) -> Flags:
    """Which halfwords of a section are instructions, by its mapping symbols."""
    index = elf.sections.index(section)
    marks = sorted(
        ((s.value - section.address + 1) // 2, s.name.startswith(isa.code_marker))
        for s in elf.symbols
        if s.section == index and s.name.startswith((isa.code_marker, "$d"))
    )
    if not isa.code_marker:  # CodeMap runs from a symbol to its end, or else to the next object.
        own = [s for s in elf.symbols if s.section == index and section.executable]
        edges = [(s.value, s.kind != STT_OBJECT) for s in own]
        edges += [(s.value + s.size, False) for s in own if s.size]
        marks = sorted(((address - section.address + 1) // 2, kind) for address, kind in edges)
    positions, kinds = zip((0, False), *marks, strict=True)
    halfwords = np.arange(section.size // 2)
    return np.array(kinds)[np.searchsorted(positions, halfwords, side="right") - 1]


class CodeMap:
    """Tells a unit's instructions from its data. Several sections may have one name."""

    def __init__(self, elf: Elf, isa: InstructionSet) -> None:
        self._elf = elf
        self.of_section = cache(lambda section: code_flags(elf, section, isa))

    def of_unit(self, unit: Unit) -> "Flags | None":
        """None if the unit is not in the image."""
        for section in self._elf.loaded:
            if section.name == unit.output and 0 <= unit.address - section.address < section.size:
                return self.of_section(section)[(unit.address - section.address) // 2 :][
                    : unit.size // 2
                ]
        return None
