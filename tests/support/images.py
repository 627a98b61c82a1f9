"""Reads what a link leaves, without the package's own readers."""

import json
from pathlib import Path

from elftools.elf.elffile import ELFFile

ITCM = range(0x10000)
RAM = range(0x20000000, 0x20020000)


def read_report(path="fw.elf"):
    return json.loads(Path(f"{path}.pgo/report.json").read_bytes())


def symbols(path="fw.elf", kinds=("STT_FUNC", "STT_OBJECT", "STT_NOTYPE")):
    """Pairs of a name and an address."""
    with Path(path).open("rb") as stream:
        return [
            (symbol.name, symbol["st_value"] & ~(symbol["st_info"]["type"] == "STT_FUNC"))
            for symbol in ELFFile(stream).get_section_by_name(".symtab").iter_symbols()
            if symbol["st_info"]["type"] in kinds and symbol["st_shndx"] != "SHN_UNDEF"
        ]


def address(name, path="fw.elf"):
    return dict(symbols(path))[name]


def functions_in(addresses=ITCM, path="fw.elf"):
    return {
        name
        for name, at in symbols(path, ["STT_FUNC"])
        if at in addresses and "veneer" not in name and "Thunk" not in name
    }


def sections(path="fw.elf"):
    with Path(path).open("rb") as stream:
        return {
            section.name: range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in ELFFile(stream).iter_sections()
        }
