"""Says which functions can have a twin in flash: a second copy of their bytes, for early code."""

from functools import cache, cached_property

import numpy as np

from pgo_tool.elf.unwind import CANNOT_UNWIND, unwound_functions
from pgo_tool.isa.relocations import Form
from pgo_tool.project.program import Project


class Twinning:
    """Remembers what does not depend on the moment of the boot copy, since many are tried."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._code = project.elf.section(project.code_section.output.name)
        self._can_redirect = cache(self._call_can_go_anywhere)

    def among(self, units: set[int], calls: frozenset[tuple[int, int]]) -> frozenset[int]:
        """Those of the early units whose early `calls`, in and out, can all go to twins."""
        isa, image = self._project.isa, self._project.image
        if not units or self._code is None or isa.is_loaded_in_place:
            return frozenset()
        stuck = {image.units[i].calls[n].callee for i, n in calls if not self._can_redirect(i, n)}
        return frozenset(
            index
            for index in units - stuck - self._bound_to_their_place
            if image.units[index].functions
            and not (isa.calls_change_size and image.units[index].calls)
            and all(
                (index, number) in calls and self._can_redirect(index, number)
                for number in range(len(image.units[index].calls))
            )
        )

    def _call_can_go_anywhere(self, index: int, number: int) -> bool:
        project, image = self._project, self._project.image
        assert self._code
        unit, call = image.units[index], image.units[index].calls[number]
        ends = unit.address, image.units[call.callee].address
        if any(abs(address - self._code.address) >= image.veneers.reach for address in ends):
            return False
        return project.isa.calls_change_size or bool(
            project.isa.redirected_call(project.elf, unit.address + call.site, 0, unit.address)
        )

    @cached_property
    def _bound_to_their_place(self) -> set[int]:
        """The units whose bytes would not work at a second address."""
        project, image = self._project, self._project.image
        found = {index for index, unit in enumerate(image.units) if unit.tied or unit.fixed}
        found.update(other for unit in image.units for other in unit.tied)
        if project.pointers.unwind_index_is_read:  # A twin has no entry there.
            entries = unwound_functions(project.elf).items()
            starts = [start for start, word in entries if word != CANNOT_UNWIND]
            found.update(image.units_at(np.array(starts, np.int64)).tolist())
        return found | self._with_foreign_addresses()

    def _with_foreign_addresses(self) -> set[int]:
        """The units that others point into, or that have a relative address other than a call's."""
        isa, image = self._project.isa, self._project.image
        table = self._project.pointers.relocations
        is_address = ~np.isin(table.form, (Form.JUMP, Form.MARKER))
        form, target = table.form[is_address], table.target[is_address]
        holder, pointed_into = image.units_at(table.site[is_address]), image.units_at(target)
        starts = [unit.address for unit in image.units]
        starts += [isa.code_pointer(u.address + f.offset) for u in image.units for f in u.functions]
        to_label = (pointed_into >= 0) & ~np.isin(target, starts)
        is_own_label = to_label & (holder == pointed_into)
        can_be_copied = (form == Form.WORD) | (form == Form.PART) & ~is_own_label
        can_be_copied &= not isa.calls_change_size
        return {*holder[~can_be_copied].tolist(), *pointed_into[to_label & ~is_own_label].tolist()}
