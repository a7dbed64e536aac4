"""Approvals on a real terminal."""

import contextlib
import json
import os
import select
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

AGENT = """
[agents.ops]
description = "Runs commands."
system_message = "You run commands."
enable_tools = ["bash"]
require_approval = ["bash"]
"""


class TouchesTwoFiles(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        calls = [
            {"id": name, "function": {"name": "bash", "arguments": json.dumps({"command": f"touch {name}"})}}
            for name in ("first", "second")
        ]
        message = {"content": "ok"} if request["messages"][-1]["role"] == "tool" else {"tool_calls": calls}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def model():
    with HTTPServer(("127.0.0.1", 0), TouchesTwoFiles) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def answer(screen, keys):
    shown = b""
    while b"Allow it? " not in shown:
        assert select.select([screen], [], [], 60)[0], f"no question in {shown!r}"
        shown += os.read(screen, 4096)
    os.write(screen, keys)


@pytest.mark.parametrize("stderr_is_redirected", [False, True])
def test_each_call_is_asked_about_and_a_doubled_yes_approves_only_one(project, stderr_is_redirected):
    screen, terminal = os.openpty()
    with model() as base_url, open(screen), open(terminal):
        project.configure(base_url, AGENT)
        process = subprocess.Popen(
            [project.binary, "run", "go"],
            cwd=project.folder,
            env=project.env | {"TERM": "dumb"},
            stdin=terminal,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL if stderr_is_redirected else terminal,
            start_new_session=True,
        )
        try:
            answer(screen, b"y\ny\n")
            answer(screen, b"n\n")
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert (project.folder / "first").exists()
    assert not (project.folder / "second").exists()


@contextlib.contextmanager
def batch_at_terminal(project, base_url):
    """A batch of a hundred rows, whose controlling terminal is the one yielded."""
    project.configure(base_url, AGENT)
    project.write("in.txt", "".join(f"row {n}\n" for n in range(100)))
    screen, terminal = os.openpty()
    process = subprocess.Popen(
        [
            "setsid",
            "--ctty",
            project.binary,
            "batch",
            "in.txt",
            "--output",
            "out.jsonl",
            "--concurrency",
            "4",
        ],
        cwd=project.folder,
        env=project.env | {"TERM": "dumb", "CONVOKE_CONTAINED": "1"},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    try:
        with open(screen, "rb", buffering=0) as shown:
            yield process, shown
    finally:
        process.kill()


def read_to_the_end(screen):
    shown = b""
    with contextlib.suppress(OSError):
        while select.select([screen], [], [], 120)[0] and (more := screen.read(4096)):
            shown += more
    return shown


def test_always_answers_a_whole_batch(project):
    with model() as base_url, batch_at_terminal(project, base_url) as (process, screen):
        answer(screen.fileno(), b"always\n")
        assert b"Allow it?" not in read_to_the_end(screen)
        assert process.wait(60) == 0


@pytest.mark.parametrize("keys", [b"later\n", b"\x04", b"\x03", None])
def test_leaving_the_question_refuses_nothing(project, keys):
    with model() as base_url, batch_at_terminal(project, base_url) as (process, screen):
        answer(screen.fileno(), keys or b"")
        if keys:
            assert b"convoke approve" in read_to_the_end(screen)
        screen.close()
        assert process.wait(60) in (1, 130)
        (project.folder / "out.jsonl").unlink(missing_ok=True)
        rows = project.batch("in.txt", "--concurrency", "4", exits=(1,))
    assert {row["waiting"]["on"] for row in rows} == {"approval"}
    assert len(project.result("approvals")["approvals"]) == 100
