"""The figures that go with a table: the differences from its baseline, and what each search or grid tried."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dgsplits._utils.figure_style import panels, save_figure, short_names, styled
from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.display import METRIC_NAMES
from dgsplits.runs.fewer_sources import single_source
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import RunRecord
from dgsplits.tables.difference_figure import draw_differences
from dgsplits.tables.grid_figure import grid_figures
from dgsplits.tables.rendering import Tables
from dgsplits.tables.setting_axes import are_numbers, seem_log_uniform, use_log_axis

logger = logging.getLogger(__name__)
_MOST_PANELS = 24


def save_figures(tables: Tables, results: Sequence[Result], folder: PathLike) -> list[Path]:
    figures = dict([*_difference_figures(tables), *_search_figures(results), *grid_figures(tables, results)])
    if not figures:
        raise DgsplitsError(
            "--figures has nothing to draw. It needs --baseline and two seeds of each method, a search or a grid."
        )
    paths = [path for name, figure in figures.items() for path in save_figure(figure, folder, name)]
    logger.info("Wrote %s to %s, as PNG and PDF.", ", ".join(figures), folder)
    return paths


def _difference_figures(tables: Tables) -> Iterator[tuple[str, Figure]]:
    """One for each table."""
    for grid in tables.laid_out():
        columns = {}
        for place, title in list(enumerate(grid.flat_header()))[1:]:
            columns[title] = [cell for row in grid.rows if (cell := row[place].statistic)]
        if len(columns) > _MOST_PANELS:
            logger.warning("%s has over %d columns, and is not drawn.", grid.title, _MOST_PANELS)
        elif tables.baseline and any(cell.difference is not None for own in columns.values() for cell in own):
            metrics = {cell.metric for own in columns.values() for cell in own}
            quantity = METRIC_NAMES[metrics.pop()] if len(metrics) == 1 else "Each metric"
            figure = draw_differences(columns, tables.baseline, quantity, tables.caveats)
            figure.suptitle(grid.title)
            yield f"differences-{grid.name}", figure


def _search_figures(results: Sequence[Result]) -> Iterator[tuple[str, Figure]]:
    searches: dict[str, list[RunRecord]] = defaultdict(list)
    for result in results:
        if result.run and len(result.run.rivals) > 1:
            searches[result.method] += result.run.rivals
    for number, (method, records) in enumerate(searches.items(), 1):
        if keys := _searched_settings(records):
            yield f"search-{number}", _draw_search(method, records, keys)


def _searched_settings(records: Sequence[RunRecord]) -> list[str]:
    """Those that differ between draws."""
    drawn = dict.fromkeys(key for record in records if record.settings.draw for key in record.labels.nominal or {})
    return [key for key in drawn if len({str(getattr(record.settings, key, None)) for record in records}) > 1]


@styled
def _draw_search(method: str, records: Sequence[RunRecord], keys: Sequence[str]) -> Figure:
    figure, axes = panels(len(keys), 2, size=(2.6, 2.2))
    by_target = defaultdict(list)
    for record in records:
        targets = record.pooled_targets if record.is_pooled else record.domains
        source = single_source(record)
        by_target[f"from {source}" if source else "+".join(targets) or record.data.config].append(record)
    for column, key in enumerate(keys):
        above, below = axes[column], axes[len(keys) + column]
        values: list[Any] = [getattr(record.settings, key, None) for record in records]
        for name, own in zip(short_names(list(by_target), 30), by_target.values(), strict=True):
            places = [getattr(record.settings, key, None) for record in own]
            places = places if are_numbers(values) else list(map(str, places))
            above.plot(places, [_in_percent(record.selection_score) for record in own], ".", label=name)
            below.plot(places, [_in_percent(_test_accuracy(record)) for record in own], ".")
        drawn = [value for record, value in zip(records, values, strict=True) if record.settings.draw]
        for panel in (above, below):
            if are_numbers(values) and min(values) >= 0 and seem_log_uniform(drawn):
                use_log_axis(panel, values)
            elif are_numbers(values):
                panel.locator_params(axis="x", nbins=4)
        below.set_xlabel(key)
    axes[0].set_ylabel("selection's score (%)")
    axes[len(keys)].set_ylabel("test accuracy (%)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=8)
    figure.suptitle(short_names([method], 80)[0])
    figure.set_caption(["A point is one draw of one seed. Choose settings by the upper row alone."])
    return figure


def _test_accuracy(record: RunRecord) -> float:
    return record.as_dict()["pooled"]["all_accuracy"] if record.is_pooled else record.all_accuracy


def _in_percent(fraction: float | None) -> float:
    return float("nan") if fraction is None else 100 * fraction
