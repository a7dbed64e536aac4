"""The service's page in a browser, over a model that does as each intent tells it."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from playwright.sync_api import Browser

from components.browser import Tab
from components.convoke import Project
from components.mock_model import Answer, Message, Request, call, say
from components.service import Service

AGENTS = """
[agents.lead]
description = "Splits the work."
system_message = "You coordinate."
enable_tools = ["call_agent_batch"]
delegates = ["worker"]
wards = { max_batch_size = 500 }

[agents.worker]
description = "Does one part."
system_message = "You work."
enable_tools = ["echo", "bash", "ask_user"]
require_approval = ["bash"]
"""
PRICE = "price = { input = 100, output = 200 }"  # so a call of 20 and 5 tokens costs $0.003


class Puppet:
    """Does what the first word of the latest intent says. A `hold` is answered once `released` is set."""

    def __init__(self) -> None:
        self.released = threading.Event()

    def __call__(self, request: Request) -> Message:
        verb, _, rest = request.said("user")[-1].partition(" ")
        if request.body["messages"][-1]["role"] == "tool":
            return say(rest if verb == "echo" else f"finished {verb}")
        match verb:
            case "split":
                return call(
                    "call_agent_batch", tasks=[{"agent": "worker", "intent": i} for i in rest.split(";")]
                )
            case "echo":
                return call("echo", message=rest)
            case "bash":
                return call("bash", command=rest)
            case "ask":
                return call("ask_user", question=rest, options=["eu", "us"])
            case "call":
                return call(rest, **{rest: {"tag": "img", "props": {"id": "planted"}}})
            case "hold":
                self.released.wait()
            case "mute":
                return say("")
        return say(f"answer to {rest}")


@pytest.fixture
def puppet(project: Project, mock_model: Callable[[Answer], str]) -> Puppet:
    puppet = Puppet()
    project.configure(mock_model(puppet), AGENTS, model=PRICE)
    return puppet


@pytest.fixture
def open_tab(
    browser: Browser, puppet: Puppet, serve: Callable[..., Service]
) -> Iterator[Callable[..., tuple[Service, Tab]]]:
    """`open_tab(*arguments)` starts a service and a tab for it. Any problem in the tab fails the test."""
    tabs: list[Tab] = []

    def start(*arguments: str, guarded: bool = False, **options: Any) -> tuple[Service, Tab]:
        service = serve("--grace", "1s", *arguments, guarded=guarded)
        # With no GPU, spinners take more CPU than all else.
        tabs.append(Tab(browser, service.url, reduced_motion="reduce", **options))
        return service, tabs[-1]

    yield start
    puppet.released.set()
    for tab in tabs:
        tab.page.close()
        assert tab.problems == [], tab.problems
