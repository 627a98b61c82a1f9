"""What a job has to tell the user besides its result. report/sentences.py words each note."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from pgo_tool.model.claims import Withheld
from pgo_tool.model.reasons import Reason


class Note:
    """The base of all notes."""


Notes: TypeAlias = tuple[Note, ...]


# The project and its configuration.


@dataclass(frozen=True)
class SharedSections(Note):
    sources: Sequence[str]


@dataclass(frozen=True)
class ColdCodeInRam(Note):
    size: int
    functions: Sequence[str]


@dataclass(frozen=True)
class WorthReconsidering(Note):
    sections: Sequence[str]
    size: int
    gain: float
    """The estimated share of the modelled cycles that the key would save."""


@dataclass(frozen=True)
class Reconsidered(Note):
    size: int
    pieces: int
    kept: Sequence[str]
    """The tagged functions that stay where the project puts them."""


@dataclass(frozen=True)
class NotReconsidered(Note):
    problem: str


@dataclass(frozen=True)
class RamCodeCallsFlash(Note):
    callees: Sequence[str]


@dataclass(frozen=True)
class PinnedCodeReadsFlash(Note):
    config: Path
    sections: Sequence[str]


@dataclass(frozen=True)
class PatternUnmatched(Note):
    config: Path
    key: str
    pattern: str


@dataclass(frozen=True)
class PrioritiesUnmatched(Note):
    path: Path
    entries: Sequence[tuple[int, str]]
    """The line and the name of each."""


@dataclass(frozen=True)
class SectionsAdded(Note):
    """The link optimises, and has been given -ffunction-sections, which the project's lacks."""


@dataclass(frozen=True)
class DataSectionsMissing(Note):
    """The link optimises without -fdata-sections, so its data moves only in blocks."""


# What stays for want of evidence.


@dataclass(frozen=True)
class CodeHeldBack(Note):
    reason: Reason
    functions: Sequence[str]
    """Those that ran, the costliest first."""
    share: float
    """Of the modelled cycles, those that they spend waiting."""


@dataclass(frozen=True)
class DataHeldBack(Note):
    memory: str
    objects: Sequence[tuple[str, Reason, float]]
    """Each with the estimated share of the modelled cycles that it would save, the most first."""


@dataclass(frozen=True)
class HeapWaits(Note):
    share: float
    """Of the modelled cycles."""


@dataclass(frozen=True)
class DataUnused(Note):
    """The layout that moved data was refused, so only code is placed."""

    failure: str


@dataclass(frozen=True)
class DataUnpriced(Note):
    """A memory holds data, and nothing says what a load costs elsewhere."""

    memory: str


@dataclass(frozen=True)
class StackStays(Note):
    reason: Reason | None
    """None if it does not fit."""
    size: int = 0


@dataclass(frozen=True)
class StackGuessed(Note):
    memory: str
    size: int


@dataclass(frozen=True)
class HeapUnbounded(Note):
    """The stack has left the memory of a heap that ended at the stack pointer."""

    function: str


@dataclass(frozen=True)
class RoomWithheld(Note):
    withheld: Withheld
    room: int
    """The bytes that the memory has for code."""
    gain: float | None
    """The estimated share of the modelled cycles that the release would save."""
    is_for_code: bool = True


@dataclass(frozen=True)
class BoundsChecked(Note):
    checks: Sequence[str]


@dataclass(frozen=True)
class CopiedLate(Note):
    function: str
    why: Reason


@dataclass(frozen=True)
class Twinned(Note):
    functions: int
    size: int


@dataclass(frozen=True)
class Preoccupied(Note):
    """A workload mostly polled a register, or sat in one interrupt."""

    workload: str
    finding: str


# Imported profiles.


@dataclass(frozen=True)
class OrderIgnored(Note):
    """Some profiles have an order of execution, and others do not."""


@dataclass(frozen=True)
class ImporterWarning(Note):
    profile: str
    warning: str


@dataclass(frozen=True)
class ProfileUnmatched(Note):
    profile: str
    image: str
    share: float
    functions: Sequence[str]


@dataclass(frozen=True)
class ProfileOutdated(Note):
    profile: str
    share: float


@dataclass(frozen=True)
class ProfileUntrained(Note):
    """What a held-out profile has in functions that training never ran."""

    workload: str
    functions: Sequence[str]
    share: float
    waiting: float
    """The share of its time in which the plain build waits for that code, by an estimate."""


@dataclass(frozen=True)
class ProfileReplayed(Note):
    old_cycles: float
    new_cycles: float


# The choice between candidates.


@dataclass(frozen=True)
class LayoutUnused(Note):
    cause: Literal["no better", "empty", "refused", "late"]
    linker_output: str = ""


@dataclass(frozen=True)
class FastMemoryUnused(Note):
    """The layout with fast memory was refused, so only flash is ordered."""

    failure: str


@dataclass(frozen=True)
class NotSplit(Note):
    cause: Literal["imported", "no faster", "late", "failed"]
    failure: str = ""
    plan: Path | None = None
    """The stored plan that asks for copies."""


# Stored plans.


@dataclass(frozen=True)
class PlanEntry(Note):
    """An entry of a stored plan that no longer fits the code."""

    plan: Path
    name: str


@dataclass(frozen=True)
class EntryGone(PlanEntry):
    pass


@dataclass(frozen=True)
class EntryFixed(PlanEntry):
    reason: Reason


@dataclass(frozen=True)
class EntryResized(PlanEntry):
    old_size: int
    new_size: int


@dataclass(frozen=True)
class EntryStaysSlow(PlanEntry):
    reason: Reason | None
    """None if it has outgrown the room."""


@dataclass(frozen=True)
class EntryUnordered(PlanEntry):
    pass


@dataclass(frozen=True)
class EntryRecopied(PlanEntry):
    is_copied: bool
    """False if it has no copies any more."""


@dataclass(frozen=True)
class PlanKept(Note):
    plan: str
    changes: int
    cause: Literal["no workload", "near the last search", "small gain"]
    min_gain: float
    gain: float = 0.0


@dataclass(frozen=True)
class PlanReplaced(Note):
    plan: str
    gain: float | None
    """None if the plan no longer links."""


@dataclass(frozen=True)
class PlanLate(Note):
    plan: str


@dataclass(frozen=True)
class DeadlinesUnchecked(Note):
    """Without a link, no image can be held to them."""


# The compiler's profile.


@dataclass(frozen=True)
class Recompiled(Note):
    objects: int
    total: int


@dataclass(frozen=True)
class RecompiledUnused(Note):
    cause: Literal["no object", "refused", "no faster", "late", "untimed"]
    linker_output: str = ""


@dataclass(frozen=True)
class RecompiledInDoubt(Note):
    cause: Literal["silent", "behind", "stack", "held", "number", "section", "boot"]
    subject: str = ""
    release: str = ""
    """The name that lifts the doubt under [layout] release, if one does."""


@dataclass(frozen=True)
class SourcesKept(Note):
    sources: Sequence[tuple[str, str]]
    """Each with the reason, as the file `listing` has it."""
    listing: Path


# Files for other linkers.

Omission = Literal["name", "no archive", "namesake", "static", "unknown source", "absent source"]


@dataclass(frozen=True)
class LeftOut(Note):
    cause: Omission
    functions: Sequence[str]


@dataclass(frozen=True)
class OneOfSeveralMemories(Note):
    memory: str


@dataclass(frozen=True)
class SectionsGuessed(Note):
    """There is no link map to name them."""
