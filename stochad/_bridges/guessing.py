"""A point at which a program runs, for when JAX needs its result's shapes before it has values."""

from __future__ import annotations

import dataclasses
import itertools
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from stochad._bridges.layer import WITNESS_SEED, WITNESSES, Layer
from stochad._errors import InvalidValueError
from stochad._estimate.referee import Referee
from stochad._estimate.rows import Layout
from stochad._estimate.run import PlainSource
from stochad._estimate.watched import WatchedGenerator
from stochad._random.source import seed_key
from stochad._types import Floats

#: The parameters run evenly between each pair in turn. With None, each row is made to sum to 1.
GUESSES = ((0.3, 0.6), None, (0.6, 0.3), (2.0, 3.0), (3.0, 2.0), (0.01, 0.02), (0.99, 0.98))
#: At a guessed point, a run with more draws than this is taken never to end.
MOST_DRAWS = 300_000


class Endless(BaseException):
    """The program's own `except Exception` must not catch it."""


def guessed_layout(layer: Layer, args: Sequence[object]) -> Layout:
    failure: BaseException | None = None
    for guess in GUESSES:
        point = layer.structure.unflatten(_leaves(layer, guess))
        try:
            with warnings.catch_warnings(action="ignore"):
                _require_an_end(layer, point, args)
                return layer.witness(point, args)
        except (Exception, Endless) as error:
            failure = failure or error
    raise InvalidValueError(
        "under `jit` or `vmap`, the result's shapes must come from a run before p has values, and "
        f"at each point that was guessed, the program failed or went on ({failure!r}). Pass a "
        "point at which it runs, as `example=(p, *args)`."
    ) from failure


def _leaves(layer: Layer, guess: tuple[float, float] | None) -> list[Floats | float]:
    shapes = [shape[len(layer.rows) :] for shape in layer.shapes]
    numbers = iter(np.linspace(*guess or (0.3, 0.6), sum(map(math.prod, shapes))).tolist())
    leaves = [np.fromiter(numbers, float, math.prod(x)).reshape(x) for x in shapes]
    return [
        float(x) if not x.ndim else x if guess else x / x.sum(axis=-1, keepdims=True)
        for x in leaves
    ]


def _require_an_end(layer: Layer, point: object, args: Sequence[object]) -> None:
    problem, key = (
        dataclasses.replace(layer.options, args=args).problem(layer.f, point),
        seed_key(WITNESS_SEED),
    )
    if layer.options.method == "difference":  # Its draws may not be ours to count.
        return
    for sample in range(WITNESSES):
        try:
            Referee(problem, key).run(WatchedGenerator(PlainSource(key, sample), _limit()))
        except Exception:  # The witness may yet run it, or will raise this.
            return


def _limit() -> Callable[[str], None]:
    calls = itertools.count()

    def report(_method: str) -> None:
        if next(calls) > MOST_DRAWS:
            raise Endless(f"a run made more than {MOST_DRAWS:,} draws")

    return report
