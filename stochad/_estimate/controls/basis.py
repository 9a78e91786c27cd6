"""The functions φ: hats over a few numbers of the state, with knots at their quantiles."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stochad._kernels.ledger import CHANNEL_FEATURES, OWN_FEATURES, Ledger
from stochad._kernels.tape import Tape
from stochad._types import Bools, Floats, Ints

#: The knots that a channel's clock and its other terms may have, in the order of preference.
SIZES = ((9, 9), (9, 7), (9, 5), (9, 4), (9, 3), (7, 3), (5, 3), (3, 3))
#: The most channels, and the most draws of each that the knots are read from.
MOST_CHANNELS, MOST_SEEN = 48, 400
#: The parts of draws that are enough to read those from.
ENOUGH = 20_000
#: Two numbers of the state whose correlation is above this tell the same.
ALIKE = 0.995
#: A number whose correlation with the count of draws is above this can serve as the clock.
RISING = 0.7
#: A draw's spread varies if its ninth decile is this many times its first.
VARIED = 1.1
#: The standard errors by which a mean of zero may seem to be off.
UNSOUND = 4
#: The most variables whose products are tried, and where the ramp for the end of a run begins.
MOST_MULTIPLIED, LATE = 3, 0.75
GOLDEN = 0.6180339887
MEAN, SPREAD = range(OWN_FEATURES)
COUNT, TOTAL, LAST = range(CHANNEL_FEATURES)


class Log(NamedTuple):
    """Some samples' draws, as `Ledger.events` gives them, and the names of their sites."""

    samples: int
    events: Floats
    sites: tuple[str, ...]
    complete: bool

    @staticmethod
    def joined(logs: Sequence[Log]) -> Log:
        if len(logs) == 1:
            return logs[0]
        sites = tuple(dict.fromkeys(name for log in logs for name in log.sites))
        events, samples, start = np.concatenate([log.events for log in logs]), 0, 0
        for log in logs:
            own = events[start : (start := start + len(log.events))]
            own[:, 0] += samples
            own[:, 1] = np.take([*map(sites.index, log.sites), 0], own[:, 1].astype(int))
            samples += log.samples
        return Log(samples, events, sites, all(log.complete for log in logs))


class Sightings(NamedTuple):
    """What a compiled survey saw of each site. A record's first feature is the draw's spread."""

    parts: Sequence[int]
    seen: Sequence[Floats]  # some records x features
    records: Sequence[float]  # in a sample that has any
    complete: bool = True


