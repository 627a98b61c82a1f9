"""Splits every benchmark program at random, and holds the result against the plain build.

Each image goes through the static check, and then runs the program's scoring input. The choice
of blocks owes nothing to a profile. At the end comes the share of the executed instructions
that could not have been copied, by reason.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

from bench import Chip, Subject
from programs import PROGRAMS, build

from pgo_tool.pipeline.plans.splitting import read_source
from pgo_tool.relink.link import LinkFailed
from pgo_tool.report.sentences import clause
from pgo_tool.support.errors import FirmwareError
from pgo_tool.verify.copies import check_copies
from pgo_tool.verify.readback import read_back

sys.path.append(str(Path(__file__).resolve().parents[1]))
from split.shuffle import link_at_random

LEVELS = ("O0", "Os", "O2", "O3")
MOST_BYTES = 150_000  # Of originals, so that a conditional branch reaches them from any copy.


def not_copyable(subject, source):
    """The shares of the executed instructions."""
    profile, reasons = subject.profile, Counter()
    executed = profile.workloads[0].counts * profile.blocks.instructions
    for unit, start, count in zip(profile.units, profile.blocks.start, executed, strict=True):
        flow = source.flow(int(unit))
        block = flow and flow.block_at(start)
        reason = block.stays if block else (why := source.refused.get(unit)) and clause(why)
        if reason:
            reasons[reason] += count / executed.sum()
    return reasons


def some_units(subject, seed):
    """Those that run come first, since only they can show a difference."""
    rng, units = random.Random(seed), subject.project.image.units
    ran = set(subject.profile.units.tolist())
    room = MOST_BYTES
    for index in sorted(range(len(units)), key=lambda i: rng.random() - 0.9 * (i in ran)):
        if units[index].size <= room:
            room -= units[index].size
            yield index


def compare(subject, source, seed, totals):
    project = subject.project
    linked = link_at_random(project, subject.rules, source, some_units(subject, seed), seed)
    read_back(project, linked)
    check_copies(project, linked)
    plain, split = (subject.run(image, subject.scoring) for image in (subject.baseline, linked))
    if (plain.output, plain.files_written) != (split.output, split.files_written):
        raise FirmwareError("the output differs")
    totals["instructions"] += split.cost.instructions
    totals["copies"] += len(linked.plan.chains)
    totals["blocks"] += sum(len(chain.blocks) for chain in linked.plan.chains)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--compilers", nargs="+", default=["gcc", "clang"])
    parser.add_argument("--levels", nargs="+", default=LEVELS, choices=LEVELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    options = parser.parse_args()
    builds = [
        (PROGRAMS[name], compiler, level)
        for name in options.programs
        for compiler in options.compilers
        for level in options.levels
        if not (PROGRAMS[name].cxx and compiler == "clang")
    ]
    totals, reasons = Counter(failures=0), Counter()
    for program, compiler, level in builds:
        built, started = build(program, compiler, (f"-{level}",)), time.process_time()
        with tempfile.TemporaryDirectory() as scratch, chdir(built.folder):
            subject = Subject(built, Chip(itcm="256K"), Path(scratch))
            source = read_source(subject.project, subject.rules)
            shares = not_copyable(subject, source)
            reasons.update(shares)
            for seed in options.seeds:
                totals["images"] += 1
                try:
                    compare(subject, source, seed, totals)
                except (FirmwareError, LinkFailed) as failure:
                    totals["failures"] += 1
                    print(f"FAILED with seed {seed}: {failure}")
        worst = "".join(f", most as {why}" for why, share in shares.most_common(1) if share > 0.01)
        print(
            f"{program.name:9}{compiler:6}-{level}{time.process_time() - started:5.0f} s"
            f"{shares.total():8.2%} not copyable{worst}",
            flush=True,
        )
    print(", ".join(f"{count:,} {name}" for name, count in totals.items()))
    print("Not copyable, as a mean over the builds:")
    for reason, share in reasons.most_common():
        print(f"{share / len(builds):9.3%}  {reason}")
    return bool(totals["failures"])


if __name__ == "__main__":
    sys.exit(main())
