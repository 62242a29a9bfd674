"""What a class has for others to use. Its fork's other code may do so through any name, so the receiver is ignored."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from dgsplits.baselines.hosting.hparams import Hparams
from dgsplits.baselines.hosting.other_code import name_used_by, names_reached, other_nodes
from dgsplits.baselines.hosting.reading import Function, dotted
from dgsplits.baselines.hosting.trainers import algorithm_names

_CALLED_HERE = {*dir(nn.Module), "update", "predict"}
_OF_OTHERS = {*dir(Tensor), "new_optimizer"}  # SWAD's averaging makes an optimizer for a copy


def members_used_outside(hparams: Hparams, known: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each with a place: one that its own code never reaches, a method called for its effect, or a value set."""
    tree = ast.parse(hparams.class_source)
    functions = [node for owner in tree.body for node in getattr(owner, "body", []) if isinstance(node, Function)]
    methods = {function.name for function in functions} - _CALLED_HERE
    in_use = names_reached(_CALLED_HERE, functions)
    idle = (methods - in_use | _built_parts(tree) - hparams.used_names) - _OF_OTHERS
    state = {name for name in hparams.used_names if name in hparams.set_names or hasattr(hparams.kind, name)}
    state -= _CALLED_HERE | _OF_OTHERS | _built_parts(tree)
    trainers = hparams.checkout.trainers
    for file, node in other_nodes(hparams.checkout, known):
        walked = algorithm_names(trainers.trees[file]) if file in trainers.trainers else set()
        match node:
            case ast.Expr(ast.Call(ast.Attribute(owner, name))):
                is_used = name in methods and name not in _OF_OTHERS
            case ast.Attribute(ast.Name(holder), name) if holder in walked and name not in methods:
                continue  # what a trainer does with this part is known in full
            case ast.Attribute(owner, name, ast.Store()):
                is_used = name in state
            case ast.Attribute(owner, name):
                is_used = name in idle
            case ast.Call(_, [owner, *_]) if name := name_used_by(node) or "":
                is_used = name in idle
            case _:
                continue
        if is_used and ast.unparse(owner) not in ("self", "super()") and dotted(owner)[-1] not in ("args", "hparams"):
            yield name, trainers.place(file, node)


def _built_parts(tree: ast.AST) -> set[str]:
    """Such as a scheduler. A plain value, such as `num_classes`, does nothing for whoever reads it."""
    built = (node for node in ast.walk(tree) if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call))
    return {target.attr for node in built for target in node.targets if isinstance(target, ast.Attribute)}
