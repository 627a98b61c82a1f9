"""The other ways to lay a program out. Each gets all the fast memory that it can link with."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np

from pgo_tool.layout.heat import block_counts, unit_instructions
from pgo_tool.layout.select.selection import select
from pgo_tool.layout.traffic import calls_made
from pgo_tool.model import Plan, Slot
from pgo_tool.relink.link import relink
from pgo_tool.toolchain.linker import link_again, map_of
from pgo_tool.toolchain.linkmap import read_map

SELECTIONS = ("default", "hottest", "calls", "density", "O1")
ORDERS = ("", "cdsort", "hfsort")


def peer_links(subject, selections, orders):
    """Links each selection in each order. Use each link before you take the next."""
    # A link that knows of no data cache leaves the veneers as the linker made them.
    project = replace(subject.project, machine=replace(subject.project.machine, data_cache=None))
    for selection in selections if subject.project.machine.fast else SELECTIONS[:1]:
        plan = selected(subject, selection)
        has_cache = any(memory.cache for memory in subject.project.machine.memories)
        for order in orders if has_cache else ORDERS[:1]:
            whole = replace(plan, ordered=lld_order(subject, plan, order) if order else ())
            linked = subject.baseline if whole.is_empty else relink(project, whole)
            yield f"{selection}+{order}".rstrip("+"), linked


def selected(subject, method):
    image, profile, machine = subject.project.image, subject.profile, subject.project.machine
    if method == "default":
        return Plan()
    if method == "O1":
        return select(image, profile, machine, replace(subject.rules, algorithm="O1"))
    heat = unit_instructions(image, profile)
    entries = block_counts(profile) * (profile.blocks.start == 0)
    merit = {
        "hottest": heat,
        "calls": np.bincount(profile.units, entries, len(image.units)),
        "density": heat / [unit.size for unit in image.units],
    }[method]
    ranked = [unit for unit in np.argsort(-merit, kind="stable").tolist() if merit[unit] > 0]
    return select(image, None, machine, replace(subject.rules, preferred=tuple(ranked)))


def lld_order(subject, plan, sort):
    """Lets lld 19 order what stays in flash, from the call counts, and reads its map."""
    project, image = subject.project, subject.project.image
    fast = {key for keys in plan.fast.values() for key in keys}
    (calls, counts), weights = calls_made(image, subject.profile), Counter()
    for caller, callee, count in zip(
        subject.profile.units[calls.block], calls.callee, counts, strict=True
    ):
        pair = image.units[caller], image.units[callee]
        if count and all(unit.functions and unit.key not in fast for unit in pair):
            weights[pair[0].name, pair[1].name] += int(count)
    graph = project.folder / "calls.txt"
    graph.write_text("".join(f"{a} {b} {count}\n" for (a, b), count in weights.items()))

    tools = project.folder / "lld"
    if not tools.exists():
        tools.mkdir()
        (tools / "ld.lld").symlink_to(shutil.which("ld.lld-19"))
    options = f"-Wl,--call-graph-ordering-file={graph},--call-graph-profile-sort={sort}"
    output = project.folder / "lld.elf"
    # lld sorts within one rule only, so the script's two rules for code become one.
    script, own = project.folder / "one-rule.ld", subject.built.script
    script.write_text((subject.built.folder / own).read_text().replace("    *(.text)\n", ""))
    extra = ["-fuse-ld=lld", f"-B{tools}", options, "-Wl,--no-warn-symbol-ordering"]
    outcome = link_again(project.command, output, {own: script}, extra)
    assert outcome.ok, outcome.printed

    names = {name for pair in weights for name in pair}
    listed = {
        (unit.key.section, unit.key.member or unit.key.file): unit.key
        for unit in image.units
        if unit.name in names and not unit.fixed and unit.key not in fast
    }
    found = (listed.get((s.name, s.member or s.file)) for s in read_map(map_of(output)).sections)
    ordered = tuple(Slot(key) for key in dict.fromkeys(found) if key)
    assert len(ordered) >= 0.9 * len(listed)
    return ordered
