"""Says why each unit is where it is, from the search's own decisions and the runs' figures."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pgo_tool.layout.heat import unit_instructions
from pgo_tool.model import Decision
from pgo_tool.model.reasons import Reason
from pgo_tool.project.patterns import matches
from pgo_tool.project.program import Job, Project
from pgo_tool.relink.link import Linked
from pgo_tool.report.result import CopyPlace
from pgo_tool.report.sentences import clause
from pgo_tool.report.tallies import Tally
from pgo_tool.support.wording import counted, figure, share
from pgo_tool.toolchain.code_section import RELEASED


class Reasons:
    """Words the place of each unit. Its figures are of the training workloads, by their weights."""

    def __init__(self, job: Job[Project], linked: Linked, old: Tally, new: Tally) -> None:
        """Both tallies have the columns of the project's units."""
        self._job, self._project, self._linked = job, job.program, linked
        image, config = job.program.image, job.program.config
        self._units = image.units
        self._memories = {key: name for name, keys in linked.plan.fast.items() for key in keys}
        self._ordered = {slot.unit for slot in linked.plan.ordered}
        self._pinned = set(job.rules.pinned)
        self._is_stored = bool(config.layout.plan or linked.is_kept)
        is_released = any(unit.key.section.startswith(RELEASED) for unit in image.units)
        self._before = "with the tagged code in flash" if is_released else "in the baseline"

        weights = np.array([workload.training_weight for workload in config.workloads])
        self._scope = "" if all(weights == 1) else " in training"
        profile = job.profile
        self._heat = unit_instructions(image, profile) if profile else np.zeros(len(image.units))
        self._has_run = old.instructions.sum(axis=0) > 0
        self._has_trained = weights @ old.instructions > 0
        self._old_misses, self._new_misses = weights @ old.misses, weights @ new.misses
        self._old_stalls = weights @ old.code_stall_cycles
        self._has_stalls, self._all_heat = self._old_stalls.any(), self._heat.sum()
        self._new_stalls = weights @ new.code_stall_cycles

    def why(self, index: int, copies: Sequence[CopyPlace]) -> str:
        if copies:
            return self._why_copied(index, copies)
        memory = self._memories.get(self._units[index].key)
        text = self._why_fast(index, memory) if memory else self._why_slow(index)
        routed = self._linked.routed
        refusal = routed and routed.program.source.refused.get(index)
        if refusal and refusal != self._restriction(index):
            return f"{text}; it is not split, as {clause(refusal)}"
        return text

    def _why_copied(self, index: int, copies: Sequence[CopyPlace]) -> str:
        sizes: Counter[str] = Counter()
        for copy in copies:
            sizes[copy.memory] += copy.size
        places = ", ".join(f"{size:,} bytes to {name}" for name, size in sizes.items())
        lost = f". {self._before.capitalize()} it lost {self._lost(index)}"
        lost = lost if self._old_stalls[index] else ""
        return f"its hot paths are copied: {places}{lost}"

    def _why_fast(self, index: int, memory: str) -> str:
        if index in self._pinned:
            is_named = any(matches(self._units[index], p) for p in self._project.config.layout.pin)
            return "[layout] pin names it" if is_named else "[layout] pin-with-callees reaches it"
        if self._is_stored:
            return "the stored plan puts it there"
        if subject := self._job.rules.serves.get(index):
            if subject.is_interrupt:
                return f"it keeps the handler of {subject.name} as fast as in the plain link"
            if index in self._job.rules.spare:
                return f"{subject.name}, which has a deadline, can call it, and there is room"
            return f"the deadline of {subject.name} needs it there"
        decision = self._linked.plan.decisions[index]
        if decision.ground == "priority" and not self._project.config.layout.priorities:
            return "a worst case needs it there"
        if decision.ground == "priority":
            return f"its priority puts it there: {_place_in_file(decision)}"
        if decision.partner is not None and decision.ground in ("tied", "pinned"):
            return f"it moves with {self._tie(decision.partner)}"
        merit = f"it {self._executes(index)}"
        rank = f"number {decision.rank:,} of {decision.ranked:,}"
        if decision.measure == "cycles":
            merit = f"by the search's estimate, {memory} saves it {_rate(decision)}: {rank}"
            if self._old_stalls[index]:
                merit += f". {self._before.capitalize()} it lost {self._lost(index)}"
        else:
            merit += f": the search ranks it {rank}"
        if decision.ground == "saves-veneers":
            return f"{merit}. It joins code in {memory} with which it shares {_calls(decision)}"
        if decision.ground == "fills-room":
            return f"{merit}. It fills room that the code ahead of it leaves"
        return merit

    def _why_slow(self, index: int) -> str:
        if restriction := self._restriction(index):
            return clause(restriction)
        decision = self._linked.plan.decisions.get(index)
        if (
            decision
            and decision.ground == "outranked"
            and not self._project.config.layout.priorities
        ):
            return "a worst case would gain from it, but there is no room"
        if decision and decision.ground == "outranked":
            size = counted(self._units[index].size, "byte")
            return f"higher priorities leave no room for its {size}: {_place_in_file(decision)}"
        if not self._job.profile and not self._project.config.layout.plan:
            return "no priority or pin names it, and there is no profile"
        if self._job.profile and not self._heat[index]:
            if not self._has_run[index]:
                return "no workload runs it"
            if self._has_trained[index]:
                return "it only waits for time to pass, which faster code cannot shorten"
            return "only held-out workloads run it, and the layout is not trained on them"
        if self._linked.plan.is_empty:
            return "the baseline is published, so nothing moves"
        if self._is_stored:
            return "the stored plan leaves it there"
        return f"{self._why_not_chosen(index, decision)}. {self._cost_in_place(index)}"

    def _restriction(self, index: int) -> Reason | None:
        return self._units[index].fixed or self._job.rules.excluded.get(index)

    def _why_not_chosen(self, index: int, decision: Decision | None) -> str:
        fast = self._project.machine.fast
        if not fast or decision is None:
            return "there is no fast memory"
        memory = decision.memory
        match decision.ground:
            case "too-large":
                may_split = self._project.isa.can_split and not self._project.config.layout.split
                advice = "; split = true may copy its hot paths" * may_split
                size, room = self._units[index].size, fast[memory].size
                return f"its {size:,} bytes are more than the {room:,} of {memory}{advice}"
            case "tied" | "excluded" if decision.partner is not None:
                return f"it stays with {self._tie(decision.partner)}"
            case "out-of-reach":
                return f"a call would not reach {memory}, and the linker makes no veneers"
            case "needs-veneers":
                return f"it could go to {memory}, but with slow code it shares {_calls(decision)}"
            case "outbid":
                going = f"{figure(decision.going_rate)} {decision.measure} a byte or more"
                if decision.measure == "instructions":
                    return f"{memory} goes to code that executes {going}"
                own = _rate(decision) if decision.rate > 0 else "nothing"
                return (
                    f"by the search's estimate, {memory} goes to code that saves {going}, "
                    f"and this would save {own}"
                )
            case "no-room":
                return f"it does not fit in {memory} beside code that gains more in all"
        return f"the search finds no gain in moving it to {memory}"

    def _cost_in_place(self, index: int) -> str:
        unit = self._units[index]
        memory = self._project.machine.memory_at(unit.address)
        if not (memory and self._job.rules.algorithm == "O2" and self._has_stalls):
            return f"This one {self._executes(index)}"
        stalls = self._stalls(index, self._new_misses[index], self._new_stalls[index])
        order = ", ordered to avoid conflicts," * bool(memory.cache and unit.key in self._ordered)
        lost = counted(round(self._old_stalls[index]), "cycle")
        return f"In {memory.name}{order} it now loses {stalls}; {self._before} it lost {lost}"

    def _executes(self, index: int) -> str:
        heat = self._heat[index]
        return (
            f"executes {counted(round(heat), 'instruction')}{self._scope} "
            f"({share(heat, self._all_heat)} of all), "
            f"{figure(heat / self._units[index].size)} a byte"
        )

    def _lost(self, index: int) -> str:
        return self._stalls(index, self._old_misses[index], self._old_stalls[index])

    def _stalls(self, index: int, misses: float, stalls: float) -> str:
        unit = self._units[index]
        memory = self._project.machine.memory_at(unit.address)
        cause = counted(round(misses), "cache miss" if memory and memory.cache else "slow fetch")
        return f"{counted(round(stalls), 'cycle')} to {cause}{self._scope}"

    def _tie(self, partner: int) -> str:
        routed = self._linked.routed
        name = (routed.image.units if routed else self._units)[partner].name
        return f"{name}: no veneer can extend the branch between them"


def _place_in_file(decision: Decision) -> str:
    return f"it is number {decision.rank:,} of {decision.ranked:,} in the file"


def _rate(decision: Decision) -> str:
    """The only figure of cycles for each byte, so that any two reasons can be compared."""
    return f"{figure(max(decision.rate, 0))} cycles a byte"


def _calls(decision: Decision) -> str:
    return f"about {counted(decision.calls, 'call')}, which would need veneers if they were apart"
