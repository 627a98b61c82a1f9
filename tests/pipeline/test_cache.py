"""The cache saves work and changes no result."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pipeline.programs import (
    READER,
    STAGES,
    configure,
    pipeline_source,
    results,
    start_link,
    use_pipeline,
)
from support.processes import finish, run
from support.tables import WORKLOAD

from pgo_tool.model import Span
from pgo_tool.pipeline.storage.store import Store
from pgo_tool.pipeline.storage.values import decode, encode

PROFILE, PLAN = "it has the profile", "it has the plan"
WITHOUT_RESULTS = shutil.ignore_patterns("fw.elf*")


@pytest.fixture
def shared(firmware, tmp_path, monkeypatch):
    monkeypatch.setenv("PGO_LAYOUT_CACHE", str(tmp_path / "shared"))
    return tmp_path / "shared"


def link_afresh(firmware):
    shutil.rmtree("fw.elf.pgo", ignore_errors=True)
    return firmware.link()


def uncached(firmware):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGO_LAYOUT_CACHE_SIZE", "0")
        assert "it has the" not in link_afresh(firmware)
    return results()


@pytest.mark.parametrize(("layout", "searches"), [("", 1), ("split = true", 2)])
def test_another_folder_takes_the_profile_and_the_plan(firmware, shared, layout, searches):
    use_pipeline(firmware, layout)
    assert PLAN not in firmware.link()
    first = results()
    shutil.copytree(".", "../other", ignore=WITHOUT_RESULTS)
    os.chdir("../other")

    text = firmware.link()

    assert PROFILE in text
    assert text.count(PLAN) == searches
    assert "verified" in text
    assert results() == first
    assert (b"[[copy]]" in first["plan.toml"]) == bool(layout)


def test_builds_that_fill_one_cache_at_once_agree(firmware, shared):
    command, wanted = firmware.command(), uncached(firmware)
    folders = [shutil.copytree(".", f"../{name}", ignore=WITHOUT_RESULTS) for name in "ab"]

    for link in [start_link(command, cwd=folder) for folder in folders]:
        assert "damaged" not in finish(link).expect(0)

    assert [results(folder) for folder in folders] == [wanted] * 2
    assert [path.suffix for path in shared.iterdir()] == [".pgo-cache"] * 3
    assert PLAN in link_afresh(firmware)


def test_other_debug_data_and_object_paths_share_the_entries(firmware, shared):
    use_pipeline(firmware)
    firmware.link()
    firmware.source("main.c", "/* A new comment. */\n\n" + pipeline_source())
    objects = [firmware.compile(name, f"deep/er/{name}.obj") for name in firmware.sources]

    text = firmware.link(
        [*firmware.driver, *firmware.cpu, *objects, *firmware.link_flags, "-ofw.elf"]
    )

    assert PROFILE in text
    assert PLAN in text
    assert Path("fw.elf").read_bytes() == uncached(firmware)["fw.elf"]


@pytest.mark.parametrize(
    ("edit", "keeps_profile"), [("budget", True), ("pin", True), ("weight", True), ("code", False)]
)
def test_a_change_takes_no_stale_plan(firmware, shared, edit, keeps_profile):
    use_pipeline(firmware)
    firmware.link()
    match edit:
        case "budget":
            configure(firmware, budget=900)
        case "pin":
            configure(firmware, 'pin = ["stage23"]')
        case "weight":
            configure(firmware, workload=WORKLOAD + "weight = 3")
        case "code":
            firmware.source("main.c", pipeline_source(longer=[3]))

    text = firmware.link()

    assert (PROFILE in text, PLAN in text) == (keeps_profile, False)
    assert results() == uncached(firmware)


def test_a_new_constant_needs_no_search_and_gives_the_bytes_of_a_clean_build(firmware, shared):
    firmware.link()
    firmware.edit_source("2654435761u", "2654435763u")

    text = firmware.link()

    assert (PROFILE in text, PLAN in text) == (False, True)
    assert results() == uncached(firmware)


@pytest.mark.parametrize("layout", ["", "split = true"])
def test_an_edit_to_code_that_never_ran_keeps_the_annealing(firmware, shared, layout):
    use_pipeline(firmware, layout)
    assert "steps" not in firmware.link()
    firmware.source("main.c", pipeline_source(longer=[STAGES - 1]))

    text = firmware.link()

    assert PLAN not in text
    assert re.search(r"it has (\d+) of the search's \1 steps", text)
    assert results() == uncached(firmware)


def test_a_search_goes_on_from_the_last_step_that_the_cache_has(firmware, shared):
    use_pipeline(firmware)
    firmware.link()
    first, store = results(), Store(shared, 1 << 20, False)
    for path in list(shared.iterdir()):
        if isinstance(steps := decode(store.get(path.stem)), list):
            store.put(path.stem, encode(steps[::2]))
        else:
            path.unlink()

    assert "of the search's" in link_afresh(firmware)

    assert results() == first


@pytest.mark.parametrize("edit", ["contents", "link", "stdin"])
def test_a_profile_depends_on_what_its_run_read(firmware, shared, edit):
    firmware.source("main.c", READER)
    for name, text in {"a.txt": "abc", "b.txt": "uvwxyz", "typed": "link.txt"}.items():
        firmware.write(name, text)
    Path("link.txt").symlink_to("a.txt")
    firmware.configure(workload=f'{WORKLOAD}stdin = "typed"\n{WORKLOAD.replace("typ", "atyp")}')
    firmware.link()
    first = results()
    if edit == "link":
        Path("link.txt").unlink()
        Path("link.txt").symlink_to("b.txt")
    else:
        firmware.write({"contents": "a.txt", "stdin": "typed"}[edit], "b.txt")

    assert "profile of 1 of 2 workloads" in firmware.link()

    assert results()["profile.json"] != first["profile.json"]
    assert results() == uncached(firmware)


def test_a_cached_run_names_the_files_of_this_folder(firmware, shared):
    firmware.source("main.c", READER)
    firmware.write("a.txt", "abc")
    firmware.configure(workload=f'{WORKLOAD}args = ["a.txt"]')
    firmware.link()
    shutil.copytree(".", "../other", ignore=WITHOUT_RESULTS)
    os.chdir("../other")

    assert PROFILE in firmware.link()

    assert str(Path("a.txt").resolve()) in Path("fw.elf.pgo/inputs.txt").read_text().splitlines()


@pytest.mark.parametrize("damage", ["bit", "cut", "swap", "newer", "empty"])
def test_a_damaged_entry_is_made_again(firmware, shared, damage):
    firmware.link()
    first, entries = results(), {path: path.read_bytes() for path in shared.iterdir()}
    *others, last = entries.values()
    for (path, data), other in zip(entries.items(), [last, *others], strict=True):
        flipped = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
        newer = data.replace(b"cache 1", b"cache 2")
        damaged = {"bit": flipped, "cut": data[:70], "swap": other, "newer": newer, "empty": b""}
        path.write_bytes(damaged[damage])

    assert link_afresh(firmware).count("is damaged") == (0 if damage == "empty" else 3)

    assert results() == first
    assert {path: path.read_bytes() for path in shared.iterdir()} == entries


def test_a_well_formed_entry_with_another_plan_is_not_taken(firmware, shared):
    firmware.link()
    first, store = results(), Store(shared, 1 << 20, False)
    stored = {path.stem: decode(store.get(path.stem)) for path in shared.iterdir()}
    ((key, (_, *rest)),) = [(k, value) for k, value in stored.items() if isinstance(value, tuple)]
    firmware.plan(fast=["cold"])
    store.put(key, encode((Path("kept.toml").read_bytes(), *rest)))

    assert PLAN not in link_afresh(firmware)

    assert results() == first


def test_a_cached_layout_is_still_verified(firmware, shared):
    hot = "APART int hot(int v) { for (int i = 0; i < 9; i++) v = v * v + i; return v; }\n"
    main = "int main(void) { for (int i = 0; i < 99; i++) hot(i); show(~(unsigned)hot); return 0; }"
    firmware.source("main.c", hot + main)
    firmware.configure('pin = ["hot"]')
    firmware.refused(1)

    text = firmware.refused(1)

    assert PLAN in text
    assert "verification failed" in text


def test_the_limit_drops_what_was_used_longest_ago_and_nothing_else(tmp_path):
    store, keys = Store(tmp_path, 2500, False), [f"{number:064x}" for number in range(3)]
    strangers = [tmp_path / name for name in ("notes.txt", "mine.pgo-cache", "0" * 16 + ".partial")]
    for path in (*strangers, tmp_path / ("1" * 16 + ".partial")):
        path.write_bytes(bytes(9000))
    for key in keys:
        store.put(key, np.random.default_rng(1).bytes(1000))
    for path in set(tmp_path.iterdir()) - {strangers[2]}:
        os.utime(path, (1, 1 + (path.stem == keys[2])))
    store.get(keys[0])

    store.tidy()

    assert [store.get(key) is not None for key in keys] == [True, False, True]
    assert {path for path in tmp_path.iterdir() if path.stem not in keys} == set(strangers)


def test_pgo_toml_names_the_folder_and_its_size(firmware):
    stored = set()
    for budget in (300, 500, 700, 900):
        firmware.source("main.c", pipeline_source())
        configure(firmware, '[cache]\nfolder = "../kept"\nsize = "2K"', budget)
        firmware.link()
        stored |= set(Path("../kept").iterdir())

    assert stored > set(Path("../kept").iterdir())
    assert 0 < sum(path.stat().st_size for path in Path("../kept").iterdir()) <= 2048
    assert not Path("fw.elf.pgo/cache").exists()


def test_without_a_named_folder_nothing_is_kept_outside_the_build(firmware, tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))

    firmware.link()

    assert {path.parent for path in tmp_path.rglob("*.pgo-cache")} == {
        Path("fw.elf.pgo/cache").absolute()
    }
    assert not (tmp_path / "home").exists()


def test_the_profile_command_uses_a_named_cache(firmware, shared):
    run(*firmware.command())

    texts = [firmware.tool("profile", "fw.elf", "-o", name).text for name in "ab"]

    assert [PROFILE in text for text in texts] == [False, True]
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_a_cache_that_cannot_be_written_fails_no_build(firmware, shared):
    shared.write_text("a file")

    assert "cannot write to it" in firmware.link()


def test_a_word_for_the_size_is_refused(firmware, monkeypatch):
    monkeypatch.setenv("PGO_LAYOUT_CACHE_SIZE", "large")

    assert "PGO_LAYOUT_CACHE_SIZE: 'large' is not a size" in firmware.refused(2)


_leaves = st.none() | st.integers(-(1 << 63), 1 << 63) | st.text() | st.binary() | st.just("\udcff")
_values = st.recursive(
    _leaves | st.builds(Span, st.integers(0, 9), st.integers(0, 9)),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(_leaves, inner),
    max_leaves=8,
)


@settings(max_examples=100)
@given(_values)
def test_any_value_survives_the_cache(value):
    assert repr(decode(encode(value))) == repr(value)
