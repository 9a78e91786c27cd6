"""Narrowing and absorption in a quick run. `stochad._noise.trace` explains the rules.

Here they apply to each element by itself. A uniform that was confined to an interval has the score
d log(width), so each comparison adds the change in that.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.math cimport fabs, floor, isfinite
from libc.string cimport memset

from stochad._core cimport compare, decided, is_python
from stochad._kernels cimport elementwise as kernel, laws
from stochad._kernels.ledger cimport MOST_PARTS, Event, pool
from stochad._kernels.tape cimport Slope, mix
from stochad._quick.book cimport Book
from stochad._quick.tracked cimport (
    Operand, Tracked, Unseen, arithmetic, common_shape, operand_of, output, set_slope, slope_at,
)

import numpy as np

from stochad._core import CODED_UFUNCS
from stochad._errors import user_line
from stochad._noise.narrowing import MOST_SEARCHED
from stochad._obstacles import NoiseReused
from stochad._random.innovations import no_score

cnp.import_array()

cdef tuple coded = CODED_UFUNCS
cdef Slope NONE = Slope(0, 0)
cdef Py_ssize_t LONG_TABLE = MOST_SEARCHED

# Where a generation began.
cdef struct Origin:
    long long generation
    int site

# One element of a draw. Only its status is set while that is OPEN.
cdef struct Element:
    double lo, hi
    Slope lo_slope, hi_slope
    Origin culprit

# One element of a value: loc + scale * z.
cdef struct Part:
    double z, loc, scale
    Slope stretch  # of the scale
    Py_ssize_t place

# A threshold on the scale of an element's uniform.
cdef struct Cut:
    double at, u
    Slope slope
    Py_ssize_t place


cdef void* allocated(Py_ssize_t count, size_t size, bint zeroed=False) except NULL:
    cdef void* data = PyMem_Calloc(count + 1, size) if zeroed else PyMem_Malloc((count + 1) * size)
    if data == NULL:
        raise MemoryError
    return data


@cython.final
@cython.freelist(8)
@cython.no_gc
cdef class Root:
    """What has become of each element of one draw."""

    cdef Py_ssize_t size
    cdef int site
    cdef bint touched
    cdef char one_status
    cdef char* status
    cdef Element one
    cdef Element* elements
    # A cut that all the uniforms have met, and that is not yet entered in their intervals.
    cdef cnp.ndarray pending
    cdef Cut cut
    cdef Origin origin

    def __dealloc__(self):
        if self.size != 1:
            PyMem_Free(self.status)
            PyMem_Free(self.elements)

    cdef int prepare(self) except -1:
        cdef Py_ssize_t i
        cdef Element* e
        if self.touched and self.pending is None:
            return 0
        if self.size == 1:
            self.status, self.elements = &self.one_status, &self.one
        elif self.elements == NULL:
            self.status = <char*>allocated(self.size, 1, True)
            self.elements = <Element*>allocated(self.size, sizeof(Element))
        if self.pending is not None:
            memset(self.status, laws.CUT if self.cut.slope.tangent else laws.NARROWED, self.size)
            for i in range(self.size):
                e = self.elements + i
                e[0] = Element(0, 1, NONE, NONE, self.origin)
                if (<double*>cnp.PyArray_DATA(self.pending))[i] < self.cut.at:
                    e.hi, e.hi_slope = self.cut.at, self.cut.slope
                else:
                    e.lo, e.lo_slope = self.cut.at, self.cut.slope
        self.touched, self.pending = True, None
        return 0


@cython.final
@cython.no_gc
cdef class Form(Unseen):
    cdef Root root
    cdef int law
    cdef bint reflected, repeats
    cdef bint shifted  # whether its location moves
    cdef Origin origin
    cdef Py_ssize_t size
    cdef Part one
    cdef Part* parts  # NULL for all of a draw's own uniforms, until they are needed
    cdef object numbered

    def __dealloc__(self):
        if self.size != 1:
            PyMem_Free(self.parts)

    cdef Form like(self, Py_ssize_t size):
        cdef Form out = Form.__new__(Form)
        out.root, out.law, out.reflected, out.rank = self.root, self.law, self.reflected, self.rank
        out.repeats, out.shifted = self.repeats, self.shifted
        out.origin, out.size = self.origin, size
        out.parts = &out.one if size == 1 else <Part*>allocated(size, sizeof(Part))
        return out

    cdef int prepare(self, Tracked x) except -1:
        cdef Py_ssize_t i
        cdef double* u
        if self.parts == NULL:
            u = <double*>cnp.PyArray_DATA(x.boxed)
            self.parts = <Part*>allocated(self.size, sizeof(Part))
            for i in range(self.size):
                self.parts[i] = Part(u[i], 0, 1, NONE, i)
        return self.root.prepare()

    cdef int worst(self, int ignored) noexcept:
        """Return the highest status of its elements, apart from one."""
        cdef Py_ssize_t i
        cdef int status, found = laws.OPEN
        for i in range(self.size):
            status = self.root.status[self.parts[i].place]
            found = found if status == ignored else max(found, status)
        return found

    cdef bint absorbs(self) noexcept:
        if self.repeats or self.law < laws.EXPONENTIAL:
            return False
        return self.law > laws.EXPONENTIAL or not self.shifted

    cdef object places(self, Tracked x):
        if self.numbered is None:
            self.numbered = np.arange(self.size).reshape(x.shape)
        return self.numbered

    cdef int select(self, Tracked x, Tracked out, places, bint may_repeat) except -1:
        cdef cnp.ndarray index = np.ascontiguousarray(places, np.intp)
        cdef Py_ssize_t i, size = cnp.PyArray_SIZE(index)
        cdef Form form = self.like(size)
        self.prepare(x)
        for i in range(size):
            form.parts[i] = self.parts[(<cnp.npy_intp*>cnp.PyArray_DATA(index))[i]]
        if may_repeat or self.repeats:
            form.repeats = len({form.parts[i].place for i in range(size)}) < size
        out.noise = form
        if x.book.spared and x.book.spares(x.book.sites.here()):
            out.see()
        return 0

    cdef object follow(self, int code, Tracked x, other, bint swapped, bint weak):
        cdef Book book = x.book
        if x._doubts is not None or (len(book.spared) and book.spares(book.sites.here())):
            return None
        if code >= kernel.LESS:
            if code == kernel.EQUAL or code == kernel.NOT_EQUAL:
                return None
            return self.compared(code, x, other, swapped, weak)
        if code == kernel.LOG or (code == kernel.DIVIDE and swapped):
            if not (book.absorbs and isinstance(other, (float, int))):
                return None
            left, right = (other, x) if swapped else (x, other)
            out = arithmetic(book, code, left, right, weak, True)
            return changed(x, laws.INVERSE if swapped else laws.LOG, other, out)
        if code <= kernel.DIVIDE or code == kernel.NEGATIVE:
            return self.extended(code, x, other, swapped, weak)

    cdef object extended(self, int code, Tracked x, other, bint swapped, bint weak):
        cdef Book book = x.book
        cdef Operand by = operand_of(book, other)
        cdef Py_ssize_t i, size
        cdef cnp.ndarray index = None
        cdef Part* part
        cdef double b
        cdef Slope db
        self.prepare(x)
        if by is None or self.worst(laws.CUT) > laws.NARROWED:
            return None
        out = arithmetic(book, code, other if swapped else x, x if swapped else other, weak, True)
        if type(out) is not Tracked:
            return None
        cdef Tracked result = out
        size = 1 if result.is_number else cnp.PyArray_SIZE(result.boxed)
        if size != self.size:
            if not size or (x.has_tangent and self.absorbs() and not self.worst(-1)):
                return None
            index = np.ascontiguousarray(np.broadcast_to(self.places(x), result.shape), np.intp)
        if not result.is_number:
            by.stretch(result.shape)
        cdef Form form = self.like(size)
        form.repeats |= index is not None
        for i in range(size):
            part, b, db = form.parts + i, by.values[i * by.step], slope_at(by, i)
            part[0] = self.parts[i if index is None else (<cnp.npy_intp*>index.data)[i]]
            form.shifted |= db.tangent != 0 and (code <= kernel.SUBTRACT or part.loc != 0)
            if code == kernel.NEGATIVE or (code == kernel.SUBTRACT and swapped):
                part.loc, part.scale = -part.loc, -part.scale
                part.stretch = mix(book.tape, part.stretch, -1, NONE, 0)
            if code <= kernel.SUBTRACT:
                part.loc += -b if code == kernel.SUBTRACT and not swapped else b
            elif code == kernel.MULTIPLY:
                part.stretch = mix(book.tape, part.stretch, b, db, part.scale)
                part.loc, part.scale = part.loc * b, part.scale * b
            elif code == kernel.DIVIDE:
                part.loc, part.scale = part.loc / b, part.scale / b
                part.stretch = mix(book.tape, part.stretch, 1 / b, db, -part.scale / b)
        if by.moves:
            form.origin = new_origin(book, book.sites.here())
        result.noise = form
        return result

    cdef int use(self, Tracked x) except -1:
        cdef Book book = x.book
        cdef Root root = self.root
        cdef Operand value = operand_of(book, x), kept = None
        cdef Event events[MOST_PARTS]
        cdef Event event
        cdef Py_ssize_t i, noted = 0
        cdef double center = laws.mean_of(self.law)
        cdef Part part
        cdef Slope slope
        cdef bint absorbs = self.absorbs() and x.has_tangent, pooled = self.size > MOST_PARTS
        self.prepare(x)
        if x.has_tangent and (absorbs or self.worst(-1) == laws.ABSORBED):
            kept = output(book, x.shape, True, True)
        for i in range(self.size):
            part, slope = self.parts[i], slope_at(value, i)
            culprit = &root.elements[part.place].culprit
            if root.status[part.place] == laws.CUT:
                reused(book, culprit.site)
            elif root.status[part.place] == laws.ABSORBED:
                if culprit.generation != self.origin.generation:
                    later = culprit.generation > self.origin.generation
                    reused(book, culprit.site if later else self.origin.site)
                slope = NONE
            elif root.status[part.place] == laws.OPEN:
                event = Event(
                    part.scale * (part.z - center), part.loc + part.scale * center,
                    fabs(part.scale), part.scale * part.z, value.values[i], NONE,
                )
                root.status[part.place] = laws.USED
                if absorbs and part.scale != 0 and (slope.tangent or part.stretch.tangent):
                    book.ledger.score(book.row, slope, laws.decay_of(self.law, part.z) / part.scale)
                    book.ledger.score(book.row, part.stretch, -1 / part.scale)
                    event.drift = mix(book.tape, slope, 1, part.stretch, center - part.z)
                    root.status[part.place], culprit[0], slope = laws.ABSORBED, self.origin, NONE
                noted = gather(book, events, noted, &event, pooled)
            else:
                root.status[part.place] = laws.USED
            if kept is not None:
                set_slope(kept, i, slope)
        if not self.repeats:
            book.ledger.note(book.row, root.site, noted, events)
        if kept is not None:
            keep_slopes(x, kept)
        book.work += 200 + 10 * self.size
        return 0

    cdef bint narrows(self, Tracked x, bint moved, bint given) except -1:
        """Say whether a comparison is a draw. Its thresholds are `given`, unless it rounds."""
        self.prepare(x)
        if not self.size or self.worst(laws.CUT) > laws.NARROWED:
            return False
        if moved or (given and (self.law == laws.UNIFORM or x.book.narrows)) or self.worst(-1):
            return True
        return x.has_tangent and not self.absorbs() and any_moves(operand_of(x.book, x))

    cdef object compared(self, int code, Tracked x, other, bint swapped, bint weak):
        cdef Book book = x.book
        cdef Operand cuts = operand_of(book, other), value = operand_of(book, x)
        cdef cnp.ndarray index = None
        if cuts is None:
            return None
        if self.parts == NULL and not self.root.touched and cuts.array is None and (
            laws.tie < cuts.number < 1 - laws.tie
        ):
            self.cut_whole(book, value, cuts)
        elif not self.narrows(x, any_moves(cuts), True):
            return None
        elif value.array is None or cuts.array is None:
            self.narrow(book, value, cuts, max(value.size, cuts.size) * (cuts.size > 0), None, True)
        else:
            if (shape := common_shape(operand_of(book, x), cuts)) is None:
                return None
            if shape != x.shape:
                index = np.ascontiguousarray(np.broadcast_to(self.places(x), shape), np.intp)
            self.narrow(book, value, cuts, cuts.size, index, True)
        if value.array is None and cuts.array is None:
            a, b = (cuts.number, x.number) if swapped else (x.number, cuts.number)
            return decided(book.trace, compare(code, a, b), weak and x.is_weak and is_python(other))
        first, second = x.held(), cuts.number if cuts.array is None else cuts.array
        return coded[code](second, first) if swapped else coded[code](first, second)

    cdef int cut_whole(self, Book book, Operand u, Operand threshold) except -1:
        """Compare all of a draw's uniforms with one number, which is one binomial draw."""
        cdef Py_ssize_t i, below = 0, size = self.size
        cdef double p = threshold.number
        cdef int site = book.sites.here()
        cdef Event event
        for i in range(size):
            below += u.values[i] < p
        self.root.pending, self.root.touched = u.array, True
        self.root.cut, self.root.origin = Cut(p, 0, threshold.own, 0), new_origin(book, site)
        book.ledger.score(book.row, threshold.own, (below - size * p) / (p * (1 - p)))
        if threshold.own.tangent:
            book.expect(site, size * min(p, 1 - p))
        drift = mix(book.tape, threshold.own, size, NONE, 0)
        event = Event(below - size * p, size * p, 1 + size * p, below, below, drift)
        book.work += 1000 + size
        return book.ledger.note(book.row, site, 1, &event)

    cdef int narrow(
        self, Book book, Operand value, Operand thresholds, Py_ssize_t count, cnp.ndarray index,
        bint innovates,
    ) except -1:
        """Compare `count` pairs: of the element that `index` names, and a threshold."""
        cdef Cut few[MOST_PARTS]
        cdef Cut* cuts = &few[0] if count <= MOST_PARTS else <Cut*>allocated(count, sizeof(Cut))
        cdef Event events[MOST_PARTS]
        cdef Event event
        cdef Py_ssize_t i, k, noted = 0
        cdef Origin origin = new_origin(book, book.sites.here())
        try:
            # The chances are all taken before any interval changes.
            for i in range(count):
                k = i * value.step if index is None else (<cnp.npy_intp*>index.data)[i]
                cuts[i] = self.cut_at(
                    book, k, slope_at(value, k), thresholds.values[i * thresholds.step],
                    slope_at(thresholds, i),
                )
                event = chance_of(book, self.root, cuts + i, origin, innovates)
                noted = gather(book, events, noted, &event, count > MOST_PARTS)
            for i in range(count):
                confine(book, self.root.elements + cuts[i].place, cuts + i)
        finally:
            if count > MOST_PARTS:
                PyMem_Free(cuts)
        book.work += 200 + 20 * count
        if count > MOST_PARTS:
            events.spread = 1 + events.mean
        return book.ledger.note(book.row, origin.site, noted, events) if innovates else 0

    cdef inline Cut cut_at(
        self, Book book, Py_ssize_t k, Slope own, double threshold, Slope slope
    ) except *:
        cdef Part* part = self.parts + k
        cdef Cut cut = Cut(1, laws.cdf_of(self.law, part.z), NONE, part.place)
        cdef double z = (threshold - part.loc) / part.scale, density
        if part.scale != 0:
            cut.at, density = laws.cdf_of(self.law, z), laws.density_of(self.law, z) / part.scale
            if density != 0:
                density = -density if self.reflected else density
                own = mix(book.tape, own, 1, part.stretch, z - part.z)
                cut.slope = mix(book.tape, slope, density, own, -density)
        if self.reflected:
            cut.at, cut.u = 1 - cut.at, 1 - cut.u
        return cut


