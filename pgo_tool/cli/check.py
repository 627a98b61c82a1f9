"""pgo-tool check"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pgo_tool.cli.findings import add_options, show
from pgo_tool.config.checks import ChecksTable, rule_presets, with_rules


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("elf", type=Path, metavar="ELF")
    add_options(parser)
    parser.add_argument("--preset", choices=rule_presets(), help="the rules of a runtime")
    parser.add_argument(
        "--entry", action="append", metavar="FUNCTION", help="replaces [checks] entries"
    )


def run(arguments: Namespace) -> int:
    from msgspec.structs import replace

    from pgo_tool.config.load import load_checks
    from pgo_tool.elf.file import read_elf
    from pgo_tool.pipeline.checks import check_image, refuse_split

    config = load_checks(arguments.config)
    table = config.checks or ChecksTable()
    if arguments.preset:
        table = with_rules(table, arguments.preset)
    if arguments.entry:
        table = replace(table, entries=tuple(arguments.entry))
    elf = read_elf(arguments.elf)
    refuse_split(elf)
    return show(check_image(elf, replace(config, checks=table), elf.path.as_posix()), arguments)
