"""For each law of a "draw" step: its quantile, its score and innovation, and its jump."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stochad._compile import ir
from stochad._compile.capture.scalars import ufunc
from stochad._compile.ir import FLOAT, INT, Atom, Var, apply, where
from stochad._kernels.laws import TIE, Law, mean_of

Tangent = Callable[[Atom], Atom]
EDGE = "moves a draw's parameter on the edge of its domain"
#: The relative step of the differences that give a quantile's slope in a shape.
SHAPE_STEP = 1e-5


def _f(name: str, *args: Atom) -> Atom:
    return apply(name, FLOAT, *args)


def quantile(law: str, u: Var, *given: Atom) -> Atom:
    match law:
        case "uniform":
            return u
        case "exponential":
            return -_f("log", 1 - u)
        case "normal":
            return _f("ndtri", u)
        case "logistic":
            return _f("logit", u)
        case "gumbel":
            return -_f("log", -_f("log", u))
        case "laplace":
            return _f("log", _f("minimum", u, 0.5) / _f("minimum", 1 - u, 0.5))
        case "bernoulli":
            return 1 - u < given[0]
        case "geometric":
            count = _f("ceil", _f("log1p", -u) / _f("log1p", -given[0]))
            return apply("truncate", INT, _f("maximum", count, 1.0))
        case "integers" | "wide_integers":
            return apply("truncate", INT, given[0] + _f("floor", u * (given[1] - given[0])))
        case "class":
            return given[0]
        case "poisson":
            return apply(law, INT, u, *given, _f("exp", -given[0]))
        case "binomial":
            rarer = _f("minimum", given[1], 1 - given[1])
            return apply(law, INT, u, *given, _f("log1p", -rarer))
    return apply(law, FLOAT if law in ("gamma", "beta") else INT, u, *given)


def shape_slope(law: str, u: Var, shapes: Sequence[Atom], i: int) -> Atom:
    moved = [
        quantile(law, u, *shapes[:i], shapes[i] * (1 + side * SHAPE_STEP), *shapes[i + 1 :])
        for side in (1, -1)
    ]
    return (moved[0] - moved[1]) / _f("frozen", 2 * SHAPE_STEP * shapes[i])


def cdf(law: str, z: Atom) -> Atom:
    """Outside the law's range, it lies outside 0 to 1."""
    match law:
        case "exponential":
            return -_f("expm1", -z)
        case "normal":
            return _f("ndtr", z)
        case "logistic":
            return _f("expit", z)
        case "gumbel":
            return _f("exp", -_f("exp", -z))
        case "laplace":
            return where(z < 0, _f("exp", z) / 2, 1 - _f("exp", -z) / 2)
    return z


@dataclasses.dataclass
class Entry:
    """What a draw adds to the score and to the controls."""

    score: Atom
    #: The innovation and the drift of each part.
    parts: list[tuple[Atom, Atom]]
    #: Known before the draw: the scale of its effect, and whatever else tells of it.
    spread: Atom
    features: tuple[Atom, ...] = ()
    #: How many unusual outcomes to expect, if that may be few.
    rarity: Atom | None = None
    value: Atom = 0


def require_still(at_edge: Atom, tangent: Atom) -> None:
    if isinstance(tangent, Var) and (isinstance(at_edge, Var) or at_edge):
        ir.check(apply("is_still", ir.BOOL, at_edge, tangent), EDGE)


def _inside(inside: Atom, x: Atom) -> Atom:
    return where(inside, x, 0, ir.dtype_of(x)) if isinstance(x, Var) or x else 0


def is_open(chance: Atom, tie: float) -> Atom:
    return (chance > tie) & (chance < 1 - tie)


def _coin_slope(p: Atom, tie: float, d: Tangent, width: Atom = 1) -> tuple[Atom, Atom]:
    """Return whether both outcomes can happen, and if so the tangent of p, a share of `width`."""
    inside = is_open(p, tie)
    require_still(ir.negated(inside) & (p >= -tie) & (p <= 1 + tie), width * d(p))
    return inside, _inside(inside, d(p))


def _trials(x: Atom, n: Atom, p: Atom, tie: float, d: Tangent, width: Atom = 1) -> Entry:
    inside, slope = _coin_slope(p, tie, lambda y: _inside(n > 0, d(y)), width)
    innovation, mean = _inside(inside, x - n * p), n * p
    weight = _inside(inside, 1 / (p * (1 - p))) * slope if isinstance(slope, Var) else 0
    rarity = _inside(inside, n * ufunc(np.minimum, p, 1 - p))
    return Entry(innovation * weight, [(innovation, n * slope)], 1 + mean, (), rarity, x)


