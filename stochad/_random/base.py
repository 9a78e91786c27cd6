"""What every group of a `Generator`'s methods is built on."""

from __future__ import annotations

from numpy.typing import ArrayLike

from stochad._core import operand, shape_of
from stochad._ops.base import Array
from stochad._random.arguments import Size, boxed, draw_shape
from stochad._random.continuous import Continuous
from stochad._random.discrete import Discrete
from stochad._random.source import Seeded


class Methods(Seeded):
    """Draws from a family, by NumPy's rules for `size`."""

    def _discrete(self, family: Discrete, size: Size, *params: ArrayLike) -> Array:
        params = tuple(map(operand, params))
        shape = draw_shape(size, *map(shape_of, params))
        return boxed(self._source.discrete(family, shape, *params), size)

    def _continuous(self, family: Continuous, size: Size, *params: ArrayLike) -> Array:
        params = tuple(map(operand, params))
        shape = draw_shape(size, *map(shape_of, params))
        return boxed(self._source.continuous(family, shape, *params), size)
