"""Test-time adaptation: what it may see, what it shares, and how it is labelled."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
import torch
import yaml
from torch import nn

import dgsplits
from dgsplits.baselines import Adaptation, AdaptationOptions, combine, load_run, one_of, register, sweep, table, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods import registry
from dgsplits.baselines.methods.adaptation.tent import Tent, TentOptions
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.modeling.assembly import Memo
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.training import run
from dgsplits.encoders.model import Tower
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Kind

BRIEF = {"steps": 4, "eval_every": 2, "batch_size": 4, "frozen": True}
T3A = BRIEF | {"target": "art", "t3a.batch_size": 5}
MARK = Kind.ADAPTED_TO_TARGET.mark


def predictions(folder):
    return pl.read_parquet(folder / "predictions.parquet").sort("id").select("id", "prediction", "confidence")


def with_test_rows(spec, change, folder):
    changed = replace(spec, rows=replace(spec.rows, test=change(spec.rows.test)))
    run.train_together({folder: changed}, folder / "checkpoints", None, Memo())
    return predictions(folder)


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    root = tmp_path_factory.mktemp("adaptation")
    train(release, "erm", root / "erm", target="art", **BRIEF)
    train(release, "erm+t3a", root / "t3a", settings=T3A)
    return root


def test_its_name_follows_that_of_the_plain_method():
    names = {"t3a": "erm+t3a", "tent+swad+miro": "miro+swad+tent", "erm+++t3a": "erm+++t3a", "erm+swad+t3a": "swad+t3a"}
    for given, name in names.items():
        method = parse_method(given)
        assert method.name == name
        assert method.plain == parse_method(name.rpartition("+")[0])
    for mistake in ("t3a+tent", "zero-shot+t3a"):
        with pytest.raises(DgsplitsError):
            parse_method(mistake)


def test_it_changes_the_predictions_and_not_the_weights(runs):
    assert (runs / "erm/model.safetensors").read_bytes() == (runs / "t3a/model.safetensors").read_bytes()
    assert not predictions(runs / "erm").equals(predictions(runs / "t3a"))


def test_neither_the_test_labels_nor_the_order_of_the_rows_has_a_say(release, runs, tmp_path):
    def shuffle(rows):
        relabelled = rows.with_columns(pl.col("label").shuffle(seed=0))
        assert not relabelled.equals(rows)
        return relabelled.sort("label")

    assert with_test_rows(resolve(release, None, "erm+t3a", T3A), shuffle, tmp_path).equals(predictions(runs / "t3a"))


@pytest.mark.parametrize("name", ["t3a", "tent"])
def test_each_domain_starts_afresh(name, cwdg_release, tmp_path):
    spec = resolve(cwdg_release, None, name, BRIEF | {f"{name}.batch_size": 3})
    together = with_test_rows(spec, lambda rows: rows, tmp_path / "all")
    for domain in spec.rows.test["domain"].unique().sort()[[0, -1]]:
        alone = with_test_rows(spec, lambda rows, domain=domain: rows.filter(domain=domain), tmp_path / domain)
        assert len(alone) < len(together)
        assert alone.equals(together.join(alone, on="id", how="semi"))


def test_a_sweep_trains_once_for_all_its_adaptations(release, tmp_path, monkeypatch):
    trainings = []
    fit = run.fit
    monkeypatch.setattr(run, "fit", lambda specs, *rest: trainings.append(len(specs)) or fit(specs, *rest))
    methods = ["erm", "erm+t3a", "mpa", "mpa+tent"]
    described = {"methods": methods, "targets": ["art"], "seeds": [0], "settings": BRIEF}
    described["variants"] = {"usual": {}, "few": {"methods": ["erm+t3a"], "t3a.supports": 1}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(described))
    sweep(tmp_path / "sweep.yaml", tmp_path / "sweep", release=release.folder, jobs=1)
    assert trainings == [5]
    train(release, "mpa+tent", tmp_path / "alone", target="art", **BRIEF)
    (shared,) = (path.parent for path in (tmp_path / "sweep").rglob("result.json") if "tent" in str(path))
    assert predictions(shared).equals(predictions(tmp_path / "alone"))


def test_it_is_labelled_wherever_its_number_goes(release, runs, tmp_path, cli):
    pack = tmp_path / "pack.parquet"
    dgsplits.results.pack(runs, pack)
    for source in (runs, pack):
        assert {(MARK in cell.method, cell.saw_target) for cell in table(source).cells} == {(False,) * 2, (True,) * 2}
    assert MARK in cli("baselines", "table", runs, "--format", "latex").out
    assert MARK in cli("compare", release, runs / "t3a", runs / "erm").out
    assert Kind.ADAPTED_TO_TARGET.code in [caveat["code"] for caveat in load_run(runs / "t3a").result["caveats"]]
    with pytest.raises(DgsplitsError, match="adapts"):
        combine([runs / "erm", runs / "t3a"], "soup", tmp_path / "soup")


@pytest.mark.parametrize("frozen", [True, False])
def test_a_loaded_run_adapts_as_it_was_scored_and_gives_its_module(frozen, release, tree, tmp_path):
    settings = BRIEF | {"frozen": frozen, "target": "art", "tent.batch_size": 5, "tent.lr": 0.05}
    train(release, "tent", tmp_path, settings=settings)
    scored = predictions(tmp_path)
    files = [tree / name for name in scored["id"]]
    loaded = load_run(tmp_path)
    before = loaded.module(loaded.preprocess(files))
    np.testing.assert_allclose(loaded.probabilities(files).max(1), scored["confidence"], atol=1e-3)
    assert not np.allclose(before.softmax(1).amax(1).detach(), scored["confidence"], atol=1e-3)
    assert loaded.module(loaded.preprocess(files)).equal(before)


def test_the_module_of_a_plain_run_gives_its_probabilities(runs, tree):
    loaded = load_run(runs / "erm")
    files = sorted(tree.glob("art/*/*"))[:3]
    logits = loaded.module(loaded.preprocess(files))
    np.testing.assert_allclose(logits.softmax(1).detach(), loaded.probabilities(files), atol=1e-6)


def test_what_cannot_adapt_is_refused_before_training(release, tmp_path):
    for method, settings in (("tip-adapter+t3a", {}), ("tent", BRIEF | {"tent.layers": "norms"})):
        with pytest.raises(DgsplitsError, match=r"linear head|normalisation layers"):
            train(release, method, tmp_path / "run", settings=settings | {"target": "art"})
        assert not (tmp_path / "run").exists()


def test_tent_takes_a_last_batch_of_one_image():
    model = Classifier(Tower(nn.BatchNorm1d(3)), 3, 2)
    image = torch.ones(1, 3)
    assert Tent.on_copy(TentOptions(), model).predict(image).equal(model.eval()(image))


def test_no_search_can_draw_its_settings(own_methods):
    class Searched(AdaptationOptions):
        search: ClassVar = {"batch_size": one_of(8, 16)}

    with pytest.raises(DgsplitsError, match="search"):
        register(type("Tuned", (Adaptation,), {"name": "tuned", "options_type": Searched}))


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))


def test_it_is_tried_on_a_batch_of_its_real_size(release, own_registry, tmp_path):
    @register
    class Neighbours(Adaptation):
        name = "neighbours"

        def predict(self, inputs):
            logits = self.model(inputs)
            return logits[(logits @ logits.T).topk(5).indices].mean(1)

    settings = BRIEF | {"neighbours.batch_size": 10**9}
    train(release, "erm+neighbours", tmp_path, target="art", settings=settings)
    assert len(predictions(tmp_path)) == len(release.table().filter(domain="art"))


@pytest.mark.parametrize(
    ("dtype", "returned"), [(torch.float32,) * 2, (torch.bfloat16,) * 2, (torch.bfloat16, torch.float32)]
)
def test_probabilities_are_refused_before_training(dtype, returned, release, own_registry, tmp_path):
    @register
    class Probabilities(Adaptation):
        name = "probabilities"

        def predict(self, inputs):
            return self.model(inputs).softmax(1).to(dtype).to(returned)

    with pytest.raises(DgsplitsError, match=r"\.log\(\)"):
        train(release, "erm+probabilities", tmp_path, target="art", **BRIEF)
    assert not list(tmp_path.rglob("*.safetensors"))
