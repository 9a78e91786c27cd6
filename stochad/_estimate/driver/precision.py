"""Judging whether an estimate's standard errors can be trusted."""

from __future__ import annotations

import itertools

import numpy as np

from stochad._estimate import diagnostics
from stochad._estimate.diagnostics import Notes
from stochad._estimate.driver.chunks import Chunk
from stochad._estimate.problem import Problem
from stochad._estimate.reach import reached
from stochad._types import Bools

#: With fewer samples than this, nothing can be told of their tails.
FEWEST_JUDGED = 20
#: A Jacobian is judged as a whole: up to this share of its entries may look doubtful, as some do
#: by chance.
TOLERATED = 0.2
#: To stop, an estimate needs this many times the evidence that spares it a warning. It stops when
#: its variance looks small, which is just when a heavy tail has not shown itself.
CAUTION = 4
#: The most directions whose reach is found. They stand for the others.
MOST_TRACED = 4


class Judge:
    def __init__(self, problem: Problem, key: int) -> None:
        self.problem, self.key = problem, key
        self._reach: dict[int, tuple[Bools | np.bool_, bool]] = {}

    def notes(self, total: Chunk, *, stopping: bool = False) -> Notes:
        """Return what speaks against the standard errors: as a whole, or any one if `stopping`."""
        count = total.summary.values.count
        if count < FEWEST_JUDGED:
            return ()
        notes = tuple(note for note in total.notes if count < note.until)
        spiky, silent = total.summary.doubts(CAUTION if stopping else 1)
        spiky = spiky & ~_rounding(total)
        silent = silent & ~np.isnan(total.summary.values.a)[:, None]  # Those are reported as NaN.
        allowed = 0 if stopping else TOLERATED
        if np.count_nonzero(spiky | silent) <= allowed * spiky.size:
            return notes
        few, (missed, guessed) = np.count_nonzero(spiky & ~silent), self._missed(total, silent)
        entries = spiky.size - np.count_nonzero(silent) + missed + guessed
        missed += guessed * (few + missed + guessed > TOLERATED * entries)
        if few + missed <= allowed * entries:
            return notes
        cause = diagnostics.silent if missed > few else diagnostics.spiky
        return (*notes, cause(round(few + missed), spiky.size, total.plan))

    def _missed(self, total: Chunk, silent: Bools) -> tuple[float, float]:
        """Count the silent entries that a parameter reaches: for sure, and perhaps."""
        columns = np.flatnonzero(silent.any(axis=0))
        if not columns.size:
            return 0, 0
        chosen = columns[:: -(-len(columns) // MOST_TRACED)]
        values, sure, perhaps = total.summary.values, 0, 0
        plain = total.plan.method == "difference"  # Its program may take no traced values.
        constant = values.aa <= 1e-24 * values.count * values.a**2
        for column in chosen.tolist():
            outputs, escaped = (np.False_, True) if plain else self._reached(column)
            own = silent[:, column]
            sure += int(np.sum(own & outputs))
            # Past an `if`, an output that varies is taken to do so for other reasons.
            perhaps += escaped * int(np.sum(own & ~outputs & (constant | own.all())))
        scale = np.count_nonzero(silent) / np.count_nonzero(silent[:, chosen])
        return sure * scale, perhaps * scale

    def _reached(self, column: int) -> tuple[Bools | np.bool_, bool]:
        if column not in self._reach:
            direction = next(itertools.islice(self.problem.directions(), column, None))
            self._reach[column] = reached(self.problem, self.key, direction)
        return self._reach[column]


def _rounding(total: Chunk) -> Bools:
    """Return where a standard error is nothing but rounding, or is not finite."""
    mean, error = total.summary.derivative()
    sizes = np.abs(np.where(np.isfinite(mean), mean, 0))
    scale = np.maximum(sizes.max(axis=0, initial=0), np.abs(total.summary.values.a)[:, None])
    return ~(error > np.maximum(1e-7 * sizes, 1e-13 * scale))
