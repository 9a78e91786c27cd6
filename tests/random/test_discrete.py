import itertools

import numpy as np
import pytest
import scipy
from numpy.lib import NumpyVersion
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from stochad import InvalidValueError
from stochad._families import CoreSlope
from stochad._kernels import sampling
from stochad._random.categorical import CATEGORICAL
from stochad._random.discrete import (
    BERNOULLI,
    BINOMIAL,
    GEOMETRIC,
    INTEGERS,
    NEGATIVE_BINOMIAL,
    POISSON,
)

LAWS = {
    BERNOULLI: stats.bernoulli,
    BINOMIAL: stats.binom,
    POISSON: stats.poisson,
    GEOMETRIC: stats.geom,
    NEGATIVE_BINOMIAL: stats.nbinom,
    INTEGERS: stats.randint,
    CATEGORICAL: lambda p: stats.rv_discrete(values=(range(len(p)), np.divide(p, sum(p)))),
}
# Like the generator's uniforms, these have an exact complement.
TAILS = 2.0 ** -np.array([53, 43, 33, 23, 19, 13])

# SciPy's geometric distribution takes log(1 - p) at p = 1.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy.stats")


def cases(*rows):
    return pytest.mark.parametrize(
        ("family", "params"), [(row[0], row[1:]) for row in rows], ids=str
    )


def uniforms(size, draw=0):
    return sampling.uniforms(sampling.sample_keys(1, 0, 1), draw, size)[0]


def midpoints(size):
    return (np.arange(size) + 0.5) / size


def test_uniforms_depend_only_on_key_sample_draw_and_element():
    keys = sampling.sample_keys(7, 0, 300)
    table = sampling.uniforms(keys, 2, 301)
    assert_array_equal(sampling.sample_keys(7, 100, 5), keys[100:105])
    assert_array_equal(sampling.uniforms(keys[::3], 2, 5), table[::3, :5])
    assert_array_equal(sampling.uniforms(keys, 2, 1), table[:, :1])
    assert np.unique([table, sampling.uniforms(keys, 3, 301)]).size == 2 * table.size
    assert stats.kstest(table.ravel(), "uniform").pvalue > 1e-4
    assert sampling.uniforms(keys, 0, 0).shape == (300, 0)


@cases(
    (BERNOULLI, 0.3),
    *[(BINOMIAL, n, p) for n in (1, 7, 95, 1000, 39_000, 10**9) for p in (0.03, 0.51, 0.9)],
    (BINOMIAL, 10**9, 2e-8),
    (BINOMIAL, 10**9, 1 - 2e-7),
    (BINOMIAL, 50, 1e-12),
    *[(POISSON, lam) for lam in (1e-9, 0.5, 30, 91, 500, 9999, 10_001, 1e5)],
    *[(GEOMETRIC, p) for p in (0.93, 0.2, 1e-6)],
    *[(NEGATIVE_BINOMIAL, r, p) for r in (1e-3, 2.5, 150, 3e4) for p in (1e-4, 0.02, 0.6, 0.99)],
    (NEGATIVE_BINOMIAL, 1e9, 0.5),
    (NEGATIVE_BINOMIAL, 1e9, 1 - 1e-8),
    (INTEGERS, -3, 10),
)
def test_draws_are_quantiles_far_into_both_tails(family, params):
    u, law = np.concatenate([TAILS, 1 - TAILS, uniforms(200)]), LAWS[family](*params)
    x, state = family.sample(u, *params)
    assert x.dtype == np.int64
    left, slack = u < 0.5, 1 + 1e-7
    assert np.all(np.where(left, law.cdf(x - 1) < u * slack, law.sf(x - 1) * slack > 1 - u))
    assert np.all(np.where(left, law.cdf(x) * slack >= u, law.sf(x) <= (1 - u) * slack))
    if (
        family is not POISSON
        and np.max(params) >= 1e9
        and NumpyVersion(scipy.__version__) < "1.17.0"
    ):
        pytest.skip("before 1.17, SciPy's CDF is too inaccurate here to be the reference")
    if family in (BINOMIAL, POISSON, NEGATIVE_BINOMIAL):
        # SciPy's binomial CDF loses about n ulps.
        error = 1e-11 if law.var() < 1e4 and params[0] < 1e5 else 1e-8
        assert_allclose(state, [law.cdf(x - 1), law.cdf(x)], rtol=0, atol=error)


