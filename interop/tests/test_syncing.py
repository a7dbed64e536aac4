"""When the loom's log is synced, as strace sees it."""

import itertools
import re
import subprocess
import time

from components.mock_model import call, say

TOOL = """
[agents.worker]
description = "Sends."
system_message = "Send it."
enable_tools = ["send"]

[tools.send]
description = "Has a side effect."
command = ["echo", "side-effect"]
"""


def trace(project, strace, *arguments):
    """Runs convoke, and gives the time and name of each write and sync of its log, and start of `send`."""
    watch = ["-f", "--seccomp-bpf", "-ttt", "-y", "-o", "trace", "-e", "trace=fdatasync,pwrite64,execve"]
    subprocess.run(
        [*strace, *watch, project.binary, *arguments], cwd=project.folder, env=project.env, check=True
    )
    step = r'([\d.]+) (\w+)\((?:\d+<[^>]*loom\.db-wal>|.*"side-effect")'
    return [(float(at), name) for at, name in re.findall(step, (project.folder / "trace").read_text())]


def test_a_side_effect_waits_for_its_record_to_be_synced(project, mock_model, strace):
    project.configure(mock_model(lambda request: say("sent") if request.results else call("send")), TOOL)

    names = [name for _, name in trace(project, strace, "run", "go")]

    assert names[names.index("execve") - 1] == "fdatasync"


def test_a_batch_without_side_effects_is_synced_by_the_clock_and_not_by_the_row(project, mock_model, strace):
    project.configure(mock_model(lambda _: time.sleep(0.02) or say("ok")), "")
    project.write("in.txt", "".join(f"row {n}\n" for n in range(400)))

    steps = trace(project, strace, "batch", "in.txt", "--output", "out.jsonl", "--concurrency", "4")

    syncs = [at for at, name in steps if name == "fdatasync"]
    seconds = steps[-1][0] - steps[0][0]
    assert len(syncs) <= 2 * seconds + 3
    assert max(later - earlier for earlier, later in itertools.pairwise(syncs)) < 2
    assert steps[-1][1] == "fdatasync"
