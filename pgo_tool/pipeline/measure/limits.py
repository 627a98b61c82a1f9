"""Holds the worst cases of some runs against their limits."""

from collections.abc import Mapping, Sequence

import numpy as np

from pgo_tool.config.schema import Config
from pgo_tool.model import CallPath, DataObject, Floats, Run, Timed
from pgo_tool.project.program import Job, Project
from pgo_tool.report.deadlines import worst_cases

Limits = Mapping[Timed, int]

_BEFORE_THE_AVERAGE = 1e6


def deadline_limits(config: Config) -> Limits:
    clock = config.simulator.clock
    return {Timed(d.function, is_interrupt=False): d.limit(clock) for d in config.deadlines}


def handler_limits(runs: Sequence[Run]) -> Limits:
    """Limits under which no handler is worse than in these runs."""
    cases = worst_cases(runs).items()
    return {s: case.cycles for s, case in cases if s.is_interrupt and not case.is_cut}


def lateness(config: Config, runs: Sequence[Run]) -> float:
    """By how much the runs miss the deadlines, each as a share of its limit. 0 if all are met."""
    return excess_over(deadline_limits(config), runs)


def cycles_late(limits: Limits, runs: Sequence[Run]) -> dict[Timed, int]:
    cases = worst_cases(runs)
    figures = {s: cases[s].cycles - limit for s, limit in limits.items() if s in cases}
    return {subject: excess for subject, excess in figures.items() if excess > 0}


def excess_over(limits: Limits, runs: Sequence[Run]) -> float:
    return sum(
        cycles / max(limits[subject], 1) for subject, cycles in cycles_late(limits, runs).items()
    )


def late_waits(job: Job[Project], objects: Sequence[DataObject]) -> Floats:
    """What the calls that miss a deadline wait for each object, weighted to outbid the average."""
    limits, total = deadline_limits(job.program.config), np.zeros(len(objects))
    late, cache = cycles_late(limits, job.runs), job.program.machine.data_cache
    line = cache.line if cache else 1  # If the object that misses leaves, its neighbour misses.
    for case in (case for run in job.runs for case in run.worst_cases if case.subject in late):
        for path in case.paths:  # Any of them may be the worst in the end. The later, the likelier.
            share = max(path.cycles - limits[case.subject], 0) / late[case.subject]
            total = np.maximum(total, share * _waits(path, objects, line))
    return _BEFORE_THE_AVERAGE * total


def without_moved_data(project: Project, path: CallPath) -> CallPath:
    """The call as it will be once the project's data is in fast memory."""
    keys = {key for area in project.data.areas for key, _ in area.members}
    moved = [each for each in project.objects if each.key in keys and each.kind != "code"]
    return path._replace(cycles=path.cycles - int(_waits(path, moved).sum()))


def _waits(path: CallPath, objects: Sequence[DataObject], line: int = 1) -> Floats:
    """What a call waits for the lines that each object has bytes in."""
    addresses, waits = path.data.T  # They are in order.
    spans = np.array([(o.address, o.address + o.size) for o in objects], np.int64).reshape(-1, 2)
    spans = (spans + np.array([0, line - 1])) // line * line
    sums: Floats = np.diff(np.r_[0.0, waits.cumsum()][np.searchsorted(addresses, spans)])
    return sums.ravel()
