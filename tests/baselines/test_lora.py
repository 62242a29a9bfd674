"""Low-rank updates reach the attention layers of every library, and nothing else trains."""

import numpy as np
import polars as pl
import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn
from torchvision.models import VisionTransformer

from dgsplits import DgsplitsError
from dgsplits.baselines import load_run, train
from dgsplits.baselines.methods.base import Context
from dgsplits.baselines.methods.schedules.lora import Lora, LoraOptions
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.encoders.model import Tower
from tests.support.results import without_cost

SMALL = {"img_size": 32, "embed_dim": 16, "depth": 2, "num_heads": 2, "num_classes": 0}


class Attention(nn.Module):
    def __init__(self, calls_its_layer):
        super().__init__()
        self.qkv = nn.Linear(2, 2, bias=False)
        nn.init.eye_(self.qkv.weight)
        self.calls_its_layer = calls_its_layer

    def forward(self, inputs):
        return self.qkv(inputs) if self.calls_its_layer else inputs @ self.qkv.weight.T


def adapted(network, example, **options):
    model = Classifier(Tower(network), network.eval()(example).shape[1], 2)
    Lora.change_network(model, LoraOptions(**options))
    Lora(LoraOptions(**options), Context(model, 1, 1, 0.1, 0, example, None))
    return model


def lone_attention(calls_its_layer):
    network = nn.Sequential()
    network.attn = Attention(calls_its_layer)
    return network


def test_the_update_is_the_scaled_product_of_two_factors_and_starts_at_zero():
    inputs = torch.tensor([[1.0, 2]])
    backbone = adapted(lone_attention(True), inputs, rank=1, scale=0.5).backbone
    assert backbone(inputs).tolist() == [[1, 2]]
    down, up = (weight for weight in backbone.parameters() if weight.requires_grad)
    down.data = torch.tensor([[1.0, 1]])
    up.data = torch.tensor([[2.0], [4]])
    assert backbone(inputs).tolist() == [[1 + 3, 2 + 6]]


def test_a_backbone_that_passes_its_update_by_or_has_no_attention_is_refused():
    for network, cause in ((lone_attention(False), "never uses"), (nn.Linear(2, 2), "no attention layers")):
        with pytest.raises(DgsplitsError, match=cause):
            adapted(network, torch.ones(1, 2))


@pytest.mark.parametrize("name", ["vit_tiny_patch16_224", "beit_base_patch16_224", "eva02_tiny_patch14_224", "torch"])
def test_each_blocks_update_changes_the_output_in_evaluation_too(name):
    torch.manual_seed(0)
    if name == "torch":  # its MultiheadAttention has a fused path for evaluation
        network = VisionTransformer(32, 16, 2, 2, 16, 16)
        network.heads = nn.Identity()
    else:
        network = timm.create_model(name, **SMALL)
    inputs = torch.randn(1, 3, 32, 32)
    backbone = adapted(network, inputs).backbone
    ups = [weight for key, weight in backbone.named_parameters() if "lora_B" in key]
    assert len(ups) == 2
    with torch.no_grad():
        for up in ups:
            before = backbone(inputs)
            up.normal_()
            assert not torch.allclose(backbone(inputs), before, atol=1e-5)


@pytest.mark.parametrize(("backbone", "updates"), [("tiny_siglip", 4), ("tiny_open_clip", 2)])
def test_a_run_trains_only_its_updates_resumes_and_reloads(
    backbone, updates, release, tree, tmp_path, request, monkeypatch
):
    folder = request.getfixturevalue(backbone)
    settings = {"target": "art", "steps": 4, "eval_every": 2, "batch_size": 4, "selection": "last", "backbone": folder}
    settings["checkpoint_seconds"] = 0
    whole, step = train(release, "miro+lora+mpa", tmp_path / "whole", **settings), MethodTrainer.training_step
    start = [weight for file in folder.glob("*.safetensors") for weight in load_file(file).values()]
    saved = load_file(tmp_path / "whole" / "model.safetensors")
    changed = [key for key, weight in saved.items() if not any(torch.equal(weight, old) for old in start)]
    assert all("lora_" in key or key.startswith("head") for key in changed)
    assert sum(bool(weight.any()) for key, weight in saved.items() if "lora_B" in key) == updates

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            MethodTrainer, "training_step", lambda self, *a: 1 / 0 if self.state.global_step == 3 else step(self, *a)
        )
        train(release, "miro+lora+mpa", tmp_path / "cut", **settings)
    assert without_cost(train(release, "miro+lora+mpa", tmp_path / "cut", **settings)) == without_cost(whole)
    scored = pl.read_parquet(tmp_path / "cut" / "predictions.parquet")
    reloaded = load_run(tmp_path / "cut").probabilities([tree / name for name in scored["id"]])
    np.testing.assert_allclose(reloaded.max(1), scored["confidence"], atol=1e-4)
