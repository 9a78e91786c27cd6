"""`einsum` and other products, written with sums and matrix products.

No operation sees the whole contraction, so the rows of a result keep their own jumps.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from stochad._core import dtype_of, operand, shape_of
from stochad._errors import InvalidValueError
from stochad._ops.base import Array, Out, cast
from stochad._ops.dispatch import deliver, fresh
from stochad._ops.elementwise import multiply
from stochad._ops.linalg import matmul
from stochad._ops.registry import Registry
from stochad._ops.shape import cast_by_rule
from stochad._ops.structural import with_axes, with_shape
from stochad._types import Casting

NUMPY = Registry()
implements = NUMPY.implements

#: Letters, and negative numbers for the axes under an ellipsis, counted from its right end.
Labels = tuple[Any, ...]
Term = tuple[Array, Labels]
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(item is ... or 0 <= operator.index(item) < len(_LETTERS) for item in sublist):
        raise InvalidValueError(f"einsum's subscripts must be from 0 to {len(_LETTERS) - 1}")
    return "".join("..." if item is ... else _LETTERS[item] for item in sublist)


def _labels(text: str, spare: int) -> Labels:
    before, dots, after = text.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise InvalidValueError(f"einsum's subscripts are letters and one '...', and got {text!r}")
    return (*before, *range(-spare if dots else 0, 0), *after)


@functools.lru_cache(maxsize=256)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    """Return the labels of each operand's axes, and of the result's."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    spare = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=False)]
    inputs = [_labels(text, count) for text, count in zip(texts, spare, strict=False)]
    if len(texts) != len(ranks) or tuple(map(len, inputs)) != ranks:
        raise InvalidValueError(f"the subscripts {left!r} don't fit operands with {ranks} axes")
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = _labels(right, max(spare))
    if len(set(output)) < len(output) or not set(output) <= set().union(*inputs):
        raise InvalidValueError(f"each subscript of {right!r} must be distinct, and in an operand")
    if max(spare) and "..." not in right:
        raise InvalidValueError(f"the result {right!r} needs '...' for the axes that broadcast")
    return inputs, output


