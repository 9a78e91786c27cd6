"""The reverse-mode graph: its nodes, the arrays that refer to them, and the backward pass."""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport calloc, free

from stochad._core cimport (
    Trace, Traced, as_number, compare, current, current_profiler, decided, dtype_of, read_only,
    shape_of,
)
from stochad._kernels cimport elementwise as kernel

import numpy as np

from stochad._core import CODED_UFUNCS, UFUNCS, not_a_sequence
from stochad._errors import TraceError
from stochad._kernels.elementwise import within
from stochad._ops.reductions import summation
from stochad._ops.structural import getitem

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_New(type, int, cnp.npy_intp*, int, cnp.npy_intp*, void*, int, int, void*)

cdef tuple coded = CODED_UFUNCS
cdef enum:  # codes beyond those of the ufuncs
    PART = 100, TOTAL = 101
    SMALL = 4096  # An input up to this size is copied at once; a larger one, if a rule keeps it.
    LARGE = 1 << 16  # Past this many elements, the general rules save memory, and use threads.

#: The bits of `Node.needs`: a path to the leaves that passes no discrete draw; a path to a draw;
#: a path to a slope that may be infinite or missing, from which on the nodes keep all their values.
DIRECT, RANDOM, SUSPECT = 1, 2, 4
cdef int suspect = SUSPECT

cdef object add_up = np.add.reduce
cdef dict ufuncs = UFUNCS, no_params = {}
cdef object float64 = np.float64, multiply = np.multiply, FLOAT64 = np.dtype(np.float64)
cdef Py_ssize_t clock = 0
cdef long double nothing = 0
cdef cnp.npy_intp no_strides[64]
cdef cnp.ndarray latest = np.broadcast_to(0.0, ())  # an outline, which the next is often like

# By code and operand, the slopes of what `array_shortcut` records. Its powers are squares.
cdef kernel.Monomial array_slopes[<int>kernel.POWER + 1][2]
for _operand in range(2):
    for _code in (kernel.ADD, kernel.SUBTRACT, kernel.MULTIPLY):
        array_slopes[_code][_operand] = kernel.monomial_slope(_code, _operand)
    array_slopes[<int>kernel.POWER][_operand] = kernel.monomial_slope(kernel.SQUARE, _operand)


def now():
    """Return a number above that of every node made so far."""
    return clock


cpdef object outline(x):
    """Return zeros of x's shape and dtype that take no memory."""
    global latest
    cdef cnp.npy_intp dims[64]
    cdef int axis
    if cnp.PyArray_CheckExact(x):
        if cnp.PyArray_TYPE(x) != cnp.PyArray_TYPE(latest) or not cnp.PyArray_SAMESHAPE(x, latest):
            latest = PyArray_New(
                cnp.ndarray, cnp.PyArray_NDIM(x), cnp.PyArray_DIMS(x), cnp.PyArray_TYPE(x),
                no_strides, &nothing, 0, 0, NULL,
            )
        return latest
    if not isinstance(x, Traced):
        return x
    shape = shape_of(x)
    for axis in range(len(shape)):
        dims[axis] = shape[axis]
    return PyArray_New(
        cnp.ndarray, len(shape), dims, dtype_of(x).num, no_strides, &nothing, 0, 0, NULL
    )


