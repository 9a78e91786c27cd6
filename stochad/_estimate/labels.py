"""Marks what a program prints, warns or raises while it is being replayed."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

LABEL = "[stochad replay] "
NOTE = (
    "This happened in a replay: stochad runs the program again, with at most one draw changed, so "
    "the program must be valid for every possible outcome of its draws."
)

replaying = contextvars.ContextVar("stochad.replaying", default=False)
_lock = threading.Lock()
_users = 0
_installed: dict[tuple[Any, str], tuple[Any, Any]] = {}


class _Stream:
    def __init__(self, stream: Any) -> None:
        self._stream, self._fresh_line = stream, True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        for line in text.splitlines(keepends=True):
            self._stream.write(LABEL + line if self._fresh_line and replaying.get() else line)
            self._fresh_line = line.endswith("\n")
        return len(text)


def _labelled_warnings(show: Any) -> Any:
    def showwarning(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        show(f"{LABEL}{message}" if replaying.get() else message, category, *args, **kwargs)

    return showwarning


@contextlib.contextmanager
def labelled() -> Iterator[None]:
    """Install the labels. They are shared by all threads, and act only in one that replays."""
    global _users
    with _lock:
        _users += 1
        hooks = [(sys, "stdout", _Stream), (sys, "stderr", _Stream)]
        for owner, name, wrap in [*hooks, (warnings, "showwarning", _labelled_warnings)]:
            if _users == 1 and (original := getattr(owner, name)) is not None:
                _installed[owner, name] = original, wrap(original)
                setattr(owner, name, _installed[owner, name][1])
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _installed and not _users:
                (owner, name), (original, ours) = _installed.popitem()
                if getattr(owner, name) is ours:
                    setattr(owner, name, original)
