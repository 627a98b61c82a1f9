"""Finds all the code that can run from given starting points.

It is the one answer to questions of safety, such as what can run before the boot copy. It goes
function by function, since a fault handler often shares its section with the reset handler, which
leads everywhere. In a function that leads to the end of the walk, it goes by instruction.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import repeat

import numpy as np

from pgo_tool.elf.file import Elf
from pgo_tool.isa.base import InstructionSet
from pgo_tool.isa.effects import PC, PC_WORD, Effect, Op
from pgo_tool.model import Image, Span, Unit
from pgo_tool.program.calls import successors_in_unit
from pgo_tool.program.code_map import CodeMap
from pgo_tool.program.pointers import Holder, Pointers
from pgo_tool.toolchain.linkmap import InputSection


@dataclass
class Reached:
    """What a walk has found."""

    functions: dict[int, int] = field(default_factory=dict)
    """The unit of each function, by the function's address."""
    partly: dict[int, set[int]] = field(default_factory=dict)
    """The instructions that can run, of each function in which the walk ends."""
    calls: set[tuple[int, int]] = field(default_factory=set)
    """The direct calls that can be made, each as a unit and an index into its `calls`."""
    entries: set[int] = field(default_factory=set)
    """The units that are entered other than by a direct call."""
    data: list[InputSection] = field(default_factory=list)

    @property
    def units(self) -> set[int]:
        return set(self.functions.values())


