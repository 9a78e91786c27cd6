"""Checks for derivative rules and for estimates. They raise `AssertionError`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._errors import InvalidValueError
from stochad._estimate.api import derivative_estimate
from stochad._estimate.edits import stop_gradient
from stochad._estimate.result import Estimate
from stochad._random.generator import Generator
from stochad._random.running import Running
from stochad._transforms.arguments import choose
from stochad._transforms.forward import jvp
from stochad._transforms.reverse import vjp

__all__ = ["check_grads", "check_unbiased"]


def _flat(tree: object) -> Any:
    return np.concatenate([np.ravel(x) * 1.0 for x in trees.flatten(tree)[0]])


def _named_leaves(tree: object, root: str) -> tuple[list[Any], list[str], Any]:
    leaves, structure = trees.flatten(tree)
    names = [root + "".join(f"[{key!r}]" for key in path) for path in structure.paths()]
    return [np.asarray(trees.parameter(x), float)[()] for x in leaves], names, structure


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("forward", "reverse"),
    rtol: float = 1e-5,
) -> None:
    """Compare the derivatives of ``f(*args)`` with finite differences, input by input.

    Parameters
    ----------
    f : callable
        It must be smooth near `args`, which are read as float64.
    args : tuple
    order : int
        Derivatives up to this order are checked, in every combination of the modes.
    modes : sequence of {"forward", "reverse"}
    rtol : float
        The error allowed, relative to the size of the derivative.

    Examples
    --------
    >>> sa.testing.check_grads(lambda x, y: np.sin(x) * y, (np.ones(3), 2.0), order=2)
    """
    if not isinstance(args, (tuple, list)) or not modes or order < 1:
        raise InvalidValueError(
            "check_grads needs a tuple of args, a mode, and an order of 1 or more"
        )
    for mode in modes:
        choose(mode, "each mode", "forward", "reverse")
    leaves, names, structure = _named_leaves(tuple(args), "args")
    rng, faults = np.random.default_rng(0), []

    def check(g: Callable[..., Any], path: tuple[str, ...]) -> None:
        seed = rng.normal(size=np.shape(g(*leaves)))
        directions = [rng.normal(size=np.shape(x))[()] for x in leaves]
        for mode in modes:
            for i, name in enumerate(names):
                got, expected, noise = _both_ways(g, leaves, i, directions[i], seed, mode)
                error, size = np.linalg.norm(got - expected), np.linalg.norm(expected)
                if not error <= rtol * size + noise:
                    faults.append(
                        f"{name}: the derivative of order {len(path) + 1} by "
                        f"{' over '.join((mode, *path))} mode is off by {error / (size or 1):.2%} "
                        f"({error:.3g} of {size:.3g})"
                    )
        for mode in modes if len(path) + 1 < order and not faults else ():
            if mode == "forward":
                check(lambda *xs: jvp(g, xs, directions)[1], (mode, *path))
            else:
                check(lambda *xs: _flat(vjp(g, *xs)[1](seed)), (mode, *path))

    check(lambda *xs: _flat(f(*structure.unflatten(xs))), ())
    if faults:
        raise AssertionError("\n".join(faults))


def _both_ways(
    g: Callable[..., object], leaves: list[Any], i: int, direction: Any, seed: Any, mode: str
) -> tuple[Any, Any, float]:
    """Return a directional derivative by a mode and by differences, and the latter's rounding."""

    def alone(x: Any) -> Any:
        return g(*leaves[:i], x, *leaves[i + 1 :])

    x, step = leaves[i], 1e-4
    direction = direction * np.clip(np.abs(x), 1e-2, None)
    far, near, back, far_back = (alone(x + k * step * direction) for k in (2, 1, -1, -2))
    expected = (8 * (near - back) - (far - far_back)) / (12 * step)
    noise = 1e-10 * float(np.linalg.norm(near))
    if mode == "forward":
        return jvp(alone, (x,), (direction,))[1], expected, noise
    got = np.sum(vjp(alone, x)[1](seed)[0] * direction)
    return got, np.sum(expected * seed), noise * float(np.linalg.norm(seed))


def check_unbiased(
    f: Callable[..., object],
    p: object,
    *,
    args: tuple[object, ...] = (),
    samples: int = 100_000,
    rng: Any = 0,
    step: float = 0.03,
    sigmas: float = 4.5,
    **options: Any,
) -> Estimate:
    """Compare `derivative_estimate` with finite differences, and return the estimate.

    The differences use values alone, on common random numbers, so they share no derivative rule
    with the estimate. An error smaller than their noise goes unseen: more samples see more.

    Parameters
    ----------
    f, p, args, samples, rng, **options
        As for `derivative_estimate`.
    step : float
        The differences go up to twice this far from each parameter, relative to its size.
    sigmas : float
        The standard errors by which the two may differ.

    Examples
    --------
    >>> estimate = sa.testing.check_unbiased(lambda p, rng: rng.poisson(p) ** 2, 1.5)
    """
    leaves, names, structure = _named_leaves(p, "p")
    seeds = Generator(rng)

    def flat(xs: list[Any], rng: Any) -> Any:
        with Running(rng):  # Each call may use the same seeds again.
            return _flat(f(structure.unflatten(xs), rng, *args))

    def differences(xs: list[Any], rng: Any, i: int, shift: Any) -> Any:
        def at(k: int) -> Any:
            rng._source.draws = 0
            return flat([*xs[:i], xs[i] + k * shift, *xs[i + 1 :]], rng)

        xs = stop_gradient(xs)
        return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * np.sum(shift))

    estimate = derivative_estimate(f, p, args=args, samples=samples, rng=seeds, **options)
    means, errors = (trees.flatten(tree)[0] for tree in (estimate.derivative, estimate.stderr))
    faults, still = [], [np.zeros(np.shape(x)) for x in leaves]
    for i, (leaf, name) in enumerate(zip(leaves, names, strict=True)):
        for index in np.ndindex(np.shape(leaf)):
            shift = np.zeros(np.shape(leaf))
            shift[index] = step * (abs(leaf[index]) or 1)
            other = derivative_estimate(
                differences,
                leaves,
                args=(i, shift[()]),
                samples=samples,
                rng=seeds,
                direction=still,
            )
            got, error = (
                _flat([x[..., *index] for x in part[i :: len(leaves)]]) for part in (means, errors)
            )
            gap, spread = np.abs(got - other.value), np.hypot(error, other.value_stderr)
            faults += [
                f"{name}{list(index) or ''}: output {k} has {got[k]:.6g} ± {error[k]:.2g}, "
                f"but differences give {other.value[k]:.6g} ± {other.value_stderr[k]:.2g}"
                f" (off by {gap[k] / (abs(other.value[k]) or 1):.2%})"
                for k in np.flatnonzero(
                    ~(gap <= sigmas * spread + 1e-4 * np.abs(other.value) + 1e-12)
                )
            ]
    if faults:
        raise AssertionError("\n".join(faults))
    return estimate
