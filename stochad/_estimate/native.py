"""A program's compiled code, as a plan carries it to any thread or worker."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from stochad import _trees as trees
from stochad._compile.build import entry_point
from stochad._compile.render import Kernel
from stochad._estimate.rows import Layout
from stochad._kernels.native import Runner

#: What the code computes. The score function absorbs the noise that it must, or all that it can.
Variant: TypeAlias = Literal["difference", "triple", "score", "absorbing"]


@dataclasses.dataclass(frozen=True, eq=False)
class Native:
    kernel: Kernel
    variant: Variant
    layout: Layout
    #: The same program for a GPU, if one was asked for. The pilots run on the processor.
    gpu: Kernel | None = None

    @property
    def outputs(self) -> int:
        return sum(map(math.prod, self.layout.shapes))

    @functools.cached_property
    def _address(self) -> int:
        return entry_point(self.kernel.source)

    def __reduce__(self) -> tuple[object, ...]:
        """Leave out the address, and send a tree: a worker may not know its dataclasses yet."""
        layout = self.layout
        tree = layout.structure.unflatten([0.0] * len(layout.shapes))
        return _received, (self.kernel, self.gpu, self.variant, tree, layout.shapes, layout.dtypes)

    def runner(self, watch: Callable[[float], object] = lambda work: None) -> Runner:
        """Build the code, unless this process or its cache has it. Raise `Uncompilable`."""
        kernel = self.kernel
        return Runner(
            self._address, kernel.constants, kernel.data, kernel.blocks, kernel.width,
            kernel.site_shapes, len(kernel.rare), watch,
        )  # fmt: skip


def _received(
    kernel: Kernel, gpu: Kernel | None, variant: Variant, tree: object, *leaves: Any
) -> Native:
    return Native(kernel, variant, Layout(trees.flatten(tree)[1], *leaves), gpu)
