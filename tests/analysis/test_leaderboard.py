"""The leaderboard agrees with `table` and `compare`."""

import shutil

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.analysis.ranking.contest import _frozen_methods
from dgsplits.analysis.ranking.display import as_markdown, ranked_methods
from dgsplits.analysis.ranking.standings import standings
from dgsplits.baselines import list_methods

SHORT = {"steps": 4, "eval_every": 4}


@pytest.fixture(scope="module")
def ranked(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranked")
    embedded = dgsplits.resplit(release, folder / "release", thresholds="quantile", embeddings=True)
    board = dgsplits.analysis.leaderboard(embedded, folder / "out", methods=["zero-shot", "oracle"], settings=SHORT)
    return embedded, folder / "out", board


def entry(table, method, split):
    return table.filter(method=method, split=split).row(0, named=True)


@pytest.mark.xdist_group("leaderboard")
def test_every_entry_is_that_of_compare(ranked):
    embedded, out, board = ranked
    held_out = out / "runs" / "leave-one-domain-out"
    sources = {
        (embedded, held_out): {"ip": "ip", "oop": "oop", "all": "all"},
        (out / "releases" / "matched", held_out): {"matched_ip": "ip", "matched_oop": "oop"},
        (out / "releases" / "cwdg", out / "runs" / "cwdg"): {"cwdg": "cwdg"},
    }
    for (release, runs), parts in sources.items():
        compared = dgsplits.compare(release, runs, runs, method_a="zero-shot", method_b="erm")
        for split, part in parts.items():
            own = entry(board.table, "zero-shot", split)
            found = [own["accuracy"], entry(board.table, "erm", split)["accuracy"], own["low"], own["high"]]
            assert found == pytest.approx([compared[part]["a"], compared[part]["b"], *compared[part]["interval"]])
    assert entry(board.table, "erm", "oop")["accuracy"] != entry(board.table, "erm", "matched_oop")["accuracy"]
    assert pl.read_csv(out / "leaderboard.csv")["accuracy"].to_list() == board.table["accuracy"].to_list()


@pytest.mark.xdist_group("leaderboard")
def test_the_oracle_stands_last_and_is_not_compared(ranked):
    board = ranked[2]
    assert ranked_methods(board.table)[-1] == "oracle"
    assert board.table.filter(method="oracle")["difference"].is_null().all()
    assert "saw the target, and so are not compared: oracle." in str(board)


@pytest.mark.xdist_group("leaderboard")
def test_a_seed_that_lacks_a_target_is_left_out_and_one_seed_gets_no_interval(ranked, tmp_path):
    out = ranked[1]
    runs = shutil.copytree(out / "runs" / "leave-one-domain-out", tmp_path / "runs")
    matched = dgsplits.Release(out / "releases" / "matched")
    for seed, has_interval in ((2, True), (1, False)):
        shutil.rmtree(next(runs.glob(f"*/art/erm/seed-{seed}")))
        table = standings(runs, matched, None)
        assert entry(table, "erm", "all")["seeds"] == seed
        assert (entry(table, "zero-shot", "all")["low"] is not None) == has_interval


@pytest.mark.parametrize(("low", "high", "shown"), [(0.01, 0.2, "▲"), (-0.2, -0.01, "▼"), (0.0, 0.2, "1.0")])
def test_only_an_interval_that_leaves_out_zero_is_marked(low, high, shown):
    row = {"method": "m", "split": "oop", "accuracy": 0.5, "standard_error": 0.01, "small": False}
    assert as_markdown(pl.DataFrame([row | {"low": low, "high": high}]), ["m"]).endswith(f"{shown} |")


def test_every_method_that_applies_takes_part():
    names = {method["name"] for method in list_methods()}
    assert names - set(_frozen_methods(3)) == {"attn-tune", "lora"}
    assert {"erm", "coral"} & set(_frozen_methods(1)) == {"erm"}


def test_an_unsuited_release_is_refused_before_anything_is_written(release, cwdg_release, tmp_path):
    for unsuited, advice in ((release, "resplit --embeddings"), (cwdg_release, "dgsplits build")):
        with pytest.raises(DgsplitsError, match=advice):
            dgsplits.analysis.leaderboard(unsuited, tmp_path / "out")
    assert not (tmp_path / "out").exists()
