"""Programs that leave the array world: branches, plain arrays, thresholds, other randomness."""

import gc
import math
import random
import sys
import warnings

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from stochad._estimate.engines import ENGINES
from stochad._estimate.estimators import ESTIMATORS
from stochad._estimate.interfaces import Job
from stochad._estimate.plan import Plan
from stochad._estimate.planner import Planner
from stochad._estimate.problem import Problem
from tests.exact import assert_unbiased, exact_derivative

both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


def estimate(program, p, mode="auto", samples=2000, **options):
    return sa.derivative_estimate(program, p, samples=samples, rng=0, mode=mode, **options)


def arrays_and_a_branch(p, rng):
    coins = rng.bernoulli(p, size=3)
    bonus = rng.bernoulli(0.2 + p * coins[0])
    if coins[1] and bonus:
        return coins.sum() ** 2
    return (rng.random() < p * (1 + coins[2]) / 2) + np.sin(coins.sum() * p)


def guarded_draw(p, rng):
    left = rng.binomial(1, p, size=2).sum()
    return rng.binomial(left - 1, p) + left if left > 0 else 0


def sum_at_a_threshold(p, rng):
    return np.sum(rng.bernoulli(p, size=6) * 0.1) > 0.3


@both_modes
@pytest.mark.parametrize("alternatives", [1, None])
@pytest.mark.parametrize("program", [arrays_and_a_branch, guarded_draw, sum_at_a_threshold])
def test_escapes_beside_jumps_that_stay(program, mode, alternatives):
    e = estimate(program, 0.4, mode, 1200, alternatives=alternatives)
    assert_unbiased(e, exact_derivative(program, 0.4))
    assert bool(e.notes) == (program is not sum_at_a_threshold)


@both_modes
@pytest.mark.parametrize(
    "use",
    [
        lambda k: len(f"{10**k}"),
        lambda k: len(f"{10.0**k:.1f} of {0.5}"),
        lambda k: len(str([10**k])),
        lambda k: {"0": 0, "1": 1, "2": 2}[str(k)],
        lambda k: len([0] * k),
        lambda k: len(k * "a"),
    ],
)
def test_text_and_sequences_made_from_a_draw(use, mode):
    e = estimate(lambda p, rng: use(rng.binomial(2, p)), 0.3, mode, 100)
    assert e.derivative == pytest.approx(2)


def test_scalar_draws_give_the_same_values_in_both_modes():
    def program(p, rng):
        total = rng.poisson(3 * p) + rng.binomial(20, p) + rng.normal()
        return total + 10 if rng.random() < p and rng.bernoulli(p) else total

    forward, reverse = (estimate(program, 0.4, mode, 500) for mode in ("forward", "reverse"))
    assert forward.value == pytest.approx(reverse.value, rel=1e-12)


def rare_branch(p, rng):
    heads = sum(rng.bernoulli(p) + (rng.random() < p) for _ in range(5)) + rng.binomial(2, p)
    return 100.0 if heads + rng.poisson(p) >= 8 else 0.0


def test_a_sample_gives_the_same_however_it_is_run():
    """A sample that ends the batch, or first needs a replay, is no fair pick."""

    def contributions(engine):
        plan = Plan("forward", "triple", engine, batch_size=1, escapes="on_demand")
        job = Job(Problem.checked(rare_branch, 0.3, alternatives=99), plan, Planner(plan).passes)
        engine = ENGINES[engine](job, ESTIMATORS["triple"](job))
        return [engine.run(0, i, 1).estimates.item() for i in range(80)]

    alone = contributions("single")
    assert np.count_nonzero(alone) >= 3
    np.testing.assert_allclose(contributions("batched"), alone)


