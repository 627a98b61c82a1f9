"""The examples, and the check of structs under SCons and CMake."""

import os
from pathlib import Path

import pytest
from support.builds import Build, copy_examples
from support.processes import run

HOST = "struct item { int flag; _Alignas(16) float data[4]; } item; int main(void) { return 0; }\n"
SCONSTRUCT = """import os
env = Environment(ENV={"PATH": os.environ["PATH"]}, CCFLAGS=["-g"], CPPPATH=["my include"])
env.Tool("pgo_abi")
env.AbiCheck("checked", [env.Object("host.c"), "kernel.cl"], CPPDEFINES={"FLAG": "int"})
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.21)
project(host C)
find_package(PgoLayout REQUIRED)
add_compile_options(-g)
%s
add_pgo_abi_check(structs HOST host DEVICE kernel.cl OPTIONS "-Imy include" -DFLAG=int)
"""


def test_the_porting_example_breaks_each_rule_and_then_mends_it(shop, tmp_path):
    os.chdir(copy_examples(tmp_path, "porting"))
    Build(Path.cwd()).scons()
    broken = shop.json("check", "build/standalone.elf")
    codes = {finding["code"] for finding in broken.data["findings"]}
    assert (broken.status, codes) == (1, {"stack", "recursion", "heap", "boot", "reserved"})
    assert shop.json("check", "build/ported.elf").data["findings"] == []

    Path("drive.c").write_text("""#include <stdio.h>
        int smooth(const int *, int, int *, int (*)[4096]), in[4096], scratch[4096], old[16][4096];
        int main(void) { for (int n = 0; n < 4096; n++) in[n] = n * n % 97;
            printf("%d", smooth(in, 3, scratch, old)); }""")
    peaks = set()
    for source in ("standalone.c", "ported.c"):
        run("gcc", "drive.c", source, "-o", "drive")
        peaks.add(int(run("./drive")))
    assert len(peaks) == 1 and min(peaks) > 0


def test_the_kernel_reads_wrong_values_on_pocl_until_the_struct_is_mended(tmp_path):
    project = Build(copy_examples(tmp_path, "pocl"))
    project.environment["POCL_CACHE_DIR"] = str(tmp_path / "cache")
    wrong = project.scons(fails=True)
    assert "the kernel read 40 0 0 0" in wrong and "data is at 4 on the host" in wrong
    right = project.scons("mended=1")
    assert "the kernel read 10 20 30 40" in right and "0 errors" in right

    project.configure(toolchain=None)
    assert "data is at 4 on the host" in project.cmake(fails=True)


@pytest.mark.parametrize(
    "generator, host",
    [
        ("SCons", ""),
        ("Ninja", "add_library(host OBJECT host.c)"),
        ("Unix Makefiles", "add_executable(host host.c)"),
    ],
)
def test_the_check_reruns_when_either_side_changes(tmp_path, generator, host):
    project = Build(tmp_path / "a project")
    project.write(
        {
            "host.c": HOST,
            "kernel.cl": '#include "item.h"\n',
            "my include/item.h": "struct item { FLAG flag; float4 data; };\n",
            "pgo.toml": "",
            "SConstruct": SCONSTRUCT,
            "CMakeLists.txt": CMAKE_LISTS % host,
        }
    )
    build = project.scons if generator == "SCons" else project.cmake
    if host:
        project.configure(generator, toolchain=None)
    assert "0 errors" in build()
    assert "0 errors" not in build()
    for name, old, new in ("host.c", "_Alignas(16)", "/**/"), ("my include/item.h", "4", "8"):
        project.edit(name, old, new)
        for _ in range(2):
            assert "[abi]" in build(fails=True)
        project.edit(name, new, old)
        assert "0 errors" in build()
    project.write({"pgo.toml": '[[checks.waive]]\ncode = "abi"\nreason = "none"\n'})
    assert "matches nothing" in build()
