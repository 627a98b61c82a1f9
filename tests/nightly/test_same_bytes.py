"""The same inputs give the same image, however and wherever they are built."""

import os
import shutil
from pathlib import Path

import pytest
from nightly.programs import configure, results, start_link, use_pipeline
from support.builds import Build
from support.compilers import CPU
from support.firmware import SOURCES
from support.processes import finish
from support.tables import WORKLOAD

THREE_WORKLOADS = "".join(WORKLOAD.replace("typical", name) for name in "abc")


@pytest.mark.parametrize(("layout", "flags"), [("split = true", []), ("", ["-flto", "-g0"])])
def test_any_folder_hash_seed_and_number_of_cores(firmware, monkeypatch, layout, flags):
    use_pipeline(firmware)
    configure(firmware, layout, workload=THREE_WORKLOADS)
    firmware.compile_flags += flags
    firmware.link_flags += flags
    command = firmware.command()
    folders = ["../a", "../another folder/deeper/ü"]
    for folder in folders:
        shutil.copytree(".", folder)

    links = [
        start_link(command, environment={"PYTHONHASHSEED": seed}, cwd=folder)
        for seed, folder in zip("12", folders, strict=True)
    ]
    seen = []
    for cores in (1, 16):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        shutil.rmtree("fw.elf.pgo", ignore_errors=True)
        firmware.link(command)
        seen.append(results())

    for link, folder in zip(links, folders, strict=True):
        finish(link).expect(0)
        seen.append(results(folder))
    assert not {name for other in seen for name in other if other[name] != seen[0][name]}
    assert (b"[[copy]]" in seen[0]["plan.toml"]) == bool(layout)


def test_any_number_of_jobs(firmware, tmp_path, monkeypatch):
    """SCons also hands the cache's variable on to the link."""
    use_pipeline(firmware)
    firmware.command()
    shutil.copy(SOURCES / "board.h", ".")
    firmware.write(
        "SConstruct",
        f"""import os
env = Environment(tools=["gcc", "gnulink", "pgo_layout"], ENV={{"PATH": os.environ["PATH"]}})
env.Replace(CC="arm-none-eabi-gcc", CCFLAGS={[*CPU, "-O2"]}, LINKFLAGS={CPU + firmware.link_flags})
env.Program("fw.elf", ["startup.c", "main.c"])
""",
    )
    for jobs in "14":
        monkeypatch.setenv("PGO_LAYOUT_CACHE", str(tmp_path / f"cache{jobs}"))
        Build(shutil.copytree(".", tmp_path / jobs)).scons(f"-j{jobs}", "--pgo")

    assert results("../1") == results("../4")
    assert sorted(os.listdir(tmp_path / "cache1")) == sorted(os.listdir(tmp_path / "cache4"))  # noqa: PTH208


@pytest.mark.parametrize("layout", ["", "split = true"])
@pytest.mark.parametrize("linker", ["ld", "lld"])
def test_a_stored_plan_gives_the_same_file(firmware, layout, linker):
    use_pipeline(firmware, layout)
    firmware.use_linker(linker)
    firmware.link()
    first = results()
    firmware.keep_plan()
    shutil.rmtree("fw.elf.pgo")
    configure(firmware, 'plan = "kept.toml"\nalgorithm = "O1"')  # A search would differ.

    firmware.link()

    assert results()["fw.elf"] == first["fw.elf"]
    assert results()["plan.toml"] == first["plan.toml"]


@pytest.mark.parametrize("layout", ["", "split = true"])
def test_a_stored_plan_never_overflows_a_smaller_memory(firmware, layout):
    use_pipeline(firmware, layout)
    firmware.link()
    firmware.keep_plan()
    configure(firmware, 'plan = "kept.toml"', budget=200)

    text = firmware.link()

    assert ("no hot path is copied" if layout else "it no longer fits") in text
    assert len(firmware.sections().get(".pgo.ITCM", ())) <= 200


def test_a_plan_that_the_link_would_overwrite_is_refused_and_stays(firmware):
    firmware.link()
    plan = Path("fw.elf.pgo/plan.toml").read_bytes()
    firmware.configure('plan = "fw.elf.pgo/plan.toml"')

    assert "Copy that file out of the folder" in firmware.refused(2)
    assert Path("fw.elf.pgo/plan.toml").read_bytes() == plan
