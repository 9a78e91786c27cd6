"""Automatic differentiation of NumPy programs, discrete randomness included."""

from stochad import _ops  # noqa: F401
from stochad._core import DualArray, TripleArray
from stochad._errors import (
    BiasWarning,
    DerivativeLostError,
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    StochadError,
    TraceError,
    UnsupportedOperationError,
)
from stochad._transforms import derivative, jacobian, jvp, vmap
