"""start-from keeps a plan, unless a new one gains what min-gain states."""

import shutil
from pathlib import Path

import pytest
from pipeline.programs import (
    STAGES,
    cached_plans,
    configure,
    pipeline_source,
    results,
    use_pipeline,
)

from pgo_tool.relink import link as relink

START = 'start-from = "kept.toml"\n'


def keep(firmware, layout="", budget=600):
    use_pipeline(firmware)
    configure(firmware, layout, budget)
    firmware.link()
    firmware.keep_plan()
    return results()


def order(firmware):
    symbols = sorted(firmware.symbols(kinds=["STT_FUNC"]), key=lambda symbol: symbol[1])
    edited = f"stage{STAGES - 1}"  # Once it has grown, it may give way to the others.
    return [name for name, _ in symbols if name.startswith("stage") and name != edited]


@pytest.mark.parametrize("layout", ["", "split = true"])
def test_the_same_code_needs_no_search(firmware, layout):
    first = keep(firmware, layout)
    configure(firmware, START + layout)
    shutil.rmtree("fw.elf.pgo")

    assert "so there is none" in firmware.link()

    assert not cached_plans()
    assert results()["fw.elf"] == first["fw.elf"]
    assert results()["plan.toml"] == first["plan.toml"]


@pytest.mark.parametrize("layout", ["", "split = true"])
def test_a_small_edit_keeps_the_order(firmware, layout):
    keep(firmware, layout)
    before = order(firmware)
    firmware.source("main.c", pipeline_source(longer=[STAGES - 1]))
    configure(firmware, f"{START}min-gain = 5\n{layout}")

    assert "kept.toml is kept" in firmware.link()

    assert order(firmware) == before


def test_the_coldest_code_leaves_a_fast_memory_that_is_outgrown(firmware):
    cold = f"stage{STAGES - 1}"
    use_pipeline(firmware)
    configure(firmware, firmware.plan(fast=[cold, "stage0", "stage3"]), 4000)
    firmware.link()
    full = len(firmware.sections()[".pgo.ITCM"])
    firmware.source("main.c", pipeline_source(longer=[0, 3]))
    configure(firmware, f'{START}min-gain = 100\npin = ["stage0"]', full)

    assert "to fit the code" in firmware.link()

    assert firmware.functions_in() == {"stage0", "stage3"}
    assert firmware.why("stage3") == "the stored plan puts it there"


def test_cold_code_that_has_grown_does_not_push_hot_code(firmware):
    cold = f"stage{STAGES - 1}"
    use_pipeline(firmware)
    firmware.plan(ordered=[(cold, 0), ("stage0", 400)])
    kept = Path("kept.toml").read_text()
    firmware.write(
        "kept.toml", kept.replace("offset = 0", "offset = 0\nsize = 16").replace("400", "16")
    )
    configure(firmware, f"{START}min-gain = 100\npin = ['stage1']")

    firmware.link()

    assert firmware.address("stage0") == firmware.address("__pgo_ordered") + 16
    assert firmware.address(cold) in firmware.sections()[".text"]


def test_a_gain_of_the_stated_size_replaces_the_plan(firmware):
    keep(firmware)
    configure(firmware, budget=1200)
    firmware.link()
    new, least = results()["fw.elf"], firmware.cycles
    configure(firmware, f"{START}min-gain = 100", 1200)
    assert "A new plan would gain" in firmware.link()
    kept, gain = results()["fw.elf"], 100 * (1 - least / firmware.cycles)

    for stated, image in ((gain - 0.01, new), (gain + 0.01, kept)):
        configure(firmware, f"{START}min-gain = {stated}", 1200)
        firmware.link()
        assert results()["fw.elf"] == image
    assert new != kept


def test_a_plan_that_has_become_slow_starts_a_search(firmware):
    keep(firmware, budget=4000)
    hot = "".join(f"#define stage{stage} renamed{stage}\n" for stage in range(STAGES))
    firmware.source("main.c", hot + pipeline_source())
    configure(firmware, START, 4000)

    assert "A new plan replaces kept.toml" in firmware.link()


def test_more_room_starts_a_search(firmware):
    keep(firmware)
    configure(firmware, START, budget=4000)

    assert "A new plan replaces kept.toml" in firmware.link()


def test_copies_are_not_kept_without_split(firmware):
    assert b"[[copy]]" in keep(firmware, "split = true")["plan.toml"]
    configure(firmware, f"{START}min-gain = 100")

    firmware.link()

    assert "[[copy]]" not in Path("fw.elf.pgo/plan.toml").read_text()


@pytest.mark.parametrize(
    ("layout", "message"),
    [(START, "kept.toml: cannot read it"), (f'{START}plan = "kept.toml"', "Keep one of the two")],
)
def test_a_wrong_setting_is_refused(firmware, layout, message):
    firmware.configure(layout)

    assert message in firmware.refused(2)


def test_a_kept_split_plan_is_checked_on_the_paths_that_no_workload_runs(firmware, monkeypatch):
    keep(firmware, "split = true")
    assert "[[copy]]" in Path("kept.toml").read_text()
    configure(firmware, START + "split = true")
    rewrite = relink.rewrite

    def with_a_stray_byte(routed, elf, link_map, image):
        data = bytearray(rewrite(routed, elf, link_map, image))
        data[elf.file_offset(elf.addresses["__pgo_anchor"])] ^= 1
        return bytes(data)

    monkeypatch.setattr(relink, "rewrite", with_a_stray_byte)
    assert "the split image differs" in firmware.refused(1)
