from collections.abc import Sequence

from stochad._types import Floats, Ids, Plain, Reals

class Layer:
    ids: Ids
    delta: Floats
    scale: float
    slots: int
    def __init__(self, table: Table, ids: Ids, delta: Plain, scale: float = 1) -> None: ...

class Table:
    weights: Floats
    prunings: int
    def __init__(self, key: int, reuse: bool = True) -> None: ...
    def give_birth(self, weight: Plain, step: Plain) -> Layer | None: ...
    def align(
        self,
        operands: Sequence[Sequence[Layer]],
        shape: tuple[int, ...],
        limit: int,
        absolute: bool = False,
        uniforms: Floats | None = None,
    ) -> tuple[Ids, Floats]: ...
    def living(self, layer: Layer) -> tuple[Ids, Floats, Floats]: ...
    def extract(
        self,
        layers: Sequence[Layer],
        chosen: Ids,
        alt: Reals | None = None,
        value: Plain | None = None,
    ) -> Floats: ...
    def weighted(
        self,
        layers: Sequence[Layer],
        shape: tuple[int, ...],
        finite: bool,
        weights: Reals | None = None,
    ) -> Floats: ...
    def weights_of(self, chosen: Ids) -> Floats: ...

def changes(alt: Plain, value: Plain) -> Floats: ...
def shifted(value: Plain, delta: Plain) -> Floats: ...
def weighted_sum(
    weights: Reals | Sequence[Reals], deltas: Reals | Sequence[Reals], shape: tuple[int, ...]
) -> Floats: ...
def carry(
    total: Plain,
    slope: Plain,
    running: Plain,
    weights: Reals | Sequence[Reals] = (),
    deltas: Reals | Sequence[Reals] = (),
) -> None: ...
def is_whole(x: Plain) -> bool: ...
