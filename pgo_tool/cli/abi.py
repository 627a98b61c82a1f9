"""pgo-tool abi"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from pgo_tool.cli.findings import add_options, show


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("host", type=Path, metavar="HOST.o")
    parser.add_argument("device", type=Path, metavar="DEVICE.o", help="or a .cl source")
    add_options(parser)
    parser.add_argument(
        "--map",
        type=_pair,
        action="append",
        default=[],
        metavar="HOST=DEVICE",
        help="compare two types of different names",
    )
    parser.add_argument(
        "--stamp",
        type=Path,
        metavar="FILE",
        help="for build systems: write FILE if there is no error, and FILE.d with what was read",
    )
    source = parser.add_argument_group("for a .cl source")
    for flag, metavar in (("-I", "FOLDER"), ("-D", "MACRO")):
        source.add_argument(
            flag, dest="flags", type=flag.__add__, action="append", default=[], metavar=metavar
        )
    source.add_argument(
        "--cl-option", dest="flags", action="append", metavar="OPTION", help="another for clang"
    )
    source.add_argument("--clang", default="clang", metavar="PROGRAM")
    source.add_argument(
        "--device-bits", type=int, choices=(32, 64), help="of a pointer (default: the host's)"
    )


def run(arguments: Namespace) -> int:
    from pgo_tool.config.checks import ChecksTable
    from pgo_tool.config.load import load_checks
    from pgo_tool.pipeline.abi import KernelOptions, compare_objects
    from pgo_tool.toolchain.depfile import write_depfile

    stamp = arguments.stamp
    if stamp:
        stamp.unlink(missing_ok=True)
    table = load_checks(arguments.config).checks or ChecksTable()
    options = KernelOptions(arguments.clang, arguments.flags, arguments.device_bits)
    checked, read = compare_objects(arguments.host, arguments.device, table, arguments.map, options)
    if stamp and not checked.failed:
        inputs = [path.absolute() for path in read]
        write_depfile(stamp.with_name(f"{stamp.name}.d"), stamp.as_posix(), inputs)
        stamp.touch()
    return show(checked, arguments)


def _pair(text: str) -> tuple[str, str]:
    host, _, device = map(str.strip, text.partition("="))
    if not host or not device:
        raise ArgumentTypeError(f"'{text}' is no pair of types. Write HOST=DEVICE.")
    return host, device
