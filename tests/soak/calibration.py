"""How often a calibration's 95% intervals hold the truth, over many synthetic data sets."""

import functools
import math
import warnings

import numpy as np

import stochad as sa
from bench.calibration import TRUTH, seir

LEAST, MOST = 0.90, 0.98
TIMES = np.linspace(0, 5, 25)


def decay(p, rng):
    return rng.poisson(p[0] * np.exp(-p[1] * TIMES) + p[2])


def summaries(p, rng):
    sizes = rng.negative_binomial(p[0], p[1], 150)
    return {"mean": sizes.mean(), "variance": sizes.var(), "zeros": (sizes == 0).mean()}


def queue(p, rng):
    waiting, lengths = 0, []
    for minute in range(200):
        if rng.random() < p[0]:
            waiting += 1
        if minute >= 100 and waiting > 0 and rng.random() < p[1]:
            waiting -= 1
        if minute % 20 == 19:
            lengths.append(waiting)
    return lengths


#: Each is a program and its true parameters.
MODELS = {
    "SEIR with Poisson reporting": (seir, TRUTH),
    "counts that decay to a background": (decay, np.array([60, 1.2, 3])),
    "three summary statistics": (summaries, np.array([2, 0.3])),
    "a queue that branches": (queue, np.array([0.25, 0.3])),
}


def holds(name, seed, number):
    """Say for each parameter whether its interval holds. One that has none does not."""
    (program, truth), rng = MODELS[name], np.random.default_rng([seed, number])
    observed, start = program(truth, rng), truth * 3.0 ** rng.choice([-1, 1], len(truth))
    with warnings.catch_warnings(action="ignore", category=sa.PrecisionWarning):
        low, high = sa.calibrate(program, start, observed, rng=rng).interval(0.95)
    return (low <= truth) & (truth <= high)


def fault(shares, fits):
    """The mean over the parameters must be in range; each one, but for the study's own noise."""
    noise = 2 * math.sqrt(0.95 * 0.05 / fits)
    if shares.mean() < LEAST or shares.min() < LEAST - noise:
        return "too narrow"
    return "too wide" if shares.mean() > MOST or shares.max() > MOST + noise else None


def study(seed, fits, text, map_over):
    """Print a line for each model whose name has the text. Return the failures."""
    print(f"\nCalibrations on {fits} data sets: how often each parameter's 95% interval holds")
    failures = 0
    for name in [name for name in MODELS if text in name]:
        shares = np.mean(list(map_over(functools.partial(holds, name, seed), range(fits))), axis=0)
        line = f"{name:44}" + "".join(f"{share:9.1%}" for share in shares)
        print(f"{line}  FAILED: {found}" if (found := fault(shares, fits)) else line, flush=True)
        failures += bool(found)
    return failures
