"""A damaged file is found by its digest, and its work is done again."""

import resource
import shutil

import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import load_run, sweep, table, train
from dgsplits.baselines.training.trainer import MethodTrainer
from tests.support.results import without_cost
from tests.support.sweeps import QUICK, sweep_file

SETTINGS = QUICK | {"target": "art", "steps": 6}


def zero_the_end(path):
    data = path.read_bytes()
    middle = len(data) * 2 // 3
    path.write_bytes(data[:middle] + bytes(40) + data[middle + 40 :])


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "zeroed": zero_the_end,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:100]),
    "emptied": lambda path: path.write_bytes(b""),
}


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    """One run whole, and the same one cut off after its second checkpoint."""
    root = tmp_path_factory.mktemp("runs")
    train(release, "mpa", root / "whole", **SETTINGS)
    step = MethodTrainer.training_step
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            MethodTrainer,
            "training_step",
            lambda self, *rest: 1 / 0 if self.state.global_step == 5 else step(self, *rest),
        )
        train(release, "mpa", root / "cut", **SETTINGS)
    return root


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("optimizer.pt", "deleted"),
        ("optimizer.pt", "truncated"),
        ("model.safetensors", "zeroed"),
        ("mpa.safetensors", "zeroed"),
        ("trainer_state.json", "emptied"),
    ],
)
def test_a_damaged_checkpoint_is_not_resumed(file, damage, runs, release, tmp_path, caplog):
    folder = shutil.copytree(runs / "cut", tmp_path / "run")
    path = folder / "checkpoints" / "checkpoint-4" / file
    DAMAGE[damage](path)
    train(release, "mpa", folder, **SETTINGS)
    assert (folder / "model.safetensors").read_bytes() == (runs / "whole" / "model.safetensors").read_bytes()
    assert str(path) in caplog.text and "trained again" in caplog.text


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("result.json", "emptied"),
        ("result.json", "zeroed"),
        ("predictions.parquet", "deleted"),
        ("predictions.parquet", "zeroed"),
        ("model.safetensors", "zeroed"),
    ],
)
def test_a_damaged_result_is_never_read_and_is_trained_again(file, damage, runs, release, tmp_path, caplog):
    folder = shutil.copytree(runs / "whole", tmp_path / "run")
    DAMAGE[damage](folder / file)
    with pytest.raises(DgsplitsError, match=file):
        load_run(folder) if file == "model.safetensors" else dgsplits.evaluate(release, folder)
    assert without_cost(train(release, "mpa", folder, **SETTINGS)) == without_cost(load_run(runs / "whole").result)
    assert f"{folder / file} " in caplog.text and "trained again" in caplog.text


def test_an_empty_result_is_a_missing_run_that_the_sweep_redoes(release, tmp_path):
    file = sweep_file(tmp_path, release, targets=["art", "toon"])
    sweep(file, tmp_path / "out")
    whole = table(tmp_path / "out")
    (tmp_path / "out" / "toys" / "art" / "erm" / "seed-0" / "result.json").write_bytes(b"")
    (tmp_path / "out" / "toys" / "toon" / "erm" / "seed-0" / "model.safetensors").unlink()  # to free the disk
    assert table(tmp_path / "out").missing == ["toys/art/erm/seed-0"]
    assert sweep(file, tmp_path / "out").finished == ["toys/art/erm/seed-0"]
    assert table(tmp_path / "out") == whole


@pytest.mark.parametrize("most_bytes", [500, 3000, 9000])
def test_a_full_disk_names_the_path_and_costs_nothing(most_bytes, runs, release, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        with pytest.raises(DgsplitsError, match=f"Cannot write {tmp_path}"):
            train(release, "mpa", tmp_path, **SETTINGS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert without_cost(train(release, "mpa", tmp_path, **SETTINGS)) == without_cost(load_run(runs / "whole").result)