cdef inline Event chance_of(
    Book book, Root root, Cut* cut, Origin origin, bint innovates
) except *:
    """Return the draw of whether a uniform lies below a cut, and note that it met one."""
    cdef Element* e = root.elements + cut.place
    if root.status[cut.place] == laws.OPEN:
        root.status[cut.place], e[0] = laws.NARROWED, Element(0, 1, NONE, NONE, origin)
    if cut.slope.tangent:
        root.status[cut.place], e.culprit = laws.CUT, origin
    cdef double width = e.hi - e.lo, chance = (cut.at - e.lo) / width, below = cut.u < cut.at
    cdef Slope drift = NONE
    if e.lo + laws.tie < cut.at < e.hi - laws.tie and innovates:
        drift = mix(book.tape, e.lo_slope, 1 - chance, e.hi_slope, chance)
        drift = mix(book.tape, cut.slope, 1 / width, drift, -1 / width)
        if drift.tangent:
            book.expect(origin.site, min(chance, 1 - chance))
    else:
        chance = below
    return Event(below - chance, chance, 1 + chance, below, below, drift)


cdef inline bint leaves_end(Cut* cut, double end, Slope slope) noexcept:
    """Say whether a cut lies on an end of the interval, and moves away from it."""
    return fabs(cut.at - end) <= laws.tie and fabs(cut.slope.tangent - slope.tangent) > laws.still


