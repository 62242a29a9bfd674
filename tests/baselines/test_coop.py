"""A coop run holds its learnt tokens outside the network that it saves."""

import polars as pl
import pytest

from dgsplits.baselines import load_run, train
from dgsplits.baselines.training.trainer import MethodTrainer

SHORT = {"steps": 4, "eval_every": 2, "batch_size": 4, "lr": 0.5, "checkpoint_seconds": 0, "coop.start": "a photo of a"}


def test_it_resumes_exactly_and_predicts_as_scored(release, tree, tmp_path, monkeypatch):
    def run(name):
        return train(release, "coop", tmp_path / name, settings=SHORT, target="art", selection="last")

    whole = run("whole")
    step = MethodTrainer.training_step

    def cut_off(self, *arguments):
        return 1 / 0 if self.state.global_step == 3 else step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(MethodTrainer, "training_step", cut_off)
        run("cut")
    assert run("cut")["files"] == whole["files"]
    assert len({entry["validation_loss"] for entry in whole["history"]}) == 2
    scored = pl.read_parquet(tmp_path / "whole/predictions.parquet")
    probabilities = load_run(tmp_path / "whole").probabilities(tree / name for name in scored["id"])
    assert probabilities.max(1) == pytest.approx(scored["confidence"].to_numpy(), abs=1e-3)
