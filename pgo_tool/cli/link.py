"""pgo-tool link"""

import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from pgo_tool.cli.stand_in import (
    is_in_a_variable,
    link_plainly,
    nearest_config,
)
from pgo_tool.toolchain.calls import Call, split_program


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="default: pgo.toml here, or in a folder above"
    )
    parser.add_argument(
        "--image",
        action="append",
        metavar="PATTERN",
        help="the output to lay out; others are linked plainly (default: any with a linker script)",
    )
    parser.add_argument(
        "--compile-commands",
        type=Path,
        metavar="FILE",
        help="how each object is compiled, for compiler-profile "
        "(default: the compilations that came through here, or compile_commands.json)",
    )
    parser.add_argument(
        "--depfile", type=Path, metavar="FILE", help="list the files read, for Make or Ninja"
    )
    parser.add_argument(
        "--depfile-target", metavar="NAME", help="the depfile's target (default: the output)"
    )
    parser.add_argument(
        "command", nargs=REMAINDER, metavar="-- LINK...", help="the project's link command"
    )


def run(arguments: Namespace) -> int:
    from pgo_tool.pipeline.boot_stage import BootStage
    from pgo_tool.pipeline.link import link
    from pgo_tool.toolchain import records

    own = arguments.command
    own = own[1:] if own[:1] == ["--"] else own
    depfile = arguments.depfile and (arguments.depfile, arguments.depfile_target)
    config = arguments.config or Path(nearest_config())
    recorded = Path(records.folder_of(str(config)))
    database = recorded if recorded.is_dir() else Path("compile_commands.json")
    may_be_other = is_in_a_variable() and not (arguments.image or depfile)

    argv = own
    if own and is_in_a_variable():
        call = Call(*split_program(own))
        argv = [*own, *records.additions(call, str(config))] if call.sources else own
    try:
        text = link(config, argv, arguments.compile_commands or database, depfile, may_be_other)
    except BootStage as stage:
        print(f"pgo-tool: {stage}", file=sys.stderr, flush=True)
        return link_plainly(own, str(config))
    print(text, end="")
    return 0
