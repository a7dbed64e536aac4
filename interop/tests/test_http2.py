"""HTTP/2 over TLS, as paid providers offer it."""

import pytest


def run_batch(project, model, rows, max_retries=0):
    """Checks that every row is answered, and that the model took each once."""
    project.write(
        "convoke.toml",
        f"""
        default_model = "p/m"
        [providers.p]
        base_url = "{model.base_url}"
        max_concurrency = {rows}
        max_retries = {max_retries}
        timeout = "90s"
        """,
    )
    project.env["SSL_CERT_FILE"] = str(model.authority)
    intents = [f"row {number}" for number in range(rows)]
    project.write("in.txt", "\n".join(intents))

    results = project.batch("in.txt", "--concurrency", str(rows))

    assert [row["result"] for row in results] == ["fine"] * rows
    assert sorted(model.intents) == sorted(intents)


@pytest.mark.parametrize(("streams", "rows"), [(100, 500), (10, 200)])
def test_every_call_is_in_flight_at_once_whatever_the_limit_on_streams(project, http2_model, streams, rows):
    http2_model.streams, http2_model.gather = streams, rows

    run_batch(project, http2_model, rows)

    assert http2_model.connections < rows / 2


@pytest.mark.parametrize("requests", [1, 7, 60])
def test_goaway_loses_no_row_and_uses_no_retry(project, http2_model, requests):
    http2_model.requests_per_connection = requests

    run_batch(project, http2_model, 200)


def test_a_refused_stream_uses_no_retry(project, http2_model):
    http2_model.refusals = 8

    run_batch(project, http2_model, 1)

    assert http2_model.refusals == 0


def test_a_dead_connection_is_found_by_its_pings(project, http2_model):
    # After a mere timeout, the retry would be sent on the same dead connection.
    http2_model.silent_connections = 1

    run_batch(project, http2_model, 1, max_retries=1)

    assert http2_model.connections == 2