def of_count(law: str, x: Atom, given: Sequence[Atom], d: Tangent) -> Entry:
    a, b, *_ = *given, 0
    match law:
        case "coin" | "bernoulli":
            return _trials(x, 1, a, 0, d)
        case "narrowed":
            return _trials(x, 1, a, TIE, d, b)
        case "binomial":
            return _trials(x, a, b, 0, d)
        case "class":
            return _of_class(x, given[1], given[4:], d)
        case "poisson":
            require_still(a <= 0, d(a))
            score, mean, drift = (x - a) * (_reciprocal(a) * d(a)), a, d(a)
        case "geometric":
            require_still(a >= 1, d(a))
            score = (1 / a - (x - 1) * _reciprocal(1 - a)) * d(a)
            mean, drift = 1 / a, -1 / (a * a) * d(a)
        case "negative_binomial":
            require_still(b >= 1, d(b))
            mean = a * (1 - b) / b
            score = _f("successes_score", x, a, b) * d(a) + (a / b - x * _reciprocal(1 - b)) * d(b)
            drift = (1 - b) / b * d(a) - a / (b * b) * d(b)
        case "hypergeometric":
            score, mean, drift = 0, given[2] * a * _reciprocal(a + b), 0
        case _:
            return Entry(0, [(x - (a + b - 1) / 2, 0)], b - a, value=x)
    return Entry(score, [(x - mean, drift)], 1 + mean, (), 1 - a if law == "geometric" else mean, x)


def _reciprocal(x: Atom) -> Atom:
    return _inside(x > 0, 1 / x) if isinstance(x, Var) else x and 1 / x


def _of_class(x: Atom, chance: Atom, shares: Sequence[Atom], d: Tangent) -> Entry:
    """The last class's innovation is what the others leave."""
    parts = [(ir.equal(x, k) - share, d(share)) for k, share in enumerate(shares[:-1])]
    return Entry(
        1 / chance * d(chance), parts, 1, tuple(shares[: min(len(shares) - 1, 3)]), value=x
    )


def of_noise(
    law: str, z: Atom, loc: Atom, scale: Atom, shapes: Sequence[Atom], absorbs: bool, d: Tangent
) -> Entry:
    score, rarity, shift = 0, None, 0
    if law == "gamma":
        (center,), decay, shift = shapes, 1 - (shapes[0] - 1) / z, d(shapes[0])
        score, rarity = (_f("log", z) - _f("digamma", center)) * shift, center
    elif law == "beta":
        (a, b), decay = shapes, 0
        center, both, rarity = a / (a + b), _f("digamma", a + b), ufunc(np.minimum, a, b)
        score = (_f("log", z) - _f("digamma", a) + both) * d(a)
        score = score + (_f("log1p", -z) - _f("digamma", b) + both) * d(b)
        shift = (1 - center) / (a + b) * d(a) - center / (a + b) * d(b)
    else:
        center, decay = mean_of(Law[law.upper()]), _decay(law, z)
    drift, rarity = scale * shift, rarity if isinstance(shift, Var) else None
    if absorbs and isinstance(stretch := d(scale), Var) | isinstance(move := d(loc), Var):
        inverse = 1 / scale if isinstance(scale, Var) or scale else np.inf
        own = decay * inverse * move + (z * decay - 1) * inverse * stretch
        if isinstance(scale, Var):  # Where a scale is 0 and stays so, only loc can be amiss.
            require_still(ir.equal(scale, 0), stretch)
            require_still(ir.equal(scale, 0), move)
            own = _inside(ir.negated(ir.equal(scale, 0)), own)
        score, drift = score + own, drift + move + center * stretch
    parts = [(scale * (z - center), drift)]
    return Entry(score, parts, ufunc(np.absolute, scale), (), rarity, scale * z)


def _decay(law: str, z: Atom) -> Atom:
    """Return minus the slope of the log density."""
    match law:
        case "normal":
            return z
        case "logistic":
            return _f("tanh", z / 2)
        case "gumbel":
            return -_f("expm1", -z)
    return _f("sign", z) if law == "laplace" else 1


class Jump(NamedTuple):
    """The derivative of E[g(x)] is the mean of weight · (g(to) - g(x))."""

    to: Atom
    weight: Atom


def jumps(law: str, x: Atom, given: Sequence[Atom], d: Tangent) -> list[Jump]:
    a, b, *_ = *given, 0
    match law:
        case "coin" | "bernoulli":
            return [Jump(1 - x, (1 - 2 * x) * _coin_slope(a, 0, d)[1])]
        case "binomial":  # One of the trials flips.
            slope = _coin_slope(b, 0, lambda y: _inside(a > 0, d(y)))[1]
            side = where(_f("spare") * a < x, -1, 1)
            return [Jump(x + side, side * a * slope)]
        case "poisson":
            require_still(a <= 0, d(a))
            return [Jump(x + 1, d(a))]
        case "geometric":
            require_still(a >= 1, d(a))
            return [Jump(x + 1, -x / a * d(a))]
        case "negative_binomial":
            require_still(b >= 1, d(b))
            return [Jump(x + 1, _f("successes_weight", x, a, b) * d(a) - (x + a) / b * d(b))]
        case "class":
            return [Jump(given[2], d(given[3]))]
    return []
