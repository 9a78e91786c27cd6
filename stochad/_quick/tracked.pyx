"""The floats of a quick run, and their arithmetic. Integers and booleans are plain there.

Each holds its tangent in the run's direction, and with a tape, its entries in that. An array that
has no views is written to in place, after copying whatever it shares. Every path here may decline,
by returning None, and then the operation takes its general course.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport isfinite

from stochad._core cimport Traced, as_number, compare, current, decided
from stochad._duals cimport Forward
from stochad._kernels cimport elementwise as kernel
from stochad._kernels.tape cimport Slope, mix
from stochad._quick.book cimport Book

import numpy as np

from stochad._core import CODED_UFUNCS, not_a_sequence
from stochad._ops.alias import Buffer

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject*)

cdef enum:
    # Past these sizes NumPy's loops are the sooner: the fused ones, or those of the general path.
    FUSED = 48, LOOPED = 1500

cdef tuple coded = CODED_UFUNCS
cdef object float64 = np.float64
cdef Slope NONE = Slope(0, 0)


cdef class Unseen:
    """What is known of a value that is a location and a scale of noise. `noise.pyx` has the rules.

    Of two operands, the one of the higher `rank` is followed.
    """

    cdef object follow(self, int code, Tracked x, other, bint swapped, bint weak):
        raise NotImplementedError

    cdef int use(self, Tracked x) except -1:
        raise NotImplementedError

    cdef int select(self, Tracked x, Tracked out, places, bint may_repeat) except -1:
        raise NotImplementedError

    cdef object places(self, Tracked x):
        raise NotImplementedError


@cython.final
cdef class Tracked(Forward):
    cdef Forward blank(self):
        cdef Tracked out = Tracked.__new__(Tracked)
        out.book = self.book
        return out

    cdef int take_over(self, Tracked other) except -1:
        self._trace, self.book, self._doubts = other._trace, other.book, other._doubts
        self.boxed, self.number = other.boxed, other.number
        self.is_number, self.is_weak, self._noisy = other.is_number, other.is_weak, other._noisy
        self.boxed_tangent, self.tangent_number = other.boxed_tangent, other.tangent_number
        self.has_tangent, self.noise = other.has_tangent, other.noise
        self.entry, self.entries = other.entry, other.entries
        return 0

    def _clone(self):
        cdef Tracked out = Tracked.__new__(Tracked)
        out.take_over(self)
        out.is_weak = self.is_weak and type(self.held()) is float
        return out

    cdef int see(self) except -1:
        """Use the noise that this value stands for."""
        cdef Unseen noise = self.noise
        if noise is not None:
            noise.use(self)
            self.noise = None
        return 0

    cdef object shortcut(self, int code, x, y, bint weak):
        cdef Tracked subject = chosen(self.book, x, y)
        if subject is not None:
            other = y if subject is x else x
            if not isinstance(other, (Tracked, float, int, cnp.ndarray, cnp.generic)):
                return None
            if type(other) is Tracked:
                (<Tracked>other).see()
            if subject.noise is not None:
                out = subject.noise.follow(code, subject, other, subject is not x, weak)
                if out is not None:
                    return out
                subject.see()
        return arithmetic(self.book, code, x, y, weak, False)

    cdef object total(self):
        return None  # The fused sum knows nothing of a tape, or of unseen noise.

    cdef object directly(self, function, tuple args, dict kwargs):
        return self._trace.directly(function, args, kwargs)

    cdef object part(self, key):
        if not (cnp.PyArray_CheckExact(self.boxed) and self._doubts is None):
            return None
        try:
            out = self.at(key)
        except IndexError:
            return None
        return out if type(out) is Tracked else tracked(self.book, out)

    cdef object at(self, key):
        cdef Tracked out
        value = self.boxed[key]
        if not (self.has_tangent or self._noisy or cnp.PyArray_Check(value)):
            return value
        out = tracked(
            self.book,
            value,
            self.boxed_tangent[key] if self.has_tangent else None,
            None if self.entries is None else self.entries[key],
            self._noisy,
        )
        if self.noise is not None:
            self.noise.select(self, out, self.noise.places(self)[key], picks(key))
        return out

    def __getitem__(self, key):
        cdef Tracked x
        if self._trace.alive and self._labels is None and not self.is_number:
            if self._alias is None or not self._alias.stale:
                x = own(self.book, self)
                if x is not None and copies(key, x.boxed):
                    return x.at(key)
        return Traced.__getitem__(self, key)

    def __setitem__(self, key, value):
        if not (self.is_alone() and self.put(key, value)):
            Traced.__setitem__(self, key, value)

    cdef bint is_alone(self) except -1:
        """Say whether this is an array of floats with no views. Forget any that it once had."""
        if not self._trace.alive or self._labels is not None or self.is_number:
            return False
        if self._alias is not None:
            buffer = self._alias.buffer
            if Py_REFCNT(<PyObject*>buffer) != 2 or type(buffer) is not Buffer:
                return False
            if self._alias.places is not buffer.places or own(self.book, self) is None:
                return False
            self.take_over(current(self))
            self._alias = None
        return self._doubts is None and is_doubles(self.boxed)

    cdef bint put(self, key, value) except -1:
        cdef Tracked source = own(self.book, value)
        if source is None and not isinstance(value, (float, int, cnp.ndarray, cnp.generic)):
            return False
        if not is_plain_key(key):
            return False
        self.see()
        if source is not None:
            source.see()
            value, tangent = source.held(), source.held_tangent()
        if is_shared(<PyObject*>self.boxed):
            self.boxed = self.boxed.copy("K")
        self.boxed[key] = value
        cdef bint moves = source is not None and source.has_tangent
        self._noisy |= source is not None and source._noisy
        if not (moves or self.has_tangent):
            return True
        if not self.has_tangent:
            self.boxed_tangent, self.has_tangent = np.zeros(self.boxed.shape), True
            if self.book.tape is not None:
                self.entries = np.zeros(self.boxed.shape, np.intc)
        elif is_shared(<PyObject*>self.boxed_tangent):
            self.boxed_tangent = self.boxed_tangent.copy()
        self.boxed_tangent[key] = tangent if moves else 0.0
        if self.entries is not None:
            if is_shared(<PyObject*>self.entries):
                self.entries = self.entries.copy()
            self.entries[key] = entries_of(source) if moves else 0
        return True

    cdef bint adopt(self, result) except -1:
        cdef Tracked source = own(self.book, result)
        if source is None or not is_doubles(source.boxed) or not self.is_alone():
            return False
        if not (cnp.PyArray_SAMESHAPE(self.boxed, source.boxed) and self.boxed.flags.c_contiguous):
            return False
        self.take_over(source)
        return True

    def sum(self, *args, **kwargs): return method(self, "sum", args, kwargs)
    def mean(self, *args, **kwargs): return method(self, "mean", args, kwargs)
    def cumsum(self, *args, **kwargs): return method(self, "cumsum", args, kwargs)
    def max(self, *args, **kwargs): return method(self, "max", args, kwargs)
    def min(self, *args, **kwargs): return method(self, "min", args, kwargs)
    def argmax(self, *args, **kwargs): return method(self, "argmax", args, kwargs)
    def argmin(self, *args, **kwargs): return method(self, "argmin", args, kwargs)
    def searchsorted(self, *args, **kwargs): return method(self, "searchsorted", args, kwargs)
    def any(self, *args, **kwargs): return method(self, "any", args, kwargs)
    def all(self, *args, **kwargs): return method(self, "all", args, kwargs)
    def dot(self, *args, **kwargs): return method(self, "dot", args, kwargs)
    def copy(self, *args, **kwargs): return method(self, "copy", args, kwargs)
    def astype(self, *args, **kwargs): return method(self, "astype", args, kwargs)


not_a_sequence(Tracked)


cdef object method(Tracked x, str name, tuple args, dict kwargs):
    out = None
    if x._trace.alive and x._labels is None and not x.is_number:
        out = x._trace.directly(getattr(np.ndarray, name), (x, *args), kwargs)
    return Traced.__getattr__(x, name)(*args, **kwargs) if out is None else out


cdef inline bint is_doubles(x) noexcept:
    return cnp.PyArray_CheckExact(x) and cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE


cdef inline bint is_shared(PyObject* x) noexcept:
    """Whether anything but its one holder may see an array's memory."""
    return Py_REFCNT(x) != 1 or not cnp.PyArray_CHKFLAGS(
        <cnp.ndarray>x, cnp.NPY_ARRAY_OWNDATA | cnp.NPY_ARRAY_WRITEABLE
    )


