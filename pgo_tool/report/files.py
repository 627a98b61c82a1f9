"""Writes report.json and report.html, which are the same wherever the project is."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath

import msgspec

from pgo_tool.report.page import page
from pgo_tool.report.result import Result, encode_result

_WITH_PATHS = "notes", "held_back", "findings", "waived", "stacks", "allocations"
_AT_START = r"""(?<![^\s'"(])"""
_FOLDER = r"[^\s/\\]+[/\\]"


def write_reports(result: Result, folder: Path, config: Path) -> None:
    shorten = path_shortener([folder.absolute().parent, config.absolute().parent, Path.cwd()])
    kinds = {field.name: field.type for field in msgspec.structs.fields(Result)}
    for name in _WITH_PATHS:
        plain = _shortened(msgspec.to_builtins(getattr(result, name)), shorten)
        result = msgspec.structs.replace(result, **{name: msgspec.convert(plain, kinds[name])})
    (folder / "report.json").write_bytes(encode_result(result))
    (folder / "report.html").write_bytes(page(result).encode())


def path_shortener(homes: Iterable[Path]) -> Callable[[str], str]:
    """In a text, a path in one of `homes` becomes relative. Another absolute path keeps its last
    folder, as sources do. Only the folders above `homes` may have spaces in their names."""
    folders = {path for home in homes for path in (home, home.resolve())}
    above = {parent for folder in folders for parent in folder.parents if parent.name}
    inside = re.compile(rf"{_AT_START}(?:{_any_of(folders)})[/\\]")
    root = rf"(?:{_any_of(above)}|[A-Za-z]:)?[/\\]"
    outside = re.compile(rf"{_AT_START}{root}(?:{_FOLDER})*(?={_FOLDER})")
    return lambda text: outside.sub("", inside.sub("", text))


def _any_of(folders: Iterable[Path]) -> str:
    spellings = {text for folder in folders for text in (str(folder), folder.as_posix())}
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


def _shortened(value: object, shorten: Callable[[str], str], key: str = "") -> object:
    if isinstance(value, dict):
        return {name: _shortened(item, shorten, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shortened(item, shorten) for item in value]
    if not isinstance(value, str):
        return value
    text = shorten(value)
    path = PureWindowsPath(text)  # It knows the roots and separators of both kinds.
    return str(PurePosixPath(*path.parts[1:][-2:])) if key == "file" and path.root else text
