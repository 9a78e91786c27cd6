"""Traced arrays: their storage, their operators, and dispatch to the innermost derivative call.

A traced array wraps a value for one `Trace`, and that value may be a traced array of an outer
one. `bind` hands an operation to the innermost trace among its operands. What NumPy's functions
mean is not known here: `stochad._wiring` fills the tables below, and connects the `Hooks`.
"""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport PyContextVar_Reset, PyContextVar_Set, get_value
from cpython.long cimport PyLong_AsLongLongAndOverflow

from stochad._kernels cimport elementwise as kernel
from stochad._kernels.pool cimport enter_pool, leave_pool
from stochad._truth cimport truth

import warnings

import numpy as np

from stochad._errors import (
    ACTIVE_TRACE,
    BiasWarning,
    InvalidTypeError,
    TraceError,
    UnsupportedOperationError,
    caught_by_user,
    hidden_by_library,
    swallowed,
)

cnp.import_array()

cdef extern from *:
    """
    static void hide_sequence_protocol(PyObject *type) {
        PySequenceMethods *methods = ((PyTypeObject *)type)->tp_as_sequence;
        if (methods) methods->sq_item = NULL;
    }
    """
    void hide_sequence_protocol(object)

cdef dict ufuncs = {}, functions = {}, attributes = {}
UFUNCS, UFUNC_METHODS, FUNCTIONS, ATTRIBUTES = ufuncs, {}, functions, attributes

cdef object profiler = None
cdef object active = ACTIVE_TRACE
cdef object float64 = np.float64, int64 = np.int64, np_sum = np.sum
cdef object FLOAT64 = np.dtype(np.float64), TRUE = np.True_, FALSE = np.False_
cdef object YES = truth(True), NO = truth(False)
# In the order of `Code`.
cdef tuple CODED = (
    np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum,
    np.negative, np.absolute, np.square, np.sqrt, np.exp, np.log, np.sin, np.cos, np.tanh,
    np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal,
)
CODED_UFUNCS = CODED
cdef dict CODES = {ufunc: code for code, ufunc in enumerate(CODED)}


@cython.final
cdef class Hooks:
    """What traced arrays leave to the operations. The stub file says what each one does."""

    cdef object pack, ufunc, fallback, text, getitem, setitem, update, alias_of, link
    cdef object python, labelled, lost

    def __cinit__(
        self, *, pack, ufunc, fallback, text, getitem, setitem, update, alias_of, link, python,
        labelled, lost,
    ):
        self.pack, self.ufunc, self.fallback, self.text = pack, ufunc, fallback, text
        self.getitem, self.setitem, self.update = getitem, setitem, update
        self.alias_of, self.link, self.python, self.labelled = alias_of, link, python, labelled
        self.lost = lost

    def connect(self):
        global hooks
        hooks = self


cdef Hooks hooks


cdef class Trace:
    """One derivative or `vmap` call, active inside its `with` block. A mode subclasses it."""

    inspectable = False  # whether its arrays can still be indexed when it has ended
    text_escapes = False  # whether the text of an array is a use of its plain value
    constructs = False  # whether it has `directly`, which `stochad.numpy`'s constructors try first
    probing = False  # whether tangents only mark what depends on the parameters

    cdef int open(self) except -1:
        self.parent = get_value(active)
        self.level = 1 if self.parent is None else self.parent.level + 1
        self.token = PyContextVar_Set(active, self)
        self.alive = True
        if self.parent is None:
            self.allocator = enter_pool()
        return 0

    cdef int close(self) except -1:
        self.alive = False
        PyContextVar_Reset(active, self.token)
        self.token = None
        if self.parent is None:
            leave_pool(self.allocator)
        self.parent = None  # which may hold this trace in turn
        return 0

    def __enter__(self):
        self.open()
        return self

    def __exit__(self, _kind, error, _traceback):
        self.close()
        # NumPy, and some programs, turn a deferred error into one of their own.
        if error is not None:
            self.refusals = None
        if (self.checks or self.refusals) and (error is None or isinstance(error, Exception)):
            self.run_checks()
        self.checks = None
        if isinstance(error, Exception) and (lost := hidden_by_library(error)) is not None:
            raise lost from None

    def defer(self, check):
        """Call `check()` when this trace ends. What it raises there, no program can swallow."""
        if self.checks is None:
            self.checks = []
        self.checks.append(check)

    cpdef run_checks(self):
        checks, refusals, self.checks, self.refusals = self.checks, self.refusals, None, None
        for check in checks or ():
            check()
        for error in filter(caught_by_user, refusals or ()):
            return self.report_swallowed(error)

    def refused(self, error):
        """Learn of an error that only tracing causes, to see in the end who caught it."""
        if self.parent is not None:
            self.parent.refused(error)
        else:
            self.keep_refusal(error)

    def keep_refusal(self, error):
        if self.refusals is None:
            self.refusals = []
        self.refusals.append(error)

    def report_swallowed(self, error):
        # The handler may well be right, as in trying `math.exp` before `np.exp`.
        warnings.warn(f"{swallowed(error)} It said: {error}", BiasWarning, stacklevel=2)

    def origin(self, _x):
        """Return what `written` will need to know of an array, before it is written to."""

    def rebind(self, _scalar, result):
        """Return what an augmented assignment binds one of this trace's scalars to."""
        return result

    def written(self, buffer):
        """Learn that one of this trace's arrays was written to."""

    def keep_open(self):
        """Make this an outermost trace that never ends."""
        self.alive = True


