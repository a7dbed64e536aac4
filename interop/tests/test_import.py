"""clojure-mcp's own example configs are imported."""

import os
import tomllib
from pathlib import Path

EXAMPLES = Path(os.environ["INTEROP_DATA"]) / "clojure-mcp"
NAMED_PATHS = ("README.md", "PROJECT_SUMMARY.md", "doc/LLM_CODE_STYLE.md", "src/x", "test/x", "resources/x")


def imported(project, name):
    for path in NAMED_PATHS:
        (project.folder / path).parent.mkdir(exist_ok=True)
        project.write(path, "text")
    text = project.run("import", EXAMPLES / name)
    project.write("convoke.toml", text)
    project.env["OPENAI_MODEL"] = "m"
    project.run("check")
    return tomllib.loads(text)


def test_import_of_agents(project):
    agents = imported(project, "example-agents.edn")["agents"]
    assert len(agents) == 6
    writing = {"clojure_eval", "code_edit", "code_replace", "file_write"}
    assert writing <= set(agents["code-writer"]["enable_tools"])
    assert "inspect_project" in agents["research-agent"]["enable_tools"]


def test_import_of_models(project):
    project.env |= {"AZURE_OPENAI_URL": "http://127.0.0.1:1/v1", "PROD_MODEL_NAME": "pro"}
    config = imported(project, "example-models-with-provider.edn")
    models = config["models"]
    assert len(models) == 6
    assert (models["prod/main-model"]["provider"], models["prod/main-model"]["name"]) == ("gemini", "pro")
    assert models["company/reasoning-llm"]["reasoning"] == {"budget_tokens": 4096}
    azure = config["providers"][models["openai/azure-gpt"]["provider"]]
    assert (azure["base_url"], azure["api_key_env"]) == ("http://127.0.0.1:1/v1", "AZURE_API_KEY")
