"""What the layout benchmarks share: machines, and a program that is ready to be laid out."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace
from programs import Built
from support.projects import project_and_rules

from pgo_tool.config.load import load_config
from pgo_tool.profile.attribute import attribute
from pgo_tool.relink.link import as_linked
from pgo_tool.simulate.run import run_workloads
from pgo_tool.toolchain.command import parse_command
from pgo_tool.toolchain.linker import link_as_asked
from pgo_tool.verify.readback import read_back
from pgo_tool.verify.runs import board_for


@dataclass(frozen=True)
class Chip:
    itcm: str | None = "16K"
    cache: str | None = 'size = "16K", ways = 2, line = 32'
    miss_cycles: int = 40

    def toml(self, args, layout=""):
        fast = f'[[memory]]\nname = "ITCM"\norigin = 0\nlength = "{self.itcm}"\nholds = ["code"]\n'
        return (
            '[target]\ncpu = "cortex-m7"\n'
            + (fast if self.itcm else "")
            + f'[[memory]]\nname = "FLASH"\nmiss-cycles = {self.miss_cycles}\n'
            + (f"cache = {{ {self.cache} }}\n" if self.cache else "")
            + f'[[workload]]\nname = "run"\nargs = {list(args)}\n[layout]\n{layout}\n'
        )


CHIPS = {
    "main": Chip(),
    "random": Chip(cache='size = "16K", ways = 2, line = 32, replacement = "random"'),
    "4K cache": Chip(cache='size = "4K", ways = 2, line = 32'),
    "8 B lines": Chip(cache='size = "16K", ways = 2, line = 8'),
    "direct": Chip(cache='size = "16K", ways = 1, line = 32'),
    "64K ITCM": Chip(itcm="64K"),
    "no cache": Chip(cache=None, miss_cycles=3),
    "no ITCM": Chip(itcm=None),
}


class Subject:
    """A program on a chip, profiled on its training input. Work in its folder while you use it."""

    def __init__(self, built: Built, chip: Chip, scratch: Path, layout=""):
        self.built = built
        path = scratch / "pgo.toml"
        path.write_text(chip.toml(built.train, layout))
        config = load_config(path)
        self.train = replace(config.workloads[0], folder=built.folder)
        self.scoring = replace(self.train, args=tuple(built.score))
        config = replace(config, workloads=(self.train,))
        command = parse_command([*built.link, "-o", "fw.elf"])
        outcome = link_as_asked(command, scratch / "baseline.elf")
        assert outcome.ok, outcome.printed
        project, self.rules = project_and_rules(config, command, scratch / "baseline.elf")
        self.project = project
        self.baseline = as_linked(project)
        training = self.run(self.baseline, self.train, True)
        self.profile = attribute(project.image, [training], [1.0], project.objects)

    def run(self, linked, workload, keep_trace=False):
        return run_workloads(board_for(self.project, linked), [workload], keep_trace)[0]

    @cached_property
    def plain(self):
        """The default link's run of the scoring input."""
        return self.run(self.baseline, self.scoring, True)

    def score(self, linked):
        """Runs the scoring input in full on the linked image, and checks what it prints."""
        read_back(self.project, linked)
        run = self.run(linked, self.scoring)
        assert run.output == self.plain.output, "the layout changed the program's output"
        return run.cost
