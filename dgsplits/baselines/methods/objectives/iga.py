"""IGA: a penalty on how far each domain's gradient is from their mean."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Case, Space, log_uniform
from dgsplits.baselines.methods.objectives.gradient_tools import trainable
from dgsplits.baselines.methods.objectives.rescaling import Rescaled, RescaledOptions
from dgsplits.baselines.modeling.classifier import Classifier


class IgaOptions(RescaledOptions):
    weight: NonNegativeFloat = 1000.0
    search: ClassVar[Space] = {"weight": log_uniform(1, 5)}


class Iga(Rescaled):
    name = "iga"
    paper = "Koyama and Yamaguchi, When is Invariance Useful in an Out-of-Distribution Generalization Problem?"
    options_type = IgaOptions
    min_domains = 2
    can_compile = False

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        values = super().defaults(case)
        if case.optimizer == "sgd":  # the penalty curves too sharply for SGD's rate, even once it is rescaled
            values["iga.weight"] = 0.01
        return values

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        parameters = trainable(model)
        with sdpa_kernel(SDPBackend.MATH):  # the fused attention kernels have no second derivative
            losses = [cross_entropy(model(inputs), labels) for inputs, labels in batch.each_domain()]
        by_domain = [
            torch.autograd.grad(loss, parameters, create_graph=True, materialize_grads=True) for loss in losses
        ]
        stacks = (torch.stack(slopes) for slopes in zip(*by_domain, strict=True))
        penalty = sum((slopes - slopes.mean(0)).square().sum() for slopes in stacks)
        weight = self.options.weight
        return self.rescaled(torch.stack(losses).mean() + weight * penalty, weight)
