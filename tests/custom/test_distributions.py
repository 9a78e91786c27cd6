"""Distributions that users define."""

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from tests.exact import assert_unbiased

OPTIONS = [
    {"mode": mode, "method": method}
    for mode in ("forward", "reverse")
    for method in ("triple", "score")
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_scipy_family_with_a_count_that_jumps(options):
    betabinom = sa.discrete_distribution(stats.betabinom)

    def mean(p):
        k = np.arange(5)
        return sum(
            w * np.sin(k) @ stats.betabinom.pmf(k, n, 3 * p, 2) for n, w in [(2, 1 - p), (4, p)]
        )

    def program(p, rng):
        return np.sin(betabinom(rng, 2 + 2 * rng.bernoulli(p), 3 * p, 2))

    e = sa.derivative_estimate(program, 0.4, samples=500, rng=0, **options)
    assert_unbiased(e, (mean(0.40001) - mean(0.39999)) / 2e-5)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_cdf_with_gaps(options):
    def cdf(k, p):
        return np.select([k < 0, k < 3, k < 4], [0, p**2, p], 1)

    lumpy = sa.discrete_distribution(cdf, lambda u, p: np.select([u <= p**2, u <= p], [0, 3], 4))
    e = sa.derivative_estimate(
        lambda p, rng: lumpy(rng, p) ** 2, 0.6, samples=20_000, rng=0, **options
    )
    assert_unbiased(e, 9 * (1 - 1.2) - 16)
    assert set(lumpy(np.random.default_rng(0), 0.6, size=100)) == {0, 3, 4}


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_continuous_sampler(options):
    power_law = sa.continuous_distribution(
        lambda u, a: u ** (1 / a), lambda x, a: np.log(a) + (a - 1) * np.log(x)
    )
    e = sa.derivative_estimate(
        lambda a, rng: power_law(rng, a), 2.0, samples=20_000, rng=0, **options
    )
    assert_unbiased(e, 1 / 9)


def test_bad_input():
    binom = sa.discrete_distribution(stats.binom)
    for p, words in [(1.5, "not valid"), (1.0, "edge")]:
        with pytest.raises(sa.InvalidValueError, match=words):
            sa.derivative_estimate(lambda p, rng: binom(rng, 3, p), p)
    with pytest.raises(sa.DerivativeLostError, match="count"):
        sa.derivative_estimate(lambda n, rng: binom(rng, n, 0.5), 3)
    with pytest.raises(sa.InvalidTypeError, match="quantile"):
        sa.discrete_distribution(stats.norm)
    with pytest.raises(sa.UnsupportedOperationError, match="log_density"):
        sa.derivative_estimate(
            lambda a, rng: sa.continuous_distribution(np.power)(rng, a) > 0.5, 2.0
        )
