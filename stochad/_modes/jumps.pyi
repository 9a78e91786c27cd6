from collections.abc import Callable, Sequence
from typing import Any

from stochad._kernels.jumps import Layer, Table
from stochad._ops.base import Axes, Shape
from stochad._types import Floats, Ids, Plain, Reals

class Jumps:
    layers: list[Layer]
    running: Any
    alt: Floats | None
    recipe: Callable[[Ids], Reals] | None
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
        alt: Floats | None = None,
        merged: bool = False,
        inexact: bool = False,
    ) -> None: ...
    @property
    def rounded(self) -> bool: ...

class Alternative:
    jumps: Jumps
    delta: Floats
    def __init__(
        self, table: Table, value: Plain, jumps: Jumps, ids: Ids, delta: Floats | None = None
    ) -> None: ...
    def values(self) -> Reals: ...
    def carry(self, total: Floats, slope: Plain, weights: Floats) -> None: ...

def under_jumps(value: Plain, delta: Floats, exact: Reals | None) -> Reals: ...
def thin(table: Table, value: Plain, jumps: Jumps, limit: int) -> None: ...
def merge(table: Table, value: Plain, jumps: Jumps) -> None: ...
def align(
    table: Table, values: Sequence[Plain], jumps: Sequence[Jumps | None], limit: int, rank: int
) -> tuple[Ids, Floats, list[Alternative | None]]: ...
def pool_axes(table: Table, layer: Layer, axes: Axes) -> Layer: ...
def align_cores(
    table: Table,
    values: Sequence[Plain],
    jumps: Sequence[Jumps | None],
    cores: Sequence[Axes],
    rows: Shape,
    limit: int,
) -> tuple[Ids, list[Alternative | None]]: ...
def spread(layer_part: Reals, shape: Shape) -> Reals: ...
