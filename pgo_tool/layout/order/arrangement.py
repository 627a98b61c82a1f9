"""Finds addresses for the hot code in slow memory, so that its lines seldom evict each other."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from pgo_tool.layout.order.addresses import (
    CacheTarget,
    Placed,
    pack,
    padding,
    sequence,
    unit_addresses,
)
from pgo_tool.layout.order.clusters import join
from pgo_tool.layout.order.compaction import Compaction
from pgo_tool.layout.pieces import Piece, locate
from pgo_tool.layout.score import Score, score
from pgo_tool.layout.settings import Settings
from pgo_tool.layout.traffic import Traffic
from pgo_tool.model import Cache, Floats, Image, Ints, Machine, MachineCache


@dataclass(frozen=True)
class OrderProblem:
    """The code to order, where it goes, and the cache that it is ordered for."""

    image: Image
    traffic: Traffic
    machine: Machine
    cache: MachineCache
    start: int
    hot: Sequence[Piece]
    spacers: Sequence[Piece]
    """Cold code, for the gaps."""
    pool: Piece
    """The veneers that follow the ordered code."""
    most_padding: int
    end_to_end: bool = False
    """True if the linker takes only a sequence, and leaves no gap but for a unit's alignment."""
    constants: int | None = None
    """A unit that stays, and starts in the first set. The annealer has it as a last item."""


class Arranged(NamedTuple):
    """One order, with what its replay cost."""

    score: Score
    placed: Placed
    """The pool is last."""


class _Items(NamedTuple):
    """What the annealer moves: the clusters of hot code, and then the pool."""

    pieces: list[Piece]
    holders: int
    """So many at the start hold a veneer, which lld puts behind its first caller."""
    precedence: list[tuple[Piece, Piece]]
    """Each of those, with each item or spacer that uses its veneer and so must come after it."""
    shape: Cache
    """The cache as it is searched, perhaps with longer lines."""
    sizes: Ints
    heat: Floats
    phase_costs: Floats
    phases: Ints


def arrange(problem: OrderProblem, settings: Settings) -> Arranged:
    """Tries a plain order, and an annealed one for each seed. The best replay wins."""
    items = _cluster(problem, settings)
    found = [_scored(problem, _densest_first(problem, items))]
    if items.sizes.sum() > items.shape.size or problem.constants is not None:
        reuse = _sample(problem, items, settings)

        def attempt(seed: int) -> Arranged:
            annealer, active = _anneal(problem, items, reuse, settings, seed)
            return _scored(problem, _lay_out(problem, items, annealer, active, settings))

        found += for_each_seed(attempt, settings)
    return min(found, key=lambda arranged: arranged.score)


def _cluster(problem: OrderProblem, settings: Settings) -> _Items:
    """Joins small pieces that run together, and finds where in a line each is best started."""
    image, traffic, count = problem.image, problem.traffic, len(problem.image.units)
    shape = coarsened(problem.cache.shape, settings.conflicts)
    served = problem.cache.serves_each(np.array([unit.address for unit in image.units], np.int64))
    epochs = epochs_in(traffic, served, shape)
    holders: list[Piece] = []
    others: list[Piece] = []
    for piece in problem.hot:
        holds_veneer = any(image.units[unit].is_veneer for unit in piece.units)
        (holders if holds_veneer else others).append(piece)
    prints = footprints(traffic, epochs, others, count)
    pieces = [*holders, *join(image, prints, others, shape.line, settings.order), problem.pool]
    precedence = _precedence(image, holders, [*pieces, *problem.spacers])

    prints = footprints(traffic, epochs, pieces, count)
    costs = phase_costs(prints, pieces, shape.line, settings.conflicts)
    fetched = np.bitwise_count(prints.epochs).sum(axis=1) * (prints.end - prints.start)
    heat = np.bincount(prints.piece, fetched, len(pieces)).astype(np.float64)
    sizes = np.array([piece.size for piece in pieces], np.int64)
    phases = best_phases(costs, shape.line)
    return _Items(pieces, len(holders), precedence, shape, sizes, heat, costs, phases)


def _precedence(
    image: Image, holders: Sequence[Piece], pieces: Sequence[Piece]
) -> list[tuple[Piece, Piece]]:
    holder_of = {unit: piece for piece in holders for unit in piece.units}
    pairs = (
        (holder_of[call.veneer], piece)
        for piece in (pieces if holders else ())
        for unit in piece.units
        for call in image.units[unit].calls
        if call.veneer in holder_of and holder_of[call.veneer] is not piece
    )
    return list(dict.fromkeys(pairs))


def _densest_first(problem: OrderProblem, items: _Items) -> Placed:
    """Packs the hottest code first, which is best where all that is hot fits the cache."""
    density = items.heat[:-1] / items.sizes[:-1]
    density[: items.holders] = np.inf
    order = [items.pieces[index] for index in np.argsort(-density, kind="stable")]
    return pack([*order, problem.pool], problem.start)


