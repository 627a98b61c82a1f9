"""`split = true`, through the whole link step."""

import random
import re
from pathlib import Path

import pytest
from split.shuffle import link_at_random, random_chains
from split.subject import Subject, use
from support.compilers import FPU
from support.images import ITCM
from support.processes import run
from support.tables import FAST, TARGET, cached_memory, uncached_memory

from pgo_tool.isa.thumb import encode
from pgo_tool.pipeline.choice import candidates
from pgo_tool.pipeline.plans import splitting
from pgo_tool.pipeline.plans.splitting import read_source
from pgo_tool.profile.attribute import attribute
from pgo_tool.simulate.run import run_workloads
from pgo_tool.split.immediates import without_built_words
from pgo_tool.split.program import SplitProgram
from pgo_tool.support.errors import FirmwareError

SPLIT = "split = true"
CACHED, UNCACHED = cached_memory(256, line=32), uncached_memory(3)
SMALL = FAST + "budget = 200\n"

# Each stage has a hot path that is strewn between cold ones.
SPARSE = """
volatile unsigned alarm, log_book[64];
const char ballast[20000] = {1};
#define COLD(n) log_book[n] = value * n; log_book[n + 1] += value; log_book[n + 2] ^= value >> 3;
#define STEP(n) value = value * 5 + n; \\
    if (__builtin_expect(alarm != n, 0)) value ^= value >> 7; else { COLD(n) COLD(2 * n) }
#define STAGE(n) APART unsigned stage##n(unsigned value) \\
    { STEP(n + 1) STEP(n + 5) STEP(n + 9) return value; }
STAGE(0) STAGE(1) STAGE(2) STAGE(3) STAGE(4) STAGE(5) STAGE(6) STAGE(7)
int main(void)
{
    unsigned value = ballast[alarm];
    for (int i = 0; i < 300; i++)
        value = stage0(stage1(stage2(stage3(stage4(stage5(stage6(stage7(value))))))));
    show(value);
    return 0;
}
"""


@pytest.fixture
def sparse(firmware):
    firmware.source("main.c", SPARSE)
    firmware.configure(SPLIT, fast=SMALL, slow=CACHED)
    return firmware


def copies(firmware):
    return {name for name, _ in firmware.symbols(kinds=["STT_FUNC"]) if ".pgo." in name}


@pytest.mark.parametrize(
    ("fast", "slow"),
    [(SMALL, CACHED), ("", CACHED), (FAST + "budget = 700\n", UNCACHED)],
    ids=["both", "no fast memory", "no cache"],
)
def test_hot_paths_beat_whole_functions(sparse, fast, slow):
    sparse.configure(fast=fast, slow=slow)
    sparse.link()
    whole = sparse.cycles
    sparse.configure(SPLIT, fast=fast, slow=slow)

    assert "verified against the baseline: output" in sparse.link()

    assert sparse.cycles < whole
    assert "stage3.pgo.0" in copies(sparse)
    assert bool(copies(sparse) & sparse.functions_in(ITCM)) == bool(fast)
    assert len(sparse.flat()) <= 1.15 * len(sparse.flat("fw.elf.pgo/baseline.elf"))


@pytest.mark.parametrize("variant", ["lld-19", "lto", "library", "late copy"])
def test_other_projects_are_split(sparse, variant):
    if variant == "lto":
        sparse.compile_flags.append("-flto")
        sparse.link_flags += ["-flto", "-ffunction-sections"]
    elif variant == "library":
        sparse.compile_flags = ["-O2"]
        sparse.archive("libstages.a", "main.c")
    elif variant == "late copy":
        sparse.configure(SPLIT, TARGET + 'copy-before = "main"', SMALL, CACHED)
    else:
        sparse.use_linker(variant)

    assert "verified against the baseline: output" in sparse.link()

    assert "stage3.pgo.0" in copies(sparse)


@pytest.mark.parametrize("free", [0, 150, 400, 900])
def test_nearly_full_flash_never_overflows(sparse, free):
    sparse.link()
    size = len(sparse.flat("fw.elf.pgo/baseline.elf")) + free
    sparse.edit_script("LENGTH = 512K", f"LENGTH = {size}")

    text = sparse.link()

    assert len(sparse.flat()) <= size
    assert bool(copies(sparse)) != bool(re.search("No hot path is copied|baseline is pub", text))


def test_a_short_cold_path_is_copied_and_a_long_one_is_not(sparse):
    short = """__asm__ volatile("cmp %1, #0; beq 1f; nop; adds %0, #77; 1:" \\
        : "+l"(value) : "l"(alarm) : "cc"); STEP(n + 1)"""
    sparse.edit_source("STEP(n + 1)", short)

    sparse.link()

    listing = run("arm-none-eabi-objdump", "-d", "fw.elf")
    copied = "".join(re.findall(r"(?s)<stage3\.pgo\.\d+>:\n(.*?)\n\n", listing))
    assert "#77" in copied
    assert "\tstr" not in copied


