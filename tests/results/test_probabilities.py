"""Probabilities, from runs and tables through packs to every table and figure."""

import numpy as np
import polars as pl
import pytest
from scipy.special import log_softmax, softmax
from sklearn.metrics import confusion_matrix, log_loss

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table
from dgsplits.metrics.display import format_comparison, format_scores
from dgsplits.metrics.ipoop.counts import LOSSES, PARTS
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.packs.file import PackRow, as_predictions
from tests.results.conftest import RUN
from tests.support.packs import edited, first_row, forged

BOTH = ["confidence", "label_probability"]


@pytest.fixture(scope="module")
def scored(release):
    """Each row with a logit and a probability for each class, in an order that is not the release's."""
    rows = release.table().select("id", "domain", "subset", truth="label")
    order = release.classes(release.config_name(None))[::-1]
    labels = rows["truth"].replace_strict(order, range(len(order))).to_numpy()
    logits = np.random.default_rng(0).normal(size=(len(rows), len(order))) + np.eye(len(order))[labels]
    by_class = softmax(logits, 1)
    rows = rows.with_columns(
        logits=logits,
        probs=by_class,
        prediction=pl.Series(order).gather(logits.argmax(1)),
        confidence=by_class.max(1),
        label_probability=by_class[np.arange(len(rows)), labels],
    )
    by_domain = [(rows["domain"] == domain).to_numpy() for domain in set(rows["domain"])]
    return rows, order, np.mean([log_loss(labels[own], by_class[own]) for own in by_domain])


def spread(column, word, names):
    return [pl.col(column).arr.get(place).alias(f"{word}_{name}") for place, name in enumerate(names)]


def test_every_way_to_give_probabilities_has_the_same_numbers(release, scored, tmp_path):
    rows, order, nll = scored
    ways = [
        (["prediction", *BOTH], {}),
        (["prediction", pl.col("confidence").alias("top"), BOTH[1]], {"columns": {"confidence": "top"}}),
        (["logits"], {"class_order": order}),
        (["probs"], {"class_order": order}),
        ([pl.col("logits").alias("scores")], {"class_order": order, "columns": {"logits": "scores"}}),
        (spread("logits", "logit", order), {}),
        (["prediction", *spread("probs", "prob", order)], {}),
        (spread("probs", "head", range(3)), {"class_order": order, "columns": {"probabilities": "head_*"}}),
    ]
    found = []
    for columns, options in ways:
        rows.select("id", *columns).write_ndjson(tmp_path / "p.jsonl")
        scores = dgsplits.evaluate(release, tmp_path / "p.jsonl", **options)
        found.append([scores[f"all_{metric}"] for metric in LOSSES])
    assert np.allclose(found, found[0], atol=1e-6) and found[0][1] == pytest.approx(nll)
    assert "ECE if calibrated" in format_scores(scores)


@pytest.mark.parametrize(
    "column",
    [
        pl.col("probs").alias("scores"),
        pl.col("logits").alias("scores"),
        pl.col("logits").alias("probs"),
        pl.col("probs").alias("logits"),
    ],
)
def test_the_kind_of_scores_is_never_guessed(release, scored, column):
    rows, order, _ = scored
    scores = dgsplits.evaluate(release, rows.select("id", column), class_order=order)
    assert scores["all_accuracy"] > 0 and not {"all_ece", "all_nll"} & set(scores)


@pytest.mark.parametrize("change", [pl.col("confidence") * 100, pl.col("confidence") / 4, pl.col("confidence").shift()])
def test_a_confidence_that_is_no_probability_is_left_out_or_refused(release, scored, change, caplog):
    rows = scored[0].select("id", "prediction", change)
    assert "all_ece" not in dgsplits.evaluate(release, rows) and "confidence" in caplog.text
    with pytest.raises(DgsplitsError, match="confidence"):
        dgsplits.evaluate(release, rows, columns={"confidence": "confidence"})


def test_a_probability_that_was_rounded_to_0_gives_no_nll(release, scored):
    rows = scored[0].select("id", "prediction", *BOTH).pipe(first_row(label_probability=0.0))
    scores = dgsplits.evaluate(release, rows)
    assert "all_ece" in scores and "all_nll" not in scores


