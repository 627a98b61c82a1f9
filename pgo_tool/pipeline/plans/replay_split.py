"""Links a stored plan with its copies. Only those of a function that has changed are made anew."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pgo_tool.export.plan_file import StoredChains, read_plan
from pgo_tool.isa.base import OutOfReach
from pgo_tool.layout.refit import to_evict
from pgo_tool.model import Chain, Image, Machine, Plan, Profile, Rules, Slot, align_up
from pgo_tool.model.notes import EntryRecopied, EntryStaysSlow, Notes
from pgo_tool.pipeline.plans.replay_rules import make_way, obeys, within_room
from pgo_tool.pipeline.plans.search import fit
from pgo_tool.pipeline.plans.splitting import HotPaths, hot_paths, read_source, rules_for, untouched
from pgo_tool.project.program import Project
from pgo_tool.relink.link import Linked, LinkFailed, relink
from pgo_tool.split.program import SplitProgram, assemble_chain
from pgo_tool.split.routing import SLOW, Routed
from pgo_tool.split.source import Originals

_MOST_GROWTH = 2  # Of a function, by its copies and their stubs.
_BYTES_PER_BLOCK = 16  # Weighs a chain's length against its start, to tell which chain it was.


def replay_split(
    project: Project,
    path: Path,
    stored: StoredChains,
    rules: Rules,
    profile: Profile | None,
    is_stale: bool,
) -> tuple[Linked, Notes]:
    """Raises LinkFailed if none of the copies can be kept."""
    source, hot = read_source(project, rules), cache(lambda: hot_paths(project, profile))
    chains, changed = _current_chains(source, stored, hot)
    if not chains:
        raise LinkFailed("the functions that it splits have changed")
    program = SplitProgram(source, chains, untouched(project, rules))
    image, wanted = program.image, read_plan(path, program.image).plan
    fast = [image.index[key] for keys in wanted.fast.values() for key in keys]
    if not obeys(wanted, image, rules) or not program.copied.keys().isdisjoint(fast):
        raise LinkFailed("the code around the copies has changed")
    notes: Notes = tuple(
        EntryRecopied(path, image.units[index].name, index in program.copied) for index in changed
    )
    origins = dict(enumerate(program.origins, program.first_copy))
    redone = {*changed, *(copy for copy, origin in origins.items() if origin in changed)}

    def link(evicted: Collection[int], trial: bool = False) -> tuple[Linked, Notes]:
        routed, plan = _placed(program, path, wanted, evicted)
        plan = _without_pushing(plan, routed.image, redone)
        plan, moves = make_way(plan, routed.image, profile if is_stale else None, path)
        return relink(project, plan, trial, routed), notes + moves

    try:
        linked, changes = link(())
        return within_room(project, linked), changes
    except LinkFailed:
        if not (fast and (paths := hot())):
            raise
    heat, evicted = paths.profile_of(program), set[int]()

    def link_trial(machine: Machine) -> Linked:
        evicted.update(to_evict(image, heat, machine, wanted, rules_for(program, rules)))
        return link(evicted, trial=True)[0]

    fit(project, link_trial)
    linked, changes = link(evicted)
    changes += tuple(EntryStaysSlow(path, image.units[i].name, None) for i in sorted(evicted))
    return within_room(project, linked), changes


def _current_chains(
    source: Originals, stored: StoredChains, hot: Callable[[], HotPaths | None]
) -> tuple[list[Chain], list[int]]:
    """The stored chains, with new ones for the units that have changed, and those units."""
    image, by_unit = source.image, defaultdict(list)
    for chain in stored.chains:
        by_unit[image.index[chain.unit]].append(chain)
    changed = [
        index
        for index, own in by_unit.items()
        if own[0].unit in stored.resized or not _still_apply(source, index, own)
    ]
    chains = [chain for chain in stored.chains if image.index[chain.unit] not in changed]
    if changed and (paths := hot()):
        budget = _MOST_GROWTH * sum(image.units[index].size for index in changed)
        made = paths.chains(source, budget, changed)
        for index in changed:
            own = [chain for chain in made if image.index[chain.unit] == index]
            chains += _in_order_of(by_unit[index], own)
    return chains, changed


def _still_apply(source: Originals, index: int, chains: Sequence[Chain]) -> bool:
    flow, starts = source.flow(index), [start for chain in chains for start in chain.blocks]
    copied = set(starts)
    if not flow or len(copied) < len(starts) or not copied <= flow.blocks.keys():
        return False
    try:
        for chain in chains:
            assemble_chain(flow, index, chain, copied)
    except OutOfReach:
        return False
    return not any(flow.blocks[start].stays for start in starts)


def _in_order_of(old: Sequence[Chain], new: Sequence[Chain]) -> list[Chain]:
    """Copies are named by their order, so each new one gets the place of the likest old one."""

    def unlikeness(pair: tuple[int, int]) -> int:
        before, after = old[pair[0]].blocks, new[pair[1]].blocks
        return abs(before[0] - after[0]) + _BYTES_PER_BLOCK * abs(len(before) - len(after))

    heirs: dict[int, int] = {}
    places: dict[int, int] = {}
    pairs = ((place, heir) for place in range(len(old)) for heir in range(len(new)))
    for place, heir in sorted(pairs, key=unlikeness):
        if place not in heirs and heir not in places:
            heirs[place], places[heir] = heir, place
    return [new[heir] for heir in sorted(range(len(new)), key=lambda n: places.get(n, len(old)))]


def _placed(
    program: SplitProgram, path: Path, wanted: Plan, evicted: Collection[int]
) -> tuple[Routed, Plan]:
    """The stored places. What has none, as a new stub, follows the rest of its memory."""
    slow = [program.image.units[index].key for index in sorted(evicted)]
    inner = {name: [key for key in keys if key not in slow] for name, keys in wanted.fast.items()}
    routed = Routed(program, Plan({name: tuple(keys) for name, keys in inner.items()}))
    stored, fast = read_plan(path, routed.image).plan, {}
    for name, keys in inner.items():
        own = dict.fromkeys([*routed.stub_keys(name), *keys])
        fast[name] = tuple(
            dict.fromkeys([*(k for k in stored.fast.get(name, ()) if k in own), *own])
        )
    taken = {key for keys in fast.values() for key in keys}
    ordered = [slot for slot in stored.ordered if slot.unit not in taken]
    taken.update(slot.unit for slot in ordered)
    slow += [unit.key for unit in program.image.units[program.first_copy :]]
    slow += routed.stub_keys(SLOW)
    ordered += [Slot(key) for key in dict.fromkeys(slow) if key not in taken]
    return routed, replace(stored, fast=fast, ordered=tuple(ordered), chains=program.chains)


def _without_pushing(plan: Plan, image: Image, redone: Collection[int]) -> Plan:
    """A `redone` unit that has outgrown its place goes last, so that the others keep theirs."""
    kept, last = [], []
    limits = [*(slot.offset for slot in plan.ordered[1:]), None]
    for slot, limit in zip(plan.ordered, limits, strict=False):
        unit = image.units[index := image.index[slot.unit]]
        end = align_up(slot.offset or 0, unit.align) + unit.size
        if index in redone and limit is not None and end > limit and not unit.tied:
            last.append(Slot(slot.unit))
        else:
            kept.append(slot)
    return replace(plan, ordered=(*kept, *last))
