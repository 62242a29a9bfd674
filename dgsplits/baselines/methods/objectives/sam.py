"""SAM: step with the gradient that is found a short way uphill."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from dgsplits.baselines import processes
from dgsplits.baselines.methods.base import Batch, Objective, Options, Space, one_of
from dgsplits.baselines.methods.objectives.gradient_tools import gradients, restored, trainable
from dgsplits.baselines.modeling.classifier import Classifier


class SamOptions(Options):
    rho: NonNegativeFloat = 0.05
    search: ClassVar[Space] = {"rho": one_of(0.01, 0.02, 0.05, 0.1)}


class Sam(Objective):
    name = "sam"
    paper = "Foret et al., Sharpness-Aware Minimization for Efficiently Improving Generalization"
    options_type = SamOptions

    def backward(self, model: Classifier, batch: Batch) -> Tensor:
        parameters = trainable(model)
        with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):  # one dropout mask for both
            loss = self.loss(model, batch)
        _, uphill = gradients_here_and_uphill(self, model, batch, loss, self.options.rho)
        for parameter, gradient in zip(parameters, uphill, strict=True):
            parameter.grad = gradient
        return loss.detach()


def gradients_here_and_uphill(
    objective: Objective, model: Classifier, batch: Batch, loss: Tensor, rho: float, alpha: float = 0.0
) -> tuple[list[Tensor], list[Tensor]]:
    """The second is taken a distance `rho` along the first, less `alpha` times the first."""
    parameters = trainable(model)
    here = gradients(loss, parameters)
    processes.average(here)
    norm = torch.nn.utils.get_total_norm(here)
    length = (rho / (norm.double() + 1e-12) - alpha).to(norm)
    with restored(model):
        with torch.no_grad():
            torch._foreach_add_(parameters, torch._foreach_mul(here, length))  # noqa: SLF001
        return here, gradients(objective.loss(model, batch), parameters)
