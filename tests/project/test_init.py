"""pgo-tool init never proposes a wrong memory. The maps are in the form of their vendors'."""

import re
import tomllib
from pathlib import Path

import pytest
from support.processes import tool

RAM = "RAM rwx 0x20000000 64K"
STM32 = "FLASH rx 0x08000000 512K"


def memory_command(regions):
    rows = (region.split() for region in regions.split(","))
    lines = (f"{n} ({a}) : ORIGIN = {o}, LENGTH = {size}" for n, a, o, size in rows)
    return "MEMORY {\n" + "\n".join(lines).replace("(-)", "") + "\n}\n"


def init(text, *words):
    Path("memory.x").write_text(text)
    tool("init", *words, "memory.x").expect(0)
    return Path("pgo.toml").read_text()


def fast_tables(text):
    return [table for table in tomllib.loads(text)["memory"] if table.get("holds")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("regions", "suggested"),
    [
        ("m_interrupts RX 0 1K, m_text RX 0x410 500K, m_data RW 0x1fff0000 64K", "m_data"),
        ("m_fast_text RX 0x1000 4K, m_text RX 0x2000 500K, m_data RW 0x1fff0000 64K", "m_data"),
        ("itcm rwx 0x00200000 1M, flash rx 0x08000000 1M, sram1 rwx 0x20010000 240K", "sram1"),
        (f"MBR - 0 4K, SOFTDEVICE - 4K 152K, FLASH - 156K 64K, DFU - 0x80000 64K, {RAM}", "RAM"),
        (f"FASTBOOT rwx 0 32K, FLASH rx 32K 224K, {RAM}", "RAM"),
        (f"PARAMS r 0x08080000 16K, {STM32}, {RAM}", "RAM"),
        (f"{STM32}, FAST_CCM rwx 0x10000000 64K, {RAM}", "RAM"),
        (f"{STM32}, CODE_RAM rwx 0x10000000 10K, RAM rwx 0x20000000 32K", "RAM"),
        (f"FLASH rx 0 1M, RAM_CODE rwx 0x10000000 64K, {RAM}", "RAM"),
        (f"{STM32}, ITCM rwx 0 0, {RAM}", "RAM"),
        (f"{STM32}, ITCMRAM rx 0 32K, {RAM}", "ITCMRAM"),
        (f"{STM32}, BKPSRAM rw 0x40024000 4K", None),
    ],
)
def test_nothing_doubtful_is_picked_and_only_ram_is_suggested(regions, suggested):
    text = init(memory_command(regions))

    assert not any("code" in table["holds"] for table in fast_tables(text))
    assert re.findall(r'# name = "(\w+)"', text) == [suggested] * bool(suggested)


@pytest.mark.parametrize(
    ("regions", "name", "alias"),
    [
        (f"FLASH rx 0 512K, {RAM}, CODE_RAM rwx 0x800000 48K", "CODE_RAM", 0x20000000),
        (f"FLASH rx 0 512K, {RAM}, SRAMX rwx 0x04000000 32K", "SRAMX", None),
        (f"FLASH rwx 0x60000000 2M, ITCM rwx 0 96K, {RAM}", "ITCM", None),
        (f"FLASH rx 0x00400000 2M, ITCM rwx 0 32K, {RAM}", "ITCM", None),
    ],
)
def test_fast_ram_is_picked_with_its_alias_and_without_a_budget(regions, name, alias):
    text = init(memory_command(regions))

    (table,) = fast_tables(text)
    assert (table["name"], table.get("alias"), table.get("budget")) == (name, alias, None)
    assert ("# budget =" in text) == bool(alias)


def test_a_core_that_has_no_itcm_gets_none():
    text = init(memory_command(f"{STM32}, ITCM rwx 0 16K, {RAM}"), "--cpu", "cortex-m3")

    assert not fast_tables(text)


def test_a_presets_itcm_is_off_where_the_script_has_none():
    text = init(memory_command(f"FLASH rx 0x60000000 8M, {RAM}"), "--preset", "imxrt1062")

    assert [(t["name"], t["holds"]) for t in tomllib.loads(text)["memory"]] == [("ITCM", [])]


def test_the_script_says_that_the_core_is_risc_v():
    text = init('OUTPUT_ARCH("riscv")\n' + memory_command(f"FLASH rx 0 256K, {RAM}"))

    assert tomllib.loads(text)["target"]["cpu"] == "rv32imac"


def test_a_script_for_either_kind_of_core_leaves_the_processor_to_the_link():
    sections = "SECTIONS { __global_pointer$ = .; .ARM.exidx : { *(.ARM.exidx*) } >FLASH }"
    text = init(memory_command(f"FLASH rx 0 256K, {RAM}") + sections)

    assert tomllib.loads(text)["target"]["cpu"] == "auto"


def test_a_memory_file_may_place_a_data_section():
    text = init(memory_command(f"{STM32}, {RAM}") + "SECTIONS { .box : { *(.box) } >RAM }")

    assert tomllib.loads(text)["memory"][0]["name"] == "FLASH"


def test_sizes_come_from_another_script():
    Path("sizes.ld").write_text("flash_size = 2M;")
    script = memory_command(f"FLASH rx 0x30000000 flash_size, {RAM}")
    Path("memory.x").write_text(script)

    assert "the script that sets flash_size" in tool("init", "memory.x").expect(0)
    assert "RAM" not in Path("pgo.toml").read_text()
    assert '# name = "RAM"' in init(script, "--force", "sizes.ld")


@pytest.mark.parametrize(
    ("cpu", "region", "is_proposed"),
    [
        ("cortex-m7", "DTCMRAM rwx 0x30000000 64K", True),
        ("cortex-m4", "CCMRAM rw 0x30000000 64K", True),
        ("rv32imac", "DLM rw 0x90000000 32K", True),
        ("cortex-m4", "DTCM rwx 0x30000000 64K", False),  # It has none.
        ("cortex-m7", "DTCM_DMA rwx 0x30000000 64K", False),
        ("cortex-m7", "DTCM rwx 0x20000000 32K", False),  # The variables are there already.
    ],
)
def test_a_region_for_data_is_proposed_without_a_preset(cpu, region, is_proposed):
    text = init(memory_command(f"FLASH rx 0x00400000 2M, {RAM}, {region}"), "--cpu", cpu)

    tables = [table for table in fast_tables(text) if "variables" in table["holds"]]
    assert (
        tables == [{"name": region.split()[0], "holds": ["constants", "variables"]}] * is_proposed
    )
    assert ("data-cache" in text) == is_proposed
