"""`calibrate` against exact answers, and what it says where there are none."""

import collections
import math
import random

import numpy as np
import pytest
from scipy import optimize, stats

import stochad as sa
from bench.calibration import TRUTH, mean, seir

TIMES = np.linspace(0, 5, 30)
NOISE = np.random.default_rng(0).normal(size=30)


def counts(rate, rng):
    return rng.poisson(rate)


def decay(p, rng=None):
    return p[0] * np.exp(-p[1] * TIMES)


def decaying_counts(p, rng):
    return rng.poisson(decay(p))


@pytest.fixture(scope="module")
def seir_mean():
    return mean(TRUTH, 50_000, 0)  # Its error moves the solution by about 0.3%.


@pytest.mark.parametrize("off", [(3, 1 / 3, 3, 1 / 3), (1 / 3, 1 / 3, 3, 3)])
def test_an_seir_model_is_recovered_from_its_mean(off, seir_mean):
    fit = sa.calibrate(seir, TRUTH * off, seir_mean, rng=0)
    assert fit.success
    assert fit.x == pytest.approx(TRUTH, rel=0.02)
    # One outbreak can't tell a short latent period from none.
    low, high = fit.interval()
    assert (low[1] > 0.1, high[1] > 3) == (True, True)
    assert "go by the intervals" in fit.message


@pytest.mark.parametrize("start", [4 / 3, 12])
@pytest.mark.parametrize("replicates", [6, 600])
def test_a_rate_has_the_mean_and_the_error_of_its_counts(start, replicates):
    fit = sa.calibrate(counts, start, 4, replicates=replicates, rng=0)
    error = math.sqrt(4 / replicates)
    assert fit.x == pytest.approx(4, abs=0.1 * error)
    assert fit.stderr == pytest.approx(error, rel=0.05)
    assert fit.covariance == pytest.approx(np.array([[fit.stderr**2]]))
    assert fit.fitted == pytest.approx(4, abs=0.2 * error)


def test_an_exact_mean_leaves_the_monte_carlo_error():
    fit = sa.calibrate(counts, 1.0, 4, replicates=math.inf, samples=10_000, rng=0)
    assert fit.stderr == pytest.approx(0.02, rel=0.05)
    assert abs(fit.x - 4) < 4 * fit.stderr


def test_counts_get_the_estimate_and_the_covariance_of_their_likelihood():
    observed = decaying_counts([50, 0.6], np.random.default_rng(1))
    fit = sa.calibrate(decaying_counts, np.array([150, 0.2]), observed, rng=0)
    best = optimize.minimize(
        lambda p: -stats.poisson.logpmf(observed, decay(p)).sum(), [50, 0.6], method="Nelder-Mead"
    ).x
    slopes = decay(best)[:, None] * np.stack([np.full(30, 1 / best[0]), -TIMES], axis=1)
    covariance = np.linalg.inv(slopes.T / decay(best) @ slopes)
    assert np.all(np.abs(fit.x - best) < 0.25 * fit.stderr)
    assert fit.covariance == pytest.approx(covariance, rel=0.12)


def test_correlated_outputs_count_once():
    def walk(drift, rng):
        return np.cumsum(rng.normal(drift, 1, 25))

    fit = sa.calibrate(walk, 1.0, 0.4 * np.arange(1, 26), rng=0)
    assert (fit.x, fit.stderr) == pytest.approx((0.4, 0.2), rel=0.06)


@pytest.mark.parametrize("sigma", [None, 0.1, np.linspace(0.1, 0.2, 30)])
def test_a_program_without_noise_is_fitted_by_least_squares(sigma):
    observed = decay([3, 0.7]) + 0.1 * NOISE
    fit = sa.calibrate(decay, np.array([1.0, 2.0]), observed, sigma=sigma, rng=0)
    best, covariance = optimize.curve_fit(
        lambda _, *p: decay(p), TIMES, observed, [3, 0.7], sigma, absolute_sigma=sigma is not None
    )
    assert fit.x == pytest.approx(best, rel=1e-4)
    assert fit.covariance == pytest.approx(covariance, rel=5e-3)
    width = (stats.t(28) if sigma is None else stats.norm).ppf(0.95) * fit.stderr
    assert np.array(fit.interval(0.9)) == pytest.approx(np.array([fit.x - width, fit.x + width]))


