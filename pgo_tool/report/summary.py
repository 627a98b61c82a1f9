"""The few lines that a link prints."""

from collections.abc import Iterator

from pgo_tool.report.columns import table
from pgo_tool.report.overview import carry_over, costly_allocations, totals, untrained_code
from pgo_tool.report.result import FastUse, Result
from pgo_tool.report.worst_cases import as_time, worst_rows
from pgo_tool.support.wording import counted, growth, printable

_LISTED_WORKLOADS = 12
_LISTED_HANDLERS = 6
_PARTS = {
    "in the core": "core_cycles",
    "waiting for code": "code_stall_cycles",
    "waiting for data": "data_stall_cycles",
}


def summary(result: Result) -> str:
    lines = [f"pgo-layout: {result.image}", *(f"  {each}" for each in result.caches_off)]
    rows = [("workload", "modelled cycles", "misses")]
    for workload in result.workloads[:_LISTED_WORKLOADS]:
        old, new = workload.baseline, workload.optimized
        name = workload.name + " (held out)" * workload.held_out
        rows.append((name, _change(old.cycles, new.cycles), _change(old.misses, new.misses)))
    if result.workloads:
        lines += table(rows)
    if hidden := len(result.workloads[_LISTED_WORKLOADS:]):
        lines.append(f"  and {hidden} more workloads in report.json")
    if result.workloads:
        lines += table([("of those cycles", "by weight"), *_split(result)])
    lines += [*_loads(result), *_worst_cases(result)]
    for memory in result.fast:
        lines.append(
            f"  {memory.name}: {memory.used:,} of {memory.room:,} bytes used, {_held(memory)}"
        )
    added = result.flash.optimized - result.flash.baseline
    lines.append(f"  flash: {added:+,} bytes ({added / max(result.flash.baseline, 1):+.1%})")
    if evidence := _evidence(result):
        lines.append(f"  {evidence}")
    remarks = carry_over(result), untrained_code(result), printable(costly_allocations(result))
    lines += [f"  {each}" for each in remarks if each]
    lines += [f"  note: {note}" for note in result.notes]
    return "\n".join([*lines, ""])


def _held(memory: FastUse) -> str:
    parts = [counted(memory.functions, "function")] * bool(memory.functions or not memory.used)
    parts += [f"{counted(memory.objects, 'object')} in {memory.data:,} bytes"] * bool(memory.data)
    parts += [f"a stack of {memory.stack:,} bytes"] * bool(memory.stack)
    return ", ".join(parts) or counted(0, "function")


def _split(result: Result) -> Iterator[tuple[str, str]]:
    for title, figure in _PARTS.items():
        old, new = totals(result.workloads, figure)
        if old or new:
            yield title, _change(round(old), round(new))


def _loads(result: Result) -> list[str]:
    rows = [
        (workload.name, f"{load.baseline:.1%} -> {load.optimized:.1%}")
        for workload in result.workloads[:_LISTED_WORKLOADS]
        if (load := workload.load)
    ]
    return table([("workload", "CPU load"), *rows]) if rows else []


def _worst_cases(result: Result) -> list[str]:
    """All deadlines, the longest handlers, and any other that has become worse."""
    rows, most = worst_rows(result), len(result.deadlines) + _LISTED_HANDLERS
    shown = [row for n, row in enumerate(rows) if n < most or row.optimized > row.baseline]
    cells = [("worst call observed", "modelled cycles", f"deadline at {result.clock / 1e6:g} MHz")]
    for row in shown:
        limit = "" if row.limit is None else f"{row.limit:,} ({as_time(row.limit, result.clock)})"
        cells.append((row.title, _change(row.baseline, row.optimized), limit))
    lines = table([each[: 2 + bool(result.deadlines)] for each in cells]) if rows else []
    if hidden := len(rows) - len(shown):
        lines.append(f"  and {counted(hidden, 'more handler')} in report.json")
    return lines


def _evidence(result: Result) -> str:
    """What was proved of the image, and what was only run."""
    parts = []
    if proof := result.proved:
        parts.append(
            f"proved: each byte is the baseline's, ours, or one of {proof.relocations:,} "
            "relocations to the same target"
        )
    if not result.compared:
        parts.append("not verified by execution")
    elif result.published == "optimized":
        parts.append(f"only run, and verified against the baseline: {', '.join(result.compared)}")
    return "; ".join(parts)


def _change(old: int, new: int) -> str:
    return f"{old:,} -> {new:,}" + (f" ({growth(old, new)})" if old else "")
