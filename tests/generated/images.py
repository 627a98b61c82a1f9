"""A linked image as later tools see it, and the judgements that need no run."""

import io
import re
from itertools import pairwise
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from generated.boards import FAST_SIZE, FLASH_SIZE
from generated.project import LINE


class Image:
    """The symbols, sections and segments of an ELF file, read without the product's code."""

    def __init__(self, path, memory):
        self.path, self.memory = path, memory
        elf = ELFFile(io.BytesIO(Path(path).read_bytes()))
        symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
        self.symbols = {symbol.name: symbol["st_value"] for symbol in symbols}
        self.functions = {s.name for s in symbols if s["st_info"]["type"] == "STT_FUNC"}
        self.objects = {s.name for s in symbols if s["st_info"]["type"] == "STT_OBJECT"}
        self.segments = [s for s in elf.iter_segments("PT_LOAD") if s["p_filesz"]]
        used = [s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC]
        self.sections = [section.name for section in used if section["sh_size"]]
        self.loaded = {}  # The start and end in flash of each section that has contents.
        for section in used:
            for segment in self.segments:
                offset = section["sh_offset"] - segment["p_offset"]
                has_bytes = section["sh_type"] != "SHT_NOBITS" and section["sh_size"]
                if has_bytes and 0 <= offset < segment["p_filesz"]:
                    start = segment["p_paddr"] + offset
                    self.loaded[section.name] = (start, start + section["sh_size"])

    def is_flash(self, address):
        return 0 <= address - self.memory.flash < FLASH_SIZE

    def outside_flash(self):
        """The functions that run from another memory."""
        return {name for name in self.functions if not self.is_flash(self.symbols[name])}

    def word(self, name):
        """The bytes of the first word of an object in flash."""
        offsets = ((self.symbols[name] - s["p_paddr"], s) for s in self.segments)
        return next(s.data()[at : at + 4] for at, s in offsets if 0 <= at < s["p_filesz"])

    def fast_data(self):
        return {n for n in self.objects if 0 <= self.symbols[n] - self.memory.fast < FAST_SIZE}

    def holes(self):
        spans = sorted(self.loaded.values())
        return [f"{end:#x}..{start:#x}" for (_, end), (start, _) in pairwise(spans) if start > end]


def same_sections(plain, published):
    kept = [name for name in published.sections if name in plain.sections]
    # All that a section of data held may have gone to fast memory.
    emptied = {".data", ".bss", ".rodata"} - {*kept} if published.fast_data() else ()
    if kept != [name for name in plain.sections if name not in emptied]:
        yield f"sections: {plain.sections} became {published.sections}"


def no_new_holes(plain, published):
    if len(published.holes()) > len(plain.holes()):
        yield f"holes: {plain.holes()} became {published.holes()}"


def loads_only_flash(plain, published):
    def elsewhere(image):
        return [hex(s["p_paddr"]) for s in image.segments if not image.is_flash(s["p_paddr"])]

    if len(elsewhere(published)) > len(elsewhere(plain)):
        yield f"segments: there are contents to load at {elsewhere(published)}"


FOR_EVERY_IMAGE = (same_sections, no_new_holes, loads_only_flash)


def fast_memory_unused(plain, published):
    if moved := published.outside_flash() - plain.outside_flash():
        yield f"fast memory cannot run code, and holds {min(moved)}"


def keeps_address(name):
    def judge(plain, published):
        before, after = plain.symbols[name], published.symbols[name]
        if before != after:
            yield f"{name} went from {before:#x} to {after:#x}"

    return judge


def keeps_memory(name):
    def judge(plain, published):
        if name in published.fast_data() - plain.fast_data():
            yield f"{name} went to fast memory"

    return judge


def keeps_alignment(name, alignment):
    def judge(plain, published):
        if published.symbols[name] % alignment:
            yield f"{name} is no longer aligned to {alignment}"

    return judge


def keeps_stack(plain, published):
    """A Cortex-M's image starts with the stack's top. Any image gives a moved one a section."""
    has_new_top = "vectors" in plain.objects and plain.word("vectors") != published.word("vectors")
    if has_new_top or any(re.fullmatch(r"\.pgo\..*\.stack", name) for name in published.sections):
        yield "the stack has moved"


def stays_in_flash(*names):
    """A copy counts too, since its symbol starts with the name of its original."""

    def judge(plain, published):
        for name in sorted(published.outside_flash()):
            if name.split(".")[0] in names:
                yield f"{name} left flash"

    return judge


def keeps_offset_in_line(name):
    def judge(plain, published):
        if (plain.symbols[name] - published.symbols[name]) % LINE:
            yield f"{name} has another offset in its line"

    return judge


def keep_order(*names):
    def judge(plain, published):
        before, after = (sorted(names, key=image.symbols.get) for image in (plain, published))
        if before != after:
            yield f"the order {before} became {after}"

    return judge


def follows_all_code(name):
    def judge(plain, published):
        in_flash = published.functions - published.outside_flash()
        if later := [f for f in in_flash if published.symbols[f] > published.symbols[name]]:
            yield f"{name} now lies before {min(later)}"

    return judge
