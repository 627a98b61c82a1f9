"""report.html in Chromium."""

import json
from pathlib import Path

import pytest
from report.results import HOSTILE, HOSTILE_FOLDER, function, prepare, prepare_hostile, result
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from support.tables import FAST, uncached_memory


@pytest.fixture
def show(firmware, browser):
    def show(*words, width=1200, scheme="light"):
        assert firmware.tool("report", *words, "-o", "page.html").status in (0, 1)
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        browser.get(Path("page.html").absolute().as_uri())

    yield show
    assert browser.get_log("browser") == []  # It would also hold any refused request.


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
    return browser.execute_script(script, selector)


def click(browser, selector, index=0):
    browser.find_elements(By.CSS_SELECTOR, selector)[index].click()


def names(browser):
    return texts(browser, "#table td > code")


def test_the_top_has_each_workload_and_what_was_verified(firmware, browser, show):
    report = result(firmware, "good")

    show("good.json")

    (top,) = texts(browser, "#summary")
    for workload in report["workloads"]:
        assert "{baseline[cycles]:,} → {optimized[cycles]:,}".format(**workload) in top
    assert "Compared: output, exit status" in top and "gain carries over" in top
    titles = texts(browser, "figure h3")
    assert titles == ["Gain against the size of fast memory", "Misses by cache set, FLASH"]


def test_symbols_paths_and_names_that_hold_html_stay_text(firmware, browser, show):
    result(firmware, "good"), result(firmware, "hostile")

    show("good.json", "hostile.json", "--history=h", "--append", "--label=<u>night")
    browser.find_element(By.ID, "filter").send_keys("onerror")
    click(browser, "#table tbody tr")

    assert names(browser) == [HOSTILE] and HOSTILE in texts(browser, "#changes td")
    assert texts(browser, ".why > code") == [f"{HOSTILE} ({HOSTILE_FOLDER}/odd.s)"]
    assert "<i>unseen</i>" in texts(browser, "#workloads b")
    assert texts(browser, "img, u") == [] and browser.title == "fw.elf: code layout"


def test_findings_are_shown_with_their_html_as_text(firmware, browser, show):
    prepare_hostile(firmware, 'entries = ["odd"]\nstack = 4')
    firmware.edit_source("adds r0, 1", "sub sp, 64; add sp, 64", f"{HOSTILE_FOLDER}/odd.s")
    firmware.refused(1)

    show("fw.elf")

    (finding,) = firmware.report["findings"]
    assert finding["message"] in texts(browser, ".finding.error[open] summary")[0]
    assert HOSTILE in texts(browser, ".finding td code")
    assert any(f"{HOSTILE_FOLDER}/odd.s" in text for text in texts(browser, ".finding td small"))
    assert texts(browser, "img") == [] and "1 error: not published" in texts(browser, ".pills li")


def test_misses_are_listed_by_function_and_nothing_is_fetched(firmware, browser, show):
    mix = function(result(firmware, "good"), "mix")

    show("good.json")

    rows = dict(zip(texts(browser, ".ranking code"), texts(browser, ".ranking small"), strict=True))
    assert rows["mix"] == "{baseline[misses]:,} → {optimized[misses]:,}".format(**mix)
    assert texts(browser, "[src], [href]:not([href^='#'])") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_the_table_sorts_and_filters(firmware, browser, show):
    functions = result(firmware, "hostile")["functions"]
    show("hostile.json")

    click(browser, "#table th button", 2)
    sizes = [str(size) for size in sorted((f["size"] for f in functions), reverse=True)]
    assert texts(browser, "#table td:nth-child(3)") == sizes
    click(browser, "#table th button", 2)
    assert texts(browser, "#table td:nth-child(3)") == sizes[::-1]
    Select(browser.find_element(By.ID, "subset")).select_by_value("cold")
    assert set(names(browser)) == {f["name"] for f in functions if not f["workload_cycles"]}
    Select(browser.find_element(By.ID, "subset")).select_by_value("all")
    browser.find_element(By.ID, "filter").send_keys("DSP::filter")
    assert names(browser) == ["dsp::Filter::run(unsigned int)"]


def test_the_map_gives_the_same_why_as_the_command(firmware, browser, show):
    fast = [f for f in result(firmware, "good")["functions"] if f["optimized"]["memory"] == "ITCM"]
    first = min(fast, key=lambda entry: entry["optimized"]["address"])
    show("good.json")
    canvas = browser.find_element(By.TAG_NAME, "canvas")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", canvas)

    left, top = 4 - canvas.size["width"] // 2, 8 - canvas.size["height"] // 2
    ActionChains(browser).move_to_element_with_offset(canvas, left, top).click().perform()

    shown = texts(browser, "#picked code, #picked dt, #picked dd")
    printed = firmware.tool("report", "good.json", "--why", first["name"]).text
    assert " ".join(shown).split() == printed.split()
    click(browser, ".switch label")
    assert "0 functions" in texts(browser, "#map h3")[0]


