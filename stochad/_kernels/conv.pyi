from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

vector_bytes: int

def forward(
    x: NDArray[Any],
    w: NDArray[Any],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    groups: int,
    out: NDArray[Any] | None = None,
    accumulate: bool = False,
) -> NDArray[Any]: ...
def input_gradient(
    g: NDArray[Any],
    w: NDArray[Any],
    x_shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    groups: int,
    out: NDArray[Any] | None = None,
    accumulate: bool = False,
) -> NDArray[Any]: ...
def kernel_gradient(
    x: NDArray[Any],
    g: NDArray[Any],
    w_shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    groups: int,
    out: NDArray[Any] | None = None,
    accumulate: bool = False,
) -> NDArray[Any]: ...
