"""Finding the gradients that are finite and may be wrong.

A backward pass can't tell a vanishing slope from a constant zero, since that depends on how the
operands move. So a graph that has an infinite or missing slope in it is first followed forward, in
a random direction, as forward mode would follow the program.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._core import primal, shape_of
from stochad._errors import StochadError, user_line
from stochad._graph import DIRECT, SUSPECT, Node, sort
from stochad._modes.doubts import (
    CANCELLED,
    Doubts,
    Mark,
    Step,
    anywhere,
    constant,
    generic,
    may_be_flat,
)
from stochad._modes.tangents import has_any, push_tangent
from stochad._ops.base import Array, Op, Params, cast, tangent_dtype


def is_suspect(
    op: Op, values: Sequence[Array], nodes: Sequence[Node | None], out: Array, params: Params
) -> bool:
    """Say whether an operation has an infinite or missing slope in the operands that have nodes."""
    if (points := op.points) is None or not (points.steep or points.gap) or not has_any(nodes):
        return False
    plain, result = [primal(x) for x in values], primal(out)
    if points.gap is not None:
        return points.gap.test(plain, result)
    if points.steep is None or not points.steep(plain, result):
        return False
    tangents = [None if n is None else _direction(x, 0) for x, n in zip(values, nodes, strict=True)]
    with np.errstate(all="ignore"):
        poles = Step(op, values, tangents, None, out, params).poles()
    return poles is not None and anywhere(poles)


def _direction(like: Array, seed: int) -> Array:
    return cast(generic(shape_of(like), seed), tangent_dtype(like))


@np.errstate(all="ignore")
def review(roots: Sequence[Node], seeds: Sequence[Array], since: int) -> Mark | None:
    """Return the cause, if the gradient from these seeds may be wrong."""
    order = sort(roots, DIRECT, since)
    if any(node.freed and node.serial >= since for node in order):
        return None  # The backward pass has the words for that.
    # Most infinite slopes are masked, which shows without following what came before them.
    doubts = _follow([node for node in order if node.needs & SUSPECT], since, exact=False)
    if not any(root in doubts for root in roots):
        return None
    doubts = _follow(order, since, exact=True)
    total, scale, found = 0.0, 0.0, None
    for root, seed in zip(roots, seeds, strict=True):
        if root in doubts and (lost := doubts[root].lost) is not None:
            terms = constant(seed) * lost.size
            total, scale = total + np.sum(terms), scale + np.sum(abs(terms))
            found = found or lost._replace(line=user_line())
    return found if anywhere(abs(total) > CANCELLED * scale) else None


def _follow(order: Sequence[Node], since: int, *, exact: bool) -> dict[Node, Doubts]:
    """Return the doubts about nodes. Unless `exact`, every element is taken to move."""
    tangents: dict[Node, Array] = {}
    doubts: dict[Node, Doubts] = {}
    for number, node in enumerate(order):
        op, args, params = node.op, node.args, node.params or {}
        if op is None or node.serial < since:
            tangents[node] = _direction(np.empty(node.shape, node.dtype), number)
            continue
        points, suspect = op.points, bool(node.needs & SUSPECT)
        marks = [doubts.get(parent) for parent in node.parents]
        if not (exact or has_any(marks) or (points and (points.steep or points.gap))):
            continue
        wanted = [i for i, p in enumerate(node.parents) if p and p.needs and op.depends(i)]
        given: list[Any] = [None] * len(args)
        for i in wanted:
            given[i] = tangents[node.parents[i]] if exact else _direction(args[i], number + i)
        out = op(*args) if node.out is None else node.out  # A fused scalar keeps no result.
        kept = op.kept(tuple(wanted), len(args))
        complete = suspect or node.out is None or all(i in kept for i in range(len(args)))
        step = Step(op, args, given, marks, out, params, complete=complete)
        try:
            tangent = push_tangent(op, step.values, given, step.out, params)
        except StochadError:  # It has a reverse rule alone.
            tangents[node] = _direction(out, number)
            continue
        tangents[node] = tangent
        steep = gap = False
        if suspect and points is not None:
            plain, result = [primal(x) for x in args], primal(out)
            steep = points.steep is not None and points.steep(plain, result)
            gap = points.gap is not None and points.gap.test(plain, result)
        flat = exact and may_be_flat(op, given)
        examined = tangent is not None and (flat or steep or gap or has_any(marks))
        if examined and (found := step.result(tangent, flat=flat, steep=steep, gap=gap)):
            doubts[node] = found
    return doubts
