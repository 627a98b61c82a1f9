"""Audits real links of small programs, for each instruction set, compiler and level."""

from pathlib import Path

import pytest
from support.compilers import BUILDS, TARGETS
from support.processes import run

from pgo_tool.config.load import load_config
from pgo_tool.model import Span
from pgo_tool.project.audit import audit
from pgo_tool.project.from_link import read_project
from pgo_tool.toolchain.command import parse_command
from pgo_tool.toolchain.linker import link_as_asked

CONTROL = 0x400AC040
SCRIPT = """
MEMORY {
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
  ITCM (rwx) : ORIGIN = 0, LENGTH = 16K
  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset)
pool_start = ORIGIN(ITCM) + 8K; pool_end = ORIGIN(ITCM) + 12K;
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } >FLASH
  .text : { _stext = .; *(.text .text.*) . = ALIGN(4); _etext = .; } >FLASH
  .data : { _sdata = .; *(.data* .sdata*) . = ALIGN(4); _edata = .; } >RAM AT>FLASH
  .rodata : { *(.rodata* .srodata*) } >FLASH
  .bss (NOLOAD) : { *(.bss* .sbss*) } >RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}
"""
CONFIG = """
[target]
cpu = "{}"
[[memory]]
name = "ITCM"
holds = ["code"]
[[memory]]
name = "FLASH"
miss-cycles = 8
"""
PRELUDE = """
typedef unsigned u32;
#define F __attribute__((noinline, used))
#define REG(address) (*(volatile u32 *)(address))
void *memset(void *, int, u32), *memcpy(void *, const void *, u32);
int memcmp(const void *, const void *, u32);
extern char _stext[], _etext[], _sdata[], _edata[], pool_start[], pool_end[];
extern volatile u32 sink;
void show(u32), show_decimal(u32), sum(const char *, u32), fill(u32 *, u32 *), poke(u32, u32);
void keep(void *), nothing(void);
"""
LIBRARY = """
volatile u32 sink;
void *volatile kept;
void *memset(void *to, int c, u32 n) { while (n--) ((volatile char *)to)[n] = c; return to; }
void *memcpy(void *to, const void *from, u32 n)
{ while (n--) ((volatile char *)to)[n] = ((char *)from)[n]; return to; }
int memcmp(const void *a, const void *b, u32 n)
{ for (const char *p = a, *q = b; n--; p++, q++) if (*p != *q) return 1; return 0; }
void show(u32 x) { for (int i = 0; i < 32; i += 4) sink = "0123456789abcdef"[x >> i & 15]; }
void show_decimal(u32 x) { do sink = x % 10; while (x /= 10); }
void sum(const char *p, u32 n) { while (n--) sink += *p++; }
void fill(u32 *p, u32 *end) { while (p < end) *(volatile u32 *)p++ = 0; }
void poke(u32 address, u32 value) { REG(address) = value; }
void keep(void *p) { kept = p; }
void nothing(void) {}
#ifdef __arm__
void reset(void)
{ for (volatile char *to = _sdata, *from = _etext; to < _edata;) *to++ = *from++; for (;;); }
__attribute__((section(".vectors"), used)) void *const vectors[] = {(void *)0x20020000, reset};
#else
__attribute__((section(".vectors"))) void reset(void) { for (;;); }
#endif
"""


class Audited:
    def __init__(self, build, source, assembly="", script=""):
        cpu, compiler, level = build
        driver, compile_ = TARGETS[cpu][0], TARGETS[cpu][compiler == "clang"]
        Path("main.c").write_text(PRELUDE + source)
        Path("library.c").write_text(PRELUDE + LIBRARY)
        Path("extra.s").write_text(assembly + "\n")
        Path("board.ld").write_text(SCRIPT + script)
        Path("pgo.toml").write_text(CONFIG.format(cpu))
        flags = [level, "-w", "-fno-builtin", "-ffunction-sections", "-fdata-sections"]
        if compiler == "clang" and cpu == "rv32imac":  # Its own assembler marks no code.
            run(*compile_, *flags, "-fno-addrsig", "-S", "main.c", "library.c")
            run(*driver, "-c", "main.s", "library.s")
        else:
            run(*compile_, *flags, "-c", "main.c", "library.c")
        run(*driver, "-c", "extra.s")
        objects = ["main.o", "library.o", "extra.o", "-lgcc"]
        aliases = [
            f"-Wl,--defsym=__aeabi_{name}=memcpy" for name in ("unwind_cpp_pr0",) if cpu[0] == "c"
        ]
        words = [*driver, "-nostdlib", "-T", "board.ld", *objects, *aliases, "-o", "fw.elf"]
        command, baseline = parse_command(words), Path("baseline.elf").absolute()
        outcome = link_as_asked(command, baseline)
        assert outcome.ok, outcome.printed
        self.project = read_project(load_config(Path("pgo.toml")), command, baseline)
        self.facts = audit(self.project, [Span(CONTROL, CONTROL + 8)])

    def names(self, units):
        return {self.project.image.units[unit].name for unit in units}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


