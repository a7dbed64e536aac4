"""The Python package: functions as tools, event loops and interruptions."""

import asyncio
import dataclasses
import datetime
import functools
import json
import os
import signal
import subprocess
import threading
import time
from typing import Annotated

import pandas
import pytest
from pydantic import Field

from components.mock_model import call, say


@pytest.fixture
def asked(project, mock_model):
    """The requests to a model that makes the call which its intent spells, and answers with the result."""
    requests = []

    def answer(request):
        requests.append(request)
        name, _, arguments = request.intent.partition(" ")
        if request.results or not arguments:
            return say((request.results or [name])[-1])
        return call(name, **json.loads(arguments))

    project.configure(mock_model(answer), "")
    return requests


def test_the_schema_comes_from_the_hints_and_the_docstring(convoke, asked):
    @dataclasses.dataclass
    class Place:
        city: str

    def ship(order: int, /, to: Place, key: str, express: bool = False) -> dict:
        """Ships an order.

        Args:
            order: The number
                on the receipt.
        """
        return {"to": to, "city": to.city, "key": key}

    agent = convoke.Agent(tools=[functools.partial(ship, key="k")])
    run = agent.run('ship {"order": 7, "to": {"city": "Oslo"}}')
    assert json.loads(run.result) == {"to": {"city": "Oslo"}, "city": "Oslo", "key": "k"}
    [tool] = [it["function"] for it in asked[0].body["tools"] if it["function"]["name"] == "ship"]
    assert tool["description"] == "Ships an order."
    assert list(tool["parameters"]["properties"]) == ["order", "to", "express"]
    assert tool["parameters"]["properties"]["order"]["description"] == "The number on the receipt."
    assert tool["parameters"]["required"] == ["order", "to"]


def test_tools_run_side_by_side_and_may_raise(convoke, asked):
    threads, tasks = threading.Barrier(40, timeout=60), asyncio.Barrier(3)

    def meet(n: int) -> int:
        threads.wait()
        return 6 // (n % 2)

    async def gather(n: int) -> int:
        await asyncio.wait_for(tasks.wait(), 60)
        return n

    intents = [f'meet {{"n": {n}}}' for n in range(40)] + [f'gather {{"n": {n}}}' for n in range(3)]
    results = [row["result"] for row in convoke.Agent(tools=[meet, gather]).batch(intents, concurrency=64)]
    assert "ZeroDivisionError" in results[0]
    assert (results[1], results[40:]) == ("6", ["0", "1", "2"])


def test_it_works_inside_an_event_loop(convoke, asked):
    async def main():
        loop = asyncio.get_running_loop()

        async def here() -> bool:
            return asyncio.get_running_loop() is loop

        agent = convoke.Agent(tools=[here])
        runs = await asyncio.gather(*(agent.run_async("here {}") for _ in range(50)))
        assert {run.result for run in runs} == {"true"}
        assert (await agent.batch_async(["here {}"]))[0]["result"] == "true"
        assert agent.run("here {}").result == "false"

    asyncio.run(main())


def defined(source):
    """The function `look`, as a cell would define it."""
    cell = {}
    exec(source, cell)
    return cell["look"]


def test_a_changed_function_outdates_its_answers(convoke, asked):
    def answer(source, **options):
        agent = convoke.Agent(tools=[convoke.tool(defined(source), read_only=True)])
        return agent.batch(["look {}"], **options)[0]["result"]

    source = "RATE = 2\nseen = []\ndef helper(): return 10 * RATE\ndef look(): return helper() + len(seen)"
    assert answer(source) == "20"
    assert answer("# Moved down.\n" + source.replace("[]", "[0]")) == "20"
    assert len(asked) == 2
    assert answer(source.replace("RATE = 2", "RATE = 3")) == "30"
    assert answer(source.replace("10 *", "11 *")) == "22"
    assert answer(source.replace("helper() +", "1 +"), keep=True) == "22"


def test_side_effects_are_repeated_only_when_told(convoke, asked):
    convoke.Agent(tools=[defined("def look(): return 1")]).batch(["look {}"])
    changed = convoke.Agent(tools=[defined("def look(): return 2")])
    with pytest.raises(convoke.Error, match=r"side effects.*yes=True"):
        changed.batch(["look {}"])
    assert changed.batch(["look {}"], yes=True)[0]["result"] == "2"


