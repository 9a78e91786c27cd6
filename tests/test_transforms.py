"""Forward-mode transforms and vmap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import stochad as sa


def test_nested_derivatives_keep_their_levels_apart():
    assert sa.derivative(lambda x: x * sa.derivative(lambda y: x + y, 1.0), 1.0) == 1
    assert sa.derivative(lambda x: sa.derivative(lambda y: (x * y) ** 2, x), 2.0) == 24


def test_a_dual_array_shows_its_parts_and_protects_them():
    point = np.array([1.0, 2.0])

    def f(x):
        assert isinstance(x, sa.DualArray)
        assert (x.value.tolist(), (x * x).tangent.tolist()) == ([1, 2], [2, 0])
        assert f"{x[1]:.1f}" == "2.0"
        with pytest.raises(ValueError, match="read-only"):
            x.value[0] = 5
        x *= 3
        return x

    value, _ = sa.jvp(f, (point,), ([1, 0],))
    assert (point.tolist(), value.tolist()) == ([1, 2], [3, 6])


def test_a_python_float_adopts_an_arrays_precision():
    x = np.ones(3, np.float32)
    assert sa.derivative(lambda a: np.exp((2 * a) * x), 0.5).dtype == np.float32
    assert sa.derivative(lambda a: a * x, np.float64(0.5)).dtype == np.float64


@pytest.mark.parametrize("mode", ["forward", "reverse", "auto"])
def test_a_jacobian_of_trees(mode):
    def f(p, scale, shift):
        return {"product": p["a"] * p["b"] * scale, "rest": (shift, 1)}

    got = sa.jacobian(f, argnums=(0, 2), mode=mode)({"a": np.array([1.0, 2.0]), "b": 3}, 2, 0.0)
    assert_allclose(got["product"][0]["a"], 6 * np.eye(2))
    assert_allclose(got["product"][0]["b"], [2, 4])
    assert (got["rest"][0][1], got["rest"][1][1]) == (1, 0)
    assert sa.jacobian(lambda x: np.ones(2) * x.sum(), mode=mode)(np.zeros(0)).shape == (2, 0)


def test_vmap_axes_and_nesting():
    x, y = np.arange(6.0).reshape(2, 3), np.arange(4.0)
    outer = sa.vmap(sa.vmap(lambda a, b: a.sum() * b, (None, 0)), (1, None), out_axes=1)
    assert_allclose(outer(x, y), np.outer(y, x.sum(axis=0)))
    assert_allclose(sa.vmap(lambda a: sa.derivative(np.sin, a))(y), np.cos(y))
    mapped = sa.vmap(lambda d, *, k: (d["a"] * d["b"] + k, 1.0), ({"a": 0, "b": None},), (0, None))
    assert_allclose(mapped({"a": y, "b": 2}, k=y)[0], 3 * y)


def test_each_row_of_a_vmap_has_its_own_draws():
    def program(p, rng):
        return sa.vmap(lambda scale: scale * rng.bernoulli(p))(np.ones(4)).sum() ** 2

    e = sa.derivative_estimate(program, 0.25, samples=4000, rng=0)
    assert abs(e.derivative - 10) < 4.5 * e.stderr


def test_ordinary_differentiation_takes_continuous_draws_and_refuses_discrete_ones():
    rng = sa.Generator(0)
    assert sa.derivative(lambda m: rng.normal(m, 2.0) + rng.poisson(3.0), 0.0) == 1
    with pytest.raises(sa.DerivativeLostError, match="derivative_estimate"):
        sa.derivative(rng.poisson, 1.0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sa.derivative(np.sin, np.ones(2)), "scalar"),
        (lambda: sa.jvp(np.sin, 1.0, 1.0), "tuples"),
        (lambda: sa.jvp(np.sin, (np.ones(2),), (1.0,)), "shape"),
        (lambda: sa.jvp(np.add, (1.0, 2.0), (1.0,)), "structure"),
        (lambda: sa.jacobian(np.sin, argnums=1)(1.0), "argnums"),
        (lambda: sa.jacobian(np.sin, mode="sideways"), "mode"),
        (lambda: sa.vmap(np.add)(np.ones(2), np.ones(3)), "sizes"),
        (lambda: sa.vmap(np.sin)(1.0), "axis"),
        (lambda: sa.vmap(lambda x: 1 if x else 0)(np.ones(2)), "np.where"),
        (lambda: sa.derivative(lambda x: "a", 1.0), "result"),
        (lambda: sa.derivative(lambda x: np.zeros(2).__setitem__(0, x), 1.0), "like="),
        (lambda: sa.config(num_threads=0), "num_threads"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(sa.StochadError, match=words):
        call()
