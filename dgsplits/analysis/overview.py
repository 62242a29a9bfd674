"""Figures of a release by itself: what is in each subset, and how the scores fall."""

import numpy as np
import polars as pl

from dgsplits._utils.figure_style import panels, styled, wrapped_panels
from dgsplits.analysis.figures import add_legend, axis_label, heatmap, line_style
from dgsplits.analysis.finding import Finding
from dgsplits.splits.rule import SCORE, Rule

_MOST_DOMAINS_DRAWN = 20


@styled
def composition(table: pl.DataFrame, column: str) -> Finding:
    """Counts by class and domain, for each value of `column` (Figures 16 to 32 of the IP/OOP paper)."""
    counts = table.group_by(column, "label", "domain").len("images").sort(column, "label", "domain")
    labels = table["label"].unique().sort()
    domains = table["domain"].unique().sort()
    parts = sorted(counts.partition_by(column), key=lambda part: -int(part["images"].sum()))
    figure, axes = wrapped_panels(len(parts), (4.4, 1.6 + 0.22 * min(len(labels), 40)))
    for part, panel in zip(parts, axes, strict=True):
        rows = labels.search_sorted(part["label"]).to_numpy()
        columns = domains.search_sorted(part["domain"]).to_numpy()
        matrix = np.zeros((len(labels), len(domains)), int)
        matrix[rows, columns] = part["images"]
        heatmap(panel, matrix, labels.to_list(), domains.to_list(), ",d")
        panel.set_title(f"{axis_label(part[column][0])}: {matrix.sum():,}")
    return Finding("composition", counts, figure)


@styled
def histograms(table: pl.DataFrame, rule: Rule) -> Finding:
    columns = list(dict.fromkeys([SCORE, rule.column]))
    cuts = [("low", SCORE, rule.low), ("split", rule.column, rule.split), ("high", SCORE, rule.high)]
    bins = int(np.clip(len(table) // 8, 8, 50))
    figure, axes = panels(len(columns), size=(7.5 / len(columns), 3))
    rows = []
    handles = {}
    for column, panel in zip(columns, axes, strict=True):
        edges = np.histogram_bin_edges(table[column].to_numpy().astype(float), bins)
        for index, part in enumerate(table.sort("domain").partition_by("domain")):
            domain = part["domain"][0]
            counts = np.histogram(part[column], edges)[0]
            rows += [(column, domain, *cell) for cell in zip(edges[:-1], edges[1:], counts.tolist(), strict=True)]
            if index < _MOST_DOMAINS_DRAWN:
                handles[domain] = panel.stairs(counts, edges, linewidth=1.3, **line_style(index))
        for name, cut_column, cut in cuts:
            if cut is not None and cut_column == column:
                panel.axvline(cut, color="0.25", linewidth=1, linestyle="--")
                panel.annotate(f" {name} {cut:.3g}", (cut, 0.96), xycoords=("data", "axes fraction"))
        panel.set(xlabel=axis_label(column), ylabel="images")
    add_legend(figure, handles)
    counted = pl.DataFrame(rows, ["score", "domain", "from", "to", "images"], orient="row")
    return Finding("score_histogram", counted, figure)
