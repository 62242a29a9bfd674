"""IRM and VREx: a penalty on the domains' risks, whose weight jumps partway through."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from dgsplits.baselines.methods.base import Batch, Case, Space, log_uniform
from dgsplits.baselines.methods.objectives.rescaling import Rescaled, RescaledOptions
from dgsplits.baselines.methods.objectives.switching import Switched
from dgsplits.baselines.modeling.classifier import Classifier


class IrmOptions(RescaledOptions):
    weight: NonNegativeFloat = 100.0
    switch_step: NonNegativeInt = 500  # the weight is 1 for this many updates
    scaled: ClassVar[tuple[str, ...]] = ("switch_step",)
    search: ClassVar[Space] = {"weight": log_uniform(-1, 5), "switch_step": log_uniform(0, 3.69, kind=int)}


class VrexOptions(IrmOptions):
    weight: NonNegativeFloat = 10.0


class SwitchedPenalty(Switched, Rescaled):
    min_domains = 2

    def penalty(self, logits: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        logits = model(batch.inputs)
        weight = self.options.weight if batch.step >= self.options.switch_step else 1.0
        loss = batch.domain_losses(logits).mean() + weight * self.penalty(logits, batch)
        return self.rescaled(loss, weight)


class Irm(SwitchedPenalty):
    name = "irm"
    paper = "Arjovsky et al., Invariant Risk Minimization"
    options_type = IrmOptions
    min_batch = 2

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        values = super().defaults(case)
        if case.frozen and case.optimizer != "sgd":
            values["irm.weight"] = 10.0  # at 100, the adapter loses ten points of validation accuracy on PACS
        return values

    def penalty(self, logits: Tensor, batch: Batch) -> Tensor:
        return irm_penalty(logits, batch)


def irm_penalty(logits: Tensor, batch: Batch) -> Tensor:
    # The derivative of the loss in a scale on the logits, in closed form: no double backward.
    slopes = batch.by_domain((logits.softmax(1) * logits).sum(1) - logits.gather(1, batch.labels[:, None])[:, 0])
    return (slopes[:, ::2].mean(1) * slopes[:, 1::2].mean(1)).mean()


class Vrex(SwitchedPenalty):
    name = "vrex"
    paper = "Krueger et al., Out-of-Distribution Generalization via Risk Extrapolation"
    options_type = VrexOptions

    def penalty(self, logits: Tensor, batch: Batch) -> Tensor:
        return batch.domain_losses(logits).var(correction=0)
