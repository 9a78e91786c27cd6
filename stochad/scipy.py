"""SciPy's namespace, in which the common functions can be differentiated.

Every name of SciPy's is here, and on plain values acts as SciPy's does. `stats`, `special` and
`linalg` also take traced values, and in an estimate `rvs` draws from the run's stream.

Examples
--------
>>> from stochad.scipy.stats import binom
>>> round(float(sa.grad(lambda p: binom.logpmf(7, 20, p))(0.25)), 3)
10.667
"""

import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING

from stochad._libraries.catalog import furnish as _furnish

_furnish(_sys.modules[__name__], "scipy")

if _TYPE_CHECKING:
    from typing import Any

    def __getattr__(name: str) -> Any: ...
