"""The interface of `derivative_estimate`: trees, types, seeds, and bad input."""

import collections
import dataclasses
import math
import pickle

import numpy as np
import pytest

import stochad as sa
from tests.exact import assert_unbiased


def count(p, rng):
    return rng.binomial(10, p) ** 2


@dataclasses.dataclass(frozen=True)
class Rates:
    coins: object
    events: object


Pair = collections.namedtuple("Pair", "heads both")


def test_the_parameters_structure_stands_inside_the_outputs():
    def program(p, rng, scale):
        heads = rng.binomial(4, p["rates"].coins)
        return Pair(heads, [scale * rng.poisson(p["rates"].events) + p["shift"]])

    p = {"rates": Rates(np.array([0.2, 0.5, 0.7]), 2), "shift": np.float32(1)}
    e = sa.derivative_estimate(program, p, args=(3,), samples=4000, rng=0)
    assert isinstance(e.derivative, Pair)
    heads, (both,) = e.derivative
    error = e.stderr.heads["rates"].coins
    assert np.all(np.abs(heads["rates"].coins - 4 * np.eye(3)) <= 4.5 * error + 1e-12)
    assert heads["shift"].shape == (3,)
    assert both["rates"].events == pytest.approx(3)
    assert both["shift"] == 1
    assert both["shift"].dtype == np.float32
    assert np.all(np.abs(e.value.heads - [0.8, 2, 2.8]) < 4.5 * e.value_stderr.heads)
    low, high = e.interval(0.9)
    assert (
        low.heads["rates"].coins[0, 0]
        <= heads["rates"].coins[0, 0]
        <= high.heads["rates"].coins[0, 0]
    )


def test_a_direction():
    e = sa.derivative_estimate(
        lambda p, rng: rng.poisson(p) ** 2, np.array([1.0, 2.0]), direction=[1, -2], rng=0
    )
    assert_unbiased(e, np.array([3.0, -10.0]))


def test_float32_stays_float32():
    def program(p, rng):
        out = p * rng.bernoulli(p).astype(np.float32)
        assert out.dtype == np.float32
        return out

    e = sa.derivative_estimate(program, np.float32([0.25, 0.5]), rng=0)
    assert {x.dtype for x in (e.derivative, e.stderr, e.value)} == {np.dtype(np.float32)}
    assert_unbiased(e, np.diag([0.5, 1.0]))


def test_strided_read_only_and_empty_arrays():
    p = np.linspace(0.1, 0.6, 6)[::2]
    p.flags.writeable = False
    e = sa.derivative_estimate(
        lambda p, rng: (rng.poisson(p).sum() + rng.bernoulli(p[:0]).sum(), rng.poisson(p[0], 0)), p
    )
    np.testing.assert_allclose(e.derivative[0], 1)
    assert e.derivative[1].shape == (0, 3)


def test_an_output_that_is_constant():
    e = sa.derivative_estimate(lambda p, rng: 3, 0.5)
    assert (e.derivative, e.stderr, e.value, str(e)) == (0, 0, 3, "0 ± 0")


def test_seeds():
    def run(rng, **settings):
        with sa.config(**settings):
            return sa.derivative_estimate(count, 0.4, samples=700, rng=rng)

    assert run(1).derivative == run(np.random.SeedSequence(1)).derivative != run(2).derivative
    assert run(1, num_threads=1).derivative == run(1, num_threads=2, min_parallel_size=1).derivative
    assert run(1, chunk_size=33).value == pytest.approx(run(1).value, rel=1e-13)
    for generator in (np.random.default_rng(0), sa.Generator(0)):
        assert run(generator).value != run(generator).value
    assert run(None).value != run(None).value


def test_one_sample_has_no_error_bar():
    e = sa.derivative_estimate(count, 0.4, samples=1, rng=0)
    assert np.isfinite(e.derivative)
    assert math.isnan(e.stderr)


@pytest.mark.parametrize(
    ("mean", "error", "text"),
    [
        (7011.7, 19.3, "7012 ± 19"),
        (0.050107, 8.5e-5, "0.050107 ± 0.000085"),
        (7370.0, 234.0, "7370 ± 230"),
        (3.14159e12, 2.5e9, "(3.1416 ± 0.0025)e12"),
        (np.array([1.0, -2.5]), np.array([0.0, 0.0999]), "[1 ± 0, -2.50 ± 0.10]"),
    ],
)
def test_printing(mean, error, text):
    assert str(sa.Estimate(mean, error, 0, 0, 100, "forward", "triple")) == text


