"""Gathers the figures of a finished link."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pgo_tool.layout.heat import unit_instructions
from pgo_tool.layout.traffic import calls_made
from pgo_tool.model import CYCLE_MODEL, Floats, Image, Machine, Profile, Run, Span
from pgo_tool.program.functions import ByFunction, by_function
from pgo_tool.project.program import Job, Project
from pgo_tool.relink.link import Linked
from pgo_tool.report.allocations import allocation_sites
from pgo_tool.report.caches_off import caches_left_off
from pgo_tool.report.objects import object_results
from pgo_tool.report.reasons import Reasons
from pgo_tool.report.result import (
    Amount,
    Caller,
    CopyPlace,
    Coverage,
    FastUse,
    Flash,
    FunctionResult,
    MemoryResult,
    Placed,
    Proof,
    Result,
    SharedSection,
    WorkloadResult,
)
from pgo_tool.report.tallies import Tally, by_unit, reached, tally
from pgo_tool.verify.disturbed import disturbances_compared
from pgo_tool.verify.proof import Proved
from pgo_tool.verify.runs import compared

_LISTED_CALLERS = 3


def describe_result(
    job: Job[Project], linked: Linked, after: Sequence[Run], proved: Proved | None
) -> Result:
    """The figures of the image `linked`, whose runs are `after`, against the baseline's."""
    project, before = job.program, job.runs
    config, machine, image = project.config, project.machine, project.image
    parts, moved = by_function(image), by_function(linked.image).image
    units, profile = parts.image.units, job.profile and parts.profile(job.profile)
    heat = unit_instructions(parts.image, profile) if profile else np.zeros(len(units))
    old = tally(parts.image, before)
    new, copies = _by_original(project, linked, parts, moved, tally(moved, after))
    reasons = Reasons(job, linked, *(by_unit(each, parts.owners) for each in (old, new)))
    untrained = old.instructions @ ((heat == 0) & [not unit.is_veneer for unit in units])
    workloads = [
        WorkloadResult(
            table.name,
            table.weight,
            first.cost,
            second.cost,
            table.held_out,
            reached(parts.image, [first]),
            int(count),
        )
        for table, first, second, count in zip(
            config.workloads, before, after, untrained, strict=True
        )
    ]
    fast = [
        _fast_use(name, room, linked, _count_in(name, image, linked, parts, copies))
        for name, room in machine.rooms.items()
    ]
    functions = list(_functions(job, parts, moved, profile, heat, reasons, old, new, copies))
    training = [run for run, w in zip(before, workloads, strict=True) if not w.held_out]
    return Result(
        cycle_model=CYCLE_MODEL,
        image=project.command.output.name,
        cpu=machine.cpu,
        algorithm=job.rules.algorithm,
        published="baseline" if linked.plan.is_empty else "optimized",
        compared=[*compared(before), *disturbances_compared(job.disturbed)],
        proved=proved and Proof(*proved),
        workloads=workloads,
        fast=fast,
        flash=Flash(image.flash_bytes, linked.image.flash_bytes),
        memories=list(memory_results(machine, before, after)),
        coverage=Coverage(
            Amount(sum(function.size for function in functions), len(functions)),
            reached(parts.image, before),
            reached(parts.image, training),
        ),
        notes=[],
        caches_off=caches_left_off(machine, before),
        functions=functions,
        objects=object_results(project, before, linked.program(project), after),
        allocations=allocation_sites(linked, after),
        data_cache=machine.data_cache,
    )


def _fast_use(memory: str, room: Span, linked: Linked, functions: int) -> FastUse:
    areas = [area for area in linked.plan.data.areas if area.memory == memory]
    stack = sum(area.span.size for area in areas if area.kind == "stack")
    data = sum(area.span.size for area in areas) - stack
    used = (linked.fast[memory].size if memory in linked.fast else 0) + data + stack
    objects = sum(len(area.members) for area in areas)
    return FastUse(memory, room.start, room.size, used, functions, data, objects, stack)


def _count_in(
    memory: str, image: Image, linked: Linked, parts: ByFunction, copies: dict[int, list[CopyPlace]]
) -> int:
    """How many functions the plan puts in a fast memory, whole or as copies."""
    planned = {image.index.get(key) for key in linked.plan.fast.get(memory, ())}
    return sum(
        owner in planned or any(copy.memory == memory for copy in copies.get(index, ()))
        for index, owner in enumerate(parts.owners)
    )


