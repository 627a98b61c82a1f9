"""A small project with a static library, for SCons and CMake."""

import shutil

from support.builds import EXAMPLES, Build
from support.tables import TARGET, WORKLOAD, cached_memory, fast_memory

BOARD = EXAMPLES / "board"

CONFIG = f"""{TARGET}{fast_memory("ITCMRAM")}{cached_memory(1024, line=32)}{WORKLOAD}\
args = ["named.txt"]
inputs = ["declared.txt"]

[layout]
algorithm = "O1"
"""

MAIN = """\
#include <stdio.h>
#include "mix.h"

static unsigned digest(const char *name)
{
    unsigned sum = 0;
    FILE *file = fopen(name, "r");
    for (int c; file && (c = getc(file)) != EOF;)
        sum = mix(sum + c);
    return sum;
}

int main(int argc, char **argv)
{
    unsigned sum = digest(argv[argc - 1]) + digest("opened #1.txt") + digest("optional/a.txt");
    for (int i = 0; i < ROUNDS; i++) {
        char text[16];
        snprintf(text, sizeof text, "%u", sum);
        sum = mix(sum + text[0]);
    }
    printf("%u\\n", sum);
    return 0;
}
"""

LIBRARY = """\
#include "mix.h"
unsigned mix(unsigned x) { return x * 2654435761u >> 3; }
unsigned unused(unsigned x) { return x + 1; }
"""

HEADER = """\
#define ROUNDS 50
#ifdef __cplusplus
extern "C"
#endif
unsigned mix(unsigned x);
"""

ENVIRONMENT = """\
import os
cpu = ["-mcpu=cortex-m7", "-mthumb", "-mfpu=fpv5-d16", "-mfloat-abi=hard"]
flags = dict(
    CC="arm-none-eabi-gcc",
    AR="arm-none-eabi-ar",
    RANLIB="arm-none-eabi-ranlib",
    CCFLAGS=[*cpu, "-O2"],
    LINKFLAGS=[*cpu, "--specs=rdimon.specs", "-nostartfiles", "-Wl,--gc-sections", "-Tboard.ld"],
)
env = Environment(tools=["gcc", "gnulink", "ar"], ENV={"PATH": os.environ["PATH"]})
"""
SCONSTRUCT = f"""{ENVIRONMENT}
env.Tool("pgo_layout")
env.Replace(**flags)
env.StaticLibrary("mix", ["mix.c"])
env.Program("fw.elf", ["startup.c", "main.c"], LIBS=["mix"], LIBPATH=["."])
"""

CMAKE_START = """\
cmake_minimum_required(VERSION 3.21)
project(firmware C)
find_package(PgoLayout REQUIRED)
add_compile_options(-O2)
add_link_options("-L${CMAKE_SOURCE_DIR}" -Tboard.ld)
"""
CMAKE_LISTS = f"""{CMAKE_START}
add_executable(fw.elf startup.c main.c)
add_pgo_layout(fw.elf)
add_library(mix STATIC mix.c)
target_link_libraries(fw.elf PRIVATE mix)
"""


class Project(Build):
    def __init__(self, folder, *tools_and_environment):
        super().__init__(folder, *tools_and_environment)
        script = (BOARD / "board.ld").read_text()
        memory, entry, rest = script.partition("ENTRY")
        self.write(
            {
                "board.ld": f"INCLUDE memory.ld\n{entry}{rest}",
                "memory.ld": memory,
                "main.c": MAIN,
                "mix.c": LIBRARY,
                "mix.h": HEADER,
                "pgo.toml": CONFIG,
                "named.txt": "a",
                "declared.txt": "b",
                "opened #1.txt": "c",
                "optional/other.txt": "",
                "SConstruct": SCONSTRUCT,
                "CMakeLists.txt": CMAKE_LISTS,
                "toolchain.cmake": (BOARD / "toolchain.cmake").read_text()
                + "set(CMAKE_FIND_ROOT_PATH /nowhere)\n"
                + "set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)\n"
                + "set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM BOTH)\n",
            }
        )
        shutil.copy(BOARD / "startup.c", folder)
