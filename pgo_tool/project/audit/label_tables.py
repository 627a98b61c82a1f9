"""Finds the tables of labels whose entries may be used for more than a jump.

Splitting points such entries at copies, so their distances and their high bits change.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pgo_tool.isa.effects import PC_WORD, Op
from pgo_tool.isa.operands import Use
from pgo_tool.isa.relocations import Form
from pgo_tool.model import Ints
from pgo_tool.program.dataflow_values import Kind, kind_of, number_of
from pgo_tool.program.flow import positions
from pgo_tool.project.audit.evidence import Evidence


def units_with_open_labels(evidence: Evidence) -> Iterator[int]:
    """The units that have a table of labels, and are not seen to only jump through it."""
    table, flow = evidence.relocations, evidence.flow
    label = positions(flow.address, table.target & ~1)
    is_label = (table.form == Form.WORD) & evidence.is_pointer & (label >= 0)
    is_label &= ~np.isin(label, flow.starts)
    words = defaultdict(list)
    for site, unit in np.c_[table.site, flow.unit[label]][is_label].tolist():
        words[unit].append(site)
    uses = _Uses(evidence)
    return (unit for unit, sites in words.items() if not uses.only_jump(sites))


class _Uses:
    """Follows a table's address, and each label that is loaded from it, from use to use."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, flow = evidence, evidence.flow
        self._flow, self._result = flow, evidence.data.result[: flow.count]
        is_load = flow["use"] == Use.LOAD
        self._reloads = np.flatnonzero(is_load & (kind_of(self._result) == Kind.STACK))
        self._known = np.flatnonzero((kind_of(self._result) >= Kind.SMALL) & (flow.writes != 0))
        self._numbers = number_of(self._result[self._known])

    def only_jump(self, words: list[int]) -> bool:
        """`words` are the addresses of the entries."""
        evidence, flow, table = self._evidence, self._flow, self._evidence.relocations
        objects = filter(None, map(evidence.object_at, words))
        inside = [*words, *{symbol.value for symbol in objects}]
        held_at = table.site[(table.form == Form.WORD) & np.isin(table.target, inside)]
        if (flow.image.units_at(held_at) < 0).any():
            return False
        is_load, is_literal = flow["use"] == Use.LOAD, flow["left"] == PC_WORD
        literals, pointers, entries = (
            self._known[np.isin(self._numbers, wanted)] for wanted in (held_at, inside, words)
        )
        loads = set(entries[is_load[entries]].tolist())
        sources = np.r_[literals[is_literal[literals]], pointers[~is_load[pointers]]]
        for index, register in self._readers(sources, through=(Op.ADD, Op.MERGE)):
            if not is_load[index] or register not in (flow["left"][index], flow["right"][index]):
                return False
            address = int(self._result[index])
            if kind_of(address) < Kind.SMALL or number_of(address) in words:
                loads.add(index)
        if not loads or any(flow["size"][index] != 4 for index in loads):
            return False
        labels = np.array([index for index in loads if flow["op"][index] != Op.LOAD_JUMP], np.int64)
        return all(flow.is_indirect[index] for index, _ in self._readers(labels, through=()))

    def _readers(self, sources: Ints, through: tuple[Op, ...]) -> Iterator[tuple[int, int]]:
        """Each instruction that reads what the sources leave in a register, and that register.

        It passes through moves, stack slots and the operations `through`, up to a computed jump.
        """
        flow, arguments = self._flow, self._flow.isa.arguments
        pending = [step for source in sources.tolist() for step in self._after(source)]
        seen = set(pending)
        while pending:
            index, register = pending.pop()
            op, target, steps = flow["op"][index], int(flow.target[index]), []
            is_passed = op == Op.CALL and register in arguments
            if is_passed and target >= 0:
                steps.append((target, register))
            elif is_passed or (op == Op.RETURN and register == arguments[0]):
                yield index, register
            if flow["reads"][index] >> register & 1:
                if op in through or self._keeps_label(index):
                    steps += self._after(index)
                elif (reloads := self._reloaded(index, register)) is not None:
                    steps += [step for reload in reloads for step in self._after(reload)]
                else:
                    yield index, register
            changed = flow.writes[index] | flow.isa.scratch * (op == Op.CALL)
            is_kept = not changed >> register & 1 or flow["conditional"][index]
            if is_kept and not flow.is_indirect[index]:
                steps += [(following, register) for following in flow.successors[index]]
            pending += set(steps) - seen
            seen.update(steps)

    def _after(self, index: int) -> list[tuple[int, int]]:
        flow = self._flow
        is_load = flow["use"][index] == Use.LOAD
        written = int(flow["moved"][index] if is_load else flow.writes[index])
        registers = [register for register in range(flow.isa.registers) if written >> register & 1]
        return [(following, r) for following in flow.successors[index] for r in registers]

    def _keeps_label(self, index: int) -> bool:
        """Whether it is a move, or only sets the Thumb bit."""
        flow = self._flow
        if flow["use"][index] == Use.OR:
            return bool(flow["right"][index] < 0 and flow["number"][index] == 1)
        is_move = flow["op"][index] in (Op.ADD, Op.SHIFT) and not flow["addend"][index]
        return bool(is_move and flow["reads"][index].bit_count() == 1)

    def _reloaded(self, index: int, register: int) -> list[int] | None:
        """The loads of the stack slot that an instruction stores the register to, if it does."""
        flow, slot = self._flow, self._result[index]
        is_store = flow["use"][index] == Use.STORE and flow["size"][index] >= 4
        if not (is_store and kind_of(slot) == Kind.STACK):
            return None
        moved = int(flow["moved"][index])
        before = moved >> register + 1 if flow["is_reversed"][index] else moved % (1 << register)
        loads = self._reloads[flow.function[self._reloads] == flow.function[index]]
        offsets = number_of(slot + 4 * before.bit_count() - self._result[loads])
        return list(loads[offsets < flow["size"][loads]].tolist())
