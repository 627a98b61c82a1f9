"""What a result comes to, in the sentences that the terminal, Markdown and the page share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pgo_tool.elf.names import brief, readable, spellings
from pgo_tool.report.result import AllocationSite, Result, WorkloadResult
from pgo_tool.support.wording import counted, listed, share

_PROVED = " Each of its bytes is proved to be the baseline's, relocated alike, or ours."
_NAMED_SITES, _LEAST_SITE_SHARE = 3, 0.001
_PARTS = {
    "core_cycles": "The core",
    "code_stall_cycles": "Waiting for code",
    "data_stall_cycles": "Waiting for data",
}


class CyclePart(NamedTuple):
    title: str
    cycles: tuple[float, float]
    """In the baseline, and in the published image."""


def totals(workloads: Sequence[WorkloadResult], figure: str) -> tuple[float, float]:
    """A figure of `Cost` before and after, summed by the weights."""
    return (
        sum(w.weight * getattr(w.baseline, figure) for w in workloads),
        sum(w.weight * getattr(w.optimized, figure) for w in workloads),
    )


def gain(workloads: Sequence[WorkloadResult]) -> float:
    """The part of the modelled cycles that is saved."""
    old, new = totals(workloads, "cycles")
    return 1 - new / old if old else 0.0


def cycle_parts(workloads: Sequence[WorkloadResult]) -> list[CyclePart]:
    return [CyclePart(title, totals(workloads, figure)) for figure, title in _PARTS.items()]


def headroom(workloads: Sequence[WorkloadResult]) -> str:
    waiting, cycles = (totals(workloads, name)[1] for name in ("code_stall_cycles", "cycles"))
    text = f"Waiting for code is now {share(waiting, cycles)} of the modelled cycles."
    if not any(totals(workloads, "data_stall_cycles")):
        text += " No wait for data is counted here, though a board may have some."
    return text


def evidence(result: Result) -> Iterator[tuple[str, str]]:
    """Headings and texts that keep what is proved apart from what was only run."""
    if proof := result.proved:
        text = (
            f"Every loaded byte is accounted for: {proof.equal_bytes:,} are the baseline's, "
            f"{proof.our_bytes:,} are ours (boot copy, copies, veneers, padding), and the rest are "
            f"in {counted(proof.relocations, 'relocation')} to the same targets. That does not "
            "cover how the firmware uses an address that has changed."
        )
        yield "Proved", text
    was_run = result.compared and result.published == "optimized"
    yield "Only run" if was_run else "Verification", _runs(result)
    for heading, text in (
        ("Coverage", coverage(result)),
        ("Unseen input", carry_over(result)),
        ("Untrained code", untrained_code(result)),
    ):
        if text:
            yield heading, text


def verification(result: Result) -> str:
    return _runs(result) + _PROVED * bool(result.proved)


def _runs(result: Result) -> str:
    if not result.compared:
        return "The image is not verified by execution: no workload ran it."
    if result.published == "baseline":
        return "The baseline is published as it was linked. Every workload ran on it."
    return (
        f"The image was booted from its load addresses, and ran "
        f"{counted(len(result.workloads), 'workload')} as the baseline does. "
        f"Compared: {', '.join(result.compared)}."
    )


def carry_over(result: Result) -> str:
    """Empty if no workload is held out."""
    held_out = [workload for workload in result.workloads if workload.held_out]
    if not held_out or result.published == "baseline":
        return ""
    training = [workload for workload in result.workloads if not workload.held_out]
    unseen, trained = gain(held_out), gain(training)
    text = f"held-out workloads take {_fewer(unseen)} modelled cycles"
    if training:
        text += f", and the training workloads {_fewer(trained)}"
    if unseen <= 0:
        verdict = "The gain does not carry over"
    elif unseen >= trained:
        verdict = "The gain carries over"
    else:
        verdict = f"{min(unseen / trained, 0.99):.0%} of the gain carries over"
    slower = [w.name for w in held_out if w.optimized.cycles > w.baseline.cycles]
    return f"{verdict}: {text}." + (f" Slower than before: {listed(slower)}." if slower else "")


def untrained_code(result: Result) -> str:
    """Names the functions that wait longest for want of training. Empty if none waits."""
    held_out = sum(w.optimized.cycles for w in result.workloads if w.held_out)
    waiting = [f for f in result.functions if not f.trained and f.optimized.code_stall_cycles]
    if not (held_out and waiting) or result.published == "baseline":
        return ""
    waiting.sort(key=lambda function: -function.optimized.code_stall_cycles)
    stalls = sum(function.optimized.code_stall_cycles for function in waiting)
    names = [brief(readable(function.name)) for function in waiting]
    return (
        f"Training never ran {listed(names)}. Waiting for that "
        f"code takes {share(stalls, held_out)} of the held-out cycles, which is roughly what "
        "training on it would gain."
    )


def all_cycles(result: Result) -> int:
    return sum(workload.optimized.cycles for workload in result.workloads)


def site_name(site: AllocationSite) -> str:
    return brief(spellings(site.function)[-1]) + f" ({site.file}:{site.line})" * bool(site.line)


def costly_allocations(result: Result) -> str:
    """Empty if no site's blocks are waited for long."""
    cycles = all_cycles(result)
    sites = [
        f"{site_name(site)} {share(site.stall_cycles, cycles)}"
        for site in result.allocations[:_NAMED_SITES]
        if site.stall_cycles >= _LEAST_SITE_SHARE * cycles
    ]
    return f"cycles that wait for blocks allocated in: {', '.join(sites)}" * bool(sites)


def coverage(result: Result) -> str:
    code, reached, trained = result.coverage.code, result.coverage.reached, result.coverage.trained
    if not result.workloads or not code.bytes:
        return ""
    text = (
        f"The workloads reach {share(reached.bytes, code.bytes)} of the {code.bytes:,} bytes of "
        f"code, in {reached.functions:,} of {counted(code.functions, 'function')}."
    )
    held_out = [workload for workload in result.workloads if workload.held_out]
    if not held_out:
        return text
    untrained = sum(workload.untrained for workload in held_out)
    executed = sum(workload.baseline.instructions for workload in held_out)
    return (
        f"{text} Training reaches {share(trained.bytes, code.bytes)}. Of the held-out "
        f"instructions, {share(untrained, executed)} are in functions that it never ran."
    )


def _fewer(saved: float) -> str:
    return f"{abs(saved):.1%} {'more' if saved < 0 else 'fewer'}"
