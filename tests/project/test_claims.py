"""Fast memory is taken only where it can run code and nothing else claims it."""

import random

import pytest
from relink.forms import linked_project
from support.images import ITCM, RAM
from support.tables import FAST, TARGET, cached_memory, fast_memory

from pgo_tool.model import Span
from pgo_tool.model.claims import Claim, ClaimCause
from pgo_tool.project.claims import with_claims
from pgo_tool.project.kinds import overlap
from pgo_tool.project.room import room_in, withheld_in
from pgo_tool.project.site import Site

K = 1024
WHOLE_ITCM = Span(32, 16 * K)
ITCM_LINE = "ITCM (rwx) : ORIGIN = 0, LENGTH = 16K"
TOP = "stack_top = ORIGIN(RAM) + LENGTH(RAM);"
BSS_END = "end = .; } >RAM\n}"


def room(project, name="ITCM"):
    return project.machine.fast[name]


def withheld(project):
    return [(w.cause, w.names, w.line) for w in project.withheld]


def use_symbols(firmware, *names):
    """The code takes their addresses on a path that no workload runs."""
    uses = "".join(f"extern char {name}[]; show((unsigned){name});" for name in names)
    firmware.edit_source("show(seed);", f"if (seed == 77) {{ {uses} }} show(seed);")


def after_bss(firmware, text):
    firmware.edit_script(BSS_END, f"end = .; }} >RAM\n{text}\n}}")


def bounded(firmware, body=""):
    """A program whose stack has a static bound, unless `body` spoils that."""
    firmware.edit_source("(*constructor)();", ";", "startup.c")
    firmware.source(
        "main.c",
        f"""volatile int seed = 3; void (*volatile hook)(void);
        APART int deep(int n) {{ volatile char frame[2000]; frame[n] = 1; return frame[0]; }}
        APART int walk(int n) {{ return n ? walk(n - 1) * walk(n - 2) : seed; }}
        void spare(void) {{ seed++; }}
        int main(void) {{ deep(seed); {body} return 0; }}""",
    )
    firmware.configure(fast=fast_memory("RAM"))


@pytest.mark.parametrize(
    ("region", "problem"),
    [
        ("QUICK (rx) : ORIGIN = 0, LENGTH = 16K", "is not writable"),
        ("QUICK (!w) : ORIGIN = 0, LENGTH = 16K", "is not writable"),
        ("QUICK (rwx) : ORIGIN = 0x08080000, LENGTH = 16K", "is part of the flash"),
        ("QUICK : ORIGIN = 0x080f0000, LENGTH = 16K", "more of the same flash as FLASH"),
        ("QUICK (rwx) : ORIGIN = 0x00200000, LENGTH = 512K", "seen at a second address"),
        ("QUICK (rwx) : ORIGIN = 0, LENGTH = 512K", "seen at a second address"),
    ],
)
def test_flash_is_refused_as_fast_memory(firmware, region, problem):
    firmware.edit_script(ITCM_LINE, region)
    firmware.configure(fast=fast_memory("QUICK"))

    assert problem in firmware.refused(2)


@pytest.mark.parametrize(
    ("target", "fast"), [(TARGET, FAST + 'kind = "ram"'), ('[target]\npreset = "stm32f746"', "")]
)
def test_the_user_or_a_preset_knows_that_read_only_itcm_is_ram(firmware, target, fast):
    firmware.edit_script("ITCM (rwx)", "ITCM (rx)")
    firmware.configure(target=target, fast=fast)

    project = linked_project(firmware)

    assert room(project) == WHOLE_ITCM
    assert not any(span.holds(0) for span in project.board.read_only)


@pytest.mark.parametrize("target", ['preset = "stm32f407"', 'cpu = "cortex-m4"'])
def test_the_ccm_of_an_stm32f4_is_refused(firmware, target):
    firmware.edit_script(ITCM_LINE, "CCMRAM (xrw) : ORIGIN = 0x10000000, LENGTH = 64K")
    firmware.configure(target=f"[target]\n{target}", fast=fast_memory("CCMRAM"))

    assert "the processor cannot run code from" in firmware.refused(2)


def test_a_memory_that_the_image_is_loaded_into_is_refused_or_not_taken(firmware):
    firmware.edit_script("  .data :", "  .table : { LONG(1) } >ITCM\n  .data :")
    assert "the image is loaded into it (.table is)" in firmware.refused(2)

    firmware.configure(target='[target]\npreset = "stm32f746"', fast="")
    project = linked_project(firmware)
    assert room(project).size == 0
    assert withheld(project) == [(ClaimCause.LOADED, (".table",), None)]