cdef inline int confine(Book book, Element* e, Cut* cut) except -1:
    cdef double width = e.hi - e.lo, narrower
    cdef bint below = cut.u < cut.at
    if (
        not isfinite(cut.slope.tangent)
        or leaves_end(cut, e.lo, e.lo_slope)
        or leaves_end(cut, e.hi, e.hi_slope)
    ):
        book.trace.stop(no_score("comparison"))
    if not e.lo + laws.tie < cut.at < e.hi - laws.tie:
        return 0
    narrower = cut.at - e.lo if below else e.hi - cut.at
    book.ledger.score(book.row, cut.slope, (1 if below else -1) / narrower)
    book.ledger.score(book.row, e.lo_slope, 1 / width - below / narrower)
    book.ledger.score(book.row, e.hi_slope, (not below) / narrower - 1 / width)
    if below:
        e.hi, e.hi_slope = cut.at, cut.slope
    else:
        e.lo, e.lo_slope = cut.at, cut.slope
    return 0


cdef inline Py_ssize_t gather(
    Book book, Event* events, Py_ssize_t count, Event* event, bint pooled
) except -1:
    """Keep an event beside the others, or in their pool. Return how many there then are."""
    if not (pooled and count):
        events[count] = event[0]
        return count + 1
    pool(events, event)
    events.drift = mix(book.tape, events.drift, 1, event.drift, 1)
    return 1


