"""pgo-tool init -- LINK..., and the link that finds no pgo.toml."""

import tomllib
from pathlib import Path

import pytest
from support.firmware import script_text
from support.images import ITCM

from pgo_tool.config.preset import load_preset

PLAIN = script_text("plain").replace("  ITCM (rwx) : ORIGIN = 0, LENGTH = 16K\n", "")
HEAP = "void *volatile p; void *_sbrk(int n) { return 0; } void early_init(void) { p = _sbrk; }"


@pytest.fixture
def project(firmware):
    firmware.script(PLAIN)
    Path("pgo.toml").unlink()
    return firmware


def init(project, *flags):
    said = project.tool("init", "--force", "--", *project.command(), *flags).expect(0)
    return tomllib.loads(Path("pgo.toml").read_text()), said


def with_handlers(project, chip):
    names = load_preset(chip).interrupts
    lines = (f".global {name}_IRQHandler\n{name}_IRQHandler = 1\n" for name in names)
    project.source("handlers.s", "".join(lines))


def touching(address):
    return f"void early_init(void) {{ *(volatile int *){address} = 1; }}"


@pytest.mark.parametrize("cpu", ["m0", "m0plus", "m3", "m4", "m7", "m23", "m33", "m55"])
def test_the_processor_comes_from_the_objects(project, cpu):
    project.cpu = [f"-mcpu=cortex-{cpu}", "-mthumb"]
    project.source("main.c", "int main(void) { return 0; }")
    command = [word for word in project.command() if word not in project.cpu]

    project.tool("init", "--", *command, "-nostdlib", "-Wl,--unresolved-symbols=ignore-all").expect(
        0
    )

    assert f'cpu = "cortex-{cpu}"' in Path("pgo.toml").read_text()
    assert not Path("fw.elf").exists()


@pytest.mark.parametrize("section", [".build_attributes 0", "/DISCARD/"])
def test_a_script_may_rename_or_discard_the_attributes(project, section):
    project.script(PLAIN + f"SECTIONS {{ {section} : {{ *(.ARM.attributes) }} }}")

    assert init(project)[0]["target"]["cpu"] == "cortex-m7"


def test_a_script_without_regions_gets_a_file_that_works(project):
    project.script(script_text("regionless"))

    project.link()

    assert project.report["workloads"][0]["baseline"]["misses"] > 0


def test_defsym_and_a_second_script_give_the_regions(project):
    project.script(script_text("plain").replace("ITCM (", "quick ("))
    project.edit_script("0, LENGTH = 16K", "at, LENGTH = size")
    project.write("sizes.ld", "size = 12K;")
    project.link_flags[:0] = ["-Wl,--defsym=at=0", "-T", "sizes.ld"]

    assert "hot code goes to quick" in init(project)[1]


@pytest.mark.parametrize("chip", ["stm32f722", "stm32f767", "stm32h723"])
def test_the_handlers_tell_the_chip(project, chip):
    with_handlers(project, chip)

    found = load_preset(init(project)[0]["target"]["preset"])

    assert found.interrupts == load_preset(chip).interrupts


def test_a_macro_tells_the_chip_and_a_comment_does_not(project):
    project.script("/* STM32F746ZG */" + PLAIN)

    assert "preset" not in init(project)[0]["target"]
    assert init(project, "-DSTM32H753xx")[0]["target"]["preset"].startswith("stm32h753")
    assert "preset" not in init(project, "-DSTM32F407xx")[0]["target"]  # It has another core.


def test_a_symbol_outweighs_a_region_that_is_no_memory(project):
    project.edit_script("MEMORY\n{", "MEMORY\n{ TABLES : ORIGIN = 0x20050000, LENGTH = 2K\n")
    project.source("config.s", ".global CONFIG_SOC_STM32F746XX\nCONFIG_SOC_STM32F746XX = 1\n")

    assert init(project)[0]["target"]["preset"].startswith("stm32f746")


