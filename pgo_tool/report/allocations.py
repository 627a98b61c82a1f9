"""Names the calls of an allocator whose blocks are waited for longest."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pgo_tool.elf.line_table import Line, LineTable
from pgo_tool.model import Ints, Run
from pgo_tool.relink.link import Linked
from pgo_tool.report.result import AllocationSite

_LISTED = 20
_LOOKED_UP = 100  # The copies of one call, or its inlined instances, add up to one site.


def allocation_sites(linked: Linked, runs: Sequence[Run]) -> list[AllocationSite]:
    """`runs` are those of the image `linked`."""
    by_address = defaultdict[int, Ints](_no_counts)
    for data in filter(None, (run.recording.data for run in runs)):
        for address, *counts in zip(*(column.tolist() for column in data.sites), strict=True):
            by_address[address] += counts
    waiting = sorted(by_address, key=lambda address: -by_address[address][-1])[:_LOOKED_UP]

    image, lines = linked.image, LineTable(linked.published)
    by_place = defaultdict[tuple[str, Line], Ints](_no_counts)
    for address in waiting:
        call = address - 2
        if by_address[address][-1] and (index := image.unit_at(call)) is not None:
            unit = image.units[index]
            function = unit.function_at(call - unit.address).partition(".pgo.")[0]
            by_place[function, lines.find(call, unit.address)] += by_address[address]
    sites = (
        AllocationSite(function, *line, *counts.tolist())
        for (function, line), counts in by_place.items()
    )
    return sorted(sites, key=lambda site: -site.stall_cycles)[:_LISTED]


def _no_counts() -> Ints:
    return np.zeros(4, np.int64)