def _by_original(
    project: Project, linked: Linked, parts: ByFunction, moved: Image, counts: Tally
) -> tuple[Tally, dict[int, list[CopyPlace]]]:
    """The counts of the functions of `moved` by the project's, each with those of its copies.
    Also returns the copies of each function."""
    index = moved.index
    columns = np.array([index.get(unit.key, -1) for unit in parts.image.units], np.int64)
    whole = Tally(*(table[:, columns] * (columns >= 0) for table in counts))
    copies = defaultdict(list)
    if linked.routed:
        program = linked.routed.program
        starts = np.array([chain.blocks[0] for chain in program.chains], np.int64)
        origins = parts.at(np.array(program.origins, np.int64), starts).tolist()
        for origin, unit in zip(origins, program.image.units[program.first_copy :], strict=True):
            for total, table in zip(whole, counts, strict=True):
                total[:, origin] += table[:, index[unit.key]]
            address = moved.units[index[unit.key]].address
            copies[origin].append(CopyPlace(name_at(project.machine, address), address, unit.size))
    return whole, copies


def _functions(
    job: Job[Project],
    parts: ByFunction,
    moved: Image,
    profile: Profile | None,
    heat: Floats,
    reasons: Reasons,
    old: Tally,
    new: Tally,
    copies: dict[int, list[CopyPlace]],
) -> Iterator[FunctionResult]:
    machine, units = job.program.machine, parts.image.units
    all_callers, sharers = _callers(parts.image, profile), Counter(parts.owners)
    old_sums, new_sums = (np.sum(counts, axis=1).T.tolist() for counts in (old, new))
    addresses = {
        index: moved.units[moved.index[unit.key]].address
        for index, unit in enumerate(units)
        if not unit.is_veneer and unit.key in moved.index
    }
    for index, address in addresses.items():
        unit, owner, has_run = units[index], parts.owners[index], new_sums[index][0]
        callers = all_callers[index].most_common(_LISTED_CALLERS)
        shared = SharedSection(
            unit.key.section, job.program.image.units[owner].size, sharers[owner]
        )
        yield FunctionResult(
            unit.name,
            unit.source,
            unit.size,
            reasons.why(owner, copies.get(index, [])),
            Placed(name_at(machine, unit.address), unit.address, *old_sums[index]),
            Placed(name_at(machine, address), address, *new_sums[index]),
            copies.get(index, []),
            others=[function.name for function in unit.functions[1:]],
            trained=round(heat[index]),
            callers=[
                Caller(units[caller].name, name_at(machine, addresses[caller]), calls)
                for caller, calls in callers
                if caller in addresses
            ],
            workload_instructions=new.instructions[:, index].tolist() if has_run else [],
            workload_cycles=new.cycles[:, index].tolist() if has_run else [],
            section=shared if shared.functions > 1 else None,
        )


def _callers(image: Image, profile: Profile | None) -> defaultdict[int, Counter[int]]:
    """The direct calls of each unit in the profile, by caller."""
    callers: defaultdict[int, Counter[int]] = defaultdict(Counter)
    if profile:
        calls, counts = calls_made(image, profile)
        columns = profile.units[calls.block].tolist(), calls.callee.tolist(), counts.tolist()
        for caller, callee, count in zip(*columns, strict=True):
            if caller != callee and round(count):
                callers[callee][caller] += round(count)
    return callers


def memory_results(
    machine: Machine, before: Sequence[Run], after: Sequence[Run]
) -> Iterator[MemoryResult]:
    old, new = (
        [sum(column) for column in zip(*(run.recording.set_misses for run in runs), strict=True)]
        for runs in (before, after)
    )
    sets, first = {}, 0
    for cache in machine.caches:
        sets[cache.memories[0].name] = slice(first, first + cache.shape.sets)
        first += cache.shape.sets
    for memory in machine.memories:
        own = sets.get(memory.name, slice(0))
        span = memory.span
        yield MemoryResult(
            memory.name, span.start, span.size, memory.miss_cycles, memory.cache, old[own], new[own]
        )


def name_at(machine: Machine, address: int) -> str:
    memory = machine.memory_at(address)
    return memory.name if memory else ""
