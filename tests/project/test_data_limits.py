"""Finds the limits of the data in real links, for each instruction set, compiler and level."""

from pathlib import Path

import pytest
from support.compilers import BUILDS, TARGETS
from support.processes import run

from pgo_tool.config.load import load_config
from pgo_tool.model import Memory, Span, UnitKey
from pgo_tool.model.reasons import Cause
from pgo_tool.project.audit import audit
from pgo_tool.project.copy_moment import with_boot_copy
from pgo_tool.project.data import data_limits
from pgo_tool.project.from_link import read_project
from pgo_tool.project.held import with_held_code
from pgo_tool.project.memory_use import watched_registers
from pgo_tool.toolchain.command import parse_command
from pgo_tool.toolchain.linker import link_as_asked

SOURCE = Path(__file__).parent / "firmware/data.c"
USUAL = ("cortex-m7", "gcc", "-O2")
LIBRARY = """
void *memset(void *to, int c, __SIZE_TYPE__ n)
{ while (n--) ((volatile char *)to)[n] = c; return to; }
void *memcpy(void *to, const void *from, __SIZE_TYPE__ n)
{ while (n--) ((volatile char *)to)[n] = ((char *)from)[n]; return to; }
void longjmp(void *state, int value) {}
void ignore(void *state, int value) {}
"""
NEIGHBOURS = "".join(
    f'.section .data.{name}, "aw"\n.global {name}\n.type {name}, %object\n.size {name}, 4\n'
    f"{name}: .word 1\n"
    for name in (f"neighbour_{end}" for end in ("first", "second", "low", "middle", "high"))
)
SCRIPT = """
MEMORY {
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
  RAM (rwx) : ORIGIN = 0x24000000, LENGTH = 128K
}
_estack = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } >FLASH
  .text : { *(.text .text.*) } >FLASH
  .rodata : { _srodata = .; *(.rodata* .srodata*) . = ALIGN(4); _erodata = .; } >FLASH
  .data : { _sdata = .; *(.*data.script_named) *(.data* .sdata*) _edata = .; } >RAM AT>FLASH
  _sidata = LOADADDR(.data);
  .bss (NOLOAD) : { _sbss = .; *(.bss* .sbss*) _ebss = .; } >RAM
  .noinit (NOLOAD) : { *(.noinit) } >RAM
  end = .;
  /DISCARD/ : { *(.ARM.exidx*) }
}
"""
CONFIG = """
[target]
cpu = "{}"
[[memory]]
name = "FLASH"
miss-cycles = 8
[[memory]]
name = "RAM"
miss-cycles = 4
[[memory]]
name = "DTCM"
kind = "ram"
origin = 0x20000000
length = "64K"
holds = ["variables"]
[layout]
"""
DTCM = Memory("DTCM", Span(0x20000000, 0x20010000))
WITH_DMA = Memory("DTCM", DTCM.span, dma=True)
STACK = UnitKey("stack")
STAYING = {
    "attribute": Cause.HAS_SECTION_ATTRIBUTE,
    "script": Cause.PLACED_BY_SCRIPT,
    "early": Cause.USED_BEFORE_COPY,
    "neighbour": Cause.REACHED_THROUGH_NEIGHBOUR,
    "maintained": Cause.CACHE_MAINTAINED,
    "aliased": Cause.REACHED_AT_ALIAS,
    "programmed": Cause.WRITTEN_IN_FLASH,
    "tested": Cause.ADDRESS_TESTED,
    "fetched": Cause.FETCHED_AS_CODE,
    "region": Cause.IN_MPU_REGION,
}

pytestmark = pytest.mark.usefixtures("current_folder")


def limits_of(build=USUAL, extra=None, layout=""):
    """The limits, and the key of each object by its name. Main runs `extra` in place of DMA."""
    cpu, compiler, level = build
    driver, compile_ = TARGETS[cpu][0], TARGETS[cpu][compiler == "clang"]
    for name, text in ("library.c", LIBRARY), ("neighbours.s", NEIGHBOURS), ("board.ld", SCRIPT):
        Path(name).write_text(text)
    Path("pgo.toml").write_text(CONFIG.format(cpu) + layout)
    flags = [level, "-w", "-fno-builtin", "-ffunction-sections", "-fdata-sections"]
    flags += [f"-DEXTRA={extra}"] * (extra is not None)
    flags += ["-msmall-data-limit=0"] * cpu.startswith("rv")
    if compiler == "clang" and cpu == "rv32imac":  # Its own assembler marks no code.
        run(*compile_, *flags, "-fno-addrsig", "-S", SOURCE, "library.c")
        run(*driver, "-c", "data.s", "library.s")
    else:
        run(*compile_, *flags, "-c", SOURCE, "library.c")
    run(*driver, "-c", "neighbours.s")
    entry = "entry" if cpu.startswith("rv") else "reset"
    words = [*driver, "-nostdlib", f"-e{entry}", "-T", "board.ld", "data.o", "library.o"]
    words += ["-Wl,--gc-sections"] * (extra is not None)
    command = parse_command([*words, "neighbours.o", "-lgcc", "-o", "fw.elf"])
    outcome = link_as_asked(command, baseline := Path("baseline.elf").absolute())
    assert outcome.ok, outcome.printed
    project = read_project(load_config(Path("pgo.toml")), command, baseline)
    facts = audit(project, watched_registers(project))
    project = with_boot_copy(with_held_code(project, facts), facts, (), ())
    keys = {each.name: each.key for each in project.objects if each.kind != "code"}
    return data_limits(project, facts, ()), keys


