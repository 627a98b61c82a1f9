"""Every tuned weight and limit of the search, in one frozen value.

Changing any of them can change the linked image. The search is bounded by these counts, and never
by the clock. Temperatures are in misses of one cache set under a random order.
"""

from typing import NamedTuple

from pgo_tool.model import Rules, Worked


class Effort(NamedTuple):
    """How much work the annealer does."""

    samples: int
    """How many lines the sampled reuse intervals hold in all."""
    sweeps: int
    """How often each item is visited while the temperature falls."""
    starts: int
    """How many seeds are tried."""


EFFORTS = {
    1: Effort(4_000_000, 6, 2),
    2: Effort(12_000_000, 18, 2),
    3: Effort(30_000_000, 30, 4),
    4: Effort(50_000_000, 80, 4),
    5: Effort(80_000_000, 200, 8),
}
"""What each step of [layout] effort buys."""


class ConflictSettings(NamedTuple):
    """How the annealer pictures a cache."""

    most_ways: int = 8
    shortest_line: int = 16
    fewest_sets: int = 32
    """Shorter lines are searched in groups, as long as this many sets remain."""
    direct_mapped_steps: tuple[float, ...] = (0.9, 0.1)
    """What the first and the second other line in its set add to the chance that a line misses."""
    lru_steps: tuple[float, ...] = (0.35, 0.6, 0.05)
    """The same for one line fewer than the cache has ways, for as many, and for one more."""
    other_steps: tuple[float, ...] = (0.35, 0.45, 0.2)
    unsampled_miss_rates: tuple[float, ...] = (0.0, 0.05, 0.5, 1.0)
    """For short, middling, long and still longer reuse intervals of which there is no sample."""
    longest_rest: int = 3
    """The most sweeps that an item sits out for having stayed where it was."""
    phases_per_line: int = 16
    finest_phase: int = 2
    """The starts that are tried within a line are at least this many bytes apart."""


class SelectionSettings(NamedTuple):
    """How fast memory is filled."""

    instruction_rounds: int = 6
    cycle_rounds: int = 24
    """How often the knapsack is solved again, with the veneers of its last answer."""
    averaged_rounds: int = 3
    """Without a cache, the saving on veneers is a running mean over about this many rounds."""
    weight_step: int = 2
    """Shares of a veneer are rounded to this many bytes, which keeps the knapsack's table small."""
    hottest: float = 0.5
    coldest: float = 0.01
    forgetting: float = 0.5
    """The least weight of the latest sweep in the running mean of a piece's gain."""
    veneer_line_share: float = 0.4
    """Of the misses of a function's line, those that its veneer's line keeps."""
    far_call_weight: float = 0.3
    """On input that we did not see, misses multiply and calls do not."""
    foreign_miss_rates: tuple[float, ...] = (0.003, 0.03, 0.1, 0.0)
    """For each length of reuse interval, how often another job's code will evict the line."""
    most_sets: int = 8192
    """A visit prices each set, and a choice needs no finer a picture than this."""


class OrderSettings(NamedTuple):
    """How slow memory is ordered."""

    padding_share: float = 0.018
    """The most padding, as a share of the image."""
    most_joined: int = 3000
    partners: int = 12
    """Only the busiest pieces are joined into chains, each to one of its best few partners."""
    joined_lines: int = 2
    """Two chains of more lines than this stay apart, so that each can choose its own sets."""
    joined_lines_with_copies: int = 8
    """Copies are hot from end to end, so they gain more by sharing lines."""
    hottest: float = 0.3
    coldest: float = 0.005
    most_items: int = 4000
    idle_share: float = 0.0003
    """The items that together have this share of all sensitivity are not annealed."""
    filling_share: float = 0.6
    """The share of the cold code and the padding that is expected to fit into gaps."""
    overflow_cost: float = 0.05
    """The final cost of each line on a set that is already full, in the unit of temperature."""
    urgency: float = 0.15
    """A sensitive item is laid early, while there are still good places."""
    fresh_prices: int = 3
    """How many candidates for the next address are priced anew."""
    window: int = 10
    stride: int = 3
    """So many neighbours are reordered at once, and the windows shift by so many in each turn."""
    few_pieces: int = 900
    """More pieces than these settle in fewer turns of the windows."""
    waste_weight: float = 6.0
    """Lines that a piece need not have touched crowd its neighbours too."""


class SyntheticSettings(NamedTuple):
    """How a trace is made up for a profile that has only counts."""

    steps: int = 600_000
    chunk: int = 32
    bytes_per_instruction: int = 3
    call_chance: float = 0.8
    """How often the walk follows a call, rather than jumping to any function."""
    smoothing: float = 0.2
    """A line with no sample may still run."""
    power: float = 0.8
    """The hottest lines are mostly in loops, whose later turns always hit."""
    typical_line: float = 0.7
    """The quantile of its lines' heat that says how often a function is entered."""


class SweepSettings(NamedTuple):
    """How one order of priority is made for all sizes of fast memory."""

    replayed_steps: int = 1 << 21
    unseen_misses: float = 0.001
    """For each instruction, since interrupts and other inputs evict hot loops too."""
    first_step: int = 512
    growth: float = 0.2
    """Between two replays, fast memory grows by this share, or by `first_step` bytes."""
    searched_items: int = 400
    searched_sizes: int = 40
    moves: int = 30_000
    worst_case_weight: float = 30.0
    """The weight of the squared loss at each size, beside the loss itself."""


class RefitSettings(NamedTuple):
    """Which code may leave the order of a stored plan."""

    cold_share: float = 1e-4
    """The most that it may execute, as a share of all instructions."""
    largest_hole: int = 1024


class Settings(NamedTuple):
    """All the settings. Each way into the search takes one, and hands its parts down."""

    effort: Effort = EFFORTS[2]
    conflicts: ConflictSettings = ConflictSettings()
    selection: SelectionSettings = SelectionSettings()
    order: OrderSettings = OrderSettings()
    synthetic: SyntheticSettings = SyntheticSettings()
    sweep: SweepSettings = SweepSettings()
    refit: RefitSettings = RefitSettings()
    seed: int = 0
    worked: Worked | None = None


TUNED = Settings()


def settings_for(rules: Rules) -> Settings:
    """Gives the tuned settings, at the effort that the user asked for."""
    return Settings(EFFORTS[rules.effort], seed=rules.seed, worked=rules.worked)
