"""Compiled samples on threads and executors, their memory, and stopping them."""

import concurrent.futures
import dataclasses
import multiprocessing
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest

import stochad as sa
from stochad._estimate.driver import schedule
from stochad._estimate.problem import Problem
from tests.compile.agreement import compiled_run
from tests.compile.constructs import CONSTRUCTS
from tests.compile.test_fallbacks import estimate, heads
from tests.styles import STYLES

WEIGHTS = np.sin(np.arange(4000))


def bits(e):
    return pickle.dumps([e.derivative, e.stderr]), e.value, e.samples, e.engine


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "triple"}, {"method": "difference"}, {"rtol": 0.02, "samples": 10**7}],
)
def test_threads_change_no_bit(options):
    program, point = STYLES["agents" if options else "patches"]
    found = set()
    for threads in (1, 2, 3):
        with sa.config(num_threads=threads):
            found.add(bits(estimate(program, point, **{"samples": 6000, **options}, compile=True)))
    assert len(found) == 1


def test_executors_change_no_bit():
    program, context = CONSTRUCTS["ragged_neighbours"], multiprocessing.get_context("spawn")
    alone = estimate(program, samples=100_000)
    assert alone.engine == "compiled"
    for pool in (
        concurrent.futures.ThreadPoolExecutor(3),
        concurrent.futures.ProcessPoolExecutor(2, context),
    ):
        with pool:
            assert bits(estimate(program, samples=100_000, executor=pool)) == bits(alone)


@dataclasses.dataclass
class Tally:
    heads: int
    tails: int


def tallied(p, rng):
    heads = sum(1 for _ in range(10) if rng.random() < p)
    return Tally(heads, 10 - heads)


def test_a_fresh_worker_returns_a_dataclass():
    alone = estimate(tallied, samples=100_000)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        e = estimate(tallied, samples=100_000, executor=pool)
    assert e.engine == "compiled" and e.derivative == alone.derivative
    assert e.derivative.tails == pytest.approx(-10)


def test_a_worker_without_a_compiler_interprets(monkeypatch):
    estimate(heads)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with monkeypatch.context() as patch:
            patch.setenv("CC", "no-such-cc")
            pool.submit(int).result()
        e = estimate(heads, samples=5000, executor=pool)
    assert e.engine == "single" and "no C compiler" in e.notes[0]


def threads_that_run(program, monkeypatch, samples):
    names, run_chunk = set(), schedule.run_chunk

    def watched(*args):
        names.add(threading.current_thread().name)
        return run_chunk(*args)

    monkeypatch.setattr(schedule, "run_chunk", watched)
    with sa.config(num_threads=2):
        e = estimate(program, samples=samples)
    return e, names - {threading.current_thread().name}


def test_compiled_samples_use_the_threads(monkeypatch):
    e, others = threads_that_run(heads, monkeypatch, 400_000)
    assert e.engine == "compiled" and len(others) == 2


def test_batches_use_the_threads_only_if_nothing_shared_is_written(monkeypatch):
    calls = []

    def pure(p, rng):
        return np.mean(rng.binomial(1, p, 4000) * WEIGHTS + 1) ** 2

    def counting(p, rng):
        calls.append(0)
        return pure(p, rng)

    (first, others), (second, none) = (
        threads_that_run(f, monkeypatch, 2000) for f in (pure, counting)
    )
    assert (len(others), none) == (2, set())
    assert bits(first) == bits(second) and first.engine == "batched"


def test_memory_does_not_grow_with_the_samples():
    peaks = []
    with sa.config(num_threads=1):
        for samples in (200_000, 200_000, 1_000_000):
            tracemalloc.start()
            estimate(heads, samples=samples)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_a_sample_that_needs_too_much_memory_is_a_fault():
    def program(p, rng):
        return rng.random(2**28 if rng.random() < 0.001 else 1).cumsum()[-1]

    with pytest.raises(AssertionError, match="more memory"):
        compiled_run(Problem.checked(program, 0.5), 0, 10_000, "difference")


def endless(p, rng):
    count = rng.poisson(p)
    if rng.random() < 1e-5:
        while count >= 0:
            count += 1
    return count


def all_but_endless(p, rng):
    return sum(rng.poisson(p) for _ in range(10**17 if rng.random() < 1e-5 else 1))


@pytest.mark.parametrize("program", [endless, all_but_endless])
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_loop(program, threads, request):
    # A shell's background jobs ignore the signal, and the loop would never end.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    estimate(program, compile=True, method="score")
    main = threading.main_thread().ident
    timer = threading.Timer(0.7, signal.pthread_kill, (main, signal.SIGINT))
    with sa.config(num_threads=threads):
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            estimate(program, samples=10**9, compile=True, method="score")
        assert estimate(heads, samples=50_000).engine == "compiled"  # No thread is left looping.


def test_a_fit_sees_what_its_callback_changes():
    goal = {"at": 0.3}

    def loss(p, rng):
        return (heads(p, rng) / 100 - goal["at"]) ** 2 > 1 or (p - goal["at"]) ** 2

    def move(step):
        goal["at"] = 0.3 + 1e-9 * step.nit

    seen = []
    sa.minimize(
        loss, 0.5, steps=3, samples=50, compile=True, rng=0,
        callback=lambda step: seen.append((step.fun, step.x)) or move(step),
    )  # fmt: skip
    assert seen[2][0] == pytest.approx((seen[1][1] - 0.3 - 2e-9) ** 2, rel=1e-12)


def test_a_compiled_fit_resumes_from_the_interpreters_checkpoint(tmp_path, monkeypatch):
    def fit(steps):
        def loss(p, rng):
            return (heads(p, rng) / 100 - 0.3) ** 2

        return sa.minimize(loss, 0.5, steps=steps, samples=400, rng=0, checkpoint=tmp_path / "fit")

    with monkeypatch.context() as patch:
        patch.setenv("CC", "no-such-cc")
        first = fit(4)
    assert [x.fun for x in fit(8).history[:4]] == [x.fun for x in first.history]
