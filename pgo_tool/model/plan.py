"""A layout, and the reasons for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pgo_tool.model.addresses import Span
from pgo_tool.model.image import DataObject, UnitKey
from pgo_tool.model.reasons import Reason


class Slot(NamedTuple):
    unit: UnitKey
    offset: int | None = None
    """From the start of the ordered code. None follows the previous unit."""


class Chain(NamedTuple):
    """Basic blocks of one unit that are copied as one run, by their offsets."""

    unit: UnitKey
    blocks: tuple[int, ...]
    inverted: tuple[int, ...] = ()
    """The blocks whose condition mostly fails."""
    immediates: bool = False
    """The copy builds its constants with instructions, and does not load them from literals."""


Ground = Literal[
    # A unit is in fast memory because:
    "pinned",  # `Rules.pinned` has it.
    "priority",  # `Rules.preferred` has it.
    "gain",  # it gains at least the going rate.
    "saves-veneers",  # it reaches the going rate only by joining its callers or callees.
    "fills-room",  # it is below the going rate, but fits the room that the others leave.
    # It is in or out because:
    "tied",  # it must stay with its `partner`.
    # It is left out because:
    "excluded",  # `Rules.excluded` has it.
    "out-of-reach",  # one of its calls would not reach, and the linker makes no veneers.
    "too-large",  # it is larger than the whole room.
    "outranked",  # it has a priority, but pins and higher priorities leave no room for it.
    "never-runs",  # the profile does not have it, or there is no profile.
    "needs-veneers",  # the veneers for its calls would cost more than it is ahead.
    "no-gain",  # the search found no layout that is faster for moving it.
    "outbid",  # it gains less than the going rate.
    "no-room",  # it gains enough, but does not fit beside a choice that gains more in all.
]


class Decision(NamedTuple):
    """Why the search put a unit in fast memory or left it out, with the figures that it went by.

    The figures are for the unit together with those that are tied to it. They are the search's
    own estimates, which only rank code: they are not what a run would count.
    """

    ground: Ground
    memory: str = ""
    """The fast memory that it is in, or else the one that it came closest to."""
    measure: Literal["cycles", "instructions"] = "instructions"
    gain: float = 0.0
    """The cycles that it saves in that memory, or the instructions that it executes."""
    rate: float = 0.0
    """The gain for each of its bytes."""
    going_rate: float = 0.0
    """The rate at which the memory is full, if it is filled from the highest rate down."""
    rank: int = 0
    """Its place, from 1, by rate or in `Rules.preferred`. 0 if it did not compete."""
    ranked: int = 0
    """How many places there are."""
    calls: int = 0
    """The calls between it and the code on its own side that would need veneers if it changed."""
    partner: int | None = None


AreaKind = Literal["stack", "rodata", "data", "bss"]


class Movable(NamedTuple):
    """An input section of data that our script can take."""

    object: DataObject
    kind: AreaKind
    align: int


class Area(NamedTuple):
    """The stretch of a fast memory that one kind of data takes."""

    memory: str
    kind: AreaKind
    span: Span
    members: tuple[tuple[UnitKey, int], ...] = ()
    """Each object with its address."""

    @property
    def is_loaded(self) -> bool:
        return self.kind in ("rodata", "data")


class DataDecision(NamedTuple):
    """Why an object is in a fast memory or left out."""

    ground: Literal[
        "pinned", "priority", "stored", "deadline", "gain", "held", "too-large", "outbid", "no-gain"
    ]
    memory: str
    gain: float = 0.0
    """The cycles that the search reckons it to save there."""
    reason: Reason | None = None
    """What holds it."""


@dataclass(frozen=True)
class DataPlan:
    areas: tuple[Area, ...] = ()
    ordered: tuple[UnitKey, ...] = ()
    """The objects that stay in their output section, and go ahead of the others of their rule."""
    decisions: Mapping[UnitKey, DataDecision] = field(default_factory=dict, compare=False)

    def __bool__(self) -> bool:
        return bool(self.areas or self.ordered)

    @property
    def has_pins(self) -> bool:
        return any(decision.ground == "pinned" for decision in self.decisions.values())

    @property
    def stack(self) -> Area | None:
        return next((area for area in self.areas if area.kind == "stack"), None)


@dataclass(frozen=True)
class Plan:
    fast: Mapping[str, tuple[UnitKey, ...]] = field(default_factory=dict)
    """What each fast memory holds, in address order."""
    ordered: tuple[Slot, ...] = ()
    """The code that leads slow memory. The rest follows in the project's own order."""
    veneer_offset: int | None = None
    """Where the veneers of the ordered code start."""
    end_offset: int | None = None
    """What all the code is padded to, so that the constants behind it have known addresses."""
    origin: int | None = None
    """The address that the offsets count from. None is the first cache line of the ordered code."""
    chains: tuple[Chain, ...] = ()
    """The hot paths that are copied."""
    decisions: Mapping[int, Decision] = field(default_factory=dict, compare=False, repr=False)
    """Why each unit that is not fixed is in or out of fast memory, by its index in the image that
    was searched. A plan file does not store these."""
    data: DataPlan = DataPlan()

    @property
    def is_empty(self) -> bool:
        return not (self.ordered or any(self.fast.values()) or self.data)


@dataclass(frozen=True)
class SweepRow:
    """What the order of priority gives with `size` bytes of the fastest memory."""

    size: int
    share: float
    """Of the instructions, those that run from it."""
    functions: int
    cycles: int | None
    """Modelled. None if there is a cache and the order of execution is unknown."""


@dataclass(frozen=True)
class Partition:
    """One way to deal fast memory out between SRAM and cache."""

    sram: int
    cache: int
    cycles: int
    best: bool
