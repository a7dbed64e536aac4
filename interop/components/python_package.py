"""The Python package's wheel, installed outside the checkout."""

import importlib
import os
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest

from components.convoke import Project

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def wheel_environment(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A virtual environment that has the wheel, and nothing else."""
    folder = tmp_path_factory.mktemp("wheel")
    if not (wheel := os.environ.get("CONVOKE_WHEEL")):
        subprocess.run([ROOT / "scripts/wheel", folder], check=True)
        [wheel] = map(str, folder.glob("convoke-*-abi3-*.whl"))
    venv.create(folder / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", str(folder / "venv/bin/python")]
    subprocess.run([*pip, "install", "--quiet", "--no-index", wheel], check=True)
    return folder / "venv"


@pytest.fixture(scope="session")
def wheel_packages(wheel_environment: Path) -> str:
    """What to put on the path of a Python that has other packages."""
    return sysconfig.get_path("platlib", "venv", {"base": wheel_environment, "platbase": wheel_environment})


@pytest.fixture
def convoke(wheel_packages: str, project: Project, monkeypatch: pytest.MonkeyPatch) -> Iterator[ModuleType]:
    """The package, in this process, with the project's folder and variables."""
    monkeypatch.syspath_prepend(wheel_packages)
    monkeypatch.chdir(project.folder)
    with mock.patch.dict(os.environ, project.env, clear=True):
        yield importlib.import_module("convoke")
