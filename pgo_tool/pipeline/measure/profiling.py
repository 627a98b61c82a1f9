"""Profiles a program: runs its workloads, and imports the profiles that were made elsewhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pgo_tool.config.simulation import WorkloadTable
from pgo_tool.model import Profile, Run
from pgo_tool.model.notes import Notes
from pgo_tool.pipeline.storage.store import open_store
from pgo_tool.profile.attribute import attribute
from pgo_tool.profile.imports import Target, with_imports
from pgo_tool.project.program import Program
from pgo_tool.simulate.board import Board
from pgo_tool.support.errors import UsageError


class Profiling(NamedTuple):
    runs: tuple[Run, ...]
    profile: Profile | None
    """None if there is nothing to train on."""
    notes: Notes


def profile_program(
    program: Program,
    workloads: Sequence[WorkloadTable],
    folder: Path | None = None,
    board: Board | None = None,
) -> Profiling:
    """Runs the workloads on `board`, by default the program's own.

    Runs are cached in `folder`, unless the user names a shared cache."""
    runs: tuple[Run, ...] = ()
    notes: Notes = ()
    if workloads:
        from pgo_tool.pipeline.measure.workloads import (
            run_and_keep_output,  # It loads the simulator.
        )

        store = open_store(program.config, folder)
        runs, notes = run_and_keep_output(board or program.board, workloads, store, folder)
    weights = [workload.training_weight for workload in workloads]
    own = attribute(program.image, runs, weights, program.objects) if any(weights) else None
    target = Target(program.elf, program.image, program.machine, program.objects)
    profile, import_notes = with_imports(own, program.config.imported, target)
    return Profiling(runs, profile, (*notes, *import_notes))


def training_profile(program: Program) -> tuple[tuple[Run, ...], Profile, Notes]:
    """The runs and the profile of the workloads that are not held out. There must be one."""
    training = [workload for workload in program.config.workloads if not workload.held_out]
    runs, profile, notes = profile_program(program, training)
    if profile is None:
        raise UsageError(
            f"{program.config.path}: there is nothing to run. Add a [[workload]] that is not held "
            "out, or give a profile."
        )
    return runs, profile, notes
