"""The score function's controls: their gain, their worst loss, and their error bars."""

import numpy as np
import pytest
from scipy import stats

import stochad as sa
from stochad._estimate.controls import settings
from stochad._trees import flatten
from tests.exact import SIGMAS, assert_unbiased, exact_derivative


def score(f, p, samples, rng=0, **options):
    return sa.derivative_estimate(f, p, samples=samples, rng=rng, method="score", **options)


def gain(f, p, truth, samples, **options):
    """Return the plain score's variance over that with controls, for each entry."""
    e = score(f, p, samples, **options)
    assert_unbiased(e, truth)
    return (score(f, p, samples, control_variate=False, **options).stderr / e.stderr) ** 2


#: A draw, and the slope of its mean at 0.4.
SAMPLERS = {
    "bernoulli": (lambda p, rng: rng.bernoulli(p), 1),
    "uniform < p": (lambda p, rng: rng.random() < p, 1),
    "binomial": (lambda p, rng: rng.binomial(5, p), 5),
    "poisson": (lambda p, rng: rng.poisson(3 * p), 3),
    "geometric": (lambda p, rng: rng.geometric(p), -6.25),
    "negative_binomial": (lambda p, rng: rng.negative_binomial(2, p), -12.5),
    "choice": (lambda p, rng: rng.choice(3, p=np.stack([1 - p, p / 2, p / 2])), 1.5),
    "multinomial": (lambda p, rng: rng.multinomial(4, np.stack([p, 0.2, 0.8 - p]))[0], 4),
    "normal": (lambda p, rng: rng.normal(p, 2), 1),
    "exponential": (lambda p, rng: rng.exponential(p), 1),
    "gamma": (lambda p, rng: rng.gamma(3, p), 3),
    "beta": (lambda p, rng: rng.beta(5 * p, 2), 0.625),
    "lognormal": (lambda p, rng: rng.lognormal(p, 0.2), np.exp(0.42)),
    "rayleigh": (lambda p, rng: rng.rayleigh(p), (np.pi / 2) ** 0.5),
    "an array": (lambda p, rng: rng.poisson(p, 50).sum(), 50),
}


@pytest.mark.parametrize("vectorize", [True, False])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sum_of_draws_loses_nearly_all_its_noise(name, vectorize):
    draw, slope = SAMPLERS[name]

    def total(p, rng):
        return sum(draw(p, rng) for _ in range(20))

    assert gain(total, 0.4, 20 * slope, 1500, vectorize=vectorize) > 30


def test_there_is_no_limit_on_the_draws():
    def total(p, rng):
        return sum(1 for _ in range(3000) if rng.random() < p) ** 2

    assert gain(total, 0.4, 3000 * (0.2 + 2 * 3000 * 0.4), 400) > 100


def yule(p, rng):
    """A draw's effect on the end depends on when it is made, and its spread on the state."""
    n = 5
    for _ in range(12):
        n = n + rng.binomial(n, p)
    return n


@pytest.mark.parametrize("vectorize", [True, False])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_the_state_is_used(mode, vectorize):
    assert gain(yule, 0.15, 60 * 1.15**11, 4000, mode=mode, vectorize=vectorize) > 10


@pytest.mark.parametrize("vectorize", [True, False])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_trees_of_outputs_and_parameters(mode, vectorize):
    def program(p, rng):
        a, b = rng.poisson(p["rate"], 3), rng.binomial(20, p["chance"])
        return {"counts": a, "both": (a.sum() + b, 2.0 * b)}

    e = score(program, {"rate": 2.0, "chance": 0.3}, 2000, mode=mode, vectorize=vectorize)
    truth = {
        "counts": {"rate": np.ones(3), "chance": np.zeros(3)},
        "both": ({"rate": 3, "chance": 20}, {"rate": 0, "chance": 40}),
    }
    plain = score(program, {"rate": 2.0, "chance": 0.3}, 2000, control_variate=False)
    found, errors, plain, truth = (
        np.hstack(flatten(x)[0]) for x in (e.derivative, e.stderr, plain.stderr, truth)
    )
    assert np.all(np.abs(found - truth) < SIGMAS * errors) and np.all(errors < 0.7 * plain)


