"""The CPU time and peak memory of each command, and of builds through both plugins.

Name some of the inputs to time only those.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import programs
from bench import CHIPS
from link_speed import compile_bytecode, generated_program

ROOT = Path(__file__).resolve().parents[2]
TOOL = [sys.executable, "-m", "pgo_tool"]
PGOLINKER = [sys.executable, "-c", "from pgo_tool.cli.pgolinker import run; run()"]
VERBS = ("link", "profile", "layout", "report", "check", "abi", "init", "paths")
HELP_REPEATS = 9
MOST_HELP_SECONDS, MOST_HELP_RATIO, MOST_GROWTH = 0.15, 5, 10

# A process starts with its parent's peak memory, so the parent must be small.
METER = """import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
EDITED = """volatile int edits;
__attribute__((noinline)) void unused(void) {{ __asm__(".rept {nops}\\nnop\\n.endr"); }}
__attribute__((constructor)) void edit(void) {{ if (edits) unused(); edits = {constant}; }}
"""
EDITS = {"first build": (1, 2), "after a new constant": (2, 2), "after a new size": (2, 12)}
SCONSTRUCT = """import os
env = Environment(tools=["gcc", "gnulink"], ENV=os.environ, CC="arm-none-eabi-gcc")
env.Append(CCFLAGS={cpu}, LINKFLAGS={flags}, LIBS=["m"])
env.Tool("pgo_layout")
env.Program("scons/fw.elf", ["edited.c", *{objects}])
"""
CMAKELISTS = """cmake_minimum_required(VERSION 3.21)
project(timed C)
find_package(PgoLayout REQUIRED)
add_executable(fw.elf edited.c {objects})
target_link_options(fw.elf PRIVATE -T {script})
target_link_libraries(fw.elf PRIVATE m)
add_pgo_layout(fw.elf)
"""


def cost(words, folder, statuses=(0,)):
    """CPU seconds, children included, and the peak megabytes of the largest process."""
    printed = subprocess.check_output([sys.executable, "-Sc", METER, *words], cwd=folder)
    status, seconds, kilobytes = map(float, printed.split()[-3:])
    assert status in statuses, (words, printed)
    return seconds, kilobytes / 1024


def small(folder):
    """Each input gives its workload's arguments, and a number of structs for `abi`."""
    folder.mkdir()
    sources = [programs.BOARD / "startup.c", *(programs.EXAMPLES / "small").glob("*.c")]
    cost(["arm-none-eabi-gcc", *programs.CPU, *programs.SECTIONS, "-O2", "-c", *sources], folder)
    return [], 2


def sqlite(folder):
    built = programs.build(programs.PROGRAMS["sqlite"])
    folder.mkdir()
    for name in (*built.inputs, *(word for word in built.link if word.endswith(".o"))):
        shutil.copy(built.folder / name, folder)
    return built.train, 200


def generated(folder, functions):
    generated_program(folder, functions)
    return [str(functions * 1000 // 6)], functions // 10


INPUTS = {
    "small": small,
    "sqlite": sqlite,
    "2,000": lambda folder: generated(folder, 2_000),
    "20,000": lambda folder: generated(folder, 20_000),
}


def write_project(folder, args, structs):
    objects, script = sorted(path.name for path in folder.glob("*.o")), programs.BOARD / "board.ld"
    flags = [*programs.CPU, "--specs=rdimon.specs", "-nostartfiles", "-Wl,--gc-sections"]
    texts = {
        "pgo.toml": CHIPS["main"].toml(args),
        "SConstruct": SCONSTRUCT.format(
            cpu=list(programs.CPU), flags=[*flags, f"-T{script}"], objects=objects
        ),
        "CMakeLists.txt": CMAKELISTS.format(objects=" ".join(objects), script=script),
        "structs.c": "".join(
            f"struct s{n} {{ char tag; int values[{n % 7 + 1}]; float scale; }} v{n};\n"
            for n in range(structs)
        ),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    for compiler, output in (("gcc", "host.obj"), ("arm-none-eabi-gcc", "device.obj")):
        cost([compiler, "-g", "-c", "structs.c", "-o", output], folder)
    (folder / "empty").mkdir()
    configure = ["cmake", "-B", "cmake", "-G", "Ninja", f"-DPgoLayout_DIR={ROOT / 'cmake'}"]
    (folder / "edited.c").touch()
    cost([*configure, "--toolchain", programs.BOARD / "toolchain.cmake"], folder)


def costs(folder):
    builds = {
        "SCons": [sys.executable, "-m", "SCons", f"--site-dir={ROOT / 'site_scons'}", "--pgo"],
        "CMake": ["cmake", "--build", "cmake"],
    }
    for system, words in builds.items():
        for when, (constant, nops) in EDITS.items():
            (folder / "edited.c").write_text(EDITED.format(constant=constant, nops=nops))
            yield f"{system}, {when}", cost(words, folder)
    elf = "scons/fw.elf.pgo/baseline.elf"
    commands = {
        "`profile`": [*TOOL, "profile", elf, "-o", "profile.json"],
        "`layout`": [*TOOL, "layout", elf, "profile.json", "-o", "plan.toml"],
        "`PGOLinker`": [*PGOLINKER, elf, "out.asm", "-profile", "profile.json"],
        "`abi`": [*TOOL, "abi", "host.obj", "device.obj"],
        "`report`, to HTML": [*TOOL, "report", "scons", "-o", "page.html"],
        "`report OLD NEW`": [*TOOL, "report", "scons", "scons"],
        "`report --why`": [*TOOL, "report", "scons", "--why", "main"],
        "`paths`": [*TOOL, "paths", "--scons"],
    }
    for name, words in commands.items():
        yield name, cost(words, folder)
    yield "`check`", cost([*TOOL, "check", elf], folder, statuses=(0, 1))
    yield "`init`", cost([*TOOL, "init", programs.BOARD / "board.ld"], folder / "empty")


def help_is_quick():
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "pgo-tool --help": [*TOOL, "--help"],
        **{f"pgo-tool {verb} --help": [*TOOL, verb, "--help"] for verb in VERBS},
        "PGOLinker -help": [*PGOLINKER, "-help"],
    }
    print("| Command | CPU ms |\n|---|--:|")
    times = []
    for name, words in commands.items():
        times.append(min(cost(words, ROOT)[0] for _ in range(HELP_REPEATS)))
        print(f"| `{name}` | {times[-1] * 1000:.0f} |", flush=True)
    return max(times) <= max(MOST_HELP_SECONDS, MOST_HELP_RATIO * times[0])


def main(names, scratch):
    compile_bytecode()
    met, columns = help_is_quick(), {}
    for index, name in enumerate(["small", *names]):  # The first round fills Numba's cache.
        folder = scratch / str(index)
        write_project(folder, *INPUTS[name](folder))
        columns[name] = dict(costs(folder))
    print(f"\n| Command | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for row in columns[names[0]]:
        cells = ("{:.2f} s, {:.0f} MB".format(*column[row]) for column in map(columns.get, names))
        print(f"| {row} | {' | '.join(cells)} |")
    if {"2,000", "20,000"} <= columns.keys():
        met &= all(
            large <= MOST_GROWTH * usual
            for row, figures in columns["2,000"].items()
            for usual, large in zip(figures, columns["20,000"][row], strict=True)
        )
    return None if met else "A target is missed."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[1:] or list(INPUTS), Path(scratch)))
