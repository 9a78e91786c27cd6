"""A convolution and both its gradients, beside PyTorch (the `peers` extra) and a large GEMM."""

import importlib.util
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import stochad as sa
from bench.timing import best_times, table
from stochad import nn

#: Input, kernel, options, and the most time allowed over PyTorch's in float32 and in float64.
CASES = [
    ((32, 32, 32, 32), (64, 32, 3, 3), {"padding": 1}, (1.3, 0.6)),
    ((64, 1, 28, 28), (16, 1, 5, 5), {}, (0.6, 0.9)),
    ((16, 64, 56, 56), (64, 1, 3, 3), {"padding": 1, "groups": 64}, (0.5, 0.3)),
    ((32, 64, 1024), (64, 64, 5), {"dilation": 2}, (1.0, 0.9)),
    ((4, 16, 16, 16, 16), (32, 16, 3, 3, 3), {"padding": 1}, (1.2, 0.6)),
    ((1, 64, 128, 128), (64, 64, 3, 3), {"stride": 2, "padding": 1}, (1.0, 0.9)),
]
THREADS = (1, 2)


def alone(call: Callable[[], Any], seconds: float) -> float:
    """Time a call once the last library's idle threads have stopped spinning."""
    time.sleep(seconds / 2)
    return best_times(call, seconds=seconds)[0]


def gemm_rate(dtype: type, threads: int, size: int, seconds: float) -> float:
    a, b, out = np.ones((3, size, size), dtype)
    with threadpool_limits(threads):
        return 2 * size**3 / alone(lambda: np.matmul(a, b, out=out), seconds)


def our_time(
    x: Any, w: Any, g: Any, options: Any, threads: int, seconds: float
) -> tuple[float, Any]:
    def call() -> Any:
        return sa.vjp(lambda x, w: nn.conv(x, w, **options), x, w)[1](g)

    with sa.config(num_threads=threads):
        return alone(call, seconds), call()


def torch_time(
    x: Any, w: Any, g: Any, options: Any, threads: int, seconds: float
) -> tuple[float, Any]:
    import torch

    conv = getattr(torch.nn.functional, f"conv{x.ndim - 2}d")
    leaves, seed = [torch.tensor(a, requires_grad=True) for a in (x, w)], torch.tensor(g)

    def call() -> Any:
        return torch.autograd.grad(conv(*leaves, **options), leaves, seed)

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return alone(call, seconds), [a.numpy() for a in call()]
    finally:
        torch.set_num_threads(before)


def main(cases: Sequence[Any] = CASES, gemm_size: int = 1536, seconds: float = 0.4) -> None:
    has_torch, rng = importlib.util.find_spec("torch") is not None, np.random.default_rng(0)
    for column, dtype in enumerate([np.float32, np.float64]):
        peaks = {threads: gemm_rate(dtype, threads, gemm_size, seconds) for threads in THREADS}
        rows = []
        for x_shape, w_shape, options, targets in cases:
            x, w = (rng.standard_normal(shape, dtype) for shape in (x_shape, w_shape))
            g = rng.standard_normal(nn.conv(x, w, **options).shape, dtype)
            flops = 3 * 2 * g.size * math.prod(w_shape[1:])
            names = ["x".join(map(str, shape)) for shape in (x_shape, w_shape)]
            names.append(", ".join(f"{name} {value}" for name, value in options.items()))
            times = {}
            for threads in THREADS:
                ours, gradients = our_time(x, w, g, options, threads, seconds)
                times[threads], ratio = ours, math.nan
                if has_torch:
                    theirs, expected = torch_time(x, w, g, options, threads, seconds)
                    for got, want in zip(gradients, expected, strict=True):
                        np.testing.assert_allclose(got, want, atol=1e-3 * np.abs(want).max())
                    ratio = ours / theirs
                speed = [
                    flops / ours / 1e9,
                    f"{flops / ours / peaks[threads]:.0%}",
                    times[1] / ours,
                ]
                rows.append([*names, threads, 1e3 * ours, ratio, targets[column], *speed])
        header = ["input", "kernel", "options", "threads", "ms", "over PyTorch", "target"]
        rates = " and ".join(f"{rate / 1e9:.0f}" for rate in peaks.values())
        title = f"Forward and both gradients, {dtype.__name__} (GEMM: {rates} GFLOP/s)"
        table(title, [*header, "GFLOP/s", "of GEMM", "speed-up"], rows)
    if not has_torch:
        print("\nTo compare with PyTorch: pip install '.[peers]'")