def active_trace():
    """Return the innermost running trace, or None."""
    return get_value(active)


cpdef object current(x):
    """Return what x holds now, which is x itself unless it was written to."""
    if isinstance(x, Traced) and (<Traced>x)._alias is not None:
        return (<Traced>x)._alias.read()
    return x


cpdef object operand(x):
    """Return x as a real number, a plain real array, or the contents of a live traced array."""
    if isinstance(x, Traced):
        x = current(x)
        if not (<Traced>x)._trace.alive:
            raise TraceError(
                "a traced array was used after the derivative call that made it had ended. "
                "Return it from the function, and don't keep it in a global, a cache or an "
                "attribute. To keep its value alone, store `np.array(stochad.stop_gradient(x))`."
            )
        return x
    if type(x) is float or type(x) is int or type(x) is bool:
        return x
    if isinstance(x, (list, tuple)):
        return operand(hooks.pack(x))
    if not (cnp.PyArray_CheckExact(x) or isinstance(x, cnp.generic)):
        if isinstance(x, (np.ma.MaskedArray, np.matrix)):
            raise InvalidTypeError(
                f"a {type(x).__name__} can't be mixed with traced arrays, which would ignore its "
                "special rules. Convert it with np.asarray(), and apply a mask with np.where()."
            )
        x = np.asarray(x)
    if (<cnp.dtype>x.dtype).kind not in b"fibu":
        raise InvalidTypeError(
            "complex numbers are not supported. Keep the real and imaginary parts in two arrays."
            if x.dtype.kind == "c"
            else f"expected real numbers, and got an array of {x.dtype}. Convert it to floats."
        )
    return x


cpdef object bind(op, tuple args, dict params):
    """Apply an operation, through the innermost trace that any operand belongs to."""
    cdef Trace top = None, trace
    cdef list operands = [operand(x) for x in args]
    for x in operands:
        if isinstance(x, Traced):
            trace = (<Traced>x)._trace
            if top is None or trace.level > top.level:
                top = trace
            elif trace.level == top.level and trace is not top:
                raise TraceError(
                    "traced arrays of two unrelated derivative calls were combined. Don't share "
                    "traced arrays between threads; pass them to the function as arguments."
                )
    if top is None:
        return op.impl(*operands, **params)
    if profiler is not None:
        return profiler(op.name, top.process, op, operands, params)
    return top.process(op, operands, params)


def set_profiler(measure):
    """Have `measure(name, function, *args)` make the calls of operations. Return the last one."""
    global profiler
    previous, profiler = profiler, measure
    return previous


cdef object current_profiler():
    return profiler


def fallback(function, tuple args, dict kwargs, str option=""):
    """Run a function that has no rule, or none for this value of an option."""
    return hooks.fallback(function, args, kwargs, option)


def derivative_lost():
    """Return the error for a value that is made plain though it has a tangent."""
    return hooks.lost()


def fused(Traced owner not None, int code, x, y, bint weak):
    return owner.shortcut(code, x, y, weak)


cpdef object concrete(x):
    """Return x as a plain value. Each trace that it leaves sees that no derivative is lost."""
    while isinstance(x, Traced):
        x = operand(x)
        x = (<Traced>x)._trace.release(x)
    return x


