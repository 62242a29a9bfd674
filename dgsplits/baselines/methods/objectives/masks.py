"""AND-mask and SAND-mask: follow a gradient's entry only where the domains agree on its sign."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines import processes
from dgsplits.baselines.methods.base import Batch, Context, Objective, Options, Space, between, log_uniform
from dgsplits.baselines.methods.objectives.gradient_tools import gradients, trainable
from dgsplits.baselines.modeling.classifier import Classifier

_FEW_ENTRIES = 1e-3


class AndMaskOptions(Options):
    threshold: Annotated[float, Field(ge=0, le=1)] = 1.0
    search: ClassVar[Space] = {"threshold": between(0.5, 1)}


class SandMaskOptions(Options):
    threshold: Annotated[float, Field(ge=0, lt=1)] = 0.5  # DomainBed's 1 masks every entry
    sharpness: PositiveFloat = 10.0
    search: ClassVar[Space] = {"threshold": between(0, 1), "sharpness": log_uniform(-3, 5)}


class AndMask(Objective):
    name = "andmask"
    paper = "Parascandolo et al., Learning Explanations That Are Hard to Vary"
    options_type: ClassVar[type[Options]] = AndMaskOptions
    min_domains = 2
    is_idle: Tensor  # whether it masked almost every entry at the first step

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.register_buffer("is_idle", torch.tensor(False))

    def mask(self, slopes: Tensor) -> Tensor:
        """From one parameter's gradients, with a leading domain axis."""
        return (_agreement(slopes) >= self.options.threshold).float()

    def backward(self, model: Classifier, batch: Batch) -> Tensor:
        parameters = trainable(model)
        losses = []
        by_domain = []
        for inputs, labels in batch.each_domain():
            loss = cross_entropy(model(inputs), labels)
            losses.append(loss.detach())
            by_domain.append(gradients(loss, parameters))
            processes.average(by_domain[-1])
        for parameter, own in zip(parameters, zip(*by_domain, strict=True), strict=True):
            slopes = torch.stack(own)
            mask = self.mask(slopes)
            parameter.grad = own[0].copy_(mask * slopes.mean(0) / (mask.mean() + 1e-10))  # in the parameter's layout
        if batch.step == 0:
            shares = torch.stack([slopes.count_nonzero() / slopes.numel() for slopes in by_domain[0]])
            self.is_idle.copy_(shares.max() < _FEW_ENTRIES)
        return torch.stack(losses).mean()


class SandMask(AndMask):
    name = "sandmask"
    paper = (
        "Shahtalebi et al., SAND-mask: An Enhanced Gradient Masking Strategy for the Discovery of Invariances in "
        "Domain Generalization"
    )
    options_type = SandMaskOptions

    def mask(self, slopes: Tensor) -> Tensor:
        margin = _agreement(slopes) - self.options.threshold
        return torch.tanh(self.options.sharpness * margin / slopes.var(0)).clamp(min=0).nan_to_num(1e-17)


def _agreement(slopes: Tensor) -> Tensor:
    return slopes.sign().mean(0).abs()
