"""Records of making and converting arrays."""

import numpy as np

from tests.ops.records_base import M, V, fact, record, whole

for name, args in {
    "zeros": [(2, 1)],
    "ones": [2, int],
    "full": [(2,), 1.5],
    "arange": [1, 7, 2],
    "eye": [2, 3],
    "identity": [2],
    "tri": [2],
    "array": [[1, 2]],
    "asarray": [[1, 2], np.float32],
    "fromfunction": [np.add, (2, 2)],
    "frombuffer": [b"ab", np.uint8],
    "fromiter": [[1, 2], int],
    "loadtxt": [["1 2"]],
    "genfromtxt": [["1 2"]],
}.items():
    function = getattr(np, name)
    record(f"{name} like", lambda x, f=function, args=args: f(*args, like=x), V)
record("fromstring like", lambda x: np.fromstring("1 2", sep=" ", like=x), V)
record("fromfile like", lambda x: np.fromfile(__file__, np.uint8, 4, like=x), V)
record("empty", lambda x: np.empty((2, 0), like=x), V)
record("array of traced values", lambda x: np.array([[x[0], 1], x[1:3]], ndmin=3, like=x), V)
record("asarray", lambda x: np.asarray(x, like=x) * np.asanyarray(x, float, like=x), V)
record("ascontiguousarray", lambda x: np.ascontiguousarray(x[0], like=x), V)
record(
    "full of a traced value",
    lambda x: np.full((2, 5), x, like=x),
    V,
    bad=(lambda x: np.full(2, x, like=x),),
)
record("zeros_like", lambda x: np.zeros_like(x) + np.ones_like(x, shape=(2, 1)), V)
record("empty_like", lambda x: np.empty_like(x, bool, shape=0), V)
record("full_like", lambda x: np.full_like(x, x[0]) + np.full_like(x, 2.5), V)
record("copy", lambda x: np.copy(x) * x.copy(), M)
record(
    "astype float",
    lambda x: np.astype(x, np.float64),
    M,
    bad=(lambda x: x.astype(int, casting="safe"),),
)
record("astype steps", lambda x: x.astype(np.int32) + x.astype(bool), M)
record("astype of counts", lambda x: x.astype(np.float32), whole(3))
record(
    "item",
    lambda x: np.multiply(x.item(5), x.item(1, 2), dtype=float) + x[:1, 0].item(),
    M,
    bad=(lambda x: x.item(),),
)
record("tolist", lambda x: np.array(x.tolist(), x.dtype, like=x), M)
record(
    "real parts", lambda x: np.real(x) * x.real * x.conj() * x.conjugate() + np.imag(x) + x.imag, V
)
record("shape", lambda x: fact([np.shape(x), np.ndim(x), np.size(x), np.size(x, 1), x.nbytes]), M)
record(
    "type",
    lambda x: fact([np.result_type(x, 1.0), np.iscomplexobj(x), np.isrealobj(x), x.itemsize]),
    M,
)


def filled(x):
    y = x.copy()
    y[1:].fill(x[0])
    return y


record("fill", filled, V)
