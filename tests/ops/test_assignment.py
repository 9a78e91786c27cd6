import operator
import types

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import stochad as sa
from stochad import _core
from stochad._ops import plain_update
from stochad._ops.base import Op
from tests.exact import assert_unbiased, exact_derivative
from tests.ops.checks import assert_same
from tests.ops.test_indexing import shapes_and_keys

X = np.array([1.0, 2.0])
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


@settings(max_examples=300)
@given(shapes_and_keys())
def test_traced_keys_match_numpy(case):
    shape, key = case
    x = np.arange(np.prod(shape), dtype=float).reshape(shape)
    places = [i for i, item in enumerate(key) if type(item) in (int, np.ndarray)]
    masks = [i for i in places if np.asarray(key[i]).dtype == bool]
    try:
        selected = x[key]
    except IndexError:
        return
    if not shape:
        return
    # A mask stays batched only if it is the key's one array, and gets one value.
    lone = len(masks) == 1 and sum(type(item) in (bool, np.ndarray) for item in key) == 1
    mapped = masks if lone else [i for i in places if i not in masks]
    value = -1.0 if lone else -1.0 - np.arange(selected.size).reshape(selected.shape)

    def function(x, *items):
        traced = dict(zip(mapped, items, strict=True))
        own, y = tuple(traced.get(i, item) for i, item in enumerate(key)), x * 1
        y[own] = value
        if not lone:
            assert np.shape(y[own]) == selected.shape
            np.add.at(y, own, x[own])
        return y

    args = [x, *[key[i] for i in mapped]]
    got = sa.vmap(function)(*[np.stack([a, a]) for a in args])
    assert_same(got[1], function(*args))


@both_modes
def test_the_callers_arrays_are_never_changed(mode):
    x, constant = X.copy(), X.copy()

    def function(x):
        y = np.array(constant, like=x)
        x[0] = 3 * x[1]
        y[:] = x
        x *= y
        return x.sum()

    assert_allclose(sa.jacobian(function, mode=mode)(x), [0, 40])
    assert_array_equal([x, constant], [X, X])


def fill_history(x, steps):
    history = np.zeros((steps, 2), like=x)
    history[0] = x
    for t in range(1, steps):
        history[t] = np.sin(history[t - 1]) + x
        history[t, 0] += 1
        np.add.at(history, (t, [1, 1]), x)
    return history.sum()


@both_modes
def test_a_history_costs_its_length(mode, monkeypatch):
    sizes, call = [], Op.__call__

    def counted(op, *args, **params):
        out = call(op, *args, **params)
        plain = _core.primal(out)
        if isinstance(plain, np.ndarray) and not any(
            np.may_share_memory(plain, _core.primal(x)) for x in args
        ):
            sizes.append(plain.size)
        return out

    def cost(steps):
        sizes.clear()
        sa.jacobian(lambda x: fill_history(x, steps), mode=mode)(X)
        return sum(sizes)

    monkeypatch.setattr(Op, "__call__", counted)
    assert 0 < cost(200) < 4.4 * cost(50)


def test_a_row_at_a_traced_index_follows_its_parent():
    def function(x, i):
        y = x * 1
        row = y[i]
        tail = row[1:]
        y[:, 2] = 7
        seen = tail.copy()
        y[i][0] = 3
        y[i] += 1
        tail *= 2
        return np.concatenate([y.ravel(), row, seen])

    x = np.arange(12.0).reshape(2, 2, 3)
    assert_array_equal(sa.vmap(function)(x, np.arange(2)), [function(x[i], i) for i in range(2)])


@both_modes
@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.T * 1,
        lambda x: np.exp(x.T),
        lambda x: x.T.copy(),
        lambda x: np.copy(x.T),
        lambda x: np.zeros_like(x.T),
        lambda x: np.full((3, 2), x[:, 0], like=x),
        lambda x: np.ascontiguousarray(x.T, like=x),
    ],
)
def test_the_layout_decides_whether_a_reshape_is_a_view(make, mode):
    def function(x):
        y = make(x)
        y.reshape(-1)[1] = 100
        y.T.ravel()[2] = 200
        return y

    x = np.arange(6.0).reshape(2, 3)
    got = sa.jvp(function, (x,), (x,))[0] if mode == "forward" else sa.vjp(function, x)[0]
    assert_allclose(got, function(x.copy()))


