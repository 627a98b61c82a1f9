"""Settles where data goes. The search for code then works with the room that is left."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pgo_tool.elf.names import is_named
from pgo_tool.export.plan_file import read_data
from pgo_tool.layout.data.areas import SLACK, arrange, footprint
from pgo_tool.layout.data.choice import CodeCycles, DataQuestion, choose_data, takes
from pgo_tool.layout.data.gains import Gains
from pgo_tool.layout.data.packing import pack_data
from pgo_tool.layout.select.sweep import Sweep
from pgo_tool.model import (
    Area,
    DataDecision,
    DataObject,
    DataPlan,
    Memory,
    Movable,
    Profile,
    UnitKey,
)
from pgo_tool.model.notes import (
    DataUnpriced,
    EntryStaysSlow,
    HeapUnbounded,
    Note,
    Notes,
    StackGuessed,
    StackStays,
)
from pgo_tool.model.reasons import Reason
from pgo_tool.pipeline.measure.limits import late_waits
from pgo_tool.project.movable_data import (
    movable_data,
    orderable_data,
    prioritized_data,
    with_data,
)
from pgo_tool.project.movable_stack import STACK, against_moving_stack, stack_size
from pgo_tool.project.patterns import matching, names_object
from pgo_tool.project.program import Job, Program, Project
from pgo_tool.project.rules import Unpinnable
from pgo_tool.support.errors import UsageError

_FOR_VENEERS = 1.25


def with_chosen_data(job: Job[Project], sweep: Callable[[], Sweep | None]) -> Job[Project]:
    """The job whose links move the data that gains most. Its notes are those on data."""
    project, machine = job.program, job.program.machine
    if not machine.for_data or project.config.layout.plan:
        return replace(job, notes=())
    objects = movable_data(project)
    objects += [Movable(each, "stack", 8) for each in project.objects if each.kind == "stack"]
    pinned = _pinned(project, objects)
    stacks, is_guess, notes = _stack(job, pinned)
    question = DataQuestion(
        objects, project.data_limits, pinned, stacks, prioritized_data(project)[0]
    )
    past_boot = {workload.name for workload in project.config.workloads if workload.start}
    gains = Gains([each.object for each in objects], job.profile, machine, past_boot)
    gains.for_deadlines = late_waits(job, [each.object for each in objects])
    plan = choose_data(question, gains, machine, cycles_of_code(job, sweep))
    _check_pins(project, objects, pinned, plan)
    if is_guess:
        plan = _with_spare_room_for_stack(project, objects, plan)
        assert plan.stack
        notes += (StackGuessed(plan.stack.memory, plan.stack.span.size),)
    plan = replace(plan, ordered=pack_data(objects, *orderable_data(project), gains, plan))
    if not machine.prices_data:
        notes += (DataUnpriced(machine.for_data[0].name),)
    profile = job.profile and _with_moved_objects(job.profile, plan)
    return replace(job, program=with_data(project, plan), profile=profile, notes=notes)


def ranked_data(project: Project, plan: DataPlan) -> list[DataObject]:
    """The moved objects, those that gain most for each byte first."""
    moved = {key for area in plan.areas for key, _ in area.members}
    objects = (each for each in project.objects if each.key in moved)
    return sorted(objects, key=lambda each: -plan.decisions[each.key].gain / each.size)


def with_stored_data(project: Project, path: Path) -> tuple[Project, Notes]:
    """The project with the data of a stored plan, less what may no longer move or fit."""
    stored = read_data(path, project.objects)
    memories = {memory.name: memory for memory in project.machine.for_data}
    for name in sorted({*stored.memories.values(), *stored.stacks} - memories.keys()):
        raise UsageError(
            f"{path}: it places data in '{name}', which holds none in {project.config.path}. "
            "Add to the holds of that [[memory]], or make a new plan."
        )
    if not memories:
        return project, ()
    objects = {each.object.key: each for each in movable_data(project)}
    pinned, notes = _pinned(project, list(objects.values())), list[Note](stored.stale)
    areas, decisions = list[Area](), {}
    for name, memory in memories.items():
        assert memory.data_room
        stack, free, chosen = stored.stacks.get(name, 0), memory.data_room.size - SLACK, []
        reason = _against_stack(project, memory, pinned) if stack else None
        if stack and (reason or stack > memory.data_room.size or "stack" not in memory.holds):
            notes.append(StackStays(reason, stack))
            stack = 0
        wanted = [
            key
            for key, each in objects.items()
            if key in pinned and key not in decisions and stored.memories.get(key, name) == name
            if takes(memory, each) and not memory.span.holds(each.object.address)
        ]
        wanted += [key for key, home in stored.memories.items() if home == name and key in objects]
        for each in map(objects.__getitem__, dict.fromkeys(wanted)):
            key = each.object.key
            reason = project.data_limits.against_moving(key, memory)
            if reason or not takes(memory, each) or footprint(each) > free - stack:
                notes.append(EntryStaysSlow(path, each.object.name, reason))
            else:
                chosen.append(each)
                free -= footprint(each)
                decisions[key] = DataDecision("pinned" if key in pinned else "stored", name)
        areas += arrange(name, memory.data_room.start, chosen, stack)
    may_order = orderable_data(project)[1] - decisions.keys() if stored.ordered else set()
    ordered = tuple(key for key in stored.ordered if key in may_order)
    return with_data(project, DataPlan(tuple(areas), ordered, decisions)), tuple(notes)


def _pinned(project: Project, objects: Sequence[Movable]) -> set[UnitKey]:
    """The objects that `pin` names. The project's limits have no doubts about them."""
    pinned, limits = set[UnitKey](), project.data_limits
    for pattern in project.config.layout.pin:
        free, stuck = set[UnitKey](), list[tuple[str, Reason]]()
        for each in (each for each in objects if names_object(each.object, pattern)):
            key, takers = each.object.key, (m for m in project.machine.for_data if takes(m, each))
            reasons = [limits.against_moving(key, memory) for memory in takers]
            if None in reasons or (reasons and key == STACK and key not in limits.fixed):
                free.add(key)
            elif reasons and reasons[0]:
                named = (s.name for s in each.object.symbols if is_named([s.name], pattern))
                stuck.append((next(named, each.object.name), reasons[0]))
        if stuck and not free and not matching(project.image, [pattern]):
            raise Unpinnable("pin", stuck)
        pinned |= free
    return pinned | {STACK} if "stack" in project.config.layout.pin else pinned


