"""Choosing the terms of compiled controls, whose look-ups are much of a sample's time."""

from __future__ import annotations

import collections
import contextlib
import dataclasses

import numpy as np

from stochad._estimate.controls.basis import Basis
from stochad._estimate.controls.fit import prior
from stochad._estimate.controls.settings import Controls
from stochad._estimate.controls.summaries import fit_direction
from stochad._estimate.rows import Rows
from stochad._kernels.blas import one_thread
from stochad._kernels.native import MOST_TABULATED
from stochad._types import Floats, Ints

#: The work of looking up one term for one record and one derivative.
TERM_WORK = 0.8
#: Thinning n terms takes about half this work times n².
THINNING_WORK = 150_000
#: The ridge that keeps the trial fit well posed, as a share of the samples.
RIDGE = 1e-4
#: The most outputs that terms are screened on, and the most that are chosen so.
MOST_SCREENED, MOST_CHOSEN = 8, 16


def term_work(basis: Basis, derivatives: int) -> Floats:
    return TERM_WORK * derivatives * np.array(basis.draws)


@np.errstate(all="ignore")
def screened(rows: Rows, basis: Basis, most: int) -> list[int]:
    """Return terms of at most so many hats: those that best foretell the outputs, then plain ones.

    An output's regression on Z has far less noise than an estimate's on its controls, so that a
    survey's few samples can rank many terms. Each is judged by what it adds to those before it.
    """
    assert rows.controls is not None
    count, sizes = len(rows.values), np.array(basis.sizes)
    picks = slice(None, None, -(-rows.values.shape[1] // MOST_SCREENED))
    y = np.concatenate([rows.values[:, picks], rows.estimates[:, picks, 0]], axis=1)
    y = y - y.mean(axis=0)
    y = y[:, np.sum(y * y, axis=0) > 1e-20 * count * np.abs(rows.values).max() ** 2]
    totals = rows.controls[:, 1 + basis.size :, 0]
    # Each term has a row for each hat, and is padded to the same number of those.
    x, terms, width = np.zeros((len(sizes), sizes.max(), count)), len(sizes), sizes.max()
    for t, own in enumerate(basis.hats):
        x[t, : len(own)] = (totals[:, own] @ prior(totals[:, own], [len(own)])).T / count**0.5
    grams, x = x @ x.transpose(0, 2, 1), x.reshape(-1, count)
    chosen, left, ridge = list[int](), count, RIDGE * np.eye(width)
    # Rows that span the chosen terms, and are orthonormal but for the ridge.
    span = np.zeros((0, count))
    while y.size and left > count / 2 and len(chosen) < MOST_CHOSEN:
        inverse, pulls = np.linalg.inv(grams + ridge), (x @ y).reshape(terms, width, -1)
        freedom = np.einsum("tij,tji->t", inverse, grams)
        gains = np.einsum("tim,tim->tm", pulls, inverse @ pulls) / np.sum(y * y, axis=0)
        merits = gains.max(axis=1) - (freedom + 2 * np.sqrt(2 * freedom) + 1) / left
        merits[sizes > most - sizes[chosen].sum()] = merits[chosen] = 0
        if not merits[best := int(np.nan_to_num(merits).argmax())] > 0:
            break
        new, root = x[best * width : (best + 1) * width], np.linalg.cholesky(inverse[best]).T
        new = root @ (new - new @ span.T @ span)
        shares = (x @ new.T).reshape(terms, width, width)
        y, grams = y - new.T @ (root @ pulls[best]), grams - shares @ shares.transpose(0, 2, 1)
        span, left = np.concatenate([span, new]), left - freedom[best]
        chosen.append(best)
    seen = collections.Counter[int]()
    turns = [seen.update([term.channel]) or seen[term.channel] for term in basis.terms]
    for t in sorted(range(len(sizes)), key=lambda t: (basis.terms[t].ramp is not None, turns[t])):
        chosen += [t] * bool(t not in chosen and sizes[t] <= most - sizes[chosen].sum())
    return chosen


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


def thinning_work(basis: Basis, directions: int) -> float:
    return THINNING_WORK * directions * len(basis.terms) ** 2


def _worth_keeping(rows: Rows, basis: Basis, work: float) -> list[int]:
    _, outputs, directions = rows.estimates.shape
    columns = [np.concatenate([1 + own, 1 + basis.size + own]) for own in basis.hats]
    costs, kept = term_work(basis, outputs * directions), list(range(len(columns)))
    with contextlib.suppress(np.linalg.LinAlgError):
        fits = [_Fit(rows, basis, k) for k in range(directions)]
        while kept:
            gains = [costs[t] / work - max(fit.loss(columns[t]) for fit in fits) for t in kept]
            if not max(gains) > 0:
                break
            dropped = kept.pop(int(np.argmax(gains)))
            work -= costs[dropped]
            for fit in fits:
                fit.drop(columns[dropped])
    return kept


def thinned(rows: Rows, basis: Basis, work: float) -> Controls:
    """Fit the part of a basis that repays its time. `work` is a sample's, with all of it."""
    assert rows.controls is not None
    with np.errstate(all="ignore"), one_thread:
        part, own = basis.part(_worth_keeping(rows, basis, work))
        rows = dataclasses.replace(rows, controls=rows.controls[:, own])
        fits = [fit_direction(rows, part, k, slice(None)) for k in range(rows.estimates.shape[2])]
    controls = Controls.frozen(part, np.stack([fit.coefficients for fit in fits]), MOST_TABULATED)
    return dataclasses.replace(controls, misses=np.stack([fit.imagined for fit in fits], axis=-1))
