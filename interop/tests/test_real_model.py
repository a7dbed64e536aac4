"""A real model behind llama-server. It is tiny, so these test the wiring and not the answers."""

import csv
import json

from components.mock_model import say

CLASSIFIER = """
[agents.classifier]
description = "Names the topic of a query."
system_message = "You sort a bank's mail."
"""
ECHOER = """
[agents.echoer]
description = "Repeats a message."
system_message = "You are a helpful assistant."
enable_tools = ["echo"]
"""
# The model may well talk past `max_tokens`, which truncates its run, and convoke then exits with 1.
FINISHED_OR_CUT = {("terminated", None), ("truncated", "length")}


def test_twenty_queries_are_answered_in_order(project, llama_server, banking77):
    queries = banking77.rows[:: len(banking77.rows) // 20]
    with (project.folder / "in.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["text", "category"])
        writer.writeheader()
        writer.writerows(queries)
    project.configure(llama_server, CLASSIFIER, model="temperature = 0\nmax_tokens = 24")

    rows = project.batch("in.csv", "--template", "Name the topic in one word: {{ text }}", exits=(0, 1))

    assert len(rows) == 20
    assert [row["input"] for row in rows] == queries
    for row in rows:
        assert (row["status"], row["reason"]) in FINISHED_OR_CUT, row
        assert row["usage"]["input_tokens"] > 0
        assert row["usage"]["output_tokens"] > 0
    assert any(row["status"] == "terminated" and row["result"] for row in rows)


def test_the_model_calls_a_tool_and_is_given_its_result(project, llama_server, jaeger):
    project.configure(llama_server, ECHOER, model="temperature = 0\nmax_tokens = 64")
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = jaeger.otlp_endpoint

    result = project.result("run", 'Call the echo tool with the message "hello".', exits=(0, 1))

    assert (result["status"], result["reason"]) in FINISHED_OR_CUT, result
    assert result["turns"] >= 2, result
    steps = jaeger.tree(result["trace_id"], spans=4).children
    assert [step.name for step in steps[:2]] == ["chat m", "execute_tool echo"]
    assert steps[-1].name == "chat m"
    assert not any(step.tags.get("error") for step in steps)


def test_a_cascade_reads_the_models_logprobs(project, llama_server, mock_model, banking77):
    """The dear model is a mock that knows the true labels. At this agreement, the sample has 30 rows."""
    labels = ["card_arrival", "exchange_rate"]
    truth = {row["text"]: row["category"] for row in banking77.rows if row["category"] in labels}
    queries = list(truth)[8:-8]
    project.write("in.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in queries))
    small = f"""
        [providers.local]
        kind = "openai"
        base_url = "{llama_server}"
        [models.small]
        provider = "local"
        name = "small"
        temperature = 0
        max_tokens = 24
    """
    project.configure(mock_model(lambda request: say(truth[request.intent])), CLASSIFIER + small)

    rows = project.batch("in.jsonl", "--labels", ",".join(labels), "--cascade", "small", "--agreement", "0.5")

    kept = [row for row in rows if row["model"] == "small"]
    threads = [json.loads(project.run("export", row["run_id"])) for row in kept[:5]]
    logprobs = [thread["turns"][-1]["reply"]["logprob"] for thread in threads]
    assert len(set(logprobs)) > 1
    assert all(logprob <= 0 for logprob in logprobs)
    assert all(row["result"] in labels for row in rows)
    assert sum(row["result"] == truth[row["input"]["text"]] for row in rows) >= len(rows) / 2
