"""Runs one function on symbolic values, and tells `PointsTo` where each of them goes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import zip_longest
from typing import NamedTuple

from pgo_tool.isa.base import InstructionSet
from pgo_tool.isa.effects import ANY as ANY_REGISTER
from pgo_tool.isa.effects import PC, PC_WORD, ZERO, Op, Trait
from pgo_tool.isa.operands import Use
from pgo_tool.program.dataflow_values import LEAST_ADDRESS
from pgo_tool.program.points_to import (
    ANY,
    MIXED,
    NULL,
    NUMBER,
    UNKNOWN,
    VARYING,
    Escape,
    PointsTo,
    Spills,
    Value,
    indexed,
    least_of,
)

_OTHER, _ADD, _SUBTRACT, _SHIFT, _MERGE = range(Op.LOAD)
_CALL, _RETURN, _TRAP = int(Op.CALL), int(Op.RETURN), int(Op.TRAP)
_LOAD, _STORE, _COMPARE, _SPECIAL = map(int, (Use.LOAD, Use.STORE, Use.COMPARE, Use.SPECIAL))
_LARGEST_ALIGNMENT_TEST = 0x7F
_SMALLEST_MEMORY = 1 << 16
"""A smaller number in a comparison is no test of which memory a pointer is in."""
_FOLDED_INDEX = 8
"""In `array[i + 1]`, the index may be negative."""
_LANDING = -1
"""Stands for a block that every call may lead to, by throwing."""

State = list[Value]


class Step(NamedTuple):
    """What one encoding does. The fields are those of `Effect` and `Operands`."""

    op: int
    to: int
    base: int
    addend: int
    other: int
    conditional: int
    traits: int
    use: int
    left: int
    right: int
    number: int
    shift: int
    size: int
    reads: tuple[int, ...]
    moved: tuple[int, ...]
    """In the order of memory."""
    clobbers: tuple[int, ...]


class Program(NamedTuple):
    """The code of an image, by instruction."""

    isa: InstructionSet
    steps: Sequence[Step]
    address: Sequence[int]
    block_end: Sequence[int]
    is_ordered: Sequence[bool]
    """Whether more than equality is asked of a comparison."""
    successors: Callable[[int], list[int]]
    entries: Mapping[int, int]
    """The function that starts at an instruction."""
    relocated: Mapping[int, Value]
    """The address of which an instruction holds a part."""
    word_at: Callable[[int], Value]
    pointer_to: Callable[[int], Value]
    has_vectors: bool
    """Whether a load of other registers than the core's may be wider than its operands say."""


@dataclass
class Observations:
    """What the code does with values, besides passing them on. Each starts with an instruction."""

    accesses: set[tuple[int, Value, int, bool]] = field(default_factory=set)
    """The address, the size, and whether it is a store."""
    stores: set[tuple[int, Value, Value]] = field(default_factory=set)
    """An address outside the frame, and a value that goes there and may be an address."""
    comparisons: set[tuple[int, Value, Value, bool]] = field(default_factory=set)
    """Two values, and whether their order or their distance matters."""
    mentions: set[tuple[int, int]] = field(default_factory=set)
    """A region whose address the instruction makes."""

    def nodes(self) -> list[int]:
        values = [address for _, address, _, _ in self.accesses]
        values += (value for _, _, value in self.stores)
        values += (side for _, left, right, _ in self.comparisons for side in (left, right))
        return sorted({node for node, _ in values})


