"""Finds the numbers that equal an address, and that the linker will not keep up to date."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from pgo_tool.isa.effects import PC, PC_WORD, Op
from pgo_tool.isa.operands import Use
from pgo_tool.isa.relocations import Form
from pgo_tool.model import Flags, Ints
from pgo_tool.model.audit import NumericAddress
from pgo_tool.program.code_map import CodeMap
from pgo_tool.program.dataflow_values import (
    LEAST_ADDRESS,
    MAYBE,
    VARIES,
    Kind,
    kind_of,
    number_of,
    origin_of,
)
from pgo_tool.program.flow import positions
from pgo_tool.program.relocations import SymbolKind
from pgo_tool.project.audit.evidence import Evidence
from pgo_tool.toolchain.linkmap import InputSection

_NO_ADDRESSES = re.compile(r"\.ARM\.ex|\.eh_frame|\.gcc_except_table|\.note|.*\.str\d")
"""Unwind tables and strings."""
_PAGE, _TINY, _SMALL = 4096, 256, 1 << 16


def numeric_addresses(evidence: Evidence) -> Iterator[NumericAddress]:
    """Those of functions, and then those of data objects."""
    project, isa = evidence.project, evidence.project.isa
    functions = {
        isa.code_pointer(unit.address + function.offset): (function.name, index)
        for index, unit in enumerate(evidence.image.units)
        for function in reversed(unit.functions)
    }
    if (reset := evidence.image.unit_at(isa.code_address(project.boot.reset))) is not None:
        functions.setdefault(project.boot.reset, (evidence.image.units[reset].name, reset))
    code_start = evidence.movable.start
    objects = {
        symbol.value: symbol.name
        for symbol in evidence.objects
        if not evidence.code_memory.start <= symbol.value <= code_start
        or evidence.elf.file_offset(symbol.value) is None
    }
    pointers = np.array(sorted(functions.keys() - {0}), np.int64)
    words = list(_plain_words(evidence, np.union1d(pointers, np.array([*objects], np.int64))))
    tables = set()
    for site, value in sorted([*words, *_built(evidence, pointers)]):
        if value in functions and not _is_small_number(evidence, site, value, pointers):
            yield NumericAddress(site, evidence.holder_name(site), value, *functions[value])
            tables.add(project.pointers.holder_at(site))

    memories = (*(m.span for m in project.machine.memories), *(project.regions or {}).values())
    origins = {span.start for span in memories}
    for site, value in words:
        if value not in functions and site % 4 == 0:
            holder = project.pointers.holder_at(site)
            is_beside_code = isinstance(holder, InputSection) and holder in tables
            is_unusual = value >= LEAST_ADDRESS and value not in origins
            is_unusual &= holder is not None  # The script itself works the others out.
            if is_beside_code or (is_unusual and not _is_table_of_numbers(evidence, site)):
                yield NumericAddress(site, evidence.holder_name(site), value, objects[value], None)
    for site, value in _dereferenced(evidence, objects):
        yield NumericAddress(site, evidence.holder_name(site), value, objects[value], None)


def _is_small_number(evidence: Evidence, site: int, value: int, pointers: Ints) -> bool:
    """Whether a match with code that the project has put in ITCM is chance. Every small odd number
    is near such an address, so it takes a table of them to tell."""
    if value >= _SMALL or evidence.code_memory.holds(value):
        return False
    table = evidence.table_at(site)
    words = np.frombuffer(evidence.elf.read(table.start + -table.start % 4, table.size & ~3), "<u4")
    matches = np.isin(words, pointers[pointers >= _TINY])
    return value < _TINY or bool(matches.sum() * 8 < np.count_nonzero(words))


def _dereferenced(evidence: Evidence, objects: Collection[int]) -> Iterator[tuple[int, int]]:
    """The source and the value of each plain number through which an object in flash is read."""
    flow, data = evidence.flow, evidence.data
    is_load = (data.use == Use.LOAD) & (flow["left"][data.index] != PC_WORD)
    values = np.unique(data.result[is_load])
    is_plain = (kind_of(values) >= Kind.SMALL) & (data.relocation_of(values) < 0)
    is_plain &= (values & MAYBE == 0) & (origin_of(values) >= flow.count)  # It is from a word.
    for value in values[is_plain & evidence.code_memory.holds_each(number_of(values))].tolist():
        if number_of(value) in objects:
            yield int(data.sites[origin_of(value)]), number_of(value)


def _is_table_of_numbers(evidence: Evidence, site: int) -> bool:
    """Whether a word is in a table in which hardly any word could be an address, and which is
    large, or is indexed as a font is."""
    table, elf = evidence.table_at(site), evidence.elf
    words = np.frombuffer(
        elf.read(table.start + (site - table.start) % 4, table.size - 4 & ~3), "<u4"
    )
    inside = sum(
        s.span.holds_each(words.astype(np.int64)).sum() for s in elf.sections if s.allocated
    )
    is_sparse = bool(inside * 16 < np.count_nonzero(words))
    return is_sparse and (table.size > _PAGE // 4 or evidence.indexed_bytes(table) > 0)


def _plain_words(evidence: Evidence, wanted: Ints) -> Iterator[tuple[int, int]]:
    """The site and the value of each word of data that is wanted and has no relocation."""
    elf, isa, table = evidence.elf, evidence.project.isa, evidence.relocations
    code_map = CodeMap(elf, isa)
    is_kept = (table.form != Form.MARKER) & (table.symbol_kind != SymbolKind.ABSOLUTE)
    starts = np.sort(table.site[is_kept])
    ends = np.sort((table.site + table.width)[is_kept])
    is_high_half = np.zeros(1 << 16, np.bool_)
    is_high_half[wanted >> 16] = True
    for section in elf.loaded:
        words = np.ndarray(max(section.size - 3, 0), "<u4", elf.data, section.offset, (1,))
        offsets = np.flatnonzero(is_high_half[words >> 16] & (words != 0))
        offsets = offsets[positions(wanted, words[offsets].astype(np.int64)) >= 0]
        is_code: Flags = np.r_[code_map.of_section(section), False]
        is_data = ~is_code[offsets // isa.alignment] & ~is_code[(offsets + 3) // isa.alignment]
        offsets = offsets[is_data | (evidence.flow.image.units_at(section.address + offsets) < 0)]
        sites = section.address + offsets
        is_plain = np.searchsorted(starts, sites + 4) == np.searchsorted(ends, sites, side="right")
        for site, value in np.c_[sites, words[offsets]][is_plain].tolist():
            # Read askew, any byte among zeros looks like a round or a tiny address.
            if (site % 4 == 0 or (value & 0xFFFE and value > 255)) and _may_be_an_address(
                evidence, site
            ):
                yield site, value


def _may_be_an_address(evidence: Evidence, site: int) -> bool:
    holder = evidence.project.pointers.holder_at(site)
    if isinstance(holder, int):  # Literals are aligned, but a table in assembly need not be.
        is_object = evidence.object_at(site) is not None
        return (site % 4 == 0 or is_object) and not evidence.image.units[holder].is_veneer
    if holder and _NO_ADDRESSES.match(holder.name):
        return False
    return site % 4 == 0 or site + 4 <= evidence.table_at(site).end


def _built(evidence: Evidence, pointers: Ints) -> Iterator[tuple[int, int]]:
    """The site and the value of each of the pointers that instructions put together."""
    flow, data = evidence.flow, evidence.data
    values, op = data.result[: flow.count], flow["op"]
    rows = np.flatnonzero((kind_of(values) >= Kind.SMALL) & (values & (VARIES | MAYBE) == 0))
    rows = rows[positions(pointers, number_of(values[rows])) >= 0]
    low_halves = data.left[: flow.count][op == Op.MERGE]
    for row in rows.tolist():
        value, relocation = int(values[row]), data.relocation_of(values[row : row + 1])[0]
        is_fixed = (
            relocation < 0 or evidence.relocations.symbol_kind[relocation] == SymbolKind.ABSOLUTE
        )
        if not is_fixed or origin_of(value) >= flow.count or flow.target[row] >= 0:
            continue
        # A round or a tiny number is far more likely a count, or the first half of a constant.
        is_odd_enough = number_of(value) % _PAGE and number_of(value) > 255
        is_made_here = flow.writes[row] and not flow["size"][row] and value not in low_halves
        is_own = (
            flow["base"][origin_of(value)] in (PC, PC_WORD)
            or evidence.image.units[flow.unit[row]].is_veneer
        )
        if not is_own and (op[row] in (Op.CALL, Op.JUMP) or (is_odd_enough and is_made_here)):
            yield int(flow.address[row]), number_of(value)