@cython.final
@cython.trashcan(True)
cdef class Node:
    """One operation in a graph, or a leaf.

    `needs` is a set of bits that says which backward passes have business here. Of `args` and
    `out`, only what the operation's rule reads is kept; the rest are outlines. An operation on
    float64 scalars keeps its slopes instead, and makes no Python objects.
    """

    cdef public object name, grad, out
    cdef public dict params
    cdef public int needs
    cdef public bint freed, pinned
    cdef readonly Py_ssize_t serial
    cdef object operation
    cdef list saved
    cdef tuple inputs
    cdef int code  # of a ufunc whose rule is fused here, or -1
    cdef bint scalar
    cdef Node first, second
    cdef double x, y, dx, dy
    cdef Py_ssize_t visit, position

    def __cinit__(self):
        global clock
        self.serial, self.code = clock, -1
        clock += 1

    def __init__(self, op, args, out, params, parents, int needs):
        self.operation, self.saved, self.out, self.params = op, args, out, params
        self.inputs, self.needs = tuple(parents), needs
        for parent in self.inputs:
            if parent is not None and not isinstance(parent, Node):
                raise TypeError("a node's parents must be nodes")

    cdef inline Py_ssize_t arity(self) noexcept:
        if self.scalar:
            return 1 if self.code >= kernel.NEGATIVE else 2
        return len(self.inputs)

    cdef inline Node parent(self, Py_ssize_t i):
        return (self.second if i else self.first) if self.scalar else <Node>self.inputs[i]

    @property
    def op(self):
        return ufuncs[coded[self.code]] if self.scalar else self.operation

    @property
    def parents(self):
        """For each operand, its node, or None if it is a constant."""
        return tuple([self.parent(i) for i in range(self.arity())])

    @property
    def args(self):
        return [self.x, self.y][:self.arity()] if self.scalar else self.saved

    @property
    def shape(self):
        return () if self.scalar else shape_of(self.out)

    @property
    def dtype(self):
        return FLOAT64 if self.scalar else dtype_of(self.out)

    def refill(self, list args, out):
        """Keep new values for the same operation."""
        self.operation, self.inputs, self.params = self.op, self.parents, self.params or {}
        self.saved, self.out, self.scalar, self.code = args, out, False, -1
        self.needs |= suspect if self.needs else 0


cdef class Recorder(Trace):
    """A reverse-mode trace. `everything` also keeps what re-evaluating a graph needs."""

    cdef public bint everything, pausable, counts

    def leaf(self, value):
        cdef Node node = Node.__new__(Node)
        node.out, node.inputs, node.needs = outline(value), (), DIRECT
        cdef bint plain = cnp.PyArray_CheckExact(value)
        if plain and cnp.PyArray_SIZE(value) <= SMALL:
            return make(self, cnp.PyArray_NewCopy(value, cnp.NPY_CORDER), node)
        return variable(self, value, node, plain)

    def split(self, x):
        """Return an operand's value at this level, and its node if it has a derivative."""
        if type(x) is not Variable or (<Traced>x)._trace is not self:
            return x, None
        cdef Node node = (<Variable>x)._node
        return (<Traced>x).held(), node if node is not None and node.needs else None

    def record(self, op, list operands, list values, out, dict params, int needs=0):
        return record(self, op, operands, values, out, params, -1, needs)


cdef object record(
    Recorder trace, op, list operands, list values, out, dict params, int code, int needs=0
):
    """Return `out` as a Variable whose node says how it came from the operands."""
    cdef Py_ssize_t i, count = len(operands)
    cdef list parents = [None] * count, wanted = [], saved
    cdef Variable source, result = make(trace, out, None)
    cdef Node node
    cdef bint own, read
    cdef int fused_reads = 0  # a bit for each operand that the fused rules will read
    cdef bint floats = trace.counts or (<cnp.dtype>dtype_of(out)).kind == b"f"
    if trace.pausable and trace.paused():
        return trace.lift(out)
    for i in range(count):
        if isinstance(operands[i], Variable) and (<Traced>operands[i])._trace is trace:
            source = <Variable>operands[i]
            parents[i] = source._node
            result.borrowed |= source.borrowed and (out is values[i] or op.moves)
            if source._node is not None and source._node.needs and floats:
                if code >= 0 or op.depends(i):
                    needs |= source._node.needs
                    wanted.append(i)
                    if 0 <= code < PART and array_slopes[code][i].operand != kernel.NO_OPERAND:
                        fused_reads |= 1 << array_slopes[code][i].operand
    if not (needs or trace.everything):
        return result
    kept = op.kept(tuple(wanted), count) if code < 0 else None
    saved = [None] * count
    for i in range(count):
        x = operands[i]
        own = isinstance(x, Variable) and (<Traced>x)._trace is trace
        read = i in kept if code < 0 else fused_reads >> i & 1
        if read or needs & suspect or (trace.everything and parents[i] is None):
            saved[i] = snapshot(trace, values[i], not own or (<Variable>x).borrowed)
        else:
            saved[i] = outline(values[i])
    node = result._node = Node.__new__(Node)
    node.operation, node.saved, node.params, node.inputs = op, saved, params, tuple(parents)
    read = needs & suspect or (code < 0 and count in kept)
    node.out = snapshot(trace, out, False) if read else outline(out)
    node.needs, node.code = needs, code
    return result


