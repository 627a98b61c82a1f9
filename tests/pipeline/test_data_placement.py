"""Constants, variables and the stack go to fast memory through a whole link."""

import json
import re
import shutil
from pathlib import Path

import pytest
from relink.forms import under_each_linker, use_form
from support.processes import run
from support.tables import FAST, cached_memory, uncached_memory

TARGET = '[target]\ncpu = "cortex-m7"\ndata-cache = { size = 256, ways = 2, line = 32 }\n'
RAM = uncached_memory(12, "RAM")
SLOW = cached_memory('"4K"', line=32) + RAM
DTCM = range(0x30000000, 0x30004000)
PROGRAM = r"""
#define KEPT __attribute__((noipa))
const unsigned table[256] = {1, 2, 3, [255] = 4};
const unsigned seldom[256] = {5};
unsigned weights[128] = {7, 8, 9};
unsigned sums[128], unused[64];
KEPT void step(unsigned n) {
    for (unsigned i = 0; i < 256; i++) sums[i & 127] += table[i] * weights[i * 8 & 127] + n;
    weights[n & 127]++;
}
KEPT unsigned once(unsigned n) { return seldom[n] + (n > 999 ? unused[n & 63]++ : 0); }
int main(void) {
    *(volatile unsigned *)0xE000ED14 |= 3 << 16;
    for (unsigned n = 0; n < 40; n++) step(n);
    show(sums[0] + sums[127] + once(0));
    return 0;
}
"""
HOT = {"table", "weights", "sums"}


def data_memory(holds='"constants", "variables"', more="dma = true", length="16K"):
    place = f'origin = {DTCM.start:#x}\nlength = "{length}"'
    return f'[[memory]]\nname = "DTCM"\nkind = "ram"\n{place}\nholds = [{holds}]\n{more}\n'


def configure(firmware, layout="", fast=FAST, slow=SLOW, **memory):
    firmware.configure(layout, TARGET, f"{fast}\n{data_memory(**memory)}", slow)


def moved(firmware, span=DTCM):
    names = HOT | {"seldom", "unused"}
    return {name for name, at in firmware.symbols() if name in names and at in span}


def why(firmware, name):
    return next(each["why"] for each in firmware.report["objects"] if each["name"] == name)


@pytest.fixture
def project(firmware):
    firmware.source("main.c", PROGRAM)
    firmware.compile_flags.append("-fdata-sections")
    configure(firmware)
    return firmware


def test_hot_data_moves_and_the_file_keeps_its_shape(project):
    said = project.link()

    assert moved(project) == HOT
    assert "DTCM: 2,048 of 16,384 bytes used, 3 objects in 2,048 bytes" in said
    figures = project.report["workloads"][0]
    assert figures["optimized"]["data_stall_cycles"] < figures["baseline"]["data_stall_cycles"] / 20
    assert project.address("end") == project.address("end", "fw.elf.pgo/baseline.elf")
    assert "saves an estimated" in project.tool("report", "--why", "table").expect(0)
    assert why(project, "seldom") == "it would save less than its copy costs"
    listed = [f"-j.{name}" for name in ("vectors", "text", "rodata", "ARM.exidx", "data")]
    run("arm-none-eabi-objcopy", "-Obinary", *listed, "fw.elf", "some.bin")
    assert Path("some.bin").read_bytes() == project.flat()
    assert len(project.flat()) < len(project.flat("fw.elf.pgo/baseline.elf")) + 1024
    assert re.search(r" \.text .* AX ", run("arm-none-eabi-readelf", "-SW", "fw.elf"))
    for name in HOT:
        shown = run("gdb-multiarch", "-batch", "-ex", f"print &{name}", "fw.elf")
        assert f"{project.address(name):#x} <{name}>" in shown


FORMS = ["cubemx", "cmsis", "pico", "chibios", "zephyr", "picolibc", "regionless", "summed"]


@pytest.mark.parametrize(("form", "linker"), under_each_linker(FORMS))
def test_any_form_of_script_takes_data(project, form, linker):
    fast, slow = use_form(project, form, linker)
    ram = RAM + 'origin = 0x20000000\nlength = "128K"\n' * (form == "regionless")
    configure(project, f"pin = {json.dumps(sorted(HOT))}", fast, f"{slow}\n{ram}")

    assert "verified against the baseline: output" in project.link()

    assert moved(project) == HOT


