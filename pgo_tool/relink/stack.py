"""Points start-up at the moved stack.

The script's symbols keep their values, since a heap that ends below the old stack goes by them.
"""

from pgo_tool.elf.file import Elf
from pgo_tool.isa.base import Boot
from pgo_tool.isa.riscv import stack_pointer
from pgo_tool.isa.thumb.vector_table import vector_patches
from pgo_tool.model import Image
from pgo_tool.project.movable_stack import setters_of_top, words_to_top
from pgo_tool.project.program import Project


def with_moved_stack(
    project: Project, elf: Elf, image: Image, boot: Boot
) -> tuple[Elf, Boot, dict[int, int]]:
    """The changed file, its start, and what the linker had put in each word that gives the top."""
    assert project.data.stack
    top = project.data.stack.span.end
    if boot.vectors is None:
        top -= top % stack_pointer.ALIGNMENT
        sites = setters_of_top(project, elf, image, boot)
        words = dict(zip(sites, stack_pointer.setter(top) * (len(sites) // 2), strict=True))
    else:
        vector, *literals = words_to_top(project)
        words, sites = vector_patches(elf, vector, 0, top), [vector]
        for site in literals:
            old = project.image.units[project.image.unit_at(site) or 0]
            sites.append(image.units[image.index[old.key]].address + site - old.address)
            words[sites[-1]] = top
    patches = {site: word.to_bytes(4, "little") for site, word in words.items()}
    linked = {site: elf.word(site) for site in sites}
    return elf.with_bytes(patches), boot._replace(stack=top), linked
