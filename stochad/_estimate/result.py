"""The result of an estimate."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from stochad import _trees as trees
from stochad._errors import InvalidValueError
from stochad._estimate.display import Shown
from stochad._estimate.sensitivities import Sensitivities
from stochad._types import Floats, Reals

BIASED = ("smoothed", "difference")
#: With more derivatives than this, an estimate prints a summary.
MOST_PRINTED = 40


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The derivative of an expectation, with its standard error.

    Attributes
    ----------
    derivative, stderr
        The parameters' structure inside the output's. A leaf's shape is the output's, then the
        parameter's. With a `direction`, they have the output's structure alone.
    value, value_stderr
        The mean of the output, and its standard error.
    samples : int
        With one sample, the standard errors are NaN.
    mode, method : str
        What was used, whether it was asked for or chosen. The method is "triple+score" if a pilot
        chose for each output.
    notes : tuple of str
        Anything that slowed the estimate down, or that may bias it.
    engine : str
        "cuda", "compiled", "batched", or "single" if any samples ran one at a time.
    """

    derivative: Any
    stderr: Any
    value: Any
    value_stderr: Any
    samples: int
    mode: str
    method: str
    notes: tuple[str, ...] = ()
    engine: str = "batched"
    #: A copy of the parameters, with any labels; None along a direction.
    _point: Any = None

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the low and high ends of a Student's t confidence interval for the derivative."""
        width = float(half_width(self.samples - 1, confidence))
        return self._map(lambda x, e: x - width * e), self._map(lambda x, e: x + width * e)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each output and parameter.

        Its columns are `output` and `parameter`, named by the trees' keys; `derivative` and
        `stderr`; and `elasticity`, the derivative times the parameter over the mean output. That is
        NaN where the mean is 0, and along a `direction`.
        """
        return self._table().frame()

    def plot(self, axes: Any = None, *, elasticity: bool = False) -> Any:
        """Draw the derivatives, or the elasticities, with 95% intervals, and return the axes.

        A lone output gets a bar for each parameter, and a trajectory a band over its index. With
        several outputs, `axes` has a panel for each.
        """
        if elasticity and self._point is None:
            raise InvalidValueError("along a direction there are no elasticities. Leave one out.")
        return self._table().plot(axes, elasticity, float(half_width(self.samples - 1, 0.95)))

    def _table(self) -> Sensitivities:
        return Sensitivities.of(self.value, self._point, self.derivative, self.stderr)

    def _map(self, function: Callable[[Reals, Reals], object]) -> Any:
        means, structure = trees.flatten(self.derivative)
        return structure.unflatten(map(function, means, trees.flatten(self.stderr)[0]))

    def __repr__(self) -> str:
        bias = f" ({self.method}: biased)" * (self.method in BIASED)
        if sum(map(np.size, trees.flatten(self.derivative)[0])) <= MOST_PRINTED:
            return repr(self._map(Shown)) + bias
        table = self._table()
        size = " x ".join(f"{n:,}" for n in table.derivative.shape)
        head = f"{size} derivatives (outputs x parameters), from {self.samples:,} samples{bias}."
        return "\n".join([head, *table.summary(), "See .derivative, .to_frame() or .plot()."])


def half_width(freedom: Floats | float, confidence: float) -> Floats:
    """Return that of Student's interval, in standard errors."""
    if not (isinstance(confidence, numbers.Real) and 0 < confidence < 1):
        raise InvalidValueError(f"confidence must lie between 0 and 1, not {confidence!r}")
    return stdtrit(np.minimum(freedom, 1e12), (1 + confidence) / 2)
