"""Starting a run or a batch, and waiting for it."""

import asyncio
import atexit
import contextlib
import functools
import json
import logging
import os
import re
import resource
import select
from collections.abc import Iterator, Sequence
from typing import Any

from . import _json, _native, _options
from ._calls import Calls
from ._native import Error
from ._progress import Display
from ._tools import Tool

# Every call in flight holds a socket. macOS refuses a higher limit.
_OPEN_FILES = 10_240
_POLL_SECONDS = 0.1

_log = logging.getLogger("convoke")
_places: dict[str, str | None] = {"config": None, "loom": None}
atexit.register(_native.close)


def configure(*, config: _options.Path | None = None, loom: _options.Path | None = None) -> None:
    """Says where the config and the loom are, for all later calls.

    Args:
        config: In place of CONVOKE_CONFIG or ./convoke.toml.
        loom: A file or a postgres:// URL, in place of CONVOKE_LOOM or .convoke/loom.db.
    """
    for name, place in (("config", config), ("loom", loom)):
        _places[name] = None if place is None else os.path.expanduser(place)


@functools.cache
def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _with_keywords(message: str) -> str:
    """`message` with the command's flags, which some of the library's errors name, as keywords."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"`{name}=`" if name in _options.BatchOptions.__optional_keys__ else flag[0]

    return re.sub(r"`?(?<![\w-])--([a-z]+(?:-[a-z]+)*)`?", keyword, message)


class Work:
    """One run or batch. Either `wait` or `wait_async` starts it, and gives the body of its `end` event."""

    def __init__(
        self,
        request: dict[str, Any],
        options: dict[str, Any],
        tools: Sequence[Tool[..., Any]],
        rows: bytes = b"",
    ) -> None:
        """Takes the keywords that runs and batches share out of `options`."""
        budget = {
            "max_cost_usd": _options.amount("max_cost", options.pop("max_cost", None)),
            "max_total_tokens": options.pop("max_total_tokens", None),
        }
        self._grace = _options.seconds("grace", options.pop("grace", 60))
        self.display = Display(options.pop("progress", True))
        self._request, self._tools, self._input = {**request, "budget": budget}, tools, rows
        self._outcome: tuple[str, Any] | None = None
        self.run_id: str | None = None
        self.schema: Any = None
        self.rows: list[list[Any]] = []

    def wait(self) -> Any:
        with self._started(None) as (work, calls):
            # Unlike `select.select`, this takes a descriptor of any number.
            readable = select.poll()
            readable.register(work, select.POLLIN)
            try:
                while self._outcome is None:
                    readable.poll(_POLL_SECONDS * 1000)
                    self._take(work, calls)
            except KeyboardInterrupt:
                self._interrupt(work)
                # The last event may have been lost to the exception, so it is not waited for.
                while not work.is_finished():
                    readable.poll(_POLL_SECONDS * 1000)
                    self._take(work, calls)
                raise
        return self._ending()

    async def wait_async(self) -> Any:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()

        async def take_all() -> None:
            while self._outcome is None:
                await readable.wait()
                readable.clear()
                self._take(work, calls)

        with self._started(loop) as (work, calls):
            loop.add_reader(work.fileno(), readable.set)
            try:
                await take_all()
            except asyncio.CancelledError:
                self._interrupt(work)
                await take_all()
                raise
            finally:
                loop.remove_reader(work.fileno())
        return self._ending()

    @contextlib.contextmanager
    def _started(self, loop: asyncio.AbstractEventLoop | None) -> Iterator[tuple[_native.Work, Calls]]:
        _raise_open_file_limit()
        places = {**_places, "directory": os.getcwd(), "environment": dict(os.environ)}
        work = _native.Work(_json.encodable(_json.dumps({**self._request, "places": places})), self._input)
        calls = Calls(work, self._tools, loop)
        try:
            yield work, calls
        finally:
            work.abort()
            calls.cancel_all()
            self.display.close()

    def _interrupt(self, work: _native.Work) -> None:
        work.interrupt(self._grace)
        self.display.stopping(self._grace)

    def _take(self, work: _native.Work, calls: Calls) -> None:
        for event in work.take():
            match json.loads(event):
                case ["rows", rows]:
                    self.rows += rows
                case ["call", call]:
                    calls.start(*call)
                case ["cancel", call]:
                    calls.cancel(call)
                case ["progress", progress]:
                    self.display.rows(progress)
                case ["entities", progress]:
                    self.display.entities(progress)
                case ["warning", text]:
                    self.display.make_way()
                    _log.warning("%s", _with_keywords(text))
                case ["started", run_id]:
                    self.run_id = run_id
                case ["schema", schema]:
                    self.schema = schema
                case [kind, body]:
                    self._outcome = kind, body

    def _ending(self) -> Any:
        kind, body = self._outcome or ("error", "the work has not ended")
        if kind == "error":
            raise Error(_with_keywords(body))
        return body
