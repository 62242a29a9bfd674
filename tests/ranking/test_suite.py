"""The leaderboard of several datasets agrees with each one's own, and with `table`."""

import shutil
from operator import itemgetter
from pathlib import Path
from statistics import fmean

import polars as pl
import pytest
import yaml

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.analysis.ranking import contest, suite_display
from dgsplits.analysis.ranking.folder import dataset_folder
from dgsplits.baselines.methods import registry
from dgsplits.baselines.sweeps import pools
from dgsplits.baselines.sweeps.pools import Outcome
from dgsplits.runs.folder import read_records
from tests.release.conftest import hub  # noqa: F401
from tests.support.data import make_tree

pytestmark = pytest.mark.xdist_group("suite")
SHORT = {"steps": 2, "eval_every": 2}
METHODS = ["zero-shot", "oracle"]
DATASETS = ["toys", "pair"]
PLUGIN = """
from dgsplits.baselines import Objective, register

@register
class Mine(Objective):
    name = "mine"
"""


def rank(release, out, methods=METHODS, **options):
    return dgsplits.analysis.leaderboard(release, out, methods=methods, settings=SHORT, **options)


def entry(table, method, split, dataset=None):
    rows = table.filter(pl.col("dataset").eq_missing(dataset)) if "dataset" in table else table
    return rows.row(by_predicate=(pl.col("method") == method) & (pl.col("split") == split), named=True)


def printed_rows(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()[2:]]


