"""An agent uses the tools of real MCP servers."""

import json
import subprocess

from components.mock_model import call, say

AGENT = """
[agents.a]
description = "Uses other servers' tools."
system_message = ""
"""


def test_an_agent_uses_git_and_time(project, mock_model, reference_servers):
    repo = project.folder / "repo"
    subprocess.run(["git", "init", "--quiet", repo], env=project.env, check=True)
    project.write("repo/notes.txt", "hello")
    calls = [
        call("git__git_status", repo_path=str(repo)),
        call("git__git_add", repo_path=str(repo), files=["notes.txt"]),
        call("time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"),
        call("time__get_current_time", timezone="Nowhere/Land"),
    ]
    offered = set()

    def answer(request):
        offered.update(tool["function"]["name"] for tool in request.body["tools"])
        done = len(request.results)
        return calls[done] if done < len(calls) else say(json.dumps(request.results))

    project.configure(
        mock_model(answer),
        f"""{AGENT}
        enable_tools = ["git__*", "time__*"]
        disable_tools = ["git__git_reset"]

        [mcp_servers.git]
        command = "{reference_servers}/mcp-server-git"
        args = ["--repository", "repo"]

        [mcp_servers.time]
        command = "{reference_servers}/mcp-server-time"
        """,
    )
    status, _, converted, refused = json.loads(project.run("run", "Go"))
    assert "notes.txt" in status
    assert "21:00:00+09:00" in converted
    assert "Nowhere/Land" in refused
    assert subprocess.check_output(["git", "ls-files"], cwd=repo, env=project.env) == b"notes.txt\n"
    assert "git__git_log" in offered
    assert "git__git_reset" not in offered


def test_an_agent_uses_a_server_over_http(project, mock_model, http_mcp_server):
    def answer(request):
        [name] = [
            tool["function"]["name"] for tool in request.body["tools"] if "add" in tool["function"]["name"]
        ]
        return say(request.results[0]) if request.results else call(name, a=40, b=2)

    server = f'enable_tools = ["web__*"]\n[mcp_servers.web]\nurl = "{http_mcp_server}"'
    project.configure(mock_model(answer), AGENT + server)
    assert project.run("run", "Go").strip() == "42"


def test_a_servers_image_is_shown_to_the_model(project, mock_model, http_mcp_server):
    def answer(request):
        is_shown = "data:image/png;base64,iVBORw0KGgo" in json.dumps(request.body)
        return say("seen" if is_shown else "blind") if request.results else call("web__chart")

    server = f'enable_tools = ["web__*"]\n[mcp_servers.web]\nurl = "{http_mcp_server}"'
    project.configure(mock_model(answer), AGENT + server)
    assert project.run("run", "Go").strip() == "seen"
