"""`compile`: torch's tracing is real throughout. Only one test pays for generating and building C++."""

from copy import deepcopy

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn
from torch._dynamo.backends.common import aot_autograd

from dgsplits import DgsplitsError
from dgsplits.baselines import train
from dgsplits.baselines.methods.objectives.iga import Iga
from dgsplits.baselines.modeling import compiling
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.compiling import Compiler, plain_route
from dgsplits.baselines.modeling.folding import Folds
from dgsplits.encoders.model import Tower
from tests.support.toy import fit, toy_model, toy_part

IMAGES = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))
SETTINGS = {"target": "art", "steps": 2, "batch_size": 2, "lr": 0.01, "optimizer": "sgd", "selection": "last"}


@pytest.fixture
def graphs(monkeypatch):
    """Each graph that is compiled."""
    seen = []

    def keep(graph, examples):
        seen.append(graph)
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    torch.compiler.reset()
    route = torch.compile(plain_route, dynamic=False, backend=aot_autograd(fw_compiler=keep))
    monkeypatch.setattr(compiling, "_compiled_route", lambda: route)
    return seen


def small_model(frozen_batch_norm=True):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.5))
    model = Classifier(Tower(layers), 144, 2, frozen_batch_norm=frozen_batch_norm).train()
    model.folds = Folds.of(model.backbone, IMAGES[:1])
    return model


def two_passes(model):
    torch.manual_seed(1)
    logits = torch.cat([model(IMAGES), model(2 * IMAGES)])
    logits.square().sum().backward()
    return logits, [weight.grad for weight in model.parameters()], model.state_dict(), torch.rand(1)


def assert_compiled_is_plain(plain):
    compiled = deepcopy(plain)
    compiled.compiler = Compiler("fp32")
    torch.testing.assert_close(two_passes(compiled), two_passes(plain), rtol=1e-4, atol=1e-4)


def test_the_real_compiler_gives_the_plain_outputs_gradients_and_draws():
    assert_compiled_is_plain(small_model())


def test_the_check_leaves_live_statistics_as_they_were(graphs):
    assert_compiled_is_plain(small_model(frozen_batch_norm=False))
    assert graphs


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda features: features.flip(0), "features"),
        (lambda features: features * torch.nan, "features"),
        (lambda features: 2 * features - features.detach(), "gradients"),
    ],
)
def test_a_wrong_route_is_refused(fault, named, monkeypatch):
    monkeypatch.setattr(compiling, "_compiled_route", lambda: lambda *arguments: fault(plain_route(*arguments)))
    with pytest.raises(DgsplitsError, match=f"self-check failed: the compiled backbone's {named}"):
        assert_compiled_is_plain(small_model())


def test_runs_share_one_compilation_and_end_where_plain_ones_do(release, graphs, tmp_path):
    backbone = tmp_path / "resnet"
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), backbone, safe_serialization=True)
    settings = SETTINGS | {"backbone": str(backbone), "image_size": 32}
    for seed, method in enumerate(("erm", "coral", "iga", "miro")):
        for compile in (True, False):
            train(release, method, tmp_path / f"{compile}" / method, seed=seed, compile=compile, **settings)
        weights = (load_file(tmp_path / own / method / "model.safetensors") for own in ("True", "False"))
        torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)
        assert len(graphs) == 2  # the forward pass, and the backward pass


def test_a_second_derivative_that_was_not_declared_is_explained(graphs, tmp_path):
    model = toy_model()
    model.compiler = Compiler("fp32")
    with pytest.raises(DgsplitsError, match="Leave compile out"):
        fit(model, toy_part(Iga, model), tmp_path)
