import enum

from stochad._types import Floats, Plain

TIE: float
STILL: float

class Law(enum.IntEnum):
    UNIFORM = 0
    PARETO = 1
    EXPONENTIAL = 2
    NORMAL = 3
    LOGISTIC = 4
    GUMBEL = 5
    LAPLACE = 6

class Change(enum.IntEnum):
    LOG = 0
    LOG1P = 1
    INVERSE = 2
    PROBIT = 3
    LOGIT = 4

class Status(enum.IntEnum):
    OPEN = 0
    NARROWED = 1
    USED = 2
    ABSORBED = 3
    CUT = 4

def mean_of(law: int) -> float: ...
def converted(
    law: int, reflected: bool, loc: float, scale: float, change: int, top: float = 1
) -> tuple[int, bool, float, float] | None: ...
def cdf(law: int, z: Plain) -> Floats: ...
def density(law: int, z: Plain) -> Floats: ...
def decay(law: int, z: Plain) -> Floats: ...
