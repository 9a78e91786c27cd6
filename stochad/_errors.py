"""The exceptions and warnings. Each also derives from the built-in that NumPy would raise."""

import os
import sys
from pathlib import Path
from types import FrameType

import numpy as np
import scipy

LIBRARY_FOLDERS = tuple(
    f"{Path(file).parent}{os.sep}" for file in (__file__, np.__file__, scipy.__file__)
)


class StochadError(Exception):
    """Base class of every error that stochad raises."""


class InvalidValueError(StochadError, ValueError):
    """An argument has a value or a shape that can't be used."""


class InvalidTypeError(StochadError, TypeError):
    """An argument has a type that can't be used, such as a complex number."""


class InvalidIndexError(StochadError, IndexError):
    """An index is malformed, or out of bounds."""


class UnsupportedOperationError(StochadError, TypeError):
    """A function, or one of its options, has no rule for traced arrays."""


class DerivativeLostError(StochadError, TypeError):
    """Going on would silently drop part of a derivative."""


class TraceError(StochadError, RuntimeError):
    """A traced array was used outside the call, or the graph, that it belongs to."""


class BiasWarning(UserWarning):
    """An estimate's mean may differ from the true derivative."""


def user_line() -> str:
    """Return ``file:line`` of the innermost running code outside stochad, NumPy and SciPy."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
        frame = frame.f_back
    return "unknown line" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"
