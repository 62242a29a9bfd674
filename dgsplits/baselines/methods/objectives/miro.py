"""MIRO: keep intermediate features predictable from the pretrained ones."""

import math
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import softplus

from dgsplits.baselines.methods.base import Batch, Case, Context, Need, Objective, Options
from dgsplits.baselines.methods.objectives.teacher import Teacher
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.tapping import recording
from dgsplits.errors import DgsplitsError

_FIRST_VARIANCE = 0.1
_LEAST_VARIANCE = 1e-5


class MiroOptions(Options):
    weight: NonNegativeFloat = 0.1
    lr_multiplier: PositiveFloat = 10.0


class Miro(Objective):
    name = "miro"
    paper = "Cha et al., Domain Generalization by Mutual-Information Regularization with Pre-trained Models"
    options_type = MiroOptions
    needs = (Need.BACKBONE, Need.PRETRAINED)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.teacher = Teacher(context.model)
        self.taps = context.model.backbone.taps()
        self.teacher_taps = self.teacher.backbone.taps()
        if not self.taps:
            raise DgsplitsError("miro finds no stages in this --backbone. Use a transformer, a ResNet or a timm model.")
        with recording(self.teacher_taps) as layers:
            self.teacher(context.example)
        start = math.log(math.expm1(_FIRST_VARIANCE - _LEAST_VARIANCE))
        self.variances = nn.ParameterList(torch.full(layer.shape[-1:], start) for layer in layers)

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        if case.recipe == "ipoop":
            return {"miro.weight": 1.0}
        return {"miro.weight": 0.01} if case.dataset in ("pacs", "vlcs") else {}

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return 1  # the first step starts from the teacher's own weights

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": self.options.lr_multiplier * self.context.lr}]

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        with recording(self.taps) as layers, recording(self.teacher_taps) as targets:
            loss = super().loss(model, batch)
            self.teacher(batch.inputs)
        for layer, target, raw in zip(layers, targets, self.variances, strict=True):
            variance = softplus(raw) + _LEAST_VARIANCE
            errors = (layer - target).square().flatten(0, -2).mean(0)
            loss = loss + self.options.weight * (errors / variance + variance.log()).mean() / 2
        return loss
