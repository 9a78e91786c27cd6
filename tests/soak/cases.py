"""Programs with known derivatives, for the study of coverage. To add one, add a line to `CASES`."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

#: The interval must hold about 95% of the time, with no warning.
COMMON = "common"
#: The interval must hold, or else come with a `PrecisionWarning`.
RARE = "rare"
#: What the manual says can go unnoticed. The interval must hold, or be warned of, as often as the
#: manual says.
LIMIT = "limit"

TRIPLES = ("forward", "reverse")
EVERY_WAY = (*TRIPLES, "score")


class Case(NamedTuple):
    kind: str
    program: object
    p: object
    truth: object
    ways: tuple  # keys of `coverage.WAYS`
    options: dict  # of `derivative_estimate`
    share: float = 0.95  # of the intervals, which hold or are warned of


def common(program, p, truth, ways=EVERY_WAY, **options):
    return Case(COMMON, program, p, truth, ways, options)


def rare(program, p, truth, ways=EVERY_WAY, **options):
    return Case(RARE, program, p, truth, ways, options)


def limit(share, program, p, truth, ways=EVERY_WAY, **options):
    return Case(LIMIT, program, p, truth, ways, options, share)


DAYS, MACHINES, REPORTS = 60, 8, np.array([1, 2, 10, 60])


def breakdowns(p, rng):
    """Each day a machine keeps its state or draws it anew, so it is always down with chance p."""
    down, reports = rng.binomial(MACHINES, p), []
    for day in range(1, DAYS + 1):
        if day in REPORTS:
            reports.append(down**2)
        down = rng.binomial(down, 0.5 + 0.5 * p) + rng.binomial(MACHINES - down, 0.5 * p)
    return np.stack(reports)


def binomial_square(n, p):
    """Return the derivative of the mean square of a binomial."""
    return n + 2 * n * (n - 1) * p


def tries(p, rng):
    count = 1
    while rng.random() >= p:
        count += 1
    return count


def best_of_five(p, rng):
    wins = losses = 0
    while wins < 3 and losses < 3:
        if rng.bernoulli(p):
            wins += 1
        else:
            losses += 1
    return 1.0 * (wins == 3)


def rare_branch(p, rng):
    if rng.random() < 0.001:
        return 1000.0 * rng.poisson(p)
    return rng.poisson(p)


def windfall(p, rng):
    k = rng.poisson(p)
    return k**2 + 1e4 * (k > 10)


RATES = np.linspace(0.5, 1.5, 100)
poisson, normal = stats.poisson.pmf, stats.norm.pdf
WINDFALL = 7 + 1e4 * poisson(10, 3)

CASES = {
    "a count, squared": common(
        lambda p, rng: rng.binomial(10, p) ** 2, 0.4, binomial_square(10, 0.4)
    ),
    "a count, from 200 samples": common(
        lambda p, rng: np.minimum(rng.poisson(p), 3), 2.0, stats.poisson.cdf(2, 2), samples=200
    ),
    "a majority of coins": common(
        lambda p, rng: rng.bernoulli(p, size=15).sum() > 7, 0.5, 15 * stats.binom.pmf(7, 14, 0.5)
    ),
    "a count of a count": common(
        lambda p, rng: rng.binomial(rng.poisson(5 * p), p) ** 2, 0.6, 6 * (1 + 2 * 1.8)
    ),
    "a choice": common(
        lambda p, rng: rng.choice([1.0, 4.0, -2.0], p=np.stack([p**2, p - p**2, 1 - p])), 0.3, 4.2
    ),
    "normal noise": common(lambda p, rng: np.cos(rng.normal(p)), 0.8, -math.sin(0.8) / math.e**0.5),
    "a gamma's shape": common(lambda a, rng: np.log(rng.gamma(a)), 2.0, math.pi**2 / 6 - 1),
    "a threshold on noise": common(
        lambda p, rng: 1.0 * (rng.normal(p) > 1), 0.5, normal(0.5), ("auto",)
    ),
    "an output that no parameter reaches": common(
        lambda p, rng: np.stack([rng.binomial(3, 0.5), rng.poisson(p) ** 2]), 3.0, [0, 7]
    ),
    "early outputs of a long run": common(
        breakdowns, 0.3, np.full(len(REPORTS), binomial_square(MACHINES, 0.3))
    ),
    "100 parameters": common(
        lambda rates, rng: rng.poisson(rates).sum() > 100,
        RATES,
        np.full(100, poisson(100, 100)),
        ("auto", "reverse", "score"),
    ),
    "100 parameters, and a smooth output": common(
        lambda rates, rng: np.exp(-0.02 * rng.poisson(rates).sum()),
        RATES,
        np.full(100, math.expm1(-0.02) * math.exp(100 * math.expm1(-0.02))),
        ("reverse", "score"),
    ),
    "20 parameters, forward": common(
        lambda p, rng: rng.bernoulli(p).sum() >= 8,
        np.full(20, 0.4),
        np.full(20, stats.binom.pmf(7, 19, 0.4)),
        ("forward",),
    ),
    "a loop that stops at random": common(
        best_of_five, 0.55, 30 * (0.55 * 0.45) ** 2, ("forward", "score"), samples=400
    ),
    "a geometric loop": common(tries, 0.6, -1 / 0.6**2, ("forward", "score")),
    "a count, to a tolerance": common(
        lambda p, rng: rng.poisson(p) > 3, 3.0, poisson(3, 3), rtol=0.03, samples=10**6
    ),
    "a far tail": rare(lambda p, rng: rng.poisson(p) > 10, 3.0, poisson(10, 3)),
    "a far tail, to a tolerance": rare(
        lambda p, rng: rng.poisson(p) > 10, 3.0, poisson(10, 3), rtol=0.2, samples=200_000
    ),
    "a tail that is seen a few times": rare(lambda p, rng: rng.poisson(p) > 9, 3.0, poisson(9, 3)),
    "a rare coin": rare(lambda p, rng: rng.bernoulli(p) * rng.exponential(), 3e-4, 1),
    "three failures at once": rare(lambda p, rng: rng.binomial(3, p) == 3, 0.02, 3 * 0.02**2),
    "a far threshold on noise": rare(
        lambda p, rng: 1.0 * (rng.normal(p) > 3.3), 0.0, normal(3.3), ("auto",)
    ),
    "a lognormal tail": rare(lambda s, rng: rng.lognormal(0, s), 2.2, 2.2 * math.exp(2.2**2 / 2)),
    "an infinite variance": rare(lambda a, rng: rng.pareto(a), 1.6, -1 / 0.6**2, TRIPLES),
    "a power of a count": rare(lambda p, rng: 3.0 ** rng.poisson(p), 2.0, 2 * math.exp(4)),
    "a tiny gamma shape": rare(lambda a, rng: rng.gamma(a, 2.0), 3e-4, 2, TRIPLES),
    "a tiny beta shape": rare(lambda a, rng: rng.beta(a, 1.0), 1e-3, 1.001**-2, ("forward",)),
    "a geometric loop, squared": limit(
        0.9,
        lambda p, rng: tries(p, rng) ** 2,
        0.6,
        1 / 0.6**2 - 4 / 0.6**3,
        ("forward",),
        samples=600,
    ),
    "a lognormal tail, to a tolerance": limit(
        0.9,
        lambda m, rng: rng.lognormal(m, 2.2),
        0.0,
        math.exp(2.2**2 / 2),
        rtol=0.2,
        samples=10**5,
    ),
    "an infinite variance, by its score": limit(
        0.7, lambda a, rng: rng.pareto(a), 1.6, -1 / 0.6**2, ("score",)
    ),
    # In these, the share is the chance that one of 1,000 samples meets the event.
    "a rare windfall on a common count": limit(0.55, windfall, 3.0, WINDFALL, TRIPLES),
    "a rare windfall, by its score": limit(0.25, windfall, 3.0, WINDFALL, ("score",)),
    "a rare branch": limit(0.63, rare_branch, 2.0, 1.999, ("forward",)),
}