def test_a_run_displays_as_its_tree(convoke, asked):
    lead = convoke.Agent(name="lead", delegates=[convoke.Agent(name="helper", description="Helps.")])
    run = lead.run('call_agent {"agent": "helper", "intent": "<b>"}')
    assert [(child.agent, child.result) for child in run.children] == [("helper", "<b>")]
    assert repr(run).splitlines()[1].startswith("└─ helper (done, 25 tokens)")
    assert "<b>" not in run._repr_html_()
    assert run.usage.input_tokens == 60


def test_a_ward_cancels_an_async_tool(convoke, asked):
    cancelled = threading.Event()

    async def hang() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    run = convoke.Agent(tools=[hang], timeout=2).run("hang {}")
    assert (run.status, run.reason) == ("truncated", "timeout")
    assert cancelled.wait(30)


def interrupting(at, requests):
    """A model that presses Ctrl-C during its call number `at`."""
    lock = threading.Lock()

    def answer(request):
        with lock:
            requests.append(request.intent)
            is_due = len(requests) == at
        if is_due:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.5 if is_due else 0.02)
        return say(request.intent)

    return answer


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupted_batch_pays_only_for_what_is_left(convoke, project, mock_model, ctrl_c):
    requests, intents = [], [f"t{n}" for n in range(200)]
    project.configure(mock_model(interrupting(20, requests)), "")
    with pytest.raises(KeyboardInterrupt):
        convoke.Agent().batch(intents, concurrency=4)
    assert len(requests) < 200
    assert [row["result"] for row in convoke.Agent().batch(intents)] == intents
    assert sorted(requests) == sorted(intents)


def test_an_interrupted_run_goes_on(convoke, project, mock_model, ctrl_c):
    requests = []
    project.configure(mock_model(interrupting(1, requests)), "")
    with pytest.raises(KeyboardInterrupt):
        convoke.Agent().run("once")
    assert (convoke.Agent().run("once").result, requests) == ("once", ["once"])


def test_a_changed_config_is_read_again(convoke, project, mock_model):
    for word in ("first", "second"):
        project.configure(
            mock_model(lambda _, word=word: say(word)),
            "[agents.a]\ndescription = 'A.'\nsystem_message = 'A.'",
        )
        assert convoke.agent("a").run("Which?").result == word


def test_approval_is_required_by_function_or_by_name(convoke, asked):
    def send(key: str = "") -> str:
        return "sent"

    renamed = convoke.tool(functools.partial(send, key="k"), name="mail")
    for tool, guarded in [(send, "send"), (send, send), (renamed, [send]), (renamed, [renamed])]:
        name = "send" if tool is send else "mail"
        run = convoke.Agent(tools=[tool], require_approval=guarded).run(name + " {}")
        assert (run.status, run.waiting["on"]) == ("running", "approval")
    with pytest.raises(convoke.Error, match="not True"):
        convoke.Agent(tools=[send], require_approval=True)


def test_an_approved_run_is_resumed(convoke, asked, project):
    agent = convoke.Agent(tools=[defined("def look(): return 1")], require_approval="look")
    run = agent.run("look {}")
    project.run("approve", run.id)
    assert agent.run(resume=run.id).result == "1"


async def counting():
    yield 1
    yield 2


SALES = pandas.DataFrame({"k": ["eu", "eu"], "v": [3, 5]})


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: SALES["v"], [3, 5]),
        (lambda: SALES[:1], [{"k": "eu", "v": 3}]),
        (lambda: pandas.Series({2025: 3, 2026: None}), {"2025": 3, "2026": None}),
        (lambda: pandas.Series([3], pandas.to_datetime(["2026-01-02"])), {"2026-01-02 00:00:00": 3}),
        (lambda: SALES.set_index("k")["v"], [{"k": "eu", "v": 3}, {"k": "eu", "v": 5}]),
        (lambda: SALES.value_counts()[:1], [{"k": "eu", "v": 3, "count": 1}]),
        (lambda: SALES.groupby("k").sum(), [{"k": "eu", "v": 8}]),
        (lambda: SALES.set_index("k", drop=False)[:1], [{"k_": "eu", "k": "eu", "v": 3}]),
        (lambda: {"a": map(str, [1]), "b": float("nan")}, {"a": ["1"], "b": None}),
        (lambda: {"a": 1}.keys(), ["a"]),
        (counting, [1, 2]),
    ],
)
def test_a_result_keeps_its_labels_and_items(convoke, asked, make, expected):
    run = convoke.Agent(tools=[convoke.tool(make, name="make")]).run("make {}")
    assert json.loads(run.result) == expected


