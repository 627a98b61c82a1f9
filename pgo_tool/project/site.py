"""What a project keeps in a fast memory: its sections, and where its stack and heap can grow."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pgo_tool.elf.file import Elf, Section
from pgo_tool.model import Span
from pgo_tool.project.aliases import shifted
from pgo_tool.project.drift import Drift
from pgo_tool.project.kinds import overlap
from pgo_tool.toolchain.script import Script

ALIGNMENT = 8
PADDING = 64
"""Sections this close to each other count as neighbours."""
_CACHE_LINE = 32  # A buffer that is cleaned or invalidated must keep the neighbours in its lines.
_DATA = re.compile(r"\.?(?:datas?|relocate)", re.IGNORECASE)
_BSS = re.compile(r"\.?bss", re.IGNORECASE)


class DisplacedData(NamedTuple):
    """Data that moves up, to make room for code in the same memory."""

    section: str
    """The first output section of the script that moves. It may be empty."""
    align: int
    labels: frozenset[str] = frozenset()
    """The symbols that stand at its start."""
    alias: int = 0
    """How far above the code's addresses data sees the memory."""
    offset: int = 0
    """How far past a multiple of `align` it starts, before and after the move."""


class MovableData(NamedTuple):
    """The sections that would move up together."""

    displaced: DisplacedData
    span: Span
    symbols: frozenset[str]
    """The symbols of the script that would move with them."""
    stretched_heap: str | None
    """The section after them that the script stretches up to a fixed end."""


@dataclass(frozen=True)
class Site:
    """One fast memory as the baseline uses it. All addresses are those at which code would run."""

    name: str
    span: Span
    budget: int | None
    guard: int
    shifts: tuple[int, ...]
    """How far away each address of the memory is, starting with 0 for its own."""
    taken: tuple[Span, ...] = ()
    """What sections occupy, except for a stretched heap."""
    data: MovableData | None = None
    heap_area: Span | None = None
    """The free stretch after the data, which a heap would grow into."""
    stack_area: Span | None = None
    """The stretch from the initial stack pointer down to the next section."""
    ceilings: tuple[int, ...] = ()
    """The addresses that the data must stay below: the limits of the heap and the stack."""
    beyond_data: Span | None = None
    """If the memory is the upper part of the data's region: all from the data's end, as data sees
    it. The CCM of an STM32G4 can be such a part."""
    watched: Span | None = None
    """The part whose use the workloads have recorded. Code must stay inside it."""

    def own(self, address: int) -> int | None:
        """An address in the memory or at its very end, from whichever side it is seen."""
        views = (address - shift for shift in self.shifts)
        return next((view for view in views if self.span.start <= view <= self.span.end), None)

    def parts_of(self, span: Span) -> list[Span]:
        """What a span covers of the memory, through any of its addresses."""
        parts = (overlap(shifted(span, -shift), self.span) for shift in self.shifts)
        return [part for part in parts if part]

    def gap_around(self, address: int) -> Span:
        """From the end of the section below an address to the start of the one above."""
        return Span(
            max([self.span.start, *(s.end for s in self.taken if s.end <= address)]),
            min([self.span.end, *(s.start for s in self.taken if s.start >= address)]),
        )


def holds_data(section: Section) -> bool:
    return is_data_name(section.name) and section.allocated


def is_data_name(name: str) -> bool:
    return bool(_DATA.fullmatch(name) or _BSS.fullmatch(name))


def survey(site: Site, elf: Elf, stack: int | None, script: Script | None) -> Site:
    """Fills an empty site in from the baseline. `stack` is the initial stack pointer."""
    inside = sorted(
        (
            section._replace(address=part.start, size=part.size)
            for section in elf.sections
            if section.allocated
            for part in site.parts_of(section.span)
        ),
        key=lambda section: section.address,
    )
    top = None if stack is None else site.own(stack)
    top = None if top == site.span.start else top
    data = _movable_data(site, elf, inside, top, script)
    taken = [s.span for s in inside if not data or s.name != data.stretched_heap]
    taken += [
        part for s in elf.loaded if s.load != s.address for part in site.parts_of(s.load_span)
    ]
    site = replace(site, taken=tuple(taken), data=data)
    if data:
        end = max([data.span.end, *(s.span.end for s in inside if holds_data(s))])
        limits = [s.span.end for s in inside if s.name == data.stretched_heap]
        site = replace(site, heap_area=Span(end, site.gap_around(end).end), ceilings=tuple(limits))
    if top is not None:
        reserve = min([top, *(span.start for span in taken if span.holds(top - 1))])
        site = replace(site, stack_area=Span(site.gap_around(reserve).start, top))
    return site


