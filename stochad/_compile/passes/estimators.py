"""Makes a captured program compute an estimator: plain values, the score function, or triples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from stochad._compile import ir
from stochad._compile.ir import FLOAT, TANGENT, Code, Program, Step, Uncompilable, Var
from stochad._compile.passes import laws
from stochad._compile.passes.ahead import drawn_ahead
from stochad._compile.passes.events import Events, draw_plainly
from stochad._compile.passes.graph import Graph, pruned, rewritten
from stochad._compile.passes.hoisting import hoisted
from stochad._compile.passes.noise import THRESHOLD, Analysis, Noise, Root
from stochad._compile.passes.records import Records
from stochad._compile.passes.tangents import Tangents, moving

_SIDE_EFFECTS = ("check", "record", "output_tangent", "output_score", "output_rarity")
FLAT_NOISE = "compares noise whose scale is zero with something that moves"


def plain(program: Program) -> Program:
    def rewrite(step: Step) -> None:
        if step.op != "steady":
            draw_plainly(step)

    return Program(hoisted(drawn_ahead(pruned(rewritten(pruned(program.code), rewrite)))))


class Estimators:
    def __init__(self, program: Program) -> None:
        self.code = pruned(program.code)
        self.graph = Graph(self.code)
        self.analysis = Analysis(self.graph)

    def absorptions(self) -> list[list[Root]]:
        """Return what the score function must absorb; and all that it can, if that is more."""
        analysis = self.analysis
        needed = analysis.needed_absorbers()
        moves = moving(self.graph, {root.end for root in needed})
        deferred = {root.draw for root in needed}
        more = [x for x in analysis.absorbers() if x.end.out in moves and x.draw not in deferred]
        return [needed, needed + more] if more else [needed]

    def score(self, absorbed: Sequence[Root]) -> Program:
        narrowed = [noise for noise in self.analysis.noises if noise.comparisons]
        events = Events(self.analysis, absorbed, narrowed)
        essential = {self.graph.node(x.out) for x in self.analysis.essential if x.out is not None}
        records = Records(self.graph, essential - events.hidden)
        score, rare = Var(TANGENT), dict[str, Var]()

        def enter(step: Step, d: Tangents) -> None:
            event, (x, *given) = step.info, step.args
            if event.is_noise:
                entry = laws.of_noise(event.law, x, given[0], given[1], given[2:], event.absorbs, d)
            else:
                entry = laws.of_count(event.law, x, given, d)
            if isinstance(entry.score, Var):
                ir.step("accumulate", score, entry.score)
                if entry.rarity is not None:
                    ir.step("accumulate", rare.setdefault(step.line, Var(FLOAT)), entry.rarity)
            if entry.parts and not (event.law.endswith("integers") and step.out in records.indices):
                ir.step("entry", None, info=entry)
            if step.out is not None:
                ir.step("copy", step.out, x)

        code = records.added(_differentiated(events.lowered(self.code), enter))
        with ir.into([]) as whole:
            for total in (score, *rare.values()):
                ir.step("copy", total, 0)
            ir.emit(code)
            ir.step("output_score", None, score)
            for i, total in enumerate(rare.values()):
                ir.step("output_rarity", None, i, total)
        return Program(_finished(whole), tuple(records.sites), tuple(rare))

    def triples(self) -> Program:
        """Return a program that notes its jumps' weights, and takes the jump that it is told to."""
        shaped = {x for x in self.graph.steps if x.op == "draw" and x.info in ("gamma", "beta")}
        moves = moving(self.graph, through=shaped)
        if found := self.analysis.thresholds(moves):
            raise Uncompilable(THRESHOLD, found[0].line)
        coins = [noise for noise in self.analysis.noises if self._is_moved(noise, moves)]
        for noise in coins:
            if not noise.is_coin:
                reason = "compares one draw several times, which triples can't follow"
                raise Uncompilable(reason, noise.comparisons[0].line)

        def give_birth(step: Step, d: Tangents) -> None:
            (x, *given), law = step.args, step.info.law
            for to, weight in [] if step.out is None else laws.jumps(law, x, given, d):
                if isinstance(weight, Var):
                    x = ir.where(ir.apply("is_forced", ir.BOOL, weight), to, x)
            if step.out is not None:
                ir.step("copy", step.out, x)

        events = Events(self.analysis, (), coins, pathwise=True)
        return Program(_finished(_differentiated(events.lowered(self.code), give_birth)))

    def _is_moved(self, noise: Noise, moves: set[Var | ir.Buffer]) -> bool:
        return any(moves.intersection(self.graph.inputs[step]) for step in noise.comparisons)


def _finished(code: Code) -> Code:
    """Where its rounding can't change a value, a division shares its divisor's reciprocal."""
    exact = Graph(code := pruned(code)).needed(_SIDE_EFFECTS)

    def rewrite(step: Step) -> None:
        ir.emit(replace(step, op="ratio") if step.op == "divide" and step not in exact else step)

    return hoisted(drawn_ahead(rewritten(code, rewrite)))


def _differentiated(code: Code, reveal: Callable[[Step, Tangents], None]) -> Code:
    d = Tangents(code)

    def lower(step: Step) -> bool:
        match step.op:
            case "event":
                reveal(step, d)
            case "steady":
                laws.require_still(ir.equal(step.args[0], 0), d(step.args[0]))
            case "spread":
                if isinstance(d(step.args[1]), Var) or isinstance(d(step.args[0]), Var):
                    ir.check(ir.negated(ir.equal(step.args[0], 0)), FLAT_NOISE)
            case "output":
                ir.emit(step)
                ir.step("output_tangent", None, step.args[0], d(step.args[1]))
            case _:
                return False
        return True

    return d.added(code, lower)
