"""A frozen copy of the pretrained backbone."""

import copy

import torch
from torch import Tensor

from dgsplits.baselines.modeling.classifier import Classifier


class Teacher:
    """Not a module, so that it is neither checkpointed nor switched to training mode."""

    def __init__(self, model: Classifier) -> None:
        self.backbone = copy.deepcopy(model.backbone).requires_grad_(False).eval()
        self.run_backbone = model.run_backbone

    @torch.no_grad()
    def __call__(self, inputs: Tensor) -> Tensor:
        return self.run_backbone(self.backbone, inputs)
