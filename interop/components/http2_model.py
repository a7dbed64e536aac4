"""A model behind TLS and HTTP/2, on the h2 package, which can end connections and refuse streams."""

import asyncio
import contextlib
import json
import ssl
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import DataReceived, RequestReceived, StreamEnded, StreamReset
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings

from support.certificates import certify

REPLY = json.dumps({"choices": [{"message": {"content": "fine"}, "finish_reason": "stop"}]}).encode()


@dataclass
class Http2Model:
    authority: Path
    base_url: str = ""
    streams: int = 100
    """How many streams it says that a connection may have."""
    gather: int = 0
    """It answers nothing until it has had this many calls at once."""
    requests_per_connection: int | None = None
    """After this many it sends GOAWAY, and ignores the rest."""
    refusals: int = 0
    """How many more streams it refuses."""
    silent_connections: int = 0
    """How many more connections fall silent, pings included, at their first request."""
    connections: int = 0
    intents: list[str] = field(default_factory=list)
    """Of the requests that it took."""
    gathered: asyncio.Event = field(default_factory=asyncio.Event)


class _Connection(asyncio.Protocol):
    def __init__(self, model: Http2Model) -> None:
        self.model = model
        self.h2 = H2Connection(H2Configuration(client_side=False))
        self.bodies: dict[int, bytes] = {}
        self.answers: dict[int, asyncio.Task[None]] = {}
        self.taken = 0
        self.is_silent = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport
        self.model.connections += 1
        limit = {SettingCodes.MAX_CONCURRENT_STREAMS: self.model.streams}
        self.h2.local_settings = Settings(client=False, initial_values=limit)
        self.h2.initiate_connection()
        self.transport.write(self.h2.data_to_send())

    def data_received(self, data: bytes) -> None:
        if self.is_silent:
            return
        for event in self.h2.receive_data(data):
            if isinstance(event, RequestReceived):
                self.open(event.stream_id)
            elif isinstance(event, DataReceived):
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                if event.stream_id in self.bodies:
                    self.bodies[event.stream_id] += event.data
            elif isinstance(event, StreamEnded) and event.stream_id in self.bodies:
                self.answers[event.stream_id] = asyncio.create_task(self.answer(event.stream_id))
            elif isinstance(event, StreamReset):
                self.bodies.pop(event.stream_id, None)
        self.transport.write(self.h2.data_to_send())

    def open(self, stream: int) -> None:
        model = self.model
        if model.silent_connections:
            model.silent_connections -= 1
            self.is_silent = True
        elif model.refusals:
            model.refusals -= 1
            self.h2.reset_stream(stream, ErrorCodes.REFUSED_STREAM)
        elif self.taken != model.requests_per_connection:
            self.taken += 1
            self.bodies[stream] = b""
            if self.taken == model.requests_per_connection:
                # Written by hand, since h2 sends nothing more after a GOAWAY of its own.
                goaway = struct.pack(">BHBBIII", 0, 8, 7, 0, 0, stream, ErrorCodes.NO_ERROR)
                self.transport.write(self.h2.data_to_send() + goaway)

    async def answer(self, stream: int) -> None:
        model = self.model
        model.intents.append(json.loads(self.bodies.pop(stream))["messages"][-1]["content"])
        if len(model.intents) >= model.gather:
            model.gathered.set()
        await model.gathered.wait()
        with contextlib.suppress(ProtocolError):
            self.h2.send_headers(stream, [(":status", "200")])
            self.h2.send_data(stream, REPLY, end_stream=True)
        self.transport.write(self.h2.data_to_send())


@pytest.fixture
def http2_model(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Http2Model]:
    """It answers `fine`. Set its fields before the first call."""
    folder = tmp_path_factory.mktemp("certificates")
    model = Http2Model(certify(folder))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    context.set_alpn_protocols(["h2"])
    loop = asyncio.new_event_loop()
    listen = loop.create_server(lambda: _Connection(model), "127.0.0.1", 0, ssl=context, backlog=1024)
    server = loop.run_until_complete(listen)
    model.base_url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield model
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.close()
