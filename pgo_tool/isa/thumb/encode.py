"""Encodes the few Thumb-2 instructions that depend on where they stand.

Every distance counts from the program counter: the instruction's address plus 4, which a load
first rounds down to a word.
"""

import struct

from pgo_tool.isa.base import OutOfReach
from pgo_tool.isa.effects import PC, Op
from pgo_tool.isa.thumb.decode import SP, decode, instructions

TRAP, NOP = b"\xde\xde", b"\x00\xbf"
NARROW_BYTES, WIDE_BYTES = 2, 4
FAR_JUMP_BYTES, FAR_JUMP_ALIGNMENT = 8, 4
ALWAYS, LINKING = 14, 15
"""In place of a condition: b, and bl."""
LOW_JUMP_REACH = 1 << 16
_TABLE_REACH = 1 << 17
_IP, _JUMP_TO_IP = 12, 0x4760


def pack(bits: int) -> bytes:
    return struct.pack("<HH", bits >> 16, bits & 0xFFFF) if bits >> 16 else struct.pack("<H", bits)


def word(value: int) -> bytes:
    return struct.pack("<I", value)


def narrow_reach(condition: int) -> int:
    return {ALWAYS: 2048, LINKING: 0}.get(condition, 256)


def branch(condition: int, distance: int, size: int) -> bytes:
    """A branch of `size` bytes. Raises OutOfReach if it cannot span the distance."""
    reach = narrow_reach(condition) if size == 2 else 1 << (20 if condition < ALWAYS else 24)
    if not -reach <= distance < reach:
        raise OutOfReach
    if size == 2:
        half = distance >> 1
        return pack(
            0xE000 | half & 0x7FF if condition == ALWAYS else 0xD000 | condition << 8 | half & 0xFF
        )
    sign = int(distance < 0)
    if condition < ALWAYS:
        first, second = condition << 6 | distance >> 12 & 0x3F, 0x8000
        j1, j2 = distance >> 18 & 1, distance >> 19 & 1
    else:
        first, second = distance >> 12 & 0x3FF, 0x9000 if condition == ALWAYS else 0xD000
        j1, j2 = 1 ^ distance >> 23 & 1 ^ sign, 1 ^ distance >> 22 & 1 ^ sign
    return pack(
        (0xF000 | sign << 10 | first) << 16 | second | j1 << 13 | j2 << 11 | distance >> 1 & 0x7FF
    )


def wide_branch(condition: int, address: int, target: int) -> bytes:
    """The wide branch that leads from an address to a target."""
    return branch(condition, target - (address + 4), WIDE_BYTES)


def table_entry(distance: int) -> bytes | None:
    """The entry of a tbh for a case at that distance from the table, if it is in reach."""
    return (distance // 2).to_bytes(2, "little") if 0 <= distance < _TABLE_REACH else None


def far_branch_condition(code: bytes) -> int | None:
    """LINKING if these four bytes are a bl, ALWAYS if they are a b.w, and otherwise None."""
    found = instructions(code)
    if len(found) != 1 or not found[0] >> 16:
        return None
    effect = decode(found[0])
    if effect.base != PC or effect.conditional:
        return None
    return LINKING if effect.op is Op.CALL else ALWAYS


def compare_branch(bits: int, distance: int) -> bytes:
    if not 0 <= distance < 128:
        raise OutOfReach
    return pack(bits & 0xFD07 | (distance & 0x40) << 3 | (distance & 0x3E) << 2)


def load(bits: int, distance: int) -> bytes:
    """The load of a literal `bits`, changed to read a literal that lies `distance` ahead."""
    counts_bytes = bits >> 25 == 0x7C
    if not 0 <= distance < (4096 if counts_bytes else 1024):
        raise OutOfReach
    if counts_bytes:
        return pack(bits & ~0xFFF | 1 << 23 | distance)
    return pack(bits & ~0xFF | bool(bits >> 16) << 23 | distance >> 2)


def word_load(register: int, size: int) -> int:
    return 0x4800 | register << 8 if size == 2 else 0xF8DF0000 | register << 12


def loaded_register(bits: int) -> int | None:
    """The register, up to lr, that an ldr of a literal sets. None for any other instruction."""
    if bits >> 11 == 0x4800 >> 11:
        return bits >> 8 & 7
    register = bits >> 12 & 15
    return register if bits >> 16 & ~0x80 == 0xF85F and register not in (SP, PC) else None


def set_half(register: int, half: int, is_top: bool) -> bytes:
    """A movw, or a movt."""
    first = 0xF240 | is_top << 7 | half >> 1 & 0x400 | half >> 12
    return pack(first << 16 | half << 4 & 0x7000 | register << 8 | half & 0xFF)


def set_word(register: int, value: int) -> bytes:
    return set_half(register, value & 0xFFFF, False) + set_half(register, value >> 16, True)


def low_jump(target: int) -> bytes | None:
    """A far jump that reads no literal and changes ip, if the target is in the first 64K."""
    if target >= LOW_JUMP_REACH:
        return None
    return set_half(_IP, target | 1, False) + pack(_JUMP_TO_IP) + TRAP


def far_jump_bytes(is_aligned: bool) -> int:
    """The room that a far jump needs, by whether it is sure to stand on a word."""
    return FAR_JUMP_BYTES + NARROW_BYTES * (not is_aligned)


def far_jump(address: int, target: int) -> bytes:
    """A jump to any address that keeps all registers. It takes 8 bytes on a word, and 10 off it."""
    skew = address & 2
    return load(word_load(15, 4), 2 * skew) + TRAP[:skew] + word(target | 1)
