"""Loads and stores through a whole link: the report, the profile, the search and the switches."""

import json
import re
from pathlib import Path

import pytest
from pipeline.test_data_placement import use_risc_v
from relink.forms import under_each_linker, use_form
from support.processes import run
from support.tables import FAST, WORKLOAD, uncached_memory

from pgo_tool.profile.stored import encode_profile, read_profile
from pgo_tool.project.from_elf import read_program

TARGET = '[target]\ncpu = "cortex-m7"\ndata-cache = { size = 256, ways = 2, line = 32 }\n'
FLASH = '[[memory]]\nname = "FLASH"\nmiss-cycles = 40\ncache = { size = "4K", ways = 2, line = 32 }'
SLOW = FLASH + '\n[[memory]]\nname = "RAM"\nmiss-cycles = 12\n'
PROGRAM = r"""
#define KEPT __attribute__((noipa))
const unsigned table[256] = {1, 2, 3};
volatile unsigned char first, second;
extern volatile unsigned end[];
KEPT unsigned plain(unsigned n) { __asm__ volatile(".rept 60\n nop\n .endr"); return n + 1; }
KEPT unsigned pooled(unsigned n) {
    __asm__ volatile(".rept 3\n ldr r3, 1f\n b 2f\n .balign 32\n 1: .word 0\n 2:\n .endr" ::: "r3");
    return n + 1;
}
KEPT void step(unsigned n) {
    volatile unsigned local = n;
    for (unsigned i = 0; i < 256; i += 8) first = ((const volatile unsigned *)table)[i];
    second;
    end[8] = local;
}
int main(void) {
    ENABLE;
    for (unsigned n = 0; n < 300; n = plain(pooled(n)) - 1) step(n);
    return 0;
}
"""
ENABLE = "*(volatile unsigned *)0xE000ED14 |= 3 << 16"


@pytest.fixture
def project(firmware):
    firmware.source("main.c", PROGRAM.replace("ENABLE", ENABLE))
    firmware.compile_flags.append("-fdata-sections")
    firmware.configure(target=TARGET, slow=SLOW)
    return firmware


def test_the_report_counts_by_object_and_by_function(project):
    assert "never enables" not in project.link()

    report = project.report
    objects = {each["name"]: each for each in report["objects"]}
    used = {name: each["baseline"] for name, each in objects.items() if each["baseline"]}
    assert (used["table"]["loads"], used["table"]["misses"]) == (300 * 32, 300 * 32)
    assert used["table"]["stall_cycles"] == 40 * 300 * 32
    assert used["first"]["stores"] - used["second"]["stores"] in range(300 * 32 - 1, 300 * 32 + 2)
    assert (used["first"]["loads"], used["second"]["loads"]) == (0, 300)
    assert (used["heap"]["stores"], used["pooled"]["loads"]) == (300, 900)
    assert used["stack"]["stores"] >= 300
    kinds = [objects[name]["kind"] for name in ("table", "first", "pooled")]
    assert kinds == ["constants", "variables", "code"]
    for image in ("baseline", "optimized"):
        total = sum(each[image]["misses"] for each in report["objects"] if each[image])
        assert total == report["workloads"][0][image]["data_misses"]
    alone = project.tool("profile", "fw.elf.pgo/baseline.elf", "-o", "alone.json").expect(0)
    assert f" {report['workloads'][0]['baseline']['data_misses']:,} data misses" in alone
    step = next(each for each in report["functions"] if each["name"] == "step")
    assert step["baseline"]["data_misses"] > 300 * 32


@pytest.mark.parametrize("is_unified", [False, True])
def test_code_whose_literals_miss_gets_fast_memory(project, is_unified):
    """Both functions stay in the cache, but the table pushes the literals of one out."""
    fast = FAST + "budget = 192\n"
    if is_unified:  # Five lines of code fit, until three of literals join them.
        project.edit_source(" step(n);", ";")
        project.edit_source(
            "b 2f\\n .balign 32\\n 1: .word 0\\n", "b 2f\\n .balign 32\\n 1: .fill 32\\n"
        )
        slow = FLASH.replace('"4K", ways = 2', "128, ways = 4, unified = true")
        project.edit_source(".rept 60", ".rept 1")
        project.edit_source(".rept 3", ".rept 2")
        project.edit_source("ldr r3, 1f", "ldr r3, 1f\\n ldr r3, 1f + 16")
        project.configure(target='[target]\ncpu = "cortex-m7"', fast=fast, slow=slow)
    else:
        project.configure(target=TARGET, fast=fast, slow=SLOW)

    project.link()

    assert "pooled" in project.functions_in()
    literals = next(each for each in project.report["objects"] if each["name"] == "pooled")
    assert literals["baseline"]["misses"] >= 300
    assert literals["optimized"]["misses"] == 0


def table_and_loop(firmware, first=0, layout=""):
    """Each takes a third of a direct-mapped cache. The table is read from its word `first`."""
    cold = "".join(f"APART void cold{n}(void) {{ NOPS({20 + n}); }}\n" for n in range(130))
    firmware.source(
        "main.c",
        '#define NOPS(n) __asm__ volatile(".rept " #n "\\n nop\\n .endr")\n'
        f"{cold}const unsigned table[256] = {{1, 2}}; volatile int never;\n"
        "APART unsigned hot(const unsigned *word) { NOPS(150); return *word; }\n"
        "int main(void) { unsigned sum = 0;\n"
        f"if (never) {{ {' '.join(f'cold{n}();' for n in range(130))} }}\n"
        f"for (int i = 0; i < 8000; i++) sum += hot(table + {first} + i % 80);\n"
        "show(sum); return 0; }",
    )
    slow = FLASH.replace('"4K", ways = 2', '"1K", ways = 1, unified = true')
    firmware.configure(layout, '[target]\ncpu = "cortex-m7"', "", slow)


