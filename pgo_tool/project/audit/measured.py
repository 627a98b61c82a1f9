"""Finds the code whose bytes are read, or whose address is computed with."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from pgo_tool.isa.effects import Op
from pgo_tool.isa.operands import Condition, Use
from pgo_tool.isa.relocations import Form
from pgo_tool.model import Flags, Ints
from pgo_tool.model.audit import MeasuredCode
from pgo_tool.program.dataflow_values import MAYBE, VARIES, Kind, kind_of, number_of, origin_of
from pgo_tool.program.flow import NOWHERE
from pgo_tool.program.relocations import SymbolKind
from pgo_tool.project.audit.evidence import Evidence
from pgo_tool.toolchain.expression import Expression

_END_MARKER = re.compile(r"(?:^|_)(?:end|stop|last|limit)(?:_|$)|End(?:[A-Z_]|$)|END|[Mm]arker")
_NEAR = 64


def measured_code(evidence: Evidence) -> list[MeasuredCode]:
    """One finding for each user and run of units."""
    found = (*_read(evidence), *_computed(evidence), *_linked(evidence), *_in_script(evidence))
    return list({(f.units, f.user): f for f in reversed(found)}.values())[::-1]


def _between(units: Iterable[int]) -> tuple[int, ...]:
    ordered = sorted(units)
    return tuple(range(ordered[0], ordered[-1] + 1))


def units_of(evidence: Evidence, values: Ints) -> Ints:
    """The unit of the function that each value derives from, or NOWHERE."""
    found: Ints = np.r_[evidence.unit_named, NOWHERE][evidence.data.relocation_of(values)]
    return found


def possible_units(evidence: Evidence, value: int) -> list[int]:
    origins = evidence.alternatives(value) if value & MAYBE else [origin_of(value)]
    rows = evidence.data.relocation[origins]
    return [unit for unit in evidence.unit_named[rows[rows >= 0]].tolist() if unit >= 0]


def _finding(evidence: Evidence, units: Iterable[int], row: int, value: int) -> MeasuredCode:
    flow, data = evidence.flow, evidence.data
    index = data.index[data.outermost(row, origin_of(value))]
    return MeasuredCode(tuple(sorted(set(units))), int(flow.address[index]), flow.name(index))


def _read(evidence: Evidence) -> Iterator[MeasuredCode]:
    """Loads, stores and copies at a function's address."""
    data, units = evidence.data, evidence.image.units
    rows = np.flatnonzero((data.use == Use.LOAD) | (data.use == Use.STORE))
    rows = rows[units_of(evidence, data.result[rows]) >= 0]
    reads = [(row, int(data.result[row]), 0) for row in rows.tolist()]
    for row in np.flatnonzero(np.isin(data.callee, list(evidence.block_routines))).tolist():
        routine, arguments = evidence.block_routines[data.callee[row]], data.arguments[row].tolist()
        size = arguments[routine.size]
        size = number_of(size) * (kind_of(size) == Kind.SMALL and not size & (VARIES | MAYBE))
        reads += [(row, arguments[at], size) for at in {0, routine.source or 0}]
    named = units_of(evidence, np.array([value for _, value, _ in reads], np.int64)).tolist()
    for (row, value, size), unit in zip(reads, named, strict=True):
        start = number_of(value)
        if unit >= 0 and units[unit].address - _NEAR <= start <= units[unit].end + _NEAR:
            last = evidence.image.unit_at((start & ~1) + size - 1) if size else None
            covered = _between((unit, unit if last is None else last))
            yield _finding(evidence, (*covered, *possible_units(evidence, value)), row, value)


def _computed(evidence: Evidence) -> Iterator[MeasuredCode]:
    """Differences, and comparisons that ask more than whether two pointers are the same."""
    flow, data = evidence.flow, evidence.data
    rows = np.flatnonzero((data.op == Op.SUBTRACT) | (data.use == Use.COMPARE))
    lefts, rights = units_of(evidence, data.left[rows]), units_of(evidence, data.right[rows])
    is_code = (lefts >= 0) | (rights >= 0)
    ordered: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for row, left, right in np.c_[rows, lefts, rights][is_code].tolist():
        pair = [int(data.left[row]), int(data.right[row])]
        code, other = pair if left >= 0 else pair[::-1]
        is_ordered = (
            data.use[row] == Use.COMPARE and flow.condition(data.index[row]) == Condition.ORDERED
        )
        if min(left, right) >= 0:
            # Compilers also subtract to see whether a pointer is one particular function.
            is_difference = data.op[row] == Op.SUBTRACT and not _tests_for_zero(evidence, row)
            if is_ordered or is_difference or (code | other) & VARIES:
                units = (*possible_units(evidence, code), *possible_units(evidence, other))
                if not code & other & MAYBE or is_difference:
                    yield _finding(evidence, _between(units), row, code)
        elif is_ordered and kind_of(other) < Kind.SMALL and not code & MAYBE:
            ordered[data.run_of(row).start].append((row, code))
    for checks in ordered.values():
        bounds = units_of(evidence, np.array([code for _, code in checks])).tolist()
        yield _finding(evidence, _between(bounds), *checks[0])


