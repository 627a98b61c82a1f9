"""Places the data of real programs, and scores each linked image on input that it has not seen.

python tests/benchmarks/data.py RELEASE [PROGRAM...]

RELEASE is a folder with the source of release 0.2.0. The program `fft` is ST's FFT from QSPI.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import programs
from bench import Chip, Subject
from chips import REAL_CHIPS
from msgspec import structs
from peers import lld_order, selected
from trial import header, mean, row

from pgo_tool.elf.file import read_elf
from pgo_tool.layout.data.areas import SLACK, arrange, footprint
from pgo_tool.model import DataPlan
from pgo_tool.profile.attribute_data import counts_by_object
from pgo_tool.project.data.placed import why_inseparable
from pgo_tool.project.machine import find_boot
from pgo_tool.project.movable_data import movable_data, with_data
from pgo_tool.relink.link import relink
from pgo_tool.simulate.run import run_workloads
from pgo_tool.verify.readback import read_back
from pgo_tool.verify.runs import board_for

PROGRAMS = ("duktape", "lua", "sqlite", "json", "dsp", "vorbis", "crypto", "fft")
ALL = 'holds = ["constants", "variables", "stack"]\ndma = true'
SAFE = 'holds = ["constants", "variables"]'
PEERS = (("density", "cdsort"), ("O1", "cdsort"))
LEAST_STACK = 8 << 10
ORDINARY = (".rodata", ".data", ".bss")
FFT = replace(
    programs.PROGRAMS["dsp"],
    name="fft",
    sources=(
        *programs.drivers("fft_main.c"),
        *(
            programs.CMSISDSP.folder / "Source" / part / f"{part}.c"
            for part in ("CommonTables", "TransformFunctions", "ComplexMathFunctions")
        ),
        programs.CMSISDSP.folder / "Source/StatisticsFunctions/arm_max_f32.c",
    ),
    train=("37",),
    score=("11",),
    inputs={},
)


@dataclass(frozen=True)
class DataChip(Chip):
    """The DTCM lies above the RAM, since newlib's heap ends at the stack pointer."""

    dtcm: str = ALL

    def toml(self, args, layout=""):
        cache = 'data-cache = { size = "16K", ways = 4, line = 32 }\n'
        ram = '[[memory]]\nname = "RAM"\nmiss-cycles = 12\n'
        dtcm = f'[[memory]]\nname = "DTCM"\norigin = 0x30000000\nlength = "64K"\n{self.dtcm}\n'
        text = super().toml(args, layout)
        return text.replace("[[memory]]", f"{cache}{ram}{dtcm}[[memory]]", 1)


def stalls(cost):
    return cost["code_stall_cycles"] + cost["data_stall_cycles"]


def workload(built, name, args, more=""):
    folder = json.dumps(str(built.folder))
    return f'[[workload]]\nname = "{name}"\nargs = {list(args)}\nfolder = {folder}\n{more}\n'


def link(built, config, scratch, source=Path(__file__).parents[2]):
    """Makes `scratch`/fw.elf with the tool in `source`, and returns the CPU seconds."""
    scratch.mkdir()
    (scratch / "pgo.toml").write_text(config)
    words = [sys.executable, "-m", "pgo_tool", "link", "--config", scratch / "pgo.toml", "--"]
    command = [*words, *built.link, "-o", scratch / "fw.elf"]
    environment = os.environ | {"PYTHONPATH": str(source.absolute())}
    before = sum(os.times()[2:4])
    subprocess.run(command, cwd=built.folder, env=environment, stdout=sys.stderr, check=True)
    return sum(os.times()[2:4]) - before


def report_in(scratch):
    return json.loads((scratch / "fw.elf.pgo/report.json").read_text())


def config_for(built, chip, inputs=()):
    tables = chip.toml((), "split = true").partition("[[workload]]")[0]
    held_out = (workload(built, n, args, "held-out = true") for n, args in enumerate(inputs))
    workloads = workload(built, "train", built.train) + "".join(held_out)
    return f"{tables}{workloads}[layout]\nsplit = true\n"


