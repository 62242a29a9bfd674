"""What the rest of dgsplits sees of a model, whichever library it comes from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Tap:
    """A layer whose output can be read with a forward hook."""

    module: nn.Module
    channel_axis: int


class Tower(nn.Module):
    """Pixels in, one pooled feature vector per image out."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)

    def blocks(self) -> list[nn.Module]:
        """The blocks of a plain transformer, or nothing."""
        for name, module in self.network.named_modules():
            is_stack = isinstance(module, nn.ModuleList | nn.Sequential) and len(module) > 0
            if is_stack and re.search(r"(^|\.)(resblocks|blocks|layers?)$", name):
                blocks = list(module.children())
                if all(_attention_of(block) for block in blocks):
                    return blocks
        return []

    def attention_parameters(self) -> list[nn.Parameter]:
        """Query, key, value and output projections of each block. A pooling head is not a block."""
        return [
            parameter
            for block in self.blocks()
            for module in _attention_of(block)
            for name, parameter in module.named_parameters()
            if not re.search("norm|ln_", name)
        ]

    def taps(self) -> list[Tap]:
        """The stem and the end of each quarter of the network, or nothing for an unknown design."""
        if blocks := self.blocks():
            stem = [Tap(module, 1) for module in self.network.modules() if isinstance(module, nn.Conv2d)][:1]
            ends = sorted({max(1, round(len(blocks) * quarter / 4)) for quarter in (1, 2, 3, 4)})
            return stem + [Tap(blocks[end - 1], -1) for end in ends]
        layers = dict(self.network.named_modules())
        stages = [layers[name] for name in ("maxpool", "layer1", "layer2", "layer3", "layer4") if name in layers]
        if len(stages) < 4:
            listed = getattr(self.network, "feature_info", None)  # timm's own list of stages
            names = [stage["module"] for stage in listed] if isinstance(listed, list) else []
            stages = [layers[name] for name in names if name in layers]
        return [Tap(stage, 1) for stage in stages]


def _attention_of(block: nn.Module) -> list[nn.Module]:
    return [module for name, module in block.named_children() if name in ("attn", "self_attn", "attention")]


@dataclass(frozen=True)
class TextTower:
    encode: Callable[[Sequence[str]], Tensor]
    logit_scale: float


@dataclass(frozen=True)
class Geometry:
    """A preprocessing that is a resize and a centre crop, so that a GPU can repeat it."""

    resize: int | tuple[int, int]  # the short side, or height and width
    crop: tuple[int, int]
    interpolation: str
    rounds_crop: bool  # torchvision rounds an odd margin, transformers floors it


@dataclass(frozen=True)
class Model:
    name: str
    revision: str | None
    weights_digest: str | None  # None for random weights
    architecture: Any  # the configuration, since the same weights can run under another activation
    tower: Tower
    text: TextTower | None
    preprocess: Callable[[Image.Image], Tensor]
    preprocessing: dict[str, Any]
    image_size: int
    mean: Sequence[float]
    std: Sequence[float]
    geometry: Geometry | None = None

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "revision": self.revision, "weights_digest": self.weights_digest}


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
