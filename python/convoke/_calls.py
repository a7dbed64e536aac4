"""Running the calls of Python tools, side by side."""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
import logging
import threading
import traceback
from collections.abc import AsyncIterable, Sequence
from typing import Any

from . import _json
from ._native import Work
from ._tools import Tool

_log = logging.getLogger("convoke")
_starting = threading.Lock()


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """For async tools while their caller blocks, and with it any loop of its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="convoke-async-tools", daemon=True).start()
    return loop


class Calls:
    """The calls of one run or batch. The runtime limits how many there are at once."""

    def __init__(self, work: Work, tools: Sequence[Tool[..., Any]], loop: asyncio.AbstractEventLoop | None):
        self._work, self._tools, self._loop = work, tools, loop
        self._awaited: dict[int, concurrent.futures.Future[None]] = {}

    def start(self, call: int, tool: int, arguments: dict[str, Any]) -> None:
        # Not a pool, whose threads are joined at exit: a tool that hangs must not outlast Ctrl-C.
        run = functools.partial(contextvars.copy_context().run, self._run, call, self._tools[tool], arguments)
        try:
            threading.Thread(target=run, name="convoke-tool", daemon=True).start()
        except RuntimeError as error:
            self._fail(call, error)

    def cancel(self, call: int) -> None:
        """Cancels an async tool's call. A thread can't be stopped, so a plain one runs on unheard."""
        if future := self._awaited.get(call):
            future.cancel()

    def cancel_all(self) -> None:
        for call in list(self._awaited):
            self.cancel(call)

    def _run(self, call: int, tool: Tool[..., Any], arguments: dict[str, Any]) -> None:
        try:
            result = tool._call(arguments)
            if not inspect.isawaitable(result) and not isinstance(result, AsyncIterable):
                return self._reply(call, result)
            # The cache alone would let two first calls each make a loop.
            with _starting:
                loop = self._loop or _background_loop()
            future = asyncio.run_coroutine_threadsafe(self._await(call, result), loop)
            self._awaited[call] = future
            future.add_done_callback(lambda _: self._awaited.pop(call, None))
        except BaseException as error:
            self._fail(call, error)

    async def _await(self, call: int, result: object) -> None:
        try:
            if inspect.isawaitable(result):
                result = await result
            self._reply(call, [it async for it in result] if isinstance(result, AsyncIterable) else result)
        except BaseException as error:
            self._fail(call, error)

    def _reply(self, call: int, result: object) -> None:
        self._work.reply(call, _json.encodable(_json.dumps(result)))

    def _fail(self, call: int, error: BaseException) -> None:
        _log.debug("a tool raised", exc_info=error)
        self._work.fail(call, _json.encodable("".join(traceback.format_exception_only(error)).strip()))
