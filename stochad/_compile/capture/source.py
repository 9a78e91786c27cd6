"""Finds the syntax tree of a function, and makes sure that it is the one that runs."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from typing import TypeAlias

from stochad._compile.ir import Uncompilable
from stochad._errors import LIBRARY_FOLDERS, is_standard

Function: TypeAlias = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef)


def tree_of(function: types.FunctionType) -> Function:
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)  # Notebooks keep their cells there.
    found = _located(code, "".join(linecache.getlines(code.co_filename)))
    if isinstance(found, str):
        raise Uncompilable(found, f"{code.co_filename}:{code.co_firstlineno}")
    return found


@functools.lru_cache(maxsize=256)
def _located(code: types.CodeType, text: str) -> Function | str:
    unread = "defines a function whose source can't be read. Put it in a file or a notebook's cell"
    if (module := _parsed(text)) is None:
        return unread
    line = code.co_firstlineno
    tops = [top for top in module.body if _first_line(top) <= line <= (top.end_lineno or 0)]
    nodes = [
        node
        for top in tops
        for node in ast.walk(top)
        if isinstance(node, (ast.FunctionDef, ast.Lambda))
        and _first_line(node) == line
        and getattr(node, "name", "<lambda>") == code.co_name
        and _covers(node, code)
    ]
    if not nodes:
        return unread
    if not code.co_filename.startswith(LIBRARY_FOLDERS[0]) and not _compiles_to(code, module, tops):
        return "defines a function that differs from its source. Import or run its file again"
    return nodes[-1]  # Of nested lambdas, the innermost.


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _covers(node: Function, code: types.CodeType) -> bool:
    """Tell lambdas that share a line apart, by the columns of their instructions."""
    if not isinstance(node, ast.Lambda):
        return True
    start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno, node.end_col_offset)
    return all(
        start <= (line, column) and (last, stop) <= end
        for line, last, column, stop in code.co_positions()
        if line is not None and stop and (line, column) > (node.lineno, node.col_offset)
    ) and any(start <= (at[0] or 0, at[2] or 0) < end for at in code.co_positions())


def _compiles_to(code: types.CodeType, module: ast.Module, tops: list[ast.stmt]) -> bool:
    """A notebook compiles each statement alone, which gives other instructions than a file."""
    imports = [x for x in module.body if isinstance(x, (ast.Import, ast.ImportFrom))]
    flags = code.co_flags & __future__.annotations.compiler_flag
    for body in ([*imports, *tops], tops, module.body):
        try:
            with warnings.catch_warnings(action="ignore"):
                whole = compile(ast.Module(body, []), code.co_filename, "exec", flags, True)
        except SyntaxError:
            continue
        if code in _inner(whole):
            return True
    return False


def _inner(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _inner(constant)


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Yield what lies within a node, but not within the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.comprehension):  # Its target is its own.
            for part in (child.iter, *child.ifs):
                yield part
                yield from in_scope(part)
            continue
        yield child
        if not isinstance(child, _SCOPES):
            yield from in_scope(child)


@functools.lru_cache(maxsize=1024)
def assigned(node: ast.AST) -> tuple[str, ...]:
    """Return the names that some code binds in its scope."""
    names, outer = dict[str, None](), set[str]()
    for x in (node, *in_scope(node)):
        if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load):
            names[x.id] = None
        elif isinstance(x, (ast.arg, ast.alias)):
            names[x.arg if isinstance(x, ast.arg) else (x.asname or x.name).split(".")[0]] = None
        elif isinstance(x, ast.FunctionDef) and x is not node:
            names[x.name] = None
        elif isinstance(x, ast.Nonlocal):
            outer.update(x.names)
    return tuple(name for name in names if name not in outer)


def is_users(x: object) -> bool:
    """Say whether a function or a class is the user's, and not Python's or a known library's."""
    name = getattr(x, "__module__", None) or ""
    if isinstance(x, types.FunctionType):
        file = x.__code__.co_filename
    elif (file := getattr(sys.modules.get(name), "__file__", "")) in ("", None):
        return name not in sys.builtin_module_names
    return not (is_standard(file) or file.startswith(LIBRARY_FOLDERS) or name.startswith("pandas"))
