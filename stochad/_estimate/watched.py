"""A plain generator that reports each call of its methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stochad._estimate.run import PlainSource, QuickGenerator


class WatchedGenerator(QuickGenerator):
    def __init__(self, source: PlainSource, report: Callable[[str], None]) -> None:
        super().__init__(source)
        self._report, self._inside = report, False

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        if name.startswith("_") or not callable(found) or self._inside:
            return found
        return self._watched(name, found)

    def _watched(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            self._report(name)
            self._inside = True
            try:
                return method(*args, **keywords)
            finally:
                self._inside = False

        return call
