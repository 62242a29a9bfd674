"""Six more methods give what their authors' own code gave on the same inputs."""

import json
from dataclasses import replace
from types import SimpleNamespace
from zlib import crc32

import numpy as np
import pytest
import torch
from torch import nn

from dgsplits.baselines import Batch, Objective
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import Tower
from tests.support.toy import FIXTURES, fit, named_weights, toy_batch, toy_model, toy_part, toy_settings

RECORDED = json.loads((FIXTURES / "method_outputs.json").read_text())["methods"]
LABELS = torch.tensor([0, 1, 2, 3, 1, 0])


def noise(name, *shape):
    return torch.from_numpy(np.random.RandomState(crc32(name.encode())).normal(size=shape)).float()


def filled(module):
    for name, parameter in module.named_parameters():
        parameter.data = noise(name, *parameter.shape) / 2
    return module


class Stages(nn.Sequential):
    """With the names of a ResNet's layers."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 3, 1)
        self.bn1 = nn.BatchNorm2d(3)
        self.relu = nn.Softplus()
        self.maxpool = nn.MaxPool2d(2)
        for number in (1, 2, 3, 4):
            self.add_module(f"layer{number}", nn.Sequential(nn.Conv2d(3, 3, 1), nn.Tanh()))
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def staged_model():
    return filled(Classifier(Tower(Stages()), 3, 4))


def images(step):
    return noise(f"images {step}", 6, 3, 6, 6)


def assert_close(found, recorded):
    torch.testing.assert_close(found.detach().flatten(), torch.tensor(recorded).flatten(), atol=1e-5, rtol=0)


def test_sam_ends_six_steps_at_its_authors_weights(tmp_path):
    model = toy_model()
    settings = toy_settings(optimizer="sgd", lr=0.1, beta1=0)
    objective = toy_part(parse_method("sam").objective, model, settings)
    for key, weight in named_weights(fit(model, objective, tmp_path, settings)).items():
        assert_close(weight, RECORDED["sam"]["final"][key])


@pytest.mark.parametrize("name", ["mixstyle", "dsu"])
def test_restyling_gives_its_authors_losses_and_gradients(name, monkeypatch):
    recorded = RECORDED[name]
    draws = iter(recorded["draws"])
    replayed = SimpleNamespace(**dict.fromkeys(("random", "beta", "permutation"), lambda *_: np.array(next(draws))))
    monkeypatch.setattr(torch, "randn_like", lambda like: torch.tensor(next(draws)).view_as(like))
    model = staged_model().train()
    objective = toy_part(parse_method(name).objective, model)
    objective.context = SimpleNamespace(generator=lambda step: replayed)
    losses = [objective.backward(model, Batch(images(step), LABELS, 3, step)) for step in range(4)]
    assert not list(draws)
    assert_close(torch.stack(losses), recorded["losses"])
    assert_close(torch.cat([weight.grad.flatten() for weight in model.parameters()]), recorded["gradients"])


def adapted(name, model, batches, **options):
    kind = parse_method(name).adaptation
    adaptation = kind.on_copy(kind.options_type(**options), model)
    return torch.cat([adaptation.predict(inputs) for inputs in batches])


@pytest.mark.parametrize("supports", [2, 100])
def test_t3a_gives_its_authors_logits(supports):
    logits = adapted("t3a", toy_model(), [toy_batch(step).inputs[::3] for step in range(4)], supports=supports)
    assert_close(logits, RECORDED["t3a"]["logits"][str(supports)])


@pytest.mark.parametrize(("name", "options"), [("tent", {}), ("tent on the head", {"layers": "head"})])
def test_tent_gives_its_authors_logits(name, options):
    logits = adapted("tent", staged_model(), map(images, range(4)), lr=0.05, steps=2, **options)
    assert_close(logits, RECORDED[name]["logits"])


def test_coop_ends_six_steps_at_its_authors_tokens(tiny_open_clip):
    recorded = RECORDED["coop"]
    text_tower = replace(load_model(str(tiny_open_clip)).text, logit_scale=10.0)
    filled(text_tower.network).requires_grad_(False)
    model = Classifier(Tower(nn.Identity()), 16, 4, feature_norm=1.0)
    nn.init.zeros_(model.head.bias)
    context = replace(toy_part(Objective, model).context, text_tower=text_tower, class_words=recorded["classes"])
    kind = parse_method("coop").objective
    objective = kind(kind.options_type(start="a photo of a"), context)
    optimizer = torch.optim.SGD(objective.parameters(), lr=5, momentum=0.9)

    def step_optimizer():
        optimizer.step()
        optimizer.zero_grad()

    for step in range(6):
        objective.take_steps(model, Batch(noise(f"embeddings {step}", 6, 16), LABELS, 3, step), step_optimizer)
    assert_close(objective.prefix, recorded["tokens"])
    assert_close(model(noise("embeddings 6", 6, 16)), recorded["logits"])