def test_copies_leave_room_for_padding(sparse, monkeypatch):
    allowances, link_ordered = [], splitting.link_ordered
    monkeypatch.setattr(
        splitting, "link_ordered", lambda *a: allowances.append(a[-1]) or link_ordered(*a)
    )
    for size in range(1000, 3000, 250):
        sparse.source("main.c", SPARSE.replace("20000", str(size)))
        allowances.clear()
        sparse.link()
        assert min(allowances) >= 0.005 * len(sparse.flat("fw.elf.pgo/baseline.elf"))


def test_functions_that_no_rule_takes_are_split_as_well(sparse):
    sparse.link()
    usual = sparse.cycles
    sparse.edit_script("*(.text*)", "")

    sparse.link()

    assert ".text.stage3" in sparse.sections("fw.elf.pgo/baseline.elf")
    assert copies(sparse)
    assert sparse.cycles == pytest.approx(usual, rel=0.05)


def test_an_excluded_function_is_left_alone(sparse):
    sparse.configure(SPLIT + '\nexclude = ["stage3"]', fast=SMALL, slow=CACHED)
    sparse.link()

    assert {name.partition(".")[0] for name in copies(sparse) if "stub" not in name} >= {"stage4"}
    assert "stage3.pgo.0" not in copies(sparse)


def test_whole_functions_are_published_where_splitting_loses(sparse, monkeypatch):
    def split_badly(project, _, rules):
        units = range(len(project.image.units))
        return link_at_random(project, rules, read_source(project, rules), units, 1)

    monkeypatch.setattr(candidates, "link_split", split_badly)
    sparse.configure(fast=FAST, slow=CACHED)
    sparse.link()
    whole = sparse.flat()
    sparse.configure(SPLIT, fast=FAST, slow=CACHED)

    assert "No hot path is copied: whole functions are as fast." in sparse.link()

    assert sparse.flat() == whole


def test_another_cpu_is_not_supported(sparse):
    sparse.cpu = ["-mcpu=cortex-m0plus", "-mthumb"]
    sparse.configure(SPLIT, TARGET.replace("m7", "m0plus"), SMALL, CACHED)

    assert "split = true is not supported on 'cortex-m0plus'" in sparse.link()

    assert not copies(sparse)


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m33"])
def test_other_thumb_2_cpus_are_split(sparse, cpu):
    sparse.cpu = [f"-mcpu={cpu}", "-mthumb"]
    sparse.configure(SPLIT, TARGET.replace("cortex-m7", cpu), SMALL, CACHED)
    sparse.link()

    assert "stage3.pgo.0" in copies(sparse)


def keep_plan(firmware):
    firmware.link()
    firmware.configure(firmware.keep_plan(), fast=SMALL, slow=CACHED)


def test_a_plan_replays_to_the_same_bytes(sparse):
    keep_plan(sparse)
    searched = sparse.flat()

    sparse.link()

    assert copies(sparse)
    assert sparse.flat() == searched


def with_stage(number, body):
    own = f"APART unsigned stage{number}(unsigned value) {{ {body} return value; }}"
    return SPARSE.replace(f" STAGE({number}) ", f" {own} ")


def places(firmware):
    """For each copy of a stage but the third, its address in flash, or None in fast memory."""
    return {
        name: None if (address := firmware.address(name)) in ITCM else address
        for name in copies(firmware)
        if re.fullmatch(r"stage[^3]\.pgo\.\d+", name)
    }


@pytest.mark.parametrize("key", ["plan", "start-from"])
@pytest.mark.parametrize("steps", [(4, 8), (4, 8, 12, 14)], ids=["shorter", "longer"])
def test_an_edit_redoes_only_the_copies_of_its_function(sparse, key, steps):
    sparse.configure(SPLIT, fast="", slow=CACHED)
    sparse.link()
    sparse.keep_plan()
    before = places(sparse)
    sparse.configure(f'{SPLIT}\n{key} = "kept.toml"\nmin-gain = 50', fast="", slow=CACHED)
    sparse.source("main.c", with_stage(3, " ".join(f"STEP({n})" for n in steps)))

    text = sparse.link()

    assert key != "plan" or "stage3 has changed, so its hot paths are copied anew" in text
    assert "stage3.pgo.0" in copies(sparse)
    assert places(sparse) == before and len(before) >= 7


def test_a_copy_that_outgrows_fast_memory_evicts_no_more_than_it_must(sparse):
    sparse.configure(SPLIT, fast=FAST + "budget = 700\n", slow=UNCACHED)
    sparse.link()
    before = places(sparse)
    assert before["stage1.pgo.0"] is None
    sparse.configure(sparse.keep_plan(), fast=FAST + "budget = 700\n", slow=UNCACHED)
    sparse.source("main.c", with_stage(1, "STEP(2) STEP(6) STEP(10) STEP(12) STEP(14)"))

    assert "stays in slow memory: it no longer fits" in sparse.link()

    after = places(sparse)
    assert after.keys() == before.keys() and "stage3.pgo.0" in copies(sparse)
    assert sum((after[name] is None) != (before[name] is None) for name in before) <= 2


