"""The network that every method trains: backbone, optional bottleneck, linear head."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.modules.batchnorm import _BatchNorm

from dgsplits._utils.files import atomic_path, writing
from dgsplits.baselines.modeling.compiling import Compiler, Forward, plain_route
from dgsplits.baselines.modeling.folding import Folds, folded
from dgsplits.encoders.model import Tower

Weights = dict[str, Tensor]


class Classifier(nn.Module):
    """With `feature_norm`, the head sees the backbone's features scaled to that length."""

    def __init__(
        self,
        backbone: Tower,
        width: int,
        classes: int,
        *,
        bottleneck: int | None = None,
        dropout: float = 0.0,
        feature_norm: float | None = None,
        frozen_batch_norm: bool = True,
        bf16: bool = False,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.bottleneck = nn.Linear(width, bottleneck) if bottleneck else nn.Identity()
        self.dropout: nn.Module = nn.Dropout(dropout)
        self.head = nn.Linear(bottleneck or width, classes)
        self.feature_norm = feature_norm
        self.bf16 = bf16
        self.channels_last = True
        self.folds = Folds()
        self.compiler: Compiler | None = None
        batch_norms: list[nn.Module] = [module for module in backbone.modules() if isinstance(module, _BatchNorm)]
        self.has_live_batch_norm = bool(batch_norms) and not frozen_batch_norm
        self.always_eval = batch_norms if frozen_batch_norm else []

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.always_eval:
            module.eval()
        return self

    def run_backbone(self, backbone: nn.Module, inputs: Tensor) -> Tensor:
        """Only the backbone runs in bf16, so every loss and penalty is computed in fp32.

        Only training takes a faster route. Whatever is scored goes through the plain layers, as a loaded run does.
        """
        if inputs.dim() == 4 and self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)

        def one_pass(route: Forward) -> Tensor:
            precision = torch.autocast(inputs.device.type, torch.bfloat16) if self.bf16 else nullcontext()
            may_fold = self.training and route is plain_route  # a compiler would take each pass for a new network
            with folded(self.folds.usable(backbone) if may_fold else []), precision:
                return route(backbone, inputs).float()

        if self.compiler and self.training:
            return self.compiler.run(backbone, inputs, one_pass)
        return one_pass(plain_route)

    def features(self, inputs: Tensor) -> Tensor:
        features = self.run_backbone(self.backbone, inputs)
        if self.feature_norm:
            features = self.feature_norm * normalize(features, dim=-1)
        return self.dropout(self.bottleneck(features))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))


def copy_weights(module: nn.Module) -> Weights:
    """They stay on the module's device."""
    return {name: tensor.detach().clone() for name, tensor in module.state_dict().items()}


def save_weights(weights: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    # safetensors refuses channels-last tensors and tensors that share memory.
    own = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in weights.items()
    }
    with atomic_path(path) as partial, writing(path, SafetensorError):
        save_file(own, partial, metadata)
