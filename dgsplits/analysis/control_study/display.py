"""The learners as a table of numbers, a table to read, and a figure."""

from collections.abc import Sequence
from math import isinf

import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.figure_style import panels, short_names, styled
from dgsplits._utils.text import percent, percent_span
from dgsplits.analysis.control_study.learners import Learner
from dgsplits.metrics.caveats import Footnotes, codes_of
from dgsplits.metrics.ipoop.estimates import Difference, Estimate
from dgsplits.metrics.odds import Bounded

HEADER = ["learner", "IP", "OOP", "gap", "minus the scorer's", "odds ratio", "matched gap"]
_BOUNDED = ("gap", "difference", "odds_ratio", "matched_gap")
_NUMBERS = ["ip_accuracy", "oop_accuracy", *(name + end for name in _BOUNDED for end in ("", "_low", "_high"))]
_COLOURS = {"scorer": "C3", "control": "C0", "chance": "0.5", "method": "black"}


def numbers(learners: Sequence[Learner]) -> pl.DataFrame:
    rows = [
        (
            *(learner.name, learner.kind, learner.ip.value, learner.oop.value),
            *_bounded(learner.gap),
            *_bounded(learner.versus_scorer),
            *(learner.odds_ratio or [None] * 3),
            *_bounded(learner.matched_gap),
        )
        for learner in learners
    ]
    return pl.DataFrame(
        rows, {"learner": pl.String, "kind": pl.String, **dict.fromkeys(_NUMBERS, pl.Float64)}, orient="row"
    )


def _bounded(found: Estimate | Difference | None) -> Sequence[float | None]:
    return [found.value, *found.interval()] if found else [None] * 3


def text_rows(learners: Sequence[Learner], footnotes: Footnotes) -> list[list[str]]:
    return [
        [
            _title(learner),
            percent(learner.ip.value),
            percent(learner.oop.value),
            in_points(learner.gap) + footnotes.marks(codes_of(learner.caveats())),
            in_points(learner.versus_scorer),
            _ratio(learner.odds_ratio),
            percent(learner.matched_gap.value if learner.matched_gap else None),
        ]
        for learner in learners
    ]


def _title(learner: Learner) -> str:
    return f"{learner.kind}: {learner.name}" if learner.kind in ("scorer", "control") else learner.name


def in_points(found: Estimate | Difference | None) -> str:
    return f"{percent(found.value)} ({percent_span(found.interval())})" if found else "-"


def _ratio(odds: Bounded | None) -> str:
    if odds is None:
        return "-"
    value, low, high = ("∞" if isinf(number) else f"{number:,.{(number < 10) + (number < 100)}f}" for number in odds)
    return f"{value} ({low} to {high})"


@styled
def draw(learners: Sequence[Learner], notes: Sequence[str], footnotes: Footnotes) -> Figure:
    figure, (points, ratios) = panels(2, size=(4.4, 1.1 + 0.3 * len(learners)))
    ratios.sharey(points)
    odds = [learner.odds_ratio for learner in learners]
    finite = [1, *(number for own in odds for number in own or () if number and not isinf(number))]
    least, most = min(finite) / 2, max(finite) * 2  # an open end runs to the panel's edge
    for row, (learner, ratio) in enumerate(zip(learners, odds, strict=True)):
        colour = _COLOURS[learner.kind]
        points.plot([100 * bound for bound in learner.gap.interval()], [row, row], color=colour)
        points.plot(100 * learner.gap.value, row, "o", color=colour)
        if ratio:
            ratios.plot([max(ratio.low, least), min(ratio.high, most)], [row, row], color=colour)
            marker = ">" if ratio.value > most else "<" if ratio.value < least else "o"
            ratios.plot(min(max(ratio.value, least), most), row, marker, color=colour, clip_on=False)
    points.axvline(0, color="0.8", linewidth=1, zorder=0)
    ratios.axvline(1, color="0.8", linewidth=1, zorder=0)
    titles = [_title(learner) + footnotes.marks(codes_of(learner.caveats())) for learner in learners]
    points.set_yticks(range(len(learners)), short_names(titles, 44))
    points.set(xlabel="IP minus OOP accuracy (points)", ylim=(len(learners) - 0.5, -0.5))
    ratios.set(xlabel="odds of an error, OOP over IP", xscale="log", xlim=(least, most))
    ratios.xaxis.set_major_formatter("{x:g}")
    ratios.xaxis.set_minor_formatter("{x:g}" if most / least < 10 else "")
    ratios.tick_params(labelleft=False)
    figure.set_caption(["Lines are 95% intervals.", *notes])
    return figure
