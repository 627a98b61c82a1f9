"""Chooses when fast memory is filled: at reset, or on the way into a function of start-up.

The copy is made at reset unless something stands in its way. Then it goes before the function that
comes after all such hurdles and keeps the least hot code in flash. If there is no such function,
the hurdles claim the memory.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgo_tool.elf.unwind import is_out_of_reach
from pgo_tool.model import Blocks, Run, Span
from pgo_tool.model.audit import Audit
from pgo_tool.model.claims import Claim, ClaimCause
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.program.reach import Reached
from pgo_tool.project.claims import with_claims
from pgo_tool.project.early import EarlyWalks
from pgo_tool.project.kinds import overlap
from pgo_tool.project.late_copy import NoLateCopy, late_copy_at, named_function
from pgo_tool.project.memory_use import Hurdle, Observation, growth_seen, sort_uses, within_watched
from pgo_tool.project.program import EarlyCode, LateCopy, Project
from pgo_tool.support.errors import UsageError

_MOST_TRIED = 12
_HASTY = 0.9
"""A hurdle that claims nothing is still waited for, unless that costs a tenth of the merit."""
_FREE_TWIN_SHARE, _LEAST_RUNS = 0.02, 4
_FLASH_ALIGNMENT = 1 << 20


class _Choice(NamedTuple):
    late: LateCopy | None
    early: EarlyCode
    left: Sequence[Hurdle]
    """The hurdles that still come after the copy."""


def with_boot_copy(
    project: Project, facts: Audit, runs: Sequence[Run], observations: Sequence[Observation]
) -> Project:
    """The project with the moment of its boot copy, its early code, and without the memory that
    the firmware uses."""
    uses = sort_uses(project, observations, facts)
    project = within_watched(project)
    hurdles = [*uses.hurdles, *_other_ways_into_reset(project)]
    if project.config.target.copy_before == "reset":
        hurdles = [hurdle for hurdle in hurdles if hurdle.reason.cause is not Cause.SETS_MEMORY_UP]
    claims = [*uses.claims, *growth_seen(project, runs), *_external_memory(project, runs, hurdles)]
    if project.isa.is_loaded_in_place:
        return _with_hurdles_left(project, hurdles, hurdles, claims)
    if not _room(at_best := _with_hurdles_left(project, hurdles, (), claims)):
        return at_best

    late, early, left = _Moments(project, facts, runs, observations, hurdles).choose()
    project = _with_hurdles_left(project, hurdles, left, claims)
    if late and project.isa.calls_change_size and not project.image.units[late.unit].fixed:
        units = list(project.image.units)
        units[late.unit] = replace(units[late.unit], fixed=Reason(Cause.BESIDE_BOOT_COPY))
        project = replace(project, image=replace(project.image, units=tuple(units)))
    is_far = is_out_of_reach(project.elf, project.machine.fast.values())
    is_unread = is_far and not project.pointers.unwind_index_is_read
    return replace(
        project,
        late_copy=late,
        early=_worth_twins(project, early, runs),
        drops_unwind_index=is_unread,
        unready=tuple(claim.span for hurdle in hurdles for claim in hurdle.otherwise),
    )


def _with_hurdles_left(
    project: Project,
    hurdles: Sequence[Hurdle],
    left: Sequence[Hurdle],
    others: Sequence[Claim] = (),
) -> Project:
    """The hurdles that are `left` make their claims, and the symbols of the rest claim nothing."""
    claims = [*others, *(claim for hurdle in left for claim in hurdle.otherwise)]
    cleared = [symbol for hurdle in hurdles if hurdle not in left for symbol in hurdle.symbols]
    return with_claims(project, claims, cleared)


def _worth_twins(project: Project, early: EarlyCode, runs: Sequence[Run]) -> EarlyCode:
    """Twins take flash. Where many could be made, code that hardly runs gets none."""
    image, layout = project.image, project.config.layout
    executed, sizes = np.zeros(len(image.units) + 1), [unit.size for unit in image.units]
    for run in runs:
        blocks = run.recording.blocks
        np.add.at(executed, image.units_at(blocks.start), run.recording.counts * blocks.size)
    most = sum(sizes[index] for index in early.twinnable if executed[index])
    is_chosen_by_hand = layout.pin or layout.pin_with_callees or layout.priorities or layout.plan
    if is_chosen_by_hand or most <= max(_FREE_TWIN_SHARE * image.flash_bytes, 1024):
        return early
    hot = (index for index in early.twinnable if executed[index] >= _LEAST_RUNS * sizes[index])
    return replace(early, twinnable=frozenset(hot))


def _other_ways_into_reset(project: Project) -> Iterator[Hurdle]:
    """A boot header or a second vector table that names the reset handler would bypass a copy that
    only the vector table leads to."""
    boot, image = project.boot, project.image
    if boot.vectors is None:
        return
    reset = image.unit_at(project.isa.code_address(boot.reset))
    starts = {project.elf.entry, boot.reset}
    names = [number.holder for number in project.numeric_addresses if number.value in starts]
    names += [
        project.name_at(site)
        for pointer in starts
        for site in project.pointers.sites_of(pointer)
        if site != boot.vectors + 4
    ]
    entry = project.isa.code_address(boot.reset)
    names += [
        unit.name
        for index, unit in enumerate(image.units)
        if index != reset
        and not unit.address <= project.isa.code_address(project.elf.entry) < unit.end
        if any(image.units[call.callee].address + call.entry == entry for call in unit.calls)
    ]
    for name in names[:1]:
        claims = tuple(Claim(site.span, ClaimCause.NO_MOMENT, name) for site in project.sites)
        yield Hurdle(Reason(Cause.NAMES_RESET, name), claims)


def _external_memory(
    project: Project, runs: Sequence[Run], hurdles: Sequence[Hurdle]
) -> Iterator[Claim]:
    """External memory may not work until start-up has set up a controller that we do not know.

    Firmware that writes to no peripheral sets none up.
    """
    external = project.isa.external_memory
    is_inert = runs and all(run.evidence and not run.evidence.write_count for run in runs)
    if external is None or project.config.target.copy_before or is_inert:
        return
    known = [
        claim.span
        for hurdle in hurdles
        for claim in hurdle.otherwise
        if claim.cause is ClaimCause.SET_UP and external.holds(claim.span.start)
    ]
    for site in project.sites:
        if external.holds(site.span.start) and not any(overlap(span, site.span) for span in known):
            yield Claim(site.span, ClaimCause.EXTERNAL, "")


class _Moments:
    def __init__(
        self,
        project: Project,
        facts: Audit,
        runs: Sequence[Run],
        observations: Sequence[Observation],
        hurdles: Sequence[Hurdle],
    ) -> None:
        self._project, self._facts, self._runs = project, facts, runs
        self._observations, self._hurdles = observations, hurdles
        self._walks = EarlyWalks(project)

    def choose(self) -> _Choice:
        project = self._project
        if name := project.config.target.late_copy:
            try:
                return self._before(named_function(project, name), None)
            except NoLateCopy as problem:
                raise UsageError(
                    f"{project.config.path}: [target] copy-before: {problem}"
                ) from None
        at_reset = _Choice(None, self._walks.early_code(None, None), self._hurdles)
        if not self._hurdles:
            return at_reset
        choices = [at_reset]
        for index in self._candidates():
            try:
                choices.append(self._before(index, self._hurdles[-1].reason))
            except NoLateCopy:
                continue
        return max(choices, key=self._merit)

    def _candidates(self) -> list[int]:
        """Functions that a workload enters once: the first few after each hurdle, and main."""
        image, found = self._project.image, list[int]()
        mains = [index for index, unit in enumerate(image.units) if unit.name == "main"]
        if self._runs:
            recording = self._runs[0].recording
            starts, units = recording.blocks.start, image.units_at(recording.blocks.start)
            addresses = np.array([*(unit.address for unit in image.units), -1])
            entered = np.flatnonzero((starts == addresses[units]) & (recording.counts <= 1))
            moments = [hurdle.moment for hurdle in self._hurdles if hurdle.run == 0]
            most = _MOST_TRIED if any(hurdle.otherwise for hurdle in self._hurdles) else 2
            for moment in {min(moments, default=1), max(moments, default=1)}:
                found += units[entered[entered >= moment][:most]].tolist()
        return [i for i in dict.fromkeys([*found, *mains]) if not image.units[i].is_veneer]

    def _before(self, index: int, why: Reason | None) -> _Choice:
        """Raises NoLateCopy if the copy cannot be made on the way into this unit."""
        project, address = self._project, self._project.image.units[index].address
        firsts = [_first_run(seen.blocks, address) for seen in self._observations]
        if why and any(map(self._is_write_protected, self._observations, firsts)):
            raise NoLateCopy
        start_up, handlers = self._walks.start_up(index), set[int]()
        while more := self._early_handlers(start_up, firsts) - handlers:
            handlers |= more
            start_up = self._walks.start_up(index, sorted(handlers))
        late = late_copy_at(project, index, start_up, why)
        if any("variables" in memory.holds for memory in project.machine.for_data):
            late = late._replace(may_repeat=self._may_repeat(late, start_up))

        def is_over(hurdle: Hurdle) -> bool:
            if hurdle.run is not None:  # A run that never gets there is held by the walk alone.
                first = firsts[hurdle.run]
                return first is None or hurdle.moment <= first
            return hurdle.site is None or self._walks.runs_only_before(hurdle.site, start_up, index)

        left = [hurdle for hurdle in self._hurdles if not is_over(hurdle)]
        return _Choice(late, self._walks.early_code(start_up, index), left)

    def _may_repeat(self, late: LateCopy, start_up: Reached) -> bool:
        image = self._project.image
        if image.units[late.unit].name == "main":
            return False
        if late.words or len(late.calls) > 1:
            return True
        ((key, number),) = late.calls
        caller = image.units[image.index[key]]
        end = caller.address + caller.calls[number].site
        sites = range(end - 4, end, self._project.isa.alignment)
        return not all(self._walks.runs_only_before(site, start_up, late.unit) for site in sites)

    def _is_write_protected(self, observation: Observation, moment: int | None) -> bool:
        rooms = self._project.machine.rooms.values()
        return moment is not None and any(
            outage.first <= moment and (outage.last is None or moment < outage.last)
            for outage in observation.use.outages
            if outage.cause == "not-writable" and any(overlap(outage.span, room) for room in rooms)
        )

    def _early_handlers(self, start_up: Reached, firsts: Sequence[int | None]) -> set[int]:
        """The handlers of the interrupts that can be enabled while `start_up` runs."""
        project, walker = self._project, self._walks.walker
        handlers = self._walks.handlers()
        # A boot loader may leave any interrupt enabled.
        if project.elf.loaded[0].load % _FLASH_ALIGNMENT:
            return {h for h in handlers.values() if not project.releases(project.name_at(h))}
        numbers = {
            number
            for observation, first in zip(self._observations, firsts, strict=True)
            for number, moment in (*observation.use.enabled.items(), *observation.use.taken.items())
            if first is not None and moment <= first
        }
        for access in self._facts.accesses:
            if access.is_store and walker.function_at(access.site) in start_up.functions:
                span = Span(access.start, access.end or access.start + 1)
                for registers, enabled in project.isa.interrupt_switches.items():
                    numbers.update(enabled if overlap(span, registers) else ())
        untold = {number for number in project.isa.kernel_calls if number in handlers} - numbers
        numbers.update(untold if untold and self._walks.calls_kernel(start_up) else ())
        return {handlers[number] for number in numbers if number in handlers}

    def _merit(self, choice: _Choice) -> tuple[float, int]:
        """Grows with the instructions that can run from fast memory, and with its room. Of equals,
        the choice with less early code is better."""
        project, image = self._project, self._project.image
        machine = _with_hurdles_left(project, self._hurdles, choice.left).machine
        of_data = (memory.data_room for memory in machine.for_data if memory.data_room)
        room = sum(
            min(sum(span.size for span in spans), image.flash_bytes)
            for spans in (machine.fast.values(), of_data)
        )
        staying, executed = list(choice.early.reasons.keys() - choice.early.twinnable), 1.0
        staying += [choice.late.unit] if choice.late and project.isa.calls_change_size else []
        for run in self._runs:
            blocks = run.recording.blocks
            moves = ~np.isin(image.units_at(blocks.start), staying)
            share = _share_from(run, image.units[choice.late.unit].address) if choice.late else 1
            executed += share * int(run.recording.counts[moves] @ blocks.instructions[moves])
        is_hasty = any(not hurdle.otherwise for hurdle in choice.left)
        return executed * math.sqrt(room) * (_HASTY if is_hasty else 1), -len(choice.early.reasons)


def _share_from(run: Run, address: int) -> float:
    """The share of a run that comes after it first gets to an address."""
    trace, first = run.recording.trace, _first_run(run.recording.blocks, address)
    if first is None:
        return 0.0
    # Blocks are numbered in the order in which they first run.
    later = np.flatnonzero(trace >= first)
    return 1 - int(later[0]) / len(trace) if len(later) else float(not len(trace))


def _room(project: Project) -> int:
    return sum(span.size for span in project.machine.rooms.values())


def _first_run(blocks: Blocks, address: int) -> int | None:
    """The moment at which a run first came to an address."""
    return next(iter(np.flatnonzero(blocks.start == address).tolist()), None)
