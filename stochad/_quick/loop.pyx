"""Calls a program for one sample after another, with little more than the call's own cost."""

cimport numpy as cnp
from libc.stdint cimport uint64_t

from stochad._core cimport Traced, as_number
from stochad._kernels.tape cimport Slope
from stochad._quick.book cimport Book
from stochad._quick.draws cimport Stream
from stochad._quick.tracked cimport Operand, Tracked, operand_of, own, slope_at
from stochad._random.running cimport Running, running

cnp.import_array()


def run_samples(samples, Book book not None, Stream stream not None, uint64_t key, uint64_t start):
    """Fill the ledger's rows, and those of `samples`, which is an `estimators.quick.Samples`."""
    cdef Py_ssize_t row, i, at, first_column = 1 + book.ledger.columns
    cdef double[:, ::1] values = None, tangents = None
    cdef Operand x
    cdef Slope slope
    cdef Tracked leaf
    cdef double overhead = -1
    cdef list inputs = samples.inputs, leaves
    cdef tuple args = samples.args
    program, rng, trace, unflatten = samples.program, samples.rng, book.trace, samples.unflatten
    cdef bint lone = samples.lone, plain_number = False
    cdef Running run = running()
    if run is None:
        raise AssertionError("a program is called inside `Running`")
    for row in range(book.ledger.count):
        book.row, run.seeds = row, None
        stream.begin(key, start + row)
        # Only the general path leaves anything in the trace.
        if trace.overhead != overhead or trace.watches_steps or book.trace.noise_escaped:
            samples.begin(start + row)
            overhead = trace.overhead
        if book.tape is not None:
            book.tape.clear()
        point = inputs[0]._clone() if lone else unflatten([each._clone() for each in inputs])
        out = program(point, rng, *args)
        if plain_number and is_one_number(out):
            leaves = [out]
        else:
            leaves = samples.leaves(out)
            plain_number = samples.returns_a_number
        if values is None:
            values, tangents = samples.values, samples.tangents
        at = 0
        for each in leaves:
            if type(each) is Tracked and (leaf := own(book, each)) is not None:
                leaf.see()
            if (x := operand_of(book, each)) is None:
                x = operand_of(book, samples.as_doubles(each))
            if at + x.size > values.shape[1]:
                raise AssertionError("the layout was checked")
            for i in range(x.size):
                slope = slope_at(x, i)
                values[row, at + i], tangents[row, at + i] = x.values[i], slope.tangent
                if slope.entry:
                    book.tape.credit(first_column + at + i, slope.entry, 1)
            at += x.size
        if trace.overhead != overhead or book.tape is not None or book.rare is not None:
            samples.end(row)
        if book.trace.checks or book.trace.refusals:
            book.trace.run_checks()
        book.work += 1500 + 700 * stream.draws


cdef inline bint is_one_number(x) except -1:
    cdef double number = 0
    cdef bint weak = False
    if type(x) is Tracked:
        return (<Tracked>x).is_number
    return not isinstance(x, Traced) and as_number(x, &number, &weak)
