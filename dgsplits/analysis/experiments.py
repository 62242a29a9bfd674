"""Figures for the four experiments of "Reappraising Domain Generalization in Neural Networks"."""

from collections.abc import Callable

import matplotlib
import polars as pl

from dgsplits._utils.figure_style import panels, styled
from dgsplits._utils.fonts import drawable
from dgsplits.analysis.figures import add_legend, axis_label, line_style
from dgsplits.analysis.finding import Finding, with_caveats
from dgsplits.errors import DgsplitsError
from dgsplits.runs.gather import Run, table_runs
from dgsplits.runs.places import Places, describe, missing_names, open_places
from dgsplits.runs.predictions import caveats_of, result_of

# Section 5, by the number of classes taken from sketch; section 3, by the training domains.
_PAPER_CLASS_PRIOR = dict(enumerate([0.6167, 0.133, 0.557, 0.7388, 0.758, 0.9602, 0.965]))
_PAPER_SHORTCUT = {"shaded": 0.164, "textured": 0.148, "shaded+textured": 0.24}
_IN_PERCENT = ("accuracy", "standard_error", "paper")


@styled
def experiment(folder: Places) -> Finding:
    """The result of one of the CWDG paper's four experiments.

    Args:
        folder: The runs of a sweep whose file has `experiment:`, as a folder, a pack or a Hub id, or several.

    Returns:
        The mean accuracy over seeds in each condition, beside the paper's figure where it has one.

    Example:
        >>> dgsplits.analysis.experiment("runs/transfer").save("figures")
    """
    places = open_places(folder)
    runs = table_runs(places)
    kinds = {(run.record.labels.experiment, run.config, run.record.method) for run in runs}
    kind = runs[0].record.labels.experiment if len(kinds) == 1 else None
    if kind is None or kind not in _FIGURES:
        raise DgsplitsError(
            f"{describe(places)} must hold the runs of one sweep that has `experiment:`, one method and one config."
        )
    missing = missing_names(places)
    return with_caveats(_FIGURES[kind](runs), caveats_of([result_of(run) for run in runs], missing=missing))


def _accuracies(runs: list[Run], by: list[str]) -> pl.DataFrame:
    rows = [
        {
            "sources": "+".join(run.record.data.sources),
            "source_count": len(run.record.data.sources),
            "train_rows": run.record.data.train_rows,
            "classes_from_target": sum(cell.startswith(f"{domain}/") for cell in run.record.settings.cells or []),
            "target": domain,
            "accuracy": cells["all"].accuracy,
        }
        for run in runs
        for domain, cells in run.record.domains.items()
    ]
    accuracy = pl.col("accuracy")
    return (
        pl.DataFrame(rows)
        .group_by(by)
        .agg(accuracy.mean(), standard_error=accuracy.std() / pl.len().sqrt(), seeds=pl.len())
        .sort(by)
    )


def _transfer(runs: list[Run]) -> Finding:
    narrow = [run for run in runs if run.record.settings.bottleneck == 2]
    wide = [run for run in runs if run.record.settings.bottleneck != 2]
    table = _accuracies(wide or narrow, ["sources", "target"])
    sources = table["sources"].unique().sort().to_list()
    targets = table["target"].unique().sort().to_list()
    lowest_seed_last = sorted(narrow, key=lambda run: -run.seed)
    plotted = {"+".join(run.record.data.sources): run for run in lowest_seed_last}
    figure, axes = panels(len(targets), len(sources), (2.0, 1.9))
    for source, target, accuracy in table.select("sources", "target", "accuracy").rows():
        panel = axes[sources.index(source) * len(targets) + targets.index(target)]
        shade = matplotlib.colormaps["Greys"](0.45 * (1 - accuracy))
        panel.set(xticks=[], yticks=[], facecolor=shade, title=f"{drawable(target)}: {100 * accuracy:.0f}%")
        if target == targets[0]:
            panel.set_ylabel(f"trained on {drawable(source)}")
        if run := plotted.get(source):
            points = run.predictions().filter(domain=target)
            colours = [f"C{run.record.data.classes.index(label) % 10}" for label in points["label"]]
            panel.scatter(points["bottleneck_0"], points["bottleneck_1"], s=4, c=colours, linewidths=0)
    notes = ["Points are the two-unit bottleneck's features, coloured by class."]
    return Finding("transfer", table, figure, notes, _IN_PERCENT)


def _added_domains(runs: list[Run]) -> Finding:
    table = _accuracies(runs, ["target", "source_count", "sources", "train_rows"])
    figure, (panel,) = panels()
    handles = {}
    for index, own in enumerate(table.partition_by("target")):
        (line,) = panel.plot(own["source_count"], 100 * own["accuracy"], marker="o", **line_style(index))
        handles[own["target"][0]] = line
    panel.set(xlabel="source domains", ylabel="target accuracy (%)", xticks=table["source_count"].unique().to_list())
    add_legend(figure, handles)
    is_constant = table.group_by("target").agg(pl.col("train_rows").n_unique())["train_rows"].max() == 1
    notes = [] if is_constant else ["The training size is not constant: lower max_train_rows."]
    return Finding("added_domains", table, figure, notes, _IN_PERCENT)


def _beside_paper(name: str, runs: list[Run], column: str, published: dict, dataset: str) -> Finding:
    if runs[0].record.data.known != dataset:
        published = {}
    table = _accuracies(runs, [column])
    table = table.with_columns(paper=pl.Series([published.get(key) for key in table[column]], dtype=pl.Float64))
    figure, (panel,) = panels()
    places = table[column].cast(pl.String).to_list()
    errors = 100 * table["standard_error"].fill_null(0)
    handles = {"ours": panel.errorbar(places, 100 * table["accuracy"], errors, marker="o")}
    if published:
        (handles["the paper"],) = panel.plot(places, 100 * table["paper"].to_numpy(), "s--")
    panel.set(xlabel=axis_label(column), ylabel="target accuracy (%)", ylim=(0, 102))
    add_legend(figure, handles)
    return Finding(name, table, figure, [], _IN_PERCENT)


_FIGURES: dict[str, Callable[[list[Run]], Finding]] = {
    "transfer": _transfer,
    "added-domains": _added_domains,
    "class-prior": lambda runs: _beside_paper("class_prior", runs, "classes_from_target", _PAPER_CLASS_PRIOR, "pacs"),
    "shortcut": lambda runs: _beside_paper("shortcut", runs, "sources", _PAPER_SHORTCUT, "shortcut_mnist"),
}
