"""These tests need the tools that `./dev toolchains` builds. `./dev test-dsp` does both."""

import os
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@pytest.fixture(autouse=True)
def tools_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(CACHE / "pgo-layout/toolchains/bin"), prepend=os.pathsep)
