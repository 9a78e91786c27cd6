"""`zipf`, `logseries`, `vonmises`, `spawn`, and integers of 64 bits."""

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from tests.exact import assert_unbiased, slopes

LEVEL = 1e-4
COUNTS = {"zipf": (stats.zipf, 2.5), "logseries": (stats.logser, 0.7)}
every_way = pytest.mark.parametrize(
    "options",
    [{"method": m, "mode": mode} for m in ("triple", "score") for mode in ("forward", "reverse")],
    ids=str,
)


@pytest.mark.parametrize("name", COUNTS)
def test_a_count_is_the_quantile_of_its_uniform(name):
    law, param = COUNTS[name]
    k, u = getattr(sa.Generator(0), name)(param, 300), sa.Generator(0).random(300)
    assert np.all((law.cdf(k - 1, param) < u) & (u <= law.cdf(k, param))) and k.max() > 5


@every_way
@pytest.mark.parametrize("name", COUNTS)
def test_the_derivative_of_a_count(name, options):
    law, param = COUNTS[name]

    def program(p, rng):  # The second draw inherits the first one's jump.
        return 1 / getattr(rng, name)(p * (1 - 0.2 * rng.bernoulli(p / param / 2)))

    def mean(p):
        k, heads = np.arange(1, 5000), p / param / 2
        return ((1 - heads) * law.pmf(k, p) + heads * law.pmf(k, 0.8 * p)) @ (1 / k)

    estimate = sa.derivative_estimate(program, param, samples=8000, rng=0, **options)
    assert_unbiased(estimate, truth := slopes(mean, param, 1e-4))
    assert estimate.stderr < 0.1 * abs(truth)


def test_smoothing_gives_the_slope_of_a_counts_mean():
    estimate = sa.derivative_estimate(
        lambda p, rng: rng.logseries(p), 0.5, samples=8000, rng=0, method="smoothed"
    )
    assert_unbiased(estimate, slopes(stats.logser.mean, 0.5, 1e-4))
    assert estimate.stderr < 0.05
    assert sa.derivative_estimate(lambda p, rng: rng.logseries(p), 0.0, rng=0).derivative == 0.5


def test_a_very_heavy_tail_has_numpys_law_and_needs_the_score():
    ours, numpys = sa.Generator(0).zipf(1.05, 3000), np.random.default_rng(0).zipf(1.05, 3000)
    assert stats.ks_2samp(ours, numpys).pvalue > LEVEL
    with pytest.raises(sa.InvalidValueError, match="method='score'"):
        sa.derivative_estimate(lambda a, rng: np.log(rng.zipf(a)), 1.05, rng=0, method="triple")


@pytest.mark.parametrize("kappa", [0, 0.01, 2, 40, 1e6])
def test_an_angle_has_numpys_law(kappa):
    ours, numpys = (r.vonmises(3, kappa, 4000) for r in (sa.Generator(0), np.random.default_rng(0)))
    assert stats.ks_2samp(ours, numpys).pvalue > LEVEL and np.abs(ours).max() <= np.pi


@every_way
@pytest.mark.parametrize(("kappa", "truth"), [(0.0, 0.5), (2.0, 0.164223)])
def test_the_derivative_in_the_concentration(kappa, truth, options):
    estimate = sa.derivative_estimate(
        lambda k, rng: np.cos(rng.vonmises(0, k)), kappa, samples=4000, rng=0, **options
    )
    assert_unbiased(estimate, truth)
    assert estimate.stderr < 0.01


def test_the_wrap_of_an_angle_counts():
    estimate = sa.derivative_estimate(
        lambda mu, rng: rng.vonmises(mu, 1.0), 2.0, samples=8000, rng=0
    )
    assert_unbiased(estimate, 1 - 2 * np.pi * stats.vonmises.pdf(np.pi - 2, 1.0))
    assert estimate.stderr < 0.03


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda rng: rng.zipf(1.0), "zipf: a must be"),
        (lambda rng: rng.logseries(1.0), "logseries: p must be"),
        (lambda rng: rng.vonmises(0, -1), "vonmises: kappa must be"),
        (lambda rng: rng.spawn(-1), "negative"),
        (lambda rng: rng.integers(2**63 + 1), "integers: high must be"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(sa.InvalidValueError, match=words):
        call(sa.Generator(0))


def test_children_are_repeatable_and_apart():
    parents = sa.Generator(0), sa.Generator(0)
    first, second = ([rng.random(2000) for rng in (*parent.spawn(2), parent)] for parent in parents)
    np.testing.assert_array_equal(first, second)
    assert np.abs(np.corrcoef(first) - np.eye(3)).max() < 0.1


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(-(2**63), 2**63, np.int64), (5, 2**64, np.uint64)]
)
def test_vast_integers_are_uniform_in_all_their_bits(low, high, dtype):
    x = sa.Generator(0).integers(low, high, 4000, dtype)
    assert (
        x.dtype == dtype
        and stats.kstest(x / 1.0, "uniform", (1.0 * low, 1.0 * (high - low))).pvalue > LEVEL
    )
    assert stats.chisquare(np.bincount((x % 16).astype(int))).pvalue > LEVEL
