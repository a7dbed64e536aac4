"""A digest of what a function does, so that a changed function outdates its answers.

It is taken from the bytecode and not from the source, whose file may have changed since it was imported.
Comments, line numbers and the number of a notebook's cell are no part of it.
"""

import contextlib
import dis
import enum
import functools
import hashlib
import inspect
import sysconfig
import types
from collections.abc import Callable, Iterator
from typing import Any

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_CONSTANTS = (str, bytes, int, float, complex, enum.Enum, types.NoneType, types.EllipsisType)


def of(function: Callable[..., Any]) -> str:
    """Covers its code, and the constants and the user's own functions and classes that it refers to."""
    return hashlib.sha256(ascii(_describe(function, set())).encode()).hexdigest()


def _describe(value: Any, seen: set[int]) -> object:
    if isinstance(value, _CONSTANTS):
        return repr(value)
    if isinstance(value, tuple):
        return [_describe(item, seen) for item in value]
    if isinstance(value, frozenset):
        return sorted(repr(item) for item in value if isinstance(item, _CONSTANTS))
    if isinstance(value, types.CodeType):
        constants = _describe(value.co_consts, seen)
        return value.co_code, value.co_exceptiontable, value.co_names, value.co_freevars, constants
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, tuple(value.keywords.items())), seen)
    if isinstance(value, types.MethodType):
        return _describe((value.__func__, type(value.__self__)), seen)
    if isinstance(value, staticmethod | classmethod):
        return _describe(value.__func__, seen)
    if not callable(value):
        # Lists, dicts and other objects are state, which calls may change.
        return None
    is_first = not seen
    if id(value) in seen:
        return "again"
    seen.add(id(value))
    if isinstance(value, type):
        methods = [it for base in value.__mro__ for it in vars(base).values() if _is_own_function(it)]
        return _describe(tuple(methods), seen)
    wrapped = _describe(inspect.getattr_static(value, "__wrapped__", None), seen)
    if not isinstance(value, types.FunctionType):
        return wrapped, _describe(type(value), seen)
    if not is_first and not _is_own_function(value):
        return wrapped, value.__qualname__
    defaults = value.__defaults__, tuple((value.__kwdefaults__ or {}).items())
    return _describe((value.__code__, defaults, tuple(_referred_to(value))), seen)


def _is_own_function(value: object) -> bool:
    function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    return isinstance(function, types.FunctionType) and not function.__code__.co_filename.startswith(
        _INSTALLED
    )


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)


def _referred_to(function: types.FunctionType) -> Iterator[object]:
    """The values of the globals and the enclosing variables that it reads and never sets."""
    instructions = list(_instructions(function.__code__))
    written = {it.argval for it in instructions if it.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    attributes = sorted({it.argval for it in instructions if it.opname in ("LOAD_ATTR", "LOAD_METHOD")})
    for name in sorted({it.argval for it in instructions if it.opname == "LOAD_GLOBAL"} - written):
        value = function.__globals__.get(name)
        yield value
        if isinstance(value, types.ModuleType):
            yield from filter(_is_own_function, map(vars(value).get, attributes))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name not in written:
            # A variable that has no value yet has an empty cell.
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
