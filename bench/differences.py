"""Central differences on common random numbers, at a step that is tuned with the true answer."""

import warnings
from collections.abc import Callable
from typing import Any

import stochad as sa

#: The total error that is wanted, and the largest step, as shares.
ERROR, WIDEST = 0.01, 0.2
SAMPLES = 6000


def best_variance(
    program: Callable[[Any, Any], Any], p: float, derivative: float, samples: int
) -> float:
    """Return a sample's variance, enlarged for the share of the total error that bias takes."""
    far, allowed = WIDEST * p, ERROR * abs(derivative)
    # Noise in these would pass for curvature, and make the step too small.
    with warnings.catch_warnings(action="ignore", category=sa.PrecisionWarning):
        ends = [
            sa.derivative_estimate(program, p + h, samples=250 * samples, rtol=ERROR / 3, rng=1)
            for h in (-far, far)
        ]
    # By Simpson's rule, the bias at a step of h is about this times h².
    curvature = abs(sum(e.derivative for e in ends) - 2 * derivative) / (6 * far**2)
    # If the variance goes as 1 / h, the bias is best at 1 / √5 of the error; if not, at less.
    widest = min((allowed / 5**0.5 / curvature) ** 0.5, far)

    def variance(step: float) -> float:
        with warnings.catch_warnings(action="ignore", category=sa.PrecisionWarning):
            e = sa.derivative_estimate(
                program, p, method="difference", step=step, samples=SAMPLES, rng=2
            )
        return float(e.stderr**2 * SAMPLES / (1 - (curvature * step**2 / allowed) ** 2))

    return min(variance(widest), variance(widest / 2))
