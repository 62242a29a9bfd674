"""Spectral decoupling: a penalty on the size of the logits."""

from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Objective, Options, Space, log_uniform
from dgsplits.baselines.modeling.classifier import Classifier


class SdOptions(Options):
    weight: NonNegativeFloat = 0.1
    search: ClassVar[Space] = {"weight": log_uniform(-5, -1)}


class Sd(Objective):
    name = "sd"
    paper = "Pezeshki et al., Gradient Starvation: A Learning Proclivity in Neural Networks"
    options_type = SdOptions

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        logits = model(batch.inputs)
        return cross_entropy(logits, batch.labels) + self.options.weight * logits.square().mean()
