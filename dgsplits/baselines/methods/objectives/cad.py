"""CAD: a contrastive bottleneck, under which a row's neighbours should come from other domains."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Need, Objective, Options, Space, one_of
from dgsplits.baselines.modeling.classifier import Classifier

_BASE_TEMPERATURE = 0.07


class CadOptions(Options):
    weight: NonNegativeFloat = 0.1
    temperature: PositiveFloat = 0.1
    search: ClassVar[Space] = {
        "weight": one_of(1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0),
        "temperature": one_of(0.05, 0.1),
    }


class Cad(Objective):
    name = "cad"
    paper = "Ruan et al., Optimal Representations for Covariate Shift"
    options_type = CadOptions
    min_domains = 2
    needs = (Need.FEATURES,)
    within_class: ClassVar[bool] = False

    def penalty(self, features: Tensor, batch: Batch) -> Tensor:
        others = ~torch.eye(len(features), dtype=torch.bool, device=features.device)
        classmates = others & (batch.labels[:, None] == batch.labels)
        pool = classmates if self.within_class else others
        foreign = pool & (batch.domains[:, None] != batch.domains)
        counted = classmates.any(1) & foreign.any(1)
        skipped = ~counted[:, None]  # such a row keeps every entry, since an empty one has no finite gradient
        likeness = features @ features.T / self.options.temperature
        of_pool = likeness.where(pool | skipped, -torch.inf).logsumexp(1)
        of_foreign = likeness.where(foreign | skipped, -torch.inf).logsumexp(1)
        mean = (of_pool - of_foreign).where(counted, 0).sum() / counted.sum().clamp(min=1)
        return self.options.temperature / _BASE_TEMPERATURE * mean

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        return cross_entropy(model.head(features), batch.labels) + self.options.weight * self.penalty(features, batch)


class CondCad(Cad):
    name = "condcad"
    within_class = True
