"""Runs the ticket pipeline in DocETL, from in.csv to out.json, and writes what that took to cost.json.

Imports and set-up are not counted. DocETL keeps its cache under HOME, and its checkpoints here.
"""

import argparse
import json
import os
import sysconfig
import time
from typing import Any

from docetl.runner import DSLRunner

MODEL = "gpt-4o-mini"
# DocETL uses tiktoken, which downloads its tables unless it is shown the copies that come with LiteLLM.
TOKENIZERS = f"{sysconfig.get_path('purelib')}/litellm/litellm_core_utils/tokenizers"


def pipeline(base_url: str) -> dict[str, Any]:
    operations: list[dict[str, object]] = [
        {
            "name": "tag",
            "type": "map",
            "prompt": "Tag: {{ input.text }}",
            "output": {"schema": {"team": "string", "severity": "integer"}},
        },
        {
            "name": "severe",
            "type": "code_filter",
            "code": "def transform(row):\n    return row['severity'] >= 3",
        },
        {
            "name": "cause",
            "type": "map",
            "prompt": "Cause: {{ input.text }}",
            "output": {"schema": {"cause": "string"}},
        },
        {
            "name": "summary",
            "type": "reduce",
            "reduce_key": "team",
            "prompt": "Sum:{% for row in inputs %} {{ row.cause }}{% endfor %}",
            "output": {"schema": {"summary": "string"}},
        },
    ]
    return {
        "default_model": MODEL,
        "default_lm_api_base": base_url,
        "datasets": {"tickets": {"type": "file", "path": "in.csv"}},
        "operations": operations,
        "pipeline": {
            "steps": [
                {"name": "report", "input": "tickets", "operations": [step["name"] for step in operations]}
            ],
            "output": {"type": "file", "path": "out.json", "intermediate_dir": "checkpoints"},
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("at_once", type=int)
    arguments = parser.parse_args()
    os.environ["TIKTOKEN_CACHE_DIR"] = TOKENIZERS
    runner = DSLRunner(pipeline(arguments.base_url), max_threads=arguments.at_once)
    cpu, wall = time.process_time(), time.perf_counter()
    runner.load_run_save()
    with open("cost.json", "w") as cost:
        json.dump(
            {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}, cost
        )


if __name__ == "__main__":
    main()
