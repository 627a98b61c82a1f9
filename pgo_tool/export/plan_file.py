"""Writes and reads plan.toml. docs/formats.md describes it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count, takewhile
from operator import eq
from pathlib import Path, PureWindowsPath
from typing import Annotated, NamedTuple, TypeAlias

import toml
from msgspec import Meta, structs

from pgo_tool.config.fields import Table
from pgo_tool.config.tables import TomlFile
from pgo_tool.model import Chain, DataObject, Image, Plan, Slot, Unit, UnitKey
from pgo_tool.model.notes import EntryFixed, EntryGone, EntryResized, Note, Notes
from pgo_tool.support.errors import UsageError

VERSION = 1

Sources: TypeAlias = Callable[[], Mapping[UnitKey, str]]
"""Reads each unit's source file from the debug data. Only functions of one name need that."""

_Offset = Annotated[int, Meta(ge=0, lt=1 << 32)]
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x20), 0x7F)}
_ESCAPES |= {ord(character): f"\\{character}" for character in '"\\'}


class _Entry(Table, frozen=True):
    section: str
    source: str = ""
    function: str = ""
    size: int = 0
    namesake: int = 0
    memory: str = ""
    offset: _Offset | None = None


class _Copy(Table, frozen=True):
    section: str
    size: int
    blocks: Annotated[tuple[_Offset, ...], Meta(min_length=1)]
    source: str = ""
    function: str = ""
    namesake: int = 0
    inverted: tuple[_Offset, ...] = ()
    immediates: bool = False


class _Object(Table, frozen=True):
    section: str
    source: str = ""
    name: str = ""
    size: int = 0
    namesake: int = 0
    memory: str = ""
    """Empty for an object that is only ordered."""


class _Stack(Table, frozen=True):
    memory: str
    size: Annotated[int, Meta(gt=0, lt=1 << 32, multiple_of=8)]


class StoredData(NamedTuple):
    """What a plan says of data."""

    memories: dict[UnitKey, str]
    ordered: list[UnitKey]
    stacks: dict[str, int]
    stale: Notes


class SearchRecord(Table, frozen=True):
    """What the last search achieved, and under which settings."""

    settings: str
    pace: Annotated[float, Meta(gt=0)]
    """The cycles per instruction: the layout's modelled cycles over the baseline's instructions."""


class _File(Table, frozen=True):
    version: int
    veneer_offset: _Offset | None = None
    end_offset: _Offset | None = None
    fast: tuple[_Entry, ...] = ()
    ordered: tuple[_Entry, ...] = ()
    copy: tuple[_Copy, ...] = ()
    data: tuple[_Object, ...] = ()
    stack: _Stack | None = None
    search: SearchRecord | None = None


class Loaded(NamedTuple):
    """A plan that was read from a file."""

    plan: Plan
    stale: Notes
    """A note for each entry that no longer fits the code."""


class StoredChains(NamedTuple):
    chains: tuple[Chain, ...]
    resized: frozenset[UnitKey]
    """The units whose chains were made for code of another size."""
    stale: Notes


def plan_text(
    plan: Plan, image: Image, search: SearchRecord | None = None, objects: Sequence[DataObject] = ()
) -> str:
    """The text of plan.toml for a plan of `image`, whose data is among `objects`."""
    namesakes = _namesakes(image)

    def entry(key: UnitKey, **more: object) -> dict[str, object]:
        unit = image.units[image.index[key]]
        section, source, function = _identity(unit)
        return {
            "function": function,
            "section": section,
            "source": source,
            "namesake": namesakes[key] or None,
            "size": unit.size,
            **more,
        }

    lists = {
        "fast": [entry(key, memory=name) for name, keys in plan.fast.items() for key in keys],
        "ordered": [entry(key, offset=offset) for key, offset in plan.ordered],
        "copy": [
            entry(unit, blocks=blocks, inverted=inverted or None, immediates=immediates or None)
            for unit, blocks, inverted, immediates in plan.chains
        ],
        "data": list(_data_entries(plan, objects)),
    }
    offsets = {"veneer-offset": plan.veneer_offset, "end-offset": plan.end_offset}
    tables: list[dict[str, object]] = [{"version": VERSION, **offsets}]
    tables += [{name: [row]} for name, rows in lists.items() for row in rows]
    if stack := plan.data.stack:
        tables.append({"stack": {"memory": stack.memory, "size": stack.span.size}})
    if search:
        tables.append({"search": structs.asdict(search)})
    # `toml` builds its text by repeated concatenation, so one call for all could be quadratic.
    encoder = _Encoder()
    return "".join(toml.dumps(table, encoder) for table in tables)


