"""A domain head that the features learn to defeat, by a reversed gradient or by a confusion loss."""

import math
from typing import Any, Literal

from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from dgsplits.baselines.methods.base import Batch, Case, Context, Need, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier


class GrlOptions(Options):
    weight: NonNegativeFloat = 1.0  # the adversary's strength rises from 0 to this
    adversary: Literal["reversal", "confusion"] = "reversal"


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
        # Under reversal, a backbone can raise the domain loss without bound by growing its features, and collapses.
        if not case.frozen:
            return {"grl.adversary": "confusion", "grl.weight": 0.1}
        return {"grl.weight": 0.1} if case.optimizer == "sgd" else {}

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return 1

    def strength(self, step: int) -> float:
        return self.options.weight * (2 / (1 + math.exp(-10 * step / self.context.steps)) - 1)

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        fixed = features.detach()
        strength = self.strength(batch.step)
        if self.options.adversary == "confusion":
            confusion = self._confusion(features)
            return self._head_losses(model, batch, features, fixed) + strength * confusion
        reversed_features = fixed - strength * (features - fixed)
        return self._head_losses(model, batch, features, reversed_features)

    def _head_losses(self, model: Classifier, batch: Batch, for_classes: Tensor, for_domains: Tensor) -> Tensor:
        class_loss = cross_entropy(model.head(for_classes), batch.labels)
        domain_loss = cross_entropy(self.domain_head(for_domains), batch.domains)
        return class_loss + domain_loss

    def _confusion(self, features: Tensor) -> Tensor:
        """The cross-entropy to a uniform answer, which only the features learn from."""
        logits = linear(features, self.domain_head.weight.detach(), self.domain_head.bias.detach())
        return -logits.log_softmax(1).mean()
