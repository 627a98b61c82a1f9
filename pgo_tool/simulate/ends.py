"""The two ways in which a run ends. Both are raised from the simulator's callbacks."""


class Fault(Exception):
    """The firmware went wrong: at `address`, or else in the block that ran last."""

    def __init__(
        self, problem: str, address: int | None = None, remedy: str = "Mend the firmware."
    ) -> None:
        super().__init__(problem)
        self.address = address
        self.remedy = remedy


class Stop(Exception):
    """The run is over. It has a status if the firmware exited."""

    def __init__(self, status: int | None = None) -> None:
        self.status = status


def stop() -> None:
    raise Stop
