"""The flow graph of a whole image: its instructions, what follows each, and what each calls."""

from collections import defaultdict
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from pgo_tool.elf.file import Elf
from pgo_tool.isa.base import InstructionSet
from pgo_tool.isa.effects import CONDITIONAL, PC, ZERO, Effect, Op, Trait
from pgo_tool.isa.operands import Condition, Operands
from pgo_tool.model import Flags, Image, Ints, Span
from pgo_tool.program.code_map import CodeMap

Records: TypeAlias = "np.ndarray[Any, Any]"
NOWHERE = -1

_EFFECT = ("op", "to", "base", "addend", "other", "clobbers", "conditional", "traits")
_KIND = np.dtype([(name, np.int64) for name in (*_EFFECT, *Operands._fields)])
_LONGEST_INSTRUCTION = 4
_STEPS_TO_A_TEST = 12


def positions(ordered: Ints, values: Ints) -> Ints:
    """Where each value is in a sorted array, or NOWHERE."""
    places = np.searchsorted(ordered, values)
    return np.where(np.r_[ordered, NOWHERE][places] == values, places, NOWHERE)


class Edges:
    """Lists of instructions, one for each instruction."""

    def __init__(self, sources: Ints, targets: Ints, count: int) -> None:
        self.first = np.r_[0, np.bincount(sources, minlength=count).cumsum()]
        self.targets = targets[np.argsort(sources, kind="stable")]
        self._first, self._targets = self.first.data, self.targets.data

    def __getitem__(self, index: int) -> list[int]:
        return self._targets[self._first[index] : self._first[index + 1]].tolist()


