"""The result of `calibrate`: its table, intervals and figure."""

from __future__ import annotations

import html
import textwrap
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from stochad import _plots as plots
from stochad import _trees as trees
from stochad._core import has_labels
from stochad._estimate.display import rounded
from stochad._estimate.result import half_width
from stochad._fit.calibration.profiles import Profile, interval_ends
from stochad._names import Curve, curves_of
from stochad._ops.labels import with_labels
from stochad._types import Floats

#: Correlations are shown from this size on, and at most so many.
STRONG, MOST_PAIRS = 0.7, 10
#: The quantiles that bound the bands.
BANDS = (0.05, 0.25, 0.75, 0.95)
HEADER = ("parameter", "value", "stderr", "95% interval")


class Details(NamedTuple):
    """What the methods need. All but `observed` are flat."""

    low: Floats
    high: Floats
    freedom: Floats  # of each standard error
    remarks: list[str]  # why a parameter has none, or nothing
    profiles: list[Profile]
    observed: Any
    bands: Floats


def shaped_like(tree: object, vector: Floats) -> Any:
    """Return flat numbers in a tree's structure, with its types and labels."""
    leaves, structure = trees.flatten(tree)
    return structure.unflatten(
        with_labels(x, like.axes) if has_labels(like) else x
        for x, like in zip(trees.split_like(vector, leaves), leaves, strict=True)
    )


class Calibration(OptimizeResult):
    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the low and high ends of each parameter's interval, within the bounds."""
        low, high = (shaped_like(self.x, x) for x in self._ends(confidence))
        return low, high

    def _ends(self, confidence: float) -> Floats:
        x, details = trees.joined(self.x), self._details
        distances = half_width(details.freedom, confidence)
        ends = interval_ends(x, trees.joined(self.stderr), distances, details.profiles)
        return np.clip(ends, details.low, details.high)

    def _rows(self) -> list[tuple[str, ...]]:
        columns = trees.joined(self.x), trees.joined(self.stderr), *self._ends(0.95)
        rows = []
        for name, remark, (x, error, low, high) in zip(
            self.names, self._details.remarks, np.transpose(columns).tolist(), strict=True
        ):
            value, shown, start, end = rounded(error, x, error, low, high)
            rest = ("", remark) if remark else (shown, f"{start} to {end}")
            rows.append((name, f"{x:.4g}" if remark else value, *rest))
        return rows

    @np.errstate(all="ignore")
    def _correlations(self) -> str:
        errors = np.sqrt(np.diag(self.covariance))
        table = self.covariance / np.outer(errors, errors)
        pairs = np.argwhere(np.triu(np.abs(table) >= STRONG, 1)).tolist()
        pairs.sort(key=lambda pair: -abs(table[*pair]))
        shown = [f"{self.names[i]} and {self.names[j]}: {table[i, j]:+.3f}" for i, j in pairs]
        more = [f"and {len(shown) - MOST_PAIRS} more"] * (len(shown) > MOST_PAIRS)
        return "\n".join(shown[:MOST_PAIRS] + more)

    def __repr__(self) -> str:
        rows = [HEADER, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            f"{name:{widths[0]}}  {value:>{widths[1]}}  {error:>{widths[2]}}  {interval}"
            for name, value, error, interval in rows
        ]
        if correlations := self._correlations():
            lines += ["strong correlations:", textwrap.indent(correlations, "  ")]
        return "\n".join([*lines, textwrap.fill(self.message, 100)])

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))  # IPython would print it as the dict that it is.

    def _repr_html_(self) -> str:
        def row(cells: tuple[str, ...], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = "".join(row(cells, "td") for cells in self._rows())
        found = self._correlations()
        texts = [f"Strong correlations:\n{found}"] * bool(found) + [self.message]
        paragraphs = ("<p>" + html.escape(text).replace("\n", "<br>") + "</p>" for text in texts)
        table = f"<table><thead>{row(HEADER, 'th')}</thead><tbody>{body}</tbody></table>"
        return table + "".join(paragraphs)

    def plot(self, axes: Any = None) -> Any:
        """Draw the data over the fitted mean, and the bands in which the model would put them.

        Each trajectory has a panel, and so has each lone number. Return the axes.
        """
        curves = curves_of(self._details.observed, "output")
        found = plots.panels(
            axes, len(curves), 3.8 if any(len(x.index) > 1 for x in curves) else 1.8
        )
        for panel, curve in zip(found, curves, strict=False):
            self._draw(panel, curve)
        handles, labels = found[0].get_legend_handles_labels()
        if axes is None and (len(found) > 1 or len(curves[0].index) == 1):
            place = {"loc": "outside lower center", "ncols": 4}
            found[0].figure.legend(handles, labels, frameon=False, **place)
        else:
            found[0].legend(handles, labels, frameon=False)
        return plots.as_result(found)

    def _draw(self, axes: Any, curve: Curve) -> None:
        observed, mean = (
            trees.joined(x)[curve.places] for x in (self._details.observed, self.fitted)
        )
        low, lower, upper, high = self._details.bands[:, curve.places]
        bands = [(low, high, 0.2, "90% band"), (lower, upper, 0.35, "50% band")]
        if len(mean) == 1:
            for start, end, alpha, label in bands:
                axes.fill_betweenx(
                    [-0.5, 0.5], start, end, color="C0", alpha=alpha, lw=0, label=label
                )
            axes.plot([*mean, *mean], [-0.5, 0.5], color="C0", label="fitted mean")
            axes.plot(observed, [0], "ko", label="observed")
            axes.set(xlabel=plots.literal(curve.name), yticks=[], ylim=(-1, 1))
            return
        index = plots.along(axes, curve.index)
        for start, end, alpha, label in bands:
            axes.fill_between(index, start, end, color="C0", alpha=alpha, lw=0, label=label)
        axes.plot(index, mean, color="C0", label="fitted mean")
        axes.plot(index, observed, "ko", ms=np.clip(25 / len(mean) ** 0.5, 1, 5), label="observed")
        axes.set_ylabel(plots.literal(curve.name))
