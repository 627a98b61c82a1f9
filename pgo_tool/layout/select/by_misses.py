"""Chooses for fast memory the code that saves the most cycles by leaving the cache.

A loop that stays in the cache gains nothing from moving. What counts is the misses that a piece
suffers and causes in a well-ordered cache, so the choice and the order are annealed together.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.conflicts.anneal import (
    AT_RANDOM,
    OUT,
    Annealer,
    coarsened,
    cooling,
    for_each_seed,
)
from pgo_tool.layout.conflicts.epochs import best_phases, epochs_in, footprints, phase_costs
from pgo_tool.layout.conflicts.reuse import Grouping, Reuse, sample_reuse, strata
from pgo_tool.layout.pieces import Piece, locate
from pgo_tool.layout.select.decisions import Gains
from pgo_tool.layout.select.far_calls import FarCalls
from pgo_tool.layout.select.packing import Packing
from pgo_tool.layout.settings import Settings
from pgo_tool.layout.traffic import Traffic
from pgo_tool.model import Cache, Flags, Floats, Image, MachineCache, Memory
from pgo_tool.timing.cycles import Timing


class MissModel(NamedTuple):
    """What the annealer needs to know of one cache. Its items are the pieces, then fixed code."""

    cache: MachineCache
    shape: Cache
    """The cache as it is searched, perhaps with longer lines."""
    reuse: Reuse
    miss_price: int
    """The cycles of a miss in the memory where most of the code runs."""
    miss_prices: Floats
    """The same for each piece, by the memory that it is in and by how widely it is shared."""


def model_misses(
    image: Image,
    traffic: Traffic,
    pieces: Sequence[Piece],
    timing: Timing,
    memory: Memory,
    settings: Settings,
) -> MissModel:
    """Samples the reuse of all the code that shares a cache with `memory`."""
    cache, unit_count = timing.machine.cache_of(memory), len(image.units)
    assert cache
    shape = coarsened(cache.shape, settings.conflicts, settings.selection.most_sets)
    addresses = np.array([unit.address for unit in image.units], np.int64)
    served = cache.serves_each(addresses)
    is_fixed = served & (locate(pieces, unit_count)[0] < 0)
    fixed = [Piece.of(image, [u]) for u in np.unique(traffic.units).tolist() if is_fixed[u]]
    items = [*pieces, *fixed]

    prints = footprints(traffic, epochs_in(traffic, served, shape), items, unit_count)
    phases = best_phases(phase_costs(prints, items, shape.line, settings.conflicts), shape.line)
    owners, offsets = locate(items, unit_count)
    grouping = Grouping(np.where(served, owners, -1), offsets + phases[owners], len(items))
    # An interval grows shorter as its code moves out, so the samples must reach that much deeper.
    fast_lines = sum(room.size for room in timing.machine.fast.values()) // shape.line
    depths = strata(shape, 2 * (shape.size // shape.line) + fast_lines)
    rates = settings.selection.foreign_miss_rates
    reuse = sample_reuse(traffic, grouping, shape.line, depths, settings, 1, rates)

    prices, starts = np.zeros(len(pieces)), addresses[[piece.units[0] for piece in pieces]]
    for other in cache.memories:
        prices[other.span.holds_each(starts)] = timing.miss_price(other, shape.line)
    prices *= sharing(image, pieces, np.diff(reuse.item_lines)[: len(pieces)] > 0)
    return MissModel(cache, shape, reuse, timing.miss_price(memory, shape.line), prices)


def sharing(image: Image, pieces: Sequence[Piece], ran: Flags) -> Floats:
    """Weighs each piece by the fourth root of its callers, whether they ran or not, since code
    that many share is likely to serve another job too. The pieces that `ran` average 1.

    A copy of hot paths has lost most of its callers, so a split image is not weighed.
    """
    if not ran.any() or any(unit.is_copy for unit in image.units):
        return np.ones(len(pieces))
    callers = Counter(callee for unit in image.units for callee in {c.callee for c in unit.calls})
    counts = np.array([1 + max(callers[unit] for unit in piece.units) for piece in pieces])
    weights: Floats = np.sqrt(np.sqrt(counts))  # Square roots are exact on every system.
    return weights / float(weights[ran].mean())


def fill_by_misses(
    packing: Packing,
    model: MissModel,
    allowed: Flags,
    taken: Flags,
    direct: Floats,
    far_calls: FarCalls,
    settings: Settings,
) -> Gains:
    """Replaces the first choice in `packing` with the best that any seed finds.

    The `taken` pieces are in a faster memory already. `direct` has the cycles that each piece
    saves apart from this cache and from veneers.
    """
    tuning, sweeps, count = settings.selection, settings.effort.sweeps, len(allowed)
    used_lines = np.diff(model.reuse.item_lines)
    live = np.flatnonzero(used_lines)

    def anneal(seed: int) -> _Choice:
        trial = packing.copy()
        if seed % 2:  # Every other seed starts from an empty memory.
            trial.become(trial.kept)
        lengths = np.zeros_like(used_lines)  # How full each set is matters only to the order.
        annealer = Annealer(
            model.reuse, lengths, model.shape, settings.conflicts, seed, settings.worked
        )
        cached = _evict(annealer, trial.flags() | taken)
        annealer.visit(annealer.shuffled(live), cached, AT_RANDOM)
        scale = annealer.misses_per_set()
        temperatures = cooling(scale * tuning.hottest, scale * tuning.coldest, sweeps)

        choices, gains = [], Gains("cycles", np.zeros(count), np.zeros(count))
        chosen_by = None
        for sweep, temperature in enumerate(temperatures):
            annealer.visit(annealer.shuffled(live), cached, temperature)
            fast = trial.flags()
            cycles = (
                annealer.misses() * model.miss_price
                + far_calls.cycles(fast) * tuning.far_call_weight
                - direct[fast].sum()
            )
            # A piece that is called from slow memory leaves a veneer there, which misses too.
            left_behind = (
                tuning.veneer_line_share
                * far_calls.slow_callers(fast)
                / np.maximum(used_lines[:count], 1)
            )
            on_misses = annealer.price[:count] * model.miss_prices * (1 - left_behind)
            on_veneers = far_calls.saved(fast) * tuning.far_call_weight
            latest = Gains("cycles", on_misses + on_veneers + direct, on_veneers)
            gains = _blended(gains, latest, max(1 / (sweep + 1), tuning.forgetting))
            choices.append(_Choice(cycles, list(trial.members), chosen_by or gains))
            if sweep < sweeps - 2:  # The last choice gets two sweeps to settle.
                trial.fill_by_value(np.where(allowed, gains.total, 0.0), tuning.weight_step)
                cached, chosen_by = _evict(annealer, trial.flags() | taken), gains
        return _cheapest(choices)

    best = _cheapest(for_each_seed(anneal, settings))
    packing.become(best.members)
    return best.gains


class _Choice(NamedTuple):
    cycles: float
    members: list[int]
    gains: Gains


def _cheapest(choices: Sequence[_Choice]) -> _Choice:
    return min(choices, key=lambda choice: (choice.cycles, choice.members))


def _evict(annealer: Annealer, moved: Flags) -> Flags:
    """Takes the `moved` pieces out of the cache, and says which items are still behind it."""
    cached = np.ones(len(annealer.position), np.bool_)
    cached[: len(moved)] = ~moved
    for item in np.flatnonzero(~cached & (annealer.position != OUT)).tolist():
        annealer.move(item, OUT)
    return cached


def _blended(mean: Gains, latest: Gains, weight: float) -> Gains:
    return Gains(
        mean.measure,
        mean.total + (latest.total - mean.total) * weight,
        mean.on_veneers + (latest.on_veneers - mean.on_veneers) * weight,
    )
