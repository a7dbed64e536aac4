"""The Python package: frames in, and frames out."""

import dataclasses
import datetime
import decimal
import enum
import json
from typing import Annotated

import pandas
import polars
import pyarrow
import pydantic
import pytest
from PIL import Image

from components.mock_model import say

REPORT = """
[agents.tagger]
description = "Tags."
system_message = "Answer."
output_schema = { type = "object", properties = { team = { type = "string" }, urgent = {} } }
[agents.writer]
description = "Writes."
system_message = "Answer."

[[pipelines.report.steps]]
id = "tag"
agent = "tagger"
template = "{{ text }}"
[[pipelines.report.steps]]
id = "chosen"
where = "tag.team != 'b'"
[[pipelines.report.steps]]
id = "summary"
group_by = { team = "tag.team" }
agent = "writer"
template = "echo {{ rows | length }}"
"""


class Ticket(pydantic.BaseModel):
    team: str
    urgent: bool

    @pydantic.field_validator("team")
    @classmethod
    def is_known(cls, team):
        if team == "nobody":
            raise ValueError("no such team")
        return team


@pytest.fixture
def asked(project, mock_model):
    """The requests to a model that repeats what follows `echo`, and routes anything else to itself."""
    requests = []

    def answer(request):
        requests.append(request)
        intent = request.intent if isinstance(request.intent, str) else "echo a file"
        if intent.startswith("echo "):
            return say(intent.removeprefix("echo "))
        return say("no JSON" if intent == "bad" else json.dumps({"team": intent, "urgent": True}))

    project.configure(mock_model(answer), REPORT, model="price = { input = 1, output = 2 }")
    return requests


def test_a_pandas_frame_keeps_its_rows_index_and_types(convoke, asked):
    frame = pandas.DataFrame(
        {
            "text": ["a", None, "bad", "nobody"],
            "kind": pandas.Categorical(["x", "y", "x", None]),
            "at": pandas.to_datetime(["2026-01-02", None, "2026-01-03", "2026-01-04"], utc=True),
            7: [1.5, float("nan"), float("inf"), 0],
        },
        index=pandas.MultiIndex.from_tuples([("w", 1), ("x", 2), ("x", 2), ("a", 0)]),
    )
    before = frame.copy()
    table = convoke.Agent(output=Ticket).batch(frame, "{{ text }}")
    pandas.testing.assert_frame_equal(frame, before)
    pandas.testing.assert_frame_equal(table[list(frame)], before)
    assert list(table["status"]) == ["terminated", "skipped", "failed", "failed"]
    assert list(table["result"]) == [Ticket(team="a", urgent=True), None, None, None]
    assert "no such team" in table["error"].iloc[3]
    assert table["urgent"].dtype == "boolean"
    assert table["cost_usd"].iloc[0] == pytest.approx(30e-6)


def test_polars_and_arrow_come_back_as_they_went(convoke, asked):
    columns = {
        "text": ["", "a"],
        "day": [datetime.date(2026, 1, 2), None],
        "sum": [decimal.Decimal("1.50")] * 2,
    }
    agent = convoke.Agent(output=Ticket)
    table = agent.batch(polars.DataFrame(columns), "{{ text }}")
    assert table.select(list(columns)).equals(polars.DataFrame(columns))
    assert table["result"].to_list() == [None, {"team": "a", "urgent": True}]
    assert table["urgent"].dtype == polars.Boolean
    table = agent.batch(pyarrow.table(columns), "{{ text }}")
    assert table.select(list(columns)).equals(pyarrow.table(columns))
    assert table["urgent"].to_pylist() == [None, True]
    assert len(asked) == 1


def test_lists_and_paths_give_dicts(convoke, asked, project):
    agent = convoke.Agent()
    rows = agent.batch(["a", None, "two\nlines", 7], "echo {{ text }}")
    assert [(row["intent"], row["result"]) for row in rows] == [
        ("a", "a"),
        (None, None),
        ("two\nlines", "two\nlines"),
        (7, "7"),
    ]
    [row] = agent.batch([{"items": [{"n": 1}, {"n": 2}]}], "echo {{ items | length }}")
    assert row["result"] == "2"
    project.write("in.csv", "id,text\n1,b\n")
    [row] = agent.batch(project.folder / "in.csv", "echo {{ text }}", output="out.jsonl")
    assert (row["id"], row["text"], row["result"]) == ("1", "b", "b")
    assert json.loads((project.folder / "out.jsonl").read_text())["result"] == "b"