cdef object snapshot(Recorder trace, x, bint shared):
    """Return x in a form that nothing the program does later can change."""
    if isinstance(x, Traced):
        return trace.keep(x)
    if shared and cnp.PyArray_CheckExact(x):
        if 0 in (<object>x).strides and cnp.PyArray_SIZE(x):
            distinct = x[tuple([slice(None if stride else 1) for stride in (<object>x).strides])]
            return np.broadcast_to(distinct.copy(), (<object>x).shape)
        return cnp.PyArray_NewCopy(x, cnp.NPY_KEEPORDER)
    return x


cdef Variable make(Trace trace, value, Node node):
    cdef Variable out = Variable.__new__(Variable)
    out._trace, out._node = trace, node
    out.hold(value)
    return out


def variable(Recorder trace not None, value, Node node=None, bint borrowed=False):
    """Wrap a value. A `borrowed` one is the caller's array, and is copied if it must be kept."""
    cdef Variable out = make(trace, value, node)
    out.borrowed = borrowed
    return out


@cython.final
cdef class VariableHooks:
    """What a user's Variables leave to their trace. The stub file says what each one does."""

    cdef object leaf, assign, set_grad, backward, detach

    def __cinit__(self, *, leaf, assign, set_grad, backward, detach):
        self.leaf, self.assign, self.set_grad = leaf, assign, set_grad
        self.backward, self.detach = backward, detach

    def connect(self):
        global hooks
        hooks = self


cdef VariableHooks hooks


