"""One recorded call of a function, from which cotangents can be pulled back."""

cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject

from stochad._core cimport Trace, Traced, dtype_of, shape_of

import numpy as np

from stochad import _trees as trees
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._graph import outline
from stochad._modes.reverse import ReverseTrace, backward
from stochad._ops.base import tangent_dtype
from stochad._transforms.arguments import keeping_labels

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t references "Py_REFCNT"(PyObject*)


cdef class Recording:
    """The graph of `f(point)`."""

    cdef readonly object structure, out_structure, aux
    cdef readonly list leaves, values
    cdef list sources, roots

    def __init__(self, f, point, bint has_aux=False):
        cdef Trace trace = ReverseTrace()
        leaves, self.structure = trees.flatten(point)
        f = keeping_labels(f, leaves)
        self.leaves = [trees.parameter(leaf) for leaf in leaves]
        self.values, self.roots = [], []
        trace.open()
        try:
            inputs = [trace.leaf(leaf) for leaf in self.leaves]
            self.sources = [x._node for x in inputs]
            out = f(self.structure.unflatten(inputs))
            if has_aux:
                if not (isinstance(out, (tuple, list)) and len(out) == 2):
                    raise InvalidTypeError("with has_aux, the function must return (value, aux)")
                out, aux = out
                leaves, structure = trees.flatten(aux)
                self.aux = structure.unflatten([without_graph(trace, leaf) for leaf in leaves])
            outputs, self.out_structure = trees.flatten(out)
            for x in outputs:
                value, node = trace.split(trees.real(x, "the function's result"))
                self.values.append(value)
                self.roots.append(node)
        finally:
            trace.close()
        trace.run_checks()

    def hand_over(self):
        """Return the function's result, and keep only its outline."""
        cdef list results = []
        for i in range(len(self.values)):
            alone = references(PyList_GET_ITEM(self.values, i)) == 1
            x, self.values[i] = self.values[i], outline(self.values[i])
            results.append(x if alone and owns_data(x) else trees.result(x))
        return self.out_structure.unflatten(results)

    def pull(self, seeds, bint retain=True):
        """Return the cotangent of each leaf, from a seed or None for each output."""
        cdef list roots = [], given = [], results = []
        for node, seed in zip(self.roots, seeds, strict=True):
            if node is not None and seed is not None:
                roots.append(node)
                given.append(seed)
        cdef dict found = backward(roots, given, retain=retain)
        cdef set taken = {id(seed) for seed in given}
        for leaf, node in zip(self.leaves, self.sources):
            g = found[node] if node in found else np.zeros(shape_of(leaf), dtype_of(leaf))
            results.append(g if owns_data(g) and id(g) not in taken else trees.result(g))
            taken.add(id(g))
        return results

    def gradient(self):
        """Return the value and gradient of a function that gave one number, and free the graph."""
        if not self.out_structure.is_leaf() or shape_of(self.values[0]):
            got = self.out_structure.unflatten([shape_of(x) for x in self.values])
            raise InvalidValueError(
                f"a gradient needs a function that returns one number, not shape {got}. Sum the "
                "result, or use jacobian() or has_aux=True."
            )
        seed = tangent_dtype(self.values[0]).type(1)
        return trees.result(self.values[0]), self.structure.unflatten(self.pull([seed], False))


cdef bint owns_data(x) noexcept:
    """So does a view of the whole of an array that nothing else refers to, as after a reshape."""
    if not (cnp.PyArray_CheckExact(x) and cnp.PyArray_NDIM(x) and cnp.PyArray_ISWRITEABLE(x)):
        return False
    cdef PyObject* base = cnp.PyArray_BASE(x)
    if base == NULL:
        return cnp.PyArray_CHKFLAGS(x, cnp.NPY_ARRAY_OWNDATA)
    return (
        references(base) == 1
        and owns_data(<object>base)
        and cnp.PyArray_IS_C_CONTIGUOUS(x)
        and cnp.PyArray_NBYTES(x) == cnp.PyArray_NBYTES(<object>base)
    )


cdef object without_graph(trace, leaf):
    if not isinstance(leaf, Traced):
        return leaf
    return trees.result(trace.split(trees.real(leaf, "aux"))[0])
