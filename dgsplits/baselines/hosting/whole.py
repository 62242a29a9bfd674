"""Whether `update` and `predict` are the whole of a method, or its own trainer does more."""

import inspect
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from torch import nn

from dgsplits.baselines.hosting.hparams import Hparams
from dgsplits.baselines.hosting.interface import update_arguments
from dgsplits.baselines.hosting.trainers import Call
from dgsplits.baselines.hosting.watching import watched

# These train nothing. SWAD's averaging asks `get_forward_model` for the layers that `predict` uses.
_HARMLESS = {*dir(nn.Module), *dir(dict), "predict", "get_forward_model", "get_last_lr", "item"} - {"apply", "update"}


def unmade_calls(hparams: Hparams, values: Mapping[str, Any], under_any_flags: bool = False) -> dict[str, str]:
    """What its trainer would call of the class and we would not, each with its place."""
    calls = (call for call in _calls(hparams, values, under_any_flags) if not call.is_lent)
    return {text: call.place for call in calls for text in _beyond_ours(hparams, call)}


def lent_optimizers(hparams: Hparams, values: Mapping[str, Any]) -> list[str]:
    """Where its trainer builds something on the class's optimizer, as it would a schedule of the rate."""
    calls = _calls(hparams, values, under_any_flags=False)
    return [call.place for call in calls if call.is_lent and "optim" in call.names[-1]]


def _calls(hparams: Hparams, values: Mapping[str, Any], under_any_flags: bool) -> Iterator[Call]:
    trainers = hparams.checkout.trainers
    arguments = SimpleNamespace if under_any_flags else trainers.arguments
    return trainers.calls({"args": arguments(algorithm=hparams.name), "hparams": watched(dict(values))})


def _beyond_ours(hparams: Hparams, call: Call) -> Iterator[str]:
    first, *rest = call.names
    if call.names == ("update",):
        if more := _further_arguments(hparams, call):
            yield f"update with {', '.join(more)}"
    elif call.names[-1] not in _HARMLESS:
        # A trainer that serves many classes may name what this one lacks.
        is_method = not rest and hasattr(hparams.kind, first)
        changes_attribute = rest and call.is_statement and f"self.{first} =" in hparams.class_source
        if is_method or changes_attribute:
            yield ".".join(call.names)


def _further_arguments(hparams: Hparams, call: Call) -> list[str]:
    kind = hparams.kind
    _, *names = inspect.signature(kind.update).parameters
    given = [*names[: len(call.node.args)], *(keyword.arg for keyword in call.node.keywords)]
    ours = {*update_arguments(kind, [], 0), "unlabeled", "step"}
    more = [name for name in given if name and name not in ours]
    return [name for name in more if name in names or f"'{name}'" in hparams.class_source]  # as a key of its kwargs
