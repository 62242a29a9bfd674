"""Faster linear layers for inference on a CPU. Each is a context manager; the model is left as it is."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor
from torch.nn.functional import conv2d, gelu, linear, multi_head_attention_forward
from torch.overrides import TorchFunctionMode

from dgsplits.encoders.internals import still_works

# Part of the cache key: raise it whenever int8 would give other embeddings.
INT8_VERSION = 2
_ZERO = 128
# Without VNNI instructions, pairs of products are summed in 16 bits, which larger weights would overflow.
_WEIGHT_LEVELS = 63
_ROTATED_CHANNELS = 32
_PRODUCTS = (linear, conv2d, multi_head_attention_forward, Tensor.matmul)


class OneDnnLinear(TorchFunctionMode):
    """fp32 through oneDNN, in place of torch's default, MKL."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and not kwargs:
            return self.linear(*args)
        return func(*args, **(kwargs or {}))

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return _fp32_linear(inputs, weight, bias)


def _fp32_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_usable = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available() and still_works(_fp32_trial)
    return _onednn_linear(inputs, weight, bias) if is_usable else linear(inputs, weight, bias)


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight.contiguous(), bias, "none", [], "")  # noqa: SLF001


def _fp32_trial() -> tuple[Tensor, Tensor]:
    operands = torch.randn(2, 8), torch.randn(4, 8), torch.randn(4)
    return _onednn_linear(*operands), linear(*operands)


class Bf16Weights(TorchFunctionMode):
    """For use under autocast, which would cast each weight again for every batch. The products are the same."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: dict[tuple[Any, ...], Tensor] = {}

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A model may turn autocast off for a layer that needs fp32.
        if func in _PRODUCTS and torch.is_autocast_enabled("cpu"):
            args = [self._cast(value) for value in args]
        return func(*args, **(kwargs or {}))

    def _cast(self, value: Any) -> Any:
        whole = getattr(value, "_base", None)  # open_clip cuts one parameter into query, key and value at each call
        owner = value if whole is None else whole
        if not isinstance(owner, torch.nn.Parameter):
            return value
        key = (owner, value.storage_offset(), value.shape, value.stride())
        if key not in self.weights:
            self.weights[key] = value.bfloat16()
        return self.weights[key]


class Int8Linear(OneDnnLinear):
    """A scale for each token and each output channel, so an embedding does not depend on its batch."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: dict[int, _PackedWeight] = {}
        self.last: tuple[Tensor, Tensor, Tensor] | None = None  # query, key and value read the same tokens

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is gelu:  # torch's tanh form takes four times as long, and differs by 0.0005 at most
            return gelu(*args)
        return super().__torch_function__(func, types, args, kwargs)

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not isinstance(weight, torch.nn.Parameter) or inputs.dim() < 3 or inputs.shape[1] == 1:
            return super().linear(inputs, weight, bias)  # a pooled output costs little and matters most
        if id(weight) not in self.weights:
            self.weights[id(weight)] = _PackedWeight(weight, bias)
        if self.last is None or self.last[0] is not inputs:
            self.last = (inputs, *_quantize_tokens(inputs.flatten(0, -2)))
        return self.weights[id(weight)].multiply(*self.last[1:]).unflatten(0, inputs.shape[:-1])


class _PackedWeight:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        weight = _rotate(weight)
        scales = weight.abs().amax(1).clamp_min(1e-12) / _WEIGHT_LEVELS
        product_with = _onednn_product if still_works(_int8_trial) else _plain_product
        self.product = product_with((weight / scales[:, None]).round().to(torch.int8), scales)
        self.bias = weight.new_zeros(len(weight)) if bias is None else bias

    def multiply(self, tokens: Tensor, token_scales: Tensor) -> Tensor:
        outputs = self.product(tokens)
        return torch.addcmul(self.bias, outputs, token_scales, out=outputs)


def _onednn_product(levels: Tensor, scales: Tensor) -> Callable[[Tensor], Tensor]:
    """`torch._int_mm` is 30 times slower than fp32 on a CPU without AVX-512."""
    packed = torch.ops.onednn.qlinear_prepack(levels, None)
    zero_points = torch.zeros(len(levels), dtype=torch.long)
    return lambda tokens: torch.ops.onednn.qlinear_pointwise(
        tokens, 1.0, _ZERO, packed, scales, zero_points, None, 1.0, 0, torch.float32, "none", [], ""
    )


def _plain_product(levels: Tensor, scales: Tensor) -> Callable[[Tensor], Tensor]:
    """The same whole numbers in fp32, so that the embeddings are still int8's."""
    return lambda tokens: linear(tokens.float() - _ZERO, levels.float()) * scales


def _int8_trial() -> tuple[Tensor, Tensor]:
    tokens = torch.randint(256, (2, 8), dtype=torch.uint8)
    weight = torch.randint(-_WEIGHT_LEVELS, _WEIGHT_LEVELS, (4, 8), dtype=torch.int8), torch.rand(4)
    return _onednn_product(*weight)(tokens), _plain_product(*weight)(tokens)


@cache
def _hadamard(size: int) -> Tensor:
    return torch.tensor(hadamard(size) / size**0.5, dtype=torch.float32)


def _rotate(rows: Tensor) -> Tensor:
    """Spread a transformer's few huge channels over their neighbours, so that they do not set the scale alone.

    Tokens and weights turn alike, which leaves their product as it was.
    """
    size = math.gcd(rows.shape[1], _ROTATED_CHANNELS)
    return _fp32_linear(rows.reshape(-1, size), _hadamard(size)).view(rows.shape)


def _quantize_tokens(rows: Tensor) -> tuple[Tensor, Tensor]:
    rows = _rotate(rows)
    scales = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min(1e-12) / 127
    levels = rows.mul_(1 / scales).add_(_ZERO + 0.5)  # the half makes the cast, which truncates, round
    return levels.to(torch.int16).to(torch.uint8), scales  # torch's direct cast is slower than these two