def _data_entries(plan: Plan, objects: Sequence[DataObject]) -> Iterator[dict[str, object]]:
    places = [(key, area.memory) for area in plan.data.areas for key, _ in area.members]
    places += [(key, "") for key in plan.data.ordered]
    named = {each.key: (name, each) for name, each in _by_name(objects).items()} if places else {}
    for key, memory in places:
        (section, source, namesake), each = named[key]
        yield {
            "name": _valid(each.name),
            "section": section,
            "source": source,
            "namesake": namesake or None,
            "size": each.size,
            "memory": memory or None,
        }


def _by_name(objects: Sequence[DataObject]) -> dict[tuple[str, str, int], DataObject]:
    counters: dict[tuple[str, str], Iterator[int]] = defaultdict(count)
    return {
        (*name, next(counters[name])): each
        for each in objects
        if each.kind in ("constants", "variables")
        for name in [(_valid(each.key.section), _valid(each.source))]
    }


def read_data(path: Path, objects: Sequence[DataObject]) -> StoredData:
    """Reads a plan's entries for data, and matches them to `objects`."""
    stored, memories, ordered, stale = _read(path), {}, [], list[Note]()
    named = _by_name(objects) if stored.data else {}
    for entry in stored.data:
        each = named.pop((entry.section, entry.source, entry.namesake), None)
        if each is None and not entry.source:
            alike = [name for name in named if name[0] == entry.section]
            each = named.pop(alike[0]) if len(alike) == 1 else None
        if each is None:
            stale.append(EntryGone(path, f"{entry.name or entry.section} ({entry.source})"))
        elif entry.memory:
            memories[each.key] = entry.memory
        else:
            ordered.append(each.key)
    stacks = {stored.stack.memory: stored.stack.size} if stored.stack else {}
    return StoredData(memories, ordered, stacks, tuple(stale))


class _Encoder(toml.TomlEncoder):  # type: ignore[type-arg]  # Only its stub is generic.
    """The encoder of `toml`, with strings escaped as the TOML specification says.

    Its own escaping starts from Python's `repr`, and damages control characters and any text
    that has a backslash before an x.
    """

    def dump_value(self, v: object) -> str:
        if isinstance(v, str):
            return f'"{v.translate(_ESCAPES)}"'
        if isinstance(v, bool):
            return super().dump_value(v)
        # It goes by the exact type, and would quote a subclass such as NumPy's float64.
        plain = float(v) if isinstance(v, float) else int(v) if isinstance(v, int) else v
        return super().dump_value(plain)


def read_plan(path: Path, image: Image, sources: Sources = dict) -> Loaded:
    """Reads a plan, except for its chains, and matches its entries to the units of `image`.

    The entries of copies count only if the image has such copies.
    """
    stored = _read(path)
    finder = _Finder(path, image, [*stored.fast, *stored.ordered], sources)
    has_copies = any(unit.is_copy for unit in image.units)

    def find(entry: _Entry) -> UnitKey | None:
        return finder.take(entry) if has_copies or not entry.section.startswith(".pgo.") else None

    fast: dict[str, list[UnitKey]] = defaultdict(list)
    for entry in stored.fast:
        if key := find(entry):
            fast[entry.memory].append(key)
    ordered = tuple(Slot(key, entry.offset) for entry in stored.ordered if (key := find(entry)))
    offsets = stored.veneer_offset, stored.end_offset
    plan = Plan({name: tuple(keys) for name, keys in fast.items()}, ordered, *offsets)
    return Loaded(plan, tuple(finder.stale))


def read_chains(path: Path, image: Image) -> StoredChains:
    """Reads the chains of the units that `image` still has."""
    copies = _read(path).copy
    entries = [_Entry(c.section, c.source, c.function, c.size, c.namesake) for c in copies]
    finder = _Finder(path, image, entries, dict)
    find = cache(finder.take)
    chains = tuple(
        Chain(key, copy.blocks, copy.inverted, copy.immediates)
        for copy, entry in zip(copies, entries, strict=True)
        if (key := find(entry))
    )
    resized = frozenset(
        key
        for entry in entries
        if (key := find(entry)) and image.units[image.index[key]].size != entry.size
    )
    return StoredChains(chains, resized, tuple(dict.fromkeys(finder.stale)))


