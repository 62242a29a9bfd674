"""SAGM: average the gradient here with the gradient a short way uphill."""

from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from dgsplits.baselines import processes
from dgsplits.baselines.methods.base import Batch, Case, Objective, Options
from dgsplits.baselines.methods.objectives.gradient_tools import gradients, restored, trainable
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
        parameters = trainable(model)
        loss = self.loss(model, batch)
        here = gradients(loss, parameters)
        processes.average(here)
        norm = torch.nn.utils.get_total_norm(here)
        length = (self.options.rho / (norm.double() + 1e-12) - self.options.alpha).to(norm)
        with restored(model):
            with torch.no_grad():
                torch._foreach_add_(parameters, torch._foreach_mul(here, length))  # noqa: SLF001
            uphill = gradients(self.loss(model, batch), parameters)
        for parameter, first, second in zip(parameters, here, uphill, strict=True):
            parameter.grad = (first + second) / 2
        return loss.detach()
