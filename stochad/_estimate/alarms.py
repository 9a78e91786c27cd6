"""Issuing the warnings among an estimate's notes, or gathering those of a whole fit into one."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from stochad._errors import PrecisionWarning
from stochad._estimate.diagnostics import Notes
from stochad._estimate.driver.precision import TOLERATED

#: For each estimate of a fit so far, the text of its `PrecisionWarning`, or an empty one.
_gathered: ContextVar[list[str] | None] = ContextVar("stochad.gathered", default=None)
#: A fit's result rests on about this many of its last estimates.
LAST = 20


def announce(notes: Notes) -> None:
    if (gathered := _gathered.get()) is not None:
        gathered.append(next((n.text for n in notes if n.warning is PrecisionWarning), ""))
    for note in notes:
        if note.warning is not None and (gathered is None or note.warning is not PrecisionWarning):
            warnings.warn(note.text, note.warning, stacklevel=4)


@contextlib.contextmanager
def gathering(whole: str = "fit") -> Iterator[None]:
    """Warn once, at the end, if more estimates had doubtful error bars than chance explains."""
    texts: list[str] = []
    token = _gathered.set(texts)
    try:
        yield
    finally:
        _gathered.reset(token)
    found = [text for text in texts if text]
    if any(sum(map(bool, part)) > TOLERATED * len(part) for part in (texts, texts[-LAST:])):
        message = f"In {len(found)} of this {whole}'s {len(texts)} estimates: {found[-1]}"
        warnings.warn(message, PrecisionWarning, stacklevel=4)