@pytest.mark.parametrize(("form", "linker"), under_each_linker(["cubemx", "pico"]))
def test_code_keeps_clear_of_the_constants_in_its_cache(firmware, form, linker):
    use_form(firmware, form, linker)
    for first in (0, 80, 160):
        table_and_loop(firmware, first)

        firmware.link()

        cost = firmware.report["workloads"][0]["optimized"]
        assert cost["misses"] + cost["data_misses"] < 150
    searched = firmware.flat()
    firmware.write("kept.toml", Path("fw.elf.pgo/plan.toml").read_bytes())
    table_and_loop(firmware, first, 'plan = "kept.toml"')
    firmware.link()
    assert firmware.flat() == searched


def test_risc_v_code_keeps_clear_of_constants_at_a_second_address_of_its_flash(firmware):
    use_risc_v(firmware, "")
    firmware.edit_script(
        "RAM : ORIGIN", "DROM (r) : ORIGIN = 0x3c000000, LENGTH = 1M  RAM : ORIGIN"
    )
    firmware.edit_script(
        " *(.rodata* .srodata*) . = ALIGN(4); } >FLASH",
        " } >FLASH .rodata : { *(.rodata* .srodata*) } >DROM",
    )
    cache = 'cache = { name = "one", size = "1K", ways = 1, line = 32, unified = true }\n'
    slow = "".join(uncached_memory(name=name) + cache for name in ("FLASH", "DROM"))
    workload = f'{WORKLOAD}stop = {{ at = "show" }}'
    for first in (0, 80, 160):
        table_and_loop(firmware, first)
        firmware.edit_source("int main", "APART void show(unsigned sum) { never = sum; }\nint main")
        firmware.configure("", '[target]\ncpu = "rv32imc"', "", slow, workload)

        firmware.link()

        cost = firmware.report["workloads"][0]["optimized"]
        assert cost["misses"] + cost["data_misses"] < 150


def test_code_is_ordered_without_a_fixed_end_where_that_would_not_link(firmware):
    table_and_loop(firmware)
    run(*firmware.command("plain.elf"))
    limit = 0x08000000 + len(firmware.flat("plain.elf")) + 420  # The boot copy fits.
    script = Path("board.ld").read_text()
    firmware.script(f'{script}\nASSERT(ADDR(.rodata) + SIZEOF(.rodata) < {limit}, "too long")\n')

    said = firmware.link()

    assert "too long" not in said
    assert "end-offset" not in Path("fw.elf.pgo/plan.toml").read_text()


def profile_of(project, output):
    run(*project.command(output))
    project.tool("profile", output, "-o", f"{output}.json").expect(0)
    return json.loads(Path(f"{output}.json").read_text())["workloads"][0]["data"]


def test_the_profile_does_not_depend_on_addresses(project):
    data = profile_of(project, "one.elf")
    project.edit_script("0x20000000", "0x20000120")
    project.edit_script("LENGTH = 128K", "LENGTH = 64K")
    project.edit_script("0x08000000", "0x08000400")

    moved = profile_of(project, "other.elf")

    counts = [[(o["name"], o["loads"], o["stores"]) for o in d["objects"]] for d in (data, moved)]
    assert counts[0] == counts[1]
    assert ("table", 300 * 32, 0) in counts[0]
    assert all(data[key] == moved[key] for key in ("trace", "offsets", "strides"))
    program = read_program(Path("pgo.toml"), Path("other.elf"))
    profile = read_profile(Path("one.elf.json"), program.image, program.objects).profile
    table = project.address("table", "other.elf")
    assert set(range(table, table + 1024, 32)) < set(profile.workloads[0].data.addresses.tolist())
    again = json.loads(encode_profile(profile, program.image))["workloads"][0]["data"]
    assert all(data[key] == again[key] for key in ("trace", "offsets", "strides"))


def test_a_cache_that_stays_off_is_the_first_thing_said(project):
    switch = ", enable = { address = 0xE000ED14, bits = 0x10000 } }"
    project.edit_source("i < 256", "i < 24")
    project.link()
    on = project.report["workloads"][0]["baseline"]
    project.edit_source("3 << 16", "2 << 16")

    assumed = project.link().splitlines()[1]
    assert project.report["workloads"][0]["baseline"] == on
    project.configure(target=TARGET.replace(" }", switch), slow=SLOW)
    followed = project.link().splitlines()[1]

    assert "count it as on" in assumed
    assert "count it as on" not in followed
    gain = project.report["workloads"][0]["baseline"]["cycles"] / on["cycles"] - 1
    for line in (assumed, followed):
        assert "never enables the data cache" in line
        assert float(re.search(r"([\d.]+)% faster", line)[1]) == pytest.approx(100 * gain, rel=0.05)


def test_a_bootloader_may_have_turned_the_caches_on(project):
    project.edit_source(ENABLE, "")
    project.configure(target=TARGET, slow=SLOW, workload=WORKLOAD)
    assert "never enables the instruction cache" in project.link()

    project.edit_script("0x08000000", "0x08020000")

    assert "never enables" not in project.link()
