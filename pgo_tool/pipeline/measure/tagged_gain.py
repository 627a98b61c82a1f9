"""Estimates what [layout] reconsider would gain, with no link and no run."""

import re
from dataclasses import replace

import numpy as np

from pgo_tool.layout.heat import busiest_memory, unit_instructions
from pgo_tool.layout.select.sweep import Sweep
from pgo_tool.layout.traffic import moved_profile
from pgo_tool.layout.unplace import unplaced
from pgo_tool.model import Memory, Profile, Rules
from pgo_tool.model.notes import Notes, WorthReconsidering
from pgo_tool.pipeline.measure.sweeps import sweep_of
from pgo_tool.program.functions import by_function
from pgo_tool.project.program import Job, Project
from pgo_tool.project.remarks import placed_in_ram

_LEAST_GAIN = 0.01
_SUFFIX = re.compile(r"(?<=.\.).+")  # As in .time_critical.NAME, where each function has its own.


def reconsidering_notes(job: Job[Project]) -> Notes:
    """A note, if other code would make better use of the fastest memory than the tagged code."""
    project, profile = job.program, job.profile
    units, machine = project.image.units, project.machine
    slow = busiest_memory(project.image, profile, machine)
    if not (profile and slow and machine.fast) or project.config.layout.reconsider:
        return ()
    name, room = next(iter(machine.fast.items()))
    fastest = next(memory for memory in machine.memories if memory.name == name)
    tagged = {index for index in placed_in_ram(project) if fastest.span.holds(units[index].address)}
    tagged = {index for index in tagged if not units[index].key.section.startswith(".text")}
    ran = (units[index] for index in np.flatnonzero(unit_instructions(project.image, profile)))
    if not tagged or sum(unit.size for unit in ran if not unit.fixed) <= room.size:
        return ()
    size = sum(units[index].size for index in tagged)
    before = sweep_of(job, [room.size]).rows([room.size])[0].cycles
    after = _cycles_if_released(job, profile, tagged, slow, room.size + size)
    gain = 1 - after / before if before and after else 0
    names = sorted({_SUFFIX.sub("*", units[index].key.section) for index in tagged})
    return (WorthReconsidering(names, size, gain),) if gain >= _LEAST_GAIN else ()


def _cycles_if_released(
    job: Job[Project], profile: Profile, tagged: set[int], slow: Memory, room: int
) -> int | None:
    """The sweep's figure, with each tagged function free to move, and at the end of `slow`."""
    image = job.program.image
    parts = by_function(image, tagged)
    freed = {index for index, owner in enumerate(parts.owners) if owner in tagged}
    units = (replace(u, fixed=None) if i in freed else u for i, u in enumerate(parts.image.units))
    end = max(unit.end for unit in image.units if slow.span.holds(unit.address))
    released = unplaced(replace(parts.image, units=tuple(units)), freed, end)
    excluded = {
        released.index[key]: reason
        for index, reason in job.rules.excluded.items()
        if (key := image.units[index].key) in released.index and index not in tagged
    }
    moved = moved_profile(parts.profile(profile), parts.image, released)
    rules = Rules(excluded=excluded, algorithm=job.rules.algorithm)
    return Sweep(released, moved, job.program.machine, rules, [room]).rows([room])[0].cycles
