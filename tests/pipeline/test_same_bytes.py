"""The same inputs give the same image, however and wherever they are built."""

import os
import shutil
from pathlib import Path

import pytest
from pipeline.programs import cached_plans, configure, results, start_link, use_pipeline
from plugins.project import Project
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


@pytest.mark.parametrize("system", ["scons", "cmake"])
def test_any_folder_and_number_of_jobs_from_the_sources_with_debug_data(tmp_path, system):
    """The build system also hands the cache's variable on to the link."""
    seen = []
    for jobs, name in (("-j1", "a"), ("-j4", "another folder/deeper")):
        project, cache = Project(tmp_path / name), tmp_path / f"cache{jobs}"
        project.environment["PGO_LAYOUT_CACHE"] = str(cache)
        debug = ["-g", f"-ffile-prefix-map={project.folder}=."]
        project.edit("pgo.toml", '"O1"', '"O2"')
        project.edit("SConstruct", '"-O2"', f'"-O2", *{debug}')
        project.edit("CMakeLists.txt", "(-O2", '(-O2 {} "{}"'.format(*debug))

        project.lay_out(system, jobs)

        built = results(project.folder / ("build" if system == "cmake" else "."))
        seen.append(built | {"cache": sorted(path.name for path in cache.iterdir())})
    assert not {name for name in seen[0] if seen[0][name] != seen[1][name]}
    assert len(seen[0]["cache"]) == 3 and b".debug_info" in seen[0]["fw.elf"]


@pytest.mark.parametrize("layout", ["", "split = true"])
@pytest.mark.parametrize(("linker", "more"), [("ld", "split = true"), ("lld", 'algorithm = "O1"')])
def test_a_stored_plan_gives_the_same_file_with_no_search(firmware, layout, linker, more):
    use_pipeline(firmware, layout)
    firmware.use_linker(linker)
    firmware.link()
    first = results()
    assert cached_plans()
    configure(firmware, f"{firmware.keep_plan()}\n{more}")
    shutil.rmtree("fw.elf.pgo")

    assert "note" not in firmware.link()

    assert not cached_plans()
    assert results()["fw.elf"] == first["fw.elf"]
    assert results()["plan.toml"] == first["plan.toml"]


@pytest.mark.parametrize("layout", ["", "split = true"])
def test_a_stored_plan_never_overflows_a_smaller_memory(firmware, layout):
    use_pipeline(firmware, layout)
    firmware.link()
    firmware.keep_plan()
    configure(firmware, 'plan = "kept.toml"', budget=200)

    text = firmware.link()

    assert "it no longer fits" in text and "no hot path is copied" not in text
    assert len(firmware.sections().get(".pgo.ITCM", ())) <= 200


def test_a_plan_that_the_link_would_overwrite_is_refused_and_stays(firmware):
    firmware.link()
    plan = Path("fw.elf.pgo/plan.toml").read_bytes()
    firmware.configure('plan = "fw.elf.pgo/plan.toml"')

    assert "Copy that file out of the folder" in firmware.refused(2)
    assert Path("fw.elf.pgo/plan.toml").read_bytes() == plan
