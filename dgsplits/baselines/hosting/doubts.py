"""Keys that a class reads, and to which its fork may give another value than we do.

We follow only plain writes to `hparams`. So the search starts from the keys, and takes a value under such a name,
in whatever container, for one that may end up there.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.acts import bound_by
from dgsplits.baselines.hosting.hparams import Hparams, plain, with_floats
from dgsplits.baselines.hosting.names import SHARED_KEYS
from dgsplits.baselines.hosting.other_code import other_nodes
from dgsplits.baselines.hosting.reading import dotted, values_of
from dgsplits.baselines.hosting.trainers import flags_of, writes_hparams
from dgsplits.baselines.methods.base import Options

_UNKNOWN = ast.Name("_unknown")


@dataclass(frozen=True)
class Doubt:
    key: str
    place: str
    is_needed: bool  # the class itself asks for the key, we have no value for it, and its one trainer has


def doubts_of(hparams: Hparams, settings: Settings, options: Options) -> list[Doubt]:
    """One for each key that the user has not set."""
    trainers = hparams.checkout.trainers
    values = hparams.of_any_run(settings, options)
    known = hparams.variables(settings, options)
    nodes = list(other_nodes(hparams.checkout, known | {"args": hparams.fixed_arguments()}))
    in_any_run = {node for _, node in other_nodes(hparams.checkout, known)}
    known["args"] = _settled(known["args"], nodes)
    keys = hparams.kept_keys(settings, options)
    in_writes = {inner for _, node in nodes if writes_hparams(node) for inner in ast.walk(node)}
    doubts: dict[str, Doubt] = {}
    for file, node in nodes:
        for key, value in _values_named_by(node, trainers.root):
            if key not in keys or not (node in in_writes or _may_reach_hparams(hparams, file, node, key)):
                continue
            given = plain(values_of({key: value}, known))
            # It rests on the run, as behind `if args.dataset == "VLCS"`, and each run follows it then.
            is_followed = node not in in_any_run and writes_hparams(node) and hparams.is_derived(key)
            if not (given and (is_followed or given[key] == values.get(key))):
                is_needed = key not in values and key in hparams.class_keys and len(trainers.trainers) == 1
                doubts.setdefault(key, Doubt(key, trainers.place(file, node), is_needed))
    for key, place in _stray_flags(hparams, nodes, keys, values):
        doubts.setdefault(key, Doubt(key, place, is_needed=False))
    return list(doubts.values())


def _may_reach_hparams(hparams: Hparams, file: Path, node: ast.AST, key: str) -> bool:
    trainers = hparams.checkout.trainers
    is_for_flag = file not in trainers.scripts and key in trainers.flags  # as a sweep builds a command line
    # Optimizers and logs have an `lr` too, and any object may have an attribute such as `momentum`.
    match node:
        case ast.Assign([target, *_]) | ast.AugAssign(target) | ast.AnnAssign(target):
            if is_for_flag or key in SHARED_KEYS or isinstance(target, ast.Attribute):
                holder = dotted(target)
                return "hparams" in holder or holder[0] not in _other_objects(trainers.trees[file])
    return key not in SHARED_KEYS or isinstance(node, ast.Constant)


@lru_cache(maxsize=64)
def _other_objects(tree: ast.Module) -> set[str]:
    """The variables that a file gives values to, and never one that comes from `hparams`."""
    bound = [pair for node in ast.walk(tree) for pair in bound_by(node)]
    aliases = {name for name, source in bound if "hparams" in ast.unparse(getattr(source, "func", source))}
    return {"self", *dict(bound)} - aliases


def _settled(flags: SimpleNamespace, nodes: list[tuple[Path, ast.AST]]) -> SimpleNamespace:
    """Without those that a script assigns to."""
    stored = (node for _, node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    assigned = {node.attr for node in stored if dotted(node)[0] == "args"} - {"test_envs", "steps", "checkpoint_freq"}
    return SimpleNamespace(**{name: value for name, value in vars(flags).items() if name not in assigned})


def _stray_flags(
    hparams: Hparams, nodes: list[tuple[Path, ast.AST]], keys: set[str], values: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """A flag with a key's name may reach `hparams` together with all the others."""
    trainers = hparams.checkout.trainers
    flags = vars(hparams.fixed_arguments())
    used = {node.attr for _, node in nodes if isinstance(node, ast.Attribute) and dotted(node)[0] == "args"}
    for file, node in nodes:
        for key in keys.intersection(flags_of(node)):
            has_own_use = key in values and key in used and key not in hparams.of_flags
            differs = key not in flags or plain(flags[key]) not in (None, values.get(key))
            if differs and not has_own_use and (file in trainers.scripts or key not in values):
                yield key, trainers.place(file, node)


def _values_named_by(node: ast.AST, root: Path) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _stored(target, value)
        case ast.AugAssign(target) | ast.AnnAssign(target):
            yield from _stored(target, _UNKNOWN)
        case ast.Dict(keys, values):
            named = zip(keys, values, strict=True)
            yield from ((str(key.value), value) for key, value in named if isinstance(key, ast.Constant))
        case ast.Tuple(items) | ast.List(items):  # pairs, or the keys of a loop
            yield from ((str(item.value), _UNKNOWN) for item in items if isinstance(item, ast.Constant))
        case ast.Call(function, arguments, keywords):
            name = dotted(function)[-1]
            if name in ("dict", "update") or "hparams" in map(ast.unparse, arguments[:1]):
                yield from ((keyword.arg, keyword.value) for keyword in keywords if keyword.arg)
            for key, value in pairwise(arguments):
                if isinstance(key, ast.Constant) and name not in ("get", "getattr", "pop", "print", "add_scalar"):
                    yield str(key.value), value
        case ast.Constant(str(text)):
            yield from ((key, ast.Constant(value)) for key, value in _mapping_in(text, root).items())


def _stored(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match target:
        case ast.Subscript(_, ast.Constant(str(key))):
            yield key, value
        case ast.Attribute(owner, key) if dotted(owner)[-1] not in ("self", "args", "algorithm"):
            yield key, value
        case ast.Tuple(targets):
            yield from (pair for single in targets for pair in _stored(single, _UNKNOWN))


def _mapping_in(text: str, root: Path) -> dict[str, Any]:
    """Of JSON, or of the file that the text names. We have followed config.yaml."""
    with suppress(OSError, yaml.YAMLError, TypeError, ValueError):
        if text.endswith((".json", ".yaml", ".yml")) and Path(text) != Path("config.yaml"):
            return with_floats(dict(yaml.safe_load((root / text).read_bytes())))
        if text.lstrip().startswith("{") and ":" in text:
            return with_floats(dict(yaml.safe_load(text)))
    return {}
