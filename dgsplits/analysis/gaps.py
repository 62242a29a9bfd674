"""The IP-OOP gap as the split moves: a threshold on a score, or OOP's share of each cell under a matched rule."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from dgsplits.analysis.correctness import PredictionSets, collect_correctness
from dgsplits.analysis.figures import add_legend, axis_label, panels, plot_curve, styled
from dgsplits.analysis.finding import Finding
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.predictions import ClassOrder
from dgsplits.metrics.ipoop.scoring import SMALL_CELL, Counts, matched_gap
from dgsplits.release.read import ReleaseLike
from dgsplits.splits.rule import Rule
from dgsplits.splits.thresholds import Thresholds

IS_KEPT = pl.col("subset").is_in(["ip", "oop"])
MEASURES = ("ip_accuracy", "oop_accuracy", "gap", "matched_gap")
SMALL_NOTE = f"* A domain has under {SMALL_CELL} IP or OOP rows here, so a few images can move the mean over domains."
_ONE_SIDED_NOTE = (
    "one_sided counts the domains that have only IP or only OOP rows. The gap leaves them out, so it then differs from "
    "IP minus OOP accuracy."
)
_TWENTIETHS = np.arange(1, 20) / 20
_SCHEMA = {
    "method": pl.String,
    "stop": pl.Int64,
    "oop_rows": pl.Int64,
    **dict.fromkeys(MEASURES, pl.Float64),
    "smallest_cell": pl.Int64,
    "one_sided": pl.Int64,
}


def gap_by_threshold(
    release: ReleaseLike,
    predictions: PredictionSets = (),
    *,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    thresholds: Thresholds = None,
) -> Finding:
    """IP accuracy, OOP accuracy, their gap and the matched gap as the split moves. Dropped rows stay dropped.

    Args:
        release: A release with scores.
        predictions: Tables, runs or folders of runs, as in `accuracy_by_score`.
        config: One config. By default, the mean over all the datasets.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        partial: Allow tables that lack some rows.
        thresholds: Split the release again first, as `resplit` would.

    Returns:
        A row for each method and `threshold`. Under a matched rule, the threshold is OOP's share of each domain and
        class. `small` marks the rows where a domain has under 30 IP or OOP images, and `one_sided` counts the
        domains that lack one of the two, which the gap leaves out.

    Example:
        >>> print(dgsplits.analysis.gap_by_threshold("releases/pacs", "runs", thresholds="matched"))
    """
    view = SplitView.of(release, thresholds)
    if view.rule is None:
        raise DgsplitsError(
            f"{view.release.name} has no scores, so its split cannot be moved. `dgsplits evaluate` gives its gap."
        )
    return gaps(view, view.rule, collect_correctness(view, predictions, config, class_order, partial))


@styled
def gaps(view: SplitView, rule: Rule, answers: pl.DataFrame) -> Finding:
    kept = answers.filter(IS_KEPT)
    if kept.is_empty():
        raise DgsplitsError("Every predicted row is dropped, so there is no split to move.")
    if rule.is_matched:
        stops = share_stops(rule)
    else:
        cuts = np.quantile(kept.unique(["config", "id"])[rule.column].to_numpy(), _TWENTIETHS).tolist()
        if rule.split is not None:
            cuts.append(rule.split)
        stops = np.unique(np.array(cuts, np.float32))
    configs = answers["config"].unique()
    places = pl.concat([first_oop_stops(view, rule, config, stops) for config in configs])
    table = accuracies_at(answers.join(places, on=["config", "id"], maintain_order="left"), len(stops))
    table = table.with_columns(stop=stops.astype(float)[table["stop"].to_numpy()]).rename({"stop": "threshold"})
    notes = [SMALL_NOTE] if table["small"].any() else []
    if table["one_sided"].sum():
        notes.append(_ONE_SIDED_NOTE)
    if rule.is_matched:
        notes.append("The split is matched, so the threshold is the share of each domain and class that is OOP.")
    return Finding("gap_by_threshold", table, draw_gaps(table, rule), notes, MEASURES)


def share_stops(rule: Rule) -> np.ndarray:
    assert rule.share is not None
    return np.unique(np.append(_TWENTIETHS, rule.share))


def first_oop_stops(view: SplitView, rule: Rule, config: str, stops: np.ndarray) -> pl.DataFrame:
    """For each kept row of a config, `first_oop`: the first of the rising stops at which it is OOP, or their count."""
    table = view.table(config)
    if rule.is_matched:
        rules = [rule.model_copy(update={"share": share}) for share in stops.tolist()]
        first = sum((moved.apply(table)["subset"] != "oop").to_numpy().astype(int) for moved in rules)
    else:
        first = np.searchsorted(stops, table[rule.column].to_numpy(), side="right")
    return table.with_columns(first_oop=first).filter(IS_KEPT).select("id", "first_oop", config=pl.lit(config))


def accuracies_at(answers: pl.DataFrame, stop_count: int) -> pl.DataFrame:
    """The metric for each method and `stop`, from answers with `first_oop`: means over domains, then over datasets."""
    rows = [row for own in answers.partition_by("method", "config") for row in _measure(own, stop_count)]
    return (
        pl.DataFrame(rows, _SCHEMA, orient="row")
        .group_by("method", "stop", maintain_order=True)
        .agg(
            pl.col("oop_rows").sum(),
            pl.col(MEASURES).mean(),
            small=pl.col("smallest_cell").min() < SMALL_CELL,
            one_sided=pl.col("one_sided").sum(),
        )
    )


def counts_at(answers: pl.DataFrame, stop_count: int) -> Iterator[tuple[Counts, Counts]]:
    """The IP and the OOP rows at each stop, from one method's answers with `first_oop`."""
    domain_of, class_of = ((answers[column].rank("dense") - 1).to_numpy() for column in ("domain", "label"))
    places = (answers["first_oop"].to_numpy(), domain_of, class_of)
    shape = (stop_count + 1, int(domain_of.max()) + 1, int(class_of.max()) + 1)
    cells = np.ravel_multi_index(places, shape)
    # What is OOP at each stop. One past the last stop, that is every row.
    rows = np.bincount(cells, minlength=np.prod(shape)).reshape(shape).cumsum(0)
    hits = np.bincount(cells, answers["correct"].to_numpy(), np.prod(shape)).reshape(shape).cumsum(0)
    for stop in range(stop_count):
        yield Counts(rows[-1] - rows[stop], hits[-1] - hits[stop]), Counts(rows[stop], hits[stop])


