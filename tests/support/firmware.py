"""A small firmware project in a folder of its own, built by the real tools."""

from pathlib import Path

from support import images
from support.compilers import CPU, linker_flags
from support.processes import run, tool
from support.tables import FAST, SLOW, TARGET, WORKLOAD

SOURCES = Path(__file__).with_name("sources")
SCRIPTS = Path(__file__).with_name("scripts")

_objects = {}


def script_text(name):
    return (SCRIPTS / f"{name}.ld").read_text()


class Firmware:
    """Its folder is the current one. It starts as sources/main.c under scripts/plain.ld."""

    tool = staticmethod(tool)
    symbols, address = staticmethod(images.symbols), staticmethod(images.address)
    sections, functions_in = staticmethod(images.sections), staticmethod(images.functions_in)

    def __init__(self):
        self.sources = {}
        self.compiler = ["arm-none-eabi-gcc"]
        self.driver = ["arm-none-eabi-gcc"]
        self.cpu = CPU
        self.compile_flags = ["-O2", "-g", "-ffunction-sections"]
        self.link_flags = ["-nostartfiles", "-Wl,--gc-sections", "-T", "board.ld"]
        for name in ("startup.c", "main.c"):
            self.sources[name] = (SOURCES / name).read_text()
        self.script(script_text("plain"))
        self.configure()

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def script(self, text):
        self.write("board.ld", text)

    def edit_script(self, old, new):
        text = Path("board.ld").read_text()
        assert old in text
        self.script(text.replace(old, new, 1))

    def source(self, name, text):
        self.sources[name] = text if name.endswith(".s") else f'#include "board.h"\n{text}'

    def edit_source(self, old, new, name="main.c"):
        assert old in self.sources[name]
        self.sources[name] = self.sources[name].replace(old, new)

    def configure(self, layout="", target=TARGET, fast=FAST, slow=SLOW, workload=WORKLOAD):
        self.write("pgo.toml", "\n".join([target, fast, slow, workload, "[layout]", layout, ""]))

    def use_linker(self, linker):
        self.link_flags += linker_flags(linker)

    def use_qemus_board(self, fast=0x20100000):
        """It boots from address 0. Its RAM is out of a branch's reach."""
        self.edit_script("ORIGIN = 0,", f"ORIGIN = {fast:#x},")
        self.edit_script("0x08000000", "0")

    def libc(self):
        return run("arm-none-eabi-gcc", *self.cpu, "-print-file-name=libc.a").strip()

    def use_clang(self):
        include = Path(run("arm-none-eabi-gcc", "-print-file-name=libc.a").strip()).parents[1]
        self.compiler = ["clang", "--target=arm-none-eabi", "-fshort-enums", "-mfloat-abi=soft"]
        self.compiler += ["-isystem", str(include / "include")]

    def compile(self, name, output=None):
        output = output or f"{name}.o"
        self.write(name, self.sources[name])
        words = (*self.compiler, *self.cpu, *self.compile_flags, f"-I{SOURCES}", name)
        key = words, self.sources[name]
        if key not in _objects:
            run(*words, "-c", "-o", "compiled.o", "-fdebug-prefix-map=" + f"{Path.cwd()}=.")
            _objects[key] = Path("compiled.o").read_bytes()
        self.write(output, _objects[key])
        return output

    def archive_of(self, name, objects):
        run("arm-none-eabi-ar", "qcs", name, *objects)
        return name

    def archive(self, name, *sources):
        self.archive_of(name, map(self.compile, sources))
        for source in sources:
            del self.sources[source]
        self.link_flags.append(name)

    def command(self, output="fw.elf"):
        objects = [self.compile(name) for name in self.sources]
        return [*self.driver, *self.cpu, *objects, *self.link_flags, "-o", output]

    def link(self, command=None):
        return tool("link", "--", *(command or self.command())).expect(0)

    def refused(self, status, command=None):
        """Returns the message. An image from an earlier build must be gone too."""
        self.write("fw.elf", "an earlier image")
        text = tool("link", "--", *(command or self.command())).refusal(status)
        assert not Path("fw.elf").exists()
        return text

    @property
    def report(self):
        return images.read_report()

    @property
    def cycles(self):
        return self.report["workloads"][0]["optimized"]["cycles"]

    def why(self, name):
        return next(entry["why"] for entry in self.report["functions"] if entry["name"] == name)

    def flat(self, path="fw.elf"):
        run("arm-none-eabi-objcopy", "-O", "binary", path, "flat.bin")
        return Path("flat.bin").read_bytes()

    def plan(self, fast=(), ordered=(), memory="ITCM", veneer_offset=None):
        """Writes kept.toml. `ordered` has pairs of a function and its offset."""
        lines = ["version = 1"] + [f"veneer-offset = {veneer_offset}"] * bool(veneer_offset)
        entry = '[[{0}]]\nfunction = "{1}"\nsection = ".text.{1}"\n{2}'.format
        lines += [entry("fast", name, f'memory = "{memory}"') for name in fast]
        lines += [entry("ordered", name, f"offset = {offset}") for name, offset in ordered]
        self.write("kept.toml", "\n".join(lines))
        return 'plan = "kept.toml"'

    def keep_plan(self):
        """Copies the last link's plan to kept.toml."""
        self.write("kept.toml", Path("fw.elf.pgo/plan.toml").read_bytes())
        return 'plan = "kept.toml"'
