"""Split images in another simulator than ours, and under a debugger."""

import pytest
from split.subject import Subject, use
from support.compilers import FPU
from support.processes import run
from support.qemu import FROM_FLAT_FILE, debug, qemu_command

BOOT = qemu_command("-semihosting-config", "enable=on,arg=many", *FROM_FLAT_FILE)


def on_mps2(firmware, source):
    use(firmware, source)
    firmware.use_qemus_board()
    return Subject(firmware)


@pytest.mark.parametrize("source", ["forms.s", "throws.cpp"])
def test_random_splits_run_the_same_in_qemu(firmware, source):
    firmware.cpu = FPU
    subject = on_mps2(firmware, source)

    for seed in range(2):
        firmware.flat(subject.shuffled(seed).elf.path)
        assert run(*BOOT).encode() == subject.expected


def test_gdb_names_a_copy_and_finds_its_caller(firmware):
    subject = on_mps2(firmware, "idioms.c")
    linked = subject.link([subject.chain("choose")], fast=True)
    firmware.flat(linked.elf.path)

    text = debug(linked.elf.path, BOOT, "hbreak *'choose.pgo.0'", "continue", "backtrace")

    assert "in choose.pgo ()" in text
    assert "in exercise (" in text
