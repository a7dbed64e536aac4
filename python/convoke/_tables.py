"""Each kind of input: its rows, and the same kind with columns added.

No library is imported here unless the caller's value is one of its own.
"""

import abc
import collections
import dataclasses
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _floats, _json
from ._native import Error

# What the runtime calls the one cell of a row that is just text.
BARE = "intent"


@dataclasses.dataclass
class Column:
    values: Sequence[Any]
    # The JSON type of its values, if that is known.
    kind: str | None = None


class Table(abc.ABC):
    """Rows in memory."""

    # Each column's name as text.
    names: list[str]

    @abc.abstractmethod
    def records(self) -> Iterable[Any]:
        """A dict or a string for each row."""

    @abc.abstractmethod
    def extended(self, positions: list[int], kept: dict[str, str], added: dict[str, Column]) -> Any:
        """The rows at `positions`, with the `kept` columns under their new names, then the `added`."""

    @abc.abstractmethod
    def new(self, columns: dict[str, Column]) -> Any:
        """Other rows, in a table of the same kind."""


class Dicts(Table):
    def __init__(self, items: Iterable[Any]) -> None:
        self._items = [self._item(item) for item in items]
        self._rows = [item if isinstance(item, dict) else {BARE: item} for item in self._items]
        self.names = list(map(str, dict.fromkeys(name for row in self._rows for name in row)))

    @staticmethod
    def _item(item: Any) -> Any:
        if isinstance(item, dict | str):
            return item
        if isinstance(item, Mapping) or hasattr(item, "model_dump") or dataclasses.is_dataclass(item):
            return _json.plain(item)
        if isinstance(item, tuple) and hasattr(item, "_asdict"):
            return item._asdict()
        if isinstance(item, list | tuple):
            raise Error(f"a row is a dict or a string, and {item!r:.80} has no names for its values")
        return item

    def records(self) -> Iterable[Any]:
        if any(isinstance(item, dict) for item in self._items):
            return self._rows
        return map(_json.text, self._items)

    def extended(self, positions: list[int], kept: dict[str, str], added: dict[str, Column]) -> Any:
        rows = [self._rows[at] for at in positions]
        if any(kept.get(name) != name for name in self.names):
            rows = [{kept[str(name)]: it for name, it in row.items() if str(name) in kept} for row in rows]
        return [row | more for row, more in zip(rows, self.new(added), strict=True)]

    def new(self, columns: dict[str, Column]) -> Any:
        rows = zip(*(column.values for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]


class Pandas(Table):
    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, [str(name) for name in frame.columns]

    def records(self) -> Iterable[Any]:
        columns = [
            cells.astype(object).where(cells.notna(), None).tolist()
            for _, cells in _floats.widened(self._frame).items()
        ]
        rows = zip(*columns, strict=True) if columns else [()] * len(self._frame)
        return (dict(zip(self.names, row, strict=True)) for row in rows)

    def extended(self, positions: list[int], kept: dict[str, str], added: dict[str, Column]) -> Any:
        table = self._frame if positions == list(range(len(self._frame))) else self._frame.take(positions)
        table = table.iloc[:, [at for at, name in enumerate(self.names) if name in kept]].copy()
        table = table.rename(columns={old: new for old, new in kept.items() if old != new})
        for name, column in added.items():
            table[name] = self._series(column).set_axis(table.index)
        return table

    def new(self, columns: dict[str, Column]) -> Any:
        return sys.modules["pandas"].DataFrame(
            {name: self._series(column) for name, column in columns.items()}
        )

    @staticmethod
    def _series(column: Column) -> Any:
        series = sys.modules["pandas"].Series
        # Types that can hold a missing value, so that a failed row changes no column's type.
        dtype = {"boolean": "boolean", "integer": "Int64", "number": "float64"}.get(column.kind or "")
        if dtype:
            try:
                return series(column.values, dtype=dtype)
            except (TypeError, ValueError, OverflowError):
                pass
        is_nested = any(isinstance(it, Iterable) and not isinstance(it, str) for it in column.values)
        return series(column.values, dtype=object if is_nested or dtype else None)


class Polars(Table):
    def __init__(self, frame: Any) -> None:
        self._frame, self.names = frame, frame.columns

    def records(self) -> Iterable[Any]:
        rows: Iterable[Any] = _floats.widened(self._frame).iter_rows(named=True)
        return rows

    def extended(self, positions: list[int], kept: dict[str, str], added: dict[str, Column]) -> Any:
        table = self._frame.select(
            column.gather(positions).alias(kept[column.name]) for column in self._frame if column.name in kept
        )
        return sys.modules["polars"].DataFrame([*table, *self.new(added)])

    def new(self, columns: dict[str, Column]) -> Any:
        return sys.modules["polars"].DataFrame(
            [self._series(name, column) for name, column in columns.items()]
        )

    @staticmethod
    def _series(name: str, column: Column) -> Any:
        polars, values = sys.modules["polars"], [_json.plain(it) for it in column.values]
        dtypes = {
            "boolean": polars.Boolean,
            "integer": polars.Int64,
            "number": polars.Float64,
            "string": polars.String,
        }
        try:
            if column.kind in dtypes or not values:
                return polars.Series(name, values, dtype=dtypes.get(column.kind or ""))
            # A series goes by its first value, and would drop the fields that only later ones have.
            return polars.from_dicts([{name: it} for it in values], infer_schema_length=None)[name]
        except (TypeError, ValueError, OverflowError, polars.exceptions.PolarsError):
            return polars.Series(name, _as_text(values), dtype=polars.String)


class Arrow(Table):
    def __init__(self, table: Any) -> None:
        self._table, self.names = table, table.column_names

    def records(self) -> Iterable[Any]:
        rows: Iterable[Any] = _floats.widened(self._table).to_pylist()
        return rows

    def extended(self, positions: list[int], kept: dict[str, str], added: dict[str, Column]) -> Any:
        table = self._table
        if positions != list(range(len(table))):
            pyarrow = sys.modules["pyarrow"]
            try:
                table = table.take(pyarrow.array(positions, "int64"))
            except NotImplementedError:
                # `take` lacks some types, such as string_view, but every type can be sliced.
                join = pyarrow.concat_tables if isinstance(table, pyarrow.Table) else pyarrow.concat_batches
                table = join([table.slice(0, 0), *(table.slice(at, 1) for at in positions)])
        if list(kept.values()) != self.names:
            table = table.select(list(kept)).rename_columns(list(kept.values()))
        for name, column in added.items():
            table = table.append_column(name, self._array(column))
        return table

    def new(self, columns: dict[str, Column]) -> Any:
        return type(self._table).from_pydict({name: self._array(column) for name, column in columns.items()})

    @staticmethod
    def _array(column: Column) -> Any:
        pyarrow, values = sys.modules["pyarrow"], [_json.plain(it) for it in column.values]
        types = {"boolean": "bool", "integer": "int64", "number": "float64", "string": "string"}
        try:
            return pyarrow.array(values, types.get(column.kind or ""))
        except (TypeError, ValueError, OverflowError):
            return pyarrow.array(_as_text(values), "string")


def _as_text(values: list[Any]) -> list[str | None]:
    """For values that share no type."""
    return [it if it is None or isinstance(it, str) else _json.dumps(it) for it in values]


def _is(value: object, library: str, *kinds: str) -> bool:
    return library in sys.modules and isinstance(
        value, tuple(getattr(sys.modules[library], it) for it in kinds)
    )


def of(rows: Any) -> Table | None:
    """The table that `rows` is, or None for a path."""
    if isinstance(rows, str | os.PathLike):
        return None
    table: Table
    if _is(rows, "pandas", "DataFrame"):
        table = Pandas(rows)
    elif _is(rows, "pandas", "Series"):
        table = Pandas(rows.to_frame(BARE if rows.name is None else rows.name))
    elif _is(rows, "polars", "DataFrame", "LazyFrame"):
        table = Polars(rows.lazy().collect())
    elif _is(rows, "polars", "Series"):
        table = Polars(rows.to_frame(rows.name or BARE))
    elif _is(rows, "pyarrow", "Table", "RecordBatch"):
        table = Arrow(rows)
    elif isinstance(rows, Iterable) and not isinstance(rows, Mapping | bytes):
        table = Dicts(rows)
    else:
        kinds = "a pandas or polars frame, an Arrow table, a list of dicts or strings, or a path"
        raise Error(f"a batch takes {kinds}, and not {type(rows).__name__}")
    for name, count in collections.Counter(table.names).items():
        if count > 1:
            raise Error(f"{count} columns are called `{name}`; rename all but one")
    return table
