"""A lost derivative's error names the call, its line, and the one remedy for it."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy import integrate, special, stats
from scipy.linalg import expm

import stochad as sa
import stochad.numpy as snp

TABLE = np.eye(2)
REMEDIES = {
    "scipy": "Take it from `stochad.scipy`",
    "propagate": "`stochad.propagate`",
    "pandas": "in NumPy's arrays",
    "mask": "`np.where`",
    "sparse": "sparse_matmul",
    "@": "Use `@`",
    "rng": "Draw from `rng`, as `stochad.adapt`",
    "seed": "Leave the seed out",
    "array": "like=p",
    "math": "`np.exp`",
    "float": "stop_gradient",
}
CASES = {
    "stats.norm.cdf": (lambda p: stats.norm.cdf(p), "scipy"),
    "scipy.special.logsumexp": (lambda p: special.logsumexp(p), "scipy"),
    ".logpmf": (lambda p: stats.poisson(p[0]).logpmf(1), "scipy"),
    "expm": (lambda p: expm(p * TABLE), "scipy"),
    "stats.gamma.rvs": (lambda p: stats.gamma.rvs(p[0]), "scipy"),
    "stats.cauchy.cdf": (lambda p: stats.cauchy.cdf(p), "propagate"),
    "scipy.stats.cauchy.sf": (lambda p: sa.scipy.stats.cauchy.sf(p), "propagate"),
    "integrate.simpson": (lambda p: integrate.simpson(p), "propagate"),
    "pd.Series": (lambda p: pd.Series(p).sum(), "pandas"),
    "pandas.DataFrame": (lambda p: pd.DataFrame({"x": p}).x.sum(), "pandas"),
    "pandas": (lambda p: pd.Series([p[0], p[1]], dtype=object).mean(), "pandas"),
    " pandas": (lambda p: pd.Series([p[0], p[1]], dtype=object).rolling(2).mean(), "pandas"),
    "np.ma.masked_array": (lambda p: np.ma.masked_array(p, [0, 1]).sum(), "mask"),
    "numpy.ma.masked_invalid": (lambda p: np.ma.masked_invalid(p).sum(), "mask"),
    "__matmul__": (lambda p: scipy.sparse.csr_array(TABLE) @ p, "sparse"),
    "TABLE.dot": (lambda p: TABLE.dot(p), "@"),
    ".dot": (lambda p: np.ones(2).dot(p), "@"),
    "np.random.exponential": (lambda p: np.random.exponential(p[0]), "rng"),
    ".poisson": (lambda p: np.random.default_rng().poisson(p), "rng"),
    ".normal": (lambda p: snp.random.default_rng(1).normal(p), "seed"),
    "np.array": (lambda p: np.array([p[0], 1]), "array"),
    "math.exp": (lambda p: math.exp(p[0]), "math"),
    "float": (lambda p: float(p[0]), "float"),
}


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("name", CASES)
def test_the_message(name, mode):
    function, remedy = CASES[name]
    with pytest.raises(sa.DerivativeLostError) as caught:
        sa.derivative_estimate(lambda p, rng: function(p), np.array([0.4, 0.5]), mode=mode)
    message = str(caught.value)
    assert message.startswith(f"{__file__}:{function.__code__.co_firstlineno}: ")
    assert name in message
    assert [key for key, words in REMEDIES.items() if words in message] == [remedy]


def test_a_write_to_a_plain_array():
    def function(p):
        np.zeros(2)[0] = p

    with pytest.raises(
        sa.DerivativeLostError, match=rf":{function.__code__.co_firstlineno + 1}: .*like=p"
    ):
        sa.grad(function)(1.0)
