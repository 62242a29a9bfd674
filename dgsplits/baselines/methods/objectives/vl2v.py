"""VL2V-SD: pull the image embedding towards both its pretrained self and its class's text."""

from typing import Annotated, Any

from pydantic import Field
from torch import Tensor
from torch.nn.functional import cosine_similarity

from dgsplits.baselines.methods.base import Batch, Case, Context, Need, Objective, Options
from dgsplits.baselines.methods.objectives.teacher import Teacher
from dgsplits.baselines.modeling.classifier import Classifier


class Vl2vOptions(Options):
    image_share: Annotated[float, Field(ge=0, le=1)] = 0.5


class Vl2vSd(Objective):
    name = "vl2v-sd"
    paper = (
        "Addepalli et al., Leveraging Vision-Language Models for Improving Domain Generalization in "
        "Image Classification"
    )
    options_type = Vl2vOptions
    needs = (Need.TEXT, Need.BACKBONE, Need.PRETRAINED, Need.FIXED_HEAD)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.teacher = Teacher(context.model)

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"swad.tolerance": 0.3}  # on VLCS too, unlike SWAD's own authors

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        assert self.context.class_embeddings is not None
        features = model.features(batch.inputs)
        share = self.options.image_share
        to_image = cosine_similarity(features, self.teacher(batch.inputs)).mean()
        to_text = cosine_similarity(features, self.context.class_embeddings[batch.labels]).mean()
        return -share * to_image - (1 - share) * to_text