def filled(ranked, stack):
    """A plan with the stack, and with each of the objects in turn if it fits."""
    free, chosen = (64 << 10) - stack - SLACK, []
    for each in ranked:
        if footprint(each) <= free:
            chosen.append(each)
            free -= footprint(each)
    return DataPlan(tuple(arrange("DTCM", 0x30000000, chosen, stack)))


class Rivals:
    """The stall cycles of other layouts, each as an array with an entry for each input."""

    def __init__(self, built, inputs, scratch):
        scratch.mkdir()
        self._subject = subject = Subject(built, DataChip(), scratch)
        self._workloads = [structs.replace(subject.train, name=str(a), args=a) for a in inputs]
        self._outputs = [subject.run(subject.baseline, each).output for each in self._workloads]

    def of_file(self, path):
        project, elf = self._subject.project, read_elf(path)
        boot = find_boot(elf, project.isa, project.config)
        return self._stalls(replace(project.board, elf=elf, boot=boot))

    def of_peers(self, stack):
        """The better peer for code, with data placed by hand and then by a knapsack."""
        subject, project = self._subject, self._subject.project
        objects = [
            each
            for each in movable_data(project)
            if each.object.key.section.startswith(ORDINARY)
            and not why_inseparable(project, each.object)
        ]
        run = subject.run(subject.baseline, subject.train)
        counts = counts_by_object(project.objects, run.recording.data)
        accesses = dict(zip(project.objects, counts.loads + counts.stores, strict=True))
        by_hand = sorted(objects, key=lambda each: ("data", "bss", "rodata").index(each.kind))
        by_density = sorted(objects, key=lambda each: -accesses[each.object] / each.object.size)
        plans = [selected(subject, selection) for selection, _ in PEERS]
        plans = [
            replace(plan, ordered=lld_order(subject, plan, order))
            for plan, (_, order) in zip(plans, PEERS, strict=True)
        ]
        for ranked in (by_hand, [each for each in by_density if accesses[each.object]]):
            placed = with_data(project, filled(ranked, stack))
            yield np.min([self._of_plan(placed, plan) for plan in plans], axis=0)

    def _of_plan(self, placed, plan):
        # A link that knows of no data cache leaves the veneers as the linker made them.
        linked = relink(replace(placed, machine=replace(placed.machine, data_cache=None)), plan)
        read_back(placed, linked)
        return self._stalls(board_for(placed, linked))

    def _stalls(self, board):
        runs = run_workloads(board, self._workloads, False)
        assert [run.output for run in runs] == self._outputs, "the layout changed the output"
        return np.array([stalls(vars(run.cost)) for run in runs])


def waits_by_kind(report):
    """The shares of the stall cycles, over all workloads, for code, the heap and literals."""
    costs = [each["optimized"] for each in report["workloads"]]
    used = [each for each in report["objects"] if each["optimized"]]
    waits = [sum(cost["code_stall_cycles"] for cost in costs)]
    for kind in ("heap", "code"):
        waits.append(sum(o["optimized"]["stall_cycles"] for o in used if o["kind"] == kind))
    return np.array(waits) / sum(map(stalls, costs))


def held_share(report):
    kinds = "constants", "variables"
    static = [each for each in report["objects"] if each["kind"] in kinds and each["baseline"]]
    held = sum(each["baseline"]["stall_cycles"] for each in static if each["held_gain"])
    return held / sum(each["baseline"]["stall_cycles"] for each in static)