def test_a_huge_poisson_against_summed_masses():
    # SciPy's CDF is inaccurate in these tails.
    k = np.arange(1e9 - 4e5, 1e9 + 4e5)
    mass = np.exp(np.cumsum(np.log(1e9 / k)))
    mass /= mass.sum()
    u = np.concatenate([TAILS, uniforms(100)])
    assert_array_equal(POISSON.sample(u, 1e9)[0], k[np.searchsorted(np.cumsum(mass), u)])
    beyond = np.searchsorted(np.cumsum(mass[::-1]), TAILS)
    assert_array_equal(POISSON.sample(1 - TAILS, 1e9)[0], k[::-1][beyond])


@cases((POISSON, 1e15), (BINOMIAL, 10**15, 0.7), (NEGATIVE_BINOMIAL, 5e14, 0.5))
def test_the_largest_parameters_give_normal_quantiles(family, params):
    u, law = np.concatenate([TAILS, 1 - TAILS, uniforms(50)]), LAWS[family](*params)
    z = (family.sample(u, *params)[0] - law.mean()) / law.std()
    assert_allclose(z, special.ndtri(u), rtol=0, atol=1e-5)


def test_one_trial_is_a_bernoulli_even_at_ties():
    u = uniforms(1000)
    for p in (0.0, 1.0, 0.5, uniforms(1000, 1), 1 - u, np.nextafter(1 - u, 1)):
        assert_array_equal(BINOMIAL.sample(u, 1, p)[0], BERNOULLI.sample(u, p)[0])


def test_a_draw_does_not_depend_on_its_neighbours():
    size = 20_000
    u, n, p = uniforms(size), np.floor(1e6 ** uniforms(size, 1)), uniforms(size, 2)
    x, (lo, hi) = BINOMIAL.sample(u, n, p)
    some, state = BINOMIAL.sample(u[::-7], n[::-7], p[::-7])
    assert_array_equal([some, *state], [x[::-7], lo[::-7], hi[::-7]])


@pytest.mark.parametrize("shape", list(itertools.product((1, 3), (1, 70), (1, 5))))
def test_parameters_broadcast_in_any_pattern_and_dtype(shape):
    u = uniforms(3 * 70 * 5).reshape(3, 70, 5)
    lam = np.floor(50 * uniforms(np.prod(shape), 1)).reshape(shape)
    full = np.broadcast_to(lam, u.shape)
    expected, _ = POISSON.sample(u, full.copy())
    for given in (lam, full, lam.astype(np.float32), lam.astype(">i2"), np.asfortranarray(lam)):
        assert_array_equal(POISSON.sample(u, given)[0], expected)
    with pytest.raises(InvalidValueError, match="broadcast"):
        POISSON.sample(u, np.ones(4))


@pytest.mark.parametrize(
    ("family", "params", "alt"),
    [
        (BERNOULLI, (0.3,), (0.5,)),
        (BERNOULLI, (0.3,), (0.1,)),
        (BERNOULLI, (0.0,), (1.0,)),
        (BINOMIAL, (10, 0.3), (11, 0.35)),
        (BINOMIAL, (10, 0.45), (9, 0.8)),
        (BINOMIAL, (0, 0.5), (30, 0.2)),
        (BINOMIAL, (5, 1.0), (4, 0.9)),
        (BINOMIAL, (900, 0.7), (901, 0.69)),
        (BINOMIAL, (50_000, 0.6), (50_001, 0.61)),
        (POISSON, (0.0,), (3.0,)),
        (POISSON, (4.0,), (0.0,)),
        (POISSON, (9990.0,), (10_020.0,)),
        (GEOMETRIC, (0.3,), (0.05,)),
        (GEOMETRIC, (0.1,), (0.4,)),
        (GEOMETRIC, (1.0,), (0.4,)),
        (GEOMETRIC, (0.4,), (1.0,)),
        (NEGATIVE_BINOMIAL, (2.5, 0.4), (3.5, 0.3)),
        (NEGATIVE_BINOMIAL, (2.5, 0.009), (2.6, 0.008)),
        (INTEGERS, (0, 3), (-1, 10)),
        (INTEGERS, (2, 12), (2, 5)),
        (CATEGORICAL, ([1, 0, 2, 1],), ([0, 3, 1, 5],)),
    ],
    ids=str,
)
def test_coupling_and_its_conditional_mean(family, params, alt):
    u, live = uniforms(60), np.tile([1.5, 0, -2], 20)
    x, state = family.sample(u, *params)
    delta, mean = family.couple(u, x, state, live, *alt)
    assert_array_equal(delta, (family.sample(u, *alt)[0] - x) * (live != 0))
    law, other = LAWS[family](*params), LAWS[family](*alt)
    lo, hi = law.cdf(x - 1)[:, None], law.cdf(x)[:, None]
    k = np.arange(other.ppf(1e-14) - 1, other.ppf(1 - 1e-14) + 2)
    expected = k[0] + np.clip((hi - other.cdf(k)) / (hi - lo), 0, 1).sum(axis=1) - x
    # Wide laws divide the saddlepoint's error, near 1e-9, by a mass of 1e-3 or less.
    assert_allclose(mean, expected * (live != 0), atol=1e-5 if other.var() > 1e4 else 1e-8)
    assert_allclose(family.couple(u, x, state, live, *params), 0, atol=1e-9)