def with_surroundings(site: Site, elf: Elf, stack: int | None, regions: Iterable[Span]) -> Site:
    """Lets a heap and a stack from elsewhere in one of the data's `regions` reach the site."""
    for region in regions:
        for part in site.parts_of(region):
            seen = next(s for shift in site.shifts if overlap(s := shifted(part, shift), region))
            ends = [s.span.end for s in elf.sections if holds_data(s) and region.holds(s.address)]
            if site.data is None and ends and max(ends) <= seen.start:
                site = replace(site, heap_area=part, beyond_data=Span(max(ends), region.end))
            is_above = stack is not None and seen.end < stack <= region.end
            if is_above and site.stack_area is None and not any(end > seen.end for end in ends):
                site = replace(site, stack_area=Span(site.gap_around(part.end).start, part.end))
    return site


def _movable_data(
    site: Site, elf: Elf, inside: Sequence[Section], top: int | None, script: Script | None
) -> MovableData | None:
    """None unless the memory has .data or .bss, or other variables below the stack."""
    variables = [s for s in inside if holds_data(s) or (s.writable and not s.executable)]
    below_stack = [s for s in variables if top is not None and s.span.end < top]
    candidates = variables if any(map(holds_data, variables)) else below_stack
    if not candidates:
        return None
    first = min(candidates, key=lambda s: (not _DATA.fullmatch(s.name), not holds_data(s)))
    name, start = first.name, first.address
    shift = next(s.address for s in elf.sections if s.name == name and s.allocated) - start
    if script:
        name, address = _first_to_move(script, elf, name, start + shift)
        start = address - shift
    labels = frozenset(s.name for s in elf.symbols if s.value == start + shift)
    drift = Drift(script, name, labels) if script else None

    end, align, heap = start, _CACHE_LINE, None
    following = [section for section in inside if section.address >= start]
    for index, section in enumerate(following):
        is_next = section.address - end <= max(section.align, PADDING)
        if not (drift.starts.get(section.name, is_next) if drift else is_next):
            break
        stays_at_end = drift is not None and drift.ends.get(section.name) == 0
        if "heap" in section.name.lower() and not section.loaded:
            rest = (s.span for s in following[index:])
            if stays_at_end or _fills(rest, section.address, (site.span.end,)):
                heap = section.name
                break
        end, align = max(end, section.span.end), max(align, section.align)
    moving = frozenset(name for name, slope in drift.symbols.items() if slope) if drift else labels
    displaced = DisplacedData(name, align, labels, shift, (start + shift) % align)
    return MovableData(displaced, Span(start, end), moving, heap)


def _fills(spans: Iterable[Span], start: int, ends: Collection[int]) -> bool:
    """Whether the spans follow one another from `start` to one of the `ends`."""
    for span in spans:
        if span.start - start > PADDING:
            break
        start = span.end
    return any(0 <= end - start < ALIGNMENT for end in ends)


def _first_to_move(script: Script, elf: Elf, name: str, address: int) -> tuple[str, int]:
    """The earliest section that holds the start of the data, and its address.

    Start-up takes that start from a symbol. The script may set it in an empty section before
    .data, or in one that start-up copies together with .data.
    """
    first = next((section for section in script.sections if section.name == name), None)
    data = elf.section(name)
    if first is None or data is None:
        return name, address
    set_here = [*first.preamble, *first.assignments]
    has_label = any(elf.addresses.get(label.name) == address for label in set_here)
    for earlier in reversed(script.sections[: script.sections.index(first)]):
        if first.address or any(label.name == "." for label in first.preamble if has_label):
            break
        if earlier.region != first.region:
            continue
        linked = elf.section(earlier.name)
        values = {elf.addresses.get(a.name) for a in (*earlier.preamble, *earlier.assignments)}
        if linked is None:
            if address in values:
                first, has_label = earlier, True
        elif not has_label and linked.loaded and _is_copied_with(linked, data):
            first, address, has_label = earlier, linked.address, linked.address in values
        else:
            break
    return first.name, address


def _is_copied_with(section: Section, data: Section) -> bool:
    return section.load - section.address == data.load - data.address != 0