cdef class Variable(Traced):
    """An array that records what is computed from it, for reverse-mode differentiation.

    NumPy's functions, operators and methods work on it.

    Parameters
    ----------
    value : number or array
        It is copied. Integers are read as floats if `requires_grad` is true.
    requires_grad : bool
    name : str, optional
        A label for the graph.

    Examples
    --------
    >>> x = sa.Variable([1.0, 2.0])
    >>> np.sum(x**2).backward()
    >>> x.grad
    array([2., 4.])
    """

    cdef readonly Node _node
    cdef bint borrowed

    def __init__(self, value, requires_grad=True, name=None):
        self._trace, value, self._node = hooks.leaf(value, requires_grad, name)
        self.hold(value)

    cdef object shortcut(self, int code, x, y, bint weak):
        cdef Recorder trace = <Recorder>self._trace
        cdef Variable first = None, second = None, out
        cdef double a = 0, b = 0
        cdef bint numbers
        cdef kernel.Local local
        cdef Node node
        if isinstance(x, Traced):
            if (<Traced>x)._trace is not trace:
                return None
            first = <Variable>x
            a, numbers, weak = first.number, first.is_number, weak and first.is_weak
        else:
            numbers = as_number(x, &a, &weak)
        if isinstance(y, Traced):
            if (<Traced>y)._trace is not trace or code == kernel.POWER:
                return None
            second = <Variable>y
            b, numbers, weak = second.number, numbers and second.is_number, weak and second.is_weak
        else:
            numbers = numbers and as_number(y, &b, &weak)
        if not numbers:
            return array_shortcut(trace, code, x, y)
        if code >= kernel.LESS:
            return None if trace.everything else decided(trace, compare(code, a, b), weak)
        if not kernel.scalar_rule(code, a, b, &local) or (trace.pausable and trace.paused()):
            return None
        node = Node.__new__(Node)
        node.scalar, node.code = True, code
        node.x, node.y, node.dx, node.dy = a, b, local.dx, local.dy
        if first is not None and first._node is not None:
            node.first, node.needs = first._node, first._node.needs
        if second is not None and second._node is not None:
            node.second, node.needs = second._node, node.needs | second._node.needs
        out = Variable.__new__(Variable)
        out._trace, out._node = trace, node if node.needs or trace.everything else None
        out.number, out.is_number, out.is_weak = local.value, True, weak
        return out

    cdef object part(self, key):
        if not cnp.PyArray_CheckExact(self.boxed):
            return None
        try:
            out = self.boxed[key]
        except IndexError:
            return None
        params = {"key": (key,)}
        return record(self._trace, getitem, [self], [self.boxed], out, params, PART)

    cdef object total(self):
        if not (cnp.PyArray_CheckExact(self.boxed) and cnp.PyArray_ISFLOAT(self.boxed)):
            return None
        if cnp.PyArray_SIZE(self.boxed) > LARGE:
            return None
        out, params = kernel.plain_sum(self.boxed), {"axes": tuple(range(self.boxed.ndim))}
        if out is None:
            out = add_up(self.boxed, None)
        return record(self._trace, summation, [self], [self.boxed], out, params, TOTAL)

    def _clone(self):
        return variable(self._trace, self.held(), self._node, self.borrowed)

    def _assign(self, value):
        self._alias = None
        self.hold(value)

    @property
    def value(self):
        """The value, as a read-only array. Assigning to it changes a leaf."""
        return read_only(current(self)._value)

    @value.setter
    def value(self, value):
        hooks.assign(self, value)

    @property
    def requires_grad(self):
        """Whether `backward` has anything to do here."""
        x = current(self)
        node = x._node if isinstance(x, Variable) else None
        return node is not None and node.needs != 0

    @property
    def name(self):
        """The label in the graph, or None."""
        return None if self._node is None else self._node.name

    @name.setter
    def name(self, name):
        if self._node is not None:
            self._node.name = None if name is None else str(name)

    @property
    def grad(self):
        """For a leaf, the sum of the gradients that have reached it; otherwise None."""
        return None if self._node is None else self._node.grad

    @grad.setter
    def grad(self, grad):
        hooks.set_grad(self, grad)

    def zero_grad(self):
        """Set the gradient to zeros."""
        self.grad = np.zeros(self.shape)

    def backward(self, grad=None, *, retain_graph=False):
        """Add this array's gradient to `.grad` of the leaves that it was computed from.

        `grad` is the seed, which only a single number can do without. The pass frees what the
        graph saved, unless `retain_graph` is true.
        """
        hooks.backward(self, grad, retain_graph)

    def detach(self):
        """Return a Variable of the same value, which no gradient passes through."""
        return hooks.detach(self)


not_a_sequence(Variable)


cdef object array_shortcut(Recorder trace, int code, x, y):
    """Record +, -, * or a square of plain float arrays of one shape and dtype, and numbers."""
    cdef list operands = [x, y], values = []
    cdef cnp.ndarray model = None
    if code == kernel.POWER:
        if not (type(y) is int or type(y) is float) or y != 2:
            return None
    elif code > kernel.MULTIPLY:
        return None
    for item in operands:
        value = (<Traced>item).held() if isinstance(item, Traced) else item
        values.append(value)
        if not cnp.PyArray_CheckExact(value):
            if isinstance(item, Traced) or not (type(value) is float or type(value) is int):
                return None
        elif model is None:
            model = value
        elif cnp.PyArray_TYPE(value) != cnp.PyArray_TYPE(model):
            return None
        elif not cnp.PyArray_SAMESHAPE(value, model):
            return None
    if model is None or not model.ndim or not cnp.PyArray_ISFLOAT(model):
        return None
    if cnp.PyArray_SIZE(model) > LARGE:
        return None
    if code == kernel.POWER:
        out = kernel.plain_arithmetic(kernel.MULTIPLY, model, model, 1)
    else:
        out = kernel.plain_arithmetic(code, values[0], values[1], 1)
    if out is None:
        out = multiply(model, model) if code == kernel.POWER else coded[code](*values)
    return record(trace, ufuncs[coded[code]], operands, values, out, no_params, code)


