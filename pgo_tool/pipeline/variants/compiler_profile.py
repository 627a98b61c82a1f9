"""The job with compiler-profile on: compile again, and lay that build out instead."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import structs

from pgo_tool.model import Run
from pgo_tool.model.notes import Note, Recompiled, RecompiledUnused, SourcesKept
from pgo_tool.pipeline.choice.deadlines import Untimed
from pgo_tool.pipeline.measure.limits import lateness
from pgo_tool.pipeline.output.result import Optimized
from pgo_tool.pipeline.variants.reconsider import optimize_reconsidered
from pgo_tool.project.audit import audit
from pgo_tool.project.from_link import read_project
from pgo_tool.project.held import with_held_code
from pgo_tool.project.program import Project
from pgo_tool.recompile.build import build_with_profile
from pgo_tool.recompile.padding import with_delays_in_line
from pgo_tool.report.deadlines import with_baseline
from pgo_tool.report.result import Flash, Result
from pgo_tool.simulate.run import run_workloads
from pgo_tool.support.errors import UsageError
from pgo_tool.toolchain.linker import link_again
from pgo_tool.verify.recompiled import doubt_of_workloads, doubts_of_recompiled


def optimize_recompiled(plain: Project, step: Callable[[str], None], database: Path) -> Optimized:
    """Lays the recompiled build out, or the `plain` one if that is as fast, or safer."""
    config, output = plain.config, plain.folder / "profiled.elf"
    if all(workload.held_out for workload in config.workloads):
        raise UsageError(
            f"{config.path}: compiler-profile needs a [[workload]] to train on. Add one."
        )
    step("Running the workloads on the plain build")
    before = run_workloads(plain.board, config.workloads, keep_trace=False)
    if doubt := doubt_of_workloads(plain, before):
        return _without_recompiling(plain, step, doubt)
    audited = with_held_code(plain, audit(plain))
    build = build_with_profile(audited, before, database, step)
    kept = SourcesKept(build.kept, build.kept_list)
    if not build.recompiled:
        return _without_recompiling(plain, step, RecompiledUnused("no object"), kept)
    if not (outcome := link_again(build.command, output, {}, [])).ok:
        refused = RecompiledUnused("refused", outcome.printed.strip())
        return _without_recompiling(plain, step, refused, kept)

    recompiled = with_delays_in_line(audited, read_project(config, build.command, output))
    step("Verifying the recompiled image")
    if doubt := next(doubts_of_recompiled(audited, recompiled, before), None):
        return _without_recompiling(plain, step, doubt, kept)
    try:
        job, chosen, result, notes = optimized = optimize_reconsidered(recompiled, step)
    except Untimed:  # The compiler has inlined it.
        return _without_recompiling(plain, step, RecompiledUnused("untimed"), kept)
    if optimized.lateness:
        other = _without_recompiling(plain, step, RecompiledUnused("late"), kept)
        if other.lateness <= optimized.lateness:
            return other
    elif job.cycles(chosen.verified_runs) >= job.cycles(before) and not lateness(config, before):
        return _without_recompiling(plain, step, RecompiledUnused("no faster"), kept)
    count = Recompiled(build.recompiled, build.recompiled + len(build.kept))
    return Optimized(job, chosen, _against(result, plain, before), (count, kept, *notes))


def _without_recompiling(plain: Project, step: Callable[[str], None], *why: Note) -> Optimized:
    optimized = optimize_reconsidered(plain, step)
    return optimized._replace(notes=(*why, *optimized.notes))


def _against(result: Result, plain: Project, before: Sequence[Run]) -> Result:
    """The result, with the plain build as its baseline."""
    result = with_baseline(result, before)
    return structs.replace(
        result,
        published="optimized",
        compared=[name for name in result.compared if name != "path taken"],
        workloads=[
            structs.replace(workload, baseline=run.cost)
            for workload, run in zip(result.workloads, before, strict=True)
        ],
        flash=Flash(plain.image.flash_bytes, result.flash.optimized),
    )
