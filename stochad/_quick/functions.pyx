"""NumPy's functions in a quick run, without the wrappers and operations of the general path.

A function of values that have no tangent is simply called. Of the rest, the commonest have a rule
here for their commonest arguments. Each returns None for anything else.
"""

cimport numpy as cnp
from libc.math cimport isfinite

from stochad._core cimport Traced
from stochad._kernels cimport elementwise as kernel
from stochad._kernels.tape cimport Slope, mix
from stochad._quick.book cimport Book
from stochad._quick.noise cimport searched
from stochad._quick.tracked cimport (
    Operand, Tracked, arithmetic, entries_of, operand_of, output, own, set_slope, slope_at,
    tracked, wrapped,
)

import numpy as np

from stochad._core import FUNCTIONS, UFUNCS

cnp.import_array()

cdef enum:
    LOOPED = 4096  # the most terms of a sum or a product that are taken one by one

cdef enum Rule:
    NONE, SUM, MEAN, CUMSUM, EXTREME, PRODUCT, SEARCH, COPY, BUILD, JOIN, MOVE, APPEND, WHERE, CLIP

cdef Slope ZERO = Slope(0, 0)
cdef object array = np.ndarray, add_up = np.add.reduce
cdef dict functions = FUNCTIONS, ufuncs = UFUNCS
cdef dict RULES = {
    **dict.fromkeys((np.sum, array.sum), SUM),
    **dict.fromkeys((np.mean, array.mean), MEAN),
    **dict.fromkeys((np.cumsum, array.cumsum), CUMSUM),
    **dict.fromkeys((np.max, np.min, array.max, array.min), EXTREME),
    **dict.fromkeys((np.matmul, np.dot, array.dot), PRODUCT),
    **dict.fromkeys((np.searchsorted, array.searchsorted), SEARCH),
    **dict.fromkeys((np.copy, array.copy), COPY),
    **dict.fromkeys((np.array, np.asarray), BUILD),
    **dict.fromkeys((np.stack, np.concatenate, np.hstack, np.vstack), JOIN),
    **dict.fromkeys((np.roll, np.repeat, np.tile, np.delete), MOVE),
    np.append: APPEND,
    np.where: WHERE,
    np.clip: CLIP,
}
cdef frozenset ROUNDINGS = frozenset([np.floor, np.ceil, np.rint, np.trunc, np.sign, np.round])


cdef class Scan:
    """Finds what the arguments of a call hold, and strips them to their values."""

    cdef Book book
    cdef bint foreign, moves, noisy, unseen, sees

    cdef object stripped(self, x):
        cdef Tracked source
        if type(x) is list or type(x) is tuple:
            items = [self.stripped(item) for item in x]
            return items if type(x) is list else tuple(items)
        if not isinstance(x, Traced):
            self.foreign |= hasattr(type(x), "iloc") if not is_basic(x) else False
            return x
        if (source := own(self.book, x)) is None:
            self.foreign = True
            return x
        if self.sees:
            source.see()
        self.moves, self.noisy = self.moves or source.has_tangent, self.noisy or source._noisy
        self.unseen |= source.noise is not None
        if not cnp.PyArray_Check(source.held()):
            return source.boxed
        # Nothing can write through this view, and a result that shares its memory shows that.
        view = source.boxed.view()
        cnp.PyArray_CLEARFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
        return view


cdef inline bint is_basic(x) noexcept:
    return type(x) is int or type(x) is float or cnp.PyArray_CheckExact(x)


cdef object call(Book book, function, tuple args, dict kwargs):
    cdef Rule rule = RULES.get(function, NONE)
    cdef Scan scan = Scan.__new__(Scan)
    if not args or "out" in kwargs:
        return None
    book.work += 1500
    if rule == SEARCH and len(args) == 2 and (out := search(book, args, kwargs)) is not None:
        return out
    if rule == COPY and len(args) == 1 and not kwargs:
        x = own(book, args[0])
        if x is not None and cnp.PyArray_Check(x._value) and cnp.PyArray_IS_C_CONTIGUOUS(x._value):
            return x._clone()
    scan.book = book
    scan.sees = rule not in (NONE, SEARCH, COPY, BUILD) or type(args[0]) is list
    values = scan.stripped(args)
    options = {name: scan.stripped(x) for name, x in kwargs.items()} if kwargs else kwargs
    if scan.foreign or scan.unseen or (scan.noisy and book.trace.left_domain):
        return None
    if not scan.moves:
        return plainly(book, function, values, options, scan.noisy)
    if rule == JOIN or rule == BUILD:
        return joined(book, rule, function, args, kwargs)
    if rule == MOVE or rule == APPEND or (rule == WHERE and len(args) == 3):
        positions = [0] if rule == MOVE else [0, 1] if rule == APPEND else [1, 2]
        return moved(book, function, list(args), positions, kwargs)
    if kwargs:
        return None
    if rule == CLIP and len(args) == 3:
        x = arithmetic(book, kernel.MAXIMUM, args[0], args[1], False, False)
        return None if x is None else arithmetic(book, kernel.MINIMUM, x, args[2], False, False)
    if rule == PRODUCT and len(args) == 2:
        return product(book, operand_of(book, args[0]), operand_of(book, args[1]))
    if SUM <= rule <= EXTREME and len(args) == 1:
        return reduced(book, rule, function, operand_of(book, args[0]))


