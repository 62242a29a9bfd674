"""LP-FT: the head alone first, so that a random head cannot distort good features."""

from typing import Any

from pydantic import PositiveInt

from dgsplits.baselines.methods.base import Need, Options, Schedule
from dgsplits.baselines.modeling.classifier import Classifier


class LpFtOptions(Options):
    probe_steps: PositiveInt = 600
    scaled = ("probe_steps",)


class LpFt(Schedule):
    name = "lp-ft"
    paper = "Kumar et al., Fine-Tuning can Distort Pretrained Features and Underperform Out-of-Distribution"
    options_type = LpFtOptions
    needs = (Need.BACKBONE, Need.TRAINED_HEAD)

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return options.probe_steps

    def before_step(self, model: Classifier, step: int) -> None:
        model.backbone.requires_grad_(step >= self.options.probe_steps)