def _sample(problem: OrderProblem, items: _Items, settings: Settings) -> Reuse:
    owners, offsets = locate(items.pieces, len(problem.image.units))
    grouping = Grouping(owners, offsets + items.phases[owners], len(items.pieces) + 1)
    if problem.constants is not None:
        grouping.item[problem.constants], grouping.offset[problem.constants] = len(items.pieces), 0
    depths = strata(items.shape, 3 * (items.shape.size // items.shape.line))
    return sample_reuse(problem.traffic, grouping, items.shape.line, depths, settings, seed=2)


def _anneal(
    problem: OrderProblem, items: _Items, reuse: Reuse, settings: Settings, seed: int
) -> tuple[Annealer, Ints]:
    """Chooses a first set for each item whose place matters. Also gives those items."""
    tuning, line = settings.order, items.shape.line
    lengths = -(-(items.sizes + items.phases) // line)
    annealer = Annealer(
        reuse, np.r_[lengths, 0], items.shape, settings.conflicts, seed, settings.worked
    )
    annealer.move(len(lengths), 0)
    active = np.flatnonzero([piece.align <= line for piece in items.pieces[:-1]] + [True])
    cached = np.ones(len(items.pieces), np.bool_)
    annealer.visit(annealer.shuffled(active), cached, AT_RANDOM)
    scale = annealer.misses_per_set()
    hottest_first = active[np.argsort(-items.heat[active], kind="stable")]
    annealer.visit(hottest_first, cached, scale * tuning.hottest)
    active = _drop_insensitive(annealer, items, active, settings)

    # The addresses wrap round the cache several times, and each time pass every set once. So the
    # sets must be about equally full, or there is not enough cold code for the gaps.
    fillers = (*problem.spacers, *_inactive(items, active))
    spare = tuning.filling_share * (sum(piece.size for piece in fillers) + problem.most_padding)
    used = int(lengths[active].sum())
    most_per_set = max(int(used + spare / line) // annealer.sets, -(-used // annealer.sets))
    sweeps = 2 * settings.effort.sweeps
    temperatures = [*cooling(scale * tuning.hottest, scale * tuning.coldest, sweeps), scale * 1e-9]
    for sweep, temperature in enumerate(temperatures, 1):
        overflow_cost = scale * tuning.overflow_cost * sweep / sweeps
        annealer.visit(annealer.shuffled(active), cached, temperature, most_per_set, overflow_cost)
    return annealer, active


def _drop_insensitive(annealer: Annealer, items: _Items, active: Ints, settings: Settings) -> Ints:
    """Takes out the code whose place hardly matters, to serve as spacers. Gives the rest."""
    rising = active[np.argsort(annealer.sensitivity[active], kind="stable")]
    totals = np.cumsum(annealer.sensitivity[rising])
    is_idle = totals < settings.order.idle_share * totals[-1]
    is_idle[: -settings.order.most_items] = True
    bound = {*items.pieces[: items.holders], items.pieces[-1], *(b for _, b in items.precedence)}
    idle = rising[is_idle & [items.pieces[item] not in bound for item in rising.tolist()]]
    for item in idle.tolist():
        annealer.move(item, OUT)
    return np.setdiff1d(active, idle)


def _inactive(items: _Items, active: Ints) -> list[Piece]:
    return [items.pieces[index] for index in np.setdiff1d(np.arange(len(items.pieces)), active)]


def _lay_out(
    problem: OrderProblem, items: _Items, annealer: Annealer, active: Ints, settings: Settings
) -> Placed:
    """Turns the annealed sets into addresses: exactly if the padding allows, or else nearly."""
    line, start = items.shape.line, problem.start
    pieces, loose = [items.pieces[index] for index in active], _inactive(items, active)
    if not problem.end_to_end:
        offsets = (annealer.position[active] * line + items.phases[active]).tolist()
        targets, period = list(map(CacheTarget, pieces, offsets)), annealer.sets * line
        is_anchored = problem.constants is not None
        placed = sequence(
            targets, loose, problem.spacers, start, period, line, items.precedence, is_anchored
        )
        if padding(placed, start) <= problem.most_padding:
            return placed

    costs = items.phase_costs[active] + 1
    ordered, later = set(pieces), {piece for _, piece in items.precedence}
    compaction = Compaction(
        image=problem.image,
        annealer=annealer,
        items=active,
        pieces=pieces,
        phases=items.phases[active],
        wastes=np.minimum(costs / costs.min(axis=1, keepdims=True) - 1, 1.0),
        loose=loose,
        spacers=[piece for piece in problem.spacers if piece not in later],
        precedence=[pair for pair in items.precedence if pair[1] in ordered],
        start=start,
        line=line,
        end_to_end=problem.end_to_end,
        settings=settings.order,
    )
    allowance = problem.most_padding - sum(piece.align // 2 for piece in items.pieces)
    placed = compaction.lay(max(allowance, 0))
    share = min(max(settings.order.few_pieces / len(placed), 0.25), 1)
    return compaction.improve(placed, turns=int(settings.effort.sweeps * share))


def _scored(problem: OrderProblem, placed: Placed) -> Arranged:
    image = problem.image
    if problem.end_to_end:  # The linker knows nothing of our pieces.
        units = [Piece.of(image, [unit]) for piece, _ in placed[:-1] for unit in piece.units]
        placed = pack([*units, problem.pool], problem.start)
    return Arranged(score(problem.traffic, unit_addresses(image, placed), problem.machine), placed)
