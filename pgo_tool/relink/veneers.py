"""Takes the literal out of GNU ld's veneers, where reading it would take a line of the data cache.

The new form changes ip, as any veneer may. The audit has tied together the code that keeps a value
there, so no call of such code goes between memories.
"""

from collections.abc import Collection

from pgo_tool.elf.file import Elf
from pgo_tool.isa.thumb.encode import FAR_JUMP_BYTES, NARROW_BYTES, WIDE_BYTES, low_jump
from pgo_tool.isa.thumb.relocations import read_veneer
from pgo_tool.model import Image, Machine, Span


def with_low_jumps(elf: Elf, image: Image, machine: Machine, fast: Collection[Span]) -> Elf:
    """The file with another jump in each veneer from slow memory to the first 64K of `fast`."""
    patches = {}
    for unit in image.units:
        if unit.is_veneer and machine.data_cache and machine.is_slow(unit.address):
            size, pointer = read_veneer(unit.address, elf.read(unit.address, unit.size)) or (0, 0)
            is_ours = size == FAR_JUMP_BYTES and any(span.holds(pointer) for span in fast)
            if is_ours and (jump := low_jump(pointer)):
                patches[unit.address] = jump
    literals = {at + WIDE_BYTES: at + FAR_JUMP_BYTES - NARROW_BYTES for at in patches}
    return elf.with_bytes(patches).with_moved_marks("$d", literals) if patches else elf
