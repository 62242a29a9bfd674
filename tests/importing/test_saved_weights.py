"""Predictions from a sweep's model.pkl, through the stand-in checkout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table
from dgsplits.baselines.hosting.checkout import close_checkout, open_checkout
from dgsplits.runs.folder import read_record, read_records
from tests.importing.logs import cells, codes, lines_of, write_log
from tests.support.data import put
from tests.support.domainbed import CHECKOUT


@pytest.fixture(scope="module")
def trained(tree):
    """What a trainer saves of a network that never says the last class, and its accuracy on the "in" rows of env1."""
    checkout = open_checkout(CHECKOUT)
    hparams = checkout.hparams_registry.default_hparams("ERM", "Toys") | {"lr": np.float64(0.1)}
    folders = checkout.module("datasets").MultipleEnvironmentImageFolder(tree, [1], False, hparams)
    torch.manual_seed(0)
    algorithm = checkout.algorithm("ERM")((3, 8, 8), 3, 2, hparams)
    for _ in range(20):
        algorithm.update([torch.utils.data.default_collate(list(folders[0])[:20])])
    algorithm.eval()
    misc = checkout.module("lib.misc")
    _, tested = misc.split_dataset(folders[1], 7, misc.seed_hash(0, 1))
    accuracies = {}
    for name, images in {"in": tested, "all": list(folders[1])}.items():
        pixels, labels = torch.utils.data.default_collate(images)
        accuracies[name] = (algorithm.predict(pixels).argmax(1) == labels).double().mean().item()
    shape = {"model_input_shape": (3, 8, 8), "model_num_classes": 3, "model_num_domains": 2}
    yield shape | {"model_hparams": hparams, "model_dict": algorithm.state_dict()}, accuracies
    close_checkout()


@pytest.fixture
def sweep(trained, tmp_path):
    """Its validation accuracy peaks at step 10 of 20."""
    saved, accuracies = trained
    lines = lines_of(
        [1], lambda step, place, _: accuracies["in"] if place == 1 else float(step == 10), holdout_fraction=0.25
    )
    torch.save(saved, write_log(tmp_path / "sweep", lines) / "model.pkl")
    return tmp_path / "sweep"


@pytest.fixture
def imported(sweep, release, tree, tmp_path):
    def run(images=tree):
        folders = import_runs(sweep, tmp_path / "runs", release=release, domainbed=CHECKOUT, images=images)
        records = [read_record(folder) for folder in folders]
        return {record.selection: record for record in records if record.has_predictions}

    return run


def test_model_pkl_gives_the_last_step_and_says_so(trained, imported, tmp_path):
    _, accuracies = trained
    assert accuracies["in"] != accuracies["all"]
    records = imported()
    assert {rule: (record.selected_step, record.all_rows) for rule, record in records.items()} == {
        "oracle": (20, 23),
        "last": (20, 30),
    }
    assert records["oracle"].all_accuracy == pytest.approx(accuracies["in"])
    tables = table(tmp_path / "runs")
    assert cells(tables)["ERM (imported, last step)", "photo"] == pytest.approx(accuracies["all"])
    assert not any("totals" in method for method, _ in cells(tables, "oop"))
    assert "last_step" in codes(tables)
    assert "unlike_log" not in codes(tables)
    assert imported() == records


def test_a_saved_checkpoint_gives_the_selected_step(trained, sweep, imported):
    saved, _ = trained
    silent = {name: torch.zeros_like(value) for name, value in saved["model_dict"].items()}
    torch.save(saved | {"model_dict": silent}, sweep / "model_step10.pkl")
    records = imported()
    assert set(records) == {"validation", "oracle"}
    assert (records["validation"].selected_step, records["validation"].imported.weights) == (10, "model_step10.pkl")
    assert "unlike_log" in {caveat.code for caveat in records["validation"].caveats}


def test_a_checkpoint_that_a_later_attempt_saved_over_is_not_used(trained, sweep, imported):
    torch.save(trained[0], sweep / "model_step10.pkl")
    write_log(sweep, lines_of([1], steps=(0, 10), seed=-1, save_model_every_checkpoint=True))
    assert set(imported()) == {"last", "oracle"}


def test_importing_totals_alone_keeps_predictions_until_their_search_changes(sweep, imported, release, tmp_path):
    def predicted_rules():
        import_runs(sweep, tmp_path / "runs", release=release, domains="art,photo,toon")
        return {record.selection for record in read_records(tmp_path / "runs").values() if record.has_predictions}

    imported()
    assert predicted_rules() == {"last", "oracle"}
    write_log(sweep / "more", lines_of([1], holdout_fraction=0.25, hparams_seed=1))
    assert predicted_rules() == set()


def test_a_pickles_code_is_never_run(trained, sweep, imported, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save(trained[0] | {"args": Touches()}, sweep / "model.pkl")
    with pytest.raises(DgsplitsError, match="never run"):
        imported()
    assert not (tmp_path / "touched").exists()


def test_the_images_must_be_those_of_the_release(imported, tree, tmp_path):
    copy = shutil.copytree(tree, tmp_path / "data" / "Toys")
    assert imported(copy.parent)
    put(copy / "photo" / "red" / "0.png")
    with pytest.raises(DgsplitsError, match="of which 29 are the same files"):
        imported(copy)