def test_sigma_adds_to_the_programs_own_noise():
    fit = sa.calibrate(counts, 50.0, 100, replicates=4, sigma=12, rng=0)
    assert fit.stderr == pytest.approx(13, rel=0.03)


@pytest.mark.parametrize("start", [(0, 0), (1, 1), (-3, 1e-3)])
@pytest.mark.parametrize("truth", [(-20, 0.01), (0, 0)])
def test_parameters_cross_zero_and_leave_it(start, truth):
    def line(p, rng):
        return rng.normal(p[0] + p[1] * TIMES)

    observed = truth[0] + truth[1] * TIMES + NOISE
    fit = sa.calibrate(line, list(start), observed, rng=0)
    best, covariance = np.polyfit(TIMES, observed, 1, cov="unscaled")
    errors = np.sqrt(np.diag(covariance))[::-1]
    assert np.all(np.abs(fit.x - best[::-1]) < 0.3 * errors)
    assert fit.stderr == pytest.approx(errors, rel=0.06)


def test_a_date_is_found_though_its_size_says_nothing_of_its_scale():
    def peak(p, rng=None):
        return 50 * np.exp(-((TIMES + 2018 - p[0]) ** 2) / p[1]) + 1

    fit = sa.calibrate(lambda p, rng: rng.poisson(peak(p)), [2019, 1], peak([2020.5, 2]), rng=0)
    assert fit.x == pytest.approx([2020.5, 2], abs=0.02)


def test_outputs_of_any_size_count_by_their_noise():
    def program(p, rng):
        return np.stack([rng.poisson(p[0]), 1e-6 * rng.poisson(p[1]), p[2] / p[1]])

    fit = sa.calibrate(program, [3e6, 300, 100], [1e6, 1e-4, 2], rng=0)
    assert fit.x == pytest.approx([1e6, 100, 200], rel=0.01)
    assert fit.stderr == pytest.approx([1e3, 10, 20], rel=0.06)


def test_a_small_count_gets_the_score_interval():
    fit = sa.calibrate(counts, 1.0, 4, rng=0)
    for level in (0.68, 0.95):
        ends = np.sort(np.roots([1, -8 - stats.norm.ppf((1 + level) / 2) ** 2, 16]))
        assert fit.interval(level) == pytest.approx(ends, rel=0.08)


def test_an_interval_stays_where_the_program_runs():
    fit = sa.calibrate(lambda p, rng: rng.binomial(100, p), 0.4, 98, rng=0)
    wilson = stats.binomtest(98, 100).proportion_ci(method="wilson")
    assert 1 - np.array(fit.interval()) == pytest.approx(1 - np.array(wilson), rel=0.3)


UNDETERMINED = {
    "a product": lambda p, rng: rng.poisson(np.stack([p["a"] * p["b"], p["c"], p["a"] * p["b"]])),
    "two counts added": lambda p, rng: np.stack(
        [
            rng.poisson(p["a"]) + rng.poisson(p["b"]),
            rng.poisson(p["c"]),
            rng.poisson(p["a"] + p["b"]),
        ]
    ),
    "never used": lambda p, rng: rng.poisson(np.stack([8, p["c"], 8])),
    "too few outputs": lambda p, rng: rng.poisson(np.stack([p["a"] + p["b"], p["c"]])),
    "a sum without noise": lambda p, rng: np.stack([s := p["a"] + p["b"], rng.poisson(p["c"]), s]),
}


@pytest.mark.parametrize("name", UNDETERMINED)
def test_parameters_that_the_data_cannot_determine_are_named(name):
    observed = [8, 5, 8][: 2 if name == "too few outputs" else 3]
    fit = sa.calibrate(UNDETERMINED[name], {"a": 1, "b": 2, "c": 3}, observed, replicates=20, rng=0)
    assert fit.success
    assert "can't determine a and b:" in fit.message
    assert fit.stderr == {"a": np.inf, "b": np.inf, "c": pytest.approx(0.5, rel=0.06)}
    assert fit.x["c"] == pytest.approx(5, rel=0.02)
    assert [end["a"] for end in fit.interval()] == [-np.inf, np.inf]
    assert np.isnan(fit.covariance[2, :2]).all()


