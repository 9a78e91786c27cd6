import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import stochad as sa
from stochad._ops.indexing import take
from tests.ops.checks import assert_same, run_traced

SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=3)
INDEX_SHAPES = st.sampled_from([(), (1,), (2,), (3, 1), (1, 2)])


@st.composite
def shapes_and_keys(draw):
    shape = draw(SHAPES)
    key, axis, skipped = [], 0, False
    for kind in draw(st.lists(st.sampled_from("aaaiissmnbe"), max_size=5)):
        if kind == "n":
            key.append(None)
        elif kind == "b":
            key.append(draw(st.booleans()))
        elif kind == "e" and not skipped:
            key.append(...)
            axis, skipped = draw(st.integers(axis, len(shape))), True
        elif axis < len(shape):
            n, used = (
                shape[axis],
                draw(st.integers(1, min(2, len(shape) - axis))) if kind == "m" else 1,
            )
            inside = st.integers(-n, n - 1)
            choices = {
                "a": hnp.arrays(np.intp, INDEX_SHAPES, elements=inside),
                "i": inside,
                "m": hnp.arrays(bool, shape[axis : axis + used]),
            }
            key.append(draw(choices.get(kind, st.slices(n))))
            axis += used
    return shape, (*key, *[slice(None)] * (len(shape) - axis) * skipped)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(shapes_and_keys())
def test_indexing_matches_numpy(case):
    shape, key = case
    x = np.arange(np.prod(shape), dtype=float).reshape(shape)
    places = [i for i, item in enumerate(key) if isinstance(item, int | np.ndarray)]

    def with_traced_key(x, *items):
        traced = dict(zip(places, items, strict=True))
        return x[tuple(traced.get(i, item) for i, item in enumerate(key))]

    traced_args = [x, *[np.asarray(key[i]) for i in places]]
    try:
        expected = x[key]
    except IndexError:
        with pytest.raises(sa.InvalidIndexError):
            run_traced(with_traced_key, traced_args)
        return
    assert_same(run_traced(with_traced_key, traced_args)[0], expected)
    value, tangent = sa.jvp(lambda x: x[key], (x,), (-x,))
    assert_same(value, expected)
    assert_same(tangent, -expected)
    assert_same(sa.vmap(lambda x: x[key])(np.stack([x, 2 * x])), np.stack([expected, 2 * expected]))


def test_take_needs_no_trace():
    assert_same(take([[1, 2], [3, 4]], [-1, 0], 1), [[2, 1], [4, 3]])
    with pytest.raises(sa.InvalidIndexError, match="index 2 is out of bounds"):
        take([1, 2], 2)


def test_a_huge_unsigned_index_does_not_wrap_around():
    with pytest.raises(sa.InvalidIndexError):
        take([1, 2], np.uint64(2**64 - 1))
