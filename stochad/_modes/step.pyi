from stochad._core import Trace
from stochad._errors import TraceError

class Stepper(Trace):
    could_absorb: bool
    overhead: float
    bulk: float
    left_domain: bool
    clipped: bool

def nested_error() -> TraceError: ...