cdef object fused_cotangent(Node node, Py_ssize_t i, g):
    """The rules for what the fused paths record. None asks for the general rule."""
    cdef cnp.ndarray like
    if node.code == TOTAL:
        like = node.saved[0]
        product = cnp.PyArray_EMPTY(like.ndim, like.shape, cnp.PyArray_TYPE(like), 0)
        cnp.PyArray_FillWithScalar(product, g)
        return product
    cdef kernel.Monomial slope = array_slopes[node.code][i]
    if slope.operand != kernel.NO_OPERAND:
        return product_of(g, node.saved[slope.operand], slope.factor)
    return g if slope.factor == 1 else product_of(g, slope.factor, 1)


cdef object product_of(g, slope, double factor):
    product = kernel.plain_arithmetic(kernel.MULTIPLY, g, slope, factor)
    if product is not None:
        return product
    product = multiply(g, slope)
    if factor != 1:
        product *= factor
    return product if within(product) else None


cpdef list sort(roots, int needs=0, Py_ssize_t since=0):
    """Return the roots and their ancestors, parents first.

    Ancestors must share a bit with `needs`, unless that is 0. Nodes made before `since` are
    included, but not their parents.
    """
    global clock
    cdef list order = [], stack = []
    cdef Node node, parent
    cdef Py_ssize_t visit = clock + 1
    clock += 1
    for node in roots:
        if node.visit != visit:
            node.visit, node.position = visit, 0
            stack.append(node)
        while stack:
            node = <Node>stack[len(stack) - 1]
            if node.position < node.arity() and node.serial >= since:
                parent = node.parent(node.position)
                node.position += 1
                if parent is not None and parent.visit != visit:
                    if not needs or parent.needs & needs:
                        parent.visit, parent.position = visit, 0
                        stack.append(parent)
            else:
                node.position = len(order)
                order.append(stack.pop())
    return order


