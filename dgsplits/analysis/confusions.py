"""Which classes a method takes for which, on IP and OOP rows."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.figure_style import panels, short_names, styled
from dgsplits.analysis.correctness import Collected, PredictionSets, collect_results, results_by_method
from dgsplits.analysis.figures import axis_label, heatmap
from dgsplits.analysis.finding import Finding, with_caveats
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import check_choice
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.metrics.caveats import FEW_ROWS_MARK, ONLY_FEW_ROWS
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.release.read import ReleaseLike
from dgsplits.runs.predictions import Result, rows_by_seed
from dgsplits.splits.scores import class_indices
from dgsplits.splits.thresholds import Thresholds

_MOST_DRAWN = 4
_MOST_PRINTED = 5


class _Confusions(Finding):
    def _printed_table(self) -> pl.DataFrame:
        """The whole table has a row for each pair of classes."""
        errors = self.table.filter(pl.col("label") != pl.col("prediction"))
        is_common = pl.col("count").rank("ordinal", descending=True).over("method", "part") <= _MOST_PRINTED
        commonest = errors.filter(is_common).sort("count", descending=True, maintain_order=True)
        shown = self.table.select("method", "part").unique(maintain_order=True)
        return shown.join(commonest, on=["method", "part"], maintain_order="left_right")


def confusion(
    release: ReleaseLike,
    predictions: PredictionSets = (),
    *,
    method: str | None = None,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    thresholds: Thresholds = None,
) -> Finding:
    """Count how often each class is taken for each other, on IP and OOP rows.

    Args:
        release: A release, its folder, or its name.
        predictions: Runs, packs or tables, or a mapping from names to these. Default: the release's zero-shot.
        method: The one method to show, by its name in the table.
        config: The config, if the release has several.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        partial: Allow tables that lack some rows.
        thresholds: Split the release again first, as `resplit` would.

    Returns:
        For each method, part, `label` and `prediction`, the `count` of images and their `share` of the class's `rows`.
        It prints only the commonest errors, and draws the matrices of up to four methods.

    Example:
        >>> dgsplits.analysis.confusion("releases/pacs", "runs", method="erm").save("figures")
    """
    view = SplitView.of(release, thresholds)
    config = view.release.config_name(config)
    collected = collect_results(view, predictions, config, class_order, partial, single_sources=True)
    by_method = results_by_method(collected.results)
    if method is not None:
        method = _row_named(method, by_method)
        by_method = {method: by_method[method]}
    table = pl.concat(_counts(name, own) for name, own in by_method.items())
    notes = [
        f"These are each part's {_MOST_PRINTED} commonest errors. A share is of the class's rows, with domains pooled, "
        "and a count is a mean over seeds."
    ]
    if len(by_method) > _MOST_DRAWN:
        notes.append(f"The figure has the first {_MOST_DRAWN} methods. Choose another with --method.")
    finding = _Confusions("confusion", table, _draw(table, view.release.classes(config)), notes, ("share",))
    caveats = Collected([result for own in by_method.values() for result in own], collected.missing).caveats()
    return with_caveats(finding, [*caveats, *(ONLY_FEW_ROWS.caveats if table["small"].any() else [])])


def _row_named(method: str, by_method: dict[str, list[Result]]) -> str:
    """A method's own name will do where only one row has it."""
    rows = [name for name, own in by_method.items() if own[0].run and own[0].run.record.method == method]
    if method not in by_method and len(rows) == 1:
        return rows[0]
    check_choice("--method", method, list(by_method))
    return method


def _counts(method: str, results: list[Result]) -> pl.DataFrame:
    """An image counts once, shared among the seeds that answered it."""
    rows = rows_by_seed(results).with_columns(weight=1 / pl.len().over("id"))
    parts = [rows.filter(subset=part).with_columns(part=pl.lit(part)) for part in ("ip", "oop") if "subset" in rows]
    of_class = pl.col("count").sum().over("part", "label")
    return (
        pl.concat([*parts, rows.with_columns(part=pl.lit("all"))])
        .group_by("part", "label", "prediction")
        .agg(count=pl.col("weight").sum().round(9))
        .with_columns(rows=of_class.round().cast(pl.Int64), share=pl.col("count") / of_class)
        .sort(pl.col("part") == "all", "part", "label", "prediction")
        .select(pl.lit(method).alias("method"), pl.all(), small=pl.col("rows") < SMALL_CELL)
    )


@styled
def _draw(table: pl.DataFrame, classes: list[str]) -> Figure:
    methods = table["method"].unique(maintain_order=True).to_list()[:_MOST_DRAWN]
    parts = [part for part in ("ip", "oop") if part in table["part"]] or ["all"]
    figure, axes = panels(len(parts), len(methods), size=(4.2, 3.4))
    titles = dict(zip(methods, short_names(methods, 36), strict=True))
    for panel, (method, part) in zip(axes, ((method, part) for method in methods for part in parts), strict=True):
        own = table.filter(method=method, part=part)
        rows = dict(own.select("label", "rows").rows())
        shares = np.array([[0.0 if label in rows else np.nan] * len(classes) for label in classes])
        shares[tuple(class_indices(own[name], classes) for name in ("label", "prediction"))] = 100 * own["share"]
        names = [_with_rows(label, rows.get(label, 0)) for label in classes]
        heatmap(panel, shares, names, classes, ".0f", limits=(0, 100))
        panel.set(title=f"{titles[method]}, {axis_label(part)}", xlabel="prediction", ylabel="true class (images)")
    figure.set_caption(["Each row gives the answers to one class's images, in percent, with domains pooled."])
    return figure


def _with_rows(label: str, rows: int) -> str:
    return f"{label} ({rows:,}){FEW_ROWS_MARK if 0 < rows < SMALL_CELL else ''}"
