"""Runs that drop or keep the rows that overlap their test rows, and those from before the choice."""

import json
import shutil

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import plan, table, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.runs.folder import read_record
from dgsplits.runs.record import digest_of_scores
from tests.support.data import make_tree
from tests.support.sweeps import BRIEF, sweep_file


@pytest.fixture(scope="module")
def leaky(tiny_siglip, tmp_path_factory):
    """Two images are in both art and photo, and toon shares nothing."""
    root = tmp_path_factory.mktemp("leaky")
    tree = make_tree(root / "toys", count=4)
    for name in ("red/0.png", "blue/0.png"):
        shutil.copy(tree / "art" / name, tree / "photo" / name)
    return dgsplits.build(tree, root / "release", model=tiny_siglip, thresholds="quantile", embeddings=True)


def train_in_format_3(release, method, folder, **settings):
    result = train(release, method, folder, overlap="keep", **BRIEF, **settings)
    del result["settings"]["overlap"], result["labels"]["requested"]["overlap"], result["data"]["overlap_rows_dropped"]
    result["format_version"] = 3
    (folder / "result.json").write_text(json.dumps(result | {"scores_digest": digest_of_scores(result)}))
    identity = json.loads((folder / "settings.json").read_text())
    assert "overlap" not in identity
    (folder / "settings.json").write_text(json.dumps(identity | {"format_version": 3}))


def rows(folder):
    cells = [cell for cell in table(folder).cells if cell.table == "all" and cell.mean is not None]
    return {(cell.method, cell.column): cell.seeds for cell in cells}


def test_copies_are_left_out_and_counted(leaky, tmp_path):
    result = train(leaky, "erm", tmp_path, target="art", **BRIEF)
    assert (result["format_version"], result["data"]["overlap_rows_dropped"]) == (4, 2)
    assert "test_images_in_training" not in {caveat["code"] for caveat in result["caveats"]}
    used = set(pl.read_parquet(tmp_path / "rows.parquet")["id"])
    assert set(leaky.table()["id"]) - used == {"photo/red/0.png", "photo/blue/0.png"}
    assert resolve(leaky, None, "zero-shot", {"target": "art"}).rows.dropped == 0


def test_no_copy_of_the_target_helps_to_select_by_inner_runs(leaky, tmp_path):
    *inner_runs, _ = plan(sweep_file(tmp_path, leaky, targets=["art"], selection="leave-one-domain-out"))
    used = [set(resolve(leaky, None, "erm", run.settings).rows.roles()["id"]) for run in inner_runs]
    sources = set(leaky.table().filter(pl.col("domain") != "art")["id"])
    assert used == [sources - {"photo/red/0.png", "photo/blue/0.png"}] * 2


def test_an_old_run_without_overlap_is_the_same_run(leaky, tmp_path):
    train_in_format_3(leaky, "erm", tmp_path / "old", target="toon")
    assert read_record(tmp_path / "old").settings.overlap == "keep"
    assert train(leaky, "erm", tmp_path / "old", target="toon", **BRIEF)["format_version"] == 3
    train(leaky, "erm", tmp_path / "new", target="toon", seed=1, **BRIEF)
    train(leaky, "erm", tmp_path / "art", target="art", **BRIEF)
    assert rows(tmp_path) == {("erm (frozen)", "toon"): 2, ("erm (frozen)", "art"): 1}


@pytest.mark.parametrize("method", ["erm", "sd"])
def test_an_old_run_with_overlap_stands_apart(leaky, tmp_path, method):
    for target in ("art", "toon"):
        train_in_format_3(leaky, "erm", tmp_path / target, target=target)
    with pytest.raises(DgsplitsError, match="overlap was keep, is now drop"):
        train(leaky, "erm", tmp_path / "art", target="art", **BRIEF)
    assert train(leaky, "erm", tmp_path / "art", target="art", overlap="keep", **BRIEF)["format_version"] == 3
    train(leaky, method, tmp_path / "new", target="art", seed=1, **BRIEF)
    old, new = "erm (overlap=keep, frozen)", f"{method} (overlap=drop, frozen)"
    assert set(rows(tmp_path)) == {(old, "art"), (old, "toon"), (new, "art")}
