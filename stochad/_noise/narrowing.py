"""A comparison of unseen noise is a draw: of the gap between the thresholds that it lies in.

Each threshold is a *cut* on the scale of the noise's uniform. Earlier comparisons have confined
that to an interval, whose ends have tangents, and within which it is still uniform.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from stochad._core import shape_of
from stochad._kernels.laws import Law
from stochad._noise.families import COIN, GAPS, NEARBY_GAPS
from stochad._noise.forms import Form, Root, cdf, held, over
from stochad._ops.base import Array, Op, Params, cast
from stochad._ops.derivative import draw
from stochad._ops.indexing import take, take_along_axis
from stochad._ops.ordering import sort
from stochad._ops.structural import flat, stretched
from stochad._types import Reals

COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
#: The operations that step at whole numbers plus this much.
ROUNDINGS = {"floor": 0.0, "ceil": 0.0, "trunc": 0.0, "truncate": 0.0, "rint": 0.5}
#: Of a longer table, only the entries next to the noise are looked at.
MOST_SEARCHED = 16
NEIGHBOURS = np.arange(-2, 2)


def compares(op: Op, position: int, params: Params) -> bool:
    """Say whether an operation's result tells nothing of this operand but where it lies."""
    if op.name == "searchsorted":
        return position == 1
    if op.name == "truncate":
        return params["dtype"].kind != "b"
    return op.name in COMPARISONS or op.name in ROUNDINGS


def thresholds(op: Op, noise: Array, other: Array, out: Array) -> tuple[Array, bool]:
    """Return, along a new last axis, what an operation compared with; and if those are `nearby`."""
    if op.name in COMPARISONS:
        return np.expand_dims(other, -1), False
    if op.name in ROUNDINGS:
        shift = ROUNDINGS[op.name]
        return np.expand_dims(np.floor(noise - shift) + shift, -1) + np.arange(2), True
    if (length := shape_of(other)[-1]) <= MOST_SEARCHED:
        return other, False
    places = np.clip(np.expand_dims(out, -1) + NEIGHBOURS, 0, length - 1)
    return take_along_axis(other, places), True


def can_narrow(form: Form) -> bool:
    """Elements that repeat must do so equally often, for their cuts to make a table."""
    if not (form.places.size and form.unseen):
        return False
    return not form.repeats or not np.ptp(np.unique(form.places, return_counts=True)[1])


def narrow(form: Form, cuts: Array, nearby: bool) -> None:
    """Make the draw. `cuts` broadcasts with the form's value, and has one more axis."""
    *shape, width = np.broadcast_shapes((*form.places.shape, 1), shape_of(cuts))
    places, u = form.places, form.z if form.law == Law.UNIFORM else form.uniform_at(form.z)
    if (count := int(np.prod(shape)) * width) == 0:
        return
    if count == places.size and not form.repeats and not nearby:
        places = places.reshape(shape)
        lo, hi = _interval(form.root, places)
        chance = _share(cuts[..., 0], lo, hi)
        below = draw(stretched(_position(u, lo, hi), (*shape,)), chance, family=COIN, number=0)
        _confine(form.root, places, lo, hi, lambda: _beside(below, chance))
        return
    # Each element of the draw gets a row of all the cuts that it meets.
    every = np.broadcast_to(places, shape).ravel()
    places, first = np.unique(every, return_index=True)
    rows = np.argsort(every, kind="stable").reshape(len(places), -1)
    if np.prod(shape_of(cuts)[:-1]) == 1 and len(places) == len(every):
        cuts = np.reshape(cuts, (1, width))
    else:
        cuts = np.reshape(stretched(cuts, (*shape, width)), (-1, width))
        cuts = np.reshape(take(cuts, rows, 0), (len(places), -1))
    lo, hi = _interval(form.root, places)
    ends = _column(lo), _column(hi)
    edges = np.pad(sort(_share(cuts, *ends)), [(0, 0), (1, 1)], constant_values=[(0, 0), (0, 1)])
    gap = draw(
        _position(take(flat(stretched(u, (*shape,))), first), lo, hi),
        edges[:, 1:] - edges[:, :-1],
        family=NEARBY_GAPS if nearby else GAPS,
        number=0,
    )
    _confine(form.root, places, lo, hi, lambda: _around(gap, edges))


def cuts_of(form: Form, thresholds: Array) -> Array:
    beside = Form(form.root, form.places, form.law, None, _column(form.loc), _column(form.scale), 0)
    return form.uniform_at(beside.standardized(cast(thresholds, np.float64)))


def _column(x: Array) -> Array:
    return np.expand_dims(x, -1) if shape_of(x) else x


def _beside(below: Array, chance: Array) -> tuple[Array, Array]:
    return np.where(below, 0.0, chance), np.where(below, chance, 1.0)


def _around(gap: Array, edges: Array) -> tuple[Array, Array]:
    both = take_along_axis(edges, np.expand_dims(gap, -1) + np.arange(2))
    return both[:, 0], both[:, 1]


def _share(cut: Array, lo: Array, hi: Array) -> Array:
    return cut if _is_whole(lo) else cdf(Law.UNIFORM)(over(cut - lo, hi - lo))


def _position(u: Array, lo: Array, hi: Array) -> Array:
    return u if _is_whole(lo) else held(_share(u, held(lo), held(hi)))


def _is_whole(lo: Array) -> bool:
    return type(lo) is float


def _interval(root: Root, places: Reals) -> tuple[Array, Array]:
    latest = np.asarray(root.latest[places])
    ends: tuple[Array, Array] = 0.0, 1.0
    for k in np.unique(latest[latest > 0]).tolist():
        own = latest == k
        lo, hi = (take(x, np.where(own, root.slot[places], 0)) for x in root.intervals[k - 1]())
        ends = (lo, hi) if own.all() else (np.where(own, lo, ends[0]), np.where(own, hi, ends[1]))
    return ends


def _confine(
    root: Root, places: Reals, lo: Array, hi: Array, shares: Callable[[], tuple[Array, Array]]
) -> None:
    """Note the new intervals. Most are never needed, so they are worked out on demand."""
    # An interval must not hold the root, which would make a cycle for the garbage collector.
    root.intervals.append(functools.cache(functools.partial(_ends, lo, hi, shares)))
    root.latest[places] = len(root.intervals)
    root.slot[places] = np.arange(places.size).reshape(places.shape)


def _ends(lo: Array, hi: Array, shares: Callable[[], tuple[Array, Array]]) -> tuple[Array, Array]:
    low, high = (flat(x if _is_whole(lo) else lo + (hi - lo) * x) for x in shares())
    return low, high
