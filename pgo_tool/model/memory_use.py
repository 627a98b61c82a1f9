"""What a run did to the fast memory that a layout might take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pgo_tool.model.addresses import Span


class Access(NamedTuple):
    """The loads or the stores of one block, to bytes of watched memory that lie close together."""

    kind: Literal["load", "store"]
    span: Span
    pc: int
    """The start of the block."""
    first: int
    last: int
    """The moments of the first and the last of them."""
    is_fill: bool = False
    """They are stores of one and the same value, which together cover 64 bytes or more."""


OutageCause = Literal["off", "not-executable", "not-writable"]


class Ban(NamedTuple):
    """Memory that cannot take code at present, or not run it. The fields are as in `Outage`."""

    span: Span
    cause: OutageCause
    by: str


class Outage(NamedTuple):
    """A stretch of time in which some watched memory could not take code, or not run it."""

    span: Span
    cause: OutageCause
    """Memory that is "off" is disabled or cut short, and its contents do not count afterwards."""
    by: str
    """What says so, as a message names it: "ITCMCR", "MPU", "PMP", "FlexRAM" and so on."""
    pc: int | None
    """The code that began it. None if it is so from reset."""
    first: int
    last: int | None
    """The moment at which it ended. None if it lasted to the end of the run."""


class SetUp(NamedTuple):
    """The writes of one piece of code to a register that sets watched memory up."""

    span: Span
    by: str
    """As in `Outage`, or a name such as "PWR" or "FMC" from the chip's preset."""
    pc: int
    first: int
    last: int
    is_heeded: bool = True
    """False if it is for all RAM, and start-up had filled its own variables before."""


@dataclass(frozen=True)
class MemoryUse:
    """What a run did to the fast memory that we might take, and when.

    A moment is the number of distinct blocks that had begun to run. So an event came before the
    first run of the block with index `i` if its moment is at most `i`. An address in an alias is
    given as the memory's own address.
    """

    accesses: tuple[Access, ...] = ()
    changed: tuple[Span, ...] = ()
    """The bytes whose last store was not part of a fill."""
    outages: tuple[Outage, ...] = ()
    set_ups: tuple[SetUp, ...] = ()
    enabled: Mapping[int, int] = field(default_factory=dict)
    """The moment at which each interrupt was first enabled: by its index in the vector table on a
    Cortex-M, and by its cause on RISC-V."""
    taken: Mapping[int, int] = field(default_factory=dict)
    """Likewise, when each was first taken. On RISC-V, a trap that is no interrupt is `~cause`."""
    regions: tuple[tuple[Span, int], ...] = ()
    """The regions that an MPU was given, each with the code that gave it."""
