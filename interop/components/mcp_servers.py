"""Real MCP servers: the reference ones for git and time, and one on the official SDK over HTTP."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.servers import free_ports, process

HTTP_SERVER = """
import sys
import io
import PIL.Image
from mcp.server.mcpserver import Image, MCPServer
from starlette.responses import PlainTextResponse

server = MCPServer("sums")

@server.tool()
def chart():
    png = io.BytesIO()
    PIL.Image.new("RGB", (8, 8)).save(png, "png")
    return Image(data=png.getvalue(), format="png")

@server.tool(name="sums.add")
def add(a: int, b: int) -> int:
    return a + b

@server.custom_route("/ready", methods=["GET"])
async def ready(request):
    return PlainTextResponse("yes")

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


@pytest.fixture
def reference_servers() -> Path:
    """The folder that holds mcp-server-git and mcp-server-time."""
    return Path(sys.executable).parent


@pytest.fixture
def http_mcp_server() -> Iterator[str]:
    """The URL of a server whose one tool is `sums.add`."""
    [port] = free_ports(1)
    with process([sys.executable, "-c", HTTP_SERVER, str(port)], f"http://127.0.0.1:{port}/ready"):
        yield f"http://127.0.0.1:{port}/mcp"
