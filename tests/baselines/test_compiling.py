"""`compile`: torch's tracing is real throughout. Only one test pays for generating and building C++."""

from functools import cache

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn
from torch._dynamo.backends.common import aot_autograd

from dgsplits import DgsplitsError
from dgsplits.baselines import train
from dgsplits.baselines.methods.base import Objective
from dgsplits.baselines.methods.objectives.iga import Iga
from dgsplits.baselines.modeling import compiling
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.compiling import Compiler
from dgsplits.encoders.model import Tower
from tests.support.toy import fit, toy_model, toy_part, toy_settings

SETTINGS = {"target": "art", "steps": 2, "batch_size": 2, "lr": 0.01, "optimizer": "sgd", "selection": "last"}


@pytest.fixture
def graphs(monkeypatch):
    """Each graph that is compiled."""
    seen = []

    def keep(graph, examples):
        seen.append(graph)
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    @cache
    def compiled(route, has_graphs):
        return torch.compile(route, dynamic=False, backend=aot_autograd(fw_compiler=keep))

    torch.compiler.reset()
    monkeypatch.setattr(compiling, "_compiled", compiled)
    return seen


def trained_weights(folder, compiler=None):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv1d(2, 4, 2), nn.BatchNorm1d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.5))
    model = Classifier(Tower(layers), 8, 4, frozen_batch_norm=False)
    model.compiler = compiler
    return fit(model, toy_part(Objective, model), folder, toy_settings(optimizer="sgd")).state_dict()


def test_the_real_compiler_gives_the_plain_weights_statistics_and_draws(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_uncaptured", set())
    compiler = Compiler(has_graphs=True)  # a CPU takes the option, and records nothing
    torch.testing.assert_close(trained_weights(tmp_path, compiler), trained_weights(tmp_path), rtol=1e-4, atol=1e-5)
    assert compiler.was_used and not compiler.replays_graphs


def test_runs_share_one_compilation_and_end_where_plain_ones_do(release, graphs, tmp_path):
    backbone = tmp_path / "resnet"
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), backbone, safe_serialization=True)
    settings = SETTINGS | {"backbone": str(backbone), "image_size": 32}
    # A forward and a backward graph, and two more that also give miro its stages.
    counts = {"erm": 2, "miro": 4, "coral": 4, "miro+mpa": 4}
    for seed, (method, count) in enumerate(counts.items()):
        result = train(release, method, tmp_path / "fast" / method, seed=seed, compile=True, **settings)
        assert (result["cost"]["route"], len(graphs)) == ("compiled", count)
    for seed, method in enumerate(counts):
        train(release, method, tmp_path / "plain" / method, seed=seed, compile=False, **settings)
        weights = (load_file(tmp_path / own / method / "model.safetensors") for own in ("fast", "plain"))
        torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)


def test_a_second_derivative_that_was_not_declared_is_explained(graphs, tmp_path):
    model = toy_model()
    model.compiler = Compiler(has_graphs=False)
    with pytest.raises(DgsplitsError, match="Leave compile out"):
        fit(model, toy_part(Iga, model), tmp_path)
