"""Tells a boot stage from the firmware, where a build sends all its links here."""

from pathlib import Path

from pgo_tool.support.errors import PgoError

_LARGEST_BOOT_STAGE = 4096


class BootStage(Exception):
    """The image is tiny, and pgo.toml does not fit it. Nothing has been published."""


def is_tiny(image: Path) -> bool:
    from pgo_tool.elf.file import read_elf

    return sum(section.size for section in read_elf(image).loaded) <= _LARGEST_BOOT_STAGE


def as_other_image(error: PgoError, output: Path, baseline: Path) -> Exception:
    has_failed_checks = baseline.with_name("report.json").exists()
    if has_failed_checks or not is_tiny(baseline):
        remedy = f"If {output} is not the firmware, name that with pgo-tool link --image NAME."
        return type(error)(f"{error}\n{remedy}")
    reason = str(error).partition("\n")[0]
    return BootStage(f"{output} is taken for a boot stage, and linked plainly. ({reason})")
