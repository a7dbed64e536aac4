"""Puts rows of one turn through the batch mode of Curator, which has no tools, and checks the answers."""

import argparse
import os
import sys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("rows", type=int)
    options = parser.parse_args()
    # Read when Curator is imported: it sends no telemetry, and fetches nothing.
    os.environ.update(TELEMETRY_ENABLED="false", LITELLM_LOCAL_MODEL_COST_MAP="True", HF_HUB_OFFLINE="1")
    from bespokelabs import curator

    settings = {
        "base_url": options.base_url,
        "api_key": "none",
        "batch_size": 50_000,
        "batch_check_interval": 1,
    }
    model = curator.LLM(model_name="gpt-4o-mini", backend="openai", batch=True, backend_params=settings)
    intents = [f"task-{number}" for number in range(options.rows)]
    answers = list(model(intents).dataset["response"])
    if answers != [f"done {intent}" for intent in intents]:
        sys.exit(f"Curator gave wrong answers, beginning with {answers[:3]}")


if __name__ == "__main__":
    main()