cdef bint any_moves(Operand x) noexcept:
    cdef Py_ssize_t i
    for i in range(x.size if x.moves else 0):
        if slope_at(x, i).tangent != 0:
            return True
    return False


cdef int keep_slopes(Tracked x, Operand kept) except -1:
    x.has_tangent = any_moves(kept)
    x.tangent_number, x.entry = kept.own.tangent, kept.own.entry
    x.boxed_tangent = kept.held_tangents if x.has_tangent else None
    x.entries = kept.held_entries if x.has_tangent else None
    return 0


cdef inline Origin new_origin(Book book, int site) noexcept:
    book.generations += 1
    return Origin(book.generations, site)


cdef int reused(Book book, int site) except -1:
    book.trace.stop(NoiseReused(user_line(), site=book.sites.names[site]))


cdef Form new_form(Tracked x, int law, int site, Py_ssize_t size):
    cdef Form form = Form.__new__(Form)
    form.root = Root.__new__(Root)
    form.root.size, form.root.site, form.size, form.law = size, site, size, law
    form.origin, form.parts = new_origin(x.book, site), &form.one if size == 1 else NULL
    form.rank = form.origin.generation + (<long long>(law == laws.UNIFORM) << 62)
    x.noise = form
    return form


cdef int attach(Tracked x, int law, int site, Operand z, Operand loc, Operand scale) except -1:
    """Say that x is a new draw. The operands are numbers, or have its shape."""
    cdef Form form = new_form(x, law, site, z.size)
    cdef Py_ssize_t i
    if z.size != 1:
        form.parts = <Part*>allocated(z.size, sizeof(Part))
    for i in range(z.size):
        form.parts[i] = Part(
            z.values[i], loc.values[i * loc.step], scale.values[i * scale.step], slope_at(scale, i),
            i,
        )
    return 0


