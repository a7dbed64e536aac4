"""Python's values as JSON."""

import collections
import dataclasses
import datetime
import enum
import json
import math
import os
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from . import _floats

_SCALARS = frozenset({str, int, float, bool, type(None)})


def plain(value: Any) -> Any:
    """`value` with its models, dataclasses, enums and collections as dicts, lists and scalars. Dates stay."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, Mapping):
        return {_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        # In a fixed order, or a row would be another in each process.
        return sorted((plain(item) for item in value), key=repr)
    if isinstance(value, type):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return plain(value.model_dump())
    return value


def _key(key: object) -> str:
    return str(plain(key))


def _spelled(value: Any) -> Any:
    """What stands in JSON for a value that is not JSON's own."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "pandas" and kind in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Iterator):
        raise TypeError("an iterator can be read only once, so it is left to `_finite`, which is not retried")
    if isinstance(value, KeysView | ValuesView | ItemsView | collections.deque | range):
        return list(value)
    value = _floats.widened(value)
    # The text of a frame or an array leaves most of it out.
    if library == "pandas" and kind in ("DataFrame", "Series"):
        return _labelled(value)
    for method in ("tolist", "to_dicts", "to_pylist", "to_list"):
        if library in ("numpy", "pandas", "polars", "pyarrow") and hasattr(value, method):
            listed = getattr(value, method)()
            return str(value) if type(listed) is type(value) else listed
    simpler = plain(value)
    return str(value) if simpler is value else simpler


def _labelled(table: Any) -> Any:
    """A pandas series or frame, with its index unless that only numbers the rows."""
    index = table.index
    if index.names == [None] and index.tolist() == list(range(len(index))):
        return table.tolist() if table.ndim == 1 else table.to_dict("records")
    if table.ndim == 1:
        if index.is_unique and index.nlevels == 1:
            return table.to_dict()
        table = table.to_frame("value" if table.name is None else table.name)
    names: list[object] = []
    for name in index.names:
        name = "index" if name is None else name
        while name in names or name in table.columns:
            name = f"{name}_"
        names.append(name)
    return table.rename_axis(index=names).reset_index().to_dict("records")


def _finite(value: Any) -> Any:
    """`value` with NaN as null, infinity as text, and every key as text."""
    if isinstance(value, float):
        return None if math.isnan(value) else str(value) if math.isinf(value) else value
    if isinstance(value, dict):
        return {_key(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [_finite(item) for item in value]
    return value if value is None or isinstance(value, str | int) else _finite(_spelled(value))


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_spelled
).encode


def dumps(value: object) -> str:
    """One line of JSON. What JSON has no type for becomes text."""
    try:
        return _encode(value)
    except (TypeError, ValueError):
        return _encode(_finite(value))


def text(value: object) -> str:
    """A scalar as a cell would show it. A missing value is empty."""
    spelled = _finite(value)
    return "" if spelled is None else spelled if isinstance(spelled, str) else _encode(spelled)


def encodable(text: str) -> str:
    """`text` without halves of surrogate pairs, which UTF-8 can't carry."""
    return text.encode(errors="replace").decode()