def measure(name, release, scratch):
    """Prints a row for each input. Returns their ratios, and a row for the second table."""
    program = programs.PROGRAMS[name]
    built = programs.build(program)
    inputs = {"near": program.near, "job 1": program.score} if program.near else {"": program.score}
    dtcms = {"code": "", "all": ALL, "safe": SAFE}
    dtcms |= {} if program.near else {"dma": f"{SAFE}\ndma = true"}
    seconds, reports, ours = {}, {}, {}
    for kind, dtcm in dtcms.items():
        config = config_for(built, DataChip(dtcm=dtcm), inputs.values())
        seconds[kind] = link(built, config, scratch / kind)
        reports[kind] = report_in(scratch / kind)
        ours[kind] = np.array([stalls(w["optimized"]) for w in reports[kind]["workloads"][1:]])
    link(built, config_for(built, Chip()), scratch / "release", release)
    stack = min(max(reports["all"]["fast"][1]["stack"], LEAST_STACK), 2 * LEAST_STACK)
    with contextlib.chdir(built.folder):
        rivals = Rivals(built, inputs.values(), scratch / "peers")
        others = rivals.of_file(scratch / "release/fw.elf"), ours["code"], *rivals.of_peers(stack)

    ratios = dict(zip(inputs, np.array(others).T / ours["all"][:, None], strict=True))
    for label, whole, safe in zip(inputs, ours["all"], ours["safe"], strict=True):
        row(name, label, f"{whole:,}", f"{safe:,}", *(f"{each:.2f}" for each in ratios[label]))
    kept = ""
    if "dma" in ours:
        safely, with_dma = (ours["code"][0] - ours[kind][0] for kind in ("safe", "dma"))
        kept = f"{1 if safely >= with_dma else safely / with_dma:.0%}"
    shares = (f"{share:.0%}" for share in waits_by_kind(reports["all"]))
    time = f"{seconds['all'] / seconds['code']:.2f}"
    return ratios, (name, *shares, kept, f"{held_share(reports['safe']):.0%}", time)


def measure_fft(scratch):
    """One FFT, from cold code and constants. Wholly in TCM, it would take the core's cycles."""
    chip = REAL_CHIPS["STM32H743, QSPI"]
    built = chip.with_script(programs.build(FFT, flags=("-O3",)))
    timed = 'start = "find_peak"\nstop.at = "checksum_add"\n'
    workloads = (
        workload(built, "train", built.train, timed)
        + workload(built, "score", built.score, f"{timed}held-out = true")
        + workload(built, "whole", built.score, "held-out = true")
    )
    dtcm = f'[[memory]]\nname = "DTCM"\norigin = 0x20000000\nlength = "128K"\n{SAFE}\n'
    header("FFT from QSPI", "Cycles", "Against TCM")
    for label, memory in (("Code alone", ""), ("Safe defaults", dtcm)):
        link(built, f'[target]\npreset = "{chip.preset}"\n{memory}{workloads}', scratch / label)
        score = report_in(scratch / label)["workloads"][1]
        figures = {} if memory else {"Default link": score["baseline"]}
        for name, cost in (figures | {label: score["optimized"]}).items():
            slowdown = cost["cycles"] / score["baseline"]["core_cycles"] - 1
            row(name, f"{cost['cycles']:,}", f"{slowdown:+.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("programs", nargs="*", default=PROGRAMS)
    arguments, ratios, details = parser.parse_args(), [], []
    rivals = "0.2.0", "Code alone", "By hand", "Knapsack"
    header("Program", "Input", "Ours", "Safe defaults", *rivals)
    for name in (name for name in arguments.programs if name != FFT.name):
        with tempfile.TemporaryDirectory() as scratch:
            by_input, cells = measure(name, arguments.release, Path(scratch))
        ratios += by_input.items()
        details.append(cells)
    means = {("Large", "near"): ["near"], ("Large", "job 1"): ["job 1"], ("All", ""): ["job 1", ""]}
    for (group, label), inputs in means.items():
        if rows := [figures for each, figures in ratios if each in inputs]:
            row(group, label, "", "", *(f"{mean(column):.2f}" for column in np.transpose(rows)))
    header("Program", "Code", "Heap", "Literals", "Safe share", "Held", "Link time")
    for cells in details:
        row(*cells)
    if FFT.name in arguments.programs:
        with tempfile.TemporaryDirectory() as scratch:
            measure_fft(Path(scratch))


if __name__ == "__main__":
    main()
