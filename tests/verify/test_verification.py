"""Firmware that lives on interrupts behaves the same in every layout, and the check can fail."""

import pytest
from simulate.harness import FIRMWARE, bare_command, link, qemu
from support.builds import Build, copy_examples
from support.compilers import linker_flags
from support.images import RAM, address, functions_in, read_report
from support.tables import FAST, cached_memory, fast_memory

from pgo_tool.elf.file import read_elf

TINY_CACHE = cached_memory(32, ways=1)
WORK = """
NOINLINE uint32_t twist(uint32_t x) { return x & 4 ? x * 69069 + 1 : (x >> 3) + 77; }
NOINLINE uint32_t work(uint32_t x) {
    for (int i = 0; i < 300; i++) x = twist(x ^ i) + twist(x) / 3;
    return x;
}
"""
FLASH = 0x08000000


def link_c(folder, source, setting="", status=0):
    words = bare_command(folder, WORK + source, flash=FLASH)
    return link(folder, words, f"{setting}\n{FAST}{TINY_CACHE}", status=status)


def fast_functions(image):
    return functions_in(range(FLASH), image)


@pytest.mark.parametrize("system", ["scons", "cmake"])
def test_the_scheduler_example(tmp_path, system):
    folder = copy_examples(tmp_path, "board", "scheduler")
    Build(folder).lay_out(system, toolchain="../board/toolchain.cmake")
    result = read_report(folder / "build/fw.elf")
    (workload,) = result["workloads"]
    assert workload["optimized"]["cycles"] < 0.8 * workload["baseline"]["cycles"]
    assert result["compared"][:2] == ["output", "peripheral writes"]
    fast = fast_functions(folder / "build/fw.elf")
    assert {"PendSV_Handler", "Timer_Handler"} <= fast
    assert "idle_task" not in fast


@pytest.mark.parametrize("linker", ["ld", "lld-19"])
@pytest.mark.parametrize("cpu", ["cortex-m0plus", "cortex-m4"])
def test_moved_handlers_run_on_qemu(tmp_path, cpu, linker):
    words = bare_command(tmp_path, FIRMWARE / "exceptions.c", cpu)
    words += linker_flags(linker, tmp_path / "linker")
    link(tmp_path, words, fast_memory("RAM", "8K") + TINY_CACHE, cpu)
    assert address("on_tick", tmp_path / "fw.elf") in RAM
    assert qemu(tmp_path / "fw.elf", cpu) == qemu(tmp_path / "fw.elf.pgo/baseline.elf", cpu)


def test_interrupts_come_at_the_same_points_whatever_the_veneers(tmp_path):
    """The output shows how far the main loop had come at each tick, and the cycle counter."""
    source = """volatile uint32_t progress, trace;
    void on_tick(void) { trace = trace * 31 + progress + REG(0xE0001004) + SYST_CVR; }
    int main(void) {
        REG(0xE0001000) = 1;
        start_tick(997);
        for (int i = 0; i < 50; i++) progress = work(progress);
        show("trace", trace);
        return 0;
    }"""
    link_c(tmp_path, source, '[layout]\npin = ["work", "on_tick"]\nexclude = ["twist"]\n')
    (workload,) = read_report(tmp_path / "fw.elf")["workloads"]
    assert workload["optimized"]["instructions"] > workload["baseline"]["instructions"] + 10_000


def test_waiting_earns_no_fast_memory(tmp_path):
    source = """volatile uint32_t ticks;
    void on_tick(void) { ticks++; }
    NOINLINE uint32_t get_tick(void) { return ticks; }
    NOINLINE void delay(uint32_t n) { for (uint32_t start = get_tick(); get_tick() - start < n;); }
    NOINLINE void pause(uint32_t n) { for (n += REG(0xE0001004); REG(0xE0001004) < n;); }
    int main(void) {
        REG(0xE0001000) = 1;
        start_tick(100000);
        for (uint32_t x = 0;; x = work(x)) { delay(10); pause(50000); show("x", x); }
    }"""
    link_c(tmp_path, source, 'stop = { time = "200ms" }')
    fast = fast_functions(tmp_path / "fw.elf")
    assert {"work", "twist"} <= fast
    assert not fast & {"delay", "get_tick", "pause"}


def test_an_idle_loop_that_is_found_late_earns_nothing_either(tmp_path):
    source = """void on_tick(void) {}
    NOINLINE void idle(void) { for (;;); }
    int main(void) { start_tick(20000); for (int i = 0; i < 300; i++) work(i); idle(); }"""
    link_c(tmp_path, source, 'stop = { time = "100ms" }')
    assert fast_functions(tmp_path / "fw.elf") & {"idle", "work"} == {"work"}


IS_MOVED = "((uint32_t)work < 0x08000000)"


@pytest.mark.parametrize(
    ("statement", "compared", "difference"),
    [
        ("REG(0x40020014) = x + {};", ["peripheral writes"], "write number 1 to a peripheral"),
        ("if ({}) x = twist(x);", ["path taken"], "its path through the code"),
    ],
)
def test_silent_firmware_is_compared_by_what_it_does(tmp_path, statement, compared, difference):
    source = "int main(void) { for (uint32_t x = 1;;) { x = work(x); %s } }"
    stop = 'stop = { at = "work", calls = 20 }'
    assert compared[0] in link_c(tmp_path, source % statement.format(1), stop)
    assert read_report(tmp_path / "fw.elf")["compared"] == compared
    assert difference in link_c(tmp_path, source % statement.format(IS_MOVED), stop, status=1)
    assert not (tmp_path / "fw.elf").exists()


def test_an_address_that_is_handed_to_a_peripheral_may_move(tmp_path):
    source = """int main(void) {
        REG(0x40026000) = (uint32_t)"for the DMA";
        REG(0x40026004) = (uint32_t)work;
        return !work(work(1));
    }"""
    link_c(tmp_path, source)
    assert "work" in fast_functions(tmp_path / "fw.elf")


def test_output_that_depends_on_where_data_is_keeps_the_data_there(tmp_path):
    source = """volatile uint32_t seed = 1;
    int main(void) { show("x", work((uint32_t)&seed)); return 0; }"""
    command, config = bare_command(tmp_path, WORK + source), fast_memory("RAM", "8K") + TINY_CACHE
    text = link(tmp_path, command, config)
    images = (read_elf(tmp_path / name) for name in ("fw.elf", "fw.elf.pgo/baseline.elf"))
    assert len({image.addresses["seed"] for image in images}) == 1
    assert "data and heap have moved up in RAM" in text
