"""Accuracy against a score: the tests of "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from dgsplits.analysis.correctness import SCORES, PredictionSets, collect_correctness
from dgsplits.analysis.finding import Finding, add_legend, line_style, panels, styled
from dgsplits.analysis.intervals import wilson
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.evaluation.predictions import ClassOrder
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.splits.rule import SCORE

_MAX_BINS = 200


def accuracy_by_score(
    release: ReleaseLike,
    predictions: PredictionSets = (),
    *,
    config: str | None = None,
    scores: Sequence[str] = (),
    bins: int = 10,
    equal_datasets: bool = False,
    class_order: ClassOrder = None,
    partial: bool = False,
) -> Finding:
    """Each method's accuracy in equal-width bins of each score, with counts and 95% intervals (Algorithm 1).

    `predictions` are files, runs or folders of runs; with none, the release's zero-shot classifier is analysed.
    """
    if not 1 <= bins <= _MAX_BINS:
        raise DgsplitsError(f"--bins must be between 1 and {_MAX_BINS}.")
    return binned(
        collect_correctness(as_release(release), predictions, config, class_order, partial),
        scores,
        bins,
        equal_datasets,
    )


def score_auroc(
    release: ReleaseLike,
    predictions: PredictionSets = (),
    *,
    config: str | None = None,
    scores: Sequence[str] = (),
    class_order: ClassOrder = None,
    partial: bool = False,
) -> Finding:
    """How well each score predicts a correct answer: over all rows, and among rows of the same class."""
    return aurocs(collect_correctness(as_release(release), predictions, config, class_order, partial), scores)


def gap_by_threshold(
    release: ReleaseLike,
    predictions: PredictionSets = (),
    *,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
) -> Finding:
    """IP accuracy, OOP accuracy and their gap as the split moves. Dropped rows stay dropped."""
    opened = as_release(release)
    answers, rule = collect_correctness(opened, predictions, config, class_order, partial), opened.manifest.thresholds
    assert rule
    return gaps(answers, rule.column, rule.split)


@styled
def binned(answers: pl.DataFrame, scores: Sequence[str] = (), bins: int = 10, equal_datasets: bool = False) -> Finding:
    weight = pl.col("weight")
    answers = answers.with_columns(weight=1 / pl.len().over("method", "config") if equal_datasets else 1.0)
    scores, tables, handles = _scores(answers, scores), [], {}
    figure, axes = panels(min(len(scores), 2), -(-len(scores) // 2), (4.6, 3.4))
    for score, panel in zip(scores, axes, strict=False):
        values = answers[score].to_numpy()
        edges = np.histogram_bin_edges(values.astype(np.float64), bins)
        table = (
            answers.with_columns(bin=np.digitize(values, edges[1:-1]))
            .group_by("method", "bin", maintain_order=True)
            .agg(
                rows=pl.len(),
                accuracy=(pl.col("correct") * weight).sum() / weight.sum(),
                size=weight.sum() ** 2 / (weight**2).sum(),
            )
            .sort(pl.col("method").cast(pl.Enum(answers["method"].unique(maintain_order=True))), "bin")
        )
        places = table["bin"].to_numpy()
        table = table.select(
            pl.lit(score).alias("score"),
            "method",
            pl.Series("from", edges[places]),
            pl.Series("to", edges[places + 1]),
            "rows",
            "accuracy",
            **wilson(pl.col("accuracy"), pl.col("size")),
        )
        counts = panel.twinx()
        counts.hist(answers.unique(["config", "id"])[score], edges, color="0.5", alpha=0.15)
        counts.set_ylabel("images", color="0.45")
        methods = table.partition_by("method")
        for index, line in enumerate(methods):
            middle, style = (line["from"] + line["to"]) / 2, line_style(index)
            (handles[line["method"][0]],) = panel.plot(middle, 100 * line["accuracy"], marker=".", **style)
            if len(methods) <= 6:
                panel.fill_between(
                    middle,
                    100 * line["interval_low"],
                    100 * line["interval_high"],
                    color=style["color"],
                    alpha=0.12,
                    linewidth=0,
                )
        panel.set(xlabel=score, ylabel="accuracy (%)", ylim=(-2, 102))
        tables.append(table)
    for unused in axes[len(scores) :]:
        unused.remove()
    add_legend(figure, handles)
    return Finding("accuracy_by_score", pl.concat(tables), figure)


@styled
def aurocs(answers: pl.DataFrame, scores: Sequence[str] = ()) -> Finding:
    scores, rows = _scores(answers, scores), []
    for own in answers.partition_by("method"):
        for score in scores:
            classes = [
                (len(part), _auroc(part, score))
                for part in own.select("config", "label", "correct", score).partition_by("config", "label")
            ]
            usable = [(size, value) for size, value in classes if value is not None]
            within = sum(size * value for size, value in usable) / sum(size for size, _ in usable) if usable else None
            rows.append((own["method"][0], score, _auroc(own, score), within, len(usable), len(own)))
    schema = {
        "method": pl.String,
        "score": pl.String,
        "auroc": pl.Float64,
        "within_class": pl.Float64,
        "classes": pl.Int64,
        "rows": pl.Int64,
    }
    table = pl.DataFrame(rows, schema, orient="row")
    methods, handles = table["method"].unique(maintain_order=True).to_list(), {}
    figure, axes = panels(2, size=(3.8, 1.4 + 0.25 * len(methods)))
    for panel, column in zip(axes, ("auroc", "within_class"), strict=True):
        for score in scores:
            (handles[score],) = panel.plot(table.filter(score=score)[column].to_numpy(), range(len(methods)), "o")
        panel.axvline(0.5, color="0.7", linewidth=1)
        panel.set_yticks(range(len(methods)), methods if panel is axes[0] else [""] * len(methods))
        panel.set(xlim=(0, 1.03), ylim=(len(methods) - 0.5, -0.5), xlabel=column)
    add_legend(figure, handles)
    note = (
        "0.5 is chance. within_class is the mean, weighted by rows, over the classes that have right and wrong answers."
    )
    return Finding("score_auroc", table, figure, [note])


@styled
def gaps(answers: pl.DataFrame, column: str = SCORE, current: float | None = None) -> Finding:
    kept = answers.filter(pl.col("subset").is_in(["ip", "oop"]))
    if kept.is_empty():
        raise DgsplitsError("Every predicted row is dropped, so there is no split to move.")
    cuts = np.quantile(kept.unique(["config", "id"])[column].to_numpy(), np.arange(1, 20) / 20).tolist()
    thresholds = np.unique(np.array(cuts + [current] * (current is not None), np.float32))
    lines = accuracies_at(answers, column, thresholds).partition_by("method")
    figure, (panel,) = panels()
    handles = {
        line["method"][0]: panel.plot(line["threshold"], 100 * line["gap"].to_numpy(), **line_style(index))[0]
        for index, line in enumerate(lines)
    }
    if current is not None:
        panel.axvline(current, color="0.6", linewidth=1)
    panel.set(xlabel=f"split threshold on {column}", ylabel="IP minus OOP accuracy (points)")
    add_legend(figure, handles)
    return Finding("gap_by_threshold", pl.concat(lines), figure)


def accuracies_at(answers: pl.DataFrame, column: str, thresholds: np.ndarray) -> pl.DataFrame:
    """The metric at many float32 thresholds at once: means over domains, then over datasets."""
    cells = []
    for part in answers.filter(pl.col("subset").is_in(["ip", "oop"])).partition_by("method", "config", "domain"):
        part = part.select("method", "config", column, "correct").sort(column)
        below = np.searchsorted(part[column].to_numpy(), thresholds)
        hits = np.append(0, part["correct"].cum_sum())
        counts = {"threshold": thresholds.astype(float), "oop_rows": below, "ip_rows": len(part) - below}
        cell = pl.DataFrame(counts | {"oop_hits": hits[below], "ip_hits": hits[-1] - hits[below]})
        cells.append(cell.with_columns(method=pl.lit(part["method"][0]), config=pl.lit(part["config"][0])))
    if not cells:
        return pl.DataFrame(schema={"method": pl.String})
    accuracies = {
        f"{p}_accuracy": pl.when(pl.col(f"{p}_rows") > 0).then(pl.col(f"{p}_hits") / pl.col(f"{p}_rows"))
        for p in ("ip", "oop")
    }
    means = (pl.col("oop_rows").sum(), pl.col("ip_accuracy", "oop_accuracy", "gap").mean())
    return (
        pl.concat(cells)
        .with_columns(**accuracies)
        .with_columns(gap=pl.col("ip_accuracy") - pl.col("oop_accuracy"))
        .group_by("method", "config", "threshold", maintain_order=True)
        .agg(*means)
        .group_by("method", "threshold", maintain_order=True)
        .agg(*means)
    )


def _scores(answers: pl.DataFrame, wanted: Sequence[str]) -> list[str]:
    present = [score for score in SCORES if score in answers]
    for score in wanted:
        check_choice("score (`dgsplits similarity` adds more)", score, present)
    return list(wanted) or present


def _auroc(rows: pl.DataFrame, score: str) -> float | None:
    """Each image counts as right and as wrong, in the shares that its seeds were."""
    correct, values = rows["correct"].to_numpy(), rows[score].to_numpy()
    if correct.max() == 0 or correct.min() == 1:
        return None
    outcomes = np.repeat([1, 0], len(rows))
    return float(roc_auc_score(outcomes, np.tile(values, 2), sample_weight=np.concatenate([correct, 1 - correct])))
