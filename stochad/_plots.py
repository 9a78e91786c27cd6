"""What all the figures share. matplotlib is optional, and is imported only to draw."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

import numpy as np

from stochad._errors import InvalidValueError

#: A figure has at most this many panels, in rows of so many.
MOST_PANELS, COLUMNS = 12, 3


def optional(module: str, user: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{user} needs {package}: `pip install {package}`") from error


def panels(axes: Any, wanted: int, height: float = 3.8) -> list[Any]:
    """Return the caller's axes, or those of a new figure. A title says if some are left out."""
    if axes is not None:
        if len(given := list(np.ravel(axes))) < min(wanted, MOST_PANELS):
            raise InvalidValueError(
                f"this plot has {min(wanted, MOST_PANELS)} panels, and got {len(given)} axes. Give "
                "that many, or none."
            )
        found = given[:wanted]
    else:
        count = min(wanted, MOST_PANELS)
        columns = 2 if count == 4 else min(count, COLUMNS)
        rows, scale = -(-count // columns), 1 if count == 1 else 0.7
        size = 6.4 * scale * columns, height * scale * rows + 1.2 * (1 - scale)
        figure = optional("matplotlib.pyplot", "plot()").figure(figsize=size, layout="constrained")
        found = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    if len(found) < wanted:
        found[0].figure.suptitle(f"The first {len(found)} of {wanted} panels")
    return found


def as_result(axes: list[Any]) -> Any:
    """Return one panel or an array of them, as `pyplot.subplots` does."""
    return axes[0] if len(axes) == 1 else np.array(axes)


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's text as a formula."""
    return str(text).replace("$", r"\$")


def along(axes: Any, index: Any) -> Any:
    """Label the x axis for a range or pandas' index, and return the positions on it."""
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    if getattr(getattr(index, "dtype", None), "kind", "") == "M":
        dates = optional("matplotlib.dates", "plot()")
        axes.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    elif np.asarray(index).dtype.kind != "f":
        index = index if np.asarray(index).dtype.kind in "iu" else range(len(index))
        axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set_xlabel(literal(getattr(index, "name", None) or "index"))
    return index
