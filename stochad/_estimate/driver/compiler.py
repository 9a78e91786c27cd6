"""The compiler's stages for one estimate, each done when it is first needed."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

from stochad._compile import ir
from stochad._compile.build import entry_point
from stochad._compile.capture.context import Hints
from stochad._compile.capture.program import Call, capture
from stochad._compile.dialects import CUDA
from stochad._compile.ir import Program, Uncompilable
from stochad._compile.passes import estimators
from stochad._compile.passes.noise import Root
from stochad._compile.render import render
from stochad._errors import line_of
from stochad._estimate.driver.survey import APART
from stochad._estimate.native import Native, Variant
from stochad._estimate.problem import Problem
from stochad._estimate.referee import Referee
from stochad._estimate.rows import Layout
from stochad._estimate.run import PlainSource, QuickGenerator

#: Every tangent holds all the directions, so beyond this many reverse mode is sooner.
MOST_DIRECTIONS = 64


class PlainRunFails(Uncompilable):
    """Its cause is the program's own error."""


class Example(NamedTuple):
    """What a plain run shows."""

    layout: Layout
    draws: int


class Compiler:
    """Everything here may raise `Uncompilable`."""

    def __init__(
        self, problem: Problem, key: int, hints: Hints | None = None, for_gpu: bool = False
    ) -> None:
        self.problem, self.key, self.hints, self.for_gpu = problem, key, hints or Hints(), for_gpu

    @functools.cached_property
    def example(self) -> Example:
        source = PlainSource(self.key ^ APART, 0)
        try:
            unweighed = dataclasses.replace(self.problem, weights=None)
            leaves, structure = Referee(unweighed, self.key).run(QuickGenerator(source))
        except Exception as error:
            reason = f"raises {type(error).__name__} in a plain run"
            raise PlainRunFails(reason, line_of(error)) from error
        return Example(Layout.of_plain(leaves, structure), source.draws)

    @functools.cached_property
    def program(self) -> Program:
        problem, layout = self.problem, self.example.layout
        given = problem.program, problem.args, problem.leaves, problem.structure
        call = Call(*given, layout.structure, layout.shapes)
        if problem.columns > MOST_DIRECTIONS:
            reason = f"has more than {MOST_DIRECTIONS} parameters, which reverse mode serves better"
            raise Uncompilable(reason, call.line)
        return capture(call, self.hints)

    @functools.cached_property
    def passes(self) -> estimators.Estimators:
        with self._refusing():
            return estimators.Estimators(self.program)

    @functools.cached_property
    def absorptions(self) -> list[list[Root]]:
        with self._refusing():
            return self.passes.absorptions()

    @functools.cached_property
    def branches(self) -> bool:
        """Whether the program's path depends on its draws, so that it can't be batched."""
        graph = self.passes.graph
        drawn = [step.out for step in graph.steps if step.op == "uniform"]
        random = graph.forward(drawn, lambda step, x: True)
        sizes = [x.count for x in ir.walk(self.passes.code) if isinstance(x, ir.Each)]
        return any(isinstance(x, ir.Var) and x in random for x in (*graph.tests, *sizes))

    def native(self, variant: Variant) -> Native:
        with self._refusing():
            given = (
                self._estimating(variant),
                0 if variant == "difference" else self.problem.columns,
            )
            kernel, gpu = render(*given), render(*given, CUDA) if self.for_gpu else None
        entry_point(kernel.source)
        return Native(kernel, variant, self.example.layout, gpu)

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        """A flaw of the compiler's own must not stop a program that the interpreter can run."""
        try:
            yield
        except Exception as error:
            raise Uncompilable(f"the compiler fails on it, with {error!r}") from error

    def _estimating(self, variant: Variant) -> Program:
        if variant == "difference":
            return estimators.plain(self.program)
        if variant == "triple":
            return self.passes.triples()
        return self.passes.score(self.absorptions[-1 if variant == "absorbing" else 0])
