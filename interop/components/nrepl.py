"""Debian's Clojure, running Debian's nREPL server."""

import shutil
import subprocess
from collections.abc import Iterator

import pytest

from support.install import conda_program, debian_packages
from support.servers import until


def _class_path() -> str:
    # Debian's `clojure` is only a script around these, and would bring a second Java.
    packages = ("libclojure-java", "libspec-alpha-clojure", "libcore-specs-alpha-clojure", "libnrepl-clojure")
    return str(debian_packages("nrepl", *packages) / "usr/share/java/*")


@pytest.fixture(scope="session")
def nrepl(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    """The port of a server on loopback."""
    folder = tmp_path_factory.mktemp("nrepl")
    java = shutil.which("java") or conda_program("java", "openjdk=17")
    command = [str(java), "-cp", _class_path(), "clojure.main", "-m", "nrepl.cmdline", "--bind", "127.0.0.1"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL) as server:

        def port() -> str | None:
            if server.poll() is not None:
                raise ChildProcessError(f"nREPL exited with {server.returncode}")
            written = folder / ".nrepl-port"
            return written.read_text() if written.exists() else None

        try:
            yield int(until("nREPL", port))
        finally:
            server.kill()
