"""Mixup between domains."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Objective, Options, Space, log_uniform
from dgsplits.baselines.methods.objectives.pairs import cyclic_pairs
from dgsplits.baselines.modeling.classifier import Classifier


class MixupOptions(Options):
    alpha: PositiveFloat = 0.2
    search: ClassVar[Space] = {"alpha": log_uniform(-1, 1)}


class Mixup(Objective):
    name = "mixup"
    paper = "Xu et al., Adversarial Domain Adaptation with Domain Mixup"
    options_type = MixupOptions
    min_domains = 2
    route = "compiled"  # it takes a pass for each pair

    def draw(self, batch: Batch) -> list[tuple[int, int, float]]:
        """Pairs of domains, each with the first one's share."""
        generator = self.context.generator(batch.step)
        alpha = self.options.alpha
        return [(*pair, generator.beta(alpha, alpha)) for pair in cyclic_pairs(generator, batch.domain_count)]

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        inputs = batch.by_domain(batch.inputs)
        labels = batch.by_domain(batch.labels)
        losses = []
        for first, second, share in self.draw(batch):
            logits = model(share * inputs[first] + (1 - share) * inputs[second])
            first_loss = cross_entropy(logits, labels[first])
            second_loss = cross_entropy(logits, labels[second])
            losses.append(share * first_loss + (1 - share) * second_loss)
        return torch.stack(losses).mean()
