"""What runs and dry runs come to."""

import dataclasses
import html
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

from . import _json

_LINES_SHOWN = 200

Status = Literal["pending", "running", "terminated", "truncated", "failed", "skipped"]


def one_line(text: str, width: int) -> str:
    """`text` cut to `width`, with nothing that a terminal would act on."""
    line = " ".join("".join(it if it.isprintable() else " " for it in text[: width * 4]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


@dataclasses.dataclass(frozen=True)
class Usage:
    """Tokens, and what they cost. `cost_usd` is None if the model has no price."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None

    @classmethod
    def _of(cls, usage: dict[str, Any]) -> Self:
        return cls(usage["input_tokens"], usage["output_tokens"], usage["cached_tokens"], usage["cost_usd"])

    def __add__(self, other: "Usage") -> "Usage":
        costs = [it.cost_usd for it in (self, other) if it.cost_usd is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            sum(costs) if costs else None,
        )

    def __str__(self) -> str:
        tokens = self.input_tokens + self.output_tokens
        return (f"{tokens:,} tokens" if tokens else "") + (
            f", ${self.cost_usd:,.{4 if self.cost_usd >= 0.001 else 6}f}" if self.cost_usd else ""
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """What one intent came to. It displays as its tree.

    Attributes:
        status: `terminated` when it is done; else `truncated`, `failed`, or `running` while it waits.
        result: The answer, as the agent's output type if it has one.
        reason: The ward or the event that truncated it.
        error: Why it failed.
        warning: What looks amiss in a run that is done, such as that all its children failed.
        waiting: What it waits `on`, with a `detail`.
        usage: Its own, with that of everything below it.
        children: The runs that it delegated to. Their results are plain JSON.
    """

    id: str
    agent: str
    intent: str
    status: Status
    result: Any
    reason: str | None
    error: str | None
    warning: str | None
    waiting: dict[str, str] | None
    model: str | None
    turns: int
    tool_errors: int
    usage: Usage
    seconds: float | None
    children: list["Run"]

    @classmethod
    def _of(cls, ending: dict[str, Any], typed: Callable[[Any], tuple[Any, str | None]]) -> "Run":
        """`typed` gives an answer as its type, or else why the type refuses it."""
        runs: dict[str, Run] = {}
        for node in ending["tree"]:
            result = node["result"]
            if not runs:
                result = ending["result"]
                answer, refusal = (
                    typed(result["result"]) if result["status"] == "terminated" else (result["result"], None)
                )
                result |= {"result": answer} | ({"status": "failed", "error": refusal} if refusal else {})
            same = (
                "status",
                "result",
                "reason",
                "error",
                "warning",
                "waiting",
                "model",
                "turns",
                "tool_errors",
            )
            run = runs[result["run_id"]] = cls(
                id=result["run_id"],
                agent=node["agent"],
                intent=node["intent"],
                usage=Usage._of(result["usage"]),
                seconds=node["seconds"],
                children=[],
                **{name: result.get(name) for name in same},
            )
            if node["parent"] in runs:
                runs[node["parent"]].children.append(run)
        return runs[ending["result"]["run_id"]]

    def _lines(self, lead: str = "", indent: str = "") -> Iterator[str]:
        status = "done" if self.status == "terminated" else "waiting" if self.waiting else self.status
        figures = ", ".join(filter(None, [status, self.reason, str(self.usage)]))
        answer = self.result if isinstance(self.result, str) else _json.dumps(self.result)
        outcome = self.error or (self.waiting["detail"] if self.waiting else answer)
        head = f"{lead}{one_line(self.agent, 40)} ({figures})"
        yield f"{head}: {one_line(self.intent, 60)} → {one_line(outcome, 100)}"
        for child in self.children:
            branch, below = ("└─ ", "   ") if child is self.children[-1] else ("├─ ", "│  ")
            yield from child._lines(indent + branch, indent + below)

    def __repr__(self) -> str:
        lines = list(itertools.islice(self._lines(), _LINES_SHOWN + 1))
        if len(lines) > _LINES_SHOWN:
            lines[-1] = "… the rest are in `children`"
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@dataclasses.dataclass(frozen=True)
class Estimate:
    """What a batch would cost, going by finished rows where there are any.

    Attributes:
        rows: Those that would be paid for.
        costs: Dollars in each tier that the model offers. It is empty if a model has no price.
        intents: The first few.
        later_steps: A pipeline's steps that are left out, since their rows depend on answers to come.
    """

    rows: int
    input_tokens: int
    output_tokens: int
    costs: dict[str, float]
    intents: list[str]
    later_steps: list[str]

    @classmethod
    def _of(cls, ending: dict[str, Any]) -> Self:
        steps = ending["steps"]
        usage = sum((Usage._of(step["usage"]) for step in steps), Usage())
        costs = [dict(step["costs"]) for step in steps if step["rows"]] or [{"standard": 0.0}]
        return cls(
            rows=sum(step["rows"] for step in steps),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            costs={
                tier: sum(it[tier] for it in costs) for tier in costs[0] if all(tier in it for it in costs)
            },
            intents=[intent for step in steps for intent in step["intents"]],
            later_steps=ending["later_steps"],
        )
