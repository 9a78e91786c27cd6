"""What a family of distributions offers to the modes and the estimators.

A draw is the inverse CDF of one uniform. Parameters are numbers or arrays of any real dtype that
broadcast to the shape S of the uniforms. F is the CDF, f the mass, and a dot marks a tangent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from stochad._ops.base import Array, Shape
from stochad._types import Floats, Plain, Reals, Tangents

Parameters: TypeAlias = Sequence[Plain]
#: Something for each parameter. None stands for zero.
Slopes: TypeAlias = tuple[Plain | None, ...]
#: A new jump for each element: its step, its weight, and E[weight · step | x].
Birth: TypeAlias = tuple[Reals, Reals, Reals]
#: Returns fresh, independent uniforms of shape S.
Spare: TypeAlias = Callable[[], Floats]
#: Counts a run's draws. The comparisons of one array of uniforms are counted after it.
DrawNumber: TypeAlias = int | tuple[int, int]
#: Steps up, as 1, and down, as -1.
Sides: TypeAlias = tuple[int, ...]
BOTH_SIDES = (1, -1)


class CoreSlope:
    """Each draw's slope in a parameter with a core axis, as a linear map.

    As an array it would have that axis for every draw, even where the draws share the parameter.
    """

    def along(self, tangent: Plain) -> Reals:
        """Return Σ slope * tangent over the core axis, in the shape S."""
        raise NotImplementedError

    def pull(self, effect: Plain, rows: Shape) -> Reals:
        """Return Σ slope * effect over the draws of each of `rows`, which broadcast to S."""
        raise NotImplementedError


#: Slopes that depend on the outcome.
Factors: TypeAlias = Sequence[Plain | CoreSlope | None]


class Family(Protocol):
    name: str
    #: How many trailing axes of a parameter belong to one draw.
    core_ndim: int = 0

    def check(self, *params: Plain) -> None:
        """Raise unless the parameters are valid throughout."""

    def rarity(self, *params: Plain) -> Plain | None:
        """Return about the chance of an outcome unlike the usual one, where that can be small."""
        return None


class ContinuousFamily(Family, Protocol):
    """Distributions on the real numbers. A draw is smooth in its uniform and its parameters."""

    def transform(self, u: Array, *params: Array) -> Array:
        """Return the inverse CDF at u. Any of the operands may be traced."""

    def score(self, x: Reals, *params: Plain) -> tuple[Reals, ...]:
        """Return ∂ log density in each parameter; NaN where that moves the support."""

    def mean(self, *params: Array) -> Array | None:
        """Return the mean, by operations: NaN where the variance is not finite."""
        return None


class DiscreteFamily(Family, Protocol):
    """Distributions on the integers."""

    #: Which parameters must be whole numbers. These give birth to no jumps.
    counts: tuple[bool, ...]
    #: Whether a draw's distance from its mean may serve as a control.
    innovates: bool = True
    #: The site that its controls belong to, if that is not where the draw is made.
    site: int | None = None

    def sample(self, u: Floats, *params: Plain) -> tuple[Reals, object]:
        """Return the draws as int64, and whatever `couple` needs."""

    def couple(
        self, u: Floats, x: Reals, state: Any, live: Floats, *params: Plain
    ) -> tuple[Reals, Reals]:
        """Return how x changes under other parameters: for this u, and on average given x.

        Both are 0 where `live` is.
        """

    def mean(self, *params: Plain) -> Reals | None:
        """Return the mean: NaN where there is no finite variance, and None if it is unknown."""

    def spread(self, *params: Plain) -> Plain | None:
        """Return the size of a typical draw's distance from the mean, or None for a count."""
        return None

    def value_and_step(self, x: Reals, *params: Plain) -> tuple[Plain, Plain]:
        """Return the value that a sample x stands for, and what it adds to its site's total."""
        return x, x

    def mean_slopes(self, *params: Plain) -> Slopes:
        """Return the mean's derivative in each parameter."""

    def score(self, x: Reals, *params: Plain) -> Factors:
        """Return ∂ log f(x) in each parameter, or None for a count."""

    def score_along(self, x: Reals, params: Parameters, tangents: Tangents) -> Plain:
        """Return the derivative of log f(x) along the tangents: NaN on the domain's edge."""

    def proposal(self, x: Reals, params: Parameters, spare: Spare) -> tuple[Reals, Factors]:
        """Return a jump that needs no direction: its step, and a coefficient for each parameter.

        For every g, E[coefficient · (g(x + step) - g(x))] is E[g]'s derivative in the parameter.
        """

    def birth(
        self,
        x: Reals,
        params: Parameters,
        tangents: Tangents,
        spare: Spare,
        one_sided: bool = False,
    ) -> Birth:
        """Return a new jump for each element.

        For every g, E[weight · (g(x + step) - g(x))] is E[g]'s derivative along the tangents. If
        `one_sided`, weights are negative only on the domain's edge.
        """

    def crowded_birth(
        self, x: Reals, params: Parameters, tangents: Tangents, spare: Spare
    ) -> Birth:
        """As `birth`, for a jump that will compete with many others.

        The control variate leaves only a jump's second-order effect. With weights of one sign,
        that is much the same for all jumps, and it hardly matters which of them is kept.
        """

    def smoothed(
        self, x: Reals, params: Parameters, tangents: Tangents, sides: Sides = BOTH_SIDES
    ) -> Reals:
        """Return Σ weight · step over both sides at half weight, or over an edge's only side.

        `sides` names the terms to take. A count's tangent passes through the slope of the mean.
        """

    def smoothed_slopes(self, x: Reals, params: Parameters, sides: Sides = BOTH_SIDES) -> Factors:
        """Return the slope of `smoothed`, which is linear, in each tangent."""

    def neighbour(self, x: Reals, params: Parameters, side: int) -> Reals:
        """Return where one side's step in `smoothed` leads, which is x where there is none."""
