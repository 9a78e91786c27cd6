"""NumPy's namespace, in which arrays made during a derivative can hold traced values.

Every name of NumPy's is here. Outside a derivative they all act as NumPy's do. Inside one, the
constructors return traced arrays of real numbers, which can be written to with values that depend
on the parameters, and indexed by random integers without leaving the batch. A write to `asarray` of
a plain array raises while that array is still in use, since it can't reach both. There,
`isinstance(x, stochad.numpy.ndarray)` and `isscalar` know traced values too, any function takes
lists of them, and in an estimate `random` draws from the run's stream.

Examples
--------
>>> import stochad.numpy as snp
>>> def last(rate):
...     history = snp.ones(3)
...     for day in (1, 2):
...         history[day] = rate * history[day - 1]
...     return history[-1]
>>> float(sa.grad(last)(3.0))
6.0
"""

import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING

from stochad._libraries.catalog import furnish as _furnish

_furnish(_sys.modules[__name__], "numpy")

if _TYPE_CHECKING:
    from typing import Any

    def __getattr__(name: str) -> Any: ...