def test_copies_are_on_the_map_and_in_the_why(firmware, browser, show):
    ballast = "".join(f"value = (value ^ value >> {n % 9 + 1}) * seed;" for n in range(60))
    fast, slow = f"{FAST}budget = 200\n", uncached_memory()
    table = "const char table[20000] = {1};\n#define show(v) show(table[v & 1])\n"
    prepare(firmware, "split = true", table, fast=fast, slow=slow)  # Copies get a share of flash.
    rarely = f"if (value == 7) {{ {ballast} }}\n    for (int i = 0; i < TURNS"
    firmware.edit_source("for (int i = 0; i < TURNS", rarely)
    firmware.link()
    copy = function(firmware.report, "mix")["copies"][0]

    show("fw.elf")
    browser.find_element(By.ID, "filter").send_keys("mix copied")
    click(browser, "#table tbody tr")

    assert f"{copy['size']} bytes in ITCM at 0x{copy['address']:08x}" in texts(browser, ".why")[0]
    assert texts(browser, "#table td:nth-child(2)") == ["ITCM + FLASH"]
    parts = [p for f in firmware.report["functions"] for p in (f | f["optimized"], *f["copies"])]
    size = sum(part["size"] for part in parts if part["memory"] == "ITCM")
    assert f" {size} bytes" in texts(browser, "#map h3")[0]


def test_the_history_is_plotted(firmware, browser, show):
    cycles = []
    for name in ("good", "slower", "evicted"):
        cycles.append(result(firmware, name)["workloads"][0]["optimized"]["cycles"])
        firmware.tool("report", f"{name}.json", "--history=h", "--append", f"--label={name}")

    show("evicted.json", "--history=h")

    dots = browser.find_elements(By.CSS_SELECTOR, "#history figure:first-child .s0 circle")
    heights = [-dot.location["y"] for dot in dots]
    assert sorted(range(3), key=heights.__getitem__) == sorted(range(3), key=cycles.__getitem__)
    assert f"typical, slower: {cycles[1]:,}" in texts(browser, "#history title")


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_fits_a_phone_in_light_and_dark(firmware, browser, show, scheme, is_dark):
    result(firmware, "good"), result(firmware, "hostile")

    show("good.json", "hostile.json", "--history=h", "--append", width=360, scheme=scheme)
    click(browser, "#table tbody tr")

    root = "const root = document.documentElement;"
    assert browser.execute_script(f"{root} return root.scrollWidth <= root.clientWidth")
    colour = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
    assert (int(colour[4:].partition(",")[0]) < 128) == is_dark


def in_flash(entry, number):
    return entry["optimized"] | {"memory": "FLASH", "address": 0x08000000 + 24 * number}


def test_twenty_thousand_functions_put_few_rows_in_the_document(firmware, browser, show):
    report = result(firmware, "good")
    mix = function(report, "mix")
    report["functions"] = [
        mix | {"name": f"f{n}_", "size": 2 + n * 7919 % 20_000, "optimized": in_flash(mix, n)}
        for n in range(20_000)
    ]
    firmware.write("large.json", json.dumps(report))

    show("large.json")

    assert len(names(browser)) == 25
    assert len(texts(browser, "body *")) < 2000
    assert any("20,000 functions" in title for title in texts(browser, "#map h3"))
    click(browser, "#table th button", 2)
    assert texts(browser, "#table td:nth-child(3)")[:2] == ["20,001", "20,000"]
    click(browser, "#more")
    assert len(names(browser)) == 225
    browser.find_element(By.ID, "filter").send_keys("f19999_")
    assert names(browser) == ["f19999_"]


def test_a_published_baseline_says_so(firmware, browser, show):
    prepare(firmware, fast="", slow=uncached_memory())
    firmware.link()

    show("fw.elf")

    assert texts(browser, ".pills li") == ["Baseline published"]
    assert "carries over" not in texts(browser, "#summary")[0]
    assert firmware.why("mix") == "the baseline is published, so nothing moves"


def test_a_link_with_no_workload_has_a_page(firmware, browser, show):
    prepare(firmware, 'pin = ["mix"]', workload="")
    firmware.link()

    show("fw.elf")

    assert texts(browser, ".pills li") == ["Not verified by execution"]
    assert "mix" in names(browser)
    assert texts(browser, "#table th") == ["Function", "Memory", "Bytes", "Instructions"]
    assert Path("page.html").read_bytes() == Path("fw.elf.pgo/report.html").read_bytes()
