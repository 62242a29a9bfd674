"""Each method's difference from ERM, drawn with its interval."""

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from dgsplits.analysis.figures import panels, styled
from dgsplits.errors import examples
from dgsplits.ranking.display import ABOVE, BELOW, EARLY, TITLES, ranked_methods, splits_of, verdict
from dgsplits.ranking.standings import REFERENCE, SEEDS
from dgsplits.runs.grids import SMALL_MARK, SMALL_NOTE

_DRAWN_SPLITS = ("all", "oop", "matched_oop", "cwdg")
_COLOURS = {ABOVE: "C0", BELOW: "C3", "": "0.6"}
_LINEAR_POINTS = 1  # beyond this the axis is logarithmic, or one wide interval would shrink all the others to dots
_TICKS = (-100, -10, -1, 0, 1, 10, 100)
_FINE_TICKS = (-3, -0.5, 0.5, 3)
_WIDE_POINTS = 10  # on an axis that reaches this far on both sides, the fine ticks' labels would collide


@styled
def draw(table: pl.DataFrame) -> Figure:
    compared = table.drop_nulls("difference")
    methods = ranked_methods(compared)
    splits = splits_of(table, _DRAWN_SPLITS)
    small_splits = set(compared.filter("small")["split"])
    early = set(compared.filter(pl.col("early_runs") > 0)["method"])
    labels = [method + EARLY if method in early else method for method in methods]
    figure, axes = panels(len(splits), size=(2.7, 1.8 + 0.14 * len(methods)))
    for panel, split in zip(axes, splits, strict=True):
        panel.set_xscale("symlog", linthresh=_LINEAR_POINTS)
        panel.tick_params(axis="x", labelsize=7.5)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.axvline(0, color="black", linewidth=0.6)
        for row in compared.filter(split=split).iter_rows(named=True):
            place = methods.index(row["method"])
            colour = _COLOURS[verdict(row)]
            panel.plot([100 * row["low"], 100 * row["high"]], [place, place], color=colour, linewidth=1)
            panel.plot(100 * row["difference"], place, "o", color=colour, markersize=3)
        panel.xaxis.set_major_locator(FixedLocator(_ticks(*panel.get_xlim())))
        panel.set_yticks(range(len(methods)), labels, fontsize=7.5)
        panel.tick_params(labelleft=panel is axes[0])
        mark = SMALL_MARK if split in small_splits else ""
        panel.set(title=TITLES[split] + mark, ylim=(len(methods), -1))
        panel.grid(axis="y", color="0.93")
    figure.supxlabel(_caption(table, has_small=bool(small_splits & set(splits)), has_early=bool(early)), fontsize=8)
    return figure


def _ticks(low: float, high: float) -> list[float]:
    is_wide = min(-low, high) > _WIDE_POINTS
    return sorted(_TICKS if is_wide else (*_TICKS, *_FINE_TICKS))


def _caption(table: pl.DataFrame, has_small: bool, has_early: bool) -> str:
    lines = [
        f"Accuracy minus {REFERENCE}'s, in points, with its 95% interval.",
        f"The scale is logarithmic beyond {_LINEAR_POINTS} point.",
        "Grey intervals include zero. Blue ones lie above it, and red ones below.",
    ]
    if has_small:
        lines.append(SMALL_NOTE)
    if has_early:
        lines.append(f"{EARLY} marks a method of which some run selected a step before it took full effect.")
    shown = table.filter(pl.col("split").is_in(_DRAWN_SPLITS), saw_target=False)
    for split in splits_of(shown, _DRAWN_SPLITS):
        if count := max(shown.filter(split=split)["domains_left_out"]):
            lines.append(f"{TITLES[split]} leaves out {count} domain(s) with no such rows.")
    if short := sorted(set(shown.filter(pl.col("seeds").is_between(2, len(SEEDS) - 1))["method"])):
        lines.append(f"These have fewer than {len(SEEDS)} seeds in some panel: {examples(short)}.")
    compared = shown.drop_nulls("difference")
    panel_count = shown["split"].n_unique()
    rivals = sorted(set(shown["method"]) - {REFERENCE})
    if blank := [method for method in rivals if len(compared.filter(method=method)) < panel_count]:
        lines.append(f"Where they or {REFERENCE} lack two seeds, these are not drawn: {examples(blank)}.")
    return "\n".join(lines)
