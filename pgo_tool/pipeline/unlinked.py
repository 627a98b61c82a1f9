"""The jobs that take an ELF file alone, and make no link: profile, layout and PGOLinker."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from pgo_tool.config.simulation import WorkloadTable
from pgo_tool.export.foreign import Layout
from pgo_tool.export.formats import FORMATS
from pgo_tool.export.priorities import priority_text
from pgo_tool.layout.search import plan_without_link
from pgo_tool.model import Plan
from pgo_tool.model.notes import Notes
from pgo_tool.pipeline.measure.profiling import training_profile
from pgo_tool.pipeline.measure.sweeps import DEFAULT_SIZES, partitions_of, sweep_of
from pgo_tool.pipeline.plans.advised_data import with_advised_data
from pgo_tool.pipeline.storage.files import write_whole
from pgo_tool.profile.stored import encode_profile
from pgo_tool.project.from_elf import read_program
from pgo_tool.project.program import Job, Program
from pgo_tool.project.unplaced import memory_named, require_sizes, unplaced_job
from pgo_tool.report.caches_off import caches_left_off
from pgo_tool.report.progress import progress
from pgo_tool.report.sentences import sentences
from pgo_tool.report.sweep import fast_use_lines, linker_lines, partition_lines, sweep_table
from pgo_tool.report.workloads import profile_lines


@dataclass(frozen=True)
class Request:
    """What the command line asks for."""

    config: Path
    elf: Path
    profiles: Sequence[WorkloadTable] = ()
    """They take the place of the configuration's workloads."""
    link_map: Path | None = None
    algorithm: str | None = None
    sweep: Sequence[int] | None = None


class Answer(NamedTuple):
    lines: list[str]
    """The summary to print."""
    notes: list[str]
    text: str = ""
    """The file that was asked for, if it has not been written."""


def store_profile(request: Request, output: Path) -> Answer:
    with progress() as step:
        program = read_program(request.config, request.elf, request.profiles)
        step("Running the workloads" if program.config.workloads else "Reading the profiles")
        runs, profile, notes = training_profile(program)
    write_whole(output, encode_profile(profile, program.image))
    return Answer(
        profile_lines(runs, profile), [*caches_left_off(program.machine, runs), *sentences(notes)]
    )


def write_priorities(request: Request, output: Path) -> Answer:
    """What PGOLinker does."""
    sizes = request.sweep or DEFAULT_SIZES
    with progress() as step:
        program = read_program(request.config, request.elf, request.profiles)
        step("Profiling")
        _, profile, notes = training_profile(program)
        step("Ordering the functions")
        job, _ = unplaced_job(program, profile, {}, request.algorithm, copier=None)
        sweep = sweep_of(job, sizes)
    text = priority_text(job.program.image, sweep.ranked)
    write_whole(output, text.encode(errors="surrogateescape"))
    samples = sum(int(w.counts @ profile.blocks.instructions) for w in profile.workloads)
    lines = linker_lines(samples, sweep.rows(sizes, with_cycles=False))
    lines += partition_lines(sweep.splits(partitions_of(program.config)))
    return Answer(lines, sentences((*notes, *job.notes)))


def export_layout(
    request: Request, kind: str | None, rooms: Mapping[str, int], memory: str | None
) -> Answer:
    """What `pgo-tool layout` does. With no `kind` of file, it only sweeps."""
    form, sizes = FORMATS.get(kind or ""), request.sweep or DEFAULT_SIZES
    with progress() as step:
        program = read_program(request.config, request.elf, request.profiles, request.link_map)
        step("Profiling")
        _, profile, notes = training_profile(program)
        step("Laying the code out")
        copier = form and form.copier
        job, sources = unplaced_job(program, profile, rooms, request.algorithm, copier)
        if form and form.needs_sizes:
            require_sizes(job.program)
        memory = memory and memory_named(job.program, memory)
        sweep = sweep_of(job, sizes)
        rows, partitions = sweep.rows([0, *sizes]), sweep.splits(partitions_of(program.config))
        data: dict[str, list[str]] = {}
        if form and form.leaves_room_for_data and job.program.machine.for_data:
            job, data = with_advised_data(job, sweep)
        plan = _plan(job, form.has_offsets) if form and copier else Plan()
    text, image = "", job.program.image
    omissions: Notes = ()
    if form:
        names = frozenset(symbol.name for symbol in program.elf.functions if not symbol.is_local)
        text, omissions = form.write(
            Layout(image, plan, tuple(sweep.ranked), sources, names, memory, data)
        )
    elif kind == "json":
        tables = {"sweep": list(map(asdict, rows)), "splits": list(map(asdict, partitions))}
        text = json.dumps(tables, indent=1) + "\n"
    lines = [*partition_lines(partitions), *fast_use_lines(image, job.program.machine, plan)]
    lines += ["not verified by execution"] * bool(kind)
    lines = [
        f"pgo-layout: {request.elf.name}",
        *sweep_table(rows),
        *(f"  {line}" for line in lines),
    ]
    return Answer(lines, sentences((*notes, *job.notes, *omissions)), text)


def _plan(job: Job[Program], with_offsets: bool) -> Plan:
    assert job.profile
    image, machine = job.program.image, job.program.machine
    return plan_without_link(image, job.profile, machine, job.rules, with_offsets=with_offsets)
