"""Lays a project out with its hot paths copied: `split = true`."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from pgo_tool.elf.names import spellings
from pgo_tool.isa import cpus_that_can_split
from pgo_tool.layout.conflicts.epochs import epochs_in
from pgo_tool.layout.deadlines import code_on, cover
from pgo_tool.layout.heat import busiest_memory
from pgo_tool.layout.order.ordering import gather_hot
from pgo_tool.layout.select.selection import select
from pgo_tool.layout.traffic import plain_traffic
from pgo_tool.model import Cache, Chain, Image, Ints, Machine, Memory, Profile, Rules, Slot
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.pipeline.plans.search import fit, free_bytes, link_ordered
from pgo_tool.project.audit.copy_doubts import copy_doubts
from pgo_tool.project.program import Project
from pgo_tool.relink.link import Linked, LinkFailed, relink
from pgo_tool.split.choice import choose_chains
from pgo_tool.split.immediates import waiting_for_literals, with_immediates, without_built_words
from pgo_tool.split.program import SplitProgram
from pgo_tool.split.routing import SLOW, Routed
from pgo_tool.split.source import Originals
from pgo_tool.split.steps import steps_of
from pgo_tool.split.translate import translate

FLASH_SHARE = 0.15
"""The most that splitting adds to the image, padding included."""
_WITHOUT_CACHE = Cache(4096, 1, 32)  # Only measures which blocks run together.
_COPIES_SHARE = 0.95  # The stubs are only known once fast memory is filled.
_PADDING_SHARE = 0.08  # Of that. With no padding, an order can have a third more misses.
_ATTEMPTS = 5


class HotPaths:
    """What a profile says of the paths through each function."""

    def __init__(self, image: Image, profile: Profile, slow: Memory, machine: Machine) -> None:
        self._waiting = waiting_for_literals(profile, machine)
        self._profile = profile
        self.slow, self._cache = slow, slow.cache or _WITHOUT_CACHE
        served = slow.span.holds_each(np.array([unit.address for unit in image.units], np.int64))
        self._epochs = epochs_in(plain_traffic(profile), served, self._cache)
        self._steps = steps_of(profile)

    def include(self, units: list[int]) -> None:
        """Counts all that runs of these units as hot, though the sampled trace may lack it."""
        self._epochs[np.isin(self._profile.units, units), 0] |= np.uint64(1)

    def chains(self, source: Originals, budget: int, among: Container[int]) -> list[Chain]:
        measures = self._profile, self._steps, self._epochs
        chains = choose_chains(source, *measures, self._cache.line, budget, among)
        return with_immediates(source, chains, self._waiting)

    def profile_of(self, program: SplitProgram) -> Profile:
        return translate(program, without_built_words(self._profile, program), self._steps)


def hot_paths(project: Project, profile: Profile | None) -> HotPaths | None:
    slow = busiest_memory(project.image, profile, project.machine)
    if slow is None or profile is None or not profile.has_order:
        return None
    return HotPaths(project.image, profile, slow, project.machine)


def link_split(project: Project, profile: Profile | None, rules: Rules) -> Linked:
    """Copies the hot paths, places them and links.

    Raises LinkFailed where splitting cannot be done.
    """
    if (hot := hot_paths(project, profile)) is None:
        raise LinkFailed("it needs a slow memory, and workloads that run in the simulator")
    image, slow, source = project.image, hot.slow, read_source(project, rules)
    hot.include([u for goal in rules.goals if goal.is_binding for u in code_on(image, goal.paths)])
    allowed = min(int(image.flash_bytes * FLASH_SHARE), free_bytes(project.elf, slow))
    reserve = int(allowed * _PADDING_SHARE)
    budget = int((allowed - reserve) * _COPIES_SHARE)
    for attempt in range(_ATTEMPTS):
        chains = hot.chains(source, budget, range(len(image.units)))
        if not chains:
            raise LinkFailed("no function gains from it in the room that flash has")
        program = SplitProgram(source, chains, untouched(project, rules))
        translated, split_rules = hot.profile_of(program), rules_for(program, rules)
        if rules.goals:
            split_rules = _with_goals_met(project, program, split_rules)
        linked = _select(project, program, translated, split_rules)
        left = allowed - (linked.image.flash_bytes - image.flash_bytes)
        if left >= reserve // 2:
            assert linked.routed
            copied = linked.routed.image
            placed = _at_addresses(copied, linked.image)
            linked = link_ordered(project, copied, translated, split_rules, linked, placed, left)
            left = allowed - (linked.image.flash_bytes - image.flash_bytes)
            if left >= 0:
                return linked
        budget -= reserve - left + (allowed // 64 << attempt)
    raise LinkFailed(
        f"the copies keep outgrowing the {allowed:,} bytes of flash that they may take"
    )


def read_source(project: Project, rules: Rules) -> Originals:
    if not project.isa.can_split:
        raise LinkFailed(
            f"split = true is not supported on '{project.isa.cpu}', only on "
            f"{', '.join(cpus_that_can_split())}"
        )
    elf = project.relocated
    if [section.span for section in elf.loaded] != [s.span for s in project.elf.loaded]:
        raise LinkFailed("the link comes out differently with --emit-relocs")
    watched = {name for w in project.config.workloads for name in (w.start, w.stop.at) if name}
    watched |= {deadline.function for deadline in project.config.deadlines}
    kept_whole = {
        index: Reason(Cause.WATCHED)
        for index, unit in enumerate(project.image.units)
        if any(
            name in f.name or name in spellings(f.name) for f in unit.functions for name in watched
        )
    }
    kept_whole |= project.early.reasons
    asked = [unit for unit in (*rules.pinned, *rules.preferred) if unit not in rules.serves]
    kept_whole |= dict.fromkeys(asked, Reason(Cause.ASKED_INTO_FAST_MEMORY))
    for goal in (goal for goal in rules.goals if not goal.is_binding):
        kept_whole |= dict.fromkeys(code_on(project.image, goal.paths), Reason(Cause.IN_HANDLER))
    kept_whole |= rules.excluded
    doubts = copy_doubts(project)
    return Originals(
        elf, project.link_map, project.image, project.isa, kept_whole, doubts.units, doubts.calls
    )


def untouched(project: Project, rules: Rules) -> frozenset[int]:
    """The units whose calls must keep going to the originals."""
    return frozenset((*rules.excluded, *rules.pinned, *project.early.reasons))


def rules_for(program: SplitProgram, rules: Rules) -> Rules:
    origins = dict.fromkeys(program.copied, Reason(Cause.HOT_PATHS_COPIED))
    return replace(rules, algorithm="O2", excluded={**rules.excluded, **origins})


def _with_goals_met(project: Project, program: SplitProgram, rules: Rules) -> Rules:
    """Chooses again what the worst cases need in fast memory, now that copies can go alone."""
    image = project.image
    copied = sorted(
        (image.units[place.unit].address + place.offset, place.unit, copy.unit)
        for place, copy in program.copies.items()
    )
    starts, origins, copies = np.array(copied, np.int64).T

    def find(addresses: Ints) -> Ints:
        """A literal, or a block that stays behind, goes with the last copied block before it."""
        units, nearest = image.units_at(addresses), np.searchsorted(starts, addresses, "right") - 1
        return np.where((nearest >= 0) & (origins[nearest] == units), copies[nearest], units)

    needed = cover(program.image, project.machine, rules, find).units
    asked = [unit for unit in rules.preferred if unit not in rules.serves]
    return replace(rules, preferred=tuple(dict.fromkeys([*needed, *asked])))


def _select(project: Project, program: SplitProgram, profile: Profile, rules: Rules) -> Linked:
    """Fills fast memory, and gives the trial link."""

    def link_trial(machine: Machine) -> Linked:
        chosen = select(program.image, profile, machine, rules)
        routed = Routed(program, chosen)
        fast = {name: (*routed.stub_keys(name), *keys) for name, keys in chosen.fast.items()}
        hot = gather_hot(program.image, profile, machine, chosen).ordered
        # The originals come along, which keeps them in reach of their copies' branches.
        rest = [unit.key for unit in program.image.units[program.first_copy :]]
        rest += [*routed.stub_keys(SLOW), *routed.origin_keys()]
        taken = {key for keys in fast.values() for key in keys}
        ordered = dict.fromkeys([*hot, *(Slot(key) for key in rest if key not in taken)])
        plan = replace(chosen, fast=fast, ordered=tuple(ordered), chains=program.chains)
        return relink(project, plan, True, routed)

    return fit(project, link_trial)


def _at_addresses(image: Image, linked: Image) -> Image:
    units = (
        replace(unit, address=linked.units[linked.index[unit.key]].address)
        if unit.key in linked.index and not unit.is_veneer
        else unit
        for unit in image.units
    )
    return replace(image, units=tuple(units))
