"""Counts and times for each operation."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._core import primal, set_profiler
from stochad._errors import TraceError
from stochad._kernels.threads import threads_used


@dataclasses.dataclass
class Usage:
    calls: int = 0
    elements: int = 0
    seconds: float = 0.0
    threads: int = 1


class profile:
    """Measure the operations on traced arrays inside a `with` block, in all threads.

    It prints as a table. `.operations` maps each name to its `.calls`, the `.elements` of its
    results over all samples, its `.seconds`, and the most `.threads` that were at it. A backward
    rule has its own entry, but for operations on scalars, whose rules are too quick to time.

    Examples
    --------
    >>> with sa.profile() as measured:
    ...     gradient = sa.grad(lambda x: np.sum(np.exp(x)))(np.zeros(5))
    >>> measured.operations["exp"].calls, measured.operations["exp (backward)"].elements
    (1, 5)
    """

    def __init__(self) -> None:
        self.operations: dict[str, Usage] = {}
        self._lock, self._inside = threading.Lock(), threading.local()
        self._running: dict[str, int] = {}

    def __enter__(self) -> profile:
        if (other := set_profiler(self._measure)) is not None:
            set_profiler(other)
            raise TraceError("another profile() is running, and only one can at a time")
        return self

    def __exit__(self, *exception: object) -> None:
        set_profiler(None)

    def _measure(self, name: str, function: Callable[..., Any], *args: Any) -> Any:
        if getattr(self._inside, "operation", False):  # A rule's work counts for its operation.
            return function(*args)
        self._inside.operation = True
        with self._lock:
            together = self._running[name] = self._running.get(name, 0) + 1
        threads_used()
        start = time.perf_counter()
        try:
            out = function(*args)
        finally:
            seconds, self._inside.operation = time.perf_counter() - start, False
            with self._lock:
                self._running[name] -= 1
        if out is not None:  # A fused path may decline, and the general one is then measured.
            parts = out if type(out) is list else [out]
            with self._lock:
                usage = self.operations.setdefault(name, Usage())
                usage.calls, usage.seconds = usage.calls + 1, usage.seconds + seconds
                usage.elements += sum(np.size(primal(x)) for x in parts if x is not None)
                usage.threads = max(usage.threads, threads_used(), together)
        return out

    def __repr__(self) -> str:
        lines = [f"{'operation':28}{'calls':>9}{'elements':>14}{'seconds':>10}{'threads':>9}"]
        for name, u in sorted(self.operations.items(), key=lambda item: -item[1].seconds):
            lines.append(f"{name:28}{u.calls:9}{u.elements:14}{u.seconds:10.4f}{u.threads:9}")
        return "\n".join(lines)
