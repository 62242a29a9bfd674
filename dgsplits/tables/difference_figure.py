"""Each method's difference from the baseline, drawn with its interval."""

from collections.abc import Iterator, Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from dgsplits._utils.figure_style import panels, short_names, styled
from dgsplits.errors import examples
from dgsplits.metrics.caveats import Caveat
from dgsplits.metrics.ipoop.counts import LOSSES
from dgsplits.tables.grids import ABOVE, BELOW, Statistic, footnotes_of, verdict

_SIDES = {ABOVE: "above", BELOW: "below"}
_LINEAR_POINTS = 1
_FAR_POINTS = 15  # past this the axis turns logarithmic, or one wide interval would shrink all the others to dots
_TICKS = (-100, -10, -1, 0, 1, 10, 100)
Columns = Mapping[str, Sequence[Statistic]]  # a panel's numbers, by its title


@styled
def draw_differences(
    columns: Columns,
    baseline: str,
    quantity: str,
    caveats: Sequence[Caveat],
    stressed: Sequence[str] = (),
    is_linear: bool = False,
) -> Figure:
    """The methods stand in the order in which the columns first have them, and the `stressed` ones on a band."""
    drawn = {title: [cell for cell in own if cell.difference is not None] for title, own in columns.items()}
    cells = [cell for own in drawn.values() for cell in own]
    methods = list(dict.fromkeys(cell.method for cell in cells))
    reaches_far = any(100 * abs(end or 0) > _FAR_POINTS for cell in cells for end in (cell.low, cell.high))
    is_logarithmic = reaches_far and not is_linear
    footnotes = footnotes_of(cells, caveats)
    unit = "hundredths of a nat" if cells[0].metric == "nll" else "points"
    better, worse = (BELOW, ABOVE) if cells[0].metric in LOSSES else (ABOVE, BELOW)
    colours = {better: "C0", worse: "C3", "": "0.6"}
    lines = [
        f"{quantity} minus that of {baseline}, in {unit}, with its 95% interval.",
        *([f"The scale is logarithmic beyond {_LINEAR_POINTS}."] if is_logarithmic else []),
        f"Blue lies {_SIDES[better]} and red {_SIDES[worse]} it even after "
        "correcting for the number of methods (Holm).",
        *_shortfalls(columns, baseline),
    ]
    across = min(len(columns), 3 if len(columns) % 3 == 0 else 4)  # three keep IP, OOP and All in line
    figure, axes = panels(across, -(-len(columns) // across), size=(2.5, 1.0 + 0.16 * len(methods)))
    for unused in axes[len(columns) :]:
        unused.remove()
    for panel, (title, own) in zip(axes, drawn.items(), strict=False):
        if is_logarithmic:
            panel.set_xscale("symlog", linthresh=_LINEAR_POINTS)
            panel.xaxis.set_major_locator(FixedLocator(_TICKS))
            panel.xaxis.set_major_formatter("{x:g}")
        panel.axvline(0, color="black", linewidth=0.6)
        for place in (methods.index(method) for method in stressed if method in methods):
            panel.axhspan(place - 0.5, place + 0.5, color="C1", alpha=0.2, linewidth=0)
        shared = set.intersection(*(set(cell.caveats) for cell in own)) if own else set()
        for cell in own:
            low, middle, high = (100 * (value or 0) for value in (cell.low, cell.difference, cell.high))
            place = methods.index(cell.method)
            panel.plot([low, high], [place, place], color=colours[verdict(cell)], linewidth=1)
            panel.plot(middle, place, "o", color=colours[verdict(cell)], markersize=3)
            if own_marks := footnotes.marks(set(cell.caveats) - shared):
                panel.annotate(own_marks, (high, place), va="center", fontsize=7)
        panel.set_yticks(range(len(methods)), short_names(methods, 40))
        panel.tick_params(labelleft=panel in axes[::across], labelsize=7.5)
        panel.set(title=title + footnotes.marks(shared), ylim=(len(methods), -1))
        panel.grid(axis="y", color="0.93")
    figure.set_caption(lines, footnotes.lines())
    return figure


def _shortfalls(columns: Columns, baseline: str) -> Iterator[str]:
    cells = [cell for own in columns.values() for cell in own if not cell.saw_target]
    seeds = max((cell.seeds for cell in cells), default=0)
    if short := sorted({cell.method for cell in cells if 1 < cell.seeds < seeds}):
        yield f"These have fewer than {seeds} seeds in some panel: {examples(short)}."
    if blank := sorted({cell.method for cell in cells if cell.difference is None and cell.method != baseline}):
        yield f"Where they or {baseline} lack two seeds or any rows, these are not drawn: {examples(blank)}."
