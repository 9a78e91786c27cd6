"""A user's module, for the tests to adapt. `TRUTHS` has its programs' derivatives at 0.4."""

import math
import random
import random as stdlib_random
from math import exp, log
from random import expovariate
from random import random as uniform

import numpy
import numpy as np
import numpy.random as npr
import scipy.stats
from numpy import float64, zeros
from numpy.random import default_rng, poisson
from scipy import special, stats
from scipy.stats import binom

SHARED = np.random.default_rng(42)
LEGACY = np.random.RandomState(42)
PYTHONS = random.Random(42)
DELAY = stats.expon(scale=2.0)
draw_normal = SHARED.normal
doubled = np.vectorize(lambda x: 2 * x)


class Walker:
    noise = np.random.default_rng()

    def __init__(self, seed=None):
        self.rng = seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed)

    def step(self, p, source=np.random):
        return self.rng.binomial(1, p) + self.noise.binomial(1, p) + source.binomial(1, p)


def spellings_of_numpy(p, rng):
    return (np.random.rand() < p) + npr.binomial(2, p) + poisson(p) + numpy.random.normal(p)


def spellings_of_random(p, rng):
    return (random.random() < p) + (uniform() < p) + stdlib_random.gauss(p, 1) + expovariate(1 / p)


def spellings_of_scipy(p, rng):
    return binom.rvs(3, p) + scipy.stats.poisson(p).rvs() + stats.norm.rvs(p, random_state=rng)


def made_at_import(p, rng):
    return SHARED.poisson(p) + LEGACY.poisson(p) + (PYTHONS.random() < p) + draw_normal(p)


def frozen_at_import(p, rng):
    return (DELAY.rvs() < p) + DELAY.cdf(p)


def a_class(p, rng):
    return Walker().step(p) + Walker(rng).step(p)


def unseeded(p, rng):
    np.random.seed()
    random.seed(None)
    others = np.random.RandomState(), np.random.Generator(np.random.PCG64()), default_rng(None)
    return sum(x.poisson(p) for x in others) + (random.Random().random() < p)


def seeded_by_a_draw(p, rng):
    seed = int(rng.integers(2**32))
    np.random.seed(seed)
    random.seed(seed)
    total = default_rng(seed).poisson(p) + np.random.poisson(p) + (random.random() < p)
    return total if p > 0 else 0


def spawned(p, rng):
    return sum(default_rng(x).poisson(p) for x in np.random.SeedSequence().spawn(3))


def by_hand(p, rng):
    return 1 if -log(uniform()) / exp(p) > 1 else 0


def arrays(p, rng):
    x = zeros(3)
    x[0], x[1] = float64(p), special.expit(p)
    return np.sum([x.sum(), math.sqrt(p)])


def a_likelihood(p, rng):
    return stats.norm.logpdf(np.random.normal(size=3), p, 2).sum() + stats.norm(p).cdf(0.4)


def picks(p, rng):
    deck = list(range(10))
    random.shuffle(deck)
    hand = random.sample(deck, 2) + random.choices([0, 9], [1 - p, p], k=2)
    return hand[0] + hand[2] + random.choice(hand[2:]) + random.randrange(0, 9, 2)


def a_weibull_threshold(p, rng):
    return 1 if random.weibullvariate(p, 2) > 0.4 else 0


def a_policy(p, rng, seed=None):
    """It names a generator, and compares p with a number of many digits."""
    return default_rng(seed).poisson(2 * p if p > 1 / 3 else p)


def vectors(p, rng):
    shares = stats.dirichlet.rvs([p, 0.4])[0]
    counts = stats.multinomial(2, [p, 1 - p]).rvs()
    return shares[0] + counts[0] + stats.multivariate_normal.rvs([p, 0])[0] + stats.t.rvs(5, p)


def a_table(p, rng):
    law = stats.rv_discrete(values=([0, 1, 4], [0.25, 0.5, 0.25]))
    return np.random.poisson(p * law.rvs()) * isinstance(law, stats.rv_discrete)


def a_local_import(p, rng):
    from numpy.random import exponential

    return exponential(p)


TRUTHS = {
    spellings_of_numpy: 5,
    spellings_of_random: 4,
    spellings_of_scipy: 5,
    made_at_import: 4,
    frozen_at_import: math.exp(-0.2),
    a_class: 6,
    unseeded: 4,
    seeded_by_a_draw: 3,
    spawned: 3,
    by_hand: -math.exp(0.4 - math.exp(0.4)),
    arrays: 1 + special.expit(0.4) * special.expit(-0.4) + 0.5 / math.sqrt(0.4),
    a_likelihood: -0.3 - stats.norm.pdf(0),
    picks: 18,
    a_policy: 2,
    vectors: 4.625,
    a_weibull_threshold: 5 / math.e,
}


def everything_seeded():
    np.random.seed(1)
    random.seed(1)
    return [
        *(np.random.rand(), poisson(9.0), uniform(), expovariate(2), default_rng(1).random()),
        *(stats.gamma.rvs(2), DELAY.rvs(), stats.cauchy(3).rvs(), random.Random(2).random()),
        *(
            np.random.RandomState(2).rand(),
            exp(1),
            doubled(2).item(),
            type(zeros(1)),
            type(float64(1)),
        ),
    ]
