"""Where each object of data may go."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pgo_tool.model import Memory, UnitKey
from pgo_tool.model.reasons import Reason


@dataclass(frozen=True)
class DataLimits:
    """Why constants, variables and the main stack are held back, by the keys of their objects.

    An object that is in none of these may go anywhere. The heap, literals, and whatever is no
    input section are always `fixed`.
    """

    fixed: Mapping[UnitKey, Reason]
    """Those that stay with the script's own rule for them, in their memory and in their order."""
    needs_dma: Mapping[UnitKey, Reason]
    """The others whose address may reach a peripheral."""
    keeps_order: Mapping[UnitKey, Reason]
    """The others that may leave their memory, but not change places within it."""

    stays_above: Mapping[UnitKey, Reason] = field(default_factory=dict)
    """The stack, if it may only go to a memory that lies above `stack_top`."""
    stack_top: int = 0
    anchored: Mapping[UnitKey, Reason] = field(default_factory=dict)
    """The variables that keep their addresses if they stay, and leave a hole if they go. A buffer
    whose cache lines are cleaned or invalidated then gets no new neighbours."""
    needs_no_cache: Mapping[UnitKey, Reason] = field(default_factory=dict)
    """The variables that may only go to a memory without wait states, which no cache is before."""

    def against_moving(self, key: UnitKey, memory: Memory) -> Reason | None:
        """Why an object may not go to another memory."""
        return (
            self.fixed.get(key)
            or (self.stays_above.get(key) if memory.span.start < self.stack_top else None)
            or (None if memory.dma else self.needs_dma.get(key))
            or (self.needs_no_cache.get(key) if memory.has_wait_states else None)
        )

    def against_ordering(self, key: UnitKey) -> Reason | None:
        """Why an object may not change places within its own output section."""
        return self.fixed.get(key) or self.keeps_order.get(key) or self.anchored.get(key)
