from typing import Any

from stochad._core import Trace, Traced

class Forward(Traced):
    _tangent: Any
    _jumps: Any
    _noisy: bool
    _uniform: Any
    _doubts: Any
    @property
    def value(self) -> Any: ...
    @property
    def tangent(self) -> Any: ...

class DualArray(Forward): ...

class TripleArray(Forward):
    def perturbations(self) -> Any: ...

def dual(trace: Trace, value: object, tangent: object) -> DualArray: ...
def triple(
    trace: Trace, value: object, tangent: object = None, jumps: Any = None, noisy: bool = False
) -> TripleArray: ...
