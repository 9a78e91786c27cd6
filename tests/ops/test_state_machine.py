"""Random programs of views and writes, which must do what they do in NumPy."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from hypothesis.stateful import RuleBasedStateMachine, rule
from numpy.testing import assert_allclose, assert_array_equal

import stochad as sa

POINTS = np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 4))
NUMBERS = st.integers(0, 11)
# What a step may use as a key. Under vmap these differ between the rows, and so stay traced.
PICKS = np.array([[0, 5, 5, 2, 7, 1, 3, 4, 6, 9, 8, 1], [1, 1, 4, 3, 0, 0, 2, 8, 5, 7, 7, 6]])


def index(picks, a, k, count=None):
    return (picks[k] if count is None else np.roll(picks, k)[:count]) % len(a)


def mask(picks, a, k):
    return picks[(np.arange(a.size) + k) % 12].reshape(a.shape) % 2 == 0


def values(b, shape):
    return np.ravel(b)[np.arange(np.prod(shape, dtype=int)) % b.size].reshape(shape) * 0.75


def set_slice(a, b, picks, k):
    a[k % len(a) :] = values(b, a.shape[1:])


def set_overlapping(a, b, picks, k):
    a[1:] = a[:-1]


def set_item(a, b, picks, k):
    a[index(picks, a, k)] = values(b, a.shape[1:])


def set_fancy(a, b, picks, k):
    a[index(picks, a, k, 3)] = values(b, (3, *a.shape[1:]))


def set_mask(a, b, picks, k):
    a[mask(picks, a, k)] = values(b, ())


def set_all(a, b, picks, k):
    a[...] = values(b, a.shape[::-1]).T


def add_in_place(a, b, picks, k):
    a += values(b, a.shape)


def scale_item(a, b, picks, k):
    a[index(picks, a, k)] *= np.sin(values(b, ()))


def multiply_out(a, b, picks, k):
    np.multiply(a, np.cos(values(b, a.shape)), out=a, where=mask(picks, a, k))


def add_at(a, b, picks, k):
    np.add.at(a, index(picks, a, k, 4), values(b, (4, *a.shape[1:])))


WRITES = [set_slice, set_overlapping, set_item, set_fancy, set_mask, set_all]
WRITES += [add_in_place, scale_item, multiply_out, add_at]
DERIVED = [
    lambda a, picks, k: a.T,
    lambda a, picks, k: a.T * 1,
    lambda a, picks, k: a.copy(),
    lambda a, picks, k: a[::-1],
    lambda a, picks, k: a[None][index(picks, [0], k)] if a.ndim == 1 else a[index(picks, a, k)],
    lambda a, picks, k: a[index(picks, a, k, 2)].copy(),
    lambda a, picks, k: a.reshape(-1),
]


def run(steps, x, picks):
    arrays = [x * 1]
    for step in steps:
        step(arrays, picks)
    return np.concatenate([np.ravel(a) for a in arrays])


class Program(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.steps, self.arrays = [], [POINTS[0] * 1]

    def add(self, step):
        self.steps.append(step)
        step(self.arrays, PICKS[0])

    @rule(data=st.data(), i=NUMBERS)
    def slice(self, data, i):
        i %= len(self.arrays)
        a = self.arrays[i]
        key = data.draw(hnp.basic_indices(a.shape, max_dims=3, allow_newaxis=True))
        if np.ndim(a[key]) and np.size(a[key]):
            self.add(lambda arrays, picks: arrays.append(arrays[i][key]))

    @rule(derive=st.sampled_from(DERIVED), i=NUMBERS, k=NUMBERS)
    def derive(self, derive, i, k):
        i %= len(self.arrays)
        self.add(lambda arrays, picks: arrays.append(derive(arrays[i], picks, k)))

    @rule(write=st.sampled_from(WRITES), i=NUMBERS, j=NUMBERS, k=NUMBERS)
    def write(self, write, i, j, k):
        i, j = i % len(self.arrays), j % len(self.arrays)
        self.add(lambda arrays, picks: write(arrays[i], arrays[j], picks, k))

    def teardown(self):
        def function(x, picks=PICKS[0]):
            return run(self.steps, x, picks)

        points, direction = POINTS.copy(), POINTS[1] - 1
        rows = list(zip(POINTS, PICKS, strict=True))
        expected = np.stack([function(*row) for row in rows])
        # A complex step gives NumPy's own derivative, to within rounding.
        slopes = np.stack([function(x + 1e-30j * direction, k).imag * 1e30 for x, k in rows])
        weights = np.cos(np.arange(expected.shape[1]))
        close = {"rtol": 1e-10, "atol": 1e-10}

        assert_allclose(
            sa.jvp(function, (points[0],), (direction,)), (expected[0], slopes[0]), **close
        )
        value, pull = sa.vjp(function, points[0])
        assert_allclose(value, expected[0], **close)
        assert_allclose(np.sum(pull(weights)[0] * direction), weights @ slopes[0], **close)

        def batched(x):
            return sa.vmap(function)(x, PICKS)

        both = np.stack([direction, direction])
        assert_allclose(sa.jvp(batched, (points,), (both,)), (expected, slopes), **close)
        gradient = sa.grad(lambda x: np.sum(batched(x) * weights))(points)
        assert_allclose(np.sum(gradient * both, axis=(1, 2)), slopes @ weights, **close)
        assert_array_equal(points, POINTS)


TestProgram = Program.TestCase
TestProgram.settings = settings(max_examples=60, stateful_step_count=14)