def constant(number: int) -> Value:
    return UNKNOWN, (number + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


def plus(value: Value, number: int) -> Value:
    node, offset = value
    if node == UNKNOWN:
        return constant(offset + number) if offset < VARYING else value
    if not -LEAST_ADDRESS < number < LEAST_ADDRESS:  # The number is the base.
        return node, MIXED
    return (node, offset + number) if offset < ANY else value


class FunctionRun:
    """The states of one function's blocks. It follows jumps into other functions, but for calls."""

    def __init__(
        self,
        program: Program,
        sets: PointsTo,
        seen: Observations,
        frame: int,
        inherited: int,
        leave: Callable[[int, State, int | None], None],
        is_opaque: bool,
    ) -> None:
        """`inherited` is the node of the registers that are the caller's. `leave` makes a call or
        a return, by changing the state; it is given the function if a jump leads to one. An opaque
        function loses every value that it has."""
        self._program, self._sets, self._seen = program, sets, seen
        self._frame, self._inherited, self._leave = frame, (inherited, 0), leave
        self._is_opaque, self._sp, self._zero = is_opaque, program.isa.sp, program.isa.zero
        self._states: dict[int, State] = {}
        self._joins: dict[tuple[int, int], int] = {}
        self._joined: set[tuple[Value, int]] = set()
        self._pending: list[int] = []
        self.loaded: set[int] = set()
        self.stored: set[int] = set()
        """The words of its frame that it loads and stores directly, by their offsets."""
        self._lowest_taken = 0
        self.walks_arguments = is_opaque
        """Whether it may reach the arguments on the stack through a pointer."""

    def run(self, start: int, state: State, orphans: Sequence[int]) -> None:
        """`orphans` are the blocks that nothing is seen to lead to, such as exception handlers."""
        program, steps = self._program, self._program.steps
        self._sets.open_frame(self._frame)
        self._enter(start, state)
        if orphans:
            self._enter(_LANDING, state)
        while self._pending:
            first = heappop(self._pending)
            state = self._states[first].copy()
            if first == _LANDING:
                for orphan in orphans:
                    self._enter(orphan, state)
                continue
            for index in range(first, (last := program.block_end[first]) + 1):
                self._step(index, steps[index], state)
                if orphans and steps[index].op == _CALL:
                    self._enter(_LANDING, state)
            for following in program.successors(last):
                callee = program.entries.get(following) if following != start else None
                if callee is not None and state[self._sp] == (self._frame, 0):
                    self._leave(last, state.copy(), callee)
                else:
                    self._enter(following, state)
        spills = {at // 4 for at in self.stored if at < self._lowest_taken}
        self._sets.close_frame(Spills(spills, self._lowest_taken))

    def _enter(self, block: int, state: State) -> None:
        known = self._states.get(block)
        if known is None:
            self._states[block] = state.copy()
        elif known == state:
            return
        else:
            new = [
                old if old == value else self._join(block, register, old, value)
                for register, (old, value) in enumerate(zip(known, state, strict=True))
            ]
            if new == known:
                return
            self._states[block] = new
        if block not in self._pending:
            heappush(self._pending, block)

    def _join(self, place: int, register: int, old: Value, new: Value) -> Value:
        if old == new or new == self._inherited:
            return old
        if old == self._inherited:
            return new
        if old[0] == new[0] and (old[0] == UNKNOWN or register == self._sp):
            return old[0], ANY
        if NULL in (old, new):
            return new if old == NULL else old
        if (node := self._joins.get((place, register))) is None:
            node = self._joins[place, register] = self._sets.node()
        for value in (old, new):
            if value != (node, 0) and (value, node) not in self._joined:
                self._joined.add((value, node))
                self._sets.flow(value, node)
        return node, 0

    def _step(self, index: int, step: Step, state: State) -> None:
        op, use = step.op, step.use
        before = state.copy() if step.conditional or self._is_opaque else None
        if self._is_opaque:
            self._lose_all(index, state)
        if _LOAD <= use <= _STORE:
            self._transfer(index, step, state)
        elif op < _CALL:
            self._compute(index, step, state)
        elif use == _COMPARE:
            self._compare(index, step, state)
        if op >= _CALL:
            self._leave(index, state, None)
        if self._zero is not None:
            state[self._zero] = NULL
        if state[self._sp][0] != self._frame:  # Another stack, which the hardware uses too.
            self._sets.lose(state[self._sp], Escape("lost", index))
            is_fresh = state[self._sp][0] < len(self._sets.regions)
            state[self._sp] = self._frame, 0 if is_fresh else ANY
        if self._is_opaque:
            self._lose_all(index, state)
        elif before and before != state:
            if op in (_RETURN, Op.LOAD_JUMP):
                state[:] = before
            for register, (old, new) in enumerate(zip(before, state, strict=True)):
                if old != new:
                    state[register] = self._join(_LANDING - 1 - index, register, old, new)

    def _lose_all(self, index: int, state: State) -> None:
        for register, value in enumerate(state):
            self._sets.lose(value, Escape("lost", index))
            state[register] = (self._frame, ANY) if register == self._sp else NUMBER

    def _transfer(self, index: int, step: Step, state: State) -> None:
        sets, is_store, size = self._sets, step.use == _STORE, min(step.size, 4)
        if step.left == PC_WORD:
            self._load_literal(index, step, state)
            return
        base = state[step.left] if step.left >= 0 else NULL
        if (address := self._with_relocation(index, base)) is None:
            address = plus(base, step.number)
        if step.right >= 0:
            by = state[step.right]
            is_scaled = step.shift and by[0] != UNKNOWN
            by = NUMBER if is_scaled else self._shifted(by, step.shift)
            if address[0] == self._frame:
                self._note_taken(address[1])
            address = self._sum(address, by)
        if address[0] != self._frame and address != NUMBER:
            self._seen.accesses.add((index, address, step.size, is_store))
        writes_back = step.op in (_ADD, _RETURN, Op.UNSTACK)
        written = plus(base, step.addend) if writes_back else base

        loaded: dict[int, Value] = {}
        for turn, register in enumerate(step.moved):
            word = plus(address, 4 * turn) if turn else address
            if not is_store:
                loaded[register] = sets.load(word, size)
            elif state[register] != self._inherited or word[0] != self._frame:
                self._store(index, word, size, state[register])
        if address[0] == self._frame:
            self._note_frame_access(step, state, address[1])
        if not step.moved and not (step.left == self._sp and written != base):
            self._transfer_other(index, step, state, address)
        for register in step.clobbers:
            if register not in loaded and register != step.left:
                loaded[register] = sets.mix(state[register], sets.load(address, size))
            elif register not in loaded:
                loaded[register] = self._join(_LANDING - 1 - index, register, base, NUMBER)
        if written != base:
            state[step.left] = written
        for register, value in loaded.items():
            state[register] = value

    def _note_frame_access(self, step: Step, state: State, offset: int) -> None:
        if offset >= VARYING:
            self._note_taken(offset)
            self.walks_arguments |= state[self._sp][1] >= VARYING
            return
        words = range(offset & ~3, offset + step.size, 4)
        if step.use == _LOAD:
            self.loaded.update(words)
        elif not step.moved or any(state[r] != self._inherited for r in step.moved):
            # Saved registers are no arguments.
            pairs = zip_longest(words, step.moved)
            self.stored.update(w for w, r in pairs if r is None or state[r] != self._inherited)
            # With variable arguments, those in registers are put just below those on the stack.
            is_last = step.moved[-1:] == self._program.isa.arguments[-1:]
            self.walks_arguments |= is_last and offset + step.size == 0

    def _note_taken(self, offset: int) -> None:
        if offset < ANY:
            slack = _FOLDED_INDEX * (offset >= VARYING)
            self._lowest_taken = min(self._lowest_taken, least_of(offset) - slack)
        # A structure that is passed by value has an address among the arguments.
        self.walks_arguments |= 0 <= offset < VARYING

    def _transfer_other(self, index: int, step: Step, state: State, address: Value) -> None:
        """An atomic operation, or a transfer of floats. An address is lost once it is a float."""
        sets = self._sets
        if self._program.has_vectors:
            address = address[0], max(address[1], ANY)
        for offset in range(0, step.size if address[1] < VARYING else 1, 4):
            word = plus(address, offset)
            if step.use == _LOAD:
                sets.lose(sets.load(word, 4), Escape("lost", index))
            else:
                operands = [state[r] for r in step.reads if r != step.left] or [NUMBER]
                self._store(index, word, 4, sets.mix(operands[0], NUMBER))

    def _store(self, index: int, address: Value, size: int, value: Value) -> None:
        is_to_register = address[0] == UNKNOWN and address[1] < VARYING <= value[1]
        if is_to_register or (address[0] != self._frame and value[0] != UNKNOWN):
            self._seen.stores.add((index, address, value))
        self._sets.store(address, size, value, index)

    def _load_literal(self, index: int, step: Step, state: State) -> None:
        place = (self._program.address[index] & ~3) + step.number
        for turn in range(-(-step.size // 4)):
            value = self._mention(index, self._program.word_at(place + 4 * turn))
            if turn >= len(step.moved):
                self._sets.lose(value, Escape("lost", index))
            else:
                is_whole = step.size >= 4
                state[step.moved[turn]] = value if is_whole else self._sets.mix(value, NUMBER)

    def _mention(self, index: int, value: Value) -> Value:
        if value[0] != UNKNOWN:
            self._seen.mentions.add((index, value[0]))
        return value

    def _with_relocation(self, index: int, base: Value) -> Value | None:
        """The address that an instruction completes. An index may have joined its high part."""
        value = self._program.relocated.get(index)
        if value is None:
            return None
        self._mention(index, value)
        is_plain = base[1] < VARYING and base[0] in (UNKNOWN, value[0], self._inherited[0])
        return value if is_plain else (value[0], max(value[1], ANY))

    def _compute(self, index: int, step: Step, state: State) -> None:
        op, sets = step.op, self._sets
        if op == _OTHER or step.to < 0 or step.base == ANY_REGISTER:
            self._compute_otherwise(index, step, state)
            return
        base = state[step.base] if step.base >= 0 else NULL
        if (result := self._with_relocation(index, base)) is not None:
            pass
        elif step.base in (PC, PC_WORD):
            pc = self._program.address[index] & (~3 if step.base == PC_WORD else ~0)
            result = self._mention(index, self._program.pointer_to(pc + step.addend & 0xFFFFFFFF))
        elif op == _SHIFT:
            result = self._shifted(base, step.addend)
        elif op == _MERGE:
            result = self._merged(base, step.other, step.addend)
            self._note_mask(index, result, step.other)
        else:
            result = plus(base, constant(step.addend)[1]) if step.addend else base
            if step.other != ZERO:
                other = self._second_operand(step, state)
                if op == _SUBTRACT:
                    result = self._difference(index, result, other)
                else:
                    result = self._sum(result, other) if step.other != PC else sets.mix(base, NULL)
        if step.to != self._sp and self._frame in (base[0], result[0]):
            self._note_taken(result[1] if result[0] == self._frame else base[1])
        state[step.to] = result

    def _second_operand(self, step: Step, state: State) -> Value:
        if step.other >= 0:
            return state[step.other]
        scaled = step.right if step.left == step.base else step.left
        return self._sets.mix(state[scaled], NUMBER) if scaled >= 0 else NUMBER

    def _compute_otherwise(self, index: int, step: Step, state: State) -> None:
        sets, result = self._sets, NUMBER
        written = (*step.clobbers, step.to) if step.to >= 0 else step.clobbers
        if step.use == _COMPARE:
            self._compare(index, step, state)
        elif step.use == _SPECIAL:
            # One that changes many registers may move values between them.
            for register in (*step.reads, *written) if len(written) > 2 else step.reads:
                sets.lose(state[register], Escape("lost", index))
        elif (relocated := self._with_relocation(index, NUMBER)) is not None:
            result = relocated
        elif written:
            added = [r for r in step.reads if r not in (step.left, step.right)]
            is_product_and_sum = len(added) == len(written) == 1
            for register in step.reads:
                if not (is_product_and_sum and register in added):
                    result = sets.mix(result, state[register])
            result = self._sum(state[added[0]], result) if is_product_and_sum else result
            if step.use == Use.SHIFT_RIGHT and step.number % 8:  # Other shifts pick out bytes.
                self._note_mask(index, result, -1 << step.number)
        for register in written:
            state[register] = result

    def _note_mask(self, index: int, result: Value, kept: int) -> None:
        """To keep only the high bits of an address is to ask which memory it is in."""
        if result[0] != UNKNOWN and kept and not kept % _SMALLEST_MEMORY:
            self._seen.comparisons.add((index, result, constant(kept), False))

    def _compare(self, index: int, step: Step, state: State) -> None:
        if step.left >= 0 and (step.right >= 0 or step.number >= _SMALLEST_MEMORY):
            left = state[step.left]
            right = state[step.right] if step.right >= 0 else constant(step.number)
            if left[0] != UNKNOWN or right[0] != UNKNOWN:
                self._seen.comparisons.add((index, left, right, self._program.is_ordered[index]))

    def _sum(self, left: Value, right: Value) -> Value:
        if left[0] == UNKNOWN and (right[0] != UNKNOWN or left[1] < VARYING):
            left, right = right, left
        if right[0] != UNKNOWN:
            return self._sets.sum(left, right)
        return plus(left, right[1]) if right[1] < VARYING else indexed(left)

    def _difference(self, index: int, left: Value, right: Value) -> Value:
        if right[0] == UNKNOWN:
            return plus(left, -right[1]) if right[1] < VARYING else (left[0], max(left[1], ANY))
        self._seen.comparisons.add((index, left, right, True))
        are_named = (
            UNKNOWN < min(left[0], right[0]) <= max(left[0], right[0]) < len(self._sets.regions)
        )
        if are_named and (left[0] == self._frame) == (right[0] == self._frame):
            return NUMBER
        return self._sets.difference(left, right)

    def _shifted(self, value: Value, bits: int) -> Value:
        if value[0] == UNKNOWN and value[1] < VARYING:
            return constant(value[1] << bits)
        return self._sets.mix(value, NUMBER) if bits else value

    def _merged(self, value: Value, kept: int, added: int) -> Value:
        if value[0] == UNKNOWN and value[1] < VARYING:
            return constant(value[1] & kept | added)
        if 0 <= kept <= _LARGEST_ALIGNMENT_TEST:
            return NUMBER
        is_aligning = not added and (kept | 0xFFF) & 0xFFFFFFFF == 0xFFFFFFFF
        lowest = indexed(plus(value, constant(kept)[1] + 1))
        return lowest if is_aligning else self._sets.mix(value, NUMBER)


def is_kernel_call(step: Step) -> bool:
    """A debugger, which a breakpoint calls, reaches all memory."""
    return step.op == _TRAP and bool(step.conditional) and not step.traits & Trait.BREAKPOINT
