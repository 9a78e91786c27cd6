"""Threads change no result; and `profile`."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import stochad as sa
from bench.programs import WORKLOADS
from stochad._kernels.blas import one_thread
from tests.exact import assert_same_sum

SCRATCH = np.zeros(300)


def on_threads(call):
    results = []
    for threads in (1, 2, 3):
        with sa.config(num_threads=threads, min_parallel_size=1000):
            results.append(call())
    for other in results[1:]:
        np.testing.assert_array_equal(other, results[0])
    return results[0]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("name", ["sir", "life"])
def test_estimates_are_the_same_to_the_bit(name, mode):
    w = WORKLOADS[name]

    def estimate():
        with sa.config(chunk_size=40):
            e = sa.derivative_estimate(w.program, w.p, samples=200, rng=0, mode=mode)
        return e.derivative, e.stderr, e.value

    on_threads(estimate)


def wave(x):
    return np.sum(np.sin(np.tanh(x) * x) + np.sqrt(x) * np.float32(2))


def test_large_derivatives_are_the_same_to_the_bit():
    x = np.linspace(0.1, 1, 200_001, dtype=np.float32)
    expected = sa.grad(wave)(x)
    np.testing.assert_array_equal(on_threads(lambda: sa.grad(wave)(x)), expected)
    assert on_threads(lambda: sa.jvp(wave, (x,), (x,))[1]) == pytest.approx(expected @ x, rel=1e-4)


@pytest.mark.parametrize("axis", [None, 0, 1, (1, 2)])
def test_large_sums_are_numpys_to_the_bit(axis):
    x = np.random.default_rng(0).normal(size=(7, 301, 33))
    total = on_threads(lambda: sa.vjp(lambda x: np.exp(x).sum(axis), x)[0])
    assert_same_sum(total, np.exp(x).sum(axis))


def test_a_program_is_called_from_one_thread():
    seen = set()

    def uses_scratch(p, rng):
        total = 0
        for t in range(1, 6):
            np.multiply(np.ones(SCRATCH.shape), t, SCRATCH)
            total = total + rng.poisson(p * SCRATCH).mean()
        seen.add(threading.get_ident())
        return total

    with sa.config(num_threads=2, chunk_size=10, min_parallel_size=1):
        e = sa.derivative_estimate(uses_scratch, 1.0, samples=2000, rng=0)
    assert e.derivative == pytest.approx(15, abs=1e-9)
    assert seen == {threading.get_ident()}


def test_a_thread_pool_is_the_way_to_call_it_from_several():
    seen = set()

    def program(p, rng):
        seen.add(threading.current_thread().name)
        return rng.poisson(p)

    with sa.config(chunk_size=10), ThreadPoolExecutor(2, "pool") as pool:
        sa.derivative_estimate(program, 1.0, samples=200, executor=pool)
    assert any(name.startswith("pool") for name in seen)


def parallel_work():
    with sa.config(num_threads=2, min_parallel_size=1, chunk_size=50):
        e = sa.derivative_estimate(WORKLOADS["toy"].program, 0.6, samples=200, rng=0)
        return (
            e.derivative,
            sa.grad(wave)(np.linspace(1, 2, 99_999))[-1],
            sa.jvp(wave, *[(np.ones(99_999),)] * 2),
        )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.filterwarnings("ignore:.*JAX is multithreaded")  # if an earlier test used it
def test_a_forked_child_does_not_hang():
    expected = parallel_work()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(parallel_work).get(60) == expected


def test_blas_is_held_to_one_thread_from_any_thread():
    def limits():
        return {library["num_threads"] for library in blas.info()}

    def held():
        with one_thread:
            return limits()

    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=2), ThreadPoolExecutor(1) as pool:
        before = limits()
        assert held() == pool.submit(held).result() == {1}
        assert limits() == before


def test_settings():
    before = sa.config()
    with sa.config(num_threads=7, chunk_size=5):
        assert (sa.config().num_threads, sa.config().chunk_size) == (7, 5)
    assert repr(sa.config()) == repr(before)


def test_a_fresh_import_honours_the_environment_and_stays_light():
    heavy = {"matplotlib", "distributed", "scipy.stats"}
    code = f"import stochad, sys; print(stochad.config().num_threads, {heavy} & set(sys.modules))"
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        == "1 set()\n"
    )


def test_profile():
    with sa.config(num_threads=1), sa.profile() as measured:
        sa.derivative(lambda a: np.sum(a * np.ones(10) * a), 1.0)
        sa.grad(wave)(np.ones(4))
        with pytest.raises(sa.TraceError, match="only one"), sa.profile():
            pass
    sa.derivative(np.sin, 1.0)
    usage = measured.operations
    assert (usage["multiply"].calls, usage["multiply"].elements, usage["sin"].calls) == (4, 28, 1)
    assert usage["tanh (backward)"].seconds > 0
    assert {u.threads for u in usage.values()} == {1}
    assert "tanh (backward)" in str(measured)
