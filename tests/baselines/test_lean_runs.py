"""What keeps a large sweep cheap: few checkpoints, no weights, and nothing left in memory."""

import gc
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgsplits import DgsplitsError
from dgsplits._utils.seeding import draw
from dgsplits.baselines import combine, load_run, sweep, table, train
from dgsplits.baselines.modeling.batches import StepBatches
from dgsplits.baselines.modeling.inputs import FeatureInputs
from dgsplits.baselines.training.trainer import MethodTrainer
from tests.support.sweeps import QUICK, sweep_file
from tests.support.toy import toy_settings

SETTINGS = QUICK | {"steps": 4}


def test_runs_without_weights_share_a_row_with_those_that_have_them(release, tmp_path):
    def run(out, seeds, **changes):
        file = sweep_file(tmp_path, release, methods=["erm", "zero-shot"], targets=["art"], seeds=seeds)
        return sweep(file, tmp_path / out, settings=SETTINGS | changes)

    run("kept", [0, 1])
    run("mixed", [0], keep_weights="false")
    assert not list((tmp_path / "mixed").rglob("*.safetensors"))
    assert len(run("mixed", [0, 1]).skipped) == 2
    assert table(tmp_path / "mixed") == table(tmp_path / "kept")

    runs = tmp_path / "mixed" / "toys" / "art" / "erm"
    with pytest.raises(DgsplitsError, match="seed-0 has predictions but no weights"):
        load_run(runs / "seed-0")
    with pytest.raises(DgsplitsError, match="keep_weights=false"):
        combine(runs, "ensemble", tmp_path / "ensemble")
    (runs / "seed-1" / "model.safetensors").unlink()
    with pytest.raises(DgsplitsError, match="no longer has its"):
        load_run(runs / "seed-1")


def test_the_weights_of_a_damaged_run_do_not_outlive_it(release, tmp_path):
    train(release, "erm", tmp_path, target="art", **SETTINGS)
    (tmp_path / "predictions.parquet").unlink()
    result = train(release, "erm", tmp_path, target="art", **SETTINGS, keep_weights=False)
    assert list(result["files"]) == ["predictions.parquet", "rows.parquet"]
    assert not (tmp_path / "model.safetensors").exists()


def test_checkpoints_wait_for_their_time_and_change_nothing(release, tmp_path, monkeypatch):
    saved, files = [], []
    save = MethodTrainer._save_checkpoint
    monkeypatch.setattr(
        MethodTrainer, "_save_checkpoint", lambda self, *a: saved.append(self.state.global_step) or save(self, *a)
    )
    for seconds, steps in ((3600, []), (0, [2, 4])):
        settings = QUICK | {"steps": 6, "checkpoint_seconds": seconds}
        files.append(train(release, "swad", tmp_path / "run", target="art", **settings)["files"])
        assert saved == steps
        shutil.rmtree(tmp_path / "run")
    assert files[0] == files[1]


def test_a_frozen_run_is_freed_without_a_garbage_collection(release, tmp_path):
    train(release, "erm", tmp_path / "first", target="art", **SETTINGS)  # imports may keep their caller's frame
    gc.collect()
    gc.disable()
    try:
        before = sum(type(thing) is MethodTrainer for thing in gc.get_objects())
        train(release, "swad", tmp_path / "second", target="art", **SETTINGS)
        assert sum(type(thing) is MethodTrainer for thing in gc.get_objects()) == before
    finally:
        gc.enable()


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.integers(1, 7), st.booleans(), st.integers(0, 5))
def test_a_step_draws_the_rows_that_a_choice_within_each_domain_gives(domains, batch_size, balanced, step):
    domains = np.array(domains)
    rows = np.arange(len(domains))
    labels = rows % 3
    digests = list(map(str, rows))
    settings = toy_settings(batch_size=batch_size, class_balanced=balanced)
    batch = StepBatches(FeatureInputs(digests, rows), digests, labels, domains, settings)[step]

    generator = np.random.default_rng(draw("batch", 0, step))
    expected = []
    for domain in np.unique(domains):
        pool = rows[domains == domain]
        weights = 1 / np.bincount(labels[pool])[labels[pool]]
        expected += generator.choice(pool, batch_size, p=weights / weights.sum() if balanced else None).tolist()
    assert batch["inputs"].tolist() == expected
