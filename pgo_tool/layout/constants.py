"""Adds the constants that share a cache with code to its traffic, so that code keeps clear of them.

Constants cannot be laid among the code, so they are one unit that stays. Most lie behind the code,
and would shift with its gaps. So the code is padded to an end that is fixed beforehand.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgo_tool.layout.traffic import Traffic
from pgo_tool.model import (
    Blocks,
    DataObject,
    Image,
    Ints,
    MachineCache,
    Profile,
    Span,
    Unit,
    UnitKey,
)


class Constants(NamedTuple):
    """Where a trial link has its constants, and the code that may change places."""

    objects: Sequence[DataObject]
    code: Span


class Reads(NamedTuple):
    """Sampled loads of constants, as columns."""

    steps: Ints
    """Positions in the traces of all workloads, laid end to end."""
    addresses: Ints


def cached_reads(profile: Profile, constants: Constants, cache: MachineCache) -> Reads:
    """Lists the loads that go through the cache. Constants amid the code have no known address."""
    homes = {
        each.key: each.address
        for each in constants.objects
        if each.kind == "constants" and not constants.code.holds(each.address)
    }
    found, first = [np.zeros((2, 0), np.int64)], 0
    for workload in profile.workloads:
        if (data := workload.data) and len(workload.trace):
            starts = np.array([homes.get(each.key, -1) for each in data.objects], np.int64)
            columns = np.array([first + data.steps, starts[data.trace] + data.offsets])
            found.append(columns[:, cache.serves_each(starts)[data.trace]])
        first += len(workload.trace)
    return Reads(*np.concatenate(found, axis=1))


def with_constants(
    image: Image, traffic: Traffic, profile: Profile, reads: Reads, cache: MachineCache
) -> tuple[Image, Traffic]:
    """Adds a last unit, which starts in the first set, and has a block for each line read."""
    line, size = cache.shape.line, cache.shape.size
    lines, numbers = np.unique(reads.addresses // line * line, return_inverse=True)
    start = int(lines[0]) // size * size
    unit = Unit(UnitKey("constants"), start, int(lines[-1]) + line - start, line, "")
    # The profile's steps do not count those of veneers and literals.
    after = np.flatnonzero(traffic.trace < len(profile.units))[reads.steps] + 1
    blocks, ones = traffic.blocks, np.ones(len(lines), np.int64)
    return replace(image, units=(*image.units, unit)), replace(
        traffic,
        units=np.r_[traffic.units, len(image.units) * ones],
        blocks=Blocks(
            np.r_[blocks.start, lines - start],
            np.r_[blocks.size, line * ones],
            np.r_[blocks.instructions, 0 * ones],
        ),
        trace=np.insert(traffic.trace, after, len(traffic.units) + numbers),
        ends=traffic.ends + np.searchsorted(after, traffic.ends, side="right"),
    )
