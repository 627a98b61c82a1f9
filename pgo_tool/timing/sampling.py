"""Estimates how long cached code waits, from samples that have no order.

It uses the approximation of LRU by Che, Tung and Wang ("Hierarchical Web Caching Systems", 2002):
a line misses if it was not used for some fixed time, in which just as many lines are used as the
cache holds.
"""

import numpy as np

from pgo_tool.model import Cache, Floats, Ints
from pgo_tool.support.arrays import runs_from

_BYTES_PER_INSTRUCTION = 5  # Those of a line that a branch skips are fetched too.
_ROUNDS = 30
_BISECTIONS = 50


def cycles_per_instruction(
    starts: Ints, sizes: Ints, samples: Floats, cache: Cache, miss: float
) -> tuple[float, Floats]:
    """Estimates the time of an instruction, from all the samples of its cache: the mean, and
    that at each of the `starts`.

    Both that and the time of a `miss` are in units of an instruction that does not wait.
    """
    spans = (starts + sizes - 1) // cache.line - starts // cache.line + 1
    lines = np.unique(runs_from(starts // cache.line, spans), return_inverse=True)[1]
    samples = np.bincount(lines, np.repeat(samples / spans, spans)).astype(np.float64)
    capacity = cache.size // cache.line
    if np.count_nonzero(samples) <= capacity:
        return 1.0, np.ones(len(starts))
    stall = miss * _BYTES_PER_INSTRUCTION / cache.line
    uses = samples = samples / samples.sum()
    for _ in range(_ROUNDS):
        low, high = 1.0, 1e30
        for _ in range(_BISECTIONS):
            time = (low * high) ** 0.5
            low, high = (time, high) if -np.expm1(-uses * time).sum() < capacity else (low, time)
        times = 1 + stall * np.exp(-uses * low)
        uses = np.sqrt(uses * samples / times)
    each = np.add.reduceat(times[lines], np.cumsum(spans) - spans) / spans
    return float(1 / uses.sum()), each
