"""Python's values as JSON."""

import dataclasses
import datetime
import enum
import json
import math
import os
from collections.abc import Mapping
from typing import Any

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
    # The text of a frame or an array leaves most of it out.
    if library == "pandas" and kind == "DataFrame":
        return value.to_dict("records")
    for method in ("tolist", "to_dicts", "to_pylist", "to_list"):
        if library in ("numpy", "pandas", "polars", "pyarrow") and hasattr(value, method):
            listed = getattr(value, method)()
            return str(value) if type(listed) is type(value) else listed
    simpler = plain(value)
    return str(value) if simpler is value else simpler


def _finite(value: Any) -> Any:
    """`value` with NaN as null, infinity as text, and every key as text."""
    if isinstance(value, float):
        return None if math.isnan(value) else str(value) if math.isinf(value) else value
    if isinstance(value, dict):
        return {_key(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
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
