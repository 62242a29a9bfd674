"""A table's numbers against the values that a sweep's grid gave to one setting."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgsplits._utils.figure_style import panels, short_names, styled
from dgsplits._utils.names import slug
from dgsplits.metrics.display import METRIC_NAMES
from dgsplits.metrics.ipoop.counts import GAPS
from dgsplits.runs.gather import Run
from dgsplits.runs.predictions import Result
from dgsplits.runs.row_names import setting_note
from dgsplits.tables.grids import Statistic, footnotes_of, one_table
from dgsplits.tables.rendering import Tables
from dgsplits.tables.setting_axes import are_numbers, use_log_axis

_MOST_PANELS = 12
_MARKERS = "osD^v"


@dataclass(frozen=True)
class _Point:
    line: str  # its row's name, but for this setting
    value: Any


def grid_figures(tables: Tables, results: Sequence[Result]) -> Iterator[tuple[str, Figure]]:
    """One for each setting that has several values."""
    points: dict[str, dict[str, _Point]] = defaultdict(dict)
    for row, run in ((result.method, result.run) for result in results if result.run):
        for key in getattr(run.record.labels, "grid", ()):
            points[key][row] = _point(run, key)
    columns = _columns(tables)
    for key, by_row in points.items():
        drawn = {title: own for title, cells in columns.items() if (own := [c for c in cells if c.method in by_row])}
        if drawn and len({str(point.value) for point in by_row.values()}) > 1:
            yield f"grid-{slug(key, 'setting')}", _draw_grid(key, by_row, drawn, tables)


def _point(run: Run, key: str) -> _Point:
    value = getattr(run.record.settings, key, None)
    return _Point(str(run.name.without(setting_note(key, value))), value)


def _columns(tables: Tables) -> dict[str, list[Statistic]]:
    """Each table's overall mean or, where it has none, each of its columns."""
    columns: dict[tuple[str, str], list[Statistic]] = defaultdict(list)
    for cell in (cell for cell in tables.cells if cell.protocol and cell.mean is not None):
        columns[cell.table, cell.column].append(cell)
    last = {table: own for (table, _), own in columns.items()}
    chosen = [own for (table, _), own in columns.items() if own is last[table] or not _is_mean(last[table][0])]
    return {f"{one_table(own, tables.text).title}: {own[0].column}": own for own in chosen[:_MOST_PANELS]}


def _is_mean(cell: Statistic) -> bool:
    return cell.scope in ("dataset", "mean")


@styled
def _draw_grid(key: str, points: Mapping[str, _Point], columns: dict[str, list[Statistic]], tables: Tables) -> Figure:
    across = min(len(columns), 3 if len(columns) % 3 == 0 else 4)
    figure, axes = panels(across, -(-len(columns) // across), size=(2.9, 2.8))
    for unused in axes[len(columns) :]:
        unused.remove()
    lines = list(dict.fromkeys(point.line for point in points.values()))
    footnotes = footnotes_of([cell for cells in columns.values() for cell in cells], tables.caveats)
    handles = {}
    for panel, (title, cells) in zip(axes, columns.items(), strict=False):
        places = _lay_out_axis(panel, [point.value for point in points.values()])
        metric = cells[0].metric
        scale, unit = (1, "nats") if metric == "nll" else (100, "%")
        for number, line in enumerate(lines):
            own = [(places[str(points[cell.method].value)], cell) for cell in cells if points[cell.method].line == line]
            own.sort(key=lambda pair: pair[0])
            handles[line] = panel.errorbar(
                [place for place, _ in own],
                [scale * (cell.mean or 0) for _, cell in own],
                [scale * (cell.standard_error or 0) for _, cell in own],
                color=f"C{number}",
                marker=_MARKERS[number % len(_MARKERS)],
                markersize=3,
                linewidth=1,
            )
        marks = footnotes.marks({code for cell in cells for code in cell.caveats})
        quantity = "IP minus OOP (points)" if metric in GAPS else f"{METRIC_NAMES[metric]} ({unit})"
        panel.set(title=title + marks, xlabel=key, ylabel=textwrap.fill(quantity, 30))
    figure.legend(handles.values(), short_names(lines, 60), loc="outside upper center", ncols=across, frameon=False)
    warning = "These are test rows, so a value that is chosen here is selected on the test domain."
    figure.set_caption([f"The table's numbers{tables.basis}.", warning], footnotes.lines())
    return figure


def _lay_out_axis(panel: Axes, values: Sequence[Any]) -> dict[str, float]:
    """Each value's place, by its text. Values that span decades, perhaps from zero, are spaced by their logarithm."""
    places = {text: float(place) for place, text in enumerate(dict.fromkeys(map(str, values)))}
    labels = short_names(list(places), 16)
    if are_numbers(values):
        places = {str(value): value for value in sorted(values)}
        labels = [f"{value:g}" for value in places.values()]
        positive = [value for value in values if value > 0]
        if min(values) >= 0 and positive and max(positive) >= 10 * min(positive) and len(places) > 2:
            use_log_axis(panel, values)
    panel.set_xticks(list(places.values()), labels, rotation=45 if sum(map(len, labels)) > 24 else 0)
    panel.minorticks_off()
    return places
