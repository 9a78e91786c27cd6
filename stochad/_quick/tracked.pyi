from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stochad._duals import Forward
from stochad._quick.book import Book
from stochad._types import Plain

_Entries: TypeAlias = NDArray[np.intc] | int

class Tracked(Forward):
    def _clone(self) -> Tracked: ...

def tracked(
    book: Book,
    value: Plain,
    tangent: Plain | None = None,
    entries: _Entries | None = None,
    noisy: bool = False,
) -> Tracked: ...
def entries_of(x: Tracked) -> _Entries | None: ...
