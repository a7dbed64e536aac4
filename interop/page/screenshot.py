"""Remakes docs/web-page.png, from a real service and a mock model that acts out a review."""

import contextlib
import re
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import expect

from components.browser import Tab, chromium
from components.convoke import Project
from components.mock_model import Message, Request, call, handler, say
from components.service import Service, serving
from support.servers import in_thread

PICTURE = Path(__file__).parents[2] / "docs/web-page.png"
CONFIG = """
[models.mock]
provider = "local"
name = "mock"
price = { input = 3, output = 15 }

[agents.lead]
description = "Plans a review and merges the findings."
system_message = "Give each area to a reviewer."
enable_tools = ["call_agent_batch"]
delegates = ["reviewer"]
wards = { max_depth = 2, max_concurrent_children = 3 }

[agents.reviewer]
description = "Reviews one area."
system_message = "Have each file checked."
enable_tools = ["call_agent_batch"]
delegates = ["checker"]

[agents.checker]
description = "Checks one file."
system_message = "Read the file, and test what you doubt."
enable_tools = ["read_file", "grep", "bash"]
require_approval = ["bash"]
"""
INTENT = "Review the payments service before Friday's release"
AREAS = {
    "Review the API": ["routes.py", "auth.py", "webhooks.py", "errors.py"],
    "Review billing": ["invoices.py", "refunds.py", "tax.py"],
    "Review storage": ["ledger.py", "migrations.py"],
    "Review background jobs": ["payouts.py", "retries.py", "reports.py"],
}
SOURCE = "def refund(charge, amount):\n    if amount > charge.total:\n        raise TooLarge(amount)\n"


def _check(file: str, turn: int) -> Message:
    if turn == 0:
        return call("read_file", path=file)
    if file == "migrations.py":
        return say("")
    if file != "refunds.py":
        time.sleep(60 if file == "reports.py" else 0)
        return say(f"No faults in {file}.")
    if turn == 1:
        doubt = "Each refund is compared with the charge's total, but not with earlier refunds."
        return say(doubt) | call("grep", pattern="refunded_so_far")
    doubt = "Nothing adds them up, so two partial refunds could exceed the charge. A test will tell."
    return say(doubt) | call("bash", command="pytest tests/test_refunds.py -k partial")


def _reply(request: Request) -> Message:
    turn = len(request.results)
    time.sleep(0.4 + zlib.crc32(f"{request.intent}{turn}".encode()) % 900 / 1000)
    if request.intent.startswith("Check "):
        return _check(request.intent.removeprefix("Check "), turn)
    if turn:
        return say("Nothing here blocks the release.")
    if request.intent in AREAS:
        tasks = [{"agent": "checker", "intent": f"Check {file}"} for file in AREAS[request.intent]]
    else:
        tasks = [{"agent": "reviewer", "intent": area} for area in AREAS]
    return call("call_agent_batch", tasks=tasks)


def answer(request: Request) -> Message:
    reply = _reply(request)
    usage = {"prompt_tokens": len(str(request.body)) // 4, "completion_tokens": len(str(reply)) // 4}
    return reply | {"usage": usage}


@contextlib.contextmanager
def review() -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as folder, in_thread(handler(answer)) as model:
        project = Project(Path(folder))
        project.write("convoke.toml", f'providers.local.base_url = "{model}/v1"\n{CONFIG}')
        for files in AREAS.values():
            for file in files:
                project.write(file, SOURCE)
        with serving(project, guarded=False) as service:
            yield service


def main() -> None:
    with review() as service, chromium() as browser:
        run = service.json("/v1/runs", {"agent": "lead", "intent": INTENT})["run_id"]
        page = Tab(browser, service.url, viewport={"width": 1280, "height": 790}).visit(f"runs/{run}")
        page.get_by_role("treeitem", name="refunds.py, needs approval").click()
        expect(page.get_by_role("treeitem", name=re.compile("(payouts|retries).py, done"))).to_have_count(2)
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE, animations="disabled")
        service.json(f"/v1/runs/{run}/cancel", {})
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
