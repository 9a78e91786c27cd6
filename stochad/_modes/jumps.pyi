from collections.abc import Callable, Sequence
from typing import Any

from stochad._kernels.jumps import Layer, Table
from stochad._ops.base import Axes, Shape

class Jumps:
    layers: list[Layer]
    running: Any
    alt: Any
    recipe: Callable[[Any], Any] | None
    slots: int
    epoch: int
    merged: bool
    inexact: bool
    def __init__(
        self,
        layers: list[Layer],
        running: Any,
        epoch: int,
        *,
        alt: Any = None,
        merged: bool = False,
        inexact: bool = False,
    ) -> None: ...
    @property
    def rounded(self) -> bool: ...

class Alternative:
    jumps: Jumps
    delta: Any
    def __init__(
        self, table: Table, value: Any, jumps: Jumps, ids: Any, delta: Any = None
    ) -> None: ...
    def values(self) -> Any: ...
    def carry(self, total: Any, slope: Any, weights: Any) -> None: ...

def under_jumps(value: Any, delta: Any, exact: Any) -> Any: ...
def thin(table: Table, value: Any, jumps: Jumps, limit: int) -> None: ...
def merge(table: Table, value: Any, jumps: Jumps) -> None: ...
def align(
    table: Table, values: Sequence[Any], jumps: Sequence[Jumps | None], limit: int, rank: int
) -> tuple[Any, Any, list[Alternative | None]]: ...
def pool_axes(table: Table, layer: Layer, axes: Axes) -> Layer: ...
def align_cores(
    table: Table,
    values: Sequence[Any],
    jumps: Sequence[Jumps | None],
    cores: Sequence[Axes],
    rows: Shape,
    limit: int,
) -> tuple[Any, list[Alternative | None]]: ...
def spread(layer_part: Any, shape: Shape) -> Any: ...
