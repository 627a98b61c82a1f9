"""Follows every address of an image through registers, memory and calls, and gives up safely.

Unlike `dataflow`, which finds what a value is likely to be, it finds all that a value may be. It
takes for granted that calls keep to the procedure call standard, and that arithmetic on a pointer
does not leave its object.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from pgo_tool.isa.effects import PC_WORD, Op
from pgo_tool.isa.operands import Condition, Use
from pgo_tool.model import Flags
from pgo_tool.program.address_steps import (
    FunctionRun,
    Observations,
    Program,
    State,
    Step,
    is_kernel_call,
    plus,
)
from pgo_tool.program.dataflow import code_of
from pgo_tool.program.dataflow_values import LEAST_ADDRESS
from pgo_tool.program.flow import Flow, Records
from pgo_tool.program.points_to import (
    ANY,
    NULL,
    NUMBER,
    UNKNOWN,
    VARYING,
    Escape,
    PointsTo,
    Value,
    indexed,
)

_OWN_CONVENTION = re.compile(r"OUTLINED_FUNCTION_\d+|\w+\.\d+")
"""What Clang outlines, and GCC's nested functions, use their callers' registers."""
_READS_TABLE = re.compile(r"__gnu_thumb1_case_\w+|__ARM_common_switch8|__switch\w+")
_WITH_VECTORS = ("cortex-m52", "cortex-m55", "cortex-m85")
_LONGEST_EXACT_COPY = 128
_RESULTS = 2
_THUMB_PC = 15
_UNBOUNDED = 1 << 20
_MOST_HANDED_ON = 64
"""The arguments that lie further up the stack are not told apart."""


class BlockRoutine(NamedTuple):
    """Which arguments of a library routine say what. The first is where it stores."""

    size: int
    source: int | None = None
    fill: int | None = None


class Addresses(NamedTuple):
    """What the addresses in the code are."""

    relocated: Mapping[int, Value]
    word_at: Callable[[int], Value]
    pointer_to: Callable[[int], Value]
    """These three are as in `Program`."""
    first_function: int
    first_frame: int
    """Each function has one region for its own address, and one for its stack frame."""
    is_code: Callable[[int], bool]
    """Whether a region is a unit of code, which its own labels point into."""


class _Call(NamedTuple):
    site: int
    caller: int
    state: tuple[Value, ...]
    target: Value
    results: tuple[int, ...]
    is_tail: bool


class AddressFlow:
    """Adds the inclusions of all the code to `sets`."""

    def __init__(
        self,
        flow: Flow,
        sets: PointsTo,
        addresses: Addresses,
        routines: Mapping[int, BlockRoutine],
        handlers: Collection[int],
    ) -> None:
        """`handlers` are the functions that only the hardware enters."""
        self.flow, self.sets, self.seen = flow, sets, Observations()
        self._addresses, self._isa, self._handlers = addresses, flow.isa, handlers
        code, count = code_of(flow), len(flow.starts) - 1
        self._changes, self._callee = code.changes.tolist(), code.callee.tolist()
        self._is_indirect = flow.is_indirect.tolist()
        self._names = [flow.name(start) for start in flow.starts[:-1].tolist()]
        self._routines = _harmless(flow, routines, addresses.relocated)
        self._parameters = [[sets.node() for _ in self._isa.arguments] for _ in range(count)]
        self._results = [tuple(sets.node() for _ in range(_RESULTS)) for _ in range(count)]
        self._inherited = [sets.node() for _ in range(count)]
        self._calls: dict[_Call, None] = {}
        self._own_results: dict[int, tuple[int, ...]] = {}
        self._returned: set[tuple[Value, int]] = set()
        self._linked: set[tuple[_Call, int]] = set()

        kinds = _steps(flow.kinds)
        self._steps = [kinds[kind] for kind in flow.kind.tolist()]
        program = Program(
            self._isa,
            self._steps,
            flow.address.tolist(),
            (np.searchsorted(code.block, code.block, side="right") - 1).tolist(),
            _is_ordered(flow).tolist(),
            flow.successors.__getitem__,
            {start: function for function, start in enumerate(flow.starts[:-1].tolist())},
            addresses.relocated,
            addresses.word_at,
            addresses.pointer_to,
            self._isa.cpu in _WITH_VECTORS,
        )
        orphans = defaultdict(list)
        for index in np.setdiff1d(np.flatnonzero(code.is_orphan), flow.starts).tolist():
            orphans[int(flow.function[index])].append(index)
        self._is_opaque = self._opaque_functions().tolist()
        self._frame_loads: list[set[int]] = [set() for _ in range(count)]
        self._frame_stores: list[set[int]] = [set() for _ in range(count)]
        self._argument_bytes = [0] * count
        for function in range(count):
            self._run(program, function, orphans.get(function, []))
        self._pass_on_stack_arguments()
        for call in self._calls:
            sets.for_each(call.target, partial(self._link, call))
        for node in self.seen.nodes():
            sets.want(node)
        called = {call.target[0] - addresses.first_function for call in self._calls}
        for function in set(range(count)) - called:
            for parameter in self._parameters[function]:
                sets.flow(NUMBER, parameter)

    @property
    def calls(self) -> set[tuple[int, int]]:
        """Each call's instruction, with each function that it is known to lead to."""
        return {(call.site, callee) for call, callee in self._linked if callee >= 0}

    @property
    def call_targets(self) -> set[tuple[int, Value]]:
        return {(call.site, call.target) for call in self._calls}

    def solve(self) -> None:
        self.sets.solve(self._on_escape)

    def _opaque_functions(self) -> Flags:
        """Those with a convention of their own, their callers, and those with a branch that the
        flow graph lacks, as a loop of Armv8.1-M. With no operands known, that is all."""
        flow = self.flow
        found = np.array([bool(_OWN_CONVENTION.fullmatch(name)) for name in self._names], np.bool_)
        sites, callees = flow.crossings
        is_special = flow["use"] == Use.SPECIAL
        is_loop = is_special & (flow["clobbers"] == 1 << self._isa.links[0]) & (flow["reads"] == 0)
        found[flow.function[sites[found[callees]]]] = True
        found[flow.function[is_loop & (self._isa.cpu in _WITH_VECTORS)]] = True
        return found | bool(is_special.all())

    def _run(self, program: Program, function: int, orphans: list[int]) -> None:
        isa, frame = self._isa, self._addresses.first_frame + function
        state: State = [(self._inherited[function], 0)] * isa.registers
        for register, node in zip(isa.arguments, self._parameters[function], strict=True):
            state[register] = node, 0
        for register in {*_registers(isa.scratch)} - {*isa.arguments, *isa.links}:
            state[register] = NUMBER
        state[isa.sp] = frame, 0
        if isa.zero is not None:
            state[isa.zero] = NULL
        self.sets.flow(NUMBER, self._inherited[function])
        leave, is_opaque = partial(self._leave, function), self._is_opaque[function]
        run = FunctionRun(
            program, self.sets, self.seen, frame, self._inherited[function], leave, is_opaque
        )
        run.run(int(self.flow.starts[function]), state, orphans)
        self._frame_loads[function], self._frame_stores[function] = run.loaded, run.stored
        self._argument_bytes[function] = (
            _UNBOUNDED
            if run.walks_arguments
            else max((offset + 4 for offset in run.loaded if offset >= 0), default=0)
        )

    def _leave(self, function: int, index: int, state: State, callee: int | None) -> None:
        step, isa = self._steps[index], self._isa
        if callee is not None:
            self._call(function, index, state, self._pointer(callee), True)
        elif step.op == Op.RETURN:
            self._return(function, state)
        elif step.op == Op.TRAP:
            for register in isa.arguments if is_kernel_call(step) else ():
                self.sets.lose(state[register], Escape("lost", index))
            for register in step.clobbers:
                state[register] = NUMBER
        elif step.op == Op.CALL and self._callee[index] >= 0:
            if not _READS_TABLE.fullmatch(self._names[self._callee[index]]):
                self._call(function, index, state, self._pointer(self._callee[index]), False)
            if step.clobbers and step.clobbers[0] != isa.links[0]:  # It pushes our registers.
                state[isa.sp] = state[isa.sp][0], ANY
        elif step.op == Op.CALL or (self._is_indirect[index] and step.op != Op.SWITCH):
            target = state[step.base] if step.base >= 0 else NUMBER
            target = state[_THUMB_PC] if _THUMB_PC in step.moved else target
            is_call = step.op == Op.CALL
            is_switch = step.op == Op.LOAD_JUMP and step.base >= 0
            if is_call or not (is_switch and self._addresses.is_code(state[step.base][0])):
                self._call(function, index, state if is_call else state.copy(), target, not is_call)

    def _pointer(self, function: int) -> Value:
        return self._addresses.first_function + function, 0

    def _return(self, function: int, state: State) -> None:
        for register, result in zip(self._isa.arguments, self._results[function], strict=False):
            if (state[register], result) not in self._returned:
                self._returned.add((state[register], result))
                self.sets.flow(state[register], result)

    def _call(self, function: int, site: int, state: State, target: Value, is_tail: bool) -> None:
        isa, sets = self._isa, self.sets
        callee, arguments = target[0] - self._addresses.first_function, isa.arguments
        is_direct, given = 0 <= callee < len(self._results), [state[r] for r in arguments]
        if is_direct and callee in self._routines:
            self._copy_or_fill(site, self._routines[callee], given)
            results = [given[0], NUMBER]
        else:
            if not is_direct and site not in self._own_results:
                self._own_results[site] = tuple(sets.node() for _ in range(_RESULTS))
            nodes = self._results[callee] if is_direct else self._own_results[site]
            self._calls[_Call(site, function, tuple(state), target, nodes, is_tail)] = None
            results = [(node, 0) for node in nodes]
        if is_direct and "longjmp" in self._names[callee]:  # It returns that from another call.
            sets.lose(given[1], Escape("lost", site))
        rest = NUMBER
        if is_direct and self._names[callee].startswith("__aeabi_"):  # As a long remainder.
            for value in given:
                rest = sets.mix(rest, value)
        for register in _registers(isa.scratch if is_tail else self._changes[site]):
            state[register] = rest if register in arguments else NUMBER
        for register, result, old in zip(arguments, results, given, strict=False):
            is_changed = is_tail or self._changes[site] >> register & 1
            state[register] = result if is_changed else old
        if is_tail:
            self._return(function, state)

    def _copy_or_fill(self, site: int, routine: BlockRoutine, given: list[Value]) -> None:
        """Each call is followed by itself, or all that is ever copied would meet in one place."""
        sets, to, (node, size) = self.sets, given[0], given[routine.size]
        size = size if node == UNKNOWN and 0 <= size < VARYING else 0
        source = None if routine.source is None else given[routine.source]
        self.seen.accesses.add((site, to, size, True))
        if source:
            self.seen.accesses.add((site, source, size, False))
        if not 0 < size <= _LONGEST_EXACT_COPY:
            to, source = indexed(to), source and indexed(source)
        for offset in range(0, size if 0 < size <= _LONGEST_EXACT_COPY else 1, 4):
            fill = NULL if routine.fill is None else given[routine.fill]
            value = sets.load(plus(source, offset), 4) if source else fill
            sets.store(plus(to, offset), 4, value, site)

    def _pass_on_stack_arguments(self) -> None:
        """A function that jumps to another hands it the arguments that are on the stack."""
        needs, first = self._argument_bytes, self._addresses.first_function
        jumps = {(call.caller, call.target[0] - first) for call in self._calls if call.is_tail}
        is_changing = True
        while is_changing:
            is_changing = False
            for caller, callee in jumps:
                needed = needs[callee] if 0 <= callee < len(needs) else _UNBOUNDED
                if needed > needs[caller]:
                    needs[caller], is_changing = needed, True

    def _link(self, call: _Call, region: int, _: int) -> None:
        sets, isa, callee = self.sets, self._isa, region - self._addresses.first_function
        is_known = 0 <= callee < len(self._results)
        is_switch = call.is_tail and self._addresses.is_code(region)
        if is_switch or (call, callee := callee if is_known else -1) in self._linked:
            return
        self._linked.add((call, callee))
        given, lost = [call.state[r] for r in isa.arguments], Escape("lost", call.site)
        if not is_known:
            for value in (*given, *(v for _, v in self._stacked(call, _UNBOUNDED))):
                sets.lose(value, lost)
            for result in call.results:
                sets.flow(NUMBER, result)
            return
        for value, parameter in zip(given, self._parameters[callee], strict=True):
            sets.flow(value, parameter)
        frame = self._addresses.first_frame + callee
        for offset, value in self._stacked(call, self._argument_bytes[callee]):
            sets.store((frame, offset if offset < _MOST_HANDED_ON else ANY), 4, value, call.site)
        if call.results != self._results[callee]:
            for own, result in zip(self._results[callee], call.results, strict=True):
                sets.flow((own, 0), result)
        sets.when_wanted(self._inherited[callee], partial(self._lose_saved_registers, call))

    def _lose_saved_registers(self, call: _Call) -> None:
        """The callee reads registers that are no arguments, as setjmp or assembly does."""
        for register, value in enumerate(call.state):
            if register != self._isa.sp and value[0] != self._inherited[call.caller]:
                self.sets.lose(value, Escape("lost", call.site))

    def _stacked(self, call: _Call, size: int) -> Iterator[tuple[int, Value]]:
        """The arguments that a call has on the stack, by their offsets."""
        frame, sp = call.state[self._isa.sp]
        if size and sp >= VARYING:
            yield ANY, self.sets.load((frame, ANY), 4)
            return
        if size == _UNBOUNDED and sp == 0:
            size = _MOST_HANDED_ON + 4
        elif size == _UNBOUNDED:  # They are the words that only a callee can want.
            own, size = self._frame_stores[call.caller] - self._frame_loads[call.caller], 0
            while sp + size in own or (size % 8 and sp + size + 4 in own):
                size += 4
        for offset in range(0, size, 4):
            yield offset, self.sets.load((frame, sp + offset), 4)

    def _on_escape(self, region: int) -> None:
        """Code that we cannot follow may call a function whose address has escaped."""
        function = region - self._addresses.first_function
        if 0 <= function < len(self._results):
            frame, site = self._addresses.first_frame + function, int(self.flow.starts[function])
            for parameter in self._parameters[function]:
                self.sets.flow(NUMBER, parameter)
            if size := self._argument_bytes[function]:
                for offset in [ANY] if size == _UNBOUNDED else range(0, size, 4):
                    self.sets.store((frame, offset), 4, NUMBER, site)
            for result in () if function in self._handlers else self._results[function]:
                self.sets.lose((result, 0), Escape("lost", site))


