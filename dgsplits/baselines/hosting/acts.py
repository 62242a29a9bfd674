"""What a trainer does to an algorithm: itself, through a name for one of its parts, or in a function that it calls."""

import ast
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from dgsplits.baselines.hosting.reading import Function, dotted, given_to, passed_to, reached
from dgsplits.baselines.hosting.trainers import Trainers, algorithm_names, calls_update

Part = tuple[str, ...]  # `algorithm.optimizer.param_groups` is ("optimizer", "param_groups"), and the whole is ()
_LISTS_ARGUMENT = ("enumerate", "zip", "list", "reversed")
_LISTS_PARTS = ("parameters", "modules", "children", "buffers")
_ONLY_MOVES = ("to", "cuda", "cpu", "compile")


class Verb(Enum):
    CALLS = auto()
    ASKS = auto()  # a call whose result is used
    SETS = auto()
    RETUNES = auto()  # a key of the `hparams` that the algorithm holds, between two updates
    LENDS = auto()  # to code outside the checkout


@dataclass(frozen=True)
class Act:
    verb: Verb
    part: Part
    node: ast.AST
    place: str


def acts_of(trainers: Trainers, file: Path, known: Mapping[str, Any]) -> Iterator[Act]:
    tree = trainers.trees[file]
    wholes = algorithm_names(tree)
    return _Walk(trainers, known).through(file, tree, dict.fromkeys(wholes, ()), trainers.launched(file, known), wholes)


class _Walk:
    def __init__(self, trainers: Trainers, known: Mapping[str, Any]) -> None:
        self.trainers = trainers
        self.known = known
        self.seen: set[tuple[Function, str]] = set()

    def through(
        self, file: Path, scope: ast.AST, holders: dict[str, Part], passed: dict[str, Any], wholes: Collection[str] = ()
    ) -> Iterator[Act]:
        """`holders` name the algorithm or its parts, and `wholes` are those that hold what a trainer trains.

        `passed` are the values of the scope's parameters.
        """
        known = {**passed, **self.known}
        statements = set()
        for node in reached(scope, known):
            if isinstance(node, ast.Expr):
                statements.add(node.value)
            elif isinstance(node, ast.Call):
                yield from self._of_call(file, node, holders, known, node in statements)
            elif isinstance(node, ast.For | ast.While) and wholes and calls_update(node):
                yield from self._of_training_loop(file, node, known)
            for part in _parts_set_by(node, holders, wholes):
                yield Act(Verb.SETS, part, node, self.trainers.place(file, node))
            for name, source in bound_by(node):
                if name in wholes:
                    continue
                if (named := _part_of(source, holders)) is None:
                    holders.pop(name, None)
                else:
                    holders[name] = named

    def _of_training_loop(self, file: Path, loop: ast.AST, known: Mapping[str, Any]) -> Iterator[Act]:
        for node in reached(loop, known):
            match node:
                case ast.Subscript(ast.Name("hparams"), ast.Constant(str(key)), ast.Store()) | ast.Attribute(
                    ast.Name("hparams"), key, ast.Store()
                ):
                    yield Act(Verb.RETUNES, (key,), node, self.trainers.place(file, node))

    def _of_call(
        self, file: Path, call: ast.Call, holders: dict[str, Part], known: Mapping[str, Any], is_statement: bool
    ) -> Iterator[Act]:
        place = self.trainers.place(file, call)
        if called := _part_of(call.func, holders):
            yield Act(Verb.CALLS if is_statement else Verb.ASKS, called, call, place)
            return
        given = [_part_of(value, holders) for value in (*call.args, *(keyword.value for keyword in call.keywords))]
        if all(part is None for part in given):
            return
        functions = list(self.trainers.functions_named(dotted(call.func)[-1]))
        if not functions and not is_statement:
            yield from (Act(Verb.LENDS, part, call, place) for part in given if part)
        for other, function in functions:
            parts = {name: _part_of(value, holders) for name, value in given_to(function, call).items()}
            receivers = {name: part for name, part in parts.items() if part is not None}
            visit = (function, repr({name: part[:2] for name, part in receivers.items()}))  # it may recurse into parts
            if receivers and visit not in self.seen:
                self.seen.add(visit)
                yield from self.through(other, function, receivers, passed_to(function, call, known))


def _part_of(node: ast.expr, holders: Mapping[str, Part]) -> Part | None:
    """None if it is not of the algorithm."""
    match node:
        case ast.Name(name):
            return holders.get(name)
        case ast.Subscript(owner):
            return _part_of(owner, holders)
        case ast.Call(ast.Name(name), [listed, *_]) if name in _LISTS_ARGUMENT:
            return _part_of(listed, holders)
        case ast.Call(ast.Attribute(_, name) as method) if name.endswith(_LISTS_PARTS):
            return _part_of(method, holders)
        case ast.Call(ast.Attribute(owner, name)) if name in _ONLY_MOVES:
            return _part_of(owner, holders)
        case ast.Attribute(owner, name) if (part := _part_of(owner, holders)) is not None:
            return () if (*part, name) == ("module",) else (*part, name)  # as inside a DataParallel
    return None


def bound_by(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Each name, with what its value is taken from."""
    match node:
        case ast.For(target, source) | ast.Assign([target], source):
            names = (name for name in ast.walk(target) if isinstance(name, ast.Name))
            yield from ((name.id, source) for name in names if isinstance(name.ctx, ast.Store))


def _parts_set_by(node: ast.AST, holders: Mapping[str, Part], wholes: Collection[str]) -> Iterator[Part]:
    match node:
        case ast.Assign(_, ast.Call(maker)) if _only_moves(dotted(maker)[-1]):
            targets = []
        case ast.Assign([ast.Name(name)], ast.Call(_, values, keywords)) if name in wholes:
            given = (*values, *(keyword.value for keyword in keywords))
            targets = [value for value in given if _part_of(value, holders) == ()]
        case ast.Assign(written) | ast.Delete(written):
            unpacked = (single for target in written for single in getattr(target, "elts", [target]))
            targets = [target for target in unpacked if not isinstance(target, ast.Name)]
        case ast.AugAssign(target) | ast.AnnAssign(target) if not isinstance(target, ast.Name):
            targets = [target]
        case ast.Call(ast.Name("setattr"), [owner, name, _]):
            targets = [ast.Attribute(owner, str(name.value)) if isinstance(name, ast.Constant) else owner]
        case _:
            targets = []
    return (part for target in targets if (part := _part_of(target, holders)) is not None)


def _only_moves(maker: str) -> bool:
    return maker in _ONLY_MOVES or "DataParallel" in maker
