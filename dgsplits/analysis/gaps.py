"""The IP-OOP gap as the split moves, as a table and a figure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.figure_style import panels, styled
from dgsplits.analysis.correctness import PredictionSets, collect_results, correctness_of
from dgsplits.analysis.figures import MOST_BANDS, add_legend, axis_label, plot_curve
from dgsplits.analysis.finding import Finding, with_caveats
from dgsplits.analysis.moving_split import (
    IS_KEPT,
    MEASURES,
    TWENTIETHS,
    MovingSplit,
    by_method,
    domain_names,
    first_oop_stops,
    share_stops,
)
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.metrics.caveats import Caveat, Kind, of_estimate, of_mean
from dgsplits.metrics.ipoop.counts import GAPS
from dgsplits.metrics.ipoop.means import Mean, mean_of_means
from dgsplits.metrics.over_datasets import estimate_over
from dgsplits.release.read import ReleaseLike
from dgsplits.runs.predictions import Result
from dgsplits.splits.rule import Rule
from dgsplits.splits.thresholds import Thresholds
from dgsplits.tables.rendering import POOLED_NOTE

_SMALL = {"gap": "small", "matched_gap": "matched_small"}
_BOUNDS = tuple(f"{gap}_{end}" for gap in GAPS for end in ("low", "high"))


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
        A row for each method and `threshold`, with each gap's 95% interval. Under a matched rule, the threshold is
        OOP's share of each domain and class. `small` marks the rows where a domain has under 30 IP or OOP images, and
        `one_sided` counts the domains that lack one of the two, which the gap leaves out.

    Example:
        >>> print(dgsplits.analysis.gap_by_threshold("releases/pacs", "runs", thresholds="matched"))
    """
    view = SplitView.of(release, thresholds)
    if view.rule is None:
        raise DgsplitsError(
            f"{view.release.name} has no scores, so its split cannot be moved. `dgsplits evaluate` gives its gap."
        )
    collected = collect_results(view, predictions, config, class_order, partial)
    return with_caveats(gaps(view, view.rule, collected.results), collected.caveats())


@styled
def gaps(view: SplitView, rule: Rule, results: Sequence[Result]) -> Finding:
    stops = _stops(rule, correctness_of(view, results))
    first_oop = {config: first_oop_stops(view, rule, config, stops) for config in {own.config for own in results}}
    rows = []
    caveats: list[Caveat] = []
    for method, own in by_method(results).items():
        by_config = {config: [result for result in own if result.config == config] for config in sorted(first_oop)}
        splits = {
            name: MovingSplit.of(found, first_oop[name], len(stops)) for name, found in by_config.items() if found
        }
        for stop, (numbers, found) in zip(stops.tolist(), _at_each_stop(splits), strict=True):
            rows.append({"method": method, "threshold": stop} | numbers)
            caveats += found
    in_percent = (*MEASURES, *_BOUNDS)
    table = pl.DataFrame(rows, schema_overrides=dict.fromkeys(in_percent, pl.Float64))
    notes = ["low and high bound each gap's 95% interval. one_sided counts the domains with only IP or only OOP rows."]
    if any(result.is_pooled for result in results):
        notes.append(POOLED_NOTE)
    if rule.is_matched:
        notes.append("The split is matched, so the threshold is the share of each domain and class that is OOP.")
    caveats = [replace(caveat, is_marked=caveat.kind is Kind.FEW_ROWS) for caveat in caveats]  # the table's one mark
    return with_caveats(Finding("gap_by_threshold", table, draw_gaps(table, rule), notes, in_percent), caveats)


def _stops(rule: Rule, answers: pl.DataFrame) -> np.ndarray:
    kept = answers.filter(IS_KEPT)
    if kept.is_empty():
        raise DgsplitsError("Every predicted row is dropped, so there is no split to move.")
    if rule.is_matched:
        return share_stops(rule)
    cuts = np.quantile(kept.unique(["config", "id"])[rule.column].to_numpy(), TWENTIETHS).tolist()
    if rule.split is not None:
        cuts.append(rule.split)
    return np.unique(np.array(cuts, np.float32))


def _at_each_stop(splits: Mapping[str, MovingSplit]) -> Iterator[tuple[dict[str, Any], list[Caveat]]]:
    """One method's numbers, as means over its datasets."""
    for stop, of_configs in enumerate(zip(*(split.means() for split in splits.values()), strict=True)):
        by_config = dict(zip(splits, of_configs, strict=True))
        answers = {config: split.at(stop) for config, split in splits.items()}
        means = {name: mean_of_means({config: own[name] for config, own in by_config.items()}) for name in MEASURES}
        caveats = [
            caveat
            for config, own in by_config.items()
            for mean in own.values()
            for caveat in of_mean(mean, domain_names(answers[config], mean.empty_places))
        ]
        numbers = {
            "oop_rows": sum(int(own.images.parts["oop"].sum()) for own in answers.values()),
            **{name: mean.value for name, mean in means.items()},
            "small": means["ip_accuracy"].is_small or means["oop_accuracy"].is_small,
            "matched_small": means["matched_gap"].is_small,
            "one_sided": sum(_one_sided(own) for config, own in by_config.items() if not answers[config].is_pooled),
        }
        for gap in GAPS:
            found = estimate_over(list(answers.values()), gap)
            numbers[f"{gap}_low"], numbers[f"{gap}_high"] = found.interval() if found else (None, None)
            caveats += of_estimate(found) if found else []
        yield numbers, caveats


def _one_sided(means: Mapping[str, Mean]) -> int:
    return len(set(means["ip_accuracy"].empty_places) ^ set(means["oop_accuracy"].empty_places))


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
            line = handles[own["method"][0]] = plot_curve(panel, *points, own[_SMALL[column]].to_numpy(), index)
            if table["method"].n_unique() <= MOST_BANDS:
                band = (100 * own[f"{column}_{end}"].to_numpy() for end in ("low", "high"))
                panel.fill_between(points[0], *band, color=line.get_color(), alpha=0.12, linewidth=0)
        if current is not None:
            panel.axvline(scale * current, color="0.6", linewidth=1)
        panel.set(xlabel=label, ylabel=title)
    add_legend(figure, handles)
    return figure
