"""What a plan says of its controls."""

from __future__ import annotations

import dataclasses

from stochad._estimate.controls.basis import Basis
from stochad._kernels.ledger import Ledger
from stochad._kernels.tape import Tape
from stochad._types import Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Controls:
    """Without coefficients or a table, samples are kept whole, to be fitted on."""

    basis: Basis = dataclasses.field(default_factory=Basis)
    #: The samples to fit on, before the coefficients are frozen.
    training: int = 0
    #: In forward mode: directions x controls x outputs.
    coefficients: Floats | None = None
    #: In reverse mode, the outputs are foreseen as `offsets` + Z @ `table`.
    table: Floats | None = None
    offsets: Floats | None = None
    #: The square by which each might be missed, in an outcome that the fit never saw.
    misses: Floats | float = 0.0
    #: In a survey: how many parts of draws a sample may log.
    most_logged: int = 0

    def ledger(self, count: int, tape: Tape | None = None, batched: bool = False) -> Ledger:
        return self.basis.ledger(count, self.table, tape, count * self.most_logged, batched)


NO_CONTROLS = Controls()
