"""SAGM: average the gradient here with the gradient a short way uphill."""

from typing import Any

from pydantic import NonNegativeFloat
from torch import Tensor

from dgsplits.baselines.methods.base import Batch, Case, Objective, Options
from dgsplits.baselines.methods.objectives.gradient_tools import trainable
from dgsplits.baselines.methods.objectives.sam import gradients_here_and_uphill
from dgsplits.baselines.modeling.classifier import Classifier


class SagmOptions(Options):
    rho: NonNegativeFloat = 0.05
    alpha: NonNegativeFloat = 0.001


class Sagm(Objective):
    name = "sagm"
    paper = "Wang et al., Sharpness-Aware Gradient Matching for Domain Generalization"
    options_type = SagmOptions

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"sagm.alpha": 0.0005} if case.dataset in ("office_home", "domain_net") else {}

    def backward(self, model: Classifier, batch: Batch) -> Tensor:
        loss = self.loss(model, batch)
        here, uphill = gradients_here_and_uphill(self, model, batch, loss, self.options.rho, self.options.alpha)
        for parameter, first, second in zip(trainable(model), here, uphill, strict=True):
            parameter.grad = (first + second) / 2
        return loss.detach()
