"""The leaderboard of several datasets, as its user gets it."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from os import fspath

from matplotlib.figure import Figure

from dgsplits._utils.files import PathLike
from dgsplits._utils.text import markdown_table
from dgsplits.analysis.ranking.board import Leaderboard, shortfalls
from dgsplits.analysis.ranking.display import (
    difference_in_words,
    draw,
    on_assignments,
    place_in_words,
    places,
    ranked_methods,
    splits_of,
)
from dgsplits.analysis.ranking.standings import REFERENCE
from dgsplits.analysis.ranking.suite import OVERALL, TITLES, SuiteStandings
from dgsplits.baselines.methods.base import Need
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.runs.record import ZERO_SHOT
from dgsplits.tables.grids import Statistic
from dgsplits.tables.rendering import Tables

_BEST = 10
_BASELINES = (REFERENCE, ZERO_SHOT)
_COLUMNS = TITLES | {OVERALL: "Mean"}


def present_suite(
    suite: SuiteStandings, failed: Mapping[str, str], remarks: Sequence[str], named: Sequence[str]
) -> Leaderboard:
    """It prints some of the methods, and saves them all."""
    means = suite.means
    tables = means.tables
    remarks = [*remarks, *shortfalls(means, "every domain of every dataset")]
    if means.unranked and named:
        remarks.append("Leave out --method to train every method on every dataset.")
    board = Leaderboard(
        "leaderboard",
        suite.table,
        _figure(suite, named),
        _notes(suite, tables, remarks),
        caveats=means.caveats,
        failed=dict(failed),
        verdicts=list(_verdicts(suite, named)),
        markdown=_as_markdown(suite, tables),
    )
    shown = _shown_methods(suite, named)
    short = replace(tables, cells=[cell for cell in tables.cells if cell.method in shown])
    notes = _notes(suite, short, remarks)
    return replace(board, notes=notes, markdown=_as_markdown(suite, short), whole=board.ranking())


def _figure(suite: SuiteStandings, named: Sequence[str]) -> Figure:
    means = suite.means
    rivals = replace(means.tables, cells=[cell for cell in means.tables.cells if not cell.saw_target])
    return draw(rivals, means.reference, TITLES, OVERALL, stressed=means.rows_of(named), is_linear=True)


def fine_tuning_remark(named: Sequence[str], plugins: Sequence[PathLike], domainbed: PathLike | None) -> str:
    tunable = [name for name in named if not parse_method(name).needs(Need.TEXT)]  # a ResNet has no text tower
    flags = [("--method", name) for name in tunable or ["NAME"]]
    flags += [("--plugin", fspath(plugin)) for plugin in plugins]
    flags += [("--domainbed", fspath(domainbed))] if domainbed else []
    return (
        "A frozen ranking need not hold when the methods are fine-tuned. With a GPU, test that on PACS: "
        f"dgsplits leaderboard pacs-siglip --against pacs-resnet50-results {' '.join(map(shlex.join, flags))}"
    )


def _shown_methods(suite: SuiteStandings, named: Sequence[str]) -> Collection[str]:
    """The best ten, the baselines, and the user's own: those that are named, imported or from a plugin."""
    tables = suite.means.tables
    wanted = {*_BASELINES, *named}
    runs = (result.run for result, _ in tables.results if result.run)
    own = {run.row for run in runs if run.record.method in wanted or run.record.imported or run.record.code.plugins}
    return {*ranked_methods(tables.cells, OVERALL)[:_BEST], *own}


def _as_markdown(suite: SuiteStandings, tables: Tables) -> str:
    """`tables` has the rows to show, whose ranks are among all of the suite's."""
    ranks = places(suite.means.tables.cells, OVERALL)
    cells = {(cell.method, cell.column): cell for cell in tables.cells}
    splits = splits_of(tables.cells, _COLUMNS)

    def entry(cell: Statistic | None) -> str:
        count = cell and suite.lead_count(cell)
        return tables.text(cell) + (f" {count[0]}/{count[1]}" if count else "")

    shown = {cell.method for cell in tables.cells}
    methods = [name for name in ranked_methods(suite.means.tables.cells, OVERALL) if name in shown]
    rows = [[name, ranks.get(name, "-"), *(entry(cells.get((name, split))) for split in splits)] for name in methods]
    return markdown_table(["Method", "Rank", *(_COLUMNS[split] for split in splits)], rows)


def _notes(suite: SuiteStandings, tables: Tables, remarks: Sequence[str]) -> list[str]:
    lines = map(" ".join, (_on_columns(suite, tables), _on_signs(suite, tables)))
    backbones = [] if len(suite.backbones) < 2 else [f"The embeddings are of {', '.join(suite.backbones)}."]
    return [*lines, *backbones, *remarks, *tables.footnotes.lines()]


def _on_columns(suite: SuiteStandings, tables: Tables) -> Iterator[str]:
    splits = splits_of(tables.cells, TITLES)
    yield f"Accuracy in percent{tables.basis}."
    yield f"The datasets count equally: {', '.join(suite.datasets)}."
    if "all" in splits:
        yield "Held-out tests on each domain in turn."
    if "oop" in splits:
        split = "the matched split" if suite.is_matched else "the split that the datasets come with"
        yield f"OOP scores the same runs on the poorly aligned images of {split}."
    if "cwdg" in splits:
        yield "CWDG holds out a domain for each class."
        yield from on_assignments(cell for own in suite.by_dataset.values() for cell in own.values())
    if suite.without_cwdg:
        yield f"CWDG leaves out {', '.join(suite.without_cwdg)}, for want of a split or of finished runs."
    yield "The rank is by the mean of the columns. `--config NAME` gives a dataset's own table."


def _on_signs(suite: SuiteStandings, tables: Tables) -> Iterator[str]:
    yield from tables.signs()
    yield "Errors and marks hold for these datasets, and say nothing of others."
    yield f"A fraction gives on how many of them the method is above {suite.means.reference}, by however little."


def _verdicts(suite: SuiteStandings, named: Sequence[str]) -> Iterator[str]:
    """For each method that was asked for: its rank, and then a line for each column."""
    means = suite.means
    cells = {(cell.method, cell.column): cell for cell in means.tables.cells}
    ranks = {split: places(means.tables.cells, split) for split in _COLUMNS}
    rows = means.rows_of(named)
    for name in (name for name in ranked_methods(means.tables.cells, OVERALL) if name in rows):
        own = {split: cells[name, split] for split in _COLUMNS if (name, split) in cells}
        first = next(iter(own.values()))
        if OVERALL in own or first.saw_target:
            yield place_in_words(own.get(OVERALL, first), ranks[OVERALL], "by the mean of the columns")
        else:
            yield f"{name} lacks a column, so it has no rank."
        for split, cell in own.items():
            if count := suite.lead_count(cell):
                difference = difference_in_words(cell, cells.get((means.reference, split)), means.reference)
                lead = f"It is above {means.reference} on {count[0]} of {count[1]} datasets."
                yield f"- {TITLES[split]}: it ranks {ranks[split][name]}. {difference} {lead}"
