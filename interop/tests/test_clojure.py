"""`clojure_eval` against a real nREPL server."""

import pytest

from components.mock_model import call, say
from support.servers import until

AGENT = """
[agents.coder]
description = "d"
system_message = "s"
enable_tools = ["clojure_eval"]
"""
SESSIONS = "(count @@#'nrepl.middleware.session/sessions)"


@pytest.fixture
def evaluate(project, mock_model, nrepl):
    """Has one entity evaluate each step, which is code or a call's arguments, and gives what it was told."""
    project.write(".nrepl-port", str(nrepl))

    def run(*steps):
        told = []

        def answer(request):
            told[:] = request.results
            if len(told) == len(steps):
                return say("done")
            step = steps[len(told)]
            return call("clojure_eval", **({"code": step} if isinstance(step, str) else step))

        project.configure(mock_model(answer), AGENT)
        project.run("run", "go")
        return told

    return run


def test_values_output_and_errors(evaluate):
    printed, thrown, unread, caught, read = evaluate(
        '(println "héllo") (binding [*out* *err*] (println "warned")) (+ 40 2)',
        "(/ 1 0)",
        "(inc 1",
        "(class *e)",
        "(read-line)",
    )
    assert printed == "héllo\nuser=> nil\nwarned\nuser=> nil\nuser=> 42"
    assert "Divide by zero" in thrown
    assert "EOF while reading" in unread
    assert "Exception" in caught
    assert read == "user=> nil"


def test_each_entity_has_a_session_that_is_closed_after_it(evaluate):
    assert evaluate("(ns one) 7", "(inc *1)")[1] == "one=> 8"
    assert evaluate("*1") == ["user=> nil"]
    until("the other sessions to close", lambda: evaluate(SESSIONS) == ["user=> 1"], seconds=30)


def test_a_timeout_interrupts_and_the_session_goes_on(evaluate):
    slow = '(try (println "began") (Thread/sleep 600000) (finally (reset! stopped true)))'
    _, timed_out, after = evaluate(
        "(ns slow) (def stopped (atom false))", {"code": slow, "timeout": 3}, "(Thread/sleep 500) @stopped"
    )
    assert "began" in timed_out
    assert "was interrupted" in timed_out
    assert after.endswith("slow=> true")


def test_endless_values_and_output_are_bounded(evaluate):
    value, output, after = evaluate("(range)", '(dotimes [n 20000] (println "line" n))', "1")
    assert len(value) < 32_000
    assert "cut here" in value
    assert len(output) < 32_000
    assert "left out" in output
    assert "line 19999" in output
    assert after == "user=> 1"
