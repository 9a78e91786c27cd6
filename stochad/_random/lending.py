"""Plain draws for a library that takes `rng` as its `random_state`, and fails on traced ones."""

from __future__ import annotations

import sys
import traceback
import types
from typing import Any

import numpy as np

from stochad._core import Traced, concrete, is_python
from stochad._errors import library_of
from stochad._random.generator import Generator


def _borrowing_library(frame: types.FrameType) -> str:
    name = library_of(frame).partition(".")[0]
    return name if name in ("scipy", "sklearn") else ""


def borrower(error: Exception, rng: Generator) -> str:
    """Name the library that an error came through, if that had `rng` as its random_state."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (name := _borrowing_library(frame)) and frame.f_locals.get("random_state") is rng:
            return name
    return ""


class LendingGenerator(Generator):
    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        if name[0] == "_" or not callable(found) or not _borrowing_library(sys._getframe(1)):
            return found

        def plainly(*args: object, **kwargs: object) -> object:
            if not isinstance(x := found(*args, **kwargs), Traced):
                return x
            return np.asarray(concrete(x)).item() if is_python(x) else np.array(x)

        return plainly
