"""`minimize`, and the optimizers that it takes."""

from stochad._fit.minimize import minimize
from stochad._fit.optimizers import SGD, Adam

__all__ = ["SGD", "Adam", "minimize"]