def test_the_clock_controller_tells_the_family_and_itcm_needs_no_region(project):
    project.source("clock.c", touching("0x40023800"))

    assert init(project)[0]["target"]["preset"].startswith("stm32f7")
    project.write("pgo.toml", Path("pgo.toml").read_text() + 'pin = ["mix"]')
    project.link()

    assert "mix" in project.functions_in(ITCM)


def test_a_scripts_name_alone_gives_no_memory_that_the_script_lacks(project):
    project.cpu = ["-mcpu=cortex-m4", "-mthumb"]
    project.write("STM32F303RE.ld", PLAIN.replace("128K", "48K"))
    project.link_flags[-1] = "STM32F303RE.ld"

    config, _ = init(project)

    assert [(table["name"], table["holds"]) for table in config["memory"]] == [("CCM", [])]


def test_shared_ram_gets_a_budget_and_the_file_works(project):
    project.cpu = ["-mcpu=cortex-m0plus", "-mthumb"]
    project.source("heap.c", HEAP)

    config, said = init(project)
    project.write("pgo.toml", Path("pgo.toml").read_text() + 'pin = ["mix"]')
    project.link()

    assert config["memory"][0] == {"name": "RAM", "holds": ["code"], "budget": "31K"}
    assert "31K of the 127K that the heap and the stack can grow into" in said
    assert "mix" in project.functions_in(range(0x20000000, 0x20008000))


@pytest.mark.parametrize(("heap", "room"), [("", 4096), (HEAP, 0)])
def test_ccm_inside_the_datas_region_is_left_to_a_heap(project, heap, room):
    project.cpu = ["-mcpu=cortex-m4", "-mthumb"]
    project.source("heap.c", heap)
    table = '[[memory]]\nname = "CCM"\nbudget = "4K"'
    project.configure(target='[target]\npreset = "stm32g474"', fast=table, slow="")

    project.link()

    assert sum(fast["room"] for fast in project.report["fast"]) == room


def test_a_link_without_a_file_writes_one(project):
    said = project.link()

    assert f"Wrote {Path('pgo.toml').absolute()}" in said and "[[workload]]" in said
    assert "Wrote" not in project.link()


def test_a_link_that_fails_writes_no_file(project):
    outcome = project.tool("init", "--", *project.command(), "lost.o")

    assert "the project's own link failed" in outcome.refusal(2)
    assert not Path("pgo.toml").exists()


@pytest.mark.parametrize("cpu", ["cortex-m55", "cortex-m85"])
def test_armv8_1m_switches_its_itcm_on(firmware, cpu):
    firmware.cpu = ["-mcpu=cortex-m55+nomve", "-mthumb"]
    target = f'[target]\ncpu = "{cpu}"'
    firmware.configure('pin = ["mix"]', target)

    firmware.link()

    assert "mix" in firmware.functions_in(ITCM)
    assert (0xE001E010).to_bytes(4, "little") in firmware.flat()


@pytest.mark.parametrize("has_stack", [False, True])
def test_a_dtcm_that_no_preset_knows_takes_data_and_keeps_room_for_its_stack(project, has_stack):
    project.script(PLAIN + "MEMORY { DTCM (rw) : ORIGIN = 0x30000000, LENGTH = 16K }")
    if has_stack:
        project.edit_script("ORIGIN(RAM) + LENGTH(RAM)", "0x30004000")
    project.compile_flags.append("-fdata-sections")
    project.source(
        "main.c",
        "volatile unsigned sums[4096]; const unsigned table[256] = {1, 2};"
        "int main(void) { for (unsigned i = 0; i < 99999; i++)"
        " sums[i & 4095] += table[i >> 4 & 255]; show(sums[1]); return 0; }",
    )

    config, said = init(project)
    project.link()

    table = next(table for table in config["memory"] if table["name"] == "DTCM")
    assert (table.get("budget"), table.get("dma")) == ("3K" if has_stack else None, None)
    assert "hot data goes to DTCM" in said
    assert project.address("table") in range(0x30000000, 0x30004000)
