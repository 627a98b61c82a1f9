"""Chooses the copies that build their constants with movw and movt, and load no literals."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pgo_tool.isa.base import OutOfReach
from pgo_tool.model import Chain, Machine, Profile, UnitKey
from pgo_tool.split.program import SplitProgram, assemble_chain
from pgo_tool.split.source import Originals
from pgo_tool.timing.data import replay_data

_LEAST_STALL = 0.5
"""For each load. The second instruction takes up to a cycle, and new input misses more often."""


def waiting_for_literals(profile: Profile, machine: Machine) -> set[UnitKey]:
    """The units whose literals wait longer than the added instructions would take.

    Literals are constants, so they are left alone unless some memory holds those.
    """
    if not (machine.data_cache and any("constants" in m.holds for m in machine.for_data)):
        return set()
    gains: dict[UnitKey, float] = {}
    for workload in profile.workloads:
        if (data := workload.data) and len(data.trace):
            cycles = replay_data(machine, data.addresses).cycles * data.runs_per_access
            saved = np.bincount(data.trace, cycles, len(data.objects)) - _LEAST_STALL * data.loads
            for each, gain in zip(data.objects, saved.tolist(), strict=True):
                if each.kind == "code":
                    gains[each.key] = gains.get(each.key, 0) + workload.weight * gain
    return {key for key, gain in gains.items() if gain > 0}


def with_immediates(
    source: Originals, chains: Sequence[Chain], units: Collection[UnitKey]
) -> list[Chain]:
    """The chains, with immediates in those of `units` that still reach their other literals."""
    copied: dict[UnitKey, set[int]] = {}
    for chain in chains:
        copied.setdefault(chain.unit, set()).update(chain.blocks)

    def changed(chain: Chain) -> Chain:
        index, other = source.image.index[chain.unit], chain._replace(immediates=True)
        flow = source.flow(index)
        assert flow
        try:
            return (
                other
                if assemble_chain(flow, index, other, copied[chain.unit]).immediates
                else chain
            )
        except OutOfReach:
            return chain

    return [changed(chain) if chain.unit in units else chain for chain in chains]


def without_built_words(profile: Profile, program: SplitProgram) -> Profile:
    """The profile without the sampled loads that the copies spare. Those of jump tables and of
    other literals stay, and count when code is chosen for fast memory."""
    index, workloads = program.source.image.index, []
    built = [
        origin << 32 | each.source
        for origin, fragment in zip(program.origins, program.fragments, strict=True)
        for each in fragment.immediates
    ]
    for workload in profile.workloads:
        if (data := workload.data) and built:
            holders = [index.get(o.key, -1) if o.kind == "code" else -1 for o in data.objects]
            units = np.array(holders, np.int64)
            kept = ~np.isin(units[data.trace] << 32 | data.offsets, built)
            data = replace(
                data, trace=data.trace[kept], offsets=data.offsets[kept], steps=data.steps[kept]
            )
        workloads.append(replace(workload, data=data))
    return replace(profile, workloads=tuple(workloads))