def test_a_pydantic_field_gives_its_default_and_its_bounds(convoke, asked):
    def rate(
        stars: Annotated[int | None, Field(ge=1, le=5)] = None,
        n: int = Field(3, description="How many."),
        tags: list[str] = Field(default_factory=list, max_length=1),  # noqa: B008
        day: Annotated[datetime.date | None, Field(ge=datetime.date(2026, 1, 1))] = None,
    ) -> list:
        return [stars, n, tags]

    agent = convoke.Agent(tools=[rate])
    assert agent.run('rate {"stars": 5}').result == "[5,3,[]]"
    assert convoke.tool(rate).schema["properties"]["n"]["description"] == "How many."
    for arguments in ('{"stars": 6}', '{"tags": ["a", "b"]}', '{"day": "2025-01-01"}'):
        assert agent.run("rate " + arguments).tool_errors == 1


def fingerprint(convoke, source):
    return convoke.tool(defined(source))._request(0)["code"]


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("class C: RATE = $", "C.RATE"),
        ("class C: RATE = $", "getattr(C, 'RA' + 'TE')"),
        ("class C:\n RATE = $\n def f(self): return self.RATE\nc = C()", "c.f()"),
        ("class C:\n RATE = $\n def f(self, n): self.RATE = n", "C().RATE"),
        ("class C:\n @property\n def f(self): return $", "C().f"),
        ("class C:\n @functools.cached_property\n def f(self): return $", "C().f"),
        ("class C:\n @functools.cache\n def f(self): return $", "C().f()"),
        ("class C(pydantic.BaseModel): rate: int = $", "C().rate"),
        (
            "app = types.ModuleType('a'); app.settings = types.ModuleType('s'); app.settings.N = $",
            "app.settings.N",
        ),
        ("@dataclasses.dataclass(frozen=True)\nclass C: rate: int\nc = C($)", "c.rate"),
        ("class C(enum.Enum): A = $", "list(C)"),
        ("N = decimal.Decimal($)", "N"),
        ("N = datetime.date(2026, 1, $)", "N"),
        ("N = numpy.int64($)", "N"),
        ("N = re.compile('$')", "N"),
    ],
)
def test_a_change_to_what_a_function_uses_is_noticed(convoke, setup, expression):
    imports = "import dataclasses, datetime, decimal, enum, functools, numpy, pydantic, re, types"
    source = f"{imports}\n{setup}\ndef look(): return {expression}"
    first, same, changed = (fingerprint(convoke, source.replace("$", it)) for it in "112")
    assert first == same != changed


STATEFUL = """
import convoke, enum, functools, os, time, settings

class Mark(enum.Enum):
    A = object()

class Shop:
    STARTED, KINDS, calls, only = time.time(), frozenset("abcdef"), 0, None

    @classmethod
    def get(cls):
        cls.calls += 1
        cls.only = cls.only or cls()
        return cls.only

    @functools.cached_property
    def kinds(self):
        return self.KINDS

total = 0

def count():
    global total
    total += 1

def look():
    count(), settings.count()
    settings.HITS += 1
    return Shop.get().kinds, Shop.calls, Mark.A, total, settings.CALLS, os.environ.get("A")

for _ in range(2):
    print(convoke.tool(look)._request(0)["code"])
    look()
"""


def test_state_and_addresses_are_no_change(project, wheel_environment):
    project.write("settings.py", "CALLS = HITS = 0\ndef count():\n global CALLS\n CALLS += 1\n return HITS")
    project.write("job.py", STATEFUL)
    command = [wheel_environment / "bin/python", project.folder / "job.py"]
    printed = [it for _ in range(2) for it in subprocess.check_output(command).split()]
    assert printed == printed[:1] * 4