def test_a_long_conditional_mean_falls_back_on_the_draw():
    u = uniforms(20)
    x, state = POISSON.sample(u, 2.0)
    assert_array_equal(*POISSON.couple(u, x, state, np.ones(20), 1e9))


def masses(family, params, k):
    if family is CATEGORICAL:
        return np.divide(params[0], np.sum(params[0]))
    return LAWS[family].pmf(k, *params)


def support(family, params):
    if family is CATEGORICAL:
        return np.arange(len(params[0]))
    return np.arange(int(LAWS[family].isf(1e-15, *params).clip(0)) + 4)


def exact_derivative(family, params, tangents, g):
    """Differentiate the summed expectation on one side, which stays in the domain at an edge."""
    k = support(family, params)

    def expectation(h):
        moved = [
            p if t is None else p + h * np.array(t) for p, t in zip(params, tangents, strict=True)
        ]
        return masses(family, moved, k) @ g(k)

    h = 1e-4
    return np.dot([-25, 48, -36, 16, -3], [expectation(j * h) for j in range(5)]) / (12 * h)


def outcomes(family, params, repeats=1):
    """Return every draw that has mass, in a column of `repeats` copies, and the masses."""
    k = support(family, params)
    mass = masses(family, params, k)
    return np.repeat(k[mass > 0, None], repeats, axis=1), mass[mass > 0]


def wavy(k):
    return np.sin(k) + 0.1 * k


INSIDE = [
    (BERNOULLI, (0.3,), (2.0,)),
    (BERNOULLI, (0.8,), (-1.0,)),
    (BINOMIAL, (6, 0.3), (None, 1.5)),
    (BINOMIAL, (5, 0.9), (None, -0.5)),
    (BINOMIAL, (0, 0.5), (None, 1.0)),
    (POISSON, (3.0,), (1.0,)),
    (POISSON, (0.4,), (-2.0,)),
    (GEOMETRIC, (0.3,), (1.0,)),
    (GEOMETRIC, (0.7,), (-1.0,)),
    (NEGATIVE_BINOMIAL, (2.5, 0.4), (None, 1.0)),
    (NEGATIVE_BINOMIAL, (0.3, 0.4), (-1.0, None)),
    (NEGATIVE_BINOMIAL, (20.0, 0.6), (4.0, 0.05)),
    (CATEGORICAL, ([1.0, 2.0, 0.5, 3.0],), ([1.0, -2.0, 0.0, 0.5],)),
]
EDGES = [
    (BERNOULLI, (0.0,), (1.0,)),
    (BERNOULLI, (1.0,), (-1.0,)),
    (BINOMIAL, (4, 0.0), (None, 1.0)),
    (BINOMIAL, (4, 1.0), (None, -1.0)),
    (POISSON, (0.0,), (1.0,)),
    (GEOMETRIC, (1.0,), (-1.0,)),
    (NEGATIVE_BINOMIAL, (2.5, 1.0), (1.0, -1.0)),
    (CATEGORICAL, ([0.0, 2.0, 0.0, 1.0, 0.0],), ([1.0, -2.0, 0.5, 0.0, 3.0],)),
    (CATEGORICAL, ([0.0, 2.0],), ([1.0, 0.0],)),
]
everywhere = pytest.mark.parametrize(("family", "params", "tangents"), INSIDE + EDGES, ids=str)


def along(family, slopes, tangents):
    if isinstance(slopes[0], CoreSlope):
        return slopes[0].along(tangents[0])
    terms = [np.multiply(s, t) for s, t in zip(slopes, tangents, strict=True) if t is not None]
    return sum(term.sum(axis=-1) if family.core_ndim else term for term in terms)


