"""Starts from a kept plan, and leaves it only for a stated gain: `start-from = "kept.toml"`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pgo_tool import __version__
from pgo_tool.export.plan_file import SearchRecord, read_search
from pgo_tool.model import Run
from pgo_tool.model.notes import PlanKept, PlanLate, PlanReplaced
from pgo_tool.pipeline.choice.candidates import Candidate, verified
from pgo_tool.pipeline.measure.limits import lateness
from pgo_tool.pipeline.plans.replay import replay
from pgo_tool.pipeline.storage.stamp import digest_of
from pgo_tool.project.program import Job, Project
from pgo_tool.relink.link import LinkFailed

_ROOM_STEPS = 16  # For each doubling. Small edits change the room a little, and should not count.


class KeptPlan(NamedTuple):
    path: Path
    candidate: Candidate | None
    """None if the plan no longer links. Its notes are what had to change."""


def try_kept_plan(job: Job[Project], path: Path) -> KeptPlan:
    """Links and verifies the kept plan."""
    project = job.program
    try:
        linked, changes = replay(project, path, job.rules, job.profile, project.config.layout.split)
    except LinkFailed:
        return KeptPlan(path, None)
    linked = replace(linked, is_kept=True)
    kept = verified(job, Candidate(linked, linked.plan, None, read_search(path), changes))
    return KeptPlan(path, None if kept.doubt else kept)


def unless_late(job: Job[Project], kept: KeptPlan) -> tuple[Job[Project], KeptPlan | None]:
    """A kept plan that misses a deadline is dropped, with a note."""
    if kept.candidate and lateness(job.program.config, kept.candidate.verified_runs):
        return replace(job, notes=(*job.notes, PlanLate(kept.path.name))), None
    return job, kept


def kept_without_search(job: Job[Project], kept: KeptPlan) -> Candidate | None:
    """The kept plan's image, while that does about as well as the last search did."""
    if kept.candidate is None:
        return None
    now, then = search_record(job, kept.candidate.verified_runs), kept.candidate.search
    least = job.program.config.layout.min_gain
    if not now:
        return _keeping(job, kept, "no workload")
    if then and then.settings == now.settings and least and _gain(now.pace, then.pace) < least:
        return _keeping(job, kept, "near the last search")
    return None


def new_or_kept(job: Job[Project], new: Candidate, kept: KeptPlan) -> Candidate:
    """The new plan wins only by min-gain or more, and not if it misses a deadline."""
    gain = None
    if kept.candidate:
        runs = kept.candidate.verified_runs
        gain = _gain(job.cycles(runs), job.cycles(new.verified_runs))
        gain = min(gain, 0) if lateness(job.program.config, new.verified_runs) else gain
        if gain <= 0 or gain < job.program.config.layout.min_gain:
            search = new.search if gain > 0 else search_record(job, runs)
            return replace(_keeping(job, kept, "small gain", gain), search=search)
    return replace(new, notes=(PlanReplaced(kept.path.name, gain), *new.notes))


def search_record(job: Job[Project], runs: Sequence[Run]) -> SearchRecord | None:
    """What a plan with these runs achieves, for a later link to compare with."""
    config, machine = job.program.config, job.program.machine
    layout = config.layout
    if layout.plan:
        return read_search(layout.plan)
    work = config.weighted(run.cost.instructions for run in job.runs)
    if not work:
        return None
    settings: tuple[object, ...] = (
        (__version__, machine.cpu, layout.algorithm, layout.effort, layout.split),
        (layout.pin, layout.pin_with_callees, layout.exclude, layout.compiler_profile),
        [(memory.name, memory.miss_cycles, memory.cache) for memory in machine.memories],
        [round(_ROOM_STEPS * math.log2(room.size + 1)) for room in machine.fast.values()],
        [(w.name, w.weight) for w in config.workloads if w.training_weight],
        *((m.name, m.holds, m.dma, machine.data_cache) for m in machine.for_data),
    )
    if config.deadlines or layout.idle:
        settings += (config.deadlines, layout.idle)
    pace = round(job.cycles(runs) / work, 6)
    return SearchRecord(digest_of(ascii(settings).encode())[:12], pace)


def _keeping(
    job: Job[Project],
    kept: KeptPlan,
    cause: Literal["no workload", "near the last search", "small gain"],
    gain: float = 0.0,
) -> Candidate:
    assert kept.candidate
    least, changes = job.program.config.layout.min_gain, len(kept.candidate.notes)
    return replace(kept.candidate, notes=(PlanKept(kept.path.name, changes, cause, least, gain),))


def _gain(old: float, new: float) -> float:
    return 100 * (1 - new / old)