def test_start_up_takes_the_same_path_when_all_of_its_data_has_left(project):
    project.edit_source("    show(sums[0] + sums[127] + once(0));\n", "")

    assert "path taken" in project.link()

    assert moved(project) == HOT


def test_the_copy_costs_nothing_to_a_workload_that_starts_later(project):
    workload = '[[workload]]\nname = "typical"\nstart = "main"'
    project.configure("", TARGET, FAST + data_memory(), SLOW, workload)

    project.link()

    assert moved(project) == HOT | {"seldom"}


def test_each_kind_moves_only_if_it_is_held(project):
    configure(project, holds='"constants"')
    project.link()
    assert moved(project) == {"table"}

    project.configure("", TARGET, FAST, SLOW)
    project.link()
    assert not any(name.endswith((".rodata", ".data", ".bss")) for name in ours(project))


def ours(project):
    return [name for name in project.sections() if name.startswith(".pgo.")]


def test_the_most_gain_for_each_byte_wins_a_small_memory(project):
    configure(project, 'exclude = ["weights"]', more="dma = true\nbudget = 1100")

    project.link()

    assert moved(project) == {"table"}
    assert "what took the room saves more" in why(project, "sums")
    assert "exclude names it" in why(project, "weights")


def test_what_dma_may_be_given_stays_until_it_is_pinned(project):
    project.edit_source("    show(", "    *(void *volatile *)0x40026010 = sums;\n    show(")
    configure(project, more="")

    said = project.link()

    assert "sums" not in moved(project)
    assert re.search(r'sums \([\d.]+%\): .* add "sums" to pin', said)
    configure(project, 'pin = ["sums"]', more="")
    assert "matches nothing" not in project.link()
    assert "sums" in moved(project)


@pytest.mark.parametrize("linker", ["ld", "lld"])
@pytest.mark.parametrize("address", ["frame", "*(char *volatile *)0x40026010"])
def test_variables_leave_holes_below_a_buffer_whose_lines_are_invalidated(project, address, linker):
    use_form(project, "plain", linker)
    project.source("driver.c", "char status = 1, flags[5], frame[20], counts[7];")
    project.edit_source(
        "    show(",
        "    extern char status, flags[], frame[], counts[];\n"
        "    *(char *volatile *)0x40026010 = frame + flags[0] + counts[0] + status;\n"
        f"    *(char *volatile *)0xE000EF5C = {address};\n    show(",
    )
    configure(project, 'exclude = ["flags", "counts", "frame", "status"]')

    project.link()

    assert moved(project) == HOT
    before = {name: project.address(name, "fw.elf.pgo/baseline.elf") for name in ("sums", "frame")}
    assert before["sums"] < before["frame"] == project.address("frame")


def test_no_variable_fills_a_hole_in_the_last_line_of_an_invalidated_buffer(project):
    project.compile_flags.append("-fno-toplevel-reorder")
    project.edit_source("unsigned sums[128], ", "char frame[20]; unsigned sums[128], ")
    project.edit_source("    show(", "    *(char *volatile *)0xE000EF5C = frame;\n    show(")

    project.link()

    assert moved(project) == HOT
    for name in ("frame", "unused"):
        assert project.address(name) == project.address(name, "fw.elf.pgo/baseline.elf")


@pytest.mark.parametrize("linker", ["ld", "lld"])
def test_data_that_makes_room_keeps_its_offsets_in_cache_lines(project, linker):
    use_form(project, "plain", linker)
    project.source("kept.c", '__attribute__((section(".kept"), retain, used)) int kept[3] = {1};')
    project.edit_script("  .data ", "  .kept (NOLOAD) : { KEEP(*(.kept)) } >RAM\n  .data ")
    shared = '[[memory]]\nname = "RAM"\nholds = ["code", "constants"]\nbudget = "2K"\n'
    project.configure('pin = ["table", "step"]', TARGET, shared, cached_memory('"4K"', line=32))

    project.link()

    before = project.address("weights", "fw.elf.pgo/baseline.elf")
    assert project.address("weights") > before
    assert (project.address("weights") - before) % 32 == 0