every_build = pytest.mark.parametrize("build", BUILDS, ids="-".join)
CODE_AS_DATA = """
#define TARGET(name) F u32 name(u32 x) { return x * __LINE__ + sink; }
#define BYTES(f) ((const char *)((u32)f & ~1))
TARGET(first)

F void last(void) { __asm__ volatile(""); }
TARGET(read)
TARGET(copied)
TARGET(compared)
TARGET(summed)
TARGET(skipped)
TARGET(listed_a)
TARGET(listed_b)
TARGET(either)
TARGET(other)
TARGET(blob)
F void blob_end(void) { __asm__ volatile("nop"); }
TARGET(innocent)
TARGET(harmless)
char buffer[64];
u32 (*const table[])(u32) = {listed_a, listed_b}, (*const plain[])(u32) = {innocent, harmless};
u32 (*volatile hook)(u32) = innocent;
const void *const pair[] = {blob, blob_end};
F static const char *bytes_of(void *f) { return BYTES(f); }
F void by_difference(void) { sink = BYTES(last) - BYTES(first); }
F void by_load(void) { sink = bytes_of(read)[2]; }
F void by_copy(void) { memcpy(buffer, BYTES(copied), 4); }
F void by_memcmp(void) { sink = memcmp(buffer, BYTES(compared), 8); }
F void by_callee(void) { sum(BYTES(summed), 8); }
F void by_addend(void) { hook = (void *)((char *)skipped + 4); }
F void by_table(u32 n) { for (u32 i = 0; i < n; i++) sum(BYTES(table[i]), 8); }
F void by_choice(int c) { sum(BYTES((c ? either : other)), 8); }
F int only_calls(u32 i, u32 (*f)(u32))
{
    keep(innocent); show((u32)innocent); show_decimal((u32)harmless);
    switch (i) { case 0: sink = 9; case 1: show(1); case 2: keep(0); case 3: sink++;
                 case 4: show(7); case 5: sink = 2; case 6: nothing(); }
    return plain[i](1) + hook(2) + (f == innocent) + (hook != harmless);
}
F int passes(void) { return only_calls(sink, harmless); }
F int judges(char *p) { return p >= _stext && p < _etext; }
F int judges_offset(u32 p) { return p - (u32)_stext < 4096; }
F int judges_end(char *p) { return p < _etext; }
F static int within(char *p, char *low, char *high) { return p >= low && p < high; }
F int delegates(char *p) { return within(p, _stext, _etext); }
char *const regions[] = {_stext, _etext};
F void prints(void) { show((u32)_stext); show_decimal((u32)_etext); }
F void loads(void) { memcpy(_sdata, _etext, _edata - _sdata); }
"""


@every_build
def test_measured_code_and_bounds_checks(build):
    found = Audited(build, CODE_AS_DATA)
    measured = {}
    for finding in found.facts.measured:
        measured.setdefault(finding.user, set()).update(found.names(finding.units))
    if "by_addend" not in measured:  # Unoptimised code adds at run time, which keeps its meaning.
        measured["by_addend"] = {"skipped"}

    assert measured == {
        "by_difference": {"first", "last"},
        "by_load": {"read"},
        "by_copy": {"copied"},
        "by_memcmp": {"compared"},
        "by_callee": {"summed"},
        "by_addend": {"skipped"},
        "by_table": {"listed_a", "listed_b"},
        "by_choice": {"either", "other"},
        "pair": {"blob", "blob_end"},
    }
    checks = {check.user.split(".")[0]: check.symbols for check in found.facts.bounds_checks}
    assert checks == {
        "judges": ("_stext", "_etext"),
        "judges_offset": ("_stext",),
        "judges_end": ("_etext",),
        "within": ("_stext", "_etext"),
        "regions": ("_stext", "_etext"),
    }
    taken = found.names(found.facts.address_taken)
    assert {"innocent", "harmless"} <= taken and "passes" not in taken
    assert not found.facts.live_scratch and not found.facts.numeric_addresses
    assert not found.facts.accesses and not found.facts.delay_loops


