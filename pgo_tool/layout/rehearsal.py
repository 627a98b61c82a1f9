"""Searches a made-up program, so that Numba compiles the search's loops ahead of their use.

Numba compiles on one core for each process, and keeps its code on disk. So the first link after an
installation starts this in a second process, while it compiles the audit and the simulator itself.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pgo_tool.layout.search import plan_without_link
from pgo_tool.layout.select.sweep import Sweep
from pgo_tool.model import (
    Blocks,
    Image,
    Machine,
    Profile,
    Rules,
    Unit,
    UnitKey,
    Veneers,
    WorkloadProfile,
)

_UNITS, _STEPS = 32, 500


@contextmanager
def rehearsed(machine: Machine, veneers: Veneers) -> Iterator[None]:
    """Nothing waits for that process. What it has not compiled in time is compiled as usual."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, pickle.dumps((machine, veneers)).hex()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield
        finally:
            process.kill()


def rehearse(machine: Machine, veneers: Veneers) -> None:
    """The program is twice as large as the cache, and runs its functions at random."""
    shape, (memory, *_) = machine.caches[0]
    size, numbers = 2 * shape.size // _UNITS, np.arange(_UNITS)
    units = (
        Unit(UnitKey(f".text.{number}"), memory.span.start + number * size, size, 4, ".text")
        for number in range(_UNITS)
    )
    image = Image(tuple(units), veneers, _UNITS * size)
    trace = np.random.default_rng(0).integers(0, _UNITS, _STEPS, np.int32)
    workload = WorkloadProfile("", 1.0, np.bincount(trace, minlength=_UNITS), trace)
    profile = Profile(numbers, Blocks(0 * numbers, *np.full((2, _UNITS), size)), (workload,))
    rules = Rules(effort=1)
    plan_without_link(image, profile, machine, rules, with_offsets=True)
    Sweep(image, profile, machine, rules, [2 * size])


if __name__ == "__main__":
    rehearse(*pickle.loads(bytes.fromhex(sys.argv[1])))