def test_no_rows_give_no_rows(convoke, asked):
    agent = convoke.Agent(output=Ticket)
    assert agent.batch([]) == []
    for frame in (pandas.DataFrame({"text": []}), polars.DataFrame({"text": []})):
        table = agent.batch(frame, "{{ text }}")
        assert (len(table), list(table.columns)[:5]) == (0, ["text", "status", "result", "error", "team"])


def test_no_column_is_lost_to_one_of_the_same_name(convoke, asked):
    given = {"text": "a", "status": "open", "team": "mine", "model": "Golf"}
    for rows in (
        [given],
        pandas.DataFrame([given]),
        polars.DataFrame([given]),
        pyarrow.Table.from_pylist([given]),
    ):
        table = convoke.Agent(output=Ticket).batch(rows, "{{ text }}")
        [row] = (
            table if isinstance(table, list) else [{it: next(iter(table[it])) for it in table_names(table)}]
        )
        names = ["input_status", "status", "team", "result_team", "model"]
        assert [str(row[name]) for name in names] == ["open", "terminated", "mine", "a", "Golf"]


def table_names(table):
    return table.column_names if isinstance(table, pyarrow.Table) else list(table.columns)


def test_a_dataclass_is_a_schema(convoke, asked):
    class Mood(enum.Enum):
        CALM = "calm"

    @dataclasses.dataclass
    class Line:
        price: float

    @dataclasses.dataclass
    class Invoice:
        due: datetime.date
        mood: Mood
        lines: list[Line]
        note: str | None = None

    answer = {"due": "2026-03-01", "mood": "calm", "lines": [{"price": 2}], "note": None}
    table = convoke.Agent(output=Invoice).batch(pandas.Series([f"echo {json.dumps(answer)}"]))
    assert table["result"][0] == Invoice(datetime.date(2026, 3, 1), Mood.CALM, [Line(2.0)])
    assert (table["due"][0], table["mood"][0]) == (datetime.date(2026, 3, 1), "calm")


def test_chosen_rows_keep_their_index_and_are_scored(convoke, asked, capsys):
    frame = pandas.DataFrame({"text": list("abab"), "right": list("abbb"), "n": range(4)}, index=list("wxyz"))
    agent = convoke.Agent(labels=frame["right"].unique())
    assert agent.batch(frame, "echo {{ text }}", dry_run=True).rows == 4
    assert not asked
    table = agent.batch(frame, "echo {{ text }}", where="n >= 2", expect="right")
    assert table["correct"].to_dict() == {"y": False, "z": True}
    assert "Accuracy: 50.0%" in capsys.readouterr().err
    sample = agent.batch(frame, "echo {{ text }}", sample=2, seed=3)
    assert list(sample["result"]) == list(frame.loc[sample.index, "text"])


def test_a_pipeline_keeps_the_index_until_it_groups(convoke, asked):
    frame = pandas.DataFrame(
        {"text": list("aba"), "day": pandas.date_range("2026", periods=3)}, index=[7, 8, 9]
    )
    table = convoke.pipeline("report").batch(frame, step="chosen")
    pandas.testing.assert_frame_equal(table[list(frame)], frame.loc[[7, 9]])
    assert list(table["tag.team"]) == ["a", "a"]
    table = convoke.pipeline("report").batch(frame)
    assert table[["team", "summary", "status"]].values.tolist() == [["a", "2", "terminated"]]


def test_attachments_tiers_and_cascades_are_keywords(convoke, asked, project, caplog):
    Image.new("RGB", (8, 8)).save(project.folder / "a.png")
    rows = [{"path": project.folder / "a.png"}, {"path": "missing.png"}]
    rows = convoke.Agent().batch(rows, "What is this?", attach="path", tier="flex", max_tokens=77)
    assert [row["status"] for row in rows] == ["terminated", "failed"]
    [request] = asked
    assert "data:image/png" in json.dumps(request.body)
    assert request.body["service_tier"] == "flex"
    assert 77 in request.body.values()
    convoke.Agent(labels=["a", "b"]).batch(["echo a"], cascade="p/cheap")
    assert "the cascade would cost more" in caplog.text
    rows = convoke.Agent(labels=["a", "b"]).batch(
        [{"n": n} for n in range(300)], "echo a{{ '' * n }}", cascade="p/cheap", agreement=0.8
    )
    assert {row["result"] for row in rows} == {"a"}
    assert sum(request.body["model"] == "m" for request in asked) < 150