def test_itcm_that_start_up_sizes_is_taken_only_as_the_script_has_it(firmware):
    firmware.edit_script(ITCM_LINE, "")
    firmware.edit_script("0x08000000", "0x60000000")
    target = '[target]\npreset = "imxrt1062"'
    firmware.configure(target=target, fast="")
    project = linked_project(firmware)
    assert room(project).size == 0
    assert withheld(project) == [(ClaimCause.NOT_IN_SCRIPT, ("imxrt1062",), 'holds = ["code"]')]

    firmware.configure(target=target, fast=FAST)
    assert room(linked_project(firmware)) == Span(32, 128 * K)


def test_the_board_gets_the_flash_that_only_the_script_shows(firmware):
    firmware.edit_script(ITCM_LINE, f"{ITCM_LINE}\n SETTINGS : ORIGIN = 0x08080000, LENGTH = 4K")
    firmware.configure(slow="")

    flash = linked_project(firmware).board.read_only

    assert set(flash) == {Span(0x08000000, 0x08080000), Span(0x08080000, 0x08081000)}


@pytest.mark.parametrize(
    ("cpu", "origin", "data"),
    [
        ("cortex-m4", 0x00800000, 0x20000000),
        ("cortex-m7", 0x10000000, 0x30000000),
        ("cortex-m33", 0x30000000, 0x20000000),
        ("cortex-m33", 0x0A000000, 0x20000000),
    ],
)
def test_a_known_alias_counts_as_the_ram_of_the_data(firmware, cpu, origin, data):
    firmware.cpu = [f"-mcpu={cpu}", "-mthumb"]
    firmware.edit_script("0x20000000, LENGTH = 128K", f"{data + 8 * K:#x}, LENGTH = 120K")
    firmware.edit_script(ITCM_LINE, f"VIEW (rwx) : ORIGIN = {origin:#x}, LENGTH = 128K")
    target = TARGET.replace("cortex-m7", cpu)
    firmware.configure(target=target, fast=fast_memory("VIEW"))
    assert room(linked_project(firmware), "VIEW").size == 0

    firmware.configure('pin = ["mix"]', target=target, fast=fast_memory("VIEW", "4K"))
    firmware.link()
    assert 8 * K <= firmware.address("mix") - origin < firmware.address("data_start") - data


@pytest.mark.parametrize(("sram", "is_doubted"), [("96K", False), ("128K", True)])
def test_ccm_that_the_data_region_may_reach_is_in_doubt(firmware, sram, is_doubted):
    firmware.edit_script("128K", sram)
    firmware.edit_script(ITCM_LINE, "CCM (rwx) : ORIGIN = 0x10000000, LENGTH = 32K")
    target = TARGET.replace("m7", "m4")
    firmware.configure(target=target, fast=fast_memory("CCM"))

    project = linked_project(firmware)

    assert room(project, "CCM").size == 32 * K * (not is_doubted)
    assert len(project.withheld) == is_doubted
    for entry in project.withheld:
        firmware.configure(target=target, fast=fast_memory("CCM") + entry.line)
        assert room(linked_project(firmware), "CCM") == entry.room == Span(0x10000000, 0x10008000)


@pytest.mark.parametrize("linker", ["ld", "lld"])
@pytest.mark.parametrize(
    ("symbols", "used", "left"),
    [
        ("pool_start = ORIGIN(ITCM) + 4K; pool_end = pool_start + 10K;", "pool_start", (32, 4 * K)),
        ("_scache = 0x1000; _ecache = 0x2000;", "_scache _ecache", (8 * K, 16 * K)),
        ("arena_base = ORIGIN(ITCM) + 1K;", "arena_base", (32, K)),
        ("arena_limit = ORIGIN(ITCM) + 12K;", "arena_limit", (12 * K, 16 * K)),
        ("pool_base = ORIGIN(ITCM) + 1K; pool_start = 2K;", "pool_base", (32, K)),
        ("frame = ORIGIN(ITCM) + 8K;", "frame", None),
        ("pool_start = ORIGIN(ITCM); pool_end = pool_start + 16K;", "", WHOLE_ITCM),
        (
            "_Min_Heap_Size = 0x400; bytes = bss_end - bss_start;",
            "_Min_Heap_Size bytes",
            WHOLE_ITCM,
        ),
        ("irq_stack_top = 16K; PROVIDE(irq_stack_limit = 10K);", "", (32, 10 * K)),
    ],
)
def test_symbols_claim_what_they_bound_or_can_grow_into(firmware, symbols, used, left, linker):
    firmware.use_linker(linker)
    firmware.edit_script(TOP, TOP + symbols)
    use_symbols(firmware, *used.split())

    project = linked_project(firmware)

    assert room(project) == left if left else room(project).size == 0
    assert bool(project.withheld) == (left != WHOLE_ITCM)