@everywhere
@pytest.mark.parametrize("one_sided", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_births_are_unbiased(family, params, tangents, one_sided, sign):
    # The grid of spare uniforms splits evenly among a binomial's trials, and nearly so elsewhere.
    uneven = family is CATEGORICAL or (one_sided and sum(t is not None for t in tangents) > 1)
    repeats, error = (30_000, 2e-4) if uneven else (60, 1e-8)
    x, mass = outcomes(family, params, repeats)
    x, mass = x[mass > error * 1e-6], mass[mass > error * 1e-6]
    signed = [None if t is None else sign * np.array(t) for t in tangents]
    spare = np.broadcast_to(midpoints(repeats), x.shape)
    step, weight, drift = family.birth(x, params, signed, lambda: spare, one_sided)
    estimate = mass @ np.mean(weight * (wavy(x + step) - wavy(x)), axis=1)
    assert_allclose(sign * estimate, exact_derivative(family, params, tangents, wavy), atol=error)
    assert_allclose(drift[:, 0], np.mean(weight * step, axis=1), atol=error)
    if one_sided and family is not CATEGORICAL and (family, params, tangents) in INSIDE:
        assert np.all(weight >= 0)
    zeros = [None if t is None else 0 * t for t in signed]
    assert not np.any(family.birth(x, params, zeros, lambda: spare, one_sided)[1:])


@everywhere
def test_proposals_are_unbiased(family, params, tangents):
    x, mass = outcomes(family, params, 60)
    step, slopes = family.proposal(x, params, lambda: np.broadcast_to(midpoints(60), x.shape))
    assert tuple(slope is None for slope in slopes) == family.counts
    estimate = mass @ np.mean(along(family, slopes, tangents) * (wavy(x + step) - wavy(x)), axis=1)
    assert_allclose(estimate, exact_derivative(family, params, tangents, wavy), atol=1e-8)


@everywhere
def test_smoothing_and_mean_slopes_give_the_derivative_of_the_mean(family, params, tangents):
    x, mass = outcomes(family, params)
    expected = exact_derivative(family, params, tangents, lambda k: k)
    assert_allclose(mass @ family.smoothed(x, params, tangents), expected, atol=1e-7)
    assert_allclose(along(family, family.mean_slopes(*params), tangents), expected, atol=1e-7)


@pytest.mark.parametrize(("family", "params", "tangents"), INSIDE, ids=str)
def test_smoothing_is_exact_for_a_square_and_the_score_for_anything(family, params, tangents):
    x, mass = outcomes(family, params)
    square = mass @ (2 * x * family.smoothed(x, params, tangents))
    assert_allclose(square, exact_derivative(family, params, tangents, np.square), atol=1e-6)
    scored = mass @ (wavy(x) * along(family, family.score(x, *params), tangents))
    assert_allclose(scored, exact_derivative(family, params, tangents, wavy), atol=1e-8)


@pytest.mark.parametrize(("family", "params", "tangents"), EDGES, ids=str)
def test_the_score_is_nan_on_an_edge(family, params, tangents):
    x, _ = outcomes(family, params)
    assert np.all(
        np.isnan(family.score_along(x, params, [t if t is None else np.array(t) for t in tangents]))
    )


@pytest.mark.parametrize(("family", "params", "tangents"), INSIDE, ids=str)
def test_the_sides_of_smoothing_are_exact_for_anything(family, params, tangents):
    x, mass = outcomes(family, params)
    total = 0
    for side in (1, -1):
        other = family.neighbour(x, params, side)
        assert np.all(masses(family, params, np.arange(other.max() + 1))[other] > 0)
        secant = (wavy(other) - wavy(x)) / np.where(other == x, 1, other - x)
        total += mass @ (secant * family.smoothed(x, params, tangents, (side,)))
    assert_allclose(total, exact_derivative(family, params, tangents, wavy), atol=1e-8)


def test_smoothing_passes_on_the_tangent_of_a_count():
    assert BINOMIAL.smoothed(np.array(2), (5, 0.25), (2.0, None)) == 0.5
    assert INTEGERS.smoothed(np.array(2), (0, 5), (1.0, 3.0)) == 2


@pytest.mark.parametrize(("r", "p"), [(0.01, 0.005), (3.0, 0.005), (500.0, 0.1), (3e4, 0.4)])
def test_a_wide_negative_binomial_has_the_right_weight_in_n(r, p):
    k = np.arange(int(stats.nbinom.isf(1e-18, r, p)))
    mass = stats.nbinom.pmf(k, r, p)
    flow = np.cumsum(mass * (special.digamma(k + r) - special.digamma(r) + np.log(p)))
    x, _ = NEGATIVE_BINOMIAL.sample(np.array([1e-3, 0.2, 0.5, 0.97, 0.999]), r, p)
    _, weight, _ = NEGATIVE_BINOMIAL.birth(x, (r, p), (1.0, None), None)
    assert_allclose(weight, -flow[x] / mass[x], rtol=1e-6)


def test_categorical_rows_broadcast_against_the_draws():
    p, tangent = uniforms(12).reshape(3, 1, 4), uniforms(4, 1)
    u, spare = uniforms(30, 2).reshape(2, 3, 5), uniforms(30, 3).reshape(2, 3, 5)

    def everything(u, spare, p):
        x, state = CATEGORICAL.sample(u, p)
        return [
            x,
            *CATEGORICAL.couple(u, x, state, np.ones_like(u), p[..., ::-1]),
            *CATEGORICAL.birth(x, (p,), (tangent,), lambda: spare),
            CATEGORICAL.smoothed(x, (p,), (tangent,)),
        ]

    together = np.array(everything(u, spare, np.broadcast_to(p, (3, 5, 4))))
    for i in range(3):
        assert_allclose(together[:, :, i], everything(u[:, i], spare[:, i], p[i, 0]))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3)])
