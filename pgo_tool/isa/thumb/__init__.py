"""Thumb code on Cortex-M. Encodings are from the Armv7-M Architecture Reference Manual, A5."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pgo_tool.elf.file import Elf
from pgo_tool.isa.base import (
    Boot,
    Copy,
    InstructionSet,
    Interrupts,
    OutOfReach,
    References,
    boot_template,
    halfwords,
    instruction_starts,
    signed,
)
from pgo_tool.isa.effects import CONDITIONAL, ZERO, Effect, Op
from pgo_tool.isa.kinds import cycles_of_jump
from pgo_tool.isa.operands import Kinds, Operands
from pgo_tool.isa.thumb import encode, objects, vector_table
from pgo_tool.isa.thumb.decode import (
    FIRST_WIDE,
    LR,
    SP,
    decode,
    instructions,
    is_padding,
    it_length,
)
from pgo_tool.isa.thumb.kinds import kinds
from pgo_tool.isa.thumb.operands import operands
from pgo_tool.isa.thumb.relocations import relocated_fields
from pgo_tool.model import Flags, Ints, Span, Unit, Veneers

_VENEER_NAME = re.compile(r"__.*_veneer|__Thumb\w+Thunk_.*")
# Each has one more word, with which the processor may align the stack (B1.5.7).
_BASIC_FRAME, _FLOAT_FRAME = 32 + 4, 104 + 4
_VENEERS = {  # Their bytes and their instructions, by whether it is Armv6-M, and lld.
    (False, False): (8, (0xF85F, 0xF000)),  # ldr.w pc
    (False, True): (10, (0xF240, 0x0C00, 0xF2C0, 0x0C00, 0x4760)),  # movw, movt, bx
    (True, False): (16, (0xB401, 0x4802, 0x4684, 0xBC01, 0x4760)),  # push, ldr, mov, pop, bx
    (True, True): (12, (0xB403, 0x4801, 0x9001, 0xBD01)),  # push, ldr, str, pop
}
_SWITCH_HELPERS = {
    f"__gnu_thumb1_case_{name}": form
    for name, form in (("uqi", "B"), ("sqi", "b"), ("uhi", "H"), ("shi", "h"), ("si", "i"))
}
ITCMCR = {"cortex-m7": 0xE000EF90, "cortex-m55": 0xE001E010, "cortex-m85": 0xE001E010}
"""The cores with ITCM and caches. The addresses are from CMSIS's core_cm*.h."""


def for_cpu(cpu: str) -> "Thumb":
    return Thumb(cpu.replace("+", "plus"))


def _ip_is_live(halves: Ints) -> Flags:
    """Whether Armv6-M code, going straight on from each instruction or the end, first reads ip."""
    high = halves & 0xFC00 == 0x4400  # add, cmp, mov and bx: only these reach a high register.
    first, second = halves & 0x87 == 0x84, halves & 0x78 == 0x60
    reads = high & (second | first & (halves & 0x200 == 0))
    leaves = (halves & 0xFF80 == 0x4700) | (halves >> 8 == 0xBD) | (halves & 0xF800 == 0xE000)
    events = np.flatnonzero(np.r_[reads | leaves | (halves & 0xFF87 == 0x4684), True])
    live: Flags = np.r_[reads, False][events[np.searchsorted(events, np.arange(len(halves) + 1))]]
    return live


