from stochad._core import Trace, Traced
from stochad._modes.neighbours import Steps
from stochad._ops.base import Array

class SmoothedArray(Traced):
    _steps: Steps | None
    @property
    def value(self) -> Array: ...
    @property
    def tangent(self) -> Array: ...

def smoothed_array(trace: Trace, value: Array, steps: Steps | None = None) -> SmoothedArray: ...
