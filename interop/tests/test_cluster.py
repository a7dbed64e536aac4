"""Batches on workers that are plain processes, and how they reach NATS."""

import json
import threading
from collections import Counter

import pytest

from components import nats as nats_server
from components.mock_model import call, say
from support import nats_credentials
from support.certificates import certify
from support.servers import until

AGENT = """
[agents.a]
description = "Answers."
system_message = "Answer."
enable_tools = ["bash"]
"""
INTENTS = [f"row {number}" for number in range(40)]
BATCH = ("batch", "in.txt", "--output", "out.jsonl")


class Model:
    """It answers ten rows, and the rest while `is_open`."""

    def __init__(self):
        self.asked, self.is_open = [], threading.Event()
        self.is_open.set()

    def answer(self, request):
        if request.intent == "env":
            return say(request.results[0]) if request.results else call("bash", command="env")
        self.asked.append(request.intent)
        if request.intent in INTENTS[10:]:
            self.is_open.wait(300)
        return say(f"<{request.intent}>")


@pytest.fixture(autouse=True)
def model(project, mock_model):
    model = Model()
    project.configure(mock_model(model.answer), AGENT)
    project.write("in.txt", "\n".join(INTENTS))
    yield model
    model.is_open.set()


def results(project):
    return [json.loads(row)["result"] for row in (project.folder / "out.jsonl").read_bytes().splitlines()]


def check_finished(batch, project, model):
    assert batch.wait() == 0
    assert results(project) == [f"<{intent}>" for intent in INTENTS]
    assert Counter(model.asked) == Counter(INTENTS)


def test_a_worker_waits_out_a_full_disk_and_buys_no_reply_twice(cluster, project, model):
    model.is_open.clear()
    worker = cluster.worker("--concurrency=4")
    batch = cluster.start(*BATCH)
    until("the calls to be held", lambda: len(set(model.asked) - set(INTENTS[:10])) == 4)
    cluster.sql(
        """CREATE FUNCTION brim() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER brim BEFORE INSERT ON convoke.records FOR EACH ROW EXECUTE FUNCTION brim()"""
    )
    model.is_open.set()
    worker.comes_to_say("can't be written")

    cluster.sql("DROP TRIGGER brim ON convoke.records")

    check_finished(batch, project, model)


def test_a_worker_stops_when_its_loom_is_dropped(cluster):
    worker = cluster.worker()

    cluster.sql("DROP SCHEMA convoke CASCADE")

    assert worker.wait() == 1
    worker.comes_to_say("was removed or replaced")


def test_with_no_worker_the_submitter_says_so_and_waits(cluster, project, model):
    batch = cluster.start(*BATCH)
    batch.comes_to_say("no worker is running")
    assert model.asked == []

    cluster.worker()

    check_finished(batch, project, model)


def test_a_worker_with_another_definition_says_so_and_leaves_the_work(cluster, project, model):
    project.write("other.toml", (project.folder / "convoke.toml").read_text().replace("Answer.", "Refuse."))
    other, batch = cluster.worker("--config", "other.toml"), cluster.start(*BATCH)
    for each in (other, batch):
        each.comes_to_say("differs from the submitter's in the system message of `a`")
    assert model.asked == []

    # It takes one row at a time, so the other has many chances to keep them from it.
    cluster.worker("--concurrency=1")

    batch.wait(60)
    check_finished(batch, project, model)


def test_a_batch_outlasts_a_nats_that_comes_back_empty(cluster, project, model, nats):
    model.is_open.clear()
    cluster.worker("--concurrency=4")
    batch = cluster.start(*BATCH)
    until("the calls to be held", lambda: len(set(model.asked) - set(INTENTS[:10])) == 4)

    nats.kill()
    nats.lose_everything()
    nats.start()
    model.is_open.set()

    check_finished(batch, project, model)


