"""Attention tuning: only the attention projections and the head train."""

from typing import Any

from dgsplits.baselines.methods.base import Context, Need, Schedule
from dgsplits.errors import DgsplitsError


class AttentionTuning(Schedule):
    name = "attn-tune"
    paper = "Touvron et al., Three Things Everyone Should Know About Vision Transformers"
    needs = (Need.OWN_LAYERS,)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        attention = context.model.backbone.attention_parameters()
        if not attention:
            raise DgsplitsError(
                "attn-tune needs attention layers, and this --backbone has none. Use a vision transformer."
            )
        context.model.backbone.requires_grad_(False)
        for parameter in attention:
            parameter.requires_grad_(True)
