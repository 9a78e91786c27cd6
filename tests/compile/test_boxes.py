"""Arrays with no axes, which `+=` changes for all who hold them."""

import types

import numpy as np
import pytest

import stochad as sa
from tests.compile.agreement import check_values

MAKERS = {
    "where": lambda x: np.where(x > 1, x, 2 * x),
    "array": lambda x: np.array(x),
    "asarray": lambda x: np.asarray(np.asarray(x)),
    "like": lambda x: np.ones_like(x),
    "astype": lambda x: np.array(x).astype(float),
}


def by_a_name(x, k):
    y = x
    y += 1


def on_one_path(x, k):
    y = x if k else 0.0
    y += 1


def in_a_later_round(x, k):
    y = 0.0
    for _ in range(k + 1):
        y += 1
        y = x


def in_a_dict(x, k):
    table = {"a": x, "b": 1.0}
    table["ab"[k % 2]] += 1


def in_a_growing_list(x, k):
    items = [x for _ in range(k + 1)]
    items[0] += 1


def in_an_object(x, k):
    holder = types.SimpleNamespace(x=x)
    holder.x += 1


def as_the_greater(x, k):
    y = max(x, 0.1)
    y += 1


def picked_from_a_tuple(x, k):
    y = (x, 0.5, 0.7)[k]
    y += 1


CHANGES = [
    *(by_a_name, on_one_path, in_a_later_round, in_a_dict, in_a_growing_list, in_an_object),
    *(as_the_greater, picked_from_a_tuple),
]


def changing(make, change):
    def program(p, rng):
        k = rng.binomial(2, p)
        x = make(k + p)
        change(x, k)
        return x * 1

    return program


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("maker", MAKERS)
def test_a_change_under_another_name_is_refused(maker, change):
    with pytest.raises(sa.UnsupportedOperationError, match="no axes"):
        sa.derivative_estimate(changing(MAKERS[maker], change), 0.4, samples=10, compile=True)


@pytest.mark.parametrize("change", CHANGES)
def test_a_number_is_not_changed(change):
    check_values(changing(lambda x: np.float64(np.where(x > 1, x, 2 * x)), change), 0.4)


@pytest.mark.parametrize("maker", MAKERS)
def test_one_holder_may_update_it(maker):
    make = MAKERS[maker]

    def program(p, rng):
        x, state = make(p + rng.poisson(1)), np.full(2, p)
        for _ in range(rng.poisson(3)):
            x += rng.binomial(1, p)
            x = np.where(x > 3, x - 2, x)
            x *= p
            state[..., 0] += x
        return x + state[0]

    check_values(program, 0.4)


def through_a_view(p, rng):
    state = np.array([rng.poisson(p), p])
    first = state[..., 0]
    first += 1
    return state[0]


def behind_a_view(p, rng):
    state = np.array([rng.poisson(p) + p])
    first = state.squeeze()
    state[0] += 1
    return first * 1


@pytest.mark.parametrize("program", [through_a_view, behind_a_view])
def test_a_view_of_one_element_is_not_taken_for_a_copy(program):
    with pytest.raises(sa.UnsupportedOperationError, match="no axes"):
        sa.derivative_estimate(program, 0.4, samples=10, compile=True)
