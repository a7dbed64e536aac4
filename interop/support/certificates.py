"""A private authority, and a certificate from it for 127.0.0.1 and model.test."""

import subprocess
from pathlib import Path


def certify(folder: Path) -> Path:
    """Writes server.pem and server.key, and gives the root certificate, which is alone in its folder."""
    authority = folder / "roots/authority.pem"
    authority.parent.mkdir()
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=authority -keyout authority.key -out roots/authority.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA roots/authority.pem -CAkey authority.key"
        " -addext subjectAltName=IP:127.0.0.1,DNS:model.test -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    return authority
