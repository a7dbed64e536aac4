from typing import final

__version__: str

class Error(Exception):
    """Bad usage, config or input, or a loom that has failed. A row or a run that fails is a result."""

@final
class Work:
    """A run or a batch that is under way. Its last event is `end` or `error`."""

    def __new__(cls, request: str, rows: bytes) -> Work: ...
    def fileno(self) -> int:
        """A descriptor that is readable while there are events."""
    def take(self) -> list[str]:
        """The events so far, each `[kind, body]` in JSON. It does not wait."""
    def reply(self, call: int, json: str) -> None: ...
    def fail(self, call: int, message: str) -> None: ...
    def interrupt(self, grace_seconds: float) -> None:
        """Starts nothing new, and gives model calls in flight this long."""
    def is_finished(self) -> bool: ...
    def abort(self) -> None: ...

def command(arguments: list[str]) -> int: ...
def close() -> None: ...
