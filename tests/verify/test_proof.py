"""The static proof takes every right image, and refuses one with a fault of any kind."""

import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from relink.forms import linked_project, under_each_linker, use_form
from relink.test_script_forms import FORMS
from split.subject import Subject, use
from support.tables import WORKLOAD

from pgo_tool.elf.file import ENTRY_OFFSET
from pgo_tool.elf.unwind import unwind_index
from pgo_tool.isa.relocations import Form
from pgo_tool.model import Area, DataPlan, Plan, Slot, Span
from pgo_tool.program.relocations import read_relocations
from pgo_tool.project.movable_data import with_data
from pgo_tool.relink.link import LinkFailed, relink
from pgo_tool.verify.proof import prove

# It takes addresses in each way that a compiler has. Nothing runs it.
VARIED = """
typedef unsigned Step(unsigned);
extern char stack_top[];
extern __attribute__((weak)) Step missing;
static const unsigned squares[] = {1, 4, 9, 16, 25, 36, 49, 64};
unsigned history[3000], small;
const char *volatile text = "a shared ending";

static APART unsigned twice(unsigned value) { return 2 * value + small; }
APART unsigned named(unsigned value) { text = value ? "ending" : "beginning"; return value; }
APART unsigned looked_up(unsigned year) { return squares[year - 70] + history[2900]; }
APART unsigned onward(unsigned value) { return twice(value + 1); }
APART unsigned perhaps(unsigned value) { return missing ? missing(value) + 1 : value; }
APART unsigned again(unsigned n) { return n < 2 ? small : again(n - 1) * again(n / 2); }
Step *volatile steps[] = {twice, named, looked_up, perhaps, again};
const void *volatile ends[] = {squares + 8, history + 3000, stack_top};

APART unsigned chosen(unsigned value)
{
    switch (value) {
    case 0: return named(3) + 1;
    case 1: return onward(value) * 3;
    case 2: steps[0] = onward; return 7;
    case 3: return small++;
    case 4: return history[small] >> 2;
    case 5: return (unsigned)ends[small];
    default: return steps[value & 3](value) - 1;
    }
}

int main(void) { return chosen(small) + 1; }
"""
PRINTS = """
char line[99];
int main(void) { return snprintf(line, 99, "%g %lld", strtod(line, 0), strtoll(line, 0, 0)); }
"""
RISCV_SCRIPT = """
MEMORY
{
  FLASH (rx) : ORIGIN = 0x42000000, LENGTH = 1M
  ITCM (rwx) : ORIGIN = FAST_AT, LENGTH = 16K
  RAM (rw) : ORIGIN = 0x3fc80000, LENGTH = 64K
}
ENTRY(start)
SECTIONS
{
  .text : { KEEP(*(.start)) *(.text*) } >FLASH
  .rodata : { *(.rodata* .srodata*) } >FLASH
  .eh_frame_hdr : { *(.eh_frame_hdr) } >FLASH
  .eh_frame : { KEEP(*(.eh_frame)) } >FLASH
  .data : { *(.data*) __global_pointer$ = . + 0x400; *(.sdata*) } >RAM AT>FLASH
  .bss (NOLOAD) : { *(.sbss*) *(.bss*) } >RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
"""
RISCV_START = """
    .section .start, "ax"; .global start; .type start, @function
start:
    FIRST
    .option push; .option norelax
    la gp, __global_pointer$
    .option pop
    la sp, stack_top; call main
1:  j 1b
"""


def varied(firmware):
    firmware.source("main.c", VARIED)


def riscv(firmware, first="nop; nop", fast_at="0x40400000"):
    firmware.compiler = firmware.driver = ["riscv64-unknown-elf-gcc"]
    firmware.cpu = ["-march=rv32imc", "-mabi=ilp32"]
    firmware.link_flags.append("-nostdlib")
    firmware.sources = {"start.s": RISCV_START.replace("FIRST", first)}
    firmware.script(RISCV_SCRIPT.replace("FAST_AT", fast_at))
    firmware.configure(target='[target]\ncpu = "rv32imc"', workload=WORKLOAD)
    varied(firmware)


