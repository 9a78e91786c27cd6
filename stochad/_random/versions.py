"""The versions of the random stream: of what a `Generator` makes of its uniforms.

A checkpoint recognizes its program by the values drawn, so it resumes on the version that wrote it.

1. The first release's.
2. `choice` takes a few of many without permuting them all, and `multinomial` implies its last
   probability.
"""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Callable

LATEST = 2
_version = contextvars.ContextVar("stochad.stream", default=LATEST)
stream_version = _version.get


@dataclasses.dataclass(frozen=True)
class _OnOldStream:
    """The version goes with the program: to any worker, and to the generators that it makes."""

    program: Callable[..., object]
    version: int

    def __call__(self, *args: object) -> object:
        token = _version.set(self.version)
        try:
            return self.program(*args)
        finally:
            _version.reset(token)


def on_stream(program: Callable[..., object], version: int) -> Callable[..., object]:
    """Return the program, made to draw from a version of the stream."""
    return program if version == LATEST else _OnOldStream(program, version)


def version_of(program: Callable[..., object]) -> int:
    return program.version if isinstance(program, _OnOldStream) else LATEST
