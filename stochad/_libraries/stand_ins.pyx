"""Callables that act as a library's own, unless a derivative needs something else of them.

A simulator calls them in its innermost loops, so the choice is made in Cython.
"""

cimport cython
from cpython.contextvars cimport get_value

from stochad._core cimport Traced
from stochad._random.running cimport Running, running

import collections
import inspect

from stochad._errors import ACTIVE_TRACE

cdef object active = ACTIVE_TRACE, deque = collections.deque


cdef int search(x, int depth) except -2:
    """Return 1 if x is or holds a traced value; or -1 if it is nested deeper than any array."""
    cdef int found
    if type(x) is float or type(x) is int:
        return 0
    if not isinstance(x, (list, tuple)) and type(x) is not deque:
        return isinstance(x, Traced)
    if depth > 64:
        return -1
    for item in x:
        if found := search(item, depth + 1):
            return found
    return 0


cpdef bint any_traced(tuple args, dict kwargs) except -1:
    return search(args, 0) == 1 or (len(kwargs) and search(list(kwargs.values()), 0) == 1)


cpdef bint in_derivative() except -1:
    """Whether a trace is running, or a plain run that must do as the traced ones."""
    return get_value(active) is not None or running() is not None


def numba_type(original):
    """Serve `_numba_type_`, by which Numba compiles a stand-in as its original."""
    from numba.core.registry import cpu_target

    return cpu_target.typing_context.resolve_value_type(original)


cdef class StandIn:
    """Calls `inside`. In all else it is the original."""

    cdef readonly object __wrapped__, _inside
    cdef dict __dict__

    def __init__(self, original, inside):
        self.__wrapped__, self._inside = original, inside
        setattr(self, "__doc__", original.__doc__)

    def __call__(self, *args, **kwargs):
        return self._inside(*args, **kwargs)

    def __getattr__(self, str name):
        if name == "_numba_type_":
            return numba_type(self.__wrapped__)
        found = getattr(self.__wrapped__, name)
        if (method := self._method(name, found)) is None:
            return found
        setattr(self, name, method)
        return method

    def _method(self, _name, _original):
        """Return the stand-in for one of the original's attributes, or None if it needs none."""

    @property
    def __class__(self):
        # Picklers take whatever claims to be a function apart.
        return type(self) if inspect.isroutine(self.__wrapped__) else type(self.__wrapped__)

    def __eq__(self, other):
        return self.__wrapped__ == original_of(other)

    def __hash__(self):
        return hash(self.__wrapped__)

    def __repr__(self):
        return repr(self.__wrapped__)

    def __dir__(self):
        return dir(self.__wrapped__)


cpdef object original_of(x):
    return (<StandIn>x).__wrapped__ if isinstance(x, StandIn) else x


cdef class OnTraced(StandIn):
    """Calls `inside` if an argument is traced, or is a list that holds a traced value."""

    def __call__(self, *args, **kwargs):
        return (self._inside if any_traced(args, kwargs) else self.__wrapped__)(*args, **kwargs)


@cython.final
cdef class OnNumber(OnTraced):
    """A function of `math`, with the code of its fused path."""

    cdef int code

    def __init__(self, original, inside, int code):
        OnTraced.__init__(self, original, inside)
        self.code = code

    def __call__(self, *args, **kwargs):
        cdef Traced x
        if len(args) == 1 and not kwargs and isinstance(args[0], Traced):
            x = args[0]
            if x.is_number and x._alias is None and x._trace.alive:
                if isinstance(out := x.shortcut(self.code, x, 0.0, True), Traced):
                    (<Traced>out).is_weak = True
                    return out
        return (self._inside if any_traced(args, kwargs) else self.__wrapped__)(*args, **kwargs)


@cython.final
cdef class OnLists(StandIn):
    """Calls `inside(original, args, kwargs)` for a list that holds a traced value.

    NumPy would make that a plain array, before any hook sees it.
    """

    def __call__(self, *args, **kwargs):
        for x in args if not kwargs else (*args, *kwargs.values()):
            if not isinstance(x, Traced) and search(x, 0) == 1:
                return self._inside(self.__wrapped__, args, kwargs)
        return self.__wrapped__(*args, **kwargs)

    def _method(self, name, original):
        if name in ("reduce", "accumulate", "reduceat", "outer", "at"):
            return OnLists(original, self._inside)


@cython.final
cdef class Drawing(StandIn):
    """A method of a generator that outlives a run, as the global ones do. A run's `rng` serves.

    `inside(rng, ...)` does that; if it is None, the method of `rng` that has the same name.
    """

    cdef readonly object _owner
    cdef readonly str _name
    cdef object outside

    def __init__(self, original, inside, owner, str name not None, outside):
        StandIn.__init__(self, original, inside)
        self._owner, self._name, self.outside = owner, name, outside

    def __call__(self, *args, **kwargs):
        cdef Running run = running()
        if run is None:
            if any_traced(args, kwargs):
                return self.outside(self, args, kwargs)
            return self.__wrapped__(*args, **kwargs)
        if run.seeds is not None and self._owner in run.seeds.fixed:
            return getattr(run.seeds.fixed[self._owner], self._name)(*args, **kwargs)
        if self._inside is None:
            return getattr(run.rng, self._name)(*args, **kwargs)
        return self._inside(run.rng, *args, **kwargs)


@cython.final
cdef class Switch:
    """An attribute of a namespace that is the original itself, outside a derivative."""

    cdef object original, inside

    def __cinit__(self, original, inside):
        self.original, self.inside = original, inside

    def __get__(self, _instance, _owner):
        return self.inside if in_derivative() else self.original
