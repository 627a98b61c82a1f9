"""Runs the workloads on the plain image, and keeps what shows whether they did their work."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from pgo_tool.config.simulation import WorkloadTable
from pgo_tool.model import Run
from pgo_tool.model.notes import Notes, Preoccupied
from pgo_tool.pipeline.storage.cached_runs import profiled_runs
from pgo_tool.pipeline.storage.stamp import digest_of
from pgo_tool.pipeline.storage.store import Store
from pgo_tool.simulate.board import Board
from pgo_tool.simulate.host.console import WorkloadError
from pgo_tool.simulate.time_spent import Functions, preoccupations

_LONGEST_NAME = 100


def run_and_keep_output(
    board: Board, workloads: Sequence[WorkloadTable], store: Store | None, folder: Path | None
) -> tuple[tuple[Run, ...], Notes]:
    """Each workload's output goes to a file in `folder`, as does that of one that fails."""
    try:
        runs = profiled_runs(board, workloads, store)
    except WorkloadError as error:
        _keep(folder, error.workload, error.output)
        raise
    for run in runs:
        _keep(folder, run.workload, run.whole_output or run.output)
    functions = Functions(board.elf)
    return runs, tuple(
        Preoccupied(run.workload, finding)
        for run in runs
        for finding in preoccupations(run.recording, run.activity, functions)
    )


def _keep(folder: Path | None, workload: str, output: bytes) -> None:
    if folder:
        name = quote(workload, safe=" ")
        if len(name) > _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME]}-{digest_of(name.encode())[:8]}"
        (folder / f"output-{name}.txt").write_bytes(output)
