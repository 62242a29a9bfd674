"""A benchmark's leaderboard keeps to its official split."""

from statistics import fmean

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.analysis.ranking.entries import describe_sweep, first_runs
from dgsplits.runs.folder import read_records


@pytest.mark.parametrize(("name", "models"), [("nico", 3), ("birds", 1)])
def test_no_run_trains_on_an_official_test_row(name, models, request, tmp_path):
    release = dgsplits.resplit(request.getfixturevalue(name), tmp_path / "release", embeddings=True)
    root = tmp_path / "board"
    board = dgsplits.analysis.leaderboard(release, root, methods=["erm"], settings={"steps": 2}, jobs=1)
    official = set(release.table().filter(source_split="test")["id"])
    roles = [pl.read_parquet(path) for path in root.rglob("rows.parquet")]
    assert len(roles) == 3 * models
    assert all((rows["id"].is_in(official) == (rows["role"] == "test")).all() for rows in roles)
    accuracy = fmean(record.as_dict()["given"]["accuracy"] for record in read_records(root / "runs").values())
    assert board.table.filter(split="all")["accuracy"].to_list() == [pytest.approx(accuracy)]
    assert "cwdg" not in board.table["split"]
    assert ("worst_group_accuracy" in str(board)) == (name == "birds")

    (config,) = release.configs
    specs = first_runs(describe_sweep(release, config, [], {}), release)
    assert {spec.settings.protocol for spec in specs.values()} == {"given"}
    with pytest.raises(DgsplitsError, match="oracle cannot take part"):
        describe_sweep(release, config, ["oracle"], {})
