"""Finds the code that judges an address by the bounds of the movable code."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgo_tool.isa.effects import Op
from pgo_tool.isa.operands import Condition, Use
from pgo_tool.isa.relocations import WORD, Form
from pgo_tool.model import Ints, Span
from pgo_tool.model.audit import BoundsCheck
from pgo_tool.program.dataflow_values import (
    LEAST_ADDRESS,
    VARIES,
    Kind,
    kind_of,
    number_of,
    origin_of,
)
from pgo_tool.project.audit.evidence import Evidence

_NAMES_CODE = re.compile(r"text|code|flash|rom(?:_|$)", re.IGNORECASE)
_STEPS_TO_A_CALL = 16


class _Bound(NamedTuple):
    name: str
    is_upper: bool
    is_tight: bool
    """It is there to bound the code, and does not merely lie to one side of it."""


def bounds_checks(evidence: Evidence) -> list[BoundsCheck]:
    """One finding for each function or table, and set of bounds."""
    bounds = _bounds(evidence)
    found = (*_in_code(evidence, bounds), *_in_tables(evidence, bounds)) if bounds else ()
    return list({(f.user, f.symbols): f for f in (*found, *_before_calls(evidence))}.values())


def _bounds(evidence: Evidence) -> dict[str, tuple[int, _Bound]]:
    """The script symbols on either side of the movable code, each with its value."""
    code, elf, home = evidence.movable, evidence.elf, evidence.code_memory
    section = next((s.span for s in elf.loaded if s.span.holds(code.start)), code)
    found = {}
    for name in sorted(evidence.project.link_map.assigned):
        value = elf.addresses.get(name)
        if value is not None and home.start <= value <= home.end and code.size:
            is_tight = section.start <= value <= section.end or bool(_NAMES_CODE.search(name))
            if not code.start < value < code.end:
                found[name] = value, _Bound(name, value >= code.end, is_tight)
    return found


def _names(bounds: list[_Bound]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(bound.name for bound in sorted(bounds, key=lambda b: b.is_upper)))


def _is_pair(bounds: list[_Bound]) -> bool:
    return len({bound.is_upper for bound in bounds}) == 2


def _in_code(evidence: Evidence, bounds: dict[str, tuple[int, _Bound]]) -> Iterator[BoundsCheck]:
    flow, data = evidence.flow, evidence.data
    by_number = {value: bound for value, bound in bounds.values() if bound.is_tight}
    by_number = {value: bound for value, bound in by_number.items() if value >= LEAST_ADDRESS}
    is_script = np.r_[evidence.is_script, False]

    def near(values: Ints) -> Ints:
        """The rows whose value may be a bound. Compilers turn < into <=, and - into +."""
        is_fixed = (kind_of(values) >= Kind.ADDRESS) & (values & VARIES == 0)
        rows = np.flatnonzero(is_fixed)
        numbers = [n & WORD for value in by_number for n in (value, value - 1, -value)]
        is_bound = is_script[data.relocation_of(values[rows])]
        return np.extract(is_bound | np.isin(number_of(values[rows]), numbers), rows)

    def bound_of(value: int) -> _Bound | None:
        number, relocation = number_of(value), data.relocation[origin_of(value)]
        if relocation < 0:
            keys = (number, number + 1, -number & WORD)
            return next((by_number[key] for key in keys if key in by_number), None)
        address, bound = bounds.get(evidence.symbol_name(relocation), (0, None))
        return bound if abs(number - address) <= 4 else None

    judged: dict[int, list[tuple[int, _Bound, bool]]] = defaultdict(list)
    stored: dict[int, list[tuple[int, _Bound, bool]]] = defaultdict(list)
    for values, others in ((data.left, data.right), (data.right, data.left)):
        for row in near(values).tolist():
            value, other, run = int(values[row]), int(others[row]), data.run_of(row).start
            if not (bound := bound_of(value)):
                continue
            is_number = data.relocation[origin_of(value)] < 0
            is_test = data.use[row] == Use.COMPARE
            if data.use[row] == Use.STORE:
                stored[run].append((row, bound, False))
            elif is_test or data.op[row] == Op.SUBTRACT or (data.op[row] == Op.ADD and is_number):
                relocation = data.relocation_of(others[row : row + 1])[0]
                is_foreign = kind_of(other) < Kind.SMALL or (
                    relocation >= 0 and not is_script[relocation]
                )
                # A round number alone may be anything, and a callee may just be printing.
                is_telling = not is_number or (number_of(value) + 1) & 0xFFFF > 1
                if is_test:
                    is_telling &= flow.condition(data.index[row]) == Condition.ORDERED
                else:
                    is_telling &= data.caller[row] < 0
                if is_foreign or not is_number:
                    judged[run].append((row, bound, is_foreign and is_telling))
    for is_stored, groups in ((False, judged), (True, stored)):
        for uses in groups.values():
            used = [bound for _, bound, _ in uses]
            row = min(row for row, _, _ in uses)
            # Two bounds on the same side enclose something other than the code.
            is_alone = len({bounds[bound.name][0] for bound in used}) == 1
            is_check = is_alone and any(bound.is_tight and tells for _, bound, tells in uses)
            is_pair = _is_pair([b for b in used if b.is_tight] if is_stored else used)
            if is_check or is_pair:
                index = data.index[row]
                yield BoundsCheck(int(flow.address[index]), flow.name(index), _names(used))


def _before_calls(evidence: Evidence) -> Iterator[BoundsCheck]:
    """Checks against the plain numbers that bound flash. Drivers of flash have those too, so only
    one that guards a call through a pointer counts."""
    flow, data, (start, end) = evidence.flow, evidence.data, evidence.code_memory
    bounds = [start, start - 1, -start & WORD] if start >= LEAST_ADDRESS else [end, end - 1]
    op, left, right = flow["op"], data.left[: flow.count], data.right[: flow.count]
    is_check = np.zeros(flow.count, np.bool_)
    for values in (left, right):
        is_bound = (kind_of(values) >= Kind.SMALL) & np.isin(number_of(values), bounds)
        is_bound &= data.relocation_of(values) < 0
        is_check |= is_bound & (values & VARIES == 0)
    is_test = flow["use"] == Use.COMPARE
    is_check &= is_test | np.isin(op, (Op.ADD, Op.SUBTRACT)) & (start >= LEAST_ADDRESS)
    is_call = (op == Op.CALL) & (flow.target < 0) | flow.is_indirect & (op == Op.JUMP)
    for index in np.flatnonzero(is_check).tolist():
        reached = {index}
        for _ in range(_STEPS_TO_A_CALL):
            reached |= {to for at in reached if op[at] != Op.CALL for to in flow.successors[at]}
        if is_call[list(reached)].any() and is_test[list(reached)].any():
            yield BoundsCheck(int(flow.address[index]), flow.name(index), ())


def _in_tables(evidence: Evidence, bounds: dict[str, tuple[int, _Bound]]) -> Iterator[BoundsCheck]:
    table = evidence.relocations
    is_in_data = evidence.flow.image.units_at(table.site) < 0
    is_held = evidence.is_script & (table.form == Form.WORD) & is_in_data
    held: dict[Span, list[_Bound]] = defaultdict(list)
    for row in np.flatnonzero(is_held).tolist():
        if found := bounds.get(evidence.symbol_name(row)):
            held[evidence.table_at(int(table.site[row]))].append(found[1])
    for span, used in held.items():
        if _is_pair(used) and any(bound.is_tight for bound in used if not bound.is_upper):
            yield BoundsCheck(span.start, evidence.holder_name(span.start), _names(used))
