"""Follow a script without running it. `known` holds the values of its variables, as far as a run can tell them."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BUILTINS = (bool, int, float, str, list, tuple, dict, len, min, max, round, sorted, vars)


def dotted(node: ast.expr) -> list[str]:
    """The words of `a.b[0].c`. The first is empty where that is no plain name."""
    if isinstance(node, ast.Subscript):
        return dotted(node.value)
    if isinstance(node, ast.Attribute):
        return [*dotted(node.value), node.attr]
    return [node.id if isinstance(node, ast.Name) else ""]


def reached(scope: ast.AST, known: Mapping[str, Any], is_sure: bool = False) -> Iterator[ast.AST]:
    """Its nodes in order, but for the branches that `known` rules out or, with `is_sure`, leaves open."""

    def visit(node: ast.AST, is_inner: bool) -> Iterator[ast.AST]:
        if isinstance(node, Function) and is_inner and node.name not in _names_in(scope):  # nothing can call it
            return
        yield node
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.If):
            truth = _truth_of(node.test, known)
            either = [] if is_sure else [*node.body, *node.orelse]
            children = [node.test, *{True: node.body, False: node.orelse, None: either}[truth]]
        for child in children:
            yield from visit(child, is_inner or isinstance(node, Function | ast.If))

    return visit(scope, is_inner=False)


@lru_cache(maxsize=64)
def _names_in(scope: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(scope) if isinstance(node, ast.Name)}


def _truth_of(test: ast.expr, known: Mapping[str, Any]) -> bool | None:
    if isinstance(test, ast.BoolOp):
        truths = {_truth_of(part, known) for part in test.values}
        decisive = isinstance(test.op, ast.Or)
        if decisive in truths:
            return decisive
        return None if None in truths else not decisive
    with suppress(Exception):
        return bool(value_of(test, known))
    return None


def scope_of(known: Mapping[str, Any]) -> dict[str, Any]:
    """Code in it can reach only `known`, so it can start or write nothing."""
    builtins = {kind.__name__: kind for kind in _BUILTINS}
    return {"__builtins__": builtins, "__name__": "__main__", "json": SimpleNamespace(loads=json.loads), **known}


def value_of(expression: ast.expr, known: Mapping[str, Any]) -> Any:
    return eval(ast.unparse(expression), scope_of(known))


def values_of(expressions: Mapping[str, ast.expr], known: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that rest on something that only the script has."""
    values = {}
    for name, expression in expressions.items():
        with suppress(Exception):
            values[name] = value_of(expression, known)
    return values


def given_to(function: Function, call: ast.Call) -> dict[str, ast.expr]:
    """What the call gives each of its parameters."""
    parameters = [parameter.arg for parameter in function.args.args if parameter.arg != "self"]
    named = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return dict(zip(parameters, call.args, strict=False)) | named


def passed_to(function: Function, call: ast.Call, known: Mapping[str, Any]) -> dict[str, Any]:
    """The known values of its parameters, after lines such as `name = name.lower()`."""
    values = values_of(given_to(function, call), known)
    for statement in function.body:
        names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        rebound = {name.id for name in names if isinstance(name.ctx, ast.Store)}.intersection(values)
        anew = {}
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            anew = values_of({statement.targets[0].id: statement.value}, values) if rebound else {}
        values = {name: value for name, value in values.items() if name not in rebound} | anew
    return values
