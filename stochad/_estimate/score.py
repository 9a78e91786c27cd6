"""The score function: draws pass on no derivative, and report that of their log probability."""

from __future__ import annotations

from typing import Any

import numpy as np

from stochad._core import Traced, triple
from stochad._errors import InvalidValueError
from stochad._estimate.run import Run
from stochad._modes.triple import require_fixed_counts
from stochad._ops.base import chain


class ScoreRun(Run):
    score: Any = 0.0

    def draw(
        self, u: Any, values: Any, tangents: Any, jumps: Any, family: Any, number: Any
    ) -> Traced:
        family.check(*values)
        x, _ = family.sample(np.asarray(u), *values)
        require_fixed_counts(family, tangents)
        if any(tangent is not None for tangent in tangents):
            with np.errstate(all="ignore"):
                self.add_score(family, number, family.score(x, *values), tangents)
        return triple(self, x[()], None, None, x.dtype.kind == "f")

    def add_score(self, family: Any, number: Any, slopes: Any, tangents: Any) -> None:
        for slope, tangent in zip(slopes, tangents, strict=True):
            if tangent is not None:
                term = np.reshape(chain.impl(slope, tangent), (self.count, -1)).sum(axis=1)
                if np.isnan(term).any():
                    raise InvalidValueError(
                        f"the score function can't differentiate this {family.name}(): the "
                        "parameter moves the range of its outcomes, or lies on the edge of its "
                        "domain. Triples can, unless the program has a threshold on continuous "
                        "noise; for that, draw the event itself, as with `rng.bernoulli`."
                    )
                self.score = self.score + term
