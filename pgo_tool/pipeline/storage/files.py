"""Writes files so that nobody ever sees half of one."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

PARTIAL = ".partial"


def is_special(path: Path) -> bool:
    """A device or a pipe, which must not be replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def write_whole(
    path: Path, data: bytes, mode_of: Path | None = None, scratch: Path | None = None
) -> None:
    """It is written under a name of its own in `scratch`, by default beside `path`."""
    if is_special(path):
        path.write_bytes(data)
        return
    path = path.resolve() if path.is_symlink() else path
    partial = (scratch or path.parent) / f"{os.urandom(8).hex()}{PARTIAL}"
    try:
        partial.write_bytes(data)
        if mode_of:
            shutil.copymode(mode_of, partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()
