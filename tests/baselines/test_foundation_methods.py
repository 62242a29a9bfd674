"""The methods for foundation models, on values worked by hand."""

import math

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from dgsplits import DgsplitsError
from dgsplits.baselines import load_run, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods.base import Batch, RowFeatures
from dgsplits.baselines.methods.objectives.dfr import Dfr
from dgsplits.baselines.methods.objectives.erm_plus_plus import ErmPlusPlus
from dgsplits.baselines.methods.objectives.logit_adjust import LogitAdjust
from dgsplits.baselines.methods.objectives.tip_adapter import TipAdapter
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.methods.schedules.clip_adapter import ClipAdapter
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.training.fitting import _cell_shares
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.encoders.model import Tower
from tests.support.results import without_cost
from tests.support.sweeps import QUICK
from tests.support.toy import toy_batch, toy_model, toy_part


def plane(kind, **options):
    """A model whose features are its two inputs, and whose head passes them on."""
    model = Classifier(Tower(nn.Identity()), 2, 2)
    model.head.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    kind.change_network(model, kind.options_type(**options))
    return model, toy_part(kind, model, **options)


def rows(features, labels, domains=None):
    return RowFeatures(np.array(features, np.float32), np.array(labels), np.array(domains or [0] * len(labels)))


def test_logit_adjust_makes_equal_logits_stand_for_the_class_shares():
    batch = Batch(torch.zeros(1, 4), torch.tensor([0]), 1, 0)
    for shares, strength, chance in (
        ((0.1, 0.2, 0.3, 0.4), 1, 0.1),
        ((0.1, 0.2, 0.3, 0.4), 2, 1 / 30),
        ((0.25, 0.75, 0, 0), 1, 1 / 6),
    ):
        objective = toy_part(LogitAdjust, toy_model(), class_shares=shares, strength=strength)
        assert objective.loss(lambda inputs: inputs, batch).item() == pytest.approx(-math.log(chance))


def test_class_shares_are_those_of_a_batch(release):
    cells = {"target": "art", "cells": "toon/red,photo/*", "validation_fraction": 0, "selection": "last"}
    assert _cell_shares(resolve(release, None, "erm", cells)).sum(0).tolist() == pytest.approx([1 / 6, 1 / 6, 4 / 6])


def test_clip_adapter_mixes_a_fifth_of_its_network_into_the_embedding():
    model, _ = plane(ClipAdapter, reduction=2)
    down, up = model.backbone.parameters()
    down.data = torch.tensor([[1.0, 1]])
    up.data = torch.tensor([[2.0], [-1]])
    # The network gives (6, 0) for the first row, and (0, 0) for the second.
    torch.testing.assert_close(model(torch.tensor([[1.0, 2], [-1, -2]])), torch.tensor([[2.0, 1.6], [-0.8, -1.6]]))


@torch.no_grad()
def test_tip_adapter_adds_each_classs_likeness_to_its_keys():
    model, tip = plane(TipAdapter, shots=2, alpha=3, beta=math.log(2))
    known = rows([[1, 0], [0, 1], [-1, 0]], [0, 0, 1])
    tip.refit(model, lambda role: known)
    # Class 0's keys vote 1 and 1/2. Class 1's only key votes 1/4, twice.
    torch.testing.assert_close(model(torch.tensor([[1.0, 0]])), torch.tensor([[1 + 3 * 1.5, 3 * 0.5]]))


@torch.no_grad()
def test_tip_adapter_takes_the_least_alpha_that_puts_validation_right():
    model, tip = plane(TipAdapter, shots=1, beta=math.log(2))
    swapped = rows([[0, 1], [1, 0]], [0, 1])  # the head is wrong by 1, and the cache right by alpha / 2
    assert 2 < tip.refit(model, lambda role: swapped)["alpha"] < 2 * 500 ** (1 / 39)  # within one step of the grid


@torch.no_grad()
def test_dfr_drops_a_shortcut_that_only_the_sizes_of_the_cells_support():
    # The second feature is the domain, and each domain is 95% one class. The first is the class, for 3 rows in 4.
    features, labels, domains = [], [], []
    for domain, label, count in ((0, 0, 760), (0, 1, 40), (1, 0, 40), (1, 1, 760)):
        features += [[100 + 10 * (label if row % 4 else 1 - label), domain] for row in range(count)]
        labels += [label] * count
        domains += [domain] * count
    model, dfr = plane(Dfr, c=1)
    dfr.refit(model, lambda role: rows(features, labels, domains))
    logits = model(torch.tensor([[100.0, 0], [100, 1], [110, 0], [110, 1]]))
    assert logits[:, 1].sigmoid().tolist() == pytest.approx([0.25, 0.25, 0.75, 0.75], abs=0.03)


