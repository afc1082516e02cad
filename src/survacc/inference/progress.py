"""Progress bars that only people see."""

import sys
from functools import cache
from threading import RLock
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

_DELAY_SECONDS = 1


def progress_bar(label: str, total: int | None = None) -> "tqdm[Any]":
    """A bar for a terminal or a notebook, shown once the work has proved to be long."""
    hidden = not _is_watched(sys.stderr)
    return _bar_type()(desc=label, total=total, delay=_DELAY_SECONDS, leave=False, disable=hidden)


def _is_watched(stream: Any) -> bool:
    try:
        # A notebook's stderr is no terminal, but it redraws a line as one does.
        return type(stream).__module__.startswith("ipykernel") or stream.isatty()
    except (AttributeError, ValueError):  # None, a logger's stand-in, or closed
        return False


@cache
def _bar_type() -> "type[tqdm[Any]]":
    """tqdm's own lock would fix multiprocessing's start method, and its monitor is a thread."""
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"_lock": RLock(), "monitor_interval": 0})
