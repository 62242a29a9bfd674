"""ERM++: the head first, live BatchNorm, a weight average, and a second training on all the source rows."""

from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Case, Need, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier


class ErmPlusPlusOptions(Options):
    probe_steps: NonNegativeInt = 500
    retrain: bool = True
    scaled = ("probe_steps",)


class ErmPlusPlus(Objective):
    """The probe is no `Schedule`, so that `attn-tune` or `lora` can join. The registry adds the average."""

    name = "erm++"
    paper = "Teterwak et al., ERM++: An Improved Baseline for Domain Generalization"
    options_type = ErmPlusPlusOptions
    needs = (Need.TRAINED_HEAD,)

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {} if case.frozen else {"batch_norm": "live"}

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return options.probe_steps

    @classmethod
    def retrains(cls, options: Any) -> bool:
        return options.retrain

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        with torch.set_grad_enabled(batch.step >= self.options.probe_steps):
            features = model.features(batch.inputs)
        return cross_entropy(model.head(features), batch.labels)

    def resets_optimizer(self, step: int) -> bool:
        return step == self.options.probe_steps  # the authors give each phase an optimizer of its own
