"""A simulator's mean as a differentiable JAX array."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from stochad import _trees as trees
from stochad._bridges.guessing import guessed_layout
from stochad._bridges.layer import COMPLEX, DIFFERENTIATED_ARGS, SECOND_DERIVATIVE, Layer, replaced
from stochad._errors import (
    DerivativeLostError,
    InvalidTypeError,
    InvalidValueError,
    UnsupportedOperationError,
)
from stochad._estimate.rows import Layout
from stochad._random.source import Seed, seed_key
from stochad._types import Floats, Reals

__all__ = ["expectation"]

_Arrays = list[jax.Array]


def expectation(
    f: Callable[..., object],
    p: object,
    *,
    args: Sequence[object] = (),
    samples: int = 1000,
    rng: Seed | jax.Array = None,
    batch: bool = False,
    example: Sequence[object] | None = None,
    **options: object,
) -> Any:
    """Return the mean of ``f(p, rng, *args)``, for use under `jax.grad`, `jit` and `vmap`.

    Parameters
    ----------
    f, args, **options
        As for `stochad.derivative_estimate`. `f` runs on the host. It gets NumPy arrays in place
        of JAX's, and its parameters in double precision.
    p : array, or tree of them
        The result has their dtype.
    samples : int
        For each pass. The backward pass has other samples than the forward one, so a squared loss
        on the mean gets an unbiased gradient.
    rng : None, int, Generator or key
        The seed. A key may be traced. None and a generator give new samples each time, also
        under `jit`.
    batch : bool
        Whether the leading axis of `p` lists independent problems. `f` is written for one of them,
        and each gets the `samples` and the `args`.
    example : (p, *args), optional
        Where `p` is traced, the result's shapes come from running `f` at a guessed point. Give a
        point, for one problem, if it fails at all those. Without its args, those above serve.

    Examples
    --------
    >>> def mean(rate, key):
    ...     return expectation(lambda rate, rng: 2 * rng.poisson(rate), rate, rng=key)
    >>> round(float(jax.jit(jax.grad(mean))(3.0, jax.random.key(0))))
    2
    """
    leaves, structure = trees.flatten(p)
    arrays = [_floating(x) for x in leaves]
    shapes = [x.shape for x in arrays]
    layer = Layer(f, structure, shapes, batch, {"args": args, "samples": samples, **options})
    if not (example is None or (isinstance(example, tuple) and example)):
        raise InvalidValueError("example must be a tuple (p, *args), as in example=(p,)")
    if isinstance(rng, jax.Array):
        is_key = jnp.issubdtype(rng.dtype, jax.dtypes.prng_key)
        seeds, rng = [jax.random.key_data(rng) if is_key else rng], None
    else:
        seeds = []
    lost = DerivativeLostError, DIFFERENTIATED_ARGS.format("jax.lax.stop_gradient")
    data = [x for x in trees.flatten(args)[0] if isinstance(x, jax.Array)]
    call = _Call(layer, rng, example)

    @jax.custom_vjp
    def mean(arrays: _Arrays, data: _Arrays, seeds: _Arrays) -> _Arrays:
        return call.forward(arrays, data, seeds)

    mean.defvjp(lambda *inputs: (call.forward(*inputs), inputs), call.backward)
    means = mean(arrays, _without_derivative(lambda x: x, *lost)(data), seeds)
    assert call.layout is not None
    return call.layout.structure.unflatten(means)


def _floating(x: Any) -> jax.Array:
    if not isinstance(x, jax.Array):
        return jnp.asarray(trees.parameter(x))
    if jnp.iscomplexobj(x):
        raise InvalidTypeError(COMPLEX)
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x * 1.0


def _without_derivative(
    function: Callable[..., Any], kind: type[Exception], message: str
) -> Callable[..., Any]:
    def refuse(*_: object) -> NoReturn:
        raise kind(message)

    (guarded := jax.custom_jvp(function)).defjvp(refuse)
    return guarded


def _is_traced(tree: object) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(tree))


def _doubles(arrays: Sequence[Any]) -> list[Floats]:
    return [np.array(x, float) for x in arrays]


class _Call:
    """Each pass takes p's leaves, the arrays in the args, and the key if it is JAX's."""

    def __init__(self, layer: Layer, rng: Seed, example: Sequence[object] | None) -> None:
        self.layer, self.rng, self.example = layer, rng, example
        self.layout: Layout | None = None
        self.context = contextvars.copy_context()  # JAX calls back from threads of its own.

    def _args(self, data: Sequence[Any]) -> tuple[object, ...]:
        arrays = map(np.array, data)
        return replaced(self.layer.options.args, jax.Array, lambda _: next(arrays))

    def _key(self, seeds: Sequence[Any]) -> int:
        return seed_key(np.ravel(seeds[0]).tolist() if seeds else self.rng)

    def _layout(self, arrays: _Arrays, data: _Arrays) -> Layout:
        known = [np.ones(x.shape, x.dtype) if _is_traced(x) else x for x in data]
        layer, args = self.layer, self._args(known)
        if not _is_traced([arrays, data]):
            return layer.witness(layer.points(_doubles(arrays))[0], args)
        if self.example is None:
            return guessed_layout(layer, args)
        point, *given = replaced(self.example, jax.Array, np.array)
        return layer.witness(trees.map_leaves(trees.parameter, point), given or args)

    def forward(self, arrays: _Arrays, data: _Arrays, seeds: _Arrays) -> _Arrays:
        layout = self.layout = self.layout or self._layout(arrays, data)

        def on_host(arrays: Any, data: Any, seeds: Any) -> list[Floats]:
            means, found = self.layer.forward(_doubles(arrays), self._args(data), self._key(seeds))
            layout.require(found)
            return means

        dtype = jnp.result_type(*arrays)
        results = [jax.ShapeDtypeStruct(self.layer.rows + x, dtype) for x in layout.shapes]
        return self._called(on_host, results, arrays, data, seeds)

    def backward(self, inputs: Sequence[_Arrays], cotangents: _Arrays) -> tuple[Any, ...]:
        def on_host(arrays: Any, data: Any, seeds: Any, cotangents: Any) -> list[Floats]:
            given = _doubles(arrays), self._args(data), self._key(seeds), _doubles(cotangents)
            return self.layer.backward(*given)

        results = [jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)) for x in inputs[0]]
        return self._called(on_host, results, *inputs, cotangents), None, None

    def _called(
        self,
        function: Callable[..., list[Floats]],
        results: list[jax.ShapeDtypeStruct],
        *inputs: _Arrays,
    ) -> _Arrays:
        """Call a function at once if there are values, so that its errors arrive as they are."""

        def typed(*inputs: object) -> list[Reals]:
            found = self.context.copy().run(function, *inputs)
            return [x.astype(like.dtype) for x, like in zip(found, results, strict=True)]

        if not _is_traced(inputs):
            return [jnp.asarray(x) for x in typed(*inputs)]
        later = functools.partial(jax.pure_callback, typed, results, vmap_method="sequential")
        return _without_derivative(later, UnsupportedOperationError, SECOND_DERIVATIVE)(*inputs)