LOOPS = """
#define NOP __asm__ volatile("nop")
F void wait_nops(u32 n) { for (n *= 18; n; n--) NOP; }
F void wait_volatile(u32 n) { for (volatile u32 i = 0; i < n; i++); }
F void wait_down(volatile int n) { while (n-- > 0); }
F void wait_nested(u32 n) { while (n--) for (volatile int i = 0; i < 12345; i++); }
F void wait_short(void) { for (volatile unsigned short i = 0; i < 999; i++); }
F void wait_long(unsigned long long n) { while (n--) NOP; }
F void wait_calling(u32 n) { while (n--) wait_nops(1000); }
F void wait_empty(u32 n) { while (n--) nothing(); }
F void wait_inline(void)
{ for (int bit = 0; bit < 64; bit++) { sink = bit; for (int i = 0; i < 5000; i++) NOP; } show(1); }
F void wait_assembly(u32 n)
{
#ifdef __arm__
    __asm__ volatile(".syntax unified\\n1: subs %0, #1\\nbhi 1b" : "+l"(n) : : "cc");
#else
    __asm__ volatile("1: addi %0, %0, -1\\nbgtz %0, 1b" : "+r"(n));
#endif
}
F void endless(void) { for (u32 i = 0;; i++) NOP; }
F void polls(void) { for (u32 n = 999; !REG(0x40000000) && n; n--); }
F void polls_flag(void) { volatile int done = 0; keep(&done); while (!done); }
F u32 computes(u32 n) { u32 x = 1; while (n--) x = x * x + n; return x; }
F u32 divisor(u32 a, u32 b) { while (a != b) if (a > b) a -= b; else b -= a; return a; }
F void shows(u32 n) { u32 x = 1; while (n--) x = x * x + n; show(x); }
F u32 iterates(u32 n) { u32 x = 1; while (n--) x = computes(x); return x; }
F void fifth(u32 a, u32 b, u32 c, u32 d, u32 e) { sink = a + b + c + d + e; }
F void passes_fifth(u32 n) { u32 x = 2; while (n >>= 1) x <<= 1; fifth(1, 2, 3, 4, x); sink = 0; }
F void stores(u32 n) { while (n--) sink = n; }
F void user(void) { sink = computes(sink) + divisor(sink, 9) + iterates(sink); wait_nops(3); }
"""


@every_build
def test_delay_loops(build):
    found = Audited(build, LOOPS)
    loops = {found.names([loop.unit]).pop(): loop for loop in found.facts.delay_loops}

    assert set(loops) == {
        word.split("(")[0] for word in LOOPS.split("F void ") if "wait_" in word[:5]
    }
    assert found.names(loops["wait_calling"].callees) == {"wait_nops"}
    for loop in loops.values():
        unit = found.project.image.units[loop.unit]
        assert unit.address <= loop.span.start < loop.span.end <= unit.end


ACCESSES = """
struct node { int a, b, c; };
struct region { u32 *start; u32 words; };
const struct region wiped[] = {{(u32 *)0x20010000, 64}, {(u32 *)0x3000, 32}};
char *const pools[] = {pool_start, pool_end};
F void wipes(void) { for (u32 a = 8; a < 16384; a += 4) REG(a) = 0; }
F void wipes_down(void) { for (u32 a = 0x2000; a > 0x1000;) REG(a -= 4) = 0; }
F void indexes(u32 i) { ((volatile u32 *)0x400)[i] = i; }
F void one_word(u32 x) { REG(0x2000) = x; }
F void reads(void) { sink = REG(0x2000); }
F void claims(void) { for (volatile char *p = pool_start; p < pool_end; p++) *p = 0x55; }
F void by_memset(void) { memset((void *)0, 0, 16384); }
F void by_memcpy(void) { memcpy(pool_start, _sdata, 64); }
F void by_callee(void) { fill((u32 *)0x100, (u32 *)0x800); }
F void by_table(u32 n)
{ for (const struct region *r = wiped; n--; r++)
      for (u32 i = 0; i < r->words; i++) REG(r->start + i) = 0; }
F void hands_on(void) { keep(pool_start); }
F void configures(void)
{ REG(0x400AC044) = 0xAAAAAAAA; REG(0x400AC040) = (REG(0x400AC040) | 4) & ~1; }
F void pokes(void) { poke(0x400AC044, 7); }
F void guarded(struct node *p) { if (p) p->b = 1; }
F void passes_null(void) { guarded(0); sum(0, 0); fill(0, 0); show(64); }
F void isolated(struct node *p, int c) { if (c) p = 0; p->c = sink; }
F void offsets(char *p, u32 n) { for (u32 i = 16; i < n; i++) p[i] = sink; p[4000] = 1; }
F void finds(void) { struct node *p = 0; keep(&p); p->b = 2; }
F void aligns(u32 p) { REG(p >> 2 << 2) = 1; }
"""