def test_erm_plus_plus_probes_first():
    model = toy_model()
    objective = toy_part(ErmPlusPlus, model, probe_steps=2)
    for step, reaches_backbone in ((1, False), (2, True)):
        objective.backward(model, toy_batch(step))
        assert (model.backbone.network[0].weight.grad is not None) == reaches_backbone
        assert objective.resets_optimizer(step) == reaches_backbone


def test_erm_plus_plus_ends_as_a_run_of_the_selected_length_with_nothing_held_out(release, tmp_path):
    shared = QUICK | {"target": "art", "erm++.probe_steps": 1, "mpa.burn_in": 2}
    selected = {"selection": "leave-one-domain-out", "select_step": 6}
    result = train(release, "erm++", tmp_path / "both", settings=shared | selected)
    by_hand = {"steps": 6, "validation_fraction": 0, "selection": "last", "erm++.retrain": False}
    second = train(release, "erm++", tmp_path / "second", settings=shared | by_hand)
    assert result["files"]["model.safetensors"] == second["files"]["model.safetensors"]
    assert result["fitted"] == {"retrained_rows": 60}
    assert result["selection_score"] == result["history"][2]["validation_accuracy"]


def test_erm_plus_plus_resumes_within_its_second_training(release, tmp_path, monkeypatch):
    settings = QUICK | {"target": "art", "steps": 6, "selection": "last"}
    whole, step, steps_run = train(release, "erm++", tmp_path / "whole", **settings), MethodTrainer.training_step, []

    def cut_off_once(self, *arguments):
        steps_run.append(self.state.global_step)
        return 1 / 0 if len(steps_run) == 10 else step(self, *arguments)

    monkeypatch.setattr(MethodTrainer, "training_step", cut_off_once)
    with pytest.raises(ZeroDivisionError):
        train(release, "erm++", tmp_path / "cut", **settings)
    assert without_cost(train(release, "erm++", tmp_path / "cut", **settings)) == without_cost(whole)
    assert steps_run[10:] == [4, 5, 2, 3, 4, 5]
    assert not (tmp_path / "cut" / "checkpoints").exists()


def test_the_pluses_of_erm_plus_plus_are_its_own():
    for given, name in (("ERM++", "erm++"), ("lora+erm++", "erm+++lora"), ("erm++ + oracle", "oracle+erm++")):
        assert parse_method(given).name == parse_method(name).name == name
    for mistake in ("erm+", "erm++mpa", "+erm"):
        with pytest.raises(DgsplitsError):
            parse_method(mistake)


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [
        ("erm+++swad", {}, "retrain=false"),
        ("erm++", {"max_train_rows": 20}, "retrain=false"),
        ("tip-adapter+mpa", {}, "takes no steps"),
        ("clip-adapter", {"frozen": False}, "needs --frozen"),
        ("coral+clip-adapter", {}, "cannot be joined"),
        ("dfr", {"validation_fraction": 0, "selection": "last"}, "needs validation rows"),
        ("lora", {"frozen": True}, "own layers"),
    ],
)
def test_what_cannot_work_is_refused(release, method, settings, cause):
    with pytest.raises(DgsplitsError, match=cause):
        resolve(release, None, method, {"target": "art"} | settings)


@pytest.mark.parametrize("method", ["clip-adapter", "tip-adapter", "dfr", "urm"])
def test_a_changed_network_reloads_to_what_was_scored(method, release, tree, tmp_path):
    train(release, method, tmp_path, target="art", **QUICK | {"steps": 2})
    scored = pl.read_parquet(tmp_path / "predictions.parquet")
    reloaded = load_run(tmp_path).probabilities([tree / name for name in scored["id"]])
    np.testing.assert_allclose(reloaded.max(1), scored["confidence"], atol=1e-4)
    if method == "clip-adapter":
        texts = load_file(tmp_path / "model.safetensors")["head.weight"]
        assert texts.norm(dim=1).tolist() == pytest.approx([math.exp(2.5)] * 3)  # as the text tower gave them
