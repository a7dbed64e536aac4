"""Parquet files as pyarrow writes and reads them, and our workbooks as openpyxl reads them."""

import datetime
import decimal
import gzip
import json
import uuid

import openpyxl
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.mock_model import say

MOMENT = datetime.datetime(2024, 2, 29, 18, 5, 1, 250000)

# A column's type, a value, and what a row's JSON has for it.
COLUMNS = {
    "text": (pa.string(), " Où & <quand> ?\r\n😀", " Où & <quand> ?\r\n😀"),
    "large": (pa.large_string(), "007", "007"),
    "category": (pa.dictionary(pa.int8(), pa.string()), "red", "red"),
    "flag": (pa.bool_(), False, False),
    "small": (pa.int8(), -7, -7),
    "id": (pa.int64(), 2**63 - 1, 2**63 - 1),
    "unsigned": (pa.uint64(), 2**64 - 1, 2**64 - 1),
    "ratio": (pa.float64(), 0.1 + 0.2, 0.1 + 0.2),
    "price": (pa.decimal128(9, 2), decimal.Decimal("-12.50"), -12.5),
    "day": (pa.date32(), MOMENT.date(), "2024-02-29"),
    "clock": (pa.time64("us"), MOMENT.time(), "18:05:01.25"),
    "local": (pa.timestamp("ns"), MOMENT, "2024-02-29T18:05:01.25"),
    "moment": (pa.timestamp("ms", "UTC"), MOMENT.replace(tzinfo=datetime.UTC), "2024-02-29T18:05:01.25Z"),
    "blob": (pa.binary(), b"\xff\x00", "/wA="),
    "nothing": (pa.null(), None, None),
    "tags": (pa.list_(pa.string()), ["a", None], ["a", None]),
    "items": (
        pa.list_(pa.struct([("due", pa.date32()), ("counts", pa.list_(pa.int32()))])),
        [{"due": MOMENT.date(), "counts": []}, {"due": None, "counts": [1, 2]}],
        [{"due": "2024-02-29", "counts": []}, {"due": None, "counts": [1, 2]}],
    ),
}
TABLE = pa.table({name: pa.array([value, None], kind) for name, (kind, value, _) in COLUMNS.items()})
AS_JSON = [{name: shown for name, (_, _, shown) in COLUMNS.items()}, dict.fromkeys(COLUMNS)]
ANY_ROW = ("--template", "Hello")


@pytest.fixture
def configured(project, mock_model):
    answer = {"team": "=1+1", "score": 3, "topics": ["a", "b"]}
    project.configure(mock_model(lambda request: say(json.dumps(answer))), "")
    project.write("schema.json", '{"type": "object"}')
    return project


@pytest.mark.parametrize(
    "options",
    [{"compression": name} for name in ("none", "snappy", "gzip", "zstd", "lz4", "brotli")]
    + [
        {"data_page_version": "2.0", "use_dictionary": False, "write_page_checksum": True},
        {"row_group_size": 1, "store_decimal_as_integer": True, "use_compliant_nested_type": False},
    ],
    ids=str,
)
def test_a_parquet_file_is_read(configured, options):
    pq.write_table(TABLE, configured.folder / "in.parquet", **options)

    assert [row["input"] for row in configured.batch("in.parquet", *ANY_ROW)] == AS_JSON


def test_rarer_types_are_read(configured):
    key = uuid.uuid4()
    columns = {
        "spark": pa.array([MOMENT], pa.timestamp("us")),
        "single": pa.array([0.1], pa.float32()),
        "missing": pa.array([float("nan")]),
        "key": pa.array([key.bytes], pa.uuid()),
        "lookup": pa.array([[(7, "seven")]], pa.map_(pa.int32(), pa.string())),
    }
    pq.write_table(pa.table(columns), configured.folder / "in.parquet", use_deprecated_int96_timestamps=True)

    (row,) = configured.batch("in.parquet", *ANY_ROW)

    assert list(row["input"].values()) == ["2024-02-29T18:05:01.25", 0.1, None, str(key), {"7": "seven"}]


