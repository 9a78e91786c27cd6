import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import stochad as sa
import stochad.numpy as snp
from stochad._core import Trace, Traced
from tests.exact import assert_unbiased, exact_derivative
from tests.ops.checks import assert_same

X = np.array([1.0, 2.0])
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])
CALLS = {
    **{name: ([1.0, 2.0],) for name in ("array", "asarray", "asanyarray", "copy", "diag")},
    **dict.fromkeys(("zeros", "ones", "arange", "eye", "identity", "tri"), (2,)),
    **dict.fromkeys(("zeros_like", "ones_like", "ascontiguousarray"), (X,)),
    **{name: ([X, X],) for name in ("concatenate", "stack", "hstack", "vstack")},
    **dict.fromkeys(("full_like", "tile", "repeat", "append"), (X, 2)),
    **dict.fromkeys(("linspace", "logspace", "geomspace"), (1, 2, 3)),
    "full": (2, True),
    "fromiter": ([1, 2], np.float32),
    "fromfunction": (np.add, (2, 2)),
}


def test_all_of_numpy_passes_through():
    names = {}
    exec("from stochad.numpy import *", names)
    assert set(np.__all__) <= set(names) & set(dir(snp))
    for name in ("exp", "ndarray", "float64", "pi"):
        assert getattr(snp, name) is getattr(np, name)
    assert snp.__version__ == np.__version__
    assert pickle.loads(pickle.dumps(snp.zeros)) is snp.zeros
    assert not hasattr(snp, "no_such_name")


@pytest.mark.parametrize("name", CALLS)
def test_a_constructor_is_traced_inside_a_derivative_alone(name):
    expected = getattr(np, name)(*CALLS[name])

    def function(x):
        made = getattr(snp, name)(*CALLS[name])
        with Trace():  # as in the body of a primitive
            assert type(getattr(snp, name)(*CALLS[name])) is np.ndarray
        assert isinstance(made, Traced)
        assert_same(made, expected)
        return x

    sa.grad(function)(1.0)
    sa.derivative(function, 1.0)
    assert type(getattr(snp, name)(*CALLS[name])) is np.ndarray


@both_modes
@pytest.mark.parametrize(
    "make",
    [
        lambda x: snp.array([[x, 1], [0, 2 * x]]),
        lambda x: snp.asarray((x, 2 * x), dtype=np.float32),
        lambda x: snp.full(3, x),
        lambda x: snp.full_like(np.ones(3), fill_value=x),
        lambda x: snp.linspace(0, x, 6),
        lambda x: snp.tile([x, 1], 3),
        lambda x: snp.fromiter((k * x for k in range(3)), float),
    ],
)
def test_constructors_take_traced_values(make, mode):
    assert_allclose(sa.jacobian(lambda x: make(x).sum(), mode=mode)(2.0), 3)


def test_other_dtypes_stay_plain():
    def function(x):
        for made in (snp.array(["a"]), snp.zeros(2, complex), snp.array([x, None], object)[1:]):
            assert type(made) is np.ndarray
        return x

    sa.jvp(function, (1.0,), (0.0,))


@both_modes
def test_a_plain_array_and_its_traced_copy_are_apart(mode):
    def function(x):
        plain = np.ones(2)
        made = snp.array(plain)
        plain[1] = 5
        made[0] = x
        assert plain[0] == 1
        return made.prod() + snp.empty(2).sum()

    assert sa.jacobian(function, mode=mode)(2.0) == 1


@both_modes
def test_tables_and_histories_stay_batched(mode):
    def program(p, rng):
        history = snp.zeros(2)
        history[0] = snp.take([1, 5, 2], rng.binomial(2, p))
        history[1] = snp.array([3, 9])[rng.bernoulli(p)] * p
        return history.prod()

    estimate = sa.derivative_estimate(program, 0.3, samples=5000, rng=0, mode=mode, vectorize=True)
    assert_unbiased(estimate, exact_derivative(program, 0.3))


@both_modes
def test_functions_without_a_rule_run_on_constants(mode):
    def function(x):
        levels, counts = np.unique_counts(snp.array([2.0, 1.0, 2.0]))
        levels[0] = x
        extra = special.struve(0, snp.zeros(2)) + np.gcd.reduceat(snp.full(4, 3), [0, 1]) - [2, 0]
        return levels @ (counts + extra)

    assert sa.jacobian(function, mode=mode)(1.0) == 2


def test_constants_of_nested_traces():
    def function(x):
        outer = snp.array([1, 2])
        return sa.grad(lambda y: x * y * np.union1d(outer, snp.array([4])).sum())(x)

    assert_array_equal(sa.vmap(sa.grad(function))(X), [7, 7])


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: np.union1d(x, snp.ones(2)), "numpy.union1d"),
        (lambda x: special.struve(0, x), "struve"),
        (lambda x: np.hypot.reduceat(x, [0]), "numpy.hypot.reduceat"),
        (lambda x: special.struve(0, 1.0, out=snp.zeros(2)), "struve"),
        (lambda x: special.struve.at(snp.zeros(2), [0], 1.0), "struve.at"),
    ],
)
def test_derivatives_and_writes_need_a_rule(function, name):
    with pytest.raises(sa.UnsupportedOperationError, match=rf"{name} .*stochad\.propagate"):
        sa.jvp(function, (X,), (X,))


def test_a_list_of_traced_values_can_be_reduced():
    assert sa.grad(lambda x: snp.mean([x, x * x, 3.0]) + snp.max((x, 0)))(1.0) == 2
    assert snp.sum([[1, 2], [3, 4]], axis=0).tolist() == [4, 6]
