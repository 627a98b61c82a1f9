from pathlib import Path

import pytest
from checks.porting import compiler_frames, names
from checks.subjects import ALLOCATOR, MUTUAL, TI, function
from support.compilers import M0, M7, M7_CXX, RV32
from support.processes import run


@pytest.mark.parametrize("compiler", [M7, RV32])
def test_recursion_gives_its_cycle_and_a_declared_depth_bounds_it(shop, compiler):
    shop.build(MUTUAL, compiler=compiler)
    report = shop.check('forbid = ["recursion"]')
    assert "even -> odd -> even" in report.one("recursion")["message"]
    assert (report.status, report.stacks) == (1, {"kernel": None})
    frames = {name: size for name, (size, _) in compiler_frames().items()}
    bounded = shop.check(function("even", depth=5))
    assert bounded.one("recursion")["severity"] == "warning"
    assert bounded.stacks["kernel"] == frames["kernel"] + 5 * (frames["even"] + frames["odd"])


def test_a_depth_must_break_every_cycle(shop):
    shop.build(MUTUAL.replace("even(x - 1) + b[0]", "even(x - 1) * odd(x / 2) + b[0]"))
    assert shop.check(function("even", depth=5)).stacks == {"kernel": None}
    assert shop.check(function("even", depth=5) + function("odd", depth=2)).stacks["kernel"]


def test_recursion_by_tail_calls_takes_no_stack(shop):
    shop.build(MUTUAL.replace(" + b[0]", "").replace("USE(b);", ""))
    report = shop.check()
    assert names(report.one("recursion")) == ["even", "odd"] and report.stacks == {"kernel": 8}


def test_a_long_chain_of_calls_is_followed(shop):
    links = (
        f".thumb_func; .global f{n}; f{n}: push {{lr}}; bl f{n + 1}; pop {{pc}}"
        for n in range(3000)
    )
    shop.build(
        "\n".join([".thumb", *links, ".thumb_func; f3000: bx lr\n"]), name="main.s", entry="f0"
    )
    assert shop.check(entries=["f0"]).stacks == {"f0": 12000}


@pytest.mark.parametrize("compiler", [M7, M0, RV32])
@pytest.mark.parametrize(
    "call, size, severity",
    [
        ("malloc(x)", None, "warning"),
        ("malloc(8 << 20)", 8 << 20, "warning"),
        ("malloc((8 << 20) + 1)", (8 << 20) + 1, "error"),
        ("calloc(3000, 3000)", 9_000_000, "error"),
        ("wrapper(x ? 9000001 : 12)", 9_000_001, "error"),
    ],
)
def test_a_known_size_over_the_heap_is_an_error(shop, compiler, call, size, severity):
    flags = ("-fno-builtin", "-fno-if-conversion")
    shop.build(f"{ALLOCATOR} void kernel(int x) {{ USE({call}); }}", *flags, compiler=compiler)
    finding = shop.check(TI).one("heap")
    assert (finding["severity"], finding["figures"]["bytes"]) == (severity, size)


def test_the_heap_is_found_behind_the_c_library_and_can_be_forbidden(shop):
    shop.build("char *strdup(const char *); void kernel(char *s) { USE(strdup(s)); }")
    finding = shop.check('forbid = ["heap"]').one("heap")
    assert finding["severity"] == "error"
    assert names(finding)[:2] == ["kernel", "strdup"] and names(finding)[-1] == "_malloc_r"


def test_new_and_a_projects_own_allocator_are_found(shop):
    source = """OWN void *take(int n) { USE(n); return *(void *volatile *)64; }
        extern "C" void kernel() { USE(new char[20000000]); USE(take(1)); }"""
    shop.build(source, compiler=M7_CXX, name="main.cpp")
    new, own = shop.check(f'{TI}\nallocators = ["take"]').of("heap")
    assert "operator new[]" in new["message"] and new["severity"] == "error"
    assert names(own) == ["kernel", "take(int)"]


def start_normally(shop, source, name, compiler):
    Path(name).write_text(source)
    libraries = "--specs=picolibc.specs --crt0=hosted --oslib=semihost"
    libraries = libraries if compiler is RV32 else "--specs=rdimon.specs -Wl,--gc-sections"
    run(*compiler, "-O2", "-g", *libraries.split(), name, "-o", "fw.elf")
    return shop.check(TI, ["main"]).of("boot")


