"""Counts the interrupts that a run takes, and the time that their handlers take."""

from collections import Counter

from pgo_tool.model import Handler
from pgo_tool.simulate.engine.timeline import Timeline


class Handlers:
    """The time of a handler leaves out that of the handlers which interrupt it."""

    def __init__(self, time: Timeline) -> None:
        self._time = time
        self._running: list[str] = []
        self._since = 0
        self._addresses: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self._ticks: Counter[str] = Counter()

    def enter(self, name: str, address: int) -> None:
        self._charge()
        self._running.append(name)
        self._addresses[name] = address
        self._counts[name] += 1

    def leave(self) -> None:
        self._charge()
        del self._running[-1:]

    def restart(self) -> None:
        self._charge()
        self._counts.clear()
        self._ticks.clear()

    def totals(self) -> tuple[Handler, ...]:
        self._charge()
        return tuple(
            Handler(name, self._addresses[name], self._counts[name], ticks)
            for name, ticks in self._ticks.most_common()
        )

    def _charge(self) -> None:
        now = self._time.ticks
        if self._running:
            self._ticks[self._running[-1]] += now - self._since
        self._since = now
