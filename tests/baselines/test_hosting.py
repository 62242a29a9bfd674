"""A class of the user's DomainBed checkout, trained unmodified."""

import json
from copy import deepcopy

import polars as pl
import pytest
import torch
from safetensors.torch import load_file

from dgsplits import DgsplitsError
from dgsplits.baselines import combine, load_run, sweep, table, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.hosting.checkout import close_checkout, open_checkout
from dgsplits.baselines.hosting.objective import Hosted
from dgsplits.baselines.methods.averaging.mpa import Mpa
from dgsplits.baselines.modeling.classifier import copy_weights
from dgsplits.baselines.modeling.inputs import FeatureInputs
from dgsplits.baselines.training.caveats import foreseen_caveats
from dgsplits.baselines.training.trainer import MethodTrainer
from tests.support.domainbed import CHECKOUT, checkout_with
from tests.support.sweeps import sweep_file

SHORT = {"target": "art", "steps": 8, "eval_every": 2, "checkpoint_seconds": 0}


@pytest.fixture
def run(release, tmp_path):
    """Frozen, unless it is given a backbone. `source` is added to the stand-in's algorithms."""

    def train_hosted(name, out="run", source="", **settings):
        checkout = checkout_with(tmp_path / "checkout", source) if source else CHECKOUT
        settings = SHORT | {"frozen": "backbone" not in settings} | settings
        return train(release, f"domainbed:{name}", tmp_path / out, domainbed=checkout, settings=settings)

    return train_hosted


@pytest.fixture
def tuned(tiny_resnet):
    return {"backbone": tiny_resnet, "image_size": 32}


def cut_off(monkeypatch, call):
    step = MethodTrainer.training_step

    def step_until_5(self, *arguments):
        if self.state.global_step == 5:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MethodTrainer, "training_step", step_until_5)
        call()


def test_it_ends_as_the_algorithm_does_in_a_plain_loop(run, tmp_path, monkeypatch):
    """`Slow` steps at every third update, so a host that stepped or cleared gradients would differ."""
    source = """
class Slow(ERM):
    count = 0

    def descend(self, loss):
        loss.backward()
        self.count += 1
        if self.count % 3 == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()
"""
    copies, take_steps = [], Hosted.take_steps

    def beside_a_copy(self, model, batch, step_optimizer):
        if not copies:
            copies.append(deepcopy(self.context.model.algorithm))
        copies[0].update(list(zip(batch.inputs.chunk(2), batch.labels.chunk(2), strict=True)))
        return take_steps(self, model, batch, step_optimizer)

    monkeypatch.setattr(Hosted, "take_steps", beside_a_copy)
    result = run("Slow", source=source, selection="last")
    saved = load_file(tmp_path / "run" / "model.safetensors")
    assert len(saved) == 5 and result["history"][0]["validation_loss"] != result["history"][-1]["validation_loss"]
    assert all(torch.equal(saved[f"algorithm.{name}"], value) for name, value in copies[0].named_parameters())


def test_defaults_and_draws_are_the_registrys(release, cwdg_release):
    checkout = open_checkout(CHECKOUT)
    asked = {"target": "art", "seed": 2, "Domainbed.accumulate": "2", "domainbed.weight_decay": "0.25"}
    random_seed = checkout.module("lib.misc").seed_hash(3, 2)
    registry = checkout.hparams_registry
    for draw, expected in (
        (0, registry.default_hparams("Pull", "")),
        (3, registry.random_hparams("Pull", "", random_seed)),
    ):
        spec = resolve(release, None, "DomainBed:pull", asked | {"draw": draw})
        given = spec.method.hosted.hparams.of_settings(spec.settings, spec.options["domainbed:Pull"])
        assert given == expected | {"accumulate": 2, "weight_decay": 0.25, "freeze_bn": True}
        assert json.loads(json.dumps(spec.flat_settings()))["domainbed.lambda"] == expected["lambda"]
    settings = resolve(cwdg_release, None, "domainbed:ERM", {}).settings
    assert (settings.lr, settings.weight_decay, settings.batch_size) == (0.004, 0, 4)


