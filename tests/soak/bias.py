"""Generated programs against their true derivatives: exactly if that is in reach."""

import collections
import contextlib
import functools
import random
import traceback
import warnings
from typing import NamedTuple

from tests.chains import LOOPS
from tests.exact import OutOfReach
from tests.programs import GRAMMARS, SAMPLED
from tests.unbiased import OPTIONS, WAYS, Miss, among, check_exactly, check_statistically, pooled


class Share(NamedTuple):
    weight: float  # how often a grammar comes up
    bound: float  # on a standard error, as a share of the largest derivative


SHARES = {
    "arrays": Share(30, 0.005),
    "unbounded": Share(12, 0.005),
    "branches": Share(28, 0.025),
    "arrays and branches": Share(24, 0.025),
    "narrowed noise": Share(10, 0.01),
    "narrowed noise and branches": Share(10, 0.025),
    "absorbed noise": Share(8, 0.01),
    "noise and branches": Share(8, 0.025),
    "long arrays": Share(4, 0.01),
    "long branches": Share(2, 0.025),
}
#: The share of the programs within exact reach that are sampled instead. Only sampling tests the
#: driver, the fitted coefficients, and whether the streams of uniforms are independent.
SAMPLED_SHARE = 0.05
MOST_RUNS, MOST_SAMPLES = 600, 5000
VERDICTS = ["exact", "statistical", "out of reach", "failed"]


class Result(NamedTuple):
    grammar: str
    verdict: str
    miss: Miss | None = None
    report: str = ""


def check(seed, number):
    chance = random.Random(f"{seed} {number}")
    (grammar,) = chance.choices(list(SHARES), [share.weight for share in SHARES.values()])
    program = (GRAMMARS | SAMPLED | LOOPS)[grammar].program(chance.getrandbits(64))
    try:
        with warnings.catch_warnings(action="error"):
            if grammar in GRAMMARS and chance.random() >= SAMPLED_SHARE:
                with contextlib.suppress(OutOfReach):
                    check_exactly(program, way := chance.choice(among(WAYS, grammar)), MOST_RUNS)
                    return Result(grammar, "exact")
            way, bound = chance.choice(among(OPTIONS, grammar)), SHARES[grammar].bound
            miss = check_statistically(program, way, bound, MOST_SAMPLES, chance.getrandbits(64))
            return Result(grammar, "statistical", miss)
    except OutOfReach:
        return Result(grammar, "out of reach")
    except Exception:
        again = f"--seed {seed} --first {number} --programs 1 --seeds 0"
        report = f"\nFAILED ({way}): {again}\n{program}{traceback.format_exc(-3)}"
        return Result(grammar, "failed", report=report)


def study(seed, numbers, map_over, check=check):
    """Print each failure and then the counts. Return the number of failures."""
    counts, misses = collections.Counter(), collections.defaultdict(list)
    for done, result in enumerate(map_over(functools.partial(check, seed), numbers), 1):
        counts.update([(result.grammar, result.verdict), ("all", result.verdict)])
        for grammar in (result.grammar, "all") if result.miss else ():
            misses[grammar].append(result.miss)
        if result.report:
            print(result.report, flush=True)
        if done % 200 == 0:
            print(f"{done} of {len(numbers)} programs", flush=True)

    failures = counts["all", "failed"]
    print(f"\n{'programs':28}", *(f"{verdict:>12}" for verdict in VERDICTS), "  pooled bias")
    for grammar in [*sorted({grammar for grammar, _ in counts} - {"all"}), "all"]:
        bias = ""
        if misses[grammar]:
            miss = pooled(misses[grammar])
            bias = f"  {miss}" + " FAILED" * miss.shows_bias
            failures += miss.shows_bias
        print(f"{grammar:28}", *(f"{counts[grammar, verdict]:12}" for verdict in VERDICTS), bias)
    return failures
