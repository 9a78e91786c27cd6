"""What is being estimated."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stochad import _trees as trees
from stochad._config import positive_integer
from stochad._core import Traced
from stochad._duals import TripleArray
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.surroundings import seeds_generators
from stochad._modes.step import nested_error
from stochad._modes.triple import NO_LIMIT
from stochad._ops.base import Array
from stochad._random.generator import Generator
from stochad._random.running import Running
from stochad._transforms.arguments import keeping_labels, tangents_like, unit_directions
from stochad._types import Floats, Ints, Plain, Tangents

Program = Callable[..., object]
#: The most parameters whose unit directions are kept between samples.
MOST_KEPT = 64
PAD = "Pad the result to a fixed size, or reduce it."


class Output(NamedTuple):
    """What the program returned. In a batch, the leaves have a first axis over the samples."""

    leaves: list[TripleArray]
    structure: trees.Structure


@dataclasses.dataclass(frozen=True)
class Problem:
    """The arguments of `derivative_estimate` that no obstacle can change."""

    program: Program
    args: tuple[object, ...]
    leaves: list[Plain]
    structure: trees.Structure
    direction: list[Plain] | None
    limit: int  # the most jumps that an element keeps through a nonlinear operation
    control: bool  # whether a control variate is wanted
    #: If given, the result is the program's outputs, side by side, times this vector or matrix.
    weights: Floats | None = None

    @staticmethod
    def checked(
        program: Program,
        p: object,
        args: Sequence[object] = (),
        direction: object = None,
        alternatives: float | None = 1,
        control: bool = False,
        weights: Floats | None = None,
    ) -> Problem:
        if not callable(program):
            raise InvalidTypeError(
                f"the program must be a function f(p, rng), not {type(program).__name__}"
            )
        leaves, structure = trees.flatten(p)
        program = keeping_labels(program, leaves)
        leaves = [trees.parameter(leaf) for leaf in leaves]
        tangents = None
        if direction is not None:
            tangents = tangents_like(leaves, structure, direction, "the direction")
        if any(isinstance(leaf, Traced) for leaf in (*leaves, *(tangents or ()))):
            raise nested_error()
        limit = slot_limit(alternatives)
        return Problem(program, tuple(args), leaves, structure, tangents, limit, control, weights)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(np.size(leaf) for leaf in self.leaves)

    @property
    def columns(self) -> int:
        """The number of derivatives that each output has."""
        return 1 if self.direction else self.size

    def directions(self) -> Iterable[Tangents]:
        """Return the parameters' tangents for each derivative that an output has."""
        return self._few_directions or unit_directions(self.leaves)

    def flat(self, tangents: Tangents) -> Floats:
        """Return one of the `directions` as a vector."""
        pairs = zip(self.leaves, tangents, strict=True)
        return np.concatenate(
            [np.zeros(np.size(x)) if t is None else np.ravel(t) for x, t in pairs]
        )

    @functools.cached_property
    def _few_directions(self) -> Sequence[Tangents]:
        """Those that are small enough to keep, since every sample asks for them."""
        if self.direction:
            return [self.direction]
        return list(unit_directions(self.leaves)) if self.size <= MOST_KEPT else ()

    @functools.cached_property
    def seeds_generators(self) -> bool:
        return seeds_generators(self.program) or seeds_generators(self.args)

    @functools.cached_property
    def function(self) -> Program:
        """What an interpreter calls: the program, and then any weights."""
        return self.program if self.weights is None else self._weighed_program

    def _weighed_program(self, *args: object) -> object:
        leaves, _ = output_leaves(self.program(*args))
        if any(map(np.ndim, leaves)):
            return self.weighed(np.concatenate([np.ravel(x) for x in leaves]))
        return self.weighed(np.stack(leaves))

    def weighed(self, outputs: Array) -> Array:
        """Apply the weights along the last axis. An output that has none may be NaN."""
        assert self.weights is not None
        if outputs.shape[-1] != len(self.weights):
            raise InvalidValueError(
                "the program must return the same shapes for every outcome, but gave "
                f"{len(self.weights)} numbers and then {outputs.shape[-1]}. {PAD}"
            )
        if len(self._used) == len(self.weights):
            return outputs @ self.weights
        return outputs[..., self._used] @ self.weights[self._used]

    @functools.cached_property
    def _used(self) -> Ints:
        assert self.weights is not None
        return np.flatnonzero(self.weights.reshape(len(self.weights), -1).any(axis=1))

    def call(self, inputs: Sequence[Traced | Plain], rng: object) -> object:
        """Run the program. Adapted libraries draw from `rng` meanwhile, if that is stochad's."""
        with Running(rng if isinstance(rng, Generator) else None):
            return self.function(self.structure.unflatten(inputs), rng, *self.args)

    def evaluate(
        self, inputs: Sequence[Traced], rng: Generator
    ) -> tuple[list[Traced | Plain], trees.Structure]:
        return output_leaves(self.call(inputs, rng))


def output_leaves(out: object) -> tuple[list[Traced | Plain], trees.Structure]:
    leaves, structure = trees.flatten(out)
    if not leaves:
        raise InvalidValueError(f"the program returned {out!r}; it must return numbers or arrays")
    return [trees.real(x, "the program's result") for x in leaves], structure


def slot_limit(alternatives: float | None) -> int:
    if alternatives is None or alternatives == math.inf:
        return NO_LIMIT
    return min(positive_integer(alternatives, "alternatives"), NO_LIMIT)
