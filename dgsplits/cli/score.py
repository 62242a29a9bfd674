"""Commands that score predictions."""

from typing import Annotated

from typer import Argument, Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.table import Metric
from dgsplits.errors import DgsplitsError

_HELP = "A run's folder, a pack of one run, or a table with each image's id or path, and its prediction or scores."
Column = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="A table's own name for a column, as in prediction=y_pred."),
]


def column_names(flags: list[str] | None) -> dict[str, list[str]]:
    """A role may come again, for tables that name it differently, or with no name, if no column has it."""
    names: dict[str, list[str]] = {}
    for flag in flags or []:
        role, equals, name = flag.partition("=")
        if not equals:
            raise DgsplitsError(f"--column {flag!r} must have the form ROLE=NAME, as in prediction=y_pred.")
        names.setdefault(role, []).append(name)
    return names


def evaluate(
    release: shared.ReleaseName,
    predictions: Annotated[str, Argument(metavar="PREDICTIONS", help=_HELP)],
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    column: Column = None,
    partial: shared.Partial = False,
    thresholds: shared.Thresholds = None,
    json: shared.Json = False,
) -> None:
    """Score predictions on IP, OOP and all rows, or on CWDG's.

    \b
    Example:
      dgsplits evaluate pacs-siglip predictions.csv
    """
    from dgsplits.metrics.display import format_scores

    result = dgsplits.evaluate(
        release,
        predictions,
        config=config,
        class_order=class_order,
        columns=column_names(column),
        partial=partial,
        thresholds=thresholds,
    )
    if json:
        shared.print_json(result)
    else:
        print(format_scores(result))


def compare(
    release: shared.ReleaseName,
    a: Annotated[str, Argument(metavar="PREDICTIONS_A", help="Runs, a pack, a Hub id, or a table of predictions.")],
    b: Annotated[str, Argument(metavar="PREDICTIONS_B", help="The other side, for the same rows.")],
    method_a: Annotated[str | None, Option(metavar="ROW", help="Which method, if A holds several.")] = None,
    method_b: Annotated[str | None, Option(metavar="ROW", help="Which method, if B holds several.")] = None,
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    column: Column = None,
    partial: shared.Partial = False,
    thresholds: shared.Thresholds = None,
    metric: Metric = "accuracy",
    json: shared.Json = False,
) -> None:
    """Give the difference between two methods, with a 95% interval.

    \b
    Example:
      dgsplits compare pacs-siglip runs runs --method-a swad --method-b erm
    """
    from dgsplits.metrics.display import format_comparison

    result = dgsplits.compare(
        release,
        a,
        b,
        method_a=method_a,
        method_b=method_b,
        config=config,
        class_order=class_order,
        columns=column_names(column),
        partial=partial,
        thresholds=thresholds,
        metric=metric,
    )
    if json:
        shared.print_json(result)
    else:
        print(format_comparison(result))