def test_an_estimate_is_frozen_and_can_be_pickled():
    e = sa.derivative_estimate(count, 0.4, rng=0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        e.derivative = 0
    assert pickle.loads(pickle.dumps(e)).derivative == e.derivative


def test_the_progress_bar(capsys):
    sa.derivative_estimate(count, 0.4, samples=500)
    assert not capsys.readouterr().err
    sa.derivative_estimate(count, 0.4, samples=500, progress=True)
    assert "500/500" in capsys.readouterr().err


def test_an_interrupt_stops_the_estimate_and_leaves_nothing_behind():
    calls = []

    def program(p, rng):
        calls.append(p)
        if len(calls) >= 3:
            raise KeyboardInterrupt
        return count(p, rng)

    with pytest.raises(KeyboardInterrupt):
        sa.derivative_estimate(program, 0.4, samples=10**12)
    assert sa.derivative(np.sin, 0.0) == 1


def test_the_table_of_weights_does_not_grow_with_the_steps():
    def walk(p, rng, steps):
        x = total = 0
        for _ in range(steps):
            x = np.abs(x + 2 * rng.bernoulli(p) - 1)
            total = total + x
        return total

    def table_size(steps):
        tables = []

        def watched(p, rng):
            total = walk(p, rng, steps)
            tables.append(len(p._trace.table.weights))
            return total

        sa.derivative_estimate(watched, 0.4, samples=16, rng=0, vectorize=True)
        return max(tables)

    assert table_size(6000) <= 1.5 * table_size(1000)


def test_samples_that_fit_in_a_batch_take_one_run_with_jumps():
    runs = []

    def program(p, rng):
        runs.append(p._tangent is not None)
        for _ in range(1000):  # longer than a program that is repeated several times
            rng.random()
        return count(p, rng)

    assert_unbiased(sa.derivative_estimate(program, 0.5, samples=900, rng=0, method="triple"), 100)
    assert runs == [False, True]


def test_a_check_that_always_passes_keeps_the_batch():
    def program(p, rng):
        heads = rng.binomial(10, p)
        assert heads >= 0
        return heads

    assert not sa.derivative_estimate(program, 0.4, rng=0).notes


def test_a_branch_on_a_draw_without_jumps_names_its_line():
    def program(p, rng):
        return p if rng.bernoulli(0.25) else 0.0

    e = sa.derivative_estimate(program, 0.4, rng=0)
    assert_unbiased(e, 0.25)
    assert f"test_driver.py:{program.__code__.co_firstlineno + 1}" in e.notes[0]
    with pytest.raises(sa.UnsupportedOperationError, match="vectorize=True"):
        sa.derivative_estimate(program, 0.4, vectorize=True)


@pytest.mark.parametrize(
    ("program", "p", "options", "error", "words"),
    [
        (count, 1.2, {}, ValueError, r"\[0, 1\]"),
        (lambda p, rng: rng.poisson(p), math.nan, {}, ValueError, "nan"),
        (lambda p, rng: rng.poisson(p), -1.0, {}, ValueError, "lam"),
        (lambda p, rng: rng.poisson(p, size=2), np.ones(3), {}, ValueError, "shape|size"),
        (lambda p, rng: rng.poisson(np.sqrt(p)), 0.0, {}, ValueError, "infinite"),
        (lambda p, rng: rng.binomial(p, 0.5), 4, {}, TypeError, "count"),
        (lambda p, rng: rng.bernoulli(2 * rng.bernoulli(p)), 0.0, {}, ValueError, "alternative"),
        (lambda p, rng: rng.gamma(p), 0.0, {}, ValueError, "shape of 0"),
        (count, 0.4, {"samples": 0}, ValueError, "samples"),
        (count, 0.4, {"samples": 2.5}, ValueError, "samples"),
        (count, 0.4, {"alternatives": 0}, ValueError, "alternatives"),
        (count, 0.4, {"method": "guess"}, ValueError, "method"),
        (count, 0.4, {"direction": [1, 2]}, ValueError, "direction"),
        (count, 0.4, {"rng": -1}, ValueError, "seed"),
        (count, 0.4, {"rng": "a"}, TypeError, "seed"),
        (count, 0.4, {"args": 3}, TypeError, "args"),
        (count, 0.4j, {}, TypeError, "complex"),
        (count, "0.4", {}, TypeError, "real numbers"),
        (count, {}, {}, ValueError, "no numbers"),
        (None, 0.4, {}, TypeError, "function"),
        (lambda p, rng: p * 1j, 0.4, {}, TypeError, "complex"),
        (lambda p, rng: None, 0.4, {}, ValueError, "must return"),
        (lambda p, rng: np.fft.fft(p), np.ones(2), {}, TypeError, "fft"),
        (lambda p, rng: math.exp(p), 0.4, {}, TypeError, "np.exp"),
        (lambda p, rng: np.asarray(p), 0.4, {}, TypeError, "like="),
    ],
)
def test_bad_input(program, p, options, error, words):
    with pytest.raises(error, match=words) as caught:
        sa.derivative_estimate(program, p, **options)
    assert isinstance(caught.value, sa.StochadError)


def test_nothing_of_a_run_can_be_used_after_it():
    kept = []
    sa.derivative_estimate(lambda p, rng: kept.extend([p, rng.poisson(p), rng]) or p, 0.4)
    for use in (lambda: kept[0] + 1, lambda: np.sum(kept[1]), kept[2].random):
        with pytest.raises(sa.TraceError, match="after"):
            use()


def test_an_estimate_is_not_differentiated_again():
    with pytest.raises(sa.TraceError, match="again"):
        sa.derivative(lambda p: sa.derivative_estimate(count, p).derivative, 0.4)
    with pytest.raises(sa.TraceError, match="again"):
        sa.derivative(lambda q: sa.derivative_estimate(lambda p, rng: p * q, 0.4).derivative, 0.4)
