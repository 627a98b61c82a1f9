"""Lays the large programs out in every way, and counts misses on input that they have not seen.

python tests/benchmarks/layouts.py [--chip CHIP] [--seeds N] [--swap] [PROGRAM...]
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
from bench import CHIPS
from programs import LARGE, PROGRAMS, build
from trial import Trial, expect, header, mean, row, verdict

INPUTS = "near", "job 1", "job 2"


def swapped(program):
    """Trains on job 2, which is narrower. Its near input is then the training input itself."""
    job = program.second_job
    return replace(program, train=job, near=job, second_job=program.train)


def measure(name, chip, seeds, swap):
    """Prints a row for each input. Gives how many times fewer misses O1, O2 and `split` have."""
    program = swapped(PROGRAMS[name]) if swap else PROGRAMS[name]
    t = Trial(replace(build(PROGRAMS[name]), train=program.train), program, chip)
    peer, default = t.best_peer("misses"), t.peer("misses", "default")
    whole = np.array([[(c.misses, c.cycles) for c in t.costs(seed=seed)] for seed in range(seeds)])
    misses, cycles = whole.mean(axis=0).T
    spread = whole[:, :, 0].std(axis=0, ddof=min(seeds - 1, 1)) / misses
    split = np.mean([t.ours("misses", split=True, seed=seed) for seed in range(seeds)], axis=0)
    by_instructions = t.peer("misses", "O1") if chip.itcm else default
    ratios = peer / np.array([by_instructions, misses, split])
    against = [cycles / t.peer("cycles", "default") - 1, cycles / t.best_peer("cycles") - 1]
    for n, title in enumerate(INPUTS):
        row(
            name + " (held out)" * PROGRAMS[name].held_out,
            title,
            *(f"{count[n]:,}" for count in (default, peer)),
            *(f"{ratio:.2f}" for ratio in ratios[:, n]),
            f"{spread[n]:.1%}",
            *(f"{change[n]:+.1%}" for change in against),
        )
        expect(ratios[1, n] >= 1.1, f"{name}, {title}: 1.1 times fewer misses")
        expect(spread[n] < 0.05, f"{name}, {title}: a spread under 5%")
        expect(against[1][n] <= 0.002, f"{name}, {title}: cycles within 0.2% of each peer's")
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=LARGE)
    parser.add_argument("--chip", choices=CHIPS, default="main")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--swap", action="store_true", help=swapped.__doc__)
    arguments = parser.parse_args()
    ours = "`O1`", "`O2`", "`split`", "Spread", "Cycles: default", "Cycles: peer"
    header("Program", "Input", "Default", "Best peer", *ours)
    options = CHIPS[arguments.chip], arguments.seeds, arguments.swap
    ratios = np.array([measure(name, *options) for name in arguments.programs])
    for title, inputs in ("near", slice(1)), ("both jobs", slice(1, None)):
        means = [mean(ratios[:, way, inputs].ravel()) for way in range(3)]
        row("Geometric mean", title, "", "", *(f"{ratio:.2f}" for ratio in means), "", "", "")
        expect(means[1] >= 1.3, f"{title}: 1.3 times fewer misses")
        expect(means[2] >= 2.5, f"{title}: split has 2.5 times fewer misses")
    return verdict()


if __name__ == "__main__":
    sys.exit(main())
