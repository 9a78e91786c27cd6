"""Ties, gaps and randomness in sorting, statistics and interpolation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import stochad as sa
from tests.ops.checks import assert_same, run_traced

NAN, INF = np.nan, np.inf
KNOTS, HEIGHTS = [0.0, 1, 3], [0.0, 2, 3]

GRADIENTS = {
    "sort at a tie": (lambda x: np.sort(x) @ np.arange(3.0), [1, 1, 0], [1, 2, 0]),
    "std of equal values": (np.std, [2, 2, 2], [0, 0, 0]),
    "nanstd of equal values": (np.nanstd, [2, NAN, 2], [0, 0, 0]),
    "cumprod with a zero": (lambda x: np.cumprod(x).sum(), [2, 0, 3], [1, 8, 0]),
    "nanmean": (np.nanmean, [1, NAN, 2], [0.5, 0, 0.5]),
    "nanmax": (np.nanmax, [1, NAN, 2], [0, 0, 1]),
    "nan_to_num": (lambda x: np.nan_to_num(x, posinf=1).sum(), [NAN, INF, 2], [0, 0, 1]),
    "median beside inf": (np.median, [1, INF, 2], [0, 0, 1]),
    "quantile in q": (lambda q: np.quantile(HEIGHTS, q).sum(), [0, 0.5, 1], [4, 2, 2]),
    "interp at knots": (lambda x: np.interp(x, KNOTS, HEIGHTS).sum(), KNOTS, [2, 0.5, 0]),
    "interp at inf": (lambda x: np.interp(x, KNOTS, HEIGHTS).sum(), [-INF, INF], [0, 0]),
    "sinc at zero": (np.sinc, 0, 0),
}


@pytest.mark.parametrize("transform", [sa.jacobian, sa.grad])
@pytest.mark.parametrize(("function", "point", "expected"), GRADIENTS.values(), ids=GRADIENTS)
def test_gradient(transform, function, point, expected):
    assert_allclose(transform(function)(np.array(point, float)), expected)


def test_sinc_is_smooth_at_zero():
    assert_allclose(sa.derivative(lambda x: sa.derivative(np.sinc, x), 0.0), -(np.pi**2) / 3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["median", "max", "min", "mean", "var", "sum"])
def test_a_slice_of_nan_alone(name):
    x, function = np.array([[NAN, NAN], [1, NAN]]), getattr(np, f"nan{name}")
    assert_same(run_traced(lambda x: function(x, 1), [x])[0], function(x, 1))


def test_a_slice_of_nan_alone_has_no_argmax():
    with pytest.raises(sa.InvalidValueError, match="only NaN"):
        run_traced(np.nanargmax, [np.full(2, NAN)])


CONTINUOUS = {
    "sort": np.sort,
    "partition": lambda x: np.partition(x, 1),
    "median": np.median,
    "nanmedian": np.nanmedian,
    "quantile": lambda x: np.quantile(x, x),
    "interp": lambda x: np.interp(x, x, x),
    "nan_to_num": np.nan_to_num,
    "nanmax": np.nanmax,
    "nanstd": np.nanstd,
    "sinc": np.sinc,
    "corrcoef": lambda x: np.corrcoef(x, x * x),
}
STEPPING = {
    "argsort": np.argsort,
    "searchsorted": lambda x: np.searchsorted(KNOTS, x),
    "copysign": lambda x: np.copysign(1, x),
    "interp with a repeated knot": lambda x: np.interp(x, [0, 1, 1], HEIGHTS),
    "interp with its own left value": lambda x: np.interp(x, KNOTS, HEIGHTS, left=5),
}


@pytest.mark.parametrize("name", CONTINUOUS | STEPPING)
def test_only_what_steps_uses_a_discontinuous_operation(name):
    calls = run_traced((CONTINUOUS | STEPPING)[name], [np.array([0.1, 0.4, 0.8])])[1]
    assert any(op.discontinuous for op, *_ in calls) == (name in STEPPING)


def _counts(p, rng):
    return np.stack([rng.bernoulli(p) for _ in range(3)]).astype(int)


# Each with the derivative of its mean at p = 0.3, for three flips of a coin.
PROGRAMS = {
    "median": (np.median, 6 * 0.3 * 0.7),
    "sort": (lambda n: np.sort(n)[0], 3 * 0.3**2),
    "bincount": (lambda n: np.bincount(n, minlength=2)[1] ** 2, 3 + 12 * 0.3),
    "searchsorted": (lambda n: np.searchsorted(np.sort(n), 1), -3),
    "interp": (lambda n: np.interp(n.sum(), [0, 2], [0, 2]), 3 - 3 * 0.3**2),
}


@pytest.mark.parametrize(("statistic", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_stochastic_derivative(statistic, expected):
    estimate = sa.derivative_estimate(
        lambda p, rng: statistic(_counts(p, rng)), 0.3, samples=1000, rng=0
    )
    assert abs(estimate.derivative - expected) <= 4 * estimate.stderr + 1e-12
