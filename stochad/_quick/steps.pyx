"""The operations that reach a quick run's trace, since no direct path took them."""

cimport numpy as cnp

from stochad._core cimport Traced
from stochad._duals cimport Forward
from stochad._kernels.tape cimport Slope, mix
from stochad._quick.book cimport Book
from stochad._quick.functions cimport call, moved, smooth
from stochad._quick.noise cimport changed, rounded, searched
from stochad._quick.tracked cimport (
    Tracked, chosen, entries_of, own, tracked,
)

import numpy as np

from stochad._core import CODED_UFUNCS
from stochad._noise.forms import CHANGES, SELECTIONS
from stochad._noise.narrowing import ROUNDINGS, compares
from stochad._ops.base import Elementwise, Structural
from stochad._ops.derivative import Draw, Edit

cnp.import_array()

cdef dict CODES = {ufunc.__name__: code for code, ufunc in enumerate(CODED_UFUNCS)}


def directly(Book book not None, function, tuple args not None, dict kwargs not None):
    """Return the result of one of NumPy's functions, or None if it needs the general path."""
    return call(book, function, args, kwargs)


def see(x):
    """Use any noise that x stands for."""
    if type(x) is Tracked:
        (<Tracked>x).see()


def follow(Book book not None, op, list args not None, dict params not None):
    """Return an operation's result if it follows unseen noise. If not, use all such noise."""
    cdef Tracked subject = None, x
    cdef Py_ssize_t i, at = 0
    for i, arg in enumerate(args):
        x = chosen(book, subject, arg)
        if x is not subject:
            subject, at = x, i
    if subject is None:
        return None
    for i in range(len(args)):
        if i != at:
            see(args[i])
    if subject.noise is not None and own(book, subject) is not None:
        if (out := followed(book, op, args, params, subject, at)) is not None:
            return out
    subject.see()


cdef object followed(Book book, op, list args, dict params, Tracked x, Py_ssize_t at):
    name = op.name
    if name in SELECTIONS:
        if at or any([isinstance(index, Traced) for index in args[1:]]):
            return None
        out = quickly(book, op, args, params)
        if out is not None:
            places = op.impl(x.noise.places(x), *args[1:], **params)
            x.noise.select(x, out, places, name in ("gather", "broadcast"))
        return out
    if len(args) > 2 or (len(book.spared) and book.spares(book.sites.here())):
        return None
    if name in CODES:
        other = args[1 - at] if len(args) == 2 else 0.0
        return x.noise.follow(CODES[name], x, other, at, False)
    if name in CHANGES and book.absorbs:
        return changed(x, CHANGES[name], 1, quickly(book, op, args, params))
    if not compares(op, at, params):
        return None
    if name not in ROUNDINGS:
        one_table = np.size(args[0]) == np.shape(args[0])[np.ndim(args[0]) - 1]
        return searched(x, args[0], params["side"]) if one_table else None
    if (value := rounded(x, ROUNDINGS[name])) is not None:
        out = op.impl(value, **params)
        return tracked(book, out) if out.dtype.kind == "f" else out


def shortcut(Book book not None, op, list args not None, dict params not None):
    """Return the result of an operation at none of its special points; or None."""
    return quickly(book, op, args, params)


cdef object quickly(Book book, op, list args, dict params):
    cdef list values = list(args)
    cdef Tracked x
    cdef bint moves = False, noisy = False, structural = isinstance(op, Structural)
    cdef Py_ssize_t i
    if isinstance(op, (Draw, Edit)):
        return None
    for i, arg in enumerate(args):
        if isinstance(arg, Traced):
            if (x := own(book, arg)) is None:
                return None
            values[i], moves, noisy = x.held(), moves or x.has_tangent, noisy or x._noisy
    book.work += 4000
    if moves:
        if not structural:
            return smooth(book, op, args, values) if type(op) is Elementwise else None
        return moved(book, op.impl, args, list(op.moved(len(args))), params)
    out = op.impl(*values, **params)
    floats = np.result_type(out).kind == "f"
    if not (floats or structural):
        return out
    if op.discontinuous and not any(getattr(op, "slopes", ())):
        noisy = False
    return tracked(book, out, None, None, noisy and floats)


def with_entries(Book book not None, Forward x not None, entries):
    """Return the general path's result as a value of the run."""
    cdef Tracked out = tracked(book, x.held(), x.held_tangent(), entries, x._noisy)
    out._doubts = x._doubts
    return out


def entries_in(x):
    """Return the entries of an operand that has a tangent, or else None."""
    return entries_of(x) if type(x) is Tracked and (<Tracked>x).has_tangent else None


def combination(Book book not None, list entries not None, list weights not None):
    """Return the tape's entry for a weighted sum of others."""
    cdef Slope total = Slope(0, 0)
    cdef const int[::1] places
    cdef const double[::1] factors
    cdef Py_ssize_t i
    for each, weight in zip(entries, weights):
        places = np.ascontiguousarray(np.ravel(each), np.intc)
        factors = np.ascontiguousarray(np.ravel(weight), float)
        for i in range(min(places.shape[0], factors.shape[0])):
            if factors[i] != 0 and 0 < places[i] < book.tape.length:
                total = mix(book.tape, total, 1, Slope(0, places[i]), factors[i])
    return total.entry


def add_score(Book book not None, double tangent, int entry):
    book.ledger.score(book.row, Slope(tangent, entry), 1)
