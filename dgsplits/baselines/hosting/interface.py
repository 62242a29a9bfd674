"""The two ways to call an algorithm: DomainBed's `update(minibatches)`, and SWAD's `update(x, y, **kwargs)`."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from torch import Tensor, nn

from dgsplits.errors import DgsplitsError, examples

Arguments = tuple[tuple[Any, ...], dict[str, Any]]  # by position, and by name
USUAL_ARGUMENTS = ("input_shape", "num_classes", "num_domains", "hparams")
_STARRED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def parameters_of(kind: Any) -> list[str]:
    """The named ones of its `update`. One that only passes `*args` or `**kwargs` on has those of its base."""
    named: list[str] = []
    for base in (base for base in kind.__mro__ if "update" in vars(base)):
        own = list(inspect.signature(base.update).parameters.values())
        named += [parameter.name for parameter in own[1:] if parameter.kind not in _STARRED][len(named) :]
        if named and all(parameter.kind is not Parameter.VAR_POSITIONAL for parameter in own):
            break
    return named


def update_arguments(kind: Any, minibatches: list[tuple[Tensor, Tensor]], step: int) -> Arguments:
    """As its own trainer gives them: DomainBed's by position, and SWAD's by name."""
    names = parameters_of(kind)
    if names[:2] == ["x", "y"]:
        batch: dict[str, Any] = {"x": [inputs for inputs, _ in minibatches], "y": [labels for _, labels in minibatches]}
        takes_names = accepts(kind.update, **batch, **_stepped(names, step))
        values, named = ((), batch) if takes_names else (tuple(batch.values()), {})
        takes_step = accepts(kind.update, *values, **named, step=step)
        return values, named | ({"step": step} if takes_step else {})
    # The second is for unlabelled images of the target, of which there are none.
    stepped = _stepped(names, step)
    takes_second = len(names) != 1 and accepts(kind.update, None, None, **stepped)
    return (minibatches, None) if takes_second else (minibatches,), stepped


def _stepped(names: list[str], step: int) -> dict[str, Any]:
    return {"step": step} if "step" in names else {}


def refuse_other_interface(name: str, kind: Any, is_given_more: bool) -> None:
    """If its constructor `is_given_more` by its trainer, that call is known to fit."""
    if not issubclass(kind, nn.Module):
        raise DgsplitsError(f"{name} cannot be hosted: it is no torch module, as an `Algorithm` is.")
    values, named = update_arguments(kind, [], 0)
    expected = {
        "__init__": (", ".join(USUAL_ARGUMENTS), is_given_more or accepts(kind.__init__, *USUAL_ARGUMENTS)),
        "update": ("minibatches, unlabeled) or (self, x, y, **kwargs", accepts(kind.update, *values, **named)),
        "predict": ("x", accepts(kind.predict, None)),
    }
    for method, (parameters, fits) in expected.items():
        if not fits:
            found = inspect.signature(getattr(kind, method))
            raise DgsplitsError(f"{name} cannot be hosted: its {method} takes {found}, not (self, {parameters}).")
    if views := getattr(kind, "transforms", None):
        raise DgsplitsError(
            f"{name} cannot be hosted: its `transforms` ask for {examples(views)}, and we give only x and y. "
            "Make those from x in its update."
        )


def accepts(method: Callable[..., Any], /, *values: Any, **named: Any) -> bool:
    try:
        inspect.signature(method).bind(None, *values, **named)
    except TypeError:
        return False
    return True
