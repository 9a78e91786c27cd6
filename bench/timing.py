"""Timing and printing, for all the benchmarks."""

import time
import tracemalloc
from collections.abc import Callable, Sequence
from typing import Any


def best_times(*calls: Callable[[], Any], seconds: float = 0.6) -> list[float]:
    """Return each call's best time. The calls take turns, so that they share any disturbance."""
    repeats, best = [], [float("inf")] * len(calls)
    for call in calls:
        call()
        start = time.perf_counter()
        call()
        repeats.append(max(int(0.01 / (time.perf_counter() - start)), 1))
    stop, rounds = time.perf_counter() + seconds, 0
    while time.perf_counter() < stop or rounds < 2:
        rounds += 1
        for i, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(repeats[i]):
                call()
            best[i] = min(best[i], (time.perf_counter() - start) / repeats[i])
    return best


def peak_bytes(call: Callable[[], Any]) -> int:
    """Return the most memory that Python and NumPy held at once during a call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a Markdown table."""
    cells = [
        [f"{x:.3g}" if isinstance(x, float) else str(x) for x in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n")
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)