@pytest.mark.parametrize("function", ["step", "prepare"])
def test_variables_stay_if_start_up_can_pass_through_a_later_copy_twice(project, function):
    project.edit_source("int main(", 'KEPT void prepare(void) { __asm__ volatile(""); }\nint main(')
    project.edit_source("    for (unsigned n", "    prepare();\n    for (unsigned n")
    project.configure("", f'{TARGET}copy-before = "{function}"', FAST + data_memory(), SLOW)

    project.link()

    assert ("weights" in moved(project)) == (function == "prepare")
    assert ("may call step again" in why(project, "weights")) == (function == "step")


def test_a_pin_takes_the_name_of_a_section_whatever_our_doubts(project):
    project.edit_source("    show(", "    *(void *volatile *)0xE000EF68 = sums;\n    show(")
    configure(project, 'pin = [".bss.sums"]')

    project.link()

    assert "sums" in moved(project)


def test_a_pin_that_cannot_be_honoured_is_refused(project):
    configure(project, 'pin = ["table"]', more="budget = 512")
    assert "the pinned data does not fit" in project.refused(2)

    project.edit_source("unsigned weights", 'PLACED(".ramfunc.own") unsigned weights')
    configure(project, 'pin = ["weights"]')
    assert "weights: " in project.refused(2)


def test_a_plan_replays_its_data(project):
    configure(project, holds='"constants", "variables", "stack"')
    project.link()
    image, plan = project.flat(), project.keep_plan()

    configure(project, plan, holds='"constants", "variables", "stack"')
    project.link()
    assert project.flat() == image

    configure(project, f'{plan}\nexclude = ["table"]', holds='"constants", "variables", "stack"')
    assert "table stays in slow memory" in project.link()
    project.configure(plan, TARGET, FAST, SLOW)
    assert "it places data in 'DTCM'" in project.refused(2)


def test_output_that_depends_on_an_address_falls_back_on_code(project):
    project.edit_source("    show(", "    show(9 * ((unsigned)sums >> 24));\n    show(")

    said = project.link()

    assert not moved(project)
    assert "Only code is placed" in said and project.report["published"] == "optimized"


@pytest.mark.parametrize("linker", ["ld", "lld-19"])
def test_code_and_data_share_the_ram_below_the_projects_own(project, linker):
    """The code's alignment leaves a gap behind the constants."""
    project.use_linker(linker)
    project.edit_source("table[256] =", "table[258] =")
    project.edit_source("KEPT void step", "KEPT __attribute__((aligned(128))) void step")
    shared = '[[memory]]\nname = "RAM"\nholds = ["code", "constants"]\nbudget = "4K"\ndma = true\n'
    slow = cached_memory(128, line=8).replace(" }", ", unified = true }")
    project.configure("", '[target]\ncpu = "cortex-m7"', shared, slow)

    project.link()

    names = ("table", "step", "data_start")
    table, step, data = (project.address(name) for name in names)
    assert 0x20000000 <= table < step < data


def test_a_late_copy_fills_data_after_start_up_has_wiped_it(project):
    wipe = "for (volatile unsigned *p = (void *)0x30000000; p < (unsigned *)0x30004000;) *p++ = ~0;"
    project.source("wipe.c", f"void early_init(void) {{ {wipe} }}")
    configure(project, holds='"constants", "variables", "stack"')

    said = project.link()

    assert moved(project) == HOT
    assert "The stack stays" in said


def test_variables_stay_if_the_late_copy_can_come_again(project):
    project.configure("", TARGET + 'copy-before = "step"\n', FAST + data_memory(), SLOW)

    project.link()

    assert not moved(project) & {"sums", "weights"}


def test_the_stack_moves_only_if_it_is_named(project):
    project.edit_source(
        "void reset_handler(void)\n{",
        "__attribute__((naked)) void reset_handler(void)\n"
        '{ __asm__("ldr sp, =stack_top; b start"); }'
        "\nvoid start(void)\n{",
        "startup.c",
    )
    configure(project, holds='"stack"', more='dma = true\nstack = "2K"')

    assert "a stack of 2,048 bytes" in project.link()

    assert int.from_bytes(project.flat()[:4], "little") == DTCM.start + 2048
    stack = next(each for each in project.report["objects"] if each["kind"] == "stack")
    assert (stack["baseline"]["memory"], stack["optimized"]["memory"]) == ("RAM", "DTCM")
    assert stack["optimized"]["stores"] == stack["baseline"]["stores"]


def test_the_stack_stays_if_code_measures_it(project):
    project.edit_source(
        "    show(",
        "    extern char stack_top[]; show(stack_top - (char *)__builtin_frame_address(0) > 9999);"
        "\n    show(",
    )
    configure(project, holds='"stack"')

    assert "The stack stays, as main" in project.link()


