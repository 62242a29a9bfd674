"""A backbone's training pass through torch.compile, checked against the plain route before it is trusted."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from dgsplits.baselines.modeling.folding import has_global_hooks, has_hooks
from dgsplits.errors import DgsplitsError, first_line

Route = Callable[[nn.Module, Tensor], Tensor]
Pass = Callable[[Route], Tensor]  # one pass of a batch through the backbone, by the given route

# The largest difference that passes, as a share of the length of the features, and of the whole gradient.
_TOLERANCES = {"fp32": (0.001, 0.05), "bf16": (0.15, 0.5)}


def plain_route(backbone: nn.Module, inputs: Tensor) -> Tensor:
    return backbone(inputs)


@cache
def _compiled_route() -> Route:
    """One for the process. The weights are its inputs, so every run of the same architecture and batch shares it."""
    return torch.compile(plain_route, dynamic=False, options={"fallback_random": True})  # dropout draws as it would


class Compiler:
    def __init__(self, precision: str) -> None:
        self.tolerances = _TOLERANCES[precision]
        self._checked: set[Any] = set()

    def run(self, backbone: nn.Module, inputs: Tensor, one_pass: Pass) -> Tensor:
        layers = list(backbone.modules())
        weights = [weight for weight in backbone.parameters() if weight.requires_grad]
        if not (weights and torch.is_grad_enabled()) or has_global_hooks() or any(map(has_hooks, layers)):
            return one_pass(plain_route)
        graph = (inputs.shape, len(weights), tuple(layer.training for layer in layers))
        if graph not in self._checked:
            self._check(backbone, weights, one_pass)
            self._checked.add(graph)
        return one_pass(_compiled_route())

    def _check(self, backbone: nn.Module, weights: list[Any], one_pass: Pass) -> None:
        expected = _trial(backbone, weights, one_pass, plain_route)
        try:
            found = _trial(backbone, weights, one_pass, _compiled_route())
        except torch._dynamo.exc.TorchDynamoException as error:  # noqa: SLF001
            raise DgsplitsError(f"The backbone does not compile: {first_line(error)}. Leave compile out.") from error
        for name, ours, plain, most in zip(("features", "gradients"), found, expected, self.tolerances, strict=True):
            difference = float((ours - plain).norm() / plain.norm().clamp(min=1e-12))
            if plain.isfinite().all() and not difference <= most:  # a diverged run is the loss's to report
                raise DgsplitsError(
                    f"The self-check failed: the compiled backbone's {name} differ from the plain ones by "
                    f"{difference:.2g} of their length, and at most {most} passes. Leave compile out."
                )


def _trial(backbone: nn.Module, weights: list[Any], one_pass: Pass, route: Route) -> tuple[Tensor, Tensor]:
    """Features and a gradient. The random state and BatchNorm's statistics are left as they were."""
    buffers = [(buffer, buffer.clone()) for buffer in backbone.buffers()]
    device = weights[0].device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        features = one_pass(route)
    directions = torch.arange(features.numel(), device=device).sin().view_as(features)
    gradients = torch.autograd.grad(features, weights, directions, materialize_grads=True)
    for buffer, before in buffers:
        buffer.data.copy_(before)  # unseen by autograd, which may hold this buffer for an earlier pass
    return features.detach(), torch.cat([gradient.flatten() for gradient in gradients])