@cache
def _registers(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)


def _is_ordered(flow: Flow) -> Flags:
    """The first instruction from a comparison on that asks anything decides."""
    asking = np.r_[np.flatnonzero((flow["condition"] != 0) | (flow["op"] >= Op.CALL)), 0]
    condition = flow["condition"][asking[np.searchsorted(asking[:-1], np.arange(flow.count))]]
    return ~np.isin(condition, (Condition.EQUAL, Condition.UNEQUAL))


def _steps(kinds: Records) -> list[Step]:
    *plain, reads, moved, clobbers = (kinds[name].tolist() for name in Step._fields)
    order = (1 - 2 * kinds["is_reversed"]).tolist()
    moved = [_registers(mask)[::way] for mask, way in zip(moved, order, strict=True)]
    columns = (*plain, map(_registers, reads), moved, map(_registers, clobbers))
    return list(map(Step._make, zip(*columns, strict=True)))


def _harmless(
    flow: Flow, routines: Mapping[int, BlockRoutine], relocated: Collection[int]
) -> dict[int, BlockRoutine]:
    """Those that know no address of their own. A project's memcpy may use DMA."""
    is_large = np.abs((flow["addend"] + (1 << 31) & 0xFFFFFFFF) - (1 << 31)) >= LEAST_ADDRESS
    knows = is_large & (flow["op"] < Op.CALL) | (flow["left"] == PC_WORD)
    knows |= (flow["op"] == Op.CALL) & (flow.target < 0)
    knows[list(relocated)] = True
    masks = flow.with_callees(knows.astype(np.int64))
    return {function: routine for function, routine in routines.items() if not masks[function]}
