"""Long loops over a random step. Their state is small, so dynamic programming gives the mean."""

import collections
import dataclasses

import numpy as np

from tests import exact, templates
from tests.programs import GRAMMARS, Grammar, Program, Writer

STATES = 4
LOOP = """
def program(p, rng):
    state, total = 1, 0.0
    for _ in range({length}):
        state, gain = step(p, rng, state)
        total = total + gain{stop}
    return np.stack([total, total**2 / {length}])
"""
STOP = "\n        if state == 0 and rng.random() < 0.1 * p[0]:\n            break"


class Chain(Program):
    def __init__(self, step, length, stops):
        super().__init__(step + LOOP.format(length=length, stop=STOP if stops else ""))
        self.length, self.stops = length, stops

    def mean(self, p):
        """Carry the mass and the total's two moments, for each state and for having stopped."""
        moves = {}  # Keys hold the state's type, on which its arithmetic depends.
        moments, stopped = {(int, 1): np.array([1.0, 0, 0])}, np.zeros(3)
        for _ in range(self.length):
            following = collections.defaultdict(float)
            for key, held in moments.items():
                if key not in moves:
                    moves[key] = self._moves(p, key[1])
                for target, matrix in moves[key].items():
                    stop = 0.1 * p[0] if self.stops and target[1] == 0 else 0
                    following[target] += (1 - stop) * matrix @ held
                    stopped += stop * matrix @ held
            moments = following
        return (stopped + sum(moments.values()))[1:] / [1, self.length]

    @staticmethod
    def short_run(names, p, rng):
        return names["step"](p, rng, int(rng.integers(0, STATES)))

    def _moves(self, p, state):
        """Return, for each next state, the matrix that takes the moments there."""
        matrices = collections.defaultdict(float)
        steps = exact.outcomes(lambda p, rng: self.names["step"](p, rng, state), p)
        for chance, (target, gain) in steps:
            matrix = np.array([[1, 0, 0], [gain, 1, 0], [gain**2, 2 * gain, 1]])
            matrices[type(target), target] += chance * matrix
        return matrices


class StepWriter(Writer):
    def write_return(self):
        # Unless a chain forgets its state and follows its first draw, noise hides its derivative.
        counts = " + ".join(name for name in self.names[1:] if name[0] in "nk")
        self.write(f"return ({counts}) % {STATES}, k1 + np.tanh({self.result()})")


@dataclasses.dataclass(frozen=True)
class Loops(Grammar):
    """Its statements make up one step."""

    lengths: range = range(20, 60)

    def draft(self, chance):
        writer = StepWriter(self, chance)
        with writer.indented("def step(p, rng, n0):"):
            writer.declare("n0")
            writer.assign("k", "rng.binomial(1 + {n} % 2, p[0])")
            writer.body(self.statements)
            writer.write_return()
        stops = self.depth > 0 and chance.random() < 0.5
        return Chain(writer.source(), chance.choice(self.lengths), stops)


_ARRAYS, _BRANCHES = GRAMMARS["arrays"], GRAMMARS["branches"]
LOOPS = {
    # These fill their accumulators with jumps, and use the table's ids again.
    "long arrays": Loops(_ARRAYS.steps, _ARRAYS.draws + templates.UNBOUNDED_DRAWS, 3, 1),
    "long branches": Loops(_BRANCHES.steps, _BRANCHES.draws, 2, 1, 2, lengths=range(10, 30)),
}
