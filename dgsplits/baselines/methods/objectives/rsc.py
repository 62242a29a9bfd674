"""RSC: mute the features that the true class relies on most, where that hurts most."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Objective, Options, Space
from dgsplits.baselines.modeling.classifier import Classifier


class RscOptions(Options):
    feature_share: Annotated[float, Field(ge=0, lt=1)] = 1 / 3
    batch_share: Annotated[float, Field(ge=0, le=1)] = 1 / 3
    search: ClassVar[Space] = {"feature_share": lambda share: share / 2, "batch_share": lambda share: share / 2}


class Rsc(Objective):
    name = "rsc"
    paper = "Huang et al., Self-Challenging Improves Cross-Domain Generalization"
    options_type = RscOptions

    @torch.no_grad()
    def mask(self, model: Classifier, features: Tensor, labels: Tensor) -> Tensor:
        slopes = model.head.weight[labels]
        kept = slopes < slopes.quantile(1 - self.options.feature_share, dim=1, keepdim=True)
        fall = (model.head(features).softmax(1) - model.head(features * kept).softmax(1)).gather(1, labels[:, None])
        return kept | (fall < fall.quantile(1 - self.options.batch_share))

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        return cross_entropy(model.head(features * self.mask(model, features, batch.labels)), batch.labels)
