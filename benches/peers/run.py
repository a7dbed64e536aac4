"""Runs the intents of work.json in another runtime, checks its answers, and prints its costs as JSON.

Imports, set-up and a first run of the first intent are not counted.
"""

import argparse
import asyncio
import gc
import json
import os
import sys
import time
from dataclasses import asdict, dataclass

import uvloop
from pydantic import BaseModel
from runtimes import RUNTIMES, Setup


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float


class Task(BaseModel):
    intent: str


async def echo(message: str) -> str:
    """Returns the message."""
    return message


async def measure(runtime: str, setup: Setup, tool: str) -> Cost:
    with open("work.json") as work:
        expected = dict(json.load(work))
    intents = list(expected)

    async def call_agent_batch(tasks: list[Task]) -> str:
        """Gives each task to a child."""
        answers = await batch([task.intent for task in tasks])
        return json.dumps([{"result": answer} for answer in answers])

    async with RUNTIMES[runtime](setup, [echo] if tool == "echo" else [echo, call_agent_batch]) as batch:
        await batch(intents[:1])
        if setup.is_tuned:
            gc.freeze()
            gc.set_threshold(50_000)
        cpu, wall = time.process_time(), time.perf_counter()
        answers = await batch(intents)
        cost = Cost(time.process_time() - cpu, time.perf_counter() - wall)
    if answers != list(expected.values()):
        sys.exit(f"{runtime} gave wrong answers, beginning with {answers[:3]}")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("base_url")
    parser.add_argument("at_once", type=int)
    parser.add_argument("tool", choices=["echo", "call_agent_batch"])
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--tuned", action="store_true")
    options = parser.parse_args()
    # No runtime pays for telemetry, or sends any.
    os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1", OTEL_SDK_DISABLED="true")
    setup = Setup(options.base_url, options.at_once, options.tuned, options.stream)
    run = uvloop.run if setup.is_tuned else asyncio.run
    print(json.dumps(asdict(run(measure(options.runtime, setup, options.tool)))))


if __name__ == "__main__":
    main()