@pytest.fixture(scope="module")
def suite(tree, tiny_siglip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    pair = make_tree(folder / "pair", domains=["day", "night"], count=20)
    release = dgsplits.build(
        [tree, pair], folder / "release", model=tiny_siglip, thresholds="quantile", embeddings=True
    )
    return release, folder / "out", rank(release, folder / "out")


@pytest.fixture
def out(suite, tmp_path):
    return shutil.copytree(suite[1], tmp_path / "out")


def test_each_number_is_the_mean_of_the_datasets_own_tables(suite, out):
    release, _, board = suite
    before = read_records(out)
    own = {name: rank(release, out, config=name) for name in DATASETS}
    assert read_records(out) == before
    assert [found.folder for found in own.values()] == [dataset_folder(out, name) for name in DATASETS]
    for split in ("all", "oop", "cwdg"):
        each = {name: entry(found.table, "zero-shot", split) for name, found in own.items()}
        mean = entry(board.table, "zero-shot", split)
        for column in ("accuracy", "difference"):
            assert mean[column] == pytest.approx(fmean(row[column] for row in each.values()))
        assert mean["datasets_ahead"] == sum(row["difference"] > 1e-9 for row in each.values())
        assert [entry(board.table, "zero-shot", split, name)["accuracy"] for name in DATASETS] == pytest.approx(
            [row["accuracy"] for row in each.values()]
        )


def test_its_errors_and_intervals_are_those_of_a_table_of_its_runs(suite):
    _, out, board = suite
    for protocol, splits in (("leave-one-domain-out", ("all", "oop")), ("cwdg", ("cwdg",))):
        runs = [dataset_folder(out, name) / "runs" / protocol for name in DATASETS]
        cells = dgsplits.baselines.table(runs, by="dataset", baseline="erm (frozen)").cells
        for split in splits:
            (cell,) = (own for own in cells if (own.method, own.table, own.column) == ("zero-shot", split, "mean"))
            row = entry(board.table, "zero-shot", split)
            assert len(cell.configs) == (6 if split == "cwdg" else 2)
            assert [row["standard_error"], row["low"], row["high"]] == pytest.approx(
                [cell.standard_error, cell.low, cell.high]
            )


def test_the_rank_is_by_the_mean_of_the_columns_and_the_oracle_has_none(suite):
    _, out, board = suite
    means = {
        method: fmean(entry(board.table, method, split)["accuracy"] for split in ("all", "oop", "cwdg"))
        for method in ("erm", "zero-shot")
    }
    first, second = sorted(means, key=means.get, reverse=True)
    assert [row[:2] for row in printed_rows(board.markdown)] == [[first, "1"], [second, "2"], ["oracle", "-"]]
    assert entry(board.table, first, "mean")["accuracy"] == pytest.approx(means[first])
    assert board.verdicts[0].startswith(f"zero-shot ranks {entry(board.table, 'zero-shot', 'mean')['rank']} of 2")
    assert pl.read_csv(out / "leaderboard.csv")["accuracy"].to_list() == board.table["accuracy"].to_list()
    assert "--method oracle" in str(board) and "--method zero-shot" not in str(board)
    assert [panel.get_title().split()[0] for panel in board.figure.axes] == ["Held-out", "OOP", "CWDG"]


def test_it_prints_the_best_the_baselines_and_your_own_but_saves_all(suite, out, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    monkeypatch.setattr(suite_display, "_BEST", 0)
    monkeypatch.setattr(suite_display, "_BASELINES", ("erm",))
    (tmp_path / "mine.py").write_text(PLUGIN)
    asked = ["--method", "mine", "--plugin", tmp_path / "mine.py", "--set", "steps=2", "--set", "eval_every=2"]
    printed = cli("leaderboard", suite[0], *asked, "--out", out).out
    assert {row[0] for row in printed_rows(printed.partition("\n\n")[0])} == {"erm", "mine"}
    assert "oracle" not in printed and "of 3 by the mean of the columns, tied with erm" in printed
    assert f"--against pacs-resnet50-results --method mine --plugin {tmp_path / 'mine.py'}" in printed
    assert printed.count("above erm on 0 of 2 datasets") == 3  # a tie is no lead
    saved = (out / "leaderboard.txt").read_text("utf-8")
    assert {row[0] for row in printed_rows(saved.partition("\n\n")[0])} == {"erm", "mine", *METHODS}
    assert str(tmp_path) not in saved


def test_releases_under_different_rules_are_all_scored_on_the_matched_split(suite, tree, tiny_siglip, tmp_path):
    options = {"model": tiny_siglip, "embeddings": True}
    toys = dgsplits.build(tree, tmp_path / "toys", thresholds="quantile", **options)
    lopsided = make_tree(tmp_path / "lopsided", domains=["day", "night"], count=10)
    shutil.rmtree(lopsided / "night" / "green")  # so that it has no CWDG split
    other = dgsplits.build(lopsided, tmp_path / "other", thresholds="matched", **options)
    board = rank([toys, other], tmp_path / "out", ["erm"])
    alone = rank(toys, tmp_path / "out", ["erm"]).table
    assert entry(alone, "erm", "matched_oop")["accuracy"] != entry(alone, "erm", "oop")["accuracy"]
    assert entry(board.table, "erm", "oop", "toys")["accuracy"] == entry(alone, "erm", "matched_oop")["accuracy"]
    assert entry(board.table, "erm", "cwdg")["accuracy"] == entry(alone, "erm", "cwdg")["accuracy"]
    assert "of the matched split" in str(board) and "CWDG leaves out lopsided" in str(board)
    assert "that the datasets come with" in str(suite[2])
    pack = dgsplits.results.pack(tmp_path / "out", tmp_path / "both.parquet")
    assert dgsplits.results.check(pack, release=[toys, other]).uncompared == 0
    with pytest.raises(DgsplitsError, match="other images or labels"):
        dgsplits.results.check(pack, release=toys)


def test_a_method_that_lacks_a_dataset_or_an_assignment_gets_no_mean_over_the_rest(suite, out):
    for run in dataset_folder(out, "pair").glob("runs/cwdg/pair-seed-2/*/zero-shot"):
        shutil.rmtree(run)
    for run in dataset_folder(out, "pair").glob("runs/*/*/*/oracle"):
        shutil.rmtree(run)
    board = rank(suite[0], out, ["erm"])
    means = board.table.filter(pl.col("dataset").is_null())
    assert set(means.filter(method="zero-shot")["split"]) == {"all", "oop"}
    assert "oracle" not in means["method"]
    assert "have no CWDG entry: 'zero-shot'" in str(board) and "are not ranked: 'oracle'" in str(board)


def test_a_cwdg_release_is_ranked_on_its_own_assignments_and_each_dataset_counts_once(suite, tmp_path):
    class_wise = dgsplits.cwdg(suite[0], tmp_path / "cwdg", seeds={"toys": [0, 1, 2], "pair": [5]})
    board = rank(class_wise, tmp_path / "out", ["zero-shot"])
    assert set(board.table["split"]) == {"cwdg", "mean"}
    own = {name: rank(class_wise, tmp_path / "out", ["zero-shot"], config=name).table for name in DATASETS}
    toys, pair = (entry(table, "zero-shot", "all") for table in own.values())
    assert toys["accuracy"] == entry(suite[2].table, "zero-shot", "cwdg", "toys")["accuracy"] != pair["accuracy"]
    mean = entry(board.table, "zero-shot", "cwdg")
    for column in ("accuracy", "difference"):
        assert mean[column] == pytest.approx((toys[column] + pair[column]) / 2)
    assert mean["standard_error"] == pytest.approx(toys["standard_error"] / 2)  # zero-shot's seeds are all alike
    assert "Only one assignment stands behind pair" in str(board)
    rank(class_wise, tmp_path / "alone", ["erm"], config="pair")
    with pytest.raises(DgsplitsError, match="another dataset or split"):
        rank(class_wise, tmp_path / "alone", ["erm"], config="toys")
    with pytest.raises(DgsplitsError, match="oracle cannot take part"):
        rank(class_wise, tmp_path / "out")


def test_an_assignment_that_several_seeds_draw_counts_once(tiny_siglip, tmp_path):
    tree = make_tree(tmp_path / "pets", domains=["day", "night"], classes=["cat", "dog"], count=20)
    release = dgsplits.build(tree, tmp_path / "release", model=tiny_siglip, embeddings=True)
    own = rank(release, tmp_path / "own", ["zero-shot"]).table
    repeating = dgsplits.cwdg(release, tmp_path / "cwdg", seeds=range(8))
    assert len({config.digest for config in repeating.manifest.configs.values()}) == 2
    assert len(dgsplits.Release(tmp_path / "own" / "releases" / "cwdg").configs) == 2
    numbers = itemgetter("accuracy", "standard_error", "low", "high")
    wanted = numbers(entry(own, "zero-shot", "cwdg"))
    assert numbers(entry(rank(repeating, tmp_path / "given", ["zero-shot"]).table, "zero-shot", "all")) == wanted
    file = tmp_path / "given" / "cwdg.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"configs": repeating.configs}))
    dgsplits.baselines.sweep(file, tmp_path / "all")
    cells = dgsplits.baselines.table(tmp_path / "all", baseline="erm (frozen)", only="cwdg").cells
    (cell,) = (cell for cell in cells if (cell.method, cell.column) == ("zero-shot", "mean"))
    assert (cell.mean, cell.standard_error, cell.low, cell.high) == pytest.approx(wanted)


def test_two_versions_of_a_method_are_not_averaged_and_one_error_names_all_its_folders(suite, out, monkeypatch):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    plugin = out / "mine.py"
    for version, name in enumerate(DATASETS):
        plugin.write_text(f"{PLUGIN}    version = {version}\n")
        rank(suite[0], out, ["mine"], plugins=[plugin], config=name)
    with pytest.raises(DgsplitsError, match="differ in their code"):
        rank(suite[0], out, ["erm"])
    plugin.write_text(PLUGIN)
    with pytest.raises(DgsplitsError, match="delete these folders") as refusal:
        rank(suite[0], out, ["mine"], plugins=[plugin])
    pattern = Path(str(refusal.value).rpartition(" ")[2]).relative_to(out)
    assert set(out.glob(str(pattern))) == set(out.glob("**/mine/seed-*"))


def test_a_method_with_other_settings_on_one_dataset_gets_no_mean(suite, out):
    for config, settings in (("toys", SHORT), ("pair", SHORT | {"sd.weight": 7.0})):
        dgsplits.analysis.leaderboard(suite[0], out, config=config, methods=["sd"], settings=settings)
    assert "are not ranked: 'sd', 'sd (sd.weight=7" in str(rank(suite[0], out))


def test_config_takes_several_datasets_and_a_refusal_names_the_one_at_fault(suite, out):
    assert rank(suite[0], out, config=DATASETS).table.equals(suite[2].table)
    with pytest.raises(DgsplitsError, match="coral cannot take part on pair"):
        rank(suite[0], out, ["coral"])


def test_a_bug_is_told_at_its_first_run_and_only_once(suite, out, monkeypatch, caplog):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    (out / "mine.py").write_text(f"{PLUGIN}    def loss(self, model, batch):\n        return batch.label\n")
    assert rank(suite[0], out, ["mine"], plugins=[out / "mine.py"]).failed
    assert caplog.text.count("AttributeError") == 1


def test_an_import_on_one_dataset_leaves_the_others_ranked(suite, out, cli):
    theirs = suite[0].table("toys").select("id", prediction="label", method=pl.lit("theirs"), seed=0)
    theirs.write_csv(out / "theirs.csv")
    into = ["--release", suite[0], "--config", "toys", "--out", dataset_folder(out, "toys")]
    cli("baselines", "import", out / "theirs.csv", *into)
    board = rank(suite[0], out)
    assert entry(board.table, "zero-shot", "cwdg") == entry(suite[2].table, "zero-shot", "cwdg")
    assert "are not ranked: 'theirs (imported)'" in str(board)


def test_a_dataset_on_which_every_run_fails_leaves_no_mean(suite, tmp_path, monkeypatch):
    attempt = pools._attempt
    monkeypatch.setattr(
        pools, "_attempt", lambda job, memo: Outcome("broke") if "/pair/" in job.root else attempt(job, memo)
    )
    with pytest.raises(DgsplitsError, match=r"(?s)No run finished on pair.*broke"):
        rank(suite[0], tmp_path, ["erm"])


@pytest.mark.usefixtures("hub")
def test_a_release_on_the_hub_gives_the_same_table(suite, tmp_path):
    bare = dgsplits.resplit(suite[0], tmp_path / "bare", thresholds="quantile", store_images=False)
    dgsplits.push(bare, "lab/suite")
    board = rank(f"lab/suite@{bare.version}", tmp_path / "out", ["erm"])
    assert board.table["accuracy"].to_list() == suite[2].table.filter(method="erm")["accuracy"].to_list()


def test_workers_that_serve_every_dataset_give_the_same_runs(suite, tmp_path, monkeypatch):
    monkeypatch.setattr(contest, "_STEPS_FOR_A_WORKER", 1)
    monkeypatch.setattr(contest, "core_count", lambda: 2)
    attempt, here = pools._attempt, []
    monkeypatch.setattr(pools, "_attempt", lambda job, memo: here.append(job) or attempt(job, memo))
    board = rank(suite[0], tmp_path, ["erm"])
    assert 0 < len(here) < len(read_records(tmp_path))
    assert board.table["accuracy"].to_list() == suite[2].table.filter(method="erm")["accuracy"].to_list()


def test_what_cannot_be_one_suite_is_refused_before_anything_is_written(suite, tiny_siglip, tmp_path):
    release = suite[0]
    namesake = make_tree(tmp_path / "toys", domains=["near", "far"])
    other = dgsplits.build(namesake, tmp_path / "other", model=tiny_siglip, embeddings=True)
    for releases, options, message in [
        ([release, release], {}, "same rows, which would count twice"),
        ([release, other], {}, "have one name"),
        ([release, "blood-siglip"], {"config": DATASETS}, "No --config names a dataset of blood-siglip"),
        (release, {"config": "pairs"}, "Did you mean 'pair'"),
        (None, {"against": "pacs-resnet50-results"}, "ranks on one dataset"),
    ]:
        with pytest.raises(DgsplitsError, match=message):
            rank(releases, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    with pytest.raises(DgsplitsError, match="holds the leaderboard of one dataset"):
        rank(release, dataset_folder(suite[1], "toys"))