@pytest.mark.parametrize(
    "name, compiler, source",
    [
        ("main.c", M7, '#include <stdio.h>\nint main(void) { return puts("x"); }'),
        ("main.c", RV32, "int main(void) { return 0; }"),
        (
            "main.cpp",
            M7_CXX,
            "#include <string>\nint main(int, char **v) { return std::stoi(*v); }",
        ),
    ],
)
def test_the_c_librarys_bookkeeping_is_no_finding(shop, name, compiler, source):
    assert start_normally(shop, source, name, compiler) == []


@pytest.mark.parametrize("compiler", [M7, M0, RV32])
def test_what_runs_around_main_is_found_even_if_no_entry_reaches_it(shop, compiler):
    source = """#include <stdlib.h>
        volatile int state;
        __attribute__((constructor)) static void set_up(void) { state = 1; }
        __attribute__((destructor)) static void tear_down(void) { state = 2; }
        static void flush(void) { state = 3; }
        void arrange(void) { atexit(flush); }
        void (*volatile kept)(void) = arrange;
        int main(void) { return !kept; }"""
    findings = start_normally(shop, source, "main.c", compiler)
    assert [(f["subjects"], f["line"], f["severity"]) for f in findings] == [
        (["set_up"], 3, "error"),
        (["tear_down"], 4, "error"),
        (["arrange", "flush"], 6, "error"),
    ]


def test_a_global_objects_constructor_and_destructor_are_found(shop):
    source = """volatile int state;
        struct Filter { Filter() { state = 1; } ~Filter() { state = 2; } } filter;
        int main() { return state; }"""
    constructor, destructor = start_normally(shop, source, "main.cpp", M7_CXX)
    assert "constructor" in constructor["message"] and "Filter::~Filter()" in destructor["message"]


def test_ti_rtos_and_xdc_are_found(shop):
    shop.build("""void ti_sysbios_knl_Task_create(void) {} void xdc_runtime_Startup_exec__E(void) {}
        void kernel(void) {}""")
    tasks, start_up = shop.check().of("boot")
    assert "TI-RTOS" in tasks["message"] and "XDC" in start_up["message"]
    assert tasks["severity"] == "warning"


def reserve(shop, l2_size, l2_address=""):
    Path("dsp.ld").write_text(f"""
        MEMORY {{ L2 : o = 0x808000, l = 4M  MSMC : o = 0xC000000, l = 4M
            DDR : o = 0x80000000, l = 4M }}
        SECTIONS {{ .text : {{ *(.text*) }} > DDR  .mem_ddr : {{ *(.mem_ddr) }} > DDR
            .mem_msm : {{ *(.mem_msm) }} > MSMC  .mem_l2 {l2_address} : {{ *(.mem_l2) }} > L2 }}""")
    held = {"ddr": 300, "msm": 5000, "l2": l2_size}
    arrays = (f'__attribute__((section(".mem_{m}"))) char in_{m}[{n}];' for m, n in held.items())
    shop.build("\n".join([*arrays, "void kernel(void) {}"]), "-Tdsp.ld")


def test_reserved_memory_gives_what_is_held_and_the_room_left(shop):
    reserve(shop, 128 << 10)
    report = shop.check(TI)
    assert report.status == 0
    assert [(f["figures"]["bytes"], f["figures"]["room"]) for f in report.of("reserved")] == [
        (300, (400 << 20) - 300),
        (5000, (1 << 20) - 5000),
        (128 << 10, 0),
    ]


def test_an_overflow_is_an_error_and_its_limit_can_be_changed(shop):
    reserve(shop, (128 << 10) + 1)
    overflow = shop.check(TI).of("reserved")[-1]
    assert overflow["severity"] == "error" and "in_l2" in overflow["details"][0]
    report = shop.check(f'{TI}\nreserved = {{ l2 = "864K" }}')
    assert report.status == 0 and report.of("reserved")[1]["figures"]["limit"] == 1 << 20


def test_a_fixed_address_is_a_warning(shop):
    reserve(shop, 64, "0x820000")
    report = shop.check(TI)
    assert report.status == 0 and len(report.of("reserved")) == 4
    assert "fixed address 0x00820000" in report.of("reserved")[-1]["message"]
