"""Edges of a draw's domain, and the steps on continuous noise that only the values show."""

import warnings

import numpy as np
import pytest
from numpy import linalg
from scipy import stats

import stochad as sa
from stochad import nn
from tests.exact import assert_unbiased

pdf, cdf = stats.norm.pdf, stats.norm.cdf
WAYS = {
    "forward": {"mode": "forward", "samples": 4000},
    "reverse": {"mode": "reverse", "samples": 4000},
    "single": {"mode": "forward", "vectorize": False, "samples": 150},
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def over(cases):
    return pytest.mark.parametrize(("program", "p", "truth"), cases.values(), ids=cases)


def estimate(program, p, **options):
    with np.errstate(all="ignore"):
        return sa.derivative_estimate(program, p, rng=0, **options)


def rebuilt(p, rng):
    u, s, vh = linalg.svd(np.eye(2) + p * np.array([[0, 1], [0, 0]]))
    return ((u * s) @ vh)[0, 1]


#: Each with its derivative on the side where the draw varies.
EDGES = {
    "a mixture weight of zero": (
        lambda w, r: np.logaddexp(np.log(w) + 0.2, np.log(1 - w)),
        0.0,
        np.expm1(0.2),
    ),
    "a variance of zero": (lambda v, r: r.normal(0, np.sqrt(v)) ** 2, 0.0, 1),
    "equal singular values": (rebuilt, 0.0, 1),
    "a rate clipped at its edge": (lambda p, r: r.poisson(np.clip(p, 0, 1)), 0.0, 1),
    "a chance clipped at 0": (lambda p, r: r.bernoulli(np.clip(p, 0, 1)), 0.0, 1),
    "a chance clipped at 1": (lambda p, r: r.bernoulli(np.clip(p, 0, 1)), 1.0, 1),
    "a coin": (lambda p, r: r.random() < np.clip(p, 0, 1), 0.0, 1),
    "maximum": (lambda p, r: r.poisson(3 * np.maximum(p, 0)), 0.0, 3),
    "fmax, in an array": (lambda p, r: r.poisson(np.fmax(p + np.arange(2), 0)).sum(), 0.0, 2),
    "max": (lambda p, r: r.poisson(np.max(p * np.arange(2))), 0.0, 1),
    "abs": (lambda p, r: r.poisson(abs(p)), 0.0, 1),
    "relu": (lambda p, r: r.poisson(nn.relu(p)), 0.0, 1),
    "a norm": (lambda p, r: r.poisson(linalg.norm(p * np.array([3, 4]))), 0.0, 5),
    "a scale": (lambda p, r: r.exponential(np.maximum(p, 0)), 0.0, 1),
    "a class": (lambda p, r: r.choice(2, p=np.stack([1 - (q := np.clip(p, 0, 1)), q])), 0.0, 1),
    "a rate that is a root squared": (lambda p, r: r.poisson(np.sqrt(p) ** 2), 0.0, 1),
    "abs of noise of no scale": (lambda p, r: abs(r.normal(0, p)), 0.0, 2 * pdf(0)),
    "std of noise of no scale": (lambda p, r: r.normal(0, p, 2).std(), 0.0, np.pi**-0.5),
}


@every_way
@over(EDGES)
def test_an_edge_is_right_or_warned_of(way, program, p, truth):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sa.BiasWarning)
        found = estimate(program, p, **way | {"samples": 20})
    assert all("test_edges.py:" in str(warning.message) for warning in caught)
    if not caught:
        assert abs(found.derivative - truth) < 1e-9


def with_noise(x):
    return np.array([[2.0, 0], [0, 1]]) + x * np.array([[0, 1], [1, 0]])


def eigenvector_sign(p, rng):
    return linalg.eigh(np.array([[1, 0.5], [0.5, 1]]) + rng.normal(p, 0.1) * np.diag([1, 0]))[1][
        0, 1
    ]


def fails_below_zero(x):
    try:
        return 0 * linalg.cholesky(x * np.eye(1))[0, 0]
    except linalg.LinAlgError:
        return 1.0


def sign_of(f):
    return lambda p, r: f(r.normal(p)), 0.3, 2 * pdf(0.3)


def lost_to(f):
    return lambda p, r: 1.0 * f(r.normal(p)), 0.3, -pdf(0.3)


STEPS = {
    "a sign by division": sign_of(lambda x: x / abs(x)),
    "upside down": sign_of(lambda x: abs(x) / x),
    "by a root": sign_of(lambda x: x / np.sqrt(x * x)),
    "by a norm": sign_of(lambda x: (x[None] / linalg.norm(x[None]))[0]),
    "with a guard": sign_of(lambda x: x / (abs(x) + 1e-9)),
    "scaled": sign_of(lambda x: 3 * x / abs(x) / 3),
    "by a reciprocal": sign_of(lambda x: x * (1 / abs(x))),
    "by a power": sign_of(lambda x: x * abs(x) ** -1),
    "a step by division": sign_of(lambda x: 2 * np.maximum(x, 0) / x),
    "friction": (
        lambda p, r: p * (x := r.normal(p)) / abs(x),
        0.3,
        2 * cdf(0.3) - 1 + 0.6 * pdf(0.3),
    ),
    "the sign of qr": sign_of(
        lambda x: -linalg.qr(np.stack([x, 0 * x + 1])[:, None]).R[0, 0] / np.hypot(x, 1)
    ),
    "noise that leaves a domain": lost_to(lambda x: np.isnan(np.sqrt(x))),
    "isfinite": lost_to(lambda x: ~np.isfinite(np.log(x))),
    "isinf": lost_to(lambda x: np.isinf(np.log(np.maximum(x, 0)))),
    "a caught exception": lost_to(fails_below_zero),
    "nan_to_num": lost_to(lambda x: np.nan_to_num(0 * x**0.5, nan=1)),
    "nansum": lost_to(lambda x: -np.nansum(1 + 0 * np.sqrt(x))),
    "fmax": lost_to(lambda x: -np.fmax(1 + 0 * np.arccosh(1 + x), 0)),
    "the cut of arctan2": (
        lambda p, r: np.arctan2(x := r.normal(p), -1) + np.arctan(x),
        0.3,
        2 * np.pi * pdf(0.3),
    ),
    "arctan2 through the origin": sign_of(lambda x: np.arctan2(x, 0) * 2 / np.pi),
}


