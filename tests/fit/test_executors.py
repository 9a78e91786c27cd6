import contextlib
import dataclasses
import gc
import os
import pickle
import signal
import threading
import traceback
import warnings
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import pytest

import stochad as sa
from stochad.distributed import Coordinator
from tests.fit.conftest import dask_client


def bits(e):
    return [np.asarray(x).tobytes() for x in (e.derivative, e.stderr, e.value)]


def programs():
    """Local functions, which reach workers by value, with a number of samples for each."""

    def branching(p, rng):
        return rng.normal(p, 1.0) if rng.bernoulli(p) else rng.poisson(3 * p)

    return [(lambda p, rng: rng.binomial(10, p) ** 2 * rng.normal(p), 100_000), (branching, 100)]


def assert_same_bits(executor):
    for f, samples in programs():
        for mode in ("forward", "reverse"):
            here, there = (
                sa.derivative_estimate(f, 0.4, samples=samples, mode=mode, rng=1, executor=x)
                for x in (None, executor)
            )
            assert (bits(here), here.notes) == (bits(there), there.notes)


def test_two_workers_give_the_same_bits(executor):
    assert_same_bits(executor)


def test_one_dask_worker_gives_the_same_bits(client):
    import dask

    with dask.annotate(workers=[min(client.nthreads())]):
        assert_same_bits(client)


def test_an_executor_of_another_kind(processes):
    class Wrapped(Executor):
        submit = staticmethod(processes.submit)

    assert_same_bits(Wrapped())


def test_a_lone_batch_goes_to_a_worker(processes):
    def where(p, rng):
        return rng.poisson(p) ** 2, p * (os.getpid() != parent)

    parent = os.getpid()
    here, there = (
        sa.derivative_estimate(where, 1.0, samples=5000, rng=0, executor=x)
        for x in (None, processes)
    )
    assert (here.derivative[1], there.derivative[1]) == (0, 1)
    assert here.derivative[0] == there.derivative[0]


def test_dataclasses_go_out_and_come_back(executor):
    @dataclasses.dataclass
    class Rates:
        birth: float
        death: np.ndarray

    def f(p, rng):
        return Rates(rng.poisson(p.birth), rng.poisson(p.death))

    def loss(p, rng, target):
        return (f(p, rng).birth - target) ** 2 + p.death.sum()

    def results(executor):
        p, options = Rates(2.0, np.ones(2, np.float32)), {"rng": 0, "executor": executor}
        return [
            sa.derivative_estimate(f, p, **options).derivative.death.death.tobytes(),
            sa.minimize(loss, p, args=(3,), steps=2, **options).x.birth,
            Coordinator(loss, p, [3, 4], max_rounds=2, **options).run().birth,
        ]

    assert results(executor) == results(None)


def test_large_args_travel_once_to_each_worker(remote, tmp_path):
    class Logged:
        def __init__(self):
            self.data = np.ones(1_500_000)

        def __setstate__(self, state):
            vars(self).update(state)
            with (tmp_path / str(os.getpid())).open("a") as log:
                log.write("x")

    def f(p, rng, big):
        return rng.normal(p) ** 2 * big.data[0]

    sa.minimize(f, 1.0, args=(Logged(),), steps=3, samples=80, vectorize=False, executor=remote)
    assert [log.read_text() for log in tmp_path.iterdir()] in (["x"], ["x", "x"])


def eventually(condition):
    """Wait for up to a minute, and say whether the condition came to hold."""
    return any(condition() or threading.Event().wait(0.01) for _ in range(6000))


def assert_nothing_is_held(client):
    def plugins():
        held = client.run(lambda dask_worker: list(dask_worker.plugins))
        return str([held, list(client.cluster.scheduler.worker_plugins)])

    assert eventually(lambda: "stochad" not in plugins())


def test_dask_workers_let_go_of_the_args(client):
    sa.derivative_estimate(lambda p, rng: rng.normal(p), 1.0, executor=client)
    gc.collect()
    assert_nothing_is_held(client)


def test_an_exception_arrives_with_its_traceback(remote):
    home = os.getpid()

    def fragile(p, rng, *shard):
        if os.getpid() != home:
            raise ZeroDivisionError("on a worker")
        return rng.normal(p)

    for run in (
        lambda: sa.derivative_estimate(fragile, 1.0, samples=10**12, executor=remote),
        Coordinator(fragile, 1.0, [1, 2, 3], executor=remote).run,
    ):
        with pytest.raises(ZeroDivisionError, match="on a worker") as caught:
            run()
        assert "in fragile" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("reuses_uniform", [False, True])
