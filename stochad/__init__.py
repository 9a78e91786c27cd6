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
from stochad._config import config
from stochad._estimate.driver import derivative_estimate
from stochad._estimate.result import Estimate
from stochad._estimate.single import (
    derivative_contribution,
    new_weight,
    smooth,
    stochastic_triple,
    stop_gradient,
)
from stochad._random.generator import Generator