def unit(image, name):
    return next(u for u in image.units if name in [function.name for function in u.functions])


def laid_out(project, *fast):
    keys = tuple(unit(project.image, name).key for name in fast)
    return relink(project, Plan({"ITCM": keys}))


def shuffled(project, seed, most=8000):
    """A third of what may move goes to fast memory, and a third into another order."""
    generator = random.Random(seed)
    units = [u for u in project.image.units if is_free(project, u)]
    generator.shuffle(units)
    third = len(units) // 3 + 1
    sizes = np.cumsum([u.size + 32 for u in units[:third]])
    fast = tuple(u.key for u in units[: np.searchsorted(sizes, most)])
    ordered = tuple(Slot(u.key, None) for u in units[third : 2 * third])
    return relink(project, Plan({next(iter(project.machine.fast)): fast}, ordered))


def is_free(project, found):
    has_twins = sum(other.key[:3] == found.key[:3] for other in project.image.units) > 1
    return not (found.fixed or found.is_veneer or found.tied or has_twins)


def at_offset(linked, offset, data):
    whole = bytearray(linked.elf.data)
    whole[offset : offset + len(data)] = data
    return replace(linked, elf=linked.elf.patched(bytes(whole)))


def overwritten(linked, address, data):
    data = data.to_bytes(4, "little") if isinstance(data, int) else data
    return at_offset(linked, linked.elf.file_offset(address), data)


def flipped(linked, address, mask):
    return overwritten(linked, address, bytes([linked.elf.read(address, 1)[0] ^ mask]))


def doubt(project, linked, twins=None):
    with pytest.raises(LinkFailed, match=r"0x[0-9a-f]{8}") as failure:
        prove(project, linked, twins)
    return str(failure.value)


