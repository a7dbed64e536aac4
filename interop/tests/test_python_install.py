"""The Python package as it is installed: alone, as the command, under mypy, in Jupyter, and in the manual."""

import json
import os
import re
import subprocess
import sys
import time

import nbclient
import nbformat
import pytest

from components.mock_model import say
from components.python_package import ROOT

TYPED = """
from typing import Any, assert_type
import convoke, pandas, polars

@convoke.tool(read_only=True)
def lookup(order: int) -> str:
    return ""

agent = convoke.Agent(model="m", tools=[lookup], max_turns=3)
assert_type(lookup(7), str)
assert_type(agent.batch(pandas.DataFrame(), "{{ text }}", max_cost=5), pandas.DataFrame)
assert_type(convoke.pipeline("p").batch(polars.DataFrame()), polars.DataFrame)
assert_type(agent.batch(["a"]), list[dict[str, Any]])
assert_type(agent.batch("in.csv", dry_run=True), convoke.Estimate)
assert_type(agent.run("a").usage.input_tokens, int)
agent.run("a", max_cost="five")  # type: ignore[arg-type]
"""


def run(project, *command, **variables):
    done = subprocess.run(
        command, cwd=project.folder, env=project.env | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_needs_no_other_package(wheel_environment, project, mock_model):
    project.configure(mock_model(lambda request: say(request.intent)), "")
    program = "import convoke; print(convoke.Agent().batch(['a'])[0]['result'])"
    assert run(project, wheel_environment / "bin/python", "-c", program) == "a\n"


def test_it_installs_the_command(wheel_environment, project, mock_model):
    project.configure(mock_model(lambda request: say(request.intent)), "")
    project.binary = wheel_environment / "bin/convoke"
    project.write("in.txt", "a\nb\n")
    rows = project.batch("in.txt")
    assert [row["result"] for row in rows] == ["a", "b"]
    # `resume` runs the batch's own arguments again, which are not the interpreter's.
    (project.folder / "out.jsonl").unlink()
    project.run("resume", rows[0]["run_id"].rpartition("-")[0])
    assert (project.folder / "out.jsonl").exists()
    project.run("batch", "missing.txt", exits=(2,))


def test_mypy_accepts_its_types(wheel_packages, project):
    project.write("typed.py", TYPED)
    run(project, sys.executable, "-m", "mypy", "--strict", "typed.py", PYTHONPATH=wheel_packages)


def test_progress_shows_on_a_terminal(wheel_environment, project, mock_model):
    project.configure(mock_model(lambda _: time.sleep(0.4) or say("yes")), "")
    screen, terminal = os.openpty()
    program = "import convoke; convoke.Agent().batch(list('abc'), concurrency=1)"
    command = [wheel_environment / "bin/python", "-c", program]
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        subprocess.run(command, cwd=project.folder, env=project.env, stderr=stderr, check=True, timeout=120)
        text = shown.read(65536).decode()
    assert re.search(r"░ \d of 3 done", text)


def test_a_notebook_shows_progress_and_trees(wheel_packages, project, mock_model):
    project.configure(mock_model(lambda request: time.sleep(0.4) or say(request.intent)), "")
    cells = [
        "import convoke, pandas\nagent = convoke.Agent()",
        "agent.batch(pandas.DataFrame({'text': list('abc')}), 'row {{ text }}', concurrency=1)",
        "await agent.run_async('hello', progress=False)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, cell_index):
            updates.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, cell, cell_index)

    Client(notebook, timeout=120).execute(
        cwd=project.folder, env=project.env | {"PYTHONPATH": wheel_packages}
    )
    assert any("<progress" in html and "of 3 done" in html for html in updates)
    assert "3 of 3 rows done" in json.dumps(notebook.cells[1].outputs)
    assert "<td>row c</td>" in notebook.cells[1].outputs[-1].data["text/html"]
    assert "hello → hello" in notebook.cells[2].outputs[-1].data["text/html"]


@pytest.mark.parametrize("page", ["README.md", "docs/guide/python.md"])
def test_the_manual_can_be_followed(wheel_packages, project, mock_model, page):
    def answer(request):
        if request.intent.startswith("Classify"):
            return say(json.dumps({"team": "billing", "urgent": True}))
        return say("billing" if "team" in request.intent else "happy")

    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    project.write("page.py", "\n".join(blocks))
    project.write("tickets.csv", "id,text\n1,I was charged twice\n")
    variables = {
        "OPENAI_API_KEY": "none",
        "OPENAI_BASE_URL": mock_model(answer),
        "PYTHONPATH": wheel_packages,
    }
    assert "I was charged twice  terminated  billing" in run(project, sys.executable, "page.py", **variables)