def primal(x):
    """Return the plain array inside x, with any hidden axes, and without any check."""
    x = current(x)
    while isinstance(x, Traced):
        x = (<Traced>x).held()
    return x


cpdef tuple shape_of(x):
    if isinstance(x, Traced):
        return () if (<Traced>x).is_number else x.shape
    if type(x) is float or type(x) is int or type(x) is float64:
        return ()
    return x.shape if cnp.PyArray_CheckExact(x) else np.shape(x)


cpdef object dtype_of(x):
    if isinstance(x, Traced):
        return FLOAT64 if (<Traced>x).is_number else dtype_of((<Traced>x).boxed)
    if type(x) is float:
        return FLOAT64
    return x.dtype if isinstance(x, (cnp.ndarray, cnp.generic)) else np.asarray(x).dtype


cdef object read_only(x):
    """Return what a traced array holds, in a form that can't be used to change it."""
    if isinstance(x, cnp.ndarray):
        x = x.view()
        x.flags.writeable = False
        return x[()]
    return x._clone() if isinstance(x, Traced) else dtype_of(x).type(x)


cdef bint as_number(x, double* number, bint* weak) except -1:
    """Read a plain scalar that acts as a double. Clear `weak` if it is one of NumPy's."""
    cdef int overflow = 0
    if type(x) is float:
        number[0] = x
    elif type(x) is int or type(x) is bool:
        number[0] = PyLong_AsLongLongAndOverflow(x, &overflow)
    elif x is YES or x is NO:
        number[0] = x is YES
    elif type(x) is float64 or type(x) is int64 or x is TRUE or x is FALSE:
        number[0], weak[0] = x, False
    else:
        return False
    return not overflow


cpdef bint is_python(x) noexcept:
    """Whether x would be one of Python's own numbers in a plain run."""
    while isinstance(x, Traced):
        if (<Traced>x).is_weak:
            return True
        x = (<Traced>x).boxed
    return type(x) is float or type(x) is int or type(x) is bool or x is YES or x is NO


cpdef object as_python(x):
    """Mark a scalar that nothing else refers to as one of Python's own numbers."""
    if isinstance(x, Traced):
        (<Traced>x).is_weak = True
    return truth(x is TRUE) if x is TRUE or x is FALSE else x


cdef bint compare(int code, double a, double b) noexcept:
    if code == kernel.EQUAL or code == kernel.NOT_EQUAL:
        return (a == b) == (code == kernel.EQUAL)
    if code == kernel.LESS or code == kernel.LESS_EQUAL:
        return a < b or (a == b and code == kernel.LESS_EQUAL)
    return a > b or (a == b and code == kernel.GREATER_EQUAL)


cdef object decided(Trace trace, bint value, bint weak):
    """Return the plain result of comparing two numbers, which are Python's own if `weak`."""
    if weak:
        return <object>value if trace.python_numbers else truth(value)
    return TRUE if value else FALSE


cpdef bint has_labels(x) except -1:
    """Whether x is, or would be in a plain run, a Series or a DataFrame."""
    if isinstance(x, Traced):
        return (<Traced>x)._labels is not None
    if isinstance(x, (float, int, cnp.ndarray, cnp.generic)):
        return False
    return hasattr(type(x), "iloc")


cdef object apply(int code, x, y, bint weak):
    """Apply a coded ufunc; `weak` says that Python's operator was used, not NumPy's function."""
    cdef bint unary = kernel.NEGATIVE <= code < kernel.LESS
    if has_labels(x) or has_labels(y):
        return hooks.labelled(CODED[code], (x,) if unary else (x, y), {})
    x, y = current(x), current(y)
    cdef Traced owner = x if isinstance(x, Traced) else y
    if owner._trace.alive:
        if profiler is None:
            result = owner.shortcut(code, x, y, weak)
        else:
            result = profiler(CODED[code].__name__, fused, owner, code, x, y, weak)
        if result is not None:
            return result
    ufunc, operands = CODED[code], (x,) if unary else (x, y)
    if not (weak and is_python(x) and is_python(y)):
        return ufuncs[ufunc](*operands)
    if code >= kernel.LESS or (code <= kernel.MULTIPLY and (is_float(x) or is_float(y))):
        return as_python(ufuncs[ufunc](*operands))
    return hooks.python(ufunc, *operands)


cdef inline bint is_float(x) except -1:
    return type(x) is float or (isinstance(x, Traced) and dtype_of(x) is FLOAT64)


