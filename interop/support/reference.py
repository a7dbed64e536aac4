"""Generates the lists of commands, config keys and routes in docs/reference/."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.servers import free_ports, open_url, process

ROOT = Path(__file__).parents[2]
Json = dict[str, Any]


def help_text(binary: str, *command: str) -> str:
    return subprocess.check_output([binary, *command, "--help"], encoding="utf-8", env=environment())


def environment() -> dict[str, str]:
    """Leaves out the caller's config, loom and keys."""
    return {"PATH": os.environ["PATH"], "NO_COLOR": "1"}


def commands(binary: str) -> Iterator[str]:
    listing = help_text(binary).split("Commands:\n")[1].split("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listing, re.MULTILINE):
        if name != "help":
            text = help_text(binary, name)
            summary = " ".join(text.split("\n\n")[0].split())
            usage = text.split("Usage: ")[1].splitlines()[0].split()[1:]
            arguments = " ".join(word.strip("<>") for word in usage if word != "[OPTIONS]")
            yield f"- `{arguments}`: {summary}."


def description(schema: Json) -> str:
    return " ".join(schema["description"].split())


def as_table(heading: str, schema: Json) -> tuple[str, Json] | None:
    """The heading and schema of a key that is written as a TOML table, or None for a plain key."""
    entry, items = schema.get("additionalProperties"), schema.get("items", {})
    if isinstance(entry, dict) and "properties" in entry:
        return f"[{heading}.NAME]", entry
    if "properties" in items:
        return f"[[{heading}]]", items
    if "properties" in schema and "required" not in schema:
        return f"[{heading}]", schema
    return None


def key_line(key: str, schema: Json, is_required: bool) -> str:
    line = f"- `{key}`{' (required)' if is_required else ''}: {description(schema)}"
    for form in schema.get("anyOf", [schema]):
        if fields := form.get("properties"):
            line += f" Keys: {', '.join(f'`{field}`' for field in fields)}."
        if not all(choice in line for choice in form.get("enum", [])):
            line += f" Values: {', '.join(f'`{choice}`' for choice in form['enum'])}."
    return line


def table(heading: str, introduction: str, schema: Json) -> Iterator[str]:
    """A section for this table's plain keys, and then one for each table within it."""
    lines, inner = [], []
    for key, value in schema["properties"].items():
        if found := as_table(f"{heading.strip('[]')}.{key}".lstrip("."), value):
            inner.append((found[0], description(value), found[1]))
        else:
            lines.append(key_line(key, value, key in schema.get("required", [])))
    if lines:
        yield from ["", f"## `{heading}`", "", introduction, ""] if heading else ["## Top level", ""]
        yield from lines
    for each in inner:
        yield from table(*each)


def config() -> Iterator[str]:
    return table("", "", json.loads((ROOT / "config/convoke.schema.json").read_bytes()))


def routes(binary: str) -> Iterator[str]:
    address, token = f"127.0.0.1:{free_ports(1)[0]}", secrets.token_hex(16)
    command, env = [binary, "serve", "--listen", address], environment() | {"CONVOKE_TOKEN": token}
    request = urllib.request.Request(f"http://{address}/openapi.json")
    request.add_header("Authorization", f"Bearer {token}")
    with (
        tempfile.TemporaryDirectory() as folder,
        process(command, f"http://{address}/healthz", Path(folder), env),
        open_url(request, timeout=60) as response,
    ):
        paths = json.load(response)["paths"]
    for path, operations in sorted(paths.items()):
        for method, operation in sorted(operations.items()):
            yield f"- `{method.upper()} {path}`: {operation['summary']}."


def pages(binary: str) -> dict[Path, str]:
    """The text that each page with a generated block should have."""
    blocks = [
        ("cli.md", "commands", commands(binary)),
        ("configuration.md", "config", config()),
        ("service.md", "routes", routes(binary)),
    ]
    texts = {}
    for page, name, lines in blocks:
        path, start, end = ROOT / "docs/reference" / page, f"<!-- generated: {name} -->", "<!-- end -->"
        before, rest = path.read_text(encoding="utf-8").split(start)
        texts[path] = "\n".join([before + start, *lines, end + rest.split(end, 1)[1]])
    return texts


if __name__ == "__main__":
    for path, text in pages(sys.argv[1]).items():
        path.write_text(text, encoding="utf-8")
