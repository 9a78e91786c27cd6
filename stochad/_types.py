"""Names for plain values, which hold no derivative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
#: The numbers of jumps in a run's table. Zero stands for none.
Ids: TypeAlias = NDArray[np.int32]
#: An array of whichever real dtype the program uses.
Reals: TypeAlias = NDArray[Any]
#: That, or one number.
Plain: TypeAlias = float | np.number | np.bool_ | Reals
#: A tangent for each of some plain values. None is zero.
Tangents: TypeAlias = Sequence[Plain | None]

# What NumPy's functions take for their options.
AxisLike: TypeAlias = int | tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
