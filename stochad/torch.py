"""A simulator's mean as a differentiable PyTorch tensor."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from stochad import _trees as trees
from stochad._bridges.layer import COMPLEX, DIFFERENTIATED_ARGS, SECOND_DERIVATIVE, Layer, replaced
from stochad._errors import DerivativeLostError, InvalidTypeError, UnsupportedOperationError
from stochad._random.source import Seed, seed_key
from stochad._types import Floats, Reals

__all__ = ["expectation"]


def expectation(
    f: Callable[..., object],
    p: object,
    *,
    args: Sequence[object] = (),
    samples: int = 1000,
    rng: Seed | torch.Generator = None,
    batch: bool = False,
    **options: object,
) -> Any:
    """Return the mean of ``f(p, rng, *args)``, as tensors that `backward` can pass through.

    Parameters
    ----------
    f, args, **options
        As for `stochad.derivative_estimate`. `f` gets NumPy arrays in place of tensors, and its
        parameters in double precision.
    p : tensor, or tree of them
        The result has their dtype and device.
    samples : int
        For each pass. The backward pass has other samples than the forward one, so a squared loss
        on the mean gets an unbiased gradient.
    rng : None, int, Generator or torch.Generator
        The seed. None draws one from PyTorch's own generator, which `torch.manual_seed` sets.
    batch : bool
        Whether the leading axis of `p` lists independent problems. `f` is written for one of them,
        and each gets the `samples` and the `args`.

    Examples
    --------
    >>> rate = torch.tensor(3.0, requires_grad=True)
    >>> mean = expectation(lambda rate, rng: 2 * rng.poisson(rate), rate, rng=0)
    >>> mean.backward()
    >>> round(rate.grad.item())
    2
    """
    leaves, structure = trees.flatten(p)
    given = [x for x in leaves if isinstance(x, torch.Tensor)]
    dtypes = [x.dtype for x in given if x.is_floating_point()] or [torch.get_default_dtype()]
    tensors = [_tensor(x) for x in leaves]
    shapes = [tuple(x.shape) for x in tensors]
    layer = Layer(f, structure, shapes, batch, {"args": args, "samples": samples, **options})
    if rng is None or isinstance(rng, torch.Generator):
        rng = int(torch.randint(1 << 62, (), generator=rng, device=rng.device if rng else None))
    call = _Call(
        layer,
        replaced(args, torch.Tensor, _constant),
        seed_key(rng),
        functools.reduce(torch.promote_types, dtypes),
        given[0].device if given else None,
        torch.is_grad_enabled(),
    )
    means = _Mean.apply(call, *tensors)
    assert call.structure is not None
    return call.structure.unflatten(means)


def _tensor(x: Any) -> torch.Tensor:
    if not isinstance(x, torch.Tensor):
        return torch.from_numpy(np.array(trees.parameter(x), float))
    if x.is_complex():
        raise InvalidTypeError(COMPLEX)
    return x


def _constant(x: torch.Tensor) -> Reals:
    if x.requires_grad and torch.is_grad_enabled():
        raise DerivativeLostError(DIFFERENTIATED_ARGS.format("detach()"))
    return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True).copy()


def _doubles(tensors: Sequence[torch.Tensor]) -> list[Floats]:
    return [x.detach().to("cpu", torch.float64, copy=True).numpy() for x in tensors]


@dataclasses.dataclass
class _Call:
    layer: Layer
    args: tuple[object, ...]
    key: int
    dtype: torch.dtype
    device: torch.device | None
    records: bool
    structure: trees.Structure | None = None  # of the result


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(call: _Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        leaves = _doubles(tensors)
        # Without this, a tensor in the program's closure would turn into an array unnoticed.
        with torch.set_grad_enabled(call.records):
            means, layout = call.layer.forward(leaves, call.args, call.key)
            if call.records:
                call.layer.witness(call.layer.points(leaves)[0], call.args)
        call.structure = layout.structure
        return tuple(torch.tensor(x, dtype=call.dtype, device=call.device) for x in means)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        ctx.call = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, *_Gradient.apply(ctx.call, *ctx.saved_tensors, *cotangents)

    @staticmethod
    def vmap(*_: object) -> NoReturn:
        raise UnsupportedOperationError("`torch.vmap` can't map `expectation`. Use batch=True.")


class _Gradient(torch.autograd.Function):
    """A node of its own, so that a second derivative meets an error, and not a constant."""

    @staticmethod
    def forward(call: _Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        count, arrays = len(call.layer.row_shapes), _doubles(tensors)
        found = call.layer.backward(arrays[:count], call.args, call.key, arrays[count:])
        return tuple(map(torch.Tensor.new_tensor, tensors, found))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> NoReturn:
        raise UnsupportedOperationError(SECOND_DERIVATIVE)