def test_a_plan_outlives_a_function_that_it_splits(sparse):
    keep_plan(sparse)
    before = places(sparse)
    sparse.source("main.c", SPARSE.replace("stage3(stage4", "(stage4"))

    assert "is no longer in the program" in sparse.link()

    assert places(sparse).keys() == before.keys()


def test_without_a_workload_a_changed_function_is_left_whole(sparse):
    keep_plan(sparse)
    before = places(sparse)
    sparse.configure('plan = "kept.toml"', fast=SMALL, slow=CACHED, workload="")
    sparse.source("main.c", with_stage(3, "STEP(4) STEP(8)"))

    assert "stage3 has changed, so it is no longer split" in sparse.link()

    assert places(sparse).keys() == before.keys() and "stage3.pgo.0" not in copies(sparse)


@pytest.mark.parametrize("blocks", ["[ 3,]", "[ 0, 0,]"])
def test_invalid_blocks_in_a_plan_are_chosen_anew(sparse, blocks):
    keep_plan(sparse)
    text, before = Path("kept.toml").read_text(), copies(sparse)
    sparse.write("kept.toml", re.sub(r"blocks = \[.*\]", f"blocks = {blocks}", text, count=1))

    assert sparse.link().count("its hot paths are copied anew") == 1

    assert len(copies(sparse)) == len(before)


@pytest.mark.parametrize("is_wrong", [False, True])
def test_copies_build_the_constants_that_would_wait(firmware, monkeypatch, is_wrong):
    firmware.cpu = FPU
    use(firmware, "forms.s")
    subject, build = Subject(firmware), encode.set_word
    indexes = filter(subject.source.flow, range(len(subject.project.image.units)))
    chains = [c for i in indexes for c in random_chains(subject.source, i, random.Random(1), 1.0)]
    monkeypatch.setattr(encode, "set_word", lambda register, word: build(register, word ^ is_wrong))

    linked = subject.link(chains, fast=0.5)

    assert any(fragment.immediates for fragment in linked.routed.program.fragments)
    if is_wrong:
        with pytest.raises(FirmwareError, match=r"'movw .* is not the 'ldr"):
            subject.check(linked)
    else:
        subject.check(linked)
        after = subject.run(linked).evidence
        loading = subject.link([chain._replace(immediates=False) for chain in chains], fast=0.5)
        before = subject.run(loading).evidence
        assert (after.ticks, after.path) == (before.ticks, before.path)


def test_a_copy_that_builds_its_constants_still_pays_for_its_jump_table(firmware):
    cases = "".join(f"case {n}: return value * {2 * n + 3} ^ 0x1234567{n};" for n in range(8))
    firmware.source(
        "main.c",
        f"APART unsigned pick(unsigned n, unsigned value) {{ switch (n) {{ {cases} }} return 0; }}"
        "int main(void) { unsigned v = 1; for (int i = 0; i < 8; i++) v = pick(i, v); show(v); }",
    )
    firmware.configure(target=TARGET + "data-cache = { size = 256, ways = 2, line = 32 }")
    subject = Subject(firmware)
    project, chain = subject.project, subject.chain("pick")._replace(immediates=True)
    runs = run_workloads(project.board, project.config.workloads, True)
    profile = attribute(project.image, runs, [1.0], project.objects)

    def offsets_read(profile):
        data = profile.workloads[0].data
        return set(data.offsets[data.trace == [o.key for o in data.objects].index(chain.unit)])

    spared = without_built_words(profile, SplitProgram(subject.source, [chain], frozenset()))

    (table,) = (block.end for block in subject.flow("pick").blocks.values() if block.cases)
    assert offsets_read(profile) > offsets_read(spared) == set(range(table, table + 8))


def test_a_wrong_exit_that_no_workload_takes_fails_the_link(sparse, monkeypatch):
    branch = encode.branch

    def astray(condition, distance, size):
        return branch(condition, distance + 2 * (condition < encode.ALWAYS and size == 4), size)

    monkeypatch.setattr(encode, "branch", astray)

    assert "verification failed: the split image differs at" in sparse.refused(1)


def test_a_case_that_the_sampled_trace_lacks_takes_its_usual_time(sparse, monkeypatch):
    monkeypatch.setattr("pgo_tool.profile.attribute._MOST_STEPS", 2000)
    cases = "".join(f"case {n}: COLD({n}) COLD({n + 20}) break;" for n in range(1, 9))
    body = f"switch (n) {{ case 0: alarm = 0; break; {cases} }}"
    pick = f"APART void pick(unsigned n, unsigned value) {{ {body} }}"
    sparse.edit_source("int main", f"{pick}\nint main")
    start = "*(volatile int *)0xE000E014 = 0xFFFFFF; *(volatile int *)0xE000E010 = 5; pick(3, 1);"
    sparse.edit_source("    for (int i = 0;", f"{start} for (int i = 0;")
    sparse.edit_source("value = stage0(", "pick(0, value), value = stage0(")
    sparse.edit_source("show(value);", "show(value + *(volatile int *)0xE000E018);")
    sparse.link()
    assert any(name.startswith("pick.") for name in copies(sparse))
