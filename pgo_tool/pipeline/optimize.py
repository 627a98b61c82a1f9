"""The job, from a linked baseline to a verified image and its report."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from msgspec import structs

from pgo_tool.config.load import declared_inputs
from pgo_tool.config.schema import Config
from pgo_tool.emit.plan_file import Reached, read_reached
from pgo_tool.emit.priorities import priority_text
from pgo_tool.errors import UsageError
from pgo_tool.layout.ranking import rank
from pgo_tool.model import Plan, Profile, Rules, Run
from pgo_tool.pipeline.checks import check_image, passed, with_findings
from pgo_tool.pipeline.imports import Subject, with_imports
from pgo_tool.pipeline.placing.kept import Candidate, reached, start_from
from pgo_tool.pipeline.placing.relink import Linked, LinkFailed, relink
from pgo_tool.pipeline.placing.replay import replay, text_of_plan
from pgo_tool.pipeline.placing.search import link_best
from pgo_tool.pipeline.placing.splitting import link_split
from pgo_tool.pipeline.project.read import Project, leaving_room, read_project
from pgo_tool.pipeline.project.remarks import own_placement_notes
from pgo_tool.pipeline.project.rules import project_rules
from pgo_tool.pipeline.project.safety import external_memory_notes
from pgo_tool.pipeline.results.figures import describe_result, weighted_cycles
from pgo_tool.pipeline.results.report_files import write_reports
from pgo_tool.pipeline.results.sweeps import sweep_figures
from pgo_tool.pipeline.storage.cached import profiled_runs, searched
from pgo_tool.pipeline.storage.stamp import Outcome, digest_of
from pgo_tool.pipeline.storage.store import open_store
from pgo_tool.pipeline.verification.acceptance import accept
from pgo_tool.pipeline.verification.runs import board_for
from pgo_tool.profiles.attribute import attribute
from pgo_tool.profiles.stored import encode_profile
from pgo_tool.report.result import Result
from pgo_tool.report.summary import summary
from pgo_tool.toolchain.command import LinkCommand


def optimize(
    config: Config,
    command: LinkCommand,
    baseline_path: Path,
    words: str,
    step: Callable[[str], None],
    amend: Callable[[Result], Result] = lambda result: result,
) -> Outcome:
    """`words` are what the baseline link printed. `step` is told of each long step."""
    project = read_project(config, command, baseline_path)
    baseline = Linked(project.elf, project.image, project.boot, Plan(), words)
    notes = _missing_function_sections(project) + external_memory_notes(project)
    rules = project_rules(project, notes)

    step("Running the workloads")
    store = open_store(config, project.folder)
    before = profiled_runs(board_for(project, baseline), config.workloads, store)
    project = leaving_room(project, before)
    weights = [workload.training_weight for workload in config.workloads]
    profile = attribute(project.image, before, weights) if any(weights) else None
    subject = Subject(project.elf, project.image, project.machine)
    profile = with_imports(profile, config.imported, subject, notes)

    notes += own_placement_notes(project, profile)

    # The links and the verification leave a core idle, which the sweep takes.
    sweep = ThreadPoolExecutor(1).submit(
        sweep_figures, config, project.image, profile, project.machine, rules
    )
    search = partial(_search, project, baseline, profile, rules, before, step)
    if kept := config.layout.start_from:
        step("Trying the kept plan")
        chosen = start_from(kept, project, profile, rules, before, notes, search)
    else:
        chosen = search(notes)
    linked, after, whole_plan, record = chosen

    asked_for = rules.pinned or rules.preferred or config.layout.plan or config.imported
    is_better = weighted_cycles(config, after) < weighted_cycles(config, before)
    if not (asked_for or is_better or linked is baseline):
        notes.append("The layout is no better than the baseline, so the baseline is published.")
        linked, after, whole_plan = baseline, before, baseline.plan

    result = amend(describe_result(project, linked, rules, profile, before, after, notes))
    result = structs.replace(result, **sweep.result())
    whole = linked.unsplit or linked.elf  # A copy has the frames and calls of its original.
    checked = check_image(whole, config, result.image) if config.checks else None
    result = with_findings(result, checked)
    _write_files(project, linked, whole_plan, profile, record)
    write_reports(result, project.folder, config.path)
    text = linked.words + summary(result) + passed(checked)
    return Outcome(linked.elf.path.name, digest_of(linked.elf.data), text, _inputs(project, before))


def _search(
    project: Project,
    baseline: Linked,
    profile: Profile | None,
    rules: Rules,
    before: tuple[Run, ...],
    step: Callable[[str], None],
    notes: list[str],
) -> Candidate:
    config = project.config
    step("Laying the code out")
    linked = _link_or_keep(project, baseline, profile, rules, notes)

    step("Verifying the new image")
    after = before if linked is baseline else accept(project, linked, before)
    whole_plan = linked.plan

    if config.layout.split and config.imported:
        notes.append("No hot path is copied: that takes workloads which all run in our simulator.")
    elif config.layout.split and not config.layout.plan:
        step("Copying the hot paths")
        linked, after = _split_if_better(project, profile, rules, before, (linked, after), notes)
    stored = config.layout.plan
    record = read_reached(stored) if stored else reached(project, before, after)
    return Candidate(linked, after, whole_plan, record)


def _split_if_better(
    project: Project,
    profile: Profile | None,
    rules: Rules,
    before: Sequence[Run],
    whole: tuple[Linked, tuple[Run, ...]],
    notes: list[str],
) -> tuple[Linked, tuple[Run, ...]]:
    try:
        linked = searched(link_split, project, profile, rules)
        after = accept(project, linked, before)
        if weighted_cycles(project.config, after) < weighted_cycles(project.config, whole[1]):
            return linked, after
        reason = "whole functions are as fast"
    except LinkFailed as failure:
        reason = str(failure).strip()
    notes.append(f"No hot path is copied: {reason}.")
    if not whole[0].plan.is_empty:  # The attempt has overwritten its files.
        relink(project, whole[0].plan).elf.path.write_bytes(whole[0].elf.data)
    return whole


def _link_or_keep(
    project: Project, baseline: Linked, profile: Profile | None, rules: Rules, notes: list[str]
) -> Linked:
    try:
        path = project.config.layout.plan
        linked = (
            replay(project, path, rules, notes, profile)
            if path
            else searched(link_best, project, profile, rules)
        )
    except LinkFailed as failure:
        words = str(failure).strip()
        if rules.pinned or project.config.layout.plan:
            raise UsageError(
                f"{project.folder / 'patched.ld'}: the linker refuses the layout that "
                f"{project.config.path} asks for. Ask for less.\n{words}"
            ) from None
        notes.append(f"The linker refuses the layout, so the baseline is published:\n{words}")
        return baseline
    if linked.plan.is_empty:
        notes.append("Nothing gains from moving, so the baseline is published.")
        return baseline
    return linked


def _missing_function_sections(project: Project) -> list[str]:
    lumps = [
        unit.source or unit.key.file
        for unit in project.image.units
        if unit.key.section == ".text"
        and not unit.key.member
        and not unit.source.lower().endswith((".s", ".o", ".obj"))  # Assembly, or start files.
        and len({function.offset for function in unit.functions}) > 1
    ]
    if not lumps:
        return []
    others = f" and {len(lumps) - 1} more files" if len(lumps) > 1 else ""
    return [
        f"The functions of {lumps[0] or 'the link-time code'}{others} can only move together. "
        "Compile with -ffunction-sections."
    ]


def _write_files(
    project: Project,
    linked: Linked,
    whole_plan: Plan,
    profile: Profile | None,
    record: Reached | None,
) -> None:
    """The priority file can only list whole functions."""
    image, folder = project.image, project.folder
    fast_count = sum(key in image.index for keys in whole_plan.fast.values() for key in keys)
    priorities = priority_text(image, rank(image, profile, whole_plan), fast_count)
    (folder / "priorities.asm").write_bytes(priorities.encode())
    (folder / "plan.toml").write_bytes(text_of_plan(project, linked, record).encode())
    if profile:
        (folder / "profile.json").write_bytes(encode_profile(profile, image))


def _inputs(project: Project, runs: Sequence[Run]) -> list[str]:
    scripts = [file.path.absolute() for file in project.patcher.home.script.files]
    opened = [path for run in runs for path in run.files_read]
    return list(dict.fromkeys(map(str, [*declared_inputs(project.config), *scripts, *opened])))
