import numpy as np


def heads(p, rng):
    count = 0
    for _ in range(20):
        if rng.random() < p:
            count += 1
    return count**2


def many_outputs(p, rng):
    stock, lost, path = 5, 0, []
    for _ in range(12):
        stock += rng.poisson(p[2]) - 3 * rng.binomial(1, p[0])
        if stock < 0 or rng.binomial(1, p[1] / 4):
            stock, lost = 2, lost + 1
        path.append(stock)
    return {"lost": lost * p[0] - p[1] ** 2, "path": np.array(path)[::3]}


def every_kind(p, rng):
    """Counts from each branch of their quantile, SciPy's functions, and an array that is sorted."""
    counts = [
        rng.poisson(1e9 * p), rng.binomial(10**9, p), rng.negative_binomial(3 * p, 0.4),
        rng.negative_binomial(2, 1e-4 * p), rng.hypergeometric(30, 20, 9), rng.geometric(p),
    ]  # fmt: skip
    order = np.argsort(rng.integers(9, size=70 + rng.poisson(30 * p)), kind="stable")
    return np.array([*counts, rng.gamma(p), rng.beta(p, 2), order @ np.arange(len(order))])
