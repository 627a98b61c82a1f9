"""The report charges the waits for the heap to the calls that allocated its blocks."""

from pathlib import Path

import pytest
from support.tables import FAST

TARGET = '[target]\ncpu = "cortex-m7"\ndata-cache = { size = 256, ways = 2, line = 32 }\n'
SLOW = """[[memory]]
name = "FLASH"
miss-cycles = 40
cache = { size = "4K", ways = 2, line = 32 }
[[memory]]
name = "RAM"
miss-cycles = 12
"""
PROGRAM = r"""#define KEPT __attribute__((noipa))
extern char end[];
static char *top; volatile unsigned wrapped; char *volatile kept;
KEPT void *malloc(unsigned size) { if (!top) top = end + 64; top += size; return top - size; }
KEPT void *calloc(unsigned count, unsigned size) { return (char *)malloc(count * size + 32) + 32; }
KEPT void *wrapper(unsigned size) { void *block = malloc(size); wrapped++; return block; }
KEPT void *outer(unsigned size) { void *block = wrapper(size); wrapped++; return block; }
KEPT char *make(void) { char *block = malloc(1024); *block = 1; return block; }
KEPT void keep(void) { kept = malloc(1024); }
KEPT void walk(volatile char *block, unsigned times) {
    while (times--) for (unsigned i = 0; i < 1024; i += 32) block[i];
}
KEPT void pass_on(void) { walk(malloc(1024), 100); }
int main(void) {
    char *large = calloc(8, 128);
    char *hidden = outer(1024);
    walk(large, 500); walk(hidden, 400); walk(make(), 300); keep(); walk(kept, 200); pass_on();
    top = large;
    walk(malloc(1024), 50);
    return 0;
}
"""


@pytest.mark.parametrize("layout", ["", "split = true"])
def test_each_site_is_charged_the_walks_over_its_block(firmware, layout):
    def line_of(text):
        return firmware.sources["main.c"].partition(text)[0].count("\n") + 1

    firmware.source("main.c", PROGRAM)
    firmware.compile_flags += ["-g", "-fno-builtin"]
    firmware.configure(target=TARGET, fast=FAST, slow=SLOW, layout=layout)
    printed = firmware.link()

    sites = firmware.report["allocations"]
    assert [(s["function"], s["line"], s["misses"] // 32, s["bytes"]) for s in sites] == [
        ("main", line_of("calloc(8"), 500, 1024),
        ("main", line_of("outer(1024"), 400, 1024),
        ("make", line_of("*make("), 300, 1024),
        ("keep", line_of("void keep("), 200, 1024),
        ("pass_on", line_of("void pass_on("), 100, 1024),
        ("main", line_of("walk(malloc(1024), 50"), 50, 1024),
    ]
    assert all(site["stall_cycles"] == 12 * site["misses"] for site in sites)
    first = f"main.c:{line_of('calloc(8')}"
    assert first in printed
    assert first in firmware.tool("report", "--why", "heap").expect(0)
    assert "1 block of 1,024 bytes" in firmware.tool("report", "--why", "make").expect(0)
    assert first in Path("fw.elf.pgo/report.html").read_text()
