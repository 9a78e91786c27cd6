"""The spellings of `numpy.random.RandomState`, and the methods of NumPy's that are left out."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stochad._errors import UnsupportedOperationError
from stochad._ops.base import Array
from stochad._random.arguments import Size
from stochad._random.compiled import NO_STREAM, LentStream, NoStreamError

NO_STATE = "Pass `rng` itself to whatever draws, or make a new `stochad.Generator(seed)`."


def _left_out(name: str, remedy: str) -> Callable[..., NoReturn]:
    def method(self: object, *args: object, **kwargs: object) -> NoReturn:
        raise UnsupportedOperationError(f"stochad.Generator has no {name}(). {remedy}")

    method.__name__, method.__doc__ = name, f"Not supported. {remedy}"
    return method


class LegacyMethods:
    """A part of `Generator`."""

    random: Callable[..., Array]
    standard_normal: Callable[..., Array]
    integers: Callable[..., Array]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # SciPy and scikit-learn accept a `random_state` by `isinstance`, which also asks this. A
        # real subclass would inherit a stream of NumPy's, which compiled code could draw from.
        return np.random.RandomState

    @functools.cached_property
    def _numpy_stream(self) -> np.random.PCG64:
        return np.random.PCG64(0)

    @property
    def _bit_generator(self) -> LentStream:
        return LentStream(self._numpy_stream, self.random)

    @property
    def bit_generator(self) -> NoReturn:
        """Not supported: the numbers come from no generator of NumPy's."""
        raise NoStreamError(NO_STREAM)

    capsule = bit_generator

    def rand(self, *shape: int) -> Array:
        """Draw as `random(shape)` does: f(x) = 1, between 0 and 1.

        Examples
        --------
        >>> sa.Generator(0).rand(2, 3).shape
        (2, 3)
        """
        return self.random(shape or None)

    def randn(self, *shape: int) -> Array:
        """Draw as `standard_normal(shape)` does: f(z) = exp(-z² / 2) / √(2π).

        Examples
        --------
        >>> sa.Generator(0).randn(2, 3).shape
        (2, 3)
        """
        return self.standard_normal(shape or None)

    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = int,
    ) -> Array:
        """Draw as `integers` does: P(k) = 1 / (high - low), for low ≤ k < high.

        Examples
        --------
        >>> sa.Generator(0).randint(4, 5)
        4
        """
        return self.integers(low, high, size, dtype)

    def random_sample(self, size: Size = None) -> Array:
        """Draw as `random` does: f(x) = 1, between 0 and 1.

        Examples
        --------
        >>> 0 < sa.Generator(0).random_sample() < 1
        True
        """
        return self.random(size)

    bytes = _left_out("bytes", "Use `rng.integers(256, size=length, dtype=np.uint8)`.")
    random_integers = _left_out("random_integers", "Use `rng.integers` with `endpoint=True`.")
    tomaxint = _left_out("tomaxint", "Use `rng.integers`.")
    seed = _left_out("seed", NO_STATE)
    get_state = _left_out("get_state", NO_STATE)
    set_state = _left_out("set_state", NO_STATE)
