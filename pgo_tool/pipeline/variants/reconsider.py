"""The job with [layout] reconsider: tagged code becomes ordinary code, and that is laid out.

plain link  =  cut.elf             ->  released.elf            ->  the layout
               the very same bytes     proved against cut.elf      proved against released.elf
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from pgo_tool.elf.file import STT_FUNC
from pgo_tool.layout.pieces import tied_groups
from pgo_tool.model.notes import Note, NotReconsidered, Reconsidered
from pgo_tool.pipeline.measure.limits import handler_limits, lateness
from pgo_tool.pipeline.optimize import optimize
from pgo_tool.pipeline.output.result import Optimized
from pgo_tool.program.image import read_image
from pgo_tool.program.reach import Walker
from pgo_tool.project.audit import audit
from pgo_tool.project.from_link import read_project
from pgo_tool.project.held import with_held_code
from pgo_tool.project.memory_use import watched_registers
from pgo_tool.project.program import Project
from pgo_tool.project.remarks import placed_in_ram
from pgo_tool.relink.link import LinkFailed, as_linked
from pgo_tool.relink.script import releasing_scripts
from pgo_tool.relink.tagged.objects import TaggedObjects, is_reconsidered
from pgo_tool.report.deadlines import with_baseline
from pgo_tool.report.plain import against_plain
from pgo_tool.simulate.disturbed import disturbed_runs
from pgo_tool.simulate.run import run_workloads
from pgo_tool.support.errors import FirmwareError
from pgo_tool.toolchain.code_section import RELEASED
from pgo_tool.toolchain.linker import link_again
from pgo_tool.toolchain.linkmap import InputSection
from pgo_tool.verify.addresses import check_addresses
from pgo_tool.verify.cutting import prove_cut
from pgo_tool.verify.disturbed import disturbed_difference
from pgo_tool.verify.proof import prove
from pgo_tool.verify.runs import output_difference


def optimize_reconsidered(plain: Project, step: Callable[[str], None]) -> Optimized:
    """As `optimize`. Tagged code stays in place if there is any doubt, or no gain."""
    if not plain.config.layout.reconsider:
        return optimize(plain, step)
    try:
        released = _optimize_released(plain, step)
    except LinkFailed as failure:
        return _as_tagged(plain, step, str(failure))
    if not released.lateness:
        return released
    tagged = _as_tagged(plain, step, "the layout that comes of it misses a deadline")
    return min(released, tagged, key=lambda each: each.lateness)


def _as_tagged(plain: Project, step: Callable[[str], None], why: str) -> Optimized:
    optimized = optimize(plain, step)
    return optimized._replace(notes=(NotReconsidered(why), *optimized.notes))


def _optimize_released(plain: Project, step: Callable[[str], None]) -> Optimized:
    config, workloads = plain.config, plain.config.workloads
    if config.imported or not (workloads or config.layout.plan):
        raise LinkFailed("it needs workloads, which must all run in the built-in simulator")
    step("Releasing the tagged code")
    cut, released, notes = _release(plain)

    step("Running the workloads on the plain build")
    before = run_workloads(plain.board, workloads, keep_trace=False)
    disturbed = disturbed_runs(plain.board, workloads)
    try:
        job, chosen, result, own_notes = optimize(released, step, handler_limits(before))
    except FirmwareError as error:
        raise LinkFailed(f"with that code among the rest, {error}") from None
    _require_vacated_room(plain, job.program)
    for old, new in zip(before, job.runs, strict=True):
        if difference := output_difference(old, new):
            raise LinkFailed(f"with that code in flash, in workload '{old.workload}' {difference}")
    if difference := disturbed_difference(released.board, workloads, disturbed):
        raise LinkFailed(f"with that code in flash, {difference}")
    is_faster = job.cycles(chosen.verified_runs) < job.cycles(before)
    if not (is_faster or config.layout.plan or lateness(config, before)):
        raise LinkFailed("the layout that comes of it is no faster than the plain build")
    result = against_plain(result, released.image, cut.image, plain, before)
    return Optimized(job, chosen, with_baseline(result, before), (*notes, *own_notes))


def _require_vacated_room(plain: Project, released: Project) -> None:
    """Tagged code must not lose its memory to a doubt, however little the workloads run it."""
    rooms, doubted = released.machine.fast, {withheld.memory for withheld in released.withheld}
    for memory in (memory for memory in plain.machine.memories if memory.name in doubted):
        before, after = (
            sum(s.size for s in _tagged(each).values() if memory.span.holds(s.address))
            for each in (plain, released)
        )
        if before - after > (rooms[memory.name].size if memory.name in rooms else 0):
            raise LinkFailed(f"a doubt withholds room that it would leave in {memory.name}")


def _release(plain: Project) -> tuple[Project, Project, list[Note]]:
    """Links the cut objects in place, and then with the pieces renamed that may leave.

    Both projects know a piece by its new name.
    """
    tagged = _tagged(plain)
    if not tagged:
        raise LinkFailed("no code that the script places by name is in such an input section")
    objects = TaggedObjects(plain, tagged.values())
    cut = _linked(plain, objects, "cut", {})
    prove_cut(plain, cut, tagged.values())

    cut = with_held_code(cut, audit(cut, watched_registers(cut)))
    pieces, names = _tagged(cut), dict[InputSection, str]()
    taken = set[str]()
    for index in _free_to_leave(cut, set(pieces)):
        function = cut.image.units[index].name
        name = RELEASED + function + f".{index}" * (RELEASED + function in taken)
        if objects.rename(pieces[index], function, name):
            names[pieces[index]] = name
            taken.add(name)
    if not names:
        raise LinkFailed("none of that code is free to move")
    released = _linked(plain, objects, "released", releasing_scripts(cut))
    released.code_section.script.files[:] = plain.code_section.script.files  # The build's inputs.

    renamed = tuple(s._replace(name=names.get(s, s.name)) for s in cut.link_map.sections)
    link_map = replace(cut.link_map, sections=renamed)
    linked = replace(as_linked(released), elf=released.relocated)
    prove(replace(cut, link_map=link_map), linked)
    image = read_image(cut.elf, cut.isa, link_map)
    units = (
        replace(old, key=new.key) for old, new in zip(cut.image.units, image.units, strict=True)
    )
    cut = replace(cut, image=replace(image, units=tuple(units)))
    check_addresses(cut, linked)
    staying = [cut.image.units[i] for i, piece in pieces.items() if piece not in names]
    kept = [function.name for unit in staying for function in unit.functions]
    return cut, released, [Reconsidered(sum(piece.size for piece in names), len(names), kept)]


def _tagged(project: Project) -> dict[int, InputSection]:
    """The input sections that the key names, by unit."""
    sections = {(s.output, s.address): s for s in project.link_map.sections if s.size}
    found = (sections.get((unit.output, unit.address)) for unit in project.image.units)
    return {index: s for index, s in enumerate(found) if s and is_reconsidered(project, s)}


def _linked(
    plain: Project, objects: TaggedObjects, name: str, scripts: Mapping[str, bytes]
) -> Project:
    """The project of a link with the copies. Its units have the sources of the originals."""
    paths = {script: plain.folder / f"{name}.{number}.ld" for number, script in enumerate(scripts)}
    for script, text in scripts.items():
        paths[script].write_bytes(text)
    command, output = objects.write().with_scripts(paths), plain.folder / f"{name}.elf"
    if not (outcome := link_again(command, output, {}, [])).ok:
        raise LinkFailed(f"the linker refuses it:\n{outcome.printed.strip()}")
    project = read_project(plain.config, command, output)
    sources = {unit.key[1:3]: unit.source for unit in plain.image.units}
    originals = objects.originals
    units = tuple(
        replace(unit, source=sources.get((originals[unit.key.file], unit.key.member), unit.source))
        if unit.key.file in originals
        else unit
        for unit in project.image.units
    )
    return replace(project, image=replace(project.image, units=units))


def _free_to_leave(cut: Project, tagged: set[int]) -> Iterator[int]:
    """The tagged units that are plain functions, and on whose place nothing is seen to depend."""
    image, assigned = cut.image, cut.link_map.assigned
    # What else the project puts in RAM may be there to run while flash is busy.
    others = set(placed_in_ram(cut)) - tagged
    staying: set[int | None] = {
        *cut.held,
        *Walker(cut.elf, image, cut.isa).from_units(others).units,
    }
    for held in tagged.intersection(number.unit for number in cut.numeric_addresses):
        # It keeps its address only if nothing before it leaves.
        staying.update(i for i in range(held) if image.units[i].output == image.units[held].output)
    outputs = {image.units[index].output for index in tagged}
    for symbol in cut.elf.symbols:
        is_label = symbol.kind != STT_FUNC and not symbol.name.startswith(("$", ".L"))
        is_label &= symbol.name not in assigned
        is_inside = symbol.section < len(cut.elf.sections)
        if is_label and is_inside and cut.elf.sections[symbol.section].name in outputs:
            staying.add(image.unit_at(symbol.value))
    free = {index for index in tagged - staying if image.units[index].functions}
    return (index for group in tied_groups(image) if free.issuperset(group) for index in group)
