"""Gets from rules and a profile to a linked image. A trial link shows the linker's veneers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pgo_tool.elf.file import Elf
from pgo_tool.layout.constants import Constants
from pgo_tool.layout.order.ordering import gather_hot, order_hot
from pgo_tool.layout.select.selection import select
from pgo_tool.layout.synthetic_trace import for_selection, with_synthetic_trace
from pgo_tool.model import Image, Machine, Memory, Profile, Rules, Span
from pgo_tool.project.program import Project
from pgo_tool.relink.link import Linked, LinkFailed, relink
from pgo_tool.relink.script import first_half

_TRIALS = 6
_ALIGNMENT_SLACK = 64


def link_best(project: Project, profile: Profile | None, rules: Rules) -> Linked:
    """Searches for the best plan, and links it.

    Raises LinkFailed if the linker takes none of the plans.
    """
    if profile is None:
        return relink(project, fit_whole(project, None, rules).plan)
    usable = with_synthetic_trace(project.image, profile, project.machine, rules)
    trial = fit_whole(project, for_selection(project.image, profile, usable), rules)
    if not usable.has_order:
        return relink(project, trial.plan)
    linked = link_ordered(project, project.image, usable, rules, trial, trial.image)
    return linked if usable is profile else replace(linked, predicted_misses=None)


def link_ordered(
    project: Project,
    image: Image,
    profile: Profile,
    rules: Rules,
    trial: Linked,
    placed: Image,
    most_padding: int = 1 << 32,
) -> Linked:
    """Orders the code in slow memory, and links the whole plan.

    `profile` is of `image`, whose units and veneers `placed` shows as the trial has them.
    """
    section = first_half(trial.elf)
    slow = project.machine.memory_at(section.address)
    if not (trial.plan.ordered and slow and slow.has_wait_states):
        return relink(project, trial.plan, routed=trial.routed)
    pool = Span(trial.elf.addresses["__pgo_anchor"], section.span.end)
    most_padding = min(most_padding, free_bytes(trial.elf, slow)) - _ALIGNMENT_SLACK
    start, machine = trial.elf.addresses["__pgo_ordered"], project.machine

    def link(constants: Constants | None) -> Linked:
        problem = image, profile, machine, rules, trial.plan, placed, start, pool, most_padding
        plan, predicted = order_hot(*problem, constants=constants)
        linked = relink(project, plan, routed=trial.routed)
        return replace(linked, predicted_misses=predicted.misses)

    if slow.is_unified:
        code = Span(start, trial.elf.addresses["__pgo_end"])
        with suppress(LinkFailed):  # The script may have no room for all the padding.
            return link(Constants(trial.program(project).objects, code))
    return link(None)


def free_bytes(elf: Elf, memory: Memory) -> int:
    """The bytes of a memory past the last that the image has there."""
    spans = (span for section in elf.loaded for span in (section.span, section.load_span))
    return memory.span.end - max(span.end for span in spans if memory.span.holds(span.start))


def fit_whole(project: Project, profile: Profile | None, rules: Rules) -> Linked:
    def link_trial(machine: Machine) -> Linked:
        plan = select(project.image, profile, machine, rules)
        if profile and rules.algorithm == "O2":
            plan = gather_hot(project.image, profile, machine, plan)
        return relink(project, plan, trial=True)

    return fit(project, link_trial)


def fit(project: Project, link_trial: Callable[[Machine], Linked]) -> Linked:
    """Selects for less room for as long as the linker needs more than we reckoned."""
    machine = project.machine
    for attempt in range(_TRIALS):
        trial = link_trial(machine)
        excess = {
            name: span.end - project.machine.fast[name].end for name, span in trial.fast.items()
        }
        if all(size <= 0 for size in excess.values()):
            return trial
        machine = _shrunk(machine, {name: size << attempt for name, size in excess.items()})
    raise LinkFailed("the code chosen for fast memory keeps outgrowing it")


def _shrunk(machine: Machine, excess: dict[str, int]) -> Machine:
    memories = tuple(
        replace(m, room=Span(m.room.start, max(m.room.start, m.room.end - excess[m.name])))
        if m.room and excess.get(m.name, 0) > 0
        else m
        for m in machine.memories
    )
    return replace(machine, memories=memories)
