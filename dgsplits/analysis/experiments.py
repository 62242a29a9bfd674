"""Figures for the four experiments of "Reappraising Domain Generalization in Neural Networks"."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis.finding import Finding, add_legend, line_style, panels, styled
from dgsplits.errors import DgsplitsError
from dgsplits.runs.folder import PREDICTIONS_FILE
from dgsplits.runs.gather import Run, gather_runs

# Section 5, by the number of classes taken from sketch; section 3, by the training domains.
_PAPER_CLASS_PRIOR = dict(enumerate([0.6167, 0.133, 0.557, 0.7388, 0.758, 0.9602, 0.965]))
_PAPER_SHORTCUT = {"shaded": 0.164, "textured": 0.148, "shaded+textured": 0.24}


@styled
def experiment(folder: PathLike) -> Finding:
    """The table and figure of a finished sweep whose file has `experiment:`."""
    root = Path(folder).expanduser()
    gathered = gather_runs(root)
    runs = gathered.runs
    kinds = {(run.record.labels.experiment, run.config, run.record.method) for run in runs}
    if len(kinds) != 1 or (kind := kinds.pop()[0]) not in _FIGURES:
        raise DgsplitsError(
            f"{folder} must hold the runs of one sweep that has `experiment:`, one method and one config."
        )
    finding = _FIGURES[kind](runs)
    finding.notes.extend(f"Missing run: {path}" for path in gathered.missing)
    return finding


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
    table = _accuracies([run for run in runs if run not in narrow] or narrow, ["sources", "target"])
    sources, targets = (table[column].unique().sort().to_list() for column in ("sources", "target"))
    plotted = {"+".join(run.record.data.sources): run for run in sorted(narrow, key=lambda run: -run.seed)}
    figure, axes = panels(len(targets), len(sources), (2.0, 1.9))
    for source, target, accuracy in table.select("sources", "target", "accuracy").rows():
        panel = axes[sources.index(source) * len(targets) + targets.index(target)]
        panel.set(xticks=[], yticks=[], facecolor=matplotlib.colormaps["Greys"](0.45 * (1 - accuracy)))
        panel.set(
            title=f"{target}: {100 * accuracy:.0f}%", ylabel=f"trained on {source}" if target == targets[0] else ""
        )
        if run := plotted.get(source):
            points = pl.read_parquet(run.folder / PREDICTIONS_FILE).filter(domain=target)
            colours = [f"C{run.result['data']['classes'].index(label) % 10}" for label in points["label"]]
            panel.scatter(points["bottleneck_0"], points["bottleneck_1"], s=4, c=colours, linewidths=0)
    return Finding("transfer", table, figure, ["Points are the two-unit bottleneck's features, coloured by class."])


def _added_domains(runs: list[Run]) -> Finding:
    table = _accuracies(runs, ["target", "source_count", "sources", "train_rows"])
    figure, (panel,) = panels()
    handles = {
        line["target"][0]: panel.plot(line["source_count"], 100 * line["accuracy"], marker="o", **line_style(index))[0]
        for index, line in enumerate(table.partition_by("target"))
    }
    panel.set(xlabel="source domains", ylabel="target accuracy (%)", xticks=table["source_count"].unique().to_list())
    add_legend(figure, handles)
    is_constant = table.group_by("target").agg(pl.col("train_rows").n_unique())["train_rows"].max() == 1
    return Finding(
        "added_domains",
        table,
        figure,
        [] if is_constant else ["The training size is not constant: lower max_train_rows."],
    )


def _beside_paper(name: str, runs: list[Run], column: str, published: dict, dataset: str) -> Finding:
    is_papers = runs[0].record.data.known == dataset
    table = _accuracies(runs, [column])
    table = table.with_columns(
        paper=pl.Series([published.get(key) if is_papers else None for key in table[column]], dtype=pl.Float64)
    )
    figure, (panel,) = panels()
    places = table[column].cast(pl.String).to_list()
    handles = {
        "ours": panel.errorbar(places, 100 * table["accuracy"], 100 * table["standard_error"].fill_null(0), marker="o")
    }
    if is_papers:
        handles["the paper"] = panel.plot(places, 100 * table["paper"].to_numpy(), "s--")[0]
    panel.set(xlabel=column.replace("_", " "), ylabel="target accuracy (%)", ylim=(0, 102))
    add_legend(figure, handles)
    return Finding(name, table, figure)


_FIGURES: dict[str, Callable[[list[Run]], Finding]] = {
    "transfer": _transfer,
    "added-domains": _added_domains,
    "class-prior": lambda runs: _beside_paper("class_prior", runs, "classes_from_target", _PAPER_CLASS_PRIOR, "pacs"),
    "shortcut": lambda runs: _beside_paper("shortcut", runs, "sources", _PAPER_SHORTCUT, "shortcut_mnist"),
}
