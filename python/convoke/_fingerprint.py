"""A digest of what a function does, so that a changed function outdates its answers.

It is taken from the bytecode and not from the source, whose file may have changed since it was imported.
Comments, line numbers and the number of a notebook's cell are no part of it. Nor is state, which calls may
change: lists, dicts, the attributes of mutable objects, and any variable that the code itself sets.
"""

import collections
import contextlib
import datetime
import dis
import enum
import functools
import hashlib
import inspect
import numbers
import pathlib
import re
import sys
import sysconfig
import types
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from . import _schema

_INSTALLED = ("<frozen ", *{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_CONSTANTS = (
    *(numbers.Number, enum.Enum, range, types.NoneType, types.EllipsisType, pathlib.PurePath, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
)
_METHODS = (classmethod, property, functools.cached_property, functools.partialmethod)
_IMMUTABLE_TYPE_FLAG = 1 << 8


def of(function: Callable[..., Any]) -> str:
    """Covers its code, and the constants and the user's own functions and classes that it refers to."""
    walk = _Walk()
    # Code that is found late may read or set what was passed early, so walk until nothing more is found.
    while True:
        read, written = len(walk.read), len(walk.written)
        walk.seen.clear()
        description = walk.describe(function)
        if len(walk.written) > written:
            # Some of the reads may have been found by way of state.
            walk.read.clear()
        elif len(walk.read) == read:
            return hashlib.sha256(ascii(description).encode()).hexdigest()


class _Walk:
    def __init__(self) -> None:
        self.seen: set[int] = set()
        # The attributes that the code reads, of whatever object.
        self.read: set[str] = set()
        # The names that it sets, each with the id of its module's globals, or with None for an attribute.
        self.written: set[tuple[int | None, str]] = set()

    def describe(self, value: Any) -> object:
        if isinstance(value, str | bytes):
            return repr(value)
        if isinstance(value, (_CONSTANTS, getattr(sys.modules.get("numpy"), "generic", ()))):
            return re.sub(r" at 0x\w+", "", repr(value))
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, frozenset):
            # Only constants: how the rest are described depends on the order, which each process chooses.
            return sorted(str(self.describe(it)) for it in value if isinstance(it, (str, bytes, _CONSTANTS)))
        if isinstance(value, types.CodeType):
            constants = self.describe(value.co_consts)
            return value.co_code, value.co_exceptiontable, value.co_names, value.co_freevars, constants
        if (parts := _parts(value)) is not None:
            return self.describe(parts)
        if not (callable(value) or _is_own_module(value) or _is_own_class(type(value))):
            return None
        is_first = not self.seen
        if id(value) in self.seen:
            return "again"
        self.seen.add(id(value))
        if isinstance(value, types.ModuleType):
            return self.describe(self._attributes(vars(value)))
        if isinstance(value, type):
            return self.describe(tuple(self._members(value)))
        wrapped = self.describe(inspect.getattr_static(value, "__wrapped__", None))
        if not isinstance(value, types.FunctionType):
            is_frozen = getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)
            fields = sorted(self.read & value.__dataclass_fields__.keys()) if is_frozen else ()
            return wrapped, self.describe((type(value), *(getattr(value, it, None) for it in fields)))
        if not is_first and _is_installed(value.__code__.co_filename):
            return wrapped, value.__qualname__
        defaults = value.__defaults__, tuple((value.__kwdefaults__ or {}).items())
        return self.describe((value.__code__, defaults, tuple(self._referred_to(value))))

    def _attributes(self, variables: dict[str, Any]) -> tuple[object, ...]:
        """Those of a module's variables that are read and never set."""
        names = sorted(self.read & variables.keys())
        self.written |= {(id(variables), it) for it in variables if (None, it) in self.written}
        return tuple((it, variables[it]) for it in names if (id(variables), it) not in self.written)

    def _members(self, kind: type) -> Iterator[object]:
        """Its methods, and those of its other attributes that are read; unless they are set."""
        for base in filter(_is_own_class, kind.__mro__):
            for name, member in (vars(base) | vars(base).get("__pydantic_fields__", {})).items():
                is_read = name in self.read or ("getattr" in self.read and not name.startswith("_"))
                is_used = is_read or callable(member) or isinstance(member, (_METHODS, enum.Enum))
                if is_used and (None, name) not in self.written:
                    yield name, member

    def _referred_to(self, function: types.FunctionType) -> Iterator[object]:
        """The values of the globals and the enclosing variables that it reads, and that are never set."""
        names, variables = _names(function.__code__), function.__globals__
        self.read |= names["LOAD_ATTR"] | names["LOAD_METHOD"] | (names["LOAD_GLOBAL"] & {"getattr"})
        self.written |= {(id(variables), name) for name in names["STORE_GLOBAL"]}
        self.written |= {(None, name) for name in names["STORE_ATTR"]}
        loaded = (name for name in sorted(names["LOAD_GLOBAL"]) if (id(variables), name) not in self.written)
        yield from map(variables.get, loaded)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name not in names["STORE_DEREF"]:
                # A variable that has no value yet has an empty cell.
                with contextlib.suppress(ValueError):
                    yield cell.cell_contents


def _parts(value: Any) -> tuple[object, ...] | None:
    """What it is made of, if it only holds other values."""
    if isinstance(value, functools.partial | functools.partialmethod):
        return value.func, value.args, tuple(value.keywords.items())
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__, type(value.__self__)
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return (value.func,)
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    return (value.default, value.default_factory) if _schema.is_field(value) else None


def _is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED) or "site-packages" in path or "dist-packages" in path


def _is_own_module(value: object) -> bool:
    if not isinstance(value, types.ModuleType) or value.__name__ in sys.builtin_module_names:
        return False
    return not _is_installed(vars(value).get("__file__") or "")


def _is_own_class(kind: type) -> bool:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return not kind.__flags__ & _IMMUTABLE_TYPE_FLAG and not _is_installed(path)


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> dict[str, set[str]]:
    """The names that each operation is applied to, in `code` and in the functions inside it."""
    names: dict[str, set[str]] = collections.defaultdict(set)
    is_instance = False
    for it in dis.get_instructions(code):
        if isinstance(it.argval, types.CodeType):
            for operation, inner in _names(it.argval).copy().items():
                names[operation] |= inner
        # `order.rate = …` on a local variable leaves the `rate` of classes and modules as it is.
        elif isinstance(it.argval, str) and not (it.opname == "STORE_ATTR" and is_instance):
            names[it.opname].add(it.argval)
        is_instance = "LOAD_FAST" in it.opname and not it.argrepr.endswith("cls")
    return names
