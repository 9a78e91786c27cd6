"""Printing numbers to the precision of their errors."""

from __future__ import annotations

import math

import numpy as np

from stochad._types import Reals


def _digits(error: float, size: float) -> tuple[int, int] | None:
    """Return the powers of ten of the first digit and of the error's second, if there is one."""
    if not (math.isfinite(size) and math.isfinite(error)) or error <= 1e-12 * size:
        return None
    return math.floor(math.log10(max(size, error))), int(f"{error:.1e}".split("e")[1]) - 1


def rounded(error: float, *numbers: float) -> list[str]:
    """Print numbers, of which the first sets their size, to two digits of an error."""
    if (digits := _digits(error, abs(numbers[0]))) is None:
        return [f"{x:.6g}" for x in numbers]
    first, last = digits
    if -5 <= first < 7:
        return [f"{round(x, -last):.{max(-last, 0)}f}" for x in numbers]
    return [f"{x / 10.0**first:.{max(first - last, 0)}f}e{first}" for x in numbers]


def with_error(mean: float, error: float) -> str:
    if _digits(error, abs(mean)) is None:
        return f"{mean:.6g} ± {error if not math.isfinite(error) else 0:g}"
    (value, _, power), (spread, _, _) = (x.partition("e") for x in rounded(error, mean, error))
    return f"({value} ± {spread})e{power}" if power else f"{value} ± {spread}"


class Shown:
    """Prints an array of means, each with its error."""

    def __init__(self, means: Reals, errors: Reals) -> None:
        self.means, self.errors = np.asarray(means), np.asarray(errors)

    def element(self, flat: np.integer) -> str:
        return with_error(float(self.means.flat[flat]), float(self.errors.flat[flat]))

    def __repr__(self) -> str:
        positions = np.arange(self.means.size).reshape(self.means.shape)
        return np.array2string(positions, separator=", ", formatter={"int": self.element})
