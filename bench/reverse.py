"""Value and gradient, beside PyTorch, JAX and autograd (the `peers` extra)."""

import importlib.util
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import stochad as sa
from bench.programs import coin_model
from bench.timing import best_times, peak_bytes, table


def network(xp: Any, params: list[Any], images: Any, targets: Any) -> Any:
    w1, b1, w2, b2 = params
    return xp.mean((xp.tanh(images @ w1 + b1) @ w2 + b2 - targets) ** 2)


def rosenbrock(xp: Any, params: list[Any]) -> Any:
    (x,) = params
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def recurrence(xp: Any, params: list[Any]) -> Any:
    x = 0.3
    for _ in range(1000):
        x = params[0] * x * (1 - x)
    return x


def network_inputs(dtype: type) -> tuple[list[Any], list[Any]]:
    shapes = [(784, 256), 256, (256, 10), 10, (128, 784), (128, 10)]
    arrays = [np.random.default_rng(0).normal(0, 0.05, shape).astype(dtype) for shape in shapes]
    return arrays[:4], arrays[4:]


def contenders(f: Callable[..., Any], params: list[Any], data: list[Any]) -> list[Any]:
    """Return calls that give the gradient: ours, PyTorch's, JAX's (compiled) and autograd's."""
    import autograd
    import autograd.numpy
    import jax
    import torch

    jax.config.update("jax_enable_x64", True)
    leaves = [torch.tensor(np.asarray(x), requires_grad=True) for x in params]
    tensors = [torch.tensor(x) for x in data]
    ours = sa.value_and_grad(lambda p: f(np, p, *data))
    compiled = jax.jit(jax.value_and_grad(lambda p, data: f(jax.numpy, p, *data)))
    on_device = jax.device_put((params, data))
    traced = autograd.value_and_grad(lambda p: f(autograd.numpy, p, *data))
    calls = [
        lambda: ours(params)[1],
        lambda: torch.autograd.grad(f(torch, leaves, *tensors), leaves),
        lambda: jax.block_until_ready(compiled(*on_device))[1],
        lambda: traced(params)[1],
    ]
    for call in calls[1:]:
        np.testing.assert_allclose(np.asarray(call()[0]), calls[0]()[0], rtol=1e-3, atol=1e-7)
    return calls


def memory_row(dtype: type) -> list[Any]:
    """Peak bytes allocated, over PyTorch's: in the backward pass, and with the forward one too."""
    import torch

    def torch_peak(call: Callable[[], Any]) -> int:
        with torch.profiler.profile(profile_memory=True) as profile:
            call()
        events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
        return max(
            itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns()))
        )

    params, data = network_inputs(dtype)
    ours, theirs, *_ = contenders(network, params, data)
    leaves = [torch.tensor(x, requires_grad=True) for x in params]
    loss = network(torch, leaves, *map(torch.tensor, data))
    _, pull = sa.vjp(lambda p: network(np, p, *data), params)
    backward = peak_bytes(lambda: pull(1.0)) / torch_peak(loss.backward)
    return [dtype.__name__, f"{backward:.3f}", peak_bytes(ours) / torch_peak(theirs)]


def peers() -> None:
    import torch

    cases = [
        ("784-256-10 network, float32", network, *network_inputs(np.float32), 1.1),
        ("784-256-10 network, float64", network, *network_inputs(np.float64), 1.1),
        ("Rosenbrock, 1,000 variables", rosenbrock, [np.linspace(-1, 1, 1000)], [], 0.3),
        ("1,000-step recurrence", recurrence, [2.9], [], 0.05),
    ]
    rows = []
    torch.set_num_threads(1)
    for name, f, params, data, target in cases:
        ours, pytorch, *others = contenders(f, params, data)
        with threadpool_limits(1):  # Idle threads spin, and would slow the next library down.
            mine, theirs = best_times(ours, pytorch, seconds=2)
            rest = [best_times(call)[0] / theirs for call in others]
        rows.append([name, mine / theirs, target, *rest])
    header = ["program", "stochad", "target", "JAX, compiled, on all cores", "autograd"]
    table("Time of value and gradient, over PyTorch's (1 thread)", header, rows)
    table(
        "The network's peak memory, over PyTorch's",
        ["dtype", "backward", "forward and backward"],
        [memory_row(np.float32), memory_row(np.float64)],
    )


def main() -> None:
    p, found = np.full(1000, 0.3), []
    one, every = best_times(
        lambda: sa.derivative_estimate(coin_model, p, direction=np.ones(1000), samples=5000, rng=0),
        lambda: found.append(sa.derivative_estimate(coin_model, p, samples=5000, rng=0)),
    )
    table(
        "coin_model in 1,000 parameters",
        ["total variance", "target", "time, in forward directions", "target"],
        [[round(np.sum(found[0].stderr ** 2) * 5000), 1500, every / one, 6]],
    )
    if all(map(importlib.util.find_spec, ("torch", "jax", "autograd"))):
        peers()
    else:
        print("\nTo compare with PyTorch, JAX and autograd: pip install '.[peers]'")
