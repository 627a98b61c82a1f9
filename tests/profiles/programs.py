"""A program with many functions of many sizes, and the ways in which other tools profile it."""

import random
import re
import struct
from collections import Counter
from pathlib import Path

import numpy as np
from support.processes import run, tool
from support.qemu import qemu_command
from support.tables import FAST, TARGET, WORKLOAD, cached_memory, uncached_memory

from pgo_tool.cli import pgolinker
from pgo_tool.layout.heat import unit_instructions
from pgo_tool.pipeline.measure.profiling import training_profile
from pgo_tool.profile.stored import read_profile
from pgo_tool.project.from_elf import read_program

CACHED, UNCACHED = cached_memory(1024, line=32), uncached_memory(9)


def many_functions(seed=1, count=60, rounds=60, prefix="f"):
    """Some loop and some run straight through. The later ones run less often."""
    rng = random.Random(seed)
    lines, calls = [], []
    for n in range(count):
        steps = "".join(
            f"v = v * {rng.randrange(3, 999) | 1} ^ v >> {rng.randrange(1, 20)};"
            for _ in range(rng.choice((2, 5, 12, 30)))
        )
        turns = rng.choice((1, 1, 1, 9))
        body = f"while (n--) {{ {steps} }} return v;"
        lines.append(f"APART unsigned {prefix}{n}(unsigned v, int n) {{ {body} }}")
        calls.append(f"if (i % {1 + n * n // 120} == 0) v = {prefix}{n}(v + i, {turns});")
    rng.shuffle(calls)
    lines.append(f"APART unsigned {prefix}_unused(unsigned v) {{ return v * v; }}")
    loop = f"for (int i = 0; i < {rounds}; i++) {{ {' '.join(calls)} }}"
    return "\n".join(
        [*lines, f"int main(void) {{ unsigned v = 1; {loop} show(v ? v : {prefix}_unused(v)); }}"]
    )


def gmon_bytes(addresses, most_bins=1 << 17):
    """Bins as OpenOCD's `profile` makes them."""
    low, high = min(addresses), max(addresses) + 1
    bins = min((high - low) // 2, most_bins)
    hits = Counter((address - low) * bins // (high - low) for address in addresses)
    header = b"gmon" + struct.pack("<I12xBIIII15sc", 1, 0, low, high, bins, 100, b"seconds", b"s")
    return header + struct.pack(f"<{bins}H", *(min(hits[n], 0xFFFF) for n in range(bins)))


def csv_text(counts):
    return "address,count\n" + "".join(f"{a:#x},{n}\n" for a, n in Counter(counts).items())


class Bench:
    """plain.elf is the project's own link of the program."""

    def __init__(self, firmware):
        self.firmware, self.write = firmware, firmware.write
        firmware.source("main.c", many_functions())
        self.configure()
        self.build()

    def configure(self, slow=CACHED, workload=WORKLOAD, budget="2K", layout="", fast=None):
        fast = fast or f'{FAST}budget = "{budget}"\n'
        self.firmware.configure(layout, TARGET, fast, slow, workload)

    def build(self, output="plain.elf"):
        run(*self.firmware.command(output), f"-Wl,-Map={Path(output).stem}.map")

    def build_for_qemu(self):
        self.firmware.use_qemus_board()
        self.build()

    def qemu_command(self, elf="plain.elf", log="qemu.log", what="exec,nochain"):
        return qemu_command("-kernel", elf, "-semihosting", "-d", what, "-D", log)

    def every_address(self):
        """Of each instruction that QEMU executes, in order."""
        run(*self.qemu_command(log="steps.log"), "-singlestep")
        found = re.findall(r"^Trace.*?\[\w+/(\w+)/", Path("steps.log").read_text(), re.MULTILINE)
        return [int(address, 16) for address in found]

    def done(self, *words):
        return tool(*words).expect(0)

    def refused(self, *words):
        return tool(*words).refusal()

    def linker(self, *words, status=0):
        return tool(*words, main=pgolinker.main).expect(status)

    def imported(self, *words, elf="plain.elf"):
        """The instructions of each function, by what `pgo-tool profile` stores."""
        self.said = self.done("profile", elf, *words, "-o", "stored.json")
        image = read_program(Path("pgo.toml"), Path(elf)).image
        self.profile = read_profile(Path("stored.json"), image).profile
        heat = unit_instructions(image, self.profile)
        return {unit.name: n for unit, n in zip(image.units, heat, strict=True) if n}

    def refusal(self, name, text, *words):
        self.write(name, text)
        return self.refused("profile", "plain.elf", name, *words, "-o", "stored.json")

    def time_samples(self, elf, count=50_000):
        """Addresses as a probe samples them: a block's share is that of its modelled cycles."""
        recording = training_profile(read_program(Path("pgo.toml"), Path(elf)))[0][0].recording
        blocks = recording.blocks
        slow = read_program(Path("pgo.toml"), Path(elf)).machine.memory_at(0x08000000)
        cycles = recording.counts * blocks.instructions + slow.miss_cycles * recording.misses
        rng = np.random.default_rng(1)
        hit = rng.choice(len(cycles), count, p=cycles / cycles.sum())
        return (blocks.start[hit] + rng.integers(0, blocks.size[hit] // 2) * 2).tolist()
