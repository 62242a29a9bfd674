"""For methods that take a gradient somewhere other than at the current weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


def trainable(model: nn.Module) -> list[Tensor]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def changeable(model: nn.Module) -> list[Tensor]:
    """The trainable weights and the BatchNorm statistics."""
    return [*trainable(model), *(buffer for buffer in model.buffers() if buffer.is_floating_point())]


def gradients(loss: Tensor, parameters: list[Tensor]) -> list[Tensor]:
    found = torch.autograd.grad(loss, parameters, materialize_grads=True)
    # The fused optimizers need each gradient laid out as its parameter is.
    return [
        gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
        for gradient, parameter in zip(found, parameters, strict=True)
    ]


@contextmanager
def restored(model: nn.Module) -> Iterator[None]:
    """Put the trainable weights and the BatchNorm statistics back afterwards, bit for bit."""
    tensors = changeable(model)
    saved = [tensor.detach().clone() for tensor in tensors]
    try:
        yield
    finally:
        with torch.no_grad():
            torch._foreach_copy_(tensors, saved)
