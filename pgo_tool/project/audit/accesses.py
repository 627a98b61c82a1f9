"""Finds the loads and stores at constant addresses in the memory that is watched."""

from collections.abc import Iterator

import numpy as np

from pgo_tool.isa.effects import PC_WORD, ZERO, Op, Trait
from pgo_tool.isa.operands import Use
from pgo_tool.isa.relocations import WORD, Form
from pgo_tool.model import Flags, Ints, Span
from pgo_tool.model.audit import ConstantAccess, Restriction
from pgo_tool.program.dataflow_values import (
    IRREGULAR,
    LEAST_ADDRESS,
    MAYBE,
    RESCALED,
    VARIES,
    Kind,
    kind_of,
    number_of,
    origin_of,
)
from pgo_tool.project.audit.evidence import Evidence

_NULL_PAGE = 4096
_STEPS_TO_A_TRAP = 12
_STEPS_TO_A_LOAD = 16
_LARGEST_TABLE = 252


def constant_accesses(evidence: Evidence) -> list[ConstantAccess]:
    """Those of instructions, of memset and its kin, and of tables."""
    found = (*_direct(evidence), *_by_routines(evidence), *_stored(evidence), *_in_tables(evidence))
    return [
        access
        for access in dict.fromkeys(found)
        if any(
            access.start < span.end and span.start < (access.end or access.start + 1)
            for span in evidence.watched
        )
    ]


def restrictions(evidence: Evidence) -> Iterator[Restriction]:
    """The instructions that take rights away, unless what they write is known to be harmless."""
    flow, bits = evidence.flow, evidence.project.isa.restricting_bits
    for index in np.flatnonzero(flow["traits"] & Trait.RESTRICTS).tolist():
        register = int(flow["left"][index])
        value = _constant(int(evidence.data.left[index])) if register >= 0 else None
        if value is None:  # Code that changes other bits leaves these as it has read them.
            ones, zeros = _known_bits(evidence, index, register)
            value = ones if ones or zeros else bits
        if value & bits:
            yield Restriction(int(flow.address[index]), flow.name(index))


def _constant(value: int) -> int | None:
    return (
        number_of(value) if kind_of(value) >= Kind.SMALL and not value & (VARIES | MAYBE) else None
    )


def _may_be_watched(evidence: Evidence, values: Ints) -> Flags:
    """Whether each value is a number or a symbol, and may lead into a watched span."""
    data, numbers = evidence.data, number_of(values)
    is_constant = kind_of(values) >= Kind.SMALL
    is_near = np.zeros(len(values), np.bool_)
    for start, end in evidence.watched:  # A loop may run on into a span from just outside it.
        is_near |= (numbers >= start - _NULL_PAGE) & (numbers <= end)
    is_plain = np.r_[evidence.is_symbol, True][data.relocation_of(values)]
    is_listed = data.strides[origin_of(values) * is_constant] != 0
    found: Flags = is_constant & (is_near & is_plain | is_listed & (values & MAYBE != 0))
    return found


def _starts(evidence: Evidence, value: int) -> Iterator[tuple[int, str]]:
    """Each address that a value may start at, with its symbol."""
    data, table = evidence.data, evidence.relocations

    def address(origin: int) -> int | None:
        if data.flow.count <= origin < len(data.sites):
            return int(data.words[origin - data.flow.count])
        return int(table.target[data.relocation[origin]]) if data.relocation[origin] >= 0 else None

    own, *others = evidence.alternatives(value) if value & MAYBE else [origin_of(value)]
    first = address(own)
    starts = {own: number_of(value)}
    for origin in others:
        other = address(origin)
        # Without the size of an entry, a small number in a table is more likely a length.
        is_sure = data.strides[own] != IRREGULAR or data.relocation[origin] >= 0
        if first is not None and other is not None and (is_sure or other >= LEAST_ADDRESS):
            starts[origin] = other + number_of(value) - first & WORD
    for origin, start in starts.items():
        relocation = data.relocation[origin]
        if relocation >= 0:
            yield from [(start, evidence.symbol_name(relocation))] * int(
                evidence.is_symbol[relocation]
            )
        elif address(origin) != 0 or value & VARIES or not value & MAYBE:  # No null pointer.
            yield start, ""


def _at(evidence: Evidence, row: int, value: int) -> tuple[int, int, str]:
    """The site, the unit and the function that a constant is used or passed on by."""
    flow, data = evidence.flow, evidence.data
    index = data.index[data.outermost(row, origin_of(value))]
    return int(flow.address[index]), int(flow.unit[index]), flow.name(index)