def pull_back(list roots, list seeds, rules, int needs, bint retain, Py_ssize_t since=0):
    """Run a backward pass, and return the cotangents of the leaves that it reaches, by node.

    `rules` has `apply(node, g, wanted)`, `add(a, b)`, `finish(node, g)` and `scale(slope, g)`.
    Nodes made before `since` count as leaves.
    """
    cdef list order = sort(roots, needs, since), wanted
    cdef Py_ssize_t count = len(order), edges = 0, at, i, j, k, visit
    cdef Node node, parent
    for node in order:
        edges += node.arity()
    # All that follows the pass is kept here, off the nodes, since other threads may share them.
    cdef list held = [None] * count
    cdef dict found = {}
    cdef double* numbers = <double*>calloc(count + 1, sizeof(double))
    cdef char* has_number = <char*>calloc(2 * count + 1, 1)
    cdef char* owned = has_number + count  # whether the held cotangent may be written to
    cdef Py_ssize_t* targets = <Py_ssize_t*>calloc(edges + len(roots) + 1, sizeof(Py_ssize_t))
    cdef double slope
    profiler = current_profiler()
    try:
        if numbers == NULL or has_number == NULL or targets == NULL:
            raise MemoryError
        at = 0
        for node in order:
            visit = node.visit
            if node.freed and node.serial >= since:
                raise TraceError(
                    "this graph was freed by an earlier backward pass. Compute the result again, "
                    "or call the first backward() with retain_graph=True."
                )
            for i in range(node.arity()):
                parent = node.parent(i)
                reached = parent is not None and parent.visit == visit and parent.needs & needs
                targets[at] = parent.position if reached else -1
                at += 1
        for i in range(len(roots)):
            targets[edges + i] = (<Node>roots[i]).position
        for i in range(len(roots)):
            k = targets[edges + i]
            held[k] = seeds[i] if held[k] is None else rules.add(held[k], seeds[i])

        for k in range(count - 1, -1, -1):
            node, g = <Node>order[k], held[k]
            held[k] = None
            at -= node.arity()
            if type(g) is float64 or type(g) is float:
                numbers[k], has_number[k], g = numbers[k] + <double>g, True, None
            leaf = node.serial < since or (node.operation is None and not node.scalar)
            if g is None and node.scalar and not leaf:
                for i in range(node.arity() if has_number[k] else 0):
                    slope = node.dy if i else node.dx
                    if targets[at + i] >= 0:
                        has_number[targets[at + i]] = True
                        numbers[targets[at + i]] += slope * numbers[k] if slope else 0
            elif g is not None or has_number[k]:
                if has_number[k]:
                    g = float64(numbers[k]) if g is None else rules.add(g, float64(numbers[k]))
                if not (cnp.PyArray_CheckExact(g) or type(g) is float64):
                    g = rules.finish(node, g)
                if leaf:
                    found[node] = g
                elif node.code == PART and targets[at] >= 0 and is_plain(g, held[targets[at]]):
                    add_part(held, targets[at], owned + targets[at], node, g)
                else:
                    wanted = [i for i in range(node.arity()) if targets[at + i] >= 0]
                    if profiler is None or node.scalar:
                        pulled = parts(node, g, wanted, rules)
                    else:
                        name = f"{node.op.name} (backward)"
                        pulled = profiler(name, parts, node, g, wanted, rules)
                    for j in range(len(wanted)):
                        i, part = wanted[j], pulled[j]
                        other = held[targets[at + i]]
                        if part is not None:
                            part = part if other is None else rules.add(other, part)
                            held[targets[at + i]], owned[targets[at + i]] = part, other is not None
                    pulled = part = other = None
            if not (retain or leaf):
                node.freed, node.saved = True, None
                node.out = outline(node.out)
    finally:
        free(numbers)
        free(has_number)
        free(targets)
    return found


cdef inline bint is_plain(g, held) noexcept:
    return not isinstance(g, Traced) and (held is None or cnp.PyArray_CheckExact(held))


cdef int add_part(list held, Py_ssize_t k, char* owned, Node node, g) except -1:
    """Add the cotangent of a slice to that of the whole array, in place."""
    cdef cnp.ndarray like = node.saved[0]
    if held[k] is None:
        kind = cnp.PyArray_TYPE(like) if cnp.PyArray_ISFLOAT(like) else cnp.NPY_DOUBLE
        held[k] = cnp.PyArray_ZEROS(like.ndim, like.shape, kind, 0)
    elif not owned[0]:
        held[k] = held[k].copy()
    owned[0] = True
    view = held[k][node.params["key"]]
    if not kernel.add_into(view, g):
        held[k][node.params["key"]] += g
    return 0


cpdef list parts(Node node, g, list wanted, rules):
    cdef list result = []
    if node.scalar:
        return [rules.scale(node.dy if i else node.dx, g) for i in wanted]
    large = cnp.PyArray_CheckExact(g) and cnp.PyArray_SIZE(g) > LARGE
    if node.code >= 0 and node.code != PART and not (large or isinstance(g, Traced)):
        for i in wanted:
            part = fused_cotangent(node, i, g)
            if part is None:
                break
            result.append(part)
        else:
            return result
    return rules.apply(node, g, wanted)
