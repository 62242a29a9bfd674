"""Tables, comparisons, imports and reports on the benchmarks' official test rows."""

import csv
import re
from statistics import fmean

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table, train
from dgsplits.evaluation.targets import check_targets
from dgsplits.metrics.rows import BENCHMARK_METRICS
from dgsplits.sources.known import known_datasets
from tests.support.miniatures import imagined
from tests.support.sweeps import BRIEF

# What NICO++'s own code gives for the imagined classifier.
PAIRS = {"autumn+rock": 0.75, "dim+grass": 0.7, "outdoor+water": 0.65}


def columns(tables, name, method):
    return {cell.column: cell for cell in tables.cells if (cell.table, cell.method) == (name, method)}


def report_tables(release, out, runs=()):
    """By heading, each row's entries by their column."""
    page = dgsplits.analysis.report(release, out, runs=runs).read_text()
    found = {}
    for title, body in re.findall(r'<h3>([^<]*)</h3>\s*<div[^>]*><table class="methods">(.*?)</table>', page, re.S):
        lines = [re.findall(r">([^<>\n]+)</", line) for line in body.split("</tr>")[:-1]]
        found[title] = {line[0]: dict(zip(lines[0][1:], line[1:], strict=True)) for line in lines[1:]}
    return found


@pytest.fixture(scope="module")
def pair_runs(nico, tmp_path_factory):
    """The runs, and the mean accuracy of `erm` on each pair."""
    root = tmp_path_factory.mktemp("pairs")
    accuracies = {}
    for pair in PAIRS:
        settings = BRIEF | {"protocol": "given", "target": pair.split("+")}
        results = [train(nico, "erm", root / pair / str(seed), seed=seed, **settings) for seed in (0, 1)]
        accuracies[pair] = fmean(result["given"]["accuracy"] for result in results)
        train(nico, "zero-shot", root / pair / "zero-shot", **settings)
    return root, accuracies


def test_each_pair_of_targets_has_a_column(nico, pair_runs, tmp_path):
    runs, accuracies = pair_runs
    expected = accuracies | {"mean": fmean(accuracies.values())}
    cells = columns(table(runs, baseline="zero-shot"), "given", "erm (frozen)")
    assert {column: cell.mean for column, cell in cells.items()} == pytest.approx(expected)
    compared = dgsplits.compare(nico, runs, runs, method_a="erm", method_b="zero-shot")
    for column, entry in (compared["domains"] | {"mean": compared["all"]}).items():
        assert [cells[column].mean, cells[column].low, cells[column].high] == pytest.approx(
            [entry["a"], *entry["interval"]]
        )
    two = [runs / "autumn+rock", runs / "dim+grass"]
    assert list(columns(table(two), "given", "erm (frozen)")) == ["autumn+rock", "dim+grass"]
    shown = report_tables(nico, tmp_path / "r.html", runs)["Pooled over the official test rows of each target"]
    assert {column: text[:4] for column, text in shown["erm (frozen)"].items()} == {
        column: f"{100 * value:.1f}" for column, value in expected.items()
    }


def test_pairs_are_packed_and_analysed_apart(nico, pair_runs, tmp_path):
    runs, _ = pair_runs
    dgsplits.results.pack(runs, tmp_path / "pack.parquet")
    dgsplits.results.check(tmp_path / "pack.parquet", release=nico)
    methods = set(dgsplits.analysis.gap_by_threshold(nico, runs).table["method"])
    assert {f"erm (frozen), on the official test rows of {pair}" for pair in PAIRS} <= methods


def test_targets_that_overlap_have_no_mean(nico, pair_runs, tmp_path):
    train(nico, "erm", tmp_path, protocol="given", target=["autumn", "dim"], seed=2, **BRIEF)
    runs = [pair_runs[0], tmp_path]
    assert set(columns(table(runs), "given", "erm (frozen)")) == {*PAIRS, "autumn+dim"}
    with pytest.raises(DgsplitsError, match="targets overlap"):
        dgsplits.compare(nico, runs, runs, method_a="erm", method_b="zero-shot")


def outside_predictions(nico, pair):
    return imagined(nico.table().filter(pl.col("domain").is_in(pair.split("+")), source_split="test"))


@pytest.mark.parametrize("key", ["id", "sha256"])
def test_outside_predictions_of_a_pair_are_pooled(nico, key):
    rows = outside_predictions(nico, "autumn+rock").select(key, "prediction")
    for partial in (False, True):
        result = dgsplits.evaluate(nico, rows, partial=partial)
        assert (result["given"]["accuracy"], result["coverage"]) == (0.75, 1)
    with pytest.raises(DgsplitsError, match="1 of the 12 rows"):
        dgsplits.evaluate(nico, rows.head(11))
    result = dgsplits.evaluate(nico, rows.head(11), partial=True)
    assert ("given" in result, result["coverage"]) == (True, 11 / 12)


