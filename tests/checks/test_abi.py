import random
import re
from pathlib import Path

import pytest
from checks.porting import valid_sarif
from checks.subjects import waiver
from support.compilers import M7, RV32
from support.processes import run

HOST_HEADER = "#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl_platform.h>\n"
ITEM = "int flag; float data[4];", "int flag; float4 data;"


def write_pair(host, device, compiler=("gcc",), host_first="", device_first="", packing=""):
    header = HOST_HEADER * ("cl_" in host + host_first)
    Path("host.c").write_text(f"{header}{host_first}\nstruct {packing} item {{ {host} }} used;\n")
    Path("kernel.cl").write_text(f"{device_first}\nstruct item {{ {device} }};\n")
    run(*compiler, "-g", "-c", "host.c", "-o", "host.o")


def compare(shop, *sides, words=(), **options):
    write_pair(*sides, **options)
    return shop.json("abi", "host.o", "kernel.cl", *words)


def problems(finding):
    return {row["member"]: row["problem"] for row in finding["members"] if row["problem"]}


@pytest.mark.parametrize(
    "compiler",
    [
        ("gcc",),
        ("gcc", "-gdwarf-2", "-gz"),
        ("g++", "-O2"),
        ("clang",),
        ("clang", "--target=aarch64-linux-gnu"),
        ("clang", "--target=riscv32"),
        M7,
        RV32,
    ],
)
def test_an_array_is_not_aligned_as_a_vector_is(shop, compiler):
    finding = compare(shop, *ITEM, compiler=compiler).one("abi")
    assert finding["message"] == "item: data is at 4 on the host and at 16 on the device"
    assert (finding["file"], finding["line"], finding["severity"]) == ("host.c", 2, "error")
    pad, vector, loads = finding["remedies"]
    assert "char pad0[12] before data" in pad and "cl_float4" in vector
    assert "vload4" in loads and "vstore4" in loads


def test_text_shows_both_layouts_and_sarif_passes_its_schema(shop):
    write_pair(*ITEM)
    status, text = shop.tool("abi", "host.o", "kernel.cl")
    assert status == 1 and re.search(r"data +float\[4\] +4 +16 +float4 +16 +16 +offset", text)
    (result,) = valid_sarif(shop.tool("abi", "host.o", "kernel.cl", "--format", "sarif")[1])
    assert result["ruleId"] == "abi"


@pytest.mark.parametrize(
    "host, device",
    [
        ("int flag; cl_float4 data;", ITEM[1]),
        ("int flag; char pad[12]; float data[4];", ITEM[1]),
        ("int flag; int a, b, c; float data[4];", ITEM[1]),
        ("int flag; int : 32; long long : 64; float data[4];", ITEM[1]),
        ("int flag; _Alignas(16) float samples[4];", ITEM[1]),
        ("int flag; int pad[3];", "int flag; char reserved0[4]; long reserved1;"),
        ("cl_float3 v; cl_float w;", "float3 v; float w;"),
        ("float v[3]; float pad; float w[4];", "float3 v; float4 w;"),
        ("float x, y, z, w;", "float4 position;"),
        (
            "struct { float x, y; } p; float m[16]; int pad[2];",
            "float2 p; float2 m[4][2]; int2 pad;",
        ),
        ("cl_long a; cl_ulong2 b; unsigned c; enum { A } d;", "long a; ulong2 b; int c; int d;"),
        ("union { int i; float f; } u; float *p;", "union { float f; int i; } u; global float *p;"),
        ("int n; float rest[];", "int n; float rest[];"),
    ],
)
def test_layouts_that_agree_pass(shop, host, device):
    report = compare(shop, host, device)
    assert report.data["findings"] == [] and "item" in report.data["notes"][0]


