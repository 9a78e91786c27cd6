"""What compiles gives the values of plain runs, sample by sample, and their slopes."""

import numpy as np
import pytest

import stochad as sa
from stochad._estimate.problem import Problem
from tests.compile.agreement import check_values, compiled_run, plain_values
from tests.compile.constructs import CONSTRUCTS
from tests.reference import REFERENCE
from tests.styles import STYLES

POINT = 0.6137
PROGRAMS = STYLES | REFERENCE
#: Their outputs are smooth in the parameter, given the counts that were drawn.
SMOOTH = [
    *("math_functions", "agents_that_know_each_other", "states_made_afresh", "reductions"),
    *("elementwise_functions", "rearranging", "matrix_products", "fancy_indices", "our_namespace"),
    *("an_array_changes_type", "continuous"),
]


@pytest.mark.parametrize("name", CONSTRUCTS)
def test_a_construct_gives_pythons_values(name):
    values = check_values(CONSTRUCTS[name], POINT)
    assert values.std(axis=0).max() > 0


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_simulator_gives_pythons_values(name):
    check_values(*PROGRAMS[name], count=12)


@pytest.mark.parametrize("name", SMOOTH)
def test_tangents_are_the_slopes_of_plain_runs(name):
    below, problem, above = (Problem.checked(CONSTRUCTS[name], POINT + h) for h in (-1e-7, 0, 1e-7))
    slopes = (plain_values(above, 3, 10) - plain_values(below, 3, 10)) / 2e-7
    tangents = compiled_run(problem, 3, 10, "triple").tangents[..., 0]
    assert np.abs(slopes).max() > 0.1
    np.testing.assert_allclose(tangents, slopes, rtol=1e-5, atol=1e-6)


def on_data(p, rng, data, scale):
    return p * np.sum(np.asarray(data)[rng.integers(len(data)) :]) * scale + data[0]


@pytest.mark.parametrize(
    "data",
    [
        list(range(20)),
        tuple(np.arange(20.0)),
        np.arange(20, dtype=np.int16),
        np.arange(20.0, dtype=">f8"),
        np.arange(40.0)[::2] / 2,
        np.arange(20.0)[::-1].copy()[::-1],
    ],
)
@pytest.mark.parametrize("scale", [2, np.float32(2), np.array(2.0)])
def test_data_as_users_hold_it(data, scale):
    expected = check_values(on_data, 0.5, args=(np.arange(20.0), 2.0))
    np.testing.assert_array_equal(check_values(on_data, 0.5, args=(data, scale)), expected)


def test_columns_of_a_table():
    frame = pytest.importorskip("pandas").DataFrame({"cases": np.arange(20)})

    def program(p, rng):
        return frame["cases"].to_numpy()[rng.binomial(19, p)] + frame.cases.values[rng.integers(5)]

    check_values(program, 0.5)


def test_the_source_holds_no_text_or_data_of_the_users():
    def program(p, rng, weights, label, rate):
        kind = label if rng.random() < p else "other"
        return weights[rng.integers(12)] * rate * (kind == "other")

    def source(*args):
        return sa.explain(program, 0.5, args=args, compile=True).source

    first = source(np.linspace(0, 7.125, 12), '*/ system("x"); /*', 3.375)
    assert first == source(np.linspace(1, 3, 12), "plain", 0.271)
    assert not any(word in first for word in ("system", "other", "7.125", "3.375", "weights"))


def test_functions_in_lanes_are_within_rounding_everywhere():
    edges = [0, 5e-324, 1e-310, 1, 0.5, 709.7, 710, 745, 746, 1e308, np.inf, np.nan]
    x = np.concatenate([edges, np.geomspace(1e-300, 1e300, 500), np.linspace(0, 3, 500)])

    def program(p, rng, x):
        moved = np.concatenate([x, -x]) * rng.integers(1, 2)
        return np.exp(moved), np.log(moved), rng.normal(size=20_000)

    problem = Problem.checked(program, 0.5, (x,))
    with np.errstate(all="ignore"):
        expected = plain_values(problem, 0, 2)
        found = compiled_run(problem, 0, 2, "difference").values
    np.testing.assert_allclose(found, expected, rtol=2e-15, atol=1e-323)


def test_counts_are_the_interpreters_at_every_size():
    means = np.geomspace(1e-3, 1e9, 30_000)
    chances = np.concatenate([[0, 0.5, 1], np.sin(np.arange(29_997.0)) ** 2])

    def program(p, rng):
        return rng.poisson(means), rng.binomial(means.astype(int), chances)

    problem = Problem.checked(program, 0.5)
    found = compiled_run(problem, 0, 10, "difference").values
    np.testing.assert_array_equal(found, plain_values(problem, 0, 10))
