"""Lays the large programs out for real chips, and compares modelled cycles on unseen input.

python tests/benchmarks/chips.py [--chips CHIP...] [--programs PROGRAM...] [--split]
"""

import argparse
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from programs import BOARD, CPU, DRIVERS, LARGE, PROGRAMS, build, compile_source, write_if_changed
from trial import DoesNotFit, Trial, expect, header, mean, row, verdict

SINGLE_PRECISION = ("-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard")
STRONGEST_PEERS = ("density", "O1"), ("cdsort", "hfsort")


@dataclass(frozen=True)
class RealChip:
    """A preset, with the origin and length of each memory that the linker script uses."""

    preset: str
    flash: tuple[int, str]
    ram: tuple[int, str]
    itcm: str | None = None
    cpu: tuple[str, ...] = CPU
    caches: Path | None = BOARD / "data_cache.c"
    """Switches on what `startup.c` leaves off."""
    tables: str = ""

    def toml(self, args, layout=""):
        workload = f'[[workload]]\nname = "run"\nargs = {list(args)}\n'
        return f'[target]\npreset = "{self.preset}"\n{self.tables}{workload}'

    def build(self, name):
        return self.with_script(build(PROGRAMS[name], cpu=self.cpu))

    def with_script(self, built):
        regions = {"FLASH (rx)": self.flash, "RAM (rwx)": self.ram}
        regions |= {"ITCMRAM (rwx)": (0, self.itcm)} if self.itcm else {}
        lines = (f"{r} : ORIGIN = {at:#x}, LENGTH = {size}\n" for r, (at, size) in regions.items())
        text = (BOARD / "board.ld").read_text()
        text = re.sub(r"MEMORY\s*{.*?}", f"MEMORY {{\n{''.join(lines)}}}", text, flags=re.S)
        script = f"{self.preset}-{self.flash[0]:x}.ld"
        write_if_changed(built.folder / script, text.encode())
        link = [script if word == "board.ld" else word for word in built.link]
        if self.caches:
            link.append(compile_source([built.cc, *built.compile_flags], self.caches, built.folder))
        return replace(built, link=link)


H743 = RealChip("stm32h743", (0x08000000, "2M"), (0x24000000, "512K"), "64K")
REAL_CHIPS = {
    "STM32H743": H743,
    "STM32H743, QSPI": replace(H743, flash=(0x90000000, "16M")),
    "STM32F746": RealChip(
        "stm32f746", (0x08000000, "1M"), (0x20000000, "320K"), "16K", SINGLE_PRECISION
    ),
    "i.MX RT1062": RealChip(
        "imxrt1062",
        (0x60000000, "8M"),
        (0x20200000, "768K"),
        "128K",
    ),
    "RP2350": RealChip(
        "rp2350",
        (0x10000000, "4M"),
        (0x20000000, "512K"),
        cpu=SINGLE_PRECISION,
        caches=None,
        tables='[[memory]]\nname = "RAM"\nbudget = "32K"\n',
    ),
    "STM32F407": RealChip(
        "stm32f407",
        (0x08000000, "1M"),
        (0x20000000, "128K"),
        cpu=SINGLE_PRECISION,
        caches=DRIVERS / "accelerator.c",
    ),
}


def ratios(chip, name, split):
    """Our cycles over the default link's and the best peer's: near, and then on other jobs."""
    t = Trial(REAL_CHIPS[chip].build(name), PROGRAMS[name], REAL_CHIPS[chip], *STRONGEST_PEERS)
    ours = t.ours("cycles", split)
    default, peer = t.peer("cycles", "default"), t.best_peer("cycles")
    expect(max(ours / peer) <= 1.002, f"{name}, {chip}: cycles within 0.2% of each peer's")
    columns = ours / default, ours / peer
    return [*(near for near, *_ in columns), *(mean(jobs) for _, *jobs in columns)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chips", nargs="+", choices=REAL_CHIPS, default=list(REAL_CHIPS))
    parser.add_argument("--programs", nargs="+", choices=LARGE, default=LARGE)
    parser.add_argument("--split", action="store_true")
    arguments = parser.parse_args()
    columns = "default", "peer"
    header("Chip", "Program", *(f"{each}: {c}" for each in ("Near", "Jobs") for c in columns))
    for chip in arguments.chips:
        rows = []
        for name in arguments.programs:
            try:
                rows.append(ratios(chip, name, arguments.split))
                row(chip, name, *(f"{ratio - 1:+.1%}" for ratio in rows[-1]))
            except DoesNotFit as failure:
                print(f"{name} on {chip}: {failure}", file=sys.stderr)
        row(chip, "Mean", *(f"{mean(column) - 1:+.1%}" for column in zip(*rows, strict=True)))
    return verdict()


if __name__ == "__main__":
    sys.exit(main())
