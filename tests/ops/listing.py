"""Writes the table in docs/operations.md from the live dispatch tables.

Run `python -m tests.ops.listing` after adding an operation.
"""

import re
from pathlib import Path

import numpy as np
from scipy import special

from stochad._core import ATTRIBUTES, FUNCTIONS, UFUNC_METHODS, UFUNCS

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"
START, END = "<!-- table: start -->", "<!-- table: end -->"


def names_in(module, table):
    """Return every public name by which a module offers an entry of the table."""
    entries = set(map(id, table))
    return [name for name, x in vars(module).items() if id(x) in entries and name[0] != "_"]


def table():
    groups = {
        "NumPy ufuncs": names_in(np, UFUNCS),
        "Ufunc methods": [f"{ufunc.__name__}.{name}" for ufunc, name in UFUNC_METHODS],
        "NumPy functions": names_in(np, FUNCTIONS),
        "`numpy.linalg`": names_in(np.linalg, FUNCTIONS),
        "`scipy.special`": names_in(special, UFUNCS),
        "Array methods and attributes": list(ATTRIBUTES),
    }
    rows = ["| Group | Names |", "|---|---|"]
    for title, names in groups.items():
        rows.append(f"| {title} | {', '.join(f'`{name}`' for name in sorted(names))} |")
    return "\n".join(rows)


def page():
    """Return the page with a current table."""
    return re.sub(f"(?s){START}.*{END}", f"{START}\n{table()}\n{END}", PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
