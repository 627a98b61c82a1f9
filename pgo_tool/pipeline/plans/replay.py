"""Links a stored plan again, with no search: `plan = "kept.toml"`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pgo_tool.export.plan_file import SearchRecord, plan_text, read_chains, read_plan
from pgo_tool.layout.refit import to_evict
from pgo_tool.model import Plan, Profile, Rules, UnitKey
from pgo_tool.model.notes import EntryStaysSlow, Notes, NotSplit
from pgo_tool.pipeline.plans.data import with_stored_data
from pgo_tool.pipeline.plans.replay_rules import make_way, obeys, within_room
from pgo_tool.pipeline.plans.replay_split import replay_split
from pgo_tool.pipeline.plans.search import fit_whole
from pgo_tool.program.sources import source_files
from pgo_tool.project.program import Project
from pgo_tool.relink.link import Linked, LinkFailed, relink
from pgo_tool.support.errors import UsageError


def replay(
    project: Project,
    path: Path,
    rules: Rules,
    profile: Profile | None = None,
    with_copies: bool = True,
) -> tuple[Linked, Notes]:
    """Links the plan at `path`. What no longer fits the code is left out, with a note.

    With a `profile`, it is the coldest code that leaves a full fast memory.
    """
    project, of_data = with_stored_data(project, path)
    image = project.image
    plan, stale = read_plan(path, image, lambda: _sources(project))
    for name in plan.fast.keys() - project.machine.fast.keys():
        raise UsageError(
            f"{path}: it places code in '{name}', which is no fast memory in "
            f"{project.config.path}. Add that [[memory]], or make a new plan."
        )
    heat = profile if stale else None
    notes = (*stale, *of_data)
    try:
        if with_copies and (stored := read_chains(path, image)).chains:
            notes += tuple(note for note in stored.stale if note not in stale)
            linked, changes = replay_split(project, path, stored, rules, profile, bool(stale))
            return linked, notes + changes
    except LinkFailed as failure:
        notes += (NotSplit("failed", str(failure), path),)
    plan, moves = make_way(plan, image, heat, path)
    if obeys(plan, image, rules):
        with suppress(LinkFailed):
            return within_room(project, relink(project, plan)), notes + moves
    plan, evicted = _refit(project, path, plan, rules, profile)
    return relink(project, plan), notes + moves + evicted


def text_of_plan(project: Project, linked: Linked, search: SearchRecord | None = None) -> str:
    image = linked.routed.image if linked.routed else project.image
    return plan_text(linked.plan, image, search, project.objects)


def _sources(project: Project) -> dict[UnitKey, str]:
    found = source_files(project.elf, project.image)
    return {project.image.units[index].key: file.name for index, file in found.items()}


def _refit(
    project: Project, path: Path, plan: Plan, rules: Rules, profile: Profile | None
) -> tuple[Plan, Notes]:
    """The plan, less the fast code that the rules forbid or that no longer fits."""
    image = project.image
    wanted = [image.index[key] for keys in plan.fast.values() for key in keys]
    if profile:
        wanted.sort(key=to_evict(image, profile, project.machine, plan, rules).__contains__)
    fast = fit_whole(project, None, replace(rules, preferred=tuple(wanted))).plan.fast
    kept = {key for keys in fast.values() for key in keys}
    notes = tuple(
        EntryStaysSlow(path, image.units[index].name, rules.excluded.get(index))
        for index in wanted
        if image.units[index].key not in kept
    )
    ordered = tuple(slot for slot in plan.ordered if slot.unit not in kept)
    return Plan(fast, ordered, plan.veneer_offset, plan.end_offset), notes
