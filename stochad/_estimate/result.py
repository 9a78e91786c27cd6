"""The result of an estimate."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from stochad import _trees as trees
from stochad._errors import InvalidValueError
from stochad._types import Reals

BIASED = ("smoothed", "difference")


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
        "compiled", "batched", or "single" if any samples ran one at a time.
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

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the low and high ends of a Student's t confidence interval for the derivative."""
        if not 0 < confidence < 1:
            raise InvalidValueError(f"confidence must lie between 0 and 1, not {confidence!r}")
        width = float(stdtrit(self.samples - 1, (1 + confidence) / 2))
        return self._map(lambda x, e: x - width * e), self._map(lambda x, e: x + width * e)

    def _map(self, function: Callable[[Reals, Reals], object]) -> Any:
        means, structure = trees.flatten(self.derivative)
        return structure.unflatten(map(function, means, trees.flatten(self.stderr)[0]))

    def __repr__(self) -> str:
        text = repr(self._map(_Shown))
        return f"{text} ({self.method}: biased)" if self.method in BIASED else text


class _Shown:
    """Prints an array of means, each rounded to two digits of its error."""

    def __init__(self, means: Reals, errors: Reals) -> None:
        self.means, self.errors = np.asarray(means), np.asarray(errors)

    def element(self, flat: np.integer) -> str:
        mean, error = float(self.means.flat[flat]), float(self.errors.flat[flat])
        if not (math.isfinite(mean) and math.isfinite(error)) or error <= 1e-12 * abs(mean):
            return f"{mean:.6g} ± {error if not math.isfinite(error) else 0:g}"
        last = int(f"{error:.1e}".split("e")[1]) - 1
        first = math.floor(math.log10(max(abs(mean), error)))
        if -5 <= first < 7:
            return " ± ".join(f"{round(x, -last):.{max(-last, 0)}f}" for x in (mean, error))
        digits = max(first - last, 0)
        return f"({mean / 10.0**first:.{digits}f} ± {error / 10.0**first:.{digits}f})e{first}"

    def __repr__(self) -> str:
        positions = np.arange(self.means.size).reshape(self.means.shape)
        return np.array2string(positions, separator=", ", formatter={"int": self.element})
