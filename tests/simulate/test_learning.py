"""What `init` learns by running the firmware must let that firmware run."""

import tomllib

from simulate.harness import bare_command, build, simulate, write_config
from simulate.test_stm32 import GPIO, UART
from support.processes import tool

from pgo_tool.pipeline.init import learn_start_up

PRINT = """
NOINLINE void print(const char *text)
{
    for (; *text; REG(0x40011028) = *text++)
        while (!(REG(0x4001101c) & 0x80));
}
NOINLINE void fail(void) { ASM("cpsid i"); for (;;); }
"""


def learn(folder, source, text=""):
    """Gives the image, the learnt [simulator], the text that `simulate` takes, and the answer."""
    image, config = build(folder, PRINT + source), write_config(folder, text)
    answer = learn_start_up(config, image)
    written = config.read_text()
    simulator = tomllib.loads(written).get("simulator", {})
    return image, simulator, written.partition('name = "test"\n')[2], answer


def registers(simulator):
    return {entry.pop("address"): entry for entry in simulator.get("register", [])}


def test_init_gets_firmware_through_its_start_up(tmp_path):
    source = """NOINLINE void start_clock(void) {
        REG(0x40023800) |= 1 << 16;
        while (!(REG(0x40023800) & 1 << 17));
        while ((REG(0x40023808) & 12) != 12);
        REG(0x50000010) = 1;
        while (REG(0x50000010) & 1);
    }
    NOINLINE void sleep(void) { REG(0xE0001000) = 1; while (REG(0xE0001004) < 150000000); }
    int main(void) { start_clock(); sleep(); print("The clock runs.\\n"); return 0; }"""
    argv, config = bare_command(tmp_path, PRINT + source), tmp_path / "pgo.toml"
    answer = tool("init", "--config", str(config), "--", *argv).expect(0)
    assert "found values for 4 registers and its console." in answer
    assert "# Start-up waited for this register in start_clock.\n" in config.read_text()
    tool("link", "--config", str(config), "--", *argv).expect(0)
    assert (tmp_path / "fw.elf.pgo/output-typical.txt").read_text() == "The clock runs.\n"


def test_a_poll_that_times_out_gets_the_flag_that_is_no_error(tmp_path):
    source = """int main(void) {
        int left = 500;
        uint32_t flags;
        while (!((flags = REG(0x40012c34)) & 0x45) && --left);
        if (!left || flags & 5) fail();
        return 0;
    }"""
    _, simulator, _, _ = learn(tmp_path, source)
    assert registers(simulator) == {0x40012C34: {"set": 0x40}}


def test_a_flag_that_is_awaited_in_both_states_follows_its_enable_bit(tmp_path):
    source = """#define CR REG(0x40023800)
    int main(void) {
        CR = 1 << 24; while (!(CR & 1 << 25));
        CR = 0; while (CR & 1 << 25);
        while (!(REG(0x40002850) & 8));
        REG(0x40002854) = 1;
        while (REG(0x40002850) & 8);
        return 0;
    }"""
    image, simulator, text, _ = learn(tmp_path, source)
    follows = {"follows": [{"bits": 1 << 24, "shift": 1}]}
    assert registers(simulator) == {0x40023800: follows, 0x40002850: {"flips": 8}}
    assert simulate(image, text).exited


def test_flags_that_a_handler_cannot_clear_stop_holding_the_firmware(tmp_path):
    source = """void on_irq0(void) { REG(0x40013c14) = 4; while (REG(0x40013c14) & 4); }
    void on_irq2(void) { REG(0x40011044) = 0x20; }
    int main(void) { NVIC_ISER = 5; NVIC_ISPR = 1; REG(0x40011000) = 0x80; SETTLE(); return 0; }"""
    image, simulator, text, _ = learn(tmp_path, source, UART + "transmit-interrupt = 0x80\n")
    assert (registers(simulator), simulator["pulsed"]) == ({0x40013C14: {"clear": 4}}, [2])
    assert simulate(image, text).exited


def test_loops_that_end_by_themselves_and_buttons_teach_nothing(tmp_path):
    source = """static volatile int ticks;
    void on_tick(void) { ticks++; }
    int main(void) {
        for (volatile int i = 0; i < 40; i++) (void)REG(0x40023830);
        start_tick(1000000);
        for (;;) {
            if (REG(0x40020010) & 1) say("pressed");
            ASM("wfi");
        }
    }"""
    _, simulator, _, answer = learn(tmp_path, source)
    assert (simulator, answer) == ({}, "Ran the firmware.\n")


def test_a_console_that_waits_for_its_line_to_be_high_gets_that_pin(tmp_path):
    source = """int main(void) {
        REG(0x40011000) = 4;
        if (REG(0x40020410) & 1 << 9) REG(0x40011000) = 12;
        while (!(REG(0x4001101c) & 0x20));
        return 0;
    }"""
    _, simulator, _, _ = learn(tmp_path, source, UART + GPIO)
    assert registers(simulator) == {0x40020410: {"set": 1 << 9}}
    assert simulator["console"] == 0x40011028


def test_a_start_up_that_cannot_be_helped_is_named(tmp_path):
    *_, answer = learn(tmp_path, "int main(void) { if (REG(0x40000ffc) != 0x1234) fail(); }")
    assert "does not get through start-up" in answer
    assert "in fail (" in answer
