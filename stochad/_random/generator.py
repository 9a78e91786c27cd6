"""The random generator that a differentiated program draws from.

Parameters may be traced, and batched. So this file reads their shapes and dtypes alone; their
values are checked by the families, once the source has unwrapped them.
"""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import MutableSequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import Traced, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._ops.base import Array, Out, Shape, cast
from stochad._random import continuous, discrete
from stochad._random.arguments import (
    Size,
    as_floats,
    as_shape,
    boxed,
    class_weights,
    draw_shape,
    out_size,
    pick,
    population,
)
from stochad._random.categorical import CATEGORICAL, LEFTOVERS
from stochad._random.domain import LARGEST_COUNT
from stochad._random.legacy import LegacyMethods
from stochad._random.multinomial import multinomial
from stochad._random.multivariate import MultivariateMethods
from stochad._random.running import running
from stochad._random.seeding import note_integers
from stochad._random.selection import selection
from stochad._random.source import Seed, Source
from stochad._random.univariate import UnivariateMethods

BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))


class Generator(UnivariateMethods, MultivariateMethods, LegacyMethods):
    """Random draws that can be differentiated, with the methods of `numpy.random.Generator`.

    It works outside a derivative too. The distributions are NumPy's, but the numbers for a given
    seed are not: each draw here is the inverse CDF of one uniform. Counts and rates may be as
    large as 1e15. It can be the `random_state` of `scipy.stats` and of scikit-learn.

    Parameters
    ----------
    seed : int, SeedSequence, Generator or None
        None takes fresh entropy from the operating system.

    Examples
    --------
    >>> rng = Generator(0)
    >>> rng.binomial(10, [0.0, 1.0], size=(2, 2))
    array([[ 0, 10],
           [ 0, 10]])
    """

    def __init__(self, seed: Seed = None) -> None:
        self._source = Source.from_seed(seed)

    @classmethod
    def _from_source(cls, source: Source) -> Generator:
        generator = object.__new__(cls)
        generator._source = source
        return generator

    def __repr__(self) -> str:
        return "<stochad.Generator>"

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle's default would ask `__class__`, and a copy must not share the count of draws.
        return Generator._from_source, (copy.copy(self._source),)

    def spawn(self, n_children: int) -> list[Generator]:
        """Return generators whose draws are independent of this one's, and of each other's.

        Those of an estimate's `rng` take their turns on its stream, which has the same law.

        Examples
        --------
        >>> first, second = Generator(0).spawn(2)
        >>> first.random() != second.random()
        True
        """
        if (count := operator.index(n_children)) < 0:
            raise InvalidValueError(f"spawn: n_children can't be negative, and is {count}")
        if (run := running()) is not None and run.rng is self:
            return [self] * count
        return [Generator(self) for _ in range(count)]

    def bernoulli(self, p: ArrayLike, size: Size = None) -> Array:
        """Draw 1 with probability p, and otherwise 0.

        Examples
        --------
        >>> Generator(0).bernoulli([0.0, 1.0])
        array([0, 1])
        """
        return self._discrete(discrete.BERNOULLI, size, p)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Array:
        """Count the successes in n trials: P(k) = C(n, k) pᵏ (1 - p)ⁿ⁻ᵏ.

        Examples
        --------
        >>> round(Generator(0).binomial(10**9, 0.3) / 10**9, 3)
        0.3
        """
        if isinstance(n, (int, np.integer)) and n == 1:
            return self._discrete(discrete.BERNOULLI, size, p)
        return self._discrete(discrete.BINOMIAL, size, n, p)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Array:
        """Count events at rate λ: P(k) = λᵏ exp(-λ) / k!.

        Examples
        --------
        >>> print(Generator(0).poisson(4.0, size=100_000).mean().round(1))
        4.0
        """
        return self._discrete(discrete.POISSON, size, lam)

    def geometric(self, p: ArrayLike, size: Size = None) -> Array:
        """Count the trials up to the first success: P(k) = (1 - p)ᵏ⁻¹ p, for k ≥ 1.

        Examples
        --------
        >>> print(Generator(0).geometric(0.25, size=100_000).mean().round(1))
        4.0
        """
        return self._discrete(discrete.GEOMETRIC, size, p)

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Array:
        """Count the failures before success n: P(k) = Γ(k + n) / (k! Γ(n)) pⁿ (1 - p)ᵏ.

        n is any positive real number, and can be differentiated like p.

        Examples
        --------
        >>> print(Generator(0).negative_binomial(2.5, 0.5, size=100_000).mean().round(1))
        2.5
        """
        return self._discrete(discrete.NEGATIVE_BINOMIAL, size, n, p)

    def categorical(self, p: ArrayLike, size: Size = None) -> Array:
        """Draw a class for each row of p: P(k) = p[..., k] / Σp. These are not logits.

        Examples
        --------
        >>> Generator(0).categorical([[0, 0, 1], [0, 5, 0]])
        array([2, 1])
        """
        p = class_weights("categorical: p", p)
        shape = draw_shape(size, shape_of(p)[:-1])
        return boxed(self._source.discrete(CATEGORICAL, shape, p), size)

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Array:
        """Share n trials among the classes: P(x) = n! ∏ pₖ^xₖ / xₖ!.

        As in NumPy, the last class has whatever probability the others leave, so the derivative in
        the last of `pvals` is 0. But `pvals` that sum to more than 1 are weights, and are divided
        by their sum.

        Examples
        --------
        >>> Generator(0).multinomial([3, 7], [0.0, 1.0, 0.0])
        array([[0, 3, 0],
               [0, 7, 0]])
        >>> Generator(0).multinomial(5, [0.0, 0.0, 0.0])
        array([0, 0, 5])
        """
        n, pvals = operand(n), class_weights("multinomial: pvals", pvals)
        shape = draw_shape(size, shape_of(n), shape_of(pvals)[:-1])
        return multinomial(self._source.discrete, shape, n, pvals)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Array:
        """Draw from low, ..., high - 1, or from 0, ..., low - 1: P(k) = 1 / (high - low).

        With `endpoint`, high itself can be drawn. Bounds beyond ±1e15 must be plain integers.

        Examples
        --------
        >>> np.unique(Generator(0).integers(1, 6, size=100, endpoint=True))
        array([1, 2, 3, 4, 5, 6])
        """
        low, high = (0, operand(low)) if high is None else (operand(low), operand(high))
        low, high = (int(x) if isinstance(x, np.integer) else x for x in (low, high))
        family = discrete.integers_of(np.dtype(dtype))
        if endpoint:
            # A narrow type could overflow.
            high = (high if type(high) is int else cast(high, np.float64)) + 1
        shape = draw_shape(size, shape_of(low), shape_of(high))
        if _is_vast(low, high) and family.least <= low < high <= family.most + 1:
            x = cast(self._vast(shape, low, high), dtype)
        else:
            x = cast(self._source.discrete(family, shape, low, high), dtype)
        note_integers(self, x, low, high)
        if size is None and dtype is not int and dtype is not bool:
            return x[()] if isinstance(x, np.ndarray) and not shape else x
        return boxed(x, size)

    def _vast(self, shape: Shape, low: int, high: int) -> Array:
        """Draw in two parts, modulo 2⁶⁴. The top outcomes that fill no block are never drawn."""
        block = 1 << max((high - low).bit_length() - 48, 0)
        coarse, fine = (
            cast(self._source.discrete(discrete.INTEGERS, shape, 0, n), np.uint64)
            for n in ((high - low) // block, block)
        )
        with np.errstate(over="ignore"):
            return coarse * np.uint64(block) + fine + np.uint64(low % 2**64)

    def choice(
        self,
        a: object,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        """Draw entries of a along an axis, or of range(a): P(k) = p[k] / Σp, or else uniform.

        Without replacement, each draw is from the entries that are left. They always come in the
        order drawn, whatever `shuffle` says. Without p, the cost does not grow with the entries.

        Examples
        --------
        >>> np.sort(Generator(0).choice([10, 20, 30], 2, replace=False, p=[0.5, 0.0, 0.5]))
        array([10, 30])
        """
        a, shape = population(a), as_shape(size)
        if shape_of(a):
            axis = normalize_axis_index(axis, len(shape_of(a)))
            return pick(a, self._positions(shape_of(a)[axis], shape, replace, p), axis)
        return boxed(self._positions(_length("choice: a", a), shape, replace, p), size)

    def _positions(self, n: Array, shape: Shape, replace: bool, p: Array) -> Array:
        count = math.prod(shape)
        if isinstance(n, (int, np.integer)) and n < 1:
            if count or n < 0:
                raise InvalidValueError("choice: a must be above 0, or have at least one entry")
            return np.zeros(shape, np.int64)
        if replace and p is None:
            return self._source.discrete(discrete.INTEGERS, shape, 0, n)
        n, p = operator.index(n), p if p is None else operand(p)
        if p is not None and shape_of(p) != (n,):
            raise InvalidValueError(f"choice: p must have shape {(n,)}, and has {shape_of(p)}")
        if replace or not count:
            return self._source.discrete(CATEGORICAL, shape, np.ones(n) if p is None else p)
        if count > n:
            raise InvalidValueError(f"choice: can't take {count} of {n} entries without replacing")
        if p is None:
            return np.reshape(selection(self._source, n, count), shape)
        positions, drawn = np.arange(n), [self._source.discrete(CATEGORICAL, (), p)]
        while len(drawn) < count:
            p = np.where(drawn[-1] == positions, 0, p)
            drawn.append(self._source.discrete(LEFTOVERS, (), p))
        return np.reshape(np.stack(drawn), shape)

    def permutation(self, x: object, axis: int = 0) -> Array:
        """Return x, or range(x), in a random order along an axis. Each order has chance 1 / n!.

        Examples
        --------
        >>> np.sort(Generator(0).permutation(4))
        array([0, 1, 2, 3])
        """
        x = population(x)
        if not shape_of(x):
            return self._source.permutation(max(operator.index(_length("permutation: x", x)), 0))
        axis = normalize_axis_index(axis, len(shape_of(x)))
        return pick(x, self._source.permutation(shape_of(x)[axis]), axis)

    def shuffle(self, x: object, axis: int = 0) -> None:
        """Put a list, or an array along an axis, in a random order. Each has chance 1 / n!.

        Examples
        --------
        >>> cards = ["ace", "king", "queen"]
        >>> Generator(0).shuffle(cards)
        >>> sorted(cards)
        ['ace', 'king', 'queen']
        """
        if isinstance(x, (np.ndarray, Traced)) and shape_of(x):
            x[...] = self.permutation(x, axis)
        elif not isinstance(x, MutableSequence):
            raise InvalidTypeError(
                f"shuffle: x must be a list, or an array with an axis, not this {type(x).__name__}"
            )
        elif axis != 0:
            raise InvalidValueError(f"shuffle: a list has only axis 0, and got axis {axis}")
        else:
            items = list(x)
            for i, k in enumerate(np.asarray(self._source.permutation(len(items)))):
                x[i] = items[k]

    def permuted(self, x: object, *, axis: int | None = None, out: Out = None) -> Array:
        """Give each slice along an axis, or else all of x, its own order, of chance 1 / n!.

        Examples
        --------
        >>> np.sort(Generator(0).permuted([[1, 2, 3], [4, 5, 6]], axis=1))
        array([[1, 2, 3],
               [4, 5, 6]])
        """
        x = population(x)
        shape = shape_of(x)
        out_size(shape, out)
        if axis is None:
            result = np.reshape(self.permutation(np.ravel(x)), shape)
        else:
            rows = np.moveaxis(x, axis, -1)
            order = self._source.take(shape_of(rows), ranked=True)
            order = order if rows.dtype.kind in "fibu" else np.asarray(order)
            result = np.moveaxis(np.take_along_axis(rows, order, -1), -1, axis)
        if out is None:
            return result
        out[...] = result
        return out

    def random(self, size: Size = None, dtype: DTypeLike = np.float64, out: Out = None) -> Array:
        """Draw uniformly between 0 and 1, and never either end: f(x) = 1.

        Examples
        --------
        >>> 0 < Generator(0).random() < 1
        True
        """
        size = out_size(size, out)
        u = self._source.uniform(as_shape(size))
        if np.dtype(dtype) == np.float32:
            u = np.minimum(u, BELOW_ONE)
        return as_floats(u, size, dtype, out)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw uniformly between low and high: f(x) = 1 / (high - low).

        Examples
        --------
        >>> 2 < Generator(0).uniform(2, 3) < 3
        True
        """
        if type(low) in (int, float) and type(high) in (int, float) and (low, high) == (0, 1):
            return self.random(size)
        return self._continuous(continuous.UNIFORM, size, low, high)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw loc + scale · z, for a standard normal z.

        Examples
        --------
        >>> print(Generator(0).normal(5.0, 2.0, size=100_000).std().round(1))
        2.0
        """
        return self._continuous(continuous.NORMAL, size, loc, scale)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = np.float64, out: Out = None
    ) -> Array:
        """Draw from the density f(z) = exp(-z² / 2) / √(2π).

        Examples
        --------
        >>> print(Generator(0).standard_normal(100_000).std().round(1))
        1.0
        """
        size = out_size(size, out)
        return as_floats(self._continuous(continuous.STANDARD_NORMAL, size), size, dtype, out)

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw exp(mean + sigma · z), for a standard normal z.

        Examples
        --------
        >>> print(np.log(Generator(0).lognormal(3.0, size=100_000)).mean().round(1))
        3.0
        """
        return self._continuous(continuous.LOGNORMAL, size, mean, sigma)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw from the density f(x) = exp(-x / scale) / scale. The scale is one over the rate.

        Examples
        --------
        >>> print(Generator(0).exponential(2.0, size=100_000).mean().round(1))
        2.0
        """
        return self._continuous(continuous.EXPONENTIAL, size, scale)

    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike = np.float64,
        method: str = "zig",
        out: Out = None,
    ) -> Array:
        """Draw from the density f(x) = exp(-x). Either `method` inverts the CDF.

        Examples
        --------
        >>> print(Generator(0).standard_exponential(100_000).mean().round(1))
        1.0
        """
        size = out_size(size, out)
        return as_floats(self.exponential(1.0, size), size, dtype, out)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Draw from the density f(x) = xᵏ⁻¹ exp(-x / θ) / (Γ(k) θᵏ), with shape k and scale θ.

        Examples
        --------
        >>> print(Generator(0).gamma(3.0, 0.5, size=10_000).mean().round(1))
        1.5
        """
        return self._continuous(continuous.GAMMA, size, shape, scale)

    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: DTypeLike = np.float64, out: Out = None
    ) -> Array:
        """Draw from the density f(x) = xᵏ⁻¹ exp(-x) / Γ(k), with shape k.

        Examples
        --------
        >>> print(Generator(0).standard_gamma(0.5, size=10_000).mean().round(1))
        0.5
        """
        size = out_size(size, out)
        return as_floats(self.gamma(shape, 1.0, size), size, dtype, out)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Array:
        """Draw from the density f(x) = xᵃ⁻¹ (1 - x)ᵇ⁻¹ / B(a, b), between 0 and 1.

        Examples
        --------
        >>> print(Generator(0).beta(2.0, 8.0, size=10_000).mean().round(1))
        0.2
        """
        return self._continuous(continuous.BETA, size, a, b)


def _is_vast(*bounds: Array) -> bool:
    whole = all(type(x) is int for x in bounds)
    return whole and max(map(abs, bounds)) > LARGEST_COUNT


def _length(name: str, n: Array) -> Array:
    if dtype_of(n).kind not in "iu":
        raise InvalidTypeError(f"{name} must be an integer or an array, not one {dtype_of(n)}")
    return n
