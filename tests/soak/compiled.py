"""Generated programs, compiled: against plain runs, the interpreter and their true derivatives."""

import random
import traceback
import warnings

import stochad as sa
from tests.compile import generated
from tests.exact import OutOfReach
from tests.soak.bias import SHARES, Result

WEIGHTS = {name: share.weight for name, share in SHARES.items()} | {"containers": 30}


def check(seed, number):
    chance = random.Random(f"compiled {seed} {number}")
    (grammar,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
    program = generated.COMPILED[grammar].program(chance.getrandbits(64))
    try:
        with warnings.catch_warnings(action="error"):
            return Result(
                grammar, "statistical", generated.check(grammar, program, chance.getrandbits(63))
            )
    except (OutOfReach, sa.PrecisionWarning):
        return Result(grammar, "out of reach")
    except KeyboardInterrupt:
        raise
    except BaseException:  # What the compiler refuses is no `Exception`.
        again = f"--seed {seed} --first {number} --programs 0 --compiled 1 --seeds 0"
        return Result(
            grammar, "failed", report=f"\nFAILED: {again}\n{program}{traceback.format_exc(-3)}"
        )
