"""Ends a run that spins on a register."""

from pgo_tool.simulate.ends import Fault
from pgo_tool.simulate.polls import Poll
from pgo_tool.simulate.processor import Processor
from pgo_tool.simulate.timeline import Moment

_PATIENCE_SECONDS = 2


class Spinning(Fault):
    def __init__(self) -> None:
        super().__init__("it spins on a register")


def unexplained_poll(cpu: Processor) -> Poll | None:
    """The last poll, unless pgo.toml has its register or the firmware has shown life since."""
    poll = cpu.bus.polls.latest
    if poll and cpu.engine.last_change <= poll.since and not cpu.bus.is_declared(poll.address):
        return poll
    return None


def guard_against_spins(cpu: Processor, clock: int) -> None:
    """A running tick would keep a spin alive for ever."""

    def check(turn_start: Moment) -> None:
        cpu.bus.polls.note_waiting(turn_start)
        poll = unexplained_poll(cpu)
        if poll and poll.until - poll.since > _PATIENCE_SECONDS * clock:
            raise Spinning

    cpu.waits.on_loop = check