cdef int attach_unit(Tracked x, int site) except -1:
    """Say that x is a new draw of uniforms, in C order."""
    cdef Py_ssize_t size = 1 if x.is_number else cnp.PyArray_SIZE(x.boxed)
    cdef Form form = new_form(x, laws.UNIFORM, site, size)
    if size == 1:
        form.one = Part(x.number if x.is_number else x.boxed.item(), 0, 1, NONE, 0)
    elif size <= MOST_PARTS:
        form.prepare(x)
    return 0


cdef object changed(Tracked x, int change, double top, out):
    """Give its form to `out`, a function of x; or return None if it has none."""
    cdef Form old = x.noise, form
    cdef laws.Form made
    cdef Py_ssize_t i
    old.prepare(x)
    if type(out) is not Tracked or x.has_tangent or not old.size:
        return None
    if old.worst(laws.CUT) > laws.NARROWED:
        return None
    cdef Operand value = operand_of(x.book, out)
    form = old.like(old.size)
    for i in range(old.size):
        made = laws.Form(old.law, old.reflected, old.parts[i].loc, old.parts[i].scale)
        if not laws.convert(&made, change, top) or (i and made.reflected != form.reflected):
            return None
        form.law, form.reflected = made.law, made.reflected
        z = (value.values[i] - made.loc) / made.scale
        form.parts[i] = Part(z, made.loc, made.scale, NONE, old.parts[i].place)
    form.rank = old.rank & ((<long long>1 << 62) - 1)
    (<Tracked>out).noise = form
    return out


