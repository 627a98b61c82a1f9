"""The job, step by step, from a linked baseline to a verified image and its figures."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pgo_tool.pipeline.choice.best import choose
from pgo_tool.pipeline.choice.deadlines import require_calls, require_functions
from pgo_tool.pipeline.measure.held_out import held_out_notes
from pgo_tool.pipeline.measure.limits import Limits
from pgo_tool.pipeline.measure.profiling import profile_program
from pgo_tool.pipeline.measure.sweeps import sweep_for_report
from pgo_tool.pipeline.measure.tagged_gain import reconsidering_notes
from pgo_tool.pipeline.output.result import Optimized, described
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
from pgo_tool.simulate.disturbed import disturbed_runs


def optimize(
    project: Project, step: Callable[[str], None], wishes: Limits | None = None
) -> Optimized:
    """Finds the fastest image that does as the baseline does. `step` is told of each long step.

    `wishes` are worst cases to keep to, as far as the deadlines leave room.
    """
    require_functions(project)
    check_data_rules(project)
    facts = audit(project, watched_registers(project))
    project = with_held_code(project, facts)

    step("Running the workloads")
    workloads = project.config.workloads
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

    spare = ThreadPoolExecutor(1)  # The links and the verification leave a core idle.
    swept, advice = spare.submit(sweep_for_report, job), spare.submit(reconsidering_notes, job)
    choice = choose(job, lambda: swept.result().sweep, wishes or {}, step)
    return described(choice, facts, swept.result(), advice.result())
