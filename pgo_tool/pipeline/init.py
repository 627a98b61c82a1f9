"""Writes a first pgo.toml from a project's link, and adds what a run of the firmware shows."""

import re
import tempfile
from pathlib import Path

from pgo_tool.elf.file import read_elf
from pgo_tool.isa import CPUS
from pgo_tool.pipeline.storage.files import write_whole
from pgo_tool.project.clues import clues_of_link
from pgo_tool.project.first_config import first_config
from pgo_tool.project.from_elf import read_program
from pgo_tool.project.from_link import read_scripts
from pgo_tool.report.learnt import learnt_sentence, simulator_keys, simulator_tables
from pgo_tool.report.progress import progress
from pgo_tool.simulate.learn import learn
from pgo_tool.simulate.run import UNICORN_FAMILIES
from pgo_tool.support.errors import UsageError
from pgo_tool.toolchain.command import LinkCommand
from pgo_tool.toolchain.linker import link_again, map_of
from pgo_tool.toolchain.linkmap import read_map

_HEADING = re.compile(r"^\[simulator\].*\n", re.MULTILINE)


def init_from_link(
    path: Path, command: LinkCommand, preset: str | None = None, cpu: str | None = None
) -> str:
    """Returns what to print. It links in a scratch folder, and leaves the build's files alone."""
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "baseline.elf")
        plain = link_again(command, image, {}, ())
        if not plain.ok or not image.is_file():
            raise UsageError(
                f"{command.output}: the project's own link failed:\n{plain.printed.rstrip()}"
            )
        elf, script = read_elf(image), read_scripts(command)
        regions = script.region_spans(elf.addresses) | read_map(map_of(image)).regions
        text, choice = first_config(clues_of_link(command, elf, script, regions, cpu), preset, cpu)
        write_whole(path, text.encode())
        learnt = learn_start_up(path, image, map_of(image))
    return (
        f"Wrote {path}: {choice}.\n{learnt}"
        "Its [[workload]] runs the firmware a little past start-up. Give it the input that makes "
        "the firmware do what the product mostly does, and say when to stop.\n"
    )


def learn_start_up(config: Path, elf: Path, link_map: Path | None = None) -> str:
    """`config` is a file that `init` has just written. Returns a line to print, or nothing."""
    with progress() as step:
        try:
            program = read_program(config, elf, map_path=link_map)
        except UsageError as error:  # The file is still a start, and the user can complete it.
            return f"Could not run the firmware: {error}\n"
        if CPUS[program.machine.cpu] not in UNICORN_FAMILIES:
            return ""
        step("Learning what start-up waits for")
        learnt = learn(program.board)
    text = config.read_text(encoding="utf-8")
    seconds = round(learnt.seconds) + 1  # So that the first workload gets past start-up.
    text = text.replace('stop = { time = "1s" }', f'stop = {{ time = "{seconds}s" }}')
    if keys := "".join(f"{line}\n" for line in simulator_keys(learnt)):
        text += "" if _HEADING.search(text) else "\n[simulator]\n"
        text = _HEADING.sub(lambda heading: heading[0] + keys, text, count=1)
    text += "".join(f"{line}\n" for line in simulator_tables(learnt, program.elf))
    write_whole(config, text.encode())
    return f"{learnt_sentence(learnt)}\n"