def test_outputs_that_nothing_moves_are_a_failure():
    fit = sa.calibrate(lambda p, rng: rng.poisson(3, 2), {"rate": 1.0}, [8, 5], rng=0)
    assert (fit.success, fit.stderr) == (False, {"rate": np.inf})
    assert "can't determine rate" in fit.message


def test_a_parameter_on_a_bound_is_named_and_the_program_never_leaves_the_bounds():
    def program(p, rng):
        assert p["a"] <= 5, "beyond"
        seen.append(p["a"])
        return rng.poisson(np.stack([p["a"], p["b"]]))

    seen, bounds = [], (0, {"a": 5, "b": None})
    fit = sa.calibrate(
        program, {"a": 2, "b": 7}, [6, 20], replicates=10, bounds=bounds, samples=256, rng=0,
        method="difference",
    )  # fmt: skip
    assert (fit.success, fit.x["a"], max(seen)) == (True, 5, 5)
    assert "a ended on a bound" in fit.message and "stops running" not in fit.message
    assert np.isnan([fit.stderr["a"], fit.interval()[0]["a"]]).all()
    assert fit.stderr["b"] == pytest.approx(math.sqrt(2), rel=0.2)


@pytest.mark.parametrize(("observed", "edge"), [(20, 1), (0, 0)])
def test_the_edge_of_the_programs_domain_becomes_a_bound(observed, edge):
    fit = sa.calibrate(lambda p, rng: rng.binomial(20, p, 3), 0.4, [observed] * 3, rng=0)
    assert (fit.success, fit.x, np.isnan(fit.stderr)) == (True, edge, True)
    assert "where the program stops running" in fit.message


def test_any_other_edge_is_a_failure_that_says_why():
    fit = sa.calibrate(lambda p, rng: rng.binomial(20, p / 7), 3.0, 25, rng=0)
    assert (fit.success, np.isnan(fit.stderr)) == (False, True)
    assert "binomial" in fit.message and "bounds" in fit.message


@pytest.mark.parametrize("compiled", [True, False])
def test_a_point_at_which_the_program_never_ends_is_given_up(compiled):
    def climb(p, rng):  # Its mean is 20 / (2p - 1), and the first step goes below a half.
        height = steps = 0
        while height < 20:
            height, steps = height + (1 if rng.random() < p else -1), steps + 1
        return steps

    fit = sa.calibrate(climb, 0.8, 200, replicates=100, samples=1024, compile=compiled, rng=0)
    assert (fit.success, fit.x) == (True, pytest.approx(0.55, abs=0.004))


def test_equal_bounds_fix_a_parameter():
    bounds = ([0, 2], [None, 2])
    fit = sa.calibrate(lambda p, rng: rng.poisson(p[0] * p[1]), [9, 2], 64, bounds=bounds, rng=0)
    assert (fit.x, fit.stderr) == (
        pytest.approx([32, 2], rel=0.01),
        pytest.approx([4, 0], rel=0.05),
    )
    assert "fixed" in repr(fit)


def test_data_that_the_model_cannot_explain_widen_the_errors_and_warn():
    observed = np.random.default_rng(0).negative_binomial(2, 0.1, 50)
    with pytest.warns(sa.PrecisionWarning, match="further from the fitted mean") as caught:
        fit = sa.calibrate(lambda rate, rng: rng.poisson(rate, 50), 6.0, observed, rng=0)
    assert caught[0].filename == __file__
    assert fit.stderr == pytest.approx(stats.sem(observed), rel=0.05)


def test_without_noise_or_spare_data_there_is_no_error():
    fit = sa.calibrate(lambda p, rng: p**2, 1.0, 4)
    assert (fit.success, fit.x, np.isnan(fit.stderr)) == (True, pytest.approx(2), True)


