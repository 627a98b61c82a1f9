"""pgo-tool report"""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pgo_tool.cli.options import check_output
from pgo_tool.report.limits import Limit, parse_limit, parse_load
from pgo_tool.support.errors import FirmwareError, UsageError

if TYPE_CHECKING:
    from pgo_tool.report.comparison import Limits

_SUFFIXES = {".json": "json", ".xml": "junit", ".md": "markdown", ".html": "html", ".htm": "html"}
_LIMITS = {
    "cycles": ("each workload's modelled cycles (default: 1%% between two results)", 1000),
    "misses": ("each workload's misses", 1000),
    "data-misses": ("each workload's misses by loads and stores", 1000),
    "worst": ("the worst modelled cycles of each handler and deadline", 1000),
    "load": ("each workload's CPU load: a ceiling (60%%) or a rise (+2%%)", 0),
    "fast": ("the bytes used in each fast memory", 1024),
    "flash": ("the bytes of flash", 1024),
}
_DEFAULT_CYCLES = "1%"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        metavar="RESULT",
        help="a report.json, an image or a folder; or the old and the new one, to compare "
        "(default: the one result in or under the current folder)",
    )
    parser.add_argument(
        "--why", metavar="NAME", help="say why a function or an object is where it is"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("text", "json", "junit", "markdown", "html"),
        help="default: text",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="write a file too, in --format or by its suffix: .json, .xml, .md or .html; "
        "may be repeated",
    )
    limits = parser.add_argument_group(
        "limits", "A LIMIT is a rise (2%, +512, +4K), a ceiling (256K) or none. Past it, exit 1."
    )
    for kind, (meaning, _) in _LIMITS.items():
        limits.add_argument(
            f"--max-{kind}", dest=f"max_{kind}", type=_checked(kind), metavar="LIMIT", help=meaning
        )
    history = parser.add_argument_group("history")
    history.add_argument("--history", type=Path, metavar="FILE", help="show and plot this history")
    history.add_argument("--append", action="store_true", help="add the new result to it first")
    history.add_argument("--label", help="names that entry (default: the time, in UTC)")


def run(arguments: Namespace) -> int:
    from pgo_tool.pipeline.reporting import history_of, rendered, rendered_why
    from pgo_tool.pipeline.storage.files import write_whole
    from pgo_tool.report.comparison import compare
    from pgo_tool.report.locate import locate, read_result

    _check(arguments)
    paths = [locate(path) for path in arguments.results or [Path()]]
    for path in arguments.output:
        check_output(path, [*paths, *arguments.results, arguments.history])
    *earlier, new = map(read_result, paths)
    old = earlier[0] if earlier else None
    if arguments.why is not None:
        print(rendered_why(old, new, arguments.why, arguments.format == "json"), end="")
        return 0

    comparison = compare(old, new, _limits(arguments))
    history = []
    if arguments.history:
        label = (arguments.label or _now()) if arguments.append else None
        history = history_of(arguments.history, new, label, comparison.passed)
    for path in arguments.output:
        form = arguments.format or _SUFFIXES.get(path.suffix.lower(), "text")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, rendered(form, comparison, new, history).encode())
    if arguments.output or arguments.format in (None, "text"):
        print(rendered("text", comparison, new, history), end="")
    else:  # These are UTF-8, whatever the console's encoding.
        sys.stdout.buffer.write(rendered(arguments.format, comparison, new, history).encode())
    return 0 if comparison.passed else FirmwareError.status


def _parsed(kind: str, text: str) -> Limit | None:
    return parse_load(text) if kind == "load" else parse_limit(text, _LIMITS[kind][1])


def _checked(kind: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        try:
            _parsed(kind, text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None
        return text

    return check


def _limits(arguments: Namespace) -> "Limits":
    def limit(kind: str, default: str = "none") -> Limit | None:
        return _parsed(kind, getattr(arguments, f"max_{kind}") or default)

    return {
        "cycles": limit("cycles", _DEFAULT_CYCLES if len(arguments.results) == 2 else "none"),
        "misses": limit("misses"),
        "data-misses": limit("data-misses"),
        "worst": limit("worst"),
        "load": limit("load"),
        "fast": limit("fast"),
        "flash": limit("flash"),
    }


def _check(arguments: Namespace) -> None:
    if len(arguments.results) > 2:
        raise UsageError("name one result to show, or the old and the new one to compare.")
    if (arguments.append and not arguments.history) or (arguments.label and not arguments.append):
        raise UsageError("to record a result, write --history FILE --append [--label TEXT].")
    gates = any(getattr(arguments, f"max_{kind}") for kind in _LIMITS)
    is_document = arguments.output or arguments.format not in (None, "text", "json")
    if arguments.why is not None and (gates or arguments.history or is_document):
        raise UsageError("--why prints text or JSON. Ask for limits, history or files apart.")


def _now() -> str:
    from datetime import UTC, datetime

    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
