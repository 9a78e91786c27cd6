"""Variables that the user makes, outside any transform."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Trace, Traced, current, dtype_of, operand, shape_of
from stochad._errors import InvalidTypeError, InvalidValueError, TraceError
from stochad._graph import DIRECT, Node, Variable, VariableHooks, variable
from stochad._modes.reverse import ReverseTrace, backward
from stochad._ops.base import Array, tangent_dtype
from stochad._ops.derivative import detach

_paused = contextvars.ContextVar("stochad.no_grad", default=False)
_accumulating = threading.Lock()


class EagerTrace(ReverseTrace):
    """The outermost trace, which never ends. Its graphs can be evaluated again."""

    def __init__(self) -> None:
        self.everything = self.pausable = True
        self.paused = _paused.get
        self.keep_open()

    def lift(self, value: Array) -> Traced:
        return variable(self, value, Node(None, None, value, None, (), 0))

    def release(self, x: Variable) -> Array:
        value = x._value if self.paused() else super().release(x)
        # Python now acts on this value, and the graph can't tell what another would have led to.
        pending = [] if self.paused() else [x._node]
        while pending:
            node = pending.pop()
            if node is not None and (not node.pinned or node.op is None):
                node.pinned = True
                pending += node.parents
        return value

    def rebind(self, scalar: Variable, result: Traced) -> Traced:
        """Under `no_grad`, `w -= step` leaves a scalar leaf a leaf, as it does an array."""
        if not (self.paused() and scalar.requires_grad and scalar._node.op is None):
            return result
        leaf = scalar._clone()
        _assign(leaf, result)
        return leaf

    def origin(self, x: Variable) -> Node:
        return x._node

    def written(self, buffer: Any) -> None:
        """Under `no_grad`, a write to a leaf changes its value, and leaves it a leaf."""
        leaf = buffer.origin
        if self.paused() and leaf is not None and leaf.op is None:
            leaf.out, leaf.pinned = buffer.read(buffer.places)._value, False
            buffer.reset(variable(self, leaf.out, leaf))


EAGER = EagerTrace()


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """Stop Variables from recording in this block and thread. Transforms such as `grad` still work.

    Examples
    --------
    >>> w = sa.Variable([1.0, 2.0])
    >>> np.sum(w**2).backward()
    >>> with sa.no_grad():
    ...     w -= 0.25 * w.grad
    >>> w
    Variable(array([0.5, 1. ]), requires_grad=True)
    """
    token = _paused.set(True)
    try:
        yield
    finally:
        _paused.reset(token)


def plain_copy(value: object, what: str, like: Any = None) -> Any:
    """Return a copy of a plain value or of a Variable's, in the shape and dtype of `like`."""
    value = trees.real(value, what)
    if isinstance(value, Traced):
        if value._trace is not EAGER:
            raise InvalidTypeError(
                f"{what} belongs to a derivative or vmap call. Use `stochad.grad` there."
            )
        value = value._value
    if like is not None and shape_of(value) != like.shape:
        raise InvalidValueError(f"{what} has shape {shape_of(value)} where {like.shape} is needed")
    return np.array(value, None if like is None else like.dtype)[()]


def _leaf(value: object, requires_grad: bool, name: Any) -> tuple[Trace, Any, Node]:
    value = plain_copy(value, "a Variable's value")
    value = trees.parameter(value) if requires_grad else value
    node = Node(None, None, value, None, (), DIRECT if requires_grad else 0)
    node.name = None if name is None else str(name)
    return EAGER, value, node


def _require_leaf(x: Variable, action: str) -> Node:
    if x._trace is not EAGER or x._node.op is not None:
        raise InvalidValueError(f"only a leaf, made by Variable(...), can have its {action}")
    return x._node


def _assign(x: Variable, value: object) -> None:
    node = _require_leaf(x, "value replaced")
    node.out = plain_copy(value, "the new value", x)
    x._assign(node.out)


def _set_grad(x: Variable, grad: Any) -> None:
    if x.requires_grad and x._node.op is None:
        x._node.grad = None if grad is None else plain_copy(grad, "the gradient", x)
    elif grad is not None and np.any(grad):
        raise InvalidValueError("only a leaf that requires a gradient can have its gradient set")


def _backward(x: Variable, grad: Any, retain: bool) -> None:
    x = operand(x)
    if x._trace is not EAGER:
        raise TraceError("backward() can't be called inside a transform. Return the value instead.")
    if not x.requires_grad:
        raise TraceError(
            "backward() was called on a value that depends on no Variable that requires a "
            "gradient. Was it computed under no_grad(), or from detach()?"
        )
    if grad is None and x.size != 1:
        raise InvalidValueError(
            f"backward() on shape {x.shape} needs a seed of that shape, as in "
            "y.backward(np.ones(y.shape)). Or sum the array first."
        )
    seed = (
        np.ones(x.shape, tangent_dtype(x))[()] if grad is None else plain_copy(grad, "the seed", x)
    )
    EAGER.run_checks()  # This trace has no end at which to do that.
    found = backward([x._node], [seed], retain=retain)
    with _accumulating:
        for node, g in found.items():
            total = g if node.grad is None else node.grad + g
            node.grad = np.array(total, dtype_of(node.out), copy=total is g or None)[()]


def _detach(x: Variable) -> Any:
    x = current(x)
    return EAGER.lift(x._value) if x._trace is EAGER else detach(x)


HOOKS = VariableHooks(
    leaf=_leaf, assign=_assign, set_grad=_set_grad, backward=_backward, detach=_detach
)
