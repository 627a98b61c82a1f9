"""Reads Thumb's relocated fields and veneers. The types are from ELF for the Arm Architecture.

An addend is kept in the field itself, so after the link only the bytes show the target.
"""

import re

import numpy as np

from pgo_tool.elf.file import STT_SECTION, Elf
from pgo_tool.isa.base import Number, signed
from pgo_tool.isa.relocations import (
    RELATIVE_WORD,
    WORD,
    Encoding,
    Entries,
    Fields,
    Form,
    absolute,
    nearest,
    read_fields,
    with_bits,
)
from pgo_tool.isa.thumb.encode import TRAP
from pgo_tool.model import Ints

_CALL, _GOTOFF32, _JUMP24, _PREL31, _JUMP19 = 10, 24, 30, 42, 51
_MOVW, _MOVT, _MOVW_PREL, _MOVT_PREL = range(47, 51)
_BYTE_0, _BYTE_1, _BYTE_2, _BYTE_3 = range(132, 136)
_MOVE_MASK, _ADR_MASK = 0x70FF040F, 0x70FF04A0


def _far_offset(bits: Number) -> Number:
    sign, j1, j2 = bits >> 10 & 1, bits >> 29 & 1, bits >> 27 & 1
    high = sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22
    return signed(high | (bits & 0x3FF) << 12 | bits >> 15 & 0xFFE, 25)


def _conditional_offset(bits: Ints) -> Ints:
    high = (bits >> 10 & 1) << 20 | (bits >> 27 & 1) << 19 | (bits >> 29 & 1) << 18
    return signed(high | (bits & 0x3F) << 12 | bits >> 15 & 0xFFE, 21)


def _immediate(bits: Number) -> Number:
    """The 16 bits of a movw or a movt. The low 12 are those of an adr.w."""
    return (bits & 15) << 12 | (bits & 0x400) << 1 | bits >> 20 & 0x700 | bits >> 16 & 0xFF


def _literal(entries: Entries, offset: Ints, is_forward: "Ints | int" = 1) -> Ints:
    base = entries.site + 4 & ~3
    return np.where(is_forward, base + offset, base - offset)


_FAR = Encoding(Form.JUMP, 0x2FFF07FF, lambda e: e.site + 4 + _far_offset(e.bits))
_ENCODINGS = {
    **dict.fromkeys((0, 40, 100, 101), Encoding(Form.MARKER)),  # NONE, V4BX, GNU_VT*
    **dict.fromkeys((2, 38, 55), absolute(4)),  # ABS32, TARGET1, ABS32_NOI
    5: absolute(2),
    8: absolute(1),
    # REL32, BASE_PREL, TARGET2, REL32_NOI, GOT_PREL, TLS_GD32, TLS_LDM32, TLS_IE32
    **dict.fromkeys((3, 25, 41, 56, 96, 104, 105, 107), RELATIVE_WORD),
    _GOTOFF32: Encoding(Form.RELATIVE, WORD, lambda e: e.bits),
    _PREL31: Encoding(Form.RELATIVE, WORD >> 1, lambda e: e.site + signed(e.bits, 31)),
    _CALL: _FAR,
    _JUMP24: _FAR,
    _JUMP19: Encoding(Form.JUMP, 0x2FFF043F, lambda e: e.site + 4 + _conditional_offset(e.bits)),
    102: Encoding(Form.JUMP, 0x7FF, lambda e: e.site + 4 + 2 * signed(e.bits, 11)),
    103: Encoding(Form.JUMP, 0xFF, lambda e: e.site + 4 + 2 * signed(e.bits, 8)),
    52: Encoding(Form.JUMP, 0x2F8, lambda e: e.site + 4 + (e.bits >> 3 & 64 | e.bits >> 2 & 62)),
    11: Encoding(Form.RELATIVE, 0xFF, lambda e: _literal(e, 4 * (e.bits & 0xFF))),  # PC8
    53: Encoding(  # ALU_PREL_11_0
        Form.RELATIVE, _ADR_MASK, lambda e: _literal(e, _immediate(e.bits) & 0xFFF, ~e.bits & 0x80)
    ),
    54: Encoding(  # PC12
        Form.RELATIVE, 0x0FFF0080, lambda e: _literal(e, e.bits >> 16 & 0xFFF, e.bits & 0x80)
    ),
    # The addend of a movw is a signed number of 16 bits, and that of a single byte is unsigned.
    _MOVW: Encoding(Form.PART, _MOVE_MASK, lambda e: nearest(e.stated, _immediate(e.bits), 16)),
    _MOVW_PREL: Encoding(
        Form.PART, _MOVE_MASK, lambda e: nearest(e.stated, e.site + _immediate(e.bits), 16)
    ),
    _BYTE_0: Encoding(Form.PART, 0xFF, lambda e: e.stated + (e.bits - e.stated & 0xFF)),
    **dict.fromkeys((_MOVT, _MOVT_PREL), Encoding(Form.PART, _MOVE_MASK)),
    **dict.fromkeys((_BYTE_1, _BYTE_2, _BYTE_3), Encoding(Form.PART, 0xFF)),
}


