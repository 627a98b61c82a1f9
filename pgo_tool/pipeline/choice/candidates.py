"""The images that a link may publish: how each is made, and which of two is better."""

from dataclasses import dataclass, field, replace

from pgo_tool.export.plan_file import SearchRecord
from pgo_tool.layout.heat import movable_code_waits
from pgo_tool.layout.score import replayed_cycles
from pgo_tool.layout.traffic import moved_profile
from pgo_tool.model import Plan, Run
from pgo_tool.model.claims import Claim, ClaimCause
from pgo_tool.model.notes import (
    FastMemoryUnused,
    LayoutUnused,
    Note,
    Notes,
    NotSplit,
    ProfileReplayed,
)
from pgo_tool.pipeline.plans.cached import searched
from pgo_tool.pipeline.plans.replay import replay
from pgo_tool.pipeline.plans.search import link_best
from pgo_tool.pipeline.plans.splitting import link_split
from pgo_tool.project.claims import with_claims
from pgo_tool.project.program import Job, Project
from pgo_tool.relink.link import Linked, LinkFailed, as_linked
from pgo_tool.support.errors import FirmwareError, UsageError
from pgo_tool.verify.acceptance import accept
from pgo_tool.verify.proof import Proved


@dataclass(frozen=True)
class Candidate:
    """A linked image that may be published."""

    linked: Linked
    whole_plan: Plan
    """The best plan without copies, for the priority file."""
    runs: tuple[Run, ...] | None = None
    """None until the image is verified."""
    search: SearchRecord | None = None
    proved: Proved | None = field(default=None, kw_only=True)
    notes: Notes = ()
    doubt: str | None = None
    """Why the linker or the proof refused the layout, if the baseline stands in for that."""

    @property
    def verified_runs(self) -> tuple[Run, ...]:
        assert self.runs is not None
        return self.runs

    def with_note(self, note: Note) -> "Candidate":
        return replace(self, notes=(*self.notes, note))


def baseline(job: Job[Project], *notes: Note) -> Candidate:
    return Candidate(as_linked(job.program), Plan(), job.runs, notes=notes)


def link_whole_functions(job: Job[Project]) -> Candidate:
    """Searches for a plan or replays the stored one, and links it. Failing that, the baseline."""
    project, path = job.program, job.program.config.layout.plan
    notes: Notes = ()
    try:
        if path:
            linked, notes = replay(project, path, job.rules, job.profile)
        else:
            linked = searched(link_best, job)
    except LinkFailed as failure:
        if is_asked_for(job):
            problem = "the layout that it asks for cannot be linked. Ask for less."
            raise UsageError(f"{project.config.path}: {problem}\n{failure}") from None
        return _refused(job, failure)
    if linked.plan.is_empty:
        return baseline(job, *notes, LayoutUnused("empty"))
    return Candidate(linked, linked.plan, notes=notes)


def link_hot_paths(job: Job[Project], whole: Candidate) -> Candidate:
    """Searches for a plan with copies of hot paths, and links it. Failing that, `whole`."""
    if job.program.config.imported:
        return whole.with_note(NotSplit("imported"))
    try:
        return replace(whole, linked=searched(link_split, job, reads_code=True), runs=None)
    except LinkFailed as failure:
        return whole.with_note(NotSplit("failed", str(failure)))


def link_flash_only(job: Job[Project], doubt: str) -> Candidate:
    """Orders flash and leaves fast memory alone, after a layout that used it was refused."""
    claims = [Claim(site.span, ClaimCause.TOUCHED, "") for site in job.program.sites]
    ordered = link_whole_functions(replace(job, program=with_claims(job.program, claims)))
    return (
        ordered
        if ordered.doubt
        else replace(ordered, notes=(FastMemoryUnused(doubt), *ordered.notes))
    )


def verified(job: Job[Project], candidate: Candidate) -> Candidate:
    """The candidate with its runs, or the baseline if the proof leaves a doubt.

    Raises FirmwareError if a workload does not do as it did in the baseline.
    """
    if candidate.runs is not None:
        return candidate
    try:
        proved, runs = accept(job, candidate.linked)
    except LinkFailed as failure:
        has_fallback = candidate.linked.is_kept or candidate.proved  # A new search, or `whole`.
        if is_asked_for(job) and not has_fallback:
            raise FirmwareError(f"verification failed: {failure}") from None
        return _refused(job, failure)
    return replace(candidate, runs=runs, proved=proved)


def is_asked_for(job: Job[Project]) -> bool:
    """Whether the baseline cannot stand in, as the user has said where code must be."""
    return bool(job.rules.pinned or job.program.config.layout.plan)


def _refused(job: Job[Project], failure: LinkFailed) -> Candidate:
    return replace(baseline(job, LayoutUnused("refused", str(failure))), doubt=str(failure))


def split_or_whole(job: Job[Project], split: Candidate, whole: Candidate) -> Candidate:
    if split.doubt:
        return whole.with_note(NotSplit("failed", split.doubt))
    is_faster = job.cycles(split.verified_runs) < job.cycles(whole.verified_runs)
    if is_faster or split.linked is whole.linked:
        return split
    return whole.with_note(NotSplit("no faster"))


def layout_or_baseline(job: Job[Project], best: Candidate) -> Candidate:
    """The baseline wins unless the layout is faster, or the user has asked for it."""
    if best.linked.elf is job.program.elf:
        return best
    is_faster = job.cycles(best.verified_runs) < job.cycles(job.runs)
    if job.program.config.imported:  # It cannot be run again. Without an order it is trusted.
        replayed = _replayed(job, best.linked)
        best = best.with_note(replayed) if replayed else best
        is_faster = not replayed or replayed.new_cycles < replayed.old_cycles
    if is_faster or job.rules.preferred or is_asked_for(job) or _has_asked_data(best):
        return best
    return replace(baseline(job, *best.notes, LayoutUnused("no better")), search=best.search)


def _has_asked_data(best: Candidate) -> bool:
    grounds = {decision.ground for decision in best.linked.plan.data.decisions.values()}
    return bool(grounds & {"pinned", "priority"})


def _replayed(job: Job[Project], linked: Linked) -> ProfileReplayed | None:
    project, profile = job.program, job.profile
    if not (profile and profile.has_order and movable_code_waits(project.image, project.machine)):
        return None
    old, new = (
        replayed_cycles(image, moved_profile(profile, project.image, image), project.machine)
        for image in (project.image, linked.image)
    )
    return ProfileReplayed(old, new)
