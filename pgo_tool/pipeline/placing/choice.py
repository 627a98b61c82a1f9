"""Links and verifies each kind of layout that pgo.toml allows, and takes the fastest."""

from collections.abc import Callable
from functools import partial

from pgo_tool.emit.plan_file import read_reached
from pgo_tool.errors import UsageError
from pgo_tool.pipeline.placing.candidates import Candidate, Profiled
from pgo_tool.pipeline.placing.kept import reached, start_from
from pgo_tool.pipeline.placing.relink import Linked, LinkFailed
from pgo_tool.pipeline.placing.replay import replay
from pgo_tool.pipeline.placing.search import link_best
from pgo_tool.pipeline.placing.splitting import link_split
from pgo_tool.pipeline.storage.cached import searched
from pgo_tool.pipeline.verification.acceptance import accept


def choose(job: Profiled, step: Callable[[str], None], notes: list[str]) -> Candidate:
    """It may be the baseline. Adds to `notes`."""
    config, rules, baseline = job.project.config, job.rules, job.baseline
    search = partial(_search, job, step)
    if kept := config.layout.start_from:
        step("Trying the kept plan")
        chosen = start_from(kept, job, notes, search)
    else:
        chosen = search(notes)
    asked_for = rules.pinned or rules.preferred or config.layout.plan or config.imported
    is_better = job.cycles(chosen.runs) < job.cycles(baseline.runs)
    if not (asked_for or is_better or chosen.linked is baseline.linked):
        notes.append("The layout is no better than the baseline, so the baseline is published.")
        return baseline._replace(reached=chosen.reached)
    chosen.linked.restore_files()
    return chosen


def _search(job: Profiled, step: Callable[[str], None], notes: list[str]) -> Candidate:
    config, best = job.project.config, job.baseline
    step("Laying the code out")
    if linked := _link_whole(job, notes):
        step("Verifying the new image")
        best = Candidate(linked, accept(job.project, linked, job.baseline.runs), linked.plan)

    if config.layout.split and config.imported:
        notes.append("No hot path is copied: that takes workloads which all run in our simulator.")
    elif config.layout.split and not config.layout.plan:
        step("Copying the hot paths")
        best = _split_if_better(job, best, notes)
    stored = config.layout.plan
    return best._replace(reached=read_reached(stored) if stored else reached(job, best.runs))


def _link_whole(job: Profiled, notes: list[str]) -> Linked | None:
    project, path = job.project, job.project.config.layout.plan
    try:
        if path:
            linked = replay(project, path, job.rules, notes, job.profile)
        else:
            linked = searched(link_best, project, job.profile, job.rules)
    except LinkFailed as failure:
        if job.rules.pinned or path:
            raise UsageError(
                f"{project.folder / 'patched.ld'}: the linker refuses the layout that "
                f"{project.config.path} asks for. Ask for less.\n{failure}"
            ) from None
        notes.append(f"The linker refuses the layout, so the baseline is published:\n{failure}")
        return None
    if linked.plan.is_empty:
        notes.append("Nothing gains from moving, so the baseline is published.")
        return None
    return linked


def _split_if_better(job: Profiled, whole: Candidate, notes: list[str]) -> Candidate:
    try:
        linked = searched(link_split, job.project, job.profile, job.rules)
        runs = accept(job.project, linked, job.baseline.runs)
        if job.cycles(runs) < job.cycles(whole.runs):
            return Candidate(linked, runs, whole.whole_plan)
        reason = "whole functions are as fast"
    except LinkFailed as failure:
        reason = str(failure)
    notes.append(f"No hot path is copied: {reason}.")
    return whole
