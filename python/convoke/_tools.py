"""Python functions as tools."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from . import _fingerprint, _schema
from ._native import Error

P = ParamSpec("P")
R = TypeVar("R")

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Tool(Generic[P, R]):
    """A function with what is declared about it. `tool` makes one, and it can still be called."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        repeatable: bool = False,
        version: object = None,
    ) -> None:
        if not callable(function):
            raise Error(f"a tool is a function, or the name of a built-in tool, and not {function!r:.80}")
        inner = function.func if isinstance(function, functools.partial) else function
        self.__wrapped__ = function
        self.name: str = name or getattr(inner, "__name__", type(inner).__name__)
        self.read_only, self.repeatable, self.version = read_only, repeatable, version
        if self.name == "<lambda>":
            raise Error("a lambda has no name; use `def`, or `convoke.tool(function, name=…)`")
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
        except (NameError, ValueError) as error:
            raise Error(f"the parameters of the tool `{self.name}` can't be read: {error}") from error
        # What a partial has bound, such as a key, is not the model's to change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self._parameters = {
            it.name: it for it in parameters if it.kind not in _VARIADIC and it.name not in bound
        }
        self._fields = fields = {
            name: _schema.declared(_hint(it), it.default, it.default is it.empty)
            for name, it in self._parameters.items()
        }
        try:
            self.schema = _schema.of_parameters(fields)
        except Error as error:
            raise Error(f"in the tool `{self.name}`, {error}") from None
        text, meanings = _split(inspect.getdoc(inner) or "", list(fields))
        for parameter, meaning in meanings.items():
            self.schema["properties"][parameter].setdefault("description", meaning)
        self.description = description or text or self.name.replace("_", " ")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__wrapped__(*args, **kwargs)

    def _request(self, number: int) -> dict[str, Any]:
        return {
            "number": number,
            "name": self.name,
            "description": self.description,
            "schema": self.schema,
            "code": _fingerprint.of(self.__wrapped__) if self.version is None else repr(self.version),
            "read_only": self.read_only,
            "repeatable": self.repeatable,
        }

    def _call(self, arguments: dict[str, Any]) -> object:
        """Calls it with a model's arguments, as the types that it asks for."""
        values = {name: _schema.convert(self._fields[name][0], it) for name, it in arguments.items()}
        values = _schema.with_defaults(values, self._parameters.values())
        by_place = (it for it in self._parameters.values() if it.kind is it.POSITIONAL_ONLY)
        function: Callable[..., object] = self.__wrapped__
        return function(*[values.pop(it.name, it.default) for it in by_place], **values)


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    repeatable: bool = False,
    version: object = None,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    repeatable: bool = False,
    version: object = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **declared: Any) -> Any:
    """Declares things about a tool. A plain function needs none of this, and counts as having side effects.

    Args:
        name: What the model calls it, in place of the function's name.
        description: In place of its docstring.
        read_only: It changes nothing, so its rows can be run again without `yes=True`.
        repeatable: It is safe to call again after a crash has cut a call short.
        version: Its answers are outdated when this changes, and no longer when its code does.
    """
    return functools.partial(Tool, **declared) if function is None else Tool(function, **declared)


def names_of(given: Callable[..., Any] | str, tools: list[Tool[..., Any]]) -> list[str]:
    """The names under which `tools` offer a function, which need not be its own."""
    if isinstance(given, str):
        return [given]
    found = [it for it in tools if _wraps(it, given)] or [given if isinstance(given, Tool) else Tool(given)]
    return [it.name for it in found]


def _wraps(outer: object, function: object) -> bool:
    inner = outer.func if isinstance(outer, functools.partial) else getattr(outer, "__wrapped__", None)
    return outer == function or (inner is not None and _wraps(inner, function))


def _hint(parameter: inspect.Parameter) -> Any:
    return Any if parameter.annotation is parameter.empty else parameter.annotation


def _split(docstring: str, parameters: list[str]) -> tuple[str, dict[str, str]]:
    """A docstring without what it says of each parameter, in Google's style or Sphinx's; and that."""
    meanings = {}
    for name in parameters:
        start = rf"(?:^( +){name}(?: \(.*?\))?:|^():param (?:\S+ )?{name}:)"
        found = re.search(start + r"(.*(?:\n(?:\1|\2) +\S.*)*)\n?", docstring, re.MULTILINE)
        if found:
            meanings[name] = " ".join(found[3].split())
            docstring = docstring[: found.start()] + docstring[found.end() :]
    return re.sub(r"(?m)^(?:Args|Arguments|Parameters):(?:\n\n|\n?\Z)", "", docstring).strip(), meanings
