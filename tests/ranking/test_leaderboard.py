"""The leaderboard agrees with `table` and `compare`."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import polars as pl
import pytest
import yaml

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.text import percent, percent_span
from dgsplits.analysis.ranking.board import present
from dgsplits.analysis.ranking.display import draw, ranked_methods, verdicts
from dgsplits.analysis.ranking.entries import describe_sweep, frozen_methods
from dgsplits.analysis.ranking.standings import Standings, standings
from dgsplits.baselines import list_methods
from dgsplits.baselines.methods import registry
from dgsplits.metrics.caveats import Caveat, Kind
from tests.support.data import make_tree
from tests.support.manual import described

SHORT = {"steps": 4, "eval_every": 4}
FLAKY = """
from itertools import cycle
from dgsplits.baselines import Objective, register
from torch.nn.functional import cross_entropy

@register
class Flaky(Objective):
    name = "flaky"
    scale_of_each_seed = cycle([1, float("nan"), float("nan")])

    def __init__(self, options, context):
        super().__init__(options, context)
        self.scale = next(self.scale_of_each_seed)

    def loss(self, model, batch):
        return self.scale * cross_entropy(model(batch.inputs), batch.labels)
"""


@pytest.fixture(scope="module")
def ranked(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranked")
    embedded = dgsplits.resplit(release, folder / "release", thresholds="quantile", embeddings=True)
    board = dgsplits.analysis.leaderboard(embedded, folder / "out", methods=["zero-shot", "oracle"], settings=SHORT)
    return embedded, folder / "out", board


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def printed_order(board):
    return [line.split("|")[1].strip() for line in board.markdown.splitlines()[2:]]


def entry(table, method, split):
    return table.filter(method=method, split=split).row(0, named=True)


@pytest.mark.xdist_group("leaderboard")
def test_every_entry_is_that_of_compare(ranked):
    embedded, out, board = ranked
    held_out = out / "runs" / "leave-one-domain-out"
    sources = {
        (embedded, held_out): {"ip": "ip", "oop": "oop", "all": "all"},
        (out / "releases" / "matched", held_out): {"matched_ip": "ip", "matched_oop": "oop"},
    }
    for (release, runs), parts in sources.items():
        compared = dgsplits.compare(release, runs, runs, method_a="zero-shot", method_b="erm")
        for split, part in parts.items():
            own = entry(board.table, "zero-shot", split)
            found = [own["accuracy"], entry(board.table, "erm", split)["accuracy"], own["low"], own["high"]]
            assert found == pytest.approx([compared[part]["a"], compared[part]["b"], *compared[part]["interval"]])
    class_wise, runs = dgsplits.Release(out / "releases" / "cwdg"), out / "runs" / "cwdg"
    each = [
        dgsplits.compare(class_wise, runs, runs, method_a="zero-shot", method_b="erm", config=config)["cwdg"]
        for config in class_wise.configs
    ]
    own = entry(board.table, "zero-shot", "cwdg")
    assert len(each) == 3
    assert [own["accuracy"], own["difference"]] == pytest.approx(
        [fmean(found[key] for found in each) for key in ("a", "difference")]
    )
    assert entry(board.table, "erm", "oop")["accuracy"] != entry(board.table, "erm", "matched_oop")["accuracy"]
    assert pl.read_csv(out / "leaderboard.csv")["accuracy"].to_list() == board.table["accuracy"].to_list()


@pytest.mark.xdist_group("leaderboard")
def test_the_oracle_stands_last_and_is_not_compared(ranked):
    board = ranked[2]
    assert printed_order(board)[-1] == "oracle"
    assert board.table.filter(method="oracle")["difference"].is_null().all()
    assert "The oracle trains on the target domain" in str(board)
    tables = standings(ranked[1], ranked[0], None).tables
    short = [replace(cell, seeds=2) if cell.method == "oracle" else cell for cell in tables.cells]
    assert "'oracle'" not in draw(replace(tables, cells=short)).get_supxlabel()


@pytest.mark.xdist_group("leaderboard")
def test_a_seed_that_lacks_a_target_is_left_out_and_one_seed_gets_no_interval(ranked, tmp_path):
    out = ranked[1]
    runs = shutil.copytree(out / "runs" / "leave-one-domain-out", tmp_path / "runs" / "leave-one-domain-out")
    matched = dgsplits.Release(out / "releases" / "matched")
    for seed, has_interval in ((2, True), (1, False)):
        shutil.rmtree(next(runs.glob(f"*/art/erm/seed-{seed}")))
        found = standings(tmp_path, ranked[0], matched)
        table = found.table
        assert entry(table, "erm", "all")["seeds"] == seed
        assert (entry(table, "zero-shot", "all")["low"] is not None) == has_interval
        caption = draw(found.tables).get_supxlabel().replace("\n", " ")
        assert ("fewer than 3 seeds in some panel: 'erm'" in caption) == has_interval
        assert ("No difference could be tested" in caption) != has_interval


@pytest.mark.xdist_group("leaderboard")
def test_a_difference_is_that_of_the_table_when_seeds_test_other_rows(ranked, tmp_path):
    settings = SHORT | {"test_fraction": 0.3}
    board = dgsplits.analysis.leaderboard(ranked[0], tmp_path, methods=["zero-shot"], settings=settings)
    runs = tmp_path / "runs" / "leave-one-domain-out"
    assert board.table.filter(split="oop")["seeds"].to_list() == [2, 2]
    shutil.rmtree(next(runs.glob("*/art/zero-shot/seed-0")))
    for table in (board.table, standings(tmp_path, ranked[0], None).table):
        compared = table.drop_nulls("difference")
        assert "all" in compared["split"]
        assert table.filter(method="erm")["seeds"].min() > 1  # one seed is enough for zero-shot alone
        for own in compared.iter_rows(named=True):
            assert own["difference"] == pytest.approx(own["accuracy"] - entry(table, "erm", own["split"])["accuracy"])


def test_every_method_that_applies_takes_part():
    names = {method["name"] for method in list_methods()}
    assert names - set(frozen_methods(3)) == {"attn-tune", "lora", "mixstyle", "dsu", "coop", "t3a", "tent"}
    assert {"erm", "coral"} & set(frozen_methods(1)) == {"erm"}


def test_an_unsuited_release_is_refused_before_anything_is_written(release, tree, tmp_path):
    unscored = dgsplits.cwdg(tree, tmp_path / "unscored")
    for unsuited, advice in ((release, "resplit --embeddings"), (unscored, "dgsplits build")):
        with pytest.raises(DgsplitsError, match=advice):
            dgsplits.analysis.leaderboard(unsuited, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.xdist_group("leaderboard")
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"methods": ["lora"]}, "lora cannot take part"),
        ({"methods": ["swad"], "settings": SHORT}, "swad would never start.*Lower --set eval_every"),
        ({"methods": ["swad"], "settings": {"steps": 2, "eval_every": 1}}, "swad would never start.*Raise --set steps"),
        ({"settings": {"target": "art"}}, "sets target itself"),
        ({"settings": {"seed": 4}}, "sets seed itself"),
        ({"settings": {"frozen": False}}, "sets frozen itself"),
        ({"settings": {"steps": "many"}}, "Bad setting steps=many"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_written(ranked, asked, message, tmp_path):
    with pytest.raises(DgsplitsError, match=message):
        dgsplits.analysis.leaderboard(ranked[0], tmp_path / "out", **asked)
    assert not (tmp_path / "out").exists()


@pytest.mark.xdist_group("leaderboard")
def test_a_shorter_run_keeps_its_ten_evaluations(ranked):
    sweeps = [describe_sweep(ranked[0], "toys", [], settings) for settings in ({}, {"steps": "20"}, SHORT)]
    assert [sweep.settings["eval_every"] for sweep in sweeps] == [30, 2, 4]


@pytest.mark.xdist_group("leaderboard")
def test_a_folder_of_other_data_or_settings_is_refused_and_left_as_it_was(ranked, tree, tiny_siglip, tmp_path):
    embedded, out, _ = ranked
    other_tree = make_tree(tmp_path / "other", domains=["day", "night"], count=10)
    options = {"model": tiny_siglip, "thresholds": "quantile", "embeddings": True}
    two_datasets = dgsplits.build([f"toys={other_tree}", f"more={tree}"], tmp_path / "two", **options)
    other_split = dgsplits.resplit(embedded, tmp_path / "split", thresholds="matched")
    before = contents(out)
    for release, config in ((two_datasets, "toys"), (two_datasets, "more"), (other_split, None)):
        with pytest.raises(DgsplitsError, match="another dataset or split"):
            dgsplits.analysis.leaderboard(release, out, config=config, methods=["erm"], settings=SHORT)
    with pytest.raises(DgsplitsError, match="other settings"):
        dgsplits.analysis.leaderboard(embedded, out, methods=["coral"], settings={"steps": 5})
    assert contents(out) == before
    for inside in (other_split.folder, other_split.folder / "data" / "board"):
        with pytest.raises(DgsplitsError, match="would write into the release"):
            dgsplits.analysis.leaderboard(embedded, inside)


def test_one_domain_is_refused(tiny_siglip, tmp_path):
    tree = make_tree(tmp_path / "tree", domains=["art"])
    release = dgsplits.build(tree, tmp_path / "release", model=tiny_siglip, thresholds="quantile", embeddings=True)
    with pytest.raises(DgsplitsError, match="needs two"):
        dgsplits.analysis.leaderboard(release, tmp_path / "out")


@pytest.mark.xdist_group("leaderboard")
def test_a_later_call_still_shows_failed_seeds_and_keeps_the_earlier_sweep_file(ranked, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    plugin, out = tmp_path / "flaky.py", tmp_path / "out"
    plugin.write_text(FLAKY)
    matched = dgsplits.resplit(ranked[0], tmp_path / "matched", thresholds="matched")
    first = dgsplits.analysis.leaderboard(matched, out, methods=["flaky"], plugins=[plugin], settings=SHORT)
    assert len(first.failed) == 12
    assert str(first).count(" failed: ") == 1

    later = dgsplits.analysis.leaderboard(matched, out, methods=["erm"], settings=SHORT)
    assert [caveat.count for caveat in later.caveats if caveat.kind is Kind.MISSING_RUNS] == [12]
    saved = (out / "leaderboard.txt").read_text("utf-8")
    assert "their number as n" in saved
    (line,) = first.verdicts
    assert line.startswith("flaky ranks 2 of 2") and "one seed" in line
    assert "(n=1)" in saved and "With one seed for 'flaky'" in saved
    assert "flaky" in [label.get_text() for label in later.figure.axes[0].get_yticklabels()]
    flattering = [replace(cell, mean=cell.method == "flaky") for cell in standings(out, matched, None).tables.cells]
    assert ranked_methods(flattering) == ["erm", "flaky"]
    files = [out / "leave-one-domain-out.yaml", out / "leave-one-domain-out-2.yaml"]
    assert [yaml.safe_load(file.read_text())["methods"] for file in files] == [["erm", "flaky"], ["erm"]]

    assert set(later.table["split"]) == {"ip", "oop", "all", "cwdg"}
    assert "own split is the matched one" in str(later)


@pytest.mark.xdist_group("leaderboard")
def test_the_notes_and_the_figure_follow_the_table(ranked):
    early = Caveat(Kind.SELECTED_BEFORE_START, is_marked=True)
    tables = standings(ranked[1], ranked[0], None).tables
    cells = [replace(cell, reasons=()) for cell in tables.cells if cell.column not in ("oop", "cwdg")]
    of_irm = [replace(cell, method="irm", reasons=(early,)) for cell in cells if cell.method == "zero-shot"]
    board = present(Standings(replace(tables, cells=cells + of_irm, results=[])), {})
    assert [label.get_text() for label in board.figure.axes[0].get_yticklabels()] == ["irm", "zero-shot"]
    assert [text.get_text() for text in board.figure.axes[0].texts] == [" †1"]
    assert "†1 Selection chose" in board.figure.get_supxlabel()
    text = str(board)
    assert text.count("†1") == len(of_irm) + 1
    assert "has no OOP row" in text
    assert "CWDG" not in text


def test_failed_cwdg_runs_cost_only_their_column(tiny_siglip, tmp_path):
    tree = make_tree(tmp_path / "tree", domains=["art", "toon"], classes=["red", "green"], count=6)
    release = dgsplits.build(tree, tmp_path / "release", model=tiny_siglip, thresholds="matched", embeddings=True)
    board = dgsplits.analysis.leaderboard(release, tmp_path / "out", methods=["erm"], settings=SHORT)
    assert board.failed and all(run.startswith("cwdg") for run in board.failed)
    assert set(board.table["split"]) == {"ip", "oop", "all"}
    assert next(iter(board.failed.values())) in (tmp_path / "out" / "leaderboard.txt").read_text("utf-8")


def test_the_saved_notes_tell_of_empty_domains_confined_classes_and_settings(tiny_siglip, tmp_path):
    tree = make_tree(tmp_path / "tree", domains=["art", "toon"], count=10)
    shutil.rmtree(tree / "toon" / "green")
    options = {"model": tiny_siglip, "thresholds": "quantile", "embeddings": True}
    built = dgsplits.build(tree, tmp_path / "built", **options)
    lowest_of_each_domain = built.table().group_by("domain").agg(lowest=pl.col("alignment_score").min())["lowest"]
    between_them = lowest_of_each_domain.mean()
    release = dgsplits.resplit(built, tmp_path / "release", thresholds=(-1, between_them, None))
    settings = SHORT | {"optimizer": "sgd"}
    board = dgsplits.analysis.leaderboard(release, tmp_path / "out", methods=["erm"], settings=settings)

    left_out = dict(board.table.select("split", "domains_left_out").rows())
    assert (left_out["ip"], left_out["oop"], left_out["all"]) == (0, 1, 0)
    saved = (tmp_path / "out" / "leaderboard.txt").read_text("utf-8")
    assert "leaves out the domains with no such rows" in saved
    assert "'green', which no training row has (in 3 of 6 runs of erm)." in saved
    assert "steps=4, eval_every=4, optimizer=sgd" in saved
    assert "There is no CWDG column" in saved
    assert "coral" in next(note for note in board.notes if "need more source domains" in note)
    tables = dgsplits.baselines.table(tmp_path / "out" / "runs")
    assert [caveat.names for caveat in tables.caveats if caveat.code == "untrained_classes"] == [("green",)]


@pytest.mark.xdist_group("leaderboard")
def test_a_conflict_names_the_runs_of_both_protocols(ranked, tmp_path):
    out = shutil.copytree(ranked[1], tmp_path / "out")
    zero_shot = set(out.glob("runs/*/*/*/zero-shot/seed-*"))
    for run in zero_shot:
        stored = json.loads((run / "settings.json").read_text())
        (run / "settings.json").write_text(json.dumps(stored | {"head": "random"}))
    with pytest.raises(DgsplitsError, match="head was random, is now text") as refusal:
        dgsplits.analysis.leaderboard(ranked[0], out, methods=["zero-shot"], settings=SHORT)
    pattern = Path(str(refusal.value).rpartition(" ")[2]).relative_to(out)
    assert set(out.glob(str(pattern))) == zero_shot
    assert any(run.is_relative_to(out / "runs" / "cwdg") for run in zero_shot)


@pytest.mark.xdist_group("leaderboard")
def test_it_has_the_columns_that_the_manual_describes(ranked):
    assert described("Column of the leaderboard") <= set(ranked[2].table.columns)


@pytest.mark.xdist_group("leaderboard")
def test_each_named_method_gets_a_line_with_the_numbers_of_its_row(ranked):
    board = ranked[2]
    own = entry(board.table, "zero-shot", "all")
    zero_shot, oracle = board.verdicts
    assert str(board).splitlines()[-2:] == [zero_shot, oracle]
    assert (zero_shot.split()[0], oracle.split()[0]) == ("zero-shot", "oracle")
    place = printed_order(board).index("zero-shot") + 1
    assert re.findall(r"\d+", zero_shot)[:2] == [str(place), "2"]
    assert percent(own["difference"]) in zero_shot and percent_span([own["low"], own["high"]]) in zero_shot
    assert ("is significant after" in zero_shot) == own["differs"]
    assert ("not significant" in zero_shot) == (own["low"] <= 0 <= own["high"])
    assert entry(board.table, "oracle", "all")["saw_target"]
    assert not re.search(r"\d", oracle)  # it has neither a place nor a difference


@pytest.mark.xdist_group("leaderboard")
def test_the_closing_line_names_the_other_columns_with_a_mark(ranked):
    marks = {"all": 0.1, "oop": -0.1, "matched_oop": -0.1, "cwdg": 0.1}
    tables = standings(ranked[1], ranked[0], dgsplits.Release(ranked[1] / "releases" / "matched")).tables
    cells = [replace(cell, difference=marks.get(cell.column), differs=cell.column in marks) for cell in tables.cells]
    (line,) = verdicts(Standings(replace(tables, cells=cells), methods={"zero-shot": "zero-shot"}), ["zero-shot"])
    named = re.findall("above|below|CWDG|Matched OOP|Matched IP|OOP|IP", line)
    assert named[-5:] == ["above", "CWDG", "below", "OOP", "Matched OOP"]