@every_way
@over(STEPS)
def test_a_step_leads_to_the_score_function(way, program, p, truth):
    found = estimate(program, p, **way)
    assert found.method == "score"
    assert_unbiased(found, np.array(truth))


@every_way
@pytest.mark.parametrize(
    "program",
    [
        eigenvector_sign,
        lambda p, r: linalg.svd(r.normal(p, 0.1, (2, 2)) + np.array([[0, 1], [1, 2]])).U[0, 0],
    ],
)
def test_the_signs_of_vectors_are_steps(way, program):
    with pytest.raises(sa.DerivativeLostError, match=r"test_edges\.py.*`(eigh|svd)`"):
        estimate(program, 0.02, method="triple", **way)


GAPPY, COUNTS = np.array([1, np.nan, 2]), np.array([0, 1, 3])


def queue(p, rng):
    length = 0
    for _ in range(2):
        length = np.maximum(length + rng.bernoulli(p) - rng.bernoulli(0.5), 0)
    return rng.poisson(length)


def square_by_vectors(p, rng):
    w, v = linalg.eigh(with_noise(rng.normal(p)))
    return ((v * w**2) @ v.T)[0, 1]


def standardized(p, rng):
    x = rng.normal(0, p, 4)
    return p + np.sum(((x - x.mean()) / x.std()) ** 2)


ORDINARY = {
    "a count of zero under a root": (lambda p, r: np.sqrt(p * r.bernoulli(0.5)), 4.0, 0.125),
    "a rate that is flat at zero": (lambda p, r: r.poisson(p**2), 0.0, 0),
    "a kink that is squared": (lambda p, r: r.poisson(np.maximum(p, 0) ** 2), 0.0, 0),
    "a kink inside the domain": (lambda p, r: r.poisson(1 + np.maximum(p, 0)), 0.0, 0.5),
    "a kink beside an edge": (lambda p, r: r.poisson(p) + 0 * abs(p), 0.0, 1),
    "two halves": (lambda p, r: r.poisson(np.maximum(p, 0) + np.minimum(p, 0)), 0.0, 1),
    "a tie that stays one": (lambda p, r: r.poisson(np.maximum(p * COUNTS, 0)).sum(), 1.0, 4),
    "a queue": (queue, 0.5, 0.875),
    "nansum": (lambda p, r: np.nansum(r.normal(p, 1, 3) * GAPPY), 0.3, 3),
    "nanmean of logs": (lambda p, r: np.nanmean(np.log(r.lognormal(p, 1, 3) * GAPPY)), 0.3, 1),
    "nan_to_num": (lambda p, r: np.nan_to_num(r.normal(p) + GAPPY).sum(), 0.3, 2),
    "isnan": (lambda p, r: np.where(np.isnan(x := r.normal(p) - GAPPY), 0, x).sum(), 0.3, 2),
    "gaps from 0 / 0": (lambda p, r: np.nansum(r.normal(p) * COUNTS / COUNTS), 0.3, 2),
    "gaps from log 0": (
        lambda p, r: np.where(np.isfinite(x := np.log(r.lognormal(p) * COUNTS)), x, 0).sum(),
        0.3,
        2,
    ),
    "a positive divisor": (
        lambda p, r: r.normal(p) / r.lognormal(p, 0.5),
        0.3,
        0.7 * np.exp(-0.175),
    ),
    "a softened sign": (lambda p, r: (x := r.normal(p)) / (1 + abs(x)) * (1 + abs(x)), 0.3, 1),
    "a scale that cancels": (standardized, 2.0, 1),
    "a unit vector": (
        lambda p, r: p + np.sum(((x := r.normal(p, 1, 3)) / linalg.norm(x)) ** 2),
        0.3,
        1,
    ),
    "arctan2 far from its cut": (lambda p, r: np.tan(np.arctan2(r.normal(p), 1)), 0.3, 1),
    "eigenvalues": (lambda p, r: np.sum(linalg.eigh(with_noise(r.normal(p)))[0] ** 2), 0.3, 1.2),
    "vectors whose signs cancel": (square_by_vectors, 0.3, 3),
    "vectors far from a change of sign": (
        lambda p, r: -linalg.qr(np.stack([x := r.normal(p, 0.1), x])[:, None]).R[0, 0],
        3.0,
        2**0.5,
    ),
}


@every_way
@over(ORDINARY)
def test_an_ordinary_program_keeps_its_triples(way, program, p, truth):
    found = estimate(program, p, method="triple", **way | {"samples": way["samples"] // 3})
    assert_unbiased(found, np.array(truth))