class Flow:
    """Instructions are in address order, and known by index. Calls are seen through veneers.

    `flow[name]` is a column of their effects or operands. An effect's number is "addend".
    """

    def __init__(self, elf: Elf, isa: InstructionSet, image: Image, pointed_at: Ints) -> None:
        """`pointed_at` has the addresses that data holds, the cases of switches among them."""
        self.elf, self.isa, self.image = elf, isa, image
        units = image.units
        named = np.array([u.address + f.offset for u in units for f in u.functions], np.int64)
        self.address, encodings = self._sweep(named)
        self.count = len(self.address)
        self.unit = self.image.units_at(self.address)

        distinct, self.kind = np.unique(encodings, return_inverse=True)
        effects = (isa.decode(bits)[: len(_EFFECT)] for bits in (distinct & ~CONDITIONAL).tolist())
        table = np.c_[
            np.fromiter(chain.from_iterable(effects), np.int64).reshape(-1, len(_EFFECT)),
            *isa.operands(distinct),
        ]
        self.kinds: Records = np.ascontiguousarray(table).view(_KIND)[:, 0]
        """One record for each distinct encoding. `kind` says which an instruction has."""
        self.kinds["conditional"] |= distinct & CONDITIONAL != 0
        self._columns: dict[str, Ints] = {}

        self.target = self._targets()
        """Where each direct call or jump leads."""
        is_start = (np.diff(self.unit, prepend=NOWHERE) != 0) | np.isin(self.address, named)
        self._find_far_jumps(is_start)
        is_start[self.target[(self["op"] == Op.CALL) & (self.target >= 0)]] = True
        self.starts = np.r_[np.flatnonzero(is_start), self.count]
        """The first instruction of each function, and last the count."""
        self.function = is_start.cumsum() - 1
        self.is_indirect = (self["op"] >= Op.JUMP) & (self["op"] <= Op.SWITCH) & (self.target < 0)
        """The jumps that may leave their function for a place that is not known."""
        self.sources, self.followers = self._edges(pointed_at)
        """The two ends of each edge."""
        self.successors = Edges(self.sources, self.followers, self.count)
        """What can run next. After a call, that is what runs once it has returned."""
        self.predecessors = Edges(self.followers, self.sources, self.count)

    def __getitem__(self, name: str) -> Ints:
        if name not in self._columns:
            self._columns[name] = self.kinds[name][self.kind]
        return self._columns[name]

    def name(self, index: int) -> str:
        """The name of the function that an instruction is in."""
        unit = self.image.units[int(self.unit[index])]
        return unit.function_at(int(self.address[index]) - unit.address)

    def body(self, function: int) -> slice:
        return slice(*self.starts[function : function + 2].tolist())

    def span(self, first: int, last: int) -> Span:
        end = int(self.address[last])
        return Span(
            int(self.address[first]), end + self.isa.instruction_size(self.elf.read(end, 4))
        )

    def condition(self, index: int) -> Condition:
        """What is asked of a comparison, by the first instruction from it on that asks anything.

        Where none does, the carry is what is used, as in `sbc`.
        """
        for at in range(index, min(index + _STEPS_TO_A_TEST, self.count)):
            if self["condition"][at] or self["op"][at] >= Op.CALL:
                return Condition(self["condition"][at] or Condition.ORDERED)
        return Condition.ORDERED

    @cached_property
    def writes(self) -> Ints:
        """One bit for each register that an instruction itself changes."""
        to, other = self["to"], np.where(self["op"] == Op.UNSTACK, self["other"], ZERO)
        is_same = (to == self["base"]) & (self["addend"] == 0) & (self["other"] == ZERO)
        to = np.where(is_same & (self["op"] == Op.ADD), ZERO, to)
        masks: Ints = self["clobbers"] | (to >= 0) << to.clip(0) | (other >= 0) << other.clip(0)
        return masks

    @cached_property
    def callers(self) -> Edges:
        """The calls that lead to each instruction."""
        sites = np.flatnonzero((self["op"] == Op.CALL) & (self.target >= 0))
        return Edges(self.target[sites], sites, self.count)

    @cached_property
    def crossings(self) -> tuple[Ints, Ints]:
        """Each instruction that leads straight to another function, and that function."""
        leaves = self.function[self.sources] != self.function[self.followers]
        calls = np.flatnonzero((self["op"] == Op.CALL) & (self.target >= 0))
        entries = np.r_[self.followers[leaves], self.target[calls]]
        return np.r_[self.sources[leaves], calls], self.function[entries]

    def with_callees(self, masks: Ints) -> Ints:
        """For each function, the bits of its instructions and of all that it leads to."""
        sites, callees = self.crossings
        return _spread(
            np.bitwise_or.reduceat(masks, self.starts[:-1]), self.function[sites], callees
        )

    def _sweep(self, starts: Ints) -> tuple[Ints, Ints]:
        elf, code_map = self.elf, CodeMap(self.elf, self.isa)
        parts = [(np.zeros(0, np.int64),) * 2]
        for section in elf.loaded:
            if (is_code := code_map.of_section(section)).any():
                inside = starts[(starts >= section.address) & (starts < section.span.end - 1)]
                parts.append(
                    self.isa.sweep(section.address, elf.contents(section), is_code, inside)
                )
        addresses, encodings = map(np.concatenate, zip(*parts, strict=True))
        addresses, first = np.unique(addresses, return_index=True)  # Overlays share addresses.
        is_in_unit = self.image.units_at(addresses) >= 0
        return addresses[is_in_unit], encodings[first[is_in_unit]]

    def _targets(self) -> Ints:
        op, base, addend = self["op"], self["base"], self["addend"]
        target = addend + self.address * (base == PC)
        is_direct = (base == PC) | (base == ZERO) & (addend != 0)
        # A far call first adds the high part of its distance to the pc.
        is_far = np.roll((op == Op.ADD) & (base == PC), 1) & (np.roll(self["to"], 1) == base)
        target += np.roll(target, 1) * is_far
        is_direct = (is_direct | is_far) & ((op == Op.CALL) | (op == Op.JUMP))
        found = np.where(is_direct, positions(self.address, target & 0xFFFFFFFF), NOWHERE)
        units = self.image.units
        for unit in units:
            for call in unit.calls:
                if call.veneer is not None:
                    places = unit.address + call.site, units[call.callee].address + call.entry
                    after, entry = np.searchsorted(self.address, places)
                    found[after - 1] = entry
        return found

    def _find_far_jumps(self, is_start: Flags) -> None:
        """Turns into jumps the calls that only cross a long function, as on Armv6-M.

        Such a function has saved its return address, and never returns by the link register.
        """
        function, op, target = is_start.cumsum(), self["op"], self.target
        has_plain_return = np.bincount(function, (op == Op.RETURN) & (self["addend"] == 0)) > 0
        sites = np.flatnonzero((op == Op.CALL) & (target >= 0) & ~has_plain_return[function])
        sites = sites[(function[target[sites]] == function[sites]) & ~is_start[target[sites]]]
        jumps = self.kinds[self.kind[sites]]
        jumps["op"] = op[sites] = Op.JUMP
        self.kind[sites] = len(self.kinds) + np.arange(len(sites))
        self.kinds = np.concatenate([self.kinds, jumps])

    def _edges(self, pointed_at: Ints) -> tuple[Ints, Ints]:
        op, function, target = self["op"], self.function, self.target
        is_call = op == Op.CALL
        is_joined = np.diff(self.address, append=1 << 40) <= _LONGEST_INSTRUCTION
        is_last = np.diff(function, append=NOWHERE) != 0
        is_last_of_unit = np.diff(self.unit, append=NOWHERE) != 0
        is_padding = self["traits"] & Trait.PADDING != 0
        goes_on = ((op <= Op.CALL) | (self["conditional"] != 0)) & is_joined
        goes_on &= ~(is_last & (is_call | is_padding) | is_last_of_unit & (op == Op.TRAP))
        jumps = np.flatnonzero((op == Op.JUMP) & (target >= 0))

        sources = np.r_[np.flatnonzero(goes_on & is_last), jumps]
        followers = np.r_[np.flatnonzero(goes_on & is_last) + 1, target[jumps]]
        leaves = np.bitwise_or.reduceat((op == Op.RETURN) | self.is_indirect, self.starts[:-1])
        returns = _spread(leaves.astype(np.int64), function[sources], function[followers])
        goes_on &= ~(is_call & (target >= 0) & (returns[function[target]] == 0))

        has_table = ~is_joined & ~is_last & (is_call | (op == Op.SWITCH))
        cases = [
            (at, case) for at in np.flatnonzero(has_table).tolist() for case in self._cases(at)
        ]
        listed, landings = np.array(cases, np.int64).reshape(-1, 2).T
        self.is_indirect[listed] = goes_on[listed] = False
        sources = np.r_[np.flatnonzero(goes_on), jumps, listed]
        followers = np.r_[np.flatnonzero(goes_on) + 1, target[jumps], landings]

        # Any other computed jump may go to each place of its function that data points to, or
        # that nothing else leads to.
        is_led_to = np.zeros(self.count + 1, np.bool_)
        is_led_to[followers] = True
        is_led_to[positions(self.address, pointed_at & ~1)] = False
        is_led_to[self.starts] = True
        labels = defaultdict(list)
        for label in np.flatnonzero(~is_led_to[:-1] & ~(is_padding & is_last)).tolist():
            labels[function[label]].append(label)
        computed = np.flatnonzero(self.is_indirect).tolist()
        cases = [(at, label) for at in computed for label in labels[function[at]]]
        listed, landings = np.array(cases, np.int64).reshape(-1, 2).T
        return np.r_[sources, listed], np.r_[followers, landings]

    def _cases(self, index: int) -> list[int]:
        kind, target = self.kinds[self.kind[index]], self.target[index]
        effect = Effect(Op(kind["op"]), number=int(kind["addend"]))
        start, end = self.address[index : index + 2].tolist()
        callee = self.name(target) if target >= 0 else ""
        addresses = np.array(self.isa.cases(self.elf, start, effect, callee, end), np.int64)
        cases = np.unique(positions(self.address, addresses))
        is_own: Flags = (cases >= 0) & (self.function[cases] == self.function[index])
        return list(cases[is_own].tolist())


def _spread(masks: Ints, callers: Ints, callees: Ints) -> Ints:
    """Gives each caller the bits of its callees, until nothing changes."""
    while (is_new := masks[callees] & ~masks[callers] != 0).any():
        np.bitwise_or.at(masks, callers[is_new], masks[callees[is_new]])
    return masks
