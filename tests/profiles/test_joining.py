"""A profile does not depend on where the simulator's pages cut the code."""

from pathlib import Path

from profiles.programs import Bench, many_functions

from pgo_tool.pipeline.measure.profiling import training_profile
from pgo_tool.project.from_elf import read_program


def test_code_at_other_addresses_gives_the_same_blocks_counts_and_trace(firmware):
    bench, recorded, profiles = Bench(firmware), set(), []
    for padding in (4, 104, 500):
        skipped = f'__asm__(".pushsection .text.f0, \\"ax\\"; .space {padding}; .popsection");\n'
        firmware.source("main.c", skipped + many_functions())
        bench.build()
        (run,), profile, _ = training_profile(read_program(Path("pgo.toml"), Path("plain.elf")))
        (workload,) = profile.workloads
        assert workload.counts @ profile.blocks.instructions == run.cost.instructions
        recorded.add(len(run.recording.trace))
        columns = profile.blocks.size, workload.counts, workload.trace
        profiles.append([column.tolist() for column in columns])

    assert len(recorded) > 1
    assert profiles[0] == profiles[1] == profiles[2]
