"""The tables of some runs. Nothing here needs torch."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.metrics.rows import SINGLE_SOURCE, what_it_needs
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.runs.choice import choose_method
from dgsplits.runs.folder import NO_PREDICTIONS
from dgsplits.runs.gather import Run, across_sources, table_runs
from dgsplits.runs.places import Places, describe, missing_names, open_places, require_runs
from dgsplits.runs.predictions import Result, result_of
from dgsplits.runs.record import ZERO_SHOT
from dgsplits.tables.by_source import Tabulate, source_sections
from dgsplits.tables.costs import COST, cost_table
from dgsplits.tables.display_names import Names, read_names, rename_columns, rename_rows
from dgsplits.tables.rendering import Tables
from dgsplits.tables.sections import Section, joined, sections_against
from dgsplits.tables.tabulate import tabulate

logger = logging.getLogger(__name__)


def table(
    folder: Places,
    *,
    by: str | None = None,
    paper: bool = False,
    release: ReleaseLike | None = None,
    metric: str = "accuracy",
    baseline: str | None = None,
    selection: str | None = None,
    names: Names | None = None,
    only: str | None = None,
    figures: PathLike | None = None,
) -> Tables:
    """Make tables of runs. A mean over domains is left out unless every domain has its run.

    Args:
        folder: A folder of runs, a pack or a Hub id, or a list of these.
        by: The columns: "domain", "class", "dataset", which is the default when there are several, or "source", which
            is that of single-source runs.
        paper: Put the papers' figures beside ours.
        release: Score the stored predictions on this release's split of the same rows.
        metric: The number to show: accuracy, class_balanced_accuracy, macro_f1, worst_group_accuracy,
            reweighted_accuracy (on Waterbirds), gap, matched_gap, ece, nll or aurc.
        baseline: The method to compare each row with, corrected for the number of comparisons.
        selection: Keep only the runs that this rule selected: validation, leave-one-domain-out, oracle, last or test.
        names: Names to show for rows and columns, in the order to show them: a mapping, or a table of `name`,
            `display` and perhaps `latex`.
        only: The one table to keep, such as summary, oop, all, cwdg or draws; or cost, for the times.
        figures: A folder in which to draw the differences from the baseline, each random search and each grid.

    Returns:
        The `cells`, the `missing` runs, the `caveats`, and `render(format)` for markdown, latex, csv or json.

    Example:
        >>> print(dgsplits.baselines.table("runs", metric="macro_f1").render("latex"))
    """
    other_split = None if release is None else as_release(release)
    places = open_places(folder)
    require_runs(places)
    runs = across_sources(table_runs(places, any_split=other_split is not None))
    if selection is not None:
        runs = _selected_by(selection, runs)
    results = [result_of(run, other_split) for run in runs]
    if other_split:
        _refuse_other_assignments(results)
    display_names, latex_names = read_names({} if names is None else names)
    results = rename_rows(results, display_names) if display_names else results
    if only == COST:
        return replace(cost_table(results, missing_names(places)), latex_names=latex_names)
    sections = list(_sections(results, by, paper, partial(tabulate, missing=missing_names(places), metric=metric)))
    tables = replace(joined(sections), latex_names=latex_names)
    if not tables.cells and not any(result.has_predictions for result in results):
        raise DgsplitsError(f"No run has a {metric}, since there are only {NO_PREDICTIONS}")
    if not tables.cells:
        raise DgsplitsError(f"No run has the metric {metric}, which needs {what_it_needs(metric)}.")
    if other_split:
        tables = replace(tables, split=f"{other_split.name}, version {other_split.version}")
    if only is not None:
        tables = tables.only(only)
    if baseline is not None:
        chosen = choose_method(runs, describe(places), baseline, "--baseline")[0]
        tables = sections_against(tables, sections, next(result.method for result in results if result.run is chosen))
    tables = rename_columns(tables, display_names) if display_names else tables
    if figures is not None:
        from dgsplits.tables.figures import save_figures  # matplotlib is slow to import

        save_figures(tables, results, figures)
    return tables


def _sections(results: list[Result], by: str | None, paper: bool, tabulate: Tabulate) -> Iterator[Section]:
    if by is not None:
        check_choice("--by", by, ("domain", "dataset", "class", "source"))
    single = [result for result in results if result.protocol == SINGLE_SOURCE]
    others = [result for result in results if result.protocol != SINGLE_SOURCE]
    if by == "source" and not single:
        raise DgsplitsError(f"--by source is for runs with protocol={SINGLE_SOURCE}, and these have none.")
    if by != "source" and (others or not single):
        yield Section(others, tabulate(others, by=by, paper=paper, checks_split=True))
    if single:
        yield from source_sections(single, by, tabulate)


def _selected_by(rule: str, runs: list[Run]) -> list[Run]:
    """Zero-shot selects nothing, so it stands beside any. A run whose rule is unknown may have seen test rows."""
    check_choice("--selection of these runs", rule, dict.fromkeys(run.record.selection for run in runs))
    unknown = {run.record.method for run in runs if run.record.selection == "unknown"} - {ZERO_SHOT}
    if unknown and rule != "unknown":
        message = "--selection %s leaves out the runs of %s whose rule is unknown. To see them, leave the option out."
        logger.warning(message, rule, ", ".join(map(repr, sorted(unknown))))
    return [run for run in runs if run.record.selection == rule or run.record.method == ZERO_SHOT]


def _refuse_other_assignments(results: list[Result]) -> None:
    """Another split may change the subsets, but CWDG runs with other test cells answered another question."""
    first: dict[tuple[str, str], tuple[str, Run]] = {}
    for run in (result.run for result in results if result.run and result.protocol == "cwdg"):
        for label, domain in run.predictions().select("label", "domain").unique().rows():
            held_out, other = first.setdefault((run.config, label), (domain, run))
            if held_out != domain:
                raise DgsplitsError(
                    f"{other.folder} and {run.folder} hold out different domains for {label!r}, so they cannot share "
                    "a table."
                )
