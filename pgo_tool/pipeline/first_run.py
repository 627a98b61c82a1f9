"""Puts a second core to work in the first link after an installation."""

import os
from contextlib import AbstractContextManager, nullcontext

from pgo_tool.layout.rehearsal import rehearsed
from pgo_tool.project.program import Project
from pgo_tool.simulate.engine.hooks import on_block
from pgo_tool.support.native import can_keep_code

_is_cold = iter([not on_block.cache_hits])
"""Answers once in a process. That hook is compiled, or else loaded, as it is imported."""


def compiling_ahead(project: Project) -> AbstractContextManager[None]:
    is_needed = next(_is_cold, False) and project.machine.caches and not project.config.layout.plan
    if is_needed and can_keep_code() and (os.cpu_count() or 1) > 1:
        return rehearsed(project.machine, project.image.veneers)
    return nullcontext()
