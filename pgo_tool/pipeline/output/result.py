"""Describes the chosen image, and writes that down."""

from typing import NamedTuple

from msgspec import structs

from pgo_tool.config.load import declared_inputs
from pgo_tool.export.priorities import priority_text
from pgo_tool.layout.ranking import rank
from pgo_tool.model.audit import Audit
from pgo_tool.model.notes import Notes
from pgo_tool.pipeline.checks import check_image, passed, with_findings
from pgo_tool.pipeline.choice.best import Choice
from pgo_tool.pipeline.choice.candidates import Candidate
from pgo_tool.pipeline.measure.limits import lateness
from pgo_tool.pipeline.measure.sweeps import Swept
from pgo_tool.pipeline.plans.data import ranked_data
from pgo_tool.pipeline.plans.replay import text_of_plan
from pgo_tool.pipeline.storage.stamp import Outcome, digest_of
from pgo_tool.profile.stored import encode_profile
from pgo_tool.project.program import Job, Project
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
from pgo_tool.support.errors import FirmwareError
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


def described(choice: Choice, facts: Audit, swept: Swept, advice: Notes) -> Optimized:
    job, chosen, data = choice
    linked, runs = chosen.linked, chosen.verified_runs
    result = describe_result(job, linked, runs, chosen.proved)
    result, of_data = with_data_reasons(result, job, linked, data.decisions)
    result = with_worst_cases(result, job, linked, runs)
    doubts = held_back_notes(job, linked, result, swept.sweep, bounds_checks(job.program, facts))
    result = structs.replace(result, sweep=swept.rows, splits=swept.partitions)
    return Optimized(job, chosen, result, (*job.notes, *chosen.notes, *doubts, *of_data, *advice))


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