@pytest.mark.parametrize("outer", [sa.grad, lambda f: lambda x: sa.derivative(f, x)])
@pytest.mark.parametrize("inner", [sa.grad, lambda f: lambda x: sa.derivative(f, x)])
def test_an_inner_value_in_an_outer_array(outer, inner):
    def function(x, read_later):
        held = np.full(2, x, like=x)

        def write(y):
            held[0] = y * y
            return held.prod()

        slope = inner(write)(x)
        return held.sum() if read_later else slope

    assert_allclose(outer(lambda x: function(x, False))(3.0), 12)
    with pytest.raises(sa.TraceError):
        outer(lambda x: function(x, True))(3.0)


# plain += traced


def in_a_local(x):
    total = np.ones(2)
    total *= x
    return total


def in_a_cell(x):
    total = np.zeros(2)

    def add():
        nonlocal total
        total += x

    add()
    return total


def in_an_attribute(x):
    state = types.SimpleNamespace(total=np.zeros(2))
    state.total -= -x
    return state.total


def in_an_entry(x):
    state = {"total": np.ones(2)}
    state["total"] /= 1 / x
    return state["total"]


def after_a_branch(x):
    total = np.zeros(2)
    total += x if x.ndim else 0
    return total


def in_a_helpers_own_argument(x):
    def added(total):
        total += x
        return total

    return added(np.zeros(2))


def through_a_setter(x):
    class State:
        def __setattr__(self, name, value):
            vars(self)[name] = value

    state = State()
    state.total = np.zeros(2)
    state.total += x
    return state.total


def on_one_line(x):
    total = np.zeros(2); total += x; return total  # noqa: E702  # fmt: skip


UNSHARED = [in_a_local, in_a_cell, in_an_attribute, in_an_entry, after_a_branch]
UNSHARED += [in_a_helpers_own_argument, through_a_setter, on_one_line]


@both_modes
@pytest.mark.parametrize("function", UNSHARED)
def test_an_unshared_plain_array_is_rebound(function, mode):
    assert_allclose(sa.jacobian(function, mode=mode)(X), np.eye(2))


def test_a_rebound_array_keeps_its_dtype():
    def function(x):
        total, seen, counts = np.zeros(2, np.float32), np.zeros(2, bool), np.zeros(2, int)
        total += x
        seen |= x > 1
        with pytest.raises(TypeError):
            counts += x
        return total, seen

    total, seen = sa.vmap(function)(X)
    assert_same(total, np.float32([[1, 1], [2, 2]]))
    assert_same(seen, [[False, False], [True, True]])


def with_another_name(x):
    total = other = np.zeros(2)
    total += x
    return other


def with_a_view(x):
    total = np.zeros(2)
    view = total[:]
    total += x
    return view


def into_a_view(x):
    total = np.zeros(2)
    view = total[:]
    view += x
    return total


def in_a_callee(x):
    def add(total):
        total += x

    state = types.SimpleNamespace(total=np.zeros(2))
    add(state.total)
    return state.total


def by_out(x):
    total = np.zeros(2)
    np.add(total, x, out=total)
    return total


def by_a_call(x):
    total = np.zeros(2)
    operator.iadd(total, x)
    return total


def by_at(x):
    total = np.zeros(2)
    np.add.at(total, [0, 1], x)
    return total


def lent_to_a_helper(x):
    def add(total):
        total += x

    total = np.zeros(2)
    add(total)
    return total


def lent_twice_over_a_branch(x):
    def add(total):
        total += x if x.ndim else 0

    def step(total):
        add(total)

    total = np.zeros(2)
    step(total)
    return total


def with_another_name_after_a_branch(x):
    total = other = np.zeros(2)
    total += x if x.ndim else 0
    return other


