"""Values that are a location plus a scale times one draw, which nothing has looked at yet."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from stochad._core import Traced, shape_of
from stochad._kernels import laws
from stochad._kernels.laws import Change, Law, Status
from stochad._modes.triple import tangent_in
from stochad._ops.base import Array, Elementwise, Op, Params, Shape
from stochad._ops.structural import stretched
from stochad._types import Plain, Reals

#: The operations that pick elements of their first operand.
SELECTIONS = ("getitem", "reshape", "transpose", "gather", "broadcast")
#: The functions that may turn one law into another, by their operations' names.
CHANGES = {
    "log": Change.LOG,
    "log1p": Change.LOG1P,
    "reciprocal": Change.INVERSE,
    "ndtri": Change.PROBIT,
    "logit": Change.LOGIT,
}
#: Drops a tangent that the score accounts for.
held = Elementwise(lambda x: x, None, name="held")


def moves(x: Array) -> bool:
    return (tangent := tangent_in(x)) is not None and bool(np.any(tangent))


class Root:
    """What has become of each element of one draw. All the samples of a batch fare alike."""

    def __init__(self, size: int, number: int, site: int) -> None:
        self.number, self.site = number, site
        self.status = np.zeros(size, np.int8)
        #: The generation that was absorbed, or that stands for the comparison that cut.
        self.culprit = np.zeros(size, np.intp)
        #: Each gives the ends to which a comparison confined some elements' uniforms.
        self.intervals: list[Callable[[], tuple[Array, Array]]] = []
        #: For each element: its latest interval, counted from 1, and its place in that.
        self.latest, self.slot = np.zeros((2, size), np.intp)


@dataclasses.dataclass(frozen=True, slots=True)
class Form:
    """loc + scale * z. Forms of one *generation* differ by constants, and so absorb alike."""

    root: Root
    places: Reals  # in the root, with the value's shape
    law: int
    z: Array
    loc: Array
    scale: Array
    generation: int
    reflected: bool = False  # whether z falls as the root's uniform rises
    repeats: bool = False

    @staticmethod
    def of(root: Root, shape: Shape, law: int, z: Array, loc: Array, scale: Array) -> Form:
        places = np.arange(math.prod(shape)).reshape(shape)
        return Form(root, places, law, z, loc, scale, root.number)

    @property
    def status(self) -> Reals:
        return np.asarray(self.root.status[self.places])

    @property
    def unseen(self) -> bool:
        """Whether nothing but comparisons has looked at these elements."""
        status = self.status
        return not np.any((status == Status.USED) | (status == Status.ABSORBED))

    @property
    def absorbs(self) -> bool:
        """Whether its tangent can go to the score. That must not move an end of its range."""
        if self.repeats or self.law < Law.EXPONENTIAL or self.status.any():
            return False
        return self.law > Law.EXPONENTIAL or not moves(self.loc)

    def selected(self, op: Op, indices: list[Array], params: Params) -> Form:
        def pick(x: Array) -> Array:
            return op(stretched(x, self.places.shape), *indices, **params) if shape_of(x) else x

        places = np.asarray(op.impl(self.places, *indices, **params))
        may_repeat = self.repeats or op.name in ("gather", "broadcast")
        return dataclasses.replace(
            self,
            places=places,
            z=pick(self.z),
            loc=pick(self.loc),
            scale=pick(self.scale),
            repeats=may_repeat and np.unique(places).size < places.size,
        )

    def extended(self, name: str, position: int, other: Array, shape: Shape) -> Form | None:
        """Return the form of an operation's result, of which this is the operand at `position`."""
        loc, scale = self.loc, self.scale
        if name in CHANGES or (name == "divide" and position):
            return self._changed(CHANGES.get(name, Change.INVERSE), 1.0 if other is None else other)
        if name == "negative" or (name == "subtract" and position):
            loc, scale = -loc, -scale
        if name in ("add", "subtract"):
            loc = loc - other if name == "subtract" and not position else loc + other
        elif name in ("multiply", "divide"):
            apply = np.multiply if name == "multiply" else np.divide
            loc, scale = loc if _is(loc, 0) else apply(loc, other), apply(scale, other)
        elif name != "negative":
            return None
        places = np.broadcast_to(self.places, shape)
        repeats = self.repeats or places.size != self.places.size
        return dataclasses.replace(self, places=places, loc=loc, scale=scale, repeats=repeats)

    def _changed(self, change: int, top: Array) -> Form | None:
        if any(isinstance(x, Traced) or shape_of(x) for x in (self.loc, self.scale, top)):
            return None
        found = laws.converted(self.law, self.reflected, self.loc, self.scale, change, top)
        if found is None:
            return None
        law, reflected, loc, scale = found
        return dataclasses.replace(self, law=law, reflected=reflected, loc=loc, scale=scale, z=None)

    def uniform_at(self, z: Array) -> Array:
        """Return the root's uniform for a standard value."""
        u = cdf(self.law)(z)
        return 1 - u if self.reflected else u

    def standardized(self, x: Array) -> Array:
        x = x if _is(self.loc, 0) else x - self.loc
        return x if _is(self.scale, 1) else over(x, self.scale)


def _is(x: Array, number: float) -> bool:
    return isinstance(x, (int, float)) and x == number


def _over(x: Plain, y: Plain) -> Reals:
    with np.errstate(all="ignore"):
        return np.where(y == 0, np.inf, np.divide(x, y, dtype=float))[()]


#: A quotient that may well be infinite: a value with no noise in it lies on one side of any cut.
over = Elementwise(_over, lambda y: 1 / y, lambda y, out: -out / y, name="over", selects=True)


@functools.cache
def cdf(law: int) -> Elementwise:
    density = Elementwise(functools.partial(laws.density, law), None, name="density")
    return Elementwise(
        functools.partial(laws.cdf, law), lambda x: density(x), name="cdf", selects=True
    )
