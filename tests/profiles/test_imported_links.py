"""Layouts from profiles that were made elsewhere, or earlier."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from profiles.programs import CACHED, UNCACHED, csv_text, many_functions
from support.processes import run
from support.tables import WORKLOAD

from pgo_tool.config.load import declared_inputs, load_config
from pgo_tool.pipeline.measure.profiling import training_profile
from pgo_tool.project.from_elf import read_program


def cost(bench, elf="fw.elf", slow=CACHED):
    bench.configure(slow)
    return training_profile(read_program(Path("pgo.toml"), Path(elf)))[0][0].cost


def test_a_link_takes_a_file_and_says_that_nothing_ran(bench):
    bench.write("board.csv", "f7,900\nf8,50\n")
    bench.configure(workload=WORKLOAD + 'profile = "board.csv"')

    assert "not verified by execution" in bench.firmware.link()
    assert bench.firmware.functions_in() == {"f7", "f8"}
    assert Path("board.csv").absolute() in declared_inputs(load_config(Path("pgo.toml")))

    bench.write("board.csv", "f9,900\n")
    bench.firmware.link()
    assert bench.firmware.functions_in() == {"f9"}


def test_held_out_samples_name_the_code_that_training_lacks_and_change_no_byte(bench):
    bench.configure(UNCACHED)
    bench.firmware.link()
    trained = Path("fw.elf").read_bytes()
    board = '[[workload]]\nname = "board"\nprofile = "board.csv"\nheld-out = true'
    bench.configure(UNCACHED, f"{WORKLOAD}{board}")

    bench.write("board.csv", "f7,600\nf_unused,400\n")
    text = bench.firmware.link()

    assert Path("fw.elf").read_bytes() == trained
    assert "Training never ran f_unused, where 'board' spends 40.0% of its time." in text
    plain = cost(bench, "plain.elf", UNCACHED)
    estimate = float(re.search(r"an estimated ([\d.]+)%", text)[1])
    assert estimate == pytest.approx(40 * plain.code_stall_cycles / plain.cycles, rel=0.25)

    bench.configure(UNCACHED, f"{WORKLOAD}{board}")
    bench.write("board.csv", "f7,600\n")
    assert "Training ran every function that 'board' did." in bench.firmware.link()


def test_a_link_runs_the_user_s_command(bench):
    bench.build_for_qemu()
    command = json.dumps(bench.qemu_command("{elf}", "{output}"))
    bench.configure(workload=f"{WORKLOAD}command = {command}")

    text = bench.firmware.link()

    assert len(bench.firmware.functions_in(range(0x20100000, 0x20100800))) > 5
    assert run(*bench.qemu_command("fw.elf")) == run(*bench.qemu_command())
    replayed = re.search(r"from ([\d,]+) to ([\d,]+) modelled", text).groups()
    simulated = [cost(bench, elf).cycles for elf in ("plain.elf", "fw.elf")]
    assert [int(n.replace(",", "")) for n in replayed] == pytest.approx(simulated, rel=0.03)


def test_a_layout_that_the_trace_shows_to_be_slower_is_not_published(bench):
    bench.done("profile", "plain.elf", "-o", "stored.json")
    bench.configure(workload=WORKLOAD + 'profile = "stored.json"', layout='algorithm = "O1"')
    slow_ram = (
        Path("pgo.toml")
        .read_text()
        .replace('holds = ["code"]', 'holds = ["code"]\nmiss-cycles = 99')
    )
    bench.write("pgo.toml", slow_ram)

    assert "no better than the baseline" in bench.firmware.link()

    assert not bench.firmware.functions_in()


@pytest.mark.parametrize(
    ("code", "more", "status", "message"),
    [
        ("exit('no probe')", "", 1, "status 1.\nIts last output:\nno probe"),
        ("pass", "", 2, "wrote no profile"),
        ("pass", 'profile = "old.csv"', 2, "wrote no profile"),
        ("import time; time.sleep(9)", "timeout = 0.2", 1, "still ran after 0.2 seconds"),
    ],
)
def test_a_command_that_fails_leaves_no_image(bench, code, more, status, message):
    bench.write("old.csv", "f1,5\n")
    command = json.dumps([sys.executable, "-c", code])
    bench.configure(workload=f"{WORKLOAD}command = {command}\n{more}")

    assert message in bench.firmware.refused(status)


@pytest.mark.parametrize("slow", [UNCACHED, CACHED])
def test_sampling_an_optimised_image_does_not_undo_its_layout(bench, slow):
    def layout_from(samples):
        """Its cycles, and the share of the first layout's functions that it keeps."""
        bench.write("board.csv", samples)
        bench.configure(slow, f'{WORKLOAD}profile = "board.csv"\nimage = "flashed.elf"', layout=o1)
        bench.firmware.link()
        kept = len(placed & bench.firmware.functions_in()) / len(placed)
        return cost(bench, "fw.elf", slow).cycles, kept

    o1 = 'algorithm = "O1"'
    bench.configure(slow, layout=o1)
    bench.firmware.link()
    placed = bench.firmware.functions_in()
    shutil.copy("fw.elf", "flashed.elf")
    samples, first = csv_text(bench.time_samples("flashed.elf")), cost(bench, "fw.elf", slow).cycles

    cycles, kept = layout_from(samples)
    _, kept_without_correction = layout_from(samples.replace("count", "instructions"))

    assert cycles < 1.02 * first
    assert kept > 0.75 > 0.6 > kept_without_correction


