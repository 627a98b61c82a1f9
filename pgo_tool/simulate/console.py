"""The one console, which semihosting and every UART share."""

from collections.abc import Callable

from pgo_tool.simulate.ends import Fault

MAX_OUTPUT_BYTES = 1 << 30


class Console:
    def __init__(self, typed: bytes) -> None:
        self.output = bytearray()
        self.on_print: Callable[[int], None] = lambda length: None
        self._typed = typed
        self._position = 0

    def print(self, data: bytes) -> None:
        self.output += data
        if len(self.output) > MAX_OUTPUT_BYTES:
            raise Fault("it printed more than 1G")
        self.on_print(len(data))

    @property
    def has_input(self) -> bool:
        return self._position < len(self._typed)

    def take(self, length: int) -> bytes:
        data = self._typed[self._position : self._position + length]
        self._position += len(data)
        return data
