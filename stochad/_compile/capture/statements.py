"""Executes a syntax tree's statements, and calls: a function's code goes where it is called."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from stochad._compile import ir
from stochad._compile.capture import (
    adapted,
    calls,
    choices,
    constants,
    containers,
    flow,
    layouts,
    library,
    numpy_library,
    objects,
    operators,
    samplers,
    source,
)
from stochad._compile.capture.context import PathEnds, Slot, Value, fault, now, require
from stochad._compile.capture.expressions import (
    assign,
    closure,
    enter,
    evaluate,
    for_each,
    get_item,
    holds,
    home_of,
    set_item,
)
from stochad._compile.capture.values import (
    UNDEFINED,
    Bound,
    Choice,
    Closure,
    Frame,
    Primitive,
    described,
    present,
)
from stochad._compile.ir import refuse
from stochad._libraries.adapt import adapt
from stochad._libraries.arrays import ZEROED

#: How often a function may be among its own callers.
MOST_RECURSIONS = 3
_OWN_MODULES = [x.__name__ for x in (library, numpy_library, samplers, *adapted.INLINED)]
_RESULT = "return"


def execute(statements: Sequence[ast.stmt], frame: Frame) -> None:
    for node in statements:
        enter(node, frame)
        _execute(node, frame)


def _execute(node: ast.stmt, frame: Frame) -> None:
    match node:
        case ast.Expr(inner):
            evaluate(inner, frame)
        case ast.Assign(targets, inner):
            x = evaluate(inner, frame)
            for target in targets:
                assign(target, x, frame)
        case ast.AnnAssign(target, _, given):
            if given is not None:
                assign(target, evaluate(given, frame), frame)
        case ast.AugAssign():
            _update(node, frame)
        case ast.If(test, body, otherwise):
            paths = [functools.partial(execute, part, frame) for part in (body, otherwise)]
            flow.branch(holds(test, frame), *paths)
        case ast.While() | ast.For():
            _loop(node, frame)
        case ast.Break() | ast.Continue():
            frame.loop_exits[-1][isinstance(node, ast.Continue)].leave()
        case ast.Return(given):
            now().state[frame, _RESULT] = given and evaluate(given, frame)
            frame.exit.leave()
        case ast.FunctionDef(name):
            function = closure(node, frame)
            for decorator in node.decorator_list[::-1]:
                function = call(evaluate(decorator, frame), function)
            assign(ast.Name(name), function, frame)
        case ast.Assert(test):
            require(holds(test, frame), "fails an assertion" if frame.is_users else _UNUSUAL)
        case ast.Raise():
            fault("raises an exception")
        case ast.Try(body, _, otherwise, []):  # Any exception is a fault, so no handler is needed.
            execute([*body, *otherwise], frame)
        case ast.With([ast.withitem(ast.Call(manager), None)], body) if evaluate(
            manager, frame
        ) is np.errstate and "'raise'" not in ast.dump(node.items[0]):
            execute(body, frame)
        case ast.With([ast.withitem(ast.Call(manager) as made, None)], body) if (
            evaluate(manager, frame) is adapt
        ):
            with evaluate(made, frame):
                execute(body, frame)
        case ast.Match(subject, cases):
            _match(evaluate(subject, frame), cases, frame)
        case ast.Delete([ast.Subscript(owner, key)]):
            call(calls.attribute(evaluate(owner, frame), "pop"), evaluate(key, frame))
        case ast.Delete(targets) if all(isinstance(x, ast.Name) for x in targets):
            for target in targets:
                assign(target, UNDEFINED, frame)
        case ast.Import(names) if all(x.name in sys.modules for x in names):
            for x in names:
                name = x.name if x.asname else x.name.partition(".")[0]
                assign(ast.Name(x.asname or name), sys.modules[name], frame)
        case ast.ImportFrom(str(module), names, 0) if module in sys.modules:
            for x in names:
                assign(ast.Name(x.asname or x.name), getattr(sys.modules[module], x.name), frame)
        case ast.Global():
            refuse("declares a global, which all the samples would share")
        case ast.Pass() | ast.Nonlocal():
            pass
        case _:
            refuse(f"has a statement of the kind {type(node).__name__}")


_UNUSUAL = "calls a function on arguments that its compiled version leaves to the interpreter"


def _update(node: ast.AugAssign, frame: Frame) -> None:
    def updated(x: Value) -> Value:
        y = evaluate(node.value, frame)
        enter(node, frame)
        return operators.update(type(node.op), x, y)

    match node.target:
        case ast.Subscript(owner, place):
            x, key = evaluate(owner, frame), evaluate(place, frame)
            enter(node.target, frame)
            layouts.name(key, None)  # It is used twice.
            set_item(x, key, updated(get_item(x, key)))
        case ast.Attribute(owner, name):
            x = evaluate(owner, frame)
            objects.set_attribute(x, name, updated(calls.attribute(x, name)))
        case target:
            assign(target, updated(evaluate(target, frame)), frame)


def _match(x: Value, cases: Sequence[ast.match_case], frame: Frame) -> None:
    def matches(pattern: ast.pattern) -> ir.Atom:
        match pattern:
            case ast.MatchValue(value):
                return operators.truth(operators.operate(ast.Eq, x, evaluate(value, frame)))
            case ast.MatchSingleton(None):
                return operators.identical(x, None)
            case ast.MatchOr(patterns):
                return functools.reduce(lambda a, b: a | b, map(matches, patterns))
            case ast.MatchAs(None, None):
                return True
        refuse("matches a pattern that is more than a value")

    if cases:
        first, guard = cases[0], cases[0].guard
        test = matches(first.pattern)
        test = flow.branch(test, lambda: holds(guard, frame), lambda: False) if guard else test
        flow.branch(test, lambda: execute(first.body, frame), lambda: _match(x, cases[1:], frame))


def _loop(node: ast.While | ast.For, frame: Frame) -> None:
    broken, names = flow.Join(), source.assigned(node)
    changes: list[Slot] = [(home, name) for name in names if (home := home_of(name, frame))]

    def one_round() -> None:
        frame.loop_exits.append((broken, skipped := flow.Join()))
        with contextlib.suppress(PathEnds):
            execute(node.body, frame)
            skipped.jump()
        frame.loop_exits.pop()
        skipped.arrive()

    def visit(x: Value) -> None:
        assign(node.target, x, frame)  # type: ignore[union-attr]
        one_round()

    def tested() -> None:
        flow.branch(holds(node.test, frame), flow.nothing, ended.leave)  # type: ignore[union-attr]
        one_round()

    with contextlib.suppress(PathEnds):
        if isinstance(node, ast.For):
            items = evaluate(node.iter, frame)
            enter(node, frame)
            for_each(items, visit, changes, frame.is_users)
        else:
            ended = flow.Join()
            rounds = [lambda: flow.repeat(tested, changes, own=frame.is_users)]
            if now().origin in now().hints.peeled:
                rounds.insert(0, tested)
            with contextlib.suppress(PathEnds):
                for part in rounds:
                    enter(node, frame)
                    part()
            ended.arrive()
        execute(node.orelse, frame)
        broken.jump()
    broken.arrive()


def call(function: Value, /, *args: Value, **keywords: Value) -> Value:
    function = adapted.seen(present(function))
    if (other := adapted.captured(function)) is not None:
        return call(other, *args, **keywords)
    match function:
        case Bound() | functools.partial():
            inner = function.function if isinstance(function, Bound) else function.func
            return call(inner, *function.args, *args, **{**function.keywords, **keywords})
        case Primitive():
            return function.function(*args, **keywords)
        case Closure(node, outer, defaults):
            return _inline(node, outer.function, outer, defaults, args, keywords)
        case Choice(items, index):
            paths = [functools.partial(call, x, *args, **keywords) for x in items]
            return choices.switch(index, paths)
        case types.MethodType() if _is_inlined(function.__func__):
            return call(function.__func__, function.__self__, *args, **keywords)
        case types.FunctionType() if _is_inlined(function):
            return inline(function, *args, **keywords)
    if method := objects.special(function, "__call__"):
        return call(method, *args, **keywords)
    if isinstance(function, type) and source.is_users(function) and not constants.is_pure(function):
        return objects.instantiate(function, args, keywords)
    return _call_library(function, args, keywords)


def _is_inlined(function: object) -> bool:
    return source.is_users(function) or getattr(function, "__module__", None) in _OWN_MODULES


def _call_library(function: Any, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    name = getattr(function, "__qualname__", getattr(function, "__name__", described(function)))
    if not isinstance(function, types.BuiltinMethodType) and type(function).__hash__ is None:
        refuse(f"calls {name}")
    if function in calls.ALWAYS:
        return call(calls.ALWAYS[function], *args, **keywords)
    keywords.pop("like", None)
    if constants.is_pure(function) and not {"out", "key"} & keywords.keys():
        deep = getattr(function, "__module__", None) != "builtins"
        try:
            given = [containers.plain(x, deep) for x in args]
            named = {key: containers.plain(x, deep) for key, x in keywords.items()}
        except LookupError:
            pass
        else:
            return constants.compute(ZEROED.get(function, function), given, named)
    if (other := calls.stand_in(function)) is None:
        if not now().calls:
            refuse("has labelled parameters, or resumes a checkpoint of the first version")
        refuse(f"calls {name}, which the compiler doesn't have", wants_constant=True)
    try:
        return call(other, *args, **keywords)
    except TypeError as error:
        raise ir.Uncompilable(
            f"calls {name} with arguments that its compiled version doesn't take",
            ir.WRITER.get().line,
        ) from error


def inline(function: types.FunctionType, /, *args: Value, **keywords: Value) -> Value:
    code = function.__code__
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        refuse(f"calls {function.__name__}, a generator function. Have it return a list")
    names = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    return _inline(source.tree_of(function), function, None, defaults, args, keywords)


def _inline(
    node: source.Function,
    function: types.FunctionType,
    outer: Frame | None,
    defaults: dict[str, Value],
    args: tuple[Value, ...],
    keywords: dict[str, Value],
) -> Value:
    capture, writer = now(), ir.WRITER.get()
    if capture.calls.count(node) >= MOST_RECURSIONS:
        refuse("is a recursive call. Write it as a loop")
    before = capture.calls, capture.node, writer.line
    capture.calls, capture.node = (*capture.origin, node), None
    frame = Frame(source.assigned(node), function, outer)
    frame.exit = flow.Join()
    try:
        for name, x in _arguments(node.args, defaults, args, dict(keywords)).items():
            flow.write(frame, name, x)
        with contextlib.suppress(PathEnds):
            if isinstance(node, ast.Lambda):
                enter(node.body, frame)
                result = evaluate(node.body, frame)
            else:
                result = execute(node.body, frame)  # type: ignore[func-returns-value]
            capture.state[frame, _RESULT] = result
            frame.exit.jump()
        frame.exit.arrive()
        result = flow.resolved(capture.state.pop((frame, _RESULT)))
    finally:
        capture.calls, capture.node, writer.line = before
    for name in () if frame.enclosed else frame.names:
        capture.state.pop((frame, name), None)
    return result


def _arguments(
    spec: ast.arguments,
    defaults: dict[str, Value],
    args: tuple[Value, ...],
    named: dict[str, Value],
) -> dict[str, Value]:
    names = [x.arg for x in (*spec.posonlyargs, *spec.args)]
    found = dict(zip(names, args, strict=False))
    for name in (*names[len(args) :], *(x.arg for x in spec.kwonlyargs)):
        if (x := named.pop(name, defaults.get(name, UNDEFINED))) is UNDEFINED:
            raise TypeError(f"{name} is missing")
        found[name] = x
    if spec.vararg:
        found[spec.vararg.arg] = args[len(names) :]
    if spec.kwarg:
        found[spec.kwarg.arg] = containers.new_dict(named)  # type: ignore[arg-type]
    if (len(args) > len(names) and not spec.vararg) or (named and not spec.kwarg):
        raise TypeError("there are arguments that the function doesn't take")
    return found
