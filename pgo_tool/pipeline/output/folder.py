"""Our folder beside the output, in which each link replaces the last one's files."""

import os
from collections.abc import Sequence
from pathlib import Path

from pgo_tool.config.load import declared_inputs
from pgo_tool.config.schema import Config
from pgo_tool.support.errors import UsageError

_RESULTS = (
    *("stamp.json", "output-*.txt", "report.*", "plan.toml", "priorities.asm", "profile.json"),
    *("optimized.*", "unfolded.*", "patched*.ld", "trial.*", "profiled.*", "cut.*", "released.*"),
    *("boot.[so]", "copies.[so]", "twins.[so]"),
)


def keep_out_of(folder: Path, config: Config) -> None:
    for path in declared_inputs(config):
        if path.resolve().parent == folder.resolve() and any(map(path.match, _RESULTS)):
            raise UsageError(
                f"{config.path}: it names {path}, which each link replaces. "
                "Copy that file out of the folder, and name the copy."
            )


def clear(folder: Path) -> None:
    """Removes the last result, but no file that the user has put beside it."""
    for pattern in _RESULTS:
        for path in folder.glob(pattern):
            path.unlink()


def changed_meanwhile(image: Path) -> UsageError:
    return UsageError(
        f"{image}: another program changed it during the link, perhaps the linker of a build that "
        "was killed. Link again."
    )


def list_inputs(folder: Path, inputs: Sequence[str]) -> None:
    """For a build system to watch."""
    (folder / "inputs.txt").write_bytes(b"".join(os.fsencode(path) + b"\n" for path in inputs))
