"""Puts the image, and the further files that the command asks for, in their places."""

from pathlib import Path

from pgo_tool.elf.strip import stripped
from pgo_tool.pipeline.output.folder import changed_meanwhile, clear
from pgo_tool.pipeline.storage.files import write_whole
from pgo_tool.pipeline.storage.stamp import Outcome, digest_of
from pgo_tool.toolchain.command import LinkCommand
from pgo_tool.toolchain.linker import map_of, side_files_of


def publish(command: LinkCommand, baseline: Path, outcome: Outcome) -> None:
    """The output comes last. If it cannot be written, none of the other files is left."""
    folder = baseline.parent
    image = folder / outcome.image
    data = image.read_bytes()
    if digest_of(data) != outcome.digest:
        clear(folder)
        raise changed_meanwhile(image)
    data = stripped(data) if command.values("strip") else data
    try:
        for wanted, made in _companions(command, image):
            if made.is_file():
                write_whole(wanted, made.read_bytes())
        write_whole(command.output, data, mode_of=baseline, scratch=folder)
    except BaseException:
        remove_companions(command)
        raise


def publish_map(command: LinkCommand, image: Path) -> None:
    if (wanted := _wanted_map(command)) and map_of(image).is_file():
        write_whole(wanted, map_of(image).read_bytes())


def remove_companions(command: LinkCommand) -> None:
    """Those of an earlier image would mislead. One that the link also reads must stay."""
    read = {Path(name).resolve() for name in command.values("reread")}
    for path, _ in _companions(command, command.output):
        if path.is_file() and path.resolve() not in read:
            path.resolve().unlink()


def _companions(command: LinkCommand, image: Path) -> list[tuple[Path, Path]]:
    """Each further file that the command asks for, with the one that was made for `image`."""
    wanted = [Path(argument.value) for argument in command.side_outputs]
    pairs = list(zip(wanted, side_files_of(command, image), strict=True))
    wanted_map = _wanted_map(command)
    return [(wanted_map, map_of(image)), *pairs] if wanted_map else pairs


def _wanted_map(command: LinkCommand) -> Path | None:
    """GNU ld also takes a folder, or a name in which % stands for the output."""
    path, output = command.last("map"), command.output
    if path and "%" in str(path):
        before, _, after = str(path).partition("%")
        return Path(f"{before}{output}{after or '.map'}")
    return path / f"{output.name}.map" if path and path.is_dir() else path
