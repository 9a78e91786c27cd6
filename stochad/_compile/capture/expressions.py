"""Evaluates the expressions of a syntax tree, and the loops of its comprehensions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import (
    adapted,
    boxes,
    calls,
    constants,
    containers,
    flow,
    objects,
    operators,
    source,
)
from stochad._compile.capture.arrays import SMALL
from stochad._compile.capture.context import Slot, Value, fault, now
from stochad._compile.capture.operators import truth
from stochad._compile.capture.scalars import cast
from stochad._compile.capture.values import (
    Closure,
    Comprehension,
    Frame,
    Super,
    is_constant,
    present,
)
from stochad._compile.ir import BOOL, INT, Atom, Var, refuse

#: The most expressions that one capture evaluates.
MOST_EVALUATED = 100_000
#: The most keys of a dict comprehension, which must be written out.
MOST_KEYS = 2000
TOO_LONG = "is part of a program too long to compile, once its short loops are written out"


def enter(node: ast.stmt | ast.expr, frame: Frame) -> None:
    """Note that this is the place in the program."""
    now().node = node
    if frame.is_users:
        ir.WRITER.get().line = now().line = f"{frame.function.__code__.co_filename}:{node.lineno}"


def home_of(name: str, frame: Frame | None) -> Frame | None:
    while frame is not None and name not in frame.names:
        frame = frame.outer
    return frame


def lookup(name: str, frame: Frame) -> Value:
    if (home := home_of(name, frame)) is not None:
        return flow.read(home, name)
    function = frame.function
    if name in function.__code__.co_freevars:
        assert function.__closure__ is not None
        return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    for scope in (function.__globals__, vars(builtins)):
        if name in scope:
            return adapted.seen(scope[name])
    fault(flow.NEVER_SET)


def assign(target: ast.expr, x: Value, frame: Frame) -> None:
    match target:
        case ast.Name(name):
            flow.write(home_of(name, frame) or refuse(containers.SHARED), name, x)
        case ast.Tuple(parts) | ast.List(parts):
            for part, item in zip(parts, _unpacked(x, parts), strict=True):
                assign(part.value if isinstance(part, ast.Starred) else part, item, frame)
        case ast.Attribute(owner, name):
            objects.set_attribute(evaluate(owner, frame), _mangled(name), x)
        case ast.Subscript(owner, key):
            set_item(evaluate(owner, frame), evaluate(key, frame), x)


def _mangled(name: str) -> str:
    if name.startswith("__") and not name.endswith("__"):
        refuse("uses an attribute whose name begins with two underscores")
    return name


def _unpacked(x: Value, parts: Sequence[ast.expr]) -> list[Value]:
    x = now().call(list, x) if isinstance(x, Comprehension) else x
    stars = [i for i, part in enumerate(parts) if isinstance(part, ast.Starred)]
    if not stars:
        return containers.items_of(x, len(parts))
    items = containers.items_of(x)
    if (end := len(items) - len(parts) + stars[0] + 1) < stars[0]:
        fault("has a sequence of the wrong length")
    return [*items[: stars[0]], containers.new_list(items[stars[0] : end]), *items[end:]]


def get_item(x: Value, key: Value) -> Value:
    if method := objects.special(x := present(x), "__getitem__"):
        return now().call(method, key)
    computes = isinstance(x, (np.ndarray, str, range)) or type(x).__module__.startswith("pandas")
    if computes:
        with contextlib.suppress(LookupError):
            return constants.compute(operator.getitem, (x, containers.plain(key)))
    return containers.getitem(x, key)


def set_item(x: Value, key: Value, item: Value) -> None:
    if method := objects.special(present(x), "__setitem__"):
        now().call(method, key, item)
    else:
        containers.setitem(x, key, item)


def holds(node: ast.expr, frame: Frame) -> Atom:
    """Evaluate a condition, of whose parts only the truth matters."""
    if isinstance(node, ast.BoolOp):
        return _connect(node, node.values, functools.partial(holds, frame=frame))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return ir.negated(holds(node.operand, frame))
    return truth(evaluate(node, frame))


def _connect(node: ast.BoolOp, parts: Sequence[ast.expr], value: Callable[..., Value]) -> Value:
    first = value(parts[0])
    if len(parts) == 1:
        return first
    paths = (lambda: first), (lambda: _connect(node, parts[1:], value))
    return flow.branch(truth(first), *(paths if isinstance(node.op, ast.Or) else paths[::-1]))


def _chain(x: Value, tests: Sequence[tuple[ast.cmpop, ast.expr]], frame: Frame) -> Value:
    (kind, other), *rest = tests
    y = evaluate(other, frame)
    enter(other, frame)
    now().node = (kind, other)
    found = operators.compare(kind, x, y)
    if not rest:
        return found
    return flow.branch(truth(found), lambda: _chain(y, rest, frame), lambda: found)


def _spread(nodes: Iterable[ast.expr], frame: Frame) -> list[Value]:
    found = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            found += now().call(tuple, evaluate(node.value, frame))
        else:
            found.append(evaluate(node, frame))
    return found


def _pairs(keys: Iterable[Value], nodes: Iterable[ast.expr], frame: Frame) -> dict[Value, Value]:
    """A key of None stands for **."""
    found: dict[Value, Value] = {}
    for key, node in zip(keys, nodes, strict=True):
        name = evaluate(key, frame) if isinstance(key, ast.expr) else key
        x = evaluate(node, frame)
        if key is None:
            found |= {own: containers.getitem(x, own) for own in containers.keys_of(x)}
        else:
            found[containers.constant_key(name)] = x
    return found


def closure(node: source.Function, frame: Frame) -> Closure:
    given, frame.enclosed = node.args, True
    names = [x.arg for x in (*given.posonlyargs, *given.args)]
    pairs = [
        *zip(names[::-1], given.defaults[::-1], strict=False),
        *((x.arg, own) for x, own in zip(given.kwonlyargs, given.kw_defaults, strict=True) if own),
    ]
    defaults = {name: evaluate(own, frame) for name, own in pairs}
    boxes.hold(tuple(defaults.values()))
    return Closure(node, frame, defaults)


def evaluate(node: ast.expr, frame: Frame) -> Value:
    capture = now()
    capture.evaluated += 1
    if capture.evaluated > MOST_EVALUATED:
        refuse(TOO_LONG)
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return lookup(name, frame)
        case ast.Attribute(owner, name):
            x = evaluate(owner, frame)
            enter(node, frame)
            return calls.attribute(x, _mangled(name))
        case ast.Call(ast.Name("super"), []):
            instance = flow.read(frame, frame.function.__code__.co_varnames[0])
            return Super(lookup("__class__", frame), instance)
        case ast.Call(callee, args, keywords):
            function, given = evaluate(callee, frame), _spread(args, frame)
            named = _pairs([x.arg for x in keywords], [x.value for x in keywords], frame)
            enter(node, frame)
            return capture.call(function, *given, **named)
        case ast.Subscript(owner, key):
            operands = evaluate(owner, frame), evaluate(key, frame)
            enter(node, frame)
            return get_item(*operands)
        case ast.BinOp(left, kind, right):
            operands = evaluate(left, frame), evaluate(right, frame)
            enter(node, frame)
            if isinstance(kind, ast.Pow) and isinstance(getattr(right, "op", None), ast.USub):
                return operators.negative_power(*operands)
            return operators.operate(type(kind), *operands)
        case ast.UnaryOp(ast.Not()):
            return cast(holds(node, frame), BOOL, True)
        case ast.UnaryOp(sign, inner):
            x = evaluate(inner, frame)
            enter(node, frame)
            return operators.operate(type(sign), x)
        case ast.Compare(left, kinds, others):
            return _chain(evaluate(left, frame), list(zip(kinds, others, strict=True)), frame)
        case ast.BoolOp():
            return _connect(node, node.values, functools.partial(evaluate, frame=frame))
        case ast.IfExp(test, yes, no):
            paths = [functools.partial(evaluate, part, frame) for part in (yes, no)]
            return flow.branch(holds(test, frame), *paths)
        case ast.NamedExpr(target, inner):
            assign(target, x := evaluate(inner, frame), frame)
            return x
        case ast.Slice():
            parts = node.lower, node.upper, node.step
            return slice(*[part and evaluate(part, frame) for part in parts])
        case ast.Tuple(items):
            return tuple(_spread(items, frame))
        case ast.List(items):
            found = _spread(items, frame)
            enter(node, frame)
            return containers.new_list(found)
        case ast.Set(items) if is_constant(members := tuple(_spread(items, frame))):
            return frozenset(members)
        case ast.Dict(keys, values):
            entries = _pairs(keys, values, frame)
            enter(node, frame)
            return containers.new_dict(entries)
        case ast.Lambda():
            return closure(node, frame)
        case ast.GeneratorExp() | ast.ListComp() | ast.DictComp():
            return _comprehension(node, frame)
    enter(node, frame)
    names = {ast.JoinedStr: "formats a text", ast.Set: "makes a set", ast.SetComp: "makes a set"}
    refuse(names.get(type(node), f"has an expression of the kind {type(node).__name__}"))


def _comprehension(node: ast.GeneratorExp | ast.ListComp | ast.DictComp, frame: Frame) -> Value:
    first = evaluate(node.generators[0].iter, frame)
    enter(node, frame)
    names = tuple(name for x in node.generators for name in source.assigned(x.target))
    items = Comprehension(node, Frame(names, frame.function, frame), first)
    if isinstance(node, ast.GeneratorExp):
        frame.enclosed = True
        return items
    if isinstance(node, ast.ListComp):
        out: Value = containers.new_list()
        for_each(items, lambda x: containers.append(out, x))
    else:
        out = containers.new_dict({})
        for_each(items, lambda pair: containers.setitem(out, *pair))
        now().node = node, dict
        out = now().call(dict, out)
    return out


def for_each(
    items: Value,
    visit: Callable[[Value], object],
    changes: Sequence[Slot] = (),
    own: bool = False,
    unrolls: bool = False,
) -> None:
    """Visit every item. `own` says that this is a `for` statement of the user's."""
    capture = now()
    if isinstance(items, Comprehension):
        if items.consumed or items.frame.loops != tuple(capture.loops):
            refuse("goes through one generator more than once. Make a list of it")
        items.consumed = True
        return _generate(items, 0, visit, changes)
    if method := objects.special(present(items), "__iter__"):
        return for_each(capture.call(method), visit, changes, own)
    series, origin = containers.series(items), capture.origin
    rounds = None if isinstance(count := series.count(), Var) else count
    if rounds is not None and (
        (unrolls and rounds <= MOST_KEYS)
        or series.short
        or rounds <= (1 if own else SMALL)
        or origin in capture.hints.unrolled
    ):
        i = 0
        while i < series.count():
            visit(series.item(i))
            i, capture.node = i + 1, origin[-1]
        return None
    if first := int(bool(rounds) and origin in capture.hints.peeled):
        visit(series.item(0))
        capture.node = origin[-1]
    counter, done = ir.apply("copy", INT, first), flow.Join()
    counter.name = origin

    def body() -> None:
        flow.branch(counter < series.count(), flow.nothing, done.leave)
        visit(series.item(ir.apply("copy", INT, counter)))

    flow.repeat(body, changes, counter, rounds, own)
    return done.arrive()


def _generate(
    items: Comprehension, level: int, visit: Callable[[Value], object], changes: Sequence[Slot]
) -> None:
    node, frame = items.node, items.frame
    if level == len(node.generators):
        if isinstance(node, ast.DictComp):
            visit((evaluate(node.key, frame), evaluate(node.value, frame)))
        else:
            visit(evaluate(node.elt, frame))
        return
    clause = node.generators[level]

    def tested(tests: Sequence[ast.expr]) -> None:
        if not tests:
            return _generate(items, level + 1, visit, changes)
        return flow.branch(holds(tests[0], frame), lambda: tested(tests[1:]), flow.nothing)

    def each(x: Value) -> None:
        assign(clause.target, x, frame)
        tested(clause.ifs)

    given = evaluate(clause.iter, frame) if level else items.source
    now().node = clause
    for_each(
        given,
        each,
        [*changes, *[(frame, name) for name in frame.names]],
        unrolls=isinstance(node, ast.DictComp),
    )
