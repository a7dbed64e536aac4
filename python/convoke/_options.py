"""The keywords that calls take, and the checks that the runtime can't make itself."""

import datetime
import difflib
import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._native import Error

Path = str | os.PathLike[str]
Seconds = float | datetime.timedelta


class ModelOptions(TypedDict, total=False):
    """How model calls are made. `price` is in dollars per million input and output tokens."""

    price: tuple[float, float]
    max_tokens: int
    tier: Literal["standard", "flex", "batch"]


class Wards(TypedDict, total=False):
    """The limits on each of an agent's runs."""

    max_turns: int
    max_depth: int
    max_batch_size: int
    max_concurrent_children: int
    max_child_calls_per_turn: int
    require_done_tool: bool
    read_only: bool
    timeout: Seconds
    max_total_tokens: int
    max_cost_usd: float


class AgentOptions(ModelOptions, Wards, total=False):
    """The further keywords of `Agent`."""


class Overrides(ModelOptions, total=False):
    """What may be changed about an agent, for one call or from the config's."""

    model: str
    system: str
    schema: Any
    labels: Iterable[str] | Mapping[str, str]


class WorkOptions(Overrides, total=False):
    """What runs and batches share."""

    max_cost: float
    max_total_tokens: int
    yes: bool
    grace: Seconds
    progress: bool


class RunOptions(WorkOptions, total=False):
    """The flags of `convoke run`."""

    attach: Path | Sequence[Path]
    conversation: str
    resume: str


class BatchOptions(WorkOptions, total=False):
    """The flags of `convoke batch`."""

    template_file: Path
    attach: str | Sequence[str]
    step: str
    allow_failed: int
    concurrency: int
    limit: int
    name: str
    fresh: bool
    keep: bool
    redo: Iterable[int]
    redo_where: str
    dedupe: bool
    detach: bool
    sample: int
    seed: int
    where: str
    expect: str | Sequence[str]
    cascade: str
    agreement: float
    format: str
    delimiter: str
    quote: str
    encoding: str
    header_line: int
    no_header: bool
    sheet: str | int
    rows: str
    output: Path
    output_format: str
    columns: Sequence[str]


# A keyword, and those that make no sense beside it.
_CONFLICTS = {
    "labels": ["schema"],
    "template": ["template_file"],
    "fresh": ["keep", "redo", "redo_where"],
    "redo": ["redo_where"],
    "cascade": ["redo", "redo_where"],
    "pipeline": ["template_file", "attach", "system", "schema", "labels", "cascade"],
    "resume": ["attach", "conversation"],
}
_NEEDS = {"step": "pipeline", "allow_failed": "pipeline", "agreement": "cascade", "columns": "output"}


def known(options: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    """Those of `options` that are not None. Refuses any that the TypedDict `kind` lacks."""
    names = sorted(kind.__optional_keys__)
    for name in options.keys() - names:
        near = difflib.get_close_matches(name, names, 1)
        advice = f"did you mean `{near[0]}`?" if near else f"there are {', '.join(names)}"
        raise Error(f"there is no keyword `{name}`; {advice}")
    return {name: value for name, value in options.items() if value is not None}


def check_together(options: Mapping[str, Any]) -> None:
    given = {name for name, value in options.items() if value is not None and value is not False}
    for name in sorted(given):
        for other in given.intersection(_CONFLICTS.get(name, [])):
            raise Error(f"`{name}` and `{other}` can't be used together")
        if _NEEDS.get(name, name) not in given:
            raise Error(f"`{name}` needs `{_NEEDS[name]}`")


def amount(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Number)
        or not 0 <= float(str(value)) < math.inf
    ):
        raise Error(f"`{name}` must be a number that is not negative, and is {value!r:.80}")
    return float(str(value))


def seconds(name: str, value: Any) -> float:
    return amount(name, value.total_seconds() if isinstance(value, datetime.timedelta) else value) or 0.0


def listed(value: Any) -> list[Any]:
    """The items of `value`, or `value` alone if it is text or no collection."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        advice = "; an answer's type is given as `schema`" if name == "output" else ""
        raise Error(f"`{name}` must be a path, and is {value!r:.80}{advice}")
    return str(os.path.expanduser(value))


def wards(options: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: value for name, value in options.items() if name in Wards.__optional_keys__}
    found["max_cost_usd"] = amount("max_cost_usd", found.get("max_cost_usd"))
    if "timeout" in found:
        whole, part = divmod(seconds("timeout", found["timeout"]), 1)
        found["timeout"] = {"secs": int(whole), "nanos": int(part * 1e9)}
    return found


def price(value: Any) -> dict[str, float | None] | None:
    if value is None:
        return None
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise Error("`price` is the dollars per million input and output tokens, such as (0.40, 1.60)")
    return {"input": amount("price", value[0]), "output": amount("price", value[1])}
