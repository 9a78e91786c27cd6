"""The checks that records drive."""

import numpy as np
from numpy.testing import assert_allclose

import stochad as sa
from stochad import _core
from stochad._modes.batch import BatchTrace


class Spy(BatchTrace):
    """Traces arrays of any dtype without changing them, and notes each operation."""

    def __init__(self):
        super().__init__(1)
        self.calls = []

    def process(self, op, args, params):
        out = super().process(op, args, params)
        self.calls.append((op, [_core.concrete(x) for x in args], params, _core.concrete(out)))
        return out


def run_traced(function, args):
    """Return the function's plain result on traced arguments, and the operations that ran."""
    with Spy() as spy:
        return _core.concrete(function(*map(spy.lift, args))), spy.calls


def assert_same(got, expected):
    """Require NumPy's shape and dtype, and its values to within rounding."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        tolerance = 32 * float(np.finfo(expected.dtype).eps)
        assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, expected)


def directions(args, seed):
    rng = np.random.default_rng(seed)
    return tuple(rng.uniform(0.5, 1.5, x.shape) * rng.choice([-1, 1], x.shape) for x in args)


def in_arguments(record, positions):
    """Return the record's function of the chosen arguments alone, and their values."""

    def function(*chosen):
        given = dict(zip(positions, chosen, strict=True))
        return record.function(*[given.get(i, x) for i, x in enumerate(record.args)])

    return function, tuple(record.args[i] for i in positions)


def check_jvp(function, args, seed=1):
    """Compare forward mode with central differences."""
    tangents, step = directions(args, seed), 1e-6
    value, tangent = sa.jvp(function, args, tangents)
    assert_same(value, function(*args))
    above, below = (
        np.asarray(function(*[x + h * t for x, t in zip(args, tangents, strict=True)]), float)
        for h in (step, -step)
    )
    assert_allclose(tangent, (above - below) / (2 * step), rtol=1e-6, atol=1e-7)


def check_second_order(function, args):
    tangents = directions(args, 2)
    check_jvp(lambda *xs: sa.jvp(function, xs, tangents)[1], args)
