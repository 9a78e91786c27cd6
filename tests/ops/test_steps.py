"""Every step of every function is known to an estimate. The steps are found here, by bisection."""

import warnings

import numpy as np
import pytest

import stochad as sa
from stochad._ops.base import Elementwise
from tests.ops.checks import directions, in_arguments
from tests.ops.records import RECORDS

GRID = np.linspace(-5, 5, 81) + 0.01 * np.e
#: How many of a line's cells are searched, of those that change more than their neighbours.
CELLS = 4


def height(line, t):
    try:
        out = np.ravel(line(t))
    except (ValueError, IndexError, ArithmeticError):  # outside the domain
        return np.array([np.nan])
    return out.astype(float) if np.isrealobj(out) else np.where(out.imag, np.nan, out.real)


def rise(a, b):
    """Return the largest change of an element, where all are finite."""
    change = np.abs(a - b) if a.shape == b.shape else np.array([np.nan])
    return change.max(initial=0) if np.isfinite(change).all() else 0.0


def steps_on(line):
    """Yield some points at which a function of one number jumps by a finite amount."""
    heights = [height(line, t) for t in GRID]
    rises = np.array(list(map(rise, heights, heights[1:])))
    excess = rises - np.convolve(rises, [0.5, 0, 0.5], "same")
    for cell in np.argsort(-excess)[:CELLS]:
        (low, high), (a, b), sizes = GRID[cell : cell + 2], heights[cell : cell + 2], []
        while len(sizes) < 40 and (size := rise(a, b)) > 1e-4:
            sizes.append(size)
            at = height(line, middle := (low + high) / 2)
            if rise(a, at) > rise(at, b):
                high, b = middle, at
            else:
                low, a = middle, at
        # At a pole the change grows as the cell shrinks, and at a steep slope it shrinks too.
        if len(sizes) == 40 and np.isclose(sizes[-1], sizes[-8], rtol=1e-3):
            yield low


def is_noticed(line, t):
    """Say whether an estimate on triples raises, or is NaN, for noise around t."""
    try:
        estimate = sa.derivative_estimate(
            lambda p, rng: line(rng.normal(p, 0.01)), t, samples=16, rng=0, method="triple"
        )
    except sa.DerivativeLostError:
        return True
    except sa.InvalidTypeError as error:
        return "complex eigenvalues" in str(error)
    return bool(np.isnan(estimate.derivative).any())


@np.errstate(all="ignore")
def unmarked_steps(function, args):
    """Return the steps that an estimate passes in silence: along lines, and where NaN begins."""
    found = []
    with warnings.catch_warnings(action="ignore"):
        for seed in range(2):
            moves = directions(args, seed)

            def line(t, moves=moves):
                return function(*[x + t * d for x, d in zip(args, moves, strict=True)])

            found += [t for t in steps_on(line) if not is_noticed(line, t)]

        def gap(t):
            first = np.arange(args[0].size).reshape(args[0].shape) == 0
            return function(args[0] + np.where(first, 0 * np.sqrt(t), 0), *args[1:])

        if rise(height(gap, -1.0), height(gap, 1.0)) > 1e-4 and not is_noticed(gap, 0.0):
            found.append("NaN")
    return found


@pytest.mark.parametrize("record", [r for r in RECORDS if r.floats], ids=lambda r: r.name)
def test_no_step_is_unmarked(record):
    assert not unmarked_steps(*in_arguments(record, record.floats))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.floor(x),
        lambda x: x + 0.01 * (x > 1.3),
        lambda x: np.where(np.isnan(x), 1, x),
    ],
)
def test_an_unmarked_step_is_found(function):
    args = [np.array([0.3, 0.8])]
    assert unmarked_steps(Elementwise(function, 1), args)
    assert not unmarked_steps(function, args)
