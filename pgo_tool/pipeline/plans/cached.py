"""Takes plans from the cache. A cached plan is still linked and verified."""

from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pgo_tool.elf.file import Elf
from pgo_tool.layout.heat import unit_instructions
from pgo_tool.model import Profile, Rules
from pgo_tool.pipeline.plans.replay import replay, text_of_plan
from pgo_tool.pipeline.storage.store import Store, open_store
from pgo_tool.pipeline.storage.values import content_key, decode, encode, substance
from pgo_tool.project.program import Job, Project
from pgo_tool.relink.link import Linked, LinkFailed
from pgo_tool.support.errors import UsageError

Search = Callable[[Project, Profile | None, Rules], Linked]


def searched(search: Search, job: Job[Project], reads_code: bool = False) -> Linked:
    """What `search` gives. A cached plan counts only if it puts everything where it did then.

    Unless the search `reads_code`, its plan outlasts an edit that changes no size, call or count.
    """
    project, profile, rules = job.program, job.profile, job.rules
    store = open_store(project.config, project.folder)
    if not (store and profile):
        return search(project, profile, rules)
    contents = substance(project.elf) if reads_code else _sections(project.elf)
    key = content_key(search.__name__, contents, _question(project), profile, rules)
    path = project.folder / "trial.toml"
    with suppress(ValueError, TypeError, LinkFailed, UsageError):
        text, image, misses, decisions = decode(store.get(key) or b"")
        path.write_bytes(text)
        try:
            linked, _ = replay(project, path, rules)
        finally:
            path.unlink()
        if _placement(linked) == image:
            store.say("it has the plan.")
            plan = replace(linked.plan, decisions=decisions, data=project.data)
            return replace(linked, plan=plan, predicted_misses=misses)
    linked = _with_earlier_work(search, job, store)
    text = text_of_plan(project, linked).encode()
    store.put(
        key, encode((text, _placement(linked), linked.predicted_misses, linked.plan.decisions))
    )
    store.tidy()
    return linked


def _with_earlier_work(search: Search, job: Job[Project], store: Store) -> Linked:
    """An edit to code that never ran leaves most of the annealer's steps as they were."""
    project, profile = job.program, job.profile
    assert profile
    executed = unit_instructions(project.image, profile)
    key = content_key("annealing", search.__name__, executed, project.config.layout)
    earlier: dict[bytes, bytes] = {}
    with suppress(ValueError, TypeError):
        earlier = dict(decode(store.get(key) or b""))
    steps: dict[bytes, bytes] = {}
    linked = search(project, profile, replace(job.rules, worked=ChainMap(steps, earlier)))
    if known := len(steps.keys() & earlier.keys()):
        store.say(f"it has {known} of the search's {len(steps)} steps.")
    if known < len(steps):
        store.put(key, encode(sorted(steps.items())))
    return linked


def _question(project: Project) -> object:
    """All that a search reads of a project, but for the names of its files."""
    config, script = project.config, project.code_section.script
    units = [
        replace(unit, key=unit.key._replace(file="", twin=0), source="", defined_in=())
        for unit in project.image.units
    ]
    options = [
        word
        for word in project.command.argv(without=("output", "map", "script", "depfile", "folder"))
        if word.startswith("-") and "/" not in word and "\\" not in word
    ]
    return (
        (project.held_steps, sorted(project.early.twinnable), sorted(project.early.calls)),
        project.late_copy and project.late_copy.unit,
        replace(project.image, units=tuple(units)),
        (project.machine, config.target, config.layout),
        [
            (area[:3], [(key.section, at) for key, at in area.members])
            for area in project.data.areas
        ],
        [key.section for key in project.data.ordered],
        [(workload.start, workload.stop) for workload in config.workloads],
        (project.link_map.linker, options, [file.text for file in script.files]),
    )


def _sections(elf: Elf) -> object:
    return [(s.name, s.address, s.load, s.size, s.align) for s in elf.sections if s.allocated]


def _placement(linked: Linked) -> str:
    units = [(unit.name, unit.address, unit.size) for unit in linked.image.units]
    return content_key(_sections(linked.elf), units)
