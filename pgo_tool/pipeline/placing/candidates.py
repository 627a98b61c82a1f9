"""What a search starts from, and what it arrives at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pgo_tool.emit.plan_file import Reached
from pgo_tool.model import Plan, Profile, Rules, Run
from pgo_tool.pipeline.placing.relink import Linked
from pgo_tool.pipeline.project.read import Project


class Candidate(NamedTuple):
    """An image that may be published, with its runs."""

    linked: Linked
    runs: tuple[Run, ...]
    whole_plan: Plan
    """The best plan without copies, for the priority file."""
    reached: Reached | None = None


@dataclass(frozen=True)
class Profiled:
    project: Project
    rules: Rules
    profile: Profile | None
    baseline: Candidate

    def cycles(self, runs: Sequence[Run]) -> float:
        return self.project.config.weighted(run.cost.cycles for run in runs)