def test_a_rule_that_loses_its_data_to_data_sections_is_refused(project):
    project.edit_script("  .data :", "  .dma (NOLOAD) : { *main.c.o(.bss) } >RAM\n  .data :")

    assert "Add .bss.* to the rule" in project.refused(2)

    configure(project, 'release = ["main.c.o"]')
    project.link()


@pytest.mark.parametrize("cpu", ["cortex-m0plus", "cortex-m4"])
def test_smaller_cores_fill_and_zero_too(project, cpu):
    project.cpu = [f"-mcpu={cpu}", "-mthumb"]
    project.configure(
        "",
        f'[target]\ncpu = "{cpu}"',
        data_memory(),
        uncached_memory(3) + RAM,
    )

    project.link()

    assert moved(project) >= HOT


def test_the_blocks_of_link_time_optimisation_move_as_they_are(project):
    project.compile_flags[-1] = "-flto"
    project.link_flags += ["-flto", "-flto-partition=1to1", "-O2"]
    project.source("driver.c", "unsigned char frame[64];")
    project.edit_source(
        "    show(", "    extern char frame[]; *(void *volatile *)0x40026010 = frame;\n    show("
    )
    configure(project, more="")

    project.link()

    assert moved(project) >= {"weights", "sums"}
    assert project.address("frame") not in DTCM
    first = project.flat()
    shutil.copy("fw.elf.pgo/plan.toml", "kept.toml")
    configure(project, 'plan = "kept.toml"', more="")
    project.link()
    assert project.flat() == first


def test_a_name_does_not_vouch_for_the_others_of_its_section(project):
    project.compile_flags.remove("-fdata-sections")
    project.edit_source("    show(", "    *(void *volatile *)0x40026010 = unused;\n    show(")
    configure(project, 'pin = ["sums"]', more="")
    assert "sums: a doubt covers its whole section, which also holds unused" in project.refused(2)

    configure(project, 'release = ["sums"]', more="")
    project.link()
    assert "unused" not in moved(project)

    configure(project, 'pin = ["sums"]\nrelease = ["unused"]', more="")
    project.link()
    assert "sums" in moved(project)


def test_link_time_optimisation_and_copies_of_hot_paths_take_data(project):
    project.compile_flags[-1] = "-flto"
    project.link_flags += ["-flto", "-O2"]
    configure(project, "split = true")
    assert "add -fdata-sections to the project's link" in project.link()
    project.link_flags.append("-fdata-sections")

    assert "-fdata-sections" not in project.link()

    assert moved(project) >= {"weights", "sums"}


def use_risc_v(firmware, memory, late="", start=None):
    firmware.compiler = firmware.driver = ["riscv64-unknown-elf-gcc"]
    firmware.cpu = ["-march=rv32imc", "-mabi=ilp32"]
    firmware.compile_flags.append("-fdata-sections")
    firmware.link_flags.append("-nostdlib")
    firmware.sources = {"start.s": start or RISC_V_START}
    firmware.source("main.c", RISC_V_MAIN)
    firmware.script(RISC_V_SCRIPT)
    target = f'[target]\ncpu = "rv32imc"\n{late}'
    uart = "[[simulator.uart]]\ntransmit = 0x60000000"
    workload = f'[[workload]]\nname = "typical"\nstop = {{ time = "10ms" }}\n{uart}'
    firmware.configure("", target, memory, uncached_memory(3) + RAM, workload)


SET_SP = "la sp, stack_top;"
STACK_AND_DATA = data_memory('"stack", "constants"', "stack = 2056")


