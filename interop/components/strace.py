"""strace, which shows and can fail the binary's system calls."""

import shutil
from pathlib import Path

import pytest

from support.install import debian_packages


@pytest.fixture(scope="session")
def strace() -> list[str]:
    """The start of its command line."""
    if found := shutil.which("strace"):
        return [found]
    folder = debian_packages("strace", "strace")
    libraries = ":".join(map(str, Path(folder, "usr/lib").glob("*-linux-gnu")))
    return ["env", f"LD_LIBRARY_PATH={libraries}", str(folder / "usr/bin/strace")]
