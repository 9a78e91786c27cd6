"""Follows each continuous draw up to its first use, so that a threshold on it can be scored.

Until then the draw, and what arithmetic makes of it, have their ordinary tangents. A comparison
*narrows* the draw. Any other use *absorbs* the tangent, if it can: the value counts as a draw at
its own location and scale, and gives its tangent to the score. Another value made from that draw
would then have the wrong tangent, so to use one is an obstacle. It names a site, which the next
run *spares*: an operation there uses its operand, where it would have followed it.

`stochad._quick.noise` has the same rules for one sample.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NoReturn

import numpy as np

from stochad._core import Trace, Traced, dtype_of, primal, shape_of
from stochad._errors import user_line
from stochad._families import ContinuousFamily
from stochad._kernels.laws import Law, Status
from stochad._modes.annotated import Annotated, annotated
from stochad._modes.sites import Sites
from stochad._modes.triple import TripleTrace, tangent_in
from stochad._noise import narrowing
from stochad._noise.families import Placed
from stochad._noise.forms import SELECTIONS, Form, Root, held, moves
from stochad._obstacles import NoiseReused
from stochad._ops.alias import copy
from stochad._ops.base import FLOAT64, Array, Elementwise, Op, Params, Shape
from stochad._ops.derivative import draw, noise
from stochad._random.continuous import LocationScale
from stochad._random.source import Source

_is_zero = Elementwise(lambda x: x == 0, None, name="is_zero")


class NoiseTrace(Trace):
    """It lies above a run's other traces, and holds only the values that have a form."""

    def __init__(
        self,
        triples: TripleTrace,
        sites: Sites,
        absorbs: bool,
        narrows: bool,
        spared: frozenset[str],
    ) -> None:
        """Only if it `absorbs` does it follow more than uniforms. See `Plan` for the rest."""
        self.triples, self.sites, self.spared = triples, sites, spared
        self.absorbs, self.narrows = absorbs, narrows
        self.origins: list[int] = []  # the site at which each generation began

    def draw(
        self, source: Source, family: ContinuousFamily, shape: Shape, *params: Array
    ) -> Array | None:
        """Return a draw that is followed, or None."""
        if not isinstance(family, LocationScale):
            return None
        if not (self.absorbs or family.law == Law.UNIFORM) or self._is_spared():
            return None
        params = tuple([copy(self.used(x)) for x in params])
        u = noise(source.take(shape), *params, family=family, number=source.draws)
        z, (loc, scale) = family.standard(u), family.placement(*params)
        root = Root(math.prod(shape), self._generation(), self.sites.here())
        form = Form.of(root, shape, family.law, z, loc, scale)
        return annotated(self, family.placed(z, loc, scale), form)

    def _is_spared(self) -> bool:
        return bool(self.spared) and self.sites.names[self.sites.here()] in self.spared

    def _generation(self) -> int:
        self.origins.append(self.sites.here())
        return len(self.origins) - 1

    def process(self, op: Op, args: list[Array], params: Params) -> Array:
        own = [i for i, x in enumerate(args) if self._owns(x)]
        # Of two, a uniform is followed, or else the later draw.
        at = max(own, key=lambda i: (args[i]._note.law == Law.UNIFORM, args[i]._note.root.number))
        values = [x._value if i == at else self.used(x) for i, x in enumerate(args)]
        out = None if self._is_spared() else self._follow(op, args[at]._note, at, values, params)
        if out is None:
            values[at] = self.used(args[at])
            return op(*values, **params)
        return out

    def _follow(
        self, op: Op, form: Form, at: int, values: list[Array], params: Params
    ) -> Array | None:
        if op.name in SELECTIONS:
            if at or any(isinstance(index, Traced) for index in values[1:]):
                return None
            out = op(*values, **params)
            return self._keeping(form, values[0], form.selected(op, values[1:], params), out)
        if len(values) > 2 or not form.unseen:
            return None
        other = values[1 - at] if len(values) == 2 else None
        if narrowing.compares(op, at, params):
            return self._narrow(op, form, at, values, other, params)
        if not isinstance(op, Elementwise):
            return None
        shape = np.broadcast_shapes(*map(shape_of, values))
        with np.errstate(all="ignore"):
            made = form.extended(op.name, at, other, shape)
        if made is None or not (self.absorbs or made.law == Law.UNIFORM):
            return None
        out = op(*values, **params)
        if made.z is None:
            made = dataclasses.replace(made, z=made.standardized(out))
        if tangent_in(other) is not None:
            made = dataclasses.replace(made, generation=self._generation())
        return self._keeping(form, values[at], made, out)

    def _keeping(self, form: Form, value: Array, made: Form, out: Array) -> Array | None:
        """Return a result with its form, unless a tangent that it repeats can be absorbed first."""
        if dtype_of(out) != FLOAT64 or (made.repeats and form.absorbs and moves(value)):
            return None
        return annotated(self, out, made)

    def _narrow(
        self, op: Op, form: Form, at: int, values: list[Array], other: Array, params: Params
    ) -> Array | None:
        value, status = values[at], form.status
        needed = moves(other) or (moves(value) and not form.absorbs) or status.any()
        if not (needed or ((form.law == Law.UNIFORM or self.narrows) and other is not None)):
            return None
        if not narrowing.can_narrow(form):
            return None
        plain = [held(x) if isinstance(x, Traced) else x for x in values]
        out = op(*plain, **params)
        thresholds, nearby = narrowing.thresholds(op, plain[at], other, out)
        cuts = narrowing.cuts_of(form, thresholds)
        narrowing.narrow(form, cuts, nearby)
        fate = Status.CUT if moves(cuts) else Status.NARROWED
        form.root.status[form.places] = np.maximum(status, fate)
        if fate == Status.CUT:
            form.root.culprit[form.places] = self._generation()
        return out

    def _owns(self, x: object) -> bool:
        return type(x) is Annotated and x._trace is self

    def used(self, x: Array) -> Array:
        """Return the value that the program may do anything with."""
        if not self._owns(x):
            return x
        form, value = x._note, x._value
        root, places, status = form.root, form.places, form.status
        worst = status.max(initial=Status.OPEN)
        if worst >= Status.ABSORBED:
            culprits = np.asarray(root.culprit[places])[status == worst]
            if worst == Status.CUT:
                self._reused(culprits.max())
            if np.any(culprits != form.generation) or status.min() != worst:
                self._reused(max(culprits.max(), form.generation))
            return _absorbed(form, value)
        absorbs = form.absorbs and moves(value)
        if worst == Status.OPEN and not form.repeats and places.size:
            loc, scale = (form.loc, form.scale) if absorbs else (held(form.loc), held(form.scale))
            loc = loc if form.law > Law.EXPONENTIAL else held(loc)
            z = np.reshape(form.z, places.shape) if shape_of(form.z) != places.shape else form.z
            draw(z, loc, scale, family=Placed(form.law, root.site), number=0)
        root.status[places] = Status.ABSORBED if absorbs else Status.USED
        root.culprit[places] = form.generation
        return _absorbed(form, value) if absorbs else value

    def _reused(self, generation: int) -> NoReturn:
        self.triples.stop(NoiseReused(user_line(), site=self.sites.names[self.origins[generation]]))

    def lift(self, value: Array) -> Traced:
        assert self.parent is not None
        return value if isinstance(value, Traced) else self.parent.lift(value)

    def release(self, x: Annotated) -> Array:
        return self.used(x)

    def is_constant(self, x: Annotated) -> bool:
        return False

    def describe(self, x: Annotated) -> str:
        return repr(x._value)


def _absorbed(form: Form, value: Array) -> Array:
    if np.all(primal(form.scale)):
        return held(value)
    return np.where(_is_zero(form.scale), value, held(value))
