"""Simulated time, and the timers that fall due in it. Its unit is the tick of `BlockFacts`."""

from collections.abc import Callable
from typing import NamedTuple

from pgo_tool.isa.base import signed
from pgo_tool.simulate.engine import hooks

NEVER = 1 << 62

Action = Callable[[], None]


class Moment(NamedTuple):
    """A point in a run: the time, a hash of the path taken, and the number of blocks run."""

    ticks: int
    clock: int
    path: int
    blocks: int


class Timeline:
    """The simulated clock and its timers."""

    def __init__(self, fields: memoryview) -> None:
        """`fields` is the state of the hooks, which move time on as blocks run."""
        self._fields = fields
        self._timers: dict[Action, int] = {}
        fields[hooks.DUE] = NEVER

    @property
    def clock(self) -> int:
        return self._fields[hooks.CLOCK]

    @property
    def ticks(self) -> int:
        """The clock, with the blocks that have run since the last stable point."""
        return self._fields[hooks.TICKS]

    @property
    def skipped(self) -> int:
        """The ticks that have passed with no code run."""
        return self._fields[hooks.SKIPPED]

    @property
    def ticks_to_event(self) -> int | None:
        due = self._fields[hooks.DUE]
        return None if due == NEVER else max(0, due - self._fields[hooks.TICKS])

    def at(self, clock: int, action: Action) -> None:
        """Sets the one time at which `action` next runs. NEVER cancels it."""
        if clock == NEVER:
            self._timers.pop(action, None)
            return
        self._timers[action] = clock
        self._fields[hooks.DUE] = min(self._fields[hooks.DUE], clock)

    def every(self, period: int, action: Action) -> None:
        def repeat() -> None:
            self.at((self.clock // period + 1) * period, repeat)
            action()

        self.at((self.clock // period + 1) * period, repeat)

    def attend(self) -> None:
        """Has the engine's `on_due` called at the next stable point."""
        self._fields[hooks.DUE] = 0

    def attend_when_unmasked(self, wanted: bool) -> None:
        """Sets whether `on_due` is called after each instruction that may unmask interrupts."""
        self._fields[hooks.MASKED] = wanted

    def run_timers(self) -> None:
        now, timers = self._fields[hooks.CLOCK], self._timers
        while (due := min(timers.values(), default=NEVER)) <= now:
            action = min(timers, key=timers.__getitem__)
            del timers[action]
            action()
        self._fields[hooks.DUE] = due

    def advance(self, ticks: int) -> None:
        self._fields[hooks.SKIPPED] += ticks
        self._fields[hooks.TICKS] += ticks
        self._fields[hooks.CLOCK] += ticks

    def sleep_to_event(self) -> int:
        ticks = self.ticks_to_event or 0
        self._fields[hooks.SKIPPED] += ticks
        self._fields[hooks.TICKS] += ticks
        self._fields[hooks.CLOCK] = self._fields[hooks.TICKS]
        self.run_timers()
        return ticks

    def repeat(self, since: Moment, times: int) -> None:
        """Moves time and the path on as if all that has run `since` ran `times` more."""
        fields = self._fields
        self._fields[hooks.SKIPPED] += times * (fields[hooks.TICKS] - since.ticks)
        fields[hooks.TICKS] += times * (fields[hooks.TICKS] - since.ticks)
        fields[hooks.CLOCK] += times * (fields[hooks.CLOCK] - since.clock)
        path = fields[hooks.PATH] + times * (fields[hooks.PATH] - since.path)
        fields[hooks.PATH] = signed(path, 64)