@everywhere
def test_every_result_has_the_shape_of_the_draw(family, params, tangents, shape):
    u = np.full(shape, 0.4)
    x, state = family.sample(u, *params)
    results = [
        *family.couple(u, x, state, u, *params),
        *family.birth(x, params, tangents, lambda: u),
        *family.birth(x, params, tangents, lambda: u, one_sided=True),
        family.smoothed(x, params, tangents),
        family.proposal(x, params, lambda: u)[0],
    ]
    assert (x.shape, x.dtype) == (shape, np.int64)
    assert {(result.shape, result.dtype.name) for result in results} == {(shape, "float64")}


@pytest.mark.parametrize(
    ("family", "params", "message"),
    [
        (BERNOULLI, (1.5,), r"p must be in \[0, 1\], and got 1.5"),
        (BERNOULLI, (np.array([0.5, np.nan], np.float32),), "got nan"),
        (BINOMIAL, (np.array([3, -1]), 0.5), "n must be .* got -1"),
        (BINOMIAL, (2.5, 0.5), "whole number"),
        (BINOMIAL, (np.array([2.0, 2.5]), 0.5), "got 2.5"),
        (BINOMIAL, (10**30, 0.5), "1e15"),
        (POISSON, (-1e-300,), "lam must be"),
        (POISSON, (np.inf,), "got inf"),
        (GEOMETRIC, (0.0,), "p must be"),
        (NEGATIVE_BINOMIAL, (np.float32(0), 0.5), "n must be finite and above 0"),
        (NEGATIVE_BINOMIAL, (np.inf, 1.0), "n must be finite"),
        (NEGATIVE_BINOMIAL, (1e10, 1e-10), "within 1e15"),
        (INTEGERS, (3, np.array([4, 3])), "low must be below high, and got 3 and 3"),
        (CATEGORICAL, (np.array([0.5, -0.1]),), "got -0.1"),
        (CATEGORICAL, (np.array([[1, 1], [0, 0]]),), "sum of p"),
        (CATEGORICAL, (np.array([1e308, 1e308]),), "sum of p"),
    ],
)
def test_bad_parameters_are_named(family, params, message):
    with pytest.raises(InvalidValueError, match=message):
        family.check(*params)


def test_kernels_return_for_any_numbers():
    odd = [np.nan, -np.inf, -1.0, 0.0, 5e-324, 1e-17, 0.5, 1.0, 2.5, 300.5, 1e18, 1e308, np.inf]
    u, a, b = np.meshgrid([np.nan, 0.0, 0.5, 1.0, 7.0], odd, odd)
    for code in (sampling.BINOMIAL, sampling.POISSON, sampling.NEGATIVE_BINOMIAL):
        x, _, _ = sampling.count_sample(code, u, a, b)
        sampling.count_couple(code, u, 1.0, x, b, a, a, b)
    sampling.geometric_couple(u, 1.0, sampling.geometric_sample(u, a), a, b)
    sampling.successes_weight(u, a, b)
    sampling.successes_score(u, a, b)
    with pytest.raises(InvalidValueError, match="outside the table"):
        sampling.search_rows(u, np.ones((2, 3)), 2)
