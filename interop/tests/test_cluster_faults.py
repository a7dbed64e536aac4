"""A batch of 5,000 rows, on three workers in containers, goes through every fault in turn.

That is done once with a rate limit that is configured, and once with one that is learned. A third runs
out of budget. They mostly wait for a limit or a lease, so they run side by side.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from components.convoke import Project
from support.servers import until
from support.trial import BILLED, CALLERS, INTENTS, RESERVED, SLOTS, Terms, Trial

PER_SECOND = 30
LEASE_SECONDS, TAKEOVER_SECONDS = 10, 30
# For every row, three workers' lost calls and a few reservations, but not for a lost slice as well.
JUST_ENOUGH = len(INTENTS) * BILLED + (3 * SLOTS + 4) * RESERVED


# Each fault gives the seconds that work took to go on.
def worker_lost(trial, number, strike):
    rows = trial.pin(CALLERS[number])
    with trial.said("a worker has stopped or can't be reached", trial.submitter):
        struck = time.monotonic()
        strike()
        trial.model.release()
        return trial.await_takeover(rows, struck)


def worker_killed(trial):
    worker = trial.workers[0]
    seconds = worker_lost(trial, 0, worker.kill)
    worker.start()
    return seconds


def worker_paused(trial):
    worker = trial.workers[1]
    # `docker pause` gives up on a busy machine.
    seconds = worker_lost(trial, 1, lambda: worker.kill("STOP"))
    with trial.said("others have taken over its work", worker):
        worker.kill("CONT")
    return seconds


def worker_cut_off(trial):
    worker = trial.workers[2]
    with trial.said("can't be reached, and work waits", worker):
        seconds = worker_lost(trial, 2, worker.disconnect)
    with trial.said("others have taken over its work", worker):
        worker.reconnect()
    return seconds


def server_away(trial, stop, start, words):
    def fresh_starts():
        return [worker.logs().count("starts afresh") for worker in trial.workers]

    before = fresh_starts()
    with trial.said(words, trial.submitter, *trial.workers):
        stop()
        # Longer than a lease, and than the queue waits for word of a message.
        time.sleep(LEASE_SECONDS + 3)
    start()
    seconds = trial.await_calls(*CALLERS)
    assert fresh_starts() == before
    return seconds


def nats_restarted(trial):
    return server_away(trial, trial.nats.kill, trial.nats.start, "work waits, and goes on when it is back")


def postgres_restarted(trial):
    server = trial.postgres
    return server_away(trial, lambda: server.stop("immediate"), server.start, "reached, and work waits")


def submitter_killed(trial):
    def tickets():
        return trial.sql("SELECT ticket FROM convoke.assignments WHERE brief IS NOT NULL")

    def is_taken_up():
        if trial.submitter.process.poll() is not None:
            # It is refused for as long as the dead one's lease lasts.
            assert "its lease ends within 10 seconds" in " ".join(trial.submitter.logs().split())
            time.sleep(max(0, killed + LEASE_SECONDS - time.monotonic()))
            trial.submitter = trial.submit()
        return tickets() not in ("", first)

    first = tickets()
    trial.submitter.kill()
    killed = time.monotonic()
    trial.submitter = trial.submit()
    until("the same command to take the batch up", is_taken_up, interval=0.5)
    trial.await_calls(*CALLERS)
    return time.monotonic() - killed


FAULTS = [submitter_killed, worker_killed, worker_paused, worker_cut_off, nats_restarted, postgres_restarted]
TRIALS = {
    "configured": (FAULTS, Terms(PER_SECOND, is_learned=False, budget=JUST_ENOUGH)),
    "learned": (FAULTS, Terms(PER_SECOND, is_learned=True, budget=JUST_ENOUGH)),
    "budget": ([worker_killed], Terms(PER_SECOND, is_learned=False, budget=1600 * BILLED)),
}


def carry_out(trial, faults):
    trial.get_under_way()
    # Progress lines are too far apart to be sure of showing this, so it is read where the submitter reads it.
    limit = f"limit of {PER_SECOND * 60} requests a minute"
    waits = f"SELECT count(*) FROM convoke.presences WHERE body LIKE '%{limit}%'"
    until("calls to wait for the limit", lambda: trial.count(waits), interval=0.5)
    seconds = {}
    for fault in faults:
        # Whoever the last fault struck has rejoined, and the batch has not ended.
        trial.await_calls(*CALLERS)
        seconds[fault.__name__] = round(fault(trial), 1)
    trial.submitter.wait(900)
    return trial, seconds


@pytest.fixture(scope="module")
def outcomes(request, convoke_image, tmp_path_factory):
    """A future for each trial that a selected test needs."""
    names = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    # The stack closes first, which ends any trial that is still going.
    with ThreadPoolExecutor(len(names)) as threads, contextlib.ExitStack() as stack:
        futures = {}
        for name in names:
            faults, terms = TRIALS[name]
            trial = Trial(stack, Project(tmp_path_factory.mktemp(name)), convoke_image, terms)
            futures[name] = threads.submit(carry_out, trial, faults)
        yield futures


def check_guarantees(trial, seconds):
    model = trial.model
    print(
        f"Work went on after {seconds} s. {len(model.calls)} calls, {len(trial.repeats())} repeated, "
        f"{model.refused} refused, at best {trial.best_pace(5):.1f} a second. "
        f"{trial.charged()} of {trial.terms.budget} tokens charged.\n{trial.submitter.logs()}"
    )
    assert max(seconds.values()) < TAKEOVER_SECONDS
    assert trial.repeats() == sorted(call.intent for call in model.held)
    assert trial.stale_records() == 0
    assert model.refused < len(model.calls) / 100
    assert len(model.calls) * BILLED <= trial.charged() <= trial.terms.budget
    assert trial.count("SELECT count(*) FROM convoke.assignments") == 0
    for each in [trial.submitter, *trial.workers]:
        assert trial.nats.password not in each.logs()
        assert trial.postgres.password not in each.logs()


@pytest.mark.parametrize("name", ["configured", "learned"])
def test_every_row_comes_out_once_and_in_order_through_every_fault(outcomes, name):
    trial, seconds = outcomes[name].result()

    check_guarantees(trial, seconds)
    assert trial.submitter.wait() == 0
    assert [(row["index"], row["result"]) for row in trial.rows()] == [
        (index, f"<{intent}>") for index, intent in enumerate(INTENTS)
    ]
    # The limit was the bound: the workers reached it.
    assert trial.best_pace(5) > 0.8 * PER_SECOND


@pytest.mark.parametrize("name", ["budget"])
def test_a_budget_is_spent_to_its_end_and_no_further_though_a_worker_is_killed(outcomes, name):
    trial, seconds = outcomes[name].result()

    check_guarantees(trial, seconds)
    assert trial.submitter.wait() == 1
    assert "budget" in trial.submitter.logs()
    assert trial.charged() > trial.terms.budget - RESERVED
    rows = trial.rows()
    assert [row["index"] for row in rows] == list(range(len(INTENTS)))
    answers = {row["result"] for row in rows if row["status"] == "terminated"}
    assert answers == {f"<{call.intent}>" for call in trial.model.calls}
