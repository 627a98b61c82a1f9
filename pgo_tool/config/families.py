"""The files in presets/: what no database says of a family of chips."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

Raw = dict[str, Any]

_FOLDER = Path(__file__).with_name("presets")
_IDENTITY = {"memory": "name", "register": "address", "memory-control": "address"}
"""An entry of these lists changes the inherited one that has the same value of this key."""


@cache
def _files() -> dict[str, Raw]:
    return {path.stem: _read(path) for path in sorted(_FOLDER.glob("*.toml"))}


@cache
def peripheral_kinds() -> Raw:
    return _read(_FOLDER / "peripherals" / "kinds.toml")


@cache
def listed_chips() -> dict[str, str]:
    """The chips that a file describes alone, each with the name of that file."""
    return {chip: name for name, table in _files().items() for chip in table.get("chips", ())}


def family_of(number: str) -> str:
    """The file for a part of the database: of those that fit it, the one that inherits most."""
    return next(name for name, parts in _heirs_first() if parts.match(number))


@cache
def _heirs_first() -> list[tuple[str, re.Pattern[str]]]:
    patterns = [(name, re.compile(t["parts"])) for name, t in _files().items() if "parts" in t]
    return sorted(patterns, key=lambda pair: -len(_lineage(pair[0])))


@cache
def family_table(name: str) -> Raw:
    """A file with all that it inherits. Do not change the result."""
    table: Raw = {}
    for ancestor in _lineage(name):
        table = _merged(table, _files()[ancestor])
    return {key: value for key, value in table.items() if key not in ("inherits", "parts", "chips")}


def _lineage(name: str) -> list[str]:
    parent = _files()[name].get("inherits")
    return [*_lineage(parent), name] if parent else [name]


def _merged(old: Any, new: Any, key: str = "") -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {k: _merged(old.get(k), value, k) for k, value in new.items()}
    if isinstance(old, list) and (identity := _IDENTITY.get(key)):
        old, new = ({entry[identity]: entry for entry in entries} for entries in (old, new))
        return list(_merged(old, new).values())
    return old + new if isinstance(old, list) and key == "device" else new


def _read(path: Path) -> Raw:
    return tomllib.loads(path.read_text(encoding="utf-8"))
