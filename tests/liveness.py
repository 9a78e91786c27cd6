"""Whether every statement of a generated program can change its result."""

import itertools
import re

import numpy as np

from tests.exact import outcomes

ASSIGNMENT = re.compile(r"( +)([avnk]\d+)(\[.*\])? \+?= .*")
#: A statement that shows no effect in this many outcomes counts as dead.
MOST_OUTCOMES = 200


def is_live(source, names, call, p):
    """Add 1 after each assignment in turn, and look for an outcome whose result changes.

    Every block holds an assignment, so this finds those that never run, too. `names` are the
    source's globals, and `call(names, p, rng)` returns a sequence of numbers.
    """
    lines, nudges = source.splitlines(), []
    for i, line in enumerate(lines):
        if match := ASSIGNMENT.fullmatch(line):
            indent, name, _ = match.groups()
            lines[i] += f"\n{indent}if NUDGED == {i}: {name} = {name} + 1"
            nudges.append((len(indent), i))
    names = dict(names)
    exec("\n".join(lines), names)

    def results(nudged):
        def nudged_call(p, rng):
            names["NUDGED"] = nudged
            return call(names, p, rng)

        return (x for _, x in itertools.islice(outcomes(nudged_call, p), MOST_OUTCOMES))

    plain = list(results(None))
    # The deepest statements are the likeliest to be dead.
    return all(any(map(_differ, plain, results(i))) for _, i in sorted(nudges, reverse=True))


def _differ(x, y):
    return np.abs(np.subtract(x, y)).max() > 1e-6
