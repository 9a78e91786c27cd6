"""What the rules for jumps know of the run that calls them, and what such a rule is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeAlias, TypeVar

from stochad._kernels.jumps import Table
from stochad._modes.jumps import Jumps
from stochad._ops.base import Op, Params
from stochad._types import Floats, Ids, Plain, Reals

Operands: TypeAlias = Sequence[Plain]
#: The jumps of each operand, or None.
AllJumps: TypeAlias = Sequence[Jumps | None]
Kind = TypeVar("Kind", bound=Op, contravariant=True)


class JumpContext(Protocol):
    #: The most jumps that an element keeps through a nonlinear operation.
    limit: int
    #: Whether arrays carry the control variate.
    control: bool
    #: How many times jumps have escaped.
    epoch: int

    @property
    def table(self) -> Table: ...

    def escape(self, ids: Ids) -> bool:
        """Give up following the live jumps among `ids`, and return whether there were any."""

    def settled(self, values: Operands, jumps: AllJumps) -> AllJumps:
        """Take the jumps that have escaped off the operands, and return the operands' jumps."""

    def residual(self, value: Plain, jumps: Jumps) -> Floats:
        """Return an array's control variate."""


class JumpRule(Protocol[Kind]):
    def __call__(
        self,
        run: JumpContext,
        op: Kind,
        values: Operands,
        jumps: AllJumps,
        out: Reals,
        params: Params,
    ) -> Jumps:
        """Return the jumps of `out`, given that at least one operand has some."""