class Thumb(InstructionSet):
    """The instruction set of Armv6-M, Armv7-M and Armv8-M."""

    name = "Arm"
    code_marker = "$t"
    interrupt_switches = vector_table.INTERRUPT_SWITCHES
    kernel_calls = (11,)
    restricting_bits = 1  # CONTROL.nPRIV
    undefined = b"\xde\xde"
    relocated_fields = staticmethod(relocated_fields)
    external_memory = Span(0x60000000, 0xE0000000)  # In the address map of every Cortex-M.
    has_literal_pools = True
    sp, links, arguments, scratch = SP, (LR,), (0, 1, 2, 3), 0x500F
    registers, veneer_register = 16, (12, "ip")

    @property
    def is_armv6m(self) -> bool:
        return self.cpu in ("cortex-m0", "cortex-m0plus", "cortex-m23")

    @property
    def can_split(self) -> bool:
        """Only Thumb-2 can be split: the copies need its wide branches and loads.

        The loops of Armv8.1-M branch in a way that a copy does not follow.
        """
        return not self.is_armv6m and self.cpu not in ("cortex-m55", "cortex-m85")

    def code_address(self, pointer: int) -> int:
        return pointer & ~1

    def code_pointer(self, address: int) -> int:
        return address | 1

    def instruction_size(self, code: bytes) -> int:
        return 4 if code[1] << 8 >= FIRST_WIDE else 2

    def decode(self, bits: int) -> Effect:
        return decode(bits)

    def operands(self, encodings: Ints) -> Operands:
        return operands(encodings)

    def kinds(self, encodings: Ints, operands: Operands) -> Kinds:
        return kinds(encodings, operands)

    def instructions(self, code: bytes) -> list[int]:
        return instructions(code)

    def sweep(self, address: int, code: bytes, is_code: Flags, starts: Ints) -> tuple[Ints, Ints]:
        halves = halfwords(code, len(is_code))
        at = instruction_starts(is_code, halves[:-1] >= FIRST_WIDE, (starts - address) // 2)
        first = halves[at]
        bits = np.where(first >= FIRST_WIDE, first << 16 | halves[at + 1], first)
        blocks = np.flatnonzero((first >> 8 == 0xBF) & (first & 15 != 0))
        for distance, mask in enumerate((15, 7, 3, 1), 1):  # An IT block covers up to four.
            covered = blocks[first[blocks] & mask != 0] + distance
            bits[covered[covered < len(bits)]] |= CONDITIONAL
        return address + 2 * at, bits

    def references(self, address: int, code: bytes, is_code: Flags) -> References:
        halves = halfwords(code, len(is_code))
        starts = instruction_starts(is_code, halves[:-1] >= FIRST_WIDE)
        a, b = halves[starts], halves[starts + 1]
        pc = address + 2 * starts + 4
        base, up = pc & ~3, np.where(a & 0x80, 1, -1)

        sign, j1, j2 = a >> 10 & 1, b >> 13 & 1, b >> 11 & 1
        far = sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22 | (a & 0x3FF) << 12
        conditional = sign << 20 | j2 << 19 | j1 << 18 | (a & 0x3F) << 12
        low = (b & 0x7FF) << 1
        modified = sign << 11 | (b >> 4 & 0x700) | (b & 0xFF)
        wide = a & 0xF800 == 0xF000
        forms = [
            (wide & (b & 0x9000 == 0x9000), pc + signed(far | low, 25)),  # bl, b.w
            (
                wide & (b & 0xD000 == 0x8000) & (a >> 7 & 7 != 7),
                pc + signed(conditional | low, 21),
            ),
            (a & 0xF800 == 0xE000, pc + signed((a & 0x7FF) << 1, 12)),  # b
            ((a & 0xF000 == 0xD000) & (a < 0xDE00), pc + signed((a & 0xFF) << 1, 9)),
            (a & 0xF500 == 0xB100, pc + ((a >> 3 & 0x40) | (a >> 2 & 0x3E))),  # cbz
            ((a & 0xF800 == 0x4800) | (a & 0xF800 == 0xA000), base + (a & 0xFF) * 4),  # ldr, adr
            (a & 0xFE1F == 0xF81F, base + up * (b & 0xFFF)),  # wide loads
            ((a & 0xFF7F == 0xE95F) | (a & 0xFF3F == 0xED1F), base + up * (b & 0xFF) * 4),
            ((a & 0xFBFF == 0xF20F) & (b < 0x8000), base + modified),  # adr.w
            ((a & 0xFBFF == 0xF2AF) & (b < 0x8000), base - modified),
        ]
        matches = [match for match, _ in forms]
        found = np.logical_or.reduce(matches)
        target = np.select(matches, [target for _, target in forms]) & 0xFFFFFFFF
        end = pc - np.where(a >= FIRST_WIDE, 0, 2)
        extendable = matches[0] | matches[1]
        if self.is_armv6m:  # GNU ld's veneer overwrites ip, which assembly may keep a value in.
            live = _ip_is_live(a)
            places = np.searchsorted(pc - 4, target).clip(max=len(live) - 1)
            extendable &= ~live[1:] & ~(live[places] & (target >= address))
        return References(end[found], target[found], extendable[found])

    def falls_through(self, code: bytes) -> bool:
        last = [bits for bits in instructions(code) if not is_padding(bits)][-5:]
        is_skippable = any(it_length(bits) >= back for back, bits in enumerate(last[-2::-1], 1))
        return is_skippable or super().falls_through(b"".join(map(encode.pack, last[-1:])))

    def cases(self, elf: Elf, address: int, effect: Effect, callee: str, end: int) -> Sequence[int]:
        if effect.op is Op.SWITCH:
            form = {1: "B", 2: "H"}.get(effect.number)
        else:
            form = _SWITCH_HELPERS.get(callee)
        if not form:
            return ()
        start, width = address + 4, struct.calcsize(form)
        start += -start % width
        table = elf.read(start, max(end - start, 0))
        entries = struct.unpack_from(f"<{len(table) // width}{form}", table)
        return [start + entry * (1 if width == 4 else 2) for entry in entries]

    def veneers(self, linker: str) -> Veneers:
        size, halves = _VENEERS[self.is_armv6m, linker == "lld"]
        code = struct.pack(f"<{len(halves)}H", *halves)
        count, cycles = len(instructions(code)), cycles_of_jump(self, code)
        veneers = Veneers(size, count, reach=16 << 20, pooled=linker != "lld", cycles=cycles)
        if size == encode.FAR_JUMP_BYTES and (jump := encode.low_jump(0)):
            low_cycles = cycles_of_jump(self, jump.removesuffix(encode.TRAP))
            return replace(veneers, low_reach=encode.LOW_JUMP_REACH, low_cycles=low_cycles)
        return veneers

    def is_veneer_name(self, name: str) -> bool:
        return bool(_VENEER_NAME.fullmatch(name))

    def hidden_jump(self, elf: Elf, name: str, address: int) -> int | None:
        if "Thunk" not in name:  # Only lld's, for Armv6-M, pop their target.
            return None
        return self.veneer_target(name, address, elf.read(address, 12))

    def veneer_target(self, name: str, address: int, code: bytes) -> int | None:
        if not self.is_veneer_name(name):
            return None
        effects = [decode(bits) for bits in instructions(code[:8])]
        if effects and effects[0].op is Op.ADD and effects[0].base == ZERO:  # movw
            low = effects[0].number & ~1
            if [effect.op for effect in effects[1:]] == [Op.MERGE]:  # movt
                return effects[1].number | low
            if code == encode.low_jump(low):
                return low
        first = self.references(address, code, np.ones(len(code) // 2, np.bool_)).target[:1]
        for target in first.tolist():
            literal = code[target - address :][:4] if 0 < target - address < len(code) else None
            return int(target) if literal is None else int.from_bytes(literal, "little") & ~1
        return None

    def find_boot(self, elf: Elf, vectors: int | None) -> Boot | None:
        return vector_table.find_boot(elf, vectors)

    def interrupts(self, elf: Elf, vectors: int | None) -> Interrupts | None:
        return vector_table.interrupts(elf, vectors)

    def switches_stack(self, encoding: int) -> bool:
        return encoding & 0xFFF0F07E == 0xF3808008  # msr msp, msr psp

    def exception_frame(self, encodings: Ints) -> int:
        return _FLOAT_FRAME if (encodings & 0xEC000E00 == 0xEC000A00).any() else _BASIC_FRAME

    def with_current_reset(self, elf: Elf, boot: Boot) -> Boot:
        return boot if boot.vectors is None else boot._replace(reset=elf.word(boot.vectors + 4))

    def boot_source(self, copies: Sequence[Copy]) -> str:
        cpu = f"    .set ITCMCR, {ITCMCR.get(self.cpu, 0):#x}\n"
        return cpu + boot_template("thumb/boot.s", copies)

    def placeholder(self, unit: Unit, data: list[Span]) -> Iterator[str]:
        yield from (*objects.PREAMBLE, *objects.placeholder(unit, data, []))

    def redirected_call(self, elf: Elf, end: int, old: int, new: int) -> bytes | None:
        if (condition := encode.far_branch_condition(elf.read(end - 4, 4))) is None:
            return None
        try:
            return encode.branch(condition, (new & ~1) - end, 4)
        except OutOfReach:
            return None

    def assembler_flags(self, driver: str) -> list[str]:
        target = ["--target=arm-none-eabi"] if "clang" in driver else []
        cpu = self.cpu.replace("m85", "m55")  # GCC 12 knows only that one of the two.
        return [*target, f"-mcpu={cpu}", "-mthumb"]

    @property
    def llvm_target(self) -> tuple[str, str]:
        # The object claims the least architecture, as lld chooses veneers by the greatest.
        cpu = self.cpu.replace("m85", "m55")  # The same instructions, by a name that lld 14 knows.
        return "thumbv6m-none-eabi", f".cpu {cpu}\n"

    def boot_patches(self, elf: Elf, boot: Boot, entry: int) -> dict[int, int]:
        return vector_table.reset_patches(elf, boot, entry)
