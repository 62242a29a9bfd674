"""Figures of a release by itself: what is in each subset, and how the scores fall."""

import numpy as np
import polars as pl

from dgsplits.analysis.finding import Finding, add_legend, heatmap, line_style, panels, styled
from dgsplits.splits.rule import SCORE, Rule


@styled
def composition(table: pl.DataFrame, column: str) -> Finding:
    """Counts by class and domain, for each value of `column` (Figures 16 to 32 of the IP/OOP paper)."""
    counts = table.group_by(column, "label", "domain").len("images").sort(column, "label", "domain")
    labels, domains = (table[name].unique().sort().to_list() for name in ("label", "domain"))
    parts = sorted(counts.partition_by(column), key=lambda part: -int(part["images"].sum()))
    figure, axes = panels(min(2, len(parts)), -(-len(parts) // 2), (4.4, 1.6 + 0.22 * min(len(labels), 40)))
    for part, panel in zip(parts, axes, strict=False):
        matrix = np.zeros((len(labels), len(domains)), int)
        matrix[np.searchsorted(labels, part["label"].to_list()), np.searchsorted(domains, part["domain"].to_list())] = (
            part["images"]
        )
        heatmap(panel, matrix, [name[:30] for name in labels], [name[:30] for name in domains], ",d")
        panel.set_title(f"{part[column][0]}: {matrix.sum():,}")
    for unused in axes[len(parts) :]:
        unused.remove()
    return Finding("composition", counts, figure)


@styled
def histograms(table: pl.DataFrame, rule: Rule) -> Finding:
    columns, rows, handles = list(dict.fromkeys([SCORE, rule.column])), [], {}
    figure, axes = panels(len(columns), size=(7.5 / len(columns), 3))
    cuts = [("low", SCORE, rule.low), ("split", rule.column, rule.split), ("high", SCORE, rule.high)]
    for column, panel in zip(columns, axes, strict=True):
        edges = np.histogram_bin_edges(table[column].to_numpy().astype(float), min(50, max(8, len(table) // 8)))
        for index, part in enumerate(table.sort("domain").partition_by("domain")):
            counts, domain = np.histogram(part[column], edges)[0], part["domain"][0]
            rows += [(column, domain, *bounds) for bounds in zip(edges, edges[1:], counts.tolist(), strict=False)]
            if index < 20:
                handles[domain] = panel.stairs(counts, edges, linewidth=1.3, **line_style(index))
        for name, cut_column, cut in cuts:
            if cut is not None and cut_column == column:
                panel.axvline(cut, color="0.25", linewidth=1, linestyle="--")
                panel.annotate(f" {name} {cut:.3g}", (cut, 0.96), xycoords=("data", "axes fraction"))
        panel.set(xlabel=column, ylabel="images")
    add_legend(figure, handles)
    return Finding(
        "score_histogram", pl.DataFrame(rows, ["score", "domain", "from", "to", "images"], orient="row"), figure
    )
