"""The command that makes tables of runs."""

import logging
from typing import Annotated

from typer import Argument, Option

import dgsplits

logger = logging.getLogger(__name__)
RunPlaces = Annotated[list[str], Argument(metavar="DIR", help="Folders of runs, packs, Hub ids, or built-in results.")]
Metric = Annotated[
    str,
    Option(
        metavar="M",
        help="Or class_balanced_accuracy, macro_f1, worst_group_accuracy, reweighted_accuracy, gap, matched_gap, "
        "ece, nll or aurc.",
    ),
]


def table(
    runs: RunPlaces,
    format: Annotated[str, Option(metavar="markdown|latex|csv|json")] = "markdown",
    by: Annotated[
        str | None, Option(metavar="domain|dataset|class|source", help="Default: dataset, if there are several.")
    ] = None,
    paper: Annotated[bool, Option("--paper", help="Put the papers' figures beside ours.")] = False,
    release: Annotated[
        str | None, Option("--release", metavar="RELEASE", help="Score the stored predictions on this split.")
    ] = None,
    metric: Metric = "accuracy",
    baseline: Annotated[str | None, Option(metavar="METHOD", help="Mark the rows that differ from this one.")] = None,
    selection: Annotated[str | None, Option(metavar="RULE", help="Keep the runs that this rule selected.")] = None,
    names: Annotated[
        str | None, Option(metavar="FILE", help="A table of name and display, in the order to show.")
    ] = None,
    only: Annotated[str | None, Option(metavar="TABLE", help="Print one table: summary, oop, all, cost...")] = None,
    figures: Annotated[str | None, Option(metavar="DIR", help="Draw differences, searches and grids here.")] = None,
) -> None:
    """Print IP, OOP, all and CWDG tables of finished runs.

    \b
    Example:
      dgsplits baselines table runs/quick --format latex
    """
    tables = dgsplits.baselines.table(
        runs,
        by=by,
        paper=paper,
        release=release,
        metric=metric,
        baseline=baseline,
        selection=selection,
        names=names,
        only=only,
        figures=figures,
    )
    print(tables.render(format))
    if format == "csv":  # which holds only their codes
        for remark in tables.remarks:
            logger.warning("%s", remark)
