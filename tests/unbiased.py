"""The two checks that an estimate is unbiased. Each is sharp, or else raises `OutOfReach`."""

import contextlib
import dataclasses
import itertools
import math
import warnings
from typing import NamedTuple

import numpy as np

import stochad as sa
from tests import exact
from tests.integration import BATCH_GAIN, exact_means

DIRECTION = (1.0, -0.6)
#: What is left by the truth's finite differences, and by the tails that enumeration cuts off.
TOLERANCE, STEP = 1e-7, 1e-6

#: The ways to estimate, as arguments of `exact_means`.
WAYS = {
    "forward": {},
    "forward, 2 alternatives": {"alternatives": 2},
    "forward, all alternatives": {"alternatives": None},
    "forward, no control": {"control": False},
    "forward, alone": {"engine": "single", "escapes": "on_demand"},
    "reverse": {"mode": "reverse"},
    "reverse, 2 alternatives": {"mode": "reverse", "alternatives": 2},
    "reverse, all alternatives": {"mode": "reverse", "alternatives": None},
    "score": {"method": "score"},
    "score, hats": {"method": "score", "hats": True},
    "score, hats, alone": {"method": "score", "hats": True, "engine": "single"},
    "score, reverse": {"method": "score", "mode": "reverse"},
    "score, reverse, hats": {"method": "score", "mode": "reverse", "hats": True},
}
#: The same as options of `derivative_estimate`.
OPTIONS = {
    "forward": {"method": "triple", "mode": "forward"},
    "forward, no control": {"method": "triple", "mode": "forward", "control_variate": False},
    "forward, 3 alternatives": {"method": "triple", "mode": "forward", "alternatives": 3},
    "reverse": {"method": "triple", "mode": "reverse"},
    "score": {"method": "score"},
    "score, reverse": {"method": "score", "mode": "reverse"},
    "score, alone": {"method": "score", "vectorize": False},
    "auto": {},
}
#: The cost in runs of a sample that runs alone on triples.
SAMPLE_COST = 5


def assert_exact(program, p, truth, most=1000, **way):
    """Require that a sample's mean contribution is the truth, and that of its controls 0."""
    means = exact_means(program, p, most, **way)
    truth = np.reshape(truth, means.derivative.shape)
    allowed = TOLERANCE * (1 + np.abs(truth).max() + np.abs(means.value).max())
    np.testing.assert_allclose(means.derivative, truth, 0, allowed, err_msg="biased")
    np.testing.assert_allclose(means.controls, 0, 0, allowed, err_msg="a control is biased")
    return means


def among(names, grammar):
    """Return the ways or options that serve a grammar. Triples refuse thresholds on noise."""
    return [x for x in names if "noise" not in grammar or x.startswith(("score", "auto"))]


def check_exactly(program, way, most):
    """Check a generated program, for the cost of about `most` runs."""
    way, p = WAYS[way], program.point
    if next(itertools.islice(exact.outcomes(program.twin, p), most, None), None):
        raise exact.OutOfReach("too many outcomes")
    with true_slopes(program) as truth:
        if way.get("mode") == "reverse":
            return assert_exact(program, p, truth, most, **way)
        # The runs in two directions would cut each other's boxes.
        direction = DIRECTION if type(p) is tuple else np.array(DIRECTION)
        return assert_exact(program, p, truth @ DIRECTION, most, direction=direction, **way)


class Miss(NamedTuple):
    """An estimate's error and its standard error, as shares of the true derivative."""

    error: float
    stderr: float

    @property
    def shows_bias(self):
        return bool(abs(self.error) > exact.SIGMAS * self.stderr + TOLERANCE)

    def __str__(self):
        return f"{self.error:+.2%} ± {self.stderr:.2%}"


def check_statistically(program, options, bound, most, seed):
    """Sample until no standard error is above `bound` times the largest true derivative.

    That may cost `most` runs. Return the miss in that derivative.
    """
    with true_slopes(program) as truth:
        at = np.unravel_index(np.abs(truth).argmax(), truth.shape)
        size = abs(truth[at])
        estimate = _sharp_estimate(program, OPTIONS[options], bound * size, most, seed)
        exact.assert_unbiased(estimate, truth)
    return Miss(estimate.derivative[at] / truth[at] - 1, estimate.stderr[at] / size)


def _sharp_estimate(program, options, target, most, seed):
    samples = 200
    for attempt in itertools.count():
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("error")
            warnings.simplefilter("always", sa.PrecisionWarning)
            estimate = sa.derivative_estimate(
                program, program.point, samples=samples, rng=[seed, attempt], **options
            )
        estimate = as_arrays(estimate)
        assert np.isfinite(estimate.stderr).all(), estimate
        if (stderr := estimate.stderr.max()) <= target and not doubts:
            return estimate
        samples = math.ceil(samples * max(1.25 * (stderr / target) ** 2, 2))
        cheap = estimate.engine != "single" or estimate.method == "score"
        cost = 1 / BATCH_GAIN if cheap else SAMPLE_COST
        if samples * cost > most:
            raise exact.OutOfReach("too noisy")


def pooled(misses):
    """Return the mean miss, which shows a common bias that is too small for any one program."""
    errors, stderrs = np.transpose(misses)
    return Miss(errors.mean(), np.linalg.norm(stderrs) / len(misses))


@contextlib.contextmanager
def true_slopes(program):
    """Yield the derivative. A failure stands unless the mean has a kink within the step."""
    truth = exact.slopes(program.mean, program.point, STEP)
    try:
        yield truth
    except AssertionError as error:
        if not np.allclose(exact.slopes(program.mean, program.point, STEP / 4), truth, 1e-6, 1e-6):
            raise exact.OutOfReach("a kink") from error
        raise


def as_arrays(estimate):
    """Stack the derivatives in a tuple of parameters along a last axis."""
    if type(estimate.derivative) is not tuple:
        return estimate
    derivative, stderr = (np.stack(x, axis=-1) for x in (estimate.derivative, estimate.stderr))
    return dataclasses.replace(estimate, derivative=derivative, stderr=stderr)
