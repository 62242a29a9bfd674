"""IB-ERM and IB-IRM: an information bottleneck, as a penalty on the features' variance within each domain."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Case, Need, Space
from dgsplits.baselines.methods.objectives.invariance import IrmOptions, irm_penalty
from dgsplits.baselines.methods.objectives.rescaling import Rescaled
from dgsplits.baselines.methods.objectives.switching import Switched
from dgsplits.baselines.modeling.classifier import Classifier


class IbErmOptions(IrmOptions):
    """IRM's defaults and ranges, but the weight is 0 before the switch."""


class IbIrmOptions(IbErmOptions):
    irm_weight: NonNegativeFloat = 100.0
    irm_switch_step: NonNegativeInt = 500
    scaled: ClassVar[tuple[str, ...]] = ("switch_step", "irm_switch_step")
    search: ClassVar[Space] = IrmOptions.search | {f"irm_{key}": pick for key, pick in IrmOptions.search.items()}


class IbErm(Switched, Rescaled):
    name = "ib-erm"
    paper = "Ahuja et al., Invariance Principle Meets Information Bottleneck for Out-of-Distribution Generalization"
    options_type = IbErmOptions
    min_batch = 2
    needs = (Need.FEATURES,)

    @classmethod
    def needs_equal_domains(cls) -> bool:
        return True

    def penalties(self, features: Tensor, logits: Tensor, batch: Batch) -> list[tuple[float, Tensor]]:
        """Each with its weight at this step."""
        weight = self.options.weight if batch.step >= self.options.switch_step else 0.0
        return [(weight, batch.by_domain(features).var(1).mean())]

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        logits = model.head(features)
        penalties = self.penalties(features, logits, batch)
        loss = cross_entropy(logits, batch.labels) + sum(weight * penalty for weight, penalty in penalties)
        return self.rescaled(loss, max(weight for weight, _ in penalties))


class IbIrm(IbErm):
    name = "ib-irm"
    options_type = IbIrmOptions
    min_domains = 2

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        values = super().defaults(case)
        # With both weights at 100, a frozen run's validation accuracy collapses.
        values["ib-irm.weight"] = 100.0 if case.tunes_with_adam else 10.0
        if case.frozen and case.optimizer != "sgd":
            values["ib-irm.irm_weight"] = 3.0  # beside the other penalty, even irm's own 10 costs validation accuracy
        return values

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return max(options.switch_step, options.irm_switch_step)

    def penalties(self, features: Tensor, logits: Tensor, batch: Batch) -> list[tuple[float, Tensor]]:
        weight = self.options.irm_weight if batch.step >= self.options.irm_switch_step else 1.0
        return [*super().penalties(features, logits, batch), (weight, irm_penalty(logits, batch))]

    def resets_optimizer(self, step: int) -> bool:
        return step in (self.options.switch_step, self.options.irm_switch_step)
