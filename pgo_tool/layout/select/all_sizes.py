"""One order of priority that fills a memory of any size nearly as well as a knapsack."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.select.knapsack import knapsack
from pgo_tool.layout.settings import TUNED, SweepSettings
from pgo_tool.model import Floats, Ints
from pgo_tool.support.native import native, native_part


class _Problem(NamedTuple):
    values: Floats
    heat: Floats
    weights: Ints
    limits: Ints
    best: Floats
    """The most value that fits each limit."""
    worst_case_weight: float


def order_for_all_sizes(
    values: Floats,
    heat: Floats,
    weights: Ints,
    capacities: Sequence[int],
    settings: SweepSettings = TUNED.sweep,
) -> Ints:
    """Finds an order whose fill comes close to the best set at each capacity.

    It should hold no less `heat` at a larger capacity. An order by density alone would leave a
    large item out where the knapsack makes room for it.
    """
    order = np.argsort(-values / weights, kind="stable")
    head = order[values[order] > 0][: settings.searched_items]
    tight = [capacity for capacity in capacities if 0 < capacity < weights[head].sum()]
    limits = np.array(tight[:: len(tight) // settings.searched_sizes + 1], np.int64)
    if len(head) < 2 or not len(limits):
        return order
    sets = np.array([knapsack(values[head], weights[head], limit) for limit in limits.tolist()])
    best = sets @ values[head]
    problem = _Problem(
        values[head], heat[head], weights[head], limits, best, settings.worst_case_weight
    )
    starts = np.arange(len(head)), np.argsort(-sets.sum(axis=0), kind="stable")
    results = [_improve(start, problem, settings.moves) for start in starts]
    order[: len(head)] = head[min(results, key=lambda result: result[0])[1]]
    return order


@native
def fill(order: Ints, weights: Ints, capacity: int) -> Ints:
    """Gives what a linker takes: each item in turn, if it still fits."""
    taken, count = np.empty(len(order), np.int64), 0
    for item in order:
        if weights[item] <= capacity:
            capacity -= weights[item]
            taken[count] = item
            count += 1
    return taken[:count]


@native_part
def _regret(
    order: Ints, problem: _Problem, moved: tuple[int, int], fills: Floats, most: float
) -> float:
    """Brings `fills` up to date with an order in which the places `moved` have changed.

    A row has a size's value and heat, the first place that is left out and the last that is taken.
    It gives up once the regret is above `most`.
    """
    values, heat, weights, limits, best, worst_case_weight = problem
    total = 0.0
    for size in range(len(limits)):
        if moved[1] >= fills[size, 2] and moved[0] <= fills[size, 3]:
            free, got, held, first_out, last_in = limits[size], 0.0, 0.0, len(order), 0
            for place in range(len(order)):
                item = np.uint32(order[place])  # Unsigned indexes are quicker.
                if weights[item] <= free:
                    free, got, held = free - weights[item], got + values[item], held + heat[item]
                    last_in = place
                else:
                    first_out = min(first_out, place)
            fills[size, 0], fills[size, 1] = got, held
            fills[size, 2], fills[size, 3] = first_out, last_in
        lost = 1 - fills[size, 0] / best[size] if best[size] else 0.0
        total += lost + worst_case_weight * lost * lost
        if size and fills[size, 1] < fills[size - 1, 1]:
            total += 2 - fills[size, 1] / fills[size - 1, 1]
        if total > most:
            break
    return total


@native
def _improve(order: Ints, problem: _Problem, moves: int) -> tuple[float, Ints]:
    """Moves one or two items at a time, mostly near the top, for as long as that helps."""
    np.random.seed(1)
    fills = np.zeros((len(problem.limits), 4))
    lowest = _regret(order, problem, (0, len(order)), fills, np.inf)
    for step in range(moves):
        if lowest < 1e-9:
            break
        trial, trial_fills, first, last = order.copy(), fills.copy(), len(order), 0
        for _ in range(1 + step % 2):
            source = int((len(order) + 1) ** np.random.random()) - 1
            target = int((len(order) + 1) ** np.random.random()) - 1
            first, last = min(first, source, target), max(last, source, target)
            direction = 1 if target > source else -1
            for place in range(source, target, direction):
                trial[place], trial[place + direction] = trial[place + direction], trial[place]
        regret = _regret(trial, problem, (first, last), trial_fills, lowest)
        if regret < lowest - 1e-9:
            lowest, order, fills = regret, trial, trial_fills
    return lowest, order
