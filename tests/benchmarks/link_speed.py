"""Times whole `pgo-tool link` processes against Unicorn alone, and on a very large program.

Each time is the least wall-clock time of a few runs. Run it on an idle machine.
"""

import compileall
import contextlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import programs
import unicorn
from bench import CHIPS
from unicorn import arm_const as arm

import pgo_tool
from pgo_tool.config.simulation import WorkloadTable
from pgo_tool.elf.file import read_elf
from pgo_tool.model import Span
from pgo_tool.simulate.engine.ends import Stop
from pgo_tool.simulate.engine.memory import AddressSpace
from pgo_tool.simulate.folder import Folder
from pgo_tool.simulate.host.console import Console
from pgo_tool.simulate.host.semihosting import Host

REPEATS = 3
MOST_FIRST, MOST_UNCHANGED, MOST_SPLIT, MOST_MEGABYTES = 25, 2, 3, 2000

UNUSED = """.section .text.unused, "ax"
.global unused
.thumb_func
unused: bx lr
.space {size}
"""
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
extern unsigned (*const table[])(unsigned);
int main(int argc, char **argv) {
    unsigned state = 1, sum = 0;
    for (int call = 0, calls = atoi(argv[1]); call < calls; call++) {
        state = state * 1664525 + 1013904223;
        unsigned phase = call / 4000 % 50, spread = 8u << (state >> 28) % 7;
        sum = table[((state >> 8) % spread * 37 + (state & 128 ? phase * 401 : 0)) % COUNT](sum);
    }
    printf("%u\\n", sum);
}
"""


def hookless_seconds(elf_path, folder, args):
    """Times the emulation alone, without the start of Python."""
    elf = read_elf(elf_path)
    uc = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    uc.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M7)
    memory = AddressSpace(
        [Span(0x08000000, 0x08200000), Span(0x20000000, 0x20800000), Span(0xE000E000, 0xE000F000)]
    )
    for span, bank in memory.banks.items():
        uc.mem_map_ptr(
            span.start, span.size, unicorn.UC_PROT_ALL, np.frombuffer(bank, np.uint8).ctypes.data
        )
    for section in elf.loaded:
        memory.write(section.load, elf.contents(section))
    host = Host(
        memory,
        Folder(WorkloadTable("run", folder=folder)),
        " ".join(["firmware", *args]),
        Console(b""),
    )

    def semihost(uc, *_):
        result = host.call(uc.reg_read(arm.UC_ARM_REG_R0), uc.reg_read(arm.UC_ARM_REG_R1))
        uc.reg_write(arm.UC_ARM_REG_R0, result & 0xFFFFFFFF)
        uc.reg_write(arm.UC_ARM_REG_PC, uc.reg_read(arm.UC_ARM_REG_PC) + 2 | 1)

    uc.hook_add(unicorn.UC_HOOK_INTR, semihost)
    uc.reg_write(arm.UC_ARM_REG_SP, 0x20800000)
    start = time.perf_counter()
    with contextlib.suppress(Stop):
        uc.emu_start(elf.entry, 0xFFFFFFF0)
    return time.perf_counter() - start


def compile_bytecode():
    """As pip does. Under PYTHONDONTWRITEBYTECODE, each process would compile a checkout anew."""
    compileall.compile_dir(Path(pgo_tool.__file__).parent, quiet=1)


def timed(argv, folder, environment=None):
    """Runs a command, and returns its seconds and peak megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL, env=environment) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, argv
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def link(folder, argv, args, layout="", fresh=True, repeats=REPEATS, environment=None):
    (folder / "pgo.toml").write_text(CHIPS["main"].toml(args, layout))
    results = []
    for _ in range(repeats):
        if fresh:
            shutil.rmtree(folder / "fw.elf.pgo", ignore_errors=True)
        command = [sys.executable, "-m", "pgo_tool", "link", "--", *argv, "-o", "fw.elf"]
        results.append(timed(command, folder, environment))
    return min(results)


def link_after_edit(folder, argv, args):
    """Before each link, a function that never runs gets longer, which shifts all other code."""
    results = []
    for edit in range(REPEATS + 1):
        (folder / "unused.s").write_text(UNUSED.format(size=20 * (edit + 1)))
        subprocess.run([argv[0], *programs.CPU, "-c", "unused.s"], cwd=folder, check=True)
        edited = [argv[0], "-Wl,-u,unused", "unused.o", *argv[1:]]
        results.append(link(folder, edited, args, fresh=False, repeats=1))
    return min(results[1:])


