from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from stochad._types import Floats, Ints

MOST_TABULATED: int

class Terms:
    packed: Ints
    starts: Ints
    columns: int
    tabulated: bool
    def __init__(
        self,
        sites: Sequence[tuple[int, int, bool]],
        terms: Sequence[tuple[int, int, int, int, bool, tuple[int, float, float] | None]],
        knots: Floats,
        table: Floats | None = None,
    ) -> None: ...

class Runner:
    work: float
    values: Floats
    tangents: Floats
    scores: Floats
    totals: Floats
    drifts: Floats
    rarities: Floats
    def __init__(
        self,
        address: int,
        constants: Floats,
        data: Sequence[NDArray[Any]],
        blocks: int,
        width: int,
        sites: Sequence[tuple[int, int, bool]],
        rare: int,
        watch: Callable[[float], object],
    ) -> None: ...
    def survey(self) -> None: ...
    def surveyed(self, site: int) -> tuple[Floats, float]: ...
    def control(self, terms: Terms) -> None: ...
    def take(
        self,
        key: int,
        start: int,
        count: int,
        outputs: int,
        parameters: Floats,
        seeds: Floats | None = None,
        stride: int = 1,
        directions: int = 0,
        alternatives: int = 0,
    ) -> tuple[int, int] | None: ...
