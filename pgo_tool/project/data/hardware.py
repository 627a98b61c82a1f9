"""Finds the data that depends on what its memory is, or that a plain number leads to."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pgo_tool.model import Run, Span
from pgo_tool.model.audit import Audit
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.program.dataflow_values import LEAST_ADDRESS
from pgo_tool.program.points_to import MIXED, UNKNOWN, VARYING, Value
from pgo_tool.project.data.addresses import Followed
from pgo_tool.simulate.cpus.cortex_m import mpu

_MAINTENANCE_BY_ADDRESS = (0xE000EF58, 0xE000EF5C, 0xE000EF64, 0xE000EF68, 0xE000EF70)
"""ICIMVAU, DCIMVAC, DCCMVAU, DCCMVAC and DCCIMVAC, from CMSIS's core_cm7.h."""
_VTOR = 0xE000ED08
_FEW = 4
_PAGE = 256
"""A constant that is aligned thus may be a page of flash that the firmware erases."""
_LINE = 32
"""The size of a cache line, and of the smallest region."""


def told_to_hardware(followed: Followed, facts: Audit) -> Iterator[tuple[int, Reason]]:
    """Where such a register gets an unknown address, it is of an object that is aligned for it."""
    unknown = [Reason(Cause.IN_MPU_REGION, each.user) for each in facts.restrictions]
    unknown *= followed.project.isa.protects_by_instruction
    for site, register, value in _stores_to_registers(followed):
        is_region = mpu.REGISTERS.holds(register) and register >= mpu.BASE
        if is_region or register in _MAINTENANCE_BY_ADDRESS:
            cause = Cause.IN_MPU_REGION if is_region else Cause.CACHE_MAINTAINED
            reason, regions = (
                Reason(cause, followed.flow.name(site)),
                followed.sets.regions_of(value),
            )
            # A long list comes of values that were merged, and a small object is there by chance.
            is_sure = len(regions) <= _FEW
            small = (
                r for r in filter(followed.is_data, regions) if followed.section(r).size < _LINE
            )
            yield from ((r, reason) for r in sorted(regions - set(() if is_sure else small)))
            unknown += [reason] * (UNKNOWN in regions)
    for region in filter(followed.is_data, followed.sets.escaped) if unknown else ():
        if followed.referents.alignment(followed.section(region)) >= _LINE:
            yield region, unknown[0]


def sharing_cleaned_lines(followed: Followed) -> Iterator[int]:
    """The variables that the firmware may clean or invalidate, along with their neighbours."""
    regions = set[int]()
    for _, register, value in _stores_to_registers(followed):
        if register in _MAINTENANCE_BY_ADDRESS:
            regions |= followed.sets.regions_of(value)
    if UNKNOWN in regions:
        regions |= followed.sets.escaped.keys()
    for region in filter(followed.is_data, sorted(regions)):
        section = followed.section(region)
        is_alone = section.size % _LINE == 0 and followed.referents.alignment(section) >= _LINE
        if followed.sets.regions[region].is_writable and not is_alone:
            yield region


def _stores_to_registers(followed: Followed) -> list[tuple[int, int, Value]]:
    """The instruction, the register and the value of each store of what may be an address."""
    return sorted(
        (site, register, value)
        for site, address, value in followed.seen.stores
        if (register := _plain_number(address)) is not None
    )


def _plain_number(value: Value) -> int | None:
    node, number = value
    return number & 0xFFFFFFFF if node == UNKNOWN and number < VARYING else None


def bound_to_memory(followed: Followed) -> Iterator[tuple[int, Reason]]:
    """What is reached at an address that is computed from its own, and constants that change."""
    sets = followed.sets
    for site, (node, offset), _, is_store in sorted(followed.seen.accesses):
        regions = sets.regions_of((node, 0))
        if (offset == MIXED or is_store) and UNKNOWN not in regions:
            for region in filter(followed.is_data, regions):
                if offset == MIXED or not sets.regions[region].is_writable:
                    cause = Cause.REACHED_AT_ALIAS if offset == MIXED else Cause.WRITTEN_IN_FLASH
                    yield region, Reason(cause, followed.flow.name(site))
    for region in filter(followed.is_data, followed.region_of.values()):
        section, is_constant = followed.section(region), not sets.regions[region].is_writable
        is_page = is_constant and not (section.address % _PAGE or section.size % _PAGE)
        if is_page and followed.referents.alignment(section) >= _PAGE:
            yield region, Reason(Cause.WRITTEN_IN_FLASH, "the firmware")


