"""Tent: after predicting each test batch, take a step that lowers the entropy of those predictions."""

from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgsplits.baselines.methods.adaptation.base import Adaptation, AdaptationOptions, entropies
from dgsplits.baselines.methods.base import Case
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError


class TentOptions(AdaptationOptions):
    lr: NonNegativeFloat = 1e-3
    steps: PositiveInt = 1  # on each batch
    layers: Literal["norms", "head"] = "norms"


class Tent(Adaptation):
    name = "tent"
    paper = "Wang et al., Tent: Fully Test-Time Adaptation by Entropy Minimization"
    options_type = TentOptions

    def __init__(self, options: Any, model: Classifier) -> None:
        super().__init__(options, model.requires_grad_(False))
        norms = [layer for layer in model.modules() if isinstance(layer, _BatchNorm | nn.LayerNorm | nn.GroupNorm)]
        layers = nn.ModuleList(norms if options.layers == "norms" else [model.head]).requires_grad_()
        if not list(layers.parameters()):
            raise DgsplitsError("tent finds no normalisation layers in this network. Add --set tent.layers=head.")
        self.optimizer = torch.optim.Adam(layers.parameters(), lr=options.lr)
        self.batch_norms = [layer for layer in layers if isinstance(layer, _BatchNorm)]
        for norm in self.batch_norms:
            norm.track_running_stats = False

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"tent.layers": "head"} if case.frozen else {}

    def predict(self, inputs: Tensor) -> Tensor:
        for norm in self.batch_norms:
            norm.train(len(inputs) > 1)  # a lone image has no batch statistics, and takes those of the sources
        for _ in range(self.options.steps):
            logits = self.model(inputs)
            entropies(logits).mean().backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        return logits