def check_shuffles(firmware, count=2):
    """Each is proved, and then is not with a wrong bit in any field that is tried."""
    project = linked_project(firmware)
    for seed in range(count):
        linked = shuffled(project, seed)
        proved = prove(project, linked)
        flash = sum(section.size for section in linked.elf.loaded)
        assert proved.equal_bytes + proved.our_bytes < flash
        assert proved.relocations > 10
    table, index = read_relocations(linked.elf, project.isa), unwind_index(linked.elf)
    ours = [
        Span(s.address, s.address + s.size) for s in linked.link_map.sections if ".pgo" in s.name
    ]
    rows = [
        row
        for row in np.flatnonzero(table.width).tolist()
        if not any(span.holds(table.site[row]) for span in (index, *ours))
    ]
    generator = random.Random(1)
    for row in generator.sample(rows, min(len(rows), 40)):
        mask = int(table.mask[row])
        if table.form[row] == Form.PART and project.isa.name == "RISC-V":
            # Where the baseline's is relaxed, nothing shows which register an instruction had.
            mask &= ~(31 << 15 if table.firm[row] else 31 << 7)
        bit = generator.choice([b for b in range(32) if mask >> b & 1])
        try:
            prove(project, flipped(linked, int(table.site[row]) + bit // 8, 1 << bit % 8))
        except LinkFailed:
            continue
        pytest.fail(f"bit {bit} of type {table.type[row]} at {table.site[row]:#x} is not proved")


@pytest.mark.parametrize(("form", "linker"), under_each_linker(FORMS))
def test_each_form_of_script(firmware, form, linker):
    fast, slow = use_form(firmware, form, linker)
    firmware.configure(fast=fast, slow=slow)
    varied(firmware)
    project = linked_project(firmware)

    assert prove(project, shuffled(project, 1)).relocations > 30


@pytest.mark.parametrize(
    ("compiler", "linker", "flags"),
    [
        ("gcc", "ld", "-O0"),
        ("gcc", "lld", "-Os -fdata-sections"),
        ("gcc", "ld", "-flto"),
        ("gcc", "ld", "-mpure-code"),
        ("gcc", "ld", "-mlong-calls -Wl,--build-id"),
        ("gcc", "ld", "-fpic -Wl,--pic-veneer"),
        ("gcc", "lld-19", "-fpic -Wl,--pic-veneer -Wl,--build-id"),
        ("gcc", "ld", "-mcpu=cortex-m0"),
        ("gcc", "ld", "-mcpu=cortex-m0 -mpure-code"),
        ("gcc", "ld", "-mcpu=cortex-m0 -Wl,--pic-veneer"),
        ("gcc", "lld-19", "-mcpu=cortex-m0"),
        ("gcc", "lld", "-mcpu=cortex-m0 -Wl,--pic-veneer"),
        ("clang", "ld", "-O2"),
        ("clang", "lld-19", "-O2 -fdata-sections"),
    ],
)
def test_each_way_to_build_for_arm(firmware, compiler, linker, flags):
    varied(firmware)
    firmware.use_linker(linker)
    firmware.edit_script(
        "  .init_array", "  .note : { *(.note.gnu.build-id) } >FLASH\n  .init_array"
    )
    if compiler == "clang":
        firmware.use_clang()
    if "m0" in flags:
        firmware.cpu = ["-mthumb"]
        firmware.configure(target='[target]\ncpu = "cortex-m0"')
    firmware.compile_flags += flags.split()
    firmware.link_flags += [*flags.split(), "-ffunction-sections"]

    check_shuffles(firmware)


@pytest.mark.parametrize("linker", ["ld", "lld-19"])
def test_exceptions_and_the_standard_library(firmware, linker):
    use(firmware, "throws.cpp")
    firmware.use_linker(linker)

    check_shuffles(firmware)


@pytest.mark.parametrize(
    ("linker", "fast_at", "flags"),
    [
        ("ld", "0x40400000", "-O2 -falign-loops=16 -falign-jumps=8"),
        ("ld", "0", "-Os"),
        ("ld", "0x4000", "-O0"),
        ("ld", "0x3fc90000", "-mcmodel=medany -fasynchronous-unwind-tables"),
        ("ld", "0", "-mcmodel=medany -fdata-sections"),
        ("lld-19", "0x40400000", "-O2 -falign-jumps=8"),
        ("lld-19", "0", "-mcmodel=medany -fasynchronous-unwind-tables -Wl,--eh-frame-hdr"),
    ],
)
def test_relaxation_on_riscv(firmware, linker, fast_at, flags):
    riscv(firmware, fast_at=fast_at)
    if linker != "ld":
        firmware.driver = ["clang", "--target=riscv32-unknown-elf", f"--ld-path=ld.{linker}"]
    firmware.compile_flags += flags.split()
    firmware.link_flags += [flag for flag in flags.split() if flag.startswith("-Wl")]

    check_shuffles(firmware, 4)


@pytest.mark.parametrize("model", ["medlow", "medany"])
def test_a_c_library_on_riscv(firmware, model):
    riscv(firmware)
    firmware.sources["main.c"] = "#include <stdio.h>\n#include <stdlib.h>\n" + PRINTS
    firmware.compile_flags += ["--specs=picolibc.specs", f"-mcmodel={model}"]
    firmware.link_flags.remove("-nostdlib")
    firmware.link_flags.append("--specs=picolibc.specs")
    firmware.cpu = ["-march=rv32imac", "-mabi=ilp32"]

    check_shuffles(firmware, 4)


@pytest.mark.parametrize(
    "first",
    ["", "li a0, 1; li a1, 1000", "nop; j 2f; nop; 2:", "nop; call named", "lui a0, %hi(small)"],
)
def test_the_first_instructions_on_riscv_are_proved_in_the_boot_copy(firmware, first):
    riscv(firmware, first)
    project = linked_project(firmware)
    linked = laid_out(project, "twice")
    prove(project, linked)

    resume = linked.elf.addresses["__pgo_resume"]
    words = [at for at in range(resume, resume + 24, 4) if linked.elf.word(at) != 0x13]
    for address in (project.boot.reset, *words):
        doubt(project, flipped(linked, address + 2, 0x40))
        doubt(project, flipped(linked, address + 1, 0x01))


def test_frames_that_lld_keeps_no_relocations_for(firmware):
    riscv(firmware)
    firmware.driver = ["clang", "--target=riscv32-unknown-elf", "--ld-path=ld.lld-19"]
    firmware.compile_flags.append("-fasynchronous-unwind-tables")
    firmware.link_flags.append("-Wl,--eh-frame-hdr")
    project = linked_project(firmware)
    linked = laid_out(project, "twice", "chosen")
    prove(project, linked)

    for name, offset in ((".eh_frame", 0x1C), (".eh_frame", 0x20), (".eh_frame_hdr", 12)):
        assert name in doubt(project, flipped(linked, linked.elf.section(name).address + offset, 8))


@pytest.fixture(params=["ld", "lld-19"])
def pair(firmware, request):
    varied(firmware)
    firmware.use_linker(request.param)
    firmware.edit_script("*(.rodata*)", "*(.rodata*) . = ALIGN(4); LONG(named) LONG(5) . += 16;")
    project = linked_project(firmware)
    linked = laid_out(project, "named", "chosen", "reset_handler")
    prove(project, linked)
    return project, linked


def test_a_wrong_bit_in_any_byte_that_is_not_ours_is_found(pair):
    project, linked = pair
    index, generator = unwind_index(linked.elf), random.Random(2)
    places = [
        address
        for s in linked.link_map.sections
        if linked.elf.section(s.output) in linked.elf.loaded and ".pgo.b" not in s.name
        for address in range(s.address, s.address + s.size)
        if s.name != ".pgo.anchor" and not index.holds(address)
    ]
    for address in generator.sample(places, 150):
        doubt(project, flipped(linked, address, 1 << generator.randrange(8)))


def test_the_doubt_names_the_function_and_the_address(pair):
    project, linked = pair
    address = unit(linked.image, "named").address

    assert f"named at 0x{address:08x} differs" in doubt(project, flipped(linked, address, 1))


def test_a_pointer_that_still_leads_to_the_old_place(pair):
    project, linked = pair
    stale = project.elf.addresses["named"]

    message = doubt(project, overwritten(linked, linked.elf.addresses["steps"] + 4, stale))

    assert f"leads to 0x{stale:08x}, not to named" in message


def test_a_veneer_that_leads_elsewhere_or_does_something_else(pair):
    project, linked = pair
    veneer = next(u for u in linked.image.units if u.is_veneer)

    for address in range(veneer.address, veneer.end):
        doubt(project, flipped(linked, address, 2))


def test_the_scripts_own_data_and_its_gaps(pair):
    project, linked = pair
    pointer, constant = linked.link_map.data

    for address in (pointer.address, constant.address):
        assert "the script's data" in doubt(project, flipped(linked, address, 4))
    assert "from no input" in doubt(project, overwritten(linked, constant.address + 12, b"pG"))


def test_a_boot_copy_that_goes_on_elsewhere_or_copies_from_elsewhere(pair):
    project, linked = pair
    symbols = linked.elf.addresses

    assert ".vectors" in doubt(
        project, overwritten(linked, symbols["__pgo_reset_next"], symbols["main"])
    )
    assert "__pgo_load_0" in doubt(project, flipped(linked, symbols["__pgo_entry_next"] + 4, 8))
    assert "entry" in doubt(
        project, at_offset(linked, ENTRY_OFFSET, symbols["main"].to_bytes(4, "little"))
    )


def test_a_section_that_is_lost_or_added(pair):
    project, linked = pair
    sections = [
        s._replace(name=s.name.replace("twice", "thrice")) for s in linked.link_map.sections
    ]
    added = [*linked.link_map.sections, next(s for s in sections if "thrice" in s.name)]

    for listed, text in ((sections, "twice at .* is gone"), (added, "thrice at .* is not in")):
        link_map = replace(linked.link_map, sections=tuple(listed))
        assert re.search(text, doubt(project, replace(linked, link_map=link_map)))


def test_an_unwind_entry_that_has_changed(firmware):
    use(firmware, "throws.cpp")
    project = linked_project(firmware)
    linked = laid_out(project, "large_frame")
    first = unwind_index(linked.elf).start

    for address in (first, first + 4):
        assert "large_frame at" in doubt(
            project, overwritten(linked, address, linked.elf.word(address) + 4)
        )


def test_a_split_link_is_proved_as_the_linker_left_it(firmware):
    use(firmware, "throws.cpp")
    subject = Subject(firmware)

    assert prove(subject.project, subject.shuffled(0)).our_bytes > 1000


def test_the_checksum_of_lpc_vectors(firmware):
    old = "fault_handler, [15]"
    firmware.edit_source(old, "fault_handler, [7] = checksum, [15]", "startup.c")
    firmware.edit_source("int main(void);", "int main(void); Function checksum;", "startup.c")
    total = "stack_top + (ABSOLUTE(reset_handler) | 1) + 2 * (ABSOLUTE(fault_handler) | 1)"
    firmware.script(Path("board.ld").read_text() + f"checksum = 0 - ({total});")
    project = linked_project(firmware)
    linked = laid_out(project, "mix")
    prove(project, linked)

    assert "add up to zero" in doubt(project, flipped(linked, project.boot.vectors + 28, 2))


def test_the_moved_stack_of_a_risc_v(firmware):
    riscv(firmware)
    firmware.configure(
        target='[target]\ncpu = "rv32imc"',
        fast='[[memory]]\nname = "ITCM"\nholds = ["code", "stack"]',
        workload=WORKLOAD,
    )
    stack = Area("ITCM", "stack", Span(0x40400000, 0x40400800))
    project = with_data(linked_project(firmware), DataPlan((stack,)))
    linked = laid_out(project, "main")
    prove(project, linked)

    high, low = linked.stack_words
    for address, mask in ((high + 1, 0x10), (high, 0x80), (low + 3, 1), (low + 2, 2)):
        assert "not the top" in doubt(project, flipped(linked, address, mask))


def test_secure_gateways(firmware):
    firmware.cpu = ["-mcpu=cortex-m33", "-mthumb", "-mcmse"]
    firmware.configure(target='[target]\ncpu = "cortex-m33"')
    firmware.link_flags.append("-Wl,--section-start=.gnu.sgstubs=0x08040000")
    firmware.source("gate.c", "__attribute__((cmse_nonsecure_entry)) int gate(int a) { return a; }")
    firmware.edit_script(
        "  .ARM.exidx", "  .gnu.sgstubs : { . = ALIGN(32); *(.gnu.sgstubs*) } >FLASH\n .ARM.exidx"
    )
    project = linked_project(firmware)
    linked = laid_out(project, "mix")
    prove(project, linked)

    for offset in (0, 6):
        doubt(project, flipped(linked, linked.elf.addresses["gate"] - 1 + offset, 1))


def test_a_twin_is_proved_as_its_original_is(firmware, monkeypatch):
    varied(firmware)
    firmware.compile_flags[0] = "-O0"  # Its switch has a table of addresses.
    project = linked_project(firmware)
    isa, source = project.isa, project.isa.boot_source
    room = '\n.section .pgo.early, "ax"; .balign 4; .global room; room: .space 512\n'
    monkeypatch.setattr(isa, "boot_source", lambda copies: source(copies) + room)
    linked = laid_out(project, "chosen")
    original, twin = unit(linked.image, "chosen"), linked.elf.addresses["room"]
    shift, twins = twin - original.address, {original.key: twin}
    table = read_relocations(linked.elf, isa)
    columns = table.site, table.form, table.target, table.stated
    rows = list(zip(*(column.tolist() for column in columns), strict=True))

    linked = overwritten(linked, twin, linked.elf.read(original.address, original.size))
    for site, form, target, stated in rows:
        inside = Span(original.address, original.end)
        if form == Form.JUMP and (inside.holds(site) or inside.holds(stated)):
            at, to = (a + shift * inside.holds(a) for a in (site, stated))
            old = stated + shift * inside.holds(site)
            linked = overwritten(linked, at, isa.redirected_call(linked.elf, at + 4, old, to))
        elif inside.holds(site) and inside.holds(target):
            linked, inward = (
                overwritten(linked, site + shift, target + shift),
                (site + shift, target),
            )
    prove(project, linked, twins)

    assert "main at" in doubt(project, linked)
    assert "differs" in doubt(project, flipped(linked, twin, 1), twins)
    assert "leads to" in doubt(project, overwritten(linked, *inward), twins)
