"""How good a layout from 50,000 samples is, in misses against O1 with the exact profile.

    python tests/benchmarks/samples.py [PROGRAM...]

The samples are drawn by modelled cycles, as a probe would take them: first from the plain build,
then from the image that those gave. Each layout is scored on another input.
"""

import contextlib
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from bench import Chip, Subject
from programs import PROGRAMS, build

from pgo_tool.config.simulation import WorkloadTable
from pgo_tool.pipeline.plans.search import link_best
from pgo_tool.profile import imports

SAMPLES = 50_000


def sampled_profile(subject, linked, scratch):
    project, recording = subject.project, subject.run(linked, subject.train).recording
    blocks, rng = recording.blocks, np.random.default_rng(1)
    cycles = recording.core_cycles + recording.code_stall_cycles
    hit = rng.choice(len(cycles), SAMPLES, p=cycles / cycles.sum())
    counts = Counter((blocks.start[hit] + 2 * rng.integers(0, blocks.size[hit] // 2)).tolist())
    path = scratch / "samples.csv"
    path.write_text("".join(f"{address:#x},{count}\n" for address, count in counts.items()))
    workload = WorkloadTable("board", profile=path, image=linked.elf.path)
    target = imports.Target(project.elf, project.image, project.machine)
    return imports.with_imports(None, [workload], target)[0]


def measure(built, scratch):
    subject = Subject(built, Chip(), scratch)
    project, rules = subject.project, subject.rules
    misses = [
        subject.score(link_best(project, subject.profile, replace(rules, algorithm="O1"))).misses
    ]
    linked = subject.baseline
    for _ in range(2):
        linked = link_best(project, sampled_profile(subject, linked, scratch), rules)
        misses.append(subject.score(linked).misses)
    return misses


def main():
    print("| Program | `O1`, exact | Samples of the plain build | Then of that image |")
    for name in sys.argv[1:] or PROGRAMS:
        built = build(PROGRAMS[name])
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(built.folder):
            exact, *sampled = measure(built, Path(scratch))
        ratios = " | ".join(f"{misses / exact:.2f}" for misses in sampled)
        print(f"| {name} | {exact:,} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
