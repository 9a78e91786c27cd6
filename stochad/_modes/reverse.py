"""Reverse mode: operations are recorded in a graph, and cotangents are pulled back through it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stochad._core import Trace, Traced, derivative_lost, dtype_of, shape_of
from stochad._graph import DIRECT, SUSPECT, Node, Recorder, pull_back, variable
from stochad._modes.doubts import anywhere, warn
from stochad._modes.review import is_suspect, review
from stochad._ops.base import Array, Elementwise, Op, Params, cast, chain, tangent_dtype
from stochad._ops.reductions import summation
from stochad._ops.structural import broadcast, getitem, patch, with_shape
from stochad._parallel import apply, blockwise, splits


class ReverseTrace(Recorder):
    """One reverse-mode derivative."""

    def lift(self, value: Array) -> Traced:
        return variable(self, value)

    def keep(self, x: Traced) -> Array:
        """Return what the graph saves of an outer trace's array."""
        return x._clone()

    def process(self, op: Op, args: list[Array], params: Params) -> Array:
        values, nodes = list(args), [None] * len(args)
        for i, x in enumerate(args):
            values[i], nodes[i] = self.split(x)
        recording = not (self.pausable and self.paused())
        if recording:
            op.admit(nodes)
        out = apply(op, values, params)
        if not (op.moves or self.everything or dtype_of(out).kind == "f"):
            return out
        suspect = recording and op.points and is_suspect(op, values, nodes, out, params)
        return self.record(op, args, values, out, params, SUSPECT if suspect else 0)

    def is_constant(self, x: Any) -> bool:
        return not (x.requires_grad or self.everything)

    def release(self, x: Any) -> Array:
        if x.requires_grad:
            raise derivative_lost()
        return x._value

    def describe(self, x: Any) -> str:
        name = "" if x.name is None else f", name={x.name!r}"
        return f"Variable({x.value!r}, requires_grad={x.requires_grad}{name})"


class Patches:
    """A cotangent made of slices, so that reading T rows of an array costs O(T) and not O(T²)."""

    def __init__(self, key: tuple[Any, ...], part: Array) -> None:
        self.keys, self.parts = [key], [part]
        self.dense: Array = None


class BackwardSteps:
    """What the backward pass leaves to Python."""

    @staticmethod
    def apply(node: Node, g: Any, wanted: list[int]) -> list[Any]:
        op, args = node.op, node.args
        if op is getitem:
            return [Patches(node.params["key"], g)]
        arrays = [g, node.out, *args]
        if isinstance(op, Elementwise) and op.linear != "sum" and splits(g, arrays):
            parts: Any = [blockwise(partial(_block, op, i, node.params), g, arrays) for i in wanted]
        else:
            parts = op.cotangents(wanted, g, args, node.out, **node.params)
        return [fit(part, args[i]) for i, part in zip(wanted, parts, strict=True)]

    @staticmethod
    def add(a: Any, b: Any) -> Any:
        if type(a) is not Patches:
            if type(b) is not Patches:
                return blockwise(np.add, a, (a, b)) if splits(a, (a, b)) else a + b
            a, b = b, a
        if type(b) is Patches:
            a.keys += b.keys
            a.parts += b.parts
            b = b.dense
        if b is not None:
            a.dense = b if a.dense is None else a.dense + b
        return a

    @staticmethod
    def finish(node: Node, g: Any) -> Any:
        if type(g) is not Patches:
            return g
        total = patch(*g.parts, keys=tuple(g.keys), shape=node.shape)
        return total if g.dense is None else total + g.dense

    @staticmethod
    def scale(slope: float, g: Array) -> Array:
        return chain(slope, g)


def _block(op: Op, i: int, params: Params, g: Any, out: Any, *args: object) -> Any:
    return op.vjp(i, g, args, out, **params)


def fit(part: Any, like: Array) -> Any:
    """Undo broadcasting, and give a cotangent the precision of its operand."""
    if part is None or like is None:
        return part
    shape, own = shape_of(like), shape_of(part)
    if own != shape:
        full = np.broadcast_shapes(own, shape)
        part = part if own == full else broadcast(part, shape=full)
        padded = (1,) * (len(full) - len(shape)) + shape
        axes = tuple([axis for axis, length in enumerate(full) if length != padded[axis]])
        part = with_shape(summation(part, axes=axes) if axes else part, shape)
    return cast(part, tangent_dtype(like))


# Slopes may be infinite or undefined where no cotangent comes through; that is no fault.
@np.errstate(all="ignore")
def backward(
    roots: Sequence[Node],
    seeds: Sequence[Any],
    *,
    retain: bool,
    needs: int = DIRECT,
    since: int = 0,
) -> dict[Node, Any]:
    with Trace():  # for its pool of buffers
        doubt = None
        for root in roots:
            if root.needs & SUSPECT:
                doubt = review(roots, seeds, since)
                break
        found = pull_back(list(roots), list(seeds), BackwardSteps, needs, retain, since)
    if doubt and not any(anywhere(np.isnan(g)) for g in found.values()):
        warn(doubt)
    return found
