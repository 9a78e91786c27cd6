"""Cuts the cube of a run's uniforms into boxes, in each of which the run is the same.

A run meets its uniforms in *choices*: a draw, a birth, a pruning. Each is a step function of one
uniform for each element. Its steps are found by bisection on the code that makes the choice, so
nothing here knows what the probabilities should be.
"""

import numpy as np

#: Each step is found to within 2⁻³⁹. A box is probed this far inside, clear of earlier steps.
HALVINGS, MARGIN = 39, 1e-11
#: Where a box's uniform lies in its interval. It is irrational, so that no step falls on it.
INSIDE = 0.5**0.5


class Finer(BaseException):
    """A batch of boxes has grown, so its run must start again. No program catches this."""


class Boxes:
    """The boxes that one run stands for: many in a batch, and otherwise one.

    A batch's layers, and so its sequence of choices, depend on all of its samples. So it starts
    again whenever it grows, and always holds every outcome of the choices so far. A lone box goes
    on with one part of each cut, and leaves the other in `waiting`.
    """

    def __init__(self, batched, bounds=(), settled=0):
        self.batched, self.count, self.waiting = batched, 1, []
        self.bounds = dict(bounds)  # by name: (low, high, uniform) x boxes x elements
        self.met, self.settled = 0, settled  # choices in this run, and those with no step left

    def volumes(self):
        volumes = np.ones(self.count)
        for low, high, _ in self.bounds.values():
            volumes *= np.prod(high - low, axis=1)
        return volumes

    def uniforms(self, name, size):
        return self._bounds(name, size)[2].copy()

    def settle(self, name, size, choose):
        """Cut until `choose`, from boxes x elements to the same, is constant in every box.

        An element's choice may depend on earlier elements' uniforms, and never returns to an
        earlier outcome as its own uniform grows.
        """
        self.met += 1
        if self.met <= self.settled:
            return
        while cut := self._first_step(name, size, choose):
            self._cut(name, *cut)
        self.settled = self.met

    def _bounds(self, name, size):
        held = self.bounds.get(name, np.zeros((3, self.count, 0)))
        if (missing := size - held.shape[2]) > 0:
            whole = np.tile(np.reshape([0, 1, INSIDE], (3, 1, 1)), (1, self.count, missing))
            held = self.bounds[name] = np.concatenate([held, whole], axis=2)
        return held[:, :, :size]

    def _first_step(self, name, size, choose):
        """Return the boxes that hold a step, and the element and place of each one's first."""
        low, high, _ = self._bounds(name, size)
        start = np.minimum(low + MARGIN, (low + high) / 2)
        width = np.maximum(high - low - 2 * MARGIN, 0)
        first = choose(start)
        differs = first != choose(start + width)
        if not differs.any():
            return None
        boxes = np.flatnonzero(differs.any(axis=1))
        at = boxes, differs[boxes].argmax(axis=1)
        outcome, place, step = first[at], start[at], width[at]
        for _ in range(HALVINGS):
            step = step / 2
            start[at] = place + step
            place = place + step * (choose(start)[at] == outcome)
        return *at, place + step / 2

    def _cut(self, name, boxes, elements, places):
        others = {key: held[:, boxes] for key, held in self.bounds.items()}
        ours, theirs = self.bounds[name], others[name]
        low, high, u = ours[:, boxes, elements]
        below, above = np.stack([low, places]), np.stack([places, high])
        # The run may already hold its uniform, so it keeps the part that has it.
        ours[:2, boxes, elements] = np.where(u < places, below, above)
        low, high = np.where(u < places, above, below)
        theirs[:, np.arange(len(boxes)), elements] = low, high, low + INSIDE * (high - low)
        if not self.batched:
            self.waiting.append(Boxes(False, others, self.met - 1))
            return
        self.bounds = {k: np.concatenate([x, others[k]], axis=1) for k, x in self.bounds.items()}
        self.count, self.met, self.settled = self.count + len(boxes), 0, self.met - 1
        raise Finer