def _direct(evidence: Evidence) -> Iterator[ConstantAccess]:
    flow, data = evidence.flow, evidence.data
    rows = np.flatnonzero((data.use == Use.LOAD) | (data.use == Use.STORE))
    rows = rows[flow["left"][data.index[rows]] != PC_WORD]
    for row in rows[_may_be_watched(evidence, data.result[rows])].tolist():
        address, index = int(data.result[row]), int(data.index[row])
        is_store, size = bool(data.use[row] == Use.STORE), int(flow["size"][index])
        if kind_of(address) == Kind.SMALL and not address & VARIES:
            # Compilers leave paths that can never run, on which a pointer is null.
            is_null = number_of(address) == flow["number"][index]
            if (is_null and not is_store) or _leads_to_trap(evidence, index):
                continue
        site = _at(evidence, row, address)
        # Through an index from null, or a tagged number that is passed on, code only seems to read.
        is_indirect = address & (VARIES | MAYBE) or site[0] != flow.address[index]
        if not is_store and is_indirect and number_of(address) < LEAST_ADDRESS:
            continue
        values = [_constant(int(v[row])) if is_store else None for v in (data.left, data.right)]
        mask = (1 << 8 * min(size, 4)) - 1
        value = None if values[0] is None else values[0] & mask
        for start, symbol in _starts(evidence, address):
            if address & VARIES:
                first, end = _extent(evidence, row, start, size)
                if end is None or first < end:
                    yield ConstantAccess(
                        *site, first, end, is_store, value is not None, value, symbol
                    )
                continue
            # Two words may be two registers of a peripheral.
            parts = (
                [(start, 4, value), (start + 4, 4, values[1])]
                if size == 8
                else [(start, size, value)]
            )
            for at, width, word in parts:
                bits = (word, ~word & mask) if word is not None else (0, 0)
                if word is None and is_store and size <= 4:
                    bits = _known_bits(evidence, row, int(flow["moved"][index]).bit_length() - 1)
                yield ConstantAccess(*site, at, at + width, is_store, False, word, symbol, *bits)


def _leads_to_trap(evidence: Evidence, index: int) -> bool:
    """GCC keeps the use of a null pointer on a path of its own, and puts a trap after it."""
    flow = evidence.flow
    for _ in range(_STEPS_TO_A_TRAP):
        following = flow.successors[index]
        if flow["op"][index] == Op.TRAP:
            return not flow["conditional"][index] or flow.isa.traps_by_breakpoint
        if len(following) != 1 or flow["op"][index] == Op.CALL:
            break
        index = following[0]
    return False


def _extent(evidence: Evidence, row: int, start: int, size: int) -> tuple[int, int | None]:
    """What a loop covers, by the constant that it compares its pointer with."""
    data = evidence.data
    address, run = int(data.result[row]), data.run_of(row)
    step = int(data.steps[origin_of(address)])
    if address & RESCALED or step in (0, IRREGULAR):
        return start, None
    limits = []
    for pointers, bounds in ((data.left[run], data.right[run]), (data.right[run], data.left[run])):
        is_test = (data.use[run] == Use.COMPARE) & (origin_of(pointers) == origin_of(address))
        is_test &= (pointers & (VARIES | RESCALED) == VARIES) & (kind_of(pointers) >= Kind.SMALL)
        limits += np.c_[pointers, bounds][is_test].tolist()
    bound = _constant(limits[0][1]) if len({bound for _, bound in limits}) == 1 else None
    if bound is None or address & MAYBE:
        home = next((span for span in evidence.watched if span.holds(start)), Span(start, start))
        return (start, None) if step > 0 else (home.start, start + size)
    lasts = [start + bound - number_of(pointer) for pointer, _ in limits]
    # A symbol marks the first byte that is left alone. A number may be the last that is not.
    is_symbol = data.relocation[origin_of(limits[0][1])] >= 0
    if is_symbol and all(abs(last - bound) <= step for last in lasts):
        return start, bound
    return max(min(start, *lasts), 0), max(start, *lasts) + size


def _known_bits(evidence: Evidence, row: int, register: int) -> tuple[int, int]:
    """The bits that the instructions just before a row set and clear in a register."""
    flow, data = evidence.flow, evidence.data
    index, ones, zeros = int(data.index[row]), 0, 0
    for back in range(1, _STEPS_TO_A_LOAD if register >= 0 else 0):
        at, kept, added = index - back, WORD, 0
        if at < 0 or data.block[at] != data.block[index]:
            break
        if not data.changes[at] >> register & 1:
            continue
        use, left, right = flow["use"][at], int(data.left[row - back]), int(data.right[row - back])
        register, number = int(flow["left"][at]), _constant(right)
        if number is None and use != Use.CLEAR:
            register, number = int(flow["right"][at]), _constant(left)
        if flow["op"][at] == Op.MERGE:
            register, kept, added = (int(flow[name][at]) for name in ("base", "other", "addend"))
        elif flow["op"][at] in (Op.ADD, Op.SHIFT) and _is_move(evidence, at):
            register = int(flow["base"][at])
        elif use in (Use.OR, Use.AND, Use.CLEAR) and number is not None:
            added = number if use == Use.OR else 0
            kept = WORD if use == Use.OR else number if use == Use.AND else ~number
        else:
            break
        if flow["conditional"][at] or register < 0:
            break
        ones |= added & ~zeros
        zeros |= ~kept & ~ones & WORD
    return ones, zeros