@pytest.mark.parametrize("linker", ["ld", "lld"])
@pytest.mark.parametrize("way", ["la", "lui", "first"])
def test_the_stack_of_a_risc_v_moves(firmware, way, linker):
    absolute = "lui sp, %hi(stack_top); addi sp, sp, %lo(stack_top);"
    start = {
        "la": RISC_V_START,
        "lui": RISC_V_START.replace(SET_SP, absolute),
        "first": RISC_V_START.replace(SET_SP, "").replace("start:", f"start: {SET_SP}"),
    }[way]
    use_risc_v(firmware, STACK_AND_DATA, start=start)
    firmware.edit_source("{ total +=", "{ volatile unsigned local = i; total += local +")
    if linker == "lld":
        firmware.driver = ["clang", "--target=riscv32-unknown-elf", "--ld-path=ld.lld-19"]

    assert "a stack of 2,056 bytes" in firmware.link()

    assert firmware.address("table") in DTCM
    stack = next(each for each in firmware.report["objects"] if each["kind"] == "stack")
    assert (stack["baseline"]["memory"], stack["optimized"]["memory"]) == ("RAM", "DTCM")
    assert stack["optimized"]["stores"] > 1000
    code = run("riscv64-unknown-elf-objdump", "-d", "fw.elf")
    assert re.search(r"lui\tsp,0x30001", code)
    assert re.search(r"addi?\tsp,sp,-2048", code)  # The ABI aligns it to 16.


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        (f"{SET_SP} csrr t0, mhartid; slli t0, t0, 10; sub sp, sp, t0;", "neither a vector table"),
        ("la t0, stack_top; addi sp, t0, 0;", "neither a vector table"),
        (f"{SET_SP} la t0, stack_top; csrw mscratch, t0;", "start uses the stack's bounds"),
    ],
)
def test_the_stack_of_a_risc_v_stays_if_start_up_does_more_with_its_top(firmware, setting, why):
    start = RISC_V_START.replace(SET_SP, f".option arch, +zicsr; {setting}")
    use_risc_v(firmware, STACK_AND_DATA, start=start)

    assert f"The stack stays, as {why}" in firmware.link()


@pytest.mark.parametrize("late", ["", 'copy-before = "main"'])
def test_risc_v_fills_and_zeroes_small_data_too(firmware, late):
    use_risc_v(firmware, data_memory(), late)

    firmware.link()

    assert all(firmware.address(name) in DTCM for name in ("table", "total", "seed"))
    (site,) = firmware.report["allocations"]
    assert (site["function"], site["bytes"], site["misses"]) == ("main", 24, 1)


