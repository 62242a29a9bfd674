"""Commands that score predictions."""

from typing import Annotated

from typer import Argument

import dgsplits
from dgsplits.cli import options as shared

_HELP = "A run's folder, or a table with id (or sha256) and prediction."


def evaluate(
    release: shared.ReleaseName,
    predictions: Annotated[str, Argument(metavar="PREDICTIONS", help=_HELP)],
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    partial: shared.Partial = False,
    thresholds: shared.Thresholds = None,
    seed: shared.Seed = 0,
    json: shared.Json = False,
) -> None:
    """Score predictions on IP, OOP and all rows, or on CWDG's test rows."""
    from dgsplits.metrics.display import format_scores

    result = dgsplits.evaluate(
        release, predictions, config=config, class_order=class_order, partial=partial, thresholds=thresholds, seed=seed
    )
    shared.print_json(result) if json else print(format_scores(result))


def compare(
    release: shared.ReleaseName,
    a: Annotated[str, Argument(metavar="PREDICTIONS_A", help=_HELP)],
    b: Annotated[str, Argument(metavar="PREDICTIONS_B", help="Another, for the same rows.")],
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    partial: shared.Partial = False,
    thresholds: shared.Thresholds = None,
    seed: shared.Seed = 0,
    json: shared.Json = False,
) -> None:
    """Give the paired difference of two sets of predictions."""
    from dgsplits.metrics.display import format_comparison

    result = dgsplits.compare(
        release, a, b, config=config, class_order=class_order, partial=partial, thresholds=thresholds, seed=seed
    )
    shared.print_json(result) if json else print(format_comparison(result))
