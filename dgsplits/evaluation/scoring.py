"""Score anyone's predictions against a release."""

from typing import Any

from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.columns import Columns
from dgsplits.evaluation.predictions import Predictions, join, released_flags, with_subsets
from dgsplits.metrics.caveats import warn
from dgsplits.metrics.rows import score_rows
from dgsplits.metrics.score_caveats import with_caveats
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.splits.thresholds import Thresholds


def evaluate(
    release: ReleaseLike,
    predictions: Predictions,
    *,
    config: str | None = None,
    class_order: ClassOrder = None,
    columns: Columns = None,
    partial: bool = False,
    thresholds: Thresholds = None,
) -> dict[str, Any]:
    """Score predictions on a release's IP, OOP and all rows, or on a CWDG release's test rows.

    Args:
        release: A release, its folder, or its name.
        predictions: A run's folder or a pack of one run, or a table with a column that identifies the image, and a
            `prediction` or each class's score. It may be a file, or a polars or pandas table.
        config: The config, if the release has several.
        class_order: Where predictions are indices, the order of the classes: "release", a list of names, a mapping
            such as `label2id` or `id2label`, or a file of either. Where classes are named by numerals, "names" says
            that the predictions are those names.
        columns: The table's own name for a role, as in `{"prediction": "y_pred"}`. docs/metric.md lists the roles.
        partial: Allow rows without a prediction.
        thresholds: Split the release again first, as `resplit` would: "matched", "quantile" or three cuts.

    Returns:
        The keys of `accuracy`, with `config`, `coverage`, and the `caveats` that apply. Predictions with
        probabilities also get `oop_ece`, `oop_nll`, `oop_aurc` and the like.

    Example:
        >>> dgsplits.evaluate("releases/pacs", "predictions.csv")["oop_accuracy"]
    """
    opened = as_release(release)
    result = join(opened, predictions, config, class_order, partial, columns=columns)
    rows = with_subsets(result.read_rows(), opened, result.config, thresholds)
    warn(result.caveats)
    scores = with_caveats(score_rows(rows, result.protocol, with_losses=True), result.caveats)
    return scores | {"config": result.config, "coverage": result.coverage} | released_flags(result.caveats)