def test_reverse_mode_runs_the_program_as_often_for_any_number_of_parameters():
    def calls(size):
        count = 0

        def program(p, rng):
            nonlocal count
            count += 1
            return rng.bernoulli(p).sum()

        with sa.config(chunk_size=100):
            e = score(program, np.full(size, 0.3), 1000, mode="reverse")
        assert_unbiased(e, np.ones(size))
        assert e.stderr.max() < 0.02 * size**0.5
        return count

    assert calls(400) == calls(20)


def test_controls_that_fit_the_common_outcomes_leave_room_for_a_rare_one():
    def program(p, rng):
        return np.sin(2.3 * rng.poisson(p) + 4 * rng.bernoulli(p))

    truth, seeds = exact_derivative(program, 0.25), 100
    intervals = [score(program, 0.25, 500, seed).interval() for seed in range(seeds)]
    covered = sum(low <= truth <= high for low, high in intervals)
    assert covered >= stats.binom.ppf(0.001, seeds, 0.95)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("rare", [1e-16, 1e-6])
def test_a_class_that_is_never_drawn_is_no_control(rare, mode):
    def program(p, rng):
        k = rng.choice(3, p=np.stack([p, 1 - p - rare * p, rare * p]))
        return 3.0 * (k == 0) + rng.binomial(4, p)

    for seed in range(3):
        e = score(program, 0.3, 20_000, seed, mode=mode)
        assert_unbiased(e, 7)
        assert e.stderr < 0.03


def queue(p, rng):
    """Few samples reach its long queues, where hats would overfit."""
    length = total = 0
    for _ in range(40):
        length = np.maximum(length + rng.binomial(1, p) - rng.binomial(1, 0.5), 0)
        total = total + length
    return total


def queue_slope(p=0.4, step=1e-6):
    def mean(p):
        up, down = p / 2, (1 - p) / 2
        moves = np.diag([up] * 41, 1) + np.diag([down] * 41, -1)
        moves += np.diag(1 - moves.sum(axis=1))
        return sum(np.linalg.matrix_power(moves, t)[0] @ np.arange(42) for t in range(1, 41))

    return (mean(p + step) - mean(p - step)) / (2 * step)


def parity(p, rng):
    """No innovation tells anything about it."""
    return sum(rng.binomial(3, p / (k + 1)) for k in range(10)) % 2


def parity_slope(p=0.4):
    shares = 1 / np.arange(1, 11)
    return np.prod((1 - 2 * p * shares) ** 3) * np.sum(3 * shares / (1 - 2 * p * shares))


@pytest.mark.filterwarnings("ignore::stochad.PrecisionWarning")
@pytest.mark.parametrize(
    ("program", "truth", "samples", "mode"),
    [
        *[(queue, queue_slope(), n, "forward") for n in (64, 300)],
        *[(parity, parity_slope(), n, "forward") for n in (64, 300)],
        (queue, queue_slope(), 150, "reverse"),
        (parity, parity_slope(), 150, "reverse"),
    ],
)
def test_few_samples_are_never_much_worse_and_their_intervals_hold(program, truth, samples, mode):
    seeds = 80
    errors, covered = np.zeros(2), 0
    for seed in range(seeds):
        e, plain = (
            score(program, 0.4, samples, seed, mode=mode, control_variate=on)
            for on in (True, False)
        )
        errors += (np.array([e.derivative, plain.derivative]) - truth) ** 2
        low, high = e.interval()
        covered += low <= truth <= high
    assert errors[0] < 1.5 * errors[1]
    assert covered >= stats.binom.ppf(0.001, seeds, 0.95)


@pytest.mark.parametrize("vectorize", [True, False])
@pytest.mark.parametrize("parameters, outputs", [(1, 1), (2, 1), (1, 2)])
def test_controls_that_are_added_up_as_drawn_give_the_same(
    parameters, outputs, vectorize, monkeypatch
):
    def program(p, rng):
        n = yule(p[0], rng)
        return np.stack([n + rng.poisson(n * p[-1]), n**2][:outputs])

    def estimate():
        p = np.array([0.15, 0.4][:parameters])
        return score(program, p, 4000, mode="forward", vectorize=vectorize)

    assert parameters * outputs <= settings.MOST_TABULATED
    added = estimate()
    monkeypatch.setattr(settings, "MOST_TABULATED", 0)
    apart = estimate()
    np.testing.assert_allclose(added.derivative, apart.derivative, rtol=1e-9)
    np.testing.assert_allclose(added.stderr, apart.stderr, rtol=1e-9)
