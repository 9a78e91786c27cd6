"""One operation on triples: unwrapping its operands, and handing them to the rule of its kind."""

cimport numpy as cnp

from stochad._core cimport Trace, Traced, dtype_of
from stochad._duals cimport Forward, triple
from stochad._modes.jumps cimport Jumps

import numpy as np

from stochad._errors import TraceError
from stochad._modes.crossings import crossing, examine_draw, examine_noisy, with_crossing
from stochad._modes.doubts import examine
from stochad._modes.jump_rules import AlternativeFails, rule_of
from stochad._modes.neighbours import Side
from stochad._modes.tangents import any_nonzero, push_tangent
from stochad._ops.base import Elementwise
from stochad._ops.derivative import Draw, Edit, Noise

cnp.import_array()

cdef object errstate = np.errstate, asarray = np.asarray
cdef enum:
    DRAW = 6  # the work of an element of a draw, against that of a sum


cdef inline Py_ssize_t size_of(x) noexcept:
    return cnp.PyArray_SIZE(x) if cnp.PyArray_Check(x) else 1


cdef class Stepper(Trace):
    """The part of `TripleTrace` that every operation goes through."""

    #: Whether continuous noise that has a tangent has become NaN or infinite; and passed a kink.
    cdef public bint left_domain, clipped
    #: Whether an operation had noise and a tangent, which the noise might have absorbed.
    cdef public bint could_absorb
    #: The work so far, in about nanoseconds: of Python, and of the loops over elements.
    cdef public double overhead, bulk

    def process(self, op, list args not None, dict params not None):
        cdef list values = list(args), tangents = [None] * len(args), jumps = [None] * len(args)
        cdef bint noisy = False, jumping = False, moving = False, tagged = False, steps = False
        cdef bint own = isinstance(args[0], Forward) if args else False
        cdef list doubts = None
        cdef Py_ssize_t i
        cdef Forward x
        cdef Jumps result = None
        for i in range(len(args)):
            if isinstance(args[i], Forward) and (<Traced>args[i])._trace is self:
                x = <Forward>args[i]
                values[i], tangents[i], jumps[i] = x.held(), x.held_tangent(), x._jumps
                noisy, moving = noisy or x._noisy, moving or x.has_tangent
                jumping, tagged = jumping or x._jumps is not None, tagged or x._uniform is not None
                if x._doubts is not None:
                    doubts = doubts or [None] * len(args)
                    doubts[i] = x._doubts
            elif isinstance(args[i], Traced):
                raise nested_error()
        tag = self.follow_uniforms(op, args, values, jumping, params) if tagged else None
        if jumping and self.epoch:
            self.settled(values, jumps)
        try:
            if isinstance(op, Draw):
                self.count(values[0], DRAW, moving, jumping)
                if moving or jumping:
                    self.before_draw(op, own, values, tangents, params)
                if doubts is not None:
                    examine_draw(self, params["family"], values[1:], doubts[1:])
                if type(op) is Noise:
                    return self.noise(op.impl(*values, **params), **params)
                return self.draw(values[0], values[1:], tangents[1:], jumps[1:], own, **params)
            out = op.impl(*values, **params)
        except Exception as error:
            for found in doubts or ():
                if found is not None and found.crossed is not None:
                    self.meet(found.crossed)
            self.failed(error, op, values, tangents if noisy else (), jumps)
            raise
        self.count(values[0] if size_of(values[0]) > size_of(out) else out, 1, moving, jumping)
        self.could_absorb |= noisy and moving
        if type(op) is Edit:
            x = self.edit(op, out, values[0], tangents[0], jumps[0], noisy)
            x._doubts = doubts[0] if doubts is not None and x.has_tangent else None
            return x
        if (noisy or self.noise_escaped) and op.discontinuous:
            steps = any_nonzero(tangents)
            noisy = noisy and isinstance(op, Elementwise) and any(op.slopes)
        elif moving and self.watches_steps and op.discontinuous:
            self.stepped(values, tangents)
        tangent = push_tangent(op, values, tangents, out, params) if moving else None
        if jumping:
            rule = rule_of(op)
            with errstate(all="ignore"):
                try:
                    result = rule(self, op, values, jumps, asarray(out), params)
                except AlternativeFails:
                    self.let_escape(values, jumps)
                    result = rule(self, op, values, jumps, asarray(out), params)
            if not result.layers and result.running is None:
                result = None
        x = triple(self, out, tangent, result, noisy and dtype_of(out).kind == "f")
        x._uniform = tag
        if moving and (doubts is not None or op.points is not None or self.left_domain):
            x._doubts = examine(op, values, tangents, doubts, out, tangent, params, True)
            if noisy or self.noise_escaped or self.left_domain:
                x._doubts = examine_noisy(
                    self, op, values, tangents, doubts, out, tangent, x._doubts
                )
        if (steps or doubts is not None) and (crossed := crossing(op, steps, doubts)):
            x._doubts = with_crossing(x._doubts, crossed)
        return x

    cdef inline void count(self, x, double weight, bint moving, bint jumping) noexcept:
        self.overhead += (6000 + 8000 * moving + 30000 * jumping) * (1 + (weight > 1))
        self.bulk += size_of(x) * (weight * (1 + 0.7 * moving + 1.5 * jumping) + 3 * jumping)

    cdef int before_draw(self, op, bint own, list values, list tangents, dict params) except -1:
        """Look at a draw whose parameters change. Its uniforms may not be the run's `own`."""
        if self.rare is not None and (type(op) is Noise or self.rule.scores_noise):
            self.rare.note(params["family"], np.size(values[0]), values[1:], tangents[1:])
        if not (own or type(op) is Noise or type(params["family"]) is Side):
            self.foreign_draw()
        return 0


def nested_error():
    return TraceError(
        "a random program used a traced array of an enclosing derivative, vmap or Variable. "
        "Estimates can't be differentiated again: pass plain arrays, and differentiate in `p`."
    )
