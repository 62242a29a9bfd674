"""A domain head behind a gradient reversal layer."""

import math
from typing import Any

from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Case, Context, Need, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier


class GrlOptions(Options):
    weight: NonNegativeFloat = 1.0  # the reversal's strength rises from 0 to this


class Grl(Objective):
    name = "grl"
    paper = "Ganin and Lempitsky, Unsupervised Domain Adaptation by Backpropagation"
    options_type = GrlOptions
    min_domains = 2
    needs = (Need.FEATURES,)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.domain_head = nn.Linear(context.model.head.in_features, context.domain_count)

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        # The backbone can raise the domain loss without bound by growing its features, and SGD's steps grow with them.
        if case.optimizer == "sgd":
            return {"grl.weight": 0.1}
        # At 1 a ResNet-18 falls to chance, and at 0.1 it loses validation accuracy once the ramp is up.
        return {} if case.frozen else {"grl.weight": 0.01}

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return 1

    def strength(self, step: int) -> float:
        return self.options.weight * (2 / (1 + math.exp(-10 * step / self.context.steps)) - 1)

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        fixed = features.detach()
        reversed_features = fixed - self.strength(batch.step) * (features - fixed)
        class_loss = cross_entropy(model.head(features), batch.labels)
        domain_loss = cross_entropy(self.domain_head(reversed_features), batch.domains)
        return class_loss + domain_loss
