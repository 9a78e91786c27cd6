"""What finite differences can't judge: kinks, infinities, options, views and the fused paths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import stochad as sa
from stochad import _core
from stochad._ops import elementwise, reductions
from tests.ops.checks import assert_same

GRADIENTS = {
    "polynomial at zero": (lambda x: np.sum(x ** np.arange(4.0)), 0.0, 1),
    "zero to a power": (lambda y: 0.0**y, 2.0, 0),
    "NaN in the unused branch": (
        lambda x: np.where(x > 0, np.sqrt(x), 0).sum(),
        [-1, 4],
        [0, 0.25],
    ),
    "inf in the unused branch": (lambda x: np.where(x < 5, np.exp(x), 1).sum(), [0, 1e3], [1, 0]),
    "zero tangent, infinite slope": (lambda x: np.sqrt(x * np.array([0, 1])).sum(), 4.0, 0.25),
    "clip at its bound": (lambda x: np.clip(x, 0, None) + np.clip(x, None, 0), 0.0, 1),
    "maximum at a tie": (lambda x: np.maximum(x[:1], x[1:]).sum(), [1, 1], [0.5, 0.5]),
    "max at a tie": (np.max, [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]),
    "max beside an infinite slope": (lambda x: np.sqrt(x).max(), [0, 4], [0, 0.25]),
    "fmax beside a NaN": (lambda x: np.fmax(x[0], x[1]), [np.nan, 1], [0, 1]),
    "absolute at zero": (lambda x: np.abs(x).sum(), [0], [0]),
    "hypot at zero": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "logaddexp of -inf": (lambda x: np.logaddexp(x[0], x[1]), [-np.inf, 1], [0, 1]),
    "saturated sigmoid": (special.expit, 45.0, 2.8625185805e-20),
    "wide reflection": (lambda x: np.pad(x, (0, 5), "reflect").sum(), [1, 2, 3], [2, 4, 2]),
}


@pytest.mark.parametrize(("function", "point", "expected"), GRADIENTS.values(), ids=GRADIENTS)
def test_gradient(function, point, expected):
    with np.errstate(all="ignore"):
        assert_allclose(sa.jacobian(function)(np.array(point, float)), expected, rtol=1e-9)


def test_mixed_derivative_of_a_power_at_exponent_zero():
    assert sa.derivative(lambda y: sa.derivative(lambda x: x**y, 4.0), 0.0) == 0.25


@pytest.mark.parametrize("name", ["logical_and", "logical_or", "logical_xor"])
def test_a_logical_slope_is_the_effect_of_a_flip(name):
    op = getattr(elementwise, name)
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    assert_same(op.slope(0, (x, y), op(x, y)), 1.0 * op(True, y) - op(False, y))
    assert_same(op.slope(1, (x, y), op(x, y)), 1.0 * op(x, True) - op(x, False))


@pytest.mark.parametrize("op", [reductions.any_true, reductions.all_true])
def test_a_quantifiers_slope_is_the_effect_of_a_flip(op):
    x = np.array(list(np.ndindex(2, 2, 2)), bool)
    first = np.broadcast_to([1.0, 0, 0], x.shape)
    effect = 1.0 * op(x | (first > 0), axes=(1,)) - op(x & (first == 0), axes=(1,))
    assert_same(op.jvp([x], [first], op(x, axes=(1,)), axes=(1,)), effect)


POINTS = [0.7, -1.5, 0.0, 2.0, np.inf, np.nan]


def assert_same_pair(fused, generic, args):
    tangents = [np.full(np.shape(x), 0.5 + k) for k, x in enumerate(args)]
    with np.errstate(all="ignore"):
        for got, expected in zip(
            *(sa.jvp(f, args, tangents) for f in (fused, generic)), strict=True
        ):
            assert_same(got, expected)


def assert_same_cotangents(fused, generic, args):
    with np.errstate(all="ignore"):
        (out, pull), (expected, expected_pull) = (sa.vjp(f, *args) for f in (fused, generic))
        assert_same(out, expected)
        seed = np.full_like(out, 1.5)
        for got, expected in zip(pull(seed), expected_pull(seed), strict=True):
            assert_same(got, expected)


@pytest.mark.parametrize("assert_alike", [assert_same_pair, assert_same_cotangents])
@pytest.mark.parametrize("ufunc", _core.CODED_UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_fused_paths_match_the_operations(ufunc, assert_alike):
    op, rng = _core.UFUNCS[ufunc], np.random.default_rng(0)
    cases = [[POINTS[i] for i in index] for index in np.ndindex((len(POINTS),) * ufunc.nin)]
    for dtype in (np.float32, np.float64):
        x, y = rng.uniform(0.5, 2, (2, 37)).astype(dtype)
        cases += [[x, y], [x, 1.5], [x, 2.0], [dtype(1.5), y], [1.5, y[::-1]]]
        cases += [[x, np.resize(POINTS, 37).astype(dtype)]]
    for case in cases:
        assert_alike(ufunc, op, case[: ufunc.nin])
        if ufunc.nin == 2:
            x, y = case
            assert_alike(lambda x, y=y: ufunc(x, y), lambda x, y=y: op(x, y), [x])
            assert_alike(lambda y, x=x: ufunc(x, y), lambda y, x=x: op(x, y), [y])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [0, 1, 37, 5000])
def test_the_fused_sum_matches_the_operation(dtype, size):
    x = np.random.default_rng(0).uniform(0.5, 2, size).astype(dtype)
    assert_same_pair(np.sum, lambda x: reductions.summation(x, axes=(0,)), [x])


@pytest.mark.parametrize(
    "function",
    [
        lambda p, x: p * x,
        lambda p, x: np.where(x > 1, p, x),
        lambda p, x: np.clip(x, p, 3),
        lambda p, x: np.multiply(p, x, dtype=np.float32),
        lambda p, x: np.stack([p, x[0]]),
        lambda p, x: np.dot(x, p),
        lambda p, x: np.clip(p, 0, 1) * x,
        lambda p, x: np.zeros(1, np.result_type(p, x)),
    ],
)
def test_a_python_float_is_as_weak_as_in_numpy(function):
    x = np.float32([1, 2])
    assert_same(sa.jvp(lambda p: function(p, x), (0.5,), (1.0,))[0], function(0.5, x))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: np.pad(x, 1, "median"), "numpy.pad.*`mode`"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "numpy.pad.*`reflect_type`"),
        (lambda x: np.ravel(x, "K"), "numpy.ravel.*`order`"),
        (lambda x: np.copy(x, order="F"), "numpy.copy.*`order`"),
        (lambda x: np.copy(x, "F"), "numpy.copy.*`(order|argument 2)`"),
        (lambda x: x.var(mean=x), "ndarray.var.*`mean`"),
        (lambda x: np.add(x, x, order="F"), "numpy.add.*`order`"),
        (lambda x: np.hypot.reduceat(x, [0]), "numpy.hypot.reduceat"),
        (lambda x: np.spacing(x, dtype=float), "spacing"),
    ],
)
def test_an_unsupported_option_is_named(function, words):
    with pytest.raises(sa.UnsupportedOperationError, match=words):
        sa.jacobian(function)(np.ones(2))


SHARING = {
    "reshape": lambda x: x.reshape(-1),
    "reshape in Fortran order": lambda x: x.reshape(-1, order="F"),
    "transpose": lambda x: x.T,
    "row": lambda x: x[1],
    "fancy": lambda x: x[[1]],
    "flip": np.flip,
    "split": lambda x: np.split(x, 2)[1],
    "diagonal": lambda x: np.diagonal(x.T),
    "broadcast_to": lambda x: np.broadcast_to(x, (3, 2, 2)),
    "atleast_2d": np.atleast_2d,
    "asarray": lambda x: np.asarray(x, like=x),
    "astype without a copy": lambda x: x.astype(float, copy=False),
    "astype": lambda x: x.astype(float),
    "array": lambda x: np.array(x, like=x),
    "flatten": lambda x: x.flatten(),
    "roll by 0": lambda x: np.roll(x, 0, 0),
    "pad by 0": lambda x: np.pad(x, 0, "edge"),
    "tile once": lambda x: np.tile(x, 1),
    "clip to nothing": lambda x: np.clip(x, None, None),
    "sum over nothing": lambda x: x.sum(()),
    "concatenate one": lambda x: np.concatenate([x]),
}


@pytest.mark.parametrize("derive", SHARING.values(), ids=SHARING)
def test_a_write_shows_through_where_it_does_in_numpy(derive):
    def function(x):
        x = x.copy()
        y = derive(x)
        x *= 3
        return y

    x = np.array([[1.0, 2], [3, 4]])
    for part in sa.jvp(function, (x,), (x,)):
        assert_same(part, function(x))
