"""Dropping the terms that cost more time than they save samples, once the controls are fitted."""

from __future__ import annotations

import dataclasses

import numpy as np

from stochad._estimate.controls.basis import Basis
from stochad._estimate.controls.fit import prior
from stochad._estimate.controls.summaries import fit_direction
from stochad._estimate.rows import Rows
from stochad._types import Floats, Ints

#: The work of looking up one term for one record and one derivative.
TERM_WORK = 0.8
#: The ridge that keeps the trial fit well posed, as a share of the samples.
RIDGE = 1e-4


def term_work(basis: Basis, derivatives: int) -> Floats:
    return TERM_WORK * derivatives * np.array(basis.draws)


class _Fit:
    """One direction's least squares, from which terms can be taken without fitting again."""

    def __init__(self, rows: Rows, basis: Basis, direction: int) -> None:
        assert rows.controls is not None
        x = rows.controls[..., direction]
        y = rows.estimates[..., direction] + (rows.values - rows.values.mean(axis=0)) * x[:, :1]
        x, y = x @ prior(x, [1, *basis.sizes * 2]), y - y.mean(axis=0)
        self.count, self.inverse = (
            len(x),
            np.linalg.inv(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1])),
        )
        self.coefficients = self.inverse @ (x.T @ y)
        self.squares = np.sum((y - x @ self.coefficients) ** 2, axis=0) + 1e-300

    def _rise(self, columns: Ints) -> tuple[Floats, Floats]:
        own = self.coefficients[columns]
        pull = np.linalg.solve(self.inverse[np.ix_(columns, columns)], own)
        return np.sum(own * pull, axis=0), pull

    def loss(self, columns: Ints) -> float:
        """Return the share by which some output's variance would rise, beyond what chance gives."""
        return float(np.max(self._rise(columns)[0] / self.squares) - len(columns) / self.count)

    def drop(self, columns: Ints) -> None:
        (rise, pull), part = self._rise(columns), self.inverse[:, columns]
        self.squares, self.coefficients = self.squares + rise, self.coefficients - part @ pull
        self.inverse = self.inverse - part @ np.linalg.solve(part[columns], part.T)


def thinned(rows: Rows, basis: Basis, work: float) -> tuple[Basis, Floats]:
    """Return a part of the basis, and its coefficients. `work` is a sample's, with all of it."""
    assert rows.controls is not None
    _, outputs, directions = rows.estimates.shape
    hats = np.split(np.arange(basis.size), np.cumsum(basis.sizes)[:-1])
    columns = [np.concatenate([1 + own, 1 + basis.size + own]) for own in hats]
    costs, kept = term_work(basis, outputs * directions), list(range(len(hats)))
    fits = [_Fit(rows, basis, k) for k in range(directions)]
    while kept:
        gains = [costs[t] / work - max(fit.loss(columns[t]) for fit in fits) for t in kept]
        if not max(gains) > 0:
            break
        dropped = kept.pop(int(np.argmax(gains)))
        work -= costs[dropped]
        for fit in fits:
            fit.drop(columns[dropped])
    own = np.array([k for t in kept for k in hats[t]], int)
    part = dataclasses.replace(
        basis,
        terms=tuple(basis.terms[t] for t in kept),
        knots=tuple(basis.knots[k] for k in own),
        draws=tuple(basis.draws[t] for t in kept),
    )
    table = rows.controls[:, np.concatenate([[0], 1 + own, 1 + basis.size + own])]
    rows = dataclasses.replace(rows, controls=table)
    found = [fit_direction(rows, part, k, slice(None)).coefficients for k in range(directions)]
    return part, np.stack(found)
