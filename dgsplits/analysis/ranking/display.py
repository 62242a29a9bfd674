"""A leaderboard as a table with its notes, and as a figure."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import inf
from statistics import median_high
from typing import Any

from matplotlib.figure import Figure

from dgsplits._utils.figure_style import DPI, panels, short_names, styled
from dgsplits._utils.text import markdown_table, percent, percent_span
from dgsplits.analysis.ranking.standings import REFERENCE, Standings
from dgsplits.errors import first_line
from dgsplits.metrics.caveats import Kind
from dgsplits.tables.difference_figure import draw_differences
from dgsplits.tables.grids import ABOVE, BELOW, Statistic, verdict
from dgsplits.tables.rendering import Tables

logger = logging.getLogger(__name__)
TITLES = {
    "ip": "IP",
    "oop": "OOP",
    "all": "All",
    "matched_ip": "Matched IP",
    "matched_oop": "Matched OOP",
    "cwdg": "CWDG",
}
_TESTED = {"given": "the dataset's official test rows", "cwdg": "the held-out cells"}
_DRAWN = {split: TITLES[split] for split in ("all", "oop", "matched_oop", "cwdg")}


def ranked_methods(cells: Sequence[Statistic], split: str = "all") -> list[str]:
    """The best on `split` first. Last come those that lack a seed, are on other rows, or saw the target."""
    on_split = {cell.method: cell for cell in cells if cell.column == split}
    seeds = median_high(cell.seeds for cell in cells)  # one row with more must not put all the others last
    saw_target = {cell.method: cell.saw_target for cell in cells}

    def place(method: str) -> tuple[bool, bool, bool, float, str]:
        cell = on_split.get(method)
        if cell is None or cell.mean is None:
            return saw_target[method], False, False, inf, method
        return cell.saw_target, Kind.OTHER_ROWS.code in cell.caveats, cell.seeds < seeds, -cell.mean, method

    return sorted(saw_target, key=place)


def as_markdown(tables: Tables) -> str:
    cells = {(cell.method, cell.column): cell for cell in tables.cells}
    splits = splits_of(tables.cells)
    methods = ranked_methods(tables.cells)
    rows = [[method, *(tables.text(cells.get((method, split))) for split in splits)] for method in methods]
    return markdown_table(["Method", *(TITLES[split] for split in splits)], rows)


def draw(
    tables: Tables, reference: str = REFERENCE, titles: Mapping[str, str] = _DRAWN, order: str = "all", **look: Any
) -> Figure:
    """The table may have taken days, so a figure that fails gives way to one that says so.

    `look` goes to `draw_differences`.
    """
    try:
        figure = _draw(tables, reference, titles, ranked_methods(tables.cells, order), **look)
        figure.set_dpi(DPI)  # at which it is saved, since the widths of texts vary with it
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # it is laid out now, which each format would otherwise do again
    except Exception as error:
        logger.warning("The figure could not be drawn: %s", first_line(error))
        figure = Figure()
        figure.suptitle("This figure could not be drawn. The table has every number.")
    return figure


def _draw(tables: Tables, reference: str, titles: Mapping[str, str], order: Sequence[str], **look: Any) -> Figure:
    cells = sorted(tables.cells, key=lambda cell: order.index(cell.method))
    columns = {titles[split]: [cell for cell in cells if cell.column == split] for split in splits_of(cells, titles)}
    if any(cell.difference is not None for own in columns.values() for cell in own):
        return draw_differences(columns, reference, "Accuracy", tables.caveats, **look)
    return _draw_accuracies(columns, order, tables)


@styled
def _draw_accuracies(columns: Mapping[str, Sequence[Statistic]], methods: Sequence[str], tables: Tables) -> Figure:
    """For where no difference has an interval, as with one seed."""
    footnotes = tables.footnotes
    figure, axes = panels(len(columns), size=(max(2.5, 5 / len(columns)), 1.0 + 0.16 * len(methods)))
    for panel, (title, cells) in zip(axes, columns.items(), strict=True):
        for cell in cells:
            point = (100 * (cell.mean or 0), methods.index(cell.method))
            panel.plot(*point, "o", color="0.4", markersize=3)
            panel.annotate(footnotes.marks(cell.caveats), point, (3, -2), textcoords="offset points", fontsize=7)
        panel.set_yticks(range(len(methods)), short_names(methods, 40))
        panel.tick_params(labelleft=panel is axes[0], labelsize=7.5)
        panel.set(title=title, ylim=(len(methods), -1))
        panel.grid(axis="y", color="0.93")
    figure.set_caption(["Accuracy, in percent. No difference could be tested, so none is a lead."], footnotes.lines())
    return figure


def splits_of(cells: Iterable[Statistic], wanted: Iterable[str] = TITLES) -> list[str]:
    present = {cell.column for cell in cells}
    return [split for split in wanted if split in present]


def table_notes(tables: Tables, protocol: str) -> Iterator[str]:
    """How to read the table."""
    splits = splits_of(tables.cells)
    tested = _TESTED.get(protocol, "the held-out domains")
    yield f"Accuracy on {tested}, in percent{tables.basis}. The rows are in the order of All."
    if "matched_oop" in splits:
        yield "Matched scores the same runs on a split that gives IP and OOP the same mix of classes."
    if "cwdg" in splits:
        yield "CWDG holds out a domain for each class, so it tests other images. Compare only within that column."
    yield from on_assignments(tables.cells)
    for part in ("ip", "oop"):
        if part not in splits:
            yield f"The release's own split has no {TITLES[part]} row, so that column is left out."
    yield from tables.signs()


def on_assignments(cells: Iterable[Statistic]) -> Iterator[str]:
    """`cells` are each of one dataset."""
    of_cwdg = [cell for cell in cells if cell.protocol == "cwdg"]
    if counts := sorted({len(cell.configs) for cell in of_cwdg} - {1}):
        span = " to ".join(map(str, sorted({counts[0], counts[-1]})))
        yield (
            f"A dataset's CWDG number is a mean over {span} assignments, and its error and "
            "marks cover the choice of those too."
        )
    if lone := sorted({cell.configs[0] for cell in of_cwdg if len(cell.configs) == 1}):
        yield f"Only one assignment stands behind {', '.join(lone)}, so no error or mark covers its choice."


def verdicts(standings: Standings, methods: Sequence[str]) -> Iterator[str]:
    """How each of these methods did on All, and where else it has a mark. One without a row on All has no line."""
    cells = standings.tables.cells
    on_all = {cell.method: cell for cell in cells if cell.column == "all"}
    ranks = places(cells, "all")
    named = standings.rows_of(methods)
    for name in (name for name in ranked_methods(cells) if name in on_all and name in named):
        place = place_in_words(on_all[name], ranks, "on All")
        if name == standings.reference or not on_all[name].is_rival:
            yield place
            continue
        difference = difference_in_words(on_all[name], on_all.get(standings.reference), standings.reference)
        others = [cell for cell in cells if cell.method == name and cell.column != "all"]
        yield " ".join([place, difference, *_other_marks(others, standings.reference)])


def places(cells: Sequence[Statistic], split: str) -> dict[str, int]:
    """Of the rivals. Tied rows share the best of their places, since only their names order them."""
    means = {cell.method: round(cell.mean or 0, 9) for cell in cells if cell.column == split and cell.is_rival}
    found: dict[str, int] = {}
    for _, level in groupby((name for name in ranked_methods(cells, split) if name in means), means.get):
        found |= dict.fromkeys(level, len(found) + 1)
    return found


def place_in_words(cell: Statistic, ranks: Mapping[str, int], where: str) -> str:
    name = cell.method
    if name not in ranks:
        reason = "saw the target" if cell.saw_target else "is tested on other rows"
        return f"{name} {reason}, so it has no place among the rivals."
    others = [other for other, place in ranks.items() if place == ranks[name] and other != name]
    tie = f", tied with {', '.join(others)}" if others else ""
    return f"{name} ranks {ranks[name]} of {len(ranks)} {where}{tie}."


def _other_marks(cells: Sequence[Statistic], reference: str) -> Iterator[str]:
    for side, mark in (("above", ABOVE), ("below", BELOW)):
        if splits := splits_of(cell for cell in cells if verdict(cell) == mark):
            yield f"It is significantly {side} {reference} on {', '.join(TITLES[split] for split in splits)}."


def difference_in_words(cell: Statistic, base: Statistic | None, reference: str) -> str:
    if base and base.is_rival and cell.difference is None and 1 in (cell.seeds, base.seeds):
        lead = 100 * ((cell.mean or 0) - (base.mean or 0))
        return f"Its accuracy is {lead:+z.1f} points from that of {reference}, but one seed cannot show a lead."
    if cell.difference is None or cell.low is None or cell.high is None:
        return f"It has too few runs in common with {reference} for a test."
    sign = "+" if cell.difference > 0 else ""
    interval = percent_span((cell.low, cell.high))
    outcome = "significant after Holm's correction" if cell.differs else "not significant"
    if not cell.differs and not cell.low <= 0 <= cell.high:
        outcome = "significant by itself, but not after Holm's correction for all the methods"
    size = f"{sign}{percent(cell.difference)} points (95% interval {interval})"
    return f"Its difference from {reference} is {size}, which is {outcome}."
