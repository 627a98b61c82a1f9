"""Audits every way in which a program uses an address, other than by calling it."""

from collections.abc import Iterator, Sequence

from pgo_tool.model import Span
from pgo_tool.model.audit import Audit, DelayLoop, LiveScratch
from pgo_tool.program.delay_loops import delay_loops
from pgo_tool.program.flow import Flow
from pgo_tool.program.scratch_register import live_crossings
from pgo_tool.project.audit.accesses import constant_accesses, restrictions
from pgo_tool.project.audit.bounds import bounds_checks
from pgo_tool.project.audit.evidence import Evidence
from pgo_tool.project.audit.measured import measured_code
from pgo_tool.project.audit.numeric import numeric_addresses
from pgo_tool.project.program import Project


def audit(project: Project, watched: Sequence[Span] = ()) -> Audit:
    """The facts of the baseline. Its accesses are those to fast memory and to `watched`."""
    evidence = Evidence(project, watched)
    named = evidence.unit_named
    return Audit(
        numeric_addresses=tuple(numeric_addresses(evidence)),
        measured=tuple(measured_code(evidence)),
        bounds_checks=tuple(bounds_checks(evidence)),
        address_taken=frozenset(named[named >= 0].tolist()),
        live_scratch=tuple(_live_scratch(evidence.flow)),
        delay_loops=tuple(_delay_loops(evidence)),
        accesses=tuple(constant_accesses(evidence)),
        restrictions=tuple(restrictions(evidence)),
    )


def _live_scratch(flow: Flow) -> Iterator[LiveScratch]:
    if flow.isa.veneer_register:
        register, name = flow.isa.veneer_register
        for site in live_crossings(flow, register):
            caller, callee = flow.unit[[site, flow.target[site]]].tolist()
            yield LiveScratch(caller, callee, int(flow.address[site]), name)


def _delay_loops(evidence: Evidence) -> Iterator[DelayLoop]:
    flow = evidence.flow
    for first, last, functions in delay_loops(evidence.data):
        unit = int(flow.unit[first])
        callees = {int(flow.unit[flow.starts[function]]) for function in functions}
        yield DelayLoop(unit, flow.span(first, last), tuple(sorted(callees - {unit})))
