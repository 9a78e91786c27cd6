"""Forward against reverse mode, measured on the user's own function."""

from __future__ import annotations

import dataclasses
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._estimate.api import derivative_estimate
from stochad._transforms.jacobian import jacobian

#: Each mode is repeated for about this many seconds, and its best time is kept.
TIMING = 0.2


@dataclasses.dataclass(frozen=True)
class ModeCost:
    """One mode's time and peak memory, and the variance of one sample, summed over all entries."""

    seconds: float
    peak_bytes: int
    variance: float


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    forward: ModeCost
    reverse: ModeCost

    @property
    def best(self) -> str:
        """The mode that reaches a given error sooner: by variance x time, and then by time."""
        forward, reverse = (
            (c.variance * c.seconds, c.seconds) for c in (self.forward, self.reverse)
        )
        return "forward" if forward <= reverse else "reverse"

    def __repr__(self) -> str:
        lines = [f"{'':8}{'seconds':>10}{'peak MiB':>10}{'variance':>10}"]
        for mode, c in (("forward", self.forward), ("reverse", self.reverse)):
            mark = "  <- sooner" * (mode == self.best)
            lines.append(
                f"{mode:8}{c.seconds:10.3g}{c.peak_bytes / 2**20:10.3g}{c.variance:10.3g}{mark}"
            )
        return "\n".join(lines)


def compare_modes(
    f: Callable[..., object],
    p: object,
    *,
    args: tuple[object, ...] = (),
    samples: int | None = None,
    **options: Any,
) -> Comparison:
    """Measure forward and reverse mode on a function: time, peak memory and variance.

    Parameters
    ----------
    f, p, args
        Without `samples`, the Jacobian of ``f(p, *args)`` is measured. With them, the estimate
        for the random program ``f(p, rng, *args)`` is.
    samples : int, optional
    **options
        Passed to `derivative_estimate`.

    Returns
    -------
    Prints as a table. Its `.forward` and `.reverse` each have `.seconds`, `.peak_bytes` and
    `.variance`, and `.best` names the mode that reaches a given error sooner.

    Examples
    --------
    >>> sa.compare_modes(np.sum, np.ones(3)).reverse.variance
    0.0
    """

    def run(mode: str) -> float:
        if samples is None:
            jacobian(f, mode=mode, **options)(p, *args)
            return 0.0
        e = derivative_estimate(f, p, args=args, samples=samples, mode=mode, **options)
        return samples * float(sum(np.sum(np.square(x)) for x in trees.flatten(e.stderr)[0]))

    return Comparison(*(_measure(run, mode) for mode in ("forward", "reverse")))


def _measure(run: Callable[[str], float], mode: str) -> ModeCost:
    times: list[float] = []
    while sum(times) < TIMING:
        start = time.perf_counter()
        variance = run(mode)
        times.append(time.perf_counter() - start)
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        run(mode)
        peak = tracemalloc.get_traced_memory()[1] - before
    finally:
        if not tracing:
            tracemalloc.stop()
    return ModeCost(min(times), peak, variance)
