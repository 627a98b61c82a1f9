"""Makes a profile of counts that come with no order of execution."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from pgo_tool.elf.file import Elf
from pgo_tool.elf.names import spellings
from pgo_tool.isa.base import InstructionSet
from pgo_tool.model import (
    Blocks,
    DataObject,
    DataProfile,
    Floats,
    Image,
    Ints,
    Machine,
    Profile,
    Span,
    WorkloadProfile,
)
from pgo_tool.profile.formats.counts import Counts
from pgo_tool.support.arrays import runs_from
from pgo_tool.support.errors import UsageError
from pgo_tool.timing.cycles import Timing

_NUMBER = re.compile(r"(0x)?([0-9a-f]{1,16})(h)?", re.IGNORECASE)
_FINE_TOTAL = 1e7  # Shares are scaled to this, to be held as whole numbers.
_LARGEST_TOTAL = 1e15


@dataclass(frozen=True)
class Matched:
    """A profile matched to an image, with the shares of it that did not fit."""

    profile: Profile
    lost_share: float
    lost: tuple[str, ...] = ()
    """The functions that ran and that the image lacks, the hottest first."""
    changed_share: float = 0.0


def profile_of(
    counts: Counts, name: str, elf: Elf, isa: InstructionSet, image: Image, machine: Machine
) -> Matched:
    """Matches imported counts to the units of an image."""
    spans, lost = defaultdict(float, counts.spans), defaultdict[str, float](float)
    for text, count, found in _resolve(counts, isa, image):
        for span in found:
            spans[span] += count / len(found)
        if not found:
            lost[text] += count
    total = sum(spans.values()) + sum(lost.values())
    units, starts, sizes, shares = _cut_at_units(image, spans)
    lost_share = 1 - shares.sum() / total if total else 0.0

    kept = ~np.array([unit.is_veneer for unit in image.units])[units]
    units, starts, sizes, shares = units[kept], starts[kept], sizes[kept], shares[kept]
    for index in np.flatnonzero(sizes == 2).tolist():  # A call is known by where it ends.
        sizes[index] = isa.instruction_size(elf.read(int(starts[index]), 8).ljust(8, b"\0"))
    if counts.measure_time:
        shares = Timing(machine).without_stalls(starts, sizes, shares)
    are_shares = any(count % 1 for count in counts.places.values())
    if total > _LARGEST_TOTAL or (are_shares and total < _FINE_TOTAL):
        shares *= _FINE_TOTAL / total
    whole = np.diff(np.round(np.cumsum(shares)), prepend=0).astype(np.int64)
    offsets = starts - np.array([unit.address for unit in image.units], np.int64)[units]
    ran = whole > 0
    blocks = Blocks(offsets[ran], sizes[ran], np.ones(int(ran.sum()), np.int64))
    workload = WorkloadProfile(name, 1.0, whole[ran], np.zeros(0, np.int32))
    hottest = tuple(sorted(lost, key=lambda text: -lost[text]))
    return Matched(Profile(units[ran], blocks, (workload,)), max(lost_share, 0.0), hottest)


def take_data(counts: Counts, objects: Sequence[DataObject]) -> DataProfile | None:
    """Takes the rows that name a constant or a variable out of the counts. They count accesses."""
    functions = {symbol.name for each in objects if each.kind == "code" for symbol in each.symbols}
    by_name = defaultdict(list)
    for each in objects:
        for symbol in each.symbols if each.kind != "code" else ():
            by_name[symbol.name].append(each)
    accesses: dict[DataObject, float] = defaultdict(float)
    for place in [p for p in counts.places if p[0] in by_name and p[0] not in functions]:
        count, named = counts.places.pop(place), by_name[place[0]]
        for each in named:
            accesses[each] += count / len(named)
    loads = np.ceil(np.minimum(list(accesses.values()), _LARGEST_TOTAL)).astype(np.int64)
    none = np.zeros(0, np.int32)
    return DataProfile(tuple(accesses), loads, 0 * loads, none, none, none, 1) if accesses else None


def _cut_at_units(image: Image, spans: dict[Span, float]) -> tuple[Ints, Ints, Ints, Floats]:
    """Cuts the spans at the edges of units, and shares each count among its pieces by size."""
    start, end = np.array(list(spans), np.int64).reshape(-1, 2).T
    unit_starts = np.array([unit.address for unit in image.units], np.int64)
    unit_ends = np.array([unit.end for unit in image.units], np.int64)
    first = np.searchsorted(unit_ends, start, side="right")
    pieces = np.maximum(np.searchsorted(unit_starts, end) - first, 0)
    origin = np.repeat(np.arange(len(start)), pieces)
    units = runs_from(first, pieces)
    starts = np.maximum(start[origin], unit_starts[units])
    sizes = np.minimum(end[origin], unit_ends[units]) - starts
    covered = np.bincount(origin, sizes, len(start))
    shares = np.array(list(spans.values()))[origin] * sizes / covered[origin]
    order = np.argsort(starts, kind="stable")
    return units[order], starts[order], sizes[order], shares[order]


def _resolve(
    counts: Counts, isa: InstructionSet, image: Image
) -> Iterator[tuple[str, float, list[Span]]]:
    """Each place as it was written, its count, and the code that it stands for."""
    by_name = _functions_by_name(image, isa) if counts.places or counts.labels else {}
    _check_title(counts, by_name, image)
    places = counts.places | {key: n for key, n in counts.labels.items() if key[0] in by_name}
    numbers = {
        text: match
        for text, _ in counts.places
        if text not in by_name and (match := _NUMBER.fullmatch(text))
    }
    base = _base([m[2] for m in numbers.values() if not m[1] and not m[3]], image)
    for (text, source), count in places.items():
        if match := numbers.get(text):
            address = int(match[2], 16 if match[1] or match[3] else base) & ~1
            found = [Span(address, address + 2)] if address < 1 << 32 else []
        else:
            named = by_name.get(text) or by_name.get(text.removeprefix("_"), [])
            stem = PurePosixPath(source.replace("\\", "/")).stem
            found = [span for span, file in named if file == stem] or [span for span, _ in named]
        yield text, count, found


def _check_title(counts: Counts, names: Container[str], image: Image) -> None:
    """A row that names code holds samples, so it must not be dropped as a title."""
    for text, where in counts.passed_over.items():
        match = _NUMBER.fullmatch(text)
        bases = () if not match else (16, 10) if text.isdigit() else (16,)
        addresses = [int(match[2], base) for base in bases if match]
        is_code = any(image.unit_at(address) is not None for address in addresses)
        if is_code or text in names or text.removeprefix("_") in names:
            raise UsageError(
                f"{where}: this row names {text[:60]}, but does not have the columns of the rows "
                "below it. Write it as they are, with no mark between thousands, or start it "
                "with # if it is a title."
            )


def _base(numbers: list[str], image: Image) -> int:
    """The base of the addresses that lack 0x: 10 only if more of them then fall in the code."""
    if not all(number.isdigit() for number in numbers):
        return 16

    def in_code(base: int) -> int:
        addresses = [min(int(number, base), 1 << 32) for number in numbers]
        return int((image.units_at(np.array(addresses, np.int64)) >= 0).sum())

    return max((16, 10), key=in_code)


def _functions_by_name(image: Image, isa: InstructionSet) -> dict[str, list[tuple[Span, str]]]:
    """The code and source file of the functions, by every spelling of their names.

    A symbol's exact name wins over another symbol's name in the source.
    """
    exact, loose = defaultdict(list), defaultdict(list)
    for unit in image.units:
        for name, offset, size in unit.functions:
            start = unit.address + offset
            entry = Span(start, start + size if size else unit.end), PurePosixPath(unit.source).stem
            exact[name].append(entry)
            for spelling in spellings(name.removeprefix(isa.symbol_prefix)):
                loose[spelling].append(entry)
    return loose | exact
