"""The job, step by step, from a linked baseline to a verified image and its report."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from pgo_tool.config.load import declared_inputs
from pgo_tool.export.priorities import priority_text
from pgo_tool.layout.ranking import rank
from pgo_tool.model.notes import DataUnused, Notes, NotSplit, PlanLate, StackStays
from pgo_tool.pipeline.candidates import (
    Candidate,
    link_flash_only,
    link_hot_paths,
    link_whole_functions,
    split_or_whole,
    verified,
)
from pgo_tool.pipeline.checks import check_image, passed, with_findings
from pgo_tool.pipeline.data import ranked_data, with_chosen_data
from pgo_tool.pipeline.deadlines import (
    in_time_or_faster,
    require_calls,
    require_functions,
    search_in_time,
)
from pgo_tool.pipeline.held_out import held_out_notes
from pgo_tool.pipeline.kept import kept_without_search, new_or_kept, search_record, try_kept_plan
from pgo_tool.pipeline.limits import Limits, lateness
from pgo_tool.pipeline.profiling import profile_program
from pgo_tool.pipeline.replay import text_of_plan
from pgo_tool.pipeline.storage.stamp import Outcome, digest_of
from pgo_tool.pipeline.sweeps import sweep_for_report
from pgo_tool.pipeline.tagged_gain import reconsidering_notes
from pgo_tool.profile.stored import encode_profile
from pgo_tool.project.audit import audit
from pgo_tool.project.copy_moment import with_boot_copy
from pgo_tool.project.data import data_limits
from pgo_tool.project.data_rules import check_data_rules
from pgo_tool.project.held import with_held_code
from pgo_tool.project.memory_use import free_parts, observations_of, watched_registers
from pgo_tool.project.movable_data import with_limits
from pgo_tool.project.program import Job, Project
from pgo_tool.project.remarks import own_placement_notes, shared_section_notes
from pgo_tool.project.rules import project_rules
from pgo_tool.project.safety import bounds_checks
from pgo_tool.report.data_reasons import with_data_reasons
from pgo_tool.report.deadlines import with_worst_cases
from pgo_tool.report.figures import describe_result
from pgo_tool.report.files import write_reports
from pgo_tool.report.held_back import held_back_notes
from pgo_tool.report.result import Result
from pgo_tool.report.sentences import held_back_sentences, sentences
from pgo_tool.report.summary import summary
from pgo_tool.report.worst_cases import miss_lines
from pgo_tool.simulate.disturbed import disturbed_runs
from pgo_tool.support.errors import FirmwareError, UsageError
from pgo_tool.support.wording import printable


class Optimized(NamedTuple):
    job: Job[Project]
    chosen: Candidate
    result: Result
    """Its figures. The notes and the findings are added when it is written."""
    notes: Notes

    @property
    def lateness(self) -> float:
        return lateness(self.job.program.config, self.chosen.verified_runs)


def optimize(
    project: Project, step: Callable[[str], None], wishes: Limits | None = None
) -> Optimized:
    """Finds the fastest image that does as the baseline does. `step` is told of each long step.

    `wishes` are worst cases to keep to, as far as the deadlines leave room.
    """
    require_functions(project)
    check_data_rules(project)
    layout, workloads = project.config.layout, project.config.workloads
    facts = audit(project, watched_registers(project))
    project = with_held_code(project, facts)

    step("Running the workloads")
    board = replace(project.board, watched=tuple(free_parts(project).values()))
    runs, profile, profile_notes = profile_program(project, workloads, project.folder, board)
    require_calls(project.config, runs)
    disturbed = disturbed_runs(board, workloads)
    project = with_boot_copy(project, facts, runs, observations_of(runs, disturbed))
    if project.machine.for_data:
        project = with_limits(project, data_limits(project, facts, runs))
    rules, rule_notes = project_rules(project, facts)
    notes = (*shared_section_notes(project), *rule_notes, *profile_notes)
    notes += tuple(own_placement_notes(project, profile))
    job = Job(project, rules, profile, runs, notes, disturbed)
    job = replace(job, notes=(*notes, *held_out_notes(job)))
    # The links and the verification leave a core idle, which the sweep takes.
    spare = ThreadPoolExecutor(1)
    sweeping, advice = spare.submit(sweep_for_report, job), spare.submit(reconsidering_notes, job)

    steered, placed, kept, best = job, job, None, None
    if layout.start_from:
        step("Trying the kept plan")
        kept = try_kept_plan(job, layout.start_from)
        if kept.candidate and lateness(project.config, kept.candidate.verified_runs):
            job, kept = replace(job, notes=(*job.notes, PlanLate(kept.path.name))), None
        best = kept and kept_without_search(job, kept)
    if best is None:
        placed = with_chosen_data(job, lambda: sweeping.result()[0])
        search = partial(search_in_time, search=partial(_search, step=step), wishes=wishes or {})
        steered, best = _with_data_or_without(job, placed, search)
        steered = replace(job, rules=steered.rules)
        best = replace(best, search=search_record(job, best.verified_runs))
        if kept:
            is_late = kept.candidate and lateness(project.config, best.verified_runs)
            best = new_or_kept(job, best, kept, bool(is_late))
    chosen = in_time_or_faster(job, best)
    chosen.linked.restore_files()

    result = describe_result(steered, chosen.linked, chosen.verified_runs, chosen.proved)
    result = with_worst_cases(result, job, chosen.linked, chosen.verified_runs)
    result, of_data = with_data_reasons(result, job, chosen.linked, placed.program.data.decisions)
    sweep, rows, partitions = sweeping.result()
    doubts = held_back_notes(job, chosen.linked, result, sweep, bounds_checks(project, facts))
    result = structs.replace(result, sweep=rows, splits=partitions)
    notes = (*job.notes, *chosen.notes, *doubts, *of_data, *advice.result())
    return Optimized(job, chosen, result, notes)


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


def write_out(optimized: Optimized, baseline_printed: str) -> Outcome:
    """Runs [checks], and fills our folder. An error or a missed deadline is reported first."""
    job, chosen, result, notes = optimized
    project, config, linked = job.program, job.program.config, chosen.linked
    whole = linked.unsplit or linked.elf  # A copy has the frames and calls of its original.
    checked = check_image(whole, config, result.image) if config.checks else None
    result = structs.replace(result, notes=sentences(notes), held_back=held_back_sentences(notes))
    result = with_findings(result, checked)
    _write_plan_files(job, chosen)
    write_reports(result, project.folder, config.path)
    if optimized.lateness:
        lines = [*map(printable, miss_lines(result)), *(f"note: {note}" for note in result.notes)]
        raise FirmwareError(f"{result.image}: " + "\n".join(lines))
    printed = baseline_printed if linked.elf is project.elf else linked.printed
    text = printed + summary(result) + passed(checked)
    return Outcome(linked.published.path.name, digest_of(linked.published.data), text, _inputs(job))


def _write_plan_files(job: Job[Project], chosen: Candidate) -> None:
    """Writes the files that another build can start from: priorities, plan and profile."""
    project, image, whole = job.program, job.program.image, chosen.whole_plan
    fast_count = sum(key in image.index for keys in whole.fast.values() for key in keys)
    data = ranked_data(project, chosen.linked.plan.data)
    priorities = priority_text(image, rank(image, job.profile, whole), fast_count, data)
    (project.folder / "priorities.asm").write_bytes(priorities.encode())
    plan = text_of_plan(project, chosen.linked, chosen.search)
    (project.folder / "plan.toml").write_bytes(plan.encode())
    if job.profile:
        (project.folder / "profile.json").write_bytes(encode_profile(job.profile, image))


def _inputs(job: Job[Project]) -> list[str]:
    scripts = [file.path.absolute() for file in job.program.code_section.script.files]
    opened = [path for run in job.runs for path in run.files_read]
    return list(dict.fromkeys(map(str, [*declared_inputs(job.program.config), *scripts, *opened])))
