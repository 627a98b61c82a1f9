"""Says why each constant and variable is where it is, and what staying has cost."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import structs

from pgo_tool.model import DataDecision, DataObject, UnitKey
from pgo_tool.model.notes import DataHeldBack, HeapWaits, Notes
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.project.program import Job, Project
from pgo_tool.relink.link import Linked
from pgo_tool.report.overview import all_cycles, totals
from pgo_tool.report.result import ObjectResult, Result
from pgo_tool.report.sentences import clause, data_release

_LEAST_SHARE = 0.001
"""Below this, an object's own reason says enough."""
_CHOSEN_BY_PROJECT = (
    *(Cause.EXCLUDED, Cause.PLACED_BY_PROJECT, Cause.PLACED_BY_SCRIPT),
    *(Cause.HAS_SECTION_ATTRIBUTE, Cause.MERGED_BY_LINKER),
)


def with_data_reasons(
    result: Result,
    job: Job[Project],
    linked: Linked,
    searched: Mapping[UnitKey, DataDecision],
) -> tuple[Result, Notes]:
    """`searched` has the decisions of the search, if there was one."""
    project, plan = job.program, linked.plan.data
    kinds = {kind for memory in project.machine.for_data for kind in memory.holds} - {"code"}
    objects = {(o.key.section, o.address): o for o in project.objects if o.kind in kinds}
    if not objects:
        return result, ()
    decisions = {**searched, **plan.decisions}
    moved = {key for area in plan.areas for key, _ in area.members}
    moved |= {each.key for each in objects.values() if each.kind == "stack" and plan.stack}
    cycles = totals([w for w in result.workloads if not w.held_out], "cycles")[1]
    held: dict[str, list[tuple[str, Reason, float]]] = defaultdict(list)

    def explained(entry: ObjectResult) -> ObjectResult:
        each = entry.baseline and objects.get((entry.section, entry.baseline.address))
        if not each:
            return entry
        decision, gain = decisions.get(each.key), 0
        if each.key in moved:
            why = _why_moved(each, decision)
        else:
            why = _why_left(project, each, decision)
            why += ". It is packed with the other hot data" * (each.key in plan.ordered)
            if decision and decision.ground == "held" and decision.reason:
                is_doubt = decision.reason.cause not in _CHOSEN_BY_PROJECT
                gain = round(decision.gain) * is_doubt
                if cycles and gain / cycles >= _LEAST_SHARE and each.kind != "stack":
                    held[decision.memory].append((each.name, decision.reason, gain / cycles))
        return structs.replace(entry, why=why, held_gain=gain)

    result = structs.replace(result, objects=[explained(entry) for entry in result.objects])
    heaps = (each.optimized for each in result.objects if each.kind == "heap")
    waits = sum(heap.stall_cycles for heap in heaps if heap)
    part = waits / max(all_cycles(result), 1)
    of_heap: Notes = (HeapWaits(part),) if part >= _LEAST_SHARE else ()
    return result, of_heap + tuple(
        DataHeldBack(memory, sorted(entries, key=lambda entry: -entry[2]))
        for memory, entries in held.items()
    )


def _why_moved(each: DataObject, decision: DataDecision | None) -> str:
    if each.kind == "stack" or decision is None:
        return f'holds names "{each.kind}"'
    if decision.ground == "gain":
        rate = decision.gain / each.size
        return f"it saves an estimated {decision.gain:,.0f} cycles, or {rate:,.1f} for each byte"
    asked = {"pinned": "[layout] pin names it", "priority": "the priority file puts it there"}
    asked["deadline"] = "a call that would miss its deadline waits for it"
    return asked.get(decision.ground, "the stored plan has it")


def _why_left(project: Project, each: DataObject, decision: DataDecision | None) -> str:
    takers = [memory for memory in project.machine.for_data if each.kind in memory.holds]
    if any(memory.span.holds(each.address - (each.kind == "stack")) for memory in takers):
        return "it is in fast memory already"
    gain = f"an estimated {decision.gain:,.0f} cycles in {decision.memory}" if decision else ""
    if reason := project.data_limits.against_moving(each.key, takers[0]):
        worth = f". It would save {gain}" if decision and decision.gain else ""
        return f"{clause(reason)}{worth}.{data_release(each.name, reason)}".removesuffix(".")
    if each.kind == "stack":
        return "a note says why it stays"
    if decision is None:
        is_stored = project.config.layout.plan or project.config.layout.start_from
        return "the stored plan leaves it there" if is_stored else "training hardly uses it"
    return {
        "too-large": f"it would save {gain}, but is larger than the room there",
        "outbid": f"it would save {gain}, and what took the room saves more",
        "no-gain": "it would save less than its copy costs",
    }.get(decision.ground, "the layout that moved it is not the one that is published")
