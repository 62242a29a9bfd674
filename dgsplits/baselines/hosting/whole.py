"""Whether `update` and `predict` are the whole of a method, or its own trainer does more."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from torch import Tensor, nn

from dgsplits.baselines.hosting.acts import Act, Verb, acts_of
from dgsplits.baselines.hosting.hparams import Hparams
from dgsplits.baselines.hosting.interface import parameters_of, update_arguments
from dgsplits.baselines.hosting.members import members_used_outside
from dgsplits.baselines.hosting.watching import watched

_CHANGING = {name for name in dir(nn.Module) if name.startswith(("register_", "add_", "set_", "apply", "requires_"))}
# These train nothing. SWAD's averaging asks `get_forward_model` for the layers that `predict` uses.
_HARMLESS = (
    {*dir(nn.Module), *dir(dict), "predict", "get_forward_model", "get_last_lr", "item"} - _CHANGING - {"update"}
)
_OF_A_TENSOR = {name for name in dir(Tensor) if not name.endswith("_")}  # `norm`, and not `mul_`


def needed_acts(hparams: Hparams, values: Mapping[str, Any]) -> list[str]:
    """What we would leave out, each with its place. Nothing, if one of its trainers needs no more than we do."""
    trainers = hparams.checkout.trainers
    known = {"args": trainers.arguments(algorithm=hparams.name), "hparams": watched(dict(values))}
    needed = []
    for file in trainers.trainers:
        acts = list(acts_of(trainers, file, known))
        own = _described(hparams, [act for act in acts if _is_sure_change(act)])
        own += _unknown_arguments(hparams, file, values)
        if not own and any(act.part == ("update",) for act in acts):
            return []
        needed += own
    return needed


def possible_acts(hparams: Hparams, values: Mapping[str, Any]) -> Iterator[str]:
    """What any of its trainers may do under any flags, and we do not."""
    trainers = hparams.checkout.trainers
    known = {"args": SimpleNamespace(algorithm=hparams.name), "hparams": watched(dict(values))}
    if not trainers.trainers:
        yield "whatever its training script does, as we recognised none"
    found = []
    for file in trainers.trainers:
        found += _described(hparams, list(acts_of(trainers, file, known)))
        found += _unknown_arguments(hparams, file, values)
    for name, place in members_used_outside(hparams, known):
        if name not in _HARMLESS and not re.search(rf"`{name}\b", " ".join(found)):
            found.append(f"`{name}` at {place}")
    yield from found


def _is_sure_change(act: Act) -> bool:
    """A part that is asked for something, or lent, may only be read, and one that is loaded may only be resumed."""
    if act.part[-1:] == ("load_state_dict",):
        return False
    return act.verb in (Verb.CALLS, Verb.SETS, Verb.RETUNES) or (act.verb is Verb.ASKS and len(act.part) == 1)


def _described(hparams: Hparams, acts: list[Act]) -> list[str]:
    """Each at its first place."""
    places: dict[str, str] = {}
    for act in acts:
        if text := _beyond_ours(hparams, act):
            places.setdefault(text, act.place)
    return [f"{text} at {place}" for text, place in places.items()]


def _beyond_ours(hparams: Hparams, act: Act) -> str | None:
    if not act.part:
        return "a rebuilt algorithm"
    first, *rest = act.part
    name = ".".join(act.part)
    if act.verb is Verb.RETUNES:
        return f"a change of the hyperparameter `{name}`" if name in hparams.class_keys else None
    # A trainer that serves many classes may name what this one lacks.
    if not (hasattr(hparams.kind, first) or first in hparams.used_names or (rest and first in hparams.set_names)):
        return None
    if act.verb is Verb.SETS:
        return f"an assignment to `{name}`"
    if act.verb is Verb.LENDS:
        return f"a schedule or other use of `{name}`" if "optim" in act.part[-1] and not _keeps_rate(act.node) else None
    if act.part == ("update",):
        more = _further_arguments(hparams, act.node)
        return f"`update with {', '.join(more)}`" if more else None
    return f"`{name}`" if _may_change(hparams, act) else None


def _may_change(hparams: Hparams, call: Act) -> bool:
    *owners, method = call.part
    if method == "load_state_dict":  # the whole, an optimizer and a schedule are loaded to resume
        return bool(owners) and not re.search("optim|sched", owners[-1])
    if method in _HARMLESS:
        return False
    if not owners:
        return hasattr(hparams.kind, method)  # a layer is called for its output
    only_reads = method in hparams.used_names or method in _OF_A_TENSOR or method.startswith("get_")
    return call.verb is Verb.CALLS or not only_reads


def _keeps_rate(call: ast.AST) -> bool:
    return bool(re.search(r"LambdaLR\(.*lambda \w+: 1(\.0)?\)$", ast.unparse(call)))


def _further_arguments(hparams: Hparams, call: ast.AST) -> list[str]:
    assert isinstance(call, ast.Call)
    names = parameters_of(hparams.kind)
    values, named = update_arguments(hparams.kind, [], 0)
    given = [*names[len(values) : len(call.args)], *(keyword.arg for keyword in call.keywords)]
    ours = {*names[: len(values)], *named, "unlabeled", "step"}
    more = [name for name in given if name and name not in ours]
    return [name for name in more if name in names or f"'{name}'" in hparams.class_source]  # as a key of its kwargs


def _unknown_arguments(hparams: Hparams, file: Path, values: Mapping[str, Any]) -> list[str]:
    trainers = hparams.checkout.trainers
    return [
        f"the argument `{ast.unparse(value)}` of its constructor at {trainers.place(file, value)}"
        for value in hparams.unknown_arguments(file, values)
    ]
