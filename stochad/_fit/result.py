"""The result of `minimize`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from stochad import _plots as plots


class Fit(OptimizeResult):
    def __repr__(self) -> str:
        shown = {**self, "history": f"[{len(self.history)} steps]"} if "history" in self else self
        return "\n".join(f"{name:>13}: {value}" for name, value in shown.items())

    def plot(self, axes: Any = None) -> Any:
        """Draw the objective at each step, with two standard errors, and return the axes."""
        (axes,) = plots.panels(axes, 1)
        steps, values, errors = (
            np.array([entry[name] for entry in self.history])
            for name in ("nit", "fun", "fun_stderr")
        )
        axes.fill_between(steps, values - 2 * errors, values + 2 * errors, alpha=0.3, lw=0)
        axes.plot(steps, values)
        wide = len(values) and values.min() > 0 and values.max() > 10 * values.min()
        axes.set(xlabel="step", ylabel="objective", yscale="log" if wide else "linear")
        return axes
