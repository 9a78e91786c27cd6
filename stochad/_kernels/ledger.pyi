from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stochad._kernels.tape import Tape
from stochad._types import Floats, Plain

MOST_SPLIT: int
OWN_FEATURES: int
CHANNEL_FEATURES: int

class Ledger:
    count: int
    columns: int
    logged: int
    scores: Floats
    totals: Floats
    drifts: Floats
    def __init__(
        self,
        count: int,
        parts: ArrayLike,
        terms: ArrayLike,
        knots: ArrayLike,
        table: Floats | None = None,
        tape: Tape | None = None,
        most_logged: int = 0,
        batched: bool = False,
    ) -> None: ...
    def events(self) -> Floats: ...
    @property
    def logs(self) -> bool: ...
    def wants(self, site: int) -> bool: ...
    def enter(
        self,
        site: int,
        fields: tuple[Plain, ...],
        first: int = 0,
        entries: Sequence[int] | None = None,
    ) -> Floats: ...
    def replay(self, log: Floats, shown: NDArray[np.uint8] | None = None) -> Floats: ...
