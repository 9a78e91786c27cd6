"""What compiled code finds when it takes a `Generator` for a `RandomState`.

Some of SciPy's samplers read a C pointer from `_bit_generator.capsule`, ignore any error there, and
then crash. So that never fails: it gives them a stream of NumPy's, seeded by a draw of ours. Code
that would keep the stream also asks for its `lock`, where an error does get through.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from stochad._core import active_trace
from stochad._errors import UnsupportedOperationError
from stochad._obstacles import Abandoned

NO_STREAM = (
    "stochad.Generator is no generator of NumPy's, and has no bit generator to hand to "
    "`np.random.default_rng` or to compiled code. Draw with its own methods, as "
    "`stochad.numpy.random.default_rng` and `stochad.adapt` do; or outside a derivative, pass a "
    "`np.random.Generator`."
)


class NoStreamError(UnsupportedOperationError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` says no."""


class LentStream:
    def __init__(self, stream: np.random.PCG64, uniform: Callable[[], float]) -> None:
        """The pointer stays valid while `stream` lives, so its owner must keep it."""
        self._stream, self._uniform = stream, uniform

    @property
    def capsule(self) -> object:
        try:
            self._stream.state = np.random.PCG64(int(float(self._uniform()) * 2**53)).state
        except (Exception, Abandoned) as error:
            if (trace := active_trace()) is not None:
                trace.defer(functools.partial(_throw, error))
            else:
                with contextlib.suppress(RuntimeWarning):
                    warnings.warn(str(error), RuntimeWarning, stacklevel=2)
        return self._stream.capsule

    def __getattr__(self, name: str) -> NoReturn:
        raise NoStreamError(NO_STREAM)


def _throw(error: BaseException) -> NoReturn:
    raise error
