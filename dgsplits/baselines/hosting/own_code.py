"""The part of a checkout's code that one algorithm rests on, so that work on another leaves its runs alone."""

import ast
import re
from collections.abc import Collection

from dgsplits._utils.files import json_digest


def algorithm_digest(algorithms: str, registry: str, rest: list[str], name: str, rivals: Collection[str]) -> str:
    """From the sources of its modules. `rivals` are the checkout's other algorithms, apart from this one's bases."""
    own_registry = ast.unparse(_BranchesOf(name).visit(ast.parse(registry)))
    return json_digest([_without_rivals(algorithms, rivals, rest), own_registry, rest])


def _without_rivals(source: str, rivals: Collection[str], rest: list[str]) -> list[str]:
    """A rival stays if any code that stays names it."""
    statements = [statement for statement in ast.parse(source).body if not _only_lists_algorithms(statement)]
    texts = [(getattr(statement, "name", None), ast.unparse(statement)) for statement in statements]
    dropped = set(rivals)
    while True:
        kept = [text for name, text in texts if name not in dropped]
        named = dropped.intersection(re.findall(r"\w+", "\n".join([*kept, *rest])))
        if not named:
            return kept
        dropped -= named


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
