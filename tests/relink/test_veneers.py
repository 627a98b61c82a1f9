"""Behind a data cache, a veneer into ITCM reads no literal."""

import re
from pathlib import Path

import pytest
from support.processes import run
from support.tables import TARGET

from pgo_tool.elf.file import read_elf
from pgo_tool.isa import instruction_set
from pgo_tool.program.image import read_image

DATA_CACHE = TARGET + "data-cache = { size = 128, ways = 2, line = 32 }\n"
KEEPS_IP = """
    .syntax unified
    .thumb
    .section .text.carry, "ax", %progbits
    .global carry
    .type carry, %function
carry:
    mov ip, r0
    b.w take
    .section .text.take, "ax", %progbits
    .global take
    .type take, %function
take:
    add r0, ip, #1
    bx lr
"""
BULKY = "".join(
    f'APART void bulk{n}(void) {{ __asm__("b.w 1f; .space 40000; 1:"); }}\n' for n in (1, 2)
)


def veneer(name):
    """Its instructions, as objdump shows them."""
    listing = run("arm-none-eabi-objdump", "-d", f"--disassemble=__{name}_veneer", "fw.elf")
    return re.findall(r"^ *\w+:\t[\w ]+\t(\S+)", listing, re.MULTILINE)


@pytest.mark.parametrize(("target", "first"), [(DATA_CACHE, "movw"), (TARGET, "ldr.w")])
def test_a_veneer_loses_its_literal_only_behind_a_data_cache(firmware, target, first):
    firmware.configure('pin = ["scramble"]\nexclude = ["main"]', target=target)
    firmware.link()
    assert veneer("scramble")[:2] == [first, "bx" if first == "movw" else ".word"]


def test_the_image_can_be_read_again(firmware):
    firmware.configure('pin = ["scramble"]\nexclude = ["main"]', target=DATA_CACHE)
    firmware.link()
    image = read_image(read_elf(Path("fw.elf")), instruction_set("cortex-m7"))
    main = next(unit for unit in image.units if unit.name == "main")
    assert "scramble" in {image.units[call.callee].name for call in main.calls if call.veneer}


def test_code_that_passes_a_value_in_ip_gets_no_such_veneer(firmware):
    firmware.source("carry.s", KEEPS_IP)
    firmware.edit_source("warm(scramble(seed))", "carry(scramble(seed))")
    firmware.edit_source("unsigned seed =", "unsigned carry(unsigned);\nunsigned seed =")
    firmware.configure('pin = ["take"]\nexclude = ["main"]', target=DATA_CACHE)
    firmware.link()
    assert veneer("carry")[0] == "movw" and not veneer("take")


def test_in_a_large_itcm_what_flash_calls_comes_first(firmware):
    firmware.edit_script("LENGTH = 16K", "LENGTH = 128K")
    firmware.edit_source("APART unsigned mix", BULKY + "APART unsigned mix")
    firmware.edit_source("    show(seed);", "    show(seed), bulk1(), bulk2();")
    firmware.configure('pin = ["bulk*", "scramble"]\nexclude = ["main"]', target=DATA_CACHE)
    firmware.link()
    assert firmware.address("scramble") < 1 << 16 and veneer("scramble")[0] == "movw"
