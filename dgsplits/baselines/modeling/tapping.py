"""Read the outputs of some layers during a pass, in a way that a compiled backbone can follow."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dgsplits.encoders.model import Tap

# `register_forward_hook` gives each hook a new key, and the compiler would take each step for a new network.
TAP_KEY = -1


@contextmanager
def recording(taps: list[Tap]) -> Iterator[list[Tensor]]:
    """Each tap's output in fp32, channels last. Under CUDA graphs the next step overwrites them."""
    layers: list[Tensor] = []
    for tap in taps:
        _hooks(tap.module)[TAP_KEY] = partial(_record, layers, tap.channel_axis)
    try:
        yield layers
    finally:
        for tap in taps:
            _hooks(tap.module).pop(TAP_KEY, None)


def is_tapped(module: nn.Module) -> bool:
    return TAP_KEY in _hooks(module)


def recorded(modules: Iterable[nn.Module]) -> list[Tensor]:
    """The very list that `recording` gave for the taps among these, if any."""
    return next((_hooks(module)[TAP_KEY].args[0] for module in modules if is_tapped(module)), [])


def _hooks(module: nn.Module) -> dict[int, Any]:
    return module._forward_hooks  # noqa: SLF001


def _record(layers: list[Tensor], axis: int, module: nn.Module, inputs: Any, output: Any) -> None:
    layer = output[0] if isinstance(output, tuple) else output
    layer = layer.to(torch.float32, copy=True)  # a later ReLU may work in place
    layers.append(layer.movedim(axis, -1) if layer.dim() == 4 else layer)
