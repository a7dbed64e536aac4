"""Asks about each row of in.csv through one library, and writes what that took to cost.json.

Imports, and reading the frame, are not counted. Each library has an environment of its own.
"""

import json
import os
import resource
import sys
import sysconfig
import time
from collections.abc import Callable
from typing import Any

import pandas

# One whose tokenizer comes with LiteLLM, so that nothing is downloaded.
MODEL = "gpt-4o-mini"
AT_ONCE = 64
# The peers are kept from the network.
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_API_KEY": "none",
    "TELEMETRY_ENABLED": "false",
    "TIKTOKEN_CACHE_DIR": f"{sysconfig.get_path('purelib')}/litellm/litellm_core_utils/tokenizers",
}

Ask = Callable[[pandas.DataFrame], list[Any]]


def with_convoke(_base_url: str) -> Ask:
    import convoke

    agent = convoke.agent(labels=["billing", "other"])
    return lambda frame: list(agent.batch(frame, "Route: {{ text }}", concurrency=AT_ONCE)["result"])


def with_curator(base_url: str) -> Ask:
    from bespokelabs import curator

    limits = {"max_requests_per_minute": 10**8, "max_tokens_per_minute": 10**11}
    settings = {"base_url": base_url, "api_key": "none", "max_concurrent_requests": AT_ONCE, **limits}
    llm = curator.LLM(model_name=MODEL, backend="openai", backend_params=settings)
    return lambda frame: list(llm(list("Route: " + frame["text"])).dataset["response"])


def with_docetl(base_url: str) -> Ask:
    from docetl.runner import DSLRunner

    route = {"name": "route", "type": "map", "prompt": "Route: {{ input.text }}"}

    def ask(frame: pandas.DataFrame) -> list[Any]:
        pipeline = {
            "default_model": MODEL,
            "default_lm_api_base": base_url,
            "datasets": {"rows": {"type": "memory", "path": frame.to_dict("records")}},
            "operations": [{**route, "output": {"schema": {"team": "string"}}}],
            "pipeline": {
                "steps": [{"name": "all", "input": "rows", "operations": ["route"]}],
                "output": {"type": "file", "path": "out.json"},
            },
        }
        DSLRunner(pipeline, max_threads=AT_ONCE).load_run_save()
        with open("out.json") as rows:
            return [row["team"] for row in json.load(rows)]

    return ask


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main() -> None:
    library, base_url = sys.argv[1:]
    os.environ.update({} if library == "convoke" else OFFLINE)
    ask = {"convoke": with_convoke, "curator": with_curator, "docetl": with_docetl}[library](base_url)
    frame = pandas.read_csv("in.csv")
    cpu, wall = cpu_seconds(), time.perf_counter()
    answers = ask(frame)
    spent = {"cpu_seconds": cpu_seconds() - cpu, "wall_seconds": time.perf_counter() - wall}
    if answers != ["billing"] * len(frame):
        sys.exit(f"{library} did not answer every row: {answers[:3]}")
    with open("cost.json", "w") as cost:
        json.dump(spent, cost)


if __name__ == "__main__":
    main()
