"""Repeats the experiment of Analog Devices' note EE-306, in modelled cycles and on other programs.

    python tests/benchmarks/blackfin.py [PROGRAM...]

It needs `./dev toolchains`. The chip is a BF537 with 16K of its L1 SRAM and its cache on. Each
program is profiled on one input and scored on another.
"""

import contextlib
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import Subject
from programs import (
    CACHE,
    EXAMPLES,
    PROGRAMS,
    SECTIONS,
    Built,
    compile_source,
    fetch,
    label_frames,
    landscape_frames,
    write_if_changed,
)

from pgo_tool.layout.select.sweep import Sweep
from pgo_tool.pipeline.measure.sweeps import DEFAULT_SIZES
from pgo_tool.pipeline.plans.search import link_best

IMAGE, MIXED = PROGRAMS["image"], PROGRAMS["mixed"]
# Floating point is in software here, so two workloads are shorter than on Arm.
SUBJECTS = {
    "image": replace(
        IMAGE,
        # Without the unrolling it is under the note's 150 KB.
        flags=(*IMAGE.flags, "-O3", "-funroll-loops", "-DSTBI_NO_THREAD_LOCALS"),
        train=("landscape.rgb", "96", "16", "75"),
        score=("labels.rgb", "128", "16", "88"),
        inputs={
            "landscape.rgb": lambda: landscape_frames()[96 * 3 * 24 : 96 * 3 * 40],
            "labels.rgb": lambda: label_frames()[: 128 * 3 * 16],
        },
    ),
    "mixed": replace(MIXED, train=(*MIXED.train[:3], "3"), score=(*MIXED.score[:3], "4")),
    "lua": PROGRAMS["lua"],
    "duktape": PROGRAMS["duktape"],
}


class BF537:
    def toml(self, args, layout=""):
        return (
            '[target]\npreset = "bf537"\n[[memory]]\nname = "L1_CODE"\nbudget = "16K"\n'
            f'[[workload]]\nname = "run"\nargs = {list(args)}\n'
        )


def build(name):
    program, folder = SUBJECTS[name], CACHE / f"{name}-blackfin"
    folder.mkdir(parents=True, exist_ok=True)
    for package in program.packages:
        fetch(package)
    flags = ["-O2", *SECTIONS, "-DNDEBUG", *program.flags]
    objects = [compile_source(["bfin-elf-gcc", *flags], file, folder) for file in program.sources]
    for file, origin in {"bf537.ld": EXAMPLES / "blackfin/bf537.ld", **program.inputs}.items():
        write_if_changed(folder / file, origin() if callable(origin) else origin.read_bytes())
    link = ["bfin-elf-gcc", "-msim", "-Wl,--gc-sections", "-T", "bf537.ld", *objects, "-lm"]
    return Built(
        folder, "bfin-elf-gcc", [], flags, link, list(program.train), list(program.score), []
    )


def measure(built):
    """The size of the code, its functions, and the cycles of each layout."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(built.folder):
        subject = Subject(built, BF537(), Path(scratch))
        project, profile, rules = subject.project, subject.profile, subject.rules
        units, outputs = project.image.units, set()

        def cycles(profile, **changes):
            run = subject.run(
                link_best(project, profile, replace(rules, **changes)), subject.scoring
            )
            outputs.add(run.output)
            assert len(outputs) == 1, "a layout changed the program's output"
            return run.cost.cycles

        def by_priority(algorithm):
            asked = replace(rules, algorithm=algorithm)
            ranked = Sweep(project.image, profile, project.machine, asked, DEFAULT_SIZES).ranked
            return cycles(None, preferred=tuple(ranked))

        default = cycles(None, preferred=tuple(range(len(units))))
        layouts = by_priority("O1"), by_priority("O2"), cycles(profile)
    return sum(u.size for u in units), sum(len(u.functions) for u in units), default, layouts


def main():
    os.environ["PATH"] += f"{os.pathsep}{CACHE.parent / 'toolchains/bin'}"
    print("Fewer modelled cycles than a default link, which fills L1 in the order of the objects.")
    print("| Program | Code | Functions | `PGOLinker -O1` | `PGOLinker -O2` | `pgo-tool link` |")
    for name in sys.argv[1:] or SUBJECTS:
        size, functions, default, layouts = measure(build(name))
        gains = " | ".join(f"{1 - cycles / default:.1%}" for cycles in layouts)
        print(f"| {name} | {size >> 10} KB | {functions} | {gains} |", flush=True)
    print("EE-306, on other programs and real chips: 3% to 32%, and 1% to 5% more from O2 than O1.")


if __name__ == "__main__":
    main()
