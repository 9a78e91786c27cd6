from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from stochad._core import Trace, Traced

def now() -> int: ...
def outline(x: object) -> Any: ...

DIRECT: int
RANDOM: int
SUSPECT: int

class Node:
    name: str | None
    grad: Any
    out: Any
    params: dict[str, Any]
    needs: int
    freed: bool
    pinned: bool
    serial: int
    op: Any
    parents: tuple[Any, ...]
    args: list[Any]
    shape: tuple[int, ...]
    dtype: np.dtype
    def __init__(
        self, op: Any, args: Any, out: Any, params: Any, parents: Iterable[Any], needs: int
    ) -> None: ...
    def refill(self, args: list[Any], out: Any) -> None: ...

class Recorder(Trace):
    everything: bool
    pausable: bool
    counts: bool
    paused: Callable[[], bool]  # a function that a pausable trace supplies
    def leaf(self, value: object) -> Variable: ...
    def split(self, x: Any) -> tuple[Any, Any]: ...
    def record(
        self,
        op: Any,
        operands: list[Any],
        values: list[Any],
        out: Any,
        params: dict[str, Any],
        needs: int = 0,
    ) -> Variable: ...

class VariableHooks:
    def __init__(
        self,
        *,
        leaf: Callable[[object, bool, object], tuple[Trace, object, Node]],
        assign: Callable[[Variable, object], None],
        set_grad: Callable[[Variable, object], None],
        backward: Callable[[Variable, object, bool], None],
        detach: Callable[[Variable], Traced],
    ) -> None: ...
    def connect(self) -> None: ...

class Variable(Traced):
    _node: Any
    value: Any
    grad: Any
    name: str | None
    def __init__(
        self, value: object, requires_grad: bool = True, name: str | None = None
    ) -> None: ...
    @property
    def requires_grad(self) -> bool: ...
    def _assign(self, value: object) -> None: ...
    def zero_grad(self) -> None: ...
    def backward(self, grad: object = None, *, retain_graph: bool = False) -> None: ...
    def detach(self) -> Variable: ...

def variable(
    trace: Recorder, value: Any, node: Node | None = None, borrowed: bool = False
) -> Variable: ...
def sort(roots: Sequence[Node], needs: int = 0, since: int = 0) -> list[Node]: ...
def pull_back(
    roots: list[Node], seeds: list[Any], rules: Any, needs: int, retain: bool, since: int = 0
) -> dict[Node, Any]: ...
