"""Predicts the cost of a layout by replaying the profile at its addresses."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.traffic import Traffic, traffic_of
from pgo_tool.model import Image, Ints, Machine, Profile
from pgo_tool.timing.cache import Fetcher


class Score(NamedTuple):
    """Summed over the workloads by their weights."""

    stall_cycles: float
    misses: float


def replayed_cycles(image: Image, profile: Profile, machine: Machine) -> float:
    """What the linked `image` takes for the profile, its veneers included."""
    traffic = traffic_of(image, profile)
    addresses = np.array([unit.address for unit in image.units], np.int64)
    work = sum(weight * traffic.blocks.instructions[part].sum() for part, weight in traffic.parts)
    return float(work + score(traffic, addresses, machine).stall_cycles)


def score(traffic: Traffic, addresses: Ints, machine: Machine) -> Score:
    """`addresses` has one for each unit."""
    blocks = replace(traffic.blocks, start=addresses[traffic.units] + traffic.blocks.start)
    stalls = total = 0.0
    for trace, weight in traffic.parts:
        fetcher, misses = Fetcher(machine), np.zeros(len(blocks.start), np.int64)
        fetcher.fetch(blocks, trace, misses)
        stalls += weight * int(misses @ fetcher.miss_cycles(blocks.start))
        total += weight * int(misses.sum())
    return Score(stalls, total)
