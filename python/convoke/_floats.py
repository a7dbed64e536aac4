"""Narrow floats as the doubles that print the same: 19.99, where a plain cast gives 19.989999771118164."""

import sys
from collections.abc import Callable
from typing import Any


def widened(value: Any) -> Any:
    """A frame, column, array or scalar with its narrow floats widened. Any other value is unchanged."""
    library = type(value).__module__.partition(".")[0]
    if library == "numpy" and hasattr(value, "astype") and _is_narrow(value.dtype):
        return value.astype(str).astype(float)
    if library == "pandas" and hasattr(value, "iloc"):
        return _pandas(value)
    if library == "polars" and hasattr(value, "to_dicts"):
        return value.with_columns(map(widened, value))
    if library == "polars" and hasattr(value, "dtype"):
        return _cast(
            value, value.dtype, _polars_type, sys.modules[library].String, sys.modules[library].Float64
        )
    if library == "pyarrow" and hasattr(value, "column_names"):
        for at, column in enumerate(value.columns):
            if (wide := widened(column)) is not column:
                value = value.set_column(at, value.column_names[at], wide)
    elif library == "pyarrow" and hasattr(value, "to_pylist"):
        return _cast(
            value, value.type, _arrow_type, sys.modules[library].string(), sys.modules[library].float64()
        )
    return value


def _is_narrow(dtype: Any) -> bool:
    return dtype.type in (sys.modules["numpy"].float16, sys.modules["numpy"].float32)


def _pandas(value: Any) -> Any:
    if value.ndim == 2:
        value = value.copy(deep=False)
        for at, (_, column) in enumerate(list(value.items())):
            if (wide := _pandas(column)) is not column:
                value.isetitem(at, wide.array)
        return value
    dtype = getattr(value.dtype, "categories", value).dtype
    if hasattr(value.dtype, "pyarrow_dtype"):
        cells = type(value.array)(widened(sys.modules["pyarrow"].array(value)))
    elif _is_narrow(dtype):
        cells = widened(value.to_numpy(dtype.type, na_value=float("nan")))
    else:
        return value
    return type(value)(cells, index=value.index, name=value.name)


def _cast(column: Any, dtype: Any, replaced: Callable[[Any, Any], Any], text: Any, double: Any) -> Any:
    as_text, as_double = replaced(dtype, text), replaced(dtype, double)
    return column if as_text == as_double else column.cast(as_text).cast(as_double)


def _polars_type(dtype: Any, new: Any) -> Any:
    """`dtype` with `new` in place of float32, at any depth."""
    polars = sys.modules["polars"]
    if isinstance(dtype, polars.List | polars.Array):
        return polars.List(_polars_type(dtype.inner, new))
    if isinstance(dtype, polars.Struct):
        return polars.Struct({it.name: _polars_type(it.dtype, new) for it in dtype.fields})
    return new if dtype == polars.Float32 else dtype


def _arrow_type(dtype: Any, new: Any) -> Any:
    """`dtype` with `new` in place of float32, at any depth."""
    arrow = sys.modules["pyarrow"]
    if isinstance(dtype, arrow.DictionaryType):
        return _arrow_type(dtype.value_type, new)
    if isinstance(dtype, arrow.MapType):
        return arrow.map_(dtype.key_type, _arrow_type(dtype.item_type, new))
    if isinstance(dtype, arrow.ListType | arrow.LargeListType | arrow.FixedSizeListType):
        return arrow.large_list(_arrow_type(dtype.value_type, new))
    if isinstance(dtype, arrow.StructType):
        return arrow.struct([it.with_type(_arrow_type(it.type, new)) for it in dtype])
    return new if dtype == arrow.float32() else dtype
