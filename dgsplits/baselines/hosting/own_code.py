"""The part of a checkout's code that one algorithm rests on, so that work on another leaves its runs alone."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass

from dgsplits._utils.files import json_digest


@dataclass(frozen=True)
class AlgorithmCode:
    digest: str
    text: str  # of all but the registry
    rivals: Collection[str]

    def may_yet_read(self, key: str, built: Collection[str], is_copied: bool = False) -> bool:
        """Whether code that can still run may read a key, once the constructors of the `built` classes are over."""
        tree = ast.parse(self.text)
        unused = set(self.rivals) - set(built)
        tree.body = [node for node in tree.body if getattr(node, "name", None) not in unused]
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and node.name in built:
                node.body = [member for member in node.body if getattr(member, "name", "") != "__init__"]
        by_name = rf"\b{key}\b" if is_copied else rf"'{key}'|hparams\.{key}\b"
        by_variable = r"hparams(\[|\.get\()(?!'\w+'[],)])|getattr\([\w.]*hparams|\*\*[\w.]*hparams"
        return bool(re.search(f"{by_name}|{by_variable}", ast.unparse(tree)))


def keys_named_in(source: str) -> set[str]:
    """Those that it asks `hparams` for by name."""
    named = re.findall(r"hparams(?:\[|\.get\()'(\w+)'|\bhparams\.([a-zA-Z]\w*)\b(?!\()", source)
    return {key or attribute for key, attribute in named}


def algorithm_code(
    algorithms: str, registry: str, rest: list[str], name: str, rivals: Collection[str]
) -> AlgorithmCode:
    """From the sources of its modules. `rivals` are the checkout's other algorithms, apart from this one's bases."""
    own_registry = ast.unparse(_BranchesOf(name).visit(ast.parse(registry)))
    trees = [ast.parse(source) for source in (algorithms, *rest)]
    _drop_rivals(trees, rivals)
    statements = [ast.unparse(statement) for statement in trees[0].body]
    others = [ast.unparse(tree) for tree in trees[1:]]
    return AlgorithmCode(json_digest([statements, own_registry, others]), "\n".join([*statements, *others]), rivals)


def _drop_rivals(trees: list[ast.Module], rivals: Collection[str]) -> None:
    """A rival stays if any code that stays names it."""
    statements = [statement for tree in trees for statement in tree.body if not _only_lists_algorithms(statement)]
    texts = {statement: ast.unparse(statement) for statement in statements}
    dropped = set(rivals)
    while True:
        kept = {statement for statement in statements if getattr(statement, "name", None) not in dropped}
        named = dropped.intersection(re.findall(r"\w+", "\n".join(texts[statement] for statement in kept)))
        if not named:
            break
        dropped -= named
    for tree in trees:
        tree.body = [statement for statement in tree.body if statement in kept]


def _only_lists_algorithms(statement: ast.stmt) -> bool:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)} == {"ALGORITHMS"}


class _BranchesOf(ast.NodeTransformer):
    """Drops each branch such as `if algorithm == "Other"`, which this algorithm never takes."""

    def __init__(self, name: str) -> None:
        self.name = name

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if self._is_for_others(node.test) else node

    def _is_for_others(self, test: ast.expr) -> bool:
        match test:
            case ast.BoolOp(ast.Or(), tests):
                return all(map(self._is_for_others, tests))
            case ast.Compare(ast.Name("algorithm"), [ast.Eq()], [ast.Constant(other)]):
                return other != self.name
            case ast.Compare(ast.Name("algorithm"), [ast.In()], [ast.List(others) | ast.Tuple(others)]):
                return all(isinstance(other, ast.Constant) and other.value != self.name for other in others)
        return False
