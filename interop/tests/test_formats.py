"""A PostgreSQL loom of each format opens whole, and its work goes on."""

import sqlite3
from pathlib import Path

import pytest

from components.mock_model import call, say

ROOT = Path(__file__).parents[2]
FIXTURES = sorted((ROOT / "tests/fixtures").glob("loom-*.sql"))


def literal(value):
    if isinstance(value, bytes):
        return f"'\\x{value.hex()}'"
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def load(postgres, fixture):
    """A database that holds what the SQLite `fixture` does, in the same format."""
    source = sqlite3.connect(":memory:")
    source.executescript(fixture.read_text())
    source.execute("UPDATE states SET owner = NULL")
    (version,) = source.execute("PRAGMA user_version").fetchone()
    script = ["CREATE SCHEMA convoke; SET search_path = convoke"]
    script.append(f"CREATE TABLE loom_format AS SELECT {version} AS version")
    script += [(ROOT / f"loom/migrations/postgres/{n}.sql").read_text() for n in range(1, version + 1)]
    for (table,) in source.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
        rows = source.execute(f"SELECT * FROM {table}")
        columns = ", ".join(column[0] for column in rows.description)
        script += [f"INSERT INTO {table} ({columns}) VALUES ({', '.join(map(literal, row))})" for row in rows]
    script.append("SELECT setval(pg_get_serial_sequence('records', 'seq'), max(seq)) FROM records")
    database = postgres.database()
    postgres.sql(database, ";\n".join(script))
    return database


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_work_goes_on_and_nothing_is_paid_for_again(project, postgres, mock_model, fixture):
    asked = []

    def answer(request):
        asked.append(request.intent)
        return call("js", code="done(answers)") if "SYSTEM-lead" in request.said("system")[0] else say("new")

    # The fixtures' server does not exist, so the mock answers for it as a proxy.
    project.configure("http://model.invalid/v1", (ROOT / "tests/fixtures/agents.toml").read_text())
    project.env |= {
        "HTTP_PROXY": mock_model(answer).removesuffix("/v1"),
        "CONVOKE_LOOM": load(postgres, fixture),
    }

    tree = project.result("runs")[-1]
    assert (tree["result"], tree["model"], tree["descendants"]["terminated"]) == (["re: a", "re: b"], "m", 2)
    assert project.result("resume")["result"] == ["re: a", "re: b"]
    project.write("in.txt", "one\nbad\none\n")
    rows = project.batch("in.txt", "--agent", "worker", "--name", "rows")
    assert [row["result"] for row in rows] == ["re: one", "new", "re: one"]
    assert asked == ["interrupted", "bad"]


def test_changes_outdate_rows_as_on_sqlite(project, postgres, mock_model):
    def answer(request):
        return say(request.results[-1]) if request.results else call("lookup")

    agent = """
        [agents.worker]
        description = "Looks things up."
        system_message = "Look it up."
        enable_tools = ["lookup"]
        [tools.lookup]
        description = "Looks it up."
        command = ["sh", "lookup.sh"]
        """
    project.configure(mock_model(answer), agent)
    project.env["CONVOKE_LOOM"] = postgres.database()
    project.write("in.txt", "a\nb\nb\n")

    def results(*flags):
        return [row["result"].strip() for row in project.batch("in.txt", *flags)]

    project.write("lookup.sh", "echo old")
    assert results() == ["old"] * 3
    project.write("lookup.sh", "echo new")
    project.run("batch", "in.txt", exits=(2,))
    assert (results("--keep"), results("--yes")) == (["old"] * 3, ["new"] * 3)
    project.run("batch", "in.txt", "--template", "{{ intent }}!", exits=(2,))
