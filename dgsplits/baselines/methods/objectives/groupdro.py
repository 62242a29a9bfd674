"""GroupDRO: weigh each domain by how badly it has gone so far."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from dgsplits.baselines import processes
from dgsplits.baselines.methods.base import Batch, Context, Objective, Options, Space, log_uniform
from dgsplits.baselines.modeling.classifier import Classifier


class GroupDroOptions(Options):
    eta: NonNegativeFloat = 0.01
    search: ClassVar[Space] = {"eta": log_uniform(-3, -1)}


class GroupDro(Objective):
    name = "groupdro"
    paper = "Sagawa et al., Distributionally Robust Neural Networks for Group Shifts"
    options_type = GroupDroOptions
    min_domains = 2
    log_weights: Tensor

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.register_buffer("log_weights", torch.zeros(context.domain_count))

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        losses = batch.domain_losses(model(batch.inputs))
        shared = losses.detach().clone()
        processes.average([shared])
        self.log_weights[batch.domain_ids] += self.options.eta * shared
        self.log_weights.copy_(self.log_weights.log_softmax(0))
        if batch.drawn_domains is None:
            return losses @ self.log_weights.exp()
        return losses @ self.log_weights[batch.drawn_domains].softmax(0)
