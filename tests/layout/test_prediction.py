"""The search's picture of the final link, held against the real linkers."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.processes import run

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


def link(objects, layout="", flags=(), config=CONFIG):
    Path("pgo.toml").write_text(config + layout)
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


def searched_links(monkeypatch):
    links, link_best = [], candidates.link_best
    monkeypatch.setattr(
        candidates, "link_best", lambda *a: links.append(link_best(*a)) or links[-1]
    )
    return links


@pytest.mark.parametrize("linker", ["ld", "lld"])
def test_predicted_misses_are_the_linked_ones(objects, linker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ld.lld").symlink_to(shutil.which("ld.lld-19"))
    flags = ["-fuse-ld=lld", "-B."] * (linker == "lld")
    links = searched_links(monkeypatch)
    report = link(objects, flags=flags)
    misses = report["workloads"][0]["optimized"]["misses"]
    assert links[0].predicted_misses == pytest.approx(misses, rel=0.01)
    assert report["flash"]["optimized"] < 1.03 * report["flash"]["baseline"]
    assert misses < link(objects, 'algorithm = "O1"', flags)["workloads"][0]["optimized"]["misses"]


@pytest.mark.parametrize("linker", ["ld", "lld"])
def test_with_no_cache_and_no_fast_memory_fewer_lines_are_read(
    objects, linker, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("ld.lld").symlink_to(shutil.which("ld.lld-19"))
    config = re.sub(r'\[\[memory]]\nname = "ITCMRAM"[^[]*\["code"][^[]*', "", CONFIG)
    config = re.sub("cache = .*", "line-buffer = 16", config.replace("= 40", "= 3"))
    links = searched_links(monkeypatch)
    report = link(objects, flags=["-fuse-ld=lld", "-B."] * (linker == "lld"), config=config)
    before, after = (report["workloads"][0][image]["misses"] for image in ("baseline", "optimized"))
    assert after < 0.98 * before and not links[0].plan.fast
    assert links[0].predicted_misses == pytest.approx(after, rel=0.01)
    assert report["flash"]["optimized"] < 1.03 * report["flash"]["baseline"]


def callers_of_helpers():
    """Every function calls a helper. The hot ones run in groups that each fit the cache."""
    rng = random.Random(1)
    hot, cold = [f"hot{n}" for n in range(60)], [f"cold{n}" for n in range(300)]
    lines = ["volatile int sum, never;", "#define APART __attribute__((noipa))"]
    lines += [f"APART void helper{n}(void) {{ sum += {n}; }}" for n in range(4)]
    for name in (*hot, *cold):
        body = 'asm("nop"); ' * rng.randrange(*((40, 120) if name in hot else (60,)))
        lines.append(f"APART void {name}(void) {{ {body} helper{rng.randrange(4)}(); }}")
    groups = ("(); ".join(rng.sample(hot, 10)) for _ in range(20))
    loops = "".join(f"for (int i = 0; i < 50; i++) {{ {group}(); }}" for group in groups)
    return "\n".join([*lines, f"int main(void) {{ {loops} if (never) {'(), '.join(cold)}(); }}"])


def test_with_lld_cold_callers_of_fast_code_fill_gaps_and_shift_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ld.lld").symlink_to(shutil.which("ld.lld-19"))
    Path("main.c").write_text(callers_of_helpers())
    sources = ["main.c", EXAMPLES / "board/startup.c"]
    run("arm-none-eabi-gcc", *CPU, "-O2", "-ffunction-sections", "-c", *sources)
    links = searched_links(monkeypatch)
    link(["main.o", "startup.o"], 'pin = ["helper*"]', ["-fuse-ld=lld", "-B."])

    image, start = links[0].image, links[0].elf.addresses["__pgo_ordered"]
    placed = [(image.units[image.index[key]], offset) for key, offset in links[0].plan.ordered]
    assert all(unit.address == start + offset for unit, offset in placed)
    assert sum(unit.name.startswith("cold") for unit, _ in placed) > 5
