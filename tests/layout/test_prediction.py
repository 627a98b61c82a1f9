"""The search's picture of the final link, held against the real linkers."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from pgo_tool.cli import main
from pgo_tool.pipeline.choice import candidates

EXAMPLES = Path(__file__).parents[2] / "examples"
CPU = ["-mcpu=cortex-m7", "-mthumb"]  # Without an FPU, libgcc's tied assembly is hot.
CONFIG = """
[target]
cpu = "cortex-m7"
[[memory]]
name = "ITCMRAM"
holds = ["code"]
budget = "2K"
[[memory]]
name = "FLASH"
miss-cycles = 40
cache = { size = "2K", ways = 2, line = 32 }
[[workload]]
name = "typical"
[layout]
"""


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    sources = [EXAMPLES / "board/startup.c", *sorted((EXAMPLES / "small").glob("*.c"))]
    compiler = ["arm-none-eabi-gcc", *CPU, "-O2", "-ffunction-sections", "-c"]
    subprocess.run([*compiler, *sources], cwd=folder, check=True)
    return sorted(map(str, folder.glob("*.o")))


def link(objects, layout="", flags=()):
    Path("pgo.toml").write_text(CONFIG + layout)
    options = ["--specs=rdimon.specs", "-nostartfiles", "-Wl,--gc-sections", *flags]
    script = ["-T", str(EXAMPLES / "board/board.ld")]
    assert (
        main(
            [
                "link",
                "--",
                "arm-none-eabi-gcc",
                *CPU,
                *options,
                *script,
                *objects,
                "-lm",
                "-o",
                "fw.elf",
            ]
        )
        == 0
    )
    return json.loads(Path("fw.elf.pgo/report.json").read_text())


@pytest.mark.parametrize("linker", ["ld", "lld"])
def test_predicted_misses_are_the_linked_ones(objects, linker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ld.lld").symlink_to(shutil.which("ld.lld-19"))
    flags = ["-fuse-ld=lld", "-B."] * (linker == "lld")
    links, link_best = [], candidates.link_best
    monkeypatch.setattr(
        candidates, "link_best", lambda *a: links.append(link_best(*a)) or links[-1]
    )
    report = link(objects, flags=flags)
    misses = report["workloads"][0]["optimized"]["misses"]
    assert links[0].predicted_misses == pytest.approx(misses, rel=0.01)
    assert report["flash"]["optimized"] < 1.03 * report["flash"]["baseline"]
    assert misses < link(objects, 'algorithm = "O1"', flags)["workloads"][0]["optimized"]["misses"]