def test_samples_come_close_to_the_exact_counts(bench):
    bench.write("board.csv", csv_text(bench.time_samples("plain.elf")))
    bench.configure(layout='algorithm = "O1"')
    bench.firmware.link()
    exact = cost(bench).misses

    bench.configure(workload=WORKLOAD + 'profile = "board.csv"')
    bench.firmware.link()

    assert cost(bench).misses <= 1.1 * exact < cost(bench, "plain.elf").misses


def test_samples_in_itcm_go_to_live_code_and_not_to_discarded_code_at_address_0(bench):
    """The debug data of a discarded function stays, with addresses from 0."""
    dead = "void dead(volatile int *p) {" + "\n*p += 1;" * 500 + "}\n"
    bench.firmware.source("main.c", dead + many_functions())
    bench.configure(layout='pin = ["f7", "f8"]')
    bench.firmware.link()
    assert "dead" in run("arm-none-eabi-readelf", "--debug-dump=info", "fw.elf")
    hits = {bench.firmware.address(name) + 4: count for name, count in (("f7", 30), ("f8", 5))}
    assert max(hits) < 3000
    bench.write("board.csv", csv_text(hits).replace("count", "instructions"))

    assert bench.imported("board.csv", elf="fw.elf") == {"f7": 30, "f8": 5}


def test_profiles_merge_by_their_weights(bench):
    bench.write("a.csv", "f1,10\nf2,10\n")
    bench.write("b.csv", "f2,1\nf3,2\n")

    merged = bench.imported("a.csv", "--weight", "1", "b.csv", "--weight", "20")

    assert merged == {"f1": 10, "f2": 30, "f3": 40}
    assert "one --weight for each" in bench.refusal("a.csv", "f1,1", "b.csv", "--weight", "1")


def test_samples_count_as_much_as_a_run_beside_them(bench):
    whole = sum(bench.imported().values())
    bench.write("board.csv", "f_unused,10\n")
    bench.configure(workload=f'{WORKLOAD}[[workload]]\nname = "board"\nprofile = "board.csv"')

    assert bench.imported()["f_unused"] == pytest.approx(whole)
    assert "counts alone" in bench.said


def test_an_older_profile_follows_its_functions(bench):
    old = bench.imported()
    shutil.copy("stored.json", "old.json")
    source = many_functions().replace("f3(", "renamed(")
    bench.firmware.source(
        "main.c", source.replace("f0(unsigned v, int n) {", "f0(unsigned v, int n) { show(v);")
    )
    bench.build()

    new = bench.imported("old.json")

    total = sum(old.values())
    assert f"{old.pop('f3') / total:.1%} of it matches no function of plain.elf (f3)" in bench.said
    assert f"{old['f0'] / total:.1%} of it is in functions that have changed" in bench.said
    assert new == old


def test_a_stored_profile_of_another_program_is_refused(bench):
    bench.imported()
    bench.firmware.source("main.c", many_functions(prefix="g"))
    bench.build()

    assert "another program" in bench.refusal("old.json", Path("stored.json").read_bytes())