def real_program(name, scratch):
    built = programs.build(programs.PROGRAMS[name])
    folder = shutil.copytree(built.folder, scratch / name)
    plain = min(timed([*built.link, "-o", "plain.elf"], folder)[0] for _ in range(REPEATS))
    hookless = min(
        hookless_seconds(folder / "plain.elf", folder, built.train) for _ in range(REPEATS)
    )
    first = link(folder, built.link, built.train)[0]
    unchanged = link(folder, built.link, built.train, fresh=False)[0]
    edited = link_after_edit(folder, built.link, built.train)[0]
    split = link(folder, built.link, built.train, "split = true")[0]
    cold = os.environ | {"NUMBA_CACHE_DIR": str(folder / "numba")}
    compiling = link(folder, built.link, built.train, repeats=1, environment=cold)[0] - first
    print(
        f"| {name} | {hookless:.2f} | {plain:.2f} | {first:.2f} ({first / hookless:.1f}) "
        f"| {unchanged:.2f} ({unchanged / hookless:.1f}) | {edited:.2f} | {split:.2f} "
        f"| {compiling:.0f} |",
        flush=True,
    )
    return (
        first <= MOST_FIRST * hookless
        and unchanged <= MOST_UNCHANGED * hookless
        and split <= MOST_SPLIT * first
    )


def generated_program(folder, count):
    """Builds a program of functions of 20 to 130 bytes, with cold parts. Half call another."""
    rng = random.Random(count)
    lines = [".syntax unified", ".thumb"]
    for n in range(count):
        call = f"bl f{rng.randrange(n + 1, count)}" if n % 2 and n + 1 < count else ""
        lines += [
            f'.section .text.f{n}, "ax"',
            f".type f{n}, %function",
            ".thumb_func",
            f"f{n}: push {{r4, lr}}",
        ]
        lines += [
            f".rept {rng.randrange(2, 30)}",
            f"adds r0, #{n % 200}",
            ".endr",
            call,
            "cmp sp, r4\nit eq\nbeq 1f",
        ]
        lines += [
            "pop {r4, pc}",
            f"1: .rept {rng.randrange(2, 30)}",
            "subs r0, #1",
            ".endr",
            "pop {r4, pc}",
            f".size f{n}, . - f{n}",
        ]
    lines += [
        ".section .rodata.table",
        ".balign 4",
        ".global table",
        "table:",
        *(f".word f{n}" for n in range(count)),
    ]
    folder.mkdir()
    (folder / "many.s").write_text("\n".join([*lines, ""]))
    (folder / "driver.c").write_text(DRIVER)
    compiler = ["arm-none-eabi-gcc", *programs.CPU]
    sources = ["many.s", "driver.c", programs.BOARD / "startup.c"]
    subprocess.run(
        [*compiler, "-O2", "-ffunction-sections", f"-DCOUNT={count}", "-c", *sources],
        cwd=folder,
        check=True,
    )
    script = ["-T", str(programs.BOARD / "board.ld")]
    return [
        *compiler,
        "--specs=rdimon.specs",
        "-nostartfiles",
        *script,
        "many.o",
        "driver.o",
        "startup.o",
    ]


def scaling(scratch):
    print("\n| Functions | Instructions | Seconds | Peak MB |\n|--:|--:|--:|--:|")
    results = {}
    for count in (2_000, 20_000):
        argv = generated_program(scratch / str(count), count)
        for millions in (22, 220):
            calls = [str(millions * 1_000_000 // 66)]
            seconds, megabytes = results[count, millions] = link(
                scratch / str(count), argv, calls, repeats=1
            )
            print(
                f"| {count:,} | about {millions}M | {seconds:.1f} | {megabytes:.0f} |", flush=True
            )
    return all(
        s <= 10 * results[2_000, 22][0] and mb < MOST_MEGABYTES for s, mb in results.values()
    )


def main(names):
    compile_bytecode()
    links = "Plain link | First link | Unchanged link | After an edit | With `split`"
    print(f"| Program | Unicorn, no hook | {links} | Numba, once |")
    print("|---|" + "--:|" * 7)
    with tempfile.TemporaryDirectory() as scratch:
        met = [real_program(name, Path(scratch)) for name in names or ("duktape", "sqlite")]
        return None if scaling(Path(scratch)) and all(met) else "A target is missed."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
