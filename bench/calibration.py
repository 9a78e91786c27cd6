"""Recovering an SEIR model's four parameters from its mean, beside SciPy's `least_squares`."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import least_squares

import stochad as sa
from bench.timing import table

PEOPLE, DAYS = 10_000, 60
#: The rates of infection, onset and recovery, and the share of onsets that is reported.
TRUTH = np.array([0.6, 0.3, 0.2, 0.5])
#: The runs that stand for the exact mean. Their error moves the solution by about 0.1%.
EXACT = 400_000
#: Every second corner: each parameter is off by a factor of three.
STARTS = [TRUTH * x for x in itertools.product([3, 1 / 3], repeat=4) if x.count(3) % 2]
NEAR = [TRUTH * (start / TRUTH) ** (np.log(1.1) / np.log(3)) for start in STARTS]


def seir(p: Any, rng: Any, size: int | None = None) -> Any:
    """Simulate the reported onsets of each day; with a `size`, for so many runs at once."""
    susceptible, exposed, infected, days = PEOPLE - 20, 10, 10, []
    for _ in range(DAYS):
        new = rng.binomial(susceptible, 1 - np.exp(-p[0] * infected / PEOPLE), size)
        onsets = rng.binomial(exposed, 1 - np.exp(-p[1]), size)
        recovered = rng.binomial(infected, 1 - np.exp(-p[2]), size)
        susceptible, exposed = susceptible - new, exposed + new - onsets
        infected = infected + onsets - recovered
        days.append(rng.poisson(p[3] * onsets))
    return np.stack(days)


def mean(p: Any, runs: int, seed: int) -> Any:
    return seir(p, np.random.default_rng(seed), runs).mean(axis=1)


def by_scipy(observed: Any, runs: int, step: float | None) -> Callable[[Any, int], Any]:
    """Least squares on a vectorized mean with a fixed seed. With a `step`, it is helped along: it
    works in logarithms, and takes central differences that are long enough for the noise.
    """

    def solve(start: Any, seed: int) -> Any:
        if step is None:
            return least_squares(
                lambda p: mean(p, runs, seed) - observed, start, bounds=(0, np.inf)
            ).x

        def residuals(u: Any) -> Any:
            return mean(start * np.exp(u), runs, seed) - observed

        def jacobian(u: Any) -> Any:
            return np.transpose([residuals(u + h) - residuals(u - h) for h in step * np.eye(4)])

        found = least_squares(residuals, np.zeros(4), lambda u: jacobian(u) / (2 * step), xtol=1e-3)
        return start * np.exp(found.x)

    return solve


def row(name: str, solve: Callable[[Any, int], Any], starts: list[Any] = STARTS) -> list[Any]:
    seconds, errors = [], []
    for seed, start in enumerate(starts, 1):
        clock = time.perf_counter()
        errors.append(100 * np.abs(solve(start, seed) / TRUTH - 1).max())
        seconds.append(time.perf_counter() - clock)
    hits = f"{np.count_nonzero(np.less(errors, 2))} of {len(starts)}"
    return [name, hits, np.median(errors), max(errors), np.median(seconds), max(seconds)]


def slopes() -> list[list[Any]]:
    """How soon each method tells the Jacobian from its noise, along the weakest axis."""
    whiten = np.linalg.inv(
        np.linalg.cholesky(np.cov(seir(TRUTH, np.random.default_rng(1), 20_000)))
    )
    jacobian = whiten @ sa.derivative_estimate(seir, TRUTH, samples=20_000, rng=0).derivative
    weakest, rows = np.linalg.svd(jacobian * TRUTH)[2][-1] * TRUTH, []
    for method in ("difference", "triple", "score"):
        # Secants take each of the four axes alone. The others do best on the whole Jacobian.
        alone = {"direction": weakest, "step": 0.2} if method == "difference" else {}
        found, seconds = [], []
        for seed in range(6):
            clock = time.perf_counter()
            estimate = sa.derivative_estimate(
                seir, TRUTH, samples=4000, method=method, rng=seed, **alone
            ).derivative
            seconds.append((time.perf_counter() - clock) * (4 if alone else 1))
            found.append(whiten @ (estimate if alone else estimate @ weakest))
        rows.append([method, np.var(found, axis=0, ddof=1).sum(), min(seconds)])
    return [[name, noise / rows[0][1], seconds / rows[0][2]] for name, noise, seconds in rows]


def main() -> None:
    observed = mean(TRUTH, EXACT, 0)
    with sa.config(num_threads=1):
        table(
            "An SEIR model from its exact mean, on one thread",
            ["method", "within 2%", "median error, %", "worst", "median seconds", "worst"],
            [
                row("calibrate", lambda p0, seed: sa.calibrate(seir, p0, observed, rng=seed).x),
                row("least_squares as it comes, 2,000 runs", by_scipy(observed, 2000, None)),
                row("helped along, 2,000 runs", by_scipy(observed, 2000, 0.05)),
                row("the same from 10% off", by_scipy(observed, 2000, 0.05), NEAR),
            ],
        )
        table(
            "Its Jacobian along the weakest axis, from 4,000 samples",
            ["method", "variance over the secant's", "time over the secant's"],
            slopes(),
        )