@pytest.mark.parametrize("own", ["", 'PLACED(".own") void own(void) {}'])
def test_the_bounds_of_a_section_claim_nothing_more(firmware, own):
    section = ".own : { placed_start = .; KEEP(*(.own)) placed_end = .; } >ITCM AT>FLASH"
    firmware.edit_script("  .data :", f"{section}\nplaced_load = LOADADDR(.own);\n  .data :")
    firmware.source("own.c", own)

    assert room(linked_project(firmware)) == WHOLE_ITCM


@pytest.mark.parametrize("name", ["heap2", "frame", "own_end"])
def test_a_lone_symbol_at_the_end_of_a_section_claims_the_rest(firmware, name):
    section = f".own (NOLOAD) : {{ . += 1K; }} >ITCM {name} = .;"
    firmware.edit_script("  .data :", f"{section}\n  .data :")
    use_symbols(firmware, name)

    assert room(linked_project(firmware)).size == 0


def test_a_table_that_the_script_writes_uses_its_symbols(firmware):
    firmware.edit_script(TOP, TOP + "pool = ORIGIN(ITCM) + 4K; pool_end = pool + 12K;")
    firmware.edit_script("  .data :", ".pools : { LONG(pool) LONG(pool_end) } >FLASH .data :")

    assert room(linked_project(firmware)) == Span(32, 4 * K)


def test_flash_where_another_chip_has_an_alias_is_no_alias(firmware):
    firmware.edit_script("0x08000000", "0x01000000")
    firmware.configure(target=TARGET.replace("m7", "m4"), fast=fast_memory("RAM", "4K"))

    assert room(linked_project(firmware), "RAM").size == 4 * K


def test_a_symbol_is_released_by_the_line_that_is_shown_and_never_by_a_budget(firmware):
    firmware.edit_script(TOP, TOP + "pool_start = ORIGIN(ITCM); pool_end = pool_start + 16K;")
    use_symbols(firmware, "pool_start", "pool_end")
    firmware.configure(fast=fast_memory("ITCM", "16K"))
    project = linked_project(firmware)
    (entry,) = project.withheld
    assert (room(project).size, entry.room, entry.table) == (0, WHOLE_ITCM, "layout")
    assert room(with_claims(project, (), {"pool_start"})).size == 0
    assert room(with_claims(project, (), {"pool_start", "pool_end"})) == WHOLE_ITCM

    for line in (entry.line, 'release = ["pool_*"]'):
        firmware.configure(line)
        assert room(linked_project(firmware)) == WHOLE_ITCM


def test_later_claims_narrow_the_room(firmware):
    claim = Claim(Span(12 * K, 12 * K + 4), ClaimCause.CONSTANT_ADDRESS, "log_crash")

    project = with_claims(linked_project(firmware), [claim])

    assert room(project) == Span(32, 12 * K)
    assert withheld(project) == [(claim.cause, ("log_crash",), 'release = ["log_crash"]')]


def test_a_bounded_stack_leaves_the_rest_to_code(firmware):
    bounded(firmware)

    project = linked_project(firmware)

    start, end = room(project, "RAM")
    assert start == project.elf.addresses["bss_end"] and not project.displaced
    assert 2000 < RAM.stop - end < 3000


@pytest.mark.parametrize(
    ("body", "doubt", "name"),
    [
        ("seed = walk(seed);", "recursion", "walk"),
        ("if (hook) hook();", "unknown-call", "main"),
        ("((volatile char *)__builtin_alloca(seed))[0] = 0;", "unknown-frame", "main"),
        ('__asm__ volatile("msr psp, %0" :: "r"(seed));', "stack-switch", "main"),
        ('__asm__ volatile("mov sp, %0" :: "r"(0x20008000));', "stack-switch", "main"),
        ("hook = spare;", "unknown-handler", "spare"),
        ("extern char end[]; end[seed] = 1;", None, "end"),
        ("extern char bss_end[]; bss_end[seed] = 1;", None, "bss_end"),
    ],
)
def test_ram_that_the_stack_or_a_heap_may_need_takes_a_budget(firmware, body, doubt, name):
    bounded(firmware, body)

    project = linked_project(firmware)

    (entry,) = project.withheld
    assert (room(project, "RAM").size, entry.doubt, entry.names) == (0, doubt, (name,))
    firmware.configure(fast=fast_memory("RAM") + entry.line)
    assert room(linked_project(firmware), "RAM") == entry.room
    assert entry.room.size == 63 * K


