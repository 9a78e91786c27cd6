"""Compiled estimates against exact answers. `make soak` checks thousands of generated programs."""

import contextlib
import dataclasses
import math

import numpy as np
import pytest
from scipy import special, stats

import stochad as sa
from bench.branching import SIMULATORS
from stochad._estimate.problem import Problem
from tests import exact
from tests.compile import generated
from tests.compile.constructs import CONSTRUCTS
from tests.exact import OutOfReach, assert_unbiased
from tests.noise.test_spellings import POINT, SPELLINGS
from tests.styles import STYLES
from tests.unbiased import pooled


def compiled(program, p, samples=100_000, **options):
    estimate = sa.derivative_estimate(program, p, samples=samples, rng=0, compile=True, **options)
    assert estimate.engine == "compiled", estimate.notes
    return estimate


def assert_sharp(estimate, truth, share=0.02):
    assert_unbiased(estimate, truth)
    assert np.max(estimate.stderr) <= share * np.max(np.abs(truth))


@pytest.mark.parametrize("grammar", generated.COMPILED)
def test_generated_programs(grammar):
    misses = []
    for seed in range(12):
        print(program := generated.COMPILED[grammar].program(f"compiled {seed}"))
        with contextlib.suppress(OutOfReach):
            misses.append(generated.check(grammar, program, seed))
        if len(misses) == 2:
            break
    assert len(misses) == 2 and not pooled(misses).shows_bias


@pytest.mark.parametrize("s", SIMULATORS, ids=lambda s: s.program.__name__)
def test_simulators_compile_by_themselves(s):
    estimate = sa.derivative_estimate(s.program, s.p, samples=20_000, rng=0)
    assert (estimate.engine, estimate.method, estimate.notes) == ("compiled", "score", ())
    assert_sharp(estimate, s.derivative, 0.1 if s.program.__name__ == "metropolis" else 0.012)


@pytest.mark.parametrize("name", [name for name in SPELLINGS if name != "rounded"])
def test_thresholds_on_noise(name):
    program, mean = SPELLINGS[name]
    assert_sharp(compiled(program, POINT, method="score"), exact.slopes(mean, POINT, 1e-4), 0.03)


def laws(p, rng):
    counts = [rng.binomial(7, p), rng.poisson(9 * p), rng.geometric(p), rng.negative_binomial(3, p)]
    counts += [rng.negative_binomial(5 * p, 0.5), rng.categorical(np.arange(12) + p)]
    noise = [rng.gamma(3 * p, p), rng.beta(p, 2), rng.triangular(0, p, 2), rng.chisquare(5 * p)]
    noise += [rng.lognormal(p, p), rng.weibull(3 * p), rng.gumbel(p, p), rng.rayleigh(p)]
    return np.array([*counts, *noise])


def means_of_laws(p):
    counts = [7 * p, 9 * p, 1 / p, 3 * (1 - p) / p, 5 * p, (506 + 66 * p) / (66 + 12 * p)]
    noise = [3 * p * p, p / (p + 2), (p + 2) / 3, 5 * p, math.exp(p + p * p / 2)]
    noise += [special.gamma(1 + 1 / (3 * p)), p * (1 + np.euler_gamma), p * math.sqrt(math.pi / 2)]
    return np.array([*counts, *noise])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "score"},
        {"method": "score", "control_variate": False},
        {"method": "triple"},
        {"method": "triple", "alternatives": 3},
        {"method": "triple", "alternatives": None},
    ],
)
def test_every_law_has_its_derivative(options):
    truth = (means_of_laws(0.6 + 1e-6) - means_of_laws(0.6 - 1e-6)) / 2e-6
    assert_sharp(compiled(laws, 0.6, 60_000, **options), truth)


def test_noise_that_is_scaled_or_transformed_before_a_threshold():
    def tails(p):
        waits = [stats.gamma(2, scale=p), stats.weibull_min(2 * p), stats.expon(scale=1 / p)]
        others = [stats.rayleigh(scale=p), stats.beta(p, 2), stats.lognorm(p, scale=math.exp(p))]
        others += [stats.lomax(5 * p), stats.powerlaw(p), stats.laplace(p), stats.chi2(3 * p)]
        return np.array([law.sf(0.7) for law in (*waits, *others)])

    estimate = compiled(
        lambda p, rng: np.array(CONSTRUCTS["scaled_and_transformed_noise"](p, rng)), 0.6
    )
    assert_sharp(estimate, (tails(0.6 + 1e-6) - tails(0.6 - 1e-6)) / 2e-6)


def test_noise_drawn_beforehand_is_absorbed_as_it_is_used():
    def program(p, rng):
        kicks, x = rng.normal(0, 0.5, 20), 0.0
        for i in range(20):
            x += p * (0.2 + kicks[i])
        return x > 1

    assert_sharp(compiled(program, 0.6), stats.norm.pdf((4 - 1 / 0.6) / 5**0.5) / 5**0.5 / 0.36)