cdef object searched(Tracked x, table, side):
    """Return where x belongs in a sorted table, by narrowing; or None."""
    cdef Form form = x.noise
    cdef Book book = x.book
    cdef Operand edges = operand_of(book, table), value = operand_of(book, x), cuts
    cdef Py_ssize_t i, k, width
    if edges is None or value is None or edges.array is None or not edges.size:
        return None
    if not form.narrows(x, any_moves(edges), True):
        return None
    out = (<object>edges.array).ravel().searchsorted(x.held(), side)
    cdef bint nearby = edges.size > LONG_TABLE
    if not nearby and value.array is None:
        form.narrow(book, value, edges, edges.size, None, True)
        return out
    cdef cnp.npy_intp[::1] found = np.ravel(out)
    width = 4 if nearby else edges.size
    cuts = output(book, (value.size * width,), edges.moves, False)
    for i in range(cuts.size):
        k = min(max(found[i // 4] + i % 4 - 2, 0), edges.size - 1) if nearby else i % width
        cuts.values[i] = edges.values[k]
        set_slope(cuts, i, slope_at(edges, k))
    form.narrow(book, value, cuts, cuts.size, np.arange(cuts.size) // width, not nearby)
    return out


cdef object rounded(Tracked x, double shift):
    """Narrow x between two steps, at whole numbers plus `shift`. Return its plain value or None."""
    cdef Form form = x.noise
    cdef Operand value = operand_of(x.book, x), cuts
    cdef Py_ssize_t i
    if value is None or not form.narrows(x, False, False):
        return None
    cuts = output(x.book, (2 * value.size,), False, False)
    for i in range(cuts.size):
        cuts.values[i] = floor(value.values[i // 2] - shift) + shift + i % 2
    form.narrow(x.book, value, cuts, cuts.size, np.arange(cuts.size) // 2, False)
    return x.held()
