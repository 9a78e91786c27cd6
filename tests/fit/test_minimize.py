import dataclasses

import numpy as np
import pytest

import stochad as sa
from stochad.optimize import SGD, Adam


def bowl(p, rng):
    return np.sum((p - 3) ** 2)


def counts(rate, rng):
    return (rng.poisson(rate) - 4) ** 2


def path(optimizer, steps=2, **options):
    fit = sa.minimize(bowl, 1.0, steps=steps, samples=2, optimizer=optimizer, **options)
    return [entry.x for entry in fit.history]


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        ("sgd", [1.04, 1.0792]),
        (SGD(0.25), [2, 2.5]),
        (SGD(0.25, momentum=0.5), [2, 3]),
        (SGD(0.25, clip_norm=3), [1.75, 2.375]),
        (SGD(0.25, schedule="linear"), [2, 2.25]),
        (SGD(0.25, schedule="cosine"), [2, 2.375, 2.453125]),
        (SGD(0.25, schedule=lambda done: 0.5 + done), [1.5, 2.25]),
        # The gradients are -4 and -2, so the corrected moments end at -8/3 and 8.
        (Adam(1, beta1=0.5, beta2=0.5, schedule="constant"), [2, 2 + 8 / 3 / 8**0.5]),
        ("adam", [1.08]),
    ],
)
def test_steps_against_a_hand_calculation(optimizer, expected):
    assert path(optimizer, len(expected)) == pytest.approx(expected, rel=1e-10)


def test_the_defaults_find_a_noisy_optimum():
    fit = sa.minimize(counts, 1.0, rng=0)  # The mean is rate + (rate - 4)².
    assert fit.success
    assert fit.x == pytest.approx(3.5, abs=0.1)
    assert abs(fit.fun - 3.75) < 4 * fit.fun_stderr
    assert [entry.nit for entry in fit.history] == list(range(1, 151))


def test_trees_keep_their_types_and_bounds():
    @dataclasses.dataclass
    class Model:
        weights: np.ndarray
        extra: dict

    def loss(p, rng):
        return bowl(p.weights, rng) + bowl(p.extra["bias"], rng)

    p0 = Model(np.zeros((2, 2), np.float32), {"bias": 1})
    high = Model(np.array([0.1, 9]), {"bias": None})
    x = sa.minimize(loss, p0, bounds=(0, high), optimizer=SGD(0.5), steps=2, samples=2).x
    np.testing.assert_array_equal(x.weights, np.float32([[0.1, 3], [0.1, 3]]), strict=True)
    assert x.extra == {"bias": 3.0}
    assert type(x.extra["bias"]) is float
    assert not p0.weights.any()
    assert sa.minimize(loss, x, bounds=(0, high), steps=1, samples=2).success


def test_history_and_tol():
    fit = sa.minimize(bowl, 1.0, optimizer=SGD(0.5), tol=1e-9, samples=2)
    assert (fit.nit, fit.x, fit.success) == (4, 3, True)
    first = {"nit": 1, "fun": 4, "fun_stderr": 0, "gradient_norm": 4, "change": 2, "x": 3}
    assert fit.history[0] == first
    assert "[4 steps]" in repr(fit)


@pytest.mark.parametrize("stop", [lambda: True, lambda: next(iter(()))])
def test_a_callback_sees_each_step_and_can_stop(stop):
    seen = []

    def callback(step):
        seen.append(step)
        return step.nit == 3 and stop()

    fit = sa.minimize(bowl, np.ones(100), samples=2, callback=callback)
    assert (fit.nit, len(seen), fit.success) == (3, 3, False)
    assert np.array_equal(seen[-1].x, fit.x)
    assert "x" not in fit.history[0]


def test_a_gradient_that_is_not_finite_keeps_the_last_good_point(executor):
    def cliff(p, rng):
        return p * (1.0 if p > 0 else np.nan)

    fit = sa.minimize(cliff, 2.5, optimizer=SGD(1), samples=300, executor=executor)
    assert (fit.success, fit.x, fit.fun) == (False, 0.5, 0.5)
    assert "not finite" in fit.message


def test_leaving_the_domain_suggests_bounds():
    with pytest.raises(sa.StochadError) as caught:
        sa.minimize(lambda p, rng: rng.poisson(p), 0.5, optimizer=SGD(1), rng=0)
    assert "bounds" in caught.value.__notes__[-1]


def test_plot_and_progress(capsys):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    fit = sa.minimize(counts, 1.0, steps=5, rng=0, progress=True)
    assert "5/5" in capsys.readouterr().err
    (line,) = fit.plot(figure.subplots()).lines
    assert list(line.get_ydata()) == [entry.fun for entry in fit.history]


@pytest.mark.parametrize(
    "options",
    [
        {"p0": np.inf},
        {"p0": {}},
        {"bounds": (2, 3)},
        {"bounds": 1},
        {"bounds": (np.zeros(2), None)},
        {"steps": 0},
        {"tol": None},
        {"optimizer": "newton"},
        {"callback": 1},
        {"executor": 2},
        {"checkpoint": 1},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(sa.StochadError, match=next(iter(options)).rstrip("s")):
        sa.minimize(bowl, **{"p0": 1.0, **options})


@pytest.mark.parametrize("options", [{"beta1": None}, {"learning_rate": 0}, {"schedule": []}])
def test_bad_optimizer_settings_are_named(options):
    with pytest.raises(sa.StochadError, match=next(iter(options))):
        Adam(**options)


@pytest.mark.parametrize("tolerance", [{"rtol": 0.005}, {"atol": 0.02}])
def test_an_estimate_stops_at_its_tolerance(tolerance, threads):
    with sa.config(chunk_size=500):
        e, spread = (
            sa.derivative_estimate(counts, 1.5, samples=10**9, rng=0, executor=x, **tolerance)
            for x in (None, threads)
        )
    assert 0.01 < e.stderr <= tolerance.get("atol", 0.005 * abs(e.derivative))
    assert abs(e.derivative + 4) < 4 * e.stderr
    assert (e.samples, e.derivative) == (spread.samples, spread.derivative)


def test_an_unmet_tolerance_is_noted():
    e = sa.derivative_estimate(counts, 1.5, samples=500, rng=0, rtol=1e-9)
    assert e.samples == 500
    assert "ran out" in e.notes[-1]
