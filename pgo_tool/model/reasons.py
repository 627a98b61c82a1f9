"""Why a unit stays where it is. report/sentences.py words each reason."""

from enum import StrEnum, auto
from typing import NamedTuple


class Cause(StrEnum):
    # The unit keeps its place.
    IN_FAST_MEMORY = auto()
    PLACED_BY_SCRIPT = auto()
    PLACED_BY_PROJECT = auto()
    STARTS_THE_IMAGE = auto()
    NO_PATTERN = auto()
    BOOT_COPY = auto()
    BESIDE_BOOT_COPY = auto()
    REFERS_TO_NO_FUNCTION = auto()
    FALLS_INTO_NEXT = auto()
    FALLEN_INTO = auto()
    # It keeps its very address.
    EXCLUDED = auto()
    NUMERIC_ADDRESS = auto()
    MEASURED = auto()
    DELAY = auto()
    TIED_TO_HELD = auto()
    # It may be ordered, but stays out of fast memory.
    BELOW_CUTOFF = auto()
    IDLE = auto()
    BOUNDS_CHECKED = auto()
    EXPORTED = auto()
    FAULT_BEFORE_COPY = auto()
    BEFORE_LATE_COPY = auto()
    BEFORE_START_UP_COPY = auto()
    UNWIND_OUT_OF_REACH = auto()
    HOT_PATHS_COPIED = auto()
    # The boot copy is not made at reset.
    WIPES_MEMORY = auto()
    SETS_MEMORY_UP = auto()
    MEMORY_UNUSABLE = auto()
    NAMES_RESET = auto()
    # It is not split.
    WATCHED = auto()
    IN_HANDLER = auto()
    ASKED_INTO_FAST_MEMORY = auto()
    COMPUTES_WITH_LABEL = auto()
    LABEL_HELD_ELSEWHERE = auto()
    ADDRESS_COMPARED = auto()
    MAY_BE_PATCHED = auto()
    CATCHES_FAULTS = auto()
    NOT_DECODED = auto()
    # Data stays where it is.
    HAS_SECTION_ATTRIBUTE = auto()
    MERGED_BY_LINKER = auto()
    USED_BEFORE_COPY = auto()
    REACHED_THROUGH_NEIGHBOUR = auto()
    REACHED_THROUGH_BOUNDS = auto()
    CACHE_MAINTAINED = auto()
    IN_MPU_REGION = auto()
    REACHED_AT_ALIAS = auto()
    WRITTEN_IN_FLASH = auto()
    FETCHED_AS_CODE = auto()
    ADDRESS_TESTED = auto()
    NEEDS_ITS_CACHE_POLICY = auto()
    KNOWS_STACK = auto()
    HEAP_MEETS_STACK = auto()
    TAKEN_BEFORE_CODE = auto()
    COPY_MAY_REPEAT = auto()
    BELOW_ANCHORED = auto()
    SHARES_WITH_DOUBTED = auto()  # Another object of the same input section.
    HOLDS_THE_STACK = auto()
    STACK_NEEDED_FIRST = auto()
    TOP_NOT_SET = auto()
    # It stays where DMA can reach it.
    ADDRESS_STORED = auto()
    ADDRESS_IN_DATA = auto()
    NOT_FOLLOWED = auto()
    LENDS_STACK = auto()


class Reason(NamedTuple):
    cause: Cause
    subject: str = ""
    """The function, address or instruction that the cause speaks of."""
