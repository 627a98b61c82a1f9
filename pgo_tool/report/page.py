"""report.html: one file, which needs nothing from the network."""

from collections.abc import Callable, Sequence
from heapq import nlargest
from importlib.resources import files
from typing import NamedTuple

import msgspec
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from pgo_tool import __version__
from pgo_tool.elf.names import readable, spellings
from pgo_tool.report import overview, worst_cases
from pgo_tool.report.causes import Contribution
from pgo_tool.report.charts import history_charts, set_chart, sweep_chart
from pgo_tool.report.comparison import Comparison
from pgo_tool.report.history import Entry
from pgo_tool.report.outline import changes, verdict
from pgo_tool.report.result import Accessed, FunctionResult, Placed, Result
from pgo_tool.report.why import executed, explain, explain_object
from pgo_tool.support.wording import counted, growth, share

_CHARTED_FUNCTIONS = 10
_SCRIPTS = "functions.js", "view.js", "map.js", "table.js"


class _Misses(NamedTuple):
    """Of one function, which the page's links know by its number."""

    number: int
    name: str
    old: int
    new: int

    @property
    def most(self) -> int:
        return max(self.old, self.new)


def page(
    result: Result, comparison: Comparison | None = None, history: Sequence[Entry] = ()
) -> str:
    """The summary and the charts are drawn here. The map and the table are the script's."""
    if comparison and comparison.against == "baseline" and comparison.passed:
        comparison = None  # The page says all of that anyway.
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["n"] = "{:,.0f}".format
    environment.globals |= {"counted": counted, "growth": growth, "share": share}
    return environment.from_string(_template("page.html")).render(
        result=result,
        overview=overview,
        worst_cases=worst_cases,
        training=[workload for workload in result.workloads if not workload.held_out],
        held_out=[workload for workload in result.workloads if workload.held_out],
        comparison=comparison,
        verdict=comparison and verdict(comparison),
        changes=list(changes(comparison, result)) if comparison else [],
        history=list(history_charts(history)),
        sweep=sweep_chart(result),
        sets=list(filter(None, map(set_chart, result.memories))),
        missing=_ranked(result, lambda f: f.optimized.misses),
        relieved=_ranked(result, lambda f: f.baseline.misses - f.optimized.misses),
        number_of=lambda cause: _number_of(cause, result),
        bare=lambda name: spellings(name)[-1],
        version=__version__,
        style=Markup(_template("page.css")),
        script=Markup("".join(map(_template, _SCRIPTS))),
        data=Markup(msgspec.json.encode(_data(result)).decode().replace("<", "\\u003c")),
    )


def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _ranked(result: Result, key: Callable[[FunctionResult], int]) -> list[_Misses]:
    top = nlargest(_CHARTED_FUNCTIONS, enumerate(result.functions), lambda pair: key(pair[1]))
    return [
        _Misses(number, readable(f.name), f.baseline.misses, f.optimized.misses)
        for number, f in top
        if key(f) > 0
    ]


def _number_of(cause: Contribution, result: Result) -> int | None:
    """None if the function is gone."""
    numbers = (
        number
        for number, f in enumerate(result.functions)
        if f.source == cause.source and readable(f.name) == cause.name
    )
    return None if cause.new_memory is None else next(numbers, None)


def _data(result: Result) -> dict[str, object]:
    """What functions.js unpacks. Each text is stored once, and referred to by its number."""
    texts: dict[str, int] = {}
    instructions = executed(result)

    def number(text: str) -> int:
        return texts.setdefault(text, len(texts))

    def side(placed: Placed, trained: int) -> tuple[int, ...]:
        ran = placed.instructions if result.workloads else trained
        costs = placed.misses, placed.cycles, placed.data_stall_cycles
        return number(placed.memory), placed.address, ran, *costs

    functions = [
        (
            number(readable(function.name)),
            number(function.name),
            [number(readable(other)) for other in function.others],
            number(function.source),
            function.size,
            side(function.baseline, function.trained),
            side(function.optimized, function.trained),
            [(number(copy.memory), copy.address, copy.size) for copy in function.copies],
            [(number(heading), number(text)) for heading, text in explain(function, instructions)],
        )
        for function in result.functions
    ]

    def object_side(used: Accessed) -> tuple[int, ...]:
        return number(used.memory), used.address, used.loads + used.stores, used.misses

    objects = [
        (
            number(readable(each.name)),
            number(each.name),
            number(each.source),
            each.size,
            object_side(each.baseline),
            object_side(each.optimized),
            [(number(heading), number(text)) for heading, text in explain_object(each)],
        )
        for each in result.objects
        if each.why and each.size and each.baseline and each.optimized
    ]
    return {
        "functions": functions,
        "objects": objects,
        "texts": list(texts),
        "fast": result.fast,
        "isSimulated": bool(result.workloads),
    }
