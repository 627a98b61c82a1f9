"""Results of real links, each made once."""

import json
import shutil
from pathlib import Path

from support.tables import FAST

HOSTILE = "</script><img src=x onerror=document.title=1>|`*&amp;"
HOSTILE_FOLDER = "<b>a&b"

# The first letter of the last argument chooses what a workload does.
MAIN = r"""
#ifndef TURNS
#define TURNS 16
#endif
static char line[80];
unsigned seed = 1;

APART unsigned mix(unsigned value)
{
    for (int i = 0; i < TURNS; i++)
        value = (value ^ value >> (i & 7)) * 2654435761u + 1;
    return value;
}

APART unsigned stir(unsigned value)
{
    for (int i = 0; i < 4; i++)
        value += mix(value) >> 1;
    return value;
}

APART unsigned rare(unsigned value)
{
    for (int i = 0; i < 9; i++)
        value = value * value + (value >> 9) + i;
    return value;
}

APART unsigned never(unsigned value)
{
    return value / (seed | 1);
}

static char mode(void)
{
    unsigned block[] = {(unsigned)line, sizeof line};
    semihost(0x15, block);
    return line[block[1] - 1];
}

int main(void)
{
    char chosen = mode();
    for (int round = 0; round < 100; round++)
        seed = chosen == 'n' ? never(seed) : chosen == 'r' ? rare(stir(seed)) : stir(seed);
    show(seed);
    return 0;
}
"""
TRAINED = '[[workload]]\nname = "typical"\nargs = ["t"]\n'
HELD_OUT = '[[workload]]\nname = "unseen"\nargs = ["r"]\nheld-out = true\n'

_made = {}


def prepare(firmware, layout="", defines="", **tables):
    firmware.source("main.c", defines + MAIN)
    firmware.configure(layout, **{"workload": TRAINED + HELD_OUT} | tables)


def result(firmware, name):
    """Writes the report.json of a variant to NAME.json, and returns its contents."""
    if name not in _made:
        sources = dict(firmware.sources)
        _VARIANTS[name](firmware)
        firmware.link()
        _made[name] = Path("fw.elf.pgo/report.json").read_bytes()
        shutil.rmtree("fw.elf.pgo")
        firmware.sources = sources
    Path(f"{name}.json").write_bytes(_made[name])
    return json.loads(_made[name])


def prepare_hostile(firmware, checks='entries = ["main"]\nstack = "10K"'):
    prepare(
        firmware,
        f"[checks]\n{checks}",
        "unsigned odd(unsigned), _ZN3dsp6Filter3runEj(unsigned);\n"
        "#define show(value) show(_ZN3dsp6Filter3runEj(odd(value)))\n",
        workload=TRAINED + HELD_OUT.replace("unseen", "<i>unseen</i>"),
    )
    firmware.source(
        f"{HOSTILE_FOLDER}/odd.s",
        f'.syntax unified\n.thumb\n.section .text.odd,"ax"\n.global odd\n'
        f'.thumb_func\n.type odd, %function\nodd: b.w "{HOSTILE}"\n.size odd, 4\n'
        f'.section .text.hostile,"ax"\n.global "{HOSTILE}"\n'
        f'.thumb_func\n.type "{HOSTILE}", %function\n"{HOSTILE}": adds r0, 1\nbx lr\n'
        f'.size "{HOSTILE}", 4\n',
    )
    firmware.source("filter.c", "APART unsigned _ZN3dsp6Filter3runEj(unsigned v) { return v * 3; }")


_VARIANTS = {
    "good": prepare,
    "slower": lambda firmware: prepare(firmware, defines="#define TURNS 20\n"),
    "evicted": lambda firmware: prepare(firmware, 'exclude = ["mix"]'),
    "tight": lambda firmware: prepare(firmware, fast=f"{FAST}budget = 48\n"),
    "hostile": prepare_hostile,
}


def function(report, name):
    return next(entry for entry in report["functions"] if entry["name"] == name)
