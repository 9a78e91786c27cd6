"""An error bar holds, or else comes with a warning. `make soak` has a larger study."""

import math
import warnings

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from stochad._estimate.tails import Tails
from tests.soak.cases import tries

pmf = stats.poisson.pmf


def study(program, p, truth, seeds, **options):
    """Return for each seed the share of intervals that hold, and whether there was a warning."""
    held, warned, slack = [], [], 1e-9 * np.abs(truth)
    for seed in range(seeds):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", sa.PrecisionWarning)
            low, high = sa.derivative_estimate(program, p, rng=seed, **options).interval()
        held.append(np.mean((low - slack <= truth) & (truth <= high + slack)))
        warned.append(bool(caught))
    return np.array(held), np.array(warned)


def least_share(count):
    """Return the coverage that is three standard errors short of 95%."""
    return 0.95 - 3 * math.sqrt(0.95 * 0.05 / count)


def new_cases(beta, rng):
    susceptible, infected, cases = 9990, 10, []
    for _ in range(60):
        cases.append(rng.binomial(susceptible, 1 - np.exp(-beta * infected / 10_000)))
        susceptible = susceptible - cases[-1]
        infected = infected + cases[-1] - rng.binomial(infected, 0.1)
    return np.stack(cases)


def rare_count(p, rng):
    return rng.poisson(p) >= 9


COMMON = {
    "an early output": (lambda p, r: new_cases(p, r)[0], 0.3, 9.99 * math.exp(-0.0003), 20),
    "200 parameters": (
        lambda p, r: r.bernoulli(p).sum() >= 60,
        np.full(200, 0.3),
        stats.binom.pmf(59, 199, 0.3),
        20,
    ),
    "a count": (lambda p, r: r.poisson(p) ** 2, 2.0, 5, 200),
    "no parameter": (lambda p, r: np.stack([r.poisson(2), r.poisson(p)]), 2.0, [0, 1], 20),
    "a parameter that cancels": (lambda p, r: (k := r.poisson(p)) + r.poisson(2) - k, 2.0, 0, 20),
    "a waiting time": (tries, 0.6, -1 / 0.6**2, 20),
    "an exponential": (lambda p, r: r.exponential(p), 2.0, 1, 200),
}


@pytest.mark.parametrize(("program", "p", "truth", "seeds"), COMMON.values(), ids=COMMON)
def test_common_events_are_covered_without_a_warning(program, p, truth, seeds):
    held, warned = study(program, p, np.array(truth), seeds)
    assert not warned.any()
    assert held.mean() >= least_share(seeds * (1 if np.isscalar(p) else 5))


def test_a_trajectorys_jacobian_has_no_false_zero():
    for seed in range(5):
        found = sa.derivative_estimate(new_cases, 0.3, rng=seed)
        assert np.all(found.derivative[:30] > 0)
        assert not found.notes


RARE = {
    "a rare count": (rare_count, 2.0, pmf(8, 2)),
    "two rare failures": (lambda p, r: r.bernoulli(p) * r.bernoulli(p), 1e-4, 2e-4),
    "a rare coin beside a threshold": (
        lambda p, r: r.bernoulli(p) + 1.0 * (r.normal(p) > 0),
        1e-4,
        1 + stats.norm.pdf(0),
    ),
    "a heavy tail": (lambda p, r: r.lognormal(p, 2), 0.0, math.exp(2)),
    "a small shape": (lambda a, r: r.gamma(a), 1e-4, 1),
}


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("program", "p", "truth"), RARE.values(), ids=RARE)
def test_rare_events_are_covered_or_warned_of(program, p, truth, mode):
    held, warned = study(program, p, truth, 100, mode=mode)
    assert np.any(warned > held)  # The warning is needed.
    assert np.maximum(held, warned).mean() >= least_share(100)


def test_the_warning_is_a_note_with_a_remedy():
    with pytest.warns(sa.PrecisionWarning, match="0 ± 0.*more samples") as caught:
        found = sa.derivative_estimate(rare_count, 0.5, rng=0)
    assert found.notes == (str(caught[0].message),)
    assert caught[0].filename == __file__
    assert not issubclass(sa.PrecisionWarning, sa.BiasWarning)


@pytest.mark.parametrize("tolerance", [{"rtol": 0.1}, {"atol": 1e-3}])
def test_a_tolerance_waits_for_an_interval_that_holds(tolerance):
    held, warned = study(rare_count, 2.0, pmf(8, 2), 50, samples=10**6, **tolerance)
    assert not warned.any()
    assert held.mean() >= least_share(50)


def test_a_tolerance_does_not_stop_where_a_heavy_tail_looks_light():
    with warnings.catch_warnings(action="ignore", category=sa.PrecisionWarning):
        options = {"samples": 2000, "rtol": 0.2}
        found = [
            sa.derivative_estimate(lambda m, r: r.lognormal(m, 2.2), 0.0, rng=seed, **options)
            for seed in range(100)
        ]
    # One in six looks fit for no warning after the first batch, and most of those are far off.
    assert sum(estimate.samples < 2000 for estimate in found) <= 2


def test_a_tolerance_stops_at_once_on_a_true_zero():
    found = sa.derivative_estimate(lambda p, r: r.poisson(2), 1.0, samples=10**6, rtol=0.1, rng=0)
    assert (found.derivative, found.stderr, found.notes) == (0, 0, ())
    assert found.samples < 5000


@pytest.mark.filterwarnings("ignore::stochad.PrecisionWarning")  # where one coin comes up
def test_the_pilot_keeps_triples_for_rare_coins():
    def program(p, rng):
        return rng.bernoulli(p[0], 64).sum() + np.tanh(rng.bernoulli(p[1], 64).sum() / 40)

    for seed in range(5):
        found = sa.derivative_estimate(program, np.array([1e-6, 0.4]), rng=seed, mode="forward")
        assert found.method == "triple"
        # Each coin that comes up takes about 1 / samples off the mean.
        assert found.derivative[0] == pytest.approx(64, abs=3 / found.samples)


def test_a_fit_warns_once():
    with pytest.warns(sa.PrecisionWarning, match=r"In \d+ of this fit's 11 estimates") as caught:
        sa.minimize(lambda p, r: p**2 * rare_count(p, r), 1.0, steps=10, rng=0, tol=0)
    assert [warning.filename for warning in caught] == [__file__]


def test_tails_add_up_as_their_samples_do():
    x = 1e6 + np.random.default_rng(0).exponential(size=(500, 2, 3))
    parts, deviations = Tails.of(x[:120]) + Tails.of(x[120:]), x - x.mean(axis=0)
    squares = np.sum(deviations**2, axis=0)
    np.testing.assert_allclose(parts.squares, squares)
    np.testing.assert_allclose(parts.carriers, squares**2 / np.sum(deviations**4, axis=0))
