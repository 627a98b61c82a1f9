import os
from itertools import pairwise, permutations

import numpy as np
import pytest
from synthetic import FLASH, image_of, machine_of, profile_of, random_image

from pgo_tool.layout.conflicts.anneal import Annealer
from pgo_tool.layout.conflicts.reuse import Grouping, sample_reuse
from pgo_tool.layout.order.addresses import CacheTarget, pack, padding, sequence, unit_addresses
from pgo_tool.layout.order.arrangement import OrderProblem, arrange
from pgo_tool.layout.order.phases import in_phase
from pgo_tool.layout.order.window import Window, reorder
from pgo_tool.layout.pieces import Piece
from pgo_tool.layout.score import score
from pgo_tool.layout.settings import EFFORTS, Settings
from pgo_tool.layout.traffic import plain_traffic
from pgo_tool.model import Cache

POOL = Piece((), (), 8, 8)
QUICK = Settings(EFFORTS[1])


def arranged(image, trace, machine, most_padding):
    ran = set(trace)
    pieces = [Piece.of(image, [index]) for index in range(len(image.units))]
    hot, cold = ([p for p in pieces if (p.units[0] in ran) == side] for side in (True, False))
    traffic = plain_traffic(profile_of(image, trace))
    problem = OrderProblem(
        image, traffic, machine, *machine.caches, FLASH, hot, cold, POOL, most_padding
    )
    return arrange(problem, QUICK), traffic


@pytest.mark.parametrize("seed", range(20))
def test_a_sequence_keeps_the_distances_between_targets(seed):
    rng = np.random.default_rng(seed)
    image = random_image(rng, 50)
    pieces = [Piece.of(image, [index]) for index in range(50)]
    targets = [CacheTarget(piece, 8 * int(rng.integers(64))) for piece in pieces[:15]]
    placed = sequence(targets, pieces[15:25], pieces[25:], FLASH, 512, 32)
    addresses = dict(placed)
    assert len(addresses) == len(placed) and set(pieces[:25]) <= set(addresses)
    assert placed[0][1] >= FLASH and placed[-1][0] == pieces[14]
    assert all(a + piece.size <= b for (piece, a), (_, b) in pairwise(placed))
    assert all(address % piece.align == 0 for piece, address in placed)
    (shift,) = {(addresses[piece] - offset) % 512 for piece, offset in targets}
    assert shift % 32 == 0


@pytest.mark.parametrize("seed", range(10))
def test_a_sequence_keeps_each_caller_behind_the_holder_of_its_veneer(seed):
    rng = np.random.default_rng(seed)
    image = random_image(rng, 90)
    pieces = [Piece.of(image, [index]) for index in range(90)]
    targets = [CacheTarget(piece, 8 * int(rng.integers(64))) for piece in pieces[:40]]
    pairs = [(pieces[int(rng.integers(min(n, 8)))], pieces[n]) for n in range(1, 90) if n != 39]
    addresses = dict(sequence(targets, [], pieces[40:], FLASH, 512, 32, pairs))
    assert all(addresses[first] < addresses[then] for first, then in pairs if then in addresses)
    assert len(addresses) > 45
    assert len({(addresses[piece] - offset) % 512 for piece, offset in targets}) == 1


@pytest.mark.parametrize("seed", range(5))
def test_samples_hold_the_lines_that_were_fetched_between_two_uses(seed):
    trace = np.random.default_rng(seed).integers(0, 12, 150).tolist()
    image = image_of([32] * 12)
    grouping = Grouping(np.arange(12), np.zeros(12, np.int64), 12)
    reuse = sample_reuse(
        plain_traffic(profile_of(image, trace)), grouping, 32, (3, 6, 20), QUICK, 0
    )
    for line in range(12):
        uses = [step for step, block in enumerate(trace) if block == line]
        expected = [sorted(set(trace[a + 1 : b])) for a, b in pairwise(uses) if b > a + 1]
        found = []
        for row in range(*reuse.line_rows[line : line + 2]):
            entries = range(*reuse.row_entries[row : row + 2])
            for bit in range(64):
                found.append(
                    sorted(
                        reuse.entry_line[e] for e in entries if int(reuse.entry_mask[e]) >> bit & 1
                    )
                )
        assert sorted(filter(None, found)) == sorted(expected)


@pytest.mark.parametrize("ways", [1, 2, 4])
def test_the_price_of_an_item_is_what_placing_it_adds(ways):
    rng = np.random.default_rng(ways)
    image = image_of((32 * rng.integers(1, 5, 30)).tolist())
    traffic = plain_traffic(profile_of(image, rng.zipf(1.2, 4000) % 30))
    reuse = sample_reuse(
        traffic, Grouping(np.arange(30), np.zeros(30, np.int64), 30), 32, (4, 16, 99), QUICK, 0
    )
    annealer = Annealer(reuse, np.zeros(30, np.int64), Cache(1024, ways, 32), QUICK.conflicts, 0)
    for item in rng.permutation(30):
        before = annealer.misses()
        annealer.visit(np.array([item]), np.ones(30, np.bool_), 1e-9)
        assert annealer.misses() - before == pytest.approx(annealer.price[item], abs=1e-6)


