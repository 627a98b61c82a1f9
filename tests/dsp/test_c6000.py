"""C6000 files, from the GNU assembler and linker. TI's own tools cannot be installed."""

import re
from pathlib import Path

import pytest
from support.processes import run

from pgo_tool.project.from_elf import read_program

FUNCTIONS = {
    "_c_int00": ["filter", "report"],
    "filter": ["scale"],
    "scale": [],
    "report": ["scale"],
}
SCRIPT = """\
MEMORY
{
  L2SRAM : ORIGIN = 0x00800000, LENGTH = 512K
  DDR : ORIGIN = 0x80000000, LENGTH = 16M
}
ENTRY(_c_int00)
SECTIONS { .text : { *(.text*) } >DDR }
"""
CONFIG = """\
[target]
preset = "c66x"
[[memory]]
name = "L2SRAM"
budget = 32
[[memory]]
name = "MSMC"
budget = 64
[[workload]]
name = "board"
profile = "board.csv"
"""


def assembly(name, callees):
    calls = "".join(f"\tcallp .S2 {callee}, B3\n" for callee in callees)
    return (
        f'\t.section ".text:{name}", "ax"\n\t.balign 32\n\t.global {name}\n'
        f"\t.type {name}, @function\n{name}:\n{calls}"
        f"\tb .S2 B3\n\tnop 5\n\t.size {name}, . - {name}\n"
    )


@pytest.fixture
def c66x(firmware):
    firmware.write("fw.s", "".join(assembly(*item) for item in FUNCTIONS.items()))
    firmware.write("board.csv", "scale,90000\nfilter,900\nreport,9\n_c_int00,1\n")
    firmware.write("pgo.toml", CONFIG)
    firmware.script(SCRIPT)
    run("tic6x-elf-as", "-march=c674x", "fw.s", "-o", "fw.o")
    run("tic6x-elf-ld", "-T", "board.ld", "fw.o", "-o", "fw.out")
    return firmware


def written(firmware, kind):
    firmware.tool("layout", "fw.out", "--format", kind, "-o", "out").expect(0)
    return Path("out").read_text()


def test_functions_and_calls_are_read(c66x):
    units = read_program(Path("pgo.toml"), Path("fw.out")).image.units

    assert {u.name: [units[call.callee].name for call in u.calls] for u in units} == FUNCTIONS
    assert {unit.align for unit in units} == {32}


def test_the_opencl_file_has_three_tiers_and_no_address(c66x):
    text = written(c66x, "ti-opencl")

    placed = dict(re.findall(r"(?m)^    \.text:(\w+) > (\w+)$", text))
    assert placed == {"scale": "L2SRAM", "filter": "MSMC", "report": "DDR", "_c_int00": "DDR"}
    assert "0x" not in text


def test_the_command_file_fills_each_memory_and_orders_the_rest(c66x):
    assert written(c66x, "ti").partition("*/")[2].split() == [
        *("--preferred_order=report", "--preferred_order=_c_int00", "SECTIONS", "{"),
        *(".pgo_L2SRAM:", "{", "*(.text:scale)", "}", ">", "L2SRAM"),
        *(".pgo_MSMC:", "{", "*(.text:filter)", "}", ">", "MSMC", "}"),
    ]


def test_smart_placement_names_the_tiers(c66x):
    tiers = re.findall(r'info (\w+), "of_placement", "(\w+)", (\d)', written(c66x, "ti-smart"))

    assert tiers == [("scale", "local", "1"), ("filter", "onchip", "2")]


def test_code_that_the_linker_put_in_l2_competes_anew(c66x):
    before = written(c66x, "ti-opencl")
    c66x.script(SCRIPT.replace("SECTIONS {", "SECTIONS { .l2 : { *(.text*) } >L2SRAM"))
    run("tic6x-elf-ld", "-T", "board.ld", "fw.o", "-o", "fw.out")

    assert written(c66x, "ti-opencl") == before


VARIABLES = {  # The section, the bytes and the accesses of each.
    "scratch": (".far", 256, 80000),
    "history": (".far", 512, 70000),
    "window": (".const", 256, 60000),
    "frames": (".far", 8192, 9000),
    "stale": (".mem_msm", 1024, 1),
    "buffer": (".mem_msm", 64, 0),
    "per_core": (".mem_l2", 64, 90000),
    "near": (".bss", 8, 90000),
}


def advised(firmware, moved):
    """The header's sections, for an image whose variables have been `moved` to other sections."""
    source = "".join(assembly(*item) for item in FUNCTIONS.items())
    for name, (section, size, _) in VARIABLES.items():
        kind = '"a"' if name == "window" else '"aw", @nobits'
        source += f'\t.section "{moved.get(name, section)}.{name}", {kind}\n\t.balign 8\n'
        source += f"\t.type {name}, @object\n{name}:\t.space {size}\n\t.size {name}, {size}\n"
    firmware.write("fw.s", source)
    run("tic6x-elf-as", "-march=c674x", "fw.s", "-o", "fw.o")
    run("tic6x-elf-ld", "-T", "board.ld", "fw.o", "-o", "fw.out")
    return dict(re.findall(r'DATA_SECTION\((\w+), "(.*)"\)', written(firmware, "ti-data")))


def test_counts_deal_data_out_to_three_sections_and_a_second_round_agrees(c66x):
    regions = dict.fromkeys([".const", ".bss", ".far", ".mem_ddr"], "DDR")
    regions |= {".mem_msm": "MSMC", ".mem_l2": "L2SRAM"}
    rules = "".join(f"{name} : {{ *({name}.*) }} >{region}\n" for name, region in regions.items())
    script = SCRIPT.replace("  DDR :", "  MSMC : ORIGIN = 0x0c000000, LENGTH = 4M\n  DDR :")
    c66x.script(script.replace(">DDR }", f">DDR\n{rules}}}"))
    rows = "".join(f"{name},{count}\n" for name, (*_, count) in VARIABLES.items() if count)
    c66x.write("board.csv", f"scale,90000\n{rows}")
    config = re.sub(r"budget = \d+", 'budget = 1024\nholds = ["constants", "variables"]', CONFIG)
    c66x.write("pgo.toml", config + '[layout]\npin = ["scratch"]\n')
    on_chip = {"scratch": ".mem_l2", "history": ".mem_msm", "window": ".mem_msm"}

    first = advised(c66x, {})

    assert first == on_chip | {"stale": ".mem_ddr"}
    assert advised(c66x, first) == on_chip


def test_a_workload_needs_a_profile(c66x):
    c66x.write("pgo.toml", CONFIG.replace('profile = "board.csv"', ""))

    outcome = c66x.tool("layout", "fw.out")

    assert (outcome.status, "no simulator runs c66x code" in outcome.text) == (2, True)
