"""Where a `Generator` gets its numbers, and how they enter the running traces.

A uniform is a pure function of (seed, sample, draw, element), so that a run can be repeated, in
any batch and on any worker.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stochad._core import Trace, active_trace, batch
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._families import ContinuousFamily, DiscreteFamily, Family
from stochad._kernels.sampling import sample_keys, uniforms
from stochad._modes.batch import BatchTrace
from stochad._ops.base import Array, Shape
from stochad._ops.derivative import draw, noise
from stochad._types import Plain, Reals


class Seeded:
    """The base of `Generator`: something that draws from a `Source`."""

    _source: Source


Seed: TypeAlias = (
    int
    | np.integer
    | Sequence[int]
    | np.random.SeedSequence
    | np.random.BitGenerator
    | np.random.Generator
    | np.random.RandomState
    | Seeded
    | None
)


def seed_key(seed: Seed) -> int:
    """Return 64 bits from a seed. A generator that is used as the seed moves on."""
    if seed is None:
        return int.from_bytes(os.urandom(8), "little")
    if isinstance(seed, (int, np.integer)):
        return _integer_key(int(seed))
    if isinstance(seed, np.random.SeedSequence):
        return int(seed.generate_state(1, np.uint64)[0])
    if isinstance(seed, Seeded):
        return seed._source.spawn_key()
    if isinstance(seed, (np.random.Generator, np.random.RandomState)):
        return int.from_bytes(seed.bytes(8), "little")
    if isinstance(seed, np.random.BitGenerator):
        return seed_key(np.random.Generator(seed))
    try:
        return seed_key(np.random.SeedSequence(seed))
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(
            f"a seed must be None, an int, a SeedSequence or a Generator, not {seed!r}"
        ) from error


@functools.lru_cache(maxsize=256)
def _integer_key(seed: int) -> int:
    if seed < 0:
        raise InvalidValueError(f"a seed can't be negative, and this one is {seed}")
    return seed_key(np.random.SeedSequence(seed))


class Source:
    """The stream behind a generator that the user made."""

    def __init__(self, key: int, home: Trace | None, start: int = 0, count: int = 1) -> None:
        self.key, self.home, self.start, self.count = key, home, start, count
        self.draws = 0

    @staticmethod
    def from_seed(seed: Seed) -> Source:
        return Source(seed_key(seed), active_trace())

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "home": None}

    @functools.cached_property
    def keys(self) -> NDArray[np.uint64]:
        return sample_keys(self.key, self.start, self.count)

    def spawn_key(self) -> int:
        self.draws += 1
        return int(sample_keys(int(self.keys[0]) ^ 1, self.draws, 1)[0])

    def enter(self, numbers: Reals) -> Array:
        """Take an array with one row for each sample into the traces of the run."""
        return numbers[0]

    def take(self, shape: Shape, *, ranked: bool = False) -> Array:
        """Return the next uniforms, separate for each row of every `vmap` since `home`."""
        maps, trace = [], active_trace()
        while trace is not None and trace is not self.home:
            if type(trace) is BatchTrace:
                maps.append(trace)
                shape = (trace.size, *shape)
            trace = trace.parent
        numbers = uniforms(self.keys, self.draws, math.prod(shape)).reshape(self.count, *shape)
        self.draws += 1
        result = self.enter(np.argsort(numbers, axis=-1) if ranked else numbers)
        for outer in maps[::-1]:
            result = batch(outer, result)
        return result

    def discrete(self, family: DiscreteFamily, shape: Shape, *params: Array) -> Array:
        return draw(self.take(shape), *params, family=family, number=self.draws)

    def continuous(self, family: ContinuousFamily, shape: Shape, *params: Array) -> Array:
        u = noise(self.take(shape), *params, family=family, number=self.draws)
        return family.transform(u, *params)

    def uniform(self, shape: Shape) -> Array:
        return noise(self.take(shape), family=UNIT, number=self.draws)

    def permutation(self, n: int) -> Array:
        return self.take((n,), ranked=True)


class _Unit(Family):
    """The family of `random()`, which has no parameters."""

    name = "random"

    def check(self, *params: Plain) -> None:
        pass


UNIT = _Unit()