cdef object uncoded(ufunc, tuple operands):
    """Apply one of Python's operators that has no fused path."""
    for x in operands:
        if not is_python(x):
            return ufunc(*operands)
    return hooks.python(ufunc, *operands)


cdef bint is_count(Traced x) except -1:
    return not shape_of(x) and dtype_of(x).kind in "iu"


cdef object operate(Traced owner, int code, x, y):
    other = y if x is owner else x
    if not isinstance(other, (Traced, float, int, cnp.ndarray)):
        if code == kernel.EQUAL or code == kernel.NOT_EQUAL:
            if other is None or isinstance(other, str):
                return NotImplemented
        elif code == kernel.MULTIPLY and isinstance(other, (list, tuple, str)) and is_count(owner):
            return other * owner.__index__()  # repeats it, as a Python or NumPy integer would
        elif getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
    return apply(code, x, y, True)


@cython.trashcan(True)
cdef class Traced:
    """What all traced arrays share: NumPy's hooks, the operators, and the conversions.

    A float64 scalar is held as a C double (`is_number`). A scalar that would be a Python number
    in a plain run is *weak*, and has Python's arithmetic. If it holds a Python float, it also
    adopts the precision of the array that it meets, as in NumPy.
    """

    __pandas_priority__ = 10_000  # so that pandas leaves `series * traced` to us

    def __init__(self, *_args, **_kwargs):
        raise InvalidTypeError("traced arrays are made by stochad's derivative functions")

    cdef int hold(self, value) except -1:
        self.boxed = value
        self.is_weak = type(value) is float
        self.is_number = self.is_weak or type(value) is float64
        if self.is_number:
            self.number = value
        return 0

    cdef object held(self):
        if self.boxed is None:
            self.boxed = self.number if self.is_weak else float64(self.number)
        return self.boxed

    cdef object shortcut(self, int code, x, y, bint weak):
        """Return a coded ufunc's result by a fused path, or None."""
        return None

    cdef object total(self):
        """Return the sum of all elements by a fused path, or None."""
        return None

    cdef object part(self, key):
        """Return the elements at an integer or a slice of integers by a fused path, or None."""
        return None

    cdef object directly(self, function, tuple args, dict kwargs):
        """Return the result of one of NumPy's functions without its wrapper, or None."""
        return None

    cdef bint adopt(self, result) except -1:
        """Take on the result of an augmented assignment, if no buffer is needed for that."""
        return False

    @property
    def _value(self):
        return self.held()

    @property
    def shape(self):
        return () if self.is_number else shape_of(self.boxed)

    @property
    def dtype(self):
        return dtype_of(self)

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def size(self):
        cdef Py_ssize_t size = 1
        for length in self.shape:
            size *= <Py_ssize_t>length
        return size

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if has_labels(inputs[0]) or has_labels(inputs[len(inputs) - 1]):
            if "out" not in kwargs and method != "at":
                function = ufunc if method == "__call__" else getattr(ufunc, method)
                return hooks.labelled(function, inputs, kwargs)
        if kwargs or method != "__call__":
            return hooks.ufunc(ufunc, method, inputs, kwargs)
        code = CODES.get(ufunc)
        if code is not None:
            return apply(code, inputs[0], inputs[1] if len(inputs) > 1 else 0.0, False)
        if (result := direct(self, ufunc, inputs, kwargs)) is not None:
            return result
        if ufunc not in ufuncs:
            return hooks.fallback(ufunc, inputs, {})
        return ufuncs[ufunc](*inputs)

    def __array_function__(self, function, _types, tuple args, dict kwargs):
        if args and has_labels(args[0]):
            return hooks.labelled(function, args, kwargs)
        if function is np_sum and not kwargs and len(args) == 1 and profiler is None:
            result = (<Traced>current(self)).total() if self._trace.alive else None
            if result is not None:
                return result
        if (result := direct(self, function, args, kwargs)) is not None:
            return result
        if function not in functions:
            return hooks.fallback(function, args, kwargs)
        return functions[function](self, args, kwargs)

    def __getattr__(self, str name):
        if self._labels is not None and not name.startswith("_"):
            return self._labels.attribute(self, name)
        method = attributes.get(name)
        if method is not None:
            return method.__get__(self)
        if name == "_numba_type_":  # Numba asks this of an argument that it doesn't know.
            raise derivative_lost()
        known = not name.startswith("_") and hasattr(np.ndarray, name)
        raise AttributeError(
            f"ndarray.{name} has no rule for traced arrays. Use a NumPy function instead."
            if known
            else f"{type(self).__name__!r} object has no attribute {name!r}"
        )

    def __dir__(self):
        return [*object.__dir__(self), *attributes]

    def __repr__(self):
        return hooks.text(self, repr)

    def __str__(self):
        return hooks.text(self, str)

    def __format__(self, str spec):
        return hooks.text(self, spec or str)

    def __reduce__(self):
        raise UnsupportedOperationError(
            "a traced array can't be pickled: its derivative exists in this process alone."
        )

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, _memo):
        return self.copy()

    def __array__(self, dtype=None, copy=None):
        # A copy, since writes to it could not reach the traced array; read-only, to say so.
        plain = np.array(concrete(self), dtype=dtype)
        plain.flags.writeable = bool(copy)
        return plain

    def __bool__(self):
        return bool(concrete(self if dtype_of(self).kind == "b" else self != 0))

    def __float__(self):
        return float(concrete(self))

    def __int__(self):
        return int(concrete(np.trunc(self) if dtype_of(self).kind == "f" else self))

    def __index__(self):
        if dtype_of(self).kind not in "iu" or self.shape:
            raise InvalidTypeError(
                f"expected one integer, and got {self.dtype} of shape {self.shape}. "
                "Convert a float with .astype(int)."
            )
        return int(concrete(self))

    def __hash__(self):
        if self.shape:
            raise InvalidTypeError("an array is not hashable. Use a tuple of its elements.")
        return hash(np.asarray(concrete(self)).item())

    def __round__(self, digits=None):
        if digits is None:
            return whole(np.rint(self))
        return as_python(np.round(self, digits)) if is_python(self) else np.round(self, digits)

    def __floor__(self):
        return whole(np.floor(self))

    def __ceil__(self):
        return whole(np.ceil(self))

    def __trunc__(self):
        return whole(self)

    def __len__(self):
        if not self.shape:
            raise InvalidTypeError("a traced scalar has no len(), and can't be iterated over")
        return self.shape[0]

    def __iter__(self):
        if self._labels is not None:
            return self._labels.items(self)
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self):
        return iter(self[::-1])

    def __contains__(self, item):
        if self._labels is not None:
            return self._labels.contains(item)
        return bool(np.any(self == item))

    def __getitem__(self, key):
        if self._labels is not None:
            return self._labels.read(self, key)
        stale = self._alias is not None and self._alias.stale
        if is_simple(key) and self._trace.alive and not stale and profiler is None:
            out = (<Traced>current(self)).part(key)
            if out is not None:
                if (<Traced>out).is_number:
                    return out
                return hooks.link(self._alias or hooks.alias_of(self), out, key)
        if not self._trace.alive and self._trace.inspectable:
            with self._trace:
                return hooks.getitem(self, key)
        return hooks.getitem(self, key)

    def __setitem__(self, key, value):
        if self._labels is not None:
            self._labels.write(self, key, value)
        else:
            hooks.setitem(self, key, value)

    def __neg__(self): return apply(kernel.NEGATIVE, self, 0.0, True)
    def __abs__(self): return apply(kernel.ABSOLUTE, self, 0.0, True)
    def __pos__(self): return uncoded(np.positive, (self,))
    def __invert__(self): return uncoded(np.invert, (self,))

    def __lt__(self, y): return operate(self, kernel.LESS, self, y)
    def __le__(self, y): return operate(self, kernel.LESS_EQUAL, self, y)
    def __eq__(self, y): return operate(self, kernel.EQUAL, self, y)
    def __ne__(self, y): return operate(self, kernel.NOT_EQUAL, self, y)
    def __gt__(self, y): return operate(self, kernel.GREATER, self, y)
    def __ge__(self, y): return operate(self, kernel.GREATER_EQUAL, self, y)

    def __add__(self, y): return operate(self, kernel.ADD, self, y)
    def __sub__(self, y): return operate(self, kernel.SUBTRACT, self, y)
    def __mul__(self, y): return operate(self, kernel.MULTIPLY, self, y)
    def __truediv__(self, y): return operate(self, kernel.DIVIDE, self, y)
    def __pow__(self, y): return operate(self, kernel.POWER, self, y)
    def __floordiv__(self, y): return uncoded(np.floor_divide, (self, y))
    def __mod__(self, y): return uncoded(np.remainder, (self, y))
    def __divmod__(self, y): return self // y, self % y
    def __matmul__(self, y): return product(self, self, y)
    def __and__(self, y): return uncoded(np.bitwise_and, (self, y))
    def __or__(self, y): return uncoded(np.bitwise_or, (self, y))
    def __xor__(self, y): return uncoded(np.bitwise_xor, (self, y))
    def __lshift__(self, y): return uncoded(np.left_shift, (self, y))
    def __rshift__(self, y): return uncoded(np.right_shift, (self, y))

    def __radd__(self, x): return operate(self, kernel.ADD, x, self)
    def __rsub__(self, x): return operate(self, kernel.SUBTRACT, x, self)
    def __rmul__(self, x): return operate(self, kernel.MULTIPLY, x, self)
    def __rtruediv__(self, x): return operate(self, kernel.DIVIDE, x, self)
    def __rpow__(self, x): return operate(self, kernel.POWER, x, self)
    def __rfloordiv__(self, x): return uncoded(np.floor_divide, (x, self))
    def __rmod__(self, x): return uncoded(np.remainder, (x, self))
    def __rdivmod__(self, x): return x // self, x % self
    def __rmatmul__(self, x): return product(self, x, self)
    def __rand__(self, x): return uncoded(np.bitwise_and, (x, self))
    def __ror__(self, x): return uncoded(np.bitwise_or, (x, self))
    def __rxor__(self, x): return uncoded(np.bitwise_xor, (x, self))
    def __rlshift__(self, x): return uncoded(np.left_shift, (x, self))
    def __rrshift__(self, x): return uncoded(np.right_shift, (x, self))

    def __iadd__(self, y): return update(self, self + y)
    def __isub__(self, y): return update(self, self - y)
    def __imul__(self, y): return update(self, self * y)
    def __itruediv__(self, y): return update(self, self / y)
    def __ipow__(self, y): return update(self, self ** y)
    def __ifloordiv__(self, y): return update(self, self // y)
    def __imod__(self, y): return update(self, self % y)
    def __imatmul__(self, y): return update(self, self @ y)
    def __iand__(self, y): return update(self, self & y)
    def __ior__(self, y): return update(self, self | y)
    def __ixor__(self, y): return update(self, self ^ y)
    def __ilshift__(self, y): return update(self, self << y)
    def __irshift__(self, y): return update(self, self >> y)


cdef object whole(x):
    x = x.astype(int)
    return x if shape_of(x) else as_python(x)


cdef inline object direct(Traced owner, function, tuple args, dict kwargs):
    if not owner._trace.alive or profiler is not None:
        return None
    return owner.directly(function, args, kwargs)


cdef object product(Traced owner, x, y):
    if (result := direct(owner, np.matmul, (x, y), {})) is not None:
        return result
    return np.matmul(x, y) if has_labels(x) or has_labels(y) else ufuncs[np.matmul](x, y)


cdef inline bint is_simple(key) except -1:
    if type(key) is not slice:
        return type(key) is int
    return (
        (type(key.start) is int or key.start is None)
        and (type(key.stop) is int or key.stop is None)
        and key.step is None
    )


cdef object update(Traced target, result):
    """Finish an augmented assignment: a scalar is rebound, and an array is written to."""
    if shape_of(target):
        return target if target.adopt(result) else hooks.update(target, result)
    if target._alias is not None and not shape_of(result):  # a 0-d array, if the result fits it
        if np.can_cast(dtype_of(result), dtype_of(target), "same_kind"):
            return hooks.update(target, result)
    return result if target._trace.level else target._trace.rebind(target, result)


cdef class BatchArray(Traced):
    """An array under `vmap`. If it is mapped, its value has a leading axis that it hides."""

    @property
    def shape(self):
        return shape_of(self.boxed)[1:] if self._mapped else shape_of(self.boxed)

    def _clone(self):
        return batch(self._trace, self.boxed, self._mapped)


cpdef BatchArray batch(Trace trace, value, bint mapped=True):
    cdef BatchArray out = BatchArray.__new__(BatchArray)
    out._trace, out.boxed, out._mapped = trace, value, mapped
    return out


def not_a_sequence(kind):
    """Let `plain[i] = traced` report our error, and not NumPy's complaint about a sequence."""
    hide_sequence_protocol(kind)


for _kind in (Traced, BatchArray):
    not_a_sequence(_kind)
