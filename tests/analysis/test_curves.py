import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import dgsplits
from dgsplits import analysis
from dgsplits.analysis.correctness import name_files
from dgsplits.analysis.curves import aurocs, binned
from dgsplits.analysis.gaps import _at_each_stop, draw_gaps
from dgsplits.analysis.moving_split import MEASURES, MovingSplit
from dgsplits.metrics.ipoop.estimates import wilson
from dgsplits.metrics.rows import answers_of
from dgsplits.splits.rule import Rule


@pytest.fixture
def above_median(release, tmp_path):
    """Predictions that are right exactly where the score is high."""
    is_high = pl.col("alignment_score") > pl.col("alignment_score").median()
    wrong = pl.col("label").replace({"red": "blue", "blue": "green", "green": "red"})
    release.table().select("id", prediction=pl.when(is_high).then("label").otherwise(wrong)).write_csv(
        tmp_path / "=mine.csv"
    )
    return tmp_path / "=mine.csv"


def answers(**columns):
    return pl.DataFrame(columns).with_columns(id=pl.int_range(pl.len()), method=pl.lit("m"))


def moved(rows, first_oop, stop_count):
    stops = _at_each_stop({"d": MovingSplit(answers_of(rows), np.array(first_oop), stop_count)})
    return pl.DataFrame({"method": "m", "threshold": stop} | numbers for stop, (numbers, _) in enumerate(stops))


def test_a_score_that_decides_the_answer(release, above_median, tmp_path, cli):
    curve = analysis.accuracy_by_score(release, above_median, scores=["alignment_score"], bins=10).table
    assert (curve["rows"].sum(), curve["accuracy"][0], curve["accuracy"][-1]) == (90, 0, 1)
    assert analysis.score_auroc(release, above_median).table.row(0)[:3] == ("=mine", "alignment_score", 1)
    for command, name in (("curves", "accuracy_by_score"), ("auroc", "score_auroc"), ("gap", "gap_by_threshold")):
        assert "=mine" in cli("analyze", command, release, above_median, "--figures", tmp_path).out
        assert "'=mine" in (tmp_path / f"{name}.csv").read_text() and (tmp_path / f"{name}.pdf").exists()


def test_the_moving_threshold_agrees_with_the_metric(release, above_median):
    rule = release.manifest.thresholds
    for row in analysis.gap_by_threshold(release, above_median).table.gather_every(4).iter_rows(named=True):
        cuts = (rule.low, max(rule.low, min(rule.high, row["threshold"])), rule.high)
        expected = dgsplits.evaluate(release, above_median, thresholds=cuts)
        assert all(row[key] == pytest.approx(expected[key]) for key in ("oop_rows", *MEASURES))


def test_the_moving_share_agrees_with_the_metric_on_some_rows(release, above_median):
    some = above_median.with_name("some.csv")
    pl.read_csv(above_median).gather_every(2).write_csv(some)
    table = analysis.gap_by_threshold(release, some, thresholds="matched:0.33", partial=True).table
    assert 0.33 in table["threshold"]
    for row in table.gather_every(3).iter_rows(named=True):
        expected = dgsplits.evaluate(release, some, thresholds=f"matched:{row['threshold']}", partial=True)
        assert all(row[key] == pytest.approx(expected[key]) for key in ("oop_rows", *MEASURES))


def test_one_image_makes_no_cliff_in_the_line():
    """Domain b has one OOP image, and a wrong one, until the last stop."""
    rows = answers(label="x", domain=["a"] * 100 + ["b"] * 100, prediction=["x"] * 100 + ["y"] + ["x"] * 99)
    table = moved(rows, [0] * 50 + [3] * 50 + [1] + [2] * 49 + [3] * 50, stop_count=3)
    assert (table["gap"].to_list(), table["small"].to_list()) == (pytest.approx([0, 0.5, 0.01]), [False, True, False])
    line, hollow = draw_gaps(table, Rule()).axes[0].lines
    assert np.nanmax(line.get_ydata()) == pytest.approx(1) and hollow.get_ydata().tolist() == [50]


def test_accuracies_print_in_percent_and_figures_are_fit_for_a_paper(release, above_median, tmp_path):
    finding = analysis.accuracy_by_score(release, above_median, scores=["alignment_score"])
    assert finding.table["accuracy"].max() == 1
    assert re.search(r"accuracy \(%\)(?s:.*) 100\.0 .*†1\n(?s:.*)†1 Under 30 rows", str(finding))
    assert finding.figure.axes[0].get_xlabel() == "alignment score"
    finding.figure.savefig(tmp_path / "by-the-user.pdf")
    for pdf in (tmp_path / "by-the-user.pdf", finding.save(tmp_path)[2]):
        assert b"/Type3" not in pdf.read_bytes() and b"/FontFile2" in pdf.read_bytes()


def test_a_file_never_takes_the_name_of_another_method():
    paths = [
        Path(name) for name in ("a/zero-shot.csv", "erm.csv", "a/x.csv", "b/x.csv", "y.csv", "y.tsv", "z.csv", "erm")
    ]
    names = ["zero-shot.csv", "erm.csv", "a/x.csv", "b/x.csv", "y.csv", "y.tsv", "z", "erm (file)"]
    assert name_files(paths, ["erm"]) == dict(zip(names, paths, strict=True))


def test_within_classes_the_auroc_can_reverse():
    rows = answers(
        config="d",
        label=list("aaaabbbb"),
        alignment_score=[1.0, 2, 3, 4, 5, 6, 7, 8],
        correct=[1.0, 0, 0, 0, 1, 1, 1, 0],
    )
    assert aurocs(rows).table.select("auroc", "within_class").row(0) == (pytest.approx(9 / 16), 0)


def test_datasets_can_weigh_the_same():
    rows = answers(config=["big"] * 9 + ["small"], alignment_score=0.1, correct=[1.0] * 9 + [0])
    assert [
        binned(rows, bins=1, equal_datasets=equal).table["accuracy"][0] for equal in (False, True)
    ] == pytest.approx([0.9, 0.5])


def test_wilson_matches_scipy():
    from scipy.stats import binomtest

    for wrong in (0, 7, 20):
        found = tuple(wilson(wrong / 20, 20))
        assert found == pytest.approx(tuple(binomtest(wrong, 20).proportion_ci(method="wilson")), abs=1e-6)


def test_agreement_between_backbones(release, tree, tiny_open_clip, tmp_path, cli):
    assert analysis.split_agreement(release, release).table.row(0) == ("toys", 90, 1, 1, 1, pytest.approx(1))
    other = dgsplits.build(tree, tmp_path / "other", model=tiny_open_clip)
    same = (release.table()["subset"] == other.table()["subset"]).mean()
    assert same < 1 and f"{same:.4g}" in cli("analyze", "agreement", release, other).out


def test_a_domain_that_the_gap_leaves_out_is_counted():
    table = moved(answers(label="x", domain=["a", "a", "b"], prediction=["y", "x", "y"]), [0, 2, 1], stop_count=2)
    assert table.select("ip_accuracy", "oop_accuracy", "gap", "one_sided").rows() == [(0.5, 0, 1, 1), (1, 0, 1, 1)]
