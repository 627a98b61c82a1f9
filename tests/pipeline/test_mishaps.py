"""No mishap leaves a partial or stale image, or harms the next build."""

import contextlib
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from pipeline.programs import digest, results, start_link
from support.builds import ROOT
from support.processes import PGO_TOOL, finish, run
from support.tables import FAST, WORKLOAD

import pgo_tool
from pgo_tool.pipeline.output import result

# Root may write anywhere, until it gives that right up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
WITH_CTRL_C = ["env", "--default-signal=INT"]  # A job in the background ignores it.


def after_an_edit(firmware):
    """Leaves the result of an earlier build. Returns the command, and what it should give."""
    source = firmware.sources["main.c"]
    firmware.link()
    wanted = results()
    shutil.rmtree("fw.elf.pgo")
    firmware.sources["main.c"] = source.replace("0x12345678", "0x7654321")
    firmware.link()
    assert results()["fw.elf"] != wanted["fw.elf"]
    firmware.sources["main.c"] = source
    return firmware.command(), wanted


def wrapped_driver(firmware, pattern, action):
    """Once the file `armed` exists, the real driver runs after `action` if `pattern` matches."""
    script = f'#!/bin/sh\n[ -e armed ] && case "$*" in {pattern}) {action};; esac\n'
    firmware.write("bin/gcc", f'{script}exec arm-none-eabi-gcc "$@"\n')
    Path("bin/gcc").chmod(0o755)
    firmware.driver = ["bin/gcc"]


def mishap_at_each_step(firmware, mishap, stride=1):
    """For each step, the exit status and whether an image is left. The next link must be right."""
    command, wanted = after_an_edit(firmware)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}

    text = run(
        sys.executable, "-m", "pipeline.interrupted", mishap, str(stride), *command, env=environment
    )

    rows = [json.loads(line) for line in text.splitlines() if line.startswith("[")]
    assert "Traceback" not in text
    assert {row[1] for row in rows} <= {None, digest(wanted)}
    assert [row[2:] for row in rows] == [[0, digest(wanted), []]] * len(rows)
    return [(row[0], bool(row[1])) for row in rows]


@pytest.mark.parametrize(
    ("mishap", "stride", "status", "least"),
    [("kill", 1, -9, 30), ("kill-in-a-write", 1, -9, 10), ("ctrl-c", 5, 130, 6)],
)
def test_a_signal_at_each_step(firmware, mishap, stride, status, least):
    outcomes = mishap_at_each_step(firmware, mishap, stride)

    assert set(outcomes) == {(status, False)}
    assert len(outcomes) >= least


def test_a_disk_that_fills_at_each_write(firmware):
    """The new profile need not reach the cache. The edit leaves the plan as it is."""
    outcomes = mishap_at_each_step(firmware, "full-disk")

    assert set(outcomes) == {(2, False), (0, True)}
    assert outcomes.count((0, True)) == 1 and len(outcomes) >= 10


def test_ctrl_c_reaches_the_linker_too(firmware):
    """It must not pass for a refusal of the layout."""
    wrapped_driver(firmware, "*unfolded.elf*", "kill -INT $PPID $$")
    command, _ = after_an_edit(firmware)
    Path("armed").touch()

    assert finish(start_link(command, WITH_CTRL_C)) == (130, "")
    assert not Path("fw.elf").exists()


def test_ctrl_c_ends_a_long_workload(firmware):
    firmware.source("main.c", "int main(void) { for (volatile unsigned i = 1; i; i += 2); }")
    firmware.write("model.py", "def attach(chip): chip.after(0.01, lambda: open('running', 'w'))")
    endless = f'{WORKLOAD}instruction-limit = {1 << 60}\n[simulator]\nmodel = "model.py"'
    firmware.configure(workload=endless)
    link = start_link(firmware.command(), WITH_CTRL_C)
    while not Path("running").exists() and link.poll() is None:
        time.sleep(0.05)

    link.send_signal(signal.SIGINT)

    assert "it was interrupted, in main" in finish(link).expect(130)
    assert not Path("fw.elf").exists()


def test_four_builds_race_on_one_output(firmware, tmp_path):
    wrapped_driver(firmware, "*-o?fw.elf.pgo/[bo]*.elf*", "echo $PPID >>turns")
    command, wanted = after_an_edit(firmware)
    Path("armed").touch()
    whole = {wanted["fw.elf"], results()["fw.elf"]}
    for name in "ab":  # Containers have a temporary folder each.
        (tmp_path / name).mkdir()

    links = [start_link(command, environment={"TMPDIR": str(tmp_path / name)}) for name in "aabb"]
    while any(link.poll() is None for link in links):
        with contextlib.suppress(FileNotFoundError):
            assert Path("fw.elf").read_bytes() in whole
        time.sleep(0.005)

    assert len({finish(link).expect(0) for link in links}) == 1
    turns = Path("turns").read_text().split()
    assert len(set(turns)) == 4
    assert len(set(turns[:-3])) == 1, "the first does the work alone, and the others reuse it"
    assert results() == wanted