@both_modes
def test_a_branch_that_few_jumps_take_is_unbiased_in_small_batches(mode):
    def program(p, rng):
        return 1 if np.square(rng.bernoulli(p, size=8) @ np.arange(8)) == 1 else 0

    found = [
        sa.derivative_estimate(program, 0.0, samples=4, rng=seed, mode=mode, control_variate=False)
        for seed in range(400)
    ]
    slopes = [e.derivative for e in found]
    assert abs(np.mean(slopes) - 1) < 4 * np.std(slopes) / np.sqrt(len(slopes))
    assert {note[:25] for e in found for note in e.notes} == {"Replays ran one at a time"}


@both_modes
@pytest.mark.filterwarnings("ignore::stochad.PrecisionWarning")  # The branch is rare.
def test_runs_leave_nothing_to_the_garbage_collector(mode):
    estimate(rare_branch, 0.3, mode, 20)
    gc.collect()
    gc.disable()
    try:
        estimate(rare_branch, 0.6, mode, 100)
        assert gc.collect() < 100
    finally:
        gc.enable()


def scalar_clock(p, rng):
    time = total = 0
    while (time := time + rng.exponential(1 / (4 * p))) < 1:
        total += rng.normal(p, 2 * p) + rng.standard_normal() + rng.poisson(p)
        total += rng.binomial(3, p) + (rng.random() < p)
    return total


def test_the_scalar_path_has_the_score_of_the_general_one():
    forward, reverse = (
        sa.derivative_estimate(scalar_clock, 0.4, samples=500, rng=0, mode=m, control_variate=False)
        for m in ("forward", "reverse")
    )
    assert forward.method == "score"
    assert forward.derivative == pytest.approx(reverse.derivative, rel=1e-9)
    assert_unbiased(forward, 48 * 0.4)


def test_many_parameters_take_reverse_mode_in_a_scalar_program_that_branches():
    def program(p, rng):
        return sum(1 if rng.bernoulli(p[i]) else 0 for i in range(10))

    e = sa.derivative_estimate(program, np.full(10, 0.5), samples=50, rng=0)
    assert e.mode == "reverse"
    assert_unbiased(e, np.ones(10))


def test_a_single_triple_follows_a_branch():
    t = sa.stochastic_triple(lambda p, rng: 5 if rng.bernoulli(p) else 3, 0.0)
    assert str(t) == "3 + 0ε + (2 with probability 1ε)"


@both_modes
@pytest.mark.parametrize(
    "heads",
    [
        lambda p, rng: rng.random(4) <= p,
        lambda p, rng: p > rng.uniform(size=4),
        lambda p, rng: ~(rng.random(4) > p),
        lambda p, rng: 1 - (p <= rng.uniform(0, 1, 4)),
        lambda p, rng: np.less(rng.random((2, 2)), p * np.ones(2)),
        lambda p, rng: np.stack([row < p for row in rng.random((2, 2))]),
    ],
)
def test_a_threshold_on_uniforms_is_a_batched_draw(heads, mode):
    e = estimate(
        lambda p, rng: heads(p, rng).sum() ** 2, 0.3, mode, vectorize=True, method="triple"
    )
    assert_unbiased(e, 4 + 24 * 0.3)


@pytest.mark.parametrize(("p", "truth"), [(-0.5, 0), (0.0, 1), (1.0, 1), (1.5, 0)])
@pytest.mark.filterwarnings(
    "ignore::stochad.PrecisionWarning"
)  # Past it, no sample meets an event.
def test_a_threshold_on_or_past_the_edge(p, truth):
    assert_unbiased(estimate(lambda p, rng: rng.random() < p, p), truth)


@both_modes
@pytest.mark.parametrize(
    ("program", "truth"),
    [
        (lambda p, rng: rng.normal(p, 1) > 1, stats.norm.pdf(0.5)),
        (lambda p, rng: np.floor(rng.exponential(p)), 4 * math.exp(2) / math.expm1(2) ** 2),
        (lambda p, rng: np.argmax(rng.normal(np.stack([0.0, p]))), stats.norm.pdf(0.5, 0, 2**0.5)),
        (lambda p, rng: math.exp(rng.normal(p, 0.3)), math.exp(0.545)),
    ],
)
def test_thresholds_on_continuous_noise_use_the_score_function(program, truth, mode):
    e = estimate(program, 0.5, mode)
    assert_unbiased(e, truth)
    assert e.method == "score"
    assert "test_control_flow.py" in e.notes[0]
    with pytest.raises(sa.DerivativeLostError):
        estimate(program, 0.5, mode, method="triple")