def one_sided_domains(ip: Counts, oop: Counts) -> int:
    """Such a domain counts towards one accuracy but not the gap, which then differs from IP minus OOP."""
    return int(((ip.domain_rows > 0) != (oop.domain_rows > 0)).sum())


def _measure(answers: pl.DataFrame, stop_count: int) -> Iterator[tuple[Any, ...]]:
    for stop, (ip, oop) in enumerate(counts_at(answers, stop_count)):
        sizes = np.concatenate([ip.domain_rows, oop.domain_rows])
        yield (
            answers["method"][0],
            stop,
            int(oop.rows.sum()),
            mean_of_present(ip.domain_accuracy),
            mean_of_present(oop.domain_accuracy),
            mean_of_present(ip.domain_accuracy - oop.domain_accuracy),
            matched_gap(ip, oop)[0],
            int(sizes[sizes > 0].min()),
            one_sided_domains(ip, oop),
        )


def mean_of_present(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def draw_gaps(table: pl.DataFrame, rule: Rule) -> Figure:
    titles = {"gap": "IP minus OOP accuracy (points)", "matched_gap": "matched gap (points)"}
    if rule.is_matched:
        label, scale, current = "OOP share of each domain and class (%)", 100, rule.share
    else:
        label, scale, current = f"split threshold on the {axis_label(rule.column)}", 1, rule.split
    figure, axes = panels(2, size=(4.2, 3.6))
    axes[1].sharey(axes[0])
    handles = {}
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        for index, own in enumerate(table.partition_by("method")):
            points = (scale * own["threshold"].to_numpy(), 100 * own[column].to_numpy())
            handles[own["method"][0]] = plot_curve(panel, *points, own["small"].to_numpy(), index)
        if current is not None:
            panel.axvline(scale * current, color="0.6", linewidth=1)
        panel.set(xlabel=label, ylabel=title)
    add_legend(figure, handles)
    return figure
