"""NumPy's functions, written in terms of simpler ones. Like `library`, they are only captured."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._compile.capture.library import bisect, listed


def item(x: Any) -> Any:
    (only,) = np.ravel(x).tolist()
    return only


def mean(a: Any, axis: Any = None, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    sums = np.sum(a, axis, keepdims=keepdims)
    return sums / (np.size(a) // np.size(sums))


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(a, axis)
    a, weights = np.asarray(a), np.asarray(weights)
    assert a.ndim == weights.ndim
    return np.sum(a * weights, axis) / float(np.sum(weights, axis))


def var(a: Any, axis: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    sums = np.sum((a - mean(a, axis, True)) ** 2, axis, keepdims=keepdims)
    return sums / max(np.size(a) // np.size(sums) - ddof, 0)


def std(a: Any, axis: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(var(a, axis, ddof, keepdims))


def median(a: Any) -> Any:
    a = sort(np.ravel(a))
    return (a[(len(a) - 1) // 2] + a[len(a) // 2]) / 2 + 0 * a[-1]


def ptp(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis) - np.min(a, axis)


def count_nonzero(a: Any, axis: Any = None) -> Any:
    return np.sum(np.asarray(a, bool), axis)


def norm(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return np.sqrt(np.sum(np.asarray(x) ** 2, axis, keepdims=keepdims))


def softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


def logsumexp(a: Any) -> Any:
    top = np.max(a)
    assert np.isfinite(top)
    return top + np.log(np.sum(np.exp(a - top)))


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = np.positive(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def rounded(a: Any, decimals: Any = 0) -> Any:
    if np.asarray(a).dtype.kind != "f":
        assert decimals >= 0
        return np.positive(a)
    return np.rint(a) if decimals == 0 else np.rint(a * 10.0**decimals) / 10.0**decimals


def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


def _along(a: Any, axis: Any, key: Any) -> Any:
    return a[(*(slice(None),) * (axis % a.ndim), key)]


def take(a: Any, indices: Any, axis: Any = None) -> Any:
    return np.ravel(a)[indices] if axis is None else _along(np.asarray(a), axis, indices)


def diff(a: Any, axis: Any = -1) -> Any:
    a = np.asarray(a)
    later, earlier = _along(a, axis, slice(1, None)), _along(a, axis, slice(-1))
    return later != earlier if a.dtype == bool else later - earlier


def flip(m: Any, axis: Any = None) -> Any:
    m, back = np.asarray(m), slice(None, None, -1)
    return m[(back,) * m.ndim] if axis is None else _along(m, axis, back)


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    if not isinstance(axis, tuple):
        return _roll(a, shift, axis)
    for own, along in zip(shift, axis, strict=True):
        a = _roll(a, own, along)
    return a


def _roll(a: Any, shift: Any, axis: Any) -> Any:
    cut = -shift % max(a.shape[axis], 1)
    return np.concatenate([_along(a, axis, slice(cut, None)), _along(a, axis, slice(cut))], axis)


def pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    a = np.asarray(array)
    widths = np.broadcast_to(pad_width, (a.ndim, 2)).tolist()
    if mode != "constant":
        for axis, own in enumerate(widths):
            a = _along(a, axis, np.pad(np.arange(a.shape[axis]), own, _copying(mode)))
        return a
    shape = [n + low + high for n, (low, high) in zip(a.shape, widths, strict=True)]
    out = np.full(shape, float(constant_values), a.dtype)
    out[tuple([slice(own[0], own[0] + n) for n, own in zip(a.shape, widths, strict=True)])] = a
    return out


def _copying(mode: Any) -> Any:
    assert mode in ("wrap", "edge", "reflect", "symmetric")
    return mode


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.concatenate([np.ravel(arr), np.ravel(values)])
    return np.concatenate([arr, values], axis)


def delete(arr: Any, obj: Any) -> Any:
    kept = np.ones(np.size(arr), bool)
    kept[obj] = False
    return np.ravel(arr)[kept]


def stack(arrays: Any, axis: Any = 0) -> Any:
    whole = np.array(arrays)
    order = listed(range(1, whole.ndim))
    return whole.transpose([*order[: axis % whole.ndim], 0, *order[axis % whole.ndim :]])


def hstack(tup: Any) -> Any:
    parts = [np.ravel(x) if np.ndim(x) < 2 else x for x in tup]
    return np.concatenate(parts, min(np.ndim(parts[0]) - 1, 1))


def vstack(tup: Any) -> Any:
    return np.concatenate([np.ravel(x)[None] if np.ndim(x) < 2 else x for x in tup])


def column_stack(tup: Any) -> Any:
    return np.concatenate([np.ravel(x)[:, None] if np.ndim(x) < 2 else x for x in tup], 1)


def expand_dims(a: Any, axis: Any) -> Any:
    return np.asarray(a)[(*(slice(None),) * (axis % (np.ndim(a) + 1)), None)]


def tile(A: Any, reps: Any) -> Any:
    assert np.ndim(A) <= 1
    return (np.ravel(A) * np.ones((int(reps), 1), bool)).ravel()


def repeat(a: Any, repeats: Any) -> Any:
    a = np.ravel(a)
    counts = repeats + np.zeros(len(a), int)
    assert np.all(counts >= 0)
    out, filled = np.zeros(np.sum(counts), a.dtype), 0
    for x, n in zip(a, counts, strict=True):
        out[filled : filled + n] = x
        filled += n
    return out


def linspace(start: Any, stop: Any, num: Any = 50) -> Any:
    out = np.arange(num) * ((stop - start) / (num - 1)) + start
    out[-1] = stop
    return out


def sort(a: Any) -> Any:
    a = np.asarray(a)
    return a[np.argsort(a)]


def sort_in_place(a: Any) -> None:
    a[...] = sort(a)


def fill(a: Any, value: Any) -> None:
    a[...] = value


def unique(ar: Any) -> Any:
    a = sort(np.ravel(ar))
    first = np.ones(len(a), bool)
    first[1:] = a[1:] != a[:-1]
    return a[first]


def isin(element: Any, test_elements: Any) -> Any:
    return np.any(np.asarray(element)[..., None] == np.ravel(test_elements), -1)


def array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.asarray(a1) == a2))


def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = np.asarray(x)
    assert np.all(x >= 0)
    size = max(np.max(x) + 1, minlength) if len(x) else minlength
    out = np.zeros(size, int if weights is None else float)
    at(np.add, out, x, 1 if weights is None else weights)
    return out


def at(function: Any, a: Any, indices: Any, b: Any) -> None:
    places = np.ravel(indices)
    assert np.ndim(indices) <= 1 and not isinstance(indices, tuple) and places.dtype != bool
    for i, x in zip(places, b * np.ones(len(places), bool), strict=True):
        a[i] = function(a[i], x)


def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    a, right = np.asarray(a), side == "right"
    if a._is_small:
        edges = np.asarray(v)[..., None] if np.ndim(v) else v
        return np.sum(a <= edges if right else a < edges, -1)
    if not np.ndim(v):
        return np.int64(bisect(a, v, right))
    out = np.zeros(np.size(v), int)
    for i, x in enumerate(np.ravel(v)):
        out[i] = bisect(a, x, right)
    return out.reshape(np.shape(v))


def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    assert bins[0] <= bins[-1]
    return searchsorted(bins, x, "left" if right else "right")


def interp(x: Any, xp: Any, fp: Any) -> Any:
    xp, fp = np.asarray(xp), np.asarray(fp)
    x = clip(x, xp[0], xp[-1])
    k = clip(searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
    assert np.all(xp[k] < xp[k + 1])
    return (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * (x - xp[k]) + fp[k]


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)


def squeeze(a: Any) -> Any:
    lengths = [n for n in np.shape(a) if n != 1]
    return np.reshape(a, lengths) if lengths else np.ravel(a)[..., 0]


def trace(a: Any) -> Any:
    places = np.arange(min(np.shape(a)))
    return np.sum(np.asarray(a)[places, places], 0)


def argwhere(a: Any) -> Any:
    return np.array(np.nonzero(a)).T
