"""Reverse-mode derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from stochad._transforms.arguments import tangents_like, with_arguments
from stochad._transforms.recording import Recording


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return ``f(*primals)``, and a function from its cotangent to those of the arguments.

    Examples
    --------
    >>> value, pull_back = sa.vjp(lambda x, y: x * y, 2.0, 3.0)
    >>> pull_back(1.0)
    (np.float64(3.0), np.float64(2.0))
    """
    recording = Recording(lambda arguments: f(*arguments), primals, has_aux)

    def pull_back(cotangent: Any) -> Any:
        values, structure = recording.values, recording.out_structure
        # No rule writes to a seed, and `pull` returns none of them, so they need no copy.
        seeds = tangents_like(values, structure, cotangent, "the cotangent", own=False)
        return recording.structure.unflatten(recording.pull(seeds))

    return (recording.hand_over(), pull_back, *([recording.aux] if has_aux else []))


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the value of `f` and its gradient, as `grad` does.

    With `has_aux` it gives ``((value, aux), gradient)``. It suits `jac=True` in SciPy's optimizers.

    Examples
    --------
    >>> sa.value_and_grad(lambda x: x**2)(3.0)
    (np.float64(9.0), np.float64(6.0))
    """

    @functools.wraps(f)
    def value_and_grad_of_f(*args: Any, **kwargs: Any) -> Any:
        recording = Recording(*with_arguments(f, argnums, args, kwargs), has_aux)
        value, gradient = recording.gradient()
        return ((value, recording.aux) if has_aux else value), gradient

    return value_and_grad_of_f


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of `f`, in reverse mode.

    Parameters
    ----------
    f : callable
        Returns one number; or with `has_aux`, a number and anything else.
    argnums : int or sequence of int
        The positional arguments to differentiate in. Each may be a tree.
    has_aux : bool
        If true, the function gives ``(gradient, aux)``.

    Examples
    --------
    >>> sa.grad(lambda p: np.sum(p["x"] ** 2))({"x": np.array([1.0, 2.0])})
    {'x': array([2., 4.])}
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def grad_of_f(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return grad_of_f