@pytest.mark.parametrize(
    "host, device, expected",
    [
        ("float v[3]; float w;", "float3 v; float w;", {"w": "offset"}),
        ("float v[8][3];", "float3 v[8];", {"v": "stride 12 against 16"}),
        ("float v[4]; int n;", "float4 v; int n;", {}),
        ("int v[4];", "int v[5];", {"v": "size"}),
        ("int a; int b;", "int b; int a;", {"a": "offset", "b": "offset"}),
        ("int a;", "float a;", {"a": "type"}),
        ("int a; char b;", "int a; char b; char c;", {"c": "only on the device"}),
        ("int a; int b; int c;", "int a; int c;", {"b": "only on the host", "c": "offset"}),
        (
            "union { char c; int i; } u;",
            "union { char c; long i; } u;",
            {"u": "members", "u.i": "size"},
        ),
        (
            "struct { char c; float v[2]; int pad; } in[2];",
            "struct { char c; float2 v; } in[2];",
            {"in": "members", "in[0].v": "offset", "in[0].pad": "padding"},
        ),
        (
            "struct { float v[2]; int n; } in[3];",
            "struct { float2 v; int n; } in[3];",
            {"in": "stride 12 against 16"},
        ),
    ],
)
def test_layouts_that_differ_fail(shop, host, device, expected):
    finding = compare(shop, host, device).one("abi")
    assert problems(finding) == expected and finding["remedies"]


def test_long_and_pointers_follow_the_hosts_width(shop):
    finding = compare(shop, "long n; int pad;", "long n;", compiler=M7).one("abi")
    assert problems(finding)["n"] == "size" and "cl_long" in finding["remedies"][0]
    sides = "float *p;", "global float *p;"
    assert compare(shop, *sides, compiler=M7).status == 0
    finding = compare(shop, *sides, words=["--device-bits=32"]).one("abi")
    assert problems(finding) == {"p": "size"} and "pointer" in finding["remedies"][0]


def test_packing_is_caught_and_so_is_a_misaligned_cl_float4(shop):
    packed = "__attribute__((packed))"
    assert compare(shop, "char c; int n;", "char c; int n;", packing=packed).status == 1
    for options in {"packing": packed}, {"host_first": "#pragma pack(4)"}:
        finding = compare(shop, "int flag; cl_float4 data;", ITEM[1], **options).one("abi")
        assert "cl_float4 is itself misaligned" in finding["remedies"][1]


@pytest.mark.parametrize("version", ["-gdwarf-2", "-gdwarf-5"])
def test_bit_fields_are_compared_by_bit(shop, version):
    fields = "char c; unsigned a : 3, b : 9, d : 25;"
    write_pair(fields, "", ("gcc", version))
    for device, expected in (
        (fields, []),
        (fields.replace("3", "4"), [{"a": "width", "b": "offset"}]),
    ):
        Path("device.c").write_text(f"struct item {{ {device} }} used;")
        run(*M7, "-g", "-c", "device.c")
        assert list(map(problems, shop.json("abi", "host.o", "device.o").of("abi"))) == expected


def test_the_padding_that_it_proposes_mends_the_struct(shop):
    rng = random.Random(3)
    scalars = {
        "char": "char",
        "short": "short",
        "int": "int",
        "long": "long long",
        "float": "float",
    }
    structs = [
        [
            (rng.choice(list(scalars)), rng.choice(["", 2, 3, 4, 8]))
            for _ in range(rng.randrange(1, 6))
        ]
        for _ in range(150)
    ]
    hosts = {
        f"s{n}": "".join(
            f" {scalars[t]} m{i}{f'[{c}]' if c else ''};" for i, (t, c) in enumerate(s)
        )
        for n, s in enumerate(structs)
    }
    bodies = ["".join(f" {t}{c} m{i};" for i, (t, c) in enumerate(s)) for s in structs]
    Path("kernel.cl").write_text("\n".join(f"struct s{n} {{{b} }};" for n, b in enumerate(bodies)))

    def findings():
        Path("host.c").write_text("\n".join(f"struct {n} {{{b} }} v{n};" for n, b in hosts.items()))
        run("gcc", "-g", "-c", "host.c")
        return shop.json("abi", "host.o", "kernel.cl").of("abi")

    before = findings()
    assert len(before) > 50
    for finding in before:
        name = finding["subjects"][0]
        for pad, member in re.findall(
            r"(char pad\d+\[\d+\]) (?:before (\w+)|at)", finding["remedies"][0]
        ):
            place = rf"(?=[a-z ]+ {member}\b)" if member else "$"
            hosts[name] = re.sub(place, f" {pad};", hosts[name], count=1)
    assert findings() == []


