"""`pgo-tool run`, typing, and what a run says of where its time went."""

import os
import signal
import subprocess
import sys

import pytest
from simulate.harness import bare_command, build, link, run_c, simulate, write_config
from simulate.test_stm32 import UART
from support.processes import tool

from pgo_tool.support.errors import FirmwareError, UsageError

CRUNCH = """NOINLINE void crunch(int turns) { for (volatile int i = 0; i < turns; i++); }
void on_tick(void) { crunch(10); }
"""
SHELL = """int main(void) {
    REG(0xE0001000) = 1;
    for (;;) {
        REG(0x40011028) = '>';
        REG(0x40004428) = '?';
        while (!(REG(0x4001101c) & 0x20));
        if (REG(0x40011024) == 'q') break;
    }
    show("ms", REG(0xE0001004) / 100000);
    return 0;
}"""
OTHER_UART = "[[simulator.uart]]\ntransmit = 0x40004428\n"


def test_run_shows_the_console_the_functions_and_the_interrupts(tmp_path):
    main = 'int main(void) { start_tick(10000); say("up"); crunch(50000); return 0; }'
    image, config = build(tmp_path, CRUNCH + main), write_config(tmp_path)
    command = [sys.executable, "-m", "pgo_tool", "run", image, "--config", config]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] == "up"
    assert lines[6].endswith("  crunch")
    assert lines[-1].endswith("SysTick (on_tick)")
    assert 20 < int(lines[-1].split()[0]) < 50
    wrong = tool("run", str(image), "--config", str(config), "--workload", "tset").expect(2)
    assert "Did you mean 'test'?" in wrong


def test_a_handler_of_one_block_takes_time(tmp_path):
    source = """volatile int count;
    void on_tick(void) { count++; }
    int main(void) { start_tick(1000); while (count < 10); return 0; }"""
    (handler,) = run_c(tmp_path, source).activity.handlers
    assert handler.taken >= 10 and 4 * handler.taken <= handler.ticks <= 8 * handler.taken


def test_an_interrupted_run_says_where_its_time_went(tmp_path):
    main = 'int main(void) { crunch(9999); say("up\\n"); for (;;) crunch(1 << 30); }'
    image, config = build(tmp_path, CRUNCH + main), write_config(tmp_path)
    command = [sys.executable, "-m", "pgo_tool", "run", image, "--config", config]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "up\n"
        os.kill(process.pid, signal.SIGINT)
        assert "Its instructions went to: crunch (" in process.communicate()[1]
    assert process.returncode == 130


def test_the_instruction_limit_names_an_interrupt_that_takes_all_the_time(tmp_path):
    main = "int main(void) { start_tick(60); for (;;) crunch(1000); }"
    with pytest.raises(FirmwareError, match=r"went to: crunch .*\n.* in SysTick \(on_tick\)"):
        run_c(tmp_path, CRUNCH + main, "instruction-limit = 300000")


def test_a_link_names_a_run_that_mostly_polls_and_keeps_its_output(tmp_path):
    source = """NOINLINE void wait_for_card(void) {
        for (int left = 300000; left && !(REG(0x52007034) & 4); left--);
    }
    int main(void) { wait_for_card(); say("no card\\n"); return STATUS; }"""
    kept = tmp_path / "fw.elf.pgo/output-test.txt"
    argv = bare_command(tmp_path, source.replace("STATUS", "0"))
    printed = " ".join(link(tmp_path, argv, 'ignore-lines = ["card"]').split())
    assert "polling the register at 0x52007034, in wait_for_card" in printed
    assert kept.read_text() == "no card\n"
    link(tmp_path, bare_command(tmp_path, source.replace("STATUS", "1")), "", status=1)
    assert kept.read_text() == "no card\n"


def test_a_loop_that_checks_a_flag_between_its_writes_is_no_poll(tmp_path):
    source = """int main(void) {
        for (int i = 0; i < 2000; i++) { while (REG(0x52002010) & 1); REG(0x5200200c) = i; }
        return 0;
    }"""
    assert run_c(tmp_path, source).activity.poll is None


def test_typing_waits_and_pauses_on_the_console_alone(tmp_path):
    image = build(tmp_path, SHELL)
    typed = 'type = [{ wait = ">" }, "ab", { wait = ">>", pause = "7ms" }, "q"]\n'
    console = "[simulator]\nconsole = 0x40011028" + UART + OTHER_UART
    assert simulate(image, typed + console).output == b">>>ms=00000007\n"
    with pytest.raises(FirmwareError, match="typing still waited for 'login'"):
        simulate(image, 'type = { wait = "login" }\n' + console)
    with pytest.raises(UsageError, match="no UART transmits at 0x40011028"):
        simulate(image, f"[simulator]\nconsole = 0x40011028\n{OTHER_UART}")


def test_a_line_is_typed_once_the_one_before_is_answered(tmp_path):
    source = """static void put(char c) { REG(0x40011028) = c; }
    static int has_byte(void) { return REG(0x4001101c) & 0x20; }
    NOINLINE void work(int turns) {  /* What arrives meanwhile is lost. */
        for (volatile int i = 0; i < turns; i++) if (i % 64 == 0 && has_byte()) REG(0x40011024);
    }
    int main(void) {
        for (;;) {
            while (!has_byte());
            char c = REG(0x40011024);
            put(c);
            if (c == 'q') return 0;
            if (c == 's') { while (!has_byte()); put(REG(0x40011024)); work(60000); put('>'); }
            else if (c == '\\r') { for (int i = 0; i < 6; i++) work(6000), put('.'); put('>'); }
        }
    }"""
    typed = 'type = ["a\\rs\\r", "b\\rq"]\nstop.time = "100ms"\n'
    output = simulate(build(tmp_path, source), typed + UART).output
    assert output == b"a\r......>s\r>b\r......>q"


def test_typing_that_reaches_no_uart_fails_the_run(tmp_path):
    quiet = "[[simulator.register]]\naddress = 0x4001101c\n"
    with pytest.raises(FirmwareError, match="read nothing of what was typed"):
        run_c(tmp_path, SHELL, 'type = "q"\nstop.time = "10ms"\n' + quiet)
