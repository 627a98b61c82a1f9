"""Measures what start-from and the cache save on Lua, after edits that each lengthen a function.

Times are CPU seconds of the whole link step, with its linker.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from bisect import bisect_left
from pathlib import Path
from statistics import mean

import programs
from bench import CHIPS
from link_speed import compile_bytecode

EDIT = '__asm__ volatile("nop.w; nop.w; nop.w; nop.w");'
EDITED = (
    *("db_getmetatable", "tonum"),  # These never run.
    *("luaK_ret", "luaF_findupval", "lua_pushinteger", "luaL_addvalue"),
    *("luaV_shiftl", "luaV_flttointeger"),  # These are inlined into the interpreter's loop.
)
FIGURES = "{} moved, {:.2f} s, {} modelled cycles;"


def link(words, built, layout, cache="0"):
    Path("pgo.toml").write_text(CHIPS["main"].toml(built.train, layout))
    shutil.rmtree("fw.elf.pgo", ignore_errors=True)
    before = sum(os.times()[2:4])
    subprocess.run(
        [sys.executable, "-m", "pgo_tool", "link", "--", *words, "-o", "fw.elf"],
        env=os.environ | {"PGO_LAYOUT_CACHE": "shared", "PGO_LAYOUT_CACHE_SIZE": cache},
        check=True,
        capture_output=True,
    )
    seconds = sum(os.times()[2:4]) - before
    return json.loads(Path("fw.elf.pgo/report.json").read_text()), seconds


def places(report):
    return {(f["name"], f["source"]): f["optimized"] for f in report["functions"]}


def moved(old, new):
    """The fewest functions to take out, for the rest to have their old memory and order."""
    old, new = places(old), places(new)
    both = sorted(old.keys() & new.keys(), key=lambda key: old[key]["address"])
    tails = []
    for key in both:
        if old[key]["memory"] == new[key]["memory"]:
            at = bisect_left(tails, new[key]["address"])
            tails[at : at + 1] = [new[key]["address"]]
    return len(both) - len(tails)


def edits(built):
    """Makes one edit at a time, and gives the name of its function."""
    texts = {source: source.read_text() for source in built.sources}
    objects = [word for word in built.link if word.endswith(".o")]
    for name in EDITED:
        opening = re.compile(rf"(?m)^\w.*\b{name} \(.*\) \{{$")
        (source,) = (source for source, text in texts.items() if opening.search(text))
        Path(source.name).write_text(opening.sub(rf"\g<0>{EDIT}", texts[source]))
        output = Path(objects[built.sources.index(source)])
        original = output.read_bytes()
        flags = [*built.compile_flags, f"-I{source.parent}"]
        subprocess.run([built.cc, *flags, "-c", source.name, "-o", output], check=True)
        yield name
        output.write_bytes(original)


def main():
    compile_bytecode()
    built = programs.build(programs.PROGRAMS["lua"])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(built.folder, Path(scratch, "lua")))
        link(built.link, built, "")  # Fills Numba's cache.
        for layout in ("", "split = true"):
            old, plain = link(built.link, built, layout)
            filling, filled = (link(built.link, built, layout, "1G")[1] for _ in range(2))
            print(f"{layout or 'whole functions'}: {len(old['functions'])} functions")
            print(
                f"  no cache {plain:.2f} s, an empty one {filling:.2f} s, a full one {filled:.2f} s"
            )
            shutil.copy("fw.elf.pgo/plan.toml", "kept.toml")
            rows = []
            for name in edits(built):
                row = []
                for start in ("", 'start-from = "kept.toml"'):
                    new, seconds = link(built.link, built, f"{layout}\n{start}")
                    row += [moved(old, new), seconds, new["workloads"][0]["optimized"]["cycles"]]
                rows.append(row)
                print(f"  {name}: new {FIGURES.format(*row[:3])} kept {FIGURES.format(*row[3:])}")
            print("  mean:", *(f"{mean(column):.2f}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
