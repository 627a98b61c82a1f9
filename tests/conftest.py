import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support", "checks.porting", "profiles.programs", "split.subject")

from checks.porting import Workshop  # noqa: E402
from profiles.programs import Bench  # noqa: E402
from support.firmware import Firmware  # noqa: E402

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def without_the_users_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PGO_LAYOUT_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def current_folder(tmp_path, monkeypatch):
    """It is empty, and has room beside it."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def firmware(current_folder):
    return Firmware()


@pytest.fixture
def shop(current_folder):
    return Workshop()


@pytest.fixture
def bench(firmware):
    return Bench(firmware)
