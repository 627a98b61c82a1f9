"""Decodes a unit into basic blocks, or says why it is not fully understood."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from pgo_tool.model import Flags, Unit
from pgo_tool.split.classify import Kind, NotUnderstood, classify, instructions

LONGEST_BLOCK = 256
_NOPS = {0xBF00, 0x46C0, 0x0000, 0xF3AF8000}
_STAYS = re.compile(r"svc|bkpt|udf|trap")  # A handler may look at where they are.
_RETURNS = re.compile(r"bx\S* lr|mov\S* pc, lr|pop|ldm\S* sp|ldr\S* pc, \[sp\]")


class Place(NamedTuple):
    unit: int
    offset: int


_ENDS_BLOCK = {Kind.JUMP, Kind.BRANCH, Kind.COMPARE_BRANCH, Kind.TABLE, Kind.LEAVE}
_GOES_ON = {Kind.BRANCH, Kind.COMPARE_BRANCH}


class Op(NamedTuple):
    kind: Kind
    offset: int
    size: int
    bits: int
    target: Place = Place(-1, 0)
    width: int = 0
    """Of the literal that it loads."""

    @property
    def calls(self) -> bool:
        return self.kind is Kind.CALL or self.bits & ~0x78 == 0x4780  # blx

    @property
    def loads_pair(self) -> bool:
        return self.kind is Kind.LOAD and self.bits >> 24 == 0xE9


@dataclass
class Block:
    ops: list[Op] = field(default_factory=list)
    following: Place | None = None
    """Where it goes when it runs off its end."""
    cases: tuple[Place | None, ...] = ()
    """The targets of its table. None for an entry that leads to no instruction."""
    stays: str | None = None
    """Why it cannot be copied."""

    @property
    def start(self) -> int:
        return self.ops[0].offset

    @property
    def end(self) -> int:
        return self.ops[-1].offset + self.ops[-1].size

    @property
    def successors(self) -> list[Place]:
        jumps = (Kind.SIDE_EXIT, Kind.JUMP, *_GOES_ON)
        places = [op.target for op in self.ops if op.kind in jumps]
        return [*places, *filter(None, (self.following, *self.cases))]


@dataclass(frozen=True)
class Flow:
    blocks: dict[int, Block]
    """By their start, rising."""
    starts: list[int]
    entries: frozenset[int]
    """The blocks that can be entered in a way that we cannot redirect."""
    has_computed_jump: bool
    """Whether it jumps to an address in a register or in memory, other than to return."""

    def block_at(self, offset: int) -> Block | None:
        block = self.blocks[self.starts[bisect_right(self.starts, offset) - 1]]
        return block if block.start <= offset < block.end else None


@dataclass
class _Listing:
    ops: list[Op] = field(default_factory=list)
    in_it_block: set[int] = field(default_factory=set)
    stays: dict[int, str] = field(default_factory=dict)
    computed_jumps: set[int] = field(default_factory=set)
    conditional_returns: set[int] = field(default_factory=set)


def decode(index: int, unit: Unit, code: bytes, is_code: Flags, entries: Collection[int]) -> Flow:
    """`entries` are the offsets that a symbol, a pointer, an exception or another unit leads to."""
    listing = _list(index, unit, code, is_code)
    ops = listing.ops
    starts = {op.offset for op in ops}
    literals = {op.target.offset for op in ops if op.kind in (Kind.LOAD, Kind.ADDRESS)}
    cases = {
        op.offset: _cases(index, op, code, is_code, starts, literals)
        for op in ops
        if op.kind is Kind.TABLE
    }
    entered = {
        offset for offset in entries if 0 <= offset < 2 * len(is_code) and is_code[offset // 2]
    }
    entered |= {op.target.offset for op in ops if op.kind is Kind.CALL and op.target.unit == index}
    entered.update(_tables_of_jumps(listing, is_code))
    leaders = entered | {case.offset for table in cases.values() for case in table if case}
    leaders |= {
        op.target.offset
        for op in ops
        if op.target.unit == index and op.kind not in (Kind.LOAD, Kind.ADDRESS)
    }
    if not leaders <= starts - listing.in_it_block:
        raise NotUnderstood("a jump leads into the middle of an instruction or an IT block")

    blocks = _blocks(listing, leaders)
    if dead_ends := set(_dead_ends(listing, blocks)):
        blocks = _blocks(listing, leaders | dead_ends)
    for block in blocks.values():
        last = block.ops[-1]
        block.cases = cases.get(last.offset, ())
        if last.kind in _GOES_ON or last.kind not in _ENDS_BLOCK:
            if block.end in blocks:
                block.following = Place(index, block.end)
            else:
                block.stays = "data follows it, which a callee may read"
        if last.kind is Kind.JUMP and last.target == (index, last.offset):
            block.stays = "it waits in a loop"
        if last.bits & ~0x78 in (0x4700, 0x4687):  # bx, mov pc
            _check_no_table_of_offsets(block, entered, last.offset in listing.computed_jumps)
    if listing.computed_jumps:
        _check_reached(index, blocks, entered)
    return Flow(blocks, list(blocks), frozenset(entered), bool(listing.computed_jumps))


def _list(index: int, unit: Unit, code: bytes, is_code: Flags) -> _Listing:
    outward = {call.site: Place(call.callee, call.entry) for call in unit.calls}
    listing, pending = _Listing(), 0
    for offset, size, text in instructions(code, is_code):
        bits = int.from_bytes(code[offset : offset + 2], "little")
        if size == 4:
            bits = bits << 16 | int.from_bytes(code[offset + 2 : offset + 4], "little")
        kind, distance, width = classify(bits, text)
        if _STAYS.match(text):
            listing.stays[offset] = "it traps, or calls the debugger or the supervisor"
        elif kind is Kind.LEAVE and not _RETURNS.match(text):
            listing.computed_jumps.add(offset)
        if pending:
            listing.in_it_block.add(offset)
            pending -= 1
            if kind in _ENDS_BLOCK and kind not in (Kind.JUMP, Kind.LEAVE):
                raise NotUnderstood("it has a branch of an unusual kind in an IT block")
            if kind is Kind.LEAVE and not pending:
                listing.conditional_returns.add(offset)
            kind = {Kind.JUMP: Kind.SIDE_EXIT, Kind.LEAVE: Kind.PLAIN}.get(kind, kind)
        elif bits >> 8 == 0xBF and bits & 15:
            pending = 5 - (bits & -bits).bit_length()
        if distance is None:
            listing.ops.append(Op(kind, offset, size, bits))
            continue

        reads_data = kind in (Kind.LOAD, Kind.ADDRESS)
        target = offset + 4 - reads_data * (unit.address + offset & 2) + distance
        inside = 0 <= target <= len(code) - max(width, 1)
        if reads_data and not (inside and unit.align >= 4):
            raise NotUnderstood("it reads data that does not move with it")
        if width and is_code[target // 2 : (target + width + 1) // 2].any():
            raise NotUnderstood("it reads its own instructions")
        if not inside and offset + size not in outward:
            raise NotUnderstood("it jumps to an address that is in no function")
        place = Place(index, target) if inside else outward[offset + size]
        listing.ops.append(op := Op(kind, offset, size, bits, place, width))
        if op.loads_pair and offset in listing.in_it_block:
            listing.stays[offset] = "it has an ldrd of a literal that cannot be aligned"
    return listing


def _blocks(listing: _Listing, leaders: set[int]) -> dict[int, Block]:
    blocks: dict[int, Block] = {}
    block = None
    for op in listing.ops:
        if (
            not block
            or block.end != op.offset
            or op.offset in leaders
            or block.ops[-1].kind in _ENDS_BLOCK
            or (op.offset - block.start >= LONGEST_BLOCK and op.offset not in listing.in_it_block)
        ):
            block = blocks[op.offset] = Block()
        block.ops.append(op)
        block.stays = listing.stays.get(op.offset, block.stays)
    return blocks


def _dead_ends(listing: _Listing, blocks: dict[int, Block]) -> Iterator[int]:
    """A check may return if all is well, and else call a function that never does. That call
    cannot be copied, so it gets a block of its own."""
    for block in blocks.values():
        if block.ops[-1].calls and block.end not in blocks:
            returns = (op for op in block.ops if op.offset in listing.conditional_returns)
            yield from (op.offset + op.size for op in returns)


def _tables_of_jumps(listing: _Listing, is_code: Flags) -> Iterator[int]:
    """For a long switch clang writes adr, add and mov pc, then a b.w for each case."""
    ops = listing.ops
    for op in ops:
        if op.kind is Kind.ADDRESS and is_code[op.target.offset // 2 :][:1].any():
            first = bisect_left(ops, op.target.offset, key=lambda op: op.offset)
            table = list(takewhile(lambda op: op.kind is Kind.JUMP and op.size == 4, ops[first:]))
            dispatch = next((op for op in reversed(ops[:first]) if op.bits not in _NOPS), op)
            is_after_mov_pc = dispatch.bits & ~0x78 == 0x4687
            if not (table and table[0].offset == op.target.offset and is_after_mov_pc):
                raise NotUnderstood("it takes an address in code relative to the program counter")
            yield from (jump.offset for jump in table)


def _check_no_table_of_offsets(block: Block, entered: set[int], is_computed: bool) -> None:
    """Position-independent code adds an entry of a table to the table's own address. If it does
    so in lr, the jump looks like a return."""
    for op in block.ops:
        is_in_lr = op.size == 4 and op.bits >> 8 & 15 == 14
        if (
            op.kind is Kind.ADDRESS
            and op.target.offset not in entered
            and (is_computed or is_in_lr)
        ):
            raise NotUnderstood("it jumps through a table of offsets")


def _cases(
    index: int, op: Op, code: bytes, is_code: Flags, starts: set[int], literals: set[int]
) -> tuple[Place | None, ...]:
    """Takes all the data up to the next code or literal for the table, so that none is missed."""
    width, base = 2 if op.bits & 0x10 else 1, op.offset + 4
    end = base
    while end < 2 * len(is_code) and not is_code[end // 2] and end not in literals:
        end += 2
    if end == base:
        raise NotUnderstood("its jump table is not marked as data")
    targets = (
        base + 2 * int.from_bytes(code[at : at + width], "little") for at in range(base, end, width)
    )
    return tuple(Place(index, target) if target in starts else None for target in targets)


def _check_reached(index: int, blocks: dict[int, Block], entries: set[int]) -> None:
    """Code that nothing is known to reach may be the target of a jump that we do not see."""
    reached, pending = set(), list(entries)
    while pending:
        if (start := pending.pop()) not in reached:
            reached.add(start)
            pending += [place.offset for place in blocks[start].successors if place.unit == index]
    for start, block in blocks.items():
        if start not in reached and any(op.bits not in _NOPS for op in block.ops):
            raise NotUnderstood("some of its code is reached in a way that we do not see")