cdef inline bint is_integer(x) noexcept:
    return type(x) is int or isinstance(x, cnp.integer)


cdef bint is_plain_key(key) except -1:
    if type(key) is not tuple:
        return is_integer(key) or type(key) is slice or cnp.PyArray_CheckExact(key)
    for item in <tuple>key:
        if type(item) is tuple or not is_plain_key(item):
            return False
    return True


cdef bint picks(key) except -1:
    """Whether a key has an array in it."""
    if type(key) is not tuple:
        return cnp.PyArray_CheckExact(key)
    for item in <tuple>key:
        if cnp.PyArray_CheckExact(item):
            return True
    return False


cdef bint copies(key, array) except -1:
    """Whether array[key] is a number or a copy, and not a view."""
    if not (cnp.PyArray_CheckExact(array) and is_plain_key(key)):
        return False
    if type(key) is not tuple:
        return picks(key) or (type(key) is not slice and cnp.PyArray_NDIM(array) == 1)
    for item in <tuple>key:
        if type(item) is slice:
            return picks(key)
    return picks(key) or len(<tuple>key) == cnp.PyArray_NDIM(array)


cdef Tracked number(Book book, double value, Slope slope, bint moves, bint noisy, bint weak):
    cdef Tracked out = Tracked.__new__(Tracked)
    out._trace, out.book, out._noisy = book.trace, book, noisy
    out.number, out.is_number, out.is_weak = value, True, weak
    if moves:
        out.tangent_number, out.entry, out.has_tangent = slope.tangent, slope.entry, True
    return out


