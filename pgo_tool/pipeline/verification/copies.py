"""Checks a split image against the same link without its copies, along every path."""

from functools import cache

from pgo_tool.binary.calls import veneer_targets
from pgo_tool.binary.equivalence.proof import check_equivalence
from pgo_tool.model import Unit
from pgo_tool.pipeline.placing.relink import Linked
from pgo_tool.pipeline.project.read import Project, read_pointers


def check_copies(project: Project, linked: Linked) -> None:
    pointers = cache(lambda: project.pointers or read_pointers(project))

    def is_pointed_at(unit: Unit, offset: int) -> bool:
        original = project.image.units[project.image.index[unit.key]]
        return bool(pointers().holders(original.address + offset + 1))

    assert linked.unsplit
    veneers = veneer_targets(linked.unsplit, project.isa)
    check_equivalence(linked.unsplit, linked.elf, linked.image, veneers, is_pointed_at)
