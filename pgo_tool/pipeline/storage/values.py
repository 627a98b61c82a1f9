"""Turns the model's values into bytes and back. Unlike a pickle, the bytes can run no code."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np

from pgo_tool import model
from pgo_tool.elf.file import Elf
from pgo_tool.support.release import fingerprint

_TYPES = {
    name: kind
    for name, kind in vars(model).items()
    if isinstance(kind, type) and kind.__module__.startswith(model.__name__)
}
_AS_THEY_ARE = {type(None), int, bool, float, bytes}


def content_key(*values: object) -> str:
    """Paths do not count, so that it is the same in any folder. The release does."""
    return hashlib.sha256(encode((fingerprint(), values))).hexdigest()


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(_plain(value))


def decode(data: bytes) -> Any:
    """Raises ValueError for bytes that `encode` did not make from the model's values."""
    try:
        return _rebuilt(msgspec.msgpack.decode(data))
    except (msgspec.DecodeError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(error) from None


def _plain(value: Any) -> Any:
    """A list starts with the name of the type that it stands for."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, tuple):
        return [type(value).__name__, *map(_plain, value)]
    if isinstance(value, str):
        return value if value.isascii() else ["str", os.fsencode(value)]
    if isinstance(value, int):
        return int(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, PurePath):
        return "a path"
    if isinstance(value, np.ndarray):
        return ["array", value.dtype.str, _plain(value.shape), value.tobytes()]
    if isinstance(value, Mapping):
        return ["dict", *map(_plain, value.items())]
    if is_dataclass(value):
        parts: Any = [getattr(value, field.name) for field in fields(value)]
    else:
        parts = msgspec.structs.astuple(value) if isinstance(value, msgspec.Struct) else value
    return [type(value).__name__, *map(_plain, parts)]


def _rebuilt(plain: Any) -> Any:
    if not isinstance(plain, list):
        return plain
    kind, parts = plain[0], [_rebuilt(part) for part in plain[1:]]
    if kind == "array":
        return np.frombuffer(bytearray(parts[2]), parts[0]).reshape(parts[1])
    if kind == "str":
        return os.fsdecode(parts[0])
    if kind in _TYPES:
        return _TYPES[kind](*parts)
    return {"tuple": tuple, "list": list, "dict": dict}[kind](parts)


def flashed(elf: Elf) -> object:
    """What a chip sees of an ELF file, for a key."""
    return elf.entry, [
        (s.name, s.flags, s.address, s.load, s.size, elf.contents(s) if s.loaded else b"")
        for s in elf.sections
        if s.allocated
    ]


def substance(elf: Elf) -> object:
    """All of an ELF file but its debug data, which holds the build folder and changes no run."""
    debug = {i for i, section in enumerate(elf.sections) if section.name.startswith(".debug")}
    symbols = [symbol[:5] for symbol in elf.symbols if symbol.section not in debug]
    return elf.machine, elf.flags, flashed(elf), ascii(symbols)
