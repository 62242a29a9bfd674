"""Frozen BatchNorm folded into its convolution, against the plain layers."""

from copy import deepcopy
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn

from dgsplits.baselines import train
from dgsplits.baselines.modeling import folding
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.folding import Folds
from dgsplits.encoders.model import Tower

IMAGES = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.norm = nn.BatchNorm2d(3, eps=0.1)
        self.wiring = wiring

    def forward(self, images):
        return self.wiring(self.conv, self.norm, images).mean((2, 3))


def with_and_without_folds(network):
    """In float64, so that a fault cannot hide in the rounding."""
    torch.manual_seed(0)
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor in (norm.weight, norm.bias, norm.running_mean):
                tensor.data.normal_()
            norm.weight.data[0] = 0
            norm.running_var.uniform_(0.5, 2)
    plain = Classifier(Tower(network), 1, 1).double().train()
    fast = deepcopy(plain)
    fast.folds = Folds.of(fast.backbone, IMAGES[:1])
    return fast, plain


def assert_same_outputs_and_gradients(*models):
    found = []
    for model in models:
        torch.manual_seed(0)
        features = model.features(IMAGES)
        features.square().sum().backward()
        found.append([features, {name: weight.grad for name, weight in model.named_parameters()}, model.state_dict()])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_every_pair_of_a_real_architecture_folds_and_changes_nothing(name):
    fast, plain = with_and_without_folds(timm.create_model(name, num_classes=0, drop_path_rate=0.3))
    assert len(fast.folds.usable(fast.backbone)) == len(fast.always_eval) > 5
    assert_same_outputs_and_gradients(fast, plain)


@pytest.mark.parametrize(
    ("wiring", "count"),
    [
        (lambda conv, norm, x: norm(conv(x)).relu_(), 1),
        (lambda conv, norm, x: conv(norm(x)), 0),
        (lambda conv, norm, x: norm(conv(x).relu_()), 0),
        (lambda conv, norm, x: norm(made := conv(x)) + made, 0),
        (lambda conv, norm, x: norm(conv(x)) + conv(x), 0),
        (lambda conv, norm, x: norm(conv(x)) + norm(x), 0),
    ],
)
def test_only_a_convolution_that_its_batch_norm_alone_reads_is_folded(wiring, count):
    fast, plain = with_and_without_folds(Wired(wiring))
    assert len(fast.folds.usable(fast.backbone)) == count
    assert_same_outputs_and_gradients(fast, plain)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.always_eval.clear(),
        lambda model: model.backbone.network.conv1.register_forward_hook(lambda _, __, output: output.relu()),
        lambda model: model.backbone.network.bn1.register_forward_pre_hook(lambda _, given: given[0].relu()),
        lambda model: setattr(model.backbone.network, "bn1", nn.Identity()),
        lambda model: model.backbone.network.layer1.requires_grad_(False),
        lambda model: model.backbone.network.set_grad_checkpointing(),
    ],
)
def test_a_method_may_change_the_network_after_its_pairs_were_found(change):
    models = with_and_without_folds(timm.create_model("test_resnet", num_classes=0))
    for model in models:
        change(model)
        model.train()
    assert_same_outputs_and_gradients(*models)


def test_second_derivatives_agree_and_a_failed_pass_leaves_the_layers_as_they_were():
    models = with_and_without_folds(Wired(lambda conv, norm, x: norm(conv(x)).tanh()))
    for model in models:
        with pytest.raises(RuntimeError):
            model.features(IMAGES[:, :2])
        slopes = torch.autograd.grad(model.features(IMAGES).sum(), model.backbone.parameters(), create_graph=True)
        sum(slope.square().sum() for slope in slopes).backward()
    assert_same_outputs_and_gradients(*models)
    assert torch.equal(*(model.eval().features(IMAGES) for model in models))


@pytest.mark.parametrize("method", ["miro+swad", "domainbed:ERM+mpa"])
def test_a_run_ends_with_the_weights_that_it_has_without_folding(release, tiny_resnet, tmp_path, monkeypatch, method):
    settings = {"target": "art", "backbone": str(tiny_resnet), "image_size": 32, "batch_size": 2}
    settings |= {"steps": 4, "eval_every": 1, "lr": 1e-3}
    if "swad" in method:
        settings["swad.start_patience"] = 1
    else:
        settings |= {"mpa.burn_in": 1}
    checkout = Path(__file__).parents[1] / "support" / "checkout"
    calls, convolve = [], folding._convolve
    monkeypatch.setattr(folding, "_convolve", lambda *given: calls.append(1) or convolve(*given))
    result = train(release, method, tmp_path / "folded", settings=settings, domainbed=checkout)
    assert calls and not result["model"].get("reload_fault")
    monkeypatch.setattr(Folds, "usable", lambda *_: [])
    train(release, method, tmp_path / "plain", settings=settings, domainbed=checkout)
    weights = (load_file(tmp_path / name / "model.safetensors") for name in ("folded", "plain"))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
