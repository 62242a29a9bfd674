import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_1samp, ttest_ind

import dgsplits
from benchmarks.coverage import answers_from, images_of
from benchmarks.false_alarms import STUDIES, Study, alarm_rate
from dgsplits import DgsplitsError
from dgsplits.metrics.ipoop.answers import UNTESTED
from dgsplits.metrics.ipoop.estimates import difference, estimate
from tests.support.sweeps import sweep_file


def answers(correct):
    correct = np.array(correct, float)
    found = answers_from(images_of(np.zeros(correct.shape[1], int)), correct == 1)
    for seed, guesses in found.by_seed.items():
        guesses[np.isnan(correct[seed])] = UNTESTED
    return estimate(found)


@pytest.mark.parametrize("name", ["the usual", "1 target", "B five times as noisy", "no seed noise"])
def test_a_method_seldom_differs_from_itself_at_three_seeds(name):
    assert 0.01 < alarm_rate(replace(STUDIES[name], images=200), trials=400) < 0.08


def test_one_seed_would_often_mislead_and_three_find_a_real_difference():
    study = Study(images=500, seed_noise=0.03)
    assert alarm_rate(replace(study, seeds=1), trials=100) > 0.3
    assert alarm_rate(study, trials=100, lead=0.08) > 0.8


def test_where_only_seeds_differ_the_interval_is_welchs():
    generator = np.random.default_rng(0)
    a, b = (generator.random((3, 20_000)) < np.array(rates)[:, None] for rates in ([0.6, 0.7, 0.9], [0.5, 0.55, 0.6]))
    expected = ttest_ind(a.mean(1), b.mean(1), equal_var=False).confidence_interval()
    assert difference(answers(a), answers(b)).interval() == pytest.approx(tuple(expected), abs=1e-3)


def test_where_only_images_differ_the_interval_is_the_paired_one():
    a, b = np.random.default_rng(0).random((2, 200)) < 0.7
    expected = ttest_1samp(a.astype(float) - b, 0).confidence_interval()
    assert difference(answers([a] * 3), answers([b] * 3)).interval() == pytest.approx(tuple(expected), abs=2e-3)


def test_seeds_that_tie_by_chance_leave_the_interval_open():
    low, high = difference(answers(np.ones((3, 50))), answers(1 - np.eye(3, 50))).interval()
    assert high - low > 0.02


def test_each_seed_is_scored_on_its_own_images():
    found = difference(answers([[1, 0, np.nan], [np.nan, np.nan, 1]]), answers([[1, 1, 0]]))
    assert (found.a.value, found.b.value) == pytest.approx((0.75, 2 / 3))


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    file = sweep_file(folder, release, methods=["erm", "coral", "zero-shot"], seeds=[0, 1])
    dgsplits.baselines.sweep(file, folder / "runs")
    return folder / "runs"


def mean_accuracy(release, runs, method, **options):
    folders = list(runs.glob(f"toys/*/{method}/seed-*"))
    assert len(folders) == 6
    return np.mean([dgsplits.evaluate(release, folder, **options)["oop_accuracy"] for folder in folders])


@pytest.mark.parametrize("thresholds", [None, "matched:0.3"])
def test_folders_of_runs_are_paired_by_target(release, runs, thresholds):
    found = dgsplits.compare(release, runs, runs, method_a="coral", method_b="erm (frozen)", thresholds=thresholds)
    assert found["oop"]["a"] == pytest.approx(mean_accuracy(release, runs, "coral", thresholds=thresholds))
    assert found["oop"]["b"] == pytest.approx(mean_accuracy(release, runs, "erm", thresholds=thresholds))
    assert (found["covers_seeds"], found["seeds"], found["all"]["rows"]) == (True, {"a": 2, "b": 2}, 90)
    assert list(found["domains"]) == ["art", "photo", "toon"]


def test_the_output_says_what_the_interval_covers(release, runs, cli):
    text = cli("compare", release, runs, runs, "--method-a", "erm", "--method-b", "zero-shot").out
    assert "A: erm (frozen), 2 seeds\nB: zero-shot, " in text
    assert "seeds and images" in text and "leaves out" not in text
    erm = runs / "toys" / "art" / "erm"
    text = cli("compare", release, erm / "seed-0", erm / "seed-1").out
    assert "images only" in text and "one seed for 'A', 'B'" in text and "cannot show" in text
    mixed = json.loads(cli("compare", release, erm, erm / "seed-1" / "predictions.parquet", "--json").out)
    assert (mixed["covers_seeds"], mixed["seeds_left_out"]) == (False, ["b"])


def test_an_unclear_method_lists_the_rows(release, runs):
    for method, cause in ((None, "holds several methods"), ("irm", "fits none")):
        with pytest.raises(DgsplitsError, match=rf"(?s){cause}.*--method-a:\n  coral \(frozen\)\n  erm \(frozen\)"):
            dgsplits.compare(release, runs, runs, method_a=method, method_b="erm")


def test_a_missing_target_or_seed_is_never_passed_over(release, runs, tmp_path, cli):
    copy = shutil.copytree(runs, tmp_path / "runs")
    shutil.rmtree(copy / "toys" / "art" / "erm" / "seed-1")
    command = ("compare", release, copy, copy, "--method-a", "erm", "--method-b", "coral")
    done = cli(*command)
    assert "one seed for 'A'," in done.out and "1 planned run(s)" in done.out and "art/erm/seed-1" in done.out
    shutil.rmtree(copy / "toys" / "art" / "erm")
    assert "same rows" in cli(*command, fails=True).err
    assert json.loads(cli(*command, "--partial", "--json").out)["all"]["rows"] == 60


def test_a_matched_split_ranks_the_whole_dataset_not_the_predicted_rows(release, tmp_path):
    matched = dgsplits.resplit(release, tmp_path / "matched", thresholds="matched:0.3")
    some = matched.table().filter(pl.col("subset") == "ip").select("id", prediction="label")
    options = {"thresholds": "matched:0.3", "partial": True}
    assert dgsplits.evaluate(release, some, **options)["oop_rows"] == 0
    assert dgsplits.compare(release, some, some, **options)["oop"] is None


def test_cwdg_runs_are_compared_on_their_pooled_rows(cwdg_release, tmp_path):
    dgsplits.baselines.sweep(sweep_file(tmp_path, cwdg_release, seeds=[0, 1]), tmp_path / "runs")
    scores = [dgsplits.evaluate(cwdg_release, run)["cwdg_accuracy"] for run in (tmp_path / "runs").rglob("seed-*")]
    found = dgsplits.compare(cwdg_release, tmp_path / "runs", cwdg_release.table().select("id", prediction="label"))
    assert (found["cwdg"]["a"], found["cwdg"]["b"], found["cwdg"]["rows"]) == (pytest.approx(np.mean(scores)), 1, 30)
    assert found["seeds"] == {"a": 2, "b": 1}


def test_format_1_runs_are_compared_by_variant():
    fixtures = Path(__file__).parents[1] / "fixtures" / "format-1"
    sweep = fixtures / "sweep"
    found = dgsplits.compare(fixtures / "ipoop", sweep, sweep, method_a="tuned", method_b="head")
    assert found["methods"] == {"a": "swad (tuned)", "b": "swad (head, frozen)"} and found["frozen"]
