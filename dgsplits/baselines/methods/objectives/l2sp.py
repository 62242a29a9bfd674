"""L2-SP: decay the weights towards their pretrained values, not towards zero."""

from typing import Any

from pydantic import NonNegativeFloat
from torch import Tensor

from dgsplits.baselines.methods.base import Batch, Case, Context, Need, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier


class L2SpOptions(Options):
    backbone_weight: NonNegativeFloat = 0.1
    head_weight: NonNegativeFloat = 0.01


class L2Sp(Objective):
    name = "l2-sp"
    paper = "Li et al., Explicit Inductive Bias for Transfer Learning with Convolutional Networks"
    options_type = L2SpOptions
    needs = (Need.BACKBONE, Need.PRETRAINED)
    unsearched = ("weight_decay",)  # the penalty takes its place

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        weights = [parameter for parameter in context.model.backbone.parameters() if parameter.dim() > 1]
        self.anchored = [(weight, weight.detach().clone()) for weight in weights]

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"weight_decay": 0.0}

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        drift = sum((weight - start).square().sum() for weight, start in self.anchored)
        penalty = self.options.backbone_weight * drift + self.options.head_weight * model.head.weight.square().sum()
        return super().loss(model, batch) + penalty / 2