@pytest.mark.parametrize("names_targets", [True, False])
def test_imported_pairs_share_the_columns_of_our_runs(nico, pair_runs, tmp_path, caplog, names_targets):
    files = [tmp_path / f"{pair}.csv" for pair in PAIRS]
    for pair, file in zip(PAIRS, files, strict=True):
        rows = outside_predictions(nico, pair).select("id", "prediction", method=pl.lit("theirs"), seed=0)
        (rows.with_columns(target=pl.lit(pair)) if names_targets else rows).write_csv(file)
        import_runs(file, tmp_path / "runs", release=nico)
    cells = columns(table([tmp_path / "runs", pair_runs[0]]), "given", "theirs (imported)")
    assert {column: cell.mean for column, cell in cells.items()} == pytest.approx(PAIRS | {"mean": 0.7})
    assert "taken as one model's" not in caplog.text
    import_runs(files, tmp_path / "together", release=nico)
    assert ("taken as one model's" in caplog.text) != names_targets


@pytest.mark.parametrize("column", ["target", "test_envs"])
def test_a_table_that_is_no_single_score_of_its_targets_is_refused(nico, tmp_path, column):
    def scored(**target_of_pair):
        parts = [
            outside_predictions(nico, pair).select("id", "prediction", pl.lit(target).alias(column))
            for pair, target in target_of_pair.items()
        ]
        pl.concat(parts).write_csv(tmp_path / "table.csv")
        return dgsplits.evaluate(nico, tmp_path / "table.csv")["given"]["accuracy"]

    assert scored(**{"autumn+rock": "rock, autumn"}) == scored(**{"autumn+rock": "a class"}) == 0.75
    with pytest.raises(DgsplitsError, match=r"target autumn\+rock are for other domains"):
        scored(**dict.fromkeys(PAIRS, "autumn+rock"))
    with pytest.raises(DgsplitsError, match="3 sets of targets"):
        scored(**{pair: pair for pair in PAIRS})


def test_waterbirds_shows_the_metrics_of_wilds_by_default(birds, tmp_path):
    rows = imagined(birds.table().filter(source_split="test")).select("id", "prediction", method=pl.lit("theirs"))
    pl.concat(rows.with_columns(seed=seed) for seed in (0, 1)).write_csv(tmp_path / "theirs.csv")
    runs = tmp_path / "runs"
    import_runs(tmp_path / "theirs.csv", runs, release=birds)
    ours = [train(birds, "erm", runs / str(seed), recipe="wilds", seed=seed, **BRIEF)["given"] for seed in (0, 1)]
    tables = table(runs, baseline="erm")
    lines = csv.DictReader(tables.render("csv").splitlines())
    theirs = {line["metric"]: line for line in lines if line["method"] == "theirs (imported)"}
    for metric, value in {"worst_group_accuracy": 0.6, "reweighted_accuracy": 0.7726238}.items():
        lead = value - fmean(result[metric] for result in ours)
        assert [float(theirs[metric][key]) for key in ("mean", "difference")] == pytest.approx([value, lead], abs=1e-6)
    assert re.search(r"Worst group +\| +Reweighted", str(tables))
    assert "another metric" not in str(tables)
    assert {cell.table for cell in tables.only("summary").cells} == {"given_worst_group", "given_reweighted"}

    shown = report_tables(birds, tmp_path / "r.html", runs)
    official = shown["Pooled over the official test rows"]
    headings = ("Worst group", "Reweighted", "All")
    assert [official["theirs (imported)"][heading][:4] for heading in headings] == ["60.0", "77.3", "76.0"]
    own = dgsplits.evaluate(birds, birds.table().filter(source_split="test").select("id", prediction="zero_shot_label"))
    assert official["zero-shot"]["Reweighted"].startswith(f"{100 * own['given']['reweighted_accuracy']:.1f}")
    assert not any("held-out" in title for title in shown)


def test_every_headline_metric_is_shown_by_default():
    headlines = {name: known.protocol.headline_metric for name, known in known_datasets().items() if known.protocol}
    others = {name: metric for name, metric in headlines.items() if metric != "accuracy"}
    assert others == {name: metrics[0] for name, metrics in BENCHMARK_METRICS.items()}


def test_a_target_column_of_lists_is_passed_over(nico, tmp_path):
    rows = outside_predictions(nico, "autumn+rock").select("id", "prediction", target=pl.lit([0, 1]))
    rows.write_parquet(tmp_path / "table.parquet")
    for table_of_lists in (rows, tmp_path / "table.parquet"):
        assert dgsplits.evaluate(nico, table_of_lists)["given"]["accuracy"] == 0.75


def test_a_target_column_of_true_classes_is_not_read_as_numbered_domains():
    release_rows = pl.DataFrame(
        {"id": ["a", "b", "c"], "domain": ["0", "1", "2"], "label": ["tumour", "normal", "normal"]}
    )
    check_targets(release_rows.select("id", target=pl.Series(["1", "0", "0"])), release_rows, "leave-one-domain-out")
    with pytest.raises(DgsplitsError, match="2 predictions with the target 2"):
        check_targets(release_rows.select("id", target=pl.lit("2")), release_rows, "leave-one-domain-out")
