"""Fishr: match, between domains, the variance of the rows' gradients in the head."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot, pad

from dgsplits.baselines import processes
from dgsplits.baselines.methods.base import Batch, Context, Space, between, log_uniform
from dgsplits.baselines.methods.objectives.rescaling import Rescaled, RescaledOptions
from dgsplits.baselines.methods.objectives.switching import Switched
from dgsplits.baselines.modeling.classifier import Classifier


class FishrOptions(RescaledOptions):
    weight: NonNegativeFloat = 1000.0
    switch_step: NonNegativeInt = 1500
    decay: Annotated[float, Field(ge=0, lt=1)] = 0.95  # of the variances' moving sum
    scaled = ("switch_step",)
    search: ClassVar[Space] = {
        "weight": log_uniform(1, 4),
        "switch_step": between(0, 4900, kind=int),
        "decay": between(0.9, 0.99),
    }


class Fishr(Switched, Rescaled):
    name = "fishr"
    paper = "Rame et al., Fishr: Invariant Gradient Variances for Out-of-Distribution Generalization"
    options_type = FishrOptions
    min_domains = 2
    min_batch = 2
    sums: Tensor
    masses: Tensor  # what each domain's sum would be if every variance were 1

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        head = context.model.head
        self.register_buffer("sums", torch.zeros(context.domain_count, head.out_features, head.in_features + 1))
        self.register_buffer("masses", torch.zeros(context.domain_count, 1, 1))

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        logits = model.head(features)
        sums = self._moving_sums(_gradient_variances(features, logits, batch), batch.domain_ids)
        weight = self.options.weight if batch.step >= self.options.switch_step else 0.0
        loss = cross_entropy(logits, batch.labels) + weight * sums.var(0, correction=0).mean()
        return self.rescaled(loss, weight)

    def _moving_sums(self, variances: Tensor, domains: Tensor) -> Tensor:
        sums = variances + self.options.decay * self.sums[domains]
        masses = 1 + self.options.decay * self.masses[domains]
        kept = sums.detach().clone()
        processes.average([kept])
        self.sums[domains] = kept
        self.masses[domains] = masses
        return sums * (masses.mean() / masses)  # a domain that was drawn less often must not look calmer for it


def _gradient_variances(features: Tensor, logits: Tensor, batch: Batch) -> Tensor:
    """A row's gradient is the outer product of its error and its features, so its moments are matrix products."""
    errors = batch.by_domain(logits.softmax(1) - one_hot(batch.labels, logits.shape[1])).mT
    inputs = batch.by_domain(pad(features, (0, 1), value=1))  # the last column stands for the bias
    count = inputs.shape[1]
    return errors.square() @ inputs.square() / count - (errors @ inputs / count).square()