def _check_pins(
    project: Project, objects: Sequence[Movable], pinned: set[UnitKey], plan: DataPlan
) -> None:
    placed = {key for area in plan.areas for key, _ in area.members}
    left = [
        each.object
        for each in objects
        if each.object.key in pinned - placed - {STACK}
        and not any(m.span.holds(each.object.address) for m in project.machine.for_data)
    ]
    if left:
        raise UsageError(
            f"{project.config.path}: [layout] pin: the pinned data does not fit. Left over are "
            f"{sum(each.size for each in left):,} bytes: {', '.join(o.name for o in left[:5])}. "
            "Pin less, or raise the budget."
        )


def _against_stack(project: Project, memory: Memory, pinned: set[UnitKey]) -> Reason | None:
    limits = project.data_limits
    reached = replace(memory, dma=True) if STACK in pinned else memory
    return against_moving_stack(project, memory) or limits.against_moving(STACK, reached)


def _stack(job: Job[Project], pinned: set[UnitKey]) -> tuple[dict[str, int], bool, Notes]:
    """The memory for the stack with its bytes there, and whether those are a guess."""
    project, top = job.program, job.program.boot.stack or 0
    memory = next((m for m in project.machine.for_data if "stack" in m.holds), None)
    if memory is None or memory.span.holds(top - 1):
        return {}, False, ()
    if reason := _against_stack(project, memory, pinned):
        return {}, False, (StackStays(reason),)
    size, is_guess = stack_size(project, memory, job.runs)
    if memory.data_room is None or size > memory.data_room.size:
        return {}, False, (StackStays(None, size),)
    limiter = project.data_limits.stays_above.get(STACK)
    return {memory.name: size}, is_guess, (HeapUnbounded(limiter.subject),) if limiter else ()


def _with_spare_room_for_stack(
    project: Project, objects: Sequence[Movable], plan: DataPlan
) -> DataPlan:
    """A stack of unknown depth gets what nothing else could use."""
    stack = plan.stack
    assert stack
    memory = next(m for m in project.machine.for_data if m.name == stack.memory)
    assert memory.data_room
    if memory.room or memory.name in project.displaced:
        return plan
    keys = {key for area in plan.areas if area.memory == memory.name for key, _ in area.members}
    chosen = [each for each in objects if each.object.key in keys]
    size = max(memory.data_room.size - SLACK - sum(map(footprint, chosen)) & ~7, stack.span.size)
    own = arrange(memory.name, memory.data_room.start, chosen, size)
    order = [each.name for each in project.machine.for_data]
    areas = [*own, *(area for area in plan.areas if area.memory != memory.name)]
    return replace(plan, areas=tuple(sorted(areas, key=lambda area: order.index(area.memory))))


def cycles_of_code(job: Job[Program], sweep: Callable[[], Sweep | None]) -> CodeCycles:
    project = job.program
    rooms, units = project.machine.fast, project.image.units
    pinned = _FOR_VENEERS * sum(units[index].size for index in job.rules.pinned)

    def cycles(memory: str, size: int) -> float:
        others = {name: room.size for name, room in rooms.items() if name != memory}
        if size + sum(others.values()) < pinned:
            return math.inf
        ahead = sum(others[name] for name in list(rooms)[: list(rooms).index(memory)])
        swept = sweep()
        known = swept.rows([ahead + size])[0].cycles if swept else 0
        # Where the order of execution is unknown, code keeps half of the memory.
        return (math.inf if 2 * size < rooms[memory].size else 0) if known is None else known

    return cycles


def _with_moved_objects(profile: Profile, plan: DataPlan) -> Profile:
    """The profile with each object at its new address, so that literals are priced by it."""
    addresses = {key: address for area in plan.areas for key, address in area.members}
    addresses |= {STACK: plan.stack.span.end} if plan.stack else {}
    workloads = []
    for workload in profile.workloads:
        if data := workload.data:
            objects = (o._replace(address=addresses.get(o.key, o.address)) for o in data.objects)
            data = replace(data, objects=tuple(objects))
        workloads.append(replace(workload, data=data))
    return replace(profile, workloads=tuple(workloads))