def relocated_fields(elf: Elf, entries: Entries) -> Fields:
    """What each relocated field holds. An upper part gets the rest from the lowest part."""
    is_far = np.isin(entries.type, (_CALL, _JUMP24, _JUMP19))
    is_branch = (entries.bits & 0x8000F800 == 0x8000F000) & (entries.bits & WORD != 0x8000F3AF)
    # GNU ld makes a nop of a call to a weak function that is missing.
    kind = np.where(is_far & ~is_branch, 0, entries.type)
    # These are the unwind index's. GNU ld merges its entries, and leaves these where they were.
    kind[(kind == _PREL31) & (entries.symbol_type == STT_SECTION)] = 0
    fields = read_fields(entries._replace(type=kind), _ENCODINGS)
    site, bits, target = entries.site, entries.bits, fields.target
    if (kind == _GOTOFF32).any():
        target[kind == _GOTOFF32] += elf.addresses.get("_GLOBAL_OFFSET_TABLE_", 0)

    register = entries.symbol << 4 | bits >> 24 & 15
    high, low = _partners(register, kind, _MOVT, _MOVW, is_before=True)
    target[high] = with_bits(target[low], _immediate(bits[high]), 16, 16)
    high, low = _partners(register, kind, _MOVT_PREL, _MOVW_PREL, is_before=True)
    target[high] = site[high] + with_bits(target[low] - site[low], _immediate(bits[high]), 16, 16)
    for byte in (1, 2, 3):
        high, low = _partners(entries.symbol, kind, _BYTE_0 + byte, _BYTE_0, is_before=False)
        target[high] = with_bits(target[low], bits[high], 8 * byte, 8)
    target &= WORD
    return fields


def _partners(key: Ints, kind: Ints, upper: int, lowest: int, is_before: bool) -> tuple[Ints, Ints]:
    """The rows of an `upper` part, and for each the next `lowest` part with its key, or itself."""
    high, low = np.flatnonzero(kind == upper), np.flatnonzero(kind == lowest)
    if not len(low):
        return high, high
    ordered = np.sort(key[low] << 32 | low)
    place = np.searchsorted(ordered, key[high] << 32 | high) - is_before
    found = ordered[place.clip(0, len(low) - 1)]
    return high, np.where(found >> 32 == key[high], found & WORD, high)


def _halves(text: str) -> re.Pattern[bytes]:
    """A pattern for halfwords in hexadecimal, in which `..` stands for any byte."""
    pairs = [pair for half in text.split() for pair in (half[2:], half[:2])]
    return re.compile("".join("." if p == ".." else rf"\x{p}" for p in pairs).encode(), re.DOTALL)


_POOLED_VENEERS = (
    # Each ends with a word: its target, or the distance to that from this byte of the veneer.
    (_halves("f85f f000 .... ...."), None),
    (_halves("f8df f000 .... ...."), None),
    (_halves("b401 4802 4684 bc01 4760 bf00 .... ...."), None),
    (_halves("b401 4802 46fc 4484 bc01 4760 .... ...."), 8),
    (_halves("b403 4801 9001 bd01 .... ...."), None),
    (_halves("b401 4802 4684 bc01 44e7 46c0 .... ...."), 12),
)
_BYTEWISE_VENEER = _halves("b403 20.. 0200 30.. 0200 30.. 0200 30.. 9001 bd01")
_BX_IP, _ADD_IP_PC = b"\x60\x47", b"\xfc\x44"
SECURE_GATEWAY = b"\x7f\xe9\x7f\xe9"
LONGEST_VENEER = 20


def read_veneer(address: int, code: bytes) -> tuple[int, int] | None:
    """The size of the veneer that `code` starts with, and the function pointer that it goes to.

    Every instruction must be one of a veneer that GNU ld, lld or we make for a Cortex-M.
    """
    for pattern, base in _POOLED_VENEERS:
        if address % 4 == 0 and (match := pattern.match(code)):
            word = int.from_bytes(match[0][-4:], "little")
            return match.end(), word if base is None else address + base + word & WORD
    if _BYTEWISE_VENEER.match(code):
        return LONGEST_VENEER, int.from_bytes(code[2:16:4], "big")
    first, second = (int.from_bytes(code[at : at + 4], "little") for at in (0, 4))
    if first & ~_FAR.mask == 0x9000F000:  # b.w
        return 4, address + 5 + _far_offset(first) & WORD
    if first & ~_MOVE_MASK == 0x0C00F240 and code[4:8] == _BX_IP + TRAP:  # Ours: movw ip alone
        return 8, _immediate(first)
    if (first & ~_MOVE_MASK, second & ~_MOVE_MASK) == (0x0C00F240, 0x0C00F2C0):  # movw, movt ip
        word = _immediate(second) << 16 | _immediate(first)
        if code[8:10] == _BX_IP:
            return 10, word
        if code[8:12] == _ADD_IP_PC + _BX_IP:
            return 12, address + 12 + word & WORD
    return None
