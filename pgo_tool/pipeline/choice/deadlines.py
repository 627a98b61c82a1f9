"""Steers the search until the linked image meets each [[deadline]]."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pgo_tool.config.schema import Config
from pgo_tool.config.tables import TomlFile
from pgo_tool.layout.deadlines import code_on, cover
from pgo_tool.model import Goal, Run, Timed
from pgo_tool.model.notes import LayoutUnused
from pgo_tool.model.reasons import Cause
from pgo_tool.pipeline.choice.candidates import (
    Candidate,
    baseline,
    is_asked_for,
    layout_or_baseline,
)
from pgo_tool.pipeline.measure.limits import (
    Limits,
    cycles_late,
    deadline_limits,
    excess_over,
    lateness,
    without_moved_data,
)
from pgo_tool.program.named import functions_named, no_such_function
from pgo_tool.project.program import Job, Program, Project
from pgo_tool.report.deadlines import worst_cases
from pgo_tool.support.errors import UsageError
from pgo_tool.support.limits import MOST_BLOCKS_OF_A_CALL

_ATTEMPTS = 4

Search = Callable[[Job[Project]], Candidate]


class Untimed(UsageError):
    """The runs give no figure for a deadline."""


def require_functions(program: Program) -> None:
    for index, deadline in enumerate(program.config.deadlines):
        if not functions_named(program.elf, program.isa, deadline.function):
            raise _untimed(program.config, index, no_such_function(program.elf, deadline.function))


def require_calls(config: Config, runs: Sequence[Run]) -> None:
    cases = [case for run in runs for case in run.worst_cases]
    for index, subject in enumerate(deadline_limits(config)):
        own = [case for case in cases if case.subject == subject]
        if not own:
            problem = f"no workload in the built-in simulator runs '{subject.name}' from entry to "
            problem += "return. Add one that does. If its calls are inlined, name its caller."
            raise _untimed(config, index, problem)
        if any(case.is_cut for case in own):
            problem = f"a call of '{subject.name}' runs over {MOST_BLOCKS_OF_A_CALL:,} blocks of "
            raise _untimed(config, index, problem + "code. Name a function that it calls.")


def search_in_time(
    job: Job[Project], search: Search, wishes: Limits
) -> tuple[Job[Project], Candidate]:
    """The best that `search` gives, and the job with the rules that led to it.

    The deadlines come first, then the `wishes`, then the average. The first choice rests on an
    estimate. Where the linked image is late all the same, the next one aims lower by that much.
    """
    limits, seen = deadline_limits(job.program.config), worst_cases(job.runs)
    wishes = {subject: limit for subject, limit in wishes.items() if subject in seen}
    if not (limits or wishes) or job.program.config.layout.plan:
        return job, search(job)
    aims = {**limits, **wishes}
    tried: list[tuple[Job[Project], Candidate]] = []
    late: dict[Timed, int] = {}
    for attempt in range(_ATTEMPTS):
        steered, predicted = _steered(job, aims)
        is_new = all(set(steered.rules.preferred) != set(old.rules.preferred) for old, _ in tried)
        if is_new or job.program.config.layout.split:  # That makes a choice of its own.
            tried.append((steered, best := search(steered)))
            before, late = late, cycles_late({**limits, **wishes}, best.verified_runs)
            if not late or best.doubt or (late == before and not is_new):
                break
        for subject, excess in late.items():
            aims[subject] = min(aims[subject], predicted[subject]) - (excess << attempt)
            if attempt == _ATTEMPTS - 2 and subject in limits:
                aims[subject] = 0  # The last attempt spares no room.

    def rank(pair: tuple[Job[Project], Candidate]) -> tuple[float, ...]:
        runs = pair[1].verified_runs
        return excess_over(limits, runs), excess_over(wishes, runs), job.cycles(runs)

    return min(tried, key=rank)


def in_time_or_faster(job: Job[Project], best: Candidate) -> Candidate:
    """Between the layout and the baseline, the deadlines decide before the average does."""
    config = job.program.config
    old, new = lateness(config, job.runs), lateness(config, best.verified_runs)
    if old < new and not is_asked_for(job):
        return replace(baseline(job, *best.notes, LayoutUnused("late")), search=best.search)
    return best if new < old else layout_or_baseline(job, best)


def _steered(job: Job[Project], aims: Limits) -> tuple[Job[Project], Mapping[Timed, int]]:
    """The job with rules that should meet the aims, and the worst cases to expect of them."""
    project, rules = job.program, job.rules
    cases = [case for run in job.runs for case in run.worst_cases]
    goals = [
        Goal(
            s,
            aim,
            tuple(without_moved_data(project, p) for c in cases if c.subject == s for p in c.paths),
        )
        for s, aim in aims.items()
    ]
    timed = {unit for goal in goals for unit in code_on(project.image, goal.paths)}
    # What a scheduler spins on, such as the clock, is work where a timed call runs it.
    excluded = {
        unit: why
        for unit, why in rules.excluded.items()
        if why.cause is not Cause.IDLE or unit not in timed
    }
    rules = replace(rules, goals=tuple(goals), excluded=excluded)
    needed, predicted = cover(project.image, project.machine, rules)
    spare = _never_run(job, [goal for goal in goals if goal.is_binding])
    preferred = tuple(dict.fromkeys([*needed, *rules.preferred]))
    serves = {unit: subject for unit, subject in spare.items() if unit not in preferred}
    added = {unit: subject for unit, subject in needed.items() if unit not in rules.preferred}
    rules = replace(rules, preferred=preferred, spare=tuple(serves), serves=serves | added)
    return replace(job, rules=rules), predicted


def _never_run(job: Job[Project], goals: Sequence[Goal]) -> dict[int, Timed]:
    """What the goals' code can call and the profile does not have, the nearest first."""
    image = job.program.image
    profiled = set(job.profile.units.tolist()) if job.profile else set()
    ran = {unit: goal.subject for goal in goals for unit in code_on(image, goal.paths)}
    reached, pending = dict(ran), list(ran)
    for unit in pending:
        for call in image.units[unit].calls:
            if call.callee not in reached:
                reached[call.callee] = reached[unit]
                pending.append(call.callee)
    return {unit: subject for unit, subject in reached.items() if unit not in profiled}


def _untimed(config: Config, index: int, problem: str) -> Untimed:
    return Untimed(str(TomlFile(config.path, "").error(("deadline", index, "function"), problem)))
