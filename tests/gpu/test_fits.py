"""`device` passes through the fits and the layers."""

import importlib

import numpy as np
import pytest

import stochad as sa
from stochad._fit.objective import Objective
from tests.gpu.programs import heads


def decay(p, rng):
    left, counts = 200, []
    for _ in range(6):
        left -= rng.binomial(left, p["rate"])
        counts.append(rng.poisson(left + p["background"]))
    return np.array(counts)


def on_both(fit, host):
    cpu = fit(compile=True)
    assert not host.launches
    gpu = fit(device="cuda")
    assert {name for name, _ in host.launches} == {"take", "combine", "reduce"}
    return cpu, gpu


@pytest.mark.parametrize("loss", [None, lambda mean: (mean - 100) ** 2], ids=["mean", "loss"])
def test_minimize(loss, host):
    def fit(**where):
        options = {"bounds": (0.1, 0.9), "steps": 6, "samples": 600, "loss": loss}
        return sa.minimize(heads, 0.4, rng=0, **options, **where).x

    cpu, gpu = on_both(fit, host)
    assert gpu == pytest.approx(cpu, rel=1e-8) and abs(cpu - 0.4) > 0.01


def test_calibrate(host):
    def fit(**where):
        observed = 200 * 0.7 ** np.arange(1, 7) + 20
        start, bounds = {"rate": 0.2, "background": 10.0}, (0, {"rate": 1, "background": 99})
        return sa.calibrate(decay, start, observed, bounds=bounds, rng=0, **where)

    cpu, gpu = on_both(fit, host)
    assert gpu.x == pytest.approx(cpu.x, rel=1e-6)
    assert gpu.stderr == pytest.approx(cpu.stderr, rel=1e-6)
    assert gpu.x == pytest.approx({"rate": 0.3, "background": 20}, rel=0.05)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_a_layer(library, host):
    framework = pytest.importorskip(library)
    expectation = importlib.import_module(f"stochad.{library}").expectation

    def fit(**where):
        def loss(rate):
            mean = expectation(decay, {"rate": rate, "background": 0 * rate + 5}, rng=0, **where)
            return mean[1] + 2 * mean[4]

        if library == "jax":
            return [float(x) for x in framework.value_and_grad(loss)(0.3)]
        return [float(x) for x in framework.autograd.functional.vjp(loss, framework.tensor(0.3))]

    cpu, gpu = on_both(fit, host)
    assert gpu == pytest.approx(cpu, rel=1e-5)
    assert gpu[1] == pytest.approx(-200 * (2 * 0.7 + 10 * 0.7**4), rel=0.05)


def test_calibrate_backs_away_from_a_point_that_the_gpu_cant_finish(gpu):
    def roots(p, rng):
        return [100 * p**0.5 + rng.normal(), 50 * p**0.5 + rng.normal()]

    fit = sa.calibrate(roots, 1.0, [3.0, 1.0], rng=0, device="cuda")
    assert fit.x == pytest.approx(0.028**2, rel=0.05)


def test_minimize_does_not_hide_a_failure_in_its_last_check(host, monkeypatch):
    def failing(self, *arguments):
        host.memory = 0
        return still_falls(self, *arguments)

    still_falls = Objective.still_falls
    monkeypatch.setattr(Objective, "still_falls", failing)
    with pytest.raises(sa.UnsupportedOperationError, match="Out of memory"):
        sa.minimize(heads, 0.8, bounds=(0.1, 0.9), steps=2, rng=0, device="cuda")