cpdef Tracked tracked(Book book, value, tangent=None, entries=None, bint noisy=False):
    cdef Tracked out = Tracked.__new__(Tracked)
    out._trace, out.book, out._noisy = book.trace, book, noisy
    out.hold(value)
    out.hold_tangent(tangent)
    if entries is not None and out.is_number:
        out.entry = entries
    else:
        out.entries = entries
    return out


cpdef object entries_of(Tracked x):
    return x.entry if x.is_number else x.entries


cdef object wrapped(Book book, value, bint noisy):
    """Return a result that has no tangent: plain, unless it is noisy or may be given one."""
    if cnp.PyArray_Check(value):
        return tracked(book, value, None, None, noisy) if cnp.PyArray_ISFLOAT(value) else value
    if noisy and isinstance(value, (float, cnp.floating)):
        return tracked(book, value, None, None, True)
    return value


cdef Tracked own(Book book, x):
    """Return what x holds now, if that is this run's and no doubt hangs over it."""
    if type(x) is not Tracked or (<Tracked>x)._labels is not None:
        return None
    if (<Tracked>x)._alias is not None:
        x = current(x)
    if type(x) is Tracked and (<Tracked>x).book is book and (<Tracked>x)._doubts is None:
        return x
    return None


cdef Tracked chosen(Book book, x, y):
    """Return the operand whose noise is to be followed, or None."""
    cdef Tracked first = None, second = None
    if type(x) is Tracked and (<Tracked>x).noise is not None and (<Tracked>x).book is book:
        first = x
    if type(y) is Tracked and (<Tracked>y).noise is not None and (<Tracked>y).book is book:
        second = y
    if first is None or second is None:
        return second if first is None else first
    return first if first.noise.rank >= second.noise.rank else second


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Operand:
    """A number, or the elements of an array in C order, with their slopes."""

    cdef int hold(self, values, tangents, entries) except -1:
        self.array = packed(values, cnp.NPY_DOUBLE)
        self.values = <double*>cnp.PyArray_DATA(self.array)
        self.size, self.step = cnp.PyArray_SIZE(self.array), 1
        if tangents is not None:
            self.held_tangents = packed(tangents, cnp.NPY_DOUBLE)
            self.tangents = <double*>cnp.PyArray_DATA(self.held_tangents)
            if cnp.PyArray_SIZE(self.held_tangents) != self.size:
                raise AssertionError("a tangent has its value's shape")
        if entries is not None:
            self.held_entries = packed(entries, cnp.NPY_INT)
            self.entries = <int*>cnp.PyArray_DATA(self.held_entries)
        return 0

    cdef int stretch(self, tuple shape) except -1:
        """Broadcast an array. A number stays as it is."""
        if self.array is not None and (<object>self.array).shape != shape:
            parts = self.array, self.held_tangents, self.held_entries
            values, tangents, entries = [None if x is None else filled(x, shape) for x in parts]
            self.hold(values, tangents, entries)
        return 0

    cdef Tracked result(self, Book book):
        if self.array is None:
            return number(book, self.number, self.own, self.moves, self.noisy, False)
        return tracked(book, self.array, self.held_tangents, self.held_entries, self.noisy)


