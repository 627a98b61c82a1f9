"""Undoes the changes after the link that are no relocation's, by reading what they left.

What comes out is then proved like the rest of the image, so a wrong change shows there.
"""

from collections.abc import Callable, Mapping

from pgo_tool.elf.file import Elf
from pgo_tool.isa.base import Boot, signed
from pgo_tool.isa.relocations import WORD
from pgo_tool.isa.riscv import AUIPC, JAL, OP_IMM
from pgo_tool.isa.riscv.decode import RA, SHORT_NOP, SP, jump_offset, short_jump_offset
from pgo_tool.relink.link import Linked, LinkFailed

_CHECKSUM = 7  # NXP's LPC boot ROM wants the vectors up to this one to add up to zero.
_R_JAL, _R_SHORT_JUMP = 17, 45
_LUI, _RISC_V_STACK = 0x37, 16  # The alignment of the stack pointer.
_SHORT_JUMP, _SHORT_CALL = 0xA001, 0x2001


def with_linked_checksum(old: Elf, elf: Elf, boot: Boot, entries: dict[int, int]) -> Elf:
    """The image with the checksum that its vectors had before they led to the boot copy."""
    if boot.vectors is None:
        return elf
    places = range(boot.vectors, boot.vectors + 4 * _CHECKSUM + 4, 4)
    if sum(map(old.word, places)) & WORD:
        return elf
    words = [elf.word(place) for place in places]
    if sum(words) & WORD:
        raise LinkFailed(f"the vectors at 0x{boot.vectors:08x} no longer add up to zero")
    checksum = -sum(entries.get(word, word) for word in words[:-1]) & WORD
    return _overwritten(elf, places[-1], checksum.to_bytes(4, "little"))


def with_linked_stack(elf: Elf, linked: Linked) -> Elf:
    """The image with the linker's words in place of the top of the moved stack."""
    stack = linked.plan.data.stack
    words, is_code = linked.stack_words, linked.boot.vectors is None
    if stack and not words:
        raise LinkFailed("nothing sets the stack pointer to the moved stack")
    for site in list(words)[:: 1 + is_code]:
        top = _top_set_at(elf, site, words) if is_code else elf.word(site)
        if stack is None or top != stack.span.end & (-_RISC_V_STACK if is_code else WORD):
            raise LinkFailed(f"the word at 0x{site:08x} is not the top of the moved stack")
    for site, word in words.items():
        elf = _overwritten(elf, site, word.to_bytes(4, "little"))
    return elf


def _top_set_at(elf: Elf, site: int, linked: Mapping[int, int]) -> int | None:
    """What a lui and an addi put in sp, if the linker's two instructions set only that too."""
    high, low, addi = elf.word(site), elf.word(site + 4), OP_IMM | SP << 7 | SP << 15
    was_pair = linked[site] & 0xFFF in (_LUI | SP << 7, AUIPC | SP << 7)
    was_pair &= linked.get(site + 4, 0) & 0xFFFFF == addi
    is_pair = (high & 0xFFF, low & 0xFFFFF) == (_LUI | SP << 7, addi)
    return (high & ~0xFFF) + signed(low >> 20, 12) & WORD if was_pair and is_pair else None


def starts_with_jump_to_copy(elf: Elf, reset: int) -> bool:
    """Whether a RISC-V image's first instructions have made way for a jump to the boot copy."""
    symbols = elf.addresses
    return "__pgo_resume" in symbols and _jump_target(elf, reset) == symbols["__pgo_reset"]


def with_first_instructions(old: Elf, old_reset: int, elf: Elf, reset: int) -> Elf:
    """The image with the instructions at `reset` that the end of the boot copy stands in for."""
    here, code = elf.addresses["__pgo_resume"], b""
    doubt = LinkFailed(f"the boot copy does not go on as the code at 0x{reset:08x} did")
    while len(code) < 4:
        pc, word = reset + len(code), elf.word(here)
        link, size = word >> 7 & 31, 0
        if word & 0x7F == AUIPC:  # With an addi, it sets a register as an auipc or a call did.
            low = elf.word(here + 4)
            if low & 0xFFFFF != OP_IMM | link << 7 | link << 15:
                raise doubt
            distance = here + (word & ~0xFFF) + signed(low >> 20, 12) - pc & WORD
            here += 4
            if distance & 0xFFF:
                size, here = distance, here + 4
            word = word & 0xFFF | distance
        elif word & 0xFFF == JAL:
            kinds = {
                kind & 0xFF for t in elf.relocations() for kind in t.rows[t.rows[:, 0] == pc, 1]
            }
            was_short = old.word(old_reset + len(code)) & 3 != 3
            size = 2 if _R_SHORT_JUMP in kinds or (was_short and _R_JAL not in kinds) else 4
        if size:
            target = _jump_target(elf, here)
            if target is None or not (jump := _encode_jump(link, size, target - pc)):
                raise doubt
            return _overwritten(elf, reset, code + jump)
        is_short = word & 3 != 3
        if is_short and word >> 16 != SHORT_NOP:
            raise doubt
        code += word.to_bytes(4, "little")[: 2 if is_short else 4]
        here += 4
    if _jump_target(elf, here) != reset + len(code):
        raise doubt
    return _overwritten(elf, reset, code)


def _jump_target(elf: Elf, address: int) -> int | None:
    word = elf.word(address)
    return address + jump_offset(word) if word & 0xFFF == JAL else None


def _encode_jump(link: int, size: int, offset: int) -> bytes | None:
    """Each bit of an offset has one place in the instruction, which the decoder shows."""
    read: Callable[[int], int] = jump_offset if size == 4 else short_jump_offset
    if size == 4:
        bits = JAL | link << 7
    elif size == 2 and link in (0, RA):
        bits = _SHORT_CALL if link else _SHORT_JUMP
    else:
        return None
    bits |= sum(1 << bit for bit in range(8 * size) if offset & abs(read(1 << bit)))
    return bits.to_bytes(size, "little") if read(bits) == offset else None


def _overwritten(elf: Elf, address: int, code: bytes) -> Elf:
    offset = elf.file_offset(address) or 0
    return elf.patched(elf.data[:offset] + code + elf.data[offset + len(code) :])
