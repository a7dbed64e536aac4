"""Agents and pipelines."""

import asyncio
import contextlib
import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, TypeVar, Unpack, overload

from . import _json, _options, _schema
from ._batch import Batch, typed
from ._native import Error
from ._options import AgentOptions, BatchOptions, ModelOptions, Overrides, RunOptions
from ._results import Estimate, Run
from ._tools import Tool, names_of
from ._work import Work


class _Frame(Protocol):
    """A pandas or polars frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


F = TypeVar("F", bound=_Frame)
Rows = list[dict[str, Any]]
Listed = _options.Path | Sequence[Any] | Iterator[Any]

# The run that was interrupted, for each request, so that the same call goes on with it.
_interrupted: dict[str, str] = {}


def _take_overrides(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in Overrides.__optional_keys__ if name in options}


class _Description:
    """What the runtime needs to make an agent."""

    def __init__(self, name: str | None, overrides: Mapping[str, Any]) -> None:
        self.name = name
        self.overrides: dict[str, Any] = {}
        # None for an agent of the config.
        self.built: dict[str, Any] | None = None
        self.tools: list[Tool[..., Any]] = []
        self.delegates: list[_Description] = []
        self._override(overrides)

    def _override(self, overrides: Mapping[str, Any]) -> None:
        given = {name: value for name, value in overrides.items() if value is not None}
        _options.check_together(given)
        if given.keys() & {"schema", "labels"}:
            given = {"schema": None, "labels": None} | given
        if isinstance(given.get("labels"), str):
            given["labels"] = given["labels"].split(",")
        elif given.get("labels") is not None and not isinstance(given["labels"], Mapping):
            labels = given["labels"]
            given["labels"] = _json.plain(
                labels if isinstance(labels, set | frozenset) else _options.listed(labels)
            )
        if "schema" in given:
            given["output_schema"] = None if given["schema"] is None else _schema.of_type(given["schema"])
        self.overrides = self.overrides | given

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        changed = copy.copy(self)
        changed._override(overrides)
        return changed

    @property
    def output(self) -> Any:
        """The type of its answers, unless they are plain JSON."""
        schema = self.overrides.get("schema")
        return None if isinstance(schema, dict) else schema

    def request(self, tools: list[Tool[..., Any]], default_name: str = "agent") -> dict[str, Any]:
        """Adds its functions, and its delegates', to `tools`, and refers to them by their places there."""
        given, built = self.overrides, None
        if self.built is not None:
            functions = [tool._request(len(tools) + at) for at, tool in enumerate(self.tools)]
            tools += self.tools
            # As the command's flags do, these hold for delegates too.
            shared = {name: given[name] for name in ("tier", "max_tokens") if name in given}
            model = {name: given[name] for name in ("model", "price") if name in given}
            delegates = []
            for number, delegate in enumerate(self.delegates, 1):
                has_model = delegate.built is None or delegate.overrides.get(
                    "model", given.get("model")
                ) != given.get("model")
                inherited = shared if has_model else shared | model
                missing: dict[str, Any] = {
                    name: it for name, it in inherited.items() if name not in delegate.overrides
                }
                delegates.append(
                    delegate.changed(missing).request(tools, f"{self.name or default_name}_{number}")
                )
            built = self.built | {"functions": functions, "delegates": delegates}
        choice = {name: given.get(name) for name in ("model", "max_tokens", "tier", "output_schema")} | {
            "id": self.name or (default_name if built else None),
            "system_message": given.get("system"),
            "price": _options.price(given.get("price")),
        }
        return {"choice": choice, "labels": given.get("labels"), "built": built}


