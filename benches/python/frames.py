"""The CPU of one call for each row of a frame: the command, the Python package, Curator and DocETL.

Run it with scripts/python. Each contestant keeps its records or its cache, and starts with none.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "interop"))

from components.convoke import Project  # noqa: E402
from components.mock_model import Message, Request, call, handler, say  # noqa: E402
from support.environment import python_with  # noqa: E402
from support.servers import in_thread  # noqa: E402

PEERS = ["curator", "docetl"]


def answer(request: Request) -> Message:
    # Curator first sends no messages, to read the rate limits.
    tools = [tool["function"]["name"] for tool in request.body.get("tools", [])]
    return call(tools[0], team="billing") if tools and "done" not in tools else say("billing")


def cpu_seconds(contestant: str, base_url: str, rows: int, package: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.configure(base_url, "")
        project.write(
            "in.csv", "id,text\n" + "".join(f"{n},Order {n} was charged twice\n" for n in range(rows))
        )
        if contestant == "command":
            before = os.times()
            flags = ["--labels", "billing,other", "--concurrency", "64", "--output", "out.csv"]
            project.run("batch", "in.csv", "--template", "Route: {{ text }}", *flags)
            return sum(os.times()[2:4]) - sum(before[2:4])
        is_peer = contestant in PEERS
        python = (
            python_with(ROOT / "benches" / contestant / "requirements.txt") if is_peer else sys.executable
        )
        environment = project.env | ({} if is_peer else {"PYTHONPATH": str(package)})
        command = [str(python), str(Path(__file__).with_name("contestants.py")), contestant, base_url]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, errors="replace")
        if done.returncode != 0:
            sys.exit(f"{contestant} failed:\n{done.stderr[-3000:]}")
        return float(json.loads(Path(folder, "cost.json").read_text())["cpu_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    arguments = parser.parse_args()
    os.environ["CONVOKE"] = str(arguments.binary.resolve())
    with tempfile.TemporaryDirectory() as package, in_thread(handler(answer)) as root:
        install = ["-m", "pip", "install", "--quiet", "--no-index", "--target", package, arguments.wheel]
        subprocess.run([sys.executable, *install], check=True)
        cpu = {}
        for contestant in ["command", "convoke", *arguments.peers]:
            cpu[contestant] = cpu_seconds(contestant, f"{root}/v1", arguments.rows, Path(package))
            print(f"{contestant:8} {cpu[contestant]:8.2f} s of CPU for {arguments.rows:,} rows", flush=True)
    print(f"The package over the command: {cpu['convoke'] / cpu['command']:.2f} (target: at most 1.3)")
    for peer in arguments.peers:
        print(f"{peer} over the package: {cpu[peer] / cpu['convoke']:.1f} (target: at least 10)")


if __name__ == "__main__":
    main()
