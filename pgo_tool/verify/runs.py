"""Runs an image as it would be flashed, and holds it against the baseline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from pgo_tool.isa.thumb.encode import WIDE_BYTES
from pgo_tool.model import Evidence, Image, Run, Span
from pgo_tool.project.program import Project
from pgo_tool.relink.link import Linked, LinkFailed
from pgo_tool.simulate.board import Board
from pgo_tool.simulate.run import run_boot_copy, run_workloads
from pgo_tool.simulate.session import MovedCodeError
from pgo_tool.split.routing import Routed
from pgo_tool.support.errors import FirmwareError
from pgo_tool.verify.printed_addresses import with_old_addresses

_DISPLACED = (
    "\nIts data and heap have moved up in {}, to make room for code. If its output depends on "
    "their addresses, as a seed may, name those lines in the workload's ignore-lines."
)
_REMEDY = (
    "The firmware may depend on where its code is. Keep that code in place with exclude under "
    "[layout], or name lines that show addresses, sizes or times in the workload's ignore-lines."
)
_COPY_HINT = "\nIf start-up clears or sets up fast memory, add copy-before under [target]."


def board_for(project: Project, linked: Linked) -> Board:
    board = linked.program(project).board
    copied = tuple(linked.fast.values())
    if linked.routed and linked.routed.spares_literals:
        board = _with_untimed_additions(board, linked.routed, linked.image)
    return replace(board, copied=copied, filled=linked.filled, flashed=linked.published)


def _with_untimed_additions(board: Board, routed: Routed, image: Image) -> Board:
    """Time must pass as in the baseline, so each movt of ours and each stub takes none."""
    units = [
        image.units[image.index[u.key]] for u in routed.image.units[routed.program.first_copy :]
    ]
    fragments = routed.program.fragments
    added = (
        unit.address + immediate.at + WIDE_BYTES
        for unit, fragment in zip(units, fragments, strict=False)
        for immediate in fragment.immediates
    )
    stubs = (Span(unit.address, unit.end) for unit in units[len(fragments) :])
    return replace(board, added=tuple(sorted(added)), glue=(*board.glue, *stubs))


def verify(project: Project, linked: Linked, baseline: Sequence[Run]) -> tuple[Run, ...]:
    """Runs the image, and compares each run with the baseline's.

    Without workloads, only the boot copy runs. Raises LinkFailed if the firmware does not let moved
    code run, or may mind that its data made room for that, and FirmwareError for other differences.
    """
    board = board_for(project, linked)
    try:
        if (linked.fast or linked.filled) and not project.isa.is_loaded_in_place:
            reset = linked.elf.word(linked.elf.addresses["__pgo_reset_next"])
            run_boot_copy(board, project.isa.code_address(reset))
        runs = run_workloads(board, project.config.workloads, keep_trace=False)
    except MovedCodeError as error:
        raise LinkFailed(f"with the new layout, {error}") from None
    except FirmwareError as error:
        hint = _COPY_HINT if linked.fast and not project.late_copy else ""
        raise FirmwareError(f"verification failed: with the new layout, {error}{hint}") from None
    for before, after in zip(baseline, runs, strict=True):
        comparable = with_old_addresses(before, after, project.elf, linked.elf)
        if difference := output_difference(before, comparable):
            problem = f"workload '{before.workload}': {difference}"
            if shared := sorted(project.displaced.keys() & linked.fast.keys()):
                raise LinkFailed(problem + _DISPLACED.format(" and ".join(shared)))
            raise FirmwareError(f"verification failed: {problem}\n{_REMEDY}")
    return runs


def compared(runs: Sequence[Run]) -> list[str]:
    """What `verify` had to compare."""
    evidence = {
        "output": any(run.output for run in runs),
        "files written": any(run.files_written for run in runs),
        "peripheral writes": any(run.evidence and run.evidence.write_count for run in runs),
        "path taken": any(shows_nothing(run) for run in runs),
        "exit status": any(run.exited for run in runs),
    }
    return [name for name, present in evidence.items() if present]


def output_difference(before: Run, after: Run) -> str | None:
    if before.output != after.output:
        lines = zip_longest(
            *(run.output.splitlines(keepends=True) for run in (before, after)), fillvalue=b""
        )
        number, (old, new) = next(
            (n, pair) for n, pair in enumerate(lines, 1) if pair[0] != pair[1]
        )
        return (
            f"its output differs in line {number}.\n"
            f"  baseline:   {str(old[:200])[1:]}\n  new layout: {str(new[:200])[1:]}"
        )
    for name in sorted({*before.files_written, *after.files_written}):
        if before.files_written.get(name, ...) != after.files_written.get(name, ...):
            return f"the file {name} that it writes differs."
    if before.evidence and after.evidence:
        if difference := _write_difference(before.evidence, after.evidence):
            return difference
        if shows_nothing(before) and before.evidence.path != after.evidence.path:
            return "it shows nothing, so its path through the code was compared, and that differs."
    if before.exited != after.exited:
        return "it exits with only one of the two layouts."
    return None


def shows_nothing(run: Run) -> bool:
    return not (run.output or run.files_written or (run.evidence and run.evidence.write_count))


def _write_difference(before: Evidence, after: Evidence) -> str | None:
    count = min(len(before.writes), len(after.writes))
    unequal = before.writes[:count] != after.writes[:count]
    both_addresses = before.pointers[:count] & after.pointers[:count]
    differs = unequal[:, 0] | unequal[:, 1] & ~both_addresses
    if differs.any():
        index = int(differs.argmax())
        old, new = ("0x{1:08x} to 0x{0:08x}".format(*e.writes[index]) for e in (before, after))
        return (
            f"its write number {index + 1} to a peripheral differs.\n"
            f"  baseline:   {old}\n  new layout: {new}"
        )
    if before.write_count != after.write_count:
        return f"it writes to peripherals {after.write_count} times, not {before.write_count}."
    return None