def test_an_nll_is_true_or_absent_but_never_capped(release, scored, tmp_path):
    rows, order, _ = scored
    logits = 100 * rows["logits"].to_numpy()
    labels = rows["truth"].replace_strict(order, range(len(order))).to_numpy()
    losses = rows.with_columns(loss=-log_softmax(logits, 1)[np.arange(len(rows)), labels])
    assert losses["loss"].max() > 110  # which no float32 holds
    expected = pytest.approx(losses.group_by("domain").agg(pl.mean("loss"))["loss"].mean())
    given = rows.select("id", logits=logits, method=pl.lit("mine"), seed=0)
    assert dgsplits.evaluate(release, given, class_order=order)["all_nll"] == expected
    assert "all_nll" not in dgsplits.evaluate(release, given.with_columns(logits=100 * logits), class_order=order)
    given.write_parquet(tmp_path / "p.parquet")
    import_runs(tmp_path / "p.parquet", tmp_path / "runs", release=release, class_order=order)
    dgsplits.results.pack(tmp_path / "runs", tmp_path / "pack.parquet")
    (cell,) = table(tmp_path / "pack.parquet", metric="nll", by="dataset", only="all").cells
    assert cell.mean == expected


def test_one_run_past_the_range_takes_its_method_out_of_the_nll(pack, tmp_path):
    def underflowed(rows):
        is_wrong = pl.col("label").cast(pl.String) != pl.col("prediction").cast(pl.String)
        return rows.with_columns(label_probability=pl.when(is_wrong).then(0.0).otherwise("label_probability"))

    tables = table(forged(pack, tmp_path / "sure.parquet", RUN, rows=underflowed), metric="nll")
    (name,) = next(caveat.names for caveat in tables.caveats if caveat.code == "infinite_nll")
    assert tables.cells and name not in {cell.method for cell in tables.cells}


def test_importing_again_adds_the_probabilities(release, scored, tmp_path):
    rows, _, nll = scored
    for columns in ([], BOTH):
        rows.select("id", "prediction", *columns, method=pl.lit("mine"), seed=0).write_csv(tmp_path / "p.csv")
        import_runs(tmp_path / "p.csv", tmp_path / "runs", release=release)
    (cell,) = table(tmp_path / "runs", metric="nll", by="dataset", only="all").cells
    assert cell.mean == pytest.approx(nll)


def test_a_pack_keeps_every_digit(runs, pack):
    for folder, packed in zip(gather_runs(runs).runs, gather_runs(pack).runs, strict=True):
        assert folder.predictions().select(BOTH).equals(packed.predictions().select(BOTH))


@pytest.mark.parametrize(
    ("change", "rows", "fault"),
    [
        (edited, lambda rows: rows.with_columns(pl.col("confidence") + 1e-3), "digest"),
        (forged, first_row(confidence=1.5), "confidence"),
        (forged, first_row(confidence=float("nan")), "confidence"),
        (forged, first_row(confidence=0.6, label_probability=0.9), "label_probability"),
    ],
)
def test_a_check_covers_the_probabilities(pack, tmp_path, change, rows, fault):
    with pytest.raises(DgsplitsError, match=fault):
        dgsplits.results.check(change(pack, tmp_path / "changed.parquet", RUN, rows=rows))


def test_older_runs_give_what_their_columns_allow(release, pack, tmp_path):
    older = forged(pack, tmp_path / "older.parquet", rows=lambda rows: rows.drop("label_probability"))
    assert table(older, metric="ece").cells == table(pack, metric="ece").cells
    with pytest.raises(DgsplitsError, match="label_probability"):
        table(older, metric="nll")
    with pytest.raises(DgsplitsError, match="label_probability"):
        dgsplits.compare(release, older, pack, method_a="erm", method_b="coral", metric="nll")
    mixed = table(forged(pack, tmp_path / "mixed.parquet", RUN, rows=lambda rows: rows.drop(BOTH)), metric="ece")
    assert {"no_probabilities", "seeds_left_out"} <= {caveat.code for caveat in mixed.caveats}