def _tests_for_zero(evidence: Evidence, row: int) -> bool:
    """Whether one operand of a subtraction is the function's own constant, and one is not."""
    flow, data = evidence.flow, evidence.data
    values = np.array([data.left[row], data.right[row]])
    homes = flow.image.units_at(data.sites[origin_of(values)])
    is_own = (homes == flow.unit[data.index[row]]) & (values & MAYBE == 0)
    return bool(is_own[0] != is_own[1])


def _linked(evidence: Evidence) -> Iterator[MeasuredCode]:
    """What the linker computes: addends, differences, and pairs of a start and an end."""
    table, named, flow = evidence.relocations, evidence.unit_named, evidence.flow
    rows = np.flatnonzero(named >= 0)
    site, unit, form = table.site[rows], named[rows], table.form[rows]
    has_addend = (table.symbol_kind[rows] == SymbolKind.FUNCTION) & (form != Form.RELATIVE)
    has_addend &= (table.target[rows] ^ table.symbol_value[rows]) & ~1 != 0
    has_addend &= flow.image.units_at(site) != unit
    reached = flow.image.units_at(table.target[rows] & ~1)
    found = [
        (at, (first, last if last >= 0 else first))
        for at, first, last in np.c_[site, unit, reached][has_addend].tolist()
    ]
    pairs = np.c_[site[:-1], unit[:-1], unit[1:]]
    apart = np.diff(site) - 4 * (form[1:] == Form.WORD)
    is_pair = (apart == 0) & (form[1:] == form[:-1]) & (unit[1:] != unit[:-1])
    found += [(at, both) for at, *both in pairs[is_pair & (form[1:] == Form.DIFFERENCE)].tolist()]
    is_pair &= (form[1:] == Form.WORD) & (flow.image.units_at(site[1:]) < 0)
    is_empty = _empty_units(evidence)
    uses = np.bincount(unit, minlength=len(is_empty))
    for at, start, end in pairs[is_pair & is_empty[unit[1:]] & ~is_empty[unit[:-1]]].tolist():
        first, marker = evidence.image.units[start], evidence.image.units[end]
        is_small = evidence.table_at(at).size <= _NEAR
        is_next = end == start + 1 and uses[end] == 1 and is_small
        is_vector = evidence.table_at(at).start == evidence.project.boot.vectors
        word = _END_MARKER.search(marker.name)
        is_marker = is_next or (word and (is_small or word.end() == len(marker.name)))
        if is_marker and first.key[1:3] == marker.key[1:3] and not is_vector:
            found.append((at, (start, end)))
    for at, units in found:
        yield MeasuredCode(_between(units), at, evidence.holder_name(at))


def _empty_units(evidence: Evidence) -> Flags:
    """Whether each unit only returns, and nothing calls it."""
    flow, isa, count = evidence.flow, evidence.project.isa, len(evidence.image.units)
    is_jump = (flow["op"] >= Op.CALL) & (flow["op"] < Op.RETURN)
    is_busy = is_jump | (flow.writes & sum(1 << register for register in isa.arguments) != 0)
    is_busy |= (flow["use"] != Use.PLAIN) & (flow["left"] != isa.sp)
    busy = np.r_[flow.unit[is_busy], flow.unit[flow.target[flow.target >= 0]]]
    return ~np.isin(np.arange(count), busy)


def _in_script(evidence: Evidence) -> Iterator[MeasuredCode]:
    """The assignments of the linker script that compute with two functions."""
    isa, addresses = evidence.project.isa, evidence.elf.addresses
    assigned = evidence.project.link_map.assigned

    def functions(expression: Expression) -> Iterator[int]:
        if expression.kind == "symbol" and expression.name not in assigned:
            address = addresses.get(expression.name)
            unit = None if address is None else evidence.image.unit_at(isa.code_address(address))
            yield from [] if unit is None else [unit]
        for operand in expression.operands:
            yield from functions(operand)

    def differences(expression: Expression) -> Iterator[set[int]]:
        if expression.kind == "-" and len(units := set(functions(expression))) > 1:
            yield units
        for operand in expression.operands:
            yield from differences(operand)

    for name, value, _ in evidence.project.code_section.script.assignments:
        for units in differences(value):
            yield MeasuredCode(_between(units), evidence.image.units[min(units)].address, name)
