"""The loom on a real PostgreSQL."""

import json
import os
import re
import signal
import subprocess
import threading
from collections import Counter

import pytest

from components.mock_model import say
from support.certificates import certify
from support.servers import get, until

ROWS, CONCURRENCY, HELD_FROM = 200, 8, 60
INTENTS = [f"row {number}" for number in range(ROWS)]
BATCH = ("batch", "in.jsonl", "--model", "openai/m", "--template", "{{ text }}", "--output", "out.jsonl")
RUN = ("run", "hello", "--model", "openai/m")


class Scene:
    """A batch whose model stops answering part of the way through, until it is let go."""

    def __init__(self, project, mock_model):
        self.project, self.asked, self.let_go, self.processes = project, [], threading.Event(), []
        project.env |= {"OPENAI_BASE_URL": mock_model(self.answer), "OPENAI_API_KEY": "not-a-key"}
        project.write("in.jsonl", "".join(json.dumps({"text": intent}) + "\n" for intent in INTENTS))

    def answer(self, request):
        self.asked.append(request.intent)
        if request.intent in INTENTS[HELD_FROM:]:
            self.let_go.wait(300)
        return say(f"<{request.intent}>")

    def start(self, *arguments):
        """Returns once as many calls are held as can be in flight."""
        command = [self.project.binary, *BATCH, "--concurrency", str(CONCURRENCY), *arguments]
        with (self.project.folder / "said").open("w") as said:
            process = subprocess.Popen(
                command, cwd=self.project.folder, env=self.project.env, stdin=subprocess.DEVNULL, stderr=said
            )
        self.processes.append(process)
        until("the calls to be held", lambda: len(self.asked) >= HELD_FROM + CONCURRENCY or process.poll())
        assert process.poll() is None, self.said()
        return process

    def said(self):
        return (self.project.folder / "said").read_text()

    def command(self, *arguments, **env):
        command, env = [self.project.binary, *arguments], self.project.env | env
        return subprocess.run(
            command,
            cwd=self.project.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def resume_once_free(self, *arguments):
        def resume():
            done = self.command("resume", *arguments)
            assert done.returncode == 0 or "already running" in done.stderr, done.stderr
            return done.returncode == 0

        self.let_go.set()
        until("the lease to lapse", resume)

    def check_results(self, repeats):
        rows = (self.project.folder / "out.jsonl").read_text().splitlines()
        assert [json.loads(row)["result"] for row in rows] == [f"<{intent}>" for intent in INTENTS]
        assert set(Counter(self.asked) - Counter(INTENTS)) <= set(repeats)


IN_FLIGHT = INTENTS[HELD_FROM : HELD_FROM + CONCURRENCY]


@pytest.fixture
def scene(project, mock_model):
    scene = Scene(project, mock_model)
    yield scene
    scene.let_go.set()
    for process in scene.processes:
        process.kill()
        process.wait()


def test_the_store_suite_passes(postgres, request):
    done = subprocess.run(
        ["cargo", "test", "--workspace", "--test", "loom", "--", "--include-ignored"],
        cwd=request.config.rootpath,
        env=os.environ | {"LOOM_TEST_POSTGRES": postgres.url},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    assert re.search(r"^test postgres::.* ok$", done.stdout, re.MULTILINE)


def test_a_killed_batch_is_resumed_and_repeats_only_the_calls_in_flight(scene, postgres):
    loom = postgres.database()
    scene.start("--loom", loom).kill()
    scene.resume_once_free("--loom", loom)

    scene.check_results(repeats=IN_FLIGHT)
    assert postgres.sql(loom, "SELECT count(*) FROM convoke.owners") == "0"
    assert postgres.password not in postgres.sql(loom, "SELECT origin FROM convoke.batches")
    assert {path.name for path in scene.project.folder.iterdir()} == {"in.jsonl", "out.jsonl", "said"}


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_batch_waits_out_a_restart_and_repeats_nothing(scene, postgres, mode):
    scene.project.env["CONVOKE_LOOM"] = postgres.database()
    batch = scene.start()
    postgres.stop(mode)
    scene.let_go.set()
    until("the warning", lambda: "can't be reached, and work waits" in scene.said())
    assert len(scene.asked) == HELD_FROM + CONCURRENCY
    postgres.start()

    assert batch.wait(300) == 0, scene.said()
    scene.check_results(repeats=[])
    assert scene.said().count("can't be reached") == 1
    assert postgres.password not in scene.said()


def test_an_outage_and_its_end_are_told_even_with_nothing_to_write(scene, postgres):
    scene.start("--loom", postgres.database())
    postgres.stop()
    until("the warning", lambda: "can't be reached" in scene.said())
    postgres.start()
    until("the news", lambda: "is back, and work goes on" in scene.said())


def test_one_ctrl_c_ends_a_batch_that_is_waiting_for_the_server(scene, postgres):
    loom = postgres.database()
    batch = scene.start("--loom", loom)
    postgres.stop()
    scene.let_go.set()
    until("the warning", lambda: "can't be reached" in scene.said())
    batch.send_signal(signal.SIGINT)

    assert batch.wait(120) != 0
    assert postgres.password not in scene.said()


def test_the_advice_after_ctrl_c_has_the_loom_and_not_its_password(scene, postgres):
    loom = postgres.database()
    batch = scene.start("--loom", loom)
    batch.send_signal(signal.SIGINT)
    until("it to stop", lambda: "Stopping" in scene.said())
    scene.let_go.set()

    assert batch.wait(120) == 130
    bare = loom.replace(f":{postgres.password}", "")
    assert bare in scene.said()
    assert scene.command("resume", "--loom", bare, PGPASSWORD=postgres.password).returncode == 0
    scene.check_results(repeats=IN_FLIGHT)


def test_a_process_paused_past_its_lease_is_fenced_and_records_nothing(scene, postgres):
    loom = scene.project.env["CONVOKE_LOOM"] = postgres.database()
    paused = scene.start()
    assert "already running" in scene.command("resume").stderr
    paused.send_signal(signal.SIGSTOP)
    os.waitpid(paused.pid, os.WUNTRACED)
    (scene.project.folder / "out.jsonl").unlink(missing_ok=True)
    scene.resume_once_free()
    scene.check_results(repeats=IN_FLIGHT)
    everything = (
        "SELECT count(*), max(at_us), (SELECT max(ended_us) FROM convoke.states) FROM convoke.records"
    )
    recorded, asked = postgres.sql(loom, everything), len(scene.asked)
    paused.send_signal(signal.SIGCONT)

    assert paused.wait(120) != 0
    assert "lost its lease" in scene.said()
    assert (postgres.sql(loom, everything), len(scene.asked)) == (recorded, asked)


def test_tls_is_verified_as_libpq_does_it(scene, postgres, tmp_path_factory):
    loom, ours, theirs = postgres.database(), postgres.authority, certify(tmp_path_factory.mktemp("theirs"))
    misnamed = loom.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1&"
    for url, env, problem in [
        (f"{loom}?sslmode=verify-full&sslrootcert={ours}", {}, None),
        (f"{loom}?sslmode=verify-full&sslrootcert={theirs}", {}, "invalid peer certificate"),
        (f"{loom}?sslmode=verify-full", {"SSL_CERT_FILE": str(ours)}, None),
        (f"{loom}?sslmode=verify-full", {}, "invalid peer certificate"),
        (f"{misnamed}sslmode=verify-full&sslrootcert={ours}", {}, "not valid for name"),
        (f"{misnamed}sslmode=verify-ca&sslrootcert={ours}", {}, None),
        (loom, {"PGSSLMODE": "verify-ca", "PGSSLROOTCERT": str(theirs)}, "invalid peer certificate"),
        (f"{loom}?sslmode=require", {}, None),
        (f"{loom}?sslmode=require&sslrootcert={theirs}", {}, "invalid peer certificate"),
        (loom.replace(postgres.password, "wrong-horse"), {}, "password authentication failed"),
    ]:
        done = scene.command("runs", "--loom", url, **env)
        assert done.returncode == (2 if problem else 0), (url, done.stderr)
        assert (problem or "") in " ".join(done.stderr.split()), url
        assert "horse" not in done.stderr


@pytest.mark.parametrize(("query", "encrypted"), [("", "t"), ("?sslmode=disable", "f")])
def test_tls_is_preferred(scene, postgres, query, encrypted):
    loom = postgres.database()
    scene.start("--loom", loom + query)
    its = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'convoke'"
    assert postgres.sql(loom, f"{its} AND datname = current_database()").split() == [encrypted] * 3


def test_a_copy_exports_the_same_and_every_command_goes_on_with_it(scene, postgres):
    project = scene.project
    scene.let_go.set()
    project.run(*BATCH)
    run = project.result(*RUN)["run_id"]
    listing = project.run("runs", "--json")
    (batch,) = set(re.findall(r'"([0-9a-z]{26})"', listing)) - {run}

    def views():
        return [
            project.run(*view) for id in (run, batch) for view in (("export", id), ("show", id, "--json"))
        ]

    before = views()
    project.env["CONVOKE_LOOM"] = postgres.database()
    project.run("copy", "--from", ".convoke/loom.db")

    assert (project.run("runs", "--json"), views()) == (listing, before)
    assert before[2].count("\n") == ROWS
    assert "holds work already" in scene.command("copy", "--from", ".convoke/loom.db").stderr
    project.run(*BATCH)
    scene.check_results(repeats=["hello"])
    project.run("reward", run, "--turn", "1", "0.5")
    assert project.result("fork", run, "--turn", "1", "--intent", "again")["status"] == "terminated"
    assert "Removed 2 runs and 1 batch." in scene.command("prune", "--older-than", "0s").stderr


def test_two_services_share_a_conversation_and_start_afresh_when_fenced(project, mock_model, postgres, serve):
    project.configure(mock_model(lambda request: say("+".join(request.said("user")))), "")
    loom = project.env["CONVOKE_LOOM"] = postgres.database()
    services = [serve(), serve()]
    for service, intent in zip(services * 2, "abcd", strict=True):
        run = service.json("/v1/runs", {"intent": intent, "conversation": "talk", "wait": True})

    assert run["result"] == "a+b+c+d"
    assert "ended" in services[0].request(f"/v1/runs/{run['run_id']}/events").text
    assert len(services[0].json("/v1/runs")["runs"]) == 4
    postgres.sql(loom, "DELETE FROM convoke.owners")
    until(
        "both to be owners again", lambda: int(postgres.sql(loom, "SELECT count(*) FROM convoke.owners")) == 2
    )
    until("both to serve again", lambda: all(get(f"{service.url}/healthz") for service in services))
    run = services[1].json("/v1/runs", {"intent": "e", "conversation": "talk", "wait": True})
    assert run["result"] == "a+b+c+d+e"