def in_a_loop_over_a_list(x):
    totals = [np.zeros(2)]
    for total in totals:
        total += x
    return totals[0]


HELD_TWICE = [with_another_name, with_a_view, in_a_callee, lent_to_a_helper]
HELD_TWICE += [lent_twice_over_a_branch, with_another_name_after_a_branch, in_a_loop_over_a_list]


@pytest.mark.parametrize("function", [*HELD_TWICE, into_a_view, by_out, by_a_call, by_at])
def test_a_plain_array_that_others_see_is_written_or_refused(function):
    with pytest.raises(sa.DerivativeLostError):
        sa.jvp(function, (X,), (X,))
    assert_array_equal(sa.jvp(function, (X,), (0 * X,))[0], X)


@pytest.mark.parametrize("function", [lent_to_a_helper, in_a_local])
def test_counts_added_to_a_plain_array(function):
    e = sa.derivative_estimate(lambda p, rng: function(rng.poisson(p, 2)), 1.0, samples=20, rng=0)
    assert_allclose(e.derivative.sum(), 2)


@both_modes
@pytest.mark.parametrize("function", HELD_TWICE)
def test_a_wrong_forecast_is_loud(function, mode, monkeypatch):
    monkeypatch.setattr(plain_update, "_seems_unshared", lambda *_: True)
    with pytest.raises(sa.DerivativeLostError, match=r"test_assignment.py:\d+.*missed the update"):
        sa.jacobian(lambda x: function(x).sum() * x, mode=mode)(X)


def test_an_array_that_a_class_still_holds_is_not_left_stale():
    def function(x):
        class Model:
            total = np.zeros(2)

        Model().total += x
        return np.sum(Model.total + x)

    with pytest.raises(sa.DerivativeLostError, match="missed the update"):
        sa.grad(function)(X)
    loss = function(sa.Variable(X))
    with pytest.raises(sa.DerivativeLostError, match="missed the update"):
        loss.backward()


# Random keys


def masked(p, rng):
    y = np.arange(1.0, 4, like=p)
    y[rng.bernoulli(p, 3) == 1] = 5 * p
    return y.prod()


def last_write(p, rng):
    y = np.ones(3, like=p)
    y[rng.binomial(2, p, 2)] = np.stack([2 + p, 5.0 * rng.bernoulli(p)])
    return y @ np.array([1, 2, 4]) * y[1]


def through_a_row(p, rng):
    y = np.ones((3, 2), like=p)
    row = y[rng.binomial(2, p)]
    y[rng.bernoulli(p)] += 2
    row[rng.bernoulli(1 - p)] *= 3
    return np.sum(y * y * np.arange(6).reshape(3, 2)) + row[0]


def histogram(p, rng):
    counts = np.zeros(3, int, like=p)
    np.add.at(counts, rng.binomial(2, p, 3), 1)
    np.maximum.at(counts, rng.binomial(2, p, 2), [2, 1])
    return counts**2 @ np.array([1, 2, 5])


def accumulated(p, rng):
    total = np.zeros(2, int)
    for _ in range(2):
        total += rng.bernoulli(p, 2)
    return total.prod()


@both_modes
@pytest.mark.parametrize("program", [masked, last_write, through_a_row, histogram, accumulated])
def test_random_keys_stay_batched_and_unbiased(program, mode):
    truth = exact_derivative(lambda p, rng: program(np.asarray(p), rng), 0.4)
    estimate = sa.derivative_estimate(
        program, 0.4, samples=20_000, rng=0, mode=mode, vectorize=True
    )
    assert_unbiased(estimate, truth)
    assert estimate.stderr < 0.05 * abs(truth)


def test_ravel_copies_what_is_not_contiguous():
    def f(x):
        y = x * 1
        y[::2].ravel()[0] = 9
        y[1:].ravel()[0] = 7
        return y

    np.testing.assert_array_equal(
        sa.jvp(f, (np.ones(4),), (np.ones(4),)), [[1, 7, 1, 1], [1, 0, 1, 1]]
    )
