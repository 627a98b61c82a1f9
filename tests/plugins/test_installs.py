"""An installed copy does the main job through both plugins, far from the checkout."""

import os
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from plugins.project import Project
from support.builds import ROOT
from support.processes import run


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working files, so that the test needs no commit."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pgo_tool", "site_scons", "cmake"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "-q")
    run(*git, "add", ".")
    run(*git, "commit", "-q", "--no-gpg-sign", "-m", "Test")
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, repository, tmp_path):
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, repository)
        (requirement,) = tmp_path.glob("*.whl")

    prefix = tmp_path / "my venv"
    venv.create(prefix, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": prefix, "platbase": prefix})
    tools, packages = Path(paths["scripts"]), Path(paths["purelib"])
    # The dependencies are borrowed, since they take a minute to install.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    project = Project(tmp_path / "project", tools, environment)
    project.run(
        *(tools / "python", *pip[1:], "install", "--no-deps", "--no-build-isolation"),
        *("--ignore-installed", "--no-compile", requirement),
    )
    assert Path(project.run(tools / "pgo-tool", "paths", "--cmake")).is_relative_to(packages)

    site = project.run(tools / "pgo-tool", "paths", "--scons").strip()
    said = project.run(sys.executable, "-m", "SCons", f"--site-dir={site}", "--pgo")
    assert str(tools / "pgo-tool") in said
    assert project.is_faster("fw.elf")

    project.configure()
    assert str(tools / "pgo-tool") in project.cmake("-v")
    assert project.is_faster("build/fw.elf")