cdef object plainly(Book book, function, tuple values, dict options, bint noisy):
    if not (function in functions or function in ufuncs or hasattr(function, "__objclass__")):
        return None
    try:
        out = function(*values, **options)
    except (TypeError, ValueError):  # The general path raises it again, or else can write.
        return None
    noisy = noisy and function not in ROUNDINGS
    if out is None:
        book.trace.noise_escaped |= noisy
    if type(out) is not tuple:
        return result(book, out, values, noisy)
    parts = [result(book, x, values, noisy) for x in out]
    return None if any([x is None for x in parts]) else tuple(parts)


cdef object result(Book book, out, tuple values, bint noisy):
    if not cnp.PyArray_CheckExact(out):
        if isinstance(out, (int, float, cnp.integer, cnp.floating, np.bool_)):
            return wrapped(book, out, noisy)
        return None
    if not cnp.PyArray_ISFLOAT(out):
        return None if cnp.PyArray_ISCOMPLEX(out) or not cnp.PyArray_ISWRITEABLE(out) else out
    if not (cnp.PyArray_ISWRITEABLE(out) and cnp.PyArray_NDIM(out)):
        return None
    for x in values:
        if cnp.PyArray_Check(x) and (x is out or (out.base is not None and x.base is out.base)):
            return None
        if x is out.base and x is not None:
            return None
    book.work += cnp.PyArray_SIZE(out)
    return wrapped(book, out, noisy)


cdef object search(Book book, tuple args, dict kwargs):
    cdef Tracked table = own(book, args[0]), x = own(book, args[1])
    if x is None or x.noise is None or len(kwargs) > ("side" in kwargs):
        return None
    if table is not None:
        table.see()
    if x.noise is None or (len(book.spared) and book.spares(book.sites.here())):
        return None
    if isinstance(args[0], (Tracked, cnp.ndarray)) and args[0].ndim == 1:
        return searched(x, args[0], kwargs.get("side", "left"))


cdef object from_numbers(Book book, items):
    """Return a list of numbers as an array; or None if it holds anything else."""
    cdef Operand out = output(book, (len(items),), True, False), item
    cdef Py_ssize_t i
    cdef Tracked source
    out.moves = False
    for i, x in enumerate(items):
        if (source := own(book, x)) is not None:
            source.see()
        if (item := operand_of(book, x)) is None or item.array is not None:
            return None
        out.values[i] = item.number
        out.moves, out.noisy = out.moves or item.moves, out.noisy or item.noisy
        set_slope(out, i, item.own)
    return out.result(book) if out.moves else tracked(book, out.array, None, None, out.noisy)


cdef object joined(Book book, Rule rule, function, tuple args, dict kwargs):
    if not (type(args[0]) is list or type(args[0]) is tuple):
        return None
    dtype = args[1] if len(args) == 2 else kwargs.get("dtype", float)
    simple = len(args) + len(kwargs) == 1 + (len(args) == 2 or "dtype" in kwargs)
    if simple and (dtype is float or dtype is np.float64):
        if rule == BUILD or function is np.stack or function is np.hstack:
            if (out := from_numbers(book, args[0])) is not None:
                return out
    if len(args) > 1 or len(kwargs) > ("axis" in kwargs):
        return None
    positions = list(range(len(args[0])))
    return moved(
        book, lambda *xs, **options: function(xs, **options), list(args[0]), positions, kwargs
    )


cdef object moved(Book book, function, list parts, list positions, dict kwargs):
    """Apply a function that only moves the elements of some operands, to each of their layers."""
    cdef list values = list(parts), tangents = list(parts), entries = list(parts)
    cdef Tracked source
    cdef bint noisy = False
    cdef Py_ssize_t i
    for i, x in enumerate(parts):
        if (source := own(book, x)) is not None and i in positions:
            values[i], noisy = source.held(), noisy or source._noisy
        elif not isinstance(x, (int, float, cnp.ndarray, cnp.generic)):
            return None
        if source is not None and source.has_tangent:
            tangents[i], entries[i] = source.held_tangent(), entries_of(source)
        elif i in positions:
            shape = values[i].shape if cnp.PyArray_Check(values[i]) else ()
            tangents[i] = np.zeros(shape) if shape else 0.0
            entries[i] = np.zeros(shape, np.intc) if shape and book.tape is not None else 0
    value = function(*values, **kwargs)
    if value.dtype != np.float64:
        return None
    book.work += 3000 + 2 * value.size
    return tracked(
        book,
        value if value.ndim else value[()],
        function(*tangents, **kwargs)[()],
        None if book.tape is None else function(*entries, **kwargs)[()],
        noisy,
    )


