"""Soups and ensembles."""

import shutil

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import combine, load_run, sweep, table, train
from dgsplits.baselines.combining.soups import greedy_soup
from dgsplits.baselines.training.selection import Evaluator
from tests.support.sweeps import QUICK, sweep_file

SETTINGS = QUICK | {"steps": 4, "eval_every": 4, "lr": 0.05}


@pytest.fixture(scope="module")
def swept(release, tmp_path_factory):
    root = tmp_path_factory.mktemp("swept")
    file = sweep_file(root, release, targets=["art"], seeds=[0, 1], batch_seeds=[0, 1, 2], settings=SETTINGS)
    assert len(sweep(file, root / "runs").finished) == 6
    return root / "runs" / "toys" / "art" / "erm"


def of_seed(swept, seed=0):
    return sorted(swept.glob(f"seed-{seed}*"))


def reloaded(folder, tree):
    """The probabilities of the test rows, which must be those that the run scored."""
    scored = pl.read_parquet(folder / "predictions.parquet")
    probabilities = load_run(folder).probabilities([tree / name for name in scored["id"]])
    np.testing.assert_allclose(probabilities.max(1), scored["confidence"], atol=1e-4)
    return probabilities


def test_a_greedy_soup_goes_best_first_and_keeps_what_does_no_harm():
    # The score is nearness to 0. From 1: adding -3 ties at -1, 4 gives 2/3, and 9 would give 11/4.
    members = [lambda value=value: {"w": torch.tensor(value)} for value in (9.0, -3.0, 1.0, 4.0)]
    soup, kept = greedy_soup(members, lambda weights: -abs(weights["w"].item()))
    assert kept == [2, 1, 3] and soup["w"].item() == pytest.approx(2 / 3)


def test_a_soup_is_the_mean_of_the_weights_and_a_run_like_any_other(swept, release, tree, tmp_path, cli):
    assert (
        "soup of 3 erm: 3 kept"
        in cli("baselines", "combine", *of_seed(swept), "--how", "soup", "--out", tmp_path / "0").out
    )
    heads = [load_file(run / "model.safetensors")["head.weight"] for run in of_seed(swept)]
    assert not torch.equal(heads[0], heads[1])
    torch.testing.assert_close(load_file(tmp_path / "0" / "model.safetensors")["head.weight"], sum(heads) / 3)
    reloaded(tmp_path / "0", tree)
    result = combine(of_seed(swept)[::-1], "soup", tmp_path / "0")  # which only reads it
    assert dgsplits.evaluate(release, tmp_path / "0")["all_accuracy"] == result["all_accuracy"]
    combine(of_seed(swept, 1), "soup", tmp_path / "1")
    tables = table(tmp_path)
    assert {(cell.method, cell.seeds) for cell in tables.cells if cell.table == "all"} == {
        ("soup of 3 erm (frozen)", 2)
    }
    assert not tables.missing
    with pytest.raises(DgsplitsError, match="members was"):
        combine(of_seed(swept, 1), "soup", tmp_path / "0")


def test_soups_of_other_members_get_other_rows(swept, tmp_path):
    combine(of_seed(swept)[:2], "soup", tmp_path / "a")
    combine(of_seed(swept, 1)[1:], "soup", tmp_path / "b")
    assert {cell.method for cell in table(tmp_path).cells} == {
        f"soup of 2 erm (batch_seed={seeds}, frozen)" for seeds in ("0/1", "1/2")
    }


def test_a_greedy_soup_reads_the_test_rows_once_and_last(swept, tmp_path, monkeypatch):
    seen, logits = [], Evaluator.logits
    monkeypatch.setattr(
        Evaluator, "logits", lambda self, rows: seen.append("art" in rows["domain"]) or logits(self, rows)
    )
    result = combine(of_seed(swept), "greedy-soup", tmp_path)
    assert seen == [False] * 5 + [True, False]  # three members, two trials, the test rows and the final score
    assert result["selection_score"] >= max(load_run(run).result["selection_score"] for run in of_seed(swept))
    kept = [member["folder"] for member in result["combination"]["members"] if member["is_kept"]]
    heads = [load_file(f"{folder}/model.safetensors")["head.weight"] for folder in kept]
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors")["head.weight"], sum(heads) / len(heads))


def test_an_ensemble_is_the_mean_of_the_logits_and_outlives_its_members(swept, release, tree, tmp_path):
    members = [shutil.copytree(run, tmp_path / "members" / run.name) for run in (swept / "seed-0", swept / "seed-1")]
    members.append(tmp_path / "members" / "tuned")
    train(release, "urm", members[-1], target="art", steps=1, batch_size=2)
    expected = torch.tensor(np.log([reloaded(member, tree) for member in members])).mean(0).softmax(1)
    result = combine(tmp_path / "members", "ensemble", tmp_path / "all")
    assert result["method"] == "ensemble of 3 erm/urm"
    shutil.rmtree(tmp_path / "members")
    np.testing.assert_allclose(reloaded(tmp_path / "all", tree), expected, atol=1e-5)
    (cell,) = [cell for cell in table(tmp_path).cells if (cell.table, cell.domain) == ("all", "art")]
    assert cell.method.startswith(result["method"])
    assert cell.mean == pytest.approx(result["all_accuracy"])


