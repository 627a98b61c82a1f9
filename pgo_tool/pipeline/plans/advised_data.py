"""Chooses data for the sections that TI's OpenCL keeps on the chip. An ELF file alone proves
nothing of it."""

from collections.abc import Mapping
from dataclasses import replace

from pgo_tool.elf.file import Section
from pgo_tool.layout.data.choice import DataQuestion, choose_data, takes
from pgo_tool.layout.data.gains import Gains
from pgo_tool.layout.select.sweep import Sweep
from pgo_tool.model import Area, DataPlan, Memory, Movable, UnitKey
from pgo_tool.model.data_limits import DataLimits
from pgo_tool.pipeline.plans.data import cycles_of_code
from pgo_tool.project.movable_data import beside_data
from pgo_tool.project.patterns import names_object
from pgo_tool.project.program import Job, Program

_L2, _SHARED = ".mem_l2", ".mem_msm"
_NEAR = ".bss", ".neardata", ".rodata"  # A C6000 reaches these by a short offset from one register.


def with_advised_data(job: Job[Program], sweep: Sweep) -> tuple[Job[Program], dict[str, list[str]]]:
    """The job with the room that data leaves to code, and the symbols for each memory."""
    program, machine = job.program, job.program.machine
    slowest = max(machine.memories, key=lambda memory: memory.miss_cycles)
    sections = [section for section in program.elf.sections if section.allocated]
    homes = {o.key: s for s in sections for o in program.objects if s.span.holds(o.address)}
    objects = _candidates(program, homes, slowest)
    pins = program.config.layout.pin
    pinned = [m.object.key for m in objects if any(names_object(m.object, p) for p in pins)]
    # TI's loader neither fills nor zeroes .mem_l2, and its contents do not outlast a kernel.
    blank = {key for key in pinned if homes[key].name == _L2 or not homes[key].loaded}
    scratch = [each for each in objects if each.object.key in blank]
    # Each core has its own L2, so what is there must not become shared.
    shared = [each for each in objects if homes[each.object.key].name != _L2]

    areas, left = list[Area](), {each.object.key: each.object.name for each in objects}
    placed, outbid = dict[str, list[str]](), list[UnitKey]()
    for memory in machine.for_data:
        offered = scratch if memory.name.upper() == "L2SRAM" else shared
        offered = [each for each in offered if each.object.key in left and takes(memory, each)]
        if not offered:
            continue
        others = (m if m is memory else replace(m, data_room=None) for m in machine.memories)
        alone = replace(machine, memories=tuple(others))
        gains = Gains([each.object for each in offered], job.profile, alone)
        question = DataQuestion(offered, DataLimits({}, {}, {}), pinned, {})
        plan = choose_data(question, gains, alone, cycles_of_code(job, lambda: sweep))
        areas += plan.areas
        placed |= {a.memory: [left.pop(key) for key, _ in a.members] for a in plan.areas}
        outbid += [key for key in plan.decisions if key in left and homes[key].name == _SHARED]
    if evicted := [left[key] for key in outbid if key in left]:
        placed[slowest.name] = evicted
    machine = beside_data(machine, DataPlan(tuple(areas)))
    return replace(job, program=replace(program, machine=machine)), placed


def _candidates(
    program: Program, homes: Mapping[UnitKey, Section], slowest: Memory
) -> list[Movable]:
    """What is on the chip already competes as if it were in the `slowest` memory."""
    near = _NEAR if program.isa.name == "C6000" else ()
    return [
        Movable(each._replace(address=slowest.span.start) if is_on_chip else each, "data", 8)
        for each in program.objects
        if each.symbols and each.kind in ("constants", "variables")
        if homes[each.key].name not in near
        if not any(names_object(each, pattern) for pattern in program.config.layout.exclude)
        for is_on_chip in [homes[each.key].name in (_L2, _SHARED)]
    ]