cdef object smooth(Book book, op, list args, list values):
    """Apply an elementwise operation by its own slopes, unless it may step or bend."""
    cdef Operand x, by, out
    cdef Py_ssize_t i, k
    cdef bint noisy = False
    points = op.points
    if not (op.curved and (points is None or points.are_isolated)):
        return None
    operands = [operand_of(book, arg) for arg in args]
    for x in operands:
        if x is None or x.size > LOOPED:
            return None
        noisy |= x.noisy
    with np.errstate(all="ignore"):
        value = op.impl(*values)
        if value.dtype != np.float64 or (points is not None and points.may_hold(values, value)):
            return None
        slopes = [
            op.slope(k, values, value) if (<Operand>operands[k]).moves else None
            for k in range(len(args))
        ]
    out, known = output(book, value.shape, True, noisy), operand_of(book, value)
    for i in range(out.size):
        out.values[i] = (<Operand>known).values[i]
        set_slope(out, i, ZERO)
    for x, slope in zip(operands, slopes):
        if slope is None:
            continue
        if (by := operand_of(book, slope)) is None:
            return None
        x.stretch(value.shape)
        by.stretch(value.shape)
        for i in range(out.size):
            if not isfinite(out.values[i] + by.values[i * by.step] * slope_at(x, i).tangent):
                return None
            set_slope(
                out, i, mix(book.tape, slope_at(out, i), 1, slope_at(x, i), by.values[i * by.step])
            )
    book.work, book.could_absorb = book.work + 10 * out.size, book.could_absorb or noisy
    return out.result(book)


cdef object reduced(Book book, Rule rule, function, Operand x):
    cdef Py_ssize_t i, k
    cdef Slope total = ZERO
    if x is None or x.array is None or not 0 < x.size <= (LOOPED if book.tape else 1 << 60):
        return None
    cdef Operand out = output(book, (x.size,) if rule == CUMSUM else (), True, x.noisy)
    book.work += 2 * x.size
    if rule == EXTREME:
        values = <object>x.array
        k = values.argmax() if function is np.max or function is array.max else values.argmin()
        for i in range(x.size):  # A tie is a kink.
            if x.values[i] == x.values[k] and slope_at(x, i).tangent != slope_at(x, k).tangent:
                return None
        out.number, out.own = x.values[k], slope_at(x, k)
        return out.result(book) if isfinite(out.number) else None
    for i in range(x.size):
        total = mix(book.tape, total, 1, slope_at(x, i), 1)
        if rule == CUMSUM:
            out.values[i] = x.values[i] + out.values[i - 1] if i else x.values[0]
            set_slope(out, i, total)
        else:
            out.number += x.values[i]
    if rule != CUMSUM:
        if x.size >= 8:  # NumPy then adds in another order.
            out.number = add_up(x.array, None)
        out.own = total if rule == SUM else mix(book.tape, total, 1.0 / x.size, ZERO, 0)
        out.number /= 1 if rule == SUM else x.size
    return out.result(book)


cdef object product(Book book, Operand x, Operand y):
    """Multiply two vectors or matrices."""
    cdef Py_ssize_t i, j, k, rows, inner, columns
    cdef Slope total
    if x is None or y is None or x.array is None or y.array is None:
        return None
    if x.array.ndim > 2 or y.array.ndim > 2 or x.array.shape[x.array.ndim - 1] != y.array.shape[0]:
        return None
    inner = y.array.shape[0]
    rows, columns = x.size // max(inner, 1), y.size // max(inner, 1)
    if not inner or (book.tape is not None and rows * inner * columns > LOOPED):
        return None
    value = np.matmul(x.array, y.array)
    if not np.isfinite(value.sum()):
        return None
    book.work += 2000 + rows * inner * columns
    if book.tape is None:
        tangent = np.matmul(x.held_tangents, y.array) if x.moves else 0
        tangent = tangent + np.matmul(x.array, y.held_tangents) if y.moves else tangent
        if flat(x, y, tangent):
            return None
        return tracked(book, value, tangent, None, x.noisy or y.noisy)
    cdef Operand out = output(book, value.shape, True, x.noisy or y.noisy)
    cdef const double[::1] known = np.ravel(value)
    for i in range(rows):
        for j in range(columns):
            total = ZERO
            for k in range(inner):
                if x.moves:
                    total = mix(
                        book.tape, total, 1, slope_at(x, i * inner + k), y.values[k * columns + j]
                    )
                if y.moves:
                    total = mix(
                        book.tape, total, 1, slope_at(y, k * columns + j), x.values[i * inner + k]
                    )
            out.values[i * columns + j] = known[i * columns + j]
            set_slope(out, i * columns + j, total)
    result = out.result(book)
    return None if flat(x, y, result._tangent) else result


cdef inline bint flat(Operand x, Operand y, tangent) except -1:
    """Whether a product's slope may vanish at this point alone."""
    return x.moves and y.moves and not np.all(tangent)
