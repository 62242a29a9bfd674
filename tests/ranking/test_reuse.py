"""A leaderboard trains only what its release's built-in results do not hold."""

import shlex

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.analysis.ranking import reuse
from dgsplits.baselines.methods import registry
from dgsplits.results import packing
from dgsplits.runs.folder import read_records
from dgsplits.runs.record import RunRecord

pytestmark = pytest.mark.xdist_group("reuse")
SHORT = {"steps": 2, "eval_every": 2}
PLUGIN = """
from dgsplits.baselines import Objective, register

@register
class Mine(Objective):
    name = "mine"
    def loss(self, model, batch):
        return super().loss(model, batch) * len(batch.{field})
"""


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    embedded = dgsplits.resplit(release, folder / "release", thresholds="quantile", embeddings=True)
    board = dgsplits.analysis.leaderboard(embedded, folder / "out", methods=["sd"], settings=SHORT)
    with pytest.MonkeyPatch.context() as patch:  # this backbone is a folder, whose path a pack would leave out
        patch.setattr(packing, "portable_record", RunRecord.as_dict)
        return embedded, dgsplits.results.pack(folder / "out" / "runs", folder / "results.parquet"), board


@pytest.fixture
def rank(stored, monkeypatch, tmp_path):
    embedded, pack, _ = stored
    monkeypatch.setattr(reuse, "results_of", lambda _: pack)

    def rank(*methods, **settings):
        return dgsplits.analysis.leaderboard(embedded, tmp_path, methods=methods, settings=SHORT | settings)

    return rank


def trained(folder):
    return {record.method for record in read_records(folder / "runs").values()}


def test_a_new_method_is_trained_and_ranked_among_the_stored_ones(rank, stored, tmp_path):
    board = rank("zero-shot")
    assert trained(tmp_path) == {"zero-shot"}
    assert set(board.table["method"]) == {"erm", "sd", "zero-shot"}
    numbers = ["method", "split", "accuracy", "standard_error", "difference", "low", "high"]
    reused = board.table.filter(board.table["method"] != "zero-shot")
    assert_frame_equal(reused[numbers], stored[2].table[numbers], check_row_order=False)
    assert "The runs of 2 method(s) are taken from the built-in results." in board.notes


def test_the_folder_stays_whole_without_the_built_in_results(rank, stored, monkeypatch, tmp_path):
    rank("sd")
    monkeypatch.setattr(reuse, "results_of", lambda _: None)
    assert_frame_equal(rank("sd").table, stored[2].table)
    assert trained(tmp_path) == set()
    of_folder = dgsplits.baselines.table(tmp_path / "runs").render("csv")
    assert of_folder == dgsplits.baselines.table(stored[1]).render("csv")
    with pytest.raises(DgsplitsError, match=r"holds runs of erm with other settings: lr was 0.001, is now 0.5"):
        rank("sd", lr=0.5)


def test_a_setting_of_one_method_retrains_only_that_one(rank, tmp_path):
    rank("sd", **{"sd.weight": 3.0})
    assert trained(tmp_path) == {"sd"}


def test_a_shared_setting_leaves_out_the_stored_methods_that_are_not_asked_for(rank, tmp_path):
    board = rank("erm", lr=0.5)
    assert trained(tmp_path) == set(board.table["method"]) == {"erm"}
    assert any("The built-in runs of 'sd' have other settings" in note for note in board.notes)


def test_reused_runs_do_not_give_the_rows_other_names_than_trained_ones_would(rank, tmp_path):
    assert set(rank("coral", lr=0.001).table["method"]) == {"erm", "sd", "coral"}  # which is the default
    assert trained(tmp_path) == {"coral"}


@pytest.mark.usefixtures("rank")
def test_a_bug_is_told_once_and_its_fix_is_ranked_in_the_same_folder(stored, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    plugin = tmp_path / "mine.py"
    command = ["leaderboard", stored[0], "--method", "MINE", "--plugin", plugin, "--out", tmp_path / "out"]
    command += ["--set", "steps=2", "--set", "eval_every=2"]
    plugin.write_text(PLUGIN.format(field="label"))
    printed = cli(*command, fails=True)
    assert not printed.out and printed.err.count("AttributeError") == 1
    assert f"{plugin}:8 with AttributeError" in printed.err.splitlines()[-1]

    plugin.write_text(PLUGIN.format(field="labels"))
    *_, verdict, _, _, next_line = cli(*command).out.splitlines()
    assert verdict.startswith("mine ranks ") and " of 3 on All" in verdict
    theirs = stored[0].table().select("id", prediction="label", method=pl.lit("theirs"), seed=0)
    theirs.write_csv(tmp_path / "theirs.csv")
    cli("baselines", "import", tmp_path / "theirs.csv", "--release", stored[0], "--out", tmp_path / "out")
    assert "of 4 method(s)" in cli(*shlex.split(next_line.removeprefix("Next: dgsplits"))).out
