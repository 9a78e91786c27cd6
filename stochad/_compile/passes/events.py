"""Lowers draws to their quantiles, and marks where each is revealed with an "event" step.

That is at once for a count; at each comparison for narrowed noise; and at the end of its chain for
other noise. Nothing that comes before an event depends on its outcome.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stochad._compile import ir
from stochad._compile.ir import BOOL, FLOAT, INT, Atom, Buffer, Code, Step, Var, apply, where
from stochad._compile.passes import laws
from stochad._compile.passes.graph import Node, rewritten
from stochad._compile.passes.noise import CONTINUOUS, Analysis, Noise, Root, affine
from stochad._kernels.laws import TIE

REUSED = "uses an element of an array of noise twice, where a threshold needs it used once"
#: Marks a store that a later round of its loop may read.
ORDERED = "ordered"


class Event(NamedTuple):
    """Its step has the outcome and the law's parameters; or z, loc, scale and any shapes."""

    law: str
    absorbs: bool = False

    @property
    def is_noise(self) -> bool:
        return self.law in CONTINUOUS


class Form(NamedTuple):
    loc: Atom
    scale: Atom
    place: Atom = 0  # of its element, if it came from an array


def draw_plainly(step: Step) -> None:
    if step.op == "draw":
        ir.step("copy", step.out, laws.quantile(step.info, *step.args))
    else:
        ir.emit(step)


def _renamed(step: Step) -> Var:
    """Emit a step with a new result, so that the old one can be set later."""
    draw_plainly(dataclasses.replace(step, out=(out := Var(step.out.dtype))))
    return out