def test_a_run_that_ends_early_has_no_errors():
    seen = []
    stopped = sa.calibrate(counts, 1.0, 40, rng=0, callback=lambda x: seen.append(x) or x.nit == 2)
    spent = sa.calibrate(counts, 1.0, 40, rng=0, steps=2)
    assert [step.nit for step in seen] == [1, 2]
    assert seen[0].fun == pytest.approx(39**2, rel=0.02)
    for fit, reason in ((stopped, "callback"), (spent, "did not converge")):
        assert (fit.success, fit.x, fit.nit) == (False, seen[-1].x, 2)
        assert reason in fit.message and np.isnan(fit.stderr)


def test_the_derivative_corrects_a_secant_that_is_too_long():
    def wavy(p, rng):
        return rng.normal(p + 0.004 * np.sin(50 * (p - 2)), 0.1)

    fit = sa.calibrate(wavy, 1.9, 2, replicates=1000, rng=0)
    assert fit.stderr == pytest.approx(0.1 / math.sqrt(1000) / 1.2, rel=0.04)


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (lambda p, rng: rng.poisson(math.fabs(p)), "math.fabs"),
        (lambda p, rng: rng.poisson(np.round(p)), "steps"),
    ],
)
def test_a_program_with_no_derivative_is_calibrated_and_that_is_said(program, reason):
    fit = sa.calibrate(program, 150.0, 400, rng=0)
    assert (fit.x, fit.stderr) == (pytest.approx(400, rel=0.01), pytest.approx(20, rel=0.05))
    assert "could not confirm" in fit.message and reason in fit.message


def test_a_black_box_needs_differences():
    def box(p, rng):
        return sum(random.random() < p for _ in range(50))

    with pytest.raises(sa.StochadError, match="method='difference'"):
        sa.calibrate(box, 0.1, 15)
    fit = sa.calibrate(box, 0.1, 15, method="difference", samples=2000, rng=0)
    assert (fit.x, fit.stderr) == pytest.approx((0.3, math.sqrt(0.21 / 50)), rel=0.06)


def tosses(p, rng):
    heads = 0
    for _ in range(40):
        if rng.random() < p:
            heads += 1
    return heads


def test_compiled_and_interpreted_runs_take_the_same_steps():
    fits = [sa.calibrate(tosses, 0.2, 24, samples=400, rng=0, compile=x) for x in (True, False)]
    assert fits[0].x == pytest.approx(fits[1].x, rel=1e-9)
    assert fits[0].x == pytest.approx(0.6, abs=0.015)
    with pytest.raises(sa.UnsupportedOperationError, match="compile=True"):
        sa.calibrate(lambda p, rng: np.linalg.det(rng.normal(p, 1, (2, 2))), 1.0, 1, compile=True)


def test_every_executor_gives_the_same_bits(executor):
    options = {"samples": 512, "rng": 0}
    with sa.config(chunk_size=100):
        here, spread = (
            sa.calibrate(counts, 100.0, 200, executor=x, **options) for x in (None, executor)
        )
    assert (here.x, here.stderr, here.nit) == (spread.x, spread.stderr, spread.nit)


def test_no_point_gets_more_than_the_samples():
    calls = collections.Counter()

    def program(rate, rng):
        calls[rate] += 1
        return rng.poisson(rate, 2)

    with pytest.warns(sa.PrecisionWarning):  # No rate fits both, so the search starts again.
        sa.calibrate(program, 3.0, [0, 60], samples=16, rng=0, method="difference")
    assert max(calls.values()) < 256  # A point may serve a few steps.


def test_progress(capsys):
    fit = sa.calibrate(counts, 1.0, 4, rng=0, progress=True)
    assert f"{fit.nit}step" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"p0": np.nan},
        {"observed": np.inf},
        {"observed": np.nan},
        {"observed": "four"},
        {"observed": 4j},
        {"replicates": 0},
        {"replicates": np.nan},
        {"sigma": -1},
        {"sigma": [1, 2]},
        {"bounds": (1, 1)},
        {"samples": 3},
        {"steps": 0},
        {"callback": 1},
        {"direction": 1},
        {"optimizer": "adam"},
        {"args": 1},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(sa.StochadError, match=next(iter(options))):
        sa.calibrate(counts, **{"p0": 1.0, "observed": 4, **options})
