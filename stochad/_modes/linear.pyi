from collections.abc import Sequence
from typing import Any

from stochad._modes.jumps import Jumps
from stochad._ops.base import Elementwise

CAP: int

def is_linear(op: Elementwise, jumps: list[Any], out: Any) -> bool: ...
def share_layers(
    run: Any, op: Elementwise, values: list[Any], jumps: list[Any], out: Any, params: dict[str, Any]
) -> Jumps | None: ...
def finite_changes(jumps: Jumps) -> bool: ...
def adds_exactly(values: Sequence[Any], jumps: Sequence[Any], out: Any) -> bool: ...