class Term(NamedTuple):
    channel: int
    source: int  # its place in the state
    size: int
    damped: bool  # whether its hats are divided by the draw's spread
    #: In compiled code they may instead be multiplied by a ramp: another feature, and its ends.
    ramp: tuple[int, float, float] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    sites: tuple[str, ...] = ()
    parts: tuple[int, ...] = ()  # each site's count of channels
    terms: tuple[Term, ...] = ()
    knots: tuple[float, ...] = ()
    draws: tuple[float, ...] = ()  # of each term's site, in a sample that has any

    @property
    def size(self) -> int:
        return len(self.knots)

    @property
    def sizes(self) -> list[int]:
        return [term.size for term in self.terms]

    @property
    def hats(self) -> list[Ints]:
        """The numbers of each term's hats."""
        ends = np.cumsum(self.sizes)
        return [np.arange(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    def part(self, terms: Sequence[int]) -> tuple[Basis, Ints]:
        """Return a basis of some terms, and its columns among the controls of this one."""
        hats, terms = self.hats, sorted(terms)
        own = np.array([k for t in terms for k in hats[t]], int)
        part = dataclasses.replace(
            self,
            terms=tuple(self.terms[t] for t in terms),
            knots=tuple(self.knots[k] for k in own),
            draws=tuple(self.draws[t] for t in terms),
        )
        return part, np.concatenate([[0], 1 + own, 1 + self.size + own])

    @np.errstate(all="ignore")
    def sound(self, totals: Floats) -> Bools:
        """Say which hats to fit on, from some samples' Z.

        A term whose mean is far from zero has its variance in an outcome that was never drawn. Its
        coefficient would be set by what is left, and be huge.
        """
        starts = np.cumsum([0, *self.sizes])[:-1]
        terms = np.add.reduceat(totals, starts, axis=1) if self.terms else totals
        allowed = min(UNSOUND**2, len(terms) / 2) * np.sum(terms**2, axis=0)
        return np.repeat(np.sum(terms, axis=0) ** 2 <= allowed, self.sizes)

    def ledger(
        self,
        count: int,
        table: Floats | None = None,
        tape: Tape | None = None,
        most_logged: int = 0,
        batched: bool = False,
    ) -> Ledger:
        terms = [term[:4] for term in self.terms]
        return Ledger(count, self.parts, terms, self.knots, table, tape, most_logged, batched)


class _Candidate(NamedTuple):
    rank: float  # the lower, the more it is likely to matter
    channel: int
    source: int
    damped: bool
    seen: Floats  # in ascending order
    fine: bool  # whether it gets more knots than the others
    ramp: tuple[int, float, float] | None = None


def basis_for(log: Log | Sightings, most: int) -> Basis:
    """Return a basis of at most so many hats, for the draws of a log."""
    if isinstance(log, Sightings):
        return _chosen((), tuple(log.parts), _sighted(log), log.records, most)
    if len(log.events) > ENOUGH:
        few = log.events[:, 0] < max(log.samples * ENOUGH // len(log.events), 8)
        log = log._replace(events=log.events[few])
    parts = _parts(log, min(MOST_CHANNELS, max(most // 2, 1)))
    draws = [_draws(log, k) if own else 0 for k, own in enumerate(parts)]
    return _chosen(log.sites, parts, _candidates(log, parts), draws, most)


def _chosen(
    sites: tuple[str, ...],
    parts: tuple[int, ...],
    candidates: list[_Candidate],
    counts: Sequence[float],
    most: int,
) -> Basis:
    candidates = sorted(candidates, key=lambda c: c.rank)
    chosen: list[tuple[_Candidate, Floats]] = []
    for fine, size in SIZES:
        chosen = [(c, _knots(c.seen, fine if c.fine else size)) for c in candidates]
        if sum(len(knots) for _, knots in chosen) <= most:
            break
    chosen = chosen[: np.searchsorted(np.cumsum([len(k) for _, k in chosen]), most, "right")]
    chosen.sort(key=lambda pair: pair[0].channel)
    terms = tuple(Term(c.channel, c.source, len(knots), c.damped, c.ramp) for c, knots in chosen)
    knots = tuple(float(x) for _, own in chosen for x in own)
    draws = np.repeat(counts, parts)
    return Basis(sites, parts, terms, knots, tuple(float(draws[t.channel]) for t in terms))


def _draws(log: Log, site: int) -> float:
    own = log.events[log.events[:, 1] == site]
    return float(np.sum(1 / own[:, 2]) / len(np.unique(own[:, 0])))


def _parts(log: Log, most: int) -> tuple[int, ...]:
    """Give channels to the sites that draw most. A site's parts stay apart if they never vary."""
    site, width = log.events[:, 1].astype(int), log.events[:, 2]
    parts = [0] * len(log.sites)
    draws = np.bincount(site, 1 / width, len(parts))
    for k in np.argsort(-draws, kind="stable")[: min(np.count_nonzero(draws), most)].tolist():
        parts[k] = 1
    for k in np.flatnonzero(parts).tolist():
        own = width[site == k]
        if own.min() == own.max() and sum(parts) + own[0] - 1 <= most:
            parts[k] = int(own[0])
    return tuple(parts)


def _candidates(log: Log, parts: tuple[int, ...]) -> list[_Candidate]:
    events = log.events
    site, width = events[:, 1], events[:, 2].astype(int)
    picks, shown = [], np.zeros(len(events), np.uint8)
    for k, own in enumerate(parts):
        rows = np.flatnonzero(site == k) if own else np.zeros(0, int)
        draws = np.cumsum(1 / width[rows]) - 1 / width[rows]
        rows = rows[np.abs(draws - np.rint(draws)) < 1e-3]  # the first part of each
        if len(rows) > MOST_SEEN:  # An irrational stride keeps in step with no loop.
            rows = np.unique(rows[(np.arange(MOST_SEEN) * GOLDEN % 1 * len(rows)).astype(int)])
        picks.append(rows)
        shown[rows] = 1
    states = Basis(log.sites, parts).ledger(log.samples).replay(events, shown)
    found, channel, order = [], 0, np.flatnonzero(shown)
    for own, rows in zip(parts, picks, strict=True):
        for part in range(own):
            seen = states[np.searchsorted(order, rows)]
            seen[:, :OWN_FEATURES] = events[rows + part, 4:6]
            for k in range(1, width[rows].max() if own == 1 else 0):
                pooled = k < width[rows]
                seen[pooled, :OWN_FEATURES] += events[rows[pooled] + k, 4:6]
            found += _features(channel, np.where(np.isfinite(seen), seen, 0))
            channel += 1
    return found


def _sighted(log: Sightings) -> list[_Candidate]:
    """A record's features are its spread, its site's tally, and then the program's variables."""
    found, channel = [], 0
    for parts, seen in zip(log.parts, log.seen, strict=True):
        wanted = [(0.0, 1), (1.0, 0), *[(1 + k / 10, k) for k in range(2, seen.shape[1])]]
        own = _distinct(0, np.where(np.isfinite(seen), seen, 0), wanted, 0) if len(seen) else []
        own += _products(own)
        found += [c._replace(channel=channel + part) for part in range(parts) for c in own]
        channel += parts
    return found


def _products(features: list[_Candidate]) -> list[_Candidate]:
    """A variable's effect often fades toward the end of a run, or depends on another variable."""
    clocks = [c for c in features if (c.fine or c.source == 1) and not c.damped]
    variables = [c for c in features if not (c.fine or c.damped) and c.source != 1][
        :MOST_MULTIPLIED
    ]
    found = []
    for i, own in enumerate(variables):
        ramps = [
            *[(c, start) for c in clocks for start in (LATE, 0)],
            *[(c, 0) for c in variables[:i]],
        ]
        for k, (other, start) in enumerate(ramps):
            low, high = np.quantile(other.seen, [start, 0.99]).tolist()
            if low < high:
                found.append(own._replace(rank=own.rank + 1 + k, ramp=(other.source, low, high)))
    return found


def _features(channel: int, seen: Floats) -> list[_Candidate]:
    own = OWN_FEATURES + CHANNEL_FEATURES * channel
    others = [k for k in range(OWN_FEATURES, seen.shape[1], CHANNEL_FEATURES) if k != own]
    wanted = [(0.0, own + COUNT), (1.0, MEAN), (2.0, own + TOTAL), (2.5, SPREAD)]
    wanted += [(3 + i / 100, k + TOTAL) for i, k in enumerate(others)]
    counted = [k for k in others if len(np.unique(seen[:, k + LAST])) > 2]  # more than a coin
    wanted += [(4.0, own + LAST), *[(5 + i / 100, k + LAST) for i, k in enumerate(counted)]]
    return _distinct(channel, seen, wanted, SPREAD)


def _distinct(
    channel: int, seen: Floats, wanted: list[tuple[float, int]], spread: int
) -> list[_Candidate]:
    """Return those of the wanted features that vary, each in its own way. The first is a count."""
    ordered, count = np.sort(seen, axis=0), wanted[0][1]
    low, high = ordered[0], ordered[-1]
    varies = high - low > 1e-9 * np.maximum(np.abs(low), np.abs(high))
    centered = (seen - seen.mean(axis=0)) / np.where(varies, high - low, np.inf)
    centered /= np.where(varies, np.linalg.norm(centered, axis=0), 1)
    likeness, kept = np.abs(centered.T @ centered), wanted[:1]
    for rank, source in wanted[1:]:
        if varies[source] and likeness[source, [k for _, k in kept]].max() <= ALIKE:
            kept.append((rank, source))
    # The clock is the count of draws, unless a finer number rises with it, as time does.
    rising = [k for _, k in kept if likeness[count, k] > RISING] or [count]
    clock = max(rising, key=lambda k: np.count_nonzero(np.diff(ordered[:, k])))
    found = [
        _Candidate(rank * (k != clock), channel, k, False, ordered[:, k], k == clock)
        for rank, k in kept
    ]
    # A draw's effect is often a function of the clock, times one of its own parameters.
    spreads = ordered[:, spread]
    if spreads[len(spreads) * 9 // 10] > VARIED * spreads[len(spreads) // 10] > 0:
        found.append(_Candidate(1.2, channel, clock, True, ordered[:, clock], False))
    return found


def _knots(seen: Floats, size: int) -> Floats:
    """Values that differ by rounding are one knot: a hat between them would be all but vertical."""
    shares = np.linspace(0.01, 0.99, size)
    knots = seen[np.rint(shares * (len(seen) - 1)).astype(int)]
    return knots[np.diff(knots, prepend=-np.inf) > 1e-10 * np.abs(knots).max()]
