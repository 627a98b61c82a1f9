"""Decides which data may move, and where to. docs/safety.md has the rules."""

from collections.abc import Iterable, Sequence

from pgo_tool.elf.names import is_named
from pgo_tool.model import DataObject, Run, UnitKey
from pgo_tool.model.audit import Audit
from pgo_tool.model.data_limits import DataLimits
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.program.points_to import UNKNOWN
from pgo_tool.project.data.addresses import Followed
from pgo_tool.project.data.bounds import Bounds, neighbours, scanned_from_origin
from pgo_tool.project.data.hardware import (
    bound_to_memory,
    fetched_as_code,
    fixed_addresses,
    sets_cache_policy,
    sharing_cleaned_lines,
    tested_for_memory,
    told_to_hardware,
)
from pgo_tool.project.data.placed import why_inseparable, why_placed
from pgo_tool.project.data.stack import why_stack_stays, why_stack_stays_above
from pgo_tool.project.data.start_up import StartUp
from pgo_tool.project.program import Project

_STACK = UnitKey("stack")


def data_limits(project: Project, facts: Audit, runs: Sequence[Run]) -> DataLimits:
    """The limits of `project.objects`. The project must have its boot copy settled."""
    followed = Followed(project)
    objects = _by_region(followed)
    placed = {r: why_placed(project, each, followed.section(r)) for r, each in objects.items()}
    ordinary = [region for region in objects if not placed[region]]
    inseparable = {r: why for r in ordinary if (why := why_inseparable(project, objects[r]))}

    # Whatever can be reached without its name may pass on the addresses that it holds.
    followed.solve(set(filter(followed.is_data, followed.region_of.values())) - set(ordinary))
    start_up = StartUp(followed)
    bounds = Bounds(followed, start_up, ordinary)
    anchors = list(fixed_addresses(followed, facts, runs, ordinary))
    merged = [r for r, why in inseparable.items() if why.cause is Cause.MERGED_BY_LINKER]
    scanned = scanned_from_origin(followed, start_up, facts)
    doubts = _first([*neighbours(followed, merged), *bounds.covered(), *scanned])
    followed.solve([*doubts, *(r for span, _ in anchors for r in followed.between(*span))])
    followed.lose_unread()

    more = [*bound_to_memory(followed), *told_to_hardware(followed, facts)]
    more += [*fetched_as_code(followed), *tested_for_memory(followed)]
    doubts = _first([*doubts.items(), *more, *start_up.early_data(bounds.preparing)])
    escapes = {region: _why_escaped(followed, region) for region in followed.sets.escaped}
    # DMA shares cache lines with its buffer's neighbours, which do not matter to a constant.
    in_order = {r: escapes[r] for r in ordinary if r in escapes and objects[r].kind == "variables"}
    for span, why in anchors:  # What leaves from below an address shifts what is there.
        memory = followed.memory_around(span.start)
        doubts = dict.fromkeys(followed.between(memory.start, span.end), why) | doubts
        in_order = dict.fromkeys(followed.between(*memory), why) | in_order

    def by_key(reasons: dict[int, Reason]) -> dict[UnitKey, Reason]:
        found = ((objects[region], reasons[region]) for region in ordinary if region in reasons)
        return {each.key: left for each, why in found if (left := _unreleased(project, each, why))}

    fixed = dict.fromkeys((o.key for o in project.objects), Reason(Cause.PLACED_BY_SCRIPT))
    for region, each in objects.items():
        del fixed[each.key]
        if why := placed[region] or inseparable.get(region):
            fixed[each.key] = why
    fixed, needs_dma, above = by_key(doubts) | fixed, by_key(escapes), {}
    if fixed.pop(_STACK, None) and not project.releases(_STACK.section):
        on_stack = [region for region in escapes if region in followed.frames]
        told = [doubts[region] for region in doubts if region in followed.frames]
        told = [why for why in told if why.cause is not Cause.USED_BEFORE_COPY]
        fixed |= _of_stack(why_stack_stays(followed, bounds, anchors) or next(iter(told), None))
        above = _of_stack(why_stack_stays_above(followed))
        for region in on_stack[:1]:
            needs_dma[_STACK] = Reason(Cause.LENDS_STACK, followed.name(region))
    anchored = {
        r: Reason(Cause.BELOW_ANCHORED, followed.name(r)) for r in sharing_cleaned_lines(followed)
    }
    minds_cache = bool(anchored) or sets_cache_policy(followed, facts, runs)
    lent = (r for r in escapes if minds_cache and r in objects and objects[r].kind == "variables")
    uncached = by_key(dict.fromkeys(lent, Reason(Cause.NEEDS_ITS_CACHE_POLICY)))
    if minds_cache and _STACK in needs_dma and _STACK.section not in project.config.layout.pin:
        uncached[_STACK] = Reason(Cause.NEEDS_ITS_CACHE_POLICY)
    top = project.boot.stack or 0
    return DataLimits(fixed, needs_dma, by_key(in_order), above, top, by_key(anchored), uncached)


def _by_region(followed: Followed) -> dict[int, DataObject]:
    """The constants and the variables that are input sections."""
    regions = {(s.address, s.size, s.name): region for s, region in followed.region_of.items()}
    found = {
        regions.get((each.address, each.size, each.key.section), UNKNOWN): each
        for each in followed.project.objects
        if each.kind in ("constants", "variables")
    }
    return {region: found[region] for region in sorted(found) if followed.is_data(region)}


def _first(reasons: Iterable[tuple[int, Reason]]) -> dict[int, Reason]:
    found: dict[int, Reason] = {}
    for region, reason in reasons:
        found.setdefault(region, reason)
    return found


def _of_stack(reason: Reason | None) -> dict[UnitKey, Reason]:
    return {_STACK: reason} if reason else {}


def _unreleased(project: Project, each: DataObject, doubt: Reason) -> Reason | None:
    """What `pin` and `release` leave of a doubt. A name does not vouch for its section's others."""
    pins = project.config.layout.pin

    def is_vouched(name: str) -> bool:
        return project.releases(name) or any(is_named([name], pin) for pin in pins)

    vouched = {symbol.offset for symbol in each.symbols if is_vouched(symbol.name)}
    others = [symbol.name for symbol in each.symbols if symbol.offset not in vouched]
    if is_vouched(each.key.section) or (vouched and not others):
        return None
    return Reason(Cause.SHARES_WITH_DOUBTED, others[0]) if vouched else doubt


def _why_escaped(followed: Followed, region: int) -> Reason:
    way, place = followed.sets.escaped[region]
    if way == "held" and place in followed.frames:
        return Reason(Cause.ADDRESS_STORED, followed.name(place))
    if way == "held":
        return Reason(Cause.ADDRESS_IN_DATA, followed.name(place))
    user = followed.flow.name(place) if place >= 0 else "code that takes very many addresses"
    return Reason(Cause.ADDRESS_STORED if way == "stored" else Cause.NOT_FOLLOWED, user)
