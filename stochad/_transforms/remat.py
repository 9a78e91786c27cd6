"""Trading time for memory: a call's graph is dropped, and recorded again when it is needed."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced, current, primal
from stochad._errors import TraceError
from stochad._graph import DIRECT, Node, Variable, now, outline, sort, variable
from stochad._modes.reverse import backward
from stochad._modes.triple import running_triples
from stochad._ops import alias
from stochad._ops.base import Array, Op


class Bundle(dict[int, Any]):
    """The cotangents of a call's results, by position."""

    def __add__(self, other: Bundle) -> Bundle:
        self.update(other)  # Each result has one node, which reports once.
        return self


class Pick(Op):
    def vjp(self, i: int, g: Array, args: Sequence[Array], out: Array, **params: Any) -> Any:
        return Bundle({params["position"]: g})


class Recompute(Op):
    """Stands for a whole call. Its parents are all the older nodes that the call used."""

    def __init__(self, call: Callable[[], Any], trace: Any, used: list[Node], results: Any) -> None:
        super().__init__("remat")
        self.call, self.trace, self.used, self.results = call, trace, used, results

    def cotangents(
        self, wanted: Sequence[int], g: Any, args: Sequence[Array], out: Array, **params: Any
    ) -> Sequence[Any]:
        since = now()
        with contextlib.nullcontext() if self.trace.alive else self.trace:
            leaves = [current(x) for x in trees.flatten(self.call())[0]]
        same = all(np.array_equal(primal(leaves[i]), self.results[i], equal_nan=True) for i in g)
        roots = [leaves[i]._node for i in g] if same else []
        found = backward(roots, list(g.values())[: len(roots)], retain=False, since=since)
        if not same or not set(self.used).issuperset(node for node in found if node.serial < since):
            raise TraceError(
                "a function under remat() did something else when it was called again. Pass "
                "whatever changes, a generator too, as an argument and not through a closure."
            )
        return [found.get(self.used[i]) for i in wanted]


_pick = Pick("remat_result")


def _frozen(leaf: object) -> Any:
    if isinstance(leaf, (Traced, np.ndarray)):
        return alias.copy(leaf) if isinstance(leaf, Traced) else leaf.copy()
    if type(leaf).__name__ in ("Generator", "RandomState"):
        return copy.deepcopy(leaf)
    return leaf


def remat(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return `f` in a form whose intermediate values reverse mode recomputes, and does not keep.

    Wrap the body of a long loop, in stretches of about the square root of its length. Other
    modes, `vmap` inside the derivative, and `derivative_estimate` simply call `f`.

    Examples
    --------
    >>> @sa.remat
    ... def stretch(x):
    ...     for _ in range(100):
    ...         x = x * 1.001
    ...     return x
    >>> round(float(sa.grad(lambda x: stretch(stretch(x)))(1.0)), 4)
    1.2213
    """

    @functools.wraps(f)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        if running_triples() is not None:
            return f(*args, **kwargs)
        saved, since = trees.map_leaves(_frozen, (args, kwargs)), now()
        out = f(*args, **kwargs)
        leaves, structure = trees.flatten(out)
        fresh = {
            i: x
            for i, x in enumerate(map(current, leaves))
            if type(x) is Variable and x.requires_grad and x._node.serial >= since
        }
        traces = {x._trace for x in fresh.values()}
        nodes = sort([x._node for x in fresh.values()], DIRECT, since)
        used = [node for node in nodes if node.serial < since]
        if len(traces) != 1 or any(node.op is None for node in nodes if node.serial >= since):
            return out

        def call() -> Any:
            positional, named = trees.map_leaves(_frozen, saved)
            return f(*positional, **named)

        trace: Any = traces.pop()
        op = Recompute(call, trace, used, {i: primal(x) for i, x in fresh.items()})
        hub = Node(op, [None] * len(used), 0.0, {}, used, DIRECT)
        for i, x in fresh.items():
            node = Node(_pick, [None], outline(x._value), {"position": i}, [hub], DIRECT)
            leaves[i] = variable(trace, x._value, node)
        return structure.unflatten(leaves)

    return recomputed