@pytest.mark.parametrize("link", ["baseline.elf", "boot.o", "trial.elf", "unfolded.elf"])
@pytest.mark.parametrize("mishap", ["trap '' XFSZ; ulimit -f 1", "kill -9 $$"])
def test_a_tool_that_runs_out_of_space_or_is_killed(firmware, link, mishap):
    """That is no refusal of the layout, for which the baseline would be published."""
    wrapped_driver(firmware, f"*-o?fw.elf.pgo/{link}*", mishap)
    command, wanted = after_an_edit(firmware)
    Path("armed").touch()

    firmware.refused(2, command)

    Path("armed").unlink()
    firmware.link(command)
    assert results() == wanted


@pytest.mark.parametrize("name", ["patched.ld", "plan.toml", "report.json", "inputs.txt"])
def test_a_disk_that_is_full_when_we_write(firmware, name):
    wrapped_driver(firmware, "*-###*".replace("#", r"\#"), f"ln -sf /dev/full fw.elf.pgo/{name}")
    command, wanted = after_an_edit(firmware)
    Path("armed").touch()

    assert "No space left on device" in firmware.refused(2, command)

    Path("armed").unlink()
    Path("fw.elf.pgo", name).unlink()
    firmware.link(command)
    assert results() == wanted


@pytest.mark.parametrize("folder", [".", "fw.elf.pgo"])
def test_a_read_only_folder(firmware, folder):
    command, wanted = after_an_edit(firmware)
    Path(folder).chmod(0o555)

    text = finish(start_link(command, AS_A_USER)).refusal()

    Path(folder).chmod(0o755)
    assert "Permission denied" in text
    assert Path("fw.elf").exists() == ("do not flash it" in text) == (folder == ".")
    firmware.link(command)
    assert results() == wanted


def test_a_read_only_installation_with_nowhere_to_keep_compiled_loops(firmware, tmp_path):
    run(*firmware.command())
    wanted = firmware.tool("profile", "fw.elf", "-o", "wanted.json").text
    site = tmp_path / "site"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pgo_tool.__file__).parent, site / "pgo_tool", ignore=ignored)
    run("chmod", "-R", "a-w", str(site))
    places = [f"{name}={site}" for name in ("PYTHONPATH", "HOME", "XDG_CACHE_HOME")]
    tool = [*AS_A_USER, "env", "-u", "NUMBA_CACHE_DIR", *places, *PGO_TOOL]

    text = run(*tool, "profile", "fw.elf", "-o", "got.json")

    run("chmod", "-R", "u+w", str(site))
    assert set(wanted.splitlines()) < set(text.splitlines())
    assert text.count("Set NUMBA_CACHE_DIR") == 1
    assert Path("got.json").read_bytes() == Path("wanted.json").read_bytes()


def test_an_output_that_is_no_file_is_left_alone(firmware):
    os.mkfifo("pipe")

    assert "a device or a pipe" in firmware.tool("link", "--", *firmware.command("pipe")).refusal(2)

    assert Path("pipe").is_fifo()


def test_an_input_that_is_edited_during_the_link(firmware):
    wrapped_driver(firmware, "*unfolded.elf*", "cp next.toml pgo.toml; rm armed")
    firmware.configure(fast=f"{FAST}budget = 80")
    shutil.copy("pgo.toml", "next.toml")
    firmware.configure()
    Path("armed").touch()
    firmware.link()
    assert len(firmware.sections()[".pgo.ITCM"]) > 80

    firmware.link()

    assert len(firmware.sections().get(".pgo.ITCM", ())) <= 80


@pytest.mark.parametrize("name", ["baseline.elf", "optimized.elf"])
def test_a_killed_builds_linker_that_writes_late(firmware, monkeypatch, name):
    command, _ = after_an_edit(firmware)
    shutil.copy("fw.elf", "stale.elf")
    write_reports = result.write_reports

    def disturbed(*arguments):
        shutil.copy("stale.elf", f"fw.elf.pgo/{name}")
        write_reports(*arguments)

    monkeypatch.setattr(result, "write_reports", disturbed)

    assert "another program changed it" in firmware.refused(2, command)
