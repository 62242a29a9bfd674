"""attn-tune and miro reach every stage of a backbone, whatever its design."""

import open_clip
import pytest
import timm
import torch
import transformers

from dgsplits.baselines.modeling.tapping import recording
from dgsplits.encoders.from_transformers import HeadlessTower, TransformersTower
from dgsplits.encoders.model import Tower


def tower(name):
    if name.startswith("open_clip:"):
        config = open_clip.get_model_config(name.removeprefix("open_clip:"))
        return Tower(open_clip.model._build_vision_tower(512, config["vision_cfg"]))
    if name == "PvtV2":  # only its classifier knows how to pool
        return HeadlessTower(transformers.PvtV2ForImageClassification(transformers.PvtV2Config()))
    if hasattr(transformers, f"{name}Config"):
        return TransformersTower(getattr(transformers, f"{name}Model")(getattr(transformers, f"{name}Config")()), None)
    return Tower(timm.create_model(name, num_classes=0))


@pytest.mark.parametrize(
    ("name", "channels", "blocks"),
    [
        ("swin_tiny_patch4_window7_224", [96, 96, 192, 384, 768], 12),
        ("Swin", [96, 96, 192, 384, 768], 12),
        ("pvt_v2_b0", [32, 32, 64, 160, 256], 8),
        ("PvtV2", [32, 32, 64, 160, 256], 8),
        ("hiera_tiny_224", [96, 96, 192, 384, 768], 12),
        ("xcit_nano_12_p16_224", [16, 128, 128, 128, 128], 14),
        ("open_clip:convnext_base", [128, 256, 512, 1024], 0),
        ("ResNet", [256, 512, 1024, 2048], 0),
    ],
)
def test_every_stage_is_tapped_and_every_block_tuned(name, channels, blocks):
    with torch.device("meta"):
        built = tower(name).eval()
        with recording(built.taps()) as layers:
            built(torch.zeros(1, 3, 224, 224))
    assert [layer.shape[-1] for layer in layers] == channels
    tuned = set(built.attention_parameters())
    assert sum(any(weight in tuned for weight in block.parameters()) for block in built.blocks()) == blocks
    assert not any(weight in tuned for name, weight in built.named_parameters() if "mlp" in name or "norm" in name)
