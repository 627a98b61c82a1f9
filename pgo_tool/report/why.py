"""Explains the place of one function. The page and `--why` show the same lines."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from pgo_tool.elf.names import readable, spellings
from pgo_tool.report.columns import table
from pgo_tool.report.overview import site_name
from pgo_tool.report.result import Accessed, CopyPlace, FunctionResult, ObjectResult, Placed, Result
from pgo_tool.support.errors import UsageError
from pgo_tool.support.wording import counted, growth, listed, printable, share

_LISTED = 20


def explain(function: FunctionResult, instructions: int) -> Iterator[tuple[str, str]]:
    """Pairs of a heading and a text. `instructions` are those of all workloads."""
    old, new = function.baseline, function.optimized
    place = f"{counted(function.size, 'byte')} {_at(new)}"
    if old.memory != new.memory:
        place += f", moved from {old.memory or 'where it was'}"
    yield "Place", place
    yield "Why", f"{function.why[:1].upper()}{function.why[1:]}."
    if shared := function.section:
        others = counted(shared.functions - 1, "other function")
        place = f"{shared.name}, with {others}, in {shared.size:,} bytes"
        yield "Shares section", f"{place}. They move as one, and the reason is that of them all."
    if function.copies:
        largest = sorted(function.copies, key=lambda copy: -copy.size)
        yield "Copies", listed([f"{copy.size:,} bytes {_at(copy)}" for copy in largest])
    if new.instructions or old.instructions:
        executed = counted(new.instructions, "instruction")
        yield "Executes", f"{executed} in all workloads, {share(new.instructions, instructions)}"
        yield "Misses", _change(old.misses, new.misses)
        yield "Modelled cycles", _change(old.cycles, new.cycles)
        if new.code_stall_cycles or new.data_stall_cycles:
            data = f", {new.data_stall_cycles:,} for data" * bool(new.data_stall_cycles)
            yield "Still waits", f"{counted(new.code_stall_cycles, 'cycle')} for code{data}"
    elif function.trained and not instructions:
        yield "Executes", f"{counted(function.trained, 'instruction')} in the imported profile"
    if function.callers:
        callers = (
            f"{readable(c.name)} in {c.memory} ({counted(c.calls, 'call')})"
            for c in function.callers
        )
        yield "Main callers", ", ".join(callers)
    if function.others:
        yield "Other symbols", listed([readable(name) for name in function.others], 8)


def explain_object(each: ObjectResult) -> Iterator[tuple[str, str]]:
    """As `explain`, for a constant, a variable, the stack or the heap."""
    old, new = each.baseline, each.optimized
    if now := new or old:
        place = f"{counted(each.size, 'byte')} " * bool(each.size) + _at(now)
        is_moved = old and old.memory != now.memory
        yield "Place", place + (f", moved from {old.memory}" if old and is_moved else "")
        why = each.why or ("the heap stays" if each.kind == "heap" else "no memory holds its kind")
        yield "Why", f"{why[:1].upper()}{why[1:]}."
        yield "Accesses", f"{counted(now.loads, 'load')} and {counted(now.stores, 'store')}"
    if old and new:
        yield "Misses", _change(old.misses, new.misses)
        yield "Stall cycles", _change(old.stall_cycles, new.stall_cycles)
    if each.others:
        yield "Other symbols", listed([readable(name) for name in each.others], 8)


def executed(result: Result) -> int:
    return sum(workload.optimized.instructions for workload in result.workloads)


def why_text(result: Result, functions: Sequence[FunctionResult | ObjectResult]) -> str:
    lines = []
    for function in functions[:_LISTED]:
        lines.append(readable(function.name) + f" ({function.source})" * bool(function.source))
        if isinstance(function, FunctionResult):
            rows = explain(function, executed(result))
        else:
            rows = explain_object(function)
        lines += [*table([*rows, *_allocations(result, function)]), ""]
    if hidden := len(functions[_LISTED:]):
        lines += [f"And {hidden:,} more, which --format json lists.", ""]
    return "".join(f"{printable(line)}\n" for line in lines[:-1])


def find_functions(result: Result, pattern: str) -> list[FunctionResult | ObjectResult]:
    """By symbol or source name; then without its class or Blackfin's underscore; then as a glob.

    The data that a workload uses counts too.
    """
    known: list[FunctionResult | ObjectResult] = [*result.functions]
    known += (each for each in result.objects if each.kind != "code")
    names = [
        [name for symbol in (function.name, *function.others) for name in spellings(symbol)]
        for function in known
    ]
    glob = pattern.strip().lower()
    tests: tuple[Callable[[str], bool], ...] = (
        lambda name: name == pattern,
        lambda name: name == f"_{pattern}" or name.endswith(f"::{pattern}"),
        lambda name: fnmatchcase(name.lower(), glob),
    )
    for test in tests:
        pairs = zip(known, names, strict=True)
        if found := [function for function, own in pairs if any(map(test, own))]:
            return found
    close = difflib.get_close_matches(pattern, {own[-1] for own in names}, n=3)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise UsageError(
        printable(
            f"{result.image} has no function '{pattern}'. "
            f"It may be misspelt, inlined or not linked.{hint}"
        )
    )


def _allocations(
    result: Result, subject: FunctionResult | ObjectResult
) -> Iterator[tuple[str, str]]:
    """The sites in a function, or for the heap all of them."""
    is_heap = isinstance(subject, ObjectResult) and subject.kind == "heap"
    sites = (site for site in result.allocations if is_heap or site.function == subject.name)
    for number, site in enumerate(sites):
        blocks = f"{counted(site.calls, 'block')} of {counted(site.bytes, 'byte')} in all"
        text = f"{site_name(site)}: {counted(site.stall_cycles, 'stall cycle')}, for {blocks}"
        yield "" if number else "Allocated in", text


def _at(placed: Placed | CopyPlace | Accessed) -> str:
    return f"in {placed.memory} " * bool(placed.memory) + f"at 0x{placed.address:08x}"


def _change(old: int, new: int) -> str:
    return f"{old:,} in the baseline, {new:,} now" + (f" ({growth(old, new)})" if old else "")
