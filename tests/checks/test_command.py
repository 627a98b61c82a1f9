import random
from pathlib import Path

import pytest
from checks.porting import valid_sarif
from checks.subjects import ALLOCATOR, MUTUAL, waiver
from support.compilers import M7, RV32
from support.processes import run

BROKEN = ALLOCATOR + MUTUAL.replace(
    "return even(x)", "char b[20000]; USE(b); USE(malloc(9)); return even(x)"
)


@pytest.mark.parametrize("compiler", [M7, RV32])
def test_the_elf_alone_is_enough(shop, compiler):
    shop.build(BROKEN, compiler=compiler)
    report = shop.json("check", "fw.elf")
    assert report.status == 0 and list(report.stacks) == ["kernel"]
    assert {f["code"] for f in report.data["findings"]} == {"stack", "recursion", "heap"}
    assert shop.json("check", "fw.elf", "--entry", "wrapper").of("recursion") == []


@pytest.mark.parametrize(
    "text, words",
    [
        ('[target]\npreset = "ti-c66x-opencl"', ()),
        ('\ufeff[Target]\r\ncpu = "c66x"\r\n[CHECKS]\r\nPreset = "TI-C66x-OpenCL"\r\n', ()),
        ("", ("--preset", "ti-c66x-opencl")),
    ],
)
def test_the_preset_sets_tis_rules(shop, text, words):
    shop.build(BROKEN, "-ffunction-sections", "-Wl,--gc-sections")
    Path("pgo.toml").write_bytes(text.encode())
    report = shop.json("check", "fw.elf", *words)
    assert report.of("stack")[0]["figures"]["limit"] == 10240
    assert report.one("recursion")["severity"] == "error"
    assert report.one("heap")["severity"] == "warning"


def test_text_reads_like_a_compilers(shop):
    shop.build(BROKEN)
    status, text = shop.tool("check", "fw.elf", "--preset=ti-c66x-opencl", "--entry=kernel")
    assert status == 1 and "main.c:7: error: kernel can use 20," in text
    assert "remedy:" in text and "fw.elf: 3 errors, 1 warning\n" in text


def test_waivers_set_findings_aside_and_an_idle_one_is_reported(shop):
    shop.build(BROKEN)
    waivers = waiver("recursion", "odd") + waiver("heap", "odd") + waiver("abi", "*")
    report = shop.check('forbid = ["recursion"]\n' + waivers)
    assert report.status == 0 and [f["reason"] for f in report.data["waived"]] == ["reviewed"]
    assert ["matches nothing" in f["message"] for f in report.of("heap")] == [False, True]
    assert report.of("abi") == []

    results = valid_sarif(shop.tool("check", "fw.elf", "--format", "sarif")[1])
    assert [r["ruleId"] for r in results if r["suppressions"]] == ["recursion"]
    assert results[0]["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "main.c"}


@pytest.mark.parametrize(
    "text, expected",
    [
        ('[checks]\nentries = ["kernal"]', "Did you mean 'kernel'"),
        ('[check]\nstack = "1K"', "pgo.toml:1"),
        ('[checks]\nforbid = ["heaps"]', "Did you mean 'heap'"),
        ('[checks]\npreset = "ti"', "ti-c66x-opencl"),
        ('[[checks.waive]]\ncode = "heap"', "reason"),
        (waiver("heap", "*", " "), "reason"),
    ],
)
def test_a_wrong_table_is_refused(shop, text, expected):
    shop.build(BROKEN)
    Path("pgo.toml").write_text(text)
    assert expected in shop.refusal("check", "fw.elf")


def test_files_that_cannot_be_checked_are_refused(shop):
    shop.build(BROKEN)
    data = Path("fw.elf").read_bytes()
    Path("cut.elf").write_bytes(data[: len(data) // 2])
    Path("x86.elf").write_bytes(data[:18] + b"\3\0" + data[20:])
    run("arm-none-eabi-strip", "fw.elf", "-o", "stripped.elf")
    run("arm-none-eabi-objcopy", "--redefine-sym=odd=odd.pgo.0", "fw.elf", "split.elf")
    run(*M7, "-w", "-c", "main.c")
    for name, expected in {
        "cut.elf": "cut short",
        "x86.elf": "not Arm, RISC-V",
        "stripped.elf": "stripped",
        "split.elf": "baseline.elf",
        "main.o": "Link it",
        "main.c": "not a 32-bit",
        "missing.elf": "cannot read",
    }.items():
        assert f"{name}: " in (text := shop.refusal("check", name)) and expected in text
    assert "gone.toml" in shop.refusal("check", "fw.elf", "--config", "gone.toml")


@pytest.mark.parametrize("compiler", [M7, RV32])
def test_a_damaged_image_never_crashes_it(shop, compiler):
    shop.build(BROKEN, "-Wl,-n", compiler=compiler)
    whole, rng = Path("fw.elf").read_bytes(), random.Random(1)
    for _ in range(120):
        data = bytearray(whole)
        for _ in range(12):
            data[rng.randrange(len(data))] = rng.randrange(256)
        Path("fw.elf").write_bytes(data)
        assert shop.tool("check", "fw.elf")[0] in (0, 1, 2)


def test_the_link_checks_its_final_image(shop, firmware):
    command = "link", "--", *firmware.command()
    firmware.configure('[checks]\nentries = ["main"]\nstack = "10K"')
    status, text = shop.tool(*command)
    report = firmware.report
    assert (status, report["published"], report["findings"]) == (0, "optimized", [])
    assert report["stacks"] == shop.json("check", "fw.elf").data["stacks"]
    assert "stack of main" in text and "stack of main" in shop.tool(*command)[1]

    Path("empty.toml").touch()
    final, baseline = (
        shop.json("check", elf, "--config", "empty.toml").stacks
        for elf in ("fw.elf", "fw.elf.pgo/baseline.elf")
    )
    assert list(final) == list(baseline)

    firmware.configure('[checks]\nentries = ["main"]\nstack = 4')
    for _ in range(2):
        status, text = shop.tool(*command)
        assert status == 1 and "[stack]" in text and not Path("fw.elf").exists()
    assert firmware.report["findings"][0]["code"] == "stack"