@pytest.mark.parametrize("metric", LOSSES)
def test_every_command_gives_the_same_number(release, runs, metric):
    compared = dgsplits.compare(release, runs, runs, method_a="coral", method_b="erm", metric=metric)
    cells = table(runs, metric=metric, baseline="erm", by="dataset").cells
    analysed = dgsplits.analysis.calibration(release, runs).table.filter(pl.col("method").str.starts_with("coral"))
    for part in PARTS:
        (cell,) = [own for own in cells if (own.method, own.table) == ("coral (frozen)", part)]
        entry, row = compared[part], analysed.filter(part=part).row(0, named=True)
        assert [cell.mean, cell.mean, cell.low, cell.high] == pytest.approx(
            [row[metric], entry["a"], *entry["interval"]]
        )
        if metric == "ece":
            assert [row["if_calibrated"], entry["if_calibrated"]["a"]] == pytest.approx([cell.if_calibrated] * 2)
    assert "lower is better" in format_comparison(compared)


def test_the_lower_loss_is_bold_and_marked_as_better(release, scored, tmp_path):
    rows = scored[0].select("id", prediction="truth")
    stated = [
        rows.with_columns(label_probability=chance + seed / 1000, method=pl.lit(name), seed=seed)
        for name, chance in (("sure", 0.99), ("unsure", 0.001))
        for seed in range(3)
    ]
    pl.concat(stated).write_csv(tmp_path / "p.csv")
    import_runs(tmp_path / "p.csv", tmp_path / "runs", release=release)
    tables = table(tmp_path / "runs", metric="nll", by="dataset", only="all", baseline="unsure")
    sure, unsure = (row[1] for row in tables.laid_out()[0].rows)
    assert sure.is_best and not unsure.is_best
    assert sure.text.startswith("0.009") and sure.text.endswith("▼")


def test_a_class_has_its_mean_over_domains_and_seeds(runs):
    rows = pl.concat(
        run.predictions().with_columns(method=pl.lit(run.row), seed=run.seed) for run in gather_runs(runs).runs
    )
    tables = table(runs, by="class", baseline="erm")
    means = {(cell.table, cell.method, cell.column): cell.mean for cell in tables.cells if cell.mean is not None}
    expected = {}
    for part in PARTS:
        own = rows if part == "all" else rows.filter(subset=part)
        by_run = own.group_by("method", "label", "domain", "seed").agg(
            hit=(pl.col("label") == pl.col("prediction")).mean()
        )
        expected |= {(part, *row[:2]): row[2] for row in by_run.group_by("method", "label").agg(pl.mean("hit")).rows()}
    assert means == pytest.approx(expected)
    compared = [cell for cell in tables.cells if cell.difference is not None]
    differences = [cell.mean - means[cell.table, "erm (frozen)", cell.column] for cell in compared]
    assert compared and [cell.difference for cell in compared] == pytest.approx(differences)
    assert "tab:oop-by-class" in tables.render("latex")


def test_confusions_are_those_of_scikit_learn(release, scored, tmp_path):
    rows = scored[0]
    rows.select("id", "prediction").write_csv(tmp_path / "p.csv")
    finding = dgsplits.analysis.confusion(release, tmp_path / "p.csv")
    oop, classes = rows.filter(subset="oop"), sorted(scored[1])
    expected = confusion_matrix(oop["truth"], oop["prediction"], labels=classes, normalize="true")
    found = np.zeros_like(expected)
    for label, prediction, share in finding.table.filter(part="oop").select("label", "prediction", "share").rows():
        found[classes.index(label), classes.index(prediction)] = share
    assert found == pytest.approx(expected) and "oop" in str(finding)
    finding.save(tmp_path)
    assert (tmp_path / "confusion.tex").read_text().count("& oop &") == str(finding).count(" oop ") > 0


def test_a_faultless_run_is_packed_with_just_the_columns_that_it_has():
    rows = pl.DataFrame(
        {"label": ["a", "b"], "prediction": ["a", "b"], "confidence": pl.Series([0.7, 0.9], dtype=pl.Float32)}
    )
    for own in (rows, rows.with_columns(label_probability=pl.col("confidence").cast(pl.Float64))):
        assert PackRow("run", "run", predictions=as_predictions(own)).frame().equals(own)
