"""Gathers the worst cases and the load of a finished link, and why a deadline is missed."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import structs

from pgo_tool.elf.names import readable
from pgo_tool.layout.deadlines import waits_by_unit
from pgo_tool.model import CallPath, Run, Span, Timed, WorstCase
from pgo_tool.project.program import Job, Project
from pgo_tool.relink.link import Linked
from pgo_tool.report.result import DeadlineResult, HandlerResult, Load, ObjectResult, Result
from pgo_tool.report.sentences import clause
from pgo_tool.simulate.time_spent import Functions
from pgo_tool.support.wording import counted

_LISTED_OBSTACLES = 5


def worst_cases(runs: Sequence[Run]) -> dict[Timed, WorstCase]:
    """The worst of all runs for each subject, with the calls of them all."""
    found: dict[Timed, WorstCase] = {}
    for case in (case for run in runs for case in run.worst_cases):
        if old := found.get(case.subject):
            worst = max(old, case, key=lambda each: each.cycles)
            case = worst._replace(calls=old.calls + case.calls, is_cut=old.is_cut or case.is_cut)
        found[case.subject] = case
    return found


def with_worst_cases(
    result: Result, job: Job[Project], linked: Linked, after: Sequence[Run]
) -> Result:
    """Adds the figures of the image `linked`, whose runs are `after`, and of the baseline."""
    config, cases = job.program.config, worst_cases(after)
    names = Functions(linked.elf)
    handlers = [
        HandlerResult(s.name, _original(names.name_at(c.address)), c.calls, 0, c.cycles, c.is_cut)
        for s, c in sorted(cases.items(), key=lambda item: -item[1].cycles)
        if s.is_interrupt
    ]
    deadlines = []
    for deadline in config.deadlines:
        case, limit = cases[Timed(deadline.function, False)], deadline.limit(config.simulator.clock)
        obstacles = _obstacles(job, linked, result.objects, case.paths[0], limit)
        why = list(obstacles) if case.cycles > limit else []
        deadlines.append(DeadlineResult(deadline.function, limit, 0, case.cycles, case.calls, why))
    workloads = [
        structs.replace(workload, load=Load(0, _load(run)))
        if config.layout.idle and run.activity.ticks
        else workload
        for workload, run in zip(result.workloads, after, strict=True)
    ]
    result = structs.replace(result, handlers=handlers, deadlines=deadlines, workloads=workloads)
    return with_baseline(structs.replace(result, clock=config.simulator.clock), job.runs)


def with_baseline(result: Result, before: Sequence[Run]) -> Result:
    """Takes the baseline's worst cases and load from the runs `before`."""
    old = {subject: case.cycles for subject, case in worst_cases(before).items()}
    return structs.replace(
        result,
        handlers=[
            structs.replace(h, baseline=old.get(Timed(h.interrupt, True), 0))
            for h in result.handlers
        ],
        deadlines=[
            structs.replace(d, baseline=old.get(Timed(d.function, False), 0))
            for d in result.deadlines
        ],
        workloads=[
            structs.replace(w, load=w.load and Load(_load(run), w.load.optimized))
            for w, run in zip(result.workloads, before, strict=True)
        ],
    )


def _load(run: Run) -> float:
    return round(run.work_cycles / max(run.activity.ticks, 1), 6)


def _original(name: str) -> str:
    return name.partition(".pgo.")[0].removesuffix(".early")


def _obstacles(
    job: Job[Project], linked: Linked, objects: Sequence[ObjectResult], path: CallPath, limit: int
) -> Iterator[str]:
    image, machine = linked.image, job.program.machine
    waits = waits_by_unit(image, path)
    data: Counter[str] = Counter()
    for address, cycles in path.data.tolist():
        if (memory := machine.memory_at(address)) and image.unit_at(address) is None:
            data[memory.name] += cycles
    floor = path.cycles - int(waits.sum())
    parts = [f"{floor - data.total() - path.skipped:,} in the core"]
    parts += [f"{path.cycles - floor:,} waiting for code"] * (floor < path.cycles)
    parts += [f"{cycles:,} waiting for data in {name}" for name, cycles in data.most_common()]
    parts += [f"{path.skipped:,} waiting for time to pass"] * bool(path.skipped)
    yield f"Its worst call spends {', '.join(parts)}."
    yield from _awaited_data(objects, path)
    if floor > limit:
        remedy = (
            "Give its data a fast memory" if floor - data.total() <= limit else "Make it do less"
        )
        yield (
            f"Even with all its code in fast memory it would take about {floor:,} cycles. "
            f"{remedy}, or raise the limit."
        )
        return
    for index in (-waits).argsort(kind="stable")[:_LISTED_OBSTACLES].tolist():
        if cycles := int(waits[index]):
            name = readable(image.units[index].name)
            yield f"It waits {cycles:,} cycles for {name}: {_why_slow(job, linked, index)}."
    may_split = job.program.isa.can_split and not job.program.config.layout.split and machine.fast
    yield f"Give that code fast memory{', try split = true' * bool(may_split)}, or raise the limit."


def _awaited_data(objects: Sequence[ObjectResult], path: CallPath) -> Iterator[str]:
    """An object has a reason only if some memory holds its kind."""
    addresses, cycles = path.data.T
    waits = [
        (int(cycles[Span(at, at + each.size).holds_each(addresses)].sum()), each)
        for each in objects
        if each.why and each.optimized
        for at in [each.optimized.address]
    ]
    for total, each in sorted(waits, key=lambda pair: -pair[0])[:_LISTED_OBSTACLES]:
        if total:
            yield f"It waits {total:,} cycles for {readable(each.name)}: {each.why}."


def _why_slow(job: Job[Project], linked: Linked, index: int) -> str:
    project, unit = job.program, linked.image.units[index]
    own = project.image.index.get(unit.key)
    if unit.is_veneer:
        return "it carries a call to another memory"
    if own is not None and (why := project.image.units[own].fixed or job.rules.excluded.get(own)):
        return clause(why)
    if project.config.layout.plan:
        return "the stored plan leaves it there"
    if not any(room.size for room in project.machine.fast.values()):
        return "there is no room in any fast memory"
    rooms = ", ".join(f"{room.size:,} of {name}" for name, room in project.machine.fast.items())
    return f"its {counted(unit.size, 'byte')} found no place in the {rooms}"