def test_findings_on_a_worker_reach_the_caller(remote, reuses_uniform):
    home = os.getpid()

    def f(p, rng):
        if os.getpid() == home:
            return rng.normal(p)
        return ((u := rng.random()) < p) * u if reuses_uniform else (rng.normal(p) > 0) * 1.0

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # Enough samples that workers still get some after each fresh start.
        e = sa.derivative_estimate(f, 0.3, samples=100_000, rng=0, executor=remote)
    assert e.method == "score"
    assert sum(w.category is sa.BiasWarning for w in caught) == reuses_uniform


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("in_rounds", [False, True])
def test_ctrl_c_or_an_error_cancels_outstanding_work(remote, error, in_rounds, tmp_path):
    home, futures, submit = os.getpid(), [], remote.submit

    def f(p, rng, *shard):
        if os.getpid() != home:
            if error is KeyboardInterrupt and first("signal"):
                wait_for("sent")
                os.kill(home, signal.SIGINT)
            # An estimate meets errors in the chunks' order, so there every chunk must fail.
            elif error is not KeyboardInterrupt and (first("fail") or not in_rounds):
                raise error
            wait_for("released")
        return rng.normal(p)

    def first(name):
        try:
            (tmp_path / name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def wait_for(name):
        while not (tmp_path / name).exists():
            threading.Event().wait(0.01)

    def recording(function, *args, **options):
        future = submit(function, *args, **options)
        if function is not pickle.loads:
            futures.append(future)
            cancel = future.cancel
            future.cancel = lambda: (asked.append(future), cancel())[1]
            if len(futures) == 8:
                threading.Timer(0.1, (tmp_path / "sent").touch).start()
        return future

    asked = []
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    remote.submit = recording
    try:
        with pytest.raises(error):
            if in_rounds:
                Coordinator(f, 1.0, [0] * 8, samples=2, local_steps=1, executor=remote).run()
            else:
                sa.derivative_estimate(f, 1.0, samples=4000, vectorize=False, executor=remote)
    finally:
        del remote.submit
        signal.signal(signal.SIGINT, previous)
        (tmp_path / "released").touch()
    assert len(futures) == 8
    assert all(future in asked or future.done() for future in futures)
    assert asked


def dying_program(marker):
    home = os.getpid()

    def f(p, rng):
        count = rng.poisson(p)
        if count == 5 and os.getpid() != home and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return count**2

    return f


def test_a_process_pool_that_loses_its_worker_changes_nothing(own_processes, tmp_path):
    assert_same_bits(own_processes)
    f = dying_program(tmp_path / "died")
    with pytest.warns(RuntimeWarning, match="executor broke"):
        e = sa.derivative_estimate(f, 2.0, samples=300, rng=0, executor=own_processes)
    assert bits(e) == bits(sa.derivative_estimate(f, 2.0, samples=300, rng=0))


def test_a_killed_dask_worker_changes_nothing(client, tmp_path):
    f = dying_program(tmp_path / "died")
    e = sa.derivative_estimate(f, 2.0, samples=300, rng=0, executor=client)
    assert (tmp_path / "died").exists()
    assert bits(e) == bits(sa.derivative_estimate(f, 2.0, samples=300, rng=0))
    client.wait_for_workers(2)


def test_a_worker_that_dies_during_the_broadcast_changes_nothing(client, tmp_path):
    def die_on_the_next_plugin(dask_worker):
        def die(**message):
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

        dask_worker.handlers["plugin-add"] = die

    def estimate(executor):
        return bits(
            sa.derivative_estimate(programs()[1][0], 0.4, samples=100, rng=0, executor=executor)
        )

    client.run(die_on_the_next_plugin, workers=[min(client.nthreads())])
    assert estimate(client) == estimate(None)
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2)
    gc.collect()
    assert_nothing_is_held(client)


def test_a_broadcast_that_keeps_failing_leaves_nothing_behind(client, monkeypatch):
    def failing(*args, register=client.register_plugin, **options):
        register(*args, **options)
        raise ConnectionResetError("again")

    monkeypatch.setattr(client, "register_plugin", failing)
    with pytest.raises(ConnectionResetError, match="again"):
        sa.derivative_estimate(lambda p, rng: rng.normal(p), 1.0, executor=client)
    assert_nothing_is_held(client)


def scratch_program(p, rng, scratch):
    """Has the slope 10 exactly, unless another thread writes to `scratch` meanwhile."""
    total = 0.0
    for t in range(1, 5):
        scratch[:] = t
        threading.Event().wait(1e-4)
        total = total + p * scratch[0]
    return total


def test_each_thread_of_a_worker_has_its_own_args():
    class Wrapped(Executor):
        def submit(self, *task):
            return pool.submit(*task)

    options = {"args": (np.zeros(3),), "samples": 200, "vectorize": False}
    with dask_client(n_workers=1, threads_per_worker=4) as client, ThreadPoolExecutor(4) as pool:
        for executor in (client, Wrapped()):
            e = sa.derivative_estimate(scratch_program, 1.0, executor=executor, **options)
            assert (e.derivative, e.stderr) == pytest.approx((10, 0), abs=1e-12)


def test_workers_that_join_late_get_work(tmp_path):
    home = os.getpid()

    def f(p, rng):
        if os.getpid() != home:
            (tmp_path / f"{os.getpid()}-{threading.get_ident()}").touch()
            eventually((tmp_path / "released").exists)
        return rng.normal(p)

    def running():
        return len(list(tmp_path.iterdir()))

    with dask_client(n_workers=1, threads_per_worker=1) as client, ThreadPoolExecutor(1) as pool:
        call = pool.submit(sa.derivative_estimate, f, 1.0, vectorize=False, executor=client)
        assert eventually(running)
        client.cluster.new_spec["options"]["nthreads"] = 8
        client.cluster.scale(2)
        busy = eventually(lambda: running() > 4)  # more than the first worker's window
        (tmp_path / "released").touch()
        assert call.result().derivative == 1
    assert busy


@pytest.mark.parametrize("pool", ["threads", "own_processes"])
def test_chunks_that_have_begun_stop_after_ctrl_c(pool, request, tmp_path):
    executor, home = request.getfixturevalue(pool), (os.getpid(), threading.get_ident())

    def f(p, rng):
        if (os.getpid(), threading.get_ident()) != home:
            with (tmp_path / "runs").open("a") as log:
                log.write("x")
            with contextlib.suppress(FileExistsError):
                (tmp_path / "sent").touch(exist_ok=False)
                os.kill(home[0], signal.SIGINT)
            eventually((tmp_path / "released").exists)
        return rng.normal(p)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sa.derivative_estimate(f, 1.0, samples=10**12, vectorize=False, executor=executor)
    finally:
        signal.signal(signal.SIGINT, previous)
        (tmp_path / "released").touch()
    executor.shutdown()
    assert (tmp_path / "runs").read_text() in ("x", "xx")  # A chunk has 1,024.
