"""Progress and summaries, in a terminal or a notebook."""

import collections
import html
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from ._results import Usage, one_line

# Work that ends sooner shows no progress.
_DELAY_SECONDS = 0.3
_REDRAW_SECONDS = 0.25
_BAR_WIDTH = 20
_CAUSES_SHOWN = 3
# Held by the one piece of work whose progress is showing.
_screen = threading.Lock()


def _notebook() -> Any:
    """IPython's `display` module, if this is a notebook's kernel."""
    ipython = sys.modules.get("IPython")
    return ipython.display if ipython and hasattr(ipython.get_ipython(), "kernel") else None


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _if_any(count: int, what: str) -> str:
    return f"{count:,} {what}" if count else ""


class Display:
    """One line or one notebook output, which is drawn over as work goes on."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._started = time.monotonic()
        self._due = self._started + _DELAY_SECONDS
        self._has_screen = False
        self._output: Any = None

    def rows(self, progress: dict[str, Any]) -> None:
        def total(key: str) -> int:
            return sum(step[key] for step in progress["steps"])

        ended = total("terminated") + total("truncated") + total("failed")
        usage = sum((Usage._of(step["usage"]) for step in progress["steps"]), Usage())
        others = (_if_any(total(key), key) for key in ("failed", "truncated", "waiting"))
        text = _listed(f"{total('terminated'):,} of {total('rows'):,} done", *others, str(usage))
        self._draw(_listed(text, *progress["waits"][:1]), ended / max(total("rows"), 1))

    def entities(self, progress: dict[str, Any]) -> None:
        children = _if_any(max(progress["started"] - 1, 0), f"children, {progress['ended']:,} ended")
        elapsed = f"Working for {time.monotonic() - self._started:.0f}s"
        self._draw(_listed(elapsed, children, *progress["waits"][:1]), None)

    def _draw(self, text: str, share: float | None) -> None:
        if not self._is_on or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REDRAW_SECONDS
        notebook = _notebook()
        if not notebook and not (sys.stderr and sys.stderr.isatty()):
            return
        self._has_screen = self._has_screen or _screen.acquire(blocking=False)
        if not self._has_screen:
            return
        if notebook:
            value = "" if share is None else f' value="{share:.3f}"'
            shown = {"text/plain": text, "text/html": f"<progress{value}></progress> {html.escape(text)}"}
            if self._output:
                self._output.update(shown, raw=True)
            else:
                self._output = notebook.display(shown, raw=True, display_id=True)
        else:
            bar = "" if share is None else ("█" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░") + " "
            line = one_line(bar + text, shutil.get_terminal_size().columns - 1)
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def make_way(self) -> None:
        """Clears a terminal's line, for other text."""
        if self._has_screen and not self._output:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self.make_way()
        if self._output:
            self._output.update({"text/plain": ""}, raw=True)
        if self._has_screen:
            self._has_screen = False
            _screen.release()

    def stopping(self, grace: float) -> None:
        self._say(f"Stopping. Model calls in flight get up to {grace:g}s. Interrupt again to stop at once.")

    def summary(self, ending: dict[str, Any], statuses: Sequence[str], errors: Sequence[str | None]) -> None:
        tally, counts = ending["tally"], collections.Counter(statuses)
        done = f"{counts.pop('terminated', 0):,} of {len(statuses):,} rows done"
        others = (_if_any(n, "waiting" if status == "running" else status) for status, n in counts.items())
        lines = [f"{_listed(done, *others)} in {time.monotonic() - self._started:.1f}s"]
        spent = str(Usage._of(tally["latest"])) or "nothing"
        lines.append(_listed(f"  Spent: {spent}", _if_any(tally["reused"], "answers reused")))
        for cause, count in collections.Counter(filter(None, errors)).most_common(_CAUSES_SHOWN):
            lines.append(f"  {count:,} with: {one_line(cause, 200)}")
        for it in ending["cascades"]:
            shares = f"{it['cheap']} answered {it['cheap_rows']:,} rows, and {it['dear']} {it['dear_rows']:,}"
            declined = f"it would cost more than it saves, so {it['dear']} answered"
            lines.append(f"  Cascade: {declined if it['is_declined'] else shares}")
        if ending["accuracy"]:
            share, (low, high) = ending["accuracy"]
            lines.append(f"  Accuracy: {share:.1%} (95% interval {low:.1%} to {high:.1%})")
        self._say("\n".join(lines))

    def _say(self, text: str) -> None:
        if self._is_on:
            self.make_way()
            print(text, file=sys.stdout if _notebook() else sys.stderr, flush=True)
