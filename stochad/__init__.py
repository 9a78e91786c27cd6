"""Automatic differentiation of NumPy programs, discrete randomness included."""

import importlib as _importlib
from types import ModuleType as _Module

try:
    from stochad._duals import DualArray, TripleArray
except ModuleNotFoundError as _error:
    if not (_error.name or "").startswith("stochad."):
        raise
    raise ImportError(
        "stochad's compiled modules are missing, as in a checkout that has not been built. "
        "Run `pip install -e .` in the checkout, or `make test`."
    ) from _error

from stochad import _wiring, distributed, nn, optimize, testing
from stochad._config import config
from stochad._custom.distributions import continuous_distribution, discrete_distribution
from stochad._custom.primitive import primitive, propagate
from stochad._errors import (
    BiasWarning,
    DerivativeLostError,
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    PrecisionWarning,
    StochadError,
    TraceError,
    UnsupportedOperationError,
)
from stochad._estimate.api import derivative_estimate
from stochad._estimate.compare import compare_modes
from stochad._estimate.edits import new_weight, smooth, stop_gradient
from stochad._estimate.explain import explain
from stochad._estimate.one_run import derivative_contribution, stochastic_triple
from stochad._estimate.result import Estimate
from stochad._fit.calibration.api import calibrate
from stochad._fit.minimize import minimize
from stochad._graph import Variable
from stochad._libraries.adapt import adapt
from stochad._ops.sparse import sparse_matmul
from stochad._profile import profile
from stochad._random.generator import Generator
from stochad._transforms.batch import vmap
from stochad._transforms.forward import derivative, jvp
from stochad._transforms.graph import Graph
from stochad._transforms.jacobian import hessian, hvp, jacobian
from stochad._transforms.remat import remat
from stochad._transforms.reverse import grad, value_and_grad, vjp
from stochad._transforms.variable import no_grad

_wiring.connect()

__version__ = "0.1.0"

__all__ = [
    "BiasWarning",
    "DerivativeLostError",
    "DualArray",
    "Estimate",
    "Generator",
    "Graph",
    "InvalidIndexError",
    "InvalidTypeError",
    "InvalidValueError",
    "PrecisionWarning",
    "StochadError",
    "TraceError",
    "TripleArray",
    "UnsupportedOperationError",
    "Variable",
    "adapt",
    "calibrate",
    "compare_modes",
    "config",
    "continuous_distribution",
    "derivative",
    "derivative_contribution",
    "derivative_estimate",
    "discrete_distribution",
    "distributed",
    "explain",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "minimize",
    "new_weight",
    "nn",
    "no_grad",
    "optimize",
    "primitive",
    "profile",
    "propagate",
    "remat",
    "smooth",
    "sparse_matmul",
    "stochastic_triple",
    "stop_gradient",
    "testing",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> _Module:
    if name not in ("numpy", "scipy", "torch", "jax"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _importlib.import_module(f"{__name__}.{name}")
