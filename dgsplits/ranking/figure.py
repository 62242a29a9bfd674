"""Each method's difference from ERM, drawn with its interval."""

import textwrap
from collections.abc import Callable, Sequence

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from dgsplits._utils.figure_style import panels, styled
from dgsplits.errors import examples
from dgsplits.metrics.caveats import Caveat, marks
from dgsplits.ranking.display import TITLES, ranked_methods, splits_of
from dgsplits.ranking.standings import REFERENCE, SEEDS, as_statistic
from dgsplits.runs.grids import ABOVE, BELOW, verdict

_DRAWN_SPLITS = ("all", "oop", "matched_oop", "cwdg")
_COLOURS = {ABOVE: "C0", BELOW: "C3", "": "0.6"}
_LINEAR_POINTS = 1  # beyond this the axis is logarithmic, or one wide interval would shrink all the others to dots
_TICKS = (-100, -10, -1, 0, 1, 10, 100)
_FINE_TICKS = (-3, -0.5, 0.5, 3)
_WIDE_POINTS = 10  # on an axis that reaches this far on both sides, the fine ticks' labels would collide


@styled
def draw(table: pl.DataFrame, caveats: Sequence[Caveat] = ()) -> Figure:
    splits = splits_of(table, _DRAWN_SPLITS)
    compared = table.drop_nulls("difference").filter(pl.col("split").is_in(splits))
    methods = ranked_methods(compared)
    codes = {code for own in compared["caveats"] for code in own.split()}
    caveats = [caveat for caveat in caveats if caveat.code in codes or not caveat.is_marked]
    # A mark that every method has in a panel stands in the panel's title, and any other beside the method.
    of_panel = {split: _marked(compared.filter(split=split), caveats, all) for split in splits}
    shared = {caveat for own in of_panel.values() for caveat in own}
    of_method = (set(_marked(compared.filter(method=method), caveats, any)) - shared for method in methods)
    labels = [method + marks(caveat.kind for caveat in own) for method, own in zip(methods, of_method, strict=True)]
    caption = _caption(table, caveats, width=45 * len(splits))
    figure, axes = panels(len(splits), size=(2.7, 1.2 + 0.14 * (len(methods) + len(caption))))
    for panel, split in zip(axes, splits, strict=True):
        panel.set_xscale("symlog", linthresh=_LINEAR_POINTS)
        panel.tick_params(axis="x", labelsize=7.5)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.axvline(0, color="black", linewidth=0.6)
        for row in compared.filter(split=split).iter_rows(named=True):
            place = methods.index(row["method"])
            colour = _COLOURS[verdict(as_statistic(row))]
            panel.plot([100 * row["low"], 100 * row["high"]], [place, place], color=colour, linewidth=1)
            panel.plot(100 * row["difference"], place, "o", color=colour, markersize=3)
        panel.xaxis.set_major_locator(FixedLocator(_ticks(*panel.get_xlim())))
        panel.set_yticks(range(len(methods)), labels, fontsize=7.5)
        panel.tick_params(labelleft=panel is axes[0])
        panel.set(title=TITLES[split] + marks(caveat.kind for caveat in of_panel[split]), ylim=(len(methods), -1))
        panel.grid(axis="y", color="0.93")
    figure.supxlabel("\n".join(caption), fontsize=8)
    return figure


def _ticks(low: float, high: float) -> list[float]:
    is_wide = min(-low, high) > _WIDE_POINTS
    return sorted(_TICKS if is_wide else (*_TICKS, *_FINE_TICKS))


def _marked(rows: pl.DataFrame, caveats: Sequence[Caveat], quantifier: Callable[..., bool]) -> list[Caveat]:
    codes = [own.split() for own in rows["caveats"]]
    return [
        caveat for caveat in caveats if caveat.is_marked and codes and quantifier(caveat.code in own for own in codes)
    ]


def _caption(table: pl.DataFrame, caveats: Sequence[Caveat], width: int) -> list[str]:
    lines = [
        f"Accuracy minus {REFERENCE}'s, in points, with its 95% interval.",
        f"The scale is logarithmic beyond {_LINEAR_POINTS} point.",
        "Blue marks a lead and red a loss that hold after correcting for the number of methods (Holm).",
        *(caveat.line for caveat in caveats),
    ]
    shown = table.filter(pl.col("split").is_in(_DRAWN_SPLITS), saw_target=False)
    if short := sorted(set(shown.filter(pl.col("seeds").is_between(2, len(SEEDS) - 1))["method"])):
        lines.append(f"These have fewer than {len(SEEDS)} seeds in some panel: {examples(short)}.")
    compared = shown.drop_nulls("difference")
    panel_count = shown["split"].n_unique()
    rivals = sorted(set(shown["method"]) - {REFERENCE})
    if blank := [method for method in rivals if len(compared.filter(method=method)) < panel_count]:
        lines.append(f"Where they or {REFERENCE} lack two seeds, these are not drawn: {examples(blank)}.")
    return [piece for line in lines for piece in textwrap.wrap(line, width)]
