from plugins.project import Project
from support.builds import TOOLS

MAKEFILE = f"""\
CC = arm-none-eabi-gcc -mcpu=cortex-m7 -mthumb
CFLAGS = -O2 -ffunction-sections
LDFLAGS = --specs=rdimon.specs -nostartfiles -Tboard.ld
OBJECTS = startup.o main.o mix.o

fw.elf: $(OBJECTS)
\t"{TOOLS / "pgo-tool"}" link --depfile $@.d -- $(CC) $(LDFLAGS) $(OBJECTS) -o $@

-include fw.elf.d
"""


def test_a_makefile_learns_the_inputs_from_the_depfile(tmp_path):
    project = Project(tmp_path)
    project.write({"Makefile": MAKEFILE})
    project.run("make")
    project.run("make", "--question")

    project.edit("memory.ld", "16K", "2K")
    assert "of 2,016 bytes used" in project.run("make")
    (tmp_path / "opened #1.txt").unlink()
    assert "pgo-layout" in project.run("make")
    project.run("make", "--question")
