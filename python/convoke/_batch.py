"""One batch: its request, and its results as a table."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from . import _json, _options, _schema, _tables
from ._native import Error
from ._results import Estimate
from ._tables import Column
from ._tools import Tool
from ._work import Work

_log = logging.getLogger("convoke")
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string"}


class Cells(NamedTuple):
    """What the runtime says of the rows, by column."""

    line: Sequence[Any] = ()
    input: Sequence[Any] = ()
    status: Sequence[Any] = ()
    result: Sequence[Any] = ()
    error: Sequence[Any] = ()
    correct: Sequence[Any] = ()
    step: Sequence[Any] = ()
    input_tokens: Sequence[Any] = ()
    output_tokens: Sequence[Any] = ()
    cost_usd: Sequence[Any] = ()
    model: Sequence[Any] = ()
    run_id: Sequence[Any] = ()
    warning: Sequence[Any] = ()


def typed(output: Any) -> Callable[[Any], tuple[Any, str | None]]:
    """What gives an answer as the type `output`, or else why a check of that type's own refuses it."""

    def convert(answer: Any) -> tuple[Any, str | None]:
        try:
            return (answer if output is None else _schema.convert(output, answer)), None
        except Exception as error:
            return None, f"the output type refuses the answer {_json.dumps(answer):.500}: {error}"

    return convert


