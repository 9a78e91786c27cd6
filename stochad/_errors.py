"""The exceptions and warnings. Each also derives from the built-in that NumPy would raise."""

import os
import sys
import traceback
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Protocol

import numpy as np
import scipy

LIBRARY_FOLDERS = tuple(
    f"{Path(file).parent}{os.sep}" for file in (__file__, np.__file__, scipy.__file__)
)
_STANDARD = (str(Path(os.__file__).parent), "<frozen ")
#: The libraries that a user's line may call with a traced value, as messages name them.
LIBRARIES = {
    **{"numpy": "NumPy", "scipy": "SciPy", "pandas": "pandas", "numba": "Numba"},
    **{"sklearn": "scikit-learn", "random": "Python", "statistics": "Python", "math": "Python"},
}


class Listener(Protocol):
    def refused(self, error: Exception) -> None: ...


#: The innermost running trace. It is kept this low so that an error can tell it of itself.
ACTIVE_TRACE: ContextVar[Listener | None] = ContextVar("stochad.trace", default=None)


BLACK_BOX = (
    "Failing that, `derivative_estimate` with method='difference' runs on any program, at the "
    "price of a small bias."
)


class StochadError(Exception):
    """Base class of every error that stochad raises."""


class TracingError(StochadError):
    """An error that a plain run would not meet, so that catching it changes the program."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (trace := ACTIVE_TRACE.get()) is not None:
            trace.refused(self)


class InvalidValueError(StochadError, ValueError):
    """An argument has a value or a shape that can't be used."""


class InvalidTypeError(StochadError, TypeError):
    """An argument has a type that can't be used, such as a complex number."""


class InvalidIndexError(StochadError, IndexError):
    """An index is malformed, or out of bounds."""


class UnsupportedOperationError(TracingError, TypeError):
    """A function, or one of its options, has no rule for traced arrays."""


class DeviceError(UnsupportedOperationError):
    """A GPU is missing, or has failed. That says nothing of the program, or of its parameters."""


class GpuSampleError(UnsupportedOperationError, ValueError):
    """A GPU can't finish one of the samples at these parameters."""


class DerivativeLostError(TracingError, TypeError):
    """Going on would silently drop part of a derivative."""


class TraceError(TracingError, RuntimeError):
    """A traced array was used outside the call, or the graph, that it belongs to."""


class InconsistentResultError(TracingError, InvalidValueError):
    """A primitive's results differ in a way that one array of them can't hold."""


class BiasWarning(UserWarning):
    """An estimate's mean may differ from the true derivative."""


class PrecisionWarning(UserWarning):
    """An estimate's standard error can't be trusted."""


def is_users(frame: FrameType) -> bool:
    """Say whether a frame's code is outside stochad, NumPy and SciPy."""
    file = frame.f_code.co_filename
    return not (file.startswith(LIBRARY_FOLDERS) or file.endswith(".pyx"))


def is_standard(file: str) -> bool:
    """Say whether a file belongs to Python's own library."""
    return file.startswith(_STANDARD) and "-packages" not in file


def library_of(frame: FrameType) -> str:
    """Return the name of a frame's module, if that is part of one of the `LIBRARIES`."""
    name = frame.f_globals.get("__name__") or ""
    return name if name.partition(".")[0] in LIBRARIES else ""


def hidden_by_library(error: BaseException) -> DerivativeLostError | None:
    """Return the error of ours that a library replaced with this one, if it did."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    cause: BaseException | None = error
    if not frames or not library_of(frames[-1]) or isinstance(error, StochadError):
        return None
    for _ in range(8):  # A chain of exceptions can be a circle.
        if cause is None or isinstance(cause := cause.__context__, DerivativeLostError):
            return cause
    return None


def user_line() -> str:
    """Return ``file:line`` of the innermost running code of the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame):
        frame = frame.f_back
    return "unknown line" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def line_of(error: BaseException) -> str:
    """Return ``file:line`` of the innermost code of the user's that an exception came through."""
    steps = traceback.walk_tb(error.__traceback__)
    lines = [f"{frame.f_code.co_filename}:{line}" for frame, line in steps if is_users(frame)]
    return lines[-1] if lines else "unknown line"


def caught_by_user(error: BaseException) -> bool:
    """Say whether an exception ended in the user's code. Its traceback begins where it ended."""
    return error.__traceback__ is not None and is_users(error.__traceback__.tb_frame)


def swallowed(error: Exception) -> str:
    return (
        f"The program caught this {type(error).__name__} at {line_of(error)}. A plain run would "
        "not have raised it, so the handler is not the program that you wrote. Remove its cause."
    )
