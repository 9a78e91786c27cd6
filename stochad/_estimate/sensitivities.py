"""An estimate as a labelled table of outputs x parameters: its frame, summary and figure."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from stochad import _plots as plots
from stochad import _trees as trees
from stochad._estimate.display import with_error
from stochad._names import Curve, curves_of, names_of
from stochad._types import Floats, Ints

#: The most rows in a summary, bars in a panel, and bands in a panel.
MOST_ROWS, MOST_BARS, MOST_BANDS = 8, 20, 6


@dataclasses.dataclass
class Sensitivities:
    value: object
    point: object  # the parameters; None along a direction
    derivative: Floats
    stderr: Floats

    @staticmethod
    def of(value: object, point: object, *tables: object) -> Sensitivities:
        """Each table has the parameters' structure inside the output's."""
        leaves, structure = trees.flatten(value)

        def flat(table: object) -> Floats:
            blocks = zip(leaves, trees.leaves_like(structure, table, "the table"), strict=True)
            return np.vstack([
                np.hstack([np.reshape(x, (np.size(out), -1)) for x in trees.flatten(block)[0]])
                for out, block in blocks
                if np.size(out)
            ], dtype=float)  # fmt: skip

        return Sensitivities(value, point, *map(flat, tables))

    @functools.cached_property
    def outputs(self) -> list[str]:
        return names_of(self.value, "output")

    @functools.cached_property
    def parameters(self) -> list[str]:
        if self.point is None and (count := self.derivative.shape[1]) > 1:
            return names_of(np.zeros(count), "p")
        return ["direction"] if self.point is None else names_of(self.point, "p")

    @functools.cached_property
    @np.errstate(all="ignore")
    def factors(self) -> Floats:
        """What turns a derivative into an elasticity: the parameter over the mean output."""
        point = (
            np.full(len(self.parameters), np.nan)
            if self.point is None
            else trees.joined(self.point)
        )
        values = trees.joined(self.value)[:, None]
        return np.where(values == 0, np.nan, point / values)

    @np.errstate(all="ignore")
    def frame(self) -> Any:
        return plots.optional("pandas", "to_frame()").DataFrame({
            "output": np.repeat(self.outputs, len(self.parameters)),
            "parameter": np.tile(self.parameters, len(self.outputs)),
            "derivative": self.derivative.ravel(),
            "stderr": self.stderr.ravel(),
            "elasticity": (self.derivative * self.factors).ravel(),
        })  # fmt: skip

    def summary(self) -> list[str]:
        """Return a line for each of the parameters that matter most, at its largest derivative."""
        lines, everything = [], np.arange(len(self.derivative))
        for k in (chosen := self._foremost(everything, MOST_ROWS)):
            i = np.nan_to_num(np.abs(self.derivative[:, k]), nan=-1).argmax()
            shown = with_error(float(self.derivative[i, k]), float(self.stderr[i, k]))
            lines.append(f"  d {self.outputs[i]} / d {self.parameters[k]} = {shown}")
        which = "each parameter" if len(chosen) == len(self.parameters) else "a few parameters"
        lost = np.count_nonzero(~np.isfinite(self.derivative))
        return [f"The largest for {which}:", *lines, *[f"{lost} are not finite."] * bool(lost)]

    @np.errstate(all="ignore")
    def _foremost(self, rows: Ints, most: int, sizes: Floats | None = None) -> list[int]:
        """Return the parameters with the largest entries in these rows, in their own order."""
        largest = np.nan_to_num(np.abs((self.derivative if sizes is None else sizes)[rows]))
        return sorted(np.argsort(-largest.max(axis=0), kind="stable")[:most].tolist())

    @np.errstate(all="ignore")
    def plot(self, axes: Any, elasticity: bool, width: float) -> Any:
        factors = self.factors if elasticity else 1.0
        means, errors = self.derivative * factors, width * self.stderr * np.abs(factors)
        curves, label = (
            curves_of(self.value, "output"),
            "elasticity" if elasticity else "derivative",
        )
        bars = 1.3 + 0.3 * min(len(self.parameters), MOST_BARS)
        found = plots.panels(
            axes, len(curves), max(3.8 if len(x.index) > 1 else bars for x in curves)
        )
        for panel, curve in zip(found, curves, strict=False):
            draw, most = (
                (self._bands, MOST_BANDS) if len(curve.index) > 1 else (self._bars, MOST_BARS)
            )
            chosen = self._foremost(curve.places, most, means)
            names = [plots.literal(self.parameters[k]) for k in chosen]
            at, title = (curve.places[:, None], chosen), plots.literal(f"{label} of {curve.name}")
            draw(panel, curve, names, means[at], errors[at], title)
            if len(chosen) < len(self.parameters):
                panel.set_title(f"The {len(chosen)} largest of {len(self.parameters)} parameters")
        return plots.as_result(found)

    @staticmethod
    def _bars(
        axes: Any, _curve: Curve, names: list[str], means: Floats, errors: Floats, title: str
    ) -> None:
        axes.barh(range(len(names)), means[0], 0.6, xerr=errors[0], capsize=3, tick_label=names)
        axes.axvline(0, color="0.3", lw=0.8)
        axes.use_sticky_edges = False
        axes.set(xlabel=title, ylim=(len(names) - 0.4, -0.6))

    @staticmethod
    def _bands(
        axes: Any, curve: Curve, names: list[str], means: Floats, errors: Floats, title: str
    ) -> None:
        index, lines = plots.along(axes, curve.index), []
        for k, (mean, error) in enumerate(zip(means.T, errors.T, strict=True)):
            axes.fill_between(index, mean - error, mean + error, color=f"C{k}", alpha=0.25, lw=0)
            lines += axes.plot(index, mean, color=f"C{k}", label=names[k])
        axes.axhline(0, color="0.3", lw=0.8, zorder=0)
        # Older matplotlib leaves out a label that begins with an underscore.
        axes.legend(lines, [" " * name.startswith("_") + name for name in names], frameon=False)
        axes.set_ylabel(title)
