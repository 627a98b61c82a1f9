"""Drives SCons and CMake, with the plugins, in one folder."""

import os
import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path

from support.images import read_report
from support.processes import attempt

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
TOOLS = Path(sys.executable).parent


def copy_examples(folder, *names):
    """Each goes to a folder of its own in `folder`. Returns the last one."""
    left_out = shutil.ignore_patterns("build", "state", ".*")
    return [shutil.copytree(EXAMPLES / name, folder / name, ignore=left_out) for name in names][-1]


def await_next_file_time():
    """File times move in steps, and an edit must be newer than the last build."""
    with tempfile.NamedTemporaryFile() as file:
        probe = Path(file.name)
        made = probe.stat().st_mtime_ns
        while probe.stat().st_mtime_ns == made:
            probe.touch()


class Build:
    def __init__(self, folder, tools=TOOLS, environment=None):
        self.folder, self.tools = folder, tools
        self.environment = environment or os.environ | {
            "PYTHONPATH": str(ROOT),
            "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
        }

    def write(self, files):
        await_next_file_time()
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new, 1)})

    def run(self, *command, fails=False):
        status, text = attempt(*command, cwd=self.folder, env=self.environment)
        assert bool(status) == fails, text
        return text

    @cached_property
    def _scons_folder(self):
        return self.run(self.tools / "pgo-tool", "paths", "--scons").strip()

    def scons(self, *options, fails=False):
        site = f"--site-dir={self._scons_folder}"
        return self.run(self.tools / "scons", "-Q", site, *options, fails=fails)

    def configure(self, generator="Ninja", *options, toolchain="toolchain.cmake", fails=False):
        package = self.run(self.tools / "pgo-tool", "paths", "--cmake").strip()
        return self.run(
            *("cmake", "-B", "build", "-G", generator, f"-DPgoLayout_DIR={package}", *options),
            *(("--toolchain", toolchain) if toolchain else ()),
            fails=fails,
        )

    def cmake(self, *options, fails=False):
        return self.run("cmake", "--build", "build", *options, fails=fails)

    def lay_out(self, system, *options, toolchain="toolchain.cmake"):
        """A first build by "scons" or "cmake"."""
        if system == "scons":
            return self.scons("--pgo", *options)
        self.configure(toolchain=toolchain)
        return self.cmake(*options)

    def report(self, elf):
        return read_report(self.folder / elf)

    def is_faster(self, elf):
        (workload,) = self.report(elf)["workloads"]
        return workload["optimized"]["cycles"] < workload["baseline"]["cycles"]