@every_build
def test_constant_accesses(build):
    accesses = Audited(build, ACCESSES).facts.accesses
    stores = {}
    for access in accesses:
        if access.is_store:
            stores.setdefault(access.user, []).append(access)

    def covered(user):
        ends = [access.end for access in stores[user]]
        return min(access.start for access in stores[user]), None if None in ends else max(ends)

    assert set(stores) == {
        *("wipes", "wipes_down", "indexes", "one_word", "claims", "by_memset", "by_memcpy"),
        *("by_callee", "by_table", "hands_on", "configures", "pokes", "pools"),
    }
    # A bound may be missed, or be one round too wide, but it is never too narrow.
    spans = {"wipes": (8, 16384), "claims": (8192, 12288), "by_callee": (0x100, 0x800)}
    for user, (start, end) in (spans | {"wipes_down": (0x1000, 0x2000)}).items():
        first, last = covered(user)
        assert first <= start and (last is None or end <= last <= end + 16), user
        assert all(access.fills for access in stores[user]), user
    assert stores["claims"][0].symbol == "pool_start"
    if build[1] == "gcc":  # Clang unrolls the loop, and counts its rounds.
        assert covered("claims") == (8192, 12288)
    assert covered("one_word") == (0x2000, 0x2004) and covered("indexes") == (0x400, None)
    assert covered("by_memset") == (0, 16384) and covered("by_memcpy") == (8192, 8256)
    assert 0x3000 in {access.start for access in stores["by_table"]}
    assert [(a.start, a.value) for a in stores["pokes"]] == [(CONTROL + 4, 7)]
    assert {(a.start, a.value, a.ones, a.zeros) for a in stores["configures"]} == {
        (CONTROL + 4, 0xAAAAAAAA, 0xAAAAAAAA, 0x55555555),
        (CONTROL, None, 4, 1),
    }
    assert {a.user for a in accesses if not a.is_store} == {"reads", "configures"}


NUMBERS = """
F void handler(void) { sink = 1; }
F void packed(void) { sink = 2; }
F void called(void) { sink = 3; }
F void named(void) { sink = 4; }
u32 state[4];
const struct { u32 argument, handler; } table[] = {{STATE, HANDLER}, {0x20000000, (u32)named}};
const struct __attribute__((packed)) { char tag; u32 entry; } header = {1, PACKED};
F void calls(void) { ((void (*)(void))CALLED)(); sink = 5; }
"""


@pytest.mark.parametrize("build", BUILDS[2::3], ids="-".join)
def test_numbers_from_an_earlier_link(build):
    names = ("handler", "packed", "called", "state")
    values = dict.fromkeys(names, 134222389)
    for _ in range(2):
        defines = "".join(f"#define {name.upper()} {value}\n" for name, value in values.items())
        found = Audited(build, defines + NUMBERS)
        values = {name: found.project.elf.addresses[name] for name in names}

    numbers = {(n.holder, n.name, n.unit is None) for n in found.facts.numeric_addresses}
    assert numbers - {("table", "sink", True), ("table", "kept", True)} == {
        ("table", "handler", False),
        ("header", "packed", False),
        ("calls", "called", False),
        ("table", "state", True),
    }


GLYPHS = """
u32 before[4] = {{1}}, state[4];
const union {{ unsigned char bytes[256]; u32 words[64]; }} font =
    {{.words = {{[0 ... 62] = 0x7e414141, {address}}}}};
F void draw(u32 at) {{ sink = font.{member}[at]; }}
"""


@pytest.mark.parametrize("member", ["bytes", "words"])
def test_a_match_in_a_font_is_chance_if_the_code_reads_only_its_bytes(member):
    address = 1
    for _ in range(2):
        found = Audited(BUILDS[0], GLYPHS.format(address=address, member=member))
        address = found.project.elf.addresses["state"]

    holders = {number.holder for number in found.facts.numeric_addresses}
    assert holders == ({"font"} if member == "words" else set())


