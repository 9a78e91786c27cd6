"""`minimize` on a function of the mean, and what it says of the gradient at its end."""

import numpy as np
import pytest

import stochad as sa
from stochad.optimize import SGD
from tests.fit.test_checkpoint import assert_refused


def counts(rate, rng):
    return rng.poisson(rate)


def squared(mean):
    return np.sum((mean - 4) ** 2)


def test_a_loss_of_the_mean_ignores_the_variance():
    fit = sa.minimize(counts, 1.0, loss=squared, rng=0)
    assert fit.x == pytest.approx(4, abs=0.05)
    assert fit.fun < 0.05
    assert fit.history[0].fun_stderr == pytest.approx(6 / 1000**0.5, rel=0.1)
    assert "gradient" not in fit.message


def test_a_quadratic_loss_has_an_unbiased_gradient_on_two_samples():
    # The mean is p. On shared samples, the gradient would be too large by 2 Var(z) / 2 = 1.
    def step(seed):
        options = {"loss": squared, "optimizer": SGD(1), "steps": 1, "samples": 2, "rng": seed}
        fit = sa.minimize(lambda p, rng: p * rng.exponential(), 4.0, callback=bool, **options)
        return 4 - fit.x

    gradients = [step(seed) for seed in range(400)]
    error = np.std(gradients) / 20
    assert abs(np.mean(gradients)) < 4 * error < 1.6


@pytest.mark.parametrize("options", [{}, {"compile": True}, {"mode": "reverse"}])
def test_a_loss_takes_any_tree(options):
    def program(p, rng):
        return {"a": rng.poisson(p), "b": (rng.binomial(10, p[0] / 10), 1)}

    def loss(mean):
        return np.log(mean["a"][1] / 5) ** 2 + (mean["b"][0] - 2 * mean["b"][1]) ** 2

    fit = sa.minimize(program, np.array([3.0, 3.0]), loss=loss, steps=60, rng=0, **options)
    assert fit.x == pytest.approx([2, 5], rel=0.03)


def test_a_loss_resumes_and_spreads(tmp_path, executor):
    def run(path, **options):
        options = {"loss": squared, "steps": 4, "samples": 600, "rng": 0, **options}
        return sa.minimize(counts, 1.0, optimizer=SGD(0.1), checkpoint=path, **options).x

    run(path := tmp_path / "run.npz", steps=2)
    assert run(path, executor=executor) == run(None)
    assert_refused(run, path, "loss", loss=None)
    assert_refused(run, path, "other values", loss=lambda mean: mean**2)


def test_a_loss_that_is_flat_or_not_finite():
    assert sa.minimize(counts, 1.0, loss=lambda mean: 0 * mean, steps=2).x == 1
    fit = sa.minimize(counts, 1.0, loss=lambda mean: np.nan * mean, steps=2)
    assert (fit.success, fit.x) == (False, 1)


def test_bad_losses_are_refused():
    with pytest.raises(sa.InvalidTypeError, match="loss"):
        sa.minimize(counts, 1.0, loss="squared")
    with pytest.raises(sa.StochadError, match="shape"):
        sa.minimize(counts, np.ones(2), loss=lambda mean: mean)
    with pytest.raises(sa.StochadError, match=r"`loss`.*`calibrate`"):
        sa.minimize(counts, np.ones(2))


def valley(p, rng):
    return 1000 * (p[0] - p[1]) ** 2 + (p[0] + p[1] - 20) ** 2


def bowl(p, rng):
    return (p - 3) ** 2


def noisy(rate, rng):
    return (rng.poisson(rate) - 4) ** 2


@pytest.mark.parametrize(
    ("program", "p0", "options", "falls"),
    [
        (noisy, 1.0, {"steps": 5}, True),
        (noisy, 1.0, {}, False),
        (noisy, 1.0, {"steps": 30, "bounds": (0, 2)}, False),
        (counts, 1.0, {"steps": 5, "loss": squared}, True),
        (counts, 4.0, {"steps": 1, "loss": squared, "samples": 50, "optimizer": SGD(1e-9)}, False),
        (bowl, 1.0, {"samples": 2}, False),
        (
            lambda p, rng: -rng.binomial(9, p / 1.01),
            1.0,
            {"steps": 1, "optimizer": SGD(1e-9)},
            True,
        ),
        (bowl, 1.0, {"samples": 1, "steps": 2}, True),
        (bowl, 1.0, {"samples": 2, "optimizer": SGD(1e-9), "tol": 1e-6}, True),
        (valley, np.array([1, 1.01]), {"samples": 2, "steps": 1, "optimizer": SGD(1e-9)}, True),
    ],
)
def test_the_message_says_if_the_gradient_is_clearly_not_zero(program, p0, options, falls):
    fit = sa.minimize(program, p0, rng=0, **options)
    assert fit.success
    assert ("gradient is still clearly not zero" in fit.message) == falls
