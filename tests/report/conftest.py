import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"


@pytest.fixture(scope="session")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", *QUIET.split(), "--disable-component-update", "--disable-sync"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = shutil.which("chromedriver")
    assert driver, "install chromium and chromium-driver"
    with webdriver.Chrome(options, Service(driver)) as opened:
        yield opened
