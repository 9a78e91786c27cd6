"""What a record is, and the sample inputs that the families share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Record:
    """A function of arrays that returns one array, with a point at which it is smooth.

    `function` runs on plain arrays too, and NumPy's answer is then the reference, unless
    `reference` gives another. Each of `bad` takes the same arguments, and raises in NumPy.
    The arguments at the positions in `static` set a shape, and so can't be mapped.
    """

    name: str
    function: Callable
    args: tuple
    bad: tuple = ()
    reference: Callable | None = None
    static: tuple = ()

    @property
    def expected(self):
        return self.reference or self.function

    @property
    def floats(self):
        """The positions of the arguments that can be differentiated."""
        return [i for i, x in enumerate(self.args) if x.dtype.kind == "f"]


RECORDS: list[Record] = []


def record(name, function, *args, **options):
    args = tuple(np.array(x) for x in args)
    for x in args:
        x.flags.writeable = False
    RECORDS.append(Record(name, function, args, **options))


def real(*shape, low=-2.0, high=2.0):
    return RNG.uniform(low, high, shape)


def unit(*shape):
    return real(*shape, low=0.1, high=0.9)


def whole(*shape, low=0, high=3):
    return RNG.integers(low, high, shape)


def flags(*shape):
    return RNG.permutation(np.arange(np.prod(shape)) % 2 == 0).reshape(shape)


def joined(arrays):
    """Return several results as one, which shows their shapes too."""
    return np.concatenate([part for x in arrays for part in (np.ravel(x), np.int8(np.shape(x)))])


def fact(answer):
    """Return a plain answer as an array that can be compared."""
    return np.array(list(str(answer).encode()))


S, V, M, T = real(), real(5), real(3, 4), real(2, 3, 4)
