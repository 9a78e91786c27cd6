"""A simulator's mean as a layer, on NumPy arrays: its forward pass, and its backward pass."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._errors import InvalidValueError, TraceError
from stochad._estimate.alarms import gathering
from stochad._estimate.options import Options, Series
from stochad._estimate.problem import Program
from stochad._estimate.rows import Layout
from stochad._estimate.simulator import Runs, Simulator
from stochad._ops.base import Shape
from stochad._transforms.arguments import choose
from stochad._types import Floats

#: The seed and the number of the runs by which a program is known again.
WITNESS_SEED, WITNESSES = (0,), 3
COMPLEX = "p holds complex numbers. Give their real and imaginary parts as separate leaves."
SECOND_DERIVATIVE = (
    "the gradient of `expectation` is an estimate, which can't be differentiated again. Take first "
    "derivatives only, or differences of them with one `rng`."
)
DIFFERENTIATED_ARGS = (
    "`args` holds a value that needs a gradient, and it would get none. Put it in `p`, or cut it "
    "off with `{}`."
)


class Layer:
    """One call of `expectation`. Its methods take the leaves of `p`, and the `args`."""

    def __init__(
        self,
        f: Program,
        structure: trees.Structure,
        shapes: Sequence[Shape],
        batch: bool,
        options: dict[str, Any],
    ) -> None:
        choose(batch, "batch", True, False)
        self.f, self.structure, self.batch = f, structure, batch
        self.options = Options.passed_to("expectation()", options, "direction")
        lengths = {shape[:1] for shape in shapes}
        if batch and (len(lengths) != 1 or lengths & {(), (0,)}):
            raise InvalidValueError(
                "with batch=True, all of p's leaves need a leading axis of one length, and they "
                f"have the shapes {list(shapes)}. Expand a shared parameter to that length."
            )
        #: The leading axes of each leaf of the parameters and of the result.
        self.rows: Shape = lengths.pop() if batch else ()
        self.row_shapes = [shape[len(self.rows) :] for shape in shapes]
        self._witness: tuple[Callable[[], Runs], Runs] | None = None

    def points(self, leaves: Sequence[Floats]) -> list[object]:
        rows = zip(*leaves, strict=True) if self.batch else [leaves]
        return [self.structure.unflatten(x if x.ndim else float(x) for x in row) for row in rows]

    def _simulator(self, args: Sequence[object], **changes: Any) -> Simulator:
        options, rows = (
            dataclasses.replace(self.options, args=args, **changes),
            max(self.rows, default=1),
        )
        return Simulator(self.f, options, Series(rows, steady=True), Series(rows, steady=True))

    def witness(self, point: object, args: Sequence[object], most_work: float = math.inf) -> Layout:
        """Note what a few runs give, since the passes come later. Return their layout."""
        simulator = self._simulator(
            args, compile=False, device="cpu", vectorize=False, executor=None
        )

        def runs() -> Runs:
            return simulator.runs(
                point, WITNESS_SEED, WITNESSES, refereed=False, most_work=most_work
            )

        self._witness = runs, runs()
        return self._witness[1].layout

    def _confirm(self) -> None:
        if self._witness is None or self.options.method == "difference":  # It may not repeat.
            return
        runs, then = self._witness
        now = runs()
        if now.mean.shape != then.mean.shape or not np.allclose(now.mean, then.mean, 1e-9, 0, True):
            raise TraceError(
                "the program gives other values than when `expectation` was called, so its "
                "gradient would be another program's. Something that it reads has changed since, "
                "such as a loop's variable in a closure, or an array that was overwritten. Pass "
                "such values in `args`, and leave them unchanged until the backward pass. If it "
                "draws from elsewhere than `rng`, use `stochad.adapt` or method='difference'."
            )

    def forward(
        self, leaves: Sequence[Floats], args: Sequence[object], key: int
    ) -> tuple[list[Floats], Layout]:
        self._confirm()
        simulator, samples = self._simulator(args), self.options.samples
        found = [
            simulator.runs(point, [key, 1, row], samples, refereed=not row)
            for row, point in enumerate(self.points(leaves))
        ]
        for runs in found:
            found[0].layout.require(runs.layout)
        layout = found[0].layout
        return self._leaves(np.array([runs.mean for runs in found]), layout.shapes), layout

    def backward(
        self,
        leaves: Sequence[Floats],
        args: Sequence[object],
        key: int,
        cotangents: Sequence[Floats],
    ) -> list[Floats]:
        """Each row has samples of its own, and none of the forward pass's.

        So no row's noise reaches another's gradient, and a cotangent is independent of the
        derivative that it multiplies.
        """
        self._confirm()
        simulator, points = self._simulator(args), self.points(leaves)
        weights = np.hstack([x.reshape(len(points), x.size // len(points)) for x in cotangents])
        gradients = np.zeros((len(points), len(trees.joined(points[0]))))
        with gathering("batch") if self.batch else contextlib.nullcontext():
            for row, (point, own) in enumerate(zip(points, weights, strict=True)):
                if not np.isfinite(own).all():
                    gradients[row] = np.nan
                elif own.any():
                    estimate = simulator.gradient(point, [key, 2, row], own)
                    gradients[row] = trees.joined(estimate.derivative)
        return self._leaves(gradients, self.row_shapes)

    def _leaves(self, table: Floats, shapes: Sequence[Shape]) -> list[Floats]:
        return trees.split(table if self.batch else table[0], shapes)


def replaced(
    args: Sequence[object], kind: type, change: Callable[[Any], object]
) -> tuple[Any, ...]:
    """Change the leaves of one kind. An argument that has none stays the object that it is."""
    return tuple(
        trees.map_leaves(lambda x: change(x) if isinstance(x, kind) else x, arg)
        if any(isinstance(x, kind) for x in trees.flatten(arg)[0])
        else arg
        for arg in args
    )
