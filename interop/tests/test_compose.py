"""docker-compose.yml, on the Docker engine."""

import threading

from components.containers import docker
from components.mock_model import handler, say
from components.service import Service
from support.servers import get, in_thread, until

CHAT = ("chat stand-in", [])
HELPER = ("invoke_agent helper", [CHAT])
FAN_OUT = ("invoke_agent lead", [CHAT, ("execute_tool call_agent_batch", [HELPER] * 3), CHAT])
SPANS = 4 + 3 * 2


def ended(service, path):
    return until(f"{path} to end", lambda: (now := service.json(path))["status"] != "running" and now)


def test_with_no_key_a_fan_out_is_traced_and_outlives_its_container(stack):
    stack.up()
    service = stack.service()
    assert service.request("/v1/runs", headers={"Authorization": "Bearer guess"}).status == 401

    run = service.json("/v1/runs", {"agent": "lead", "intent": "Name three rivers", "wait": True})

    assert run["status"] == "terminated"
    assert stack.jaeger().tree(run["trace_id"], SPANS).shape() == FAN_OUT
    assert b"Jaeger" in get(service.json("/v1/status")["trace_url"].format(trace_id=run["trace_id"]))
    assert run["run_id"] in stack.compose("exec", "convoke", "convoke", "runs")
    assert stack.compose("exec", "convoke", "id", "-u") != "0"
    containers = stack.containers()
    published = [port for each in containers for port in each["HostConfig"]["PortBindings"].values()]
    assert {binding["HostIp"] for port in published for binding in port} == {"127.0.0.1"}
    assert service.token not in stack.logs() + str(containers)

    search, support = (
        Service(service.url, stack.compose("exec", "convoke", "convoke-token", name))
        for name in ("search", "support")
    )
    own = search.json("/v1/runs", {"agent": "assistant", "intent": "Name a river", "wait": True})["run_id"]
    assert [client.request(f"/v1/runs/{own}").status for client in (search, support, service)] == [
        200,
        404,
        200,
    ]

    stack.up("--force-recreate", "--no-deps", "convoke")

    assert stack.service() == service
    assert service.json(f"/v1/runs/{run['run_id']}") == run
    assert len(service.json(f"/v1/runs/{run['run_id']}/tree")["entities"]) == 4


def test_env_names_a_provider_and_a_token_and_a_stop_lets_a_run_finish(stack, convoke_image):
    keys, may_answer = [], threading.Event()

    class Model(handler(lambda request: may_answer.wait(120) and say(request.body["model"]))):
        def do_POST(self):
            keys.append(self.headers["Authorization"])
            super().do_POST()

    options = ("--rm", "--add-host=outside:host-gateway", "--entrypoint=cat")
    hosts = docker("run", *options, convoke_image, "/etc/hosts").split()
    host = hosts[hosts.index("outside") - 1]
    with in_thread(Model, host=host) as url:
        stack.settings |= {
            "CONVOKE_MODEL": "openai/chosen",
            "OPENAI_BASE_URL": url.replace(host, "host.docker.internal") + "/v1",
            "OPENAI_API_KEY": "the-key-from-dotenv",
            "CONVOKE_TOKEN": "the-token-from-dotenv",
        }
        stack.up()
        service = stack.service()
        run = service.json("/v1/runs", {"agent": "assistant", "intent": "Which model?"})
        until("the model to be asked", lambda: keys)

        stopping = threading.Thread(target=stack.compose, args=("stop", "convoke"))
        stopping.start()
        until("the drain", lambda: service.request("/healthz").status == 503)
        may_answer.set()
        stopping.join()

    assert stack.containers("convoke")[0]["State"]["ExitCode"] == 0
    stack.up()
    assert ended(service, f"/v1/runs/{run['run_id']}")["result"] == "chosen"
    assert keys == ["Bearer the-key-from-dotenv"]
    assert service.token == "the-token-from-dotenv"
    assert "from-dotenv" not in stack.logs()


def test_the_cluster_profile_works_through_two_workers(stack, postgres_image, nats_image):
    stack.settings |= {"POSTGRES_IMAGE": postgres_image, "NATS_IMAGE": nats_image}
    stack.up("--scale", "worker=2", profile="cluster")
    service = stack.service("cluster")

    run = service.json("/v1/runs", {"agent": "lead", "intent": "Name three rivers", "wait": True})
    batch = service.json("/v1/batches", {"agent": "assistant", "intents": [f"row {n}" for n in range(20)]})

    assert run["status"] == "terminated"
    assert stack.jaeger().tree(run["trace_id"], 1 + SPANS).shape() == ("send lead", [FAN_OUT])
    assert ended(service, f"/v1/batches/{batch['batch_id']}")["terminated"] == 20
    workers = stack.containers("worker")
    assert [(each["State"]["Running"], each["RestartCount"]) for each in workers] == [(True, 0)] * 2
    assert run["run_id"] in stack.compose("exec", "worker", "convoke", "runs")
    assert stack.service().request(f"/v1/runs/{run['run_id']}").status == 404
    for name in ("postgres", "nats"):
        password = stack.compose("exec", "worker", "cat", f"/run/cluster/{name}-password")
        assert password not in stack.logs() + str(stack.containers())

    # With no worker the work waits, so it is they who do it.
    stack.compose("stop", "worker")
    late = service.json("/v1/runs", {"agent": "assistant", "intent": "Still there?"})
    until("a notice", lambda: "worker" in str(service.json("/v1/status")["notices"]))
    stack.compose("start", "worker")
    assert ended(service, f"/v1/runs/{late['run_id']}")["status"] == "terminated"