def _simplified(x: Array, labels: Labels) -> Term:
    """Take the diagonals of repeated labels, and drop the axes of length 1, which broadcast."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        if x.shape[pair[0]] != x.shape[pair[1]]:
            raise InvalidValueError(f"the axes labelled {repeated[0]!r} differ in one operand")
        x = np.diagonal(x, 0, *pair)
        labels = (*[label for axis, label in enumerate(labels) if axis not in pair], repeated[0])
    kept = {label: n for label, n in zip(labels, shape_of(x), strict=True) if n != 1}
    return with_shape(x, tuple(kept.values())), tuple(kept)


def _summed(term: Term, needed: set[Any]) -> Term:
    x, labels = term
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    if axes:
        x = cast(np.sum(x, axes), dtype_of(x))
    return x, tuple(label for label in labels if label in needed)


def _grouped(term: Term, groups: Sequence[Sequence[Any]], sizes: dict[Any, int]) -> Array:
    """Return the array with one axis for each group, which merges the labels that it has."""
    x, labels = term
    groups = [[label for label in group if label in labels] for group in groups]
    x = with_axes(x, tuple(labels.index(label) for group in groups for label in group))
    return with_shape(x, tuple(math.prod(sizes[label] for label in group) for group in groups))


def _contract(a: Term, b: Term, needed: set[Any], sizes: dict[Any, int]) -> Term:
    a, b = _summed(a, needed | set(b[1])), _summed(b, needed | set(a[1]))
    stack = [label for label in a[1] if label in b[1] and label in needed]
    inner = [label for label in a[1] if label not in needed]
    rows = [label for label in a[1] if label not in b[1]]
    columns = [label for label in b[1] if label not in a[1]]
    labels, lead = (*stack, *rows, *columns), [stack] if stack else []
    product = (matmul if inner else multiply)(
        _grouped(a, [*lead, rows, inner], sizes), _grouped(b, [*lead, inner, columns], sizes)
    )
    return with_shape(product, tuple(sizes[label] for label in labels)), labels


def _next_pair(terms: Sequence[Term], output: Labels, sizes: dict[Any, int]) -> tuple[int, int]:
    """Choose the two terms whose product is the smallest, next to what it replaces."""

    def growth(pair: tuple[int, int]) -> int:
        needed = set(output).union(*[term[1] for k, term in enumerate(terms) if k not in pair])
        a, b = (set(terms[k][1]) for k in pair)
        new, *old = (math.prod(sizes[label] for label in x) for x in ((a | b) & needed, a, b))
        return new - sum(old)

    return min(itertools.combinations(range(len(terms)), 2), key=growth)


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Out = None,
    dtype: DTypeLike | None = None,
    casting: Casting = "safe",
    optimize: Any = False,
) -> Array:
    if isinstance(operands[0], str):
        subscripts, *arrays = operands
    else:
        subscripts, arrays = ",".join(map(_spelled, operands[1::2])), list(operands[:-1:2])
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    arrays = [operand(x) for x in arrays]
    inputs, output = _parse(subscripts, tuple(len(shape_of(x)) for x in arrays))
    if dtype is None:
        dtype = np.result_type(*map(dtype_of, arrays if out is None else [*arrays, out]))
    arrays = [cast(cast_by_rule(x, dtype, casting), dtype) for x in arrays]
    terms = [_simplified(x, labels) for x, labels in zip(arrays, inputs, strict=True)]
    sizes: dict[Any, int] = {}
    for x, labels in terms:
        for label, length in zip(labels, shape_of(x), strict=True):
            if sizes.setdefault(label, length) != length:
                raise InvalidValueError(
                    f"the shapes {[shape_of(x) for x in arrays]} don't broadcast as {subscripts!r}"
                )
    while len(terms) > 1:
        i, j = _next_pair(terms, output, sizes)
        b, a = terms.pop(j), terms.pop(i)
        terms.append(_contract(a, b, set(output).union(*[term[1] for term in terms]), sizes))
    result = _grouped(_summed(terms[0], set(output)), [[label] for label in output], sizes)
    if len(arrays) == 1 and out is None and set(inputs[0]) <= set(output):
        return _as_view(operands[isinstance(operands[0], str)], inputs[0], output, result)
    return deliver(fresh(result), out)


def _as_view(x: Array, labels: Labels, output: Labels, result: Array) -> Array:
    """Return a result that only rearranges x, so that a write to it reaches x as in NumPy."""
    if dtype_of(x) != dtype_of(result) or not labels:
        return fresh(result)
    if len(labels) == len(output):
        return np.transpose(x, [labels.index(label) for label in output])
    return result


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Array], *, out: Out = None) -> Array:
    factors = [operand(x) for x in arrays]
    if len(factors) < 2:
        raise InvalidValueError("multi_dot needs at least two arrays")
    ranks = [len(shape_of(x)) for x in factors]
    if len(factors) > 2 and not ({ranks[0], ranks[-1]} <= {1, 2} and set(ranks[1:-1]) == {2}):
        raise np.linalg.LinAlgError("multi_dot takes matrices, and vectors at the two ends alone")

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """Return the multiplications that these factors need, and where to split them."""
        if stop - start == 1:
            return 0, start
        ends = math.prod(shape_of(factors[start])[:-1] + shape_of(factors[stop - 1])[1:])
        return min(
            (cheapest(start, k)[0] + cheapest(k, stop)[0] + ends * len(factors[k]), k)
            for k in range(start + 1, stop)
        )

    def product(start: int, stop: int) -> Array:
        if stop - start == 1:
            return factors[start]
        k = start + 1 if stop - start == 2 else cheapest(start, stop)[1]
        return np.dot(product(start, k), product(k, stop))

    return deliver(product(0, len(factors)), out)


@implements(np.kron)
def _kron(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = operand(a), operand(b)
    rank = max(len(shape_of(a)), len(shape_of(b)))
    left, right = ((1,) * (rank - len(shape_of(x))) + shape_of(x) for x in (a, b))
    a = with_shape(a, tuple(n for length in left for n in (length, 1)))
    b = with_shape(b, tuple(n for length in right for n in (1, length)))
    return with_shape(multiply(a, b), tuple(map(operator.mul, left, right)))


@implements(np.cross)
def _cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(operand(a), axisa, -1), np.moveaxis(operand(b), axisb, -1)
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise InvalidValueError("a cross product needs vectors of length 2 or 3")
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (
        np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 1)]) if x.shape[-1] == 2 else x for x in (a, b)
    )
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead], -1, axisc)


@implements(np.linalg.cross)
def _cross_in_space(x1: ArrayLike, x2: ArrayLike, *, axis: int = -1) -> Array:
    if any(shape_of(operand(x))[axis] != 3 for x in (x1, x2)):
        raise InvalidValueError("np.linalg.cross needs vectors of length 3")
    return _cross(x1, x2, axis=axis)


@implements(np.linalg.vecdot)
def _vecdot(x1: ArrayLike, x2: ArrayLike, *, axis: int = -1) -> Array:
    a, b = (np.moveaxis(operand(x), axis, -1) for x in (x1, x2))
    return (a[..., None, :] @ b[..., None])[..., 0, 0][()]


def _matvec(a: Array, x: Array) -> Array:
    a, x = operand(a), operand(x)
    normalize_axis_index(-2, len(shape_of(a)))
    return (a @ np.expand_dims(x, -1))[..., 0]


def _vecmat(x: Array, a: Array) -> Array:
    a, x = operand(a), operand(x)
    normalize_axis_index(-2, len(shape_of(a)))
    return (np.expand_dims(x, -2) @ a)[..., 0, :]


NUMPY.ufuncs[np.vecdot] = _vecdot
NUMPY.ufuncs[np.matvec] = _matvec
NUMPY.ufuncs[np.vecmat] = _vecmat
