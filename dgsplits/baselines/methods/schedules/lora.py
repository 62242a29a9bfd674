"""LoRA: only the head, and low-rank updates of the attention layers' queries and values, train."""

from typing import Any

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from dgsplits.baselines.methods.base import Case, Context, Need, Options, Schedule, Space, log_uniform
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError, examples

# As transformers and timm name them. A matrix that fuses queries, keys and values gets one update as a whole.
_LAYERS = ("q_proj", "v_proj", "query", "value", "q", "v", "kv", "qkv")
# torch's and open_clip's attention hold no layer to wrap, only this bare matrix.
_FUSED_MATRIX = "in_proj_weight"


class LoraOptions(Options):
    rank: PositiveInt = 4
    scale: PositiveFloat = 1.0  # of the update: the paper's alpha over the rank


class Lora(Schedule):
    name = "lora"
    paper = "Hu et al., LoRA: Low-Rank Adaptation of Large Language Models"
    options_type = LoraOptions
    needs = (Need.OWN_LAYERS, Need.PRETRAINED)
    route = "graphs"  # the layers that it adds never change

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        # A layer that reads a projection's weight, and never calls it, would pass its wrapper by in silence.
        updates = {name: weight for name, weight in context.model.named_parameters() if "lora_B" in name}
        output = context.model.eval()(context.example).sum()
        slopes = torch.autograd.grad(output, list(updates.values()), allow_unused=True)
        if missed := [name for name, slope in zip(updates, slopes, strict=True) if slope is None]:
            raise DgsplitsError(f"lora cannot adapt this --backbone, which never uses {examples(missed, 1)}.")

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"lr": 5e-4} if case.tunes_with_adam else {}

    @classmethod
    def search_ranges(cls, case: Case) -> Space:
        return {"lr": log_uniform(-4, -2.5)} if case.tunes_with_adam else {}

    @classmethod
    def change_network(cls, model: Classifier, options: Any) -> None:
        from peft import LoraConfig, inject_adapter_in_model

        backbone = model.backbone
        attention = set(backbone.attention_parameters())
        matrices = [name for name, weight in backbone.named_parameters() if weight in attention]
        fused = [name for name in matrices if name.endswith(f".{_FUSED_MATRIX}")]
        layers = []
        for name, module in backbone.named_modules():
            if isinstance(module, nn.Linear) and module.weight in attention and name.rpartition(".")[2] in _LAYERS:
                layers.append(name)
            if hasattr(module, "qkv_bias_separate"):  # timm's EVA, BEiT and Swin V2 then call their projection
                module.qkv_bias_separate = True
        if not (layers or fused):
            raise DgsplitsError("lora finds no attention layers in this --backbone. Use a vision transformer.")
        config = LoraConfig(
            r=options.rank, lora_alpha=options.scale * options.rank, target_modules=layers, target_parameters=fused
        )
        inject_adapter_in_model(config, backbone)  # which also freezes all else in the backbone
