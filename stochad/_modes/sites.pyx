"""The places in a user's source at which draws are made, numbered as they are met."""

cimport cython
from cpython.ref cimport Py_DECREF, PyObject

import itertools

from stochad._errors import is_users

cdef extern from "frameobject.h":
    ctypedef struct PyFrameObject:
        pass
    PyFrameObject* PyEval_GetFrame()
    PyObject* code_of "(PyObject *)PyFrame_GetCode"(PyFrameObject*)
    int PyFrame_GetLasti(PyFrameObject*)


@cython.final
cdef class Sites:
    """A site's name is the same in any process. `names` gives the first sites their numbers."""

    def __cinit__(self, names=()):
        self.names, self.lines = list(names), [""] * len(names)
        self.numbers = {name: i for i, name in enumerate(names)}
        self.places, self.codes = {}, []

    cpdef int here(self) except -1:
        """Return the site of the innermost running code of the user's."""
        cdef PyFrameObject* innermost = PyEval_GetFrame()
        cdef int site = -1
        frame = None if innermost == NULL else <object><PyObject*>innermost
        while frame is not None:
            site = self.look_up(frame)
            if site >= 0:
                return site
            frame = frame.f_back
        return self.number("", "unknown line")

    cdef int look_up(self, frame) except -2:
        """Return a frame's site, or -1 if it is a library's."""
        cdef PyFrameObject* running = <PyFrameObject*><PyObject*>frame
        cdef PyObject* code = code_of(running)
        Py_DECREF(<object>code)  # The frame holds it.
        cdef int offset = PyFrame_GetLasti(running)
        cdef Slot* slot = self.slots + ((<size_t>code >> 4) * 31 + (offset >> 1)) % SLOTS
        if slot.code != code or slot.offset != offset:
            key = <size_t>code, offset
            if key not in self.places:
                self.codes.append(<object>code)  # so that no other code gets its address
                self.places[key] = self.named(frame, offset) if is_users(frame) else -1
            slot[0] = Slot(code, offset, self.places[key])
        return slot.site

    def named(self, frame, int offset):
        # The offset of a call changes once Python has specialized it. Its position does not.
        code = frame.f_code
        position = next(itertools.islice(code.co_positions(), max(offset, 0) // 2, None))
        return self.number(f"{code.co_qualname}{position}", f"{code.co_filename}:{frame.f_lineno}")

    def number(self, str name, str line):
        if name not in self.numbers:
            self.numbers[name] = len(self.names)
            self.names.append(name)
            self.lines.append(line)
        self.lines[self.numbers[name]] = line
        return self.numbers[name]