class Batch:
    """`request` has the agent or the pipeline, and `output` is the type of its answers, if it has one."""

    def __init__(
        self,
        rows: Any,
        request: dict[str, Any],
        options: dict[str, Any],
        tools: Sequence[Tool[..., Any]],
        output: Any,
    ) -> None:
        _options.check_together(request | options)
        self._table, self._output, self._options = _tables.of(rows), output, options
        self._is_pipeline = "pipeline" in request
        for name in options.keys() & {"attach", "expect", "redo", "columns"}:
            options[name] = _options.listed(options[name])
        for name in options.keys() & {"template_file", "output"}:
            options[name] = _options.path(name, options[name])
        if "sheet" in options:
            options["sheet"] = str(options["sheet"])
        if self._table is None:
            options["path"], self._lines = _options.path("rows", rows), []
            if not options["path"].strip() or options.get("output") == "-":
                raise Error("a batch's input and output can't be blank or `-`; give a file's path")
        else:
            self._lines = [_json.dumps(record) for record in self._table.records()]
        # One row to a line, so that a row's line gives its position.
        payload = ("[" + ",\n".join(self._lines) + "]").encode(errors="replace")
        self.is_empty = self._table is not None and not self._lines
        self.work = Work({"batch": options}, options, tools, payload)
        options |= request

    def wait(self) -> Any:
        return self._results(None if self.is_empty else self.work.wait())

    async def wait_async(self) -> Any:
        return self._results(None if self.is_empty else await self.work.wait_async())

    def _results(self, ending: Any) -> Any:
        if self._options["dry_run"]:
            return Estimate._of(ending or {"steps": [], "later_steps": []})
        cells = Cells(*map(list, zip(*self.work.rows, strict=True)))
        self.work.rows = []
        if self._is_pipeline:
            own = {name: Column(getattr(cells, name), "string") for name in ("status", "step", "error")}
            more: dict[str, Column] = {}
        else:
            cells = self._typed(cells)
            own, more = self._answers(cells)
        if "expect" in self._options:
            own["correct"] = Column(cells.correct, "boolean")
        if any(cells.warning):
            more["warning"] = Column(cells.warning, "string")
        table = self._assembled(cells, own, more)
        if ending:
            self.work.display.summary(ending, cells.status, cells.error)
            for warning in ending["warnings"]:
                _log.warning("%s", warning)
            if ending["stopped"]:
                _log.warning("The batch stopped: %s", ending["stopped"])
        return table

    def _typed(self, cells: Cells) -> Cells:
        if self._output is None:
            return cells
        status, result, error, correct = map(list, (cells.status, cells.result, cells.error, cells.correct))
        convert = typed(self._output)
        for at, answer in enumerate(cells.result):
            result[at], refusal = convert(answer) if status[at] == "terminated" else (None, None)
            if refusal:
                status[at], error[at], correct[at] = "failed", refusal, correct[at] and False
        return cells._replace(status=status, result=result, error=error, correct=correct)

    def _answers(self, cells: Cells) -> tuple[dict[str, Column], dict[str, Column]]:
        """The columns that keep their names, and those that give way to the input's."""
        schema = self.work.schema or self._options["agent"]["choice"]["output_schema"] or {}
        schema = schema if isinstance(schema, dict) else {}
        is_text = not schema and all(it is None or isinstance(it, str) for it in cells.result)
        own = {
            "status": Column(cells.status, "string"),
            "result": Column(cells.result, "string" if is_text else _schema.json_type(schema, schema)),
            "error": Column(cells.error, "string"),
        }
        answers = [_json.plain(it) for it in cells.result] if self._output else cells.result
        properties = schema.get("properties", {})
        names = _schema.field_names(self._output) or list(properties) or _keys(answers)
        more = _fields(answers, names, lambda name: _schema.json_type(properties.get(name), schema))
        kinds = {
            "model": "string",
            "input_tokens": "integer",
            "output_tokens": "integer",
            "cost_usd": "number",
        }
        for name, kind in (kinds | {"run_id": "string"}).items():
            more[_free(name, "run_", more)] = Column(getattr(cells, name), kind)
        return own, more

    def _assembled(self, cells: Cells, own: dict[str, Column], more: dict[str, Column]) -> Any:
        table = self._table or _tables.Dicts([])
        # A file's rows, and those of a group, have no place in a table of the caller's.
        has_places = self._table is not None and None not in cells.line
        positions = [line - 1 for line in cells.line] if has_places else []
        kept, made = table.names if has_places else [], {}
        if any(cells.input):
            names = _keys(cells.input)
            kept = self._unchanged(cells, positions, kept, names) if has_places else []
            made = _fields(cells.input, [name for name in names if name not in kept], lambda _: None)
        for name, column in list(made.items()) if self._is_pipeline else []:
            fields = _fields(column.values, _keys(column.values), lambda _: None)
            made |= {f"{name}.{field}": it for field, it in fields.items() if f"{name}.{field}" not in kept}
        # As in the command's tables, `status` and the like keep their names, for programs to rely on.
        taken = {*own, *kept, *made}
        renamed = {name: _free(name, "input_", taken) if name in own else name for name in [*kept, *made]}
        added = {renamed[name]: column for name, column in made.items()} | own
        for name, column in more.items():
            added[_free(name, "result_", {*added, *renamed.values()})] = column
        if has_places:
            return table.extended(positions, {name: renamed[name] for name in kept}, added)
        return table.new(added)

    def _unchanged(self, cells: Cells, positions: list[int], given: list[str], names: list[str]) -> list[str]:
        """The `given` columns that have come through a pipeline as they were, and so keep their types."""
        sent = [json.loads(line) for line in self._lines]
        sent = [row if isinstance(row, dict) else {_tables.BARE: row} for row in sent]
        pairs = [(sent[at], row) for at, row in zip(positions, cells.input, strict=True)]
        return [
            it for it in given if it in names and all(a.get(it) == b.get(it, a.get(it)) for a, b in pairs)
        ]


def _free(name: str, prefix: str, taken: Any) -> str:
    while name in taken:
        name = prefix + name
    return name


def _keys(values: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(key for value in values if isinstance(value, dict) for key in value))


def _fields(values: Sequence[Any], names: list[str], kind: Callable[[str], str | None]) -> dict[str, Column]:
    """A column for each of these fields of `values`. `kind` gives a field's declared type."""
    columns = {}
    for name in names:
        cells = [value.get(name) if isinstance(value, dict) else None for value in values]
        found, declared = {_KINDS.get(type(it)) for it in cells if it is not None}, kind(name)
        if found <= {"integer", "number"} and (not found or declared in ("integer", "number")):
            columns[name] = Column(cells, declared)
        else:
            columns[name] = Column(cells, found.pop() if len(found) == 1 else None)
    return columns
