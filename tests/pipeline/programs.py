"""Programs with enough in them for a search to have a choice, and ways to watch a link."""

import hashlib
import os
import random
from pathlib import Path

from support.processes import PGO_TOOL, start
from support.tables import FAST, WORKLOAD, cached_memory

RESULTS = ("plan.toml", "priorities.asm", "profile.json", "report.json", "report.html")
STAGES = 24

# Mixes the files that its arguments name, and then those whose names are on its stdin.
READER = r"""
APART unsigned mix(unsigned value)
{
    for (int i = 0; i < 16; i++)
        value = (value ^ value >> 7) * 2654435761u;
    return value;
}

APART unsigned digest(char *name, int length)
{
    unsigned char data[64];
    unsigned sum = 0, opening[] = {(unsigned)name, 0, length};
    unsigned reading[] = {semihost(1, opening), (unsigned)data, sizeof data};
    if (reading[0] == -1u)
        leave(3);
    for (int i = 0, count = sizeof data - semihost(6, reading); i < count; i++)
        for (int turn = 0; turn < data[i]; turn++)
            sum = mix(sum + data[i]);
    return sum;
}

static void each(char *names)
{
    for (char *end = names; *names; names = end + !!*end, end = names) {
        while (*end > ' ')
            end++;
        show(digest(names, end - names));
    }
}

int main(void)
{
    static char line[200], typed[200];
    unsigned asking[] = {(unsigned)line, sizeof line}, reading[] = {0, (unsigned)typed, 199};
    semihost(0x15, asking);
    semihost(6, reading);
    each(line);
    each(typed);
    return 0;
}
"""


def pipeline_source(longer=(), running=range(0, STAGES - 4)):
    """Stages with a hot path and a cold one. Those in `longer` get some more of the hot."""
    seeded = random.Random(8)

    def steps(count):
        return "".join(
            f"v = (v ^ v >> {seeded.randrange(3, 20)}) * {seeded.getrandbits(31) | 1}u;"
            for _ in range(count)
        )

    text = "volatile unsigned rare;\n"
    for stage in range(STAGES):
        hot, cold = steps(seeded.randrange(2, 8)), steps(12)
        hot += "v += v >> 3; v ^= v << 9; v += v >> 5;" * (stage in longer)
        text += (
            f"APART unsigned stage{stage}(unsigned v)"
            f"{{ {hot} if (__builtin_expect(rare, 0)) {{ {cold} show(v); }} return v; }}\n"
        )
    calls = "".join(
        f"if ({f'i % {1 + stage % 3} == 0' if stage in running else 'rare'}) v = stage{stage}(v);"
        for stage in range(STAGES)
    )
    return f"{text}int main(void) {{ unsigned v = 1; for (int i = 0; i < 300; i++) {{ {calls} }} show(v); return 0; }}"  # noqa: E501


def configure(firmware, layout="", budget=600, workload=WORKLOAD):
    fast = f"{FAST}budget = {budget}\n"
    firmware.configure(layout, fast=fast, slow=cached_memory(512), workload=workload)


def use_pipeline(firmware, layout=""):
    firmware.source("main.c", pipeline_source())
    configure(firmware, layout)


def results(folder="."):
    """The image, and the files that say how it came about."""
    found = {name: Path(folder, "fw.elf.pgo", name).read_bytes() for name in RESULTS}
    return found | {"fw.elf": Path(folder, "fw.elf").read_bytes()}


def digest(files):
    return hashlib.sha256(repr(files).encode()).hexdigest()


def cached_plans():
    """A search leaves its plan and its steps in the cache, beside the one workload's run."""
    return len(list(Path("fw.elf.pgo/cache").iterdir())) - 1


def start_link(command, prefix=(), environment=(), **options):
    """The link step as a process of its own."""
    words = *prefix, *PGO_TOOL, "link", "--", *command
    return start(*words, env=os.environ | dict(environment), **options)
