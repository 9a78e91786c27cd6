"""Two threads against one, on an idle machine and on a busy one."""

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import stochad as sa
from bench.programs import sir
from bench.timing import best_times, table


def speed_up(call: Callable[[], Any]) -> float:
    def on(threads: int) -> None:
        with sa.config(num_threads=threads):
            call()

    one, two = best_times(lambda: on(1), lambda: on(2), seconds=1.5)
    return one / two


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.random(4_000_000)
    _, elementwise = sa.vjp(lambda x: np.sin(np.tanh(x) * x), x)
    images, kernel = (rng.random(s, np.float32) for s in [(32, 32, 32, 32), (64, 32, 3, 3)])

    def convolution() -> None:
        out, pull = sa.vjp(lambda x, w: sa.nn.conv(x, w, padding=1), images, kernel)
        pull(out)

    def epidemic() -> None:
        threads = sa.config().num_threads
        with sa.config(num_threads=1), ThreadPoolExecutor(threads) as pool:
            executor = pool if threads > 1 else None
            sa.derivative_estimate(
                sir, 0.2, samples=400_000, rng=0, executor=executor, compile=False
            )

    calls = {
        "convolution and both gradients": convolution,
        "backward pass on 4,000,000 elements": lambda: elementwise(x),
        "sir, 400,000 samples on a thread pool": epidemic,
    }
    idle = list(map(speed_up, calls.values()))
    spin = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"
    load = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(os.cpu_count() or 1)]
    try:
        busy = list(map(speed_up, calls.values()))
    finally:
        for process in load:
            process.kill()
            process.wait()
    rows = [[name, a, 1.7, b] for name, a, b in zip(calls, idle, busy, strict=True)]
    table("Speed on two threads over one", ["", "idle", "target", "every core busy"], rows)
