import collections
import importlib
import operator
import pickle
import subprocess
import sys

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
    for name in np.linalg.__all__:
        assert getattr(snp.linalg, name) == getattr(np.linalg, name)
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


#: Calls whose first argument is an array. Lists of traced values must serve in its place.
ON_LISTS = (
    "exp sqrt sort argsort ptp cumprod nanmean average diag diagflat ravel flip copy atleast_2d "
    "transpose gradient trapezoid vander cumulative_sum shape size squeeze linalg.norm add.reduce "
    "logaddexp.reduce maximum.accumulate float32 zeros_like"
)
ON_TWO_LISTS = "dot outer maximum append convolve cov polyval kron add.outer allclose"


@both_modes
@pytest.mark.parametrize("kind", [list, tuple, collections.deque])
@pytest.mark.parametrize("name", ON_LISTS.split() + ON_TWO_LISTS.split())
def test_any_function_takes_lists_of_traced_values(name, kind, mode):
    def function(convert):
        def call(x):
            args = [convert(x)] * (1 + (name in ON_TWO_LISTS.split()))
            return 1.0 * snp.asarray(operator.attrgetter(name)(snp)(*args))

        return call

    listed, whole = function(kind), function(lambda x: x)
    assert_allclose(sa.jvp(listed, (X,), (X,))[0], whole(X))
    assert_allclose(*(sa.jacobian(f, mode=mode)(X) for f in (listed, whole)))


def test_lists_that_are_nested_ragged_or_keywords():
    from stochad.numpy.linalg import solve

    def function(x):
        target = snp.zeros((2, 2))
        snp.add.at(target, ([0, 1], [1, 0]), [x, x])
        return (
            solve([[x, 0], [0, 1]], [1, 1])[0]
            + snp.column_stack([[x, 1], np.ones((2, 2))]).sum()
            + snp.interp(0.5, [0, 1], fp=[0, x])
            + snp.block([[x, x]]).size
            + target[0, 1]
        )

    assert sa.grad(function)(2.0) == -0.25 + 1 + 0.5 + 1


def test_a_list_that_holds_itself_is_numpys_to_refuse():
    items = []
    items += [items]
    with pytest.raises(ValueError):
        snp.sort(items)


@pytest.mark.parametrize("name", ["float64", "float32", "double", "int64", "uint8", "bool_"])
def test_a_scalar_type_converts_and_is_still_a_type(name):
    original = getattr(np, name)

    def function(x):
        kind = getattr(snp, name)
        made = kind(x)
        assert made.dtype == kind == original and snp.zeros(1, kind).dtype.type is original
        assert isinstance(made, kind) and isinstance(made, snp.generic) and not isinstance(x, kind)
        assert type(kind(1)) is original and snp.issubdtype(original, kind)
        return made * x

    assert sa.grad(function)(3.0) == {"f": 6, "b": 1}.get(np.dtype(original).kind, 3)


def test_any_submodule_imports():
    from stochad.numpy.fft import fft
    from stochad.numpy.lib.stride_tricks import sliding_window_view
    from stochad.scipy.sparse.linalg import spsolve

    assert (fft, spsolve) == (np.fft.fft, importlib.import_module("scipy.sparse.linalg").spsolve)
    assert sa.grad(lambda x: sliding_window_view([x, 1, x], 2).sum())(1.0) == 2
    assert sa.scipy.stats.cauchy is importlib.import_module("scipy.stats").cauchy
    assert sa.scipy.special.airy is special.airy
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("stochad.numpy.nothing")


def test_scipys_statistics_load_on_first_use():
    code = (
        "import sys, stochad as sa; print('scipy.stats' in sys.modules, sa.scipy.stats.norm.cdf(0))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False 0.5\n"


def test_windows_are_a_view_that_cant_be_written_to():
    def function(x):
        base = snp.ones(3) * x
        windows = snp.lib.stride_tricks.sliding_window_view(base, 2)
        row = windows[1]
        base[1] = 0
        with pytest.raises(ValueError, match="read-only"):
            windows[0, 0] = 1
        return windows.sum() + row.sum()

    assert sa.value_and_grad(function)(2.0) == (6, 3)


@pytest.mark.parametrize("options", [{"method": "triple"}, {"method": "score", "vectorize": False}])
def test_vectorize_and_piecewise_may_branch_and_draw(options):
    def program(p, rng):
        draws = snp.vectorize(lambda n: rng.binomial(n, p) * p if n else 0.0)([1, 0, 2])
        return snp.piecewise(draws, [draws > 0.1], [lambda x: x * x, p]).sum()

    def twin(p, rng):
        return p + sum(x * x if x > 0.1 else p for x in (rng.binomial(n, p) * p for n in (1, 2)))

    estimate = sa.derivative_estimate(program, 0.3, samples=600, rng=0, **options)
    assert_unbiased(estimate, exact_derivative(twin, 0.3))
    assert estimate.stderr < 0.1


def test_a_histogram_of_noise_is_a_threshold():
    estimate = sa.derivative_estimate(
        lambda p, rng: snp.histogram(rng.normal(p, size=3), [0, 1])[0][0], 0.0, samples=4000, rng=0
    )
    assert_unbiased(estimate, 3 * (1 - np.exp(-0.5)) / np.sqrt(2 * np.pi))
    assert estimate.stderr < 0.03