def fetched_as_code(followed: Followed) -> Iterator[tuple[int, Reason]]:
    """Data that is called, or that becomes the vector table. A CCM serves neither."""
    tables = ((site, value) for site, to, value in _stores_to_registers(followed) if to == _VTOR)
    for site, (node, _) in sorted({*followed.call_targets, *tables}):
        regions = followed.sets.regions_of((node, 0))
        if all(map(followed.is_data, regions)):
            reason = Reason(Cause.FETCHED_AS_CODE, followed.flow.name(site))
            yield from ((region, reason) for region in sorted(regions))


def tested_for_memory(followed: Followed) -> Iterator[tuple[int, Reason]]:
    """The objects whose addresses are held against a memory's, as by an `is_in_flash`."""
    project, sets = followed.project, followed.sets
    memories = [*(project.regions or {}).values(), *(m.span for m in project.machine.memories)]
    for site, left, right, is_ordered in sorted(followed.seen.comparisons):
        for (node, offset), other in (left, right), (right, left):
            own = sets.regions_of((node, 0))
            number = _plain_number(other) or 0
            is_place = number >= LEAST_ADDRESS and any(a <= number <= b for a, b in memories)
            is_place |= other[0] in followed.bounds and other[0] not in own
            is_masked = offset == MIXED and number and UNKNOWN not in own
            if is_masked or (is_ordered and is_place):
                reason = Reason(Cause.ADDRESS_TESTED, followed.flow.name(site))
                if not project.releases(reason.subject):
                    yield from ((r, reason) for r in sorted(filter(followed.is_data, own)))


def sets_cache_policy(followed: Followed, facts: Audit, runs: Sequence[Run]) -> bool:
    """Whether the firmware may keep some RAM out of the data cache."""
    has_regions = any(run.memory_use.regions for run in runs) or any(
        access.is_store and mpu.BASE <= access.start < mpu.REGISTERS.end
        for access in facts.accesses
    )
    return has_regions and followed.project.machine.data_cache is not None


def fixed_addresses(
    followed: Followed, facts: Audit, runs: Sequence[Run], ordinary: Sequence[int]
) -> Iterator[tuple[Span, Reason]]:
    """The addresses at which something expects what the plain link has there."""
    project = followed.project
    for number in project.numeric_addresses:
        if number.unit is None:
            yield Span(number.value, number.value + 1), Reason(Cause.NUMERIC_ADDRESS, number.holder)
    yield from _at_origins(followed, ordinary)
    plain = (each for each in followed.seen.accesses if each[1][0] == UNKNOWN)
    for site, (_, address), size, _ in sorted(plain):
        start = address & 0xFFFFFFFF
        if start >= LEAST_ADDRESS and any(
            r in ordinary for r in followed.between(start, start + 1)
        ):
            user = followed.flow.name(site)
            # A wipe starts at a memory's origin.
            if start != followed.memory_around(start).start and not project.releases(user):
                yield Span(start, start + size), Reason(Cause.NUMERIC_ADDRESS, user)
    addresses = [followed.section(region).address for region in ordinary]
    for region, user in dict(_regions(followed, facts, runs)).items():
        beside = list(filter(followed.memory_around(region.start).holds, addresses))
        if not all(map(region.holds, beside)) and not project.releases(user):
            yield region, Reason(Cause.IN_MPU_REGION, user)


def _at_origins(followed: Followed, ordinary: Sequence[int]) -> Iterator[tuple[Span, Reason]]:
    """The audit takes a number for a memory's origin, though it may mean the first object there."""
    project = followed.project
    for origin in sorted({span.start for span in (project.regions or {}).values()} - {0}):
        if any(region in ordinary for region in followed.between(origin, origin + 1)):
            for holder in followed.region_of.values():
                if origin.to_bytes(4, "little") in followed.sets.regions[holder].numbers:
                    name = followed.name(holder)
                    if not project.releases(name):
                        yield Span(origin, origin + 1), Reason(Cause.NUMERIC_ADDRESS, name)
                        break


def _regions(followed: Followed, facts: Audit, runs: Sequence[Run]) -> Iterator[tuple[Span, str]]:
    """The regions that a run has set, and those that code sets from constants."""
    project = followed.project
    for run in runs:
        yield from ((span, project.name_at(pc)) for span, pc in run.memory_use.regions)
    stores = [a for a in facts.accesses if a.is_store and mpu.REGISTERS.holds(a.start)]
    stores = sorted((s for s in stores if s.start >= mpu.BASE), key=lambda store: store.site)
    for base, second in pairwise(stores):
        is_pair = base.start % 8 == mpu.BASE % 8 and second.start == base.start + 4
        if is_pair and base.value is not None and second.value is not None:
            span = mpu.extent(mpu.is_v8(project.machine.cpu), base.value, second.value)
            yield from [(span, base.user)] if span else ()
