"""A firmware project that is linked and ready to be split in any way."""

import random
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace
from split.shuffle import link_at_random, link_chains
from support.projects import project_and_rules
from support.tables import WORKLOAD

from pgo_tool.config.load import load_config
from pgo_tool.model import Chain
from pgo_tool.pipeline.plans.splitting import read_source
from pgo_tool.relink.link import as_linked
from pgo_tool.report.sentences import clause
from pgo_tool.simulate.run import run_workloads
from pgo_tool.toolchain.command import parse_command
from pgo_tool.toolchain.linker import link_as_asked
from pgo_tool.verify.copies import check_copies
from pgo_tool.verify.readback import read_back
from pgo_tool.verify.runs import board_for

SOURCES = Path(__file__).parent / "sources"


def use(firmware, *names):
    """The first of the sources has `exercise`, which main calls with many inputs or with few."""
    del firmware.sources["main.c"]
    for name in ("driver.c", *names):
        firmware.sources[name] = (SOURCES / name).read_text()
    if any(name.endswith(".cpp") for name in names):
        firmware.driver = ["arm-none-eabi-g++"]
        firmware.link_flags += ["--specs=nosys.specs", "-Wl,--target2=rel"]
    firmware.configure(workload=WORKLOAD + 'args = ["few"]')


class Subject:
    def __init__(self, firmware):
        config = load_config(Path("pgo.toml").absolute())
        command, baseline = parse_command(firmware.command()), Path("work/baseline.elf").absolute()
        baseline.parent.mkdir(exist_ok=True)
        outcome = link_as_asked(command, baseline)
        assert outcome.ok, outcome.printed
        project, self.rules = project_and_rules(config, command, baseline)
        self.project = project
        self.baseline = as_linked(project)
        self.source = read_source(project, self.rules)

    def index(self, name):
        units = self.project.image.units
        return next(i for i, u in enumerate(units) if name in [f.name for f in u.functions])

    def flow(self, name):
        flow = self.source.flow(self.index(name))
        assert flow, f"{name} is refused, as {self.refusal(name)}"
        return flow

    def refusal(self, name):
        self.source.flow(self.index(name))
        reason = self.source.refused.get(self.index(name))
        return reason and clause(reason)

    def chain(self, name, blocks=None):
        """By default, all that can be copied, in its own order."""
        copyable = [start for start, block in self.flow(name).blocks.items() if not block.stays]
        return Chain(self.project.image.units[self.index(name)].key, tuple(blocks or copyable))

    def link(self, chains, fast=False):
        return link_chains(self.project, self.rules, self.source, chains, random.Random(1), fast)

    def shuffled(self, seed):
        """The first copies every block."""
        share = None if seed else 1.0
        units = range(len(self.project.image.units))
        return link_at_random(self.project, self.rules, self.source, units, seed, share)

    def run(self, linked, inputs="many"):
        workload = self.project.config.workloads[0]
        workload = replace(workload, args=(inputs,)) if workload.args else workload
        return run_workloads(board_for(self.project, linked), [workload], False)[0]

    @cached_property
    def expected(self):
        return self.run(self.baseline).output

    def check(self, linked):
        """Returns the names of the functions whose copies ran."""
        read_back(self.project, linked)
        check_copies(self.project, linked)
        run = self.run(linked)
        assert run.output == self.expected != b""
        ran = map(linked.image.unit_at, run.recording.blocks.start.tolist())
        names = {linked.image.units[index].name for index in ran if index is not None}
        return {n.partition(".pgo.")[0] for n in names if ".pgo." in n and ".stub." not in n}

    def check_shuffles(self, count):
        return set().union(*(self.check(self.shuffled(seed)) for seed in range(count)))
