"""A paper's names for the rows and columns of a table, and their order."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits._utils.tables import read_table, require_values
from dgsplits.errors import DgsplitsError, examples
from dgsplits.runs.choice import runs_named
from dgsplits.runs.fewer_sources import lacks_sources
from dgsplits.runs.gather import Run
from dgsplits.runs.predictions import Result
from dgsplits.runs.row_names import RowName
from dgsplits.runs.source_pairs import ARROW
from dgsplits.tables.grids import MEAN, Statistic
from dgsplits.tables.rendering import Tables

logger = logging.getLogger(__name__)
Names = PathLike | Mapping[str, str]


def read_names(names: Names) -> tuple[dict[str, str], dict[str, str]]:
    """What to show for each name, and any LaTeX that stands for what is shown."""
    if isinstance(names, Mapping):
        return dict(names), {}
    path = Path(names).expanduser()
    table = read_table(path, ["name", "display"], ["latex"])
    require_values(table, path, ["name", "display"])
    if repeated := table.filter(table["name"].is_duplicated())["name"].unique().sort().to_list():
        raise DgsplitsError(f"{path} names {examples(repeated)} more than once. Keep one line for each.")
    latex = table.select("display", "latex").drop_nulls().rows() if "latex" in table else []
    return dict(table.select("name", "display").rows()), dict(latex)


def rename_rows(results: Sequence[Result], names: Mapping[str, str]) -> list[Result]:
    """The rows that are named come first. A name never hides that a row differs from the others by a caveat."""
    runs = [result.run for result in results if result.run]
    columns = {
        MEAN,
        *(label for run in runs for label in run.record.data.classes),
        *(name for result in results for name in (result.config, *result.domains, "+".join(result.targets))),
    }
    renamed = {run.row for name in names for run in runs_named(runs, name)}
    still_shown = {note for run in runs if run.row not in renamed for note in run.name.notes}
    shown: dict[str, str] = {}
    unused = []
    for name, display in names.items():
        rows = {run.row: run.name.notes for run in runs_named(runs, name)}
        if not rows and name not in columns:
            unused.append(name)
        for row in sorted(rows):
            if row == name or row not in names:  # a row's whole name outranks its method's
                apart = [note for note in rows[row] if not all(note in other for other in rows.values())]
                notes = dict.fromkeys([*apart, *_fewer_sources(row, runs), *_marks_of(row, results, still_shown)])
                shown[row] = str(RowName(display, tuple(notes)))
    if unused:  # one file may serve all of a paper's tables
        logger.warning("These tables have no row or column named %s.", examples(unused))
    final = [shown.get(row, row) for row in {result.method for result in results}]
    if twins := sorted({name for name in final if final.count(name) > 1}):
        raise DgsplitsError(f"--names gives two rows the name {examples(twins)}, which would average them.")
    order = {row: place for place, row in enumerate(shown)}
    ordered = sorted(results, key=lambda result: order.get(result.method, len(order)))
    return [replace(result, method=shown.get(result.method, result.method)) for result in ordered]


def _fewer_sources(row: str, runs: Sequence[Run]) -> tuple[str, ...]:
    return ("fewer sources",) if any(lacks_sources(run.record) for run in runs if run.row == row) else ()


def _marks_of(row: str, results: Sequence[Result], still_shown: set[str]) -> tuple[str, ...]:
    """The caveats that stand in a row's name. One of every trained method is left to the notes, if no row shows it."""
    kinds = [{caveat.kind for caveat in result.caveats} for result in results if result.is_trained]
    own = dict.fromkeys(caveat.kind for result in results if result.method == row for caveat in result.caveats)
    left_to_notes = {kind for kind in own if kind.mark not in still_shown and all(kind in other for other in kinds)}
    return tuple(kind.mark for kind in own if kind.mark and kind not in left_to_notes)


def rename_columns(tables: Tables, names: Mapping[str, str]) -> Tables:
    """The columns that are named come first, but a mean stays last."""
    places = {name: place for place, name in enumerate(names)}
    blocks = {
        block: place for place, block in enumerate(dict.fromkeys((own.table, own.method) for own in tables.cells))
    }
    parts = {own.column: [own.column] if own.column in names else own.column.split(ARROW) for own in tables.cells}
    shown = {column: ARROW.join(names.get(part, part) for part in own) for column, own in parts.items()}
    if len(set(shown.values())) < len(shown):
        raise DgsplitsError("--names gives two columns the same name.")

    def place_of(cell: Statistic) -> tuple[object, ...]:
        *source, last = parts[cell.column]
        own = [(part == MEAN, places.get(part, len(places)), part) for part in source]
        own.append((last == MEAN, places.get(last, len(places)), ""))
        return blocks[cell.table, cell.method], cell.scope == "mean" or cell.column == MEAN, own

    return replace(tables, cells=[replace(own, column=shown[own.column]) for own in sorted(tables.cells, key=place_of)])