class Agent:
    """A model, a system message, tools and limits. It can be used for any number of calls.

    Args:
        model: `PROVIDER/NAME`, or a model of the config. By default, its `default_model` or CONVOKE_MODEL.
        system: The system message.
        tools: Functions, plain or async; and the names of built-in or configured tools.
        output: The type of its answers: a Pydantic model, a dataclass, another type hint, or a JSON Schema.
        labels: In place of `output`, the answers to choose from, or a dict with their meanings.
        delegates: The agents that it may hand work to.
        description: What it is for, as agents that delegate to it are told.
        name: What the loom, and agents that delegate to it, call it.
        require_approval: The tools, as functions or names, whose calls wait for `convoke approve`.
        **options: `price`, `max_tokens` and `tier`; and wards, such as `max_turns` and `timeout` in seconds.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        system: str | None = None,
        tools: Iterable[Callable[..., Any] | str] = (),
        output: Any = None,
        labels: Iterable[str] | Mapping[str, str] | None = None,
        delegates: Iterable["Agent"] = (),
        description: str = "",
        name: str | None = None,
        require_approval: Iterable[Callable[..., Any] | str] | Callable[..., Any] = (),
        **options: Unpack[AgentOptions],
    ) -> None:
        given = _options.known(options, AgentOptions)
        if output is not None and labels is not None:
            raise Error("`labels` and `output` can't be used together")
        overrides = {"model": model, "system": system, "schema": output, "labels": labels}
        overrides |= {key: given.get(key) for key in ModelOptions.__optional_keys__}
        self._description = _Description(name, overrides)
        tools, delegates = _options.listed(tools or ()), _options.listed(delegates or ())
        if not all(isinstance(delegate, Agent) for delegate in delegates):
            raise Error("`delegates` are agents; for one of the config, use `convoke.agent(NAME)`")
        self._description.delegates = [delegate._description for delegate in delegates]
        self._description.tools = [
            it if isinstance(it, Tool) else Tool(it) for it in tools if not isinstance(it, str)
        ]
        self._description.built = {
            "description": description,
            "named_tools": [tool for tool in tools if isinstance(tool, str)],
            "require_approval": [
                name
                for it in _options.listed(require_approval or ())
                for name in names_of(it, self._description.tools)
            ],
            "wards": _options.wards(given),
        }

    def __repr__(self) -> str:
        name, model = self._description.name, self._description.overrides.get("model")
        return f"Agent(name={name!r}, model={model!r})"

    def run(self, intent: str = "", **options: Unpack[RunOptions]) -> Run:
        """Gives it one intent. A run that fails is returned like any other: look at its `status`.

        The keywords are the flags of `convoke run`. `resume` is the id of a run to go on with, in place of an
        intent. After an interruption, the same call goes on by itself.
        """
        with self._running(intent, options) as (work, output):
            return Run._of(work.wait(), typed(output))

    async def run_async(self, intent: str = "", **options: Unpack[RunOptions]) -> Run:
        """`run`, without blocking the event loop. Async tools run on this loop."""
        with self._running(intent, options) as (work, output):
            return Run._of(await work.wait_async(), typed(output))

    @contextlib.contextmanager
    def _running(self, intent: str, given: Mapping[str, Any]) -> Iterator[tuple[Work, Any]]:
        options = _options.known(given, RunOptions)
        _options.check_together(options)
        if not isinstance(intent, str):
            raise Error(f"an intent is a string, and not {type(intent).__name__}; for many, use `batch`")
        tools: list[Tool[..., Any]] = []
        description = self._description.changed(_take_overrides(options))
        run: dict[str, Any] = {
            "agent": description.request(tools),
            "intent": intent,
            "attach": [_options.path("attach", it) for it in _options.listed(options.get("attach", ()))],
            "conversation": options.get("conversation"),
        }
        stamps = [os.stat(it).st_mtime_ns for it in run["attach"] if os.path.exists(it)]
        key = _json.dumps([os.getcwd(), run, stamps, options.get("resume")])
        run |= {
            "resume": options.get("resume") or _interrupted.pop(key, None),
            "yes": options.get("yes", False),
        }
        work = Work({"run": run}, options, tools)
        try:
            yield work, description.output
        except (KeyboardInterrupt, asyncio.CancelledError) as interruption:
            if work.run_id:
                _interrupted[key] = work.run_id
                interruption.add_note(f"To go on: the same call, or run(resume={work.run_id!r})")
            raise

    @overload
    def batch(
        self,
        rows: Any,
        /,
        template: str | None = None,
        *,
        dry_run: Literal[True],
        **options: Unpack[BatchOptions],
    ) -> Estimate: ...
    @overload
    def batch(
        self, rows: Listed, /, template: str | None = None, **options: Unpack[BatchOptions]
    ) -> Rows: ...
    @overload
    def batch(self, rows: F, /, template: str | None = None, **options: Unpack[BatchOptions]) -> F: ...
    @overload
    def batch(
        self,
        rows: Any,
        /,
        template: str | None = None,
        *,
        dry_run: bool = False,
        **options: Unpack[BatchOptions],
    ) -> Any: ...
    def batch(
        self, rows: Any, /, template: str | None = None, *, dry_run: bool = False, **options: Any
    ) -> Any:
        """Gives each row to an agent of its own. The same call again pays only for rows that have no answer.

        Args:
            rows: A pandas or polars frame, an Arrow table, a list of dicts or strings, or a path.
            template: Makes a row's intent, such as "Classify: {{ text }}". By default, the `intent` column
                or the only one does.
            dry_run: Calls no model, and returns an `Estimate`.
            **options: The flags of `convoke batch`, such as `max_cost`, `tier`, `attach` and `sample`.

        Returns:
            The same kind of table (for a list or a path, a list of dicts), with `status`, `result`, `error`,
            the answer's fields and what each row cost. A row that fails raises nothing.
        """
        return self._batch(rows, template, dry_run, options).wait()

    @overload
    async def batch_async(
        self, rows: Listed, /, template: str | None = None, **options: Unpack[BatchOptions]
    ) -> Rows: ...
    @overload
    async def batch_async(
        self, rows: F, /, template: str | None = None, **options: Unpack[BatchOptions]
    ) -> F: ...
    @overload
    async def batch_async(
        self,
        rows: Any,
        /,
        template: str | None = None,
        *,
        dry_run: bool = False,
        **options: Unpack[BatchOptions],
    ) -> Any: ...
    async def batch_async(
        self, rows: Any, /, template: str | None = None, *, dry_run: bool = False, **options: Any
    ) -> Any:
        """`batch`, without blocking the event loop. Async tools run on this loop."""
        return await self._batch(rows, template, dry_run, options).wait_async()

    def _batch(self, rows: Any, template: str | None, dry_run: bool, given: Mapping[str, Any]) -> Batch:
        options = _options.known(given, BatchOptions)
        tools: list[Tool[..., Any]] = []
        description = self._description.changed(_take_overrides(options))
        request = {"agent": description.request(tools), "template": template, "dry_run": dry_run}
        return Batch(rows, request, options, tools, description.output)


class Pipeline:
    """Steps over rows, from the config. `pipeline` gives one."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"Pipeline({self.name!r})"

    @overload
    def batch(self, rows: Any, /, *, dry_run: Literal[True], **options: Unpack[BatchOptions]) -> Estimate: ...
    @overload
    def batch(self, rows: Listed, /, **options: Unpack[BatchOptions]) -> Rows: ...
    @overload
    def batch(self, rows: F, /, **options: Unpack[BatchOptions]) -> F: ...
    @overload
    def batch(self, rows: Any, /, *, dry_run: bool = False, **options: Unpack[BatchOptions]) -> Any: ...
    def batch(self, rows: Any, /, *, dry_run: bool = False, **options: Any) -> Any:
        """Takes the rows through the steps, with the arguments of `Agent.batch`.

        Returns:
            The last step's rows in the same kind of table, with `status`, `step` and `error`. They keep
            their index, unless they have been grouped.
        """
        return self._batch(rows, dry_run, options).wait()

    async def batch_async(
        self, rows: Any, /, *, dry_run: bool = False, **options: Unpack[BatchOptions]
    ) -> Any:
        """`batch`, without blocking the event loop."""
        return await self._batch(rows, dry_run, options).wait_async()

    def _batch(self, rows: Any, dry_run: bool, given: Mapping[str, Any]) -> Batch:
        options = _options.known(given, BatchOptions)
        _options.check_together({"pipeline": self.name} | options)
        agent = _Description(None, _take_overrides(options)).request([])
        return Batch(rows, {"agent": agent, "pipeline": self.name, "dry_run": dry_run}, options, [], None)


def agent(name: str | None = None, *, output: Any = None, **overrides: Unpack[Overrides]) -> Agent:
    """An agent of the config, which is read when it is used. The name may be left out if there is only one.

    `output`, `labels`, `model`, `system`, `price`, `max_tokens` and `tier` replace its own.
    """
    declared = Agent()
    declared._description = _Description(name, {"schema": output} | _options.known(overrides, Overrides))
    return declared


def pipeline(name: str) -> Pipeline:
    """The config's `[pipelines.NAME]`, which is read when it is used."""
    return Pipeline(name)
