"""CLIPood's loss: a margin that is wider between classes whose texts are further apart."""

from typing import Any

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Case, Context, Need, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier


class ClipoodOptions(Options):
    margin: NonNegativeFloat = 0.3


class Clipood(Objective):
    name = "clipood"
    paper = "Shu et al., CLIPood: Generalizing CLIP to Out-of-Distributions"
    options_type = ClipoodOptions
    needs = (Need.TEXT, Need.BACKBONE, Need.PRETRAINED, Need.FIXED_HEAD)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        context.model.always_eval.append(context.model.backbone)

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        values = {
            "optimizer": "adamw",
            "weight_decay": 0.1,
            "lr_schedule": "cosine",
            "batch_size": 12,
            "steps": 10_000 if case.dataset == "domain_net" else 5000,
            "eval_every": 500,
            "color_jitter": False,
            "center_crop": True,
            "prompt": ["a photo of a {}."],
        }
        if case.tunes_with_adam:
            values["lr"] = 1e-5 if case.dataset in ("office_home", "domain_net") else 5e-6
        return values

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        texts = self.context.class_embeddings
        scale = self.context.logit_scale
        assert texts is not None and scale is not None
        margins = self.options.margin * (1 - texts[batch.labels] @ texts.T)
        return cross_entropy(model(batch.inputs) + scale * margins, batch.labels)