def named(keys, prefix):
    return {name: key for name, key in keys.items() if name.startswith(f"{prefix}_")}


@pytest.mark.parametrize("build", BUILDS, ids="-".join)
def test_each_object_has_the_limit_that_its_name_says(build):
    limits, keys = limits_of(build)
    for_dma, free = named(keys, "dma"), named(keys, "free")
    assert (len(for_dma), len(free)) >= (27, 14)
    assert [name for name, key in for_dma.items() if not limits.against_moving(key, DTCM)] == []
    assert [name for name, key in for_dma.items() if not limits.against_ordering(key)] == []
    assert {limits.against_moving(key, WITH_DMA) for key in for_dma.values()} == {None}
    assert {n: why for n, key in free.items() if (why := limits.against_moving(key, DTCM))} == {}
    for prefix, cause in STAYING.items():
        reasons = {n: limits.against_moving(k, WITH_DMA) for n, k in named(keys, prefix).items()}
        assert reasons
        assert [name for name, why in reasons.items() if not why or why.cause != cause] == []


@pytest.mark.parametrize(
    ("extra", "variables_stay", "constants_stay"),
    [
        ("output = add_up(_sbss, _ebss - _sbss)", True, False),
        ("output = (word *)input < _ebss", True, False),
        ("memset(_sbss, 0, input)", True, False),
        ("extern word _srodata[]; output = (word *)input >= _srodata", False, True),
        ("extern word end[]; start(end)", False, False),
        ("output = add_up((word *)0x24000000, input)", True, False),
    ],
    ids=["root-scan", "range-check", "second-clear", "constants", "heap", "from-origin"],
)
def test_bounds_hold_their_data_if_more_than_start_up_uses_them(
    extra, variables_stay, constants_stay
):
    limits, keys = limits_of(extra=extra)
    for name, stays in ("free_counter", variables_stay), ("free_table", constants_stay):
        reason = limits.against_moving(keys[name], WITH_DMA)
        assert reason == ((Cause.REACHED_THROUGH_BOUNDS, "main") if stays else None)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("AT(0xe000ed9c) = 0x24000400; AT(0xe000eda0) = 0x0300000d", Cause.IN_MPU_REGION),
        ("output = AT(0x24000104)", Cause.NUMERIC_ADDRESS),
    ],
    ids=["region", "load"],
)
def test_a_plain_address_holds_the_data_at_it_and_below_it(extra, cause):
    limits, keys = limits_of(extra=f"{extra}; output = handle_of_dma.state++")
    assert limits.against_moving(keys["handle_of_dma"], WITH_DMA) == (cause, "main")
    assert limits.against_moving(keys["free_table"], DTCM) is None


@pytest.mark.parametrize(("callee", "stays"), [("longjmp", True), ("ignore", False)])
def test_an_address_that_longjmp_returns_elsewhere_is_lost(callee, stays):
    call = f"void {callee}(void *, word); {callee}(0, (word)free_indexed)"
    limits, keys = limits_of(extra=call)
    assert bool(limits.against_moving(keys["free_indexed"], DTCM)) == stays


@pytest.mark.parametrize(
    ("extra", "without_dma", "with_dma"),
    [
        ("", None, None),
        ("word local[4]; start(local)", Cause.LENDS_STACK, None),
        ("output = add_up(_estack - 64, 64)", Cause.KNOWS_STACK, Cause.KNOWS_STACK),
        (
            "extern word end[]; word here; output = end + input > &here",
            Cause.HEAP_MEETS_STACK,
            Cause.HEAP_MEETS_STACK,
        ),
    ],
    ids=["free", "buffer", "bounds", "heap"],
)
def test_the_stack_stays_if_code_depends_on_its_place(extra, without_dma, with_dma):
    limits, _ = limits_of(extra=extra)
    reasons = (limits.against_moving(STACK, memory) for memory in (DTCM, WITH_DMA))
    assert [reason and reason.cause for reason in reasons] == [without_dma, with_dma]


def test_a_buffer_for_dma_goes_behind_no_cache_if_the_firmware_maintains_that():
    limits, keys = limits_of()
    cached = Memory("OCRAM", DTCM.span, miss_cycles=2, dma=True)
    reason = limits.against_moving(keys["dma_direct"], cached)
    assert reason == (Cause.NEEDS_ITS_CACHE_POLICY, "")
    assert limits.against_moving(keys["free_counter"], cached) is None


def test_release_lifts_a_doubt_but_not_the_project_s_own_choice():
    limits, keys = limits_of(layout='release = ["dma_direct", "early_*", "script_named"]')
    names = "dma_direct", "early_clock", "script_named", "dma_passed"
    assert [name for name in names if limits.against_moving(keys[name], DTCM)] == [*names[2:]]
