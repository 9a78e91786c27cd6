"""What a plan says of its controls."""

from __future__ import annotations

import dataclasses

import numpy as np

from stochad._estimate.controls.basis import Basis
from stochad._kernels.ledger import Ledger
from stochad._kernels.tape import Tape
from stochad._types import Floats

#: Up to so many derivatives, the ledger adds up their controls as the draws are made.
MOST_TABULATED = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Controls:
    """Without coefficients or a table, samples are kept whole, to be fitted on."""

    basis: Basis = dataclasses.field(default_factory=Basis)
    #: The samples to fit on, before the coefficients are frozen.
    training: int = 0
    #: In forward mode: directions x controls x outputs.
    coefficients: Floats | None = None
    #: With this, the ledger gives Z @ `table` and D @ `table` in place of Z and D.
    table: Floats | None = None
    #: In reverse mode, the outputs are foreseen as these plus Z @ `table`.
    offsets: Floats | None = None
    #: The square by which each of those, or each derivative, might be missed,
    #: in an outcome that the fit never saw.
    misses: Floats | float = 0.0
    #: In a survey: how many parts of draws a sample may log.
    most_logged: int = 0
    #: Whether terms are dropped that don't repay their look-up, before the estimate begins.
    thins: bool = False

    @staticmethod
    def frozen(basis: Basis, coefficients: Floats, most: int) -> Controls:
        """Return those of forward mode, once they are fitted. Up to `most` get a table."""
        directions, _, outputs = coefficients.shape
        if directions * outputs > most:
            return Controls(basis, coefficients=coefficients)
        # Each derivative needs two sums of hats: the one in its S·Z - D, and its Z.
        table = coefficients[:, 1:].reshape(directions, 2, basis.size, outputs)
        units = np.eye(2 * directions * outputs).reshape(-1, 2, directions, outputs)
        picks = units.transpose(2, 1, 0, 3).reshape(directions, -1, outputs)
        return Controls(
            basis,
            coefficients=np.concatenate([coefficients[:, :1], picks], axis=1),
            table=table.transpose(2, 1, 0, 3).reshape(basis.size, len(units)),
        )

    def ledger(self, count: int, tape: Tape | None = None, batched: bool = False) -> Ledger:
        return self.basis.ledger(count, self.table, tape, count * self.most_logged, batched)


NO_CONTROLS = Controls()
