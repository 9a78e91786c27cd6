"""Tells the seeds that a run has drawn from those that are constant.

A generator with a drawn seed gives fresh numbers in each sample, as `rng` does, so `rng` can serve
in its place. Seeds are known by their values, since plain runs must judge them as traced ones do.
A seed that is taken for a constant makes fixed data, which is right, or else warns.
"""

from __future__ import annotations

import collections
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stochad._core import Traced, dtype_of, primal, shape_of
from stochad._errors import UnsupportedOperationError, user_line
from stochad._modes.seeds import SEED_RANGE
from stochad._modes.triple import running_triples
from stochad._ops.base import Array
from stochad._random.running import Running, running
from stochad._random.versions import stream_version

#: A run remembers its latest so many draws that could be seeds, if they have at most this size.
MOST_DRAWS, LARGEST_DRAW = 128, 4096


class Seeds:
    """What one sample has done with seeds."""

    def __init__(self) -> None:
        #: Each draw, with how far above it a seed may lie, as `seed + i` does.
        self.drawn: collections.deque[tuple[NDArray[Any], float]]
        self.drawn = collections.deque(maxlen=MOST_DRAWS)
        self.uses: collections.Counter[object] = collections.Counter()
        #: By a long-lived generator: what serves in its place, since it got a constant seed.
        self.fixed: dict[object, object] = {}
        self.has_constant = False


class FreshSeed:
    """Stands for a `SeedSequence` that has new entropy in every sample."""

    def spawn(self, n_children: int) -> list[FreshSeed]:
        return [FreshSeed() for _ in range(n_children)]


def seeds_of(run: Running) -> Seeds:
    run.seeds = run.seeds or Seeds()
    return run.seeds


def _by_sample(run: Running, x: Array) -> NDArray[Any]:
    values, count = np.asarray(primal(x)), run.rng._source.count
    return values.reshape(count if values.size == count * math.prod(shape_of(x)) else 1, -1)


def note_integers(rng: object, x: Array, low: Array, high: Array) -> None:
    """Remember a draw, if it is the run's and has as many outcomes as a seed."""
    if (run := running()) is None or run.rng is not rng:
        return
    if not (type(low) is int and type(high) is int):
        return
    if (span := high - low) >= SEED_RANGE and 0 < math.prod(shape_of(x)) <= LARGEST_DRAW:
        seeds_of(run).drawn.append((np.array(_by_sample(run, x)), span // SEED_RANGE - 1))


def _integers_in(seed: object) -> list[Array]:
    if isinstance(seed, np.random.SeedSequence):
        return [*_integers_in(seed.entropy), *seed.spawn_key]
    if isinstance(seed, list | tuple):
        return [x for part in seed for x in _integers_in(part)]
    is_array = isinstance(seed, Traced | np.ndarray | np.integer) and dtype_of(seed).kind in "iu"
    return [seed] if is_array or (isinstance(seed, int) and abs(seed) < 2**64) else []


def _use(run: Running, use: object, allowed: int) -> None:
    uses = seeds_of(run).uses
    uses[use] += 1
    if uses[use] > allowed:
        raise UnsupportedOperationError(
            f"{user_line()} seeds a second generator with a seed that was drawn once, so that the "
            "two would repeat each other's numbers. Draw a seed for each, or for numbers that are "
            "meant to repeat, use method='difference'."
        )


def is_fresh(run: Running, seed: object, kind: type) -> bool:
    """Say whether a generator of some kind, with this seed, has new numbers in every sample."""
    if seed is None or seed is run.rng:
        return True
    if isinstance(seed, FreshSeed):
        _use(run, (kind, seed), 1)
        return True
    parts = [_by_sample(run, x) for x in _integers_in(seed)]
    if not (parts and run.seeds) or stream_version() == 1:  # That had NumPy's own generators.
        return False
    matches = np.zeros(1, int)
    for drawn, reach in run.seeds.drawn:
        for part in parts:
            above = part[:, :, None].astype(float) - drawn[:, None].astype(float)
            matches = matches + np.sum((above >= 0) & (above <= reach), axis=(1, 2))
    if not matches.all():
        return False
    _use(run, (kind, *(tuple(part[0].tolist()) for part in parts)), matches[0])
    if (trace := running_triples()) is not None and trace.seeds is not None:
        trace.seeds.drawn = trace.seeds.escaped = False
    return True


def note_constant(run: Running, passes_tangents: bool) -> None:
    """Have the run watch for a parameter that is compared with a seeded generator's numbers."""
    seeds_of(run).has_constant = True
    if (trace := running_triples()) is not None and trace.seeds is not None:
        trace.seeds.note_constant(passes_tangents)
        trace.watches_steps = True
