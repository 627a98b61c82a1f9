"""Finds and writes the two instructions with which RISC-V code sets the stack pointer."""

from pgo_tool.isa.base import InstructionSet, signed
from pgo_tool.isa.effects import ZERO, Op
from pgo_tool.isa.relocations import WORD
from pgo_tool.isa.riscv.decode import SP

ALIGNMENT = 16
"""The psABI asks this of the stack pointer."""
_LUI_SP, _AUIPC_SP, _ADDI_SP_SP = 0x137, 0x117, 0x10113


def setters(isa: InstructionSet, code: bytes, address: int, top: int) -> list[int]:
    """Where `la sp` gives `top`. Nowhere if the code adds a register to sp, as for each hart."""
    found, instructions = [], isa.instructions(code)
    for bits, following in zip(instructions, [*instructions[1:], 0], strict=True):
        effect = isa.decode(bits)
        if effect.to == SP and effect.op in (Op.ADD, Op.SUBTRACT) and effect.other != ZERO:
            return []
        if bits & 0xFFF in (_LUI_SP, _AUIPC_SP) and following & 0xFFFFF == _ADDI_SP_SP:
            base = address * (bits & 0xFFF == _AUIPC_SP)
            value = base + (bits & ~0xFFF) + signed(following >> 20, 12) & WORD
            found += [address] * (value == top)
        address += 4 if bits & 3 == 3 else 2
    return found


def setter(top: int) -> tuple[int, int]:
    return _LUI_SP | top + 0x800 & 0xFFFFF000, _ADDI_SP_SP | (top & 0xFFF) << 20
