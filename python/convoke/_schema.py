"""Type hints as JSON Schemas, and JSON as values of those types."""

import collections.abc
import dataclasses
import datetime
import decimal
import enum
import json
import operator
import pathlib
import types
import typing
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from ._native import Error

Schema = dict[str, Any]

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
# Types that travel as text: their schema's format, and what reads them.
_TEXTS: dict[type, tuple[str | None, Callable[[str], object]]] = {
    datetime.datetime: ("date-time", datetime.datetime.fromisoformat),
    datetime.date: ("date", datetime.date.fromisoformat),
    datetime.time: ("time", datetime.time.fromisoformat),
    uuid.UUID: ("uuid", uuid.UUID),
    pathlib.Path: (None, pathlib.Path),
}
_LISTS: dict[object, type] = {
    list: list,
    set: set,
    frozenset: frozenset,
    tuple: tuple,
    collections.abc.Sequence: list,
    collections.abc.Iterable: list,
}
_UNIONS = (typing.Union, types.UnionType)
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
# For each JSON type, the constraints of Pydantic and annotated-types, and their keywords in a schema.
_CONSTRAINTS = {
    "integer": _BOUNDS | {"multiple_of": "multipleOf"},
    "number": _BOUNDS | {"multiple_of": "multipleOf"},
    "string": {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}


def _is_model(hint: object) -> bool:
    return isinstance(hint, type) and hasattr(hint, "model_json_schema")


def is_field(value: object) -> bool:
    """Whether it was made by Pydantic's `Field`."""
    return any(
        it.__name__ == "FieldInfo" and it.__module__ == "pydantic.fields" for it in type(value).__mro__
    )


def declared(hint: Any, default: Any, is_required: bool) -> tuple[Any, bool]:
    """A parameter's or a field's type, and whether it is required. A `Field` as its default affects both."""
    return (Annotated[hint, default], default.is_required()) if is_field(default) else (hint, is_required)


def with_defaults(values: dict[str, Any], fields: Iterable[Any]) -> dict[str, Any]:
    """Adds the default inside each missing value's `Field`, since Python would pass the `Field` itself."""
    missing = (it for it in fields if it.name not in values and is_field(it.default))
    return values | {it.name: it.default.get_default(call_default_factory=True) for it in missing}


def _unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """`hint` without what only wraps a type; and its annotations, innermost first."""
    notes: list[Any] = []
    while True:
        if get_origin(hint) in (Annotated, typing.Required, typing.NotRequired):
            notes[:0] = [
                it for note in get_args(hint)[1:] for it in (note, *(note.metadata if is_field(note) else ()))
            ]
            hint = get_args(hint)[0]
        elif isinstance(hint, typing.NewType):
            hint = hint.__supertype__
        elif type(hint).__name__ == "TypeAliasType":
            hint = hint.__value__
        else:
            return type(None) if hint is None else hint, notes


def _constrained(schema: Schema, notes: list[Any]) -> Schema:
    if "anyOf" in schema:
        return schema | {"anyOf": [_constrained(option, notes) for option in schema["anyOf"]]}
    for name, keyword in _CONSTRAINTS.get(str(schema.get("type")), {}).items():
        for note in notes:
            if (limit := getattr(note, name, None)) is not None:
                limit = (
                    float(limit) if isinstance(limit, decimal.Decimal) else getattr(limit, "pattern", limit)
                )
                schema = schema | {keyword: limit}
    return schema


_known_fields: dict[type, dict[str, tuple[Any, bool]]] = {}


def _fields(hint: Any) -> dict[str, tuple[Any, bool]] | None:
    """The type of each field of a dataclass or a TypedDict, and whether it is required."""
    is_dataclass = isinstance(hint, type) and dataclasses.is_dataclass(hint)
    if not is_dataclass and not (isinstance(hint, type) and hasattr(hint, "__required_keys__")):
        return None
    if hint not in _known_fields:
        try:
            hints = typing.get_type_hints(hint, include_extras=True)
        except NameError as error:
            raise Error(f"the type hints of `{hint.__name__}` can't be read: {error}") from error
        if is_dataclass:
            given = (field for field in dataclasses.fields(hint) if field.init)
            _known_fields[hint] = {
                it.name: declared(
                    hints[it.name], it.default, it.default is it.default_factory is dataclasses.MISSING
                )
                for it in given
            }
        else:
            _known_fields[hint] = {name: (it, name in hint.__required_keys__) for name, it in hints.items()}
    return _known_fields[hint]


def field_names(hint: Any) -> list[str] | None:
    """The attributes of a model or a dataclass, which aliases may set apart from its schema's properties."""
    if _is_model(hint):
        return None if hint.__pydantic_root_model__ else list(hint.model_fields)
    return [field.name for field in dataclasses.fields(hint)] if dataclasses.is_dataclass(hint) else None


class _Writer:
    """Writes one schema. Pydantic's definitions are gathered at its root, where their references point."""

    def __init__(self) -> None:
        self.definitions: Schema = {}
        self.within: list[object] = []

    def root(self, schema: Schema) -> Schema:
        return {**schema, "$defs": self.definitions} if self.definitions else schema

    def of_fields(self, fields: Mapping[str, tuple[Any, bool]]) -> Schema:
        return {
            "type": "object",
            "properties": {name: self.of(hint) for name, (hint, _) in fields.items()},
            "required": [name for name, (_, is_required) in fields.items() if is_required],
            "additionalProperties": False,
        }

    def of(self, hint: Any) -> Schema:
        hint, notes = _unwrapped(hint)
        texts = [note if isinstance(note, str) else getattr(note, "description", None) for note in notes]
        description = " ".join(filter(None, texts))
        return _constrained(self.of_bare(hint), notes) | ({"description": description} if description else {})

    def of_bare(self, hint: Any) -> Schema:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if hint in (Any, object):
            return {}
        if origin in _UNIONS:
            return {"anyOf": [self.of(option) for option in arguments]}
        if origin is Literal or isinstance(hint, enum.EnumMeta):
            values = [it.value if isinstance(it, enum.Enum) else it for it in arguments or hint]
            kinds = {_JSON_TYPES.get(type(value)) for value in values}
            return ({"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}) | {"enum": values}
        if hint in _JSON_TYPES:
            return {"type": _JSON_TYPES[hint]}
        if hint is decimal.Decimal:
            return {"type": "number"}
        if hint in _TEXTS:
            return {"type": "string"} | ({"format": _TEXTS[hint][0]} if _TEXTS[hint][0] else {})
        if origin is tuple and arguments and arguments[-1] is not ...:
            items, count = [self.of(item) for item in arguments], len(arguments)
            return {"type": "array", "prefixItems": items, "minItems": count, "maxItems": count}
        if origin in _LISTS:
            return {"type": "array", "items": self.of(arguments[0]) if arguments else {}}
        if origin in (dict, Mapping):
            return {"type": "object"} | ({"additionalProperties": self.of(arguments[1])} if arguments else {})
        if _is_model(hint):
            schema: Schema = hint.model_json_schema()
            for name, definition in schema.pop("$defs", {}).items():
                if self.definitions.setdefault(name, definition) != definition:
                    raise Error(f"two types in one schema are called `{name}`; rename one")
            return schema
        fields = _fields(hint)
        if fields is None:
            raise Error(
                f"`{hint}` has no JSON Schema; use JSON's types, an Enum, a dataclass or a Pydantic model"
            )
        if hint in self.within:
            raise Error(f"`{hint.__name__}` contains itself, which only a Pydantic model may")
        self.within.append(hint)
        schema = self.of_fields(fields)
        self.within.pop()
        return schema


def of_type(hint: Any) -> Schema:
    """The schema of `hint`'s values. A dict is taken to be a schema already."""
    if isinstance(hint, dict):
        return hint
    if isinstance(hint, list | set):
        raise Error("`output` is a type or a JSON Schema; for a list of possible answers, use `labels`")
    writer = _Writer()
    return writer.root(writer.of(hint))


def of_parameters(parameters: Mapping[str, tuple[Any, bool]]) -> Schema:
    """The schema of an object with these fields: each one's type, and whether it is required."""
    writer = _Writer()
    return writer.root(writer.of_fields(parameters))


def convert(hint: Any, value: Any) -> Any:
    """`value`, which matches the schema of `hint`, as that type. Raises if the type refuses it."""
    hint, notes = _unwrapped(hint)
    value = _convert_bare(hint, value)
    # A schema can't bound a date or a time.
    for note in notes if isinstance(value, datetime.date | datetime.time) else ():
        for name, keyword in _BOUNDS.items():
            if (limit := getattr(note, name, None)) is not None and not getattr(operator, name)(value, limit):
                raise ValueError(f"{value} is beyond the {keyword} of {limit}")
    return value


def _convert_bare(hint: Any, value: Any) -> Any:
    if _is_model(hint):
        # From text, since a strict model takes a date or an enum from JSON alone.
        return hint.model_validate_json(json.dumps(value))
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint in (Any, object):
        return value
    if origin in _UNIONS:
        return _first_fit(arguments, value)
    if origin is Literal:
        return arguments[[it.value if isinstance(it, enum.Enum) else it for it in arguments].index(value)]
    if isinstance(hint, enum.EnumMeta):
        return hint(value)
    if hint in _JSON_TYPES and type(value) is hint:
        return value
    if hint in (int, float) and type(value) in (int, float) and (hint is float or value == int(value)):
        return hint(value)
    if hint is decimal.Decimal and type(value) in (int, float):
        return decimal.Decimal(str(value))
    if hint in _TEXTS:
        return _TEXTS[hint][1](value)
    if origin in _LISTS and isinstance(value, list):
        is_fixed = origin is tuple and arguments and arguments[-1] is not ...
        hints = arguments if is_fixed else [arguments[0] if arguments else Any] * len(value)
        return _LISTS[origin](convert(*pair) for pair in zip(hints, value, strict=True))
    if origin in (dict, Mapping) and isinstance(value, dict):
        keys, items = arguments or (str, Any)
        return {
            convert(keys, json.loads(k) if keys in (int, float) else k): convert(items, v)
            for k, v in value.items()
        }
    fields = _fields(hint)
    if fields is not None and isinstance(value, dict) and value.keys() <= fields.keys():
        values = {name: convert(fields[name][0], item) for name, item in value.items()}
        return hint(
            **with_defaults(
                values, (it for it in getattr(hint, "__dataclass_fields__", {}).values() if it.name in fields)
            )
        )
    raise TypeError(f"{value!r:.80} is not of the type {getattr(hint, '__name__', hint)}")


def _first_fit(options: tuple[Any, ...], value: Any) -> Any:
    if type(value) in options and type(value) in _JSON_TYPES:
        return value
    refusals = []
    for option in options:
        try:
            return convert(option, value)
        except (TypeError, ValueError) as error:
            refusals.append(error)
    raise refusals[0]


def json_type(schema: Any, root: Schema) -> str | None:
    """The one type, apart from null, that `schema` allows, if it has no format."""
    if not isinstance(schema, dict) or "format" in schema:
        return None
    if "$ref" in schema:
        target = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2])
        return json_type(target, {})
    stated = schema.get("type", [])
    kinds = {json_type(option, root) for option in schema.get("anyOf", [])}
    kinds = (kinds | set([stated] if isinstance(stated, str) else stated)) - {"null"}
    return kinds.pop() if len(kinds) == 1 else None