@pytest.mark.parametrize(("name", "is_tuned"), [("Pull+swad", False), ("Lookahead+mpa", True)])
def test_a_resumed_run_ends_with_the_same_weights_and_reloads(
    name, is_tuned, run, tuned, tree, tmp_path, monkeypatch, caplog
):
    settings = tuned if is_tuned else {"dropout": 0.2}
    whole = run(name, "whole", **settings)
    cut_off(monkeypatch, lambda: run(name, **settings))
    with caplog.at_level("INFO", "dgsplits"):
        resumed = run(name, **settings)
    assert "Resuming" in caplog.text and (resumed["files"], resumed["history"]) == (whole["files"], whole["history"])

    close_checkout()
    with pytest.raises(DgsplitsError, match="--domainbed"):
        load_run(tmp_path / "run")
    rows = pl.read_parquet(tmp_path / "run" / "predictions.parquet")
    probabilities = load_run(tmp_path / "run", domainbed=CHECKOUT).probabilities([tree / row for row in rows["id"]])
    assert probabilities.max(1) == pytest.approx(rows["confidence"].to_numpy(), abs=1e-3)


@pytest.mark.parametrize("line", ["self.hook = lambda: None", "Odd.count += 1", "self.log = print"])
def test_a_run_that_cannot_resume_says_that_it_starts_again(line, run, monkeypatch, caplog):
    source = f"""
class Odd(ERM):
    count = 0

    def update(self, minibatches):
        {line}
        return super().update(minibatches)
"""
    cut_off(monkeypatch, lambda: run("Odd", source=source))
    assert len(run("Odd", source=source)["history"]) == 4 and "are trained again" in caplog.text


def test_an_average_follows_weights_that_an_update_rebinds(run, tmp_path, monkeypatch):
    seen, update = [], Mpa.update
    monkeypatch.setattr(Mpa, "update", lambda self, step: seen.append(copy_weights(self.module)) or update(self, step))
    run("Lookahead+mpa", selection="last", **{"mpa.burn_in": 2})
    saved = load_file(tmp_path / "run" / "model.safetensors")
    for name in seen[0]:
        torch.testing.assert_close(saved[name], torch.stack([weights[name] for weights in seen[1:]]).mean(0))


def test_a_sweep_gives_a_table_and_refuses_edited_code(release, tmp_path, cli):
    checkout = checkout_with(tmp_path / "checkout")
    methods = ["erm", "domainbed:ERM", "domainbed:ERM+swad", "domainbed:Pull"]
    settings = {"frozen": True, "steps": 6, "eval_every": 2, "domainbed.lambda": 2}
    file = sweep_file(tmp_path, release, methods=methods, targets=["art"], draws=2, settings=settings)
    command = ("baselines", "sweep", file, "--out", tmp_path / "out", "--domainbed", checkout)
    assert "toys/art/domainbed-ERM+swad/seed-0/draw-1" in cli(*command, "--dry-run").out
    assert "8 runs finished" in cli(*command).out
    assert {cell.method.split(" (")[0] for cell in table(tmp_path / "out").cells} == set(methods)
    with pytest.raises(DgsplitsError, match="the code of domainbed:ERM has changed"):
        sweep(file, tmp_path / "out", domainbed=checkout_with(checkout, "EDITED = 1"))


def test_what_an_algorithm_prints_stays_out_of_the_json(release, tmp_path, cli):
    flags = ("--frozen", "--target", "art", "--steps", 2, "--out", tmp_path / "run", "--json")
    said = cli("baselines", "train", release, "--domainbed", CHECKOUT, "--method", "domainbed:Pull", *flags)
    assert json.loads(said.out)["selected_before_start"] == ["domainbed:Pull"] and "Pull is ready" in said.err
    assert "domainbed.lambda=0.5" in cli("baselines", "list", "--domainbed", CHECKOUT).out


@pytest.mark.parametrize(("init", "moves"), [("random", True), ("pretrained", False)])
def test_batch_norm_is_that_of_built_in_methods_and_the_stem_takes_a_fourth_channel(init, moves, run, tuned, tmp_path):
    run("Context", **tuned, steps=1, init=init)
    saved = load_file(tmp_path / "run" / "model.safetensors")
    assert next(value for name, value in saved.items() if name.endswith("network.conv1.0.weight")).shape[1] == 4
    assert any(value.any() for name, value in saved.items() if name.endswith("running_mean")) == moves


def test_images_and_gradients_can_be_flattened_with_view(run, tuned):
    source = """
class Flat(ERM):
    def update(self, minibatches):
        super().update(minibatches)
        return {"loss": sum(x.view(-1).sum() for x in (minibatches[0][0], *(p.grad for p in self.parameters())))}

    def predict(self, x):
        return self.network(x.view(-1).view(x.shape))
"""
    assert run("Flat", source=source, steps=1, **tuned)["selected_step"] == 1