def test_a_memory_without_room_is_still_fast_and_flash_is_ordered(firmware):
    firmware.edit_source("APART unsigned warm", 'PLACED(".ramfunc") unsigned warm')
    firmware.configure(fast=fast_memory("RAM"), slow=cached_memory())

    firmware.link()

    assert firmware.functions_in(RAM) == {"warm"} and not firmware.functions_in(ITCM)
    assert "fast memory" in firmware.why("warm")


@pytest.mark.parametrize(
    "text",
    [
        ".heap (NOLOAD) : { . = ORIGIN(RAM) + 100K; } >RAM .stack (NOLOAD) : { . += 28K; } >RAM",
        ".heap (COPY) : { __HeapBase = .; . = ORIGIN(RAM) + 100K; __HeapLimit = .; } >RAM",
        "heap_start = end; heap_end = stack_top - 28K;",
        "PROVIDE(stack_limit = stack_top - 28K);",
        "_Min_Stack_Size = 28K;",
    ],
)
def test_a_budget_takes_from_the_heap_and_not_from_the_stacks_reserve(firmware, text):
    after_bss(firmware, text)
    firmware.configure('pin = ["mix"]', fast=fast_memory("RAM", "128K"))

    firmware.link()

    assert "mix" in firmware.functions_in(range(RAM.start, firmware.address("data_start")))
    assert 99 * K < firmware.report["fast"][0]["room"] < 100 * K


@pytest.mark.parametrize("linker", ["ld", "lld"])
@pytest.mark.parametrize(
    "start",
    [
        ".mark : { . = ALIGN(4); data_start = .; } >RAM AT>FLASH",
        ".mark : { data_start = .; LONG(7) } >RAM AT>FLASH",
        ". = ORIGIN(RAM); data_start = .;",
    ],
)
def test_the_start_of_the_data_moves_with_it(firmware, start, linker):
    firmware.use_linker(linker)
    firmware.edit_script("  .data : { data_start = .;", f"{start}\n  .data : {{")
    firmware.edit_script("LOADADDR(.data)", f"LOADADDR(.data) - {4 * ('LONG' in start)}")
    firmware.configure('pin = ["mix"]', fast=fast_memory("RAM", "4K"))

    firmware.link()

    assert RAM.start <= firmware.address("mix") < firmware.address("data_start")


def test_data_stays_where_a_fixed_symbol_says_that_it_starts(firmware):
    firmware.edit_script("  .data : { data_start = .;", "data_start = ORIGIN(RAM); .data : {")
    firmware.configure(fast=fast_memory("RAM", "4K"))

    project = linked_project(firmware)

    assert not project.displaced
    assert room(project, "RAM").start >= project.elf.addresses["bss_end"]


@pytest.mark.parametrize("seed", range(5))
def test_the_room_is_the_longest_stretch_that_nothing_takes(seed):
    chance = random.Random(seed)
    for _ in range(100):
        starts = [8 * chance.randrange(64) for _ in range(6)]
        spans = [Span(start, start + 8 * chance.randrange(1, 9)) for start in starts]
        site = Site("RAM", Span(0, 512), None, 0, (0, 4096), tuple(spans[:3]))
        mirrored = [Span(start + 4096, end + 4096) for start, end in spans[3:]]

        found = room_in(site, [Claim(span, ClaimCause.SYMBOL, "pool") for span in mirrored]).span

        free = "".join(" " if any(s.holds(at) for s in spans) else "x" for at in range(512))
        assert found.size == max(map(len, free.split()), default=0)
        assert not any(overlap(found, span) for span in spans)


def test_a_claim_on_all_that_was_watched_is_named_though_the_budget_fits_elsewhere():
    site = Site("RAM", Span(0, 64 * K), 8 * K, 0, (0,), watched=Span(0, 8 * K))
    forbidden = Claim(site.watched, ClaimCause.PROTECTED, "MPU")

    assert room_in(site, [forbidden]).span.size == 0
    assert [w.names for w in withheld_in(site, [forbidden], ())] == [("MPU",)]
    both = [forbidden, Claim(site.watched, ClaimCause.CONSTANT_ADDRESS, "table")]
    assert [w.room.size for w in withheld_in(site, both, ())] == [0, 0]


def test_a_memory_that_needs_a_budget_blames_no_claim_that_a_budget_leaves_alone(firmware):
    bounded(firmware, "seed = walk(seed);")
    firmware.edit_script(TOP, f"{TOP} _Min_Stack_Size = 0x800;")

    assert [cause for cause, _, _ in withheld(linked_project(firmware))] == [ClaimCause.STACK]
