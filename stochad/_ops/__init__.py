"""The operations, one family a file. Importing them fills the dispatch tables of `_core`."""

from stochad._ops import (  # noqa: F401
    alias,
    creation,
    derivative,
    dispatch,
    elementwise,
    indexing,
    linalg,
    network,
    rearrange,
    reductions,
    shape,
)
