"""Sets the imported profiles that are held out against what training ran."""

from collections.abc import Iterator

import numpy as np

from pgo_tool.layout.heat import block_counts, unit_instructions
from pgo_tool.model import Flags, Image, Machine, Profile
from pgo_tool.model.notes import Note, ProfileUntrained
from pgo_tool.profile.imports import Target, with_imports
from pgo_tool.program.functions import by_function
from pgo_tool.project.program import Job, Program
from pgo_tool.timing.cycles import Timing


def held_out_notes(job: Job[Program]) -> Iterator[Note]:
    program = job.program
    if not (program.config.held_out_profiles and job.profile):
        return
    parts = by_function(program.image)
    is_untrained = unit_instructions(parts.image, parts.profile(job.profile)) == 0
    target = Target(program.elf, program.image, program.machine, program.objects)
    for table in program.config.held_out_profiles:
        profile, notes = with_imports(None, [table], target)
        assert profile
        yield from notes
        yield _untrained(
            table.name, parts.image, parts.profile(profile), program.machine, is_untrained
        )


def _untrained(
    name: str, image: Image, profile: Profile, machine: Machine, is_untrained: Flags
) -> ProfileUntrained:
    blocks, executed = profile.blocks, block_counts(profile) * profile.blocks.instructions
    starts = np.array([unit.address for unit in image.units])[profile.units] + blocks.start
    mean, own = Timing(machine).slowdowns(starts, blocks.size, executed)
    time = executed * mean
    spent, waiting = (
        np.bincount(profile.units, each, len(image.units)) * is_untrained / time.sum()
        for each in (time, time - time / own)
    )
    ranked = np.argsort(-spent, kind="stable")[: np.count_nonzero(spent)]
    names = [image.units[index].name for index in ranked]
    return ProfileUntrained(name, names, float(spent.sum()), float(waiting.sum()))