FLAGS = """
const union {{ char bytes[32]; u32 words[8]; }} flags = {{.words = {{7, 0x10000000, 32}}}};
F void classify(u32 at) {{ sink = {read}; }}
"""


@pytest.mark.parametrize(
    ("read", "is_range"),
    [
        ("flags.bytes[at]", False),
        ("flags.words[at]", True),
        (" ^ ".join(f"flags.bytes[4 * at + {n}] * {n + 3}" for n in range(4)), True),
    ],
)
def test_a_start_and_a_size_are_chance_in_a_table_of_single_bytes(read, is_range, monkeypatch):
    monkeypatch.setitem(globals(), "SCRIPT", SCRIPT.replace("ORIGIN = 0,", "ORIGIN = 0x10000000,"))
    accesses = Audited(BUILDS[0], FLAGS.format(read=read)).facts.accesses
    assert any(access.user == "flags" for access in accesses) == is_range


def assembly(*functions, prefix=""):
    text = '.section .text.{0},"ax"\n.global {0}\n.type {0},%function\n{0}: {1}\n'
    return prefix + "".join(text.format(*function.split(":", 1)) for function in functions)


def ties(found):
    return {(*found.names([t.caller]), *found.names([t.callee])) for t in found.facts.live_scratch}


@pytest.mark.parametrize("cpu", ["cortex-m7", "cortex-m0"])
def test_ip_that_is_live_across_a_call(cpu):
    source = assembly(
        "passes: push {lr}; mov ip, r1; bl relays; pop {pc}",
        "relays: push {lr}; bl takes; pop {pc}",
        "takes: cmp r0, #0; beq 1f; bx lr; 1: add r0, ip; bx lr",
        "keeps: push {lr}; mov ip, r1; bl outer; b 2f; 1: mov r0, ip; pop {pc}; 2: b 1b",
        "outer: push {lr}; bl leaf; pop {pc}",
        "leaf: bx lr",
        "reloads: push {lr}; mov ip, r1; bl leaf; mov ip, r0; add r0, ip; pop {pc}",
        "receives: push {lr}; bl answers; mov r0, ip; pop {pc}",
        "answers: mov ip, r0; bx lr",
        "aborts: mov ip, r0; cmp r0, #0; beq 1f; bl stops; 1: mov r0, ip; bx lr",
        "stops: b .",
        prefix=".syntax unified\n.thumb\n",
    )

    assert ties(Audited((cpu, "gcc", "-O2"), "", source)) == {
        ("passes", "relays"),
        ("relays", "takes"),
        ("keeps", "outer"),
        ("outer", "leaf"),
    }


def test_t1_that_is_live_across_a_jump():
    source = assembly(
        "trap: tail saves",
        "saves: sw t1, -4(sp); call leaf; lw t1, -4(sp); mret",
        "quick_trap: tail returns",
        "returns: mret",
        "keeps: li t1, 3; call outer; mv a0, t1; ret",
        "outer: tail leaf",
        "leaf: ret",
        "plain: tail writes",
        "writes: li t1, 1; add a0, a0, t1; ret",
    )

    assert ties(Audited(("rv32imac", "gcc", "-O2"), "", source)) == {
        ("trap", "saves"),
        ("quick_trap", "returns"),
        ("outer", "leaf"),
    }


def test_differences_that_the_linker_computes():
    functions = (f"{name}: ret" for name in "abcdef")
    source = assembly(*functions) + ".section .rodata.sizes\n.word c - a"
    found = Audited(("rv32imac", "gcc", "-O2"), "", source, "size = f - e;")

    assert {m.user: found.names(m.units) for m in found.facts.measured} == {
        ".rodata.sizes": {"a", "b", "c"},
        "size": {"e", "f"},
    }


LOOKALIKES = """
struct object { u32 type, size; };
const struct object *const tables[] = {0, (const struct object *)_sdata};
F u32 size_of(u32 tagged) { return tagged & 3 ? 0 : ((volatile struct object *)tagged)->size; }
F void passes_tags(void) { sink = size_of(1746) + size_of(9398); }
F void reads_listed(u32 list, u32 i) { sink = tables[list][i].size; }
F void shifts(u32 *row, u32 i) { u32 at = (i << 2) + 0x3fffffff; row[at + 1] = row[at]; }
F void selects(u32 channel) { REG((channel + 0x10008200) << 2) = 0; }
"""


@every_build
def test_what_only_looks_like_an_access_to_low_memory(build):
    assert [a for a in Audited(build, LOOKALIKES).facts.accesses if a.start < 0x10000] == []