def _is_move(evidence: Evidence, index: int) -> bool:
    flow = evidence.flow
    return not (flow["addend"][index] or flow["size"][index]) and flow["other"][index] == ZERO


def _by_routines(evidence: Evidence) -> Iterator[ConstantAccess]:
    data = evidence.data
    rows = np.flatnonzero(np.isin(data.callee, list(evidence.block_routines)))
    for position in (0, 1):
        for row in rows[_may_be_watched(evidence, data.arguments[rows, position])].tolist():
            routine, arguments = (
                evidence.block_routines[data.callee[row]],
                data.arguments[row].tolist(),
            )
            address, size = arguments[position], _constant(arguments[routine.size])
            if position not in (0, routine.source) or size == 0:
                continue
            fills = routine.source is None
            byte = _constant(arguments[routine.fill]) if routine.fill else 0 if fills else None
            value = None if byte is None else (byte & 0xFF) * 0x01010101
            for start, symbol in _starts(evidence, address):
                # NULL is address 0 only where a fill names its size, or a copy a large one.
                is_large = size is not None and size >= 256 and not position
                if start or symbol or is_large:
                    end = None if size is None or address & VARIES else start + size
                    site = _at(evidence, row, address)
                    yield ConstantAccess(*site, start, end, not position, fills, value, symbol)


def _stored(evidence: Evidence) -> Iterator[ConstantAccess]:
    """A symbol that is handed to other code through memory may be stored through there."""
    data, table = evidence.data, evidence.relocations
    rows = np.flatnonzero((data.use == Use.STORE) & (kind_of(data.result) != Kind.STACK))
    for values in (data.left[rows], data.right[rows]):
        relocations = data.relocation_of(values)
        for row, value, at in np.c_[rows, values, relocations][relocations >= 0].tolist():
            if evidence.is_script[at] and _is_in_fast_memory(evidence, at):
                site, name = _at(evidence, row, value), evidence.symbol_name(at)
                yield ConstantAccess(*site, int(table.target[at]), None, True, symbol=name)


def _is_in_fast_memory(evidence: Evidence, relocation: int) -> bool:
    """A small symbol in no section may be a size, unless it reaches an address operand."""
    table = evidence.relocations
    address = int(table.target[relocation])
    is_size = address < LEAST_ADDRESS and table.symbol_section[relocation] >= len(
        table.elf.sections
    )
    return not is_size and any(span.holds(address) for span in evidence.fast)


def _in_tables(evidence: Evidence) -> Iterator[ConstantAccess]:
    flow, data, table = evidence.flow, evidence.data, evidence.relocations
    is_held = evidence.is_script & (table.form == Form.WORD) & (flow.image.units_at(table.site) < 0)
    for row in np.flatnonzero(is_held).tolist():
        if _is_in_fast_memory(evidence, row):
            site, start = int(table.site[row]), int(table.target[row])
            user, symbol = evidence.holder_name(site), evidence.symbol_name(row)
            yield ConstantAccess(site, None, user, start, None, True, symbol=symbol)
    # A number counts if an end or a size follows it, in a table that is too small for chance.
    starts, following = data.words[:-1], data.words[1:]
    is_plain = (data.relocation[flow.count : -2] < 0) & (starts >= LEAST_ADDRESS)
    for span in evidence.fast:
        for word in np.flatnonzero(is_plain & span.holds_each(starts)).tolist():
            site, start, end = (
                int(data.sites[flow.count + word]),
                int(starts[word]),
                int(following[word]),
            )
            end += start if end < LEAST_ADDRESS else 0
            holder = evidence.table_at(site)
            is_range = start < end <= span.end and start % 4 == 0 and site + 8 <= holder.end
            # The script's own tables of its sections have no relocations, yet are kept up to date.
            is_scripts = evidence.project.pointers.holder_at(site) is None and any(
                s.allocated and s.address == start for s in evidence.elf.sections
            )
            is_range = is_range and holder.size <= _LARGEST_TABLE and not is_scripts
            if is_range and not 0 < evidence.indexed_bytes(holder) < 4:  # As flags are read.
                yield ConstantAccess(site, None, evidence.holder_name(site), start, end, True)
