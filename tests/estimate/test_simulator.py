"""Plain runs, and derivatives of weighted outputs, in every engine."""

import numpy as np
import pytest

import stochad as sa
from stochad._estimate.engines import batched
from stochad._estimate.estimators import plain
from stochad._estimate.options import Options, Series
from stochad._estimate.simulator import Simulator
from tests.exact import assert_unbiased

P = np.array([2.0, 0.3])
ENGINES = [{"vectorize": True}, {"vectorize": False}, {"compile": True}, {"method": "difference"}]


def program(p, rng):
    k = rng.poisson(p[0])
    return {"both": np.stack([k, k * rng.bernoulli(p[1])]), "gap": np.nan * k, "square": k**2}


def simulator(f=program, **options):
    return Simulator(f, Options(**options), Series(steady=True), Series())


def test_every_engine_gives_the_same_outputs():
    found = [simulator(**x).runs(P, [1], 3000, kept=700) for x in ENGINES]
    for runs in found:
        np.testing.assert_array_equal(runs.table, found[0].table)
        np.testing.assert_allclose(runs.mean, [2, 0.6, np.nan, 6], rtol=0.1)
    assert found[0].table.shape == (700, 4)


@pytest.mark.parametrize(
    "f",
    [
        lambda p, rng: rng.poisson(p).astype(float),  # only NumPy's scalars have that
        lambda p, rng: sum(1 for _ in range(rng.poisson(p))),
        lambda p, rng: np.unwrap([rng.poisson(p) + 0.0])[0],
    ],
)
def test_plain_runs_take_what_either_kind_of_value_allows(f):
    expected = simulator(lambda p, rng: rng.poisson(p)).runs(2.0, [1], 50, kept=50).table
    np.testing.assert_array_equal(simulator(f).runs(2.0, [1], 50, kept=50).table, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"method": method, **how}
        for method in ("triple", "score")
        for how in (*ENGINES[:3], {"mode": "reverse"})
    ]
    + [{"method": "difference", "compile": x, "step": 0.1} for x in (True, False)],
    ids=str,
)
def test_weights_give_the_derivative_of_a_sum(options):
    found = simulator(samples=2000, **options).gradient(P, [1], np.array([1, 10, 0, -0.5]))
    assert_unbiased(found, np.array([1 + 3 - 2.5, 20]))
    assert np.all(found.stderr < [0.5, 2])


def test_weights_need_outputs_of_one_size():
    with pytest.raises(sa.InvalidValueError, match="same shapes"):
        simulator().gradient(P, [1], np.ones(3))


@pytest.mark.parametrize("options", ENGINES, ids=str)
@pytest.mark.parametrize("draw", ["random", "rayleigh"])
def test_a_run_that_never_ends_is_given_up(options, draw, monkeypatch):
    def wait(p, rng):
        total = 0.0
        while p < 0:
            total += rng.random() if draw == "random" else rng.rayleigh()
        return total

    monkeypatch.setattr(plain, "FEWEST_ENDLESS", 1000)
    monkeypatch.setattr(batched, "FEWEST_ENDLESS", 1000)
    (runner := simulator(wait, **options)).runs(1.0, [1], 16)
    with pytest.raises(sa.InvalidValueError, match="never to end"):
        runner.runs(-1.0, [1], 16, most_work=1)
