"""Chooses among the kept plan, a new search and the baseline."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pgo_tool.layout.select.sweep import Sweep
from pgo_tool.model import DataPlan
from pgo_tool.model.notes import DataUnused, NotSplit, StackStays
from pgo_tool.pipeline.choice.candidates import (
    Candidate,
    link_flash_only,
    link_hot_paths,
    link_whole_functions,
    split_or_whole,
    verified,
)
from pgo_tool.pipeline.choice.deadlines import in_time_or_faster, search_in_time
from pgo_tool.pipeline.choice.kept import (
    kept_without_search,
    new_or_kept,
    search_record,
    try_kept_plan,
    unless_late,
)
from pgo_tool.pipeline.measure.limits import Limits, lateness
from pgo_tool.pipeline.plans.data import with_chosen_data
from pgo_tool.project.program import Job, Project
from pgo_tool.support.errors import FirmwareError, UsageError


class Choice(NamedTuple):
    job: Job[Project]
    """With the rules that the search ended with."""
    candidate: Candidate
    data: DataPlan
    """What was planned for data, whether or not the candidate has it."""


def choose(
    job: Job[Project],
    sweep: Callable[[], Sweep | None],
    wishes: Limits,
    step: Callable[[str], None],
) -> Choice:
    """The verified image to publish. Its files are in our folder."""
    kept = None
    if path := job.program.config.layout.start_from:
        step("Trying the kept plan")
        job, kept = unless_late(job, try_kept_plan(job, path))
    if kept and (unchallenged := kept_without_search(job, kept)):
        choice = Choice(job, unchallenged, job.program.data)
    else:
        placed = with_chosen_data(job, sweep)
        search = partial(search_in_time, search=partial(_search, step=step), wishes=wishes)
        steered, new = _with_data_or_without(job, placed, search)
        new = replace(new, search=search_record(job, new.verified_runs))
        best = new_or_kept(job, new, kept) if kept else new
        choice = Choice(replace(job, rules=steered.rules), best, placed.program.data)
    chosen = in_time_or_faster(job, choice.candidate)
    chosen.linked.restore_files()
    return choice._replace(candidate=chosen)


def _with_data_or_without(
    job: Job[Project],
    placed: Job[Project],
    search: Callable[[Job[Project]], tuple[Job[Project], Candidate]],
) -> tuple[Job[Project], Candidate]:
    """What `search` gives for `placed`, which moves data. On any doubt, for the code alone."""
    notes, data = placed.notes, placed.program.data
    if data:
        try:
            steered, best = search(placed)
            if best.doubt:
                raise FirmwareError(f"verification failed: {best.doubt}")
            is_faster = not job.runs or job.cycles(best.verified_runs) < job.cycles(job.runs)
            is_asked = data.has_pins or job.program.config.layout.priorities
            if is_faster or is_asked or lateness(job.program.config, job.runs):
                return steered, replace(best, notes=(*notes, *best.notes))
        except (FirmwareError, UsageError) as error:
            if data.has_pins:
                raise
            notes = (*notes, DataUnused(str(error)))
        notes = tuple(note for note in notes if isinstance(note, StackStays | DataUnused))
    steered, best = search(job)
    return steered, replace(best, notes=(*notes, *best.notes))


def _search(job: Job[Project], step: Callable[[str], None]) -> Candidate:
    """Lays the code out by the job's rules, and verifies the image."""
    config = job.program.config
    step("Laying the code out")
    best = link_whole_functions(job)
    step("Verifying the new image")
    best = verified(job, best)
    if best.doubt and job.program.data:
        return best
    if best.doubt and any(room.size for room in job.program.machine.fast.values()):
        return verified(job, link_flash_only(job, best.doubt))
    if config.layout.split and not config.layout.plan:
        step("Copying the hot paths")
        split = verified(job, link_hot_paths(job, best))
        old, new = (lateness(config, each.verified_runs) for each in (best, split))
        if split.doubt or old == new:
            return split_or_whole(job, split, best)
        return split if new < old else best.with_note(NotSplit("late"))
    return best
