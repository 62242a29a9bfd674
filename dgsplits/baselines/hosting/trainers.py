"""Read a checkout's training scripts, which never run here, for what they do beside `update` and `predict`."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_BUILTINS = {kind.__name__: kind for kind in (bool, int, float, str, list, tuple, len, min, max, round, sorted)}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Call:
    """As in `algorithm.scheduler.step()`, whose `names` are `scheduler` and `step`."""

    names: tuple[str, ...]
    node: ast.Call
    place: str
    is_statement: bool  # its result is not used, so it is there to change something
    is_lent: bool = False  # the attribute is not called, but handed to other code


class Trainers:
    """A trainer is a file that calls an algorithm's `update`. A launcher makes the `hparams` for one that it imports.

    `known` holds the values of their variables, such as `args` and `hparams`, as far as a run can tell them.
    """

    def __init__(self, root: Path, texts: Mapping[Path, str]) -> None:
        self.root = root
        self.trees = dict(_parsed(texts))
        self.trainers = [file for file, tree in self.trees.items() if _calls_update(tree)]
        imported = "|".join(rf"import.*\b{file.stem}\b|\b{file.stem} import" for file in self.trainers)
        launchers = [file for file in self.trees if "default_hparams(" in texts[file] and file not in self.trainers]
        self.scripts = [file for file in launchers if imported and re.search(imported, texts[file])] + self.trainers

    def arguments(self, **given: Any) -> SimpleNamespace:
        """`args`, with the defaults of their flags."""
        nodes = (node for file in self.scripts for node in ast.walk(self.trees[file]))
        return SimpleNamespace(**dict(filter(None, map(_flag_default, nodes))) | given)

    def assigned(self, known: Mapping[str, Any]) -> dict[str, Any]:
        """What they are sure to put in `hparams`."""
        values = {}
        for file in self.scripts:
            for node in _reached(self.trees[file], known, is_sure=True):
                match node:
                    case ast.Assign([ast.Subscript(ast.Name("hparams"), ast.Constant(str(key)))], value):
                        pass
                    case ast.Assign([ast.Attribute(ast.Name("hparams"), key)], value):
                        pass
                    case _:
                        continue
                with suppress(Exception):  # it rests on something that only their script has
                    values[key] = _value_of(value, known)
        return values

    def calls(self, known: Mapping[str, Any]) -> Iterator[Call]:
        """All that they may call of the algorithm, themselves or in a function that they hand it to."""
        for file in self.trainers:
            tree = self.trees[file]
            yield from self._calls_in(file, tree, _algorithm_names(tree), known, set())

    def _calls_in(
        self, file: Path, scope: ast.AST, holders: set[str], known: Mapping[str, Any], seen: set[ast.AST]
    ) -> Iterator[Call]:
        nodes = list(_reached(scope, known))
        statements = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in (node for node in nodes if isinstance(node, ast.Call)):
            place = f"{file.relative_to(self.root)}:{node.lineno}"
            holder, *names = _dotted(node.func)
            if holder in holders and names:
                yield Call(tuple(names), node, place, node in statements)
                continue
            for owner, *lent in map(_dotted, [*node.args, *(keyword.value for keyword in node.keywords)]):
                if owner in holders and lent and node not in statements:
                    yield Call(tuple(lent), node, place, is_statement=False, is_lent=True)
            for other, function in self._functions_named([holder, *names][-1]):
                if function not in seen and (receivers := _receivers(function, node, holders)):
                    seen.add(function)
                    yield from self._calls_in(other, function, receivers, known, seen)

    def _functions_named(self, name: str) -> Iterator[tuple[Path, _Function]]:
        for file, tree in self.trees.items():
            classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
            for node in [*tree.body, *(member for owner in classes for member in owner.body)]:
                if isinstance(node, _Function) and node.name == name:
                    yield file, node


def _parsed(texts: Mapping[Path, str]) -> Iterator[tuple[Path, ast.Module]]:
    for file, text in texts.items():
        with suppress(SyntaxError, ValueError):  # then it trains nothing
            yield file, ast.parse(text)


def _dotted(node: ast.expr) -> list[str]:
    """The words of `a.b.c`. The first is empty where that is no plain name."""
    if isinstance(node, ast.Attribute):
        return [*_dotted(node.value), node.attr]
    return [node.id if isinstance(node, ast.Name) else ""]


def _algorithm_names(tree: ast.Module) -> set[str]:
    """The variables that hold an algorithm."""
    made = [node for node in ast.walk(tree) if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)]
    makers = {ast.unparse(node.targets[0]): ast.unparse(node.value.func) for node in made}  # type: ignore[attr-defined]
    classes = {name for name, maker in makers.items() if maker.endswith("get_algorithm_class")}
    return {"algorithm"} | {name for name, maker in makers.items() if maker in classes or "algorithm_class(" in maker}


def _calls_update(tree: ast.Module) -> bool:
    updates = {f"{name}.update" for name in _algorithm_names(tree)}
    return any(isinstance(node, ast.Call) and ast.unparse(node.func) in updates for node in ast.walk(tree))


def _receivers(function: _Function, call: ast.Call, holders: set[str]) -> set[str]:
    """The parameters that the call gives an algorithm to."""
    parameters = [parameter.arg for parameter in function.args.args if parameter.arg != "self"]
    given = [*zip(parameters, call.args, strict=False), *((keyword.arg, keyword.value) for keyword in call.keywords)]
    return {name for name, value in given if name and isinstance(value, ast.Name) and value.id in holders}


def _flag_default(node: ast.AST) -> tuple[str, Any] | None:
    match node:
        case ast.Call(ast.Attribute(_, "add_argument"), [*_, ast.Constant(str(flag))], keywords):
            options = {keyword.arg: keyword.value for keyword in keywords}
            with suppress(ValueError):  # it is no literal
                action, name = (ast.literal_eval(options.get(key, "''")) for key in ("action", "dest"))
                unset = {"store_true": "False", "store_false": "True"}.get(action, "None")
                return name or flag.lstrip("-").replace("-", "_"), ast.literal_eval(options.get("default", unset))
    return None


def _reached(scope: ast.AST, known: Mapping[str, Any], is_sure: bool = False) -> Iterator[ast.AST]:
    """Its nodes, but for the branches that `known` rules out or, with `is_sure`, leaves open."""
    named = {node.id for node in ast.walk(scope) if isinstance(node, ast.Name)}

    def visit(node: ast.AST, is_inner: bool) -> Iterator[ast.AST]:
        if isinstance(node, _Function) and is_inner and node.name not in named:  # nothing can call it
            return
        yield node
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.If):
            truth = _truth_of(node.test, known)
            either = [] if is_sure else [*node.body, *node.orelse]
            children = [node.test, *{True: node.body, False: node.orelse, None: either}[truth]]
        for child in children:
            yield from visit(child, is_inner or isinstance(node, _Function | ast.If))

    return visit(scope, is_inner=False)


def _truth_of(test: ast.expr, known: Mapping[str, Any]) -> bool | None:
    if isinstance(test, ast.BoolOp):
        truths = {_truth_of(part, known) for part in test.values}
        decisive = isinstance(test.op, ast.Or)
        if decisive in truths:
            return decisive
        return None if None in truths else not decisive
    with suppress(Exception):
        return bool(_value_of(test, known))
    return None


def _value_of(expression: ast.expr, known: Mapping[str, Any]) -> Any:
    """It can reach only `known`, so it can start or write nothing."""
    return eval(ast.unparse(expression), {"__builtins__": _BUILTINS, "__name__": "__main__", **known})
