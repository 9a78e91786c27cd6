"""How often the 95% interval holds the true derivative, over many seeds."""

import functools
import math
import traceback
import warnings
from typing import NamedTuple

import numpy as np

import stochad as sa
from tests.soak.cases import CASES, COMMON

LEVEL = 0.95
#: Student's interval is only asymptotic, so its true coverage may be this far from the level.
SLACK = 0.02
#: The share of seeds on which a common event may be warned about.
FALSE_ALARMS = 0.01
WAYS = {
    "auto": {},
    "forward": {"mode": "forward", "method": "triple"},
    "reverse": {"mode": "reverse", "method": "triple"},
    "score": {"method": "score"},
}


class Coverage(NamedTuple):
    """Shares of the seeds. The first two have an entry for each output: its parameters' mean."""

    covered: np.ndarray
    covered_or_warned: np.ndarray
    warned: float
    noisy: np.ndarray  # the outputs whose intervals ever had a width
    seeds: int

    def fault(self, kind, share=LEVEL):
        """Say what is wrong, allowing for three standard errors of the study's own."""
        allowed = SLACK + 3 * math.sqrt(share * (1 - share) / self.seeds)
        if self.covered_or_warned.min() < share - allowed:
            return "too narrow"
        if kind == COMMON and self.warned > FALSE_ALARMS + 3 * math.sqrt(FALSE_ALARMS / self.seeds):
            return "false alarms"
        if (
            kind == COMMON
            and self.noisy.any()
            and self.covered[self.noisy].mean() > LEVEL + allowed
        ):
            return "too wide"
        return None


def measure(case, way, seed, seeds):
    truth, covered, warned, noisy = np.asarray(case.truth), [], [], False
    for i in range(seeds):
        with warnings.catch_warnings(record=True, action="error") as caught:
            warnings.simplefilter("always", sa.PrecisionWarning)
            options = WAYS[way] | case.options
            estimate = sa.derivative_estimate(case.program, case.p, rng=[seed, i], **options)
        low, high = estimate.interval(LEVEL)
        rounding, rows = 1e-9 * np.abs(truth), (-1, np.size(case.p))
        inside = (low - rounding <= truth) & (truth <= high + rounding)
        covered.append(np.reshape(inside, rows).mean(axis=1))
        noisy |= np.reshape(high - low > rounding, rows).all(axis=1)
        warned.append(bool(caught))
    either = np.where(np.array(warned)[:, None], 1, covered)
    return Coverage(np.mean(covered, axis=0), either.mean(axis=0), np.mean(warned), noisy, seeds)


def row(seed, seeds, name_and_way):
    """Return a line of the table, and whether it is a failure."""
    name, way = name_and_way
    case, label = CASES[name], f"{name:44} {way:8}"
    try:
        found = measure(case, way, seed, seeds)
    except Exception:
        return f"{label} FAILED\n{traceback.format_exc(-3)}", True
    shares = found.covered.min(), found.warned, found.covered_or_warned.min()
    line = f"{label} {case.kind:7}" + "".join(f"{share:9.1%}" for share in shares)
    fault = found.fault(case.kind, case.share)
    return f"{line}  FAILED: {fault}" if fault else line, bool(fault)


def study(seed, seeds, text, map_over):
    """Print a line for each way of each case whose name has the text. Return the failures."""
    chosen = [(name, way) for name, case in CASES.items() if text in name for way in case.ways]
    title = f"95% intervals on {seeds} seeds, for the worst output"
    print(f"\n{title:61}{'covered':>9}{'warned':>9}{'either':>9}")
    failures = 0
    for line, failed in map_over(functools.partial(row, seed, seeds), chosen):
        print(line, flush=True)
        failures += failed
    return failures
