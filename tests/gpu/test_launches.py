"""What the launches ask of a GPU: bounded memory and work, little traffic, and no order."""

import pickle
import signal

import numpy as np
import pytest

import stochad as sa
from stochad._estimate.driver.compiler import Compiler
from stochad._estimate.engines import cuda
from stochad._estimate.problem import Problem
from stochad._gpu import runner
from stochad._kernels.native import Terms
from tests.gpu.programs import heads


def growing(p, rng):
    """Its memory and its work have long tails."""
    queue = [0.0]
    while rng.random() < p:
        queue.append(rng.normal())
    return np.sum(np.array(queue) ** 2)


def bits(program, point, **options):
    found = sa.derivative_estimate(program, point, rng=0, device="cuda", **options)
    return found.derivative, found.stderr, found.value, found.value_stderr


@pytest.mark.parametrize("method", ["score", "triple"])
def test_no_bit_depends_on_the_order_of_threads_or_on_the_gpu(method, host, monkeypatch):
    options = {"samples": 5000, "method": method}
    first, launches = bits(growing, 0.99, **options), len(host.launches)
    host.backwards, host.memory = True, 1 << 25
    monkeypatch.setattr(runner, "FIRST_ROOM", 8)
    assert bits(growing, 0.99, **options) == first
    assert len(host.launches) > 2 * launches + 4


@pytest.mark.parametrize("method", ["score", "triple"])
def test_memory_is_bounded_and_rows_stay_on_the_gpu(method, host, monkeypatch):
    monkeypatch.setattr(cuda, "MOST_AT_ONCE", 10_000)
    bits(heads, 0.4, samples=40_000, method=method)
    peak, fetched = host.peak, host.fetched
    bits(heads, 0.4, samples=400_000, method=method)
    assert host.peak < 2 * peak and host.held == 0
    assert host.fetched - fetched < 8 * 400_000 / 2  # Not one number for every other sample


def test_a_long_list_fits_on_a_gpu_that_is_nearly_full(host):
    def long_list(p, rng):
        values = [0.0]
        for _ in range(500_000 + rng.poisson(p)):
            values.append(1.0)
        return len(values) + values[rng.integers(9)]

    host.held = host.memory - (1 << 26)
    assert bits(long_list, 2.0, samples=8, method="triple")[0] == 1
    assert host.peak <= host.memory


def test_a_launch_with_too_much_work_is_cut_short_and_split(host, monkeypatch):
    def long(p, rng):
        return sum(rng.normal(p) for _ in range(200_000))

    native = Compiler(Problem.checked(long, 0.4), 0, for_gpu=True).native("difference")
    terms, seen = Terms([], [], np.zeros(0)), []
    (cpu := native.runner()).take(0, 0, 32, 1, [0.4])
    monkeypatch.setattr(runner, "LAUNCH_WORK", int(cpu.work / 8))
    gpu = runner.GpuRunner(native.gpu, terms, seen.append)
    assert gpu.take(0, 0, 32, 1, [0.4]) is None
    np.testing.assert_allclose(gpu.values, cpu.values, rtol=1e-10)
    assert len(seen) == len(host.launches) > 8 and max(np.diff(seen)) <= cpu.work / 6


def test_ctrl_c_ends_it_after_the_launch_in_progress(host, monkeypatch):
    def interrupted(*arguments):
        launch(*arguments)
        if len(host.launches) == 7:
            signal.raise_signal(signal.SIGINT)

    launch = host.launch
    monkeypatch.setattr(host, "launch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bits(heads, 0.4, samples=10**13)
    assert len(host.launches) == 7 and max(n for _, n in host.launches) <= cuda.MOST_AT_ONCE


def test_the_text_travels_to_a_worker():
    native = Compiler(Problem.checked(heads, 0.4), 0, for_gpu=True).native("score")
    assert pickle.loads(pickle.dumps(native)).gpu.source == native.gpu.source