def test_a_soup_of_changed_networks_reloads(release, tree, tmp_path):
    for batch_seed in (0, 1):
        train(release, "clip-adapter", tmp_path / str(batch_seed), target="art", **SETTINGS, batch_seed=batch_seed)
    combine(tmp_path, "soup", tmp_path / "soup")
    reloaded(tmp_path / "soup", tree)


@pytest.mark.parametrize(
    ("method", "changes", "how", "cause"),
    [
        ("erm", {"seed": 1}, "soup", "differ in seed, validation rows"),
        ("erm", {"head": "text"}, "soup", "differ in head"),
        ("urm", {}, "soup", "added layers"),
        ("erm", {"target": "photo"}, "ensemble", "differ in test rows"),
        ("erm", {"selection": "test"}, "ensemble", "selected on the test rows"),
        ("erm++", {}, "greedy-soup", "learnt from the validation rows"),
        ("erm", {"selection_metric": "macro_f1", "lr": 0.01}, "greedy-soup", "differ in selection_metric"),
    ],
)
def test_runs_that_cannot_be_combined_are_refused(method, changes, how, cause, swept, release, tmp_path):
    train(release, method, tmp_path / "other", **SETTINGS | {"target": "art"} | changes)
    with pytest.raises(DgsplitsError, match=cause):
        combine([swept / "seed-0", tmp_path / "other"], how, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_run_named_twice_and_a_result_inside_a_member_are_refused(swept, tmp_path):
    with pytest.raises(DgsplitsError, match="two runs or more"):
        combine([swept / "seed-0"] * 2, "soup", tmp_path)
    with pytest.raises(DgsplitsError, match="within the run"):
        combine(of_seed(swept), "soup", swept / "seed-0" / "soup")


def test_one_run_never_counts_twice(swept, tmp_path):
    first, second, shared = swept / "seed-0", swept / "seed-1", of_seed(swept, 1)[-1]
    with pytest.raises(DgsplitsError, match="very same weights"):
        combine([first, shutil.copytree(first, tmp_path / "copy")], "soup", tmp_path / "soup")
    for name, own in (("a", first), ("b", second)):
        combine([own, shared], "ensemble", tmp_path / "out" / name)
    with pytest.raises(DgsplitsError, match="not two seeds"):
        table(tmp_path / "out")


def test_runs_of_two_splits_are_scored_only_on_the_one_that_is_named(swept, release, tmp_path):
    other = dgsplits.resplit(release, tmp_path / "other", thresholds="matched")
    train(other, "erm", tmp_path / "run", target="art", **SETTINGS, seed=1)
    runs = [swept / "seed-0", tmp_path / "run"]
    with pytest.raises(DgsplitsError, match=r"differ in split\. .*--release"):
        combine(runs, "ensemble", tmp_path / "refused")
    results = [combine(runs, "ensemble", tmp_path / str(n), release=on) for n, on in enumerate((release, other))]
    assert results[0]["oop_rows"] != results[1]["oop_rows"]
    for result, on in zip(results, (release, other), strict=True):
        expected = dgsplits.evaluate(on, tmp_path / "0")
        assert (result["oop_rows"], result["oop_accuracy"]) == (expected["oop_rows"], expected["oop_accuracy"])
        assert result["data"]["release"] == on.name


def test_a_release_that_was_split_again_is_not_taken_for_the_runs_own(swept, release, release_copy, tmp_path):
    for seed in (0, 1):
        own = train(release_copy, "erm", tmp_path / str(seed), target="art", **SETTINGS, seed=seed)
    shutil.rmtree(release_copy)
    dgsplits.resplit(release, release_copy, thresholds="matched")
    with pytest.raises(DgsplitsError, match="no longer has the split"):
        combine([tmp_path / "0", tmp_path / "1"], "ensemble", tmp_path / "refused")
    # The later member's release is still as it was.
    assert combine([tmp_path / "0", swept / "seed-1"], "ensemble", tmp_path / "out")["oop_rows"] == own["oop_rows"]


def test_a_combination_records_what_any_member_trained_on(release, tmp_path):
    sources = [domain for domain in release.dataset("toys").domains if domain != "art"]
    members = [
        train(release, "erm", tmp_path / source, target="art", sources=[source], **SETTINGS) for source in sources
    ]
    result = combine(tmp_path, "ensemble", tmp_path / "both")
    assert result["data"]["sources"] == sources
    assert result["data"]["train_rows"] == sum(member["data"]["train_rows"] for member in members)
    roles = pl.concat(pl.read_parquet(tmp_path / source / "rows.parquet") for source in sources).unique().sort("id")
    assert pl.read_parquet(tmp_path / "both" / "rows.parquet").equals(roles)


def test_an_ensemble_of_two_backbones_is_no_repeat_of_one_of_the_first(swept, release, tiny_resnet, tree, tmp_path):
    first, second, third = of_seed(swept)[0], *of_seed(swept, 1)[:2]
    train(release, "erm", tmp_path / "resnet", target="art", **SETTINGS, seed=2, backbone=str(tiny_resnet))
    model = combine([first, tmp_path / "resnet"], "ensemble", tmp_path / "out" / "mixed")["model"]
    assert model["weights_digest"] is None and str(tiny_resnet) in model["name"]
    reloaded(tmp_path / "out" / "mixed", tree)
    combine([second, third], "ensemble", tmp_path / "out" / "plain")
    assert ["resnet-" in name for name in {cell.method for cell in table(tmp_path / "out").cells}].count(True) == 1
