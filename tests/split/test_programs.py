"""Compiled programs, split at random and run on inputs that no profile has seen."""

import shutil
from pathlib import Path

import pytest
from split.subject import Subject, use
from support.builds import EXAMPLES
from support.compilers import FPU
from support.tables import TARGET, WORKLOAD

IDIOMS = {"threaded", "descend", "guarded", "ascending", "descending", "sorted", "choose"}
FRAMES = {"thrower", "plain_frame", "large_frame", "cleans_up", "catches", "exercise"}


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2", "-O3"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_idioms_of_c_and_prebuilt_libraries(firmware, compiler, level):
    use(firmware, "idioms.c")
    firmware.compile_flags.append(level)
    if compiler == "clang":
        firmware.use_clang()
    subject = Subject(firmware)

    assert subject.check_shuffles(3) >= IDIOMS | {"qsort", "__udivmoddi4"}
    assert subject.refusal("label_differences")


@pytest.mark.parametrize(
    ("flags", "linker"),
    [
        ("-fno-function-sections", "ld"),
        ("-flto -ffunction-sections", "ld"),
        ("-mslow-flash-data", "ld"),
        ("-mlong-calls", "ld"),
        ("-funwind-tables", "ld"),
        ("-funwind-tables", "lld"),
        ("-fdata-sections", "lld-19"),
    ],
)
def test_other_ways_to_build(firmware, flags, linker):
    use(firmware, "idioms.c")
    firmware.use_linker(linker)
    firmware.compile_flags += flags.split()
    firmware.link_flags += [*flags.split(), "--specs=nosys.specs"]
    if flags == "-fno-function-sections":  # One function that is refused keeps its section whole.
        firmware.edit_source("input > 8", "0", "idioms.c")
        firmware.edit_source("static const int", "int", "idioms.c")

    assert Subject(firmware).check_shuffles(3) >= IDIOMS


@pytest.mark.parametrize(
    ("compiler", "flags", "linker"),
    [
        ("gcc", "-O2", "ld"),
        ("gcc", "-O0", "lld-19"),
        ("gcc", "-fno-function-sections", "ld"),
        ("clang", "-Os", "lld"),
    ],
)
def test_exceptions_pass_through_copies_and_land_from_them(firmware, compiler, flags, linker):
    use(firmware, "throws.cpp")
    firmware.use_linker(linker)
    firmware.compile_flags.append(flags)
    if compiler == "clang":
        firmware.use_clang()
    subject = Subject(firmware)

    ran = subject.check_shuffles(3)

    assert ran >= FRAMES | {"__gxx_personality_v0"}


def test_interrupts_and_context_switches(firmware):
    shutil.copytree(EXAMPLES / "scheduler", ".", dirs_exist_ok=True)
    firmware.script((EXAMPLES / "board/board.ld").read_text())
    firmware.sources = {path.name: path.read_text() for path in sorted(Path().glob("*.c"))}
    firmware.cpu = FPU
    firmware.link_flags += ["--specs=nosys.specs", "-lm"]

    assert Subject(firmware).check_shuffles(3) >= {"PendSV_Handler", "SysTick_Handler"}


def test_nothing_that_runs_before_a_late_copy_leads_to_a_copy(firmware):
    use(firmware, "idioms.c")
    firmware.source(
        "early.c",
        """void early_init(void)
        { for (volatile int *word = (int *)64; word < (int *)0x4000; word++) *word = 0; }""",
    )
    firmware.configure(target=TARGET + 'copy-before = "main"', workload=WORKLOAD + 'args = ["few"]')

    ran = Subject(firmware).check_shuffles(4)

    assert ran >= {"main", "guarded", "choose"}
    assert not ran & {"reset_handler", "early_init", "memcpy"}


def test_execute_only_code_is_not_split(firmware):
    firmware.compile_flags.append("-mpure-code")
    firmware.edit_script(".text : {", ".libc : { *libc.a:(.text*) } >FLASH\n  .text : {")

    assert Subject(firmware).refusal("mix") == "it is execute-only, and a copy reads literals"