def test_resume_goes_on_in_the_cluster_that_the_batch_began_in(cluster, project, model):
    with nats_server.running(authorization=None) as unguarded:
        del project.env["CONVOKE_NATS"]
        model.is_open.clear()
        worker = cluster.worker("--nats", unguarded.address, "--concurrency=4")
        batch = cluster.start(*BATCH, "--nats", unguarded.address)
        until("the calls to be held", lambda: len(set(model.asked) - set(INTENTS[:10])) == 4)
        batch.interrupt()
        recalled = "SELECT count(recall_ms) FROM convoke.assignments"
        until("the recall", lambda: cluster.sql(recalled) == "1")
        model.is_open.set()
        assert batch.wait() == 130
        worker.interrupt()
        assert worker.wait() == 0

        resumed = cluster.start("resume")
        resumed.comes_to_say("no worker is running")
        cluster.worker("--nats", unguarded.address)

        check_finished(resumed, project, model)


def test_over_tls_no_password_reaches_a_log_the_loom_or_a_tool(cluster, project, postgres):
    with nats_server.running(tls="plain") as server:
        project.write("in.txt", "env\n")
        project.env |= {"CONVOKE_NATS": server.url, "RUST_LOG": "convoke=debug", "HARMLESS": "seen"}
        worker = cluster.worker(CONVOKE_NATS_CA=str(server.authority))
        batch = cluster.start(*BATCH, "--nats", server.url, "--nats-ca", server.authority, CONVOKE_NATS="")
        assert batch.wait() == 0

    [environment] = results(project)
    assert "HARMLESS=seen" in environment
    # Had they been passed on, their passwords would have been redacted since.
    assert "CONVOKE_NATS=" not in environment
    assert "CONVOKE_LOOM=" not in environment
    loom = cluster.sql("SELECT schema_to_xml('convoke', false, false, '')")
    assert server.address in loom
    for text in (environment, loom, worker.logs(), batch.logs()):
        assert server.password not in text
        assert postgres.password not in text


def check_refused(cluster, arguments, *words):
    worker = cluster.start("worker", "--nats", *arguments)
    assert worker.wait() == 2
    for each in words:
        assert each in " ".join(worker.logs().split())
    assert "monkey" not in worker.logs()


def test_a_server_that_is_not_to_be_trusted_or_does_not_trust_is_explained(cluster, nats, tmp_path_factory):
    theirs = certify(tmp_path_factory.mktemp("theirs"))
    with nats_server.running(tls="plain") as server:
        url, trusting = server.url, ("--nats-ca", server.authority)
        check_refused(cluster, [url.replace("purple", "green"), *trusting], "check the credentials")
        check_refused(cluster, [f"tls://{server.address}", *trusting], "check the credentials")
        check_refused(cluster, [url, "--nats-ca", theirs], "certificate", "--nats-ca")
        check_refused(cluster, [url], "certificate", "--nats-ca")
        check_refused(cluster, [url, "--nats-ca", "missing.pem"], "missing.pem")
    check_refused(cluster, [url, "--nats-ca", theirs], server.address, "that the server is running")
    check_refused(cluster, [nats.url.replace("nats://", "tls://")], nats.address, "TLS")
    with nats_server.running(jetstream=None) as server:
        check_refused(cluster, [server.url], "it needs JetStream")


def test_a_token_a_client_certificate_and_a_credentials_file_each_log_in(cluster, project, model):
    def check_works(*arguments):
        cluster.worker("--nats", *arguments)
        model.asked.clear()
        check_finished(cluster.start(*BATCH, "--fresh", "--nats", *arguments), project, model)

    with nats_server.running(authorization={"token": "monkey-token", "timeout": 60}) as server:
        check_works(f"nats://monkey-token@{server.address}")
        check_refused(cluster, [f"nats://monkey-business@{server.address}"], "check the credentials")

    with nats_server.running(tls="mutual") as server:
        trusting = (server.url, "--nats-ca", server.authority)
        pair = ("--nats-cert", server.folder / "server.pem", "--nats-key", server.folder / "server.key")
        check_works(*trusting, *pair)
        check_refused(cluster, trusting, "--nats-cert")

    settings, credentials = nats_credentials.issue()
    project.write("ours.creds", credentials)
    project.write("theirs.creds", nats_credentials.issue()[1])
    with nats_server.running(**settings) as server:
        check_works(server.address, "--nats-creds", "ours.creds")
        check_refused(cluster, [server.address, "--nats-creds", "theirs.creds"], "check the credentials")
        check_refused(cluster, [server.address, "--nats-creds", "in.txt"], "in.txt can't be read")