def test_types_match_by_typedef_base_class_or_mapping(shop):
    Path("host.cpp").write_text("""namespace app { struct Head { int flag; };
        struct Item : Head { static int count; float data[4]; }; } app::Item used;""")
    Path("kernel.cl").write_text(f"typedef struct {{ {ITEM[1]} }} item_t;")
    run("g++", "-g", "-c", "host.cpp")
    assert "no struct or union in common" in shop.refusal("abi", "host.o", "kernel.cl")
    assert "'Item'" in shop.refusal("abi", "host.o", "kernel.cl", "--map", "Iten=item_t")
    finding = shop.json("abi", "host.o", "kernel.cl", "--map", "app::Item=item_t").one("abi")
    assert problems(finding) == {"data": "offset"}
    mapping = '[[checks.type]]\nhost = "Item"\ndevice = "item_t"\n'
    Path("pgo.toml").write_text(mapping + waiver("abi", "item_t") + waiver("abi", "other"))
    report = shop.json("abi", "host.o", "kernel.cl")
    assert len(report.data["waived"]) == 1 and "matches nothing" in report.one("abi")["message"]


def test_the_c_librarys_types_are_nothing_in_common(shop):
    for name in ("host", "device"):
        Path(f"{name}.c").write_text(f"#include <stdlib.h>\ndiv_t d; struct {name} {{ int a; }} b;")
        run("gcc", "-g", "-c", f"{name}.c")
    assert "in common" in shop.refusal("abi", "host.o", "device.o")


def test_a_kernel_gets_its_options_and_its_headers_are_listed(shop):
    Path("my headers").mkdir()
    Path("my headers/width.h").write_text("#define VECTOR JOIN(float, WIDTH)\n")
    first = '#define PASTE(a, b) a##b\n#define JOIN(a, b) PASTE(a, b)\n#include "width.h"'
    write_pair("cl_float2 v;", "VECTOR v;", device_first=first)
    assert "clang cannot compile it" in shop.refusal("abi", "host.o", "kernel.cl")
    words = "abi", "host.o", "kernel.cl", "-I", "my headers", "--stamp", "ok"
    assert shop.tool(*words, "-DWIDTH=2")[0] == 0 and Path("ok").exists()
    assert "my\\ headers/width.h" in Path("ok.d").read_text()
    assert shop.tool(*words, "-DWIDTH=4")[0] == 1 and not Path("ok").exists()


def test_files_that_cannot_be_compared_are_refused(shop):
    write_pair(*ITEM)
    whole = Path("host.o").read_bytes()
    Path("cut.o").write_bytes(whole[:-300])
    run("gcc", "-c", "host.c", "-o", "plain.o")
    run("gcc", "-g1", "-c", "host.c", "-o", "lines.o")
    run(*M7, "-g", "-mbig-endian", "-c", "host.c", "-o", "big.o")
    for name, expected in {
        "cut.o": "cut short",
        "plain.o": "-g",
        "lines.o": "in common",
        "big.o": "byte order",
        "host.c": "not an ELF",
        "missing.o": "No such file",
    }.items():
        for pair in (name, "host.o"), ("host.o", name):
            assert name in (text := shop.refusal("abi", *pair)) and expected in text
    assert "Install clang" in shop.refusal("abi", "host.o", "kernel.cl", "--clang", "no-clang")

    rng = random.Random(2)
    for _ in range(100):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        Path("damaged.o").write_bytes(data)
        assert shop.tool("abi", "host.o", "damaged.o")[0] in (0, 1, 2)
