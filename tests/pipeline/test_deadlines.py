"""[[deadline]] and [layout] idle, from pgo.toml to the report's gates."""

import json
from pathlib import Path

import pytest
from support.images import ITCM
from support.tables import WORKLOAD, cached_memory, fast_memory

PROGRAM = """
#define STEP(n) v = v * (2654435761u + n) + (v >> 7); __asm__ volatile("" : "+r"(v));
#define STEPS(n) STEP(n) STEP(n + 2) STEP(n + 4) STEP(n + 6) STEP(n + 8) STEP(n + 10)
#define HANDLER_CODE APART
volatile unsigned ticks, sink, never;
HANDLER_CODE unsigned filter(unsigned v) { STEPS(0) STEPS(20) return v; }
HANDLER_CODE unsigned steer(unsigned v) { STEPS(40) STEPS(60) return v; }
APART unsigned recover(unsigned v) { STEP(1) return v; }
APART unsigned unrelated(unsigned v) { STEP(3) return v; }
HANDLER_CODE void tick_handler(void)
{
    if (never)
        sink = recover(sink);
    if (++ticks == 5)
        sink = steer(filter(sink));
}
APART unsigned work_a(unsigned v) { STEPS(100) STEPS(120) return v; }
APART unsigned work_b(unsigned v) { STEPS(200) STEPS(220) return v; }
APART unsigned work_c(unsigned v) { STEPS(300) STEPS(320) return v; }
APART void spin(unsigned until) { while (ticks < until) sink++; }
int main(void)
{
    *(volatile unsigned *)0xE000E014 = 4999;
    *(volatile unsigned *)0xE000E010 = 7;
    unsigned v = never ? unrelated(1) : 0;
    for (unsigned turn = 1; turn < 20; turn++) {
        v = work_a(work_b(work_c(v)));
        spin(turn);
    }
    show(v);
    return 0;
}
"""


def configure(firmware, limit=None, layout="", budget=448, function="tick_handler", cache=64):
    deadline = f'[[deadline]]\nfunction = "{function}"\n{limit}\n' if limit else ""
    fast, slow = fast_memory(budget=budget), cached_memory(cache, miss_cycles=10)
    firmware.configure(layout, fast=fast, slow=slow, workload=WORKLOAD + deadline)


def is_fast(firmware, name):
    return firmware.address(name) in ITCM


@pytest.fixture
def timed(firmware):
    firmware.source("main.c", PROGRAM)
    return firmware


def worst_of_plain_layout(firmware):
    configure(firmware)
    printed = firmware.link()
    [handler] = firmware.report["handlers"]
    assert "tick_handler (SysTick)" in printed
    assert not is_fast(firmware, "filter")
    return handler["optimized"]


def test_a_deadline_takes_the_least_room_that_will_do(timed):
    limit = worst_of_plain_layout(timed) - 40
    configure(timed, f"cycles = {limit}")
    timed.link()
    [deadline], [handler] = timed.report["deadlines"], timed.report["handlers"]
    assert deadline["function"] == "tick_handler"
    assert deadline["optimized"] <= deadline["limit"] == limit < deadline["baseline"]
    assert (handler["baseline"], handler["optimized"]) == (
        deadline["baseline"],
        deadline["optimized"],
    )
    [moved] = [name for name in ("filter", "steer") if is_fast(timed, name)]
    assert timed.why(moved) == "the deadline of tick_handler needs it there"
    assert any(is_fast(timed, f"work_{letter}") for letter in "abc")


def test_copies_meet_a_deadline_whose_function_is_larger_than_fast_memory(timed):
    cold = "if (never) { STEPS(600) STEPS(620) STEPS(640) STEPS(660) STEPS(680) }"
    timed.edit_source("{ STEPS(0) STEPS(20)", f"{{ {cold} STEPS(0) STEPS(20)")
    timed.edit_source("steer(filter(sink))", "filter(sink)")
    timed.edit_source("unrelated(1)", "ballast[sink]")
    timed.edit_source("int main", "const char ballast[20000] = {1};\nint main")  # Room for copies.
    limit = f"cycles = {worst_of_plain_layout(timed) - 65}"
    configure(timed, limit, budget=288)
    assert "try split = true" in timed.refused(1)
    configure(timed, limit, "split = true", budget=288)
    timed.link()
    assert "to ITCM" in timed.why("filter")


def test_paths_that_never_ran_come_before_other_cold_code(timed):
    configure(timed, 'time = "20us"', budget=4096)
    timed.link()
    assert timed.report["deadlines"][0]["limit"] == 2000
    assert is_fast(timed, "recover") and not is_fast(timed, "unrelated")
    assert "has a deadline, can call it" in timed.why("recover")


def test_a_deadline_out_of_reach_fails_the_link_with_its_cause(timed):
    limit = worst_of_plain_layout(timed) - 120
    configure(timed, f"cycles = {limit}", 'exclude = ["steer"]')
    message = timed.refused(1)
    best = timed.report["deadlines"][0]
    assert limit < best["optimized"] < best["baseline"]
    assert (
        f"deadline of {limit} modelled cycles: the best image takes {best['optimized']}" in message
    )
    assert "for steer: [layout] exclude names it" in message
    assert "1 deadline missed: not published" in Path("fw.elf.pgo/report.html").read_text()
    assert "misses its deadline" in timed.tool("report", "fw.elf.pgo").expect(1)

    configure(timed, "cycles = 20")
    assert "Even with all its code in fast memory" in timed.refused(1)


