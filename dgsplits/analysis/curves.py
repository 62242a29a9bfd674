"""Accuracy against a score: the tests of "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from dgsplits._utils.figure_style import panels, short_names, styled, wrapped_panels
from dgsplits.analysis.correctness import SCORES, PredictionSets, collect_results, correctness_of
from dgsplits.analysis.figures import MOST_BANDS, add_legend, axis_label, plot_curve
from dgsplits.analysis.finding import Finding, with_caveats
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.metrics.caveats import of_support
from dgsplits.metrics.ipoop.answers import number_groups
from dgsplits.metrics.ipoop.estimates import weighted_rate_interval
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.release.read import ReleaseLike
from dgsplits.splits.rule import MARGIN

_MAX_BINS = 200
_AUROC_SCHEMA = {
    "method": pl.String,
    "score": pl.String,
    "auroc": pl.Float64,
    "within_class": pl.Float64,
    "classes": pl.Int64,
    "rows": pl.Int64,
}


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
    """Each method's accuracy in equal-width bins of each score (Algorithm 1 of the IP/OOP paper).

    Args:
        release: A release with scores.
        predictions: Tables, runs or folders of runs, or a mapping from names to them. With none, the release's
            zero-shot classifier is analysed.
        config: One config. By default, all the datasets are pooled.
        scores: The score columns to use. By default, every one.
        bins: How many bins.
        equal_datasets: Give each dataset the same weight.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        partial: Allow tables that lack some rows.

    Returns:
        A row for each score, method and bin, with its count, accuracy and Wilson's 95% interval.

    Example:
        >>> dgsplits.analysis.accuracy_by_score("releases/pacs", "runs", bins=8).save("figures")
    """
    if not 1 <= bins <= _MAX_BINS:
        raise DgsplitsError(f"--bins must be between 1 and {_MAX_BINS}.")
    view = SplitView.of(release)
    collected = collect_results(view, predictions, config, class_order, partial)
    answers = correctness_of(view, collected.results)
    return with_caveats(binned(answers, scores, bins, equal_datasets), collected.caveats())


def score_auroc(
    release: ReleaseLike,
    predictions: PredictionSets = (),
    *,
    config: str | None = None,
    scores: Sequence[str] = (),
    class_order: ClassOrder = None,
    partial: bool = False,
) -> Finding:
    """How well each score predicts a correct answer.

    Args:
        release: A release with scores.
        predictions: Tables, runs or folders of runs, as in `accuracy_by_score`.
        config: One config. By default, all the datasets are pooled.
        scores: The score columns to use. By default, every one.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        partial: Allow tables that lack some rows.

    Returns:
        A row for each method and score, with the AUROC over all rows and among rows of the same class.

    Example:
        >>> dgsplits.analysis.score_auroc("releases/pacs", {"ours": "ours.csv"}).table
    """
    view = SplitView.of(release)
    collected = collect_results(view, predictions, config, class_order, partial)
    return with_caveats(aurocs(correctness_of(view, collected.results), scores), collected.caveats())


@styled
def binned(answers: pl.DataFrame, scores: Sequence[str] = (), bins: int = 10, equal_datasets: bool = False) -> Finding:
    weight = 1 / pl.len().over("method", "config") if equal_datasets else pl.lit(1.0)
    answers = answers.with_columns(weight=weight)
    scores = _chosen_scores(answers, scores)
    figure, axes = wrapped_panels(len(scores), (4.6, 3.4))
    tables = []
    handles: dict[str, Any] = {}
    for score, panel in zip(scores, axes, strict=True):
        edges = np.histogram_bin_edges(answers[score].to_numpy().astype(np.float64), bins)
        tables.append(_bin_table(answers, score, edges))
        counts = panel.twinx()
        counts.hist(answers.unique(["config", "id"])[score], edges, color="0.5", alpha=0.15)
        counts.set_ylabel("images", color="0.45")
        handles |= _draw_bins(panel, tables[-1])
        panel.set(xlabel=axis_label(score), ylabel="accuracy (%)", ylim=(-2, 102))
    add_legend(figure, handles)
    table = pl.concat(tables, how="vertical_relaxed")
    percent_columns = ("accuracy", "interval_low", "interval_high")
    finding = Finding("accuracy_by_score", table, figure, _margin_notes(scores), percent_columns)
    return with_caveats(finding, (caveat for row in table.to_dicts() for caveat in of_support(row)))


def _bin_table(answers: pl.DataFrame, score: str, edges: np.ndarray) -> pl.DataFrame:
    answers = answers.with_columns(bin=np.digitize(answers[score].to_numpy(), edges[1:-1]))
    rows = []
    for of_method in answers.partition_by("method"):
        for own in of_method.sort("bin").partition_by("bin"):
            place = own["bin"][0]
            correct, weights = (own[name].to_numpy() for name in ("correct", "weight"))
            groups = _groups(own)
            low, high = weighted_rate_interval(correct, weights, groups)
            where = {"score": score, "method": own["method"][0], "from": edges[place], "to": edges[place + 1]}
            numbers = {"accuracy": np.average(correct, weights=weights), "interval_low": low, "interval_high": high}
            group_count = {"groups": None if groups is None else len(set(groups))} if "group" in own else {}
            rows.append(where | {"rows": len(own)} | numbers | {"small": len(own) < SMALL_CELL} | group_count)
    return pl.DataFrame(rows, infer_schema_length=None)


def _groups(rows: pl.DataFrame) -> np.ndarray | None:
    if "group" not in rows:
        return None
    return number_groups(rows.select(pl.concat_str("config", "group", separator="/")).to_series().to_list())


def _draw_bins(panel: Any, table: pl.DataFrame) -> dict[str, Any]:
    methods = table.partition_by("method")
    handles = {}
    for index, own in enumerate(methods):
        middles = ((own["from"] + own["to"]) / 2).to_numpy()
        line = plot_curve(panel, middles, 100 * own["accuracy"].to_numpy(), own["small"].to_numpy(), index)
        handles[own["method"][0]] = line
        if len(methods) <= MOST_BANDS:
            band = (100 * own["interval_low"], 100 * own["interval_high"])
            panel.fill_between(middles, *band, color=line.get_color(), alpha=0.12, linewidth=0)
    return handles


@styled
def aurocs(answers: pl.DataFrame, scores: Sequence[str] = ()) -> Finding:
    scores = _chosen_scores(answers, scores)
    rows = [_auroc_row(own, score) for own in answers.partition_by("method") for score in scores]
    table = pl.DataFrame(rows, _AUROC_SCHEMA, orient="row")
    methods = table["method"].unique(maintain_order=True).to_list()
    places = range(len(methods))
    figure, axes = panels(2, size=(3.8, 1.4 + 0.25 * len(methods)))
    handles = {}
    for panel, column in zip(axes, ("auroc", "within_class"), strict=True):
        for score in scores:
            (handles[axis_label(score)],) = panel.plot(table.filter(score=score)[column].to_numpy(), places, "o")
        panel.axvline(0.5, color="0.7", linewidth=1)
        panel.set(xlim=(0, 1.03), ylim=(len(methods) - 0.5, -0.5), xlabel=axis_label(column))
    axes[0].set_yticks(places, short_names(methods, 60))
    axes[1].set_yticks(places, [""] * len(methods))
    add_legend(figure, handles)
    note = (
        "0.5 is chance. within_class is the mean, weighted by rows, over the classes that have right and wrong answers."
    )
    return Finding("score_auroc", table, figure, [note, *_margin_notes(scores)])


def _auroc_row(answers: pl.DataFrame, score: str) -> tuple[Any, ...]:
    values = []
    sizes = []
    for own in answers.select("config", "label", "correct", score).partition_by("config", "label"):
        value = _auroc(own, score)
        if value is not None:
            values.append(value)
            sizes.append(len(own))
    within_class = float(np.average(values, weights=sizes)) if values else None
    return answers["method"][0], score, _auroc(answers, score), within_class, len(values), len(answers)


def _auroc(rows: pl.DataFrame, score: str) -> float | None:
    """Each image counts as right and as wrong, in the shares that its seeds were."""
    correct = rows["correct"].to_numpy()
    if correct.max() == 0 or correct.min() == 1:
        return None
    outcomes = np.repeat([1, 0], len(rows))
    values = np.tile(rows[score].to_numpy(), 2)
    return float(roc_auc_score(outcomes, values, sample_weight=np.concatenate([correct, 1 - correct])))


def _chosen_scores(answers: pl.DataFrame, wanted: Sequence[str]) -> list[str]:
    present = [score for score in SCORES if score in answers]
    if not present:
        raise DgsplitsError("The release has no scores to analyse. Make them with `dgsplits build`.")
    for score in wanted:
        check_choice("score (`dgsplits similarity` adds more)", score, present)
    return list(wanted) or present


def _margin_notes(scores: Sequence[str]) -> list[str]:
    if MARGIN not in scores:
        return []
    return [f"The release's own zero-shot answer is right where {MARGIN} is above 0, so that pair shows nothing."]
