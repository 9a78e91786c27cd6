from stochad._core import Trace
from stochad._errors import TraceError

class Stepper(Trace):
    left_domain: bool
    clipped: bool

def nested_error() -> TraceError: ...