def test_a_batch_of_predict_holds_one_domain_in_shuffled_order(run, release, monkeypatch):
    asked, evaluation = [], FeatureInputs.evaluation
    monkeypatch.setattr(FeatureInputs, "evaluation", lambda *given: asked.append(given[1:]) or evaluation(*given))
    run("ERM", steps=1)
    rows = {row["sha256"]: row for row in release.table().iter_rows(named=True)}
    batches = [[rows[digest] for digest in digests] for digests, *size in asked if size == [64]]
    assert batches and all(len({row["domain"] for row in batch}) == 1 for batch in batches)
    labels = [row["label"] for row in max(batches, key=len)]
    assert len(labels) == 30 and labels != sorted(labels)


def test_a_run_records_what_is_odd_about_its_algorithm(run, tuned):
    odd = {"predicts_from_batch", "random_predictions", "backbone_untrained"}

    def found(name, **settings):
        return odd & {caveat["code"] for caveat in run(name, name, steps=2, **settings)["caveats"]}

    assert found("ERM", dropout=0.5) == set()
    assert found("Noisy") == {"random_predictions"}
    assert found("Context", **tuned) == {"predicts_from_batch"}
    assert found("Pull") == {"backbone_untrained"}  # it first steps at its third update


def test_a_frozen_run_at_the_registrys_fine_tuning_rate_has_a_caveat(release, tmp_path):
    registry = checkout_with(tmp_path) / "domainbed" / "hparams_registry.py"
    registry.write_text(registry.read_text().replace("0.004", "5e-5"))
    open_checkout(tmp_path)
    for settings, expected in (({"frozen": True}, True), ({"frozen": True, "lr": 1e-4}, False), ({}, False)):
        caveats = foreseen_caveats(resolve(release, None, "domainbed:ERM", SHORT | settings))
        assert ("fine_tuning_rate" in [caveat.code for caveat in caveats]) == expected


def test_hosted_runs_make_a_soup(run, tmp_path):
    for batch_seed in (1, 2):
        run("Pull", f"runs/{batch_seed}", batch_seed=batch_seed)
        file = tmp_path / "runs" / str(batch_seed) / "result.json"
        record = json.loads(file.read_text())
        record["settings"]["domainbed.freeze_bn"] = False  # as before format 4
        file.write_text(json.dumps(record))
    close_checkout()
    result = combine(tmp_path / "runs", "soup", tmp_path / "soup", domainbed=CHECKOUT)
    assert load_run(tmp_path / "soup").result == result and result["method"] == "soup of 2 domainbed:Pull"


OWN_NETWORK = """
class Mine(Algorithm):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.network = nn.Linear(16, 3)
"""
HIDDEN_STATE = """
class Mine(ERM):
    def descend(self, loss):
        self.bias = torch.tensor([0.0, 0, 1]) + getattr(self, "bias", 0)

    def predict(self, x):
        return self.network(x) + getattr(self, "bias", 0)
"""
TWO_RATES = """
class Mine(Algorithm):
    def __init__(self, input_shape, class_count, source_count, hparams):
        super().__init__(input_shape, class_count, source_count, hparams)
        self.featurizer = networks.Featurizer(input_shape, hparams)
        self.rate = hparams.get("lr_head")
"""


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("Pul", {}, "Did you mean 'Pull'"),
        ("PerRow", {}, "pip install backpack-for-pytorch"),
        ("Context", {}, "must be fine-tuned"),
        ("ERM+lp-ft", {}, "cannot be joined with lp-ft"),
        ("ERM", {"optimizer": "sgd"}, "builds its own optimizers"),
        ("ERM", {"domains_per_step": 1}, "place in the batch"),
        ("ERM", {"domainbed.resnet18": True}, "never reads domainbed.resnet18"),
        ("ERM", {"domainbed.freeze_bn": True}, "batch_norm=live"),
        ("Pull", {"domainbed.lambda": "high"}, "Bad setting domainbed.lambda"),
        ("Mine", {"source": OWN_NETWORK}, "no network from networks.Featurizer"),
        ("Mine", {"source": TWO_RATES, "lr": 0.1}, "never reads lr.* Set domainbed.lr_head"),
        ("Mine", {"source": HIDDEN_STATE, "selection": "leave-one-domain-out", "select_step": 2}, "as a buffer"),
        ("Mine", {"source": "class Mine(ERM):\n def update(self, x, y, z): pass"}, r"update takes \(self, x, y"),
        ("Mine", {"source": "class Mine(ERM):\n def update(self, x, more): len(more)"}, r"algorithms.py:\d+ with Type"),
        ("Pull", {"source": "Pull.predict = lambda self, x: x"}, "must give logits"),
    ],
)
def test_what_cannot_be_hosted_is_refused_with_its_reason(name, settings, cause, run):
    with pytest.raises(DgsplitsError, match=cause):
        run(name, **settings)
