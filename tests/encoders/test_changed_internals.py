"""A torch whose private operators have changed gives the same numbers by the plain route."""

import pytest
import torch
from torch import nn

from dgsplits.baselines.modeling import folding
from dgsplits.encoders.cpu_linear import Int8Linear, OneDnnLinear
from dgsplits.encoders.internals import still_works


@pytest.fixture(autouse=True)
def untried():
    still_works.cache_clear()
    yield
    still_works.cache_clear()


def other_signature(only_one):
    return only_one


def other_meaning(inputs, *rest):
    return torch.zeros(len(inputs), 4)


@pytest.mark.parametrize(
    ("mode", "library", "name", "changed"),
    [
        (OneDnnLinear, "mkldnn", "_linear_pointwise", other_signature),
        (OneDnnLinear, "mkldnn", "_linear_pointwise", other_meaning),
        (Int8Linear, "onednn", "qlinear_prepack", other_signature),
        (Int8Linear, "onednn", "qlinear_pointwise", other_signature),
        (Int8Linear, "onednn", "qlinear_pointwise", other_meaning),
    ],
)
def test_linear_layers(mode, library, name, changed, monkeypatch, caplog):
    torch.manual_seed(0)
    layer, tokens = nn.Linear(64, 16), torch.randn(2, 5, 64)
    with torch.inference_mode(), mode():
        fast = layer(tokens)
    assert not caplog.records
    still_works.cache_clear()
    monkeypatch.setattr(getattr(torch.ops, library), name, changed)
    with torch.inference_mode(), mode():
        torch.testing.assert_close(layer(tokens), fast)


def test_folding(monkeypatch):
    network, images = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)).eval(), torch.ones(1, 3, 2, 2)
    state = torch.get_rng_state()
    folds = folding.Folds.of(network, images)
    assert folds.usable(network) and torch.equal(torch.get_rng_state(), state)

    with monkeypatch.context() as patch:
        patch.setattr(folding, "_HOOKS", ("_renamed_hooks",))
        assert not folds.usable(network)

    still_works.cache_clear()
    monkeypatch.setattr(nn.Conv2d, "_conv_forward", lambda self, inputs: torch.conv2d(inputs, self.weight, self.bias))
    monkeypatch.setattr(nn.Conv2d, "forward", nn.Conv2d._conv_forward)
    assert not folding.Folds.of(network, images).usable(network)
