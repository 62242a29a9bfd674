"""Fish: take a step on each domain in turn, and keep part of the way that they went."""

from collections.abc import Callable
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Objective, Options, Space, one_of
from dgsplits.baselines.methods.objectives.gradient_tools import changeable
from dgsplits.baselines.modeling.classifier import Classifier


class FishOptions(Options):
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    search: ClassVar[Space] = {"share": one_of(0.05, 0.1, 0.5)}


class Fish(Objective):
    name = "fish"
    paper = "Shi et al., Gradient Matching for Domain Generalization"
    options_type = FishOptions
    min_domains = 2

    def take_steps(self, model: Classifier, batch: Batch, step_optimizer: Callable[[], None]) -> Tensor:
        tensors = changeable(model)
        starts = [tensor.detach().clone() for tensor in tensors]
        losses = []
        for inputs, labels in batch.each_domain():
            loss = cross_entropy(model(inputs), labels)
            loss.backward()
            step_optimizer()
            losses.append(loss.detach())
        with torch.no_grad():
            torch._foreach_lerp_(tensors, starts, 1 - self.options.share)
        return torch.stack(losses).mean()
