"""The code of a checkout that never runs here: all but its algorithms, their registry, and what only those use."""

import ast
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from dgsplits.baselines.hosting.checkout import Checkout
from dgsplits.baselines.hosting.reading import reached


def other_nodes(checkout: Checkout, known: Mapping[str, Any]) -> Iterator[tuple[Path, ast.AST]]:
    """Each with its file, but for the branches that `known` rules out."""
    for file, tree in _other_code(checkout).items():
        launched = checkout.trainers.launched(file, known) if file in checkout.trainers.trainers else {}
        yield from ((file, node) for node in reached(tree, {**launched, **known}))


def name_used_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(str(name)), *_]):
            return name
    return None


def names_reached(names: set[str], definitions: list[Any]) -> set[str]:
    """With those that their definitions use, and so on."""
    names = set(names)
    while found := [definition for definition in definitions if definition.name in names]:
        definitions = [definition for definition in definitions if definition.name not in names]
        names.update(*map(_names_in, found))
    return names


def _names_in(scope: ast.AST) -> set[str]:
    return set(filter(None, map(name_used_by, ast.walk(scope))))


@lru_cache(maxsize=1)
def _other_code(checkout: Checkout) -> dict[Path, ast.Module]:
    """Of the files that the algorithms import, it has the definitions that a script uses too."""
    imported = {_label(statement) for source in checkout.sources for statement in ast.parse(source).body}
    run_here = {*checkout.algorithm_names(), "default_hparams", "random_hparams"}
    trees = checkout.trainers.trees
    statements = [statement for tree in trees.values() for statement in tree.body]
    kept = {statement for statement in statements if _label(statement) not in imported}
    shared: list[Any] = [node for node in statements if hasattr(node, "name") and node.name not in run_here]
    used = names_reached(set().union(*map(_names_in, kept)), [node for node in shared if node not in kept])
    kept.update(node for node in shared if node.name in used)
    return {file: ast.Module([node for node in tree.body if node in kept], []) for file, tree in trees.items()}


def _label(statement: ast.stmt) -> str:
    return getattr(statement, "name", None) or ast.unparse(statement)
