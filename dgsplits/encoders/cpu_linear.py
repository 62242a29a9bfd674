"""Faster linear layers for inference on a CPU. Each is a context manager; the model is left as it is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode


class OneDnnLinear(TorchFunctionMode):
    """fp32 through oneDNN. torch's default, MKL, runs at under half that speed on recent AMD CPUs."""

    def __init__(self) -> None:
        super().__init__()
        usable = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
        self.operator = getattr(torch.ops.mkldnn, "_linear_pointwise", None) if usable else None

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and not kwargs:
            return self.linear(*args)
        return func(*args, **(kwargs or {}))

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if self.operator is None:
            return linear(inputs, weight, bias)
        return self.operator(inputs.contiguous(), weight.contiguous(), bias, "none", [], "")


class Int8Linear(OneDnnLinear):
    """A scale for each token and each output channel, so an embedding does not depend on its batch."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: dict[int, tuple[Tensor, Tensor]] = {}

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not isinstance(weight, torch.nn.Parameter) or inputs.dim() < 3 or inputs.shape[1] == 1:
            return super().linear(inputs, weight, bias)  # a pooled output costs little and matters most
        if id(weight) not in self.weights:
            self.weights[id(weight)] = _quantize(weight)
        quantized, weight_scale = self.weights[id(weight)]
        tokens, token_scale = _quantize(inputs.flatten(0, -2))
        outputs = torch._int_mm(tokens, quantized.T).float().mul_(token_scale).mul_(weight_scale.T)
        return (outputs if bias is None else outputs.add_(bias)).unflatten(0, inputs.shape[:-1])


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    scale = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min(1e-12) / 127
    return (rows / scale).round_().to(torch.int8), scale
