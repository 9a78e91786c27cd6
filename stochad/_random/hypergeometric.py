"""The hypergeometric distribution on plain arrays."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from stochad._families import Parameters, Slopes, Spare
from stochad._kernels.sampling import search_rows
from stochad._random.discrete import Discrete, divide, filled
from stochad._random.domain import Domain, floats, require
from stochad._types import Floats, Plain, Reals

#: How many entries of CDF tables are held at once.
BLOCK = 2**18


class Hypergeometric(Discrete):
    """Good items in a sample without replacement. It follows its counts' jumps, and starts none.

    A CDF is tabulated for each distinct set of parameters, at a cost in proportion to its standard
    deviation. The limit on the counts, which is NumPy's, keeps that below 12,000.
    """

    name = "hypergeometric"
    domains: ClassVar = {
        **dict.fromkeys(("ngood", "nbad"), Domain(0, 1e9, "a whole number in [0, 1e9]", True)),
        "nsample": Domain(0, 2e9, "a whole number in [0, 2e9]", True),
    }
    counts = (True, True, True)

    def check(self, *params: Plain) -> None:
        super().check(*params)
        good, bad, n = map(floats, params)
        rule = "hypergeometric: nsample must be at most ngood + nbad"
        require(n <= good + bad, rule, n, good + bad)

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        columns = np.stack(np.broadcast_arrays(*map(floats, params)), axis=-1)
        urns, rows = np.unique(columns.reshape(-1, 3), axis=0, return_inverse=True)
        rows = np.broadcast_to(rows.reshape(columns.shape[:-1]), np.shape(u)).ravel()
        flat, x = np.ravel(u), np.empty(np.size(u), np.int64)
        first, last = _window(*urns.T)
        width = int(np.max(last - first, initial=0)) + 1
        step = max(BLOCK // width, 1)
        for start in range(0, len(urns), step):
            block = slice(start, start + step)
            at = np.flatnonzero((start <= rows) & (rows < start + step))
            cdf = _cdf(first[block], width, urns[block])
            x[at] = first[rows[at]] + search_rows(flat[at], cdf, rows[at] - start)
        return x.reshape(np.shape(u)), None

    def mean(self, *params: Plain) -> Reals:
        good, bad, n = map(floats, params)
        return divide(n * good, good + bad)

    def mean_slopes(self, *params: Plain) -> Slopes:
        good, bad, n = map(floats, params)
        total = good + bad
        return divide(n * bad, total**2), divide(-n * good, total**2), divide(good, total)

    def score(self, x: Reals, *params: Plain) -> Slopes:
        return None, None, None

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Slopes]:
        return filled(x, 0), (None, None, None)


def _window(good: Reals, bad: Reals, n: Plain) -> tuple[Reals, Reals]:
    """Return bounds with under exp(-40) of the mass beyond each, by Bernstein's inequality."""
    total = good + bad
    mean = divide(n * good, total)
    reach = 9 * np.sqrt(divide(mean * bad * (total - n), total * (total - 1))) + 30
    first = np.maximum(np.maximum(n - bad, 0), np.floor(mean - reach))
    return first, np.minimum(np.minimum(n, good), np.ceil(mean + reach))


def _cdf(first: Reals, width: int, urns: Reals) -> Reals:
    """Tabulate each urn's CDF from its first value on, by the ratios f(k + 1) / f(k)."""
    good, bad, n = urns.T[..., None]
    k = first[:, None] + np.arange(width - 1)
    ratios = np.maximum(good - k, 0) * np.maximum(n - k, 0) / ((k + 1) * (bad - n + k + 1))
    logs = np.zeros((len(urns), width))
    with np.errstate(divide="ignore", under="ignore"):
        np.cumsum(np.log(ratios), axis=1, out=logs[:, 1:])
        sums = np.cumsum(np.exp(logs - logs.max(axis=1, keepdims=True)), axis=1)
    return sums / sums[:, -1:]


HYPERGEOMETRIC = Hypergeometric()
