"""The callback that a fit calls after each step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from stochad._errors import InvalidTypeError

STOPPED = "The callback stopped the run."


def check_callback(callback: object) -> None:
    if not (callback is None or callable(callback)):
        raise InvalidTypeError(f"callback must be a function, not {type(callback).__name__}")


def asks_to_stop(callback: Callable[[Any], Any] | None, entry: object) -> bool:
    try:
        answer = callback and callback(entry)
    except StopIteration:
        return True
    return isinstance(answer, (bool, np.bool_)) and bool(answer)
