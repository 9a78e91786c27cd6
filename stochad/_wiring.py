"""Connects traced arrays to the layers above them. Importing any other module changes nothing."""

from __future__ import annotations

from typing import TypeVar

from stochad._core import ATTRIBUTES, FUNCTIONS, UFUNC_METHODS, UFUNCS, Hooks
from stochad._custom.fallback import fallback
from stochad._libraries.culprits import derivative_lost
from stochad._ops import (
    alias,
    assembly,
    assignment,
    binning,
    creation,
    decompositions,
    derivative,
    einsum,
    elementwise,
    fitting,
    incomplete,
    indexing,
    interpolation,
    labels,
    linalg,
    matrices,
    network,
    norms,
    ordering,
    plain_update,
    python_numbers,
    rearrange,
    reductions,
    shape,
    special,
    standard,
    statistics,
    ties,
)
from stochad._random import comparisons
from stochad._transforms import variable

K = TypeVar("K")
V = TypeVar("V")

REGISTRIES = (
    assembly.NUMPY,
    assignment.NUMPY,
    binning.NUMPY,
    comparisons.NUMPY,
    creation.NUMPY,
    decompositions.NUMPY,
    einsum.NUMPY,
    elementwise.NUMPY,
    fitting.NUMPY,
    incomplete.NUMPY,
    indexing.NUMPY,
    interpolation.NUMPY,
    linalg.NUMPY,
    matrices.NUMPY,
    network.NUMPY,
    norms.NUMPY,
    ordering.NUMPY,
    rearrange.NUMPY,
    reductions.NUMPY,
    shape.NUMPY,
    special.NUMPY,
    standard.NUMPY,
    statistics.NUMPY,
)


def connect() -> None:
    """Fill the tables that NumPy's calls are looked up in, and hand the arrays their hooks."""
    for registry in REGISTRIES:
        _extend(UFUNCS, registry.ufuncs)
        _extend(UFUNC_METHODS, registry.ufunc_methods)
        _extend(FUNCTIONS, registry.functions)
        _extend(ATTRIBUTES, registry.attributes)
    Hooks(
        pack=shape.pack,
        ufunc=plain_update.apply_or_rebind,
        fallback=fallback,
        text=derivative.text,
        getitem=indexing.read,
        setitem=assignment.assign,
        update=alias.update,
        alias_of=alias.alias_of,
        link=ties.link,
        python=python_numbers.operate,
        labelled=labels.call,
        lost=derivative_lost,
    ).connect()
    variable.HOOKS.connect()


def _extend(table: dict[K, V], entries: dict[K, V]) -> None:
    if twice := table.keys() & entries.keys():
        raise RuntimeError(f"two registries define {twice}")
    table.update(entries)