RISC_V_SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = 0x42000000, LENGTH = 1M  RAM : ORIGIN = 0x20000000, LENGTH = 64K }
ENTRY(start)
SECTIONS
{
  .text : { KEEP(*(.start)) *(.text*) *(.rodata* .srodata*) . = ALIGN(4); } >FLASH
  .data : { data_start = .; __global_pointer$ = . + 0x800; *(.sdata* .data*) } >RAM AT>FLASH
  .bss (NOLOAD) : { data_end = .; *(.sbss* .bss*) } >RAM
  data_load = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
"""
RISC_V_START = """
    .section .start, "ax"; .global start; .type start, @function
start:
    .option push; .option norelax; la gp, __global_pointer$; .option pop
    la sp, stack_top; la a0, data_start; la a1, data_end; la a2, data_load
1:  bgeu a0, a1, 2f; lw t0, 0(a2); sw t0, 0(a0); addi a0, a0, 4; addi a2, a2, 4; j 1b
2:  call main
3:  j 3b
"""
RISC_V_MAIN = """
const unsigned table[16] = {3, 1, 4, 1, 5, 9, 2, 6};
volatile unsigned total, seed = 7;
APART void hot(unsigned i) { total += table[i & 15] * seed; }
APART void *k_calloc(unsigned count, unsigned size) { return (void *)0x20008000; }
int main(void)
{
    ((volatile char *)k_calloc(3, 8))[23] = 1;
    for (unsigned i = 0; i < 1000; i++)
        hot(i);
    *(volatile unsigned *)0x60000000 = 'A' + total % 26;
    return 0;
}
"""


def test_data_that_a_late_call_waits_for_goes_first(project):
    project.edit_source(
        "return seldom[n] +", "return seldom[n] + seldom[n + 64] + seldom[n + 128] +"
    )
    deadline = '[[deadline]]\nfunction = "once"\ncycles = {}'.format
    configure(project, f'release = ["reset_handler"]\n{deadline(9999)}', fast="", length="1100")
    project.link()
    assert "seldom" not in moved(project)
    limit = project.report["deadlines"][0]["optimized"] - 100
    configure(project, f'release = ["reset_handler"]\n{deadline(limit)}', fast="", length="1100")
    project.link()
    assert moved(project) == {"seldom"}
    assert why(project, "seldom") == "a call that would miss its deadline waits for it"

    excluded = f'release = ["reset_handler"]\nexclude = ["seldom"]\n{deadline(limit)}'
    configure(project, excluded, fast="", length="1100")
    said = project.refused(1)
    waited = re.search(r"It waits (\d+) cycles for seldom: .*exclude names it\.", said)
    assert waited
    assert int(waited[1]) >= 100


def test_a_deadline_also_draws_what_shares_a_line_with_the_data_that_it_waits_for(project):
    project.compile_flags.append("-fno-toplevel-reorder")
    project.edit_source(
        "KEPT unsigned once(unsigned n) { return",
        "const unsigned first[4] __attribute__((aligned(32))) = {1, 2}, second[64] = {3, 4};\n"
        "KEPT unsigned once(unsigned n) { n += first[n & 1]; n += second[n & 1]; return",
    )
    deadline = '[[deadline]]\nfunction = "once"\ncycles = {}'.format
    configure(project, deadline(9999), holds='"constants"')
    project.link()
    assert project.address("second") not in DTCM

    limit = project.report["deadlines"][0]["baseline"] - 10
    configure(project, deadline(limit), holds='"constants"')
    project.link()

    assert project.address("first") in DTCM and project.address("second") in DTCM


def test_a_priority_file_places_the_data_again_without_a_workload(project):
    project.link()
    ranks = Path("fw.elf.pgo/priorities.asm").read_text()
    project.write("ranks.asm", re.sub(r"(\.priority table,.*,) \d+", r"\1 1", ranks))
    project.configure('priorities = "ranks.asm"', TARGET, FAST + data_memory(), SLOW, "")

    assert "matches no function" not in project.link()

    assert moved(project) == {"weights", "sums"}


def test_a_gate_holds_data_misses_and_names_what_moved(project):
    project.link()
    project.write("old.json", Path("fw.elf.pgo/report.json").read_bytes())
    configure(project, 'exclude = ["table", "weights"]')
    project.link()
    words = "report", "old.json", "fw.elf", "--max-cycles", "none"

    assert "Data has moved from DTCM to FLASH: table." in project.tool(*words).expect(0)
    assert "data misses of typical" in project.tool(*words, "--max-data-misses", "5%").expect(1)


def test_imported_counts_fill_tis_shared_memory_and_only_a_pin_its_l2(project):
    run(*project.command("plain.elf"))
    project.write("board.csv", "step,900\nsums,90000\nweights,8000\ntable,7\nunused,5\n")
    memories = [
        f'[[memory]]\nname = "{name}"\norigin = {origin}\nlength = 1100\nholds = ["variables"]'
        for name, origin in (("L2SRAM", 0x30000000), ("MSMC", 0x31000000))
    ]
    ram = f'{RAM}origin = 0x20000000\nlength = "128K"'
    workload = '[[workload]]\nname = "board"\nprofile = "board.csv"'
    project.configure('pin = ["unused"]', TARGET, "\n".join(memories), ram, workload)

    project.tool("layout", "plain.elf", "--format", "ti-data", "-o", "data.h").expect(0)

    placed = dict(re.findall(r'DATA_SECTION\((\w+), "(.*)"\)', Path("data.h").read_text()))
    assert placed == {"unused": ".mem_l2", "sums": ".mem_msm", "weights": ".mem_msm"}


def test_hot_constants_that_stay_are_packed_and_a_plan_keeps_their_order(project):
    """A cold table lies between each two, so all four share one set of the cache."""
    tables = "".join(
        f"const unsigned hot{n}[8] = {{{n}, 1}}, cold{n}[56] = {{{n}, 2}};\n" for n in range(4)
    )
    reads = [" + ".join(f"{kind}{n}[i & 1]" for n in range(4)) for kind in ("hot", "cold")]
    project.source(
        "main.c",
        f"{tables}APART unsigned read(unsigned i) {{ return i > 999 ? {reads[1]} : {reads[0]}; }}\n"
        "int main(void) { unsigned sum = 0; for (int i = 0; i < 500; i++) sum += read(i);"
        " show(sum); return 0; }",
    )
    configure(project, more="budget = 8")

    project.link()

    places = sorted(project.address(f"hot{n}") for n in range(4))
    assert places == list(range(places[0], places[0] + 128, 32))
    figures = project.report["workloads"][0]
    assert figures["optimized"]["data_misses"] < figures["baseline"]["data_misses"] / 10
    image = project.flat()
    configure(project, project.keep_plan(), more="budget = 8")
    project.link()
    assert project.flat() == image