class Walker:
    def __init__(
        self, elf: Elf, image: Image, isa: InstructionSet, pointers: Pointers | None = None
    ) -> None:
        """It follows direct calls and jumps, and with `pointers` every address that is taken."""
        self._elf, self._image, self._isa = elf, image, isa
        self._code_map = CodeMap(elf, isa)
        self._effects, self._whole_passes = cache(self._decode), cache(self._passes)
        self._targets = cache(pointers.targets) if pointers else None
        self._edges = cache(lambda index: _function_edges(image.units[index]))
        self._function_of = cache(self._find_function)
        self._exits = cache(self._find_exits)

    def from_units(self, units: Iterable[int]) -> Reached:
        return self.walk(edge for index in units for edge in self._edges(index)[:-1])

    def walk(
        self,
        entries: Iterable[int],
        tables: Iterable[Holder] = (),
        stop: int | None = None,
        ignored: Collection[Holder] = (),
        slack: int = 0,
        follows_pointers: bool = True,
    ) -> Reached:
        """What the code at `entries` and the pointers in `tables` lead to, before any call of the
        unit `stop`, and without the pointers in `ignored`.

        A pointer also leads to the data within `slack` of it, since compilers point just outside
        an array.
        """
        found, image = Reached(), self._image
        pending, holders, seen = [(entry, True) for entry in entries], list(tables), set(ignored)
        callers = set() if stop is None else {index for index, _ in self._calls_of[stop]}

        def follow(holder: Holder, sites: tuple[Span, ...] | None = None) -> None:
            if self._targets and follows_pointers:
                code, data = self._targets(holder, slack, sites)
                pending.extend(zip(code, repeat(True)))
                holders.extend(data)

        while pending or holders:
            if not pending:
                if (holder := holders.pop()) not in seen:
                    seen.add(holder)
                    found.data += [holder] if isinstance(holder, InputSection) else []
                    follow(holder)
                continue
            pointer, is_entry = pending.pop()
            if not (place := self._function_of(pointer)) or place[0] == stop:
                continue
            index, function, address = place
            if is_entry and (address == function.start or function.start not in found.functions):
                found.entries.add(index)
            if function.start in found.functions:
                continue
            found.functions[function.start] = index
            if index in callers:
                unit = image.units[index]
                ends = {unit.address + call.site for call in unit.calls if call.callee == stop}
                runs = self._run_from(unit, function, [function.start], ends)
                found.partly[function.start] = runs
                calls, targets = self._find_exits(index, function, runs)
                parts = tuple(self._operands(unit, function, runs))
            else:
                (calls, targets), parts = self._exits(index, function), (function,)
            found.calls.update(calls)
            pending += zip(targets, repeat(False))
            follow(index, parts)
        return found

    def after(self, early: Reached, stop: int) -> tuple[set[int], list[int]]:
        """Where control goes on once the unit `stop` has been called from `early` code: the
        instructions that follow in its callers and in theirs, and the targets of their calls."""
        image = self._image
        instructions, targets = set[int](), []
        for index, number in self.calls_towards(early.calls, stop):
            unit = image.units[index]
            end = unit.address + unit.calls[number].site
            function = self._function_around(index, end - 1)
            runs = self._run_from(unit, function, [end], ())
            instructions |= runs
            targets += [target for _, target in self._calls(unit, function, runs)]
        return instructions, targets

    def calls_towards(self, calls: Set[tuple[int, int]], stop: int) -> list[tuple[int, int]]:
        """Those of the `calls` from which a chain of them leads to the unit `stop`."""
        found, pending, seen = list[tuple[int, int]](), [stop], {stop}
        while pending:
            found += (made := calls & self._calls_of[pending.pop()])
            pending += (callers := {index for index, _ in made} - seen)
            seen |= callers
        return found

    def function_at(self, address: int) -> int | None:
        """The start of the function that holds an address."""
        index = self._image.unit_at(address)
        return None if index is None else self._function_around(index, address).start

    def any_effect(self, reached: Reached, test: Callable[[Effect], bool]) -> bool:
        """Whether a walk has found an instruction that passes, other than a direct call."""
        return any(
            self._passes(test, index, start, reached.partly[start])
            if start in reached.partly
            else self._whole_passes(test, index, start)
            for start, index in reached.functions.items()
        )

    def _passes(
        self, test: Callable[[Effect], bool], index: int, start: int, runs: set[int] | None = None
    ) -> bool:
        unit = self._image.units[index]
        calls = {unit.address + call.site for call in unit.calls}
        decoded = self._effects(unit.address, self._function_around(index, start)).items()
        return any(
            (runs is None or address in runs) and end not in calls and test(effect)
            for address, (end, effect) in decoded
        )

    @cached_property
    def _calls_of(self) -> defaultdict[int, set[tuple[int, int]]]:
        """The direct calls of each unit."""
        found = defaultdict(set)
        for index, unit in enumerate(self._image.units):
            for number, call in enumerate(unit.calls):
                found[call.callee].add((index, number))
        return found

    def _function_around(self, index: int, address: int) -> Span:
        edges = self._edges(index)
        after = bisect_right(edges, address)
        return Span(edges[after - 1], edges[after])

    def _find_function(self, pointer: int) -> tuple[int, Span, int] | None:
        """The unit, the function and the address that a pointer leads to."""
        index = self._image.unit_at(address := self._isa.code_address(pointer))
        return None if index is None else (index, self._function_around(index, address), address)

    def _find_exits(
        self, index: int, function: Span, runs: set[int] | None = None
    ) -> tuple[list[tuple[int, int]], list[int]]:
        """The direct calls out of a function, and each address to which it passes control."""
        unit = self._image.units[index]
        calls = dict(self._calls(unit, function, runs))
        targets = [*calls.values(), *self._neighbours(unit, function)]
        return [(index, number) for number in calls], targets

    def _calls(
        self, unit: Unit, function: Span, runs: set[int] | None
    ) -> Iterator[tuple[int, int]]:
        """The index and target of each call out of a function, or of its instructions `runs`."""
        effects = self._effects(unit.address, function) if runs is not None else {}
        ends = {effects[address][0] for address in runs or ()}
        for number, call in enumerate(unit.calls):
            end = unit.address + call.site
            if function.start < end <= function.end and (runs is None or end in ends):
                yield number, self._image.units[call.callee].address + call.entry

    def _neighbours(self, unit: Unit, function: Span) -> list[int]:
        if function.size == unit.size:
            return []
        return successors_in_unit(self._elf, self._isa, self._code_map, unit, function)

    def _run_from(
        self, unit: Unit, function: Span, starts: Iterable[int], ends: Collection[int]
    ) -> set[int]:
        """The instructions of a function that can run from `starts`, up to the calls that end at
        `ends`."""
        effects, calls = (
            self._effects(unit.address, function),
            {unit.address + c.site for c in unit.calls},
        )
        runs, pending = set[int](), list(starts)
        while pending:
            if (address := pending.pop()) in runs or address not in effects:
                continue
            runs.add(address)
            end, effect = effects[address]
            is_jump = effect.op in (Op.JUMP, Op.LOAD_JUMP, Op.SWITCH)
            if effect.op in (Op.JUMP, Op.CALL) and effect.base == PC:
                pending.append(address + effect.number)
            elif is_jump and end not in calls:  # It may be a switch.
                return set(effects)
            goes_on = effect.op <= Op.CALL and end not in ends
            if goes_on and end not in effects and end < function.end:  # A helper reads a table.
                pending += effects if effect.op is Op.CALL and self._isa.has_literal_pools else ()
            pending += [end] * (goes_on or effect.conditional)
        return runs

    def _operands(self, unit: Unit, function: Span, runs: set[int]) -> Iterator[Span]:
        """The bytes of some instructions, and of the literals that they load."""
        for address in runs:
            end, effect = self._effects(unit.address, function)[address]
            yield Span(address, end)
            if (access := effect.access) and access.base in (PC, PC_WORD):
                start = (address & ~3 if access.base == PC_WORD else address) + access.offset
                yield Span(start, start + access.width)

    def _decode(self, unit_address: int, function: Span) -> dict[int, tuple[int, Effect]]:
        """The end and the effect of each instruction of a function, by its address."""
        isa, grain = self._isa, self._isa.alignment
        flags = self._code_map.of_unit(self._image.units[self._image.unit_at(unit_address) or 0])
        if flags is None:
            return {}
        own = flags[(function.start - unit_address) // grain :][: function.size // grain]
        code = self._elf.read(function.start, function.size)
        addresses, bits = isa.sweep(function.start, code, own, np.array([function.start]))
        return {
            at: (at + isa.instruction_size(code[at - function.start :][:8]), isa.decode(encoding))
            for at, encoding in zip(addresses.tolist(), bits.tolist(), strict=True)
        }


def _function_edges(unit: Unit) -> list[int]:
    return sorted({unit.address, unit.end, *(unit.address + f.offset for f in unit.functions)})
