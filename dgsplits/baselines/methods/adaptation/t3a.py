"""T3A: classify by the mean direction of each class's most confident test features so far."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from dgsplits.baselines.methods.adaptation.base import Adaptation, AdaptationOptions, entropies
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError


class T3aOptions(AdaptationOptions):
    supports: PositiveInt = 100  # the most features that a class keeps


class T3a(Adaptation):
    name = "t3a"
    paper = "Iwasawa and Matsuo, Test-Time Classifier Adjustment Module for Model-Agnostic Domain Generalization"
    options_type = T3aOptions

    def __init__(self, options: Any, model: Classifier) -> None:
        super().__init__(options, model.requires_grad_(False))
        if not isinstance(model.head, nn.Linear):
            raise DgsplitsError("t3a starts from the rows of a linear head, and this method has another kind of head.")
        self.supports: Tensor = model.head.weight
        self.support_logits = model.head(self.supports)

    def predict(self, inputs: Tensor) -> Tensor:
        features = self.model.features(inputs)
        supports = torch.cat([self.supports, features])
        logits = torch.cat([self.support_logits, self.model.head(features)])
        surest_first = entropies(logits).argsort(stable=True)
        members = one_hot(logits[surest_first].argmax(1), logits.shape[1])
        place_in_class = (members.cumsum(0) * members).sum(1)
        has_room = place_in_class <= self.options.supports
        self.supports = supports[surest_first[has_room]]
        self.support_logits = logits[surest_first[has_room]]
        templates = members[has_room].T.to(features) @ normalize(self.supports)
        return features @ normalize(templates).T
