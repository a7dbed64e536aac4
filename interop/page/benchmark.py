"""Compares the page on a run of 10,000 children with the same page on one of 100. See docs/performance.md."""

import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, expect

from components.browser import Tab, chromium
from components.convoke import Project
from components.mock_model import Message, Request, call, handler, say
from components.service import Service, serving
from page.parts import badge, stat
from support.servers import in_thread

SMALL, LARGE = 100, 10_000
ROUNDS = 3
PRESSES = 20
MOST_RATIO = 3
AGENTS = f"""
[providers.stand-in]
kind = "scripted"

[agents.lead]
description = "Splits the work."
system_message = "You coordinate."
enable_tools = ["call_agent_batch"]
delegates = ["worker"]
wards = {{ max_batch_size = {LARGE}, max_child_calls_per_turn = {LARGE}, max_concurrent_children = 32 }}

[agents.worker]
description = "Does one part."
system_message = "You work."
model = "stand-in/worker"
"""
OPEN, DRAW, MOVE, SCROLL, FILTER = (
    "Until the tree is drawn, ms",
    "Opening, CPU ms",
    "An arrow key, CPU ms",
    "A jump of the scroll bar, CPU ms",
    "A change of the filter, CPU ms",
)
ELEMENTS, MEMORY = "Elements in the document", "JavaScript heap, MiB"
NEXT_FRAME = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"


def answer(request: Request) -> Message:
    if request.results:
        return say("ok")
    tasks = [{"agent": "worker", "intent": f"Classify ticket {n}"} for n in range(int(request.intent))]
    return call("call_agent_batch", tasks=tasks)


class Meter(Tab):
    """A tab that counts the CPU time of its main thread, which leaves out waits for a busy machine."""

    def __init__(self, browser: Browser, service: Service) -> None:
        super().__init__(browser, service.url)
        self.visit("batches").get_by_text("No batches yet").wait_for()
        self.session = self.page.context.new_cdp_session(self.page)
        self.session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def metric(self, name: str) -> float:
        metrics = self.session.send("Performance.getMetrics")["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == name))

    def cpu_ms(self, act: Callable[[int], object], times: int) -> float:
        """The mean for `act` and the frame after it."""
        before = self.metric("TaskDuration")
        for index in range(times):
            act(index)
            self.page.evaluate(NEXT_FRAME)
        return 1000 * (self.metric("TaskDuration") - before) / times

    def open(self, run: str) -> None:
        self.visit(f"runs/{run}").locator(".tree-row").first.wait_for()

    def close(self) -> None:
        self.page.close()
        assert self.problems == [], self.problems


def watch(browser: Browser, service: Service, children: int) -> str:
    """Starts a run, and watches it to its end."""
    tab = Meter(browser, service)
    began, cpu = time.monotonic(), tab.metric("TaskDuration")
    run: str = service.json("/v1/runs", {"agent": "lead", "intent": str(children)})["run_id"]
    tab.open(run)
    expect(badge(tab.page)).to_have_text("done", timeout=900_000)
    expect(stat(tab.page, "Entities")).to_have_text(f"{children + 1:,}")
    seconds, cpu = time.monotonic() - began, tab.metric("TaskDuration") - cpu
    print(
        f"Watched {children:,} children for {seconds:.1f} s, with the page busy for {cpu / seconds:.0%} of it"
    )
    tab.close()
    return run


def explore(browser: Browser, service: Service, run: str) -> dict[str, float]:
    tab = Meter(browser, service)
    page, began = tab.page, time.monotonic()
    figures = {DRAW: tab.cpu_ms(lambda _: tab.open(run), 1), OPEN: 1000 * (time.monotonic() - began)}
    page.locator(".turn").first.wait_for()
    figures[MOVE] = tab.cpu_ms(lambda _: page.keyboard.press("ArrowDown"), PRESSES)
    jump = "(share) => { const t = document.querySelector('.tree'); t.scrollTop = share * t.scrollHeight }"
    figures[SCROLL] = tab.cpu_ms(lambda index: page.evaluate(jump, index * 0.382 % 1), PRESSES)
    figures[ELEMENTS] = page.evaluate("document.querySelectorAll('*').length")
    page.keyboard.type("/ticket ")
    figures[FILTER] = tab.cpu_ms(
        lambda index: page.keyboard.press("Backspace" if index % 2 else "7"), PRESSES
    )
    tab.session.send("HeapProfiler.collectGarbage")
    figures[MEMORY] = tab.metric("JSHeapUsedSize") / 2**20
    tab.close()
    return figures


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the service is stopped too
    with tempfile.TemporaryDirectory() as folder, in_thread(handler(answer)) as model, chromium() as browser:
        project = Project(Path(folder))
        project.configure(f"{model}/v1", AGENTS)
        with serving(project, guarded=False) as service:
            runs = [watch(browser, service, children) for children in (SMALL, LARGE)]
            rounds = [[explore(browser, service, run) for run in runs] for _ in range(ROUNDS)]

    print(f"\n{f'Median of {ROUNDS}':34}{SMALL:>8,}{LARGE:>8,}   ratio")
    missed = []
    for name in (OPEN, DRAW, MOVE, SCROLL, FILTER, ELEMENTS, MEMORY):
        small, large = (statistics.median(each[size][name] for each in rounds) for size in (0, 1))
        print(f"{name:34}{small:8.1f}{large:8.1f}{large / small:8.2f}")
        if name in (MOVE, SCROLL, FILTER, ELEMENTS) and large > MOST_RATIO * small:
            missed.append(name)
    if missed:
        sys.exit(f"More than {MOST_RATIO} times as much with {LARGE:,} children: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
