"""Where a fork prepares images with other statistics than ImageNet's, which are those that we give its network."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from dgsplits.baselines.hosting.hparams import Hparams
from dgsplits.baselines.hosting.reading import dotted, reached, value_of, values_of
from dgsplits.baselines.hosting.watching import watched
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD

_PREPARES_IMAGES = re.compile("dataset|transform(?!er)")
# A library's call that gives a model's own preparation.
_OF_A_MODEL = re.compile(r"clip\.load|create_model_and_transforms|create_transform|Processor\.from_pretrained")


def other_statistics(hparams: Hparams, values: Mapping[str, Any]) -> Iterator[str]:
    """The places in its code for folders of images."""
    trainers = hparams.checkout.trainers
    for file, tree in trainers.trees.items():
        if not (file.is_relative_to(hparams.checkout.package) and _PREPARES_IMAGES.search(file.stem)):
            continue
        statements = [node for node in tree.body if not _is_other_dataset(node)]
        scope = ast.Module(statements, [])
        assigned = (node for node in ast.walk(scope) if isinstance(node, ast.Assign))
        known = values_of({ast.unparse(node.targets[0]): node.value for node in assigned}, {})
        known["hparams"] = watched(dict(values))
        in_use = set(reached(scope, known))
        for call in (node for node in ast.walk(scope) if isinstance(node, ast.Call)):
            name = ".".join(dotted(call.func))
            is_models = _OF_A_MODEL.search(name) and (call in in_use or name in hparams.class_source)
            if is_models or (name.endswith("Normalize") and call in in_use and not _is_imagenets(call, known)):
                yield trainers.place(file, call)


def _is_other_dataset(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and "ImageFolder" not in ast.unparse(node)


def _is_imagenets(normalize: ast.Call, known: Mapping[str, Any]) -> bool:
    named = {keyword.arg: keyword.value for keyword in normalize.keywords}
    given = [*normalize.args, *(named[name] for name in ("mean", "std") if name in named)][:2]
    with suppress(Exception):
        statistics = [value_of(value, known) for value in given]
        return np.allclose(statistics, [IMAGENET_MEAN, IMAGENET_STD], atol=1e-3)
    return "imagenet" in ast.unparse(normalize).lower()
