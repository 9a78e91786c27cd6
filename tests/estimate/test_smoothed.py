"""Smoothed tangents pass through lookups and steps, or else warn."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from tests.exact import assert_unbiased, exact_derivative

MODES = pytest.mark.parametrize("mode", ["forward", "reverse"])
ROUGH = np.array([3.0, -1.0, 4.0, 1.0, -5.0, 9.0, 2.0])
PARABOLA = (np.arange(6.0) - 1) ** 2
GRID, PARABOLAS = ROUGH[:6].reshape(3, 2), np.outer(PARABOLA, [1, 2])

pytestmark = pytest.mark.filterwarnings("error")


def table(values, p):
    return np.asarray(values, like=p)


def both_uses(p, rng):
    k = rng.binomial(4, p)
    return np.where((k > 0) & (k < 3), 2 * k, -1)


def written_to(p, rng):
    k, x = rng.bernoulli(p, 3), np.zeros(3, like=p)
    x[k == 1] = 2.0
    return x


def changed_later(p, rng):
    offset = np.array([0, 1])
    k = rng.binomial(3, p, 2) + offset
    offset += 2
    return table(ROUGH, p)[k]


EXACT = {
    "a coin in a table": lambda p, r: table(ROUGH, p)[r.bernoulli(p)],
    "a coin as a condition": lambda p, r: np.where(r.bernoulli(p), 3.0, 1.0),
    "a uniform as a coin": lambda p, r: table(ROUGH, p)[1 * (r.random() < p)],
    "truth tests": lambda p, r: np.stack(
        [np.logical_not(k := r.bernoulli(p)), np.asarray(k, bool, like=p)]
    ),
    "comparisons": lambda p, r: np.stack([(k := r.binomial(3, p)) > 0, k == 1, k <= 2, k != 3]),
    "a rare count": lambda p, r: r.poisson(p) > 0,
    "a geometric count": lambda p, r: r.geometric(p) == 2,
    "any table of a binomial": lambda p, r: table(ROUGH, p)[r.binomial(6, p)],
    "a table of a poisson": lambda p, r: table(np.arange(30.0) ** 2, p)[r.poisson(4 * p)],
    "a table that moves": lambda p, r: (p * ROUGH)[r.binomial(2, p)],
    "a table of rows": lambda p, r: table(GRID, p)[r.binomial(2, p, 2)],
    "a table of two counts": lambda p, r: table(GRID, p)[r.binomial(2, p), r.bernoulli(p)],
    "a negative index": lambda p, r: table(ROUGH, p)[1 - 2 * r.binomial(3, p)],
    "a table of a table": lambda p, r: table(ROUGH, p)[table([4, 0, 5], p)[r.binomial(2, p)]],
    "a choice": lambda p, r: r.choice(ROUGH[:4], p=np.stack([p, 0.2, 0, 1 - p * p])),
    "a square of a lookup": lambda p, r: table(ROUGH, p)[r.bernoulli(p)] ** 2,
    "a quotient and a remainder": lambda p, r: np.stack(divmod(r.binomial(5, p), 2)),
    "a kink": lambda p, r: np.maximum(r.bernoulli(p), 0) + abs(r.binomial(2, p) - 1),
    "two draws": lambda p, r: r.bernoulli(p) + r.binomial(2, p) > 1,
    "a part of a draw": lambda p, r: r.binomial(2, p, 3)[1:] == 1,
    "a parabola of a sum": lambda p, r: table(PARABOLA, p)[r.bernoulli(p, 5).sum()],
    "a line of a sum": lambda p, r: table(ROUGH[:2], p)[r.bernoulli(p, 1).sum()],
    "a column of a sum": lambda p, r: table(PARABOLAS, p)[r.bernoulli(p, 5).sum(), 1],
    "a test of any": lambda p, r: np.where(r.bernoulli(p, 3).any(), 2.0, 0.5),
    "a check that never fails": lambda p, r: 0 if (k := r.binomial(2, p)) < 0 else k,
    "one draw used twice": both_uses,
    "a mask": written_to,
    "an operand that changes later": changed_later,
}


def smoothed(program, samples=400_000, **options):
    return sa.derivative_estimate(
        program, 0.3, samples=samples, rng=0, method="smoothed", **options
    )


@MODES
@pytest.mark.parametrize("name", EXACT)
def test_lookups_and_steps_are_exact(name, mode):
    estimate = smoothed(EXACT[name], mode=mode)
    truth = exact_derivative(lambda p, rng: EXACT[name](np.array(p), rng), 0.3)
    assert_unbiased(estimate, truth)
    assert np.all(estimate.stderr < 0.03 * np.max(np.abs(truth)))


@MODES
@pytest.mark.parametrize("name", EXACT)
def test_single_samples_agree_with_a_batch(name, mode):
    single = smoothed(EXACT[name], 8, mode=mode, vectorize=False)
    assert single.derivative == pytest.approx(smoothed(EXACT[name], 8).derivative)


@MODES
def test_a_choice_in_all_its_weights_and_under_vmap(mode):
    def program(w, rng):
        return sa.vmap(lambda row: rng.choice(ROUGH[:3], 2, p=row).sum())(w).sum()

    w = np.array([[1.0, 2.0, 3.0], [0.5, 0.2, 0.3]])
    total = w.sum(axis=1, keepdims=True)
    estimate = sa.derivative_estimate(program, w, samples=5000, rng=0, method="smoothed", mode=mode)
    assert_unbiased(estimate, 2 * (ROUGH[:3] - (w @ ROUGH[:3])[:, None] / total) / total)
    assert np.all(estimate.stderr < 0.1)


@MODES
def test_a_custom_distribution_and_a_table_that_ends_early(mode):
    binomial = sa.discrete_distribution(stats.binom)
    estimate = smoothed(lambda p, rng: table(ROUGH[:3], p)[binomial(rng, 2, p)], 10_000, mode=mode)
    assert_unbiased(estimate, 2 * (0.7 * -4 + 0.3 * 5))
    assert estimate.stderr < 0.1
    line = smoothed(lambda p, rng: table([5.0], p)[rng.poisson(1e-9 * p)], 10, mode=mode)
    assert line.derivative == 0


def tally(p, rng):
    np.add.at(x := np.zeros(2, like=p), rng.bernoulli(p, 2), p)
    return x


LOUD = {
    "an if on a count": (lambda p, r: 1.0 if r.poisson(p) else 0.0, "plain value"),
    "an if on a coin": (lambda p, r: 1.0 if r.random() < p else 0.0, "plain value"),
    "a plain table": (lambda p, r: ROUGH[r.bernoulli(p)], "plain value"),
    "a list": (lambda p, r: [1.0, 3.0][r.bernoulli(p)], "plain value"),
    "a size": (lambda p, r: r.random(r.binomial(2, p)).sum(), "plain value"),
    "argmax": (lambda p, r: np.argmax(r.poisson(p, 3)), "`argmax` has no slope"),
    "a search": (lambda p, r: np.searchsorted([0.5], r.poisson(p)), "`searchsorted` has no"),
    "a step in a float": (lambda p, r: np.floor(0.5 * r.poisson(p)), "`floor` has no slope"),
    "a tally": (tally, "`scatter_add` has no slope"),
    "a quotient of a sum": (lambda p, r: r.poisson(p, 9).sum() // 2, "centred difference"),
    "a guard": (lambda p, r: np.where((k := r.poisson(p)) > 0, 1 / k, 0), "not finite"),
}


@MODES
@pytest.mark.parametrize("name", LOUD)
def test_a_dropped_tangent_is_reported_at_its_line(name, mode):
    program, cause = LOUD[name]
    line = program.__code__.co_firstlineno + (program is tally)
    where = f"test_smoothed.py:{line}: .*{cause}.*method='triple'"
    with np.errstate(divide="ignore"), pytest.warns(sa.BiasWarning, match=where):
        estimate = smoothed(program, 20, mode=mode)
    assert np.all(np.isfinite(estimate.derivative))


@MODES
def test_a_step_in_a_sum_gets_a_centred_difference(mode):
    with pytest.warns(sa.BiasWarning, match="centred difference"):
        estimate = smoothed(lambda p, rng: rng.bernoulli(p, 20).sum() > 5, mode=mode)
    # The true weight of the border from 5 to 6, shared with the borders beside it.
    assert_unbiased(estimate, 20 * stats.binom.pmf([4, 5, 6], 19, 0.3) @ [0.25, 0.5, 0.25])
    assert estimate.stderr < 0.05


@MODES
def test_steps_that_no_draws_tangent_reaches_are_quiet(mode):
    def program(p, rng):
        k = rng.binomial(2, p)
        fixed = ROUGH[rng.bernoulli(0.0)] + [0, 0, 0][sa.stop_gradient(k)]
        return fixed * k if p > 0.1 else 0.0

    estimate = smoothed(program, 500, mode=mode)
    assert_unbiased(estimate, 6.0)
    assert estimate.stderr < 0.2


def test_neighbours_do_not_pile_up_in_a_loop():
    def peak(steps):
        def program(p, rng):
            total = once = rng.bernoulli(p, 100)
            for _ in range(steps):
                total, once = total + rng.bernoulli(p, 100), 1 - once
            return np.sum(total + once)

        tracemalloc.start()
        try:
            smoothed(program, 16)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(400) < 1.5 * peak(100)