@pytest.mark.parametrize(
    "cache", [Cache(1024, 1, 32), Cache(1024, 2, 8), Cache(1024, 2, 32, "random")]
)
def test_phases_that_each_fit_the_cache_miss_only_when_they_begin(cache):
    rng = np.random.default_rng(0)
    image, machine = image_of([128] * 200), machine_of(0, cache)
    trace = [
        int(unit) for _ in range(6) for unit in [0, *rng.choice(40, 4, replace=False) * 4 + 1] * 200
    ]
    result, traffic = arranged(image, trace, machine, 500)
    assert result.score.misses <= 2 * 6 * 5 * 128 / cache.line
    plain = score(traffic, np.array([unit.address for unit in image.units]), machine)
    assert plain.misses > 10 * result.score.misses


def test_padding_stays_in_its_limit_and_cores_do_not_matter(monkeypatch):
    rng = np.random.default_rng(0)
    image, trace = random_image(rng, 40), (rng.zipf(1.2, 8000) % 40).tolist()
    results = []
    for cores in (1, 4):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        results.append(arranged(image, trace, machine_of(0), 200)[0].placed)
    assert results[0] == results[1]
    assert results[0][-1][1] - FLASH - sum(unit.size for unit in image.units) <= 200


@pytest.mark.parametrize("seed", range(10))
def test_a_window_takes_the_cheapest_of_all_orders(seed):
    random = np.random.default_rng(seed)
    sizes, prices = 4 * random.integers(1, 40, 6), random.random((6, 16))
    aligns, addresses = np.full(6, 4), FLASH + np.r_[0, np.cumsum(sizes)]
    room = FLASH, int(addresses[-1])
    window = Window(sizes, aligns, aligns, 0 * sizes, prices, 0 * prices, 6.0, 32, *room, seed < 5)

    def cost(order, starts):
        return sum(prices[k, (at + 16) // 32 % 16] for k, at in zip(order, starts, strict=False))

    orders = map(list, permutations(range(6)))
    least = min(cost(order, FLASH + np.r_[0, np.cumsum(sizes[order])]) for order in orders)

    reorder(window, addresses)

    assert cost(range(6), addresses) == pytest.approx(least)
    assert sorted([FLASH, *(addresses[:6] + sizes)]) == sorted(addresses)


@pytest.mark.parametrize("seed", range(5))
def test_with_no_cache_more_padding_buys_fewer_reads(seed):
    rng = np.random.default_rng(seed)
    image, machine = random_image(rng, 60), machine_of(0, None, 3)
    pieces = [*(Piece.of(image, [index]) for index in range(60)), POOL]
    traffic = plain_traffic(profile_of(image, rng.integers(0, 60, 2000).tolist()))
    least, stalls = padding(pack(pieces, FLASH), FLASH), []
    for allowed in (0, least + 20, 1000):
        placed = in_phase(image, traffic, machine, pieces, FLASH, allowed)
        assert [piece for piece, _ in placed] == pieces
        assert all(address % piece.align == 0 for piece, address in placed)
        assert all(a + piece.size <= b for (piece, a), (_, b) in pairwise(placed))
        assert padding(placed, FLASH) <= max(allowed, least)
        stalls.append(score(traffic, unit_addresses(image, placed), machine).misses)
    assert stalls[0] > stalls[2] and stalls[1] >= stalls[2]


def test_code_that_ran_only_outside_the_kept_trace_is_still_placed():
    image, machine = image_of([512] * 8), machine_of(0)
    pieces = [Piece.of(image, [index]) for index in range(8)]
    traffic = plain_traffic(profile_of(image, [0] * 10))
    problem = OrderProblem(
        image, traffic, machine, *machine.caches, FLASH, pieces[1:], [], POOL, 100
    )
    result = arrange(problem, QUICK)
    assert sorted(unit for piece, _ in result.placed for unit in piece.units) == [*range(1, 8)]


def test_a_program_with_no_cold_code_is_still_ordered_against_conflicts():
    rng = np.random.default_rng(1)
    image = image_of((4 * rng.integers(10, 40, 40)).tolist())
    phases = [rng.choice(40, 7, replace=False).tolist() for _ in range(10)]
    trace = [*range(40), *(unit for phase in phases for unit in phase * 100)]
    result, traffic = arranged(image, trace, machine_of(0), 60)
    plain = score(traffic, np.array([unit.address for unit in image.units]), machine_of(0))
    assert result.score.misses < plain.misses / 2
    assert len(result.placed) == len({piece for piece, _ in result.placed})
    assert all(a + piece.size <= b for (piece, a), (_, b) in pairwise(result.placed))
    assert result.placed[-1][1] - FLASH - image.flash_bytes <= 60
