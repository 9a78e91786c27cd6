from typing import Any

from stochad._core import Trace, Traced
from stochad._ops.base import Array

class Annotated(Traced):
    _note: Any
    @property
    def value(self) -> Array: ...
    @property
    def tangent(self) -> Array: ...

def annotated(trace: Trace, value: Array, note: object = None) -> Annotated: ...
