"""What the user asks of a layout."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from pgo_tool.model.reasons import Reason
from pgo_tool.model.runs import CallPath, Timed

Worked: TypeAlias = MutableMapping[bytes, bytes]
"""What steps of a search gave, by a digest of all that they read. It changes no result."""


class Goal(NamedTuple):
    """A worst case for the search to aim at, with the baseline's calls."""

    subject: Timed
    limit: int
    paths: tuple[CallPath, ...]

    @property
    def is_binding(self) -> bool:
        """True for a deadline. Handlers get only the room that those leave."""
        return not self.subject.is_interrupt


@dataclass(frozen=True)
class Rules:
    """What the user asked of the layout, by unit index."""

    pinned: tuple[int, ...] = ()
    """Must be in fast memory."""
    preferred: tuple[int, ...] = ()
    """Get fast memory in this order, as far as they fit, ahead of the profile's choice."""
    excluded: Mapping[int, Reason] = field(default_factory=dict)
    """Never go to fast memory, and why."""
    algorithm: str = "O2"
    effort: int = 2
    spare: tuple[int, ...] = field(default=(), kw_only=True)
    """Never ran, and get fast memory in this order ahead of other code that never ran."""
    serves: Mapping[int, Timed] = field(default_factory=dict, kw_only=True)
    """For a preferred or spare unit, the worst case that it is there for."""
    seed: int = field(default=0, kw_only=True)
    """Only the benchmarks change it, to tell the search's skill from its luck."""
    goals: tuple[Goal, ...] = field(default=(), kw_only=True)
    """What those units were chosen by. Splitting chooses again, among its copies."""
    worked: Worked | None = field(default=None, kw_only=True)
