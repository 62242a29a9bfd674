"""The two ways to call an algorithm: DomainBed's `update(minibatches)`, and SWAD's `update(x, y, **kwargs)`."""

import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from dgsplits.errors import DgsplitsError, examples


def update_arguments(kind: Any, minibatches: list[tuple[Tensor, Tensor]], step: int) -> dict[str, Any]:
    """By their names in its `update`, after `self`."""
    _, *parameters = inspect.signature(kind.update).parameters.values()
    names = [parameter.name for parameter in parameters]
    if names[:2] == ["x", "y"]:
        arguments: dict[str, Any] = {
            "x": [inputs for inputs, _ in minibatches],
            "y": [labels for _, labels in minibatches],
        }
        takes_step = "step" in names or parameters[-1].kind is inspect.Parameter.VAR_KEYWORD
        return arguments | ({"step": step} if takes_step else {})
    # The second is for unlabelled images of the target, of which there are none.
    arguments = dict(zip(names, (minibatches, None), strict=False))
    return arguments | ({"step": step} if "step" in names else {})


def refuse_other_interface(name: str, kind: Any) -> None:
    if not issubclass(kind, nn.Module):
        raise DgsplitsError(f"{name} cannot be hosted: it is no torch module, as an `Algorithm` is.")
    given = update_arguments(kind, [], 0)
    expected = {
        "__init__": ("input_shape, num_classes, num_domains, hparams", _accepts(kind.__init__, *[None] * 4)),
        "update": ("minibatches, unlabeled) or (self, x, y, **kwargs", given and _accepts(kind.update, **given)),
        "predict": ("x", _accepts(kind.predict, None)),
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


def _accepts(method: Callable[..., Any], /, *values: Any, **named: Any) -> bool:
    try:
        inspect.signature(method).bind(None, *values, **named)
    except TypeError:
        return False
    return True
