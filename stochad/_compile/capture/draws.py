"""The methods of `rng`. Each takes its numbers from the stream as the interpreter's generator does.

A "draw" step turns a uniform into one value of a basic law. Locations and scales are plain
arithmetic after it, which the passes know how to score.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import arrays, functions, indexing, scalars
from stochad._compile.capture.arrays import Array, Place, Reader
from stochad._compile.capture.containers import operand
from stochad._compile.capture.context import Seed, Value, now, require
from stochad._compile.capture.scalars import cast, ufunc
from stochad._compile.ir import BOOL, FLOAT, INT, Atom, Var, apply, equal, refuse
from stochad._modes.seeds import SEED_RANGE

INVALID = "gives a draw a parameter outside its domain"
LARGE, MOST_COUNTED = 1e100, 1e15


def _drawn(one: Callable[..., Atom], size: Value, *given: Value) -> Value:
    """Make a draw whose elements are ``one(uniform, *parameters)``."""
    parameters = [operand(x) for x in given]
    shape = arrays.broadcast(*map(arrays.shape_of, parameters))
    if size is not None:
        arrays.require_fits(shape, shape := functions.as_shape(size))
    number = apply("next_draw", INT)
    uniforms = Reader(lambda at: apply("uniform", FLOAT, number, at.position))
    source = arrays.combined(
        lambda *values: one(*[cast(x, FLOAT) for x in values]),
        [uniforms, *[arrays.reader(x, shape) for x in parameters]],
    )
    if shape:
        return arrays.tabulate(shape, source)
    x = source.read(Place((), 0))
    return cast(x, x.dtype, True)


def _law(name: str, u: Var, *parameters: Atom, dtype: np.dtype = FLOAT) -> Var:
    return apply("draw", dtype, u, *parameters, info=name)


def _between(x: Atom, low: float, high: float, *, whole: bool = False) -> Atom:
    holds = (x >= low) & (x <= high)
    ir.check(holds & equal(ufunc(np.floor, x), x) if whole else holds, INVALID)
    return x


def _positive(x: Atom) -> Atom:
    return _between(x, 1e-300, LARGE)


def _float64(dtype: Value) -> None:
    if np.dtype(dtype) != FLOAT:
        refuse(f"draws numbers of type {np.dtype(dtype)}")


def bernoulli(p: Value, size: Value = None) -> Value:
    return _drawn(lambda u, p: _law("bernoulli", u, _between(p, 0, 1), dtype=INT), size, p)


def binomial(n: Value, p: Value, size: Value = None) -> Value:
    if isinstance(n, (int, np.integer)) and n == 1:
        return bernoulli(p, size)

    def one(u: Var, n: Atom, p: Atom) -> Atom:
        n = _between(n, 0, MOST_COUNTED, whole=True)
        return _law("binomial", u, n, _between(p, 0, 1), dtype=INT)

    return _drawn(one, size, n, p)


def poisson(lam: Value = 1.0, size: Value = None) -> Value:
    return _drawn(
        lambda u, x: _law("poisson", u, _between(x, 0, MOST_COUNTED), dtype=INT), size, lam
    )


def geometric(p: Value, size: Value = None) -> Value:
    return _drawn(lambda u, p: _law("geometric", u, _between(p, 1e-14, 1), dtype=INT), size, p)


def negative_binomial(n: Value, p: Value, size: Value = None) -> Value:
    def one(u: Var, n: Atom, p: Atom) -> Atom:
        n, p = _between(n, 1e-9, 1e9), _between(p, 1e-6, 1)
        return _law("negative_binomial", u, n, p, dtype=INT)

    return _drawn(one, size, n, p)


def hypergeometric(ngood: Value, nbad: Value, nsample: Value, size: Value = None) -> Value:
    def one(u: Var, *counts: Atom) -> Atom:
        good, bad, n = (_between(x, 0, 1e9, whole=True) for x in counts)
        ir.check(n <= good + bad, INVALID)
        return _law("hypergeometric", u, good, bad, n, dtype=INT)

    return _drawn(one, size, ngood, nbad, nsample)


def integers(
    low: Value, high: Value = None, size: Value = None, dtype: Value = INT, endpoint: bool = False
) -> Value:
    def one(u: Var, *ends: Atom) -> Atom:
        low, high = (_between(x, -MOST_COUNTED, MOST_COUNTED, whole=True) for x in ends)
        ir.check(low < (high := high + bool(endpoint)), INVALID)
        # A draw from a huge range may serve as continuous noise.
        wide = not isinstance(high - low, Var) and high - low >= SEED_RANGE
        x = _law("wide_integers" if wide else "integers", u, low, high, dtype=INT)
        return cast(x, scalars.supported(np.dtype(dtype)), checked=True)

    x = _drawn(one, size, *((0, low) if high is None else (low, high)))
    if isinstance(x, Array):
        return x
    x, span = cast(x, x.dtype, dtype is int or dtype is bool), low if high is None else high - low
    if isinstance(span, int | np.integer) and span >= SEED_RANGE:
        now().seeds[x] = Seed(tuple(now().loops))
    return x


def categorical(p: Value, size: Value = None) -> Value:
    """A class's draw is given its outcome and chance, those of a rival, and any few classes'."""
    rows = functions.asarray(p, FLOAT)
    if not isinstance(rows, Array):
        refuse("draws a class from a single number")
    *outer, count = rows.shape

    def valid(at: Place) -> None:
        ir.step("steady", None, _between(rows.at(*at.index or ()), 0, LARGE))

    arrays.each(rows.shape, valid, False, True)
    require(count > 0, INVALID)
    tables, small = [rows, functions.cumsum(rows, -1)], arrays.is_small((count,))
    tables = [indexing.reshaped(x, (-1, count)) for x in tables] if outer else tables

    def one(u: Var, row: Atom = None) -> Atom:
        weights, sums = (indexing.read(x, [cast(row, INT)]) if outer else x for x in tables)
        total = _positive(sums.at(count - 1))
        if small:
            below = [_frozen(sums.at(k)) < u * _frozen(total) for k in range(count - 1)]
            below = [apply("guessed", BOOL, x) for x in below] if lone else below
            x = sum(below, apply("copy", INT, 0))
        else:
            x = apply("first_class", INT, sums.buffer, sums.offset, count, u)
        rival = apply("rival_class", INT, x, count)
        shares = [weights.at(k) / total for k in range(count)] if small else []
        chance, rivals = _weight(weights, x) / total, _weight(weights, rival) * (count - 1) / total
        return _law("class", u, x, chance, rival, rivals, *shares, dtype=INT)

    lone = size is None and not outer
    numbers = [functions.reshape(functions.arange(math.prod(outer)), tuple(outer))] if outer else []
    x = _drawn(one, size, *numbers)
    if isinstance(x, Array):  # Its elements read more than its formula knows of.
        x.formula = None
    return x


def _weight(weights: Array, k: Var) -> Atom:
    if not arrays.is_small(weights.shape):
        return cast(weights.at(k), FLOAT)
    found, *others = [cast(x, FLOAT) for x in arrays.elements(weights)]
    for i, x in enumerate(others, 1):
        found = ir.where(equal(k, i), x, found)
    return found


def _frozen(x: Atom) -> Atom:
    return apply("frozen", FLOAT, x) if isinstance(x, Var) else x


def frozen(x: Value) -> Value:
    return arrays.mapped(_frozen, operand(x))


def ranks(count: Value) -> Array:
    """Draw a permutation. Its uniforms are no noise, since nothing else sees them."""
    return functions.argsort(_drawn(lambda u: u, (count,)))


def skip() -> None:
    apply("next_draw", INT)


def random(size: Value = None, dtype: Value = FLOAT) -> Value:
    _float64(dtype)
    return _drawn(lambda u: _law("uniform", u), size)


def uniform(low: Value = 0.0, high: Value = 1.0, size: Value = None) -> Value:
    def one(u: Var, low: Atom, high: Atom) -> Atom:
        return low + _between(high - low, 0, LARGE) * _law("uniform", u)

    return _drawn(one, size, low, high)


def _placed(law: str, u: Var, loc: Atom, scale: Atom) -> Atom:
    x = _between(loc, -LARGE, LARGE) + _between(scale, 0, LARGE) * _law(law, u)
    return x if isinstance(x, Var) else apply("copy", FLOAT, x)


def _located(law: str) -> Callable[..., Value]:
    def method(loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
        return _drawn(lambda u, loc, scale: _placed(law, u, loc, scale), size, loc, scale)

    return method


normal, logistic, gumbel, laplace = map(_located, ("normal", "logistic", "gumbel", "laplace"))


def standard_normal(size: Value = None, dtype: Value = FLOAT) -> Value:
    _float64(dtype)
    return normal(size=size)


def exponential(scale: Value = 1.0, size: Value = None) -> Value:
    return _drawn(lambda u, scale: _placed("exponential", u, 0, scale), size, scale)


def lognormal(mean: Value = 0.0, sigma: Value = 1.0, size: Value = None) -> Value:
    return _drawn(lambda u, *x: ufunc(np.exp, _placed("normal", u, *x)), size, mean, sigma)


def _weibull(u: Var, a: Atom, scale: Atom = None) -> Atom:
    power = ufunc(np.log, _law("exponential", u)) / _positive(a)
    return ufunc(np.exp, power if scale is None else power + ufunc(np.log, scale))


def weibull(a: Value, size: Value = None) -> Value:
    return _drawn(_weibull, size, a)


def pareto(a: Value, size: Value = None) -> Value:
    return _drawn(lambda u, a: ufunc(np.expm1, _law("exponential", u) / _positive(a)), size, a)


def power(a: Value, size: Value = None) -> Value:
    def one(u: Var, a: Atom) -> Atom:
        return ufunc(np.exp, ufunc(np.log, _law("uniform", u)) / _positive(a))

    return _drawn(one, size, a)


def rayleigh(scale: Value = 1.0, size: Value = None) -> Value:
    def one(u: Var, scale: Atom) -> Atom:
        return ufunc(np.sqrt, _positive(scale) * scale * 2 * _law("exponential", u))

    return _drawn(one, size, scale)


def gamma(shape: Value, scale: Value = 1.0, size: Value = None) -> Value:
    def one(u: Var, shape: Atom, scale: Atom) -> Atom:
        return _positive(scale) * _law("gamma", u, _between(shape, 0, LARGE))

    return _drawn(one, size, shape, scale)


def chisquare(df: Value, size: Value = None) -> Value:
    return _drawn(lambda u, df: 2 * _law("gamma", u, _positive(df) / 2), size, df)


def beta(a: Value, b: Value, size: Value = None) -> Value:
    return _drawn(lambda u, a, b: _law("beta", u, _positive(a), _positive(b)), size, a, b)


def standard_t(df: Value, size: Value = None) -> Value:
    def one(u: Var, df: Atom) -> Atom:
        # df / (df + t²) is a beta(df/2, 1/2) variable, and the sign is a coin's.
        rest = _law("beta", 1 - ufunc(np.absolute, 2 * u - 1), _positive(df) / 2, 0.5)
        return ir.where(u < 0.5, -1.0, 1.0) * ufunc(np.sqrt, df / rest - df)

    return _drawn(one, size, df)


def standard_cauchy(size: Value = None) -> Value:
    def one(uniform: Var) -> Atom:
        u = _law("uniform", uniform)
        edge = ufunc(np.minimum, u, 1 - u)
        return ufunc(np.sin, math.pi * (u - 0.5)) / ufunc(np.sin, math.pi * edge)

    return _drawn(one, size)


def scaled_weibull(a: Value, scale: Value, size: Value) -> Value:
    return _drawn(lambda u, a, scale: _weibull(u, a, _positive(scale)), size, a, scale)


def triangular(left: Value, mode: Value, right: Value, size: Value = None) -> Value:
    def one(uniform: Var, left: Atom, mode: Atom, right: Atom) -> Atom:
        u, width = _law("uniform", uniform), _positive(right - left)
        peak = _between((mode - left) / width, 0, 1)
        # The two pieces meet, so the choice between them is no step.
        rising = cast(_frozen(u) < _frozen(peak), BOOL)
        root = ufunc(np.sqrt, ir.where(rising, u * peak, (1 - u) * (1 - peak)))
        return left + width * ir.where(rising, root, 1 - root)

    return _drawn(one, size, left, mode, right)


METHODS: dict[str, Any] = {
    **{
        method.__name__: method
        for method in (
            *(bernoulli, binomial, poisson, geometric, negative_binomial, hypergeometric, integers),
            *(categorical, random, uniform, standard_normal, exponential, lognormal, weibull),
            *(pareto, power, rayleigh, gamma, chisquare, beta, standard_t, standard_cauchy),
            triangular,
        )
    },
    **{"normal": normal, "logistic": logistic, "gumbel": gumbel, "laplace": laplace},
    # For `samplers`.
    **{"_frozen": frozen, "_ranks": ranks, "_skip": skip, "_scaled_weibull": scaled_weibull},
}