def test_a_kept_plan_gives_way_to_a_deadline_and_a_fixed_one_fails(timed):
    limit = f"cycles = {worst_of_plain_layout(timed) - 40}"
    configure(timed, limit, timed.keep_plan())
    assert "the stored plan leaves it there" in timed.refused(1)
    configure(timed, limit, 'start-from = "kept.toml"')
    assert "kept.toml misses a deadline, so the plan is new." in timed.link()


def test_reconsider_leaves_no_handler_worse(timed):
    timed.edit_source("HANDLER_CODE APART", 'HANDLER_CODE PLACED(".tcm_code")')
    timed.edit_source("APART unsigned unrelated", "HANDLER_CODE unsigned unrelated")
    timed.edit_source("STEP(3)", "STEPS(400) STEPS(420) STEPS(440)")
    placed = "placed_start = .; . += 8; *(.tcm_code) . = ALIGN(4); placed_end = .;"
    section = f".tcm : {{ {placed} }} >ITCM AT>FLASH\n placed_load = LOADADDR(.tcm);\n  .text :"
    timed.edit_script("  .text :", section)
    timed.edit_script("LENGTH = 16K", "LENGTH = 800")
    timed.configure('reconsider = [".tcm_code"]')
    timed.link()
    [handler] = timed.report["handlers"]
    assert not is_fast(timed, "unrelated")
    assert handler["optimized"] <= handler["baseline"]
    assert "as fast as in the plain link" in timed.why("filter")


@pytest.mark.parametrize(
    ("function", "limit", "problem"),
    [
        ("tick_handlr", "cycles = 9", "Did you mean 'tick_handler'?"),
        ("recover", "cycles = 9", "runs 'recover' from entry to return"),
        ("steer", 'cycles = 9\ntime = "1us"', "give one limit"),
        ("steer", "# none", "give one limit"),
        ("steer", 'time = "fast"', "not a length of time"),
        ("steer", 'cycles = 9\n[[deadline]]\nfunction = "steer"\ncycles = 8', "has two"),
    ],
)
def test_a_wrong_deadline_is_named_with_its_line(timed, function, limit, problem):
    configure(timed, limit, function=function)
    message = timed.refused(2)
    assert problem in message and "pgo.toml:" in message


def test_a_deadline_gives_fast_memory_to_the_idle_code_that_it_runs(timed):
    limit = worst_of_plain_layout(timed) - 40
    configure(timed, f"cycles = {limit}", 'idle = ["filter", "steer", "spin"]')

    timed.link()

    assert is_fast(timed, "filter") or is_fast(timed, "steer")
    assert not is_fast(timed, "spin")


def test_idle_code_earns_nothing_and_the_report_gates_on_load_and_worst_case(timed):
    timed.edit_source("sink++;", "{ unsigned v = sink; STEPS(500) STEPS(520) sink = v + 1; }")
    configure(timed)
    assert "CPU load" not in timed.link()
    assert is_fast(timed, "spin")
    assert "has no CPU load" in timed.tool("report", "--max-load", "50%").expect(1)

    configure(timed, layout='idle = ["spin"]')
    printed = timed.link()
    report = timed.report
    load, worst = report["workloads"][0]["load"], report["handlers"][0]["optimized"]
    assert not is_fast(timed, "spin") and "idle" in timed.why("spin")
    assert f"{load['baseline']:.1%} -> {load['optimized']:.1%}" in printed
    [spin] = [f["optimized"]["cycles"] for f in report["functions"] if f["name"] == "spin"]
    assert load["optimized"] == pytest.approx((timed.cycles - spin) / (19 * 5000), rel=0.02)
    assert load["optimized"] < load["baseline"]

    def gate(status, *arguments):
        return timed.tool("report", *arguments).expect(status)

    gate(0, "--max-load", f"{100 * load['optimized'] + 0.1:.2f}%", "--max-worst", str(worst))
    assert "CPU load of typical" in gate(1, "--max-load", f"{100 * load['optimized'] - 0.1:.2f}%")
    assert "worst cycles of tick_handler (SysTick)" in gate(1, "--max-worst", str(worst - 1))
    report["handlers"][0]["optimized"] -= 30
    report["workloads"][0]["load"]["optimized"] *= 0.9
    timed.write("old.json", json.dumps(report))
    gate(0, "old.json", "fw.elf", "--max-worst", "+30", "--max-load", "+12%")
    gate(1, "old.json", "fw.elf", "--max-worst", "+29")
    gate(1, "old.json", "fw.elf", "--max-load", "+10%")
    assert "SysTick" in gate(0, "fw.elf", "--history", "h.jsonl", "--append", "-o", "page.html")
    assert "Worst cycles observed" in Path("page.html").read_text()