def read_search(path: Path) -> SearchRecord | None:
    """Reads what the search that made a plan achieved, if the plan says."""
    return _read(path).search


def _read(path: Path) -> _File:
    file = TomlFile(path, "Correct its path under [layout].")
    version = file.data.get("version")
    if isinstance(version, int) and version > VERSION:
        raise UsageError(
            f"{path}: plan version {version} is from a newer release. Upgrade pgo-layout."
        )
    return file.convert(_File)


class _Finder:
    """Matches a plan's entries to units, and gives no unit to two entries."""

    def __init__(
        self, path: Path, image: Image, entries: Sequence[_Entry], sources: Sources
    ) -> None:
        self.stale: list[Note] = []
        self._path, self._sources = path, cache(sources)
        self._namesakes = _namesakes(image)
        self._spoken_for = {(entry.section, entry.source, entry.function) for entry in entries}
        self._taken: set[UnitKey] = set()
        self._by_name = defaultdict(list)
        self._by_function = defaultdict(list)
        for unit in image.units:
            section, _, function = _identity(unit)
            self._by_name[_unnumbered(section, function)].append(unit)
            for each in () if unit.is_copy or unit.fixed else unit.functions:
                self._by_function[each.name].append(unit)

    def take(self, entry: _Entry) -> UnitKey | None:
        name = f"{entry.function or entry.section} ({entry.source})"
        named = self._by_name[_unnumbered(entry.section, entry.function)]
        if not named and entry.section.startswith(".text."):
            # A plan from a bare ELF file guesses each section. The real one may hold several.
            for holder in self._from_source(entry, self._by_function[entry.function])[:1]:
                is_new = holder.key not in self._taken
                self._taken.add(holder.key)
                return holder.key if is_new else None
        unit = self._choose(entry, named)
        if unit is None:
            self.stale.append(EntryGone(self._path, name))
            return None
        self._taken.add(unit.key)
        if unit.fixed:
            self.stale.append(EntryFixed(self._path, name, unit.fixed))
            return None
        if entry.size and unit.size != entry.size:
            self.stale.append(EntryResized(self._path, name, entry.size, unit.size))
        return unit.key

    def _choose(self, entry: _Entry, named: list[Unit]) -> Unit | None:
        """Which of the units with the entry's section and function it means."""
        found = [unit for unit in named if _identity(unit)[1] == entry.source] or [
            unit
            for unit in self._from_source(entry, named)
            if _identity(unit) not in self._spoken_for
        ]
        return min(
            (unit for unit in found if unit.key not in self._taken),
            key=lambda u: (
                u.key.section != entry.section,
                u.size != entry.size,
                self._namesakes[u.key] != entry.namesake,
            ),
            default=None,
        )

    def _from_source(self, entry: _Entry, units: list[Unit]) -> list[Unit]:
        """The units whose source is most like the entry's. One alone needs no source.

        A link names a source by its object, and a bare ELF file by its debug data.
        """
        if len(units) < 2:
            return units
        files = self._sources()
        likeness = [
            max(_likeness(entry.source, source) for source in (u.source, files.get(u.key, "")))
            for u in units
        ]
        best = max(*likeness, 1)
        return [unit for unit, like in zip(units, likeness, strict=True) if like == best]


def _unnumbered(section: str, function: str) -> tuple[str, str]:
    """Copies and stubs are numbered through, so one more or less renumbers those after it."""
    if not section.startswith(".pgo."):
        return section, function
    return section.rstrip("0123456789"), re.sub(r"(?<=\.pgo\.stub\.)\d+$", "", function)


def _likeness(one: str, other: str) -> int:
    """How many of their last parts two paths share. uart.c, uart.o and uart.c.obj are one name."""
    paths = (PureWindowsPath(path) for path in (one, other))
    first, second = ([path.name.partition(".")[0], *path.parent.parts[::-1]] for path in paths)
    return len(list(takewhile(bool, map(eq, first, second)))) if first[0] else 0


def _namesakes(image: Image) -> dict[UnitKey, int]:
    """For each unit, how many before it have the same section, source and function."""
    counters: dict[tuple[str, ...], Iterator[int]] = defaultdict(count)
    return {unit.key: next(counters[_identity(unit)]) for unit in image.units}


def _identity(unit: Unit) -> tuple[str, ...]:
    return tuple(map(_valid, (unit.key.section, unit.source, unit.name)))


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
