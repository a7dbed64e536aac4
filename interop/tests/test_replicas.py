"""Two `convoke serve --nats` replicas, and their workers."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from components.mock_model import USAGE, call, say
from components.service import Service
from support.servers import get, until

AGENTS = """
[agents.a]
description = "Echoes, and then answers."
system_message = "Answer."
enable_tools = ["echo"]

[agents.careful]
description = "The same, with leave."
system_message = "Answer."
enable_tools = ["echo"]
require_approval = ["echo"]
"""


class Model:
    """It calls `echo`, and then answers. The answer to a `slow` intent waits for `is_open`."""

    def __init__(self):
        self.asked, self.held, self.is_open = [], [], threading.Event()

    def answer(self, request):
        self.asked.append(request)
        if not request.results:
            return call("echo", message=request.intent)
        if request.intent.startswith("slow"):
            self.held.append(request.intent)
            self.is_open.wait(300)
        return say(f"<{request.results[0]}>")


@pytest.fixture(autouse=True)
def model(project, mock_model):
    model = Model()
    project.configure(mock_model(model.answer), AGENTS)
    yield model
    model.is_open.set()


def submit(service, intent, agent="a", **more):
    return service.json("/v1/runs", {"agent": agent, "intent": intent, **more})


def events(service, run):
    """The name and data of each of a run's events, to its end."""
    blocks = service.request(f"/v1/runs/{run}/events").text.split("\n\n")
    fields = [dict(line.partition(":")[::2] for line in block.splitlines()) for block in blocks]
    return [(each["event"].strip(), json.loads(each["data"])) for each in fields if "event" in each]


def batch_when(service, batch, **wanted):
    def is_so():
        return wanted.items() <= service.json(f"/v1/batches/{batch}").items()

    until(f"a batch with {wanted}", is_so)


def batch_results(service, batch):
    lines = service.request(f"/v1/batches/{batch}/results").text.splitlines()
    return [json.loads(line)["result"] for line in lines]


def test_a_run_is_followed_approved_and_cancelled_from_the_other_replica(cluster, model):
    (first, _), (second, _) = cluster.replica(), cluster.replica()
    run = submit(first, "hello", "careful")["run_id"]
    until("the notice", lambda: "no worker is running" in str(first.json("/v1/status")["notices"]))
    cluster.worker()

    [approval] = until("the question", lambda: second.json("/v1/approvals")["approvals"])
    second.json(f"/v1/runs/{run}/approvals/{approval['call']}", {"approved": True})
    told = [event for event in events(second, run) if event[0] != "approval"]

    assert [name for name, _ in told] == ["started", "replied", "observed", "replied", "ended"]
    assert told[-1][1]["result"] == "<hello>"

    run = submit(first, "slow")["run_id"]
    until("the call", lambda: model.held)
    second.json(f"/v1/runs/{run}/cancel", {})
    assert events(second, run)[-1][1]["reason"] == "cancelled"


def test_a_batch_is_followed_cancelled_and_resumed_from_the_other_replica(cluster, model):
    (first, _), (second, _) = cluster.replica(), cluster.replica()
    cluster.worker("--concurrency=4")
    intents = [f"quick {number}" for number in range(10)] + ["slow"]
    batch = first.json("/v1/batches", {"agent": "a", "intents": intents})["batch_id"]
    batch_when(second, batch, status="running", terminated=10, pending=1)

    second.json(f"/v1/batches/{batch}/cancel", {})
    batch_when(second, batch, status="stopped", terminated=10)
    model.is_open.set()
    second.json(f"/v1/batches/{batch}/resume", {})

    batch_when(first, batch, status="finished", terminated=11)
    assert batch_results(first, batch) == [f"<{intent}>" for intent in intents]


def test_a_chat_completion_is_streamed_from_a_worker(cluster, model):
    service, _ = cluster.replica()
    cluster.worker()
    body = {"model": "a", "messages": [{"role": "user", "content": "hello"}], "stream": True}

    lines = service.request("/v1/chat/completions", body).text.splitlines()

    *chunks, last = [line.removeprefix("data:").strip() for line in lines if line.startswith("data:")]
    deltas = [choice["delta"] for chunk in chunks for choice in json.loads(chunk)["choices"]]
    assert ("".join(delta.get("content") or "" for delta in deltas), last) == ("<hello>", "[DONE]")
    assert [request.body.get("stream") for request in model.asked] == [True, True]


