"""Forward-mode derivatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from stochad import _trees as trees
from stochad._core import Traced, dtype_of, shape_of
from stochad._duals import dual
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._modes.forward import DualTrace
from stochad._ops.base import zeros
from stochad._transforms.arguments import keeping_labels, tangents_like


def push(
    f: Callable[[Any], Any], structure: trees.Structure, leaves: Any, tangents: Any
) -> tuple[Any, ...]:
    """Run f on dual arrays, and return its result's structure, values and tangents."""
    with DualTrace() as trace:
        inputs = [dual(trace, x, t) for x, t in zip(leaves, tangents, strict=True)]
        outputs, out_structure = trees.flatten(f(structure.unflatten(inputs)))
        pairs = [trace.split(trees.real(x, "the function's result")) for x in outputs]
    return out_structure, [x for x, _ in pairs], [zeros(x, x) if t is None else t for x, t in pairs]


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return ``f(*primals)`` and its derivative in the direction `tangents`, in forward mode.

    Parameters
    ----------
    f : callable
        Takes and returns numbers, arrays or trees of them.
    primals, tangents : tuple
        One entry for each argument of `f`, with equal structures and shapes.

    Examples
    --------
    >>> sa.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (np.float64(6.0), np.float64(3.0))
    """
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise InvalidTypeError("primals and tangents must be tuples, as in jvp(f, (x,), (dx,))")
    leaves, structure = trees.flatten(tuple(primals))
    of_all = keeping_labels(lambda arguments: f(*arguments), leaves)
    leaves = [trees.parameter(leaf) for leaf in leaves]
    seeds = tangents_like(leaves, structure, tuple(tangents), "the tangents")
    out_structure, values, slopes = push(of_all, structure, leaves, seeds)
    return tuple(out_structure.unflatten(map(trees.result, part)) for part in (values, slopes))


def derivative(f: Callable[[Any], Any], x: Any) -> Any:
    """Return the derivative of `f` at the scalar `x`, in forward mode.

    Examples
    --------
    >>> sa.derivative(lambda x: x**3, 2)
    np.float64(12.0)
    """
    if type(x) is not float:
        x = trees.parameter(x)
        if shape_of(x):
            raise InvalidValueError(
                f"derivative() needs a scalar, not shape {shape_of(x)}. Use jacobian() or jvp()."
            )
    with DualTrace() as trace:
        out = f(dual(trace, x, 1.0 if type(x) is float else dtype_of(x).type(1)))
        if isinstance(out, Traced):
            return trace.slope(out)
        return trees.map_leaves(trace.slope, out)