class Events:
    """Noise that is `pathwise` has no events, and passes on the tangents of its shapes too."""

    def __init__(
        self,
        analysis: Analysis,
        absorbed: Sequence[Root],
        narrowed: Sequence[Noise],
        pathwise: bool = False,
    ) -> None:
        self.analysis, self.absorbed, self.pathwise = analysis, set(absorbed), pathwise
        self.forms: dict[Node, Form] = {}
        self.standards: dict[Root, Atom] = {}
        #: What is noise that has not been revealed, and so no feature.
        self.hidden: set[Node] = set()
        self.roots: dict[Step, Root] = {}
        self.owners: dict[Step, Noise] = {}
        #: For each noise, the interval that holds its uniform, or whether it has been used.
        self.states: dict[Noise, list[Any]] = {}
        for noise in analysis.noises:
            if noise in narrowed:
                self._plan_narrowing(noise)
            elif not (noise.comparisons or pathwise):
                self._plan_chains(noise)

    def _plan_narrowing(self, noise: Noise) -> None:
        arrays = {step.out for step in noise.images if step.op == "store"}
        made = [step for x in arrays for step in self.analysis.graph.makers[x]]
        self._own(noise, [noise.root.step, *noise.images, *made], [FLOAT] * 2 * (not noise.is_coin))
        self.owners |= dict.fromkeys(noise.comparisons, noise)

    def _plan_chains(self, noise: Noise) -> None:
        deferred = bool(self.absorbed.intersection(noise.loads))
        for root in noise.loads if deferred else [noise.root]:
            self.roots |= dict.fromkeys([root.step, *root.chain], root)
            self.hidden.update(step.out for step in [root.step, *root.chain][:-1])
        if deferred and noise.store is not None:
            made = self.analysis.graph.makers[noise.store.out]
            self._own(noise, [*made, *[root.step for root in noise.loads]], [BOOL])
        else:
            self._own(noise, [], [])

    def _own(self, noise: Noise, steps: list[Step], state: list[np.dtype]) -> None:
        kind, step = Var if noise.store is None else Buffer, noise.root.draw
        self.states[noise] = [kind(dtype) for dtype in state]
        while step is not noise.root.step:  # the steps that made one law of another
            self.hidden.add(step.out)
            (step,) = self.analysis.uses(step.out)
        self.owners |= dict.fromkeys(steps, noise)
        self.hidden.update(x.out for x in steps)

    def lowered(self, code: Code) -> Code:
        return rewritten(code, self._lower)

    def _lower(self, step: Step) -> None:
        noise, root = self.owners.get(step), self.roots.get(step)
        if noise is not None and isinstance(step.out, Buffer):
            self._fill(noise, step)
        elif root is not None:
            self._along_chain(root, step, noise)
        elif noise is not None:
            (self._compare if step in noise.comparisons else self._follow)(noise, step)
        elif step.op == "draw" and step.info not in CONTINUOUS:
            ir.step("event", step.out, _renamed(step), *step.args[1:], info=Event(step.info))
        elif step.op == "draw" and self.pathwise and len(step.args) > 1:
            x, (u, *shapes) = _renamed(step), step.args
            for i, shape in enumerate(shapes):
                if isinstance(shape, Var):
                    slope = laws.shape_slope(step.info, u, shapes, i)
                    x = x + slope * (shape - apply("frozen", FLOAT, shape))
            ir.step("copy", step.out, x)
        else:
            draw_plainly(step)

    def _fill(self, noise: Noise, step: Step) -> None:
        """Make or fill an array of noise, together with its elements' states and forms."""
        ir.emit(step)
        is_home = noise.store is not None and step.out is noise.store.out
        for i, state in enumerate(self.states[noise] if is_home else ()):
            ir.step(step.op, state, *(step.args if step.op == "allocate" else (step.args[0], i)))
        if not noise.comparisons:
            return
        if step.op == "allocate":
            columns = [ir.step("allocate", Buffer(x), *step.args) for x in (FLOAT, FLOAT, INT)]
            self.forms[step.out] = Form(*columns)
            return
        place, x = step.args
        form, columns = self.forms[x]._replace(place=place) if is_home else self.forms[x], []
        alone = len(self.analysis.graph.makers[step.out]) == 2
        for column, part in zip(self.forms[step.out], form, strict=True):
            ir.step("store", column, place, part)
            columns.append(part if alone and not isinstance(part, Var) else column)
        self.forms[step.out] = Form(*columns)

    def _form(self, noise: Noise, step: Step) -> Form:
        members = {x.out for x in (*noise.images, noise.root.step)}
        x = next(x for x in step.args if isinstance(x, Var) and x in members)
        return Form(*affine(step, x, *self.forms[x][:2]), self.forms[x].place)

    def _along_chain(self, root: Root, step: Step, held: Noise | None) -> None:
        value = _renamed(step)
        if step is root.step:
            self.standards[root], form = (value - root.loc) / root.scale, Form(root.loc, root.scale)
            for used in self.states[held] if held else ():
                ir.check(ir.negated(apply("load", BOOL, used, step.args[1])), REUSED)
                ir.step("store", used, step.args[1], True, info=ORDERED)
        else:
            before = [root.step, *root.chain][root.chain.index(step)].out
            form = Form(*affine(step, before, *self.forms.pop(before)[:2]))
        if step is root.end:
            event = Event(root.law, root in self.absorbed)
            given = self.standards[root], form.loc, form.scale, *root.draw.args[1:]
            ir.step("event", None, *given, info=event)
        else:
            self.forms[step.out] = form
        ir.step("frozen" if step is root.end and root in self.absorbed else "copy", step.out, value)

    def _follow(self, noise: Noise, step: Step) -> None:
        """Keep the form of an image of narrowed noise."""
        if step is noise.root.step:
            form = Form(noise.root.loc, noise.root.scale)
            for i, end in enumerate(() if noise.store else self.states[noise]):
                ir.step("copy", end, float(i))
        elif step.op == "load":
            source, at = step.args
            parts = self.forms[source]
            form = Form(
                *[apply("load", x.dtype, x, at) if isinstance(x, Buffer) else x for x in parts]
            )
            form = form._replace(place=at) if noise.store and source is noise.store.out else form
        else:
            form = self._form(noise, step)
        if len(self.analysis.graph.makers[step.out]) > 1:
            kept = self.forms.setdefault(step.out, Form(Var(FLOAT), Var(FLOAT), Var(INT)))
            for var, x in zip(kept, form, strict=True):
                ir.step("copy", var, x)
        else:
            self.forms[step.out] = form
        draw_plainly(step)

    def _compare(self, noise: Noise, step: Step) -> None:
        members = [x.out for x in (*noise.images, noise.root.step)]
        first = any(step.args[0] is x for x in members)
        (loc, scale, place), threshold = self.forms[step.args[not first]], step.args[first]
        if ir.same(scale, 0):
            raise ir.Uncompilable("compares noise whose scale is zero", step.line)
        result, cut = _renamed(step), laws.cdf(noise.root.law, (threshold - loc) / scale)
        flips = first != step.op.startswith("less")
        flips = ir.equal(scale < 0, not flips) if isinstance(scale, Var) else (scale < 0) != flips
        below = _xor(result, flips)
        if isinstance(scale, Var):
            ir.step("spread", None, scale, threshold - loc)
        if noise.is_coin:
            outcome = apply("event", BOOL, below, cut, info=Event("coin"))
            ir.step("copy", step.out, _xor(outcome, flips))
            return
        states = self.states[noise]
        low, high = (apply("load", FLOAT, x, place) if noise.store else x for x in states)
        chance = (cut - low) / (high - low)
        ir.step("event", None, below, chance, high - low, info=Event("narrowed"))
        inside = laws.is_open(chance, TIE)
        ends = where(inside & ir.negated(below), cut, low), where(inside & below, cut, high)
        for state, end in zip(states, ends, strict=True):
            ir.step(*("store", state, place) if noise.store else ("copy", state), end, info=ORDERED)
        ir.step("copy", step.out, result)


def _xor(x: Atom, y: Atom) -> Atom:
    if isinstance(y, Var):
        return apply("logical_xor", BOOL, x, y)
    return ir.negated(x) if y else x