@pytest.mark.parametrize(
    "name",
    [
        *("uniforms_kept_in_an_array", "roulette_by_subtraction", "noise_drawn_beforehand"),
        *("texts_as_states", "random_lengths", "loops_and_their_exits", "choices"),
        *("gillespie_cumsum", "bandit", "agents", "event_queue", "patches", "particle_filter"),
    ],
)
def test_no_control_knows_its_draws_outcome(name):
    program, point = STYLES.get(name) or (CONSTRUCTS[name], 0.6)
    assert generated.check_controls(Problem.checked(program, point, control=True), 1, 8000) > 4


def test_the_pilot_absorbs_noise_whose_tangents_explode():
    def boom_and_bust(r, rng):
        x = total = 1.0
        for _ in range(50):
            x = x * np.exp(r + 0.3 * rng.normal() - x)
            total += x
        return total / 50

    estimate = compiled(boom_and_bust, 3.8)
    assert_unbiased(estimate, 1.117, 0.005)  # by differences
    assert estimate.stderr < 0.05


def test_a_variable_whose_values_differ_by_rounding():
    def drifting(p, rng):
        x = total = 0.0
        for step in (0.1, 0.2, 0.3, 0.1, 0.2, 0.3, 1e-18):
            total += x * x
            x += step if rng.random() < p else -step
        return total

    estimate = compiled(drifting, 0.6, method="score")
    steps = np.array([0.1, 0.2, 0.3, 0.1, 0.2, 0.3])
    assert_unbiased(estimate, 0.8 * np.sum(steps.cumsum() ** 2 - np.cumsum(steps**2)))
    assert estimate.engine == "compiled" and estimate.stderr < 0.01


def test_the_pilot_takes_triples_for_a_rare_coin():
    estimate = compiled(lambda p, rng: 5 if rng.random() < p else 1, 1e-5, 1000)
    assert (estimate.method, estimate.derivative, estimate.notes) == ("triple", 4, ())


def test_a_rare_coin_warns_under_the_score_function():
    with pytest.warns(sa.PrecisionWarning) as caught:
        compiled(lambda p, rng: rng.bernoulli(p) + rng.normal(), 1e-5, 1000, method="score")
    assert any("one sample in 1e+05" in str(warning.message) for warning in caught)


@dataclasses.dataclass
class Rates:
    births: np.ndarray
    scale: float


def herd(p, rng):
    counts = np.zeros(6, int)
    for group, row in enumerate(p["rates"].births):
        for rate in row:
            counts[group] += rng.poisson(rate)
    return {"total": counts.sum() * p["rates"].scale, "first": [counts[:2] * p["gains"][1], None]}


HERD = {"rates": Rates(np.full((6, 6), 0.5), 2.0), "gains": (1, 3.0)}


@pytest.mark.parametrize("method", ["score", "triple", "difference"])
def test_trees_of_dozens_of_parameters_and_outputs(method):
    # Differences can't tell an output that a parameter never reaches from one that it rarely does.
    with pytest.warns(sa.PrecisionWarning) if method == "difference" else contextlib.nullcontext():
        estimate = compiled(herd, HERD, 20_000 if method == "score" else 4000, method=method)
    found, errors = estimate.derivative, estimate.stderr
    for pick, truth in [
        (lambda x: x["total"]["rates"].births, np.full((6, 6), 2)),
        (lambda x: x["total"]["rates"].scale, 18),
        (lambda x: x["first"][0]["rates"].births, 3 * np.eye(2, 6)[:, :, None] + np.zeros(6)),
        (lambda x: x["first"][0]["gains"][1], [3, 3]),
    ]:
        assert_sharp(
            dataclasses.replace(estimate, derivative=pick(found), stderr=pick(errors)), truth, 0.1
        )
    assert found["total"]["gains"][0] == 0 and found["first"][1] is None


def test_a_direction():
    direction = {"rates": Rates(np.eye(6), 1.0), "gains": (0, 0)}
    estimate = compiled(herd, HERD, 20_000, direction=direction)
    assert abs(estimate.derivative["total"] - 30) < 4 * estimate.stderr["total"] < 1


@pytest.mark.parametrize("step", [None, 0.05])
def test_differences_are_the_interpreters(step):
    program, point = STYLES["inventory"]
    ours, theirs = (
        sa.derivative_estimate(
            program, point, samples=400, rng=0, method="difference", step=step, compile=x
        )
        for x in (True, False)
    )
    assert (ours.engine, ours.notes) == ("compiled", theirs.notes)
    np.testing.assert_allclose([ours.derivative, ours.stderr], [theirs.derivative, theirs.stderr])


def test_a_long_estimate_is_compiled_if_only_the_interpreter_refuses_it():
    def chain(p, rng):
        moves, state = np.array([[1 - p, p], [0.0, 1.0]]), 0
        for _ in range(10):
            state = rng.choice(2, p=moves[state])
        return state

    estimate = sa.derivative_estimate(chain, 0.1, samples=50_000, rng=0)
    assert estimate.engine == "compiled"
    assert_sharp(estimate, 10 * 0.9**9)
