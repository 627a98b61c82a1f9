"""The rehearsal helps only if it compiles the loops for the types that a link gives them."""

from pathlib import Path

import numba
from pipeline.programs import use_pipeline

from pgo_tool.layout.conflicts import anneal, reuse
from pgo_tool.layout.rehearsal import rehearse
from pgo_tool.layout.select import all_sizes
from pgo_tool.project.from_elf import read_program


def test_it_calls_the_largest_loops_as_a_link_does(firmware, monkeypatch):
    calls = set()

    def watch(module, name):
        loop = getattr(module, name)

        def watched(*arguments):
            calls.add((name, *map(numba.typeof, arguments)))
            return loop(*arguments)

        monkeypatch.setattr(module, name, watched)

    for module, name in ((anneal, "_visit"), (reuse, "_walk"), (all_sizes, "_improve")):
        watch(module, name)
    use_pipeline(firmware)
    firmware.link()
    of_link = calls.copy()
    calls.clear()
    folder = Path("fw.elf.pgo")
    program = read_program(Path("pgo.toml"), folder / "baseline.elf", (), folder / "baseline.map")

    rehearse(program.machine, program.image.veneers)

    assert len(calls) == 3
    assert of_link and of_link <= calls