cdef object filled(x, tuple shape):
    out = np.empty(shape, x.dtype)
    if x.ndim > len(shape):
        raise ValueError("too many axes")
    out[...] = x
    return out


cdef inline cnp.ndarray packed(x, int kind):
    return cnp.PyArray_FROM_OTF(x, kind, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


cdef Operand operand_of(Book book, x):
    """Read doubles, or plain integers or booleans; or return None. `book` may be None."""
    cdef Operand out = Operand.__new__(Operand)
    cdef Tracked source
    cdef bint weak = False
    out.values, out.size = &out.number, 1
    if isinstance(x, Traced):
        source = own(book, x)
        if source is None or not (source.is_number or is_doubles(source.boxed)):
            return None
        out.moves, out.noisy = source.has_tangent, source._noisy
        if source.is_number:
            out.number, out.own = source.number, slope_of(source)
        else:
            out.hold(source.boxed, source.boxed_tangent, source.entries)
    elif cnp.PyArray_CheckExact(x):
        if not (is_doubles(x) or cnp.PyArray_ISINTEGER(x) or cnp.PyArray_ISBOOL(x)):
            return None
        if cnp.PyArray_NDIM(x):
            out.hold(x, None, None)
        else:
            out.number = x
    elif not as_number(x, &out.number, &weak):
        if not isinstance(x, cnp.integer):
            return None
        out.number = x
    return out


cdef Operand output(Book book, tuple shape, bint moves, bint noisy):
    """Return room for a result."""
    cdef Operand out = Operand.__new__(Operand)
    cdef cnp.npy_intp dims[64]
    cdef int axis, rank = len(shape)
    out.values, out.size, out.moves, out.noisy = &out.number, 1, moves, noisy
    if rank > 64:
        raise ValueError("an array has at most 64 axes")
    for axis in range(rank):
        dims[axis] = shape[axis]
    if rank:
        out.hold(
            cnp.PyArray_EMPTY(rank, dims, cnp.NPY_DOUBLE, 0),
            cnp.PyArray_EMPTY(rank, dims, cnp.NPY_DOUBLE, 0) if moves else None,
            cnp.PyArray_EMPTY(rank, dims, cnp.NPY_INT, 0)
            if moves and book.tape is not None
            else None,
        )
    return out


cdef tuple common_shape(Operand x, Operand y):
    """Broadcast two operands, and return their shape; or None if they have none."""
    if x.array is None or y.array is None or cnp.PyArray_SAMESHAPE(x.array, y.array):
        model = y.array if x.array is None else x.array
        return () if model is None else (<object>model).shape
    try:
        shape = np.broadcast(x.array, y.array).shape
    except ValueError:
        return None
    x.stretch(shape)
    y.stretch(shape)
    return shape


cdef inline bint rule(
    Book book, int code, double a, Slope da, double b, Slope db, bint noisy, double* value, Slope* d
) except -1:
    """Apply a coded ufunc to two numbers, unless that may be at a special point."""
    cdef kernel.Local local
    if not kernel.scalar_rule(code, a, b, &local):
        return False
    value[0], d[0] = local.value, mix(book.tape, da, local.dx, db, local.dy)
    return isfinite(d.tangent) and not kernel.is_special(
        code, a, da.tangent, b, db.tangent, d.tangent, noisy
    )


cdef object arithmetic(Book book, int code, x, y, bint weak, bint any_size):
    """Apply a coded ufunc, without regard to unseen noise."""
    cdef Tracked first = None, second = None
    cdef double a = 0, b = 0, value = 0
    cdef Slope da = NONE, db = NONE, slope = NONE
    cdef bint numbers, moves = False, noisy = False
    if isinstance(x, Traced):
        if (first := own(book, x)) is None:
            return None
        a, da, moves, noisy = first.number, slope_of(first), first.has_tangent, first._noisy
        numbers, weak = first.is_number, weak and first.is_weak
    else:
        numbers = as_number(x, &a, &weak)
    if isinstance(y, Traced):
        if (second := own(book, y)) is None or (code == kernel.POWER and second.has_tangent):
            return None
        b, db = second.number, slope_of(second)
        moves, noisy = moves or second.has_tangent, noisy or second._noisy
        numbers, weak = numbers and second.is_number, weak and second.is_weak
    else:
        numbers = as_number(y, &b, &weak) and numbers
    book.work, book.could_absorb = book.work + 120, book.could_absorb or (noisy and moves)
    if code >= kernel.LESS and moves:
        if noisy or book.trace.noise_escaped or book.trace.watches_steps:
            return None
    if numbers and code >= kernel.LESS:
        return decided(book.trace, compare(code, a, b), weak)
    if numbers:
        if not rule(book, code, a, da, b, db, noisy, &value, &slope):
            return None
        return number(book, value, slope, moves, noisy, weak)
    if moves and code < kernel.LESS:
        return on_arrays(book, code, x, y, second if first is None else first, any_size)
    if not (is_plain(x, first) and is_plain(y, second)) or (noisy and left_domain(book, code)):
        return None
    x, y = x if first is None else first.held(), y if second is None else second.held()
    if not (cnp.PyArray_Check(x) or cnp.PyArray_Check(y)):
        return None  # Python's numbers have an arithmetic of their own.
    out = coded[code](x) if kernel.NEGATIVE <= code < kernel.LESS else coded[code](x, y)
    book.work += 800 + cnp.PyArray_SIZE(out) if cnp.PyArray_Check(out) else 800
    return wrapped(book, out, noisy)


cdef inline bint left_domain(Book book, int code) except -1:
    return code >= kernel.LESS and book.trace.left_domain


cdef inline bint is_plain(x, Tracked as_own) noexcept:
    if as_own is not None or type(x) is float or type(x) is int or type(x) is bool:
        return True
    if cnp.PyArray_CheckExact(x):
        return cnp.PyArray_ISNUMBER(x) and not cnp.PyArray_ISCOMPLEX(x)
    return isinstance(x, (cnp.integer, cnp.floating, np.bool_))


cdef object on_arrays(Book book, int code, x, y, Tracked owner, bint any_size):
    cdef Operand a = operand_of(book, x), b = operand_of(book, y), out
    cdef Py_ssize_t i
    cdef Slope slope = NONE
    if a is None or b is None or (a.array is None and b.array is None):
        return None
    if max(a.size, b.size) > FUSED and book.tape is None and code <= kernel.DIVIDE:
        if (fused := Forward.shortcut(owner, code, x, y, False)) is not None:
            book.work += 500 + max(a.size, b.size)
            return fused
    if max(a.size, b.size) > LOOPED and not any_size:
        return None
    if (shape := common_shape(a, b)) is None:
        return None
    out = output(book, shape, True, a.noisy or b.noisy)
    for i in range(out.size):
        if not rule(
            book, code, a.values[i * a.step], slope_at(a, i), b.values[i * b.step], slope_at(b, i),
            out.noisy, out.values + i, &slope,
        ):
            return None
        set_slope(out, i, slope)
    if out.noisy and (code == kernel.MAXIMUM or code == kernel.MINIMUM):
        book.trace.clipped = True
    book.work += 500 + 5 * out.size
    return out.result(book)
