"""The commands. Each verb is a module with `add_arguments(parser)` and `run(arguments)`.

A build's every compilation may start here, so imports wait until they are needed.
"""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from pgo_tool import __version__
from pgo_tool.support.errors import BUG_STATUS, PgoError, UsageError

VERBS = {
    "link": "link, profile, lay out, link again and verify",
    "run": "run one workload, and show its console, its hottest functions and its interrupts",
    "profile": "run the workloads on an ELF file, or import profiles, and store the result",
    "layout": "write a plan, a priority file or a linker fragment for an ELF file, with no link",
    "report": "show a result, compare two against limits, or say why a function is where it is",
    "init": "write a first pgo.toml from the link command, linker scripts or a preset",
    "check": "check the stack, recursion, heap, boot code and reserved memory of an ELF file",
    "abi": "find the structs that a host and a device lay out differently",
    "paths": "print the folder of the SCons or CMake plugin",
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports SIGINT and SIGPIPE.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # We build large tables, and leave little garbage.


def main(argv: Sequence[str]) -> int:
    import argparse
    from importlib import import_module
    from pathlib import Path

    parser = argparse.ArgumentParser(
        prog="pgo-tool", description="Makes firmware faster by placing its code from a profile."
    )
    parser.add_argument("--version", action="version", version=f"pgo-layout {__version__}")
    verbs = parser.add_subparsers(metavar="COMMAND", required=True)
    for verb, summary in VERBS.items():
        subparser = verbs.add_parser(verb, help=summary, description=summary)
        if verb in argv[:1]:  # Loading the others would slow every command down.
            module = import_module(f"{__name__}.{verb}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    # argparse would drop the "--", and take the link command for more scripts.
    end = argv.index("--") if "init" in argv[:1] and "--" in argv else len(argv)
    arguments, rest = parser.parse_known_args(argv[:end])
    if end < len(argv):
        arguments.link = argv[end + 1 :]
    if "profiles" in arguments and not any(word.startswith("-") for word in rest):
        arguments.profiles = [*arguments.profiles, *map(Path, rest)]  # They may follow an option.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return exit_status("pgo-tool", lambda: arguments.run(arguments))


def exit_status(program: str, command: Callable[[], int | None]) -> int:
    try:
        status = command() or 0
        sys.stdout.flush()
        return status
    except PgoError as error:
        print(f"{program}: error: {error}", file=sys.stderr)
        return error.status
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        return _PIPE_CLOSED
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = "Check the path, its permissions and the free space."
        print(f"{program}: error: {where}{error.strerror}. {remedy}", file=sys.stderr)
        return UsageError.status
    except MemoryError:
        print(f"{program}: error: out of memory. Allow it more, and try again.", file=sys.stderr)
        return UsageError.status
    except KeyboardInterrupt as interruption:
        for message in interruption.args:  # Each unfinished workload says where its time went.
            print(f"{program}: {message}", file=sys.stderr)
        return _INTERRUPTED
    except Exception:
        import traceback

        traceback.print_exc()
        print(f"{program}: this is a bug in pgo-layout. Please report it.", file=sys.stderr)
        return BUG_STATUS


def _stand_in_or_main(argv: Sequence[str]) -> int:
    """For a process of its own, which the real tool may replace."""
    if argv[:1] != ["link"]:
        return main(argv)
    from pgo_tool.cli.stand_in import pass_through

    return exit_status(
        "pgo-tool", lambda: main(argv) if (status := pass_through(argv[1:])) is None else status
    )


def run(program: Callable[[Sequence[str]], int] = _stand_in_or_main) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = program(sys.argv[1:])
    with suppress(OSError):  # `exit_status` has dealt with it.
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # The interpreter's clean-up is slow once Numba is loaded.
