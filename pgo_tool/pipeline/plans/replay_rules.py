"""What a stored plan must keep to, with or without copies, once the code has changed."""

from dataclasses import replace
from pathlib import Path

from pgo_tool.layout.refit import in_the_way
from pgo_tool.model import Image, Plan, Profile, Rules
from pgo_tool.model.notes import EntryUnordered, Notes
from pgo_tool.project.program import Project
from pgo_tool.relink.link import Linked, LinkFailed


def make_way(plan: Plan, image: Image, profile: Profile | None, path: Path) -> tuple[Plan, Notes]:
    """The plan, less the cold code that has grown and would push ordered code out of place."""
    cleared = in_the_way(image, profile, plan) if profile else set()
    notes = tuple(
        EntryUnordered(path, image.units[image.index[key]].name)
        for key, _ in plan.ordered
        if key in cleared
    )
    return replace(plan, ordered=tuple(s for s in plan.ordered if s.unit not in cleared)), notes


def within_room(project: Project, linked: Linked) -> Linked:
    """Checks the budgets, which the linker does not know where code shares a memory with data."""
    for name, span in linked.fast.items():
        if span.end > project.machine.fast[name].end:
            raise LinkFailed(f"the code no longer fits {name}")
    return linked


def obeys(plan: Plan, image: Image, rules: Rules) -> bool:
    fast = {image.index[key] for keys in plan.fast.values() for key in keys}
    return fast.isdisjoint(rules.excluded) and fast.issuperset(rules.pinned)