@both_modes
@pytest.mark.parametrize(
    "program",
    [
        lambda p, rng: p + rng.standard_t(3) > 1,
        lambda p, rng: ((u := rng.random()) < p) * u,
        lambda p, rng: rng.beta(2, 2) < p,
        lambda p, rng: float(rng.normal()) < p,
    ],
)
def test_a_warning_where_no_method_is_unbiased(program, mode):
    with pytest.warns(sa.BiasWarning, match=r"test_control_flow.py:\d+.*inside the draw") as caught:
        e = estimate(program, 0.3, mode, 100)
    assert str(caught[0].message) in e.notes


def test_kinks_and_constant_thresholds_keep_the_triples():
    e = estimate(lambda p, rng: np.maximum(rng.normal(p), 0) + p * (rng.normal() > 0), 0.0)
    assert_unbiased(e, 1.0)
    assert (e.method, e.notes) == ("triple", ())


def test_a_replay_leaves_the_streams_alone_and_notes_an_exception(capsys):
    def program(p, rng):
        assert (sys.stdout, sys.stderr, warnings.showwarning) == hooks
        heads = bool(rng.bernoulli(p))
        print("heads" if heads else "tails")
        if heads:
            warnings.warn("rare", stacklevel=1)
        return heads

    with pytest.warns(UserWarning, match=r"^rare$"):
        hooks = sys.stdout, sys.stderr, warnings.showwarning
        assert estimate(program, 0.0, samples=2).derivative == 1
        assert sa.derivative_contribution(sa.stochastic_triple(program, 0.0)) == 1
    assert set(capsys.readouterr().out.splitlines()) == {"tails", "heads"}
    with pytest.raises(IndexError, match="in a replay"):
        estimate(lambda p, rng: [1][rng.bernoulli(p)], 0.0)
    with pytest.raises(sa.InvalidValueError, match="same structure and shapes"):
        estimate(lambda p, rng: np.ones(rng.bernoulli(p)), 0.0)


def test_stop_gradient_and_an_escape():
    def apart(p, rng):
        return sa.stop_gradient(rng.poisson(p)) + (2 if rng.bernoulli(p) else 0)

    def together(p, rng):
        heads = rng.bernoulli(p)
        return 2 + sa.stop_gradient(heads) if heads else sa.stop_gradient(heads)

    assert_unbiased(estimate(apart, 0.4, samples=300), 2.0)
    with pytest.raises(sa.DerivativeLostError, match="stop_gradient"):
        estimate(together, 0.4)


def test_a_program_that_swallows_every_exception_is_still_right():
    def program(p, rng):
        try:
            return 3 if rng.bernoulli(p) else 1
        except BaseException:
            return 0

    assert_unbiased(estimate(program, 0.4, samples=200), 2.0)


PRIVATE, OURS = np.random.default_rng(0), sa.Generator(0)


@pytest.mark.parametrize(
    "other",
    [
        lambda: np.random.rand() < 1e-9,
        lambda: random.random() < 1e-9,
        lambda: PRIVATE.random() < 1e-9,
        lambda: OURS.bernoulli(1e-9),
        lambda: np.random.default_rng().normal(),
    ],
)
def test_randomness_from_elsewhere(other):
    with pytest.raises(sa.InvalidValueError, match="does not come from its `rng`"):
        estimate(lambda p, rng: rng.poisson(p) + other(), 1.0)


def test_fixed_random_data_is_no_randomness():
    e = estimate(lambda p, rng: p * np.random.default_rng(1).random(), 1.0)
    assert e.derivative == pytest.approx(np.random.default_rng(1).random())
