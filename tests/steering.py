"""Makes the real engines and estimators take their uniforms from `Boxes`, and settle each choice.

A use of a uniform that is missed here leaves a step inside a box, and so a mean that is wrong: it
fails a test, and can't hide a bias. Uniforms of different names are taken to be independent.
"""

import contextlib
import math
from unittest import mock

import numpy as np

from stochad import _errors
from stochad._core import primal, shape_of
from stochad._kernels.jumps import Table
from stochad._modes.triple import TripleTrace
from stochad._noise import narrowing
from stochad._noise.trace import NoiseTrace
from stochad._random import comparisons, source

GOLDEN = 0x9E3779B97F4A7C15


def padded(x, ndim):
    """Return the plain value, with at least so many axes after any batch axis."""
    value, shape = np.asarray(primal(x)), shape_of(x)
    return value.reshape(
        value.shape[: value.ndim - len(shape)] + (1,) * (ndim - len(shape)) + shape
    )


class Steering:
    """Holds the boxes of the current run."""

    boxes = None

    def uniforms(self, name, shape):
        return self.boxes.uniforms(name, math.prod(shape) // self.boxes.count).reshape(shape)

    def settle(self, name, shape, choose):
        """As `Boxes.settle`, for a choice on arrays of a shape that has any batch axis first."""
        size = math.prod(shape) // self.boxes.count
        self.boxes.settle(
            name, size, lambda u: np.asarray(choose(u.reshape(shape))).reshape(u.shape)
        )

    @contextlib.contextmanager
    def installed(self):
        draw, toss = TripleTrace.draw, comparisons._toss
        follow, narrow = NoiseTrace.draw, narrowing.narrow

        def uniforms(_keys, number, size):
            return self.boxes.uniforms(("draw", number + 1), size)

        def spare_uniforms(trace, shape):
            trace.spares += 1
            return self.uniforms(("spare", trace.spares), shape)

        def steered_draw(trace, u, values, tangents, jumps, own, family, number):
            if number:  # Otherwise it stands for a comparison of noise, which is settled already.
                family = SteeredFamily(self, trace, family, number)
            return draw(trace, u, values, tangents, jumps, own, family, number)

        def steered_toss(u, tagged, p):
            if (heads := toss(u, tagged, p)) is None:
                # The comparison is NumPy's own, as in a replay.
                level = padded(p, len(shape_of(u)))
                self.settle(("draw", tagged._uniform.number), tagged.shape, lambda v: v < level)
            return heads

        def named_noise(trace, source, *args):
            if (x := follow(trace, source, *args)) is not None:
                x._note.root.name = "draw", source.draws
            return x

        def steered_narrow(form, cuts, nearby):
            shape = np.broadcast_shapes((*form.places.shape, 1), shape_of(cuts))
            places, levels = (
                np.broadcast_to(form.places[..., None], shape),
                padded(cuts, len(shape)),
            )

            def cuts_below(u):
                counts = np.zeros(u.shape)
                np.add.at(counts, (slice(None), places), u[:, places] > levels)
                return counts

            self.boxes.settle(form.root.name, len(form.root.status), cuts_below)
            narrow(form, cuts, nearby)

        with (
            # A draw's site is its place in the program, and not here.
            mock.patch.object(_errors, "LIBRARY_FOLDERS", (*_errors.LIBRARY_FOLDERS, __file__)),
            mock.patch.object(source, "uniforms", uniforms),
            mock.patch.object(TripleTrace, "spare_uniforms", spare_uniforms),
            mock.patch.object(TripleTrace, "draw", steered_draw),
            mock.patch.object(comparisons, "_toss", steered_toss),
            mock.patch.object(NoiseTrace, "draw", named_noise),
            mock.patch.object(narrowing, "narrow", steered_narrow),
            mock.patch("stochad._modes.triple.Table", SteeredTable),
            mock.patch.object(SteeredTable, "steering", self),
        ):
            yield


class SteeredTable(Table):
    """Settles pruning, which also chooses the replays of jumps that escaped on demand."""

    steering = None

    def align(self, operands, shape, limit, absolute=False):
        if sum(layer.slots for layers in operands for layer in layers) <= limit:
            return super().align(operands, shape, limit, absolute)
        scratch = Table(0)

        def choose(u):
            if len(scratch.weights) < len(self.weights):
                scratch.give_birth(np.ones(len(self.weights)), 1.0)
            scratch.weights[: len(self.weights)] = self.weights
            kept = scratch.align(operands, shape, limit, absolute, u)[0].astype(np.uint64)
            kept *= np.uint64(GOLDEN)
            return (kept ^ kept >> np.uint64(29)).sum(axis=0)  # a hash of the set of ids

        name = "pruning", self.prunings
        self.steering.settle(name, shape, choose)
        uniforms = self.steering.uniforms(name, shape)
        ids, changes = super().align(operands, shape, limit, absolute, uniforms)
        if changes is None and limit > 1:
            # Whether a dead jump keeps its slot depends on a sample's place in the batch. That
            # orders later choices, whose steps must be the same in all the parts of a box.
            dead = self.weights[ids] == 0
            ids[...] = np.take_along_axis(ids * ~dead, np.argsort(dead, 0, kind="stable"), 0)
        return ids, changes


class SteeredFamily:
    """Settles one draw: as it is, under each jump, and at its birth."""

    def __init__(self, steering, trace, family, number):
        self.steering, self.trace, self.real, self.number = steering, trace, family, number

    def __getattr__(self, name):
        return getattr(self.real, name)

    def _settle(self, shape, choose):
        if isinstance(self.number, tuple):  # A coin is drawn from one less the program's uniform.
            self.steering.settle(("draw", self.number[0]), shape, lambda u: choose(1 - u))
        else:
            self.steering.settle(("draw", self.number), shape, choose)

    def sample(self, u, *params):
        self._settle(u.shape, lambda u: self.real.sample(u, *params)[0])
        return self.real.sample(u, *params)

    def couple(self, u, *others):
        self._settle(u.shape, lambda u: self.real.couple(u, *others)[0])
        return self.real.couple(u, *others)

    def _born(self, law, x, *others):
        *others, spare = others
        before = self.trace.spares
        born = law(x, *others, spare)
        if self.trace.spares > before:
            name = "spare", self.trace.spares
            self.steering.settle(name, x.shape, lambda u: law(x, *others, lambda: u)[0])
        return born

    def birth(self, *args):
        return self._born(self.real.birth, *args)

    def crowded_birth(self, *args):
        return self._born(self.real.crowded_birth, *args)

    def proposal(self, *args):
        return self._born(self.real.proposal, *args)
