"""What the rest of dgsplits sees of a model, whichever library it comes from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from PIL import Image
from torch import Tensor, nn

from dgsplits.encoders.text_tower import TextTower
from dgsplits.errors import DgsplitsError
from dgsplits.images.geometry import Geometry

ChannelOrder = Literal["rgb", "bgr"]
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# A key of `preprocessing`, and so of the cache, for the models whose features were others before run format 4.
POOLING = "pooling"
_RESNET_STAGES = ("maxpool", "layer1", "layer2", "layer3", "layer4")


class UnsupportedModelError(DgsplitsError):
    """The model is whole, but of a kind that dgsplits cannot run."""


@dataclass(frozen=True)
class Tap:
    """A layer whose output can be read with a forward hook."""

    module: nn.Module
    channel_axis: int  # of a feature map; a sequence of tokens always has its channels last


class Tower(nn.Module):
    """Pixels in, one pooled feature vector per image out."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)

    def blocks(self) -> list[nn.Module]:
        return [block for stack in self.stacks() for block in stack]

    def stacks(self) -> list[list[nn.Module]]:
        """Each run of transformer blocks: one in a plain transformer, and one for each stage in Swin or PVT."""
        stacks = []
        for module in self.network.modules():
            blocks = list(module.children()) if isinstance(module, nn.ModuleList | nn.Sequential) else []
            if blocks and all(_has_attention(block) for block in blocks):
                stacks.append(blocks)
        return stacks

    def attention_parameters(self) -> list[nn.Parameter]:
        """The projections and position biases of every attention layer, but not those of a pooling head."""
        found: dict[nn.Parameter, None] = {}  # a layer may hold an inner one
        for name, module in self.network.named_modules():
            if _is_attention(name, module) and not re.search(r"(^|\.)head\.|pool", name):
                own = module.named_parameters()
                found |= dict.fromkeys(parameter for path, parameter in own if not re.search("norm|ln_", path))
        return list(found)

    def stem(self) -> list[Tap]:
        """The first convolution, if there is one."""
        return [Tap(module, 1) for module in self.network.modules() if isinstance(module, nn.Conv2d)][:1]

    def taps(self) -> list[Tap]:
        """Layers from the stem to the end: each stage, or each quarter of a plain transformer. Empty if unknown."""
        stacks = self.stacks()
        stem = self.stem()
        listed = self._listed_layers()
        is_plain = len({layer["reduction"] for layer in listed}) == 1  # timm lists every block of such a one
        stages = self._resnet_stages() or ([] if is_plain else self._listed_stages())
        if stages:
            return stem + stages if stacks and len(stages) < 5 else stages
        if len(stacks) > 1 and not is_plain:
            return stem + [Tap(blocks[-1], -1) for blocks in stacks]
        if stacks:
            blocks = stacks[0]  # a later stack, as in CaiT, only pools
            ends = sorted({max(1, round(len(blocks) * quarter / 4)) for quarter in (1, 2, 3, 4)})
            return stem + [Tap(blocks[end - 1], -1) for end in ends]
        stages_of_transformers = dict(self.network.named_modules()).get("encoder.stages")
        return [Tap(stage, 1) for stage in stages_of_transformers.children()] if stages_of_transformers else []

    def _resnet_stages(self) -> list[Tap]:
        layers = dict(self.network.named_children())
        stages = [Tap(layers[name], 1) for name in _RESNET_STAGES if name in layers]
        return stages if len(stages) >= 4 else []

    def _trunk(self) -> nn.Module:
        """The timm model, which open_clip keeps inside its own."""
        return next((module for module in self.network.modules() if hasattr(module, "feature_info")), self.network)

    def _listed_layers(self) -> list[dict[str, Any]]:
        listed = getattr(self._trunk(), "feature_info", None)
        return listed if isinstance(listed, list) else []

    def _listed_stages(self) -> list[Tap]:
        layers = dict(self._trunk().named_modules())
        names = [stage["module"] for stage in self._listed_layers()]
        if not set(names) <= set(layers):
            return []
        channel_axis = -1 if getattr(self._trunk(), "output_fmt", None) == "NHWC" else 1
        return [Tap(layers[name], channel_axis) for name in names]


def _is_attention(name: str, module: nn.Module) -> bool:
    """By its name and its class, since convolutional networks also call their channel gates `attn`."""
    module = getattr(module, "base_layer", module)  # inside peft's wrapper
    is_named = name.rpartition(".")[2] in ("attn", "self_attn", "attention", "self_attention", "token_mixer")
    return is_named and bool(re.search("Attention|Attn", type(module).__name__) or hasattr(module, "qkv"))


def _has_attention(block: nn.Module) -> bool:
    return any(_is_attention(name, module) for name, module in block.named_children())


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
    mean: Sequence[float]  # of red, green and blue in 0 to 1, whatever the channel order
    std: Sequence[float]
    geometry: Geometry | None = None  # where `preprocess` only resizes, crops and normalises
    channel_order: ChannelOrder | None = "rgb"  # None where no order, mean and deviation give what `preprocess` does

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "revision": self.revision, "weights_digest": self.weights_digest}


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