def test_a_budget_leaves_rows_pending(convoke, asked, caplog):
    agent = convoke.Agent(max_tokens=10, price=(1000, 1000))
    rows = agent.batch([f"echo {n}" for n in range(100)], max_cost=1, concurrency=1)
    assert 0 < len(asked) <= 40
    assert (len(rows), rows[0]["status"], rows[-1]["status"]) == (100, "terminated", "pending")
    assert "The batch stopped" in caplog.text


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"text": "a"}], {"template": "{{ txet }}"}, "txet"),
        (["a"], {"max_costs": 1}, "did you mean `max_cost`"),
        (["a"], {"max_cost": -1}, "`max_cost` must be"),
        (["a"], {"concurrency": 0}, "bad `concurrency`"),
        (["a"], {"tier": "cheap"}, "bad `tier`"),
        (["a"], {"model": "nothing"}, "nothing"),
        (["a"], {"labels": ["one"]}, "two different labels"),
        (["a"], {"output": Ticket}, "`schema`"),
        (["a"], {"fresh": True, "keep": True}, "can't be used together"),
        ({"text": ["a"]}, {}, "not dict"),
        ("missing.csv", {}, "missing.csv"),
        (pandas.DataFrame([[1, 2]], columns=["a", "a"]), {}, "2 columns are called `a`"),
    ],
)
def test_bad_usage_raises_before_any_call(convoke, asked, rows, options, message):
    with pytest.raises(convoke.Error, match=message):
        convoke.Agent().batch(rows, **options)
    assert not asked


def test_a_dataclass_keeps_the_bounds_of_its_fields(convoke, asked):
    @dataclasses.dataclass
    class Review:
        stars: Annotated[int, pydantic.Field(ge=1, le=5)]
        votes: int = pydantic.Field(3, ge=0)

    answers = [{"stars": 5}, {"stars": 9}, {"stars": 5, "votes": -1}]
    rows = convoke.Agent(output=Review).batch([f"echo {json.dumps(it)}" for it in answers])
    assert [row["result"] for row in rows] == [Review(5, 3), None, None]


def test_a_frame_with_no_columns_keeps_its_rows(convoke, asked):
    frame = pandas.DataFrame({"k": ["a", "b"]}).set_index("k")
    with pytest.raises(convoke.Error, match="`k`"):
        convoke.Agent().batch(frame, "echo {{ k }}")
    assert convoke.Agent().batch(frame, "echo hi")["result"].to_dict() == {"a": "hi", "b": "hi"}


def test_a_float32_reaches_the_prompt_as_it_prints(convoke, asked):
    single = pyarrow.float32()
    schema = pyarrow.schema({"x": single, "deep": pyarrow.list_(pyarrow.struct({"y": single}))})
    table = pyarrow.table({"x": [19.99, None], "deep": [[{"y": 0.1}]] * 2}, schema)
    for rows in (
        table,
        table.to_batches()[0],
        polars.from_arrow(table),
        table.to_pandas(types_mapper=pandas.ArrowDtype),
    ):
        convoke.Agent().batch(rows, "echo {{ x }} {{ deep[0].y }}", limit=1, fresh=True)
        assert asked.pop().intent == "echo 19.99 0.1"
    cells = table["x"].to_pandas().rename(None)
    for rows in (cells, cells.astype("Float32"), cells.astype("category"), cells.to_numpy()):
        convoke.Agent().batch(rows, "echo {{ intent }}", limit=1, fresh=True)
        assert asked.pop().intent == "echo 19.99"
    assert convoke.Agent().batch(cells.to_frame("x"), "echo {{ x }}")["x"].dtype == "float32"


def test_rows_are_chosen_from_an_arrow_table_of_views(convoke, asked):
    table = pyarrow.table({"text": pyarrow.array(list("abc"), pyarrow.string_view())})
    for rows in (table, table.to_batches()[0]):
        chosen = convoke.Agent().batch(rows, "echo {{ text }}", where="text != 'b'", limit=2)
        assert chosen["text"].type == pyarrow.string_view()
        assert chosen["text"].to_pylist() == chosen["result"].to_pylist() == ["a", "c"]