def test_work_outlives_a_killed_replica_and_a_paused_one_which_then_serves_again(cluster, model, nats):
    (first, killed), (second, paused), (third, _) = (cluster.replica() for _ in range(3))
    cluster.worker("--concurrency=4")
    runs, batches = {}, {}
    for name, service in [("killed", first), ("paused", second)]:
        runs[name] = submit(service, f"slow {name}")["run_id"]
        intents = [f"slow {name} {number}" for number in range(10)]
        batches[service.json("/v1/batches", {"agent": "a", "intents": intents})["batch_id"]] = intents
    until("two runs and four rows to be held", lambda: len(model.held) == 6)

    killed.kill()
    paused.pause()
    submitters = "SELECT count(DISTINCT owner) FROM convoke.submissions"
    until("the third replica to have it all", lambda: cluster.sql(submitters) == "1")
    model.is_open.set()

    for name, run in runs.items():
        assert events(third, run)[-1][1]["result"] == f"<slow {name}>"
    for batch, intents in batches.items():
        batch_when(third, batch, status="finished")
        assert batch_results(third, batch) == [f"<{intent}>" for intent in intents]
    assert len(model.asked) == 2 * (2 + 20)

    # It wakes to find NATS gone, too.
    nats.kill()
    paused.unpause()
    paused.comes_to_say("others have taken over its work")
    paused.comes_to_say("This process waits for it")
    nats.start()
    until("it to serve again", lambda: paused.logs().count("Serving") == 2 and get(f"{second.url}/healthz"))
    assert submit(second, "again", wait=True)["result"] == "<again>"


def test_a_run_is_one_trace_across_a_replica_and_a_worker(cluster, project, jaeger):
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = jaeger.otlp_endpoint
    service, _ = cluster.replica(OTEL_SERVICE_NAME="replica")
    cluster.worker(OTEL_SERVICE_NAME="worker")

    root = jaeger.tree(submit(service, "hello", wait=True)["trace_id"], spans=5)

    chat = ("chat m", [])
    assert root.shape() == ("send a", [("invoke_agent a", [chat, ("execute_tool echo", []), chat])])
    assert [span.service for span in root.walk()] == ["replica"] + ["worker"] * 4


def test_an_allowance_holds_across_replicas_and_workers(cluster, project, model, mock_model):
    token, allowance = "the-red-teams-own-token", 6000
    client = f'[clients.red]\ntoken_env = "RED_TOKEN"\nmax_total_tokens = {allowance}\n'
    project.configure(mock_model(model.answer), AGENTS + client, model="max_tokens = 10")
    project.env["RED_TOKEN"] = token
    for _ in range(2):
        cluster.worker()
    (first, _), (second, _) = cluster.replica(), cluster.replica()
    reds = [Service(replica.url, token) for replica in (first, second)]

    def ask(number):
        return reds[number % 2].request("/v1/runs", {"agent": "a", "intent": f"t{number}", "wait": True})

    batch = reds[0].json("/v1/batches", {"agent": "a", "intents": [f"row {n}" for n in range(100)]})
    with ThreadPoolExecutor(16) as pool:
        statuses = {reply.status for reply in pool.map(ask, range(150))}
    path = f"/v1/batches/{batch['batch_id']}"
    until("the batch to stop", lambda: reds[1].json(path)["status"] != "running")

    spent = len(model.asked) * (USAGE["prompt_tokens"] + USAGE["completion_tokens"])
    assert allowance / 2 < spent <= allowance
    assert statuses <= {200, 402}
    [line] = second.json("/v1/usage?group_by=client")["usage"]
    assert (line["key"], line["input_tokens"] + line["output_tokens"]) == ("red", spent)
    assert submit(first, "the administrator's", wait=True)["status"] == "terminated"
