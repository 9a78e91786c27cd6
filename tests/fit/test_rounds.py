import threading
import time

import numpy as np
import pytest

import stochad as sa
from stochad.distributed import Coordinator, Update
from stochad.optimize import SGD

SHARDS = {"a": np.array([1.0]), "b": np.array([2.0, 3.0, 4.0])}


def loss(p, rng, x):
    return np.mean((x - p) ** 2)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("mean", [4, 4]),
        ("size", [5, 5]),
        ("time", [3, 3]),
        ("momentum", [5, 6]),  # The velocity is 4, then 4/4 + 0.
        ("ema", [4, 4.75]),
    ],
)
def test_strategies_against_a_hand_calculation(strategy, expected):
    server = Coordinator(loss, 1.0, SHARDS, strategy=strategy, beta=0.25, max_rounds=2)
    updates = [Update("b", 6.0, seconds=1), Update("a", 2.0, seconds=3)]
    first, second = server.aggregate(updates), server.aggregate(iter(updates))
    assert [first.params, second.params] == expected
    assert (first.number, first.change, first.proceed) == (1, expected[0] - 1, True)
    assert (second.converged, second.proceed) == (expected[0] == expected[1], False)
    assert first.workers == {"a": 3, "b": 1}


@pytest.mark.parametrize(
    ("update", "reason"),
    [
        (Update("b", np.ones(2)), "shapes"),
        (Update("b", {"x": 1.0}), "dict"),
        (Update("b", np.nan), "NaN"),
        (Update("c", 1.0), "the workers are"),
        (Update("c", 1.0, round=0), "the workers are"),
        (Update("a", 1.0), "repeat"),
        (Update("b", 1.0, size="3"), "size"),
        (Update("b", 1.0, seconds=0), "seconds"),
        (Update("b", 1.0, round=2), "not begun"),
    ],
)
def test_a_bad_update_is_refused_by_name(update, reason):
    server = Coordinator(loss, 1.0, SHARDS)
    with pytest.raises(sa.StochadError, match=f"worker '{update.worker}'.*{reason}"):
        server.aggregate([Update("a", 5.0), update])
    assert (server.params, server.history) == (1, [])


def test_an_update_for_an_earlier_round_is_counted():
    server = Coordinator(loss, 1.0, SHARDS)
    server.aggregate([Update("a", 2.0)])
    closed = server.aggregate([Update("b", 9.0, round=1), Update("a", 3.0, round=2)])
    assert (closed.params, closed.dropped, list(closed.workers)) == (3, 1, ["a"])


def test_a_worker_that_sends_a_nan_is_left_out(executor):
    shards = {"good": np.ones(2), "bad": np.full(2, np.nan)}
    server = Coordinator(
        lambda p, rng, x: np.mean((x - p) ** 2), 0.0, shards, executor=executor, optimizer=SGD(0.5)
    )
    closed = next(iter(server))
    assert (closed.params, list(closed.workers), closed.dropped) == (1, ["good"], 0)
    assert "'bad'" in closed.refused[0]


def test_min_updates_closes_a_round_without_the_straggler(executor, tmp_path):
    def f(p, rng, x):
        while len(x) == 3 and not (tmp_path / "released").exists():
            time.sleep(0.01)
        return np.mean((x - p) ** 2)

    server = Coordinator(
        f, 0.0, SHARDS, executor=executor, min_updates=1, timeout=60, optimizer=SGD(0.5)
    )
    try:
        closed = next(iter(server))
    finally:
        (tmp_path / "released").touch()
    assert (closed.params, list(closed.workers), closed.dropped) == (1, ["a"], 1)


def test_a_timeout_closes_a_round_that_nobody_finished(threads):
    released, before = threading.Event(), time.time()
    server = Coordinator(
        lambda p, rng, x: p * released.wait(), 1.0, SHARDS, executor=threads, timeout=0.05
    )
    try:
        closed = next(iter(server))
    finally:
        released.set()
    assert (closed.params, closed.dropped, closed.converged, closed.proceed) == (1, 2, False, True)
    assert closed.started >= before
    assert closed.seconds > 0.04


@pytest.mark.parametrize("limit", [{"min_updates": 1}, {"timeout": 1e-9}])
def test_in_one_process_the_workers_take_turns_to_go_first(limit):
    server = Coordinator(loss, 0.0, SHARDS, max_rounds=3, **limit)
    assert [(*r.workers, r.dropped) for r in server] == [("a", 1), ("b", 1), ("a", 1)]


def test_a_sharded_fit_reaches_the_optimum_of_all_the_data(executor):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2))
    y = x @ [1.0, -2.0] + rng.normal(size=60)

    def f(w, rng, shard):
        return np.mean((shard[0] @ w - shard[1]) ** 2)

    options = {"optimizer": SGD(0.3), "samples": 2}
    whole = sa.minimize(f, np.zeros(2), args=((x, y),), tol=1e-9, **options)
    shards = [(x[:10], y[:10]), (x[10:], y[10:])]
    server = Coordinator(f, np.zeros(2), shards, local_steps=1, executor=executor, **options)
    np.testing.assert_allclose(server.run(), whole.x, rtol=1e-5)
    np.testing.assert_allclose(whole.x, np.linalg.lstsq(x, y)[0], rtol=1e-6)
    assert server.history[-1].converged
    assert server.history[-1].change < 1e-6 <= server.history[-2].change


@pytest.mark.parametrize(
    "options",
    [{"shards": []}, {"shards": 3}, {"strategy": "x"}, {"min_updates": 3}, {"beta": None}],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(sa.StochadError, match=next(iter(options))):
        Coordinator(loss, 1.0, **{"shards": SHARDS, **options})
