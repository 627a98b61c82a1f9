"""Finds the code that works at any address, but only in one piece, and so must not be split."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgo_tool.elf.exceptions import Unwinder
from pgo_tool.elf.file import STT_FUNC
from pgo_tool.isa.effects import PC_WORD, ZERO, Op
from pgo_tool.isa.operands import Condition, Use
from pgo_tool.isa.relocations import Form
from pgo_tool.isa.thumb.decode import LR
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.program.dataflow_values import VARIES, Kind, kind_of, number_of
from pgo_tool.program.flow import Flow, positions
from pgo_tool.project.audit.evidence import Evidence
from pgo_tool.project.audit.label_tables import units_with_open_labels
from pgo_tool.project.audit.measured import possible_units, units_of
from pgo_tool.project.early import EarlyWalks
from pgo_tool.project.program import Project

_THROWS = ("_Unwind_RaiseException", "__cxa_throw")
_RESUMES = ("setjmp", "_Unwind_", "__gnu_Unwind")
"""These take their return address only to go on from there, which works in a copy."""
_FAULTS = range(2, 8)
_STEPS_TO_A_USE = 12


class CopyDoubts(NamedTuple):
    units: dict[int, Reason]
    calls: dict[int, str]
    """The address of each call whose callee looks at where it returns to, and that callee."""


def copy_doubts(project: Project) -> CopyDoubts:
    """What [layout] release names is left out."""
    evidence, units = Evidence(project, ()), project.image.units
    found = [
        *((unit, Reason(Cause.COMPUTES_WITH_LABEL)) for unit in units_with_open_labels(evidence)),
        *_marked_inside(evidence),
        *_caught_faults(evidence),
        *_compared(evidence),
    ]
    return CopyDoubts(
        {
            unit: reason
            for unit, reason in found
            if not any(map(project.releases, filter(None, (units[unit].name, reason.subject))))
        },
        {site: name for site, name in _observed_calls(evidence.flow) if not project.releases(name)},
    )


def _compared(evidence: Evidence) -> Iterator[tuple[int, Reason]]:
    """Functions whose address is held against another, as to ask whether a PC is inside them."""
    flow, data = evidence.flow, evidence.data
    rows = np.flatnonzero((data.op == Op.SUBTRACT) | (data.use == Use.COMPARE))
    starts = flow.address[flow.starts[:-1]] | 1
    for values, others in ((data.left, data.right), (data.right, data.left)):
        is_asked = (units_of(evidence, values[rows]) >= 0) & (kind_of(others[rows]) != Kind.SMALL)
        for row in rows[is_asked].tolist():
            value, index = int(values[row]), int(data.index[row])
            if data.use[row] == Use.COMPARE:
                is_equality = flow.condition(index) != Condition.ORDERED
            else:
                is_equality = _is_tested_for_zero(flow, index)
            if not is_equality or value & VARIES or number_of(value) not in starts:
                reason = Reason(Cause.ADDRESS_COMPARED, flow.name(index))
                yield from ((unit, reason) for unit in possible_units(evidence, value))


def _is_tested_for_zero(flow: Flow, index: int) -> bool:
    """Whether the first use of a difference is one by which compilers ask if it is zero."""
    for at in range(index + 1, min(index + _STEPS_TO_A_USE, flow.count)):
        op, use, left, right = (flow[name][at] for name in ("op", "use", "left", "right"))
        if flow["reads"][at] & flow.writes[index]:
            if use == Use.COMPARE:
                is_zero = right == ZERO and not flow["number"][at]
                return bool(is_zero) and flow.condition(at) != Condition.ORDERED
            is_clz = use == Use.PLAIN and op == Op.OTHER and left == right
            is_negated = op == Op.SUBTRACT and flow["base"][at] == ZERO
            return bool(is_clz or is_negated)
        if flow["condition"][at] or op >= Op.CALL:
            return flow["condition"][at] in (Condition.EQUAL, Condition.UNEQUAL)
    return False


def _observed_calls(flow: Flow) -> Iterator[tuple[int, str]]:
    """Goes back from each use of the link register as a value, to the calls that set it."""
    is_saved = (flow["use"] == Use.STORE) & (flow["left"] == flow.isa.sp) & (flow.writes != 0)
    is_read = (flow["reads"] >> LR & 1 != 0) & ~is_saved & (flow["op"] < Op.CALL)
    is_set = ((flow.writes >> LR & 1 != 0) | (flow["op"] == Op.CALL)).tobytes()
    pending = [(index, index) for index in np.flatnonzero(is_read).tolist()]
    seen = {index for index, _ in pending}
    while pending:
        index, reader = pending.pop()
        for call in flow.callers[index]:
            if not any(word in flow.name(reader) for word in _RESUMES):
                yield int(flow.address[call]), flow.name(reader)
        earlier = [at for at in flow.predecessors[index] if not is_set[at] and at not in seen]
        seen.update(earlier)
        pending += [(at, reader) for at in earlier]


def _marked_inside(evidence: Evidence) -> Iterator[tuple[int, Reason]]:
    """Functions with an instruction or a literal that other code, or a later tool, can find.

    If that is then changed, a copy would keep the old one.
    """
    flow, table, data = evidence.flow, evidence.relocations, evidence.data
    is_literal = (flow["use"] == Use.LOAD) & (flow["left"] == PC_WORD)
    literals = number_of(data.result[: flow.count][is_literal])
    code = np.setdiff1d(flow.address, flow.address[flow.starts[:-1]])
    marked = np.union1d(literals, code)

    unit = flow.image.units_at(table.target)
    is_named = evidence.is_pointer & ~evidence.is_script & (unit >= 0)
    # The words that point at instructions are labels, which splitting knows.
    is_named &= np.where(
        (table.form == Form.PART) & (flow.image.units_at(table.site) != unit),
        positions(marked, table.target & ~1) >= 0,
        np.isin(table.target & ~3, literals),
    )
    for site, index in np.c_[table.site, unit][is_named].tolist():
        yield index, Reason(Cause.MAY_BE_PATCHED, evidence.holder_name(site))

    is_store = (flow["use"] == Use.STORE) & (kind_of(data.result[: flow.count]) > Kind.SMALL)
    stores = np.flatnonzero(is_store & np.isin(number_of(data.result[: flow.count]) & ~3, literals))
    for store, index in np.c_[stores, flow.image.units_at(number_of(data.result[stores]))].tolist():
        yield index, Reason(Cause.MAY_BE_PATCHED, flow.name(store))

    marked = np.setdiff1d(marked, flow.address[flow.target[flow.target >= 0]])
    assigned = evidence.project.link_map.assigned
    symbols = [
        symbol
        for symbol in evidence.elf.symbols
        if not symbol.is_local and symbol.kind != STT_FUNC and symbol.name not in assigned
    ]
    addresses = np.array([symbol.value & ~1 for symbol in symbols], np.int64)
    holders = flow.image.units_at(addresses)
    for at in np.flatnonzero(positions(marked, addresses) >= 0).tolist():
        if symbols[at].section < len(evidence.elf.sections):
            yield int(holders[at]), Reason(Cause.MAY_BE_PATCHED, symbols[at].name)


def _caught_faults(evidence: Evidence) -> Iterator[tuple[int, Reason]]:
    """Functions that can catch what an instruction other than a call throws."""
    flow, unwinder = evidence.flow, Unwinder(evidence.elf)
    starts = flow.address[flow.starts[:-1]].tolist()
    catching = [(start, table) for start in starts if (table := unwinder.at(start)).personality]
    faults_throw = bool(catching) and _faults_throw(evidence.project)
    calls = flow.address[(flow["op"] == Op.CALL) | (flow["op"] == Op.TRAP)]
    for start, unwinding in catching:
        guarded = (site.span for site in unwinding.call_sites if site.landing_pad)
        if faults_throw or any(s.size and not s.holds_each(calls).any() for s in guarded):
            yield int(flow.image.units_at(np.array([start]))[0]), Reason(Cause.CATCHES_FAULTS)


def _faults_throw(project: Project) -> bool:
    """Whether a fault handler throws, or names a function that does, as one to return to."""
    walks = EarlyWalks(project)
    handlers = [word for number, word in walks.handlers().items() if number in _FAULTS]
    reached = walks.walker.walk(handlers, follows_pointers=False)
    named = [code for unit in reached.units for code in project.pointers.targets(unit, 0)[0]]
    reached = walks.walker.walk([*handlers, *named], follows_pointers=False)
    functions = (f for unit in reached.units for f in project.image.units[unit].functions)
    return any(function.name in _THROWS for function in functions)
