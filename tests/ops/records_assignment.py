"""Records of writing to arrays. Each writes to a copy of its first argument."""

import numpy as np

from stochad._core import Traced
from stochad._ops.assignment import last_writer
from stochad._ops.structural import patch
from tests.ops.records_base import M, S, T, V, flags, real, record, whole


def writing(name, write, *args, bad=(), **options):
    def on_a_copy(write):
        def function(x, *others):
            # NumPy has no hook for a traced value that is stored in a plain array.
            y = np.array(x, like=next((a for a in others if isinstance(a, Traced)), x))
            write(y, *others)
            return y

        return function

    record(name, on_a_copy(write), *args, bad=tuple(map(on_a_copy, bad)), **options)


def last_positions(targets):
    out = np.full((len(targets), 4), -1)
    for row, named in zip(out, targets, strict=True):
        row[named] = range(len(named))
    return out


record("last_writer", lambda t: last_writer(t, size=4), whole(2, 5), reference=last_positions)
record(
    "patches that overlap",
    lambda x, y: patch(x, y, keys=((slice(0, 2),), (slice(1, 3),)), shape=(4,)),
    real(2),
    real(2),
    reference=lambda x, y: np.pad(x.reshape(2), (0, 2)) + np.pad(y, 1),
)

writing(
    "set a slice",
    lambda y, v: y.__setitem__(np.s_[1:, ::2], v),
    M,
    real(2),
    bad=(lambda y, v: y.__setitem__(0, v), lambda y, v: y.__setitem__(3, 0)),
)
writing("set a row", lambda y, i, v: y.__setitem__(i, v), M, 1, real(4))
writing("set an element", lambda y, i, v: y.__setitem__((1, i), v), M, -2, S)
writing(
    "set repeated indices",
    lambda y, i, v: y.__setitem__(i, v),
    V,
    [1, 3, 1, -2],
    real(4),
    bad=(lambda y, i, v: y.__setitem__(i + 3, v), lambda y, i, v: y.__setitem__(i, v[:3])),
)
writing("set indices apart", lambda y, i: y.__setitem__(np.s_[1, :, i], y[0, :, 0]), T, [3, 0])
writing(
    "set under a mask",
    lambda y, m, v: y.__setitem__(m, v),
    T,
    flags(2, 3),
    real(4),
    bad=(lambda y, m, v: y.__setitem__(m.T, v), lambda y, m, v: y.__setitem__(m, v[:3])),
)
writing("set masked columns", lambda y, m, v: y.__setitem__((1, ..., m), v), T, flags(4), S)
writing("set each masked", lambda y, m, v: y.__setitem__(m, v), V, flags(5), real(3), static=(1,))
writing("set through a row", lambda y, i, v: y[i[()]].__setitem__(slice(1, 3), v), M, 2, S)
writing("fill a row", lambda y, v: y[1].fill(v), M, S)
for ufunc in (np.add, np.subtract, np.multiply, np.maximum, np.minimum):
    writing(f"{ufunc.__name__}.at", ufunc.at, V, [4, 0, 4, 2, -1], real(5))
writing("add.at of rows", np.add.at, M, [2, 2, 0], real(4))
writing("sin.at", np.sin.at, V, [4, 0, 4])
writing("put", np.put, M, [7, -1, 7], real(2), bad=(lambda y, i, v: np.put(y, i + 5, v),))
writing("put method", lambda y, i, v: y.T.put(i, v, mode="wrap"), M, [14, 3], S)
writing("copyto", lambda y, v, m: np.copyto(y, v, where=m), M, real(4), flags(3, 1))
writing("putmask", np.putmask, M, flags(3, 4), real(5))
writing("fill_diagonal", lambda y, v: np.fill_diagonal(y, v, wrap=True), real(6, 2), real(3))
writing("put_along_axis", lambda y, i, v: np.put_along_axis(y, i, v, 1), M, whole(3, 2), real(2))
