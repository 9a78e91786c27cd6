"""A pandas operand keeps pandas' rules, or raises."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stochad as sa
from stochad.distributed import Coordinator
from tests.exact import assert_unbiased

PLAIN = pd.Series([1.0, 2, 6])
LABELLED = pd.Series([1.0, 2, 6], index=[2, 1, 0])
GAPPY = pd.Series([2, np.nan, 5])
FRAME = pd.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 0, 7]})

WAYS = {
    "grad": lambda f: sa.grad(f)(1.5),
    "jvp": lambda f: sa.jvp(f, (1.5,), (1.0,))[1],
    "estimate": lambda f: sa.derivative_estimate(lambda p, r: f(p), 1.5, rng=0).derivative,
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)

ALIKE = {
    "a sum": lambda p: (p * LABELLED).sum(),
    "the series first": lambda p: ((PLAIN - p) ** 2).mean(),
    "ufuncs": lambda p: np.sum(np.exp(-p * LABELLED) * LABELLED),
    "a product": lambda p: (p * PLAIN) @ PLAIN,
    "values": lambda p: (p * LABELLED).values[0],
    "to_numpy": lambda p: np.nansum((p * GAPPY).to_numpy()),
    "a given ddof": lambda p: (p * LABELLED).var(ddof=1),
    "a default index": lambda p: (p * PLAIN)[2],
    "a loop": lambda p: sum(x * i for i, x in enumerate(p * LABELLED)),
    "columns": lambda p: (p * FRAME["a"] - FRAME["b"]).max(),
    "a frame": lambda p: (p * FRAME).sum(axis=1).max(),
    "a label as an index": lambda p: (p * LABELLED)[0],
    "a frame's column": lambda p: (p * FRAME)["a"].sum(),
    "a list of labels": lambda p: (p * LABELLED)[[0, 1]].values[0],
    "a mask": lambda p: (p * PLAIN)[PLAIN > 1].sum(),
}
UNLIKE = {
    "its own variance": lambda p: (p * LABELLED).var(),
    "its own deviation": lambda p: (p * PLAIN).std(),
    "a gap in a sum": lambda p: (p * GAPPY).sum(),
    "a gap in NumPy's mean": lambda p: np.mean((GAPPY - p) ** 2),
    "a gap in a cumulative sum": lambda p: (p * GAPPY).cumsum().values[-1],
    "labels that are matched": lambda p: (p * LABELLED * PLAIN).sum(),
    "a frame's default axis": lambda p: (p * FRAME).sum().max(),
    "a method of pandas alone": lambda p: (p * PLAIN).shift().sum(),
}


@every_way
@pytest.mark.parametrize("f", ALIKE.values(), ids=ALIKE)
def test_where_pandas_rules_can_be_followed(f, way):
    assert_allclose(way(f), (f(1.500001) - f(1.499999)) / 2e-6, 1e-7)


@every_way
@pytest.mark.parametrize("f", UNLIKE.values(), ids=UNLIKE)
def test_where_they_cannot(f, way):
    with pytest.raises(sa.DerivativeLostError, match=r"pandas' rules.*to_numpy"):
        way(f)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_counts_go_to_pandas_itself(mode):
    def program(p, rng):
        return ((rng.poisson(p, 3) - GAPPY) ** 2).sum()

    found = sa.derivative_estimate(program, 5.0, samples=300, rng=0, mode=mode)
    assert_unbiased(found, np.array(8))
    assert found.stderr < 1


def estimated(f, p, **options):
    return sa.derivative_estimate(lambda p, rng: f(p), p, rng=0, **options).derivative


GRADIENTS = {
    "grad": lambda f, p: sa.grad(f)(p),
    "jacobian": lambda f, p: sa.jacobian(f, mode="forward")(p),
    "jvp": lambda f, p: [sa.jvp(f, (p,), (unit,))[1] for unit in np.eye(3)],
    "forward": lambda f, p: estimated(f, p, mode="forward"),
    "reverse": lambda f, p: estimated(f, p, mode="reverse"),
    "one triple": lambda f, p: [
        sa.stochastic_triple(lambda p, rng: f(p), p, direction=unit).tangent for unit in np.eye(3)
    ],
}


@pytest.mark.parametrize("gradient", GRADIENTS.values(), ids=GRADIENTS)
def test_a_parameter_keeps_its_labels(gradient):
    named = pd.Series({"beta": 1, "gamma": 2, "mu": 6})
    assert_allclose(gradient(lambda p: (p * p).sum(), LABELLED), [2, 4, 12])
    assert_allclose(gradient(lambda p: p[0], LABELLED), [0, 0, 1])
    assert_allclose(gradient(lambda p: p["beta"] * p["mu"], named), [6, 0, 1])
    assert_allclose(gradient(lambda p: p[0] * p.reshape(3, 1)[2, 0], named), [6, 0, 1])
    for f in (lambda p: p.var(), lambda p: (p * PLAIN).sum()):
        with pytest.raises(sa.DerivativeLostError, match="pandas' rules"):
            gradient(f, LABELLED)


def test_labels_in_a_second_derivative():
    assert_allclose(sa.hessian(lambda p: p[0] ** 2)(LABELLED), np.diag([0, 0, 2]))


def test_labels_in_a_fit():
    def loss(p, rng, shard=None):
        return (p["a"] - 1) ** 2 + (rng.normal(p["b"], 0.01) - 2) ** 2

    start = pd.Series({"a": 0.5, "b": 1.5})
    assert_allclose(sa.minimize(loss, start, samples=30, rng=0).x, [1, 2], 0.01)
    server = Coordinator(loss, start, [[0.0]], optimizer="adam", max_rounds=30, rng=0)
    assert_allclose(server.run(), [1, 2], 0.05)