def test_a_duration_keeps_its_unit(configured):
    took = datetime.timedelta(minutes=90)
    columns = {unit: pa.array([took], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")}
    legs = pa.list_(pa.struct([("s", pa.int64()), ("late", pa.duration("ms"))]))
    table = pa.table({"legs": pa.array([[{"s": 5, "late": -took}]], legs), **columns})
    pq.write_table(table, configured.folder / "pyarrow.parquet")
    polars.from_arrow(table).write_parquet(configured.folder / "polars.parquet")

    for name in ("pyarrow.parquet", "polars.parquet"):
        (row,) = configured.batch(name, *ANY_ROW)

        assert row["input"] == {"legs": [{"s": 5, "late": "-PT1H30M"}], **dict.fromkeys(columns, "PT1H30M")}


def test_pyarrow_reads_the_inputs_values_and_the_answers_fields(configured):
    pq.write_table(TABLE, configured.folder / "in.parquet")

    configured.run("batch", "in.parquet", *ANY_ROW, "--schema", "schema.json", "--output", "out.parquet")

    table = pq.read_table(configured.folder / "out.parquet")
    assert table.select(list(COLUMNS)).to_pylist() == TABLE.to_pylist()
    assert table.select(["team", "score", "topics"]).to_pylist()[0] == {
        "team": "=1+1",
        "score": 3,
        "topics": ["a", "b"],
    }


def test_openpyxl_reads_typed_cells_under_a_frozen_header(configured):
    pq.write_table(TABLE, configured.folder / "in.parquet")

    configured.run("batch", "in.parquet", *ANY_ROW, "--schema", "schema.json", "--output", "out.xlsx")

    sheet = openpyxl.load_workbook(configured.folder / "out.xlsx").active
    cells = {name.value: cell for name, cell in zip(sheet[1], sheet[2], strict=True)}
    wanted = {
        "large": "007",
        "flag": False,
        "small": -7,
        "id": str(2**63 - 1),
        "price": -12.5,
        "day": datetime.datetime(2024, 2, 29),
        "clock": MOMENT.time(),
        "local": MOMENT,
        "tags": '["a",null]',
        "team": "=1+1",
        "score": 3,
    }
    assert {name: cells[name].value for name in wanted} == wanted
    assert (cells["team"].data_type, cells["price"].number_format, sheet.freeze_panes) == ("s", "0.00", "A2")
    assert sheet.column_dimensions[cells["local"].column_letter].width > len("2024-02-29 18:05:01")


def test_a_workbooks_values_and_formats_come_back(configured):
    cells = [
        (0.0449, "0%"),
        (501, "00000"),
        (MOMENT, "d mmm yyyy"),
        (True, "General"),
        ("+44 call", "General"),
    ]
    book = openpyxl.Workbook()
    book.active.append(["rate", "zip", "day", "paid", "text"])
    for column, (value, code) in enumerate(cells, 1):
        book.active.cell(2, column, value).number_format = code
    book.save(configured.folder / "in.xlsx")

    configured.run("batch", "in.xlsx", "--template", "{{ text }}", "--output", "out.xlsx")

    row = openpyxl.load_workbook(configured.folder / "out.xlsx").active[2]
    assert [(cell.value, cell.number_format) for cell in row[:5]] == cells


def test_gzip_goes_in_and_comes_out(configured):
    (configured.folder / "in.csv.gz").write_bytes(
        gzip.compress(b"id,intent\n1,a\n") + gzip.compress(b"2,b\n")
    )

    configured.run("batch", "in.csv.gz", "--output", "out.jsonl.gz")

    lines = gzip.decompress((configured.folder / "out.jsonl.gz").read_bytes()).splitlines()
    assert [json.loads(line)["input"]["intent"] for line in lines] == ["a", "b"]
