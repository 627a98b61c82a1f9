"""The frozen values that the steps hand to one another."""

# ruff: noqa: F403
from pgo_tool.model.addresses import *
from pgo_tool.model.image import *
from pgo_tool.model.machine import *
from pgo_tool.model.memory_use import *
from pgo_tool.model.plan import *
from pgo_tool.model.profile import *
from pgo_tool.model.rules import *
from pgo_tool.model.runs import *
